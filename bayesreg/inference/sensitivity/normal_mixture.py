"""A few normal distributions that together have the mean, the covariance and nearly the shape of some draws."""

import numpy as np
from scipy import special

from bayesreg.runtime.arrays import Floats

_CUTS = (0.25, 0.6, 0.88, 0.98)
"""Quantiles that start the parts. They crowd the upper tail, where a few draws hold much of the variance."""
_EM_STEPS = 60
"""The shape settles long before the weights do, and only the shape matters."""
_RIDGE = 1e-3
"""Added to a part's variances, in standard units, so that it cannot collapse on a few draws."""


def slices(values: Floats) -> Floats:
    """Memberships, by part and draw, that put the draws in order of these values."""
    part = np.searchsorted(np.multiply(_CUTS, len(values)), values.argsort().argsort(), "right")
    return _shared(np.eye(len(_CUTS) + 1)[:, part])


def _shared(membership: Floats) -> Floats:
    """Every part keeps a tiny share of every draw, so that its variance is positive."""
    return np.asarray((membership + 1e-6) / (1 + 1e-6 * len(membership)))


def refined(membership: Floats, features: Floats) -> Floats:
    """The memberships after EM steps for a normal mixture of the features, which have a row each."""
    features = (features - features.mean(axis=1, keepdims=True)) / features.std(axis=1, keepdims=True)
    for _ in range(_EM_STEPS):
        log_densities = []
        for shares in membership:
            mean, cov = weighted_moments(features, shares)
            root = np.linalg.cholesky(cov + _RIDGE * np.eye(len(cov)))
            distances = ((np.linalg.inv(root) @ (features - mean[:, None])) ** 2).sum(axis=0)
            log_densities.append(np.log(shares.sum() / np.diag(root).prod()) - distances / 2)
        membership = _shared(special.softmax(log_densities, axis=0))
    return membership


def weighted_moments(draws: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return np.average(draws, axis=1, weights=weights), np.atleast_2d(np.cov(draws, aweights=weights, ddof=0))


def part_moments(draws: Floats, features: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """One part's mean and covariance. It has its own for the `features`, which are linear in the draws.

    The rest follows by one regression on them over all the draws, since a part may have fewer draws than parameters.
    """
    size = len(draws)
    mean, cov = weighted_moments(np.vstack([draws, features]), np.ones(draws.shape[1]))
    slopes = np.linalg.solve(cov[size:, size:], cov[size:, :size]).T
    own_mean, own_cov = weighted_moments(features, shares)
    part_cov = cov[:size, :size] + slopes @ (own_cov - cov[size:, size:]) @ slopes.T
    return mean[:size] + slopes @ (own_mean - mean[size:]), (part_cov + part_cov.T) / 2


def misfit(draws: Floats, weights: Floats, means: Floats, sds: Floats) -> Floats:
    """For each parameter, the most that the mixture's distribution function is from the draws'."""
    levels = np.linspace(0.01, 0.99, 50)
    quantiles = np.quantile(draws, levels, axis=1)
    fitted = np.tensordot(weights, special.ndtr((quantiles - means[:, None]) / sds[:, None]), 1)
    return np.asarray(np.abs(fitted - levels[:, None]).max(axis=0))
