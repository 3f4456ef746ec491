"""What every prior has: checked arguments, a support, tails, a coded density and draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np

from bayesreg.errors import ModelError, unknown
from bayesreg.priors.density import Term
from bayesreg.runtime.arrays import Floats

INF = math.inf
ON = {"sd": 1.0, "variance": 2.0, "precision": -2.0}
"""The power of a standard deviation that each value of `on=` stands for."""


@dataclass(frozen=True, repr=False, eq=False)
class Prior:
    """A prior distribution. For a random effect, `on` is "sd", "variance" or "precision"."""

    on: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.on is not None and self.on not in ON:
            raise unknown("value of on=:", self.on, ON)
        for name in ("sd", "var", "precision", "relvar", "scale", "rate", "shape", "df", "g", "a", "b"):
            value = getattr(self, name, None)
            if value is not None and not ((numbers := self._numbers(name, value)) > 0).all():
                raise ModelError(f"{type(self).__name__}'s {name} must be positive, not {numbers}.")
        if hasattr(self, "mean"):
            self._numbers("mean", self.mean)
        lower, upper = self.support
        if not (isinstance(lower, Real) and isinstance(upper, Real) and lower < upper):
            raise ModelError(f"{type(self).__name__} needs numbers with lower < upper, not {lower!r} and {upper!r}.")

    def _numbers(self, name: str, value: Any) -> Floats:
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ModelError(f"{type(self).__name__}'s {name} must be a finite number, not {value!r}.")
        return np.asarray(value, float)

    def __repr__(self) -> str:
        given = [(f.name, getattr(self, f.name)) for f in sorted(fields(self), key=lambda f: f.name == "on")]
        shown = [(name, value) for name, value in given if value is not None and value is not False]
        words = [f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}" for name, value in shown]
        return f"{type(self).__name__}({', '.join(w for w in words if not w.endswith('inf'))})"

    @property
    def support(self) -> tuple[float, float]:
        return -INF, INF

    @property
    def parts(self) -> Sequence[Prior]:
        """A mixture's priors, or else this one alone."""
        return (self,)

    @property
    def proper(self) -> bool:
        return True

    @property
    def tails(self) -> tuple[float, float]:
        """For a positive parameter y, the rates at which the density of log y falls towards 0 and towards infinity."""
        return 1.0, INF

    def term(self) -> tuple[Term, float]:
        """The density in coded form, and its log normalising constant."""
        raise ModelError(f"{self!r} cannot be used for this parameter.")

    def distribution(self) -> Any:
        """The same distribution as a frozen one of SciPy's."""
        raise ModelError(f"{self!r} is not a proper distribution on its own, so it has no draws.")

    def pdf(self, x: Any) -> Floats:
        """The density of a proper prior."""
        return np.asarray(self.distribution().pdf(x))

    def sample(self, n: int, seed: Any = None) -> Floats:
        """`n` independent draws from a proper prior."""
        return np.asarray(self.distribution().rvs(size=n, random_state=np.random.default_rng(seed)))
