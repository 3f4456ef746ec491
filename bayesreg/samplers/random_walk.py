"""Random-walk Metropolis, in whitened coordinates, with its step tuned beforehand."""

import math
from typing import Any

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import kernel
from bayesreg.runtime.linalg import copy
from bayesreg.samplers.base import ACCEPTED, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import Sequential, record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import DENSITY, Target


class RandomWalk(Sequential):
    id = "rwm"

    def __init__(self, target: Target, proposal: Proposal | None, rng: np.random.Generator) -> None:
        super().__init__("Random Walk Metropolis", target, proposal)
        self.cost, self.step = target.cost, 2.38 / math.sqrt(target.dim)
        z, wanted = np.zeros(target.dim), 0.234 + 0.2 / target.dim
        for round_ in range(12):
            steps = self.advance(z, 100, rng)
            z = steps.z[-1]
            self.step *= math.exp(3 * (steps.counts[ACCEPTED] / 100 - wanted) / math.sqrt(1 + round_))

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        _run(*self.target.compiled(), z, self.step, steps, candidates, rng)


@kernel
def _run(
    density: Any, state: Any, likelihood: Any, z: Floats, step: float, steps: Steps, candidates: Candidates,
    rng: np.random.Generator,
) -> None:  # fmt: skip
    trial, unused = np.empty(len(z)), np.empty(len(z))
    logp, loglike = density(z, unused, DENSITY, state, likelihood)
    for i in range(len(steps.z)):
        for j in range(len(z)):
            trial[j] = z[j] + step * rng.standard_normal()
        new_logp, new_loglike = density(trial, unused, DENSITY, state, likelihood)
        if new_logp - logp > -rng.standard_exponential():
            copy(trial, z)
            logp, loglike = new_logp, new_loglike
            steps.counts[ACCEPTED] += 1
        if jump(candidates, i, z, logp, rng.standard_exponential()):
            copy(candidates.z[i], z)
            logp, loglike = candidates.logp[i], candidates.loglike[i]
        record(steps, i, z, logp, loglike)
