"""What the cells of a text file or a spreadsheet mean: numbers, dates, levels or missing values.

A column that has two readings stays text, and is listed in the frame's `attrs["ambiguous"]` with one of its values and
a message. It is refused only if a model uses it.
"""

import re
import string
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import ModelError
from bayesreg.io.flags import TICKS
from bayesreg.runtime.parallel import parallel_map

type Arrow = pa.Array | pa.ChunkedArray
type Doubt = tuple[str, str]
"""A value that has two readings, and the message that says so."""

_NEVER_LEVELS = ["", ".", "#N/A", "<NA>", "NaN", "nan", "NaT", "\\N", "._"]
_MAYBE_LEVELS = ["NA", "N/A", "n/a", "na", "NULL", "null"]
_SPECIAL_MISSING = [f".{letter}" for letter in string.ascii_letters]
_SPACERS = " '\u00a0\u202f\u2019"
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"^[+\-\x{{2212}}]?(((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?|[Ii]nf)$"
    for mark, other in _OTHER.items()
}
_DATE = (
    r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/.-]\d\d?[/.-]\d\d?"
    r"|\d\d?[ -]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]?\d{2,4})([ :T].*)?$"
)
_TOTAL = re.compile(r"(grand |overall )?(totals?|sum|mean|average)\s*(:|\(.*\))?", re.IGNORECASE)


class Sheet(NamedTuple):
    """Columns of text under a header, the header's line in the file, and the character that separated the cells."""

    names: Sequence[str]
    columns: Sequence[Arrow]
    line: int
    sep: str = ","


def advice(option: str, value: object) -> str:
    """How to give a reading option, in Python and on the command line."""
    return f"use bayesreg.read_data(path, {option}={value!r}), or --{option} {value!r} on the command line"


class _Column:
    """One column's cells, and every way in which they could be numbers."""

    def __init__(self, name: str, cells: Arrow, lines: np.ndarray, missing: list[str] | None) -> None:
        self.name, self.cells, self.lines, self.missing = name, cells, lines, missing
        self.text = _without(cells, _NEVER_LEVELS if missing is None else ["", ".", *missing])
        self.values = _without(self.text, _MAYBE_LEVELS + _SPECIAL_MISSING) if missing is None else self.text
        self.plain = _cast(self.values, pa.float64())
        self.marks = self._marks()
        """The decimal marks under which every value is a number."""

    def _marks(self) -> set[str]:
        marks = {mark for mark in _OTHER if (mark == "." and self.plain is not None) or self._all(_NUMBER[mark])}
        return set() if marks and self._are_codes() else marks

    def _are_codes(self) -> bool:
        """Whole numbers with leading zeros, or with more digits than a float holds, are identifiers."""
        if self._all(r"^\d+$") and self._has(r"^0\d"):
            return True
        return self._all(r"^-?\d+$") and self._has(r"\d{16}")

    def _all(self, pattern: str, cells: Arrow | None = None) -> bool:
        """The first cells are tried first, since they settle most columns."""
        cells = self.values if cells is None else cells
        return all(pc.all(pc.match_substring_regex(c, pattern), min_count=0).as_py() for c in (cells[:50], cells))

    def _has(self, pattern: str, cells: Arrow | None = None) -> bool:
        return bool(pc.any(pc.match_substring_regex(self.values if cells is None else cells, pattern)).as_py())

    def _doubt(self, pattern: str, question: str) -> Doubt:
        row = pc.index(pc.match_substring_regex(self.text, pattern), True).as_py()
        value = self.text[row].as_py()
        return value, f"{self.name} has {value!r} in line {self.lines[row]} of its file, {question}."

    def read(self, decimal: str | None, habits: set[str], sep: str) -> tuple[Arrow, Doubt | None]:
        """The values, and what is ambiguous in them. `habits` are the decimal marks that the file plainly uses."""
        if not self.marks:
            return self._not_numbers()
        marks = self.marks
        if len(marks) == 2 and not self._has("[.,]"):
            return self._numbers("."), None
        if decimal is not None:
            return (self._numbers(decimal) if decimal in marks else self.text), None
        if len(marks) == 2:  # Such as 1,234 or 1.234. A point groups thousands only in files with semicolons.
            marks = habits if self.plain is None or sep == ";" else habits | {"."}
        if marks == {"."} or (marks == {","} and sep != ","):
            return self._numbers(*marks), None
        question = f"which depends on the decimal mark. Name it, '.' or ',': {advice('decimal', ',')}"
        return self.text, self._doubt("[.,]", question)

    def _numbers(self, mark: str) -> Arrow:
        digits, numbers = self.values, self.plain
        if numbers is None or mark == ",":
            digits = pc.replace_substring_regex(digits, f"[{_OTHER[mark]}{_SPACERS}]", "")
            digits = pc.replace_substring(pc.replace_substring(digits, mark, "."), "\u2212", "-")
            numbers = digits.cast(pa.float64())
        if codes := [float(text) for text in self.missing or () if re.fullmatch(r"-?\d+(\.\d*)?", text)]:
            numbers = _without(numbers, codes)  # So that -99 also stands for -99.0.
        whole = not numbers.null_count and self._all(r"^[+-]?\d{1,15}$", digits)
        return numbers.cast(pa.int64()) if whole else numbers

    def _is_flag(self) -> bool:
        """As in ADaM, where a flag is Y or blank, and a blank means no."""
        if not self.text.null_count or len(filled := pc.unique(self.text).drop_null()) != 1:
            return False
        return filled[0].as_py().casefold() in TICKS and _without(self.cells, [""]).null_count == self.text.null_count

    def _not_numbers(self) -> tuple[Arrow, Doubt | None]:
        if self._is_flag():
            return self.cells, None
        known = self.text if self.missing is not None else _without(self.text, _MAYBE_LEVELS)
        if self._all("(?i)^(true|false)$", known):
            return pc.equal(pc.utf8_lower(known), "true"), None
        if self._all(r"^\d{4}-\d\d-\d\d", known) and (dates := _cast(known, pa.timestamp("us"))) is not None:
            return dates, None
        if self._all(f"(?i){_DATE}", known):
            return self.text, self._doubt(r"\d", "a date. Write dates as 2024-01-31, or convert it with pd.to_datetime")
        if self._all(r"^[-$(]*[\d.,]+[-)]?$", known) and self._has("[-)]$", known):
            return self.text, self._doubt(
                "[-)]$", "which may be a negative number. Write it with a minus sign in front"
            )
        rest = self.values[1:]
        if len(rest) - rest.null_count > 4 and self._all(_NUMBER["."], rest) and self._has(r"[^\d]", known[:1]):
            return self.text, self._doubt(".", "above numbers. Correct it, or if that line has units, delete the line")
        if known.null_count > self.text.null_count:
            question = f"which may be a level or a missing value. If it is missing, {advice('missing', 'NA')}"
            value, message = self._doubt(f"^({'|'.join(_MAYBE_LEVELS)})$", f"{question}; if it is a level, give ''")
            return self.text, (value, message.replace("'NA'", repr(value)))
        return self.text, None


