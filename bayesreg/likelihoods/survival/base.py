"""What the likelihoods of censored times share."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.likelihoods.survival import mistakes
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.likelihoods.survival.times import Stretches, Times, censoring_table, read_entries
from bayesreg.model import separation
from bayesreg.model.base import TableBuilders
from bayesreg.model.distribution import Batch, Distribution
from bayesreg.model.estimates import MLFit
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, Likelihood
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats


def refuse_link(link: str | None) -> None:
    if link is not None:
        raise ModelError("A model for censored times takes no link. Leave link= out.")


def one_of(name: object, choices: Collection[str], what: str) -> str:
    if str(name).lower() not in choices:
        raise unknown(what, name, choices)
    return str(name).lower()


class TimeDistribution(Distribution, ABC):
    """Of a response that may be censored."""

    @abstractmethod
    def log_hazard_ratio(self, change: Floats, aux: Floats) -> Floats:
        """For changes in the predictor."""

    def entries(self, batch: Batch) -> Floats:
        """The time that each row is taken to have outlived. It is -inf if there is none."""
        return np.full(len(batch.strata), -np.inf)


class ProportionalHazards(TimeDistribution):
    """The predictor is a log hazard ratio, and a baseline hazard takes the place of the intercept."""

    scale = "log hazard"

    def __init__(self, first_entry: Floats) -> None:
        self.first_entry = first_entry
        """For each stratum, the time before which the data say nothing."""

    @property
    def learnt(self) -> dict[str, Any]:
        return {"first_entry": self.first_entry}

    def log_hazard_ratio(self, change: Floats, aux: Floats) -> Floats:
        return change

    def entries(self, batch: Batch) -> Floats:
        """A row's own start, if it has one, but no earlier than the first in its stratum."""
        return np.maximum(read_entries(*batch), self.first_entry[batch.strata])


class SurvivalLikelihood(Likelihood):
    textbook_sampler = "ars"
    label: str
    distribution: TimeDistribution
    times: Times | None = None
    """None if the response has left or interval censoring."""

    def __init__(self, design: Design) -> None:
        if design.spec.se is not None:
            raise ModelError("se= is for a normal response with known standard errors, not for censored times.")
        if design.spec.event is not None:
            raise ModelError(
                "event= is for binary responses. Name the censored values: Surv(time, status, censored=0)."
            )
        self.design = design
        self.strata = design.strata.codes if design.strata else np.zeros(design.size, np.int64)

    @functools.cached_property
    def has_events(self) -> bool:
        return bool((self.outcome.upper < np.inf).any())

    @functools.cached_property
    def stretches(self) -> Stretches:
        assert self.times is not None
        return Stretches.of(self.times, self.strata)

    def first_entries(self) -> Floats:
        """By stratum. It is -inf without late entry, and for a stratum with no row."""
        first = np.full(len(self.design.strata.levels) if self.design.strata else 1, -np.inf)
        if "start" in self.design.left.parts:
            present = np.unique(self.strata)
            first[present] = self.stretches.first_entry(present)
        return first

    def kinds(self) -> dict[str, Bools]:
        """The rows that are "Events", and those with each kind of censoring."""
        assert self.times is not None
        return {"Events": self.times.event, "Censored": ~self.times.event}

    def refuse_mistakes(self, sampled: bool) -> None:
        mistakes.refuse_censoring_flag(self.design)
        mistakes.refuse_outcome_as_predictor(self.design, self._split_at_events())
        if not (sampled or self.has_events):
            raise self._no_events()

    def _split_at_events(self) -> bool:
        """Whether every row that is at risk at an event time ends then."""
        if self.times is None or "start" not in self.design.left.parts:
            return False
        sets = RiskSets.of(self.times, self.strata)
        return bool((self.times.stop[sets.rows] == sets.time[sets.last]).all())

    def _no_events(self) -> ModelError:
        return ModelError(
            f"There are no events: by {self.design.left.text}, every row is right-censored. Check which values mean "
            "censored. If they are right, only a Bayesian fit with proper priors can be made, such as "
            "bayes=dict(coeffprior=priors.Normal(sd=2))."
        )

    def surely_finite(self, fixed: FixedEffects, ml: MLFit) -> bool:
        if self.signs is not None:
            return super().surely_finite(fixed, ml)
        return self.has_events and ml.is_well_determined(fixed.columns.root)

    def ml_doubt(self, fit: FixedFit) -> str:
        return "" if self.has_events else "There are no events, so the likelihood has no maximum."

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        prior = super().completed(prior, chosen, fit, notes)
        if not self.has_events and separation.unbounded(self, fit, prior):
            raise self._no_events()
        if self.signs is None and not (fit.ml.converged or fit.ml.infinite) and prior.improper[: fit.p].any():
            raise ModelError(
                "The likelihood has no maximum that can be found, so a uniform prior may give no posterior. Give the "
                "coefficients a proper prior, such as coeffprior=priors.Normal(sd=2)."
            )
        return prior

    def review(self, prior: JointPrior, x: Floats, notes: Notes) -> None:
        if not self.has_events:
            notes.add("There are no events: every row is censored, so the posterior rests mainly on the prior.")

    def information(self) -> dict[str, object]:
        design = self.design
        rows: dict[str, object] = {"Model": self.label, "Dependent Variable": design.left.text}
        if design.left.kind == "survival":
            rows["Censoring Value(s)"] = listing(design.left.censored or (0,))
        return rows | {"Strata": design.strata.name} if design.strata else rows

    def tables(self) -> TableBuilders:
        return {"CensoredSummary": lambda: censoring_table(self.design, self.kinds())}
