"""Means, quantiles and intervals of draws. Arrays here have a row per quantity and a column per draw."""

import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import pandas as pd

from bayesreg.errors import listing
from bayesreg.runtime.arrays import Floats
from bayesreg.thresholds import LEAST_DRAWS_FOR_TAILS, NO_MEAN_SHAPE, NO_SD_SHAPE

ESTIMATE_COLUMNS = ["Mean", "StdDev", "P50", "Lower", "Upper", "HPDLower", "HPDUpper"]


def quantiles(ordered: Floats, probabilities: Sequence[float]) -> Floats:
    """SAS's default percentiles (NumPy's `averaged_inverted_cdf`) from sorted rows, a column for each probability."""
    n = ordered.shape[1]
    position = np.round(n * np.asarray(probabilities), 9)
    below, above = (np.clip(k, 0, n - 1).astype(int) for k in (np.ceil(position) - 1, np.floor(position)))
    return np.where(np.isnan(ordered[:, -1:]), np.nan, ordered[:, below] / 2 + ordered[:, above] / 2)


def intervals(ordered: Floats, alpha: float) -> Floats:
    """Equal-tail limits, then HPD limits: the narrowest pair of order statistics floor((1 - alpha) n) apart."""
    n = ordered.shape[1]
    span = min(math.floor(round((1 - alpha) * n, 9)), n - 1)
    with np.errstate(invalid="ignore"):
        first = np.argmin(np.nan_to_num(ordered[:, span:] - ordered[:, : n - span], nan=np.inf), axis=1)
    hpd = np.take_along_axis(ordered, np.column_stack([first, first + span]), axis=1)
    return np.column_stack(
        [quantiles(ordered, [alpha / 2, 1 - alpha / 2]), np.where(np.isnan(ordered[:, -1:]), np.nan, hpd)]
    )


def apparent_tail_index(ordered: Floats) -> Floats:
    """1 or 2 where the draws' tail is plainly too heavy for a mean, or for an SD. Otherwise infinity.

    The tail's shape (1 over its index) must be large among the root-n farthest draws on a side, and stay so among the
    farthest fifth of those. Fewer draws need a larger shape.
    """
    rows, n = ordered.shape
    if n < LEAST_DRAWS_FOR_TAILS:
        return np.full(rows, np.inf)
    k, middle = min(n // 50, math.isqrt(n)), ordered[:, n // 2, None]
    with np.errstate(all="ignore"):
        logs = np.log([ordered[:, : -k - 2 : -1] - middle, middle - ordered[:, : k + 1]])
        shape = np.fmax.reduce(np.minimum(_tail_shape(logs, k, 1.0), _tail_shape(logs, k // 5, 1.6)))
    shape /= max(1.0, 0.8 + 2 / math.sqrt(k))
    return np.where(shape > NO_MEAN_SHAPE, 1.0, np.where(shape > NO_SD_SHAPE, 2.0, np.inf))


def _tail_shape(logs: Floats, k: int, allowance: float) -> Floats:
    """Hill's estimate from the k largest log distances. It mistakes a wide, light tail for a heavy one, so it is held
    to within sampling error of the moment estimate of Dekkers, Einmahl and de Haan, which does not."""
    excess = logs[..., :k] - logs[..., k, None]
    hill = excess.mean(axis=-1)
    moment = hill + 1 - 0.5 / (1 - hill**2 / (excess**2).mean(axis=-1))
    return np.asarray(np.minimum(allowance * hill, moment + 2.7 / math.sqrt(k)))


def moments(ordered: Floats, tail_index: Floats | float = np.inf) -> Floats:
    """Means and SDs, NaN where theory (`tail_index`) or the draws show them to be infinite."""
    index = np.minimum(tail_index, apparent_tail_index(ordered))
    with np.errstate(all="ignore"):
        mean = np.where(ordered[:, 0] == ordered[:, -1], ordered[:, 0], ordered.mean(axis=1))
        deviations = ordered - mean[:, None]
        both = np.column_stack([mean, np.sqrt(np.einsum("ij,ij->i", deviations, deviations) / (ordered.shape[1] - 1))])
    return np.where((index[:, None] > [1, 2]) & np.isfinite(both), both, np.nan)


def missing_moments_note(table: pd.DataFrame) -> str:
    if not len(heavy := table.index[table["StdDev"].isna()]):
        return ""
    return (
        f"A missing mean or SD ({listing(heavy)}) is infinite, undefined, or cannot be estimated from so heavy a "
        "tail. Use the median and the intervals."
    )


def estimate_rows(draws: Floats, alpha: float = 0.05, tail_index: Floats | float = np.inf) -> Floats:
    """The columns of an estimate table."""
    ordered = np.sort(draws, axis=1)
    return np.column_stack([moments(ordered, tail_index), quantiles(ordered, [0.5]), intervals(ordered, alpha)])


class Estimates(pd.DataFrame):
    """A DataFrame that prints every column, and its note. Anything computed from it is a plain DataFrame."""

    def __repr__(self) -> str:
        text = self.to_string(max_rows=60, min_rows=20, show_dimensions="truncate")
        return f"{text}\n{self.attrs.get('note', '')}".rstrip()

    def _repr_html_(self) -> str:
        return f"{pd.DataFrame(self)._repr_html_() or ''}<p>{escape(self.attrs.get('note', ''))}</p>"


def estimate_table(
    rows: Floats, index: pd.Index, title: str, median_first: bool = False, notes: Iterable[str] = ()
) -> pd.DataFrame:
    """`estimate_rows` with labels, and with those of the `notes` that are not empty. Ratios lead with the median."""
    table = pd.DataFrame(rows, index, ESTIMATE_COLUMNS)
    table = Estimates(table[[*ESTIMATE_COLUMNS[2:], *ESTIMATE_COLUMNS[:2]]] if median_first else table)
    heavy_tails = missing_moments_note(table[table["P50"].notna()])
    table.attrs = {"title": title, "note": " ".join(note for note in (*notes, heavy_tails) if note)}
    return table
