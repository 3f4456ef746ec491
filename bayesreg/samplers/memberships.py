"""Gibbs sampling of a finite mixture, through the component that each observation belongs to.

Given those, the weights are Dirichlet, and each component is a regression. Its coefficients are proposed by a step of
reweighted least squares and its dispersion from an inverse gamma, under conjugate stand-ins for the priors. Metropolis'
rule corrects for both, and so always accepts for normal components with conjugate priors.
"""

import math
from typing import Any

import numpy as np

from bayesreg.posterior.diagnostics import cautious_correlation_time
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import kernel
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
from bayesreg.targets.base import DENSITY, Target
from bayesreg.targets.columns import invert_upper
from bayesreg.targets.mixture import ROW_COUNT, MixtureTarget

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
        self.frame = Frame(
            np.array((single.matrix @ from_basis).T, order="C"), np.array(single.offset), to_basis, from_basis,
            target.average_row @ from_basis, target.stand_in, int(target.likelihood.data.index[1]), target.exchangeable,
            np.array(target.coordinates(np.eye(target.dim)), order="C"),
        )  # fmt: skip
        self.sweep_cost = 3 * target.cost + 300 * len(target.stand_in.mean)
        most = int(np.clip(_MOST_NANOSECONDS / self.sweep_cost, 1, _MOST_SWEEPS))
        self.sweeps = int(np.clip(_FREE_NANOSECONDS / self.sweep_cost, 1, _LEAST_SWEEPS))
        z = np.zeros(target.dim)
        while self.sweeps < most:
            draws = self.advance(z, 1000, rng).z
            z, slowest = draws[-1], np.nan_to_num([cautious_correlation_time(c[None]) for c in draws.T], nan=99).max()
            if slowest < 3.5:
                break
            self.sweeps = min(math.ceil(self.sweeps * slowest / 2.5), most)
        sweeps = f"{self.sweeps} sweeps" if self.sweeps > 1 else "1 sweep"
        self.detail = f"{sweeps} and an independence step an iteration"

    @property
    def cost(self) -> float:  # type: ignore[override]
        return float(self.sweeps * self.sweep_cost)

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        (k, p), m = self.frame.stand_in.mean.shape, len(self.frame.offset)
        work = Work(
            np.empty((k + 1, p)), np.ones(k), np.empty(k), np.empty((k + 1, 3, m)), np.empty((k, m)), np.empty(len(z)),
            np.empty((3, m)), np.empty((p, p)), np.empty((3, max(p, k))),
        )  # fmt: skip
        _run(*self.target.compiled(), self.frame, work, self.sweeps, z, steps, candidates, rng)


@kernel
def _run(
    density: Any, state: Any, likelihood: Any, frame: Frame, work: Work, sweeps: int, z: Floats, steps: Steps,
    candidates: Candidates, rng: np.random.Generator,
) -> None:  # fmt: skip
    k, theta, bounds = len(work.phi), np.empty(len(z)), state.prior.bounds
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
            above = np.log(work.x[j] - bounds[0, j]) if bounds[0, j] > -np.inf else 0.0
            below = np.log(bounds[1, j] - work.x[j]) if bounds[1, j] < np.inf else 0.0
            free = bounds[0, j] == -np.inf and bounds[1, j] == np.inf
            theta[j] = (work.x[j] if free else above - below if bounds[0, j] > -np.inf else below) - state.center[j]
        for j in range(len(z)):
            z[j] = dot(frame.to_z[j], theta)
        logp, loglike = density(z, theta, DENSITY, state, likelihood)
        if jump(candidates, i, z, logp, rng.standard_exponential()):
            copy(candidates.z[i], z)
            logp, loglike = candidates.logp[i], candidates.loglike[i]
            load(state, likelihood, frame, work, z, theta)
        record(steps, i, z, logp, loglike)
