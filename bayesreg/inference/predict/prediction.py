"""`predict`: the linear predictor, the mean or a new response, for each row or summed over rows."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import as_levels, as_numbers, at_rows, clean
from bayesreg.errors import ModelError, listing, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.predictor import Predictor, in_blocks, predicting
from bayesreg.inference.predict.response_scale import require_additive, scale_note
from bayesreg.io.tables import as_frame, select
from bayesreg.posterior.estimates import estimate_rows, estimate_table
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Bools, Floats, Ints

MOST_COPIES = 2_000_000
"""The most observations that frequencies may stand for, when each needs a simulated response of its own."""
_TITLES = {"mean": "Predicted Means", "link": "Linear Predictors", "response": "Predicted Responses"}


def predict(
    posterior: Posterior, new: Any, kind: str, total: Any, effects: str, draws: bool, seed: int | None = None
) -> pd.DataFrame:
    frame = None if new is None else as_frame(new)
    predictor = Predictor.of(posterior, frame, kind, effects, seed)
    model, title = predictor.model, _TITLES[kind]
    if frame is not None:
        model.require_estimable(predictor.rows)
    tail_index = predicting(posterior.model).predictor_tail_index(posterior.prior)
    alpha, notes = posterior.options.tables.alpha[0], [scale_note(model), predictor.effects_note]

    def estimates(values: Floats) -> Floats:
        blocks = in_blocks(lambda part: estimate_rows(values[part], alpha, tail_index), *values.shape)
        return np.vstack(list(blocks))

    by_row = total is False or total is None
    if by_row:
        labels, missing = predictor.rows.labels, predictor.rows.missing
    else:
        codes, labels = total_codes(total, predictor, frame)
        if kind != "link":
            require_additive(model)
        missing, title = includes_missing(predictor, codes), f"Totals of {title}"
        if _counts_events(predictor):
            notes.append(f"A total is of expected events: each probability times {model.design.left.parts['trials']}.")
    if draws:
        require_room(len(labels), len(predictor.x))
        values = _row_draws(predictor) if by_row else np.vstack(list(totals(predictor, codes, len(labels))))
        return presented(posterior, values, labels, title, True, missing=missing, reason=predictor.missing_note)
    if by_row:
        distinct, which = predictor.distinct()
        blocks = distinct.map(lambda block, _: estimate_rows(np.ascontiguousarray(block.T), alpha, tail_index))
        rows = np.vstack(list(blocks))[which]
    else:
        rows = np.vstack(list(map(estimates, totals(predictor, codes, len(labels)))))
    notes += _warn_of_gaps(labels, np.isnan(rows).all(axis=1), missing, predictor.missing_note)
    return estimate_table(rows, labels, title, notes=notes)


def presented(
    posterior: Posterior,
    values: Floats,
    labels: pd.Index,
    title: str,
    draws: bool,
    median_first: bool = False,
    tail_index: float = math.inf,
    *,
    notes: Iterable[str] = (),
    missing: Bools | None = None,
    reason: str = "",
) -> pd.DataFrame:
    """The estimate table of quantities that have a row of `values` each, or else their draws.

    Those that are `missing` are so for the given `reason`.
    """
    missing = np.zeros(len(labels), bool) if missing is None else missing
    gaps = _warn_of_gaps(labels, np.isnan(values).any(axis=1), missing, reason)
    if draws:
        return pd.DataFrame(values.T, posterior.index, labels, copy=False)
    rows = estimate_rows(values, posterior.options.tables.alpha[0], tail_index)
    return estimate_table(rows, labels, title, median_first, [*notes, *gaps])


def _row_draws(predictor: Predictor) -> Floats:
    values = np.empty((predictor.size, len(predictor.x)))
    list(predictor.map(lambda block, part: np.copyto(values[part], block.T)))
    return values


def totals(predictor: Predictor, codes: Ints, count: int) -> Iterator[Floats]:
    """Sums within each draw. A frequency repeats its row, and each copy has a new response of its own."""
    design, freq = predictor.model.design, frequencies(predictor)
    if _counts_events(predictor):
        return predictor.sums(codes, freq * design.exposure(predictor.rows, "trials"), count)
    if predictor.kind != "response" or (freq == 1).all() or design.spec.extra:
        return predictor.sums(codes, freq, count)
    index = copies(freq)
    return predictor.on(index).sums(codes[index], np.ones(len(index)), count)


def _counts_events(predictor: Predictor) -> bool:
    return predictor.kind == "mean" and predictor.model.design.left.kind == "ratio"


def includes_missing(predictor: Predictor, codes: Ints) -> Bools:
    """The totals that count a row which lacks a predictor."""
    return np.bincount(codes, predictor.rows.missing & (frequencies(predictor) > 0)) > 0


def frequencies(predictor: Predictor) -> Floats:
    """How many observations each row stands for: one, unless it has the fit's frequency column."""
    name, rows = predictor.model.design.spec.freq, predictor.rows
    if name is None or name not in rows.columns:
        return np.ones(predictor.size)
    freq = as_numbers(rows.columns[name], name, rows.labels)
    if (bad := (freq < 0) | (freq != np.round(freq))).any():
        raise ModelError(f"The frequency {name} is not a count in {at_rows(bad, rows.labels, freq)}.")
    return freq


def copies(freq: Floats) -> Ints:
    """Each row's position, as often as its frequency."""
    if not 0 < freq.sum() <= max(MOST_COPIES, len(freq)):
        raise ModelError(
            f"The frequencies stand for {freq.sum():,.0f} observations. Responses can be simulated for 1 to "
            f"{MOST_COPIES:,}. Work with means, or fit counts such as events/trials."
        )
    return np.repeat(np.arange(len(freq)), freq.astype(np.int64))


def require_room(rows: int, draws: int) -> None:
    limits.require_memory(rows * draws, f"{draws:,} draws of {rows:,} quantities", "Ask for fewer, or for their table.")


def total_codes(total: Any, predictor: Predictor, frame: pd.DataFrame | None) -> tuple[Ints, pd.Index]:
    """Which sum each row belongs to, and the sums' labels. `frame` has the rows, unless they are the fitted ones."""
    if frame is None:
        frame = predictor.model.design.frame
        if isinstance(total, str) and total not in frame:
            raise ModelError(f"Unknown column {total!r}: the fit kept only those that it used. Pass the data as new=.")
    if total is True or total is np.True_:
        return np.zeros(len(frame), np.int64), pd.Index(["Total"])
    if not isinstance(total, str):
        raise ModelError(f"total= takes True or the name of a column, not a {type(total).__name__}.")
    factor = as_levels(clean(select(frame, [total])[total]))
    if (missing := factor.codes < 0).any():
        raise ModelError(f"{total} (total=) is missing in {at_rows(missing, frame.index)}.")
    return factor.codes.astype(np.int64), pd.Index(factor.categories, name=total)


def _warn_of_gaps(labels: pd.Index, gaps: Bools, missing: Bools, reason: str) -> list[str]:
    """Say why results are missing: for the given `reason`, or else because of the link."""
    no_mean = (
        "in some draws the link gives no mean that the family allows there, as beyond the range of the data or in a "
        "new group. Use a link without limits, such as log or logit"
    )
    causes = ((missing, reason), (gaps & ~missing, no_mean))
    messages = [f"The result is missing for {listing(labels[which])}: {why}." for which, why in causes if which.any()]
    for message in messages:
        warn(message)
    return messages
