"""The distribution of an accelerated failure time, or of a response that is censored on its own scale."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesreg.errors import ModelError
from bayesreg.likelihoods.survival.base import TimeDistribution
from bayesreg.likelihoods.survival.laws import EXTREME, GENGAMMA, LocationScale
from bayesreg.model.distribution import Batch
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats, Ints

_GRID = np.arange(-34, 35) / 12
_NODES = special.expit(np.pi * np.sinh(_GRID))
_WEIGHTS = np.pi / 12 * np.cosh(_GRID) * _NODES * _NODES[::-1]
"""The tanh-sinh rule on (0, 1), whose nodes crowd at both ends."""


class AFTDistribution(TimeDistribution):
    def __init__(self, form: LocationScale) -> None:
        self.label, self.law, self.logged = form.label, form.law, form.logged
        self.parameters = tuple(
            Parameter(name, 0.0, weight_power=2) if name == "Scale" else Parameter(name) for name in form.auxiliaries
        )
        self.scale = "log time" if form.logged else "the response's own"

    def scale_and_shape(self, aux: Floats) -> tuple[Floats, Floats]:
        """Their draws, as columns."""
        scale = aux[:, :1] if self.parameters else np.ones((len(aux), 1))
        return scale, aux[:, 1:2] if self.law is GENGAMMA else np.zeros((len(aux), 1))

    def log_hazard_ratio(self, change: Floats, aux: Floats) -> Floats:
        if self.law is not EXTREME:
            raise ModelError(
                f"The {self.label} model's hazards are not proportional, so it has no one hazard ratio. "
                "Use time_ratios() or survival(), or family='weibull'."
            )
        return -change / self.scale_and_shape(aux)[0]

    def log_survival(self, eta: Floats, aux: Floats, time: ArrayLike, strata: ArrayLike = 0) -> Floats:
        scale, shape = self.scale_and_shape(aux)
        with np.errstate(all="ignore"):
            y = np.log(np.maximum(time, 0.0)) if self.logged else np.asarray(time)
            return np.where(np.isinf(y), np.where(y < 0, 0.0, -np.inf), self.law.tails((y - eta) / scale, shape)[1])

    def restricted_mean(self, eta: Floats, aux: Floats, horizon: float, strata: Ints, entry: ArrayLike = 0.0) -> Floats:
        """By quadrature on each side of the location, about which the curve falls. No row enters late."""
        logged, area = self.logged, np.zeros(eta.shape)
        if not horizon:
            return area
        middle = np.exp(np.minimum(eta, np.log(horizon))) if logged else np.clip(eta, 0.0, horizon)
        span = np.log(horizon / middle) if logged else horizon - middle
        for node, weight in zip(_NODES, _WEIGHTS):
            late = middle * np.exp(node * span) if logged else middle + node * span
            area += weight * middle * np.exp(self.log_survival(eta, aux, node * middle))
            if span.any():
                area += weight * span * (late if logged else 1.0) * np.exp(self.log_survival(eta, aux, late))
        return area

    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats:
        """Of the uncensored response. It is infinite for a log-logistic scale of 1 or more."""
        with np.errstate(all="ignore"):
            return np.exp(eta + self.law.log_moment(*self.scale_and_shape(aux))) if self.logged else eta

    def simulate(self, eta: Floats, aux: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
        """Uncensored responses."""
        scale, shape = self.scale_and_shape(aux)
        y = eta + scale * self.law.draw(rng, np.broadcast_to(shape, eta.shape))
        with np.errstate(over="ignore"):
            return np.exp(y) if self.logged else y
