"""What a regression counts as an observation, and on which scale it gives the density of one."""

from bayesreg.model.likelihood import Pointwise
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Floats


def observation_count(model: Regression) -> float:
    """With frequencies, and with each binomial trial counted."""
    trials = model.likelihood.outcome.trials
    return float(model.design.freq @ (model.likelihood.observations if trials is None else trials))


def has_pointwise_terms(model: Regression) -> bool:
    """False for a partial likelihood."""
    return isinstance(model.likelihood, Pointwise)


def response_jacobian(model: Regression, x: Floats) -> float:
    """What turns the model's log likelihood into the log density of the response as the formula gives it.

    It is 0 unless the model reports the likelihood of a transform, such as log time. `x` is any one draw.
    """
    if not has_pointwise_terms(model):
        return 0.0
    rows = slice(0, model.design.size)
    terms = model.pointwise(model.predictive.linear_predictor(x[None], model.design.rows(), rows), x[None], rows)[0]
    return round(float(terms @ model.design.freq) - model.loglike(x), 8)
