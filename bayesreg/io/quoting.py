"""An apostrophe before text that a spreadsheet would run as a formula, in CSV files of draws."""

import re
from collections.abc import Callable

import pandas as pd

_FORMULA = re.compile(r"'*[\s=+\-@]")
"""Text that only looks quoted already gets one more apostrophe, so that reading can undo every change."""


def quoted(frame: pd.DataFrame) -> pd.DataFrame:
    return _each_text(frame, lambda text: f"'{text}" if _FORMULA.match(text) else text)


def unquoted(frame: pd.DataFrame) -> pd.DataFrame:
    return _each_text(frame, lambda text: text.removeprefix("'") if _FORMULA.match(text) else text)


def _each_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """The frame with its column names and its cells of text changed."""

    def changed(value: object) -> object:
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")
        return change(value) if isinstance(value, str) else value

    frame = frame.rename(columns=changed)
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            frame.isetitem(j, column.map({value: changed(value) for value in column.dropna().unique()}).array)
    return frame
