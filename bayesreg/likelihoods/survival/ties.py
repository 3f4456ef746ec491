"""What each treatment of ties adds to Breslow's partial likelihood.

A correction depends only on the failing rows' risks over their slot's sum. So whatever it adds to their scores, it also
adds to the slot's `MASS`. If `wide`, `out[WEIGHT]` holds the logs of the risks and `out[SUMS]` is not to be used.
"""

import numpy as np

from bayesreg.likelihoods.survival.packing import (
    LOG_SUMS,
    MASS,
    ROW_WEIGHT,
    SECOND_SPARE,
    SPARE,
    SUMS,
    TIED_COUNT,
    TIED_WEIGHT,
    part,
)
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, inline
from bayesreg.runtime.linalg import fill
from bayesreg.runtime.vecmath import exp, expm1, log, log_rising
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data

_SLOT, _BEGIN, _END = range(3)
"""For each tied time, its slot and the run of rows that fail there."""
_BATCH, MOST_NODES = 16, 4096
_FEW = 6


@inline
def breslow(eta: Floats, data: Data, order: int, out: Floats, wide: bool) -> float:
    return 0.0


@helper
def efron(eta: Floats, data: Data, order: int, out: Floats, wide: bool) -> float:
    """Minus the sum over j < d of log(1 - share j / d), which is a ratio of gamma functions whatever d is."""
    slot, begin, end = (
        data.index[part(data.index, _SLOT)],
        data.index[part(data.index, _BEGIN)],
        data.index[part(data.index, _END)],
    )
    count, mean_weight, risk, shares, slopes = (
        data.table[TIED_COUNT],
        data.table[TIED_WEIGHT],
        out[WEIGHT],
        out[SPARE],
        out[SECOND_SPARE],
    )
    for t in range(len(slot)):
        k, failing = np.uint64(slot[t]), 0.0
        for i in range(np.uint64(begin[t]), np.uint64(end[t])):
            failing += exp(risk[i] - out[LOG_SUMS, k]) if wide else risk[i]
        shares[t] = failing if wide else failing / out[SUMS, k]
    total = 0.0
    for t in range(len(slot)):
        d, step = count[t], max(shares[t], 1e-100) / count[t]
        least = 1.0 - (d - 1.0) * step
        value, slope = log_rising(least / step, d)
        total -= mean_weight[t] * (d * log(least) + value)
        slopes[t] = mean_weight[t] * ((d - 1.0) / least + slope / (d * step * step))
    if order != VALUE:
        for t in range(len(slot)):
            k = np.uint64(slot[t])
            out[MASS, k] += slopes[t] * shares[t]
            for i in range(np.uint64(begin[t]), np.uint64(end[t])):
                out[SCORE, i] += slopes[t] * (exp(risk[i] - out[LOG_SUMS, k]) if wide else risk[i] / out[SUMS, k])
    return total


@helper
def exact(eta: Floats, data: Data, order: int, out: Floats, wide: bool) -> float:
    """The log probability that the tied rows all fail before any of the others, whose risks alone are in the sum."""
    slot, begin, end = (
        data.index[part(data.index, _SLOT)],
        data.index[part(data.index, _BEGIN)],
        data.index[part(data.index, _END)],
    )
    total = 0.0
    for t in range(len(slot)):
        k, rows, d = slot[t], slice(begin[t], end[t]), data.table[TIED_COUNT, t]
        freq, own = data.rows[ROW_WEIGHT, rows], eta[rows]
        odds, score = out[SCORE, rows], out[SCORE, rows]  # Each row's score overwrites its odds.
        for i in range(len(own)):
            gap = own[i] - out[LOG_SUMS, k]
            odds[i] = exp(min(max(gap, -100.0), 100.0))  # Beyond these the probability is linear in it, or constant.
            total += freq[i] * min(gap + 100.0, 0.0)
        if d <= _FEW and d == len(own):
            total += _over_orders(odds, order, out[SPARE], out[SECOND_SPARE])
        else:
            total += _by_quadrature(odds, freq, d, order, out[SPARE], out[SECOND_SPARE])
        for i in range(len(own) if order != VALUE else 0):
            out[MASS, k] += score[i]
    return total


@helper
def _over_orders(odds: Floats, order: int, chance: Floats, reach: Floats) -> float:
    """Sum over the orders of failure, by the subsets still to fail. Replaces `odds` by the scores."""
    d, full = len(odds), (1 << len(odds)) - 1
    inverse, score = chance[full + 1 :], reach[full + 1 : full + 1 + d]
    chance[0] = 1.0
    for subset in range(1, full + 1):
        ahead, everyone = 0.0, 1.0
        for i in range(d):
            if subset >> i & 1:
                ahead, everyone = ahead + odds[i] * chance[subset ^ (1 << i)], everyone + odds[i]
        chance[subset], inverse[subset] = ahead / everyone, 1.0 / everyone
    if order != VALUE:
        fill(reach[:full], 0.0)
        fill(score, 1.0)
        reach[full] = 1.0 / chance[full]
        for subset in range(full, 0, -1):
            for i in range(d):
                if subset >> i & 1:
                    step = reach[subset] * (odds[i] * inverse[subset])
                    reach[subset ^ (1 << i)] += step
                    score[i] -= step * chance[subset]
        for i in range(d):
            odds[i] = max(score[i], 0.0)
    return np.log(chance[full])


@inline
def _elasticity(x: float) -> float:
    """The derivative of log(1 - exp(-x)) by log x."""
    return x / expm1(x)


@helper
def _by_quadrature(odds: Floats, freq: Floats, d: float, order: int, nodes: Floats, heights: Floats) -> float:
    """The integral of exp(-t) times the product of 1 - exp(-odds t). Replaces `odds` by the scores.

    It is smooth and log-concave in log t, so the trapezium rule, outward from the mode, is good to about 12 digits.
    """
    low, high = 0.0, np.log(d + 1.0)
    mode, bend = high, 1.0
    for _ in range(60):
        t = np.exp(mode)
        slope, bend = 1.0 - t, t
        for i in range(len(odds)):
            pull = _elasticity(odds[i] * t)
            slope, bend = slope + freq[i] * pull, bend + freq[i] * pull * (odds[i] * t + pull - 1.0)
        if slope * slope < 0.01 * bend:
            break
        low, high = (mode, high) if slope > 0.0 else (low, mode)
        mode = mode + slope / bend if low < mode + slope / bend < high else 0.5 * (low + high)
    step, used, top = min(0.5 / np.sqrt(bend), 0.4 / (1.0 + np.log(d))), 0, -np.inf
    for side in (1.0, -1.0):
        for taken in range(0, MOST_NODES // 2, _BATCH):
            ts, values = nodes[used : used + _BATCH], heights[used : used + _BATCH]
            for j in range(len(ts)):
                u = mode + side * step * (taken + j + 0.5)
                ts[j] = exp(u)
                values[j] = u - ts[j]
            for i in range(len(odds)):
                ratio, power = odds[i], freq[i]
                for j in range(len(ts)):
                    values[j] += power * log(-expm1(-ratio * ts[j]))
            used, top = used + _BATCH, max(top, values[0])
            if not values[_BATCH - 1] > top - 29.0:
                break
    area = 0.0
    for j in range(used):
        heights[j] = exp(heights[j] - top)
        area += heights[j]
    for i in range(len(odds) if order != VALUE else 0):
        ratio, pull = odds[i], 0.0
        for j in range(used):
            pull += heights[j] * _elasticity(ratio * nodes[j])
        odds[i] = freq[i] * pull / area
    return top + np.log(area * step)
