"""A grouped posterior under Mixture priors, whose components may give modes far apart, or cut at an antimode.

Each choice of components has a target of its own, near standard normal in z. So is the sum of their densities, which
has no modes to cross. One more coordinate, standard normal, picks the choice in proportion to its term in the sum.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.linalg import fill
from bayesreg.runtime.vecmath import LOG_ROOT_2PI
from bayesreg.targets.base import DENSITY, Compiled, Target, compile_density
from bayesreg.targets.grouped import kernels
from bayesreg.targets.grouped.kernels import density as part_density
from bayesreg.targets.grouped.target import GroupedTarget
from bayesreg.targets.likelihood import LikelihoodFunction


class SummedState(NamedTuple):
    parts: tuple[kernels.GroupedState, ...]
    log_volumes: Floats
    terms: Floats
    loglikes: Floats
    gradients: Floats
    """The last three are scratch, with an entry for each part."""


def density(
    z: Floats, gradient: Floats, request: int, state: SummedState, likelihood: LikelihoodFunction
) -> tuple[float, float]:
    last, terms, top = len(z) - 1, state.terms, -np.inf
    for k in range(len(terms)):
        value, state.loglikes[k] = part_density(z[:last], state.gradients[k], request, state.parts[k], likelihood)
        terms[k] = value + state.log_volumes[k]
        top = max(top, terms[k])
    if top == -np.inf:
        return -np.inf, -np.inf
    total = 0.0
    for k in range(len(terms)):
        terms[k] = np.exp(terms[k] - top)
        total += terms[k]
    fill(gradient, 0.0)
    gradient[last] = -z[last]
    left, loglike = total * 0.5 * math.erfc(-z[last] / math.sqrt(2.0)), 0.0
    for k in range(len(terms)):
        if terms[k] > 0.0:
            if left >= 0.0:  # The last part for which this holds is the one picked.
                loglike = state.loglikes[k]
            left -= terms[k]
            if request != DENSITY:
                for j in range(last):
                    gradient[j] += terms[k] / total * state.gradients[k, j]
    return top + np.log(total) - 0.5 * z[last] ** 2 - LOG_ROOT_2PI, loglike


class SummedTarget(Target):
    def __init__(self, parts: tuple[GroupedTarget, ...], prior: JointPrior) -> None:
        self.parts, self.prior, first = parts, prior, parts[0]
        self.dim, self.head, self.has_boundary = first.dim + 1, first.head, first.has_boundary
        self.cost = sum(part.cost for part in parts)

    @property
    def log_volume(self) -> float:
        """The parts' own are in the density."""
        return 0.0

    def compiled(self) -> Compiled:
        count, volumes = len(self.parts), np.array([part.log_volume for part in self.parts])
        states = tuple(part.state() for part in self.parts)
        state = SummedState(states, volumes, np.zeros(count), np.zeros(count), np.zeros((count, self.dim - 1)))
        return compile_density(density, state, self.parts[0].likelihood.compiled(), variant=count)

    def _terms(self, z: Floats) -> Floats:
        """The log of each part's term, with a column for each row of z."""
        return np.array([part.log_density(z)[0] + part.log_volume for part in self.parts])

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        terms = self._terms(z[:, :-1])
        with np.errstate(invalid="ignore"):
            total = special.logsumexp(terms, axis=0)
            chosen = (np.cumsum(np.exp(terms - total), axis=0)[:-1] <= special.ndtr(z[:, -1])).sum(axis=0)
            x, jacobian = np.empty((len(z), self.dim - 1)), total - 0.5 * z[:, -1] ** 2 - LOG_ROOT_2PI
            for k, part in enumerate(self.parts):
                rows = chosen == k
                x[rows], own = part.parameters(z[rows, :-1])
                head = x[rows, : self.head]
                jacobian[rows] -= terms[k, rows] - part.log_volume - own
                jacobian[rows] -= self.prior.log_density(head) - part.prior.log_density(head)
        return x, jacobian

    def locate(self, x: Floats) -> Floats:
        """In the part where x is most typical."""
        points = np.array([part.locate(x) for part in self.parts])
        if not (inside := np.isfinite(points).all(axis=1)).any():
            return np.full(self.dim, np.nan)
        points[~inside] = 0.0
        shares = special.softmax(self._terms(points), axis=0)
        typical = np.log(np.diag(shares) + 1e-300) - 0.5 * (points**2).sum(axis=1)
        k = int(np.argmax(np.where(inside, typical, -np.inf)))
        return _picking(points[k : k + 1], shares[:, k : k + 1], k, 0.5)[0]

    def locate_draws(self, x: Floats, rng: np.random.Generator) -> Floats:
        """The parts share their likelihood, so given x each has a chance in proportion to its prior density."""
        head = x[:, : self.head]
        inside = [((head > p.prior.bounds[0]) & (head < p.prior.bounds[1])).all(axis=1) for p in self.parts]
        priors = np.where(inside, [part.prior.log_density(head) for part in self.parts], -np.inf)
        chosen, z = np.argmax(priors + rng.gumbel(size=priors.shape), axis=0), np.empty((len(x), self.dim))
        for k in np.unique(chosen):
            points = self.parts[k].locate_draws(x[chosen == k], rng)
            z[chosen == k] = _picking(points, special.softmax(self._terms(points), axis=0), k, rng.random(len(points)))
        return z


def _picking(points: Floats, shares: Floats, k: int, fraction: Floats | float) -> Floats:
    """The points with a last coordinate that picks part k, and lies this fraction of the way through its share."""
    level = shares[:k].sum(axis=0) + fraction * shares[k]
    return np.column_stack([points, special.ndtri(np.clip(level, 1e-300, 1 - 1e-16))])
