"""One clean form for every column: float64 with NaN for missing, or a Categorical."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesreg.errors import ModelError, listing
from bayesreg.io.flags import TICKS
from bayesreg.runtime.arrays import EXACT_INTEGERS, Bools, Floats

type Clean = Any
"""A column as `clean` gives it: a NumPy array, a Categorical, or pandas' array of dates or durations."""
type Columns = Mapping[str, Clean]
type Level = Any
"""One value of a factor, in whatever type its column has."""
type References = str | Mapping[str, Level] | None
"""The `ref` argument: "first", "last", or the reference level of each column."""

BLANK = ""
"""The level of blank text, where that is a value and not missing."""
DATE = re.compile(
    r"\s*(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3(\d\d){1,2}|\d\d?[- ]?[A-Za-z]{3}[- ]?(\d\d){1,2})([ T:]\d.*)?\s*"
)
_NUMBERS = {"integer", "floating", "mixed-integer-float", "integer-na", "decimal", "boolean", "empty"}


def clean(values: Any, blanks: bool | None = None, undecodable: str = "backslashreplace") -> Clean:
    """Numbers as float64, so that products cannot overflow, and text as levels.

    Booleans, dates and integers too long for a double stay as they are. `blanks` says whether blank text is a level or
    is missing. By default it is a level only in a flag, whose one other value is a tick such as "Y".
    """
    if isinstance(values, pd.Categorical):
        return values
    dtype = values.dtype if isinstance(values, np.ndarray | np.generic | pd.Series | pd.Index) else np.dtype(object)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        array = np.asarray(values)
        exact = dtype.kind in "fb" or dtype.itemsize < 8 or np.abs(array).max(initial=0) < EXACT_INTEGERS
        return array if dtype.kind == "b" or not exact else array.astype(np.float64, copy=False)
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.type is pd.CategoricalDtype.type:
        series = series.array.__arrow_array__().to_pandas()
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _clean_categories(series.array, blanks)
    kind = types.infer_dtype(series, skipna=True)
    if kind in _NUMBERS or (types.is_numeric_dtype(series.dtype) and kind != "complex"):
        return _clean_numbers(series, kind)
    if kind.startswith(("date", "time", "period", "complex")):
        return series.array
    try:
        codes, found = series.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise ModelError(f"Column {series.name} holds values that are neither numbers nor text: {error}.") from None
    words = _levels_of([as_text(value, undecodable) for value in np.asarray(found, object)], blanks)
    return _recoded(codes, words, sorted({word for word in words if word is not None}))


def _clean_numbers(series: pd.Series, kind: str) -> Clean:
    if kind == "boolean" and not series.hasnans:
        return series.to_numpy(bool)
    numbers = series.to_numpy(np.float64, na_value=np.nan)
    if kind == "floating" or not (np.abs(numbers) >= EXACT_INTEGERS).any():
        return numbers
    present = ~np.isnan(numbers)
    given = series[present].tolist()
    if np.isinf(numbers).any() or any(value != int(value) for value in given):
        return numbers
    whole = np.full(len(series), None)
    whole[present] = [int(value) for value in given]
    return whole.astype(np.int64) if present.all() and np.abs(numbers).max() < 2**63 else whole


def _clean_categories(values: pd.Categorical, blanks: bool | None) -> pd.Categorical:
    given = values.categories.tolist()
    levels = _levels_of(given, blanks)
    if levels == given:
        return values
    distinct = [level for level in dict.fromkeys(levels) if level is not None]
    return _recoded(values.codes, levels, distinct, bool(values.ordered))


def _levels_of(distinct: list[Level], blanks: bool | None) -> list[Level]:
    """The level of each distinct value, or None for one that is missing, as SAS's lone dot always is."""
    empty = {value: value.strip() for value in distinct if isinstance(value, str) and value.strip() in (BLANK, ".")}
    if not empty:
        return distinct
    if blanks is None:
        blanks = is_flag([value for value in distinct if value not in empty])
    replaced = {value: BLANK if blanks and rest == BLANK else None for value, rest in empty.items()}
    return [replaced.get(value, value) for value in distinct]


def _recoded(codes: np.ndarray, meant: list[Level], levels: list[Level], ordered: bool = False) -> pd.Categorical:
    """The Categorical in which each code has the level that it is `meant` as."""
    places = {level: j for j, level in enumerate(levels)}
    order = np.array([*(places.get(level, -1) for level in meant), -1], np.min_scalar_type(-len(places) - 1))
    return pd.Categorical.from_codes(order[codes], pd.Index(levels, dtype=object), ordered, validate=False)


