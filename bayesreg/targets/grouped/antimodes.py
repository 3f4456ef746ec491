"""Two modes in a random effect's SD or the dispersion, and cutting the posterior between them.

Where a coefficient's prior is far from the data, either the prior gives way, or the effects all shift and their SD
grows to allow it, or the dispersion does. No chain crosses from one to the other. But each side of the antimode can
have coordinates of its own, as the components of a Mixture prior do. Any cut is exact, and a good one mixes well.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesreg.priors import Uniform
from bayesreg.priors.density import natural, unconstrained
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.grouped.factors import GroupingFactor
from bayesreg.targets.grouped.search import CoordinateSearch, dispersion_index, whiten
from bayesreg.targets.grouped.target import GroupedTarget
from bayesreg.targets.modes import conflicts
from bayesreg.thresholds import LEAST_ANTIMODE_DIP

_STEPS = np.arange(0.6, 9.0, 0.6)
_SCAN_DEPTH = 20.0
"""In log density, below the mode already found."""


def whiten_sides(
    dense: DenseTarget, factors: Sequence[GroupingFactor], prior: JointPrior, start: Floats, absorbed: Ints | None
) -> list[GroupedTarget]:
    """Targets whose densities add up to the posterior: usually one. `start` has rough values, from the data alone."""
    counts = {j: len(factor.levels) for factor in factors for j in np.diag(factor.places).tolist()}
    counts |= dict.fromkeys(dispersion_index(prior, dense.dim), dense.likelihood.size)

    def sides(dense: DenseTarget, prior: JointPrior, x: Floats, suspects: list[int]) -> list[GroupedTarget]:
        target = whiten(dense, factors, prior, x, absorbed)
        for j in suspects:
            if found := _antimode(CoordinateSearch(dense, factors, prior, absorbed), target, j, counts[j], conflict):
                low, cut, high = found
                below = Assignment((j,), Uniform(0.0, cut), log_weight=math.log(cut))
                parts = []
                for value, side in ((low, below), (high, Assignment((j,), Uniform(cut)))):
                    x = target.transform.reference.copy()
                    x[j] = value
                    own = _limited(dense.prior, side) if j < dense.dim else dense.prior
                    moved = replace(dense, prior=own, center=unconstrained(x[: dense.dim], own.bounds))
                    parts += sides(moved, _limited(prior, side), x, [k for k in suspects if k != j])
                return parts
        return [target]

    # With n levels or rows, a mode on the prior's side needs a conflict of about 2 root n of its SDs.
    conflict = max((distance for _, distance in conflicts(prior, start)), default=0.0)
    return sides(dense, prior, start, [j for j, count in counts.items() if conflict > 1.5 * math.sqrt(count)])


def _limited(prior: JointPrior, side: Assignment) -> JointPrior:
    return replace(prior, assignments=(*prior.assignments, side))


def _antimode(search: CoordinateSearch, target: GroupedTarget, j: int, count: int, conflict: float) -> list[float]:
    """Parameter j at the lower mode, at the antimode and at the upper mode, by Laplace's approximation. Or nothing.

    `count` levels or rows inform it, and the more they are, the more of a mode's height the scan's steps may miss.
    """
    centre, margin = unconstrained(target.transform.reference, search.prior.bounds), _SCAN_DEPTH + 0.4 * count
    steps = _STEPS * (2 if j in search.dispersion else 1)  # A dispersion is on the scale of a variance.
    points, values = search.profile(centre, j, steps, conflict**2 + margin)  # The conflict could make up no more.
    if 0.0 not in points:
        return []
    left, right = np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1]
    other = np.where(points > 0, right, left)  # The height of the side that the search did not find.
    dip = np.where(other > values[points == 0] - margin, np.minimum(left, right) - values, 0.0)
    if dip[cut := dip.argmax()] < LEAST_ANTIMODE_DIP:
        return []
    places = [values[:cut].argmax(), cut, cut + values[cut:].argmax()]
    return [float(natural(centre[j] + step, *search.prior.bounds[:, j])[0]) for step in points[places]]
