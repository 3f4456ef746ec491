"""Link functions. One call gives the mean and all that a likelihood needs of it, so tails stay accurate unclamped.

Each inverse link returns (mu, d mu, log mu, d log mu, log(1 - mu), d log(1 - mu)), the derivatives being by eta.
A kernel keeps only the parts that it uses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import inline
from bayesreg.runtime.vecmath import exp, expm1, log, log1p, logistic_tails, normal_tails, where

INF = math.inf


@inline
def identity(eta: Any) -> Any:
    return eta, 1.0, log(eta), 1.0 / eta, log1p(-eta), 1.0 / (eta - 1.0)


@inline
def exponential(eta: Any) -> Any:
    mu = exp(eta)
    return mu, mu, eta, 1.0, log(-expm1(eta)), mu / expm1(eta)


@inline
def logistic(eta: Any) -> Any:
    p, q, log_p, log_q = logistic_tails(eta)
    return p, p * q, log_p, q, log_q, -p


@inline
def normal_cdf(eta: Any) -> Any:
    log_p, log_q, over_p, over_q = normal_tails(eta)
    return exp(log_p), exp(log_p) * over_p, log_p, over_p, log_q, -over_q


@inline
def extreme_value_cdf(eta: Any) -> Any:
    hazard = exp(where(eta > 700.0, 700.0, eta))  # Past this the complement is zero to every digit.
    p, slope, far = -expm1(-hazard), hazard * exp(-hazard), eta < -40.0
    return p, slope, where(far, eta, log(p)), where(far, 1.0, slope / p), -hazard, -hazard


@inline
def reciprocal(eta: Any) -> Any:
    mu = 1.0 / eta
    return mu, -mu * mu, -log(eta), -mu, np.nan, np.nan


@inline
def reciprocal_root(eta: Any) -> Any:
    mu = 1.0 / np.sqrt(eta)
    return mu, -0.5 * mu / eta, -0.5 * log(eta), -0.5 / eta, np.nan, np.nan


@inline
def square(eta: Any) -> Any:
    return eta * eta, 2.0 * eta, 2.0 * log(eta), 2.0 / eta, np.nan, np.nan


_MEANS: dict[str, Callable[[Floats], Any]] = {
    "identity": np.asarray, "log": np.exp, "logit": lambda eta: 1 / (1 + np.exp(-eta)), "probit": special.ndtr,
}  # fmt: skip
"""The mean alone, for predictions. Unlike a kernel, NumPy cannot leave out the parts that go unused."""


@dataclass(frozen=True)
class Link:
    name: str
    label: str
    inverse: Callable[[Any], Any]
    forward: Callable[[Floats], Floats]
    power: bool = False
    """Whether eta is a power of the mean, and so has the data's units."""

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(_MEANS[self.name](eta) if self.name in _MEANS else self.inverse(eta)[0])

    def domain(self, lowest: float, highest: float) -> tuple[float, float]:
        """The predictors that give a mean in this range: (0, 1), (0, inf) or (-inf, inf)."""
        if self.name == "identity":
            return lowest, highest
        if self.name == "log":
            return -INF, math.log(highest)
        return (0.0, INF) if self.power and (lowest == 0 or self.name != "inverse") else (-INF, INF)


LINKS = {
    link.name: link
    for link in (
        Link("identity", "Identity", identity, lambda mu: mu, power=True),
        Link("log", "Log", exponential, np.log),
        Link("logit", "Logit", logistic, special.logit),
        Link("probit", "Probit", normal_cdf, special.ndtri),
        Link("cloglog", "Complementary Log-Log", extreme_value_cdf, lambda mu: np.log(-np.log1p(-mu))),
        Link("inverse", "Inverse", reciprocal, lambda mu: 1 / mu, power=True),
        Link("inverse_squared", "Inverse Squared", reciprocal_root, lambda mu: 1 / np.sign(mu) / mu**2, power=True),
        Link("sqrt", "Square Root", square, np.sqrt, power=True),
    )
}
