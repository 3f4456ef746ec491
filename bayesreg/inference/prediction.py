"""`predict`: the linear predictor, the mean or a new response, for each row or summed over rows."""

import math
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from ..analysis import Posterior
from ..arrays import Floats, Ints
from ..design.columns import as_levels, as_numbers, at_rows, clean
from ..design.spec import select
from ..errors import ModelError, listing, warn
from ..io.tables import as_frame
from ..posterior.estimates import estimate_rows, estimate_table
from .estimable import require_estimable
from .predictor import Predictor

MOST_COPIES = 2_000_000
"""The most observations that frequencies may stand for, when each needs a simulated response of its own."""
_TITLES = {"mean": "Predicted Means", "link": "Linear Predictors", "response": "Predicted Responses"}


def predict(posterior: Posterior, new: Any, kind: str, total: Any, effects: str, draws: bool) -> pd.DataFrame:
    frame = None if new is None else as_frame(new)
    predictor = Predictor.of(posterior, frame, kind, effects)
    model, labels = predictor.model, predictor.rows.labels
    if frame is not None:
        require_estimable(model, predictor.rows)
    linear = model.tail_indices(posterior.prior) if model.least_squares else {}
    tail_index = min((linear.get(name, math.inf) for name in model.coefficients), default=math.inf)
    if total is not False and total is not None:
        if frame is None and isinstance(total, str) and total not in model.design.frame:
            raise ModelError(f"Unknown column {total!r}: the fit kept only those that it used. Pass the data as new=.")
        codes, labels = _sets(total, model.design.frame if frame is None else frame)
        require_room(len(labels), len(predictor.x))
        values = totals(predictor, codes)
        return presented(posterior, values, labels, f"Totals of {_TITLES[kind]}", draws, tail_index=tail_index)
    if draws:
        require_room(predictor.size, len(predictor.x))
        values = np.empty((predictor.size, len(predictor.x)))
        list(predictor.map(lambda block, part: np.copyto(values[part], block.T)))
        return presented(posterior, values, labels, _TITLES[kind], True)
    distinct, which = predictor.distinct()
    alpha = posterior.options.tables.alpha[0]
    blocks = distinct.map(lambda block, _: estimate_rows(np.ascontiguousarray(block.T), alpha, tail_index))
    table = estimate_table(np.vstack(list(blocks))[which], labels, _TITLES[kind])
    _warn_of_gaps(labels[table["P50"].isna().to_numpy()])
    return table


def presented(
    posterior: Posterior,
    values: Floats,
    labels: pd.Index,
    title: str,
    draws: bool,
    median_first: bool = False,
    tail_index: float = math.inf,
) -> pd.DataFrame:
    """The estimate table of quantities that have a row of `values` each, or else their draws."""
    _warn_of_gaps(labels[np.isnan(values).any(axis=1)])
    if draws:
        return pd.DataFrame(values.T, posterior.index, labels, copy=False)
    rows = estimate_rows(values, posterior.options.tables.alpha[0], tail_index)
    return estimate_table(rows, labels, title, median_first)


def totals(predictor: Predictor, codes: Ints) -> Floats:
    """Sums within each draw. A frequency repeats its row, and each copy has a new response of its own."""
    freq = frequencies(predictor)
    if predictor.kind != "response" or (freq == 1).all() or predictor.model.design.spec.extra:
        return predictor.sums(codes, freq)
    index = copies(freq)
    sums = predictor.on(index).sums(codes[index], np.ones(len(index)))
    return np.pad(sums, ((0, int(codes.max()) + 1 - len(sums)), (0, 0)))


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


def _sets(total: Any, frame: pd.DataFrame) -> tuple[Ints, pd.Index]:
    """Which sum each row belongs to, and the sums' labels."""
    if total is True or total is np.True_:
        return np.zeros(len(frame), np.int64), pd.Index(["Total"])
    if not isinstance(total, str):
        raise ModelError(f"total= takes True or the name of a column, not a {type(total).__name__}.")
    factor = as_levels(clean(select(frame, [total])[total]))
    if (missing := factor.codes < 0).any():
        raise ModelError(f"{total} (total=) is missing in {at_rows(missing, frame.index)}.")
    return factor.codes.astype(np.int64), pd.Index(factor.categories, name=total)


def _warn_of_gaps(labels: pd.Index) -> None:
    if len(labels):
        warn(
            f"The result is missing for {listing(labels)}: in some draws the link gives no mean that the family "
            "allows there. Stay within the range of the data, or use a link without limits, such as log or logit."
        )
