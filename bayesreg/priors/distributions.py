"""The prior classes, apart from the normal."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy import stats

from bayesreg.errors import ModelError
from bayesreg.priors.base import INF, Prior
from bayesreg.priors.density import BETA, LOGNORMAL, NORMAL, POWER, STUDENT, Term
from bayesreg.runtime.arrays import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Uniform(Prior):
    """Constant between the bounds. Without both it is improper."""

    lower: float = -INF
    upper: float = INF

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def proper(self) -> bool:
        return math.isfinite(self.upper - self.lower)

    @property
    def tails(self) -> tuple[float, float]:
        return 1.0, -1.0

    def term(self) -> tuple[Term, float]:
        return Term(POWER), -math.log(self.upper - self.lower) if self.proper else 0.0

    def distribution(self) -> Any:
        return stats.uniform(self.lower, self.upper - self.lower) if self.proper else super().distribution()


@dataclass(frozen=True, repr=False, eq=False)
class Improper(Prior):
    """Density 1/x, which is uniform on log x. With both bounds it is proper."""

    lower: float = 0.0
    upper: float = INF

    @property
    def support(self) -> tuple[float, float]:
        return (max(self.lower, 0.0) if isinstance(self.lower, Real) else self.lower), self.upper

    @property
    def proper(self) -> bool:
        return self.lower > 0 and self.upper < INF

    @property
    def tails(self) -> tuple[float, float]:
        return 0.0, 0.0

    def term(self) -> tuple[Term, float]:
        return Term(POWER, -1.0), -math.log(math.log(self.upper / self.lower)) if self.proper else 0.0

    def distribution(self) -> Any:
        return stats.loguniform(self.lower, self.upper) if self.proper else super().distribution()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Jeffreys(Prior):
    """The root of the determinant of the Fisher information, at a dispersion of 1 or, if `conditional`, its own."""

    conditional: bool = False

    @property
    def proper(self) -> bool:
        return False


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Zellner(Prior):
    """Normal with mean 0 and precision g X'X."""

    g: float = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class StudentT(Prior):
    """Student's t with `df` degrees of freedom, centred on `mean`."""

    _: KW_ONLY
    df: float = 3.0
    mean: float = 0.0
    scale: float

    @property
    def tails(self) -> tuple[float, float]:
        return 1.0, self.df

    def term(self) -> tuple[Term, float]:
        constant = math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2) - 0.5 * math.log(self.df * math.pi)
        return Term(STUDENT, self.df, location=self.mean, scale=self.scale), constant - math.log(self.scale)

    def distribution(self) -> Any:
        return stats.t(self.df, self.mean, self.scale)


@dataclass(frozen=True, repr=False, eq=False, init=False)
class Cauchy(StudentT):
    """Student's t with one degree of freedom."""

    def __init__(self, mean: float = 0.0, *, scale: float, df: float = 1.0, on: str | None = None) -> None:
        if df != 1:
            raise ModelError("A Cauchy prior has one degree of freedom. For more, use StudentT.")
        super().__init__(df=1.0, mean=mean, scale=scale, on=on)


@dataclass(frozen=True, repr=False, eq=False)
class _Positive(Prior):
    @property
    def support(self) -> tuple[float, float]:
        return 0.0, INF


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class HalfCauchy(_Positive):
    """The absolute value of a Cauchy variable centred on 0."""

    scale: float

    @property
    def tails(self) -> tuple[float, float]:
        return 1.0, 1.0

    def term(self) -> tuple[Term, float]:
        return Term(STUDENT, 1.0, scale=self.scale), math.log(2 / (math.pi * self.scale))

    def distribution(self) -> Any:
        return stats.halfcauchy(scale=self.scale)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class HalfNormal(_Positive):
    """The absolute value of a normal variable centred on 0."""

    sd: float

    def term(self) -> tuple[Term, float]:
        return Term(NORMAL, scale=self.sd), 0.5 * math.log(2 / math.pi) - math.log(self.sd)

    def distribution(self) -> Any:
        return stats.halfnorm(scale=self.sd)


