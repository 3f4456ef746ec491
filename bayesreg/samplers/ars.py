"""Gibbs sampling along the whitened axes, by adaptive rejection sampling (Gilks and Wild, 1992).

Tangents make the envelope and chords the squeeze. Unless the posterior is known to be log-concave, the envelope may not
cover it: the squeeze is then off and a Metropolis step corrects the draw (Gilks, Best and Tan, 1995). That
envelope must not start from the current value; a log-concave one may, which saves an evaluation.
"""

from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, inline, kernel
from bayesreg.runtime.linalg import add_rows, copy, dot, fill
from bayesreg.runtime.vecmath import exp, expm1, log1p
from bayesreg.samplers.base import ACCEPTED, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import AlongPredictors, record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import DENSITY, DensityFunction
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.dense_kernels import GIVEN_ETA, DenseState
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, LikelihoodFunction

_MOST_POINTS = 64
_UNDERFLOW = 700.0
"""This far below the highest log density, the density is zero to every digit."""
X, VALUE, SLOPE, EDGE, MASS, FALL = range(6)
"""The rows of a hull. Point k's tangent is the envelope from `EDGE` k to k + 1, `MASS` is cumulative, and
`FALL` is the share of its height that the envelope loses across a piece."""


class Lines(NamedTuple):
    """The predictors at z = 0 and along each axis, and scratch for those at the current z and for a gradient."""

    base: Floats
    axes: Floats
    eta: Floats
    gradient: Floats


class AdaptiveRejection(AlongPredictors):
    id = "ars"

    def __init__(self, target: DenseTarget, proposal: Proposal | None) -> None:
        super().__init__("ARS" if target.log_concave else "ARS with Metropolis correction", target, proposal)
        self.base, axes = target.axes()
        self.axes = np.ascontiguousarray(axes)
        self.cost = 3 * target.dim * target.cost

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        lines = Lines(self.base, self.axes, np.empty_like(self.base), np.empty_like(z))
        _run(*self.target.compiled(), lines, bool(self.target.log_concave), z, steps, candidates, rng)


@inline
def _along(
    density: DensityFunction[DenseState], state: DenseState, likelihood: LikelihoodFunction, lines: Lines, z: Floats,
    j: int, x: float,
) -> tuple[float, float, float]:  # fmt: skip
    """The log posterior, its slope and the log likelihood, with z[j] at x."""
    axis, eta, moved, here = lines.axes[j], lines.eta, state.eta, z[j]
    for i in range(len(eta)):
        moved[i] = eta[i] + (x - here) * axis[i]
    if state.plain and not len(state.jeffreys_rows):
        none = lines.gradient[:0]
        loglike = state.constant + likelihood(moved, none, state.data, 0, DERIVATIVES, state.out, none)
        return loglike, dot(axis, state.out[SCORE]), loglike
    z[j] = x
    logp, loglike = density(z, lines.gradient, GIVEN_ETA, state, likelihood)
    z[j] = here
    return logp, lines.gradient[j] + dot(axis, state.out[SCORE]), loglike


@helper
def _room(lines: Lines, j: int, here: float, domain: tuple[float, float]) -> tuple[float, float]:
    """The values of z[j] that keep every predictor within its domain."""
    (least, most), axis = domain, lines.axes[j]
    lower, upper = -np.inf, np.inf
    if least > -np.inf or most < np.inf:
        for i in range(len(axis)):
            if axis[i] != 0.0:
                a, b = (least - lines.eta[i]) / axis[i], (most - lines.eta[i]) / axis[i]
                lower, upper = max(lower, here + min(a, b)), min(upper, here + max(a, b))
    return lower, upper


@inline
def _insert(hull: Floats, count: int, x: float, value: float, slope: float) -> None:
    k = count
    while k > 0 and hull[X, k - 1] > x:
        hull[X, k], hull[VALUE, k], hull[SLOPE, k] = hull[X, k - 1], hull[VALUE, k - 1], hull[SLOPE, k - 1]
        k -= 1
    hull[X, k], hull[VALUE, k], hull[SLOPE, k] = x, value, slope


@inline
def _tangent(hull: Floats, k: int, x: float) -> float:
    return hull[VALUE, k] + hull[SLOPE, k] * (x - hull[X, k])


@inline
def _higher_edge(hull: Floats, k: int) -> float:
    return hull[EDGE, k + 1 if hull[SLOPE, k] > 0.0 else k]


@inline
def _build(hull: Floats, count: int, lower: float, upper: float) -> None:
    """Find where the tangents meet, and the mass under each."""
    hull[EDGE, 0], hull[EDGE, count] = lower, upper
    for k in range(1, count):
        left, right = hull[X, k - 1], hull[X, k]
        meet = left + (_tangent(hull, k, left) - hull[VALUE, k - 1]) / (hull[SLOPE, k - 1] - hull[SLOPE, k])
        hull[EDGE, k] = meet if left <= meet <= right else 0.5 * (left + right)
    top = -np.inf
    for k in range(count):
        hull[MASS, k] = _tangent(hull, k, _higher_edge(hull, k))
        top = max(top, hull[MASS, k])
    total = 0.0
    for k in range(count):
        steep, width = abs(hull[SLOPE, k]), hull[EDGE, k + 1] - hull[EDGE, k]
        hull[FALL, k] = 1.0 if width == np.inf else -expm1(-steep * width)
        height = 1.0 if top - hull[MASS, k] == 0.0 else exp(hull[MASS, k] - top)
        total += height * (hull[FALL, k] / steep if steep > 0.0 else width)
        hull[MASS, k] = total


