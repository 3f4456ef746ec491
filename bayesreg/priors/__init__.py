"""Prior distributions. A spread is always passed by keyword, and a prior applies to the parameter as printed."""

from bayesreg.priors.base import Prior
from bayesreg.priors.distributions import (
    ARGamma,
    Beta,
    Cauchy,
    Discrete,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    Improper,
    InverseGamma,
    Jeffreys,
    LogNormal,
    Mixture,
    StudentT,
    Uniform,
    Zellner,
)
from bayesreg.priors.groups import LKJ
from bayesreg.priors.normal import Normal

__all__ = [
    "LKJ", "ARGamma", "Beta", "Cauchy", "Discrete", "Exponential", "Gamma", "HalfCauchy", "HalfNormal",
    "Improper", "InverseGamma", "Jeffreys", "LogNormal", "Mixture", "Normal", "Prior", "StudentT", "Uniform",
    "Zellner",
]  # fmt: skip
