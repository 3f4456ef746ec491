"""The precision of the standardised effects given the data, H = I + root' Z'WZ root, by block elimination.

Factors are eliminated in turn, each level on its own. One that is nested in all the later factors adds no new entries.
The first that is crossed with a later one is the last to go, and leaves one dense matrix for the rest. So nothing grows
as the square of the largest factor's levels.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from bayesreg.model.random.marginal.effects import Blocks, Effects, totals
from bayesreg.runtime.arrays import Floats, Ints

DENSE_BORDER = 0.1
"""From this share of entries on, dense products are quicker than sparse ones."""
CHUNK = 2**21
"""The most numbers in a temporary dense product."""


class Plan:
    """What depends only on which levels share rows."""

    def __init__(self, effects: Effects) -> None:
        self.effects, count = effects, len(effects.factors)
        self.later = [range(f + 1, count) for f in range(count)]
        self.parent_cells: dict[tuple[int, int, int], Ints] = {}
        """For f nested in g <= h, the cell of g and h that holds each cell of f and g."""
        self.crossed = count
        """The first factor that is not nested in all the later ones."""
        for f in range(count):
            pairs = [effects.cells[f, g] for g in self.later[f]]
            if any((np.diff(cells.first) == 0).any() for cells in pairs):
                self.crossed = f
                break
            for g, h in itertools.combinations_with_replacement(self.later[f], 2):
                parents = np.empty(len(effects.cells[f, g].first), np.int64)
                parents[effects.cells[f, g].of_row] = effects.cells[g, h].of_row
                self.parent_cells[f, g, h] = parents
        self.stages = range(min(self.crossed + 1, count))
        self.dense_start = effects.starts[len(self.stages)]
        self.dense_size = effects.size - self.dense_start
        self.places: dict[tuple[int, int], tuple[Ints, Ints]] = {}
        """Of the entries in the dense matrix, and in its border with the crossed factor."""
        for f, g in effects.cells:
            if f >= self.crossed and g > self.crossed:
                rows, columns = effects.places(f, g)
                first = effects.starts[f] if f == self.crossed else self.dense_start
                self.places[f, g] = rows - first, columns - self.dense_start

    @functools.cached_property
    def _border_pattern(self) -> sparse.csr_array:
        """Its values are the entries' numbers."""
        pairs = [self.places[self.crossed, g] for g in self.later[self.crossed]]
        rows, columns = (np.concatenate([pair[axis].ravel() for pair in pairs]) for axis in (0, 1))
        shape = self.effects.factors[self.crossed].size, self.dense_size
        return sparse.csr_array((np.arange(len(rows)), (rows, columns)), shape)

    def border(self, blocks: Blocks) -> Floats | sparse.csr_array:
        """The crossed factor's blocks with all the later ones, as one matrix."""
        pattern, pairs = self._border_pattern, [(self.crossed, g) for g in self.later[self.crossed]]
        if pattern.nnz < DENSE_BORDER * pattern.shape[0] * pattern.shape[1]:
            values = np.concatenate([blocks[pair].ravel() for pair in pairs])
            return sparse.csr_array((values[pattern.data], pattern.indices, pattern.indptr), pattern.shape)
        matrix = np.zeros(pattern.shape)
        for pair in pairs:
            matrix[self.places[pair]] = blocks[pair]
        return matrix


def inverse_roots(blocks: Floats) -> tuple[Floats, float]:
    """For each matrix, an R with R R' its inverse, and the sum of their log determinants.

    Raises `LinAlgError` unless all are positive definite.
    """
    if not (np.isfinite(blocks).all() and blocks[:, 0, 0].min() > 0):
        raise np.linalg.LinAlgError
    if blocks.shape[1] == 1:
        return blocks**-0.5, float(np.log(blocks).sum())
    lower = np.linalg.cholesky(blocks)
    return np.linalg.inv(lower).mT, 2 * float(np.log(np.diagonal(lower, axis1=1, axis2=2)).sum())


