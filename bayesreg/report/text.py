"""The report as plain text."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from bayesreg.report.cells import Cells, aligned, cells

WIDTH = 110


def render(tables: Mapping[str, pd.DataFrame], verdict: str, notes: Sequence[str]) -> str:
    blocks = [table_text(cells(name, table)) for name, table in tables.items()]
    blocks += [_paragraph(f"NOTE: {note}", "      ") for note in notes if note != verdict]
    return "\n\n".join([*blocks, _paragraph(verdict)] if verdict else blocks)


def table_text(table: Cells) -> str:
    rows = [table.header, *aligned(table)] if table.header else aligned(table)
    grid = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*grid)]
    lines = [_printable(table.title), "-" * len(table.title)]
    for panel, columns in enumerate(_panels(widths, table.labels)):
        if panel:
            lines.append("")
        for row in grid:
            padded = [row[j].ljust(widths[j]) if table.left[j] else row[j].rjust(widths[j]) for j in columns]
            lines.append("  ".join(padded).rstrip())
    if table.note:
        lines.append(_paragraph(table.note))
    return "\n".join(lines)


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(_printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _printable(text: str) -> str:
    """Control characters in a user's labels would move the terminal's cursor."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _panels(widths: list[int], labels: int) -> Iterator[list[int]]:
    """A wide table is cut into panels that each repeat the labels."""
    columns = list(range(labels))
    for j in range(labels, len(widths)):
        if len(columns) > labels + 1 and sum(widths[k] + 2 for k in (*columns, j)) > WIDTH + 20:
            yield columns
            columns = list(range(labels))
        columns.append(j)
    yield columns
