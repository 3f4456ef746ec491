"""Prior distributions. A spread is always passed by keyword, and a prior applies to the parameter as printed."""

from .base import Prior
from .distributions import (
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
    Mixture,
    StudentT,
    Uniform,
    Zellner,
)
from .groups import LKJ
from .normal import Normal

__all__ = [
    "LKJ", "ARGamma", "Beta", "Cauchy", "Discrete", "Exponential", "Gamma", "HalfCauchy", "HalfNormal",
    "Improper", "InverseGamma", "Jeffreys", "Mixture", "Normal", "Prior", "StudentT", "Uniform", "Zellner",
]  # fmt: skip
