"""The compiled likelihood of a piecewise exponential model."""

import functools

import numpy as np

from bayesreg.likelihoods.survival.intervals import Intervals
from bayesreg.likelihoods.survival.times import Times
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import Pointer
from bayesreg.runtime.vecmath import exp, log
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, CompiledLikelihood, Data, compile_likelihood, pack

_EVENT, _ROW_WEIGHT, _HEAD, _TAIL = range(4)
"""The rows of the data, all weighted. The head and tail are the times at risk in a row's first and last intervals."""
_DEATHS, _WIDTH = range(2)
"""The rows of the table, by interval."""
_BEGIN, _END, _ENTER, _LEAVE, _RUN_FIELDS = range(5)
"""What the index has for each run: its rows, and its first and last intervals."""


def piecewise(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
    """Rows come in runs that enter in the same interval and leave in the same."""
    deaths, width, total = data.table[_DEATHS], data.table[_WIDTH], 0.0
    for j in range(len(aux)):
        total += deaths[j] * log(aux[j])
        aux_score[j] = deaths[j] / aux[j]
    for run in range(0, len(data.index), _RUN_FIELDS):
        rows = slice(data.index[run + _BEGIN], data.index[run + _END])
        enter, leave = data.index[run + _ENTER], data.index[run + _LEAVE]
        event, weight = data.rows[_EVENT, rows], data.rows[_ROW_WEIGHT, rows]
        head, tail = data.rows[_HEAD, rows], data.rows[_TAIL, rows]
        own, early, late, between = eta[rows], aux[enter], aux[leave], 0.0
        for j in range(enter + 1, leave):
            between += aux[j] * width[j]
        if order == VALUE:
            for i in range(len(own)):
                total += event[i] * own[i] - exp(own[i]) * (early * head[i] + between * weight[i] + late * tail[i])
            continue
        score, expected, heads, wholes, tails = out[SCORE, rows], out[WEIGHT, rows], 0.0, 0.0, 0.0
        for i in range(len(own)):
            risk = exp(own[i])
            a, b, c = risk * head[i], risk * weight[i], risk * tail[i]
            expected[i] = mean = early * a + between * b + late * c
            score[i], total = event[i] - mean, total + event[i] * own[i] - mean
            heads, wholes, tails = heads + a, wholes + b, tails + c
        aux_score[enter] -= heads
        aux_score[leave] -= tails
        for j in range(enter + 1, leave):
            aux_score[j] -= wholes * width[j]
    return total if abs(total) < np.inf else -np.inf


@functools.cache
def _compiled() -> Pointer:
    return compile_likelihood(piecewise)


def likelihood(times: Times, weight: Floats, enter: Ints, leave: Ints, intervals: Intervals) -> CompiledLikelihood:
    """For rows in order of the intervals in which they `enter` and `leave`."""
    count, size = len(intervals.lower), len(weight)
    head = np.where(enter < leave, intervals.upper[enter] - times.start, 0.0)
    tail = times.stop - np.maximum(intervals.lower[leave], times.start)
    runs, begin = np.unique(enter * count + leave, return_index=True)
    data = pack(
        weight * np.array([times.event, np.ones(size), head, tail]),
        np.column_stack([begin, np.append(begin[1:], size), *np.divmod(runs, count)]).ravel(),
        [np.bincount(leave, weight * times.event, count), intervals.upper - intervals.lower],
    )
    return CompiledLikelihood(_compiled, data, size, log_concave=True, cost=1 + 30 * len(runs) / size)


def time_at_risk(data: Data) -> Floats:
    """In each interval, weighted as the events are."""
    total = np.zeros(data.table.shape[1])
    for begin, end, enter, leave in data.index.reshape(-1, _RUN_FIELDS):
        sums = data.rows[:, begin:end].sum(axis=1)
        total[enter + 1 : leave] += sums[_ROW_WEIGHT] * data.table[_WIDTH, enter + 1 : leave]
        total[enter] += sums[_HEAD]
        total[leave] += sums[_TAIL]
    return total
