"""Independent draws from a proportion's exact posterior."""

import numpy as np

from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.base import Sampler, Steps
from bayesreg.targets.base import Space


class ExactProportion(Sampler, Space):
    """Its coordinate is p itself."""

    id, label = "conjugate", "Conjugate"
    independent, cost, dim = True, 100.0, 1

    def __init__(self, model: ProportionModel) -> None:
        self.model, self.space = model, self

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        return z, np.zeros(len(z))

    def locate(self, x: Floats) -> Floats:
        return x

    def origin(self) -> Floats:
        return np.array([self.model.median])

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        loglike = self.model.log_likelihood(z[:, 0])
        return loglike + self.model.log_prior(z[:, 0]), loglike

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        draws = self.model.after.sample(n, rng)[:, None]
        logp, loglike = self.log_density(draws)
        return Steps(draws, loglike, logp, np.array([n, 0.0]))
