"""The report as HTML. Every piece of text is escaped."""

from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from bayesreg.report.cells import Cells, aligned, cells

STYLE = """
.bayesreg table { border-collapse: collapse; margin: 1.2em 0 0.3em; font-variant-numeric: tabular-nums; }
.bayesreg caption { caption-side: top; text-align: left; font-weight: bold; padding: 0.3em 0; white-space: nowrap; }
.bayesreg th, .bayesreg td { padding: 0.2em 0.8em; border-bottom: 1px solid #8884; text-align: right; }
.bayesreg td:not(.text) { white-space: pre; }
.bayesreg .table { overflow-x: auto; }
.bayesreg .text { text-align: left; }
.bayesreg .note { font-size: 0.9em; margin: 0.3em 0; }
.bayesreg .doubt { border-left: 4px solid #d80; padding-left: 0.6em; }
"""


def render(tables: Mapping[str, pd.DataFrame], verdict: str, notes: Sequence[str]) -> str:
    parts = [table_html(cells(name, table)) for name, table in tables.items()]
    parts += [f'<p class="doubt">{escape(note)}</p>' for note in notes if note != verdict]
    if verdict:
        parts.append(f"<p><strong>{escape(verdict)}</strong></p>")
    return f'<div class="bayesreg tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{"".join(parts)}</div>'


def table_html(table: Cells) -> str:
    def row(texts: list[str], headings: int) -> str:
        parts = []
        for j, text in enumerate(texts):
            tag = "th" if j < headings else "td"
            style = ' class="text"' if table.left[j] else ""
            parts.append(f"<{tag}{style}>{escape(text)}</{tag}>")
        return f"<tr>{''.join(parts)}</tr>"

    head = f"<thead>{row(table.header, len(table.header))}</thead>" if table.header else ""
    body = "".join(row(texts, table.labels) for texts in aligned(table, "\N{FIGURE SPACE}", "\N{PUNCTUATION SPACE}"))
    note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
    caption = f"<caption>{escape(table.title)}</caption>"
    return f'<div class="table"><table>{caption}{head}<tbody>{body}</tbody></table></div>{note}\n'