def is_flag(levels: Sequence[Level]) -> bool:
    """Whether the only level is a tick, as in ADaM's flags, which are Y or blank."""
    return len(levels) == 1 and isinstance(levels[0], str) and folded(levels[0]) in TICKS


def as_text(value: object, undecodable: str = "backslashreplace") -> str:
    """Bytes that are not UTF-8 are escaped, so that different ones stay different."""
    return value.decode(errors=undecodable) if isinstance(value, bytes) else str(value)


def folded(text: str) -> str:
    """Text without its case, spaces, last full stop or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).split()).rstrip(".").casefold()


def is_text(values: pd.Series) -> bool:
    """Whether a column was given as text, and not as numbers or as deliberate categories."""
    return values.dtype.type is not pd.CategoricalDtype.type and values.dtype.kind in "OUST"


def at_rows(flagged: Bools, labels: Sequence[object] | pd.Index, values: Any = None) -> str:
    """For messages: "row 3", or "rows 3, 7 (values -1, 0.5)"."""
    where = np.flatnonzero(flagged)
    rows = listing([labels[i] for i in where[:5]]) + (f" and {len(where) - 5:,} more" if len(where) > 5 else "")
    plural = "s" if len(where) > 1 else ""
    shown = "" if values is None else f" (value{plural} {listing(np.asarray(values)[where[:5]].tolist())})"
    return f"row{plural} {rows}{shown}"


def as_numbers(values: Any, name: str, labels: pd.Index, finite: bool = True) -> Floats:
    """A column that must hold numbers."""
    values = clean(values)
    if isinstance(values, pd.Categorical):
        if not types.is_numeric_dtype(values.categories):
            raise ModelError(not_numbers(name, values.categories))
        values = np.asarray(values, float)
    if not isinstance(values, np.ndarray):
        raise ModelError(
            f"{name} holds dates, durations or other values with no numeric unit ({values.dtype}). Convert it, as "
            "in (date - start).dt.days."
        )
    numbers = values.astype(np.float64, copy=False)
    if finite and not np.isfinite(numbers).all():
        raise ModelError(
            f"{name} is infinite or undefined in {at_rows(~np.isfinite(numbers), labels, numbers)}. Correct those "
            "rows, or set them to missing."
        )
    return numbers


def not_numbers(name: str, levels: pd.Index) -> str:
    """In words, why levels of text are not numbers."""
    odd = levels[np.isnan(np.asarray(pd.to_numeric(levels.astype(str), errors="coerce"), float))]
    if len(odd):
        return (
            f"{name} must hold numbers, but has the text {listing(map(repr, odd), 5)}. Correct it, or set it missing."
        )
    return f"{name} holds numbers stored as text. Convert it with pd.to_numeric."


def refuse_rounded_ids(name: str, levels: Collection[Level]) -> None:
    """Levels that are very long floats are IDs which have lost their last digits, so some may have merged."""
    if any(isinstance(level, float) and EXACT_INTEGERS <= abs(level) < np.inf for level in levels):
        raise ModelError(
            f"{name} holds IDs above 2^53 as floats, which cannot keep them apart. Read the column as text or as "
            "integers, with dtype='Int64' if some are missing."
        )


def twin_levels(levels: Sequence[Level]) -> str:
    """In words, the levels that differ only in case, spaces, a last full stop or Unicode form. Empty if none do."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            alike.setdefault(folded(level), []).append(repr(level))
    return listing((" and ".join(twins) for twins in alike.values() if len(twins) > 1), 3)


def as_levels(values: Any) -> pd.Categorical:
    """A column as a factor with no unused levels. Whole numbers are labelled as integers."""
    values = clean(values)
    levels = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
    if not np.bincount(levels.codes + 1, minlength=len(levels.categories) + 1)[1:].all():
        levels = levels.remove_unused_categories()
    labels = levels.categories
    if labels.dtype.kind == "f" and ((labels == np.round(labels)) & (np.abs(labels) < EXACT_INTEGERS)).all():
        levels = levels.rename_categories(labels.astype(np.int64))
    return levels


def find_level(wanted: Level, levels: Sequence[Level]) -> int | None:
    """The position of a level, given as itself or as its text."""
    if np.ndim(wanted):
        raise ModelError(f"A level is one value, not {wanted!r}.")
    matches = [i for i, level in enumerate(levels) if level == wanted or str(level) == str(wanted)]
    return matches[0] if matches else None
