"""The normal prior, for one parameter or several."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy import stats

from bayesreg.errors import ModelError, listing
from bayesreg.priors.base import INF, Prior
from bayesreg.priors.density import NORMAL, Term
from bayesreg.runtime.arrays import Floats

_SPREADS = ("sd", "var", "precision", "cov", "relvar")


@dataclass(frozen=True, repr=False, eq=False)
class Normal(Prior):
    """A normal prior, with at most one of the spreads. With none, the variance is SAS's 1e6.

    `mean`, `sd`, `var` and `precision` are numbers, or have a value per coefficient: in order, or by name in a dict or
    Series. `cov` is a matrix, or a frame labelled by coefficient. `relvar` multiplies the maximum likelihood
    variances. `conditional` multiplies the covariance by the dispersion. Bounds truncate the distribution.
    """

    mean: Any = 0.0
    _: KW_ONLY
    sd: Any = None
    var: Any = None
    precision: Any = None
    cov: Any = None
    relvar: float | None = None
    conditional: bool = False
    lower: float = -INF
    upper: float = INF

    def __post_init__(self) -> None:
        if len(given := [name for name in _SPREADS if getattr(self, name) is not None]) > 1:
            raise ModelError(f"Normal takes one spread, not {listing(given)}.")
        for name in ("mean", "sd", "var", "precision"):
            if isinstance(getattr(self, name), Mapping):
                object.__setattr__(self, name, pd.Series(getattr(self, name)))
        super().__post_init__()
        if self.cov is not None:
            self.root(self._covariance(self.names))
        if (self.cov is not None or self.conditional) and self.support != (-INF, INF):
            raise ModelError("A Normal prior with bounds cannot have a covariance matrix, or be conditional.")

    def _numbers(self, name: str, value: Any) -> Floats:
        try:
            numbers = np.asarray(value, float)
        except TypeError, ValueError:
            numbers = np.array(np.nan)
        if not np.isfinite(numbers).all() or numbers.ndim > (2 if name == "cov" else 1):
            raise ModelError(f"Normal's {name} must be finite numbers, not {value!r}.")
        return numbers

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def names(self) -> list[str] | None:
        """The parameters that it is labelled with, if it is."""
        labelled = [v for v in (self.cov, self.sd, self.var, self.precision, self.mean) if hasattr(v, "iloc")]
        return list(dict.fromkeys(name for value in labelled for name in value.index)) if labelled else None

    @property
    def scalar(self) -> bool:
        return self.cov is None and all(np.ndim(v) == 0 for v in (self.mean, self.sd, self.var, self.precision))

    def moments(self, names: Sequence[Any]) -> tuple[Floats, Floats]:
        """The mean and covariance for these parameters."""
        if self.relvar is not None:
            raise ModelError("A Normal prior with relvar= has a variance only in a fit, and only for coefficients.")
        if self.cov is not None:
            return self._vector("mean", names), self._covariance(names)
        spread, power = next(
            ((s, k) for s, k in (("sd", 2), ("var", 1), ("precision", -1)) if getattr(self, s) is not None), ("", 0)
        )
        return self._vector("mean", names), np.diag(
            self._vector(spread, names) ** power if spread else [1e6] * len(names)
        )

    @staticmethod
    def root(covariance: Floats) -> Floats:
        """A matrix that whitens: root @ (x - mean) is standard normal."""
        with np.errstate(all="ignore"):
            sd = np.sqrt(np.diag(covariance))
            correlation = covariance / np.outer(sd, sd)
        try:
            if np.allclose(correlation, correlation.T, atol=1e-8):
                return np.tril(np.linalg.inv(np.linalg.cholesky(correlation))) / sd
        except np.linalg.LinAlgError:
            pass
        raise ModelError("Normal's cov must be symmetric and positive definite.")

    def _vector(self, argument: str, names: Sequence[Any]) -> Floats:
        value = getattr(self, argument)
        if isinstance(value, pd.Series):
            if absent := [name for name in names if name not in value.index]:
                raise ModelError(f"The Normal prior has no {argument} for {listing(absent)}.")
            value = value[list(names)]
        if np.ndim(value) and len(value) != len(names):
            raise ModelError(
                f"Normal's {argument} has {len(value)} values for {len(names)} parameters: {listing(names)}."
            )
        return np.broadcast_to(np.asarray(value, float), len(names)).copy()

    def _covariance(self, names: Sequence[Any] | None) -> Floats:
        cov = self.cov
        if isinstance(cov, pd.DataFrame) and names is not None:
            if absent := [name for name in names if name not in cov.index or name not in cov.columns]:
                raise ModelError(f"Normal's cov needs both a row and a column for {listing(absent)}.")
            cov = cov.loc[list(names), list(names)]
        matrix = np.atleast_2d(self._numbers("cov", cov))
        size = len(matrix) if names is None else len(names)
        if matrix.shape != (size, size):
            raise ModelError(f"Normal's cov must be {size} by {size} here, not {matrix.shape[0]} by {matrix.shape[1]}.")
        return matrix

    def _standard(self) -> tuple[float, float, float, float]:
        mean, covariance = self.moments(self.names or ["one parameter"])
        centre, sd = float(mean[0]), math.sqrt(covariance[0, 0])
        return (self.lower - centre) / sd, (self.upper - centre) / sd, centre, sd

    def term(self) -> tuple[Term, float]:
        low, high, mean, sd = self._standard()
        low, high = special.log_ndtr((-high, -low) if low > 0 else (low, high))
        log_mass = high + math.log1p(-math.exp(low - high))
        return Term(NORMAL, location=mean, scale=sd), -0.5 * math.log(2 * math.pi) - math.log(sd) - log_mass

    def distribution(self) -> Any:
        size = max(len(np.atleast_1d(v)) for v in (self.mean, self.sd, self.var, self.precision, self.cov))
        if size > 1:
            if self.support != (-INF, INF):
                return super().distribution()
            mean, covariance = self.moments(self.names or range(size))
            return stats.multivariate_normal(mean, stats.Covariance.from_cholesky(np.linalg.cholesky(covariance)))
        low, high, centre, sd = self._standard()
        return stats.norm(centre, sd) if self.support == (-INF, INF) else stats.truncnorm(low, high, centre, sd)


@dataclass(frozen=True, repr=False, eq=False)
class Gaussian(Prior):
    """A normal prior in a fit, kept as the matrix that whitens it, so that badly scaled columns lose no digits."""

    mean: Floats
    root: Floats

    def __post_init__(self) -> None:
        pass

    @functools.cached_property
    def factor(self) -> Floats:
        """A matrix whose product with its own transpose is the covariance."""
        lengths = np.linalg.norm(self.root, axis=0)
        return np.asarray(np.linalg.inv(self.root / lengths) / lengths[:, None])

    def marginal(self, keep: Sequence[int]) -> Gaussian:
        dropped = [j for j in range(len(self.mean)) if j not in keep]
        triangle = np.asarray(np.linalg.qr(self.root[:, dropped + list(keep)], mode="r"))
        return Gaussian(self.mean[list(keep)], triangle[len(dropped) :, len(dropped) :])

    def one(self, position: int) -> Normal:
        return Normal(float(self.mean[position]), sd=float(np.linalg.norm(self.factor[position])))

    def sample(self, n: int, seed: Any = None) -> Floats:
        return self.mean + np.random.default_rng(seed).standard_normal((n, len(self.mean))) @ self.factor.T
