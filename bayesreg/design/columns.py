"""One clean form for every column: float64 with NaN for missing, or a Categorical."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from .. import limits
from ..arrays import Bools, Floats
from ..errors import ModelError, listing

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_NUMBER = re.compile(r"[\s<>=$\u20ac\u00a3(+\-\u2212]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[\s%$\u20ac\u00a3)]*")
_DATE = re.compile(
    r"\s*(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3(\d\d){1,2}|\d\d?[- ]?[A-Za-z]{3}[- ]?(\d\d){1,2})([ T:]\d.*)?\s*"
)


def clean(values: Any) -> Any:
    """Numbers as float64, so that products cannot overflow, and text as levels. Booleans and dates stay as they are."""
    dtype = values.dtype if hasattr(values, "dtype") else np.dtype(object)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        array = np.asarray(values)
        exact = dtype.kind in "fb" or dtype.itemsize < 8 or np.abs(array).max(initial=0) < 2**53
        return array if dtype.kind == "b" or not exact else array.astype(np.float64, copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        return _without_blanks(getattr(values, "array", values))
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.type is pd.CategoricalDtype.type:
        return _without_blanks(series.array.__arrow_array__().to_pandas().array)
    kind = types.infer_dtype(series, skipna=True)
    if kind in _NUMBERS or (types.is_numeric_dtype(series.dtype) and kind != "complex"):
        if not series.hasnans and (kind == "boolean" or (kind == "integer" and series.abs().max() < 2**63)):
            return clean(series.to_numpy(bool if kind == "boolean" else np.int64))
        return series.to_numpy(np.float64, na_value=np.nan)
    if kind.startswith(("date", "time", "period", "complex")):
        return series.array
    try:
        codes, found = series.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise ModelError(f"Column {series.name} holds values that are neither numbers nor text: {error}.") from None
    words = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in np.asarray(found, object)]
    places = {word: j for j, word in enumerate(sorted({word for word in words if not _is_blank(word)}))}
    order = np.array([*(places.get(word, -1) for word in words), -1], np.min_scalar_type(-len(places) - 1))
    return pd.Categorical.from_codes(order[codes], pd.Index(list(places), dtype=object), validate=False)


def _is_blank(level: Any) -> bool:
    """Text that is empty, or only SAS's dot, is a missing value."""
    return isinstance(level, str) and level.strip() in ("", ".")


def _without_blanks(values: pd.Categorical) -> pd.Categorical:
    blank = [level for level in values.categories.tolist() if _is_blank(level)]
    return values.remove_categories(blank) if blank else values


def is_text(values: Any) -> bool:
    """Whether a column was given as text, and not as numbers or as deliberate categories."""
    return values.dtype.type is not pd.CategoricalDtype.type and values.dtype.kind in "OUST"


def at_rows(flagged: Bools, labels: Sequence[Any] | pd.Index, values: Any = None) -> str:
    """For messages: "row 3", or "rows 3, 7 (values -1, 0.5)"."""
    where = np.flatnonzero(flagged)
    rows = listing([labels[i] for i in where[:5]]) + (f" and {len(where) - 5:,} more" if len(where) > 5 else "")
    plural = "s" * (len(where) > 1)
    shown = "" if values is None else f" (value{plural} {listing(np.asarray(values)[where[:5]].tolist())})"
    return f"row{plural} {rows}{shown}"


def as_numbers(values: Any, name: str, labels: pd.Index, finite: bool = True) -> Floats:
    """A column that must hold numbers."""
    values = clean(values)
    if isinstance(values, pd.Categorical):
        if not types.is_numeric_dtype(values.categories):
            raise ModelError(_not_numbers(name, values))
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


def _not_numbers(name: str, values: pd.Categorical) -> str:
    odd = values.categories[np.isnan(np.asarray(pd.to_numeric(values.categories.astype(str), errors="coerce"), float))]
    if len(odd):
        return (
            f"{name} must hold numbers, but has the text {listing(map(repr, odd), 5)}. Correct it, or set it missing."
        )
    return f"{name} holds numbers stored as text. Convert it with pd.to_numeric."


def refuse_disguised_text(name: str, values: pd.Categorical) -> None:
    """Text that is mostly numbers or dates is a column gone wrong more often than it is a factor."""
    levels = values.categories[: 2 * limits.COEFFICIENTS].tolist()
    counts = np.bincount(values.codes, minlength=len(values.categories))[: len(levels)]

    def mostly(pattern: re.Pattern[str]) -> bool:
        found = np.array([pattern.fullmatch(level) is not None for level in levels])
        return bool(found.any() and (counts[found].sum() > 0.5 * counts.sum() or found.mean() > 0.75))

    remedy = f"If it is meant as a factor, write C({name}), and if it is an ID, (1 | {name})."
    if mostly(_NUMBER) and not all(level.strip()[0] in "<>" for level in levels):  # "<65" and ">=65" are a factor.
        raise ModelError(f"{_not_numbers(name, values)} {remedy}")
    if mostly(_DATE):
        raise ModelError(
            f"{name} holds dates stored as text. Convert it, as in (pd.to_datetime({name}) - start).dt.days. {remedy}"
        )


def twin_levels(levels: Sequence[Any]) -> str:
    """In words, the levels that differ only in case, spaces, a last full stop or Unicode form. Empty if none do."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            key = "".join(unicodedata.normalize("NFKC", level).split()).rstrip(".").casefold()
            alike.setdefault(key, []).append(repr(level))
    return listing((" and ".join(twins) for twins in alike.values() if len(twins) > 1), 3)


def as_levels(values: Any) -> pd.Categorical:
    """A column as a factor with no unused levels. Whole numbers are labelled as integers."""
    values = clean(values)
    levels = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
    if not np.bincount(levels.codes + 1, minlength=len(levels.categories) + 1)[1:].all():
        levels = levels.remove_unused_categories()
    labels = levels.categories
    if labels.dtype.kind == "f" and (labels == np.round(labels)).all() and np.abs(labels).max() < 2**53:
        levels = levels.rename_categories(labels.astype(np.int64))
    return levels


def find_level(wanted: Any, levels: Sequence[Any]) -> int | None:
    """The position of a level, given as itself or as its text."""
    if np.ndim(wanted):
        raise ModelError(f"A level is one value, not {wanted!r}.")
    matches = [i for i, level in enumerate(levels) if level == wanted or str(level) == str(wanted)]
    return matches[0] if matches else None
