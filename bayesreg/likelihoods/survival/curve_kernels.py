"""Sums along a Cox baseline. Arrays have a row for each draw."""

import numpy as np

from bayesreg.likelihoods.survival.packing import log_add
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper, kernel
from bayesreg.runtime.vecmath import exp, expm1, log, where

_LOG_RANGE = 600.0
"""Numbers whose logs are closer than this can be added on their own scale."""
_SMALL_RISE = 0.02
"""Below this, five terms of the series for (1 - exp(-x)) / x are right to 13 digits. Nearly every rise is."""


@kernel
def log_cumulative(log_gradual: Floats, log_jumps: Floats, jump_wait: Ints, wait: Ints, fraction: Floats) -> Floats:
    """The log hazard up to times that are each a `fraction` of the way through a `wait`. Jumps end their waits."""
    draws, waits = log_gradual.shape
    found, gradual, before = np.empty((draws, len(wait))), np.zeros(waits + 1), np.zeros(waits + 1)
    for draw in range(draws):
        logs, jumps, out = log_gradual[draw], log_jumps[draw], found[draw]
        scale, beyond = logs[0], 0.0
        for k in range(waits):
            gradual[k] = before[k + 1] = exp(logs[k] - scale)
            beyond += 0.0 if logs[k] - scale < _LOG_RANGE else 1.0
        if beyond > 0.0:
            _wide_cumulative(logs, jumps, jump_wait, wait, fraction, before, out)
            continue
        for j in range(len(jumps)):
            before[np.uint64(jump_wait[j] + 1)] += exp(jumps[j] - scale)
        before[0] = running = 0.0
        for k in range(waits):
            running += before[k + 1]
            before[k + 1] = running
        for t in range(len(wait)):
            out[t] = before[np.uint64(wait[t])] + fraction[t] * gradual[np.uint64(wait[t])]
        for t in range(len(wait)):
            out[t] = log(out[t]) + scale if out[t] > 0.0 else -np.inf
    return found


@helper
def _wide_cumulative(
    logs: Floats, jumps: Floats, jump_wait: Ints, wait: Ints, fraction: Floats, before: Floats, out: Floats
) -> None:
    before[0] = -np.inf
    for k in range(len(logs)):
        before[k + 1] = logs[k]
    for j in range(len(jumps)):
        before[jump_wait[j] + 1] = log_add(logs[jump_wait[j]], jumps[j])
    for k in range(len(logs)):
        before[k + 1] = log_add(before[k], before[k + 1])
    for t in range(len(wait)):
        out[t] = log_add(before[wait[t]], logs[wait[t]] + log(fraction[t])) if fraction[t] > 0.0 else before[wait[t]]


@kernel
def span_hazards(eta: Floats, log_before: Floats, log_gradual: Floats, wait: Ints, fraction: Floats) -> Floats:
    """For spans that are each a `fraction` of a `wait`, one row's rise in hazard. `log_before` becomes its hazard."""
    rises = np.empty(log_before.shape)
    for draw in range(len(eta)):
        own, before, logs, rise = eta[draw], log_before[draw], log_gradual[draw], rises[draw]
        for t in range(len(rise)):
            rise[t] = logs[np.uint64(wait[t])]
        for t in range(len(rise)):
            rise[t] = fraction[t] * exp(min(own + rise[t], _LOG_RANGE))
            before[t] = exp(min(own + before[t], _LOG_RANGE))
    return rises


@kernel
def mean_survival(ratio: Floats, hazards: Floats, rises: Floats) -> Floats:
    """The mean of the curve over each span, for a row with `ratio` times these hazards and rises."""
    found = np.empty(hazards.shape)
    for draw in range(len(ratio)):
        own, before, rise, out = ratio[draw], hazards[draw], rises[draw], found[draw]
        first_large = len(out)
        for t in range(len(out)):
            x = own * rise[t]
            mean = 1.0 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120))))
            out[t] = exp(-own * before[t]) * where(x < _SMALL_RISE, mean, 1.0)
            first_large = min(first_large, len(out) if x < _SMALL_RISE else t)
        for t in range(first_large, len(out)):
            large = own * rise[t]
            if large >= _SMALL_RISE:
                out[t] *= -expm1(-large) / large
    return found
