"""The partial likelihood as Breslow's, plus a correction at each tied time for Efron's method or the exact one.

Sums over risk sets only ever add. Where they would leave the range of doubles, they are taken again on the log scale.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.likelihoods.survival import ties
from bayesreg.likelihoods.survival.packing import (
    DEATHS,
    LOG_SUMS,
    MASS,
    ROW_EVENT,
    ROW_WEIGHT,
    SCRATCH_ROWS,
    SECOND_SPARE,
    SPARE,
    SUMS,
    TIED_COUNT,
    TIED_WEIGHT,
    joined,
    log_add,
    part,
)
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper, inline, kernel
from bayesreg.runtime.linalg import copy, dot, fill
from bayesreg.runtime.vecmath import exp, log
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, CompiledLikelihood, Data, compile_likelihood, pack

_WIDEST = 340.0
"""The largest log of a sum whose products and quotients with the others stay in range."""
_SLOT, _ROW_CUTS, _SLOT_CUTS, _PIECE_ROW, _PIECE_CELL, _CHAIN_CUTS, _CELL_SLOT = range(3, 10)
"""The parts of the index, after the three that describe the tied times."""


def partial_likelihood(sets: RiskSets, weight: Floats, freq: Floats, method: str) -> CompiledLikelihood:
    """`weight` and `freq` have an entry for each of `sets.rows`."""
    count, deaths = sets.failing(freq), sets.failing(weight * freq)
    tied = (count > 1) & (method != "breslow")
    apart = tied & (method == "exact")  # These times have a term of their own in place of Breslow's.
    leaving = sets.event & apart[sets.first]
    chains, slot = sets.chains(leaving), np.flatnonzero(tied)
    end = np.searchsorted(sets.first, slot, side="right")
    begin = end - sets.failing(np.ones(len(freq)))[slot].astype(np.int64)
    nested = sets.whole.all() and not leaving.any()
    row_cuts = np.searchsorted(sets.first, sets.blocks) if nested else ()
    table = np.zeros((3, sets.slots))
    table[DEATHS] = np.where(apart, 0.0, deaths)
    table[TIED_COUNT, : len(slot)], table[TIED_WEIGHT, : len(slot)] = count[slot], deaths[slot] / count[slot]
    index = joined(slot, begin, end, sets.first, row_cuts, sets.blocks, *chains)
    data = pack([weight * freq, np.where(sets.event & ~leaving, weight * freq, 0.0)], index, table)
    correction = {"efron": ties.efron, "exact": ties.exact}[method] if tied.any() else ties.breslow
    extra = (0 if nested else 2 + len(chains.slot) / len(freq)) + (100 * leaving.sum() + 8 * len(slot)) / len(freq)
    scratch = SCRATCH_ROWS, max(len(chains.slot), ties.MOST_NODES if leaving.any() else 0)
    return CompiledLikelihood(
        functools.partial(compiled, correction), data, len(freq), log_concave=True, scratch=scratch, cost=2.0 + extra
    )


@inline
def _plus(a: float, b: float, logs: bool) -> float:
    return log_add(a, b) if logs else a + b


@helper
def _to_slots(index: Ints, risk: Floats, cells: Floats, sums: Floats, logs: bool) -> None:
    """Sum `risk` over the rows of each slot."""
    row, cell = index[part(index, _PIECE_ROW)], index[part(index, _PIECE_CELL)]
    cuts, slot, zero = index[part(index, _CHAIN_CUTS)], index[part(index, _CELL_SLOT)], -np.inf if logs else 0.0
    fill(cells[: len(slot)], zero)
    fill(sums, zero)
    for m in range(len(row)):
        cells[np.uint64(cell[m])] = _plus(cells[np.uint64(cell[m])], risk[np.uint64(row[m])], logs)
    for chain in range(len(cuts) - 1):
        running = zero
        for j in range(np.uint64(cuts[chain]), np.uint64(cuts[chain + 1])):
            running = _plus(running, cells[j], logs)
            sums[np.uint64(slot[j])] = _plus(sums[np.uint64(slot[j])], running, logs)


@helper
def _to_rows(index: Ints, jumps: Floats, cells: Floats, hazard: Floats, logs: bool) -> None:
    """Sum `jumps` over the slots of each row."""
    row, cell = index[part(index, _PIECE_ROW)], index[part(index, _PIECE_CELL)]
    cuts, slot, zero = index[part(index, _CHAIN_CUTS)], index[part(index, _CELL_SLOT)], -np.inf if logs else 0.0
    fill(hazard, zero)
    for chain in range(len(cuts) - 1):
        running = zero
        for j in range(cuts[chain + 1] - 1, cuts[chain] - 1, -1):
            running = _plus(running, jumps[np.uint64(slot[np.uint64(j)])], logs)
            cells[np.uint64(j)] = running
    for m in range(len(row)):
        hazard[np.uint64(row[m])] = _plus(hazard[np.uint64(row[m])], cells[np.uint64(cell[m])], logs)


@helper
def _wide_sums(eta: Floats, data: Data, out: Floats) -> float:
    """Fill the logs of the risks and of their sums, and return the denominators' part of the likelihood."""
    for i in range(len(eta)):
        out[WEIGHT, i] = eta[i] + np.log(data.rows[ROW_WEIGHT, i])
    _to_slots(data.index, out[WEIGHT], out[SPARE], out[LOG_SUMS, : data.table.shape[1]], True)
    return dot(data.table[DEATHS], out[LOG_SUMS])