@dataclass(frozen=True, repr=False, eq=False)
class LogNormal(_Positive):
    """The exponential of a normal variable with this `mean` and `sd`."""

    mean: float = 0.0
    _: KW_ONLY
    sd: float

    @property
    def tails(self) -> tuple[float, float]:
        return INF, INF

    def term(self) -> tuple[Term, float]:
        return Term(LOGNORMAL, self.mean, self.sd), -0.5 * math.log(2 * math.pi) - math.log(self.sd)

    def distribution(self) -> Any:
        return stats.lognorm(self.sd, scale=math.exp(self.mean))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Gamma(_Positive):
    """Density proportional to x^(shape - 1) exp(-rate x)."""

    shape: float = 1e-4
    rate: float = 1e-4

    @property
    def tails(self) -> tuple[float, float]:
        return self.shape, INF

    def term(self) -> tuple[Term, float]:
        return Term(POWER, self.shape - 1, self.rate), self.shape * math.log(self.rate) - math.lgamma(self.shape)

    def distribution(self) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Exponential(_Positive):
    """Density proportional to exp(-rate x)."""

    rate: float

    def term(self) -> tuple[Term, float]:
        return Term(POWER, 0.0, self.rate), math.log(self.rate)

    def distribution(self) -> Any:
        return stats.expon(scale=1 / self.rate)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class InverseGamma(_Positive):
    """Density proportional to x^(-shape - 1) exp(-scale / x)."""

    shape: float = 2.001
    scale: float = 0.001

    @property
    def tails(self) -> tuple[float, float]:
        return INF, self.shape

    def term(self) -> tuple[Term, float]:
        constant = self.shape * math.log(self.scale) - math.lgamma(self.shape)
        return Term(POWER, -self.shape - 1, self.scale, -1.0), constant

    def distribution(self) -> Any:
        return stats.invgamma(self.shape, scale=self.scale)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ARGamma(_Positive):
    """For piecewise hazards: each is gamma with this shape, and a rate of `rate` over the hazard before it."""

    shape: float = 1e-4
    rate: float = 1e-4


@dataclass(frozen=True, repr=False, eq=False)
class Beta(Prior):
    """Density proportional to x^(a - 1) (1 - x)^(b - 1), stretched from (0, 1) to the bounds."""

    a: float
    b: float
    _: KW_ONLY
    lower: float = 0.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("range", self.upper - self.lower)

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def tails(self) -> tuple[float, float]:
        return self.a, INF

    def term(self) -> tuple[Term, float]:
        width = self.upper - self.lower
        constant = math.lgamma(self.a + self.b) - math.lgamma(self.a) - math.lgamma(self.b) - math.log(width)
        return Term(BETA, self.a - 1, self.b - 1, location=self.lower, scale=width), constant

    def distribution(self) -> Any:
        return stats.beta(self.a, self.b, self.lower, self.upper - self.lower)


def _shares(weights: Sequence[float] | None, count: int, owner: str) -> tuple[float, ...]:
    try:
        shares = np.ones(count) if weights is None else np.asarray(weights, float)
    except TypeError, ValueError:
        shares = np.empty(0)
    if shares.shape != (count,) or not (np.isfinite(shares).all() and (shares >= 0).all() and shares.sum() > 0):
        raise ModelError(f"{owner} needs {count} weights, none negative and not all zero, not {weights!r}.")
    return tuple((shares / shares.sum()).tolist())


@dataclass(frozen=True, repr=False, eq=False)
class Discrete(Prior):
    """A few possible values, with weights that are scaled to sum to 1."""

    values: Sequence[float]
    weights: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(float(self._numbers("values", value)) for value in self.values))
        object.__setattr__(self, "weights", _shares(self.weights, len(self.values), "Discrete"))

    def sample(self, n: int, seed: Any = None) -> Floats:
        return np.random.default_rng(seed).choice(np.array(self.values), n, p=self.weights)


@dataclass(frozen=True, repr=False, eq=False)
class Mixture(Prior):
    """A weighted mixture of proper priors with one support, such as a historical prior beside a vague one."""

    priors: Sequence[Prior]
    weights: Any = None

    def __post_init__(self) -> None:
        parts = self.priors if isinstance(self.priors, list | tuple) else ()
        if not parts or not all(isinstance(p, Prior) and p.proper and not isinstance(p, Mixture) for p in parts):
            raise ModelError("Mixture takes a list of proper priors, none of them a Mixture itself.")
        if len({prior.support for prior in parts}) > 1:
            raise ModelError("The priors in a Mixture must have the same bounds.")
        object.__setattr__(self, "priors", tuple(parts))
        object.__setattr__(self, "weights", _shares(self.weights, len(parts), "Mixture"))
        super().__post_init__()

    @property
    def support(self) -> tuple[float, float]:
        return self.priors[0].support

    @property
    def parts(self) -> Sequence[Prior]:
        return self.priors

    @property
    def tails(self) -> tuple[float, float]:
        return min(prior.tails[0] for prior in self.priors), min(prior.tails[1] for prior in self.priors)

    def pdf(self, x: Any) -> Floats:
        return np.sum([weight * prior.pdf(x) for weight, prior in zip(self.weights, self.priors)], axis=0)

    def sample(self, n: int, seed: Any = None) -> Floats:
        rng = np.random.default_rng(seed)
        draws = np.array(np.broadcast_arrays(*(prior.sample(n, rng).T for prior in self.priors)))
        return np.asarray(draws[rng.choice(len(self.priors), n, p=self.weights), ..., np.arange(n)])


@dataclass(frozen=True, repr=False, eq=False)
class Power(_Positive):
    """A factor x^exponent that a model puts beside a positive parameter's own prior."""

    exponent: float

    @property
    def proper(self) -> bool:
        return False

    @property
    def tails(self) -> tuple[float, float]:
        return self.exponent, -self.exponent

    def term(self) -> tuple[Term, float]:
        return Term(POWER, self.exponent), 0.0
