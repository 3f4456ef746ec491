"""What the models for censored times share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints
from ...design import Design, Rows
from ...errors import ModelError, Notes, listing
from ...priors.coefficients import Choice
from ...priors.joint import JointPrior
from ..base import Estimate
from ..regression import Regression
from .times import Bounds, Times, censoring_table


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

    def restricted_mean(self, eta: Floats, x: Floats, horizon: float, strata: Ints) -> Floats:
        """The area under the survival curve from 0 to `horizon`."""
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

    def surely_finite(self, estimate: Estimate) -> bool:
        """A search along an open direction only stops where the information has all but gone."""
        p, root = len(self.coefficients), self.columns.root
        return estimate.converged and np.trace(root @ estimate.covariance[:p, :p] @ root.T) < 100

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        prior = super().ensure_posterior(prior, choice, default)
        if not (self.ml.converged or self.ml.infinite) and prior.improper[: prior.coefficients].any():
            raise ModelError(
                "The likelihood has no maximum that can be found, so a uniform prior may give no posterior. Give the "
                "coefficients a proper prior, such as coeffprior=priors.Normal(sd=2)."
            )
        return prior
