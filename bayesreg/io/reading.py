"""Data files. A library reads each format; this finds the table among titles and totals."""

import csv
import io
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import python_calamine as calamine
lazy from pyarrow import csv as arrow_csv
lazy from pyarrow import parquet

from bayesreg.errors import ModelError, listing, unknown
from bayesreg.io.arrow import from_arrow
from bayesreg.io.cells import Sheet, advice, typed_frame
from bayesreg.io.inputs import identify
from bayesreg.io.quoting import unquoted
from bayesreg.io.statistical import read_data_set
from bayesreg.runtime.arguments import whole_number

_OPTIONS = {
    "text": {"sep", "encoding", "header", "footer", "decimal", "missing"},
    "workbook": {"sheet", "header", "footer", "decimal", "missing"},
    "data set": {"encoding", "missing"},
    "parquet": set(),
}
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".gz"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), "workbook"),
    **dict.fromkeys((".sas7bdat", ".xpt", ".dta", ".sav", ".zsav"), "data set"),
    ".parquet": "parquet",
}
_TOP = 200
"""How many rows are looked at for the separator and the header."""


def read_data(
    path: str | os.PathLike[str] | BinaryIO,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    footer: int | None = None,
    missing: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file as `fit` does. Options settle what it leaves open.

    Parameters
    ----------
    path
        A file's path, or a binary stream of delimited text, such as `sys.stdin.buffer`.
    sep, decimal, encoding
        The character between cells, the decimal mark ("." or ","), and the encoding if it is not UTF-8.
    sheet
        The name of a workbook's sheet.
    header, footer
        The line that has the column names, counting from 1, and how many lines at the end are not data.
    missing
        The only texts that mean a missing value, beside an empty cell and ".".
    """
    if not isinstance(path, str | os.PathLike | io.IOBase) or isinstance(path, io.TextIOBase):
        raise ModelError(f"read_data takes a file's path or a binary stream, not a {type(path).__name__}.")
    file = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    name = file if isinstance(file, Path) else "the piped input"
    options = dict(sep=sep, decimal=decimal, encoding=encoding, sheet=sheet, header=header, footer=footer)
    given = {option for option, value in (options | {"missing": missing}).items() if value is not None}
    header = None if header is None else whole_number(header, "header", 1)
    footer = None if footer is None else whole_number(footer, "footer", 0)
    markers = None if missing is None else [str(text) for text in ([missing] if np.isscalar(missing) else missing)]
    try:
        kind = _kind(file) if isinstance(file, Path) else "text"
        if unused := sorted(given - _OPTIONS[kind]):
            raise ModelError(f"{listing(unused)} does not apply to this kind of file.")
        if kind == "text" or not isinstance(file, Path):
            frame = typed_frame(_text(file, sep, encoding, header, footer), decimal, markers, footer != 0)
            if {"Iteration", "Chain"} <= set(frame.columns):  # Draws, as `outpost` writes them.
                frame = unquoted(frame)
        elif kind == "workbook":
            frame = typed_frame(_workbook(file, sheet, header, footer), decimal, markers, footer != 0)
        elif kind == "parquet":
            frame = from_arrow(parquet.read_table(file))
        else:
            frame = read_data_set(file, encoding, markers)
    except UnicodeError as error:
        remedy = f"Save it as UTF-8, or name its encoding, such as cp1252 or utf-16: {advice('encoding', 'cp1252')}."
        raise ModelError(f"Cannot read {name}: it is not {encoding or 'UTF-8'} text ({error}). {remedy}") from error
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise ModelError(f"Cannot read {name}: {error}") from error
    frame.attrs |= {"source": file.name, "inputs": identify(file)} if isinstance(file, Path) else {"source": name}
    return frame


def _kind(file: Path) -> str:
    if not file.is_file():
        raise ModelError("it is a folder." if file.is_dir() else "there is no such file.")
    if file.suffix.lower() not in _FORMATS:
        raise ModelError(f"its name must end in one of {listing(_FORMATS, 20)}.")
    return _FORMATS[file.suffix.lower()]


def _text(
    file: Path | BinaryIO, sep: str | None, encoding: str | None, header: int | None, footer: int | None
) -> Sheet:
    source = file if isinstance(file, Path) else pa.py_buffer(file.read())
    with io.TextIOWrapper(pa.input_stream(source), encoding=encoding or "utf-8-sig") as stream:
        text = stream.read().rstrip("\n")
    if "\0" in text:
        raise UnicodeError("it has zero bytes")
    if sep in (r"\t", "tab"):  # A shell passes the backslash on.
        sep = "\t"
    if sep is not None and len(sep) != 1:
        raise ModelError(f"sep must be one character, not {sep!r}.")
    text = text.rsplit("\n", footer or 0)[0]
    lines = [line + "\n" for line in text.split("\n", _TOP + (header or 0))[: _TOP + (header or 0)]]
    sep = sep or max("\t;|,", key=lambda sep: _evenness(lines[(header or 1) - 1 :], sep))
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    top = dict((reader.line_num, row) for row in reader)
    line = _header_line(top, header)
    start = sum(map(len, lines[:line]))
    body = text[start:].encode() + b"\n"
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(sep, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    keys = [str(j) for j in range(len(top[line]))]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=1 << 24),
            arrow_csv.ParseOptions(
                delimiter=sep, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise ModelError(
            f"line {line + row.number} does not have the {len(keys)} cells of the header in line {line}, but "
            f"{row.actual_columns}: {row.text[:60]!r}. Correct it, putting any cell that holds {sep!r} in quotes. For "
            f"notes under the table, give their number of lines: {advice('footer', 1)}."
        ) from None
    if table.num_rows < body.count(b"\n"):
        _check_quotes(text[start:], sep, line)
    return Sheet(top[line], table.columns, line, sep)


def _evenness(lines: list[str], sep: str) -> tuple[int, bool]:
    """How many lines a separator cuts into one number of cells. If none cuts any, the comma wins."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=sep) if len(row) > 1)
    return max(widths.values(), default=0), not widths and sep == ","


def _check_quotes(body: str, sep: str, line: int) -> None:
    """Arrow lets a quotation mark that is never closed swallow the rows after it."""
    reader, done = csv.reader(io.StringIO(body), delimiter=sep, strict=True), 0
    try:
        for _ in reader:
            done = reader.line_num
    except csv.Error:
        raise ModelError(f"a quotation mark in line {line + done + 1} is not closed at the end of its cell.") from None


def _header_line(rows: Mapping[int, Sequence[str]], header: int | None) -> int:
    """The first line that is filled like the rows of the table, and not like a title."""
    filled = {line: [j for j, cell in enumerate(row) if cell.strip()] for line, row in rows.items()}
    if header is not None:
        if not filled.get(header):
            raise ModelError(f"line {header} is empty, so it cannot be the header.")
        return header
    counts = Counter(len(columns) for columns in filled.values() if columns)
    if not counts:
        raise ModelError("it is empty.")
    usual = max(counts, key=lambda count: (count > 1, counts[count], count))
    left = min(columns[0] for columns in filled.values() if columns)
    line = next(n for n, c in filled.items() if c and (usual == 1 or (2 * len(c) >= usual and c != [left])))
    if all(_is_number(rows[line][j]) for j in filled[line]):
        raise ModelError(
            f"line {line} has numbers where the column names should be: {listing(rows[line], 5)}. Add a line of names, "
            f"or say which it is: {advice('header', 1)}. For one column with decimal commas, {advice('sep', ';')}."
        )
    return line


def _is_number(text: str) -> bool:
    return text.strip().strip("+-").replace(".", "").replace(",", "").isdigit()


def _workbook(file: Path, name: str | None, header: int | None, footer: int | None) -> Sheet:
    with calamine.load_workbook(file) as book:
        visible = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        sheets = [book.get_sheet_by_name(title, load_merged_cells=True) for title in ([name] if name else visible)]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ModelError("it is empty.")
    sheets = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets  # The rest are notes.
    if len(sheets) > 1:
        names = [sheet.name for sheet in sheets]
        raise ModelError(f"it has the sheets {listing(map(repr, names))}. Choose one: {advice('sheet', names[0])}.")
    values = sheets[0].to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[_cell_text(value) for value in row] for row in values]
    while rows and not any(rows[-1]):
        rows.pop()
    line = _header_line(dict(enumerate(rows[: _TOP + (header or 0)], 1)), header)
    for (top, left), (bottom, right) in sheets[0].merged_cell_ranges:  # The value stands for every cell that it covers.
        for i, j in itertools.product(
            range(top, min(bottom + 1, len(rows))), range(left, min(right + 1, len(rows[0])))
        ):
            rows[i][j] = rows[top][left]
    body = rows[line : max(len(rows) - (footer or 0), 0)]
    named = [j for j, cell in enumerate(rows[line - 1]) if cell.strip()]
    return Sheet(
        [rows[line - 1][j] for j in named], [pa.array([row[j] for row in body], pa.string()) for j in named], line
    )


def _cell_text(value: object) -> str:
    """A float's text gives the same float back. An error such as #DIV/0! stays visible."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value.value if isinstance(value, calamine.CellError) else value)
