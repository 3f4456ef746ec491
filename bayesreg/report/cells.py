"""A table's cells as text, the same for every kind of report."""

import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

_HEADINGS = {
    "StdErr": "Standard Error", "StdDev": "Standard Deviation", "HPDLower": "HPD Lower", "HPDUpper": "HPD Upper",
    "CorrTime": "Autocorrelation Time", "BulkESS": "Bulk ESS", "TailESS": "Tail ESS", "Rhat": "R-hat",
    "BurnIn": "Burn-In", "HalfWidth": "Half-Width", "RelativeHalfWidth": "Relative Half-Width",
    "Dependence": "Dependence Factor",
}  # fmt: skip
_DECIMALS = {"ESS": 1, "BulkESS": 1, "TailESS": 1, "z": 4, "Efficiency": 4, "CorrTime": 4}
_FIXED_TABLES = ("Posterior Correlation Matrix", "Posterior Autocorrelations")
MOST_MATRIX, MOST_ROWS = 40, 2500


class Cells(NamedTuple):
    """The first `labels` columns are the index. `left` says which columns are text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int
    left: list[bool]
    note: str


def number(value: object, decimals: int | None = None) -> str:
    """Four decimals, or as many more as keep four digits; an exponent for the tiny and huge; a dot for missing."""
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if not isinstance(value, float | np.floating):
        return "." if value is None or value is pd.NA else str(value)
    if not math.isfinite(value):
        return "." if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if decimals is not None or value == 0:
        return f"{float(value):z.{decimals or 4}f}"
    size = math.floor(math.log10(abs(float(value))))
    return f"{value:.{min(max(4, 3 - size), max(7 - size, 0))}f}" if -4 <= size < 15 else f"{value:.4e}"


def _column(name: str, values: list[object], decimals: int | None) -> list[str]:
    if name == "Alpha":
        return [f"{value:g}" if isinstance(value, float) else number(value) for value in values]
    if name == "p":
        return ["<.0001" if isinstance(value, float) and 0 <= value < 1e-4 else number(value, 4) for value in values]
    return [number(value, _DECIMALS.get(name, decimals)) for value in values]


def _heading(name: str, table: pd.DataFrame) -> str:
    if re.fullmatch(r"P[\d.]+", name) and "Mean" in table:
        return f"{name[1:]}%"
    return "Pr > |z|" if name == "p" and "z" in table else _HEADINGS.get(name, name)


def cells(name: str, table: pd.DataFrame) -> Cells:
    title, note = table.attrs.get("title", name), table.attrs.get("note", "")
    matrix = list(table.columns) == list(table.index[: table.shape[1] + 1])
    if matrix and len(table) > MOST_MATRIX:
        return Cells(title, [], [], 0, [], f"Too large to print: see tables[{name!r}].")
    if len(table) > MOST_ROWS:
        note = f"{note} The first {MOST_ROWS:,} of {len(table):,} rows: see tables[{name!r}].".strip()
        table = table.iloc[:MOST_ROWS]
    labels, names = table.index.nlevels, list(map(str, table.columns))
    header = ["" if level is None else str(level) for level in table.index.names]
    header += names if matrix else [_heading(name, table) for name in names]
    decimals = 4 if title in _FIXED_TABLES else None
    columns = [list(map(str, table.index.get_level_values(level))) for level in range(labels)]
    columns += [_column("" if matrix else str(name), values.tolist(), decimals) for name, values in table.items()]
    left = [True] * labels + [not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    return Cells(title, [] if names == ["Value"] else header, list(map(list, zip(*columns))), labels, left, note)


def aligned(table: Cells, space: str = " ", point: str = " ") -> list[list[str]]:
    """The rows, with numbers padded on the right so that a column's decimal points line up."""
    columns = [list(column) for column in zip(*table.rows)]
    for column, left in zip(columns, table.left):
        if not left:
            tails = [len(text) - text.index(".") if "." in text else 0 for text in column]
            most = max(tails)
            for i, tail in enumerate(tails):
                column[i] += space * (most - tail) if tail or not most else point + space * (most - 1)
    return list(map(list, zip(*columns)))
