"""A proposal for independence steps that covers the posterior's tails and modes.

It starts with a probed component for each mode, and pilot runs move these to the posterior's moments. Where that is
not enough, components are added at the places that it misses worst.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import parallel_map
from bayesreg.samplers import probing
from bayesreg.samplers.base import root_of, shrunk
from bayesreg.samplers.t_mixture import Candidates, TComponent, log_densities, shape_draws, tabulate
from bayesreg.targets.base import Mode, Target
from bayesreg.thresholds import (
    EXCELLENT_EFFICIENCY,
    GOOD_EFFICIENCY,
    MENDED_EFFICIENCY,
    MOST_GROWN_DIM,
    POOR_EFFICIENCY,
)

_MOST_ADDED = 24
_SHARED_WEIGHT = 0.05
"""Split evenly among the components, so that none is starved by a poor estimate of its mass."""
_LEAST_MATCHED_ESS = 10
"""A component that is responsible for fewer of a pilot run's draws keeps its shape."""
_DF_CHOICES = (5.0, 10.0, 20.0, 60.0, 300.0)


class Proposal:
    """`efficiency` is the effective sample size per step that a pilot run leads one to expect."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target = target
        modes = target.modes or [Mode.standard(target.dim)]
        masses = special.softmax([mode.log_mass for mode in modes])
        weights = masses + _SHARED_WEIGHT / len(modes)
        self.components = [probing.at_mode(target, mode, weight) for mode, weight in zip(modes, weights)]
        self.table = tabulate(self.components)
        affordable = int(np.clip(2e7 / target.batch_cost, 256, 1000 + 40 * target.dim))
        for size in (affordable, max(affordable, 600), max(affordable, 1500), max(affordable, 1500)):
            pilot = self.draw(size, rng)
            self.efficiency = _efficiency(pilot.logp - pilot.logq)
            if self.efficiency > EXCELLENT_EFFICIENCY or self.efficiency == 0:
                break
            self._adapt(pilot)
            if self.efficiency > GOOD_EFFICIENCY:
                break
        if 0 < self.efficiency < POOR_EFFICIENCY and target.dim <= MOST_GROWN_DIM:
            self._grow(int(np.clip(5e7 / target.batch_cost, 1000, 3000)), rng)

    def _grow(self, size: int, rng: np.random.Generator) -> None:
        """Add components where importance weights are highest, until two pilot runs in a row go well."""
        scores = [self.efficiency]
        while True:
            pilot = self.draw(size, rng)
            scores.append(_efficiency(pilot.logp - pilot.logq))
            self.efficiency = min(scores[-2:])
            if self.efficiency > MENDED_EFFICIENCY or scores[-1] == 0 or len(scores) > _MOST_ADDED + 1:
                return
            self._adapt(pilot)
            worst = pilot.z[np.argmax(pilot.logp - log_densities(self.table, pilot.z))]
            self.components.append(probing.at_point(self.target, worst.copy(), 1 / (3 + len(self.components))))
            self.table = tabulate(self.components)

    def draw(self, n: int, rng: np.random.Generator) -> Candidates:
        z, logq = np.empty((n, self.target.dim)), np.empty(n)
        pieces = 1 if z.size < 40_000 else 2 * math.ceil(z.size / 400_000)
        streams = [rng] if pieces == 1 else [np.random.default_rng(seed) for seed in rng.integers(2**63, size=pieces)]

        def fill(k: int) -> None:
            part = slice(k * n // pieces, (k + 1) * n // pieces)
            streams[k].standard_normal(out=z[part])
            shape_draws(self.table, streams[k].random((len(z[part]), 2)), z[part], logq[part], streams[k])

        parallel_map(fill, range(pieces))
        logp, loglike = map(np.ascontiguousarray, self.target.log_density(z))
        return Candidates(self.table, z, logp, loglike, logq, np.empty(self.target.dim))

    def _adapt(self, pilot: Candidates) -> None:
        """Move each component to the moments of the posterior that it is responsible for, then choose the tails."""
        log_weight = pilot.logp - pilot.logq
        weights = np.exp(log_weight - log_weight.max())
        weights = np.minimum(weights, weights.mean() * math.sqrt(len(weights)))
        weights /= weights.sum()
        adapted, total = [], sum(c.weight for c in self.components)
        for k, c in enumerate(self.components):
            share = np.ones(len(weights))
            if len(self.components) > 1:
                share = c.weight / total * np.exp(log_densities(tabulate([c]), pilot.z) - pilot.logq)
            mass = float(weights @ share)
            if mass**2 / max(np.sum((weights * share) ** 2), 1e-300) > _LEAST_MATCHED_ESS:
                u = pilot.z @ self.table.inverse[k].T + self.table.inverse_center[k]
                c = _matched(c, u, weights * share / mass)
            adapted.append(replace(c, weight=mass + _SHARED_WEIGHT / len(self.components)))
        self._choose_tails(adapted, pilot, weights)

    def _choose_tails(self, adapted: list[TComponent], pilot: Candidates, weights: Floats) -> None:
        """Take the degrees of freedom that give the importance weights the least variance."""
        choices = [[replace(c, df=min(df, c.most_df)) for c in adapted] for df in _DF_CHOICES]
        tables, seen = [tabulate(choice) for choice in choices], weights > 0
        ratios = [pilot.logp[seen] - log_densities(table, pilot.z[seen]) for table in tables]
        best = int(np.argmin([weights[seen] @ np.exp(np.minimum(ratio - ratios[0].max(), 700)) for ratio in ratios]))
        self.components, self.table = choices[best], tables[best]


def _matched(component: TComponent, u: Floats, weights: Floats) -> TComponent:
    """The component with its light axes moved to the weighted moments of u, as far as those are more than noise."""
    h = len(component.heavy)
    light = u[:, h:]
    if not light.size:
        return component
    squares = np.einsum("ij,ij->i", light, light)
    shift = shrunk(weights @ light, weights**2 @ squares)
    light = light - shift
    squares = np.einsum("ij,ij->i", light, light)
    dim = light.shape[1]
    size = weights @ squares / dim
    shape = shrunk((light.T * weights) @ light - size * np.eye(dim), weights**2 @ squares**2)
    root = component.root.copy()
    root[:, h:] = component.root[:, h:] @ root_of(1.02 * size * np.eye(dim) + shape)
    return replace(component, center=component.center + component.root[:, h:] @ shift, root=root)


def _efficiency(log_weight: Floats) -> float:
    """A state of weight w is left with probability E min(1, w' / w), and the mean wait sets the correlation time."""
    if log_weight.max() == -np.inf:
        return 0.0
    weights = np.sort(np.exp(log_weight - log_weight.max()))
    n = len(weights)
    reach = np.cumsum(weights) + weights * np.arange(n - 1, -1, -1)
    wait = n * np.sum(weights[reach > 0] ** 2 / reach[reach > 0]) / weights.sum()
    return float(1 / (2 * wait - 1))
