"""Two modes in a random effect's SD, and cutting the posterior between them.

Where a coefficient's prior is far from the data, either the prior gives way, or the effects all shift and their SD
grows to allow it. No chain crosses from one to the other. But the posterior on each side of the valley can have
coordinates of its own, as the components of a Mixture prior do. Any cut is exact, and a good one mixes well.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import interpolate

from ...arrays import Floats, Ints
from ...priors import Normal, StudentT, Uniform
from ...priors.density import natural, unconstrained
from ...priors.joint import Assignment, JointPrior
from ...priors.normal import Gaussian
from ..dense import DenseTarget
from .factors import Factor
from .search import Search, whiten
from .target import GroupedTarget

_STEPS = np.arange(0.0, 9.0, 0.6)
_LEAST_DIP, _NEGLIGIBLE = 1.0, 20.0


def whiten_sides(
    dense: DenseTarget, factors: Sequence[Factor], prior: JointPrior, start: Floats, absorbed: Ints | None
) -> list[GroupedTarget]:
    """Targets whose densities add up to the posterior: usually one. `start` has rough values, from the data alone."""
    target, conflict = whiten(dense, factors, prior, start, absorbed), _conflict(prior, start)
    for factor in factors:
        # With n levels, a mode on the prior's side needs a conflict of about 2 root n of its SDs.
        for j in np.diag(factor.places).tolist() if conflict > 1.5 * math.sqrt(len(factor.levels)) else ():
            if found := _valley(Search(dense, factors, prior, absorbed), target, j):
                low, cut, high = found
                below, above = Uniform(0.0, cut), Uniform(cut)
                sides = []
                for sd, side in (
                    (low, Assignment((j,), below, log_weight=math.log(cut))),
                    (high, Assignment((j,), above)),
                ):
                    own = target.layout.reference.copy()
                    own[j] = sd
                    sides.append(
                        whiten(dense, factors, replace(prior, assignments=(*prior.assignments, side)), own, absorbed)
                    )
                return sides
    return [target]


def _conflict(prior: JointPrior, x: Floats) -> float:
    """How far the coefficients are from the prior that they fit worst, in its own scale."""
    distances = [0.0]
    for a in prior.assignments:
        if a.indices[0] < prior.coefficients and isinstance(own := a.prior, Gaussian | Normal | StudentT):
            gap = (x[list(a.indices)] - own.mean) / (x[a.by] ** a.by_power if a.by >= 0 else 1.0)
            if isinstance(own, Gaussian):
                distances.append(float(np.linalg.norm(own.root @ gap)))
            else:
                distances.append(abs(gap[0]) / own.term()[0].scale)
    return max(distances)


def _valley(search: Search, target: GroupedTarget, j: int) -> list[float]:
    """Parameter j at the lower mode, in the valley and at the upper mode, by Laplace's approximation. Or nothing."""
    centre, profile = unconstrained(target.layout.reference, search.prior.bounds), {}
    for steps in (_STEPS, -_STEPS[1:]):
        theta, b = centre.copy(), np.zeros(target.dim - target.head)
        for step in steps:
            theta[j] = centre[j] + step
            with np.errstate(all="ignore"):
                there, theta, b = search.at(theta, b)
                value = there.log_density(np.zeros((1, there.dim)))[0][0] + there.log_volume
            if not np.isfinite(value):
                break
            profile[step] = value
    if len(profile) < 4:
        return []
    points = np.linspace(min(profile), max(profile), 2000)
    values = interpolate.CubicSpline(*np.array(sorted(profile.items())).T)(points)
    left, right = np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1]
    other = np.where(points > 0, right, left)  # The height of the side that the search did not find.
    dip = (np.minimum(left, right) - values) * (other > profile.get(0.0, -np.inf) - _NEGLIGIBLE)
    if dip[cut := dip.argmax()] < _LEAST_DIP:
        return []
    places = [values[:cut].argmax(), cut, cut + values[cut:].argmax()]
    return [float(natural(centre[j] + step, *search.prior.bounds[:, j])[0]) for step in points[places]]
