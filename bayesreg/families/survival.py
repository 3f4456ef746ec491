"""Families for censored times."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, unknown
from bayesreg.families.base import Family
from bayesreg.likelihoods.survival.aft import AFTModel
from bayesreg.likelihoods.survival.cox import TIES, CoxModel, with_default_ties
from bayesreg.likelihoods.survival.laws import DISTRIBUTIONS
from bayesreg.likelihoods.survival.piecewise import PiecewiseModel
from bayesreg.model.regression import Regression
from bayesreg.runtime.arguments import whole_number

__all__ = ["AFT", "Cox", "Piecewise"]


@dataclass(frozen=True)
class Cox(Family):
    """Cox's proportional hazards model. `ties` is "breslow", "efron", "discrete" or "exact", as in SAS.

    By default it is Breslow's, or Efron's if the two give estimates that are over half a standard error apart.
    """

    ties: str | None = None
    frailty: str = "lognormal"
    """The distribution of a shared frailty (1 | group): "lognormal", or "gamma" with mean 1."""

    def __post_init__(self) -> None:
        if self.ties is not None:
            object.__setattr__(self, "ties", _one_of(self.ties, TIES, "treatment of ties"))

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        _refuse_link(link)
        return with_default_ties(design, notes) if self.ties is None else CoxModel(design, self.ties, notes)


@dataclass(frozen=True)
class Piecewise(Family):
    """Proportional hazards with a baseline that is constant within intervals.

    `intervals` is their number, for about as many events in each, or a list of the times at which to cut.
    """

    intervals: Any = 8
    frailty: str = "lognormal"
    """As for `Cox`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "intervals", _intervals(self.intervals))

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        _refuse_link(link)
        return PiecewiseModel(design, self.intervals, notes)


@dataclass(frozen=True)
class AFT(Family):
    """An accelerated failure time model, for right-, left- or interval-censored times.

    `distribution` is "weibull", "exponential", "lognormal", "loglogistic" or "gengamma", which model log time, or
    "normal" (Tobit) or "logistic", which model the response as it is.
    """

    distribution: str = "weibull"
    frailty: str = "lognormal"
    """As for `Cox`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "distribution", _one_of(self.distribution, DISTRIBUTIONS, "failure time distribution"))

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        _refuse_link(link)
        return AFTModel(design, DISTRIBUTIONS[self.distribution], notes)


def _intervals(given: Any) -> int | tuple[float, ...]:
    if np.ndim(given) == 0:
        return whole_number(given, "The number of intervals", 1)
    cuts = np.asarray(given)
    if cuts.ndim > 1 or cuts.dtype.kind not in "fiu" or not (np.diff(cuts * 1.0) > 0).all() or not (cuts >= 0).all():
        raise ModelError(f"Cut points must be times in increasing order, none negative, not {given!r}.")
    return tuple(float(cut) for cut in cuts if 0 < cut < np.inf)


def _one_of(name: Any, choices: Collection[str], what: str) -> str:
    if str(name).lower() not in choices:
        raise unknown(what, name, choices)
    return str(name).lower()


def _refuse_link(link: str | None) -> None:
    if link is not None:
        raise ModelError("A model for censored times takes no link. Leave link= out.")


NAMED: dict[str, Family] = {"cox": Cox(), "piecewise": Piecewise()}
NAMED |= {name: AFT(name) for name, distribution in DISTRIBUTIONS.items() if distribution.logged}
