"""The coordinates that Hamiltonian Monte Carlo moves in, and their adaptation to a window of draws."""

import math
from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.base import root_of, shrunk

_CLEAR_ERRORS = 6
"""A log variance this many of its standard errors from 0 is taken as it is, and not shrunk with the rest."""


class Metric(NamedTuple):
    """z = center + root @ u on the first `len(root)` coordinates, and center + scale * u on the rest."""

    center: Floats
    root: Floats
    inverse: Floats
    scale: Floats


def identity(dim: int) -> Metric:
    return Metric(np.zeros(dim), np.empty((0, 0)), np.empty((0, 0)), np.ones(dim))


def adapted(metric: Metric, draws: Floats, head: int) -> tuple[Metric, float]:
    """The metric moved to the draws' moments, and their highest lag-one correlation beyond chance.

    Only the first `head` coordinates may be correlated.
    """
    center, root, inverse, scale = metric
    if not len(root):
        root = inverse = np.eye(head)
    n, dim = draws.shape
    u = (draws - center) / scale
    u[:, :head] = (draws - center)[:, :head] @ inverse.T
    mean, variance = u.mean(axis=0), np.maximum(u.var(axis=0), 1e-4)
    u = u - mean
    lag_one = np.einsum("ij,ij->j", u[1:], u[:-1]) / n / variance
    inverse_ess = np.clip((1 + lag_one) / (1.01 - lag_one), 1.0, n / 4) / n

    shift, stretch = np.zeros(dim), np.ones(dim)
    for part in (slice(0, head), slice(head, None)):
        shift[part] = _beyond_noise(mean[part], float(variance[part] @ inverse_ess[part]))
        stretch[part] = _standard_deviations(variance[part], inverse_ess[part])
    correlations = _correlations(u[:, :head] / np.sqrt(variance[:head]), inverse_ess[:head])

    center = center + np.concatenate([root @ shift[:head], (scale * shift)[head:]])
    root = np.ascontiguousarray(root * stretch[:head] @ root_of(correlations))
    highest_by_chance = math.sqrt(2 * math.log(dim) / n)
    metric = Metric(center, root, np.ascontiguousarray(np.linalg.inv(root)), scale * stretch)
    return metric, float(lag_one.max() - highest_by_chance)


def _standard_deviations(variance: Floats, inverse_ess: Floats) -> Floats:
    """Shrunk towards 1. A normal sample's log variance has a variance of 2 / ESS, and longer tails add to that."""
    logs = np.log(variance)
    clear = np.abs(logs) > _CLEAR_ERRORS * np.sqrt(inverse_ess)
    return np.exp(np.where(clear, logs, _beyond_noise(logs, 2.5 * float(inverse_ess.sum()))) / 2)


def _correlations(standardised: Floats, inverse_ess: Floats) -> Floats:
    """Shrunk towards 0. Each has a variance of a little over 1 / ESS."""
    n, dim = standardised.shape
    pairs = standardised.T @ standardised / n
    np.fill_diagonal(pairs, 0.0)
    return np.eye(dim) + _beyond_noise(pairs, 1.2 * (dim - 1) * float(inverse_ess.sum()))


def _beyond_noise(estimate: Floats, noise: float) -> Floats:
    """`shrunk`, or nothing if chance could well have given it all: a metric that is right already should stay."""
    clear = np.sum(estimate**2) > noise * (1 + 4 / math.sqrt(max(estimate.size, 1)))
    return shrunk(estimate, noise) if clear else np.zeros_like(estimate)