class Precision:
    """H, factorised. `products` is Z'WZ, and `prior` replaces the diagonal of I. Raises `LinAlgError`."""

    def __init__(self, plan: Plan, products: Blocks, roots: Sequence[Floats], prior: Floats | None = None) -> None:
        self.plan, self.products, self.roots, self.log_determinant = plan, products, roots, 0.0
        effects = plan.effects
        blocks = {(f, g): roots[f].T @ block @ roots[g] for (f, g), block in products.items()}
        for f, diagonal in enumerate(effects.split(np.ones(effects.size) if prior is None else prior)):
            blocks[f, f] += diagonal * np.eye(len(roots[f]))
        self.inverses: list[Floats] = []
        """Of each level's own block, at its turn."""
        self.pulls: Blocks = {}
        """Those inverses times the level's blocks with later factors."""
        for f in plan.stages:
            root, log_determinant = inverse_roots(blocks[f, f])
            self.inverses.append(root @ root.mT)
            self.log_determinant += log_determinant
            for g in plan.later[f]:
                self.pulls[f, g] = self.inverses[f][effects.cells[f, g].first] @ blocks[f, g]
            if f == plan.crossed:
                self._factorise_rest(blocks)
                break
            for g, h in itertools.combinations_with_replacement(plan.later[f], 2):
                update = blocks[f, g].mT @ self.pulls[f, h]
                blocks[g, h] -= totals(plan.parent_cells[f, g, h], update, len(blocks[g, h]))

    def _factorise_rest(self, blocks: Blocks) -> None:
        plan = self.plan
        self.border_pull = plan.border(self.pulls)
        update = plan.border(blocks).T @ self.border_pull
        rest = -(update if isinstance(update, np.ndarray) else update.toarray())
        for pair, places in plan.places.items():
            if pair[0] > plan.crossed:
                rest[places] += blocks[pair]
        self.rest_root, failed = linalg.lapack.dpotrf(rest, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        self.log_determinant += 2 * float(np.log(np.diag(self.rest_root)).sum())

    def solve(self, values: Floats) -> Floats:
        """The inverse of H times a vector or matrix."""
        plan, solution = self.plan, np.array(values, order="C")
        parts, cells = plan.effects.split(solution), plan.effects.cells
        for (f, g), pull in self.pulls.items():
            if f < plan.crossed:
                parts[g] -= totals(cells[f, g].second, pull.mT @ parts[f][cells[f, g].first], len(parts[g]))
        for f in reversed(plan.stages):
            if f == plan.crossed:
                own, rest = solution[plan.effects.starts[f] : plan.dense_start], solution[plan.dense_start :]
                rest[:] = linalg.lapack.dpotrs(self.rest_root, rest - self.border_pull.T @ own)[0]
                parts[f][:] = self.inverses[f] @ parts[f]
                own -= self.border_pull @ rest
                continue
            parts[f][:] = self.inverses[f] @ parts[f]
            for g in plan.later[f]:
                parts[f][cells[f, g].first] -= self.pulls[f, g] @ parts[g][cells[f, g].second]
        return solution

    @functools.cached_property
    def covariance(self) -> Blocks:
        """The inverse of H, wherever two levels share a row. This is Takahashi's recurrence, by blocks."""
        plan = self.plan
        inverse = self._crossed_covariance() if plan.dense_size else {}
        for f in reversed(plan.stages):
            inverse[f, f] = self.inverses[f]
            for h in plan.later[f]:
                if f < plan.crossed:
                    terms = [self.pulls[f, g] @ self._parents(inverse, f, g, h) for g in plan.later[f]]
                    inverse[f, h] = -np.sum(terms, axis=0)
                update = inverse[f, h] @ self.pulls[f, h].mT
                inverse[f, f] = inverse[f, f] - totals(plan.effects.cells[f, h].first, update, len(inverse[f, f]))
        return inverse

    def _parents(self, blocks: Blocks, f: int, g: int, h: int) -> Floats:
        """For each level of f, the block of the levels of g and h that it lies in."""
        return blocks[g, h][self.plan.parent_cells[f, g, h]] if g <= h else self._parents(blocks, f, h, g).mT

    def _crossed_covariance(self) -> Blocks:
        plan, f = self.plan, self.plan.crossed
        upper = linalg.lapack.dpotri(self.rest_root)[0]
        rest = np.ascontiguousarray(upper + np.triu(upper, 1).T)
        inverse = {pair: rest[at] if pair[0] > f else np.empty(at[0].shape) for pair, at in plan.places.items()}
        factor = plan.effects.factors[f]
        step = max(CHUNK // (plan.dense_size * factor.width), 1)
        for level in range(0, len(factor.levels), step):
            first = level * factor.width
            product = self.border_pull[first : first + step * factor.width] @ rest
            for g in plan.later[f]:
                part = slice(*np.searchsorted(plan.effects.cells[f, g].first, [level, level + step]))
                rows, columns = plan.places[f, g]
                inverse[f, g][part] = -product[rows[part] - first, columns[part]]
        return inverse

    def by_roots(self) -> list[Floats]:
        """The derivative of half the log determinant by each root, for fixed weights."""
        slopes = [np.zeros_like(root) for root in self.roots]
        for (f, g), block in self.products.items():
            covariance = self.covariance[f, g]
            slopes[f] += np.einsum("cij,ckj->ik", block @ self.roots[g], covariance)
            if f != g:
                slopes[g] += np.einsum("cij,cjk->ik", block.mT @ self.roots[f], covariance)
        return slopes
