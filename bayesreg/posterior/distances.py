"""Density estimates from draws, and the Hellinger distance between two sets of draws."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.posterior.arviz_measures import array_stats

_POINTS = 2048


class Overlap(NamedTuple):
    """Two fitted densities at the points `x`, and the integral of the root of their product."""

    x: Floats
    first: Floats
    second: Floats
    coefficient: float

    @property
    def distance(self) -> float:
        return math.sqrt(max(1 - self.coefficient, 0.0))


def kernel(a: Floats, b: Floats) -> Overlap:
    """Gaussian kernels, each sample with its own bandwidth.

    The distance is the same on any monotone scale, so it is taken on one that has no edge at 0 and draws in long tails.
    """
    positive = min(a.min(), b.min()) > 0
    samples = [np.log(a), np.log(b)] if positive else [a, b]
    width, centre = max((10 * _robust_sd(sample), float(np.median(sample))) for sample in samples)
    fits = [_smoothed(np.arcsinh((sample - centre) / width)) for sample in samples]
    t = np.union1d(fits[0][0], fits[1][0])
    f, g = (np.interp(t, *fit, left=0, right=0) for fit in fits)
    coefficient = np.trapezoid(np.sqrt(f * g), t) / math.sqrt(np.trapezoid(f, t) * np.trapezoid(g, t))
    with np.errstate(all="ignore"):
        x, slope = centre + width * np.sinh(t), width * np.cosh(t)
        x, slope = (np.exp(x), slope * np.exp(x)) if positive else (x, slope)
        return Overlap(x, f / slope, g / slope, float(coefficient))


def _robust_sd(sample: Floats) -> float:
    """The SD, or that of a normal distribution with the same quartiles if it is less."""
    lower, upper = np.quantile(sample, [0.25, 0.75])
    with np.errstate(over="ignore"):
        return float(min(sample.std(), (upper - lower) / 1.349 or math.inf))


def _smoothed(sample: Floats) -> tuple[Floats, Floats]:
    bandwidth = 0.9 * _robust_sd(sample) * len(sample) ** -0.2
    lower, upper = np.quantile(sample, [1e-4, 1 - 1e-4], method="nearest") + np.array([-5, 5]) * bandwidth
    bins = int(np.clip(4 * (upper - lower) / bandwidth, _POINTS, 2**16))
    return kernel_density(sample, lower, upper, bandwidth, bins)


def kernel_density(sample: Floats, lower: float, upper: float, bandwidth: float, bins: int) -> tuple[Floats, Floats]:
    """ArviZ's estimate between two limits, reflected there so that a bound is not smoothed over."""
    inside = sample[(sample >= lower) & (sample <= upper)]
    x, density, _ = array_stats.kde(inside, grid_len=bins, bw=float(bandwidth), custom_lims=(lower, upper))
    return x, density * len(inside) / len(sample)


def binned(a: Floats, b: Floats) -> Overlap:
    """Shares of the draws between the quantiles of both samples, so that each is resolved whatever its spread."""
    levels = np.linspace(0, 1, 2 + round(min(len(a), len(b)) ** (1 / 3)))
    edges = np.union1d(*(np.quantile(sample, levels, method="nearest") for sample in (a, b)))

    def shares(sample: Floats) -> Floats:
        """A value that both samples hold is a bin of its own."""
        ordered = np.sort(sample)
        below, through = (np.searchsorted(ordered, edges, side) for side in ("left", "right"))
        inner = np.where(atoms, 0, through - below)
        return np.array([np.append(0, below[1:] - through[:-1]) + inner, through - below - inner]) / len(sample)

    atoms = np.isin(edges, a) & np.isin(edges, b)
    p, q = shares(a), shares(b)
    f, g = (np.repeat(share.sum(axis=0)[1:] / np.diff(edges), 2) for share in (p, q))
    return Overlap(np.repeat(edges, 2)[1:-1], f, g, float(np.sqrt(p * q).sum() / math.sqrt(p.sum() * q.sum())))


def normal(a: Floats, b: Floats) -> Overlap:
    """Normal distributions with the samples' means and SDs."""
    (m, s), (n, t) = fits = [(sample.mean(), sample.std(ddof=1)) for sample in (a, b)]
    x = np.union1d(*(mean + sd * np.linspace(-5, 5, 400) for mean, sd in fits))
    f, g = (np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * math.sqrt(2 * math.pi)) for mean, sd in fits)
    both = math.hypot(s, t)
    return Overlap(x, f, g, math.sqrt(2 * (s / both) * (t / both)) * math.exp(-(((m - n) / both) ** 2) / 4))


def beta(a: Floats, b: Floats) -> Overlap:
    """Beta distributions with the samples' means and variances."""
    if min(a.min(), b.min()) < 0 or max(a.max(), b.max()) > 1:
        raise ModelError("method='beta' is for draws between 0 and 1. Use method='kde'.")
    shapes = np.array([np.array([s.mean(), 1 - s.mean()]) * (s.mean() * (1 - s.mean()) / s.var() - 1) for s in (a, b)])
    if not (shapes > 1e-9).all():
        raise ModelError("No beta distribution fits draws that are all 0 or 1. Use method='binned'.")
    x = np.union1d(*(special.betaincinv(*shape, np.linspace(0, 1, 802)[1:-1]) for shape in shapes))
    constants = special.betaln(*shapes.T)
    f, g = (np.exp(special.xlogy(p - 1, x) + special.xlog1py(q - 1, -x) - c) for (p, q), c in zip(shapes, constants))
    return Overlap(x, f, g, math.exp(special.betaln(*shapes.mean(axis=0)) - constants.mean()))


METHODS: dict[str, Callable[[Floats, Floats], Overlap]] = {
    "kde": kernel,
    "binned": binned,
    "normal": normal,
    "beta": beta,
}
