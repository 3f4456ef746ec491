"""Which moments are infinite where the likelihood levels off, and only a polynomial prior holds the coefficients.

Let some coefficients with t-like priors, and all those with flat priors, go to infinity together, within a cone of d
dimensions along which the likelihood does not fall. At radius r the prior's density falls as r to minus the sum of
(df + 1), and the cone's volume grows as r^(d - 1). So moments are infinite from the order sum(df + 1) - d. At order 0
or less there is no posterior: a Cauchy slope with a flat intercept has none under complete separation.
"""

import itertools
from collections.abc import Callable

import numpy as np

from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats

Cone = Callable[[Bools], tuple[Bools, int]]
"""Given the coefficients that are free to move, those that do, and the dimension of their cone."""

_MOST_SETS = 250


def orders(prior: JointPrior, among: Bools, cone: Cone, up_to: float) -> Floats:
    """For each coefficient, the order from which its moments are infinite. Orders above `up_to` may be left infinite.

    `among` marks the coefficients that are in any cone. Past `_MOST_SETS` sets of them, this gives a lower bound.
    """
    p = prior.coefficients
    df, found = np.full(p, np.inf), np.full(p, np.inf)
    for a in prior.assignments:
        if a.indices[0] < p and a.prior.proper:
            df[a.indices[0]] = a.tails[1]
    flat = prior.improper[:p] & among
    heavy = among & (df - flat.sum() <= up_to)
    if not heavy.any() or not (movable := cone(flat | heavy)[0]).any():
        return found
    flat &= movable
    places, tried = np.flatnonzero(heavy & movable), 0
    for size in range(1, len(places) + 1):
        least = np.sort(df[places])[:size].sum() - flat.sum()
        if least > up_to or (found[movable] <= least).all():
            break
        for chosen in map(list, itertools.combinations(places, size)):
            if (tried := tried + 1) > _MOST_SETS:
                return np.where(movable, np.minimum(found, least), found)
            moving, dimension = cone(flat | np.isin(np.arange(p), chosen))
            found[moving] = np.minimum(found[moving], (df[chosen] + 1).sum() - dimension)
    return found
