"""Empty draws, for a Cox model with no coefficient. Its curves draw a baseline hazard for each."""

import numpy as np

from bayesreg.model.base import Model
from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.base import Sampler, Steps
from bayesreg.targets.base import Space


class NoParameters(Sampler, Space):
    id, label = "conjugate", "None needed"
    independent = True
    dim = 0
    cost = 1.0

    def __init__(self, model: Model) -> None:
        self.space, self.loglike = self, model.loglike(np.empty(0))

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        return Steps(np.empty((n, 0)), np.full(n, self.loglike), np.full(n, self.loglike), np.array([n, 0.0]))

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        return np.full(len(z), self.loglike), np.full(len(z), self.loglike)

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        return z, np.zeros(len(z))

    def locate(self, x: Floats) -> Floats:
        return x
