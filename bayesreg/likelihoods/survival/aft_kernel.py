"""The log likelihood of a location and scale under censoring.

Each kind of row has a function of the standardised bounds and of the law's results there. It gives the log likelihood,
its derivative by a shift of the bounds, minus the second derivative, and the derivative by a stretch of the bounds.
"""

import functools
from typing import Any

import numpy as np

from bayesreg.likelihoods.survival.laws import Law
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import inline
from bayesreg.runtime.vecmath import exp, expm1, log, where
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data, compile_likelihood, pack

EXACT, RIGHT, LEFT, INTERVAL, UNKNOWN = range(5)
_LOWER, _UPPER, _ROW_WEIGHT = range(3)
"""The rows of the data."""
_EVENTS = 0, 0
"""The one cell of the table: the weight of the exact rows."""
_STEP = 1e-4


def packed(bounds: Floats, weight: Floats, kind: Ints) -> Data:
    """For rows that are in order of their kind."""
    return pack([*bounds, weight], np.searchsorted(kind, range(UNKNOWN + 1)), [[weight @ (kind == EXACT)]])


@inline
def exact(z: Any, density: Any) -> Any:
    return density[0], density[1], density[2], z * density[1]


@inline
def right(z: Any, density: Any, tails: Any) -> Any:
    return tails[1], -tails[3], tails[3] * (tails[3] + density[1]), -z * tails[3]


@inline
def left(z: Any, density: Any, tails: Any) -> Any:
    return tails[0], tails[2], tails[2] * (tails[2] - density[1]), z * tails[2]


@inline
def interval(a: Any, density_a: Any, tails_a: Any, b: Any, density_b: Any, tails_b: Any) -> Any:
    """The difference is taken in whichever tail is the smaller."""
    up = tails_a[1] < tails_b[0]
    larger, gap = where(up, tails_a[1], tails_b[0]), where(up, tails_b[1] - tails_a[1], tails_a[0] - tails_b[0])
    kept, rest = -expm1(gap), exp(gap)
    at_a, at_b = where(up, tails_a[3], rest * tails_a[2]) / kept, where(up, rest * tails_b[3], tails_b[2]) / kept
    slope = at_b - at_a
    return larger + log(kept), slope, slope * slope + at_a * density_a[1] - at_b * density_b[1], b * at_b - a * at_a


@inline
def _record(row: Any, weight: float, precision: float, i: int, score: Floats, working: Floats) -> Any:
    value, slope, curvature, by_scale = row[:4]
    score[i], working[i] = -weight * slope * precision, weight * max(curvature, 0.0) * precision * precision
    return weight * value, weight * by_scale


@functools.cache
def compiled(law: Law) -> Any:
    """`data.index` cuts the rows by kind. The shape's score, which has no closed form, is a central difference."""
    density, tails = law.density, law.tails

    def aft(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
        precision = 1.0 / aux[0] if len(aux) else 1.0
        total = stretch = by_shape = 0.0
        for trial in range(2 if len(aux) > 1 and order != VALUE else 0, -1, -1):
            side = (0.0, 1.0, -1.0)[trial]
            shape, total, stretch = aux[1] + side * _STEP if len(aux) > 1 else 0.0, 0.0, 0.0
            for kind in range(UNKNOWN):
                begin, end = max(data.index[kind] - first, 0), max(data.index[kind + 1] - first, 0)
                own, score, working = eta[begin:end], out[SCORE, begin:], out[WEIGHT, begin:]
                rows = slice(first + begin, first + end)
                lower, upper, weight = data.rows[_LOWER, rows], data.rows[_UPPER, rows], data.rows[_ROW_WEIGHT, rows]
                if kind == EXACT and order == VALUE:
                    for i in range(len(own)):
                        total += weight[i] * density((lower[i] - own[i]) * precision, shape)[0]
                elif kind == RIGHT and order == VALUE:
                    for i in range(len(own)):
                        total += weight[i] * tails((lower[i] - own[i]) * precision, shape)[1]
                elif kind == EXACT:
                    for i in range(len(own)):
                        z = (lower[i] - own[i]) * precision
                        value, pull = _record(exact(z, density(z, shape)), weight[i], precision, i, score, working)
                        total, stretch = total + value, stretch + pull
                elif kind == RIGHT:
                    for i in range(len(own)):
                        z = (lower[i] - own[i]) * precision
                        row = right(z, density(z, shape), tails(z, shape))
                        value, pull = _record(row, weight[i], precision, i, score, working)
                        total, stretch = total + value, stretch + pull
                elif kind == LEFT:
                    for i in range(len(own)):
                        z = (upper[i] - own[i]) * precision
                        row = left(z, density(z, shape), tails(z, shape))
                        value, pull = _record(row, weight[i], precision, i, score, working)
                        total, stretch = total + value, stretch + pull
                else:
                    for i in range(len(own)):
                        a, b = (lower[i] - own[i]) * precision, (upper[i] - own[i]) * precision
                        row = interval(a, density(a, shape), tails(a, shape), b, density(b, shape), tails(b, shape))
                        value, pull = _record(row, weight[i], precision, i, score, working)
                        total, stretch = total + value, stretch + pull
            by_shape += side * total / (2.0 * _STEP)
        events = data.table[_EVENTS] if first == 0 else 0.0
        if len(aux):
            aux_score[0] = -(stretch + events) * precision
            total += events * log(precision)
        if len(aux) > 1:
            aux_score[1] = by_shape
        return total if abs(total) < np.inf else -np.inf

    return compile_likelihood(aft)


def log_probability(law: Law, kind: int, a: Floats, b: Floats, shape: Any) -> Any:
    """Under NumPy, for rows of one kind with the standardised bounds `a` and `b`."""
    if kind == INTERVAL:
        return interval(a, law.density(a, shape), law.tails(a, shape), b, law.density(b, shape), law.tails(b, shape))[0]
    if kind == EXACT:
        return law.density(a, shape)[0]
    return law.tails(a, shape)[1] if kind == RIGHT else law.tails(b, shape)[0]