@inline
def _draw(hull: Floats, count: int, first: float, second: float) -> tuple[float, int]:
    """A point from the envelope, from two uniforms, and its piece."""
    k = 0
    while k < count - 1 and hull[MASS, k] < first * hull[MASS, count - 1]:
        k += 1
    slope = hull[SLOPE, k]
    if slope == 0.0:
        return hull[EDGE, k] + second * (hull[EDGE, k + 1] - hull[EDGE, k]), k
    return _higher_edge(hull, k) + log1p(-second * hull[FALL, k]) / slope, k


@inline
def _squeeze(hull: Floats, count: int, k: int, x: float) -> float:
    if x < hull[X, k]:
        k -= 1
    if k < 0 or k >= count - 1:
        return -np.inf
    return hull[VALUE, k] + (hull[VALUE, k + 1] - hull[VALUE, k]) * (x - hull[X, k]) / (hull[X, k + 1] - hull[X, k])


@inline
def _envelope(hull: Floats, count: int, x: float) -> float:
    k = 0
    while k < count - 1 and x > hull[EDGE, k + 1]:
        k += 1
    return _tangent(hull, k, x) if hull[EDGE, 0] <= x <= hull[EDGE, count] else -np.inf


@inline
def _first_points(lower: float, upper: float) -> tuple[float, float]:
    """One SD to either side of the mode, moved as far as is needed to lie well within the bounds."""
    inset = min(0.25 * (upper - lower), 0.5)
    left = max(min(-1.0, upper - inset - 2.0), lower + inset)
    return left, min(max(1.0, left + 2.0), upper - inset)


@inline
def _move(lines: Lines, z: Floats, j: int, x: float) -> None:
    eta, axis, change = lines.eta, lines.axes[j], x - z[j]
    for i in range(len(eta)):
        eta[i] += change * axis[i]
    z[j] = x


@inline
def _update(
    density: DensityFunction[DenseState], state: DenseState, likelihood: LikelihoodFunction, lines: Lines, hull: Floats,
    concave: bool, z: Floats, j: int, logp: float, loglike: float, scored: bool, rng: np.random.Generator,
) -> tuple[bool, float, float, bool]:  # fmt: skip
    """Draw z[j]. Returns whether it moved, and the new `logp`, `loglike` and `scored`.

    `scored` is whether the last evaluation was at z, so that its scores give the slope along any axis.
    """
    lower, upper = _room(lines, j, z[j], state.domain)
    left, right = _first_points(lower, upper)
    count, best, stride, level, needless = 0, -np.inf, 1.0, 0.0, -1
    if concave and scored:
        _insert(hull, 0, z[j], logp, lines.gradient[j] + dot(lines.axes[j], state.out[SCORE]))
        count, best = 1, logp
        if 0.3 < abs(z[j]) < 2.0:  # It serves as the first point on its side.
            needless = 1 if z[j] > 0.0 else 0
    for attempt in range(100_000 if concave else 2 * _MOST_POINTS):  # Giving up does not depend on z[j].
        if attempt == needless:
            continue
        # The next point: the first two, then outward until the envelope falls both ways, then its draws.
        piece = -1
        if attempt < 2:
            x = right if attempt else left
        elif count == 0:
            if not concave or attempt > 2:
                return False, logp, loglike, False
            x, lower, upper = z[j], -np.inf, np.inf
        elif lower == -np.inf and hull[SLOPE, 0] < 1e-3 / stride:
            x, stride = hull[X, 0] - stride, 2.0 * stride
        elif upper == np.inf and hull[SLOPE, count - 1] > -1e-3 / stride:
            x, stride = hull[X, count - 1] + stride, 2.0 * stride
        else:
            _build(hull, count, lower, upper)
            x, piece = _draw(hull, count, rng.random(), rng.random())
            level = _tangent(hull, piece, x) - rng.standard_exponential()
        drawn = piece >= 0
        # The last axis is always evaluated, since its values are recorded.
        scored = not (concave and drawn and j < len(z) - 1 and level <= _squeeze(hull, count, piece, x))
        value, slope, new_loglike = level, 0.0, loglike
        if scored:
            value, slope, new_loglike = _along(density, state, likelihood, lines, z, j, x)
        if drawn and level <= value:
            if not concave:
                ratio = max(value - _tangent(hull, piece, x), 0.0) - max(logp - _envelope(hull, count, z[j]), 0.0)
                if not (ratio >= 0.0 or ratio > -rng.standard_exponential()):
                    break
            _move(lines, z, j, x)
            return True, value, new_loglike, scored
        usable = value > -np.inf and abs(slope) < np.inf
        if count and not (usable and value > best - _UNDERFLOW):
            if x < hull[X, 0]:
                lower = x
            if x > hull[X, count - 1]:
                upper = x
        elif usable and count < _MOST_POINTS:
            _insert(hull, count, x, value, slope)
            count, best = count + 1, max(best, value)
    return False, logp, loglike, scored


@kernel
def _run(
    density: DensityFunction[DenseState], state: DenseState, likelihood: LikelihoodFunction, lines: Lines,
    concave: bool, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> None:  # fmt: skip
    hull, scored = np.empty((FALL + 1, _MOST_POINTS + 1)), False
    logp, loglike = density(z, lines.gradient, DENSITY, state, likelihood)
    fill(lines.gradient, 0.0)
    for i in range(len(steps.z)):
        copy(lines.base, lines.eta)
        add_rows(lines.axes, z, lines.eta)
        for j in range(len(z)):
            moved, logp, loglike, scored = _update(
                density, state, likelihood, lines, hull, concave, z, j, logp, loglike, scored, rng
            )
            if moved:
                steps.counts[ACCEPTED] += 1.0 / len(z)
        if jump(candidates, i, z, logp, rng.standard_exponential()):
            copy(candidates.z[i], z)
            logp, loglike, scored = candidates.logp[i], candidates.loglike[i], False
        record(steps, i, z, logp, loglike)
