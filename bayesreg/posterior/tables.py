"""The posterior tables, under SAS's names."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, unknown
from bayesreg.options import TableOptions
from bayesreg.posterior import diagnostics, estimates
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import parallel_map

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
    """Each parameter has a row per chain in `chains`, and moments that are infinite from its `tail_indices` on."""

    def __init__(self, chains: Mapping[str, Floats], options: TableOptions, tail_indices: Mapping[str, float]) -> None:
        self.chains, self.options = chains, options
        self.index = pd.Index(list(chains), name="Parameter")
        self.count, self.length = next(iter(chains.values())).shape
        self.tail_index = np.array([tail_indices.get(name, np.inf) for name in chains])

    def builders(self) -> dict[str, Builder]:
        statistics = {
            "summary": ("PostSummaries", self.summaries), "interval": ("PostIntervals", self.intervals),
            "cov": ("Cov", self.covariances), "corr": ("Corr", self.correlations),
        }  # fmt: skip
        checks: dict[str, tuple[str, Callable[..., pd.DataFrame]]] = {
            "autocorr": ("AutoCorr", self.autocorrelations), "gelman": ("Gelman", self.gelman),
            "geweke": ("Geweke", self.geweke), "raftery": ("Raftery", self.raftery),
            "heidelberger": ("Heidelberger", self.heidelberger), "ess": ("ESS", self.ess),
            "mcse": ("MCError", self.mcse),
        }  # fmt: skip
        chosen = self.options.diagnostics
        builders: dict[str, Builder] = {
            name: build for key, (name, build) in statistics.items() if key in self.options.statistics
        }
        return builders | {
            name: functools.partial(build, **chosen[key]) for key, (name, build) in checks.items() if key in chosen
        }

    def _pooled(self) -> Floats:
        return np.array([values.ravel() for values in self.chains.values()])

    @functools.cached_property
    def ordered(self) -> Floats:
        ordered = self._pooled()
        parallel_map(np.ndarray.sort, ordered)
        return ordered

    @functools.cached_property
    def moments(self) -> Floats:
        return estimates.moments(self.ordered, self.tail_index)

    @property
    def sd(self) -> Floats:
        _, sd = self.moments.T
        return sd

    def _table(
        self, rows: Floats | Sequence[object], columns: Sequence[str], title: str, note: str = ""
    ) -> pd.DataFrame:
        table = pd.DataFrame(rows, self.index, columns)
        table.attrs = {"title": title, "note": note.strip()}
        return table

    def _each[T](self, function: Callable[[Floats], T], blank: T) -> list[T]:
        return [function(values) if np.isfinite(values).all() else blank for values in self.chains.values()]

    @property
    def _worst_chain(self) -> str:
        if self.count == 1:
            return ""
        return f"Each row is for the worst of the {self.count} chains, and p allows for that choice."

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
        if len(self.index) > limits.SQUARE_TABLE:
            raise ModelError(
                f"The Corr and Cov tables are for up to {limits.SQUARE_TABLE:,} parameters, not {len(self.index):,}. "
                "Leave them out with statistics=['summary', 'interval'], or choose fewer columns."
            )
        finite = np.where(np.isnan(self.sd), np.nan, 1.0)
        with np.errstate(all="ignore"):
            deviations = self._pooled()
            deviations -= np.nan_to_num(self.moments[:, :1])
            return np.asarray(
                deviations @ deviations.T / np.float64(deviations.shape[1] - 1) * np.outer(finite, finite)
            )

    def covariances(self) -> pd.DataFrame:
        return self._table(self._covariance(), list(self.index), "Posterior Covariance Matrix")

    def correlations(self) -> pd.DataFrame:
        covariance = self._covariance()
        sd = np.sqrt(np.diag(covariance))
        with np.errstate(all="ignore"):
            return self._table(
                np.clip(covariance / sd / sd[:, None], -1, 1), list(self.index), "Posterior Correlation Matrix"
            )

    def autocorrelations(self, lags: Sequence[int]) -> pd.DataFrame:
        most = min(max(lags), self.length)
        places = np.minimum(lags, most)
        rows = self._each(lambda v: diagnostics.autocorrelations(v, most)[places], np.full(len(lags), np.nan))
        return self._table(rows, [f"Lag{lag}" for lag in lags], "Posterior Autocorrelations")

    def gelman(self, alpha: float, nchain: int) -> pd.DataFrame:
        """`nchain` has already done its work, as a fit's default number of chains."""
        rows = self._each(lambda v: diagnostics.gelman_rubin(v, alpha), (np.nan, np.nan))
        note = f"Bound is the {100 - 50 * alpha:g}% upper limit, from {self.count} chains."
        note = note if self.count > 1 else "This needs at least two chains. Fit with nchain=3."
        return self._table(rows, ["Estimate", "Bound"], "Gelman-Rubin Diagnostics", note)

    def geweke(self, frac1: float, frac2: float) -> pd.DataFrame:
        rows = self._each(lambda v: diagnostics.geweke(v, frac1, frac2), (np.nan, np.nan))
        return self._table(rows, ["z", "p"], "Geweke Diagnostics", self._worst_chain)

    def raftery(self, quantile: float, accuracy: float, probability: float, epsilon: float) -> pd.DataFrame:
        minimum = diagnostics.raftery_minimum(quantile, accuracy, probability)
        rows = self._each(
            lambda v: diagnostics.raftery_lewis(v, quantile, accuracy, probability, epsilon), (np.nan, np.nan)
        )
        note = f"Quantile={quantile:g} Accuracy=+/-{accuracy:g} Probability={probability:g} Epsilon={epsilon:g}."
        if self.count * self.length < minimum:
            note += f" It needs at least {minimum:,} draws."
        full = [(burn, total, minimum, total / minimum) for burn, total in rows]
        table = self._table(full, ["BurnIn", "Total", "Minimum", "Dependence"], "Raftery-Lewis Diagnostics", note)
        return table.astype({"BurnIn": "Int64", "Total": "Int64"})

    def heidelberger(self, salpha: float, halpha: float, eps: float) -> pd.DataFrame:
        rows = self._each(lambda v: diagnostics.heidelberger_welch(v, salpha, halpha, eps), diagnostics.Heidelberger())
        columns = ["Statistic", "p", "Stationary", "Discarded", "HalfWidth", "Mean", "RelativeHalfWidth", "Precise"]
        table = self._table(rows, columns, "Heidelberger-Welch Diagnostics", self._worst_chain)
        table = table.astype({"Stationary": "boolean", "Discarded": "Int64", "Precise": "boolean"})
        table.loc[np.isnan(self.sd), columns[4:]] = np.nan
        return table

    @functools.cached_property
    def _times(self) -> Floats:
        return np.array(self._each(diagnostics.correlation_time, np.nan))

    def ess(self) -> pd.DataFrame:
        rows = np.column_stack([self.count * self.length / self._times, self._times, 1 / self._times])
        return self._table(rows, ["ESS", "CorrTime", "Efficiency"], "Effective Sample Sizes")

    def mcse(self) -> pd.DataFrame:
        sd, ratio = self.sd, np.sqrt(self._times / (self.count * self.length))
        rows = np.column_stack([sd * ratio, sd, np.where(np.isnan(sd), np.nan, ratio)])
        return self._table(rows, ["MCSE", "StdDev", "Ratio"], "Monte Carlo Standard Errors")
