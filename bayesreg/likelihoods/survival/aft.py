"""Accelerated failure time models, and censored regression on the response's own scale."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.family import Family
from bayesreg.likelihoods.survival import aft_kernel, aft_priors
from bayesreg.likelihoods.survival.aft_distribution import AFTDistribution
from bayesreg.likelihoods.survival.aft_kernel import EXACT, INTERVAL, LEFT, RIGHT, UNKNOWN
from bayesreg.likelihoods.survival.base import SurvivalLikelihood, one_of, refuse_link
from bayesreg.likelihoods.survival.laws import DISTRIBUTIONS, EXTREME, GENGAMMA
from bayesreg.likelihoods.survival.times import read_intervals, read_times
from bayesreg.model.estimates import MLFit, wald_rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, Outcome, PriorReaders
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.runtime.arrays import Bools, Floats, Part
from bayesreg.targets.likelihood import CompiledLikelihood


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
        object.__setattr__(self, "distribution", one_of(self.distribution, DISTRIBUTIONS, "failure time distribution"))

    @property
    def effects(self) -> str:
        return self.frailty

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> AFTLikelihood:
        refuse_link(link)
        return AFTLikelihood(design, AFTDistribution(DISTRIBUTIONS[self.distribution]), notes)

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> AFTDistribution:
        return AFTDistribution(DISTRIBUTIONS[self.distribution])


class AFTLikelihood(SurvivalLikelihood):
    separation = "the rows that the terms single out are all censored on one side"
    hazard_sign = -1
    distribution: AFTDistribution

    def __init__(self, design: Design, distribution: AFTDistribution, notes: Notes) -> None:
        super().__init__(design)
        self.distribution, law, logged = distribution, distribution.law, distribution.logged
        self.label = "Accelerated Failure Time" if logged else "Censored Regression"
        self.dic_note = "The deviance is that of log time, as in SAS." if logged else ""
        self.outcome = self._read(notes)
        bounds = np.array([self.outcome.lower, self.outcome.upper])
        with np.errstate(divide="ignore"):
            self.y = np.log(np.maximum(bounds, 0.0)) if logged else bounds
        below, above = np.isfinite(self.y)
        self.kind = np.select(
            [self.y[0] == self.y[1], below & above, below, above], [EXACT, INTERVAL, RIGHT, LEFT], UNKNOWN
        )
        self.rows = rows = np.argsort(self.kind, kind="stable")[: np.count_nonzero(self.kind < UNKNOWN)]
        if not len(rows):
            raise ModelError(f"Every row of {design.left.text} is censored at time 0, so the data say nothing.")
        self.count = design.freq[rows]
        self.censored = told = aft_priors.Censored(
            self.y[:, rows], self.kind[rows], (design.weight * design.freq)[rows]
        )
        self.signs = np.select([told.kind == RIGHT, told.kind == LEFT], [1.0, -1.0])
        if self.parameters:
            sd = np.std((told.y - design.offset[rows])[np.isfinite(told.y)]) if self.has_events or not logged else 0.0
            self.unit = float(sd or (1.0 if logged else np.abs(told.typical).max()) or 1.0)
        costs = [3, 100, 100, 200] if law is GENGAMMA else [1, 2, 3, 6]  # By kind of row.
        self.kernel = CompiledLikelihood(
            functools.partial(aft_kernel.compiled, law),
            aft_kernel.packed(told.y, told.weight, told.kind),
            len(rows),
            separable=True,
            log_concave=not self.parameters,
            cost=float(np.take(costs, told.kind).mean()),
        )

    def _read(self, notes: Notes) -> Outcome:
        design, logged = self.design, self.distribution.logged
        if design.strata or "start" in design.left.parts:
            raise ModelError(
                "strata() and (start, stop] rows are for family='cox' and 'piecewise'. Here, add a stratum as a "
                "factor; for interval censoring, write Interval(lower, upper)."
            )
        if design.left.kind == "interval":
            return read_intervals(design, signed=not logged)
        self.times = times = read_times(design, notes, f"The {self.distribution.label} model", signed=not logged)
        if logged:
            remedy = "For an event before the first look, write Interval(lower, upper) with a lower bound of 0."
            design.require((times.stop > 0) | ~times.event, "An event's time must be positive", times.stop, remedy)
        return times.outcome

    def kinds(self) -> dict[str, Bools]:
        exact, right = self.kind == EXACT, (self.kind == RIGHT) | (self.kind == UNKNOWN)
        if self.times:
            return {"Events": exact, "Censored": right}
        left, interval = self.kind == LEFT, self.kind == INTERVAL
        return {"Events": exact, "RightCensored": right, "LeftCensored": left, "IntervalCensored": interval}

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        scale, shape = self.distribution.scale_and_shape(aux)
        y, kinds, terms = self.y[:, part], self.kind[part], np.zeros(eta.shape)
        for kind in np.unique(kinds[kinds < UNKNOWN]):
            rows = kinds == kind
            with np.errstate(all="ignore"):
                a, b = ((bound[rows] - eta[:, rows]) / scale for bound in y)
                terms[:, rows] = aft_kernel.log_probability(self.distribution.law, kind, a, b, shape)
            if kind == EXACT:
                terms[:, rows] -= np.log(scale) + (y[0, rows] if self.distribution.logged else 0.0)
        return np.asarray(terms * self.design.weight[part])

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        beta = fixed.project(self.censored.typical)
        residual = self.censored.typical - fixed.eta(beta)
        scale = max(np.std(residual), np.abs(residual).max() / 20, self.unit / 1000)
        return [np.append(beta, [scale, 0.3][: len(self.parameters)])]

    def ml_rows(self, ml: MLFit, first: int, alpha: float) -> list[pd.DataFrame]:
        rows = super().ml_rows(ml, first, alpha)
        if self.distribution.law is EXTREME and rows:
            scale, error = ml.x[first], ml.errors[first]
            with np.errstate(all="ignore"):
                rows.append(wald_rows(["Weibull Shape"], [1 / scale], [error / scale**2], alpha, (0.0, np.inf)))
        return rows

    def prior_readers(self, first: int, notes: Notes) -> PriorReaders:
        return aft_priors.readers(self.distribution, first)

    def default_prior(self, index: int, fit: FixedFit) -> Assignment:
        return aft_priors.default(self.distribution, index, fit.p)

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        prior = super().completed(prior, chosen, fit, notes)
        return aft_priors.with_finite_scale(self, self.censored, prior, fit, notes) if self.parameters else prior

    def tail_indices(self, prior: JointPrior, fit: FixedFit) -> dict[str, float]:
        return aft_priors.tail_indices(self.censored, prior, self.unit) if self.parameters else {}

    def information(self) -> dict[str, object]:
        return {"Model": self.label, "Distribution": self.distribution.label} | super().information()

    def definitions(self, names: Sequence[str], has_baseline: bool) -> dict[str, str]:
        return {"error distribution": self.distribution.law.name} if has_baseline else {}
