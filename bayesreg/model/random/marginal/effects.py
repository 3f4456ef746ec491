"""The model matrix Z of the random effects, and matrices with the pattern of Z'Z."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.grouped.factors import GroupingFactor

type Blocks = dict[tuple[int, int], Floats]
"""A symmetric matrix: for each pair of factors f <= g, an array by cell, effect of f and effect of g."""


class Cells(NamedTuple):
    """The pairs of two factors' levels that share a row, sorted. A factor with itself has a cell for each level."""

    first: Ints
    second: Ints
    of_row: Ints


def totals(codes: Ints, values: Floats, count: int) -> Floats:
    """The sum of the arrays in `values` for each code."""
    sums = [np.bincount(codes, column, count) for column in values.reshape(len(values), -1).T]
    return np.array(sums).T.reshape(count, *values.shape[1:])


class Effects:
    """A vector of effects runs by factor, level and effect. It is quickest with the largest factor first."""

    def __init__(self, factors: Sequence[GroupingFactor]) -> None:
        self.factors = factors
        self.starts = [0, *itertools.accumulate(factor.size for factor in factors)]
        self.size = self.starts[-1]
        self.matrix = sparse.hstack([factor.indicator() for factor in factors], format="csr")
        self.transposed = self.matrix.T

    @functools.cached_property
    def cells(self) -> dict[tuple[int, int], Cells]:
        cells = {}
        for f, first in enumerate(self.factors):
            levels = np.arange(len(first.levels))
            cells[f, f] = Cells(levels, levels, first.codes)
            for g, second in enumerate(self.factors[f + 1 :], f + 1):
                keys, of_row = np.unique(first.codes * len(second.levels) + second.codes, return_inverse=True)
                cells[f, g] = Cells(keys // len(second.levels), keys % len(second.levels), of_row)
        return cells

    def split(self, values: Floats) -> list[Floats]:
        """For each factor, a view of a vector or matrix by level, effect and column."""
        columns = values.size // self.size
        return [
            values[start : start + factor.size].reshape(len(factor.levels), factor.width, columns)
            for factor, start in zip(self.factors, self.starts)
        ]

    def times(self, roots: Sequence[Floats], values: Floats) -> Floats:
        """Each level's part of a vector or matrix, multiplied by its factor's root."""
        return np.concatenate([(root @ part).ravel() for root, part in zip(roots, self.split(values))]).reshape(
            values.shape
        )

    def predictor(self, roots: Sequence[Floats], u: Floats) -> Floats:
        return np.asarray(self.matrix @ self.times(roots, u))

    def outer(self, left: Floats, right: Floats) -> list[Floats]:
        """The derivative of left' (root @ right) by each root."""
        return [a[..., 0].T @ b[..., 0] for a, b in zip(self.split(left), self.split(right))]

    def cross_products(self, weights: Floats) -> Blocks:
        """Z'WZ."""
        blocks: Blocks = {}
        for (f, g), cells in self.cells.items():
            left, right, count = self.factors[f].matrix.T * weights, self.factors[g].matrix.T, len(cells.first)
            sums = [[np.bincount(cells.of_row, a * b, count) for b in right] for a in left]
            blocks[f, g] = np.array(sums).transpose(2, 0, 1)
        return blocks

    def variances(self, roots: Sequence[Floats], covariance: Blocks) -> Floats:
        """Of each row's predictor, from the covariance of u."""
        total = np.zeros(self.matrix.shape[0])
        for (f, g), cells in self.cells.items():
            block, left, right = roots[f] @ covariance[f, g] @ roots[g].T, self.factors[f], self.factors[g]
            for j, k in np.ndindex(left.width, right.width):
                term = left.matrix[:, j] * right.matrix[:, k] * block[:, j, k][cells.of_row]
                total += term if f == g else 2 * term
        return total

    def places(self, f: int, g: int) -> tuple[Ints, Ints]:
        """The row and column, in the whole matrix, of each entry of a pair's blocks."""
        cells, left, right = self.cells[f, g], self.factors[f].width, self.factors[g].width
        rows = self.starts[f] + cells.first[:, None, None] * left + np.arange(left)[:, None]
        columns = self.starts[g] + cells.second[:, None, None] * right + np.arange(right)
        rows, columns = np.broadcast_arrays(rows, columns)
        return rows, columns
