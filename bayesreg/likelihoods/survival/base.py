"""What the models for censored times share."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.survival import mistakes
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.likelihoods.survival.times import Bounds, Stretches, Times, censoring_table, read_entries
from bayesreg.model.base import Estimate
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.priors.coefficients import Choice
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats, Ints

MATERIAL_SHIFT = 0.5
"""In standard errors. A bias of this size takes the coverage of a 95% interval down to 92%."""


class SurvivalModel(Regression):
    small_sampler = "ars"
    label: str
    effect_scale = "log hazard"
    bounds: Bounds
    times: Times | None = None
    """None if the response has left or interval censoring."""

    def __init__(self, design: Design, notes: Notes) -> None:
        super().__init__(design, notes)
        if design.spec.se is not None:
            raise ModelError("se= is for a normal response with known standard errors, not for censored times.")
        if design.spec.event is not None:
            raise ModelError(
                "event= is for binary responses. Name the censored values: Surv(time, status, censored=0)."
            )
        self.strata = design.strata.codes if design.strata else np.zeros(design.size, np.int64)

    @property
    def has_events(self) -> bool:
        return bool((self.bounds.upper < np.inf).any())

    def refuse_mistakes(self, options: Options | None) -> None:
        mistakes.refuse_censoring_flag(self.design)
        mistakes.refuse_outcome_as_predictor(self.design, self.split_at_events())
        if options is None and not self.has_events:
            raise self.no_events()
        super().refuse_mistakes(options)

    def split_at_events(self) -> bool:
        """Whether every row that is at risk at an event time ends then."""
        return False

    def no_events(self) -> ModelError:
        return ModelError(
            f"There are no events: by {self.design.left.text}, every row is right-censored. Check which values mean "
            "censored. If they are right, only a Bayesian fit with proper priors can be made, such as "
            "bayes=dict(coeffprior=priors.Normal(sd=2))."
        )

    def no_posterior(self, names: list[str]) -> ModelError:
        return super().no_posterior(names) if self.has_events else self.no_events()

    def ml_doubt(self) -> str:
        return super().ml_doubt() if self.has_events else "There are no events, so the likelihood has no maximum."

    def review(self, prior: JointPrior, x: Floats) -> None:
        if not self.has_events:
            self.notes.add("There are no events: every row is censored, so the posterior rests mainly on the prior.")

    def entries(self, rows: Rows, part: slice | Ints) -> Floats:
        """The time that each row is taken to have outlived. It is -inf if there is none."""
        return np.full(len(rows.labels[part]), -np.inf)

    def strata_of(self, rows: Rows) -> Ints:
        """The fit's stratum for each of these rows."""
        return rows.strata.codes if rows.strata else np.zeros(len(rows.labels), np.int64)

    @abstractmethod
    def kinds(self) -> dict[str, Bools]:
        """The rows that are "Events", and those with each kind of censoring."""

    def log_hazard_ratio(self, change: Floats, x: Floats) -> Floats:
        """For changes in the predictor, with a row per draw."""
        return change

    def log_survival(self, eta: Floats, x: Floats, time: Any, strata: Any) -> Floats:
        """The log probability of outliving `time`. It and `strata` broadcast against the columns of `eta`."""
        raise ModelError("The partial likelihood leaves the baseline hazard out. Use the result's survival().")

    def restricted_mean(self, eta: Floats, x: Floats, horizon: float, strata: Ints, entry: Any = 0.0) -> Floats:
        """The area under the survival curve from 0 to `horizon`, for those who outlive `entry`."""
        raise ModelError("The partial likelihood leaves the baseline hazard out. Use the result's rmst().")

    def meaning(self, names: Sequence[str]) -> dict[str, str]:
        """What another fit must share, to borrow these parameters."""
        return {"scale of the predictor": self.effect_scale}

    def information(self) -> dict[str, Any]:
        design = self.design
        rows = {"Model": self.label, "Dependent Variable": design.left.text}
        if design.left.kind == "survival":
            rows["Censoring Value(s)"] = listing(design.left.censored or (0,))
        return rows | ({"Strata": design.strata.name} if design.strata else {}) | super().information()

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        return super().tables() | {"CensoredSummary": lambda: censoring_table(self.design, self.kinds())}


class HazardModel(SurvivalModel):
    """Proportional hazards, with a baseline that takes the place of the intercept."""

    times: Times

    def kinds(self) -> dict[str, Bools]:
        return {"Events": self.times.event, "Censored": ~self.times.event}

    @functools.cached_property
    def stretches(self) -> Stretches:
        return Stretches.of(self.times, self.strata)

    def entries(self, rows: Rows, part: slice | Ints) -> Floats:
        """A row's own start, if it has one. The data say nothing of the time before the first entry in its stratum."""
        first = self.stretches.first_entry(self.strata_of(rows)[part])
        return np.maximum(read_entries(self.design, rows, part), first)

    def split_at_events(self) -> bool:
        if "start" not in self.design.left.parts:
            return False
        sets = RiskSets.of(self.times, self.strata)
        return bool((self.times.stop[sets.rows] == sets.time[sets.last]).all())

    def surely_finite(self, estimate: Estimate) -> bool:
        """A search along an open direction only stops where the information has all but gone."""
        p, root = len(self.coefficients), self.columns.root
        if not (self.has_events and estimate.converged):
            return False
        return bool(np.trace(root @ estimate.covariance[:p, :p] @ root.T) < 100)

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        prior = super().ensure_posterior(prior, choice, default)
        if not (self.ml.converged or self.ml.infinite) and prior.improper[: prior.coefficients].any():
            raise ModelError(
                "The likelihood has no maximum that can be found, so a uniform prior may give no posterior. Give the "
                "coefficients a proper prior, such as coeffprior=priors.Normal(sd=2)."
            )
        return prior
