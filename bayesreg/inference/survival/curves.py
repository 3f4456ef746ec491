"""Survival curves and restricted mean survival times for new rows, draw by draw."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError, listing, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.prediction import require_room
from bayesreg.inference.survival.subjects import Curves, Subjects
from bayesreg.posterior.estimates import ESTIMATE_COLUMNS, estimate_table, intervals, quantiles
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.runtime.parallel import parallel_map

_ENDS = "a Cox curve ends with the follow-up, when nobody in its stratum is at risk"
_STARTS = "a curve starts at its entry"


def survival(posterior: Posterior, new: Any, times: Any, effects: str, draws: bool) -> pd.DataFrame:
    subjects = Subjects.of(posterior, new, effects, "survival()")
    signed = bool(subjects.likelihood.outcome.lower.min() < 0)
    grid = subjects.default_times() if times is None else _times(times, "times", signed)
    early, late = grid < subjects.entry[:, None], grid > subjects.end[:, None]
    notes = [subjects.condition(), subjects.predictor.effects_note]
    for unseen, reason in ((early, _STARTS), (late, _ENDS)):
        if (gaps := unseen[~subjects.missing].any(axis=0)).any():
            notes.append(f"Survival is missing at {listing(grid[gaps])}: {reason}.")
            if times is not None:
                warn(notes[-1])
    result = _presented(posterior, subjects, subjects.survival(grid), pd.Index(grid, name="Time"), early | late, draws)
    result.attrs = {"title": "Survival Probabilities", "note": " ".join(filter(None, notes))}
    return result


def rmst(posterior: Posterior, new: Any, horizon: Any, effects: str, draws: bool) -> pd.DataFrame:
    subjects, horizons = Subjects.of(posterior, new, effects, "rmst()"), _times(horizon, "horizon", False)
    labels, present = subjects.predictor.rows.labels, ~subjects.missing
    if not horizons.all():
        raise ModelError("The horizon must be later than 0.")
    if (early := present & (subjects.entry >= horizons.min())).any():
        raise ModelError(
            f"The horizon {horizons.min():g} is not after the entry of {at_rows(early, labels, subjects.entry)}, and "
            f"{_STARTS}. Use a later horizon."
        )
    if (short := present & (subjects.end < horizons.max())).any():
        raise ModelError(
            f"The horizon {horizons.max():g} is too late for {at_rows(short, labels, subjects.end)}: {_ENDS}. Use an "
            "earlier horizon, or a parametric family to extrapolate."
        )
    index, unseen = pd.Index(horizons, name="Horizon"), np.zeros((len(labels), len(horizons)), bool)
    result = _presented(posterior, subjects, subjects.restricted_mean(horizons), index, unseen, draws)
    note = f"{subjects.condition()} Time is counted from 0." if subjects.late.any() else ""
    result.attrs = {
        "title": "Restricted Mean Survival Times",
        "note": f"{note} {subjects.predictor.effects_note}".strip(),
    }
    return result


def _times(given: Any, name: str, signed: bool) -> Floats:
    times = np.atleast_1d(given)
    if times.ndim > 1 or not len(times) or times.dtype.kind not in "fiu" or not np.isfinite(times).all():
        raise ModelError(f"{name} takes a finite number or a list of them, not {given!r}.")
    if times.min() < 0 and not signed:
        raise ModelError(f"{name} cannot be negative, but has {times.min():g}.")
    return times.astype(float)


def _presented(
    posterior: Posterior, subjects: Subjects, curves: Curves, times: pd.Index, unseen: Bools, draws: bool
) -> pd.DataFrame:
    """The estimate table or the draws, left missing where `unseen`. A table holds one row's draws at a time."""
    labels, alpha = subjects.predictor.rows.labels.to_flat_index(), posterior.options.tables.alpha[0]
    index = pd.MultiIndex.from_product([labels, times], names=[labels.name or "Row", times.name])
    width = len(posterior.run.x) if draws else len(ESTIMATE_COLUMNS)
    require_room(len(index), width)
    cells = np.full((len(labels), len(times), width), np.nan)
    for row, values in curves:
        cells[row] = values.T if draws else bounded_estimates(values, alpha)
    cells[unseen] = np.nan
    if subjects.missing.any():
        warn(f"The result is missing for {at_rows(subjects.missing, labels)}: a predictor or the entry is missing.")
    flat = cells.reshape(len(index), width)
    return pd.DataFrame(flat.T, posterior.index, index, copy=False) if draws else estimate_table(flat, index, "")


def bounded_estimates(values: Floats, alpha: float) -> Floats:
    """The columns of an estimate table, for the columns of `values`, whose moments exist however skewed they are."""

    def summary(ordered: Floats) -> Floats:
        sd = ordered.std(axis=1, ddof=1) if len(values) > 1 else np.full(len(ordered), np.nan)
        return np.column_stack([ordered.mean(axis=1), sd, quantiles(ordered, [0.5]), intervals(ordered, alpha)])

    return of_sorted_columns(summary, values)


def of_sorted_columns(summary: Callable[[Floats], Floats], values: Floats) -> Floats:
    """`summary` takes a few columns of `values` at a time, as sorted rows, and gives a row for each."""

    def of_part(part: Floats) -> Floats:
        ordered = part.T.copy()
        ordered.sort(axis=1)
        return summary(ordered)

    return np.vstack(parallel_map(of_part, np.split(values, range(32, values.shape[1], 32), axis=1)))
