"""A table that prints with its title and note, and may have a figure of its own."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import pandas as pd

from bayesreg.report import html, text
lazy from bayesreg.report.plots.figure import Figure


class Findings(pd.DataFrame):
    """A DataFrame that shows `attrs["note"]` when printed. Anything computed from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_figure", "crossing", "residuals"]
    _figure: Callable[[], Figure] | None = None

    @classmethod
    def of(
        cls, table: pd.DataFrame, title: str, notes: Iterable[str], figure: Callable[[], Figure] | None = None
    ) -> Findings:
        findings = cls(table)
        findings.attrs = {"title": title, "note": " ".join(dict.fromkeys(filter(None, notes)))}
        findings._figure = figure
        return findings

    @property
    def plot(self) -> Any:
        """Call it for the table's own figure. Where there is none, this is pandas' `plot`."""
        return self._figure or pd.DataFrame(self).plot

    def __repr__(self) -> str:
        return text.render({"Findings": pd.DataFrame(self).__finalize__(self)}, "", [])

    def _repr_html_(self) -> str:
        return html.render({"Findings": pd.DataFrame(self).__finalize__(self)}, "", [])
