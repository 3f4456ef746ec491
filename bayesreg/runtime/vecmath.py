"""Elementary functions that are NumPy's in Python and branch-free polynomials in kernels.

Calls to the C library's `exp` and `log` stop a loop from vectorising. These do not, and are good to a few ulp.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayesreg.runtime.jit import compiled_as, inline, on_first_compile

type Values = Any
"""One number in a kernel, and a number or an array in Python."""

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))
_UNIT_SERIES = tuple(2 / k for k in range(33, 1, -2))
_STIRLING_SERIES = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING_SLOPES = tuple(-(13 - 2 * k) * term for k, term in enumerate(_STIRLING_SERIES))
LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def _erfcx_series(t: Values) -> Values:
    x = 3.75 * (1 + t) / (1 - t)
    return (1 + 2 * x) * special.erfcx(x)


_ERFCX_SERIES = tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(_erfcx_series, 21))[::-1].tolist())


def where(condition: Values, yes: Values, no: Values) -> Values:
    return np.where(condition, yes, no)


def exp(x: Values) -> Values:
    return np.exp(x)


def expm1(x: Values) -> Values:
    return np.expm1(x)


def log(x: Values) -> Values:
    return np.log(x)


def log1p(x: Values) -> Values:
    return np.log1p(x)


def log1p_unit(x: Values) -> Values:
    """log(1 + x) for x in [0, 1], which needs no range reduction."""
    return np.log1p(x)


def erfcx(x: Values) -> Values:
    """exp(x^2) erfc(x) for x >= 0."""
    return special.erfcx(x)


def _bits(x: Values) -> Values:
    return np.float64(x).view(np.int64)


def _from_bits(bits: Values) -> Values:
    return np.int64(bits).view(np.float64)


def _horner(series: tuple[float, ...], x: Values) -> Values:
    return np.polyval(series, x)


@on_first_compile
def _register_primitives() -> None:
    from numba import types
    from numba.extending import lower_builtin, type_callable

    def define(function: Any, arguments: tuple[Any, ...], result: Any, generate: Any) -> None:
        typer = (lambda x: result) if len(arguments) == 1 else (lambda series, x: result)
        type_callable(function)(lambda context: typer)
        lower_builtin(function, *arguments)(generate)

    def bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    def unrolled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Even and odd terms run as two chains, which halves the latency."""
        series, x = arguments
        square = builder.fmul(x, x)
        chains = [builder.extract_value(series, 0), builder.extract_value(series, 1)]
        count = signature.args[0].count
        for k in range(2, count):
            product = builder.fmul(chains[k % 2], square, flags=["contract"])
            chains[k % 2] = builder.fadd(product, builder.extract_value(series, k), flags=["contract"])
        odd = builder.fmul(chains[count % 2], x, flags=["contract"])
        return builder.fadd(odd, chains[1 - count % 2], flags=["contract"])

    define(_bits, (types.float64,), types.int64, bitcast)
    define(_from_bits, (types.int64,), types.float64, bitcast)
    define(_horner, (types.UniTuple, types.float64), types.float64, unrolled)


@compiled_as(where)
def _where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


def _reduce(x: Values) -> tuple[Values, Values, Values]:
    """exp(x) as (1 + first) * second * third. Two powers of two reach subnormal numbers and infinity."""
    x = -750.0 if x < -750.0 else x
    x = 710.0 if x > 710.0 else x
    shifted = x * 1.4426950408889634 + _ROUNDER
    whole = shifted - _ROUNDER
    r = x - whole * _LN2_HIGH - whole * _LN2_LOW
    k = _bits(shifted) - _bits(_ROUNDER)
    half = k >> 1
    return r + r * r * _horner(_EXPM1_SERIES, r), _from_bits((half + 1023) << 52), _from_bits((k - half + 1023) << 52)


compiled_as(_reduce)(_reduce)


@compiled_as(exp)
def _exp(x: float) -> float:
    small, first, second = _reduce(x)
    return (small * first + first) * second


@compiled_as(expm1)
def _expm1(x: float) -> float:
    small, first, second = _reduce(x)
    return small if abs(x) < 0.34 else (small * first + first) * second - 1.0


