"""Independent draws from a proportion's exact posterior."""

import numpy as np

from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.base import Exact


class ExactProportion(Exact):
    def __init__(self, model: ProportionModel) -> None:
        super().__init__(dim=1, cost=100.0)
        self.model = model

    def origin(self) -> Floats:
        return np.array([self.model.median])

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        loglike = self.model.log_likelihood(z[:, 0])
        return loglike + self.model.log_prior(z[:, 0]), loglike

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.model.after.sample(n, rng)[:, None]
