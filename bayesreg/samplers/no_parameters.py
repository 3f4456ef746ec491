"""Empty draws, for a Cox model with no coefficient. Its curves draw a baseline hazard for each."""

import numpy as np

from bayesreg.model.base import Model
from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.base import Exact


class NoParameters(Exact):
    label = "None needed"

    def __init__(self, model: Model) -> None:
        super().__init__(dim=0, cost=1.0)
        self.loglike = model.loglike(np.empty(0))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return np.empty((n, 0))

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        return np.full(len(z), self.loglike), np.full(len(z), self.loglike)
