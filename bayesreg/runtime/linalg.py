"""Small linear algebra for kernels, where a call into BLAS would cost more than the work."""

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, inline


@inline
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inline
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def fill(target: Floats, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@helper
def affine(shift: Floats, matrix: Floats, x: Floats, out: Floats) -> None:
    """out = shift + matrix @ x."""
    for j in range(len(matrix)):
        out[j] = shift[j] + dot(matrix[j], x)


@helper
def add_rows(rows: Floats, weights: Floats, out: Floats) -> None:
    """out += weights @ rows, four rows to a pass."""
    whole = len(rows) // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(a)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(whole, len(rows)):
        a, wa = rows[j], weights[j]
        for i in range(len(a)):
            out[i] += wa * a[i]


@helper
def add_products(rows: Floats, x: Floats, out: Floats) -> None:
    """out += rows @ x, four rows to a pass."""
    whole = len(rows) // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        sa = sb = sc = sd = 0.0
        for i in range(len(a)):
            sa, sb, sc, sd = sa + a[i] * x[i], sb + b[i] * x[i], sc + c[i] * x[i], sd + d[i] * x[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = out[j] + sa, out[j + 1] + sb, out[j + 2] + sc, out[j + 3] + sd
    for j in range(whole, len(rows)):
        out[j] += dot(rows[j], x)


@helper
def add_gram(rows: Floats, weights: Floats, out: Floats) -> None:
    """Add rows @ diag(weights) @ rows.T to the lower triangle of `out`, in tiles of two by four that stay in cache."""
    last = len(rows) - 1
    for start in range(0, rows.shape[1], 1024):
        w = weights[start : min(start + 1024, rows.shape[1])]
        for j in range(0, last + 1, 2):
            p, q = rows[j, start:], rows[min(j + 1, last), start:]
            for k in range(0, j + 1, 4):
                a, b = rows[k, start:], rows[min(k + 1, last), start:]
                c, d = rows[min(k + 2, last), start:], rows[min(k + 3, last), start:]
                pa = pb = pc = pd = qa = qb = qc = qd = 0.0
                for i in range(len(w)):
                    u, v = w[i] * p[i], w[i] * q[i]
                    pa, pb, pc, pd = pa + u * a[i], pb + u * b[i], pc + u * c[i], pd + u * d[i]
                    qa, qb, qc, qd = qa + v * a[i], qb + v * b[i], qc + v * c[i], qd + v * d[i]
                sums = (pa, pb, pc, pd, qa, qb, qc, qd)
                for m in range(8):
                    if k + m % 4 <= j + m // 4 <= last:
                        out[j + m // 4, k + m % 4] += sums[m]


@helper
def cholesky(matrix: Floats) -> float:
    """Replace a lower triangle by its Cholesky factor, and return the factor's log determinant, or else NaN."""
    log_determinant, product = 0.0, 1.0
    for j in range(len(matrix)):
        row = matrix[j]
        for k in range(j):
            row[k] = (row[k] - dot(row[:k], matrix[k])) / matrix[k, k]
        pivot = row[j] - dot(row[:j], row)
        if not pivot > 0.0:
            return np.nan
        row[j] = np.sqrt(pivot)
        product *= row[j]
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + np.log(product), 1.0
    return log_determinant + np.log(product)


@helper
def solve_lower(factor: Floats, x: Floats, first: int) -> None:
    """x = inverse(factor) @ x, where x is zero before `first`."""
    for j in range(first, len(factor)):
        x[j] = (x[j] - dot(factor[j, first:j], x[first:])) / factor[j, j]


@helper
def solve_upper(factor: Floats, x: Floats) -> None:
    """x = inverse(factor.T) @ x."""
    for j in range(len(factor) - 1, -1, -1):
        value = x[j] = x[j] / factor[j, j]
        row = factor[j]
        for k in range(j):
            x[k] -= value * row[k]
