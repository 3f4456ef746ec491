"""The report's tables as an Excel workbook. Text is always stored as text, never as a formula."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from bayesreg.errors import ModelError
from bayesreg.io.output import FilePath, atomic, check_writable
from bayesreg.model.design_tables import value_table
from bayesreg.report.cells import number
from bayesreg.results.exports.extras import Figure, extra_items
from bayesreg.results.exports.provenance import provenance

_MOST_ROWS, _MOST_COLUMNS = 1_048_570, 16_384
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_BOLD = Font(name="Calibri", size=11, bold=True)


def write_workbook(result: Any, path: FilePath, extra: Mapping[str, object] | None) -> None:
    """The first sheet has the verdict, the notes and the provenance."""
    check_writable(path, (".xlsx",), result._inputs)
    about = {"Verdict": result.verdict} if result.verdict else {}
    about |= {f"Note {k}": note for k, note in enumerate((n for n in result.notes if n != result.verdict), 1)}
    tables = [("About", value_table(about | provenance(result), "About This Analysis")), *result._printed().items()]
    for title, item in extra_items(extra).items():
        if isinstance(item, Figure):
            raise ModelError(f"The extra {title!r} is a figure, and a workbook takes tables. Use to_html for figures.")
        tables.append((title, value_table({title: item}, title) if isinstance(item, str) else item))
    for name, table in tables:
        if len(table) > _MOST_ROWS or table.shape[1] + table.index.nlevels > _MOST_COLUMNS:
            raise ModelError(f"The table {name!r} is larger than an Excel sheet. Write it with to_csv or to_parquet.")
    with atomic(path) as draft:
        book = openpyxl.Workbook(write_only=True)
        for name, table in tables:
            _fill(book.create_sheet(_sheet_name(name, book.sheetnames)), name, table)
        book.save(draft)


def _sheet_name(name: str, taken: Collection[str]) -> str:
    """Excel allows 31 characters, forbids some, and ignores case."""
    stem = re.sub(r"[\\/*?:\[\]']", "_", _NOT_XML.sub("_", name)).strip() or "Table"
    used = {"history", *map(str.lower, taken)}
    names = itertools.chain([stem[:31]], (f"{stem[:26]} {k}" for k in itertools.count(2)))
    return next(name for name in names if name.lower() not in used)


def _fill(sheet: Worksheet, name: str, table: pd.DataFrame) -> None:
    """The title, the header, the rows and any note."""
    levels = table.index.nlevels
    header = ["" if level is None else str(level) for level in table.index.names] + list(map(str, table.columns))
    columns = [table.index.get_level_values(k).tolist() for k in range(levels)]
    columns += [column.tolist() for _, column in table.items()]
    for j, (heading, values) in enumerate(zip(header, columns), 1):
        longest = max(len(text) for text in (heading, *(v for v in values[:100] if isinstance(v, str))))
        sheet.column_dimensions[get_column_letter(j)].width = min(max(longest + 2, 13), 100)
    sheet.freeze_panes = "A3"
    sheet.append([_cell(sheet, table.attrs.get("title", name), bold=True)])
    sheet.append([_cell(sheet, heading, bold=True) for heading in header])
    for row in zip(*columns):
        sheet.append([_cell(sheet, value) for value in row])
    if note := table.attrs.get("note"):
        sheet.append([])
        sheet.append([_cell(sheet, note)])


def _cell(sheet: Worksheet, value: object, bold: bool = False) -> Cell | float | None:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value)):
        return None
    if (isinstance(value, float) and math.isfinite(value)) or (isinstance(value, int) and abs(value) < 10**15):
        return value
    cell = WriteOnlyCell(sheet, _NOT_XML.sub(lambda match: repr(match[0])[1:-1], number(value)))
    cell.data_type = "s"
    cell.quotePrefix = True  # So that it stays text when it is edited, too.
    if bold:
        cell.font = _BOLD
    return cell
