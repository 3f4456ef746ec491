"""Random-walk Metropolis, in whitened coordinates, with its step tuned beforehand."""

import math

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import kernel
from bayesreg.runtime.linalg import copy
from bayesreg.samplers.base import ACCEPTED, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import Sequential, record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import DENSITY, DensityFunction, Target
from bayesreg.targets.likelihood import LikelihoodFunction

_TUNING_BATCHES, _BATCH = 12, 100


class RandomWalk(Sequential):
    """The first step and the rate to tune for are the best for a normal posterior."""

    id = "rwm"

    def __init__(self, target: Target, proposal: Proposal | None, rng: np.random.Generator) -> None:
        super().__init__("Random Walk Metropolis", target, proposal)
        self.cost, self.step = target.cost, 2.38 / math.sqrt(target.dim)
        z, wanted = np.zeros(target.dim), 0.234 + 0.2 / target.dim
        for done in range(_TUNING_BATCHES):
            steps = self.advance(z, _BATCH, rng)
            z = steps.z[-1]
            self.step *= math.exp(3 * (steps.counts[ACCEPTED] / _BATCH - wanted) / math.sqrt(1 + done))

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        _run(*self.target.compiled(), z, self.step, steps, candidates, rng)


@kernel
def _run[S](
    density: DensityFunction[S], state: S, likelihood: LikelihoodFunction, z: Floats, step: float, steps: Steps,
    candidates: Candidates, rng: np.random.Generator,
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
