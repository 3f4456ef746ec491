"""What was observed in each fitted row, in one form for every model."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.likelihoods.choice import ChoiceModel
from bayesreg.likelihoods.survival.base import SurvivalModel
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Bools, Floats


class Outcome(NamedTuple):
    """The response is between `lower` and `upper`, and was known beforehand to exceed `entry`."""

    lower: Floats
    upper: Floats
    entry: Floats
    trials: Floats | None
    discrete: bool

    @property
    def exact(self) -> Bools:
        return np.asarray(self.lower == self.upper)


def without_groups(model: Any) -> Any:
    """The model that a model with random effects wraps, or else the model itself."""
    return getattr(model, "base", model)


def outcome(model: Regression) -> Outcome:
    base, design = without_groups(model), model.design
    never = np.full(design.size, -np.inf)
    if isinstance(base, SurvivalModel):
        lower, upper, entry = base.bounds
        return Outcome(lower, upper, entry, None, False)
    if isinstance(base, ChoiceModel):
        chosen = base.observations.astype(np.float64)
        return Outcome(chosen, chosen, never, None, True)
    kind, observed = base.distribution.response, base.observed
    trials = observed.trials if kind == "binomial" else None
    return Outcome(observed.y, observed.y, never, trials, kind in ("count", "binomial"))


def observations(model: Regression) -> Bools:
    """The rows that are terms of the likelihood: all, except that a chosen row stands for its whole choice set."""
    return np.asarray(getattr(without_groups(model), "observations", np.ones(model.design.size, bool)))


def observation_count(model: Regression) -> float:
    """With frequencies, and with each binomial trial counted."""
    trials = outcome(model).trials
    return float(model.design.freq @ (observations(model) if trials is None else trials))


def has_pointwise_terms(model: Regression) -> bool:
    """False for a partial likelihood."""
    return type(without_groups(model)).pointwise is not Regression.pointwise


def response_jacobian(model: Regression, x: Floats) -> float:
    """What turns the model's log likelihood into the log density of the response as the formula gives it.

    It is 0 unless the model reports the likelihood of a transform, such as log time. `x` is any one draw.
    """
    if not has_pointwise_terms(model):
        return 0.0
    rows = slice(0, model.design.size)
    terms = model.pointwise(model.linear_predictor(x[None], model.design.rows(), rows), x[None], rows)[0]
    return round(float(terms @ model.design.freq) - model.loglike(x), 8)
