"""The distribution of a finite mixture of regressions. Its predictors have a first axis of components."""

import numpy as np

from bayesreg.likelihoods.glm.distributions import Form
from bayesreg.likelihoods.mixtures.kernel import Layout
from bayesreg.model.distribution import Batch, Distribution
from bayesreg.model.links import Link
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats


class MixtureDistribution(Distribution):
    link: Link

    def __init__(self, form: Form, link: Link, k: int, dispersions: int) -> None:
        self.form, self.link, self.scale, self.layout = form, link, link.label, Layout(k, 0, dispersions)
        self.discrete = form.discrete
        names = [f"Dispersion_{j + 1}" for j in range(k)] if dispersions > 1 else ["Dispersion"] * dispersions
        sticks = (Parameter(f"Stick_{j}", 0.0, 1.0) for j in range(1, k))
        self.parameters = (*(Parameter(name, 0.0) for name in names), *sticks)

    def dispersions_and_weights(self, aux: Floats) -> tuple[Floats, Floats]:
        """By draw and component."""
        parts = self.layout.split(aux)
        return parts.phi, parts.weight

    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats:
        return np.asarray(np.einsum("dk,kdr->dr", self.dispersions_and_weights(aux)[1], self.link.mean(eta)))

    def simulate(self, eta: Floats, aux: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
        phi, share = self.dispersions_and_weights(aux)
        label = (rng.random(eta.shape[1:]) > np.cumsum(share, axis=1).T[:-1, :, None]).sum(axis=0)
        mean = self.link.mean(np.take_along_axis(eta, label[None], axis=0)[0])
        phi = np.take_along_axis(phi, label, axis=1) / batch.exposure("weight")
        return np.asarray(self.form.draw(rng, mean, phi, batch.exposure("trials")), float)
