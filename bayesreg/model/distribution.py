"""The distribution of a response, given its linear predictor, and what it may be able to do.

A distribution holds no data, so a fit can predict without its rows. In its methods `eta` has a row per draw and a
column per data row, and `aux` a row per draw and a column for each of `parameters`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.design import Design, Rows
from bayesreg.model.links import Link
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats, Ints, Part


class Distribution:
    parameters: tuple[Parameter, ...] = ()
    """Those beside the coefficients."""
    link: Link | None = None
    """None unless the predictor is a function of the mean."""
    scale: str
    """What the predictor measures, in words."""
    discrete = False

    @property
    def learnt(self) -> dict[str, Any]:
        """Whatever it took from the fitted rows, as plain values."""
        return {}

    def row_keys(self, batch: Batch) -> list[Floats]:
        """What else, beside its predictor and its stratum, decides a row's mean."""
        return []


class Batch(NamedTuple):
    """Some of the rows that are predicted, with the design that coded them."""

    design: Design
    rows: Rows
    part: Part

    def exposure(self, role: str) -> Floats:
        """Their "trials", "weight" or "se". Ones, if the fit has none."""
        return self.design.exposure(self.rows, role)[self.part]

    @property
    def strata(self) -> Ints:
        strata = self.rows.strata
        return strata.codes[self.part] if strata else np.zeros(len(self.rows.labels[self.part]), np.int64)


@runtime_checkable
class HasMean(Protocol):
    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats: ...


@runtime_checkable
class Simulates(Protocol):
    def simulate(self, eta: Floats, aux: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
        """A new response for each row, independently of the others."""


@runtime_checkable
class HasSurvivalFunction(Protocol):
    def log_survival(self, eta: Floats, aux: Floats, time: ArrayLike, strata: ArrayLike) -> Floats:
        """The log probability of outliving `time`. It and `strata` broadcast against the columns of `eta`."""

    def restricted_mean(self, eta: Floats, aux: Floats, horizon: float, strata: Ints, entry: ArrayLike = 0.0) -> Floats:
        """The area under the survival curve from 0 to `horizon`, for those who outlive `entry`."""


@runtime_checkable
class HasChoiceSets(Protocol):
    """Rows are alternatives that compete within sets."""

    def sets(self, rows: Rows) -> Ints:
        """Each row's set, numbered from 0."""

    def checked(self, design: Design, rows: Rows) -> Rows:
        """New rows, with whole sets missing where an alternative is."""

    def log_probabilities(self, utility: Callable[[Ints], Floats], rows: Rows, part: Part) -> Floats:
        """For the rows in `part`, from the utilities of every row in their sets."""

    def choices(self, utility: Callable[[Ints], Floats], batch: Batch, seed: int) -> Floats:
        """1 for the alternative that is chosen in each set and draw, and 0 for the others."""
