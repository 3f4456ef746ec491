"""The report as one HTML file that needs no other file, no network and no script."""

import base64
import io
from collections.abc import Mapping
from html import escape
from typing import Any

from bayesreg.errors import ModelError
from bayesreg.io.output import FilePath, atomic, check_writable
from bayesreg.model.design_tables import value_table
from bayesreg.report import html
from bayesreg.report.cells import cells
from bayesreg.results.exports.extras import Extra, Figure, extra_items
from bayesreg.results.exports.provenance import provenance

MOST_PLOTTED, _PER_FIGURE = 24, 6
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; }
body { max-width: 62em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.6em; overflow-wrap: anywhere; }
h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 2px solid #1c1c1c; }
nav a { margin-right: 1.2em; color: #0061a0; }
img { max-width: 100%; }
figure { margin: 1.2em 0; }
figcaption { font-weight: bold; padding: 0.3em 0; }
.verdict { padding: 0.6em 0.9em; background: #e8f4ee; border-left: 4px solid #087a55; font-weight: bold; }
.verdict.failed { background: #fdecea; border-color: #c0261c; }
@media print { nav { display: none; } table, figure { break-inside: avoid; } h2 { break-after: avoid; } }
"""


def write_page(result: Any, path: FilePath, extra: Mapping[str, object] | None, title: str | None) -> None:
    check_writable(path, (".html", ".htm"), result._inputs)
    origin, verdict = provenance(result), result.verdict
    heading = escape(str(title or origin.get("Formula", "Posterior summary")))
    sections = {
        "Results": [html.table_html(cells(name, table)) for name, table in result._printed().items()],
        "Further results": [_extra(name, item) for name, item in extra_items(extra).items()],
        "Plots": _plots(result) if result._draws is not None else [],
        "Provenance": [html.table_html(cells("", value_table(origin, "To Repeat This Analysis")))],
    }
    shown = {name: parts for name, parts in sections.items() if parts}
    body = [f"<h1>{heading}</h1>"]
    if verdict:
        body.append(f'<p class="verdict{"" if result.converged else " failed"}">{escape(verdict)}</p>')
    body += [f'<p class="doubt">{escape(note)}</p>' for note in result.notes if note != verdict]
    body.append("<nav>" + " ".join(f'<a href="#part{k}">{name}</a>' for k, name in enumerate(shown)) + "</nav>")
    for k, (name, parts) in enumerate(shown.items()):
        body += [f'<h2 id="part{k}">{name}</h2>', *parts]
    page = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<title>{heading}</title>\n<style>{_STYLE}{html.STYLE}</style>\n</head>\n<body class="bayesreg">',
        *body,
        "</body>\n</html>\n",
    ]
    with atomic(path) as draft:
        draft.write_text("\n".join(page), encoding="utf-8", errors="backslashreplace")


def _plots(result: Any) -> list[str]:
    names = list(result.chains)
    plotted = names[:MOST_PLOTTED]
    batches = [plotted[start : start + _PER_FIGURE] for start in range(0, len(plotted), _PER_FIGURE)]
    parts = [
        _image(result.plot("panel", batch), f"Trace, autocorrelation and density of {', '.join(batch)}")
        for batch in batches
    ]
    if len(names) > MOST_PLOTTED:
        parts.append(f'<p class="note">The first {MOST_PLOTTED} of {len(names):,} parameters are plotted.</p>')
    return parts


def _extra(title: str, item: Extra) -> str:
    if isinstance(item, Figure):
        return f"<figure><figcaption>{escape(title)}</figcaption>{_image(item, title)}</figure>"
    if isinstance(item, str):
        return f"<p><strong>{escape(title)}</strong><br>{escape(item)}</p>"
    return html.table_html(cells(title, item))


def _image(figure: Figure, description: str) -> str:
    picture = io.BytesIO()
    try:
        figure.savefig(picture, format="png", dpi=110, metadata={"Software": None})
    except ValueError as error:
        raise ModelError(f"Cannot draw the figure {description!r}: {error}") from error
    return (
        f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'
    )