def _tidy(cells: Arrow) -> Arrow:
    """Without outer spaces, and with accents in one form, so that levels which look the same are the same."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    distinct = pc.unique(cells)
    composed = pa.array([unicodedata.normalize("NFC", text) for text in distinct.to_pylist()])
    return composed.take(pc.index_in(cells, distinct))


def _without(cells: Arrow, values: list[str] | list[float]) -> Arrow:
    absent = pc.is_in(cells, pa.array(values))
    return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells


def _cast(cells: Arrow, kind: pa.DataType) -> Arrow | None:
    try:
        cells[:50].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def typed_frame(sheet: Sheet, decimal: str | None, missing: list[str] | None, check_total: bool) -> pd.DataFrame:
    """The table without its empty rows and nameless row numbers, with each column in its own type."""
    if decimal not in (None, *_OTHER):
        raise ModelError(f"decimal must be '.' or ',', not {decimal!r}.")
    trimmed = parallel_map(_tidy, sheet.columns)
    filled = [np.asarray(pc.binary_length(cells)) > 0 for cells in trimmed]
    keep = np.any(filled, axis=0)
    lines = sheet.line + 1 + np.flatnonzero(keep)
    named = []
    for j, (name, cells) in enumerate(zip(sheet.names, trimmed)):
        if name := unicodedata.normalize("NFC", name.strip()):
            named.append((name, cells if keep.all() else cells.filter(keep)))
        elif j and filled[j].any():
            row = int(filled[j].argmax())
            raise ModelError(
                f"line {sheet.line + 1 + row} has {cells[row].as_py()!r} in column {j + 1}, which has no name in the "
                f"header, line {sheet.line}. Name the column, or if another line is the header, {advice('header', 2)}."
            )
    columns = parallel_map(lambda pair: _Column(*pair, lines, missing), named)
    habits = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    read = parallel_map(lambda column: column.read(decimal, habits, sheet.sep), columns)
    frame = pd.DataFrame({j: values.to_pandas() for j, (values, _) in enumerate(read)}, copy=False)
    frame.columns = pd.Index([column.name for column in columns])
    for row in range(max(len(frame) - 4, 2), len(frame)) if check_total else ():  # Notes may follow the totals.
        if _is_total(frame, row):
            raise ModelError(
                f"line {lines[row]} looks like a row of totals. Delete it, or leave out the last rows: "
                f"{advice('footer', int(lines[-1] - lines[row] + 1))}. If it is data, give 0."
            )
    if ambiguous := {column.name: doubt for column, (_, doubt) in zip(columns, read) if doubt}:
        frame.attrs["ambiguous"] = ambiguous
    return frame


def _is_total(frame: pd.DataFrame, row: int) -> bool:
    """Whether the row alone is labelled as a total, or most numbers in it are the sums of the columns above."""
    sums = []
    for _, column in frame.items():
        value = column.iloc[row]
        if isinstance(value, str) and _TOTAL.fullmatch(value) and column.eq(value).sum() == 1:
            return True
        if column.dtype.kind in "if" and np.isfinite(value):
            above = column.to_numpy()[:row]
            largest = abs(value) > np.fmax.reduce(np.abs(above))
            above = above[np.isfinite(above) & (above != 0)] if largest else above[:0]
            sums.append(len(above) >= 5 and np.isclose(value, above.sum(), rtol=1e-5, atol=0))
    return sum(sums) > 0 and sum(sums) >= len(sums) / 2
