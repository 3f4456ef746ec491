"""Independence Metropolis. Proposals need no chain to be evaluated, so that is done in large batches, on threads."""

import numpy as np

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import kernel
from bayesreg.samplers.base import Sampler, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.t_mixture import log_densities
from bayesreg.targets.base import Target

_MOST_PARAMETERS = 2500


class Independence(Sampler):
    id, label = "im", "Independent Metropolis"
    least_batch = 512

    @classmethod
    def obstacle(cls, target: Target) -> str:
        if target.dim > _MOST_PARAMETERS:
            return f"it would accept nothing with over {_MOST_PARAMETERS:,} parameters"
        return super().obstacle(target)

    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.space = self.target = proposal.target
        self.cost = self.target.batch_cost + 100 * len(proposal.components)

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        new, start = self.proposal.draw(n, rng), np.array([z])
        logp, loglike = self.target.log_density(start)
        weights = np.append(new.logp - new.logq, logp - log_densities(new.table, start))
        path = _walk(weights, rng.standard_exponential(n))
        draws = new.z.take(path, axis=0)
        draws[: np.count_nonzero(path < 0)] = z
        counts = np.array([np.count_nonzero(path == np.arange(n)), 0.0])
        return Steps(draws, np.append(new.loglike, loglike)[path], np.append(new.logp, logp)[path], counts)


@kernel
def _walk(log_weights: Floats, thresholds: Floats) -> Ints:
    """The proposal that the chain is at after each step. It starts at the last weight, index -1."""
    path, current = np.empty(len(thresholds), np.int64), -1
    for i in range(len(thresholds)):
        if log_weights[i] - log_weights[current] > -thresholds[i]:
            current = i
        path[i] = current
    return path
