"""The log likelihood of each generalised linear model, written once for kernels and for NumPy.

A row function takes an inverse link's results, a row's four statistics and the dispersion phi. It returns the log
likelihood, its derivative by eta, the Fisher weight, and the derivative by phi. A row may pool several observations
that share a predictor. A normaliser is the part that involves phi and no predictor, and is evaluated once for each
distinct (response, weight).
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import inline
from bayesreg.runtime.vecmath import exp, log, log1p, log_gamma_deficit, log_rising
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data, compile_likelihood


@inline
def normal(mean: Any, y: Any, weight: Any, spread: Any, _: Any, phi: Any) -> Any:
    precision, residual, slope = 1.0 / phi, y - mean[0], mean[1]
    value = -0.5 * precision * (weight * residual * residual + spread)
    return value, precision * weight * residual * slope, precision * weight * slope * slope, -value * precision


@inline
def gamma(mean: Any, y: Any, weight: Any, spread: Any, log_y: Any, phi: Any) -> Any:
    precision, excess, slope = 1.0 / phi, y / mean[0] - 1.0, mean[3]
    value = -precision * (weight * (excess + mean[2] - log_y) + spread)
    return value, precision * weight * excess * slope, precision * weight * slope * slope, -value * precision


@inline
def inverse_gaussian(mean: Any, y: Any, weight: Any, spread: Any, _: Any, phi: Any) -> Any:
    precision, excess, slope = 1.0 / phi, y / mean[0] - 1.0, mean[3]
    value, scaled = -0.5 * precision * (weight * excess * excess / y + spread), precision * weight * slope / mean[0]
    return value, scaled * excess, scaled * slope, -value * precision


@inline
def poisson(mean: Any, y: Any, weight: Any, _: Any, __: Any, phi: Any) -> Any:
    mu, _slope, log_mu, slope, _log_rest, _rest_slope = mean
    return weight * (y * log_mu - mu), weight * (y - mu) * slope, weight * mu * slope * slope, 0.0


@inline
def negative_binomial(mean: Any, y: Any, count: Any, weight: Any, inverse_weight: Any, phi: Any) -> Any:
    mu, _slope, log_mu, slope, _log_rest, _rest_slope = mean
    size, ratio = weight * (1.0 / phi), mu * phi * inverse_weight
    log_growth, shrunk = log1p(ratio), count / (1.0 + ratio)
    by_phi = (count * size * log_growth - (y + size) * ratio * shrunk) / phi
    return (
        count * (y * log_mu - (y + size) * log_growth),
        shrunk * (y - mu) * slope,
        shrunk * mu * slope * slope,
        by_phi,
    )


@inline
def binomial(mean: Any, events: Any, others: Any, _: Any, __: Any, phi: Any) -> Any:
    _mu, _slope, log_p, up, log_q, down = mean
    return events * log_p + others * log_q, events * up + others * down, -(events + others) * up * down, 0.0


@inline
def beta_binomial(mean: Any, events: Any, others: Any, weight: Any, count: Any, phi: Any) -> Any:
    _mu, _slope, log_p, up, log_q, down = mean
    size = weight * (1.0 / phi)
    a, b = size * exp(log_p) + 1e-250, size * exp(log_q) + 1e-250  # Keeps 0 / 0 from a side that has no count.
    (rise_a, by_a), (rise_b, by_b) = log_rising(a, events), log_rising(b, others)
    value = events * log_p + others * log_q + rise_a + rise_b
    score, trials = (events + a * by_a) * up + (others + b * by_b) * down, events + others
    quasi_weight = -trials * up * down * (size + 1.0) / (size + trials)
    return count * value, count * score, count * quasi_weight, -count * (a * by_a + b * by_b) / phi


@inline
def no_normaliser(_: Any, weight: Any, phi: Any) -> Any:
    return 0.0, 0.0


@inline
def root_normaliser(_: Any, weight: Any, phi: Any) -> Any:
    return -0.5 * log(phi), -0.5 / phi


@inline
def gamma_normaliser(_: Any, weight: Any, phi: Any) -> Any:
    shape = weight / phi
    value, slope = log_gamma_deficit(shape)
    return value, -slope * shape / phi


@inline
def count_normaliser(y: Any, weight: Any, phi: Any) -> Any:
    value, slope = log_rising(weight / phi, y)
    return value, -slope * weight / (phi * phi)


@inline
def trials_normaliser(trials: Any, weight: Any, phi: Any) -> Any:
    value, by_phi = count_normaliser(trials, weight, phi)
    return -value, -by_phi


STATISTICS = 4
"""A form's statistics are the first rows of the data. Any other rows follow them."""
_VALUE, _WEIGHT, _TIMES_SEEN = range(3)
"""The rows of the table, which has a column for each distinct argument of the normaliser."""


@inline
def statistics_from(data: Data, first: int) -> tuple[Floats, Floats, Floats, Floats]:
    return data.rows[0, first:], data.rows[1, first:], data.rows[2, first:], data.rows[3, first:]


@functools.cache
def compiled(
    row: Callable[..., Any], normaliser: Callable[..., Any], link: Callable[..., Any], domain: tuple[float, float]
) -> Any:
    """The likelihood kernel for one family and link."""
    lower, upper = domain
    watch_boundary = lower > -np.inf or upper < np.inf

    def glm(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
        phi = aux[0] if len(aux) else 1.0
        a, b, c, d = statistics_from(data, first)
        total = by_phi = 0.0
        if watch_boundary:
            outside = 0
            for i in range(len(eta)):
                outside += (eta[i] <= lower) | (eta[i] >= upper)
            if outside:
                return -np.inf
        if order == VALUE:
            for i in range(len(eta)):
                total += row(link(eta[i]), a[i], b[i], c[i], d[i], phi)[0]
        else:
            score, weight = out[SCORE], out[WEIGHT]
            for i in range(len(eta)):
                value, score[i], weight[i], slope = row(link(eta[i]), a[i], b[i], c[i], d[i], phi)
                total, by_phi = total + value, by_phi + slope
        if first == 0:
            y, weight, count = data.table[_VALUE], data.table[_WEIGHT], data.table[_TIMES_SEEN]
            for i in range(len(count)):
                value, slope = normaliser(y[i], weight[i], phi)
                total, by_phi = total + count[i] * value, by_phi + count[i] * slope
        if len(aux):
            aux_score[0] = by_phi
        return total if total == total else -np.inf

    return compile_likelihood(glm)