@helper
def _expected(data: Data, out: Floats, logs: bool) -> None:
    """Turn the risks into expected numbers of events, for any risk sets."""
    risk, hazard, jumps = out[WEIGHT], out[SECOND_SPARE, : data.rows.shape[1]], out[SUMS]
    for k in range(data.table.shape[1]):
        jumps[k] = log(out[MASS, k]) - out[LOG_SUMS, k] if logs else out[MASS, k] / jumps[k]
    _to_rows(data.index, jumps, out[SPARE], hazard, logs)
    for i in range(len(hazard)):
        risk[i] = exp(risk[i] + hazard[i]) if logs else risk[i] * hazard[i]
        out[SCORE, i] -= risk[i]


@functools.cache
def compiled(correction: Callable[..., float]) -> Any:
    def cox(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
        weight, event, deaths, index = data.rows[ROW_WEIGHT], data.rows[ROW_EVENT], data.table[DEATHS], data.index
        risk, score, sums, log_sums, mass = out[WEIGHT], out[SCORE], out[SUMS], out[LOG_SUMS], out[MASS]
        slot, row_cuts, slot_cuts = (
            index[part(index, _SLOT)],
            index[part(index, _ROW_CUTS)],
            index[part(index, _SLOT_CUTS)],
        )
        total = below = beyond = 0.0
        for i in range(len(eta)):
            risk[i] = weight[i] * exp(eta[i])
            total += event[i] * eta[i]
        if not len(row_cuts):
            _to_slots(index, risk, out[SPARE], sums[: len(deaths)], False)
        for block in range(len(row_cuts) - 1):
            running = 0.0
            for i in range(np.uint64(row_cuts[block]), np.uint64(row_cuts[block + 1])):
                running += risk[i]
                sums[np.uint64(slot[i])] = running
        for k in range(len(deaths)):
            log_sums[k] = value = log(sums[k])
            below += deaths[k] * value
            beyond += 0.0 if abs(value) < _WIDEST else 1.0
        wide = beyond > 0.0
        total -= _wide_sums(eta, data, out) if wide else below
        if order != VALUE:
            copy(deaths, mass)
            copy(event, score)
        total += correction(eta, data, order, out, wide)
        if order != VALUE and (wide or not len(row_cuts)):
            _expected(data, out, wide)
        elif order != VALUE:
            for k in range(len(deaths)):
                sums[k] = mass[k] / sums[k]
            for block in range(len(slot_cuts) - 1):
                running = 0.0
                for k in range(slot_cuts[block + 1] - 1, slot_cuts[block] - 1, -1):
                    running += sums[np.uint64(k)]
                    sums[np.uint64(k)] = running
            for i in range(len(eta)):
                risk[i] = expected = risk[i] * sums[np.uint64(slot[i])]
                score[i] -= expected
        return total if abs(total) < np.inf else -np.inf

    return compile_likelihood(cox)


@kernel
def risk_shares(data: Data, etas: Floats, rows: Ints, log_sums: Floats, shares: Floats) -> None:
    """For each row of the design's predictors, fill each slot's log sum of risks, and the share of it that fails.

    `shares` may have no columns, if they are not wanted.
    """
    weight, event, index = data.rows[ROW_WEIGHT], data.rows[ROW_EVENT], data.index
    slot, cells = index[part(index, _SLOT)], np.empty(len(index[part(index, _CELL_SLOT)]))
    eta, risk = np.empty(len(rows)), np.empty(len(rows))
    for draw in range(len(etas)):
        sums, share, centre, beyond = log_sums[draw], shares[draw], 0.0, 0.0
        for i in range(len(eta)):
            eta[i] = etas[draw, np.uint64(rows[i])]
            centre += eta[i] / len(eta)
        for i in range(len(eta)):
            risk[i] = weight[i] * exp(eta[i] - centre)
        _to_slots(index, risk, cells, sums, False)
        for k in range(len(sums)):
            sums[k] = log(sums[k]) + centre
            beyond += 0.0 if abs(sums[k] - centre) < _WIDEST else 1.0
        if beyond > 0.0:
            for i in range(len(eta)):
                risk[i] = eta[i] + log(weight[i])
            _to_slots(index, risk, cells, sums, True)
        if not len(share):
            continue
        for i in range(len(eta)):
            risk[i] = eta[i] - sums[np.uint64(slot[i])]
        for i in range(len(eta)):
            risk[i] = event[i] * exp(min(risk[i], _WIDEST))
        fill(share, 0.0)
        for i in range(len(eta)):
            share[np.uint64(slot[i])] += risk[i]


@kernel
def row_sums(data: Data, values: Floats) -> Floats:
    """For each row, the sum of `values` over the slots in which it is at risk."""
    sums, cells = np.empty(data.rows.shape[1]), np.empty(len(data.index[part(data.index, _CELL_SLOT)]))
    _to_rows(data.index, values, cells, sums, False)
    return sums


@kernel
def risk_sums(data: Data, values: Floats) -> Floats:
    """The sum of each row of `values` over every risk set."""
    sums, cells = np.empty((len(values), data.table.shape[1])), np.empty(len(data.index[part(data.index, _CELL_SLOT)]))
    for j in range(len(values)):
        _to_slots(data.index, values[j], cells, sums[j], False)
    return sums
