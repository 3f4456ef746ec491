"""The sufficient statistics of normal linear models."""

from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import Columns, invert_upper, triangle


class NormalRows(NamedTuple):
    """A normal response, with the observations that share a predictor pooled into one row."""

    mean: Floats
    weight: Floats
    within: float
    """The weighted sum of squares about the rows' means."""
    observations: float
    constant: float
    """What the log likelihood has beside the dispersion and the squares."""


class LeastSquares(NamedTuple):
    """All that the likelihood depends on. `root` is R, with R'R = X'WX."""

    estimate: Floats
    root: Floats
    rss: float
    n: float
    constant: float

    @classmethod
    def of(cls, rows: NormalRows, columns: Columns) -> LeastSquares:
        p = len(columns.root)
        r = triangle(columns.matrix, rows.weight, rows.mean - columns.offset)
        return cls(
            invert_upper(r[:p, :p]) @ r[:p, p], r[:p, :p], r[p, p] ** 2 + rows.within, rows.observations, rows.constant
        )

    def loglike(self, x: Floats) -> Floats:
        """For each row of coefficients, which the dispersion follows unless it is known."""
        p = len(self.estimate)
        phi = x[:, p] if x.shape[1] > p else 1.0
        distance = (x[:, :p] - self.estimate) @ self.root.T
        squares = self.rss + np.einsum("ij,ij->i", distance, distance)
        return np.asarray(self.constant - 0.5 * (self.n * np.log(phi) + squares / phi))
