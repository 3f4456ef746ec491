"""The partial likelihood for time that is truly discrete: conditional logistic regression on each risk set.

With d failures the denominator is e_d, the sum over all subsets of d rows of the product of their risks. Rows are added
one at a time to the ratios e_k / e_(k-1), which cannot overflow. One pass serves a whole run of nested risk sets.
"""

import functools
from typing import Any

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.likelihoods.survival.packing import joined, log_add, part
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper
from bayesreg.runtime.linalg import copy, dot, fill
from bayesreg.runtime.vecmath import exp, log
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, CompiledLikelihood, Data, compile_likelihood, pack

MOST_STEPS = 50_000_000
"""Rows at risk times tied failures, summed over the passes."""
_MEMBER, _FAILURES, _CUTS, _DEPTH = range(4)
"""The parts of the index."""
_EVENT = 0
"""The one row of the data: the frequency of each row that fails."""
_RISK, _RATIO, _SUM, _CHOSEN = range(2, 6)


def discrete_likelihood(sets: RiskSets, freq: Floats) -> CompiledLikelihood:
    """A pass starts wherever a row leaves the risk sets, and lists the rows in the order in which they join."""
    count, repeats = sets.failing(freq).astype(np.int64), freq.astype(np.int64)
    ends = np.unique(sets.last)
    depth = np.maximum.reduceat(count, np.append(0, ends[:-1] + 1))
    first, last = np.searchsorted(ends, sets.first), np.searchsorted(ends, sets.last) + 1
    work = np.append(0, np.cumsum(depth))
    steps = float(freq @ (work[last] - work[first]))
    if steps > MOST_STEPS:
        raise ModelError(
            f"ties='discrete' would take {steps:,.0f} steps (rows at risk times tied events) for each evaluation, "
            f"and the limit is {MOST_STEPS:,}. Use ties='efron', or a binomial model with a row per subject and period."
        )
    span = last - first
    member = np.repeat(np.arange(len(span)), span)
    run = np.arange(len(member)) - np.repeat(np.cumsum(span) - last, span)
    order = np.argsort(run, kind="stable")
    member, run = (np.repeat(values[order], repeats[member[order]]) for values in (member, run))
    key = run * sets.slots + sets.first[member]
    closing = np.searchsorted(
        key, np.searchsorted(ends, np.arange(sets.slots)) * sets.slots + np.arange(sets.slots) + 1
    )
    failures, cuts = np.zeros(len(member), np.int64), np.searchsorted(run, np.arange(len(ends) + 1))
    failures[closing - 1] = count
    data = pack([freq * sets.event], joined(member, failures, cuts, depth))
    scratch = _CHOSEN + 1, int((np.diff(cuts) * depth).max()) + 1
    cost = (0.5 * steps + 8 * len(member)) / len(freq)
    return CompiledLikelihood(_compiled, data, len(freq), log_concave=True, scratch=scratch, cost=cost)


@helper
def _add_row(risk: float, ratio: Floats, sums: Floats, chosen: Floats, logs: bool) -> None:
    """Update the ratios, and fill the chance that a subset of each size, of the rows so far, has this one."""
    if logs:
        for k in range(len(ratio)):
            sums[k] = log_add(ratio[k], risk)
            chosen[k] = exp(risk - sums[k])
        for k in range(len(ratio) - 1, 0, -1):
            ratio[k] = sums[k] + ratio[k - 1] - sums[k - 1]
    else:
        for k in range(len(ratio)):
            sums[k] = ratio[k] + risk
            chosen[k] = risk / sums[k]
        for k in range(len(ratio) - 1, 0, -1):
            ratio[np.uint64(k)] = sums[np.uint64(k)] * (ratio[np.uint64(k - 1)] / sums[np.uint64(k - 1)])
    ratio[0] = sums[0]


def discrete(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
    member, failures = data.index[part(data.index, _MEMBER)], data.index[part(data.index, _FAILURES)]
    cuts, depth, event = data.index[part(data.index, _CUTS)], data.index[part(data.index, _DEPTH)], data.rows[_EVENT]
    risk, expected, total, logs = out[_RISK], out[WEIGHT], dot(event, eta), False
    for i in range(len(eta)):
        risk[i], expected[i], logs = exp(eta[i]), 0.0, logs | (not abs(eta[i]) < 150.0)
    if logs:
        copy(eta, risk)
    for run in range(len(depth)):
        d = depth[run]
        ratio, sums = out[_RATIO, :d], out[_SUM, :d]
        fill(ratio, -np.inf if logs else 0.0)
        for m in range(cuts[run], cuts[run + 1]):
            place = 0 if order == VALUE else (m - cuts[run]) * d
            _add_row(risk[member[m]], ratio, sums, out[_CHOSEN, place:], logs)
            for k in range(failures[m]):
                total -= ratio[k] if logs else log(ratio[k])
        if order == VALUE:
            continue
        wanted, moved = ratio, out[_SUM, : d + 1]  # The expected number of risk sets that still want k + 1 rows.
        fill(wanted, 0.0)
        moved[d] = 0.0
        for m in range(cuts[run + 1] - 1, cuts[run] - 1, -1):
            if failures[m]:
                wanted[failures[m] - 1] += 1.0
            chosen, taken = out[_CHOSEN, (m - cuts[run]) * d :], 0.0
            for k in range(d):
                moved[k] = wanted[k] * chosen[k]
                taken += moved[k]
            for k in range(d):
                wanted[k] += moved[k + 1] - moved[k]
            expected[member[m]] += max(taken, 0.0)
    for i in range(len(eta) if order != VALUE else 0):
        out[SCORE, i] = event[i] - expected[i]
    return total if abs(total) < np.inf else -np.inf


@functools.cache
def _compiled() -> Any:
    return compile_likelihood(discrete)