@compiled_as(log)
def _log(x: float) -> float:
    tiny = x < 2.0**-1000
    bits = _bits(x * 2.0**100 if tiny else x)
    k = (bits - _ROOT_HALF_BITS) >> 52
    f = _from_bits(bits - (k << 52)) - 1.0
    whole = _from_bits(k + _bits(_ROUNDER)) - _ROUNDER - (100.0 if tiny else 0.0)
    s = f / (2.0 + f)
    value = whole * _LN2_HIGH + (f - s * (f - s * s * _horner(_ATANH_SERIES, s * s)) + whole * _LN2_LOW)
    value = value if x < np.inf else x
    value = -np.inf if x == 0.0 else value
    return np.nan if x < 0.0 else value


@compiled_as(log1p)
def _log1p(x: float) -> float:
    u = 1.0 + x
    return log(u) + ((x - (u - 1.0)) * (2.0 - u) if (u > 0.0) & (u < 2.0) else 0.0)  # 2 - u stands in for 1 / u.


@compiled_as(log1p_unit)
def _log1p_unit(x: float) -> float:
    s = x / (2.0 + x)
    return x - s * (x - s * s * _horner(_UNIT_SERIES, s * s))


@compiled_as(erfcx)
def _erfcx(x: float) -> float:
    return _horner(_ERFCX_SERIES, 1.0 - 7.5 / (x + 3.75)) / (1.0 + 2.0 * x)


@inline
def logistic_tails(x: Values) -> tuple[Values, Values, Values, Values]:
    """p = 1 / (1 + exp(-x)), 1 - p, and their logs."""
    small = exp(-abs(x))
    log_large, large = -log1p_unit(small), 1.0 / (1.0 + small)
    up = x > 0.0
    return (
        where(up, large, small * large),
        where(up, small * large, large),
        where(up, log_large, log_large + x),
        where(up, log_large - x, log_large),
    )


@inline
def normal_tails(x: Values) -> tuple[Values, Values, Values, Values]:
    """The standard normal's log distribution function, log survival function, and density over each of the two."""
    scaled, bell = 0.5 * erfcx(abs(x) * 0.7071067811865476), exp(-0.5 * x * x)
    log_small, log_large = log(scaled) - 0.5 * x * x, log1p(-scaled * bell)
    over_small, over_large = 0.3989422804014327 / scaled, 0.3989422804014327 * bell / (1.0 - scaled * bell)
    up = x > 0.0
    return (
        where(up, log_large, log_small),
        where(up, log_small, log_large),
        where(up, over_large, over_small),
        where(up, over_small, over_large),
    )


@inline
def _stirling(x: Values) -> tuple[Values, Values]:
    """What Stirling's formula leaves out of lgamma(x) for x >= 8, and its derivative."""
    u = 1.0 / x
    return u * _horner(_STIRLING_SERIES, u * u), u * u * _horner(_STIRLING_SLOPES, u * u)


@inline
def log_rising(r: Values, y: Values) -> tuple[Values, Values]:
    """lgamma(r + y) - lgamma(r) - y log r, and its derivative by r. Both keep their accuracy as r grows."""
    big = r + 8.0
    (upper, upper_slope), (lower, lower_slope) = _stirling(big + y), _stirling(big)
    growth = log1p(y / big)
    value = (big + y - 0.5) * growth - y + upper - lower + y * log1p(8.0 / r)
    slope = growth + 0.5 * y / (big * (big + y)) + upper_slope - lower_slope
    first, second = _four_steps(r, y), _four_steps(r + 4.0, y)
    return value - log(first[0]) - log(second[0]), slope - y / r + first[1] + second[1]


@inline
def _four_steps(r: Values, y: Values) -> tuple[Values, Values]:
    a, b, c, d = y / r, y / (r + 1.0), y / (r + 2.0), y / (r + 3.0)
    slope = a / (r + y) + b / (r + y + 1.0) + c / (r + y + 2.0) + d / (r + y + 3.0)
    return (1.0 + a) * (1.0 + b) * (1.0 + c) * (1.0 + d), slope


@inline
def log_gamma_deficit(x: Values) -> tuple[Values, Values]:
    """x log x - x - lgamma(x), and its derivative. Both keep their accuracy as x grows."""
    rest, rest_slope = _stirling(x + 8.0)
    u, growth = 1.0 / (x + 8.0), log1p(8.0 / x)
    steps, harmonic = 1.0, 0.0  # lgamma(x) is lgamma(x + 8) less the logs of x, x + 1, ..., x + 7.
    for k in range(8):
        steps, harmonic = steps * (x + k) * u, harmonic + 1.0 / (x + k)
    value = 8.0 - x * growth + 0.5 * log(x + 8.0) - LOG_ROOT_2PI - rest + log(steps)
    return value, harmonic - growth + 0.5 * u - rest_slope
