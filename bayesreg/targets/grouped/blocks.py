"""From standard normal coordinates to random effects, and gradients back again.

A block of effects is b = L v, where L L' is their prior covariance. With a quadratic approximation to the log
likelihood, s (c'b - b'Ab / 2), v has the precision I + s L'AL = R R', so that

    v = inverse(R') (a + z),  where a = inverse(R) s L'c,

is its conditional mean plus its conditional SD times z. Any A and c give a valid change of variables. Good ones
make z standard normal whatever L is, which removes the funnel for small and large groups alike.
"""

from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper
from bayesreg.runtime.linalg import cholesky, copy, fill, solve_lower, solve_upper
from bayesreg.runtime.vecmath import log

Z, C, A, V, B, BY_Z, BY_C, BY_V, BY_B, VECTOR_COUNT = range(10)
"""The rows of `Blocks.vectors`: the quantities above, and the gradient by them."""
_L, _BY_L, _AL, _BY_PRECISION, MATRIX_COUNT = range(5)
"""The entries of `Blocks.matrices`."""


class Blocks(NamedTuple):
    """Equal blocks that share L, and lie end to end in `vectors` from `start` on."""

    start: int
    band: int
    """L is zero from this far below its diagonal."""
    flat: int
    """How many leading entries of a block are not effects. They have L = 1 and the prior `flat_prior`."""
    flat_prior: Floats
    """A precision matrix, with its product with the mean as a last row."""
    information: Floats
    roots: Floats
    """A and R, for each block."""
    places: Ints
    """Where the parameters behind L are: SDs on the diagonal, partial correlations below it, and -1 for none."""
    vectors: Floats
    matrices: Floats


@helper
def _fill_factor(blocks: Blocks, x: Floats) -> float:
    """Fill L, and return its log determinant."""
    factor, places, total = blocks.matrices[_L], blocks.places, 0.0
    for i in range(len(places)):
        rest = x[places[i, i]] if places[i, i] >= 0 else 1.0
        for k in range(max(i - blocks.band + 1, 0), i):
            partial = x[places[i, k]] if places[i, k] >= 0 else 0.0
            factor[i, k], rest = rest * partial, rest * np.sqrt(1.0 - partial * partial)
        factor[i, i] = rest
        total += log(rest)
    return total


@helper
def _add_factor_gradient(blocks: Blocks, x: Floats, by_x: Floats) -> None:
    factor, by_factor, places = blocks.matrices[_L], blocks.matrices[_BY_L], blocks.places
    for i in range(blocks.flat, len(places)):
        later, squares = factor[i, i] * by_factor[i, i], factor[i, i] ** 2
        for k in range(i - 1, max(i - blocks.band, -1), -1):
            squares += factor[i, k] ** 2
            if places[i, k] >= 0:
                partial = x[places[i, k]]
                by_x[places[i, k]] += np.sqrt(squares) * by_factor[i, k] - later * partial / (1.0 - partial * partial)
            later += factor[i, k] * by_factor[i, k]
        by_x[places[i, i]] += later / x[places[i, i]]


@helper
def _times_factor(blocks: Blocks, j: int) -> None:
    """Fill the transpose of A L."""
    information, factor, product = blocks.information[j], blocks.matrices[_L], blocks.matrices[_AL]
    size = len(information)
    for k in range(size):
        fill(product[k, :size], 0.0)
        for m in range(k, min(k + blocks.band, size)):
            weight = factor[m, k]
            for i in range(size):
                product[k, i] += weight * information[m, i]


@helper
def _place_scalars(blocks: Blocks, sd: float, s: float) -> float:
    count, vectors = len(blocks.roots), blocks.vectors
    part = slice(blocks.start, blocks.start + count)
    z, c, a, v, b = vectors[Z, part], vectors[C, part], vectors[A, part], vectors[V, part], vectors[B, part]
    information, shrink, total = blocks.information.reshape(count), blocks.roots.reshape(count), 0.0
    for j in range(count):
        shrink[j] = 1.0 / np.sqrt(1.0 + s * sd * sd * information[j])
        total -= log(shrink[j])
    for j in range(count):
        a[j] = shrink[j] * s * sd * c[j]
    for j in range(count):
        v[j] = shrink[j] * (a[j] + z[j])
        b[j] = sd * v[j]
    return total


