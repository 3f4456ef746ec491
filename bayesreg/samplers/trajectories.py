"""The compiled transition of Hamiltonian Monte Carlo.

A path whose energy wanders is run again with finer steps. The move stays reversible because it is accepted only if the
way back would have been refined just as far. So stiff corners are explored at their own cost, and a divergence means
that even the finest steps failed.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, inline, kernel
from bayesreg.runtime.linalg import add_rows, affine, copy, dot
from bayesreg.samplers.base import ACCEPTED, DIVERGENT, Steps
from bayesreg.samplers.sequential import record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import GRADIENT

_U, _Z, _FORCE, _MOMENTUM, _SCRATCH = range(5)
"""The rows of a point. The force is that beyond the normal's."""
_SMOOTH, _ROUGH, _WALL = range(3)
_ENERGY_RANGE, _FINER, _LEVELS, _MOST_REFINED = 4.0, 3, 7, 700


class Metric(NamedTuple):
    """z = center + root @ u on the first `len(root)` coordinates, and center + scale * u on the rest."""

    center: Floats
    root: Floats
    inverse: Floats
    scale: Floats


@helper
def _force(density: Any, state: Any, likelihood: Any, metric: Metric, point: Floats) -> tuple[float, float]:
    """From u, fill z and the force."""
    u, z, force, by_z, head = point[_U], point[_Z], point[_FORCE], point[_SCRATCH], len(metric.root)
    center, scale = metric.center, metric.scale
    for j in range(len(u)):
        z[j] = center[j] + scale[j] * u[j]
    affine(center, metric.root, u, z)
    logp, loglike = density(z, by_z, GRADIENT, state, likelihood)
    for j in range(len(u)):
        force[j] = u[j] + scale[j] * by_z[j]
    copy(u[:head], force)
    add_rows(metric.root, by_z, force)
    return logp, loglike


@helper
def _whiten(metric: Metric, z: Floats, point: Floats) -> None:
    u, scratch = point[_U], point[_SCRATCH]
    for j in range(len(z)):
        scratch[j] = z[j] - metric.center[j]
        u[j] = scratch[j] / metric.scale[j]
    for j in range(len(metric.root)):
        u[j] = dot(metric.inverse[j], scratch)


@helper
def _travel(
    density: Any, state: Any, likelihood: Any, metric: Metric, start: Floats, logp: float, length: float, count: int,
    end: Floats,
) -> tuple[int, float, float, float]:  # fmt: skip
    """How the path went, its gain in energy, and its last log density and likelihood. A negative length goes back."""
    u, force, momentum, h = end[_U], end[_FORCE], end[_MOMENTUM], length / count
    for row in (_U, _FORCE, _MOMENTUM):
        copy(start[row], end[row])
    cosine, sine, energy = np.cos(h), np.sin(h), 0.5 * dot(momentum, momentum) - logp
    error = lowest = highest = loglike = 0.0
    for _ in range(count):
        for j in range(len(u)):
            kicked = momentum[j] + 0.5 * h * force[j]
            u[j], momentum[j] = cosine * u[j] + sine * kicked, cosine * kicked - sine * u[j]
        logp, loglike = _force(density, state, likelihood, metric, end)
        for j in range(len(u)):
            momentum[j] += 0.5 * h * force[j]
        error = 0.5 * dot(momentum, momentum) - logp - energy
        lowest, highest = min(lowest, error), max(highest, error)
        if not (highest - lowest < _ENERGY_RANGE and abs(error) < np.inf):
            return (_WALL if logp == -np.inf else _ROUGH), error, logp, loglike
    return _SMOOTH, error, logp, loglike


@inline
def _refines(outcome: int, level: int, walled: bool) -> bool:
    """A path that still meets a wall with finer steps would meet it with any."""
    return outcome == _ROUGH or (outcome == _WALL and not (walled and level > 0))


@kernel
def run(
    density: Any, state: Any, likelihood: Any, metric: Metric, step: float, time: float, walled: bool, z: Floats,
    steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> tuple[float, int]:  # fmt: skip
    """Fill `steps`. Returns the unrefined paths' total chance of acceptance, and how many paths met a wall."""
    here, there, back = np.zeros((5, len(z))), np.zeros((5, len(z))), np.zeros((5, len(z)))
    _whiten(metric, z, here)
    logp, loglike = _force(density, state, likelihood, metric, here)
    unrefined, walls = 0.0, 0
    for i in range(len(steps.z)):
        for j in range(len(z)):
            here[_MOMENTUM, j] = rng.standard_normal()
        # The length is jittered against resonance. A rare short path makes progress from a start however far out.
        length = 0.4 * np.pi + (1.2 * time - 0.4 * np.pi) * rng.random()
        count = max(int(length / step + rng.random()), 1)
        length *= 1e-4 ** rng.random() if rng.random() < 0.01 else 1.0
        level = 0
        while True:
            outcome, error, new_logp, new_loglike = _travel(
                density, state, likelihood, metric, here, logp, length, count * _FINER**level, there
            )
            if not _refines(outcome, level, walled) or level + 1 == _LEVELS or count * _FINER**level > _MOST_REFINED:
                break
            level += 1
        chance = min(1.0, np.exp(-error)) if outcome == _SMOOTH else 0.0
        for coarser in range(level if outcome == _SMOOTH else 0):
            reverse = _travel(
                density, state, likelihood, metric, there, new_logp, -length, count * _FINER**coarser, back
            )
            if not _refines(reverse[0], coarser, walled):
                chance = 0.0
                break
        steps.counts[ACCEPTED] += chance
        steps.counts[DIVERGENT] += _refines(outcome, level, walled)
        unrefined, walls = unrefined + chance * (level == 0), walls + (walled and outcome == _WALL)
        if rng.random() < chance:
            here, there, logp, loglike = there, here, new_logp, new_loglike
        if jump(candidates, i, here[_Z], logp, rng.standard_exponential()):
            _whiten(metric, candidates.z[i], here)
            logp, loglike = _force(density, state, likelihood, metric, here)
        record(steps, i, here[_Z], logp, loglike)
    return unrefined, walls
