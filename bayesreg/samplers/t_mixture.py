"""The density that independence steps propose from: a mixture of t distributions.

In a component's own coordinates u, the first few axes may be heavy directions, each with its own two-sided t. The rest
share a multivariate t. A little weight goes to a very wide t over all of them, which keeps importance weights bounded.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper, inline, kernel
from bayesreg.runtime.linalg import affine, dot

_WIDE_SHARE, _WIDE_DF, _WIDE_SCALE = 0.02, 1.0, 1.5
_TAIL_DF, _LEFT_SCALE, _RIGHT_SCALE = range(3)
"""The columns of `heavy`."""
_WEIGHT, _DF, _MAIN_CONSTANT, _WIDE_CONSTANT = range(4)
"""The columns of `Table.scalars`. The constants are the logs of those of the densities, with their weights."""


@dataclass(frozen=True)
class TComponent:
    """z = center + root @ u. `heavy` has a row for each heavy axis: degrees of freedom, left scale, right scale."""

    weight: float
    center: Floats
    root: Floats
    heavy: Floats
    df: float
    """Of the multivariate t, which is scaled to unit variance."""
    most_df: float
    """A pilot run seldom reaches the tails, so it may not make them lighter than probing found them."""


class Table(NamedTuple):
    """The components, packed for kernels."""

    center: Floats
    root: Floats
    inverse_center: Floats
    inverse: Floats
    heavy: Floats
    heavy_count: Ints
    scalars: Floats


def _t_constant(df: float, dim: int, scale: float) -> float:
    return math.lgamma((df + dim) / 2) - math.lgamma(df / 2) - dim * (0.5 * math.log(df * math.pi) + math.log(scale))


def tabulate(components: Sequence[TComponent]) -> Table:
    dim, total = len(components[0].center), sum(c.weight for c in components)
    heavy, scalars = np.ones((len(components), dim, 3)), []
    for k, c in enumerate(components):
        heavy[k, : len(c.heavy)] = c.heavy
        shared = math.log(c.weight / total) - np.linalg.slogdet(c.root)[1]
        main = sum(_t_constant(df, 1, (left + right) / 2) for df, left, right in c.heavy) + math.log1p(-_WIDE_SHARE)
        main += _t_constant(c.df, dim - len(c.heavy), math.sqrt(1 - 2 / c.df))
        wide = _t_constant(_WIDE_DF, dim, _WIDE_SCALE) + math.log(_WIDE_SHARE)
        scalars.append((c.weight / total, c.df, shared + main, shared + wide))
    center, root = np.array([c.center for c in components]), np.array([c.root for c in components], order="C")
    inverse = np.ascontiguousarray(np.linalg.inv(root))
    counts = np.array([len(c.heavy) for c in components], np.int64)
    return Table(center, root, -np.einsum("kij,kj->ki", inverse, center), inverse, heavy, counts, np.array(scalars))


@inline
def _log_component(table: Table, k: int, u: Floats) -> float:
    count, df = table.heavy_count[k], table.scalars[k, _DF]
    squares, main = dot(u[count:], u[count:]), table.scalars[k, _MAIN_CONSTANT]
    main -= 0.5 * (df + len(u) - count) * np.log(1.0 + squares / (df - 2.0))
    for j in range(count):
        side = _LEFT_SCALE if u[j] < 0.0 else _RIGHT_SCALE
        tail, scaled = table.heavy[k, j, _TAIL_DF], u[j] / table.heavy[k, j, side]
        main -= 0.5 * (tail + 1.0) * np.log(1.0 + scaled * scaled / tail)
        squares += u[j] * u[j]
    wide = table.scalars[k, _WIDE_CONSTANT] - 0.5 * (_WIDE_DF + len(u)) * np.log(
        1.0 + squares / (_WIDE_DF * _WIDE_SCALE**2)
    )
    return max(main, wide) + np.log(1.0 + np.exp(-abs(main - wide)))


@inline
def log_proposal(table: Table, z: Floats, u: Floats, skip: int, total: float) -> float:
    """The log density at z. The component `skip`, if any, has already given `total`. `u` is scratch."""
    for k in range(len(table.center)):
        if k != skip:
            affine(table.inverse_center[k], table.inverse[k], z, u)
            total = np.logaddexp(total, _log_component(table, k, u))
    return total


@kernel
def log_densities(table: Table, z: Floats) -> Floats:
    out, u = np.empty(len(z)), np.empty(z.shape[1])
    for i in range(len(z)):
        out[i] = log_proposal(table, z[i], u, -1, -np.inf)
    return out


@kernel
def shape_draws(table: Table, uniforms: Floats, z: Floats, logq: Floats, rng: np.random.Generator) -> None:
    """Turn the standard normals in `z` into proposals."""
    _shape_draws(table, uniforms, z, logq, np.empty(z.shape[1]), rng)


@helper
def _shape_draws(table: Table, uniforms: Floats, z: Floats, logq: Floats, u: Floats, rng: np.random.Generator) -> None:
    """Apart from its kernel, so that no references are counted."""
    for i in range(len(z)):
        k, left = 0, uniforms[i, 0] - table.scalars[0, _WEIGHT]
        while left > 0.0 and k + 1 < len(table.center):
            k += 1
            left -= table.scalars[k, _WEIGHT]
        wide = uniforms[i, 1] < _WIDE_SHARE
        df = _WIDE_DF if wide else table.scalars[k, _DF]
        stretch = np.sqrt((df * _WIDE_SCALE**2 if wide else df - 2.0) / (2.0 * rng.standard_gamma(df / 2.0)))
        for j in range(len(u)):
            u[j] = z[i, j] * stretch
        for j in range(0 if wide else table.heavy_count[k]):
            axis = table.heavy[k, j]
            tail, below, above = axis[_TAIL_DF], axis[_LEFT_SCALE], axis[_RIGHT_SCALE]
            side = -below if rng.random() * (below + above) < below else above
            u[j] = side * abs(z[i, j]) * np.sqrt(tail / (2.0 * rng.standard_gamma(tail / 2.0)))
        affine(table.center[k], table.root[k], u, z[i])
        logq[i] = log_proposal(table, z[i], u, k, _log_component(table, k, u))


class Candidates(NamedTuple):
    """Proposals with their log posterior, log likelihood and log proposal density, and the table behind them."""

    table: Table
    z: Floats
    logp: Floats
    loglike: Floats
    logq: Floats
    scratch: Floats


@helper
def jump(candidates: Candidates, i: int, z: Floats, logp: float, threshold: float) -> bool:
    """Whether an independence step from z accepts candidate `i`, given a standard exponential `threshold`."""
    if i >= len(candidates.z):
        return False
    weight = logp - log_proposal(candidates.table, z, candidates.scratch, -1, -np.inf)
    return candidates.logp[i] - candidates.logq[i] - weight > -threshold


def no_candidates(dim: int) -> Candidates:
    """For a kernel that is to take no independence steps."""
    vector, matrix, cube = np.empty(0), np.empty((0, dim)), np.empty((0, 0, 0))
    table = Table(matrix, cube, matrix, cube, cube, np.empty(0, np.int64), matrix)
    return Candidates(table, matrix, vector, vector, vector, vector)
