"""A grouping factor with all its effects, and the covariance that their SDs and correlations stand for."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.grouped.kernels import PackedEffects


@dataclass(frozen=True)
class GroupingFactor:
    """`codes` and `matrix` have a row for each predictor. In a draw, the effects run by level from `start` on."""

    name: str
    levels: list[Hashable]
    effects: list[str]
    codes: Ints
    matrix: Floats
    places: Ints
    """Where the parameters are: each effect's SD on the diagonal, partial correlations below it, and -1 for none."""
    start: int
    gamma: int = 0
    """0 for normal effects b. Otherwise 1 or -1, and exp(gamma * b) is a gamma frailty with mean 1."""

    @property
    def width(self) -> int:
        return len(self.effects)

    @property
    def size(self) -> int:
        return len(self.levels) * self.width

    def of(self, x: Floats) -> Floats:
        """The effects by draw, level and effect."""
        return x[..., self.start : self.start + self.size].reshape(*x.shape[:-1], len(self.levels), self.width)

    def correlation_root(self, x: Floats) -> Floats:
        """The lower Cholesky factor of the effects' correlation matrix, for each draw."""
        partial = np.where(np.tril(self.places >= 0, -1), x[..., self.places], 0.0)
        rest = np.sqrt(1 - partial**2)
        return np.asarray((partial + np.eye(self.width)) * np.cumprod(rest, axis=-1) / rest)

    def root(self, x: Floats) -> Floats:
        """The same for their covariance."""
        return x[..., np.diag(self.places), None] * self.correlation_root(x)

    def make_partial(self, x: Floats) -> None:
        """Replace the correlations in one set of parameters by partial ones: NaN, if no matrix has them."""
        below = np.tril(self.places >= 0, -1)
        try:
            root = np.linalg.cholesky(np.where(below, x[self.places], np.eye(self.width)))
        except np.linalg.LinAlgError:
            root = np.full(below.shape, np.nan)
        x[self.places[below]] = root[below] / np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1][below])

    def draw(self, root: Floats, rng: np.random.Generator) -> Floats:
        """A new level's effects, for each of many values of `root`."""
        if not self.gamma:
            return np.asarray(np.einsum("dij,dj->di", root, rng.standard_normal(root.shape[:2])))
        shape = root[:, 0] ** -2.0  # The log of a gamma variable is built up so that a small shape cannot underflow.
        return self.gamma * (np.log(rng.gamma(shape + 1) / shape) - rng.standard_exponential(shape.shape) / shape)

    def indicator(self) -> sparse.csr_array:
        """The effects' model matrix, without its zeros."""
        columns = (self.codes[:, None] * self.width + np.arange(self.width)).ravel()
        starts = np.arange(len(self.codes) + 1) * self.width
        return sparse.csr_array((self.matrix.ravel(), columns, starts), (len(self.codes), self.size))


def nested(fine: Ints, coarse: Ints) -> bool:
    """Whether each level of `fine` lies within one of `coarse`."""
    parent = np.zeros(fine.max() + 1, np.int64)
    parent[fine] = coarse
    return bool((parent[fine] == coarse).all())


def pack_effects(factors: Sequence[GroupingFactor]) -> PackedEffects:
    rows = len(factors[0].codes)
    runs, table, column = np.zeros((len(factors), rows // 8 + 1), np.uint32), [], 0
    for factor, own in zip(factors, runs):
        starts = np.flatnonzero(np.diff(factor.codes, prepend=-1, append=-1))
        count = len(starts) - 1 if len(starts) <= len(own) else 0
        own[: count + 1] = starts[: count + 1]
        table.append((factor.start, len(factor.levels), factor.width, column, count, factor.gamma, factor.places[0, 0]))
        column += factor.width
    codes = np.array([factor.codes * factor.width for factor in factors], np.uint32)
    columns = np.ascontiguousarray(np.vstack([factor.matrix.T for factor in factors]))
    return PackedEffects(np.array(table, np.int64), codes, runs, columns)
