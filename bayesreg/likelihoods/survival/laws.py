"""The standard error distributions of accelerated failure time models, written once for kernels and for NumPy.

`density(z, shape)` gives the log density, its derivative, and minus its second derivative. `tails(z, shape)` gives the
logs of the distribution and survival functions, and the density over each. Only the generalised gamma has a shape.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesreg.likelihoods.survival import gengamma
from bayesreg.model.links import extreme_value_cdf
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import inline
from bayesreg.runtime.vecmath import LOG_ROOT_2PI, logistic_tails, normal_tails


class Law(NamedTuple):
    name: str
    density: Callable[[Any, Any], Any]
    tails: Callable[[Any, Any], Any]
    draw: Callable[[np.random.Generator, Floats], Floats]
    """One value for each of an array of shapes."""
    log_moment: Callable[[Floats, Floats], Floats]
    """log E exp(scale z), from the scale and shape."""

    def __reduce__(self) -> str:
        """By its name in this module, so that a result from another process has the very same law."""
        return self.name.upper()


@inline
def _extreme_density(z: Any, shape: Any) -> Any:
    hazard = -extreme_value_cdf(z)[4]
    return z - hazard, 1.0 - hazard, hazard


@inline
def _extreme_tails(z: Any, shape: Any) -> Any:
    _p, _slope, log_p, over_p, log_q, fall = extreme_value_cdf(z)
    return log_p, log_q, over_p, -fall


@inline
def _normal_density(z: Any, shape: Any) -> Any:
    return -0.5 * z * z - LOG_ROOT_2PI, -z, 1.0


@inline
def _normal_tails(z: Any, shape: Any) -> Any:
    return normal_tails(z)


@inline
def _logistic_density(z: Any, shape: Any) -> Any:
    p, q, log_p, log_q = logistic_tails(z)
    return log_p + log_q, q - p, 2.0 * p * q


@inline
def _logistic_tails(z: Any, shape: Any) -> Any:
    p, q, log_p, log_q = logistic_tails(z)
    return log_p, log_q, q, p


EXTREME = Law(
    "extreme", _extreme_density, _extreme_tails,
    lambda rng, shape: -rng.gumbel(size=shape.shape), lambda scale, _: special.gammaln(1 + scale),
)  # fmt: skip
NORMAL = Law(
    "normal", _normal_density, _normal_tails,
    lambda rng, shape: rng.standard_normal(shape.shape), lambda scale, _: scale**2 / 2,
)  # fmt: skip
LOGISTIC = Law(
    "logistic", _logistic_density, _logistic_tails,
    lambda rng, shape: rng.logistic(size=shape.shape),
    lambda scale, _: np.where(scale < 1, -np.log(np.sinc(scale)), np.inf),
)  # fmt: skip
GENGAMMA = Law("gengamma", gengamma.density, gengamma.tails, gengamma.draw, gengamma.log_moment)


class LocationScale(NamedTuple):
    """The response, or its log if `logged`, is the predictor plus `Scale` times a variable that has the `law`."""

    label: str
    law: Law
    logged: bool = True
    auxiliaries: tuple[str, ...] = ("Scale",)


DISTRIBUTIONS = {
    "weibull": LocationScale("Weibull", EXTREME),
    "exponential": LocationScale("Exponential", EXTREME, auxiliaries=()),
    "lognormal": LocationScale("Lognormal", NORMAL),
    "loglogistic": LocationScale("Log-Logistic", LOGISTIC),
    "gengamma": LocationScale("Generalised Gamma", GENGAMMA, auxiliaries=("Scale", "Shape")),
    "normal": LocationScale("Normal", NORMAL, logged=False),
    "logistic": LocationScale("Logistic", LOGISTIC, logged=False),
}