@helper
def place(blocks: Blocks, x: Floats, s: float) -> tuple[float, float]:
    """From z and c, fill a, v and b. Returns the log determinants of R and of L, summed over the blocks."""
    count, size, vectors = len(blocks.roots), len(blocks.places), blocks.vectors
    factor, product, flat = blocks.matrices[_L], blocks.matrices[_AL], blocks.flat
    total, of_factor = 0.0, count * _fill_factor(blocks, x)
    if size == 1:
        return _place_scalars(blocks, factor[0, 0], s), of_factor
    for j in range(count):
        part, root = slice(blocks.start + j * size, blocks.start + (j + 1) * size), blocks.roots[j]
        z, c, a, v, b = vectors[Z, part], vectors[C, part], vectors[A, part], vectors[V, part], vectors[B, part]
        _times_factor(blocks, j)
        for i in range(size):
            a[i] = blocks.flat_prior[flat, i] if i < flat else 0.0
            for k in range(i + 1):
                root[i, k] = blocks.flat_prior[i, k] if i < flat else (1.0 if i == k else 0.0)
            for m in range(i, min(i + blocks.band, size)):
                weight = s * factor[m, i]
                a[i] += weight * c[m]
                for k in range(i + 1):
                    root[i, k] += weight * product[k, m]
            root[i, i] *= 1.0 + 1e-13  # Rounding must not cost a nearly singular block its factor.
        total += cholesky(root)
        solve_lower(root, a, 0)
        for i in range(size):
            v[i] = a[i] + z[i]
        solve_upper(root, v)
        for i in range(size):
            b[i] = 0.0
            for k in range(max(i - blocks.band + 1, 0), i + 1):
                b[i] += factor[i, k] * v[k]
    return total, of_factor


@helper
def _pull_scalars(blocks: Blocks, sd: float, s: float) -> tuple[float, float]:
    count, vectors = len(blocks.roots), blocks.vectors
    part = slice(blocks.start, blocks.start + count)
    z, c, a, v = vectors[Z, part], vectors[C, part], vectors[A, part], vectors[V, part]
    by_z, by_c, by_v, by_b = vectors[BY_Z, part], vectors[BY_C, part], vectors[BY_V, part], vectors[BY_B, part]
    information, shrink = blocks.information.reshape(count), blocks.roots.reshape(count)
    direct = by_mean = by_precision = 0.0
    for j in range(count):
        by_z[j] = shrink[j] * (sd * by_b[j] + by_v[j])
    for j in range(count):
        by_c[j] = s * sd * shrink[j] * by_z[j]
    for j in range(count):
        direct += by_b[j] * v[j]
        by_mean += c[j] * shrink[j] * by_z[j]
        by_precision -= information[j] * sd * shrink[j] ** 2 * (1.0 + by_z[j] * (z[j] + 2.0 * a[j]))
    return direct + s * (by_mean + by_precision), sd * (by_mean + 0.5 * by_precision)


@helper
def _fill_precision_gradient(root: Floats, z: Floats, a: Floats, by_z: Floats, out: Floats) -> None:
    """Twice the gradient by R R', through the mean, the SD and the Jacobian."""
    size = len(root)
    for i in range(size):
        for k in range(i + 1):
            out[i, k] = out[k, i] = -(z[i] + a[i]) * by_z[k] - by_z[i] * a[k] - (i == k)
    for side in range(2):
        for i in range(size - 1, -1, -1):
            row, inverse = out[i, :size], 1.0 / root[i, i]
            for m in range(i + 1, size):
                weight, done = root[m, i], out[m]
                for k in range(size):
                    row[k] -= weight * done[k]
            for k in range(size):
                row[k] *= inverse
        if side == 0:
            for i in range(size):
                for k in range(i):
                    out[i, k], out[k, i] = out[k, i], out[i, k]


@helper
def pull(blocks: Blocks, x: Floats, s: float, by_x: Floats) -> float:
    """After `place`, turn gradients by b and v into those by z, c and `x`, with the Jacobian's. Returns that by s."""
    count, size, vectors = len(blocks.roots), len(blocks.places), blocks.vectors
    factor, by_factor = blocks.matrices[_L], blocks.matrices[_BY_L]
    product, by_precision, by_s = blocks.matrices[_AL], blocks.matrices[_BY_PRECISION], 0.0
    _fill_factor(blocks, x)
    for i in range(size):
        fill(by_factor[i, :size], 0.0)
    if size == 1:
        by_factor[0, 0], by_s = _pull_scalars(blocks, factor[0, 0], s)
        _add_factor_gradient(blocks, x, by_x)
        return by_s
    for j in range(count):
        part, root = slice(blocks.start + j * size, blocks.start + (j + 1) * size), blocks.roots[j]
        c, v, by_z, by_c = vectors[C, part], vectors[V, part], vectors[BY_Z, part], vectors[BY_C, part]
        by_mean, by_b = vectors[BY_V, part], vectors[BY_B, part]
        for k in range(size):
            by_z[k] = by_mean[k]
            for i in range(k, min(k + blocks.band, size)):
                by_z[k] += factor[i, k] * by_b[i]
        solve_lower(root, by_z, 0)
        copy(by_z, by_mean)
        solve_upper(root, by_mean)
        _fill_precision_gradient(root, vectors[Z, part], vectors[A, part], by_z, by_precision)
        _times_factor(blocks, j)
        for i in range(size):
            by_c[i] = 0.0
            for k in range(max(i - blocks.band + 1, 0), i + 1):
                bend = 0.0
                for m in range(size):
                    bend += product[m, i] * by_precision[k, m]
                by_factor[i, k] += by_b[i] * v[k] + s * (c[i] * by_mean[k] + bend)
                by_s += factor[i, k] * (c[i] * by_mean[k] + 0.5 * bend)
                by_c[i] += s * factor[i, k] * by_mean[k]
    _add_factor_gradient(blocks, x, by_x)
    return by_s
