"""The methods that write a result, or any summary of draws, to a file or to ArviZ."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesreg.io.inputs import Inputs
from bayesreg.io.output import FilePath, check_writable
lazy from bayesreg.inference.analysis import Posterior, Request
lazy from bayesreg.results.exports.arviz import data_tree
lazy from bayesreg.results.exports.coda import write_coda
lazy from bayesreg.results.exports.page import write_page
lazy from bayesreg.results.exports.saving import model_section, save
lazy from bayesreg.results.exports.workbook import write_workbook


class Exports:
    """A base of `Summary`. Every file is written whole or not at all."""

    request: Request | None = None
    """The formula, data and family, if the draws are those of a regression."""
    _posterior: Posterior | None = None
    _inputs: Inputs = ()
    """The files that the data or the draws were read from, which no output may replace."""
    _provenance: Mapping[str, str] | None = None
    """That of the fit which was saved, if this result was loaded."""

    def save(self: Any, path: FilePath, *, data: bool = True) -> None:
        """Write one file from which `bayesreg.load` gives the same tables, draws and predictions.

        It holds the data columns that the model uses, so it is as confidential as they are. With `data=False`
        it holds no rows: once loaded it has its tables and draws, and predicts new rows.
        """
        save(self, check_writable(path, inputs=self._inputs), data)

    def _saved_model(self, data: bool) -> dict[str, Any]:
        return model_section(self, data)

    def to_html(
        self: Any, path: FilePath, extra: Mapping[str, object] | None = None, *, title: str | None = None
    ) -> None:
        """Write the report, with its plots, as one page. `extra` maps titles to further tables, figures or text."""
        write_page(self, path, extra, title)

    def to_excel(self: Any, path: FilePath, extra: Mapping[str, object] | None = None) -> None:
        """Write an .xlsx workbook with a sheet for each table, unrounded. `extra` maps titles to further tables."""
        write_workbook(self, path, extra)

    def to_coda(self: Any, stem: FilePath) -> list[Path]:
        """Write the draws in BUGS's CODA format, as `stem.ind` and `stem1.out`, ... Returns the paths, index first."""
        return write_coda(self.draws, stem, self._inputs)

    def to_arviz(self: Any, *, log_likelihood: bool = True) -> Any:
        """An xarray `DataTree` for ArviZ, with each row's log likelihood if the model has one and it is wanted."""
        return data_tree(self, log_likelihood)

    def _per_observation(self) -> Any:
        """The pointwise log likelihood, which only a fitted model has."""
        return None
