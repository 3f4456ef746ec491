"""A table's cells as text, the same for every kind of report."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_HEADINGS = {"StdErr": "Standard Error", "StdDev": "Standard Deviation", "HPDLower": "HPD Lower", "HPDUpper": "HPD Upper",
             "CorrTime": "Autocorrelation Time", "p": "Pr > |z|"}  # fmt: skip
_FIXED_TABLES = ("Posterior Correlation Matrix", "Posterior Autocorrelations", "Geweke Diagnostics")
MOST_MATRIX = 40


class Cells(NamedTuple):
    """The first `labels` columns are the index. `left` says which columns are text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int
    left: list[bool]
    note: str


def number(value: Any, fixed: bool = False) -> str:
    """Four decimals, or as many more as keep four digits; an exponent for the tiny and huge; a dot for missing."""
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if not isinstance(value, Real) or isinstance(value, Integral):
        return "." if value is None or value is pd.NA else str(value)
    x = float(value)
    if not math.isfinite(x):
        return "." if math.isnan(x) else "Infinity" if x > 0 else "-Infinity"
    if fixed or x == 0:
        return f"{x:.4f}"
    size = math.floor(math.log10(abs(x)))
    return f"{x:.{min(max(4, 3 - size), max(7 - size, 0))}f}" if -4 <= size < 15 else f"{x:.4e}"


def cells(name: str, table: pd.DataFrame) -> Cells:
    title, note = table.attrs.get("title", name), table.attrs.get("note", "")
    if table.shape[1] > MOST_MATRIX and table.shape[0] == table.shape[1]:
        return Cells(title, [], [], 0, [], f"Too large to print: see tables[{name!r}].")
    labels = table.index.nlevels
    fixed = title in _FIXED_TABLES
    header = [str(n or "") for n in table.index.names] + [_HEADINGS.get(str(c), str(c)) for c in table.columns]
    if list(table.columns) == list(table.index):
        header[labels:] = map(str, table.columns)
    index = [map(str, key if labels > 1 else [key]) for key in table.index]
    rows = [
        [*key, *(number(v, fixed) for v in row)] for key, row in zip(index, table.itertuples(index=False, name=None))
    ]
    left = [True] * labels + [not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    return Cells(title, [] if list(table.columns) == ["Value"] else header, rows, labels, left, note)
