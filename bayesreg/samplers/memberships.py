"""Gibbs sampling of a finite mixture, through the component that each observation belongs to.

Given those, the weights are Dirichlet, and each component is a regression. Its coefficients are proposed by a step of
reweighted least squares and its dispersion from an inverse gamma, under conjugate priors that are like the real ones.
Metropolis' rule corrects for both, and so always accepts for normal components with conjugate priors.
"""

import math

import numpy as np

from bayesreg.posterior.diagnostics import cautious_correlation_time
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import inline, kernel
from bayesreg.runtime.linalg import copy, dot
from bayesreg.samplers.base import ACCEPTED, Steps
from bayesreg.samplers.membership_sweep import (
    Frame,
    Work,
    allocate,
    load,
    move_coefficients,
    move_the_rest,
    sort,
    store,
)
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import Sequential, record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import DENSITY, DensityFunction, Target
from bayesreg.targets.columns import invert_upper
from bayesreg.targets.dense_kernels import DenseState
from bayesreg.targets.likelihood import LikelihoodFunction
from bayesreg.targets.mixture import ROW_COUNT, MixtureTarget
from bayesreg.thresholds import SLOW_SWEEPS_TIME, WANTED_SWEEPS_TIME

_MOST_SWEEPS, _MOST_NANOSECONDS = 40, 4e5
_LEAST_SWEEPS, _FREE_NANOSECONDS = 4, 3e4
"""Where sweeps are cheap there are always a few, for rare and slow excursions that a pilot run does not see."""


class Memberships(Sequential):
    """An iteration makes as many sweeps as a pilot run shows to be worth while."""

    id = "memberships"

    @classmethod
    def obstacle(cls, target: Target) -> str:
        return "" if isinstance(target, MixtureTarget) else "it is for finite mixtures"

    def __init__(self, target: MixtureTarget, proposal: Proposal, rng: np.random.Generator) -> None:
        super().__init__("Gibbs on Memberships", target, proposal)
        single, to_basis = target.single, np.array(target.single.root, order="C")
        from_basis = np.array(invert_upper(to_basis), order="C")
        k, p = target.conjugate.mean.shape
        dispersions = target.dim - k * p - (k - 1)
        self.frame = Frame(
            np.array((single.matrix @ from_basis).T, order="C"), np.array(single.offset), to_basis, from_basis,
            target.average_row @ from_basis, target.conjugate, dispersions, target.exchangeable,
            np.array(target.coordinates(np.eye(target.dim)), order="C"),
        )  # fmt: skip
        self.sweep_cost = 3 * target.cost + 300 * k
        self._tune(rng)
        sweeps = f"{self.sweeps} sweeps" if self.sweeps > 1 else "1 sweep"
        self.detail = f"{sweeps} and an independence step an iteration"

    def _tune(self, rng: np.random.Generator) -> None:
        most = int(np.clip(_MOST_NANOSECONDS / self.sweep_cost, 1, _MOST_SWEEPS))
        self.sweeps = int(np.clip(_FREE_NANOSECONDS / self.sweep_cost, 1, _LEAST_SWEEPS))
        z = self.target.origin()
        while self.sweeps < most:
            draws = self.advance(z, 1000, rng).z
            z, slowest = draws[-1], np.nan_to_num([cautious_correlation_time(c[None]) for c in draws.T], nan=99).max()
            if slowest < SLOW_SWEEPS_TIME:
                break
            self.sweeps = min(math.ceil(self.sweeps * slowest / WANTED_SWEEPS_TIME), most)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return float(self.sweeps * self.sweep_cost)

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        _run(*self.target.compiled(), self.frame, Work.empty(self.frame), self.sweeps, z, steps, candidates, rng)


@inline
def _unconstrained(x: float, lower: float, upper: float) -> float:
    if lower > -np.inf:
        return np.log(x - lower) - np.log(upper - x) if upper < np.inf else np.log(x - lower)
    return np.log(upper - x) if upper < np.inf else x


@kernel
def _run(
    density: DensityFunction[DenseState], state: DenseState, likelihood: LikelihoodFunction, frame: Frame, work: Work,
    sweeps: int, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> None:  # fmt: skip
    k, theta = len(work.phi), np.empty(len(z))
    lower, upper = state.prior.bounds[0], state.prior.bounds[1]
    load(state, likelihood, frame, work, z, theta)
    for i in range(len(steps.z)):
        for _ in range(sweeps):
            allocate(state.data.rows[ROW_COUNT], work, rng)
            for j in range(k):
                steps.counts[ACCEPTED] += move_coefficients(state, likelihood, frame, work, j, rng) / (k * sweeps)
            move_the_rest(state, frame, work, rng)
        sort(frame, work)
        store(frame, work)
        for j in range(len(z)):
            theta[j] = _unconstrained(work.x[j], lower[j], upper[j]) - state.center[j]
        for j in range(len(z)):
            z[j] = dot(frame.to_z[j], theta)
        logp, loglike = density(z, theta, DENSITY, state, likelihood)
        if jump(candidates, i, z, logp, rng.standard_exponential()):
            copy(candidates.z[i], z)
            logp, loglike = candidates.logp[i], candidates.loglike[i]
            load(state, likelihood, frame, work, z, theta)
        record(steps, i, z, logp, loglike)
