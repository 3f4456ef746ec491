"""The posterior tables, under SAS's names."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import unknown
from ..options import TableOptions
from . import diagnostics, estimates

Builder = Callable[[], pd.DataFrame]


class Tables(Mapping[str, pd.DataFrame]):
    """Unrounded tables by name, in the report's order, each built on first use.

    A table's `attrs` hold its "title" and perhaps a "note".
    """

    def __init__(self, builders: Mapping[str, Builder]) -> None:
        self._builders, self._built = dict(builders), dict[str, pd.DataFrame]()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._builders:
            raise KeyError(f"{unknown('table', name, self._builders)} The diagnostics and statistics options add more.")
        if name not in self._built:
            self._built[name] = self._builders[name]()
        return self._built[name].copy()

    def __contains__(self, name: object) -> bool:
        return name in self._builders

    def __iter__(self) -> Iterator[str]:
        return iter(self._builders)

    def __len__(self) -> int:
        return len(self._builders)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self)})"


class PosteriorTables:
    """`chains` has a row per chain for each parameter. `tail_indices` is the order from which its moments are infinite."""

    def __init__(self, chains: Mapping[str, Floats], options: TableOptions, tail_indices: Mapping[str, float]) -> None:
        self.chains, self.options = chains, options
        self.index = pd.Index(list(chains), name="Parameter")
        self.tail_index = np.array([tail_indices.get(name, np.inf) for name in chains])

    def builders(self) -> dict[str, Builder]:
        statistics = {
            "summary": ("PostSummaries", self.summaries), "interval": ("PostIntervals", self.intervals),
            "cov": ("Cov", self.covariances), "corr": ("Corr", self.correlations),
        }  # fmt: skip
        checks: dict[str, tuple[str, Callable[..., pd.DataFrame]]] = {
            "autocorr": ("AutoCorr", self.autocorrelations), "geweke": ("Geweke", self.geweke), "ess": ("ESS", self.ess),
        }  # fmt: skip
        chosen = self.options.diagnostics
        builders: dict[str, Builder] = {
            name: build for key, (name, build) in statistics.items() if key in self.options.statistics
        }
        return builders | {
            name: functools.partial(build, **chosen[key]) for key, (name, build) in checks.items() if key in chosen
        }

    @functools.cached_property
    def pooled(self) -> Floats:
        return np.array([values.ravel() for values in self.chains.values()])

    @functools.cached_property
    def ordered(self) -> Floats:
        return np.sort(self.pooled, axis=1)

    @functools.cached_property
    def moments(self) -> Floats:
        return estimates.moments(self.ordered, self.tail_index)

    def _table(self, rows: Any, columns: Sequence[str], title: str) -> pd.DataFrame:
        table = pd.DataFrame(rows, self.index, columns)
        table.attrs["title"] = title
        return table

    def _each(self, function: Callable[[Floats], Any], columns: Sequence[str], title: str) -> pd.DataFrame:
        blank = [np.nan] * len(columns)
        return self._table(
            [function(v) if np.isfinite(v).all() else blank for v in self.chains.values()], columns, title
        )

    def summaries(self) -> pd.DataFrame:
        percent = self.options.percent
        rows = np.column_stack([self.moments, estimates.quantiles(self.ordered, np.array(percent) / 100)])
        table = self._table(rows, ["Mean", "StdDev", *(f"P{p:g}" for p in percent)], "Posterior Summaries")
        table.insert(0, "N", self.ordered.shape[1])
        table.attrs["note"] = estimates.missing_moments_note(table)
        return table

    def intervals(self) -> pd.DataFrame:
        columns = ["Lower", "Upper", "HPDLower", "HPDUpper"]
        parts = [
            self._table(estimates.intervals(self.ordered, a), columns, "Posterior Intervals")
            for a in self.options.alpha
        ]
        for part, alpha in zip(parts, self.options.alpha):
            part.insert(0, "Alpha", alpha)
        return pd.concat(parts).loc[self.index]

    def _covariance(self) -> Floats:
        finite = np.where(np.isnan(self.moments[:, 1]), np.nan, 1.0)
        with np.errstate(all="ignore"):
            deviations = self.pooled - self.pooled.mean(axis=1, keepdims=True)
            return np.asarray(
                deviations @ deviations.T / np.float64(deviations.shape[1] - 1) * np.outer(finite, finite)
            )

    def covariances(self) -> pd.DataFrame:
        return self._table(self._covariance(), list(self.index), "Posterior Covariance Matrix")

    def correlations(self) -> pd.DataFrame:
        covariance = self._covariance()
        sd = np.sqrt(np.diag(covariance))
        with np.errstate(all="ignore"):
            return self._table(covariance / np.outer(sd, sd), list(self.index), "Posterior Correlation Matrix")

    def autocorrelations(self, lags: Sequence[int]) -> pd.DataFrame:
        columns = [f"Lag{lag}" for lag in lags]
        return self._each(
            lambda v: diagnostics.autocorrelations(v, max(lags))[list(lags)], columns, "Posterior Autocorrelations"
        )

    def geweke(self, frac1: float, frac2: float) -> pd.DataFrame:
        return self._each(lambda v: diagnostics.geweke(v, frac1, frac2), ["z", "p"], "Geweke Diagnostics")

    def ess(self) -> pd.DataFrame:
        def row(values: Floats) -> tuple[float, float, float]:
            time = diagnostics.correlation_time(values)
            return values.size / time, time, 1 / time

        return self._each(row, ["ESS", "CorrTime", "Efficiency"], "Effective Sample Sizes")
