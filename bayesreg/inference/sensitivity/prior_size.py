"""A prior's effective sample size: the expected local information ratio of Neuenschwander and others (2020).

That is the prior mean of the curvature of the log prior over the Fisher information of one observation.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy import special

from bayesreg.inference.analysis import Posterior
from bayesreg.inference.observations import observation_count
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.regression import Regression
from bayesreg.priors import Beta, Mixture, Normal, Prior, StudentT, Uniform
from bayesreg.runtime.arrays import Floats

_QUANTILES = special.expit(np.linspace(-16, 16, 2001))
"""Where each part of a prior is evaluated: closely enough for four digits, and out to tails of 1e-7."""


def prior_sizes(
    posterior: Posterior, estimates: Mapping[str, float], variances: Mapping[str, float]
) -> dict[str, float]:
    """By parameter, given the MLEs and their variances. One observation has the information 1 / (n variance).

    That is carried to other values as a location's, a scale's or a proportion's would be.
    """
    model, prior = posterior.model, posterior.prior
    if isinstance(model, ProportionModel):
        return {"p": _binomial_trials(model.before)} if _is_beta(model.before) else {}
    if not isinstance(model, Regression):
        return {}
    n, sizes = observation_count(model), {}
    printed, x = model.publish(posterior.run.x[:50]), posterior.run.x[:50]
    for index, name in enumerate(prior.names):
        own, assignment, is_coefficient = prior.marginal(index), prior.of(index), index < prior.coefficients
        if prior.improper[index] and not (prior.jeffreys and is_coefficient):
            sizes[name] = 0.0
            continue
        if own is None or assignment is None or name not in variances or name not in estimates:
            continue
        if not np.array_equal(printed.get(name, []), x[:, index]):
            continue  # The prior is on components before they are ordered, or on a partial correlation.
        estimate, unit_variance = np.asarray(estimates[name]), n * variances[name]
        is_location = is_coefficient and all(isinstance(part, Normal | StudentT | Uniform) for part in own.parts)
        with np.errstate(all="ignore"):
            if assignment.on_log:
                size = _curvature(own) * unit_variance / estimate**2
            elif _is_beta(own) and assignment.power == 1 and 0 < estimate < 1:
                size = _binomial_trials(own) * unit_variance / (estimate * (1 - estimate))
            elif own.support[0] >= 0 and not is_location:
                size = _curvature(own, on_log=True) * assignment.power**2 * unit_variance / estimate**2
            else:
                size = np.asarray(_curvature(own) * unit_variance)
        sizes[name] = float(size) if np.isfinite(size) else math.nan
    return sizes


def _is_beta(prior: Prior) -> bool:
    return prior.support == (0, 1) and all(isinstance(part, Beta) for part in prior.parts)


def _grid(prior: Prior) -> Floats:
    """Values inside the support that resolve every part."""
    x = np.unique([part.distribution().ppf(_QUANTILES) for part in prior.parts])
    x = x[(x > prior.support[0]) & (x < prior.support[1])]
    return np.asarray(x[np.append(True, np.diff(x) > 1e-9 * np.abs(x[1:]))])


def _curvature(prior: Prior, on_log: bool = False) -> float:
    """The expected curvature of the log density of a parameter, or of that of its log."""
    if isinstance(prior, Normal) and not on_log:
        return float(1 / prior.moments(["one parameter"])[1][0, 0])
    x = _grid(prior)
    with np.errstate(over="ignore"):
        density = prior.pdf(x)
    if on_log:
        x, density = np.log(x), density * x
    usable = np.isfinite(density) & (density > 0)
    x, density = x[usable], density[usable]
    slope = np.diff(np.log(density)) / np.diff(x)
    return float(-np.diff(slope) @ density[1:-1])


def _binomial_trials(prior: Prior) -> float:
    """For betas, on the log odds: the mean of their a + b, less what is lost by not knowing which part holds."""
    weights = np.array(prior.weights if isinstance(prior, Mixture) else [1.0])
    a, b = np.array([(part.a, part.b) for part in prior.parts if isinstance(part, Beta)], float)[weights > 0].T
    if any(len(distinct := np.unique(shapes)) > 1 and distinct[1] <= 1 for shapes in (a, b)):
        return math.nan  # The loss is infinite.
    weights, p = weights[weights > 0], _grid(prior)[:, None]
    densities = weights * np.exp(special.xlogy(a - 1, p) + special.xlog1py(b - 1, -p) - special.betaln(a, b))
    scores = a - (a + b) * p
    mean_score = np.average(scores, axis=1, weights=densities + 1e-300, keepdims=True)
    loss = np.trapezoid((densities * (scores - mean_score) ** 2).sum(axis=1), special.logit(p[:, 0]))
    return float(weights @ (a + b) - loss)
