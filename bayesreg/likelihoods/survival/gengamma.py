"""The standard generalised log-gamma distribution, in SAS's (Prentice's) form.

With shape q, exp(q z) / q^2 is gamma with shape 1 / q^2. Shape 1 is the extreme value distribution, and 0 the normal.
Everything here is smooth through 0, and keeps its accuracy far into both tails.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import compiled_as, helper, inline, kernel
from bayesreg.runtime.vecmath import _horner, exp, expm1, log, log1p, log_gamma_deficit, normal_tails, where

_EXCESS = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
# Temme's uniform expansion of the incomplete gamma function (DLMF 8.12): the Taylor series of its first three terms.
_C0 = (-571 / 261273600, 1 / 25515, -139 / 777600, 1 / 2835, 1 / 864, -2 / 135, 1 / 12, -1 / 3)
_C1 = (1 / 4860, -77 / 77760, 1 / 378, -1 / 288, -1 / 540)
_C2 = (1 / 1296, -139 / 51840, 25 / 6048)


@inline
def _excess(x: Any) -> Any:
    """(exp(x) - 1 - x) / x^2."""
    return where(abs(x) < 0.3, _horner(_EXCESS, x), (expm1(x) - x) / (x * x))


@inline
def density(z: Any, shape: Any) -> Any:
    size = 1.0 / (shape * shape + 1e-30)
    x = where(shape * z > 600.0, 600.0, shape * z)
    excess = _excess(x)
    return log_gamma_deficit(size)[0] - 0.5 * log(size) - z * z * excess, -z * (1.0 + x * excess), exp(x)


@helper
def _tails(z: float, shape: float) -> tuple[float, float, float]:
    """The logs of the density, the distribution function and the survival function."""
    log_f = density(z, shape)[0]
    if abs(shape) < 0.1 and abs(shape * z) < 0.3:
        s = z * np.sqrt(2.0 * _excess(shape * z))
        eta, small = shape * s, shape * shape
        series = _horner(_C0, eta) + small * (_horner(_C1, eta) + small * (_horner(_C2, eta) + small * 101 / 155520))
        log_p, log_q, over_p, over_q = normal_tails(s)
        return log_f, log_p + log1p(-shape * series * over_p), log_q + log1p(shape * series * over_q)
    a = 1.0 / (shape * shape)
    x = a * np.exp(min(shape * z, 600.0))
    lower = x < a + 1.0
    if lower:  # The power series of the lower incomplete gamma function.
        total = term = 1.0 / a
        while term > 1e-16 * total:
            a += 1.0
            term *= x / a
            total += term
    else:  # The continued fraction of the upper one, by Lentz's method.
        b, c, k, step = x + 1.0 - a, np.inf, 0.0, 0.0
        total = d = 1.0 / b
        while abs(step - 1.0) > 1e-15 and k < 1000.0:
            k, b = k + 1.0, b + 2.0
            d, c = 1.0 / (b - k * (k - a) * d), b - k * (k - a) / c
            step = c * d
            total *= step
    near = min(log_f + np.log(total / abs(shape)), 0.0)
    far = np.log(-np.expm1(near))
    return (log_f, near, far) if lower == (shape > 0.0) else (log_f, far, near)


@kernel
def _many_tails(z: Floats, shape: Floats) -> Floats:
    logs = np.empty((3, len(z)))
    for i in range(len(z)):
        logs[0, i], logs[1, i], logs[2, i] = _tails(z[i], shape[i])
    return logs


@inline
def _with_ratios(log_f: Any, log_p: Any, log_q: Any) -> Any:
    return log_p, log_q, exp(log_f - log_p), exp(log_f - log_q)


def tails(z: Any, shape: Any) -> Any:
    z, shape = np.broadcast_arrays(np.clip(z, -1e100, 1e100), shape)
    return _with_ratios(*_many_tails(z.flatten(), shape.flatten()).reshape(3, *z.shape))


@compiled_as(tails)
def _compiled_tails(z: float, shape: float) -> Any:
    log_f, log_p, log_q = _tails(z, shape)
    return _with_ratios(log_f, log_p, log_q)


def _off_zero(shape: Floats) -> Floats:
    return np.where(np.abs(shape) < 1e-5, 1e-5, shape)


def draw(rng: np.random.Generator, shape: Floats) -> Floats:
    """A gamma variable with a small shape underflows, so its log is built from one with the next shape."""
    shape = _off_zero(shape)
    size = shape**-2
    return np.asarray((np.log(rng.gamma(size + 1) / size) - rng.standard_exponential(shape.shape) / size) / shape)


def log_moment(scale: Floats, shape: Floats) -> Floats:
    shape = _off_zero(shape)
    size, growth = shape**-2, 1 + scale * shape
    deficits = log_gamma_deficit(size)[0] - log_gamma_deficit(size * growth)[0]
    return np.where(growth > 0, deficits + size * (special.xlog1py(growth, scale * shape) - scale * shape), np.inf)
