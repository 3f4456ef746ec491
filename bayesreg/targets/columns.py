"""A model matrix in the form that is quickest and safest to multiply by."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesreg.runtime.arrays import Bools, Floats, Ints

_CHUNK = 4096
_SPARSE_SHARE, _LEAST_SPARSE, _LEAST_WIDTH = 1 / 16, 20, 24
"""Columns with a smaller share of entries are kept sparse, if there are enough, in a matrix wide enough, to gain."""


def triangle(matrix: Floats, weights: Floats | None = None, last: Floats | None = None) -> Floats:
    """The square R of the QR decomposition of the matrix and a `last` column, rows scaled by the roots of `weights`."""
    width = matrix.shape[1] if last is None else matrix.shape[1] + 1
    r = np.zeros((width, width))
    step = max(_CHUNK, 8 * width)
    for start in range(0, len(matrix) if width else 0, step):
        rows = matrix[start : start + step]
        rows = rows if last is None else np.column_stack([rows, last[start : start + step]])
        rows = rows if weights is None else rows * np.sqrt(weights[start : start + step, None])
        r = np.asarray(np.linalg.qr(np.vstack([r, rows]), mode="r"))
    return r


def invert_upper(r: Floats) -> Floats:
    return linalg.lapack.dtrtri(r)[0] if len(r) else r


@dataclass(frozen=True)
class Columns:
    """eta = offset + matrix @ beta, with the matrix split in two.

    Dense columns are replaced by an orthogonal basis, in which units and collinearity are gone. The *direct* columns
    are kept as they are, by rows and without their zeros: large factors' indicators, and bounded coefficients' columns.
    """

    matrix: Floats
    offset: Floats
    root: Floats
    """A square upper triangle R, with R'R about the mean of x x' over the rows."""
    bounded: Bools

    @functools.cached_property
    def direct(self) -> Ints:
        rare = np.zeros(len(self.bounded), bool)
        if len(rare) >= _LEAST_WIDTH:
            rare = np.count_nonzero(self.matrix, axis=0) < len(self.matrix) * _SPARSE_SHARE
        return np.flatnonzero(self.bounded | (rare & (rare.sum() >= _LEAST_SPARSE)))

    @functools.cached_property
    def dense(self) -> Ints:
        return np.delete(np.arange(len(self.bounded)), self.direct)

    @functools.cached_property
    def to_basis(self) -> Floats:
        """Multiplies the dense columns' coefficients into those of the basis."""
        return triangle(self.root[:, self.dense]) if len(self.direct) else self.root

    @functools.cached_property
    def basis(self) -> Floats:
        """A row for each dense column."""
        columns = self.matrix[:, self.dense] if len(self.direct) else self.matrix
        return np.ascontiguousarray(invert_upper(self.to_basis).T @ columns.T)

    @functools.cached_property
    def sparse(self) -> tuple[Ints, Ints, Floats]:
        """The direct columns by rows: where each row starts, each entry's place after the basis, and its value."""
        if not len(self.direct):
            return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        rows, places = np.nonzero((self.matrix != 0)[:, self.direct])
        start = np.searchsorted(rows, np.arange(len(self.matrix) + 1))
        return start, places + len(self.dense), self.matrix[rows, self.direct[places]]
