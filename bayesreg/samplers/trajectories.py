"""The compiled transition of Hamiltonian Monte Carlo.

A path whose energy wanders is run again with finer steps. The move stays reversible because it is accepted only if the
way back would have been refined just as far. So stiff corners are explored at their own cost, and a divergence means
that even the finest steps failed.
"""

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, inline, kernel
from bayesreg.runtime.linalg import add_rows, affine, copy, dot
from bayesreg.samplers.base import ACCEPTED, DIVERGENT, Steps
from bayesreg.samplers.metric import Metric
from bayesreg.samplers.sequential import record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import GRADIENT, DensityFunction
from bayesreg.targets.likelihood import LikelihoodFunction
from bayesreg.thresholds import DIVERGENT_ENERGY

_U, _Z, _FORCE, _MOMENTUM, _SCRATCH = range(5)
"""The rows of a point. The force is that beyond the normal's."""
_SMOOTH, _ROUGH, _OUTSIDE = range(3)
"""How a path went: its energy held, its energy wandered, or it left the support."""
_FINER, _LEVELS, _MOST_REFINED = 3, 7, 700
"""Each level has this many times more steps. Refinement ends at the last level, or past this many steps."""
_SHORT_SHARE, _SHORTEST = 0.01, 1e-4
"""A rare path is cut to as little as this part of its length, to make progress from a start however far out."""


@helper
def _force[S](
    density: DensityFunction[S], state: S, likelihood: LikelihoodFunction, metric: Metric, point: Floats
) -> tuple[float, float]:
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
def _travel[S](
    density: DensityFunction[S], state: S, likelihood: LikelihoodFunction, metric: Metric, start: Floats, logp: float,
    length: float, count: int, end: Floats,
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
        if not (highest - lowest < DIVERGENT_ENERGY and abs(error) < np.inf):
            return (_OUTSIDE if logp == -np.inf else _ROUGH), error, logp, loglike
    return _SMOOTH, error, logp, loglike


@inline
def _refines(outcome: int, level: int, has_boundary: bool) -> bool:
    """A path that still leaves the support with finer steps would leave it with any."""
    return outcome == _ROUGH or (outcome == _OUTSIDE and not (has_boundary and level > 0))


@kernel
def run[S](
    density: DensityFunction[S], state: S, likelihood: LikelihoodFunction, metric: Metric, step: float, time: float,
    has_boundary: bool, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> tuple[float, int]:  # fmt: skip
    """Fill `steps`. Returns the unrefined paths' total chance of acceptance, and how many paths left the support."""
    here, there, back = np.zeros((5, len(z))), np.zeros((5, len(z))), np.zeros((5, len(z)))
    _whiten(metric, z, here)
    logp, loglike = _force(density, state, likelihood, metric, here)
    unrefined, outside = 0.0, 0
    for i in range(len(steps.z)):
        for j in range(len(z)):
            here[_MOMENTUM, j] = rng.standard_normal()
        # The length is jittered against resonance.
        length = 0.4 * np.pi + (1.2 * time - 0.4 * np.pi) * rng.random()
        count = max(int(length / step + rng.random()), 1)
        if rng.random() < _SHORT_SHARE:
            length *= _SHORTEST ** rng.random()
        level = 0
        while True:
            outcome, error, new_logp, new_loglike = _travel(
                density, state, likelihood, metric, here, logp, length, count * _FINER**level, there
            )
            diverged = _refines(outcome, level, has_boundary)
            if not diverged or level + 1 == _LEVELS or count * _FINER**level > _MOST_REFINED:
                break
            level += 1
        chance = 0.0
        if outcome == _SMOOTH:
            chance = min(1.0, np.exp(-error))
            for coarser in range(level):
                reverse, _, _, _ = _travel(
                    density, state, likelihood, metric, there, new_logp, -length, count * _FINER**coarser, back
                )
                if not _refines(reverse, coarser, has_boundary):
                    chance = 0.0
                    break
        steps.counts[ACCEPTED] += chance
        if diverged:
            steps.counts[DIVERGENT] += 1
        if level == 0:
            unrefined += chance
        if has_boundary and outcome == _OUTSIDE:
            outside += 1
        if rng.random() < chance:
            here, there, logp, loglike = there, here, new_logp, new_loglike
        if jump(candidates, i, here[_Z], logp, rng.standard_exponential()):
            _whiten(metric, candidates.z[i], here)
            logp, loglike = _force(density, state, likelihood, metric, here)
        record(steps, i, here[_Z], logp, loglike)
    return unrefined, outside
