"""What samplers that run one step after another in a kernel share."""

from abc import abstractmethod

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper
from bayesreg.runtime.linalg import copy
from bayesreg.samplers.base import Sampler, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.t_mixture import Candidates, no_candidates
from bayesreg.targets.base import Target
from bayesreg.targets.dense import DenseTarget


class Sequential(Sampler):
    """Given a proposal, each iteration ends with an independence step, which reaches other modes and far tails."""

    def __init__(self, label: str, target: Target, proposal: Proposal | None) -> None:
        self.space = self.target = target
        self.label, self.proposal = label, proposal
        if proposal is not None:
            self.detail = "each step followed by an independence step"

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        steps = Steps.empty(n, len(z))
        self.run(np.array(z), steps, self.candidates(n, rng), rng)
        return steps

    def candidates(self, n: int, rng: np.random.Generator) -> Candidates:
        return self.proposal.draw(n, rng) if self.proposal else no_candidates(self.target.dim)

    @abstractmethod
    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        """Fill `steps`, starting from `z`, which may be overwritten."""


class AlongPredictors(Sequential):
    """A sampler that needs the linear predictors to be linear in z."""

    target: DenseTarget

    @classmethod
    def obstacle(cls, target: Target) -> str:
        if not (isinstance(target, DenseTarget) and target.linear):
            return "it is for models without groups, and priors without bounds on the coefficients"
        return super().obstacle(target)


@helper
def record(steps: Steps, i: int, z: Floats, logp: float, loglike: float) -> None:
    copy(z, steps.z[i])
    steps.logp[i], steps.loglike[i] = logp, loglike
