"""Posterior predictive checks: statistics of the data beside those of data sets replicated from the fit."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..arrays import Floats, Ints
from ..design import Rows
from ..errors import ModelError, listing
from ..models.regression import Regression
from ..parallel import one_blas_thread, spread
from ..report.findings import Findings
from ..report.plots import predictions as plots
from .outcome import Outcome, outcome
from .prediction import copies
from .predictor import BLOCK, take

REPLICATES = 2000
_EXTREME, _BINS, _GRID = 0.01, 10, 60


class Discrepancies(Protocol):
    """What is measured of one kind of response."""

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """From replicated responses `new`. Every array has a row per draw."""

    def conclude(self, measured: Mapping[str, Floats]) -> tuple[dict[str, Floats], list[pd.DataFrame]]:
        """Each statistic's observed and replicated values, as two rows with a column per draw; and bands to plot."""


class Replicated(NamedTuple):
    """The fitted rows, each as often as its frequency, and the draws that replicate them."""

    model: Regression
    rows: Rows
    observed: Outcome
    x: Floats

    @classmethod
    def of(cls, model: Regression, x: Floats) -> Replicated:
        index, rows = copies(model.design.freq), model.design.rows()
        seen = outcome(model)
        trials = None if seen.trials is None else seen.trials[index]
        observed = Outcome(seen.lower[index], seen.upper[index], seen.entry[index], trials, seen.discrete)
        draws = np.linspace(0, len(x) - 1, min(len(x), REPLICATES)).astype(int)
        return cls(model, rows if len(index) == model.design.size else take(rows, index), observed, x[draws])

    def link(self, x: Floats) -> Floats:
        return self.model.linear_predictor(x, self.rows, slice(0, len(self.rows.labels)))


def predictive_check(posterior: Posterior, data: Replicated, kind: Discrepancies, own: Any) -> Findings:
    """`own` is the user's {name: function of a response vector}."""
    own = {} if own is None else own
    if not isinstance(own, Mapping) or not all(map(callable, own.values())):
        raise ModelError("statistics= takes {name: function}, and each function gives a number for a response vector.")
    if own and not data.observed.exact.all():
        raise ModelError("statistics= needs a response with no censoring.")
    size = len(data.rows.labels)
    step = int(np.clip(BLOCK // size, 1, 250))

    def replicate(start: int) -> dict[Any, Floats]:
        x, rng = data.x[start : start + step], np.random.default_rng([posterior.options.seed, 0x63686B, start])
        eta = data.link(x)
        new = np.asarray(data.model.simulate(eta, x, data.rows, slice(0, size), rng), float)
        with np.errstate(all="ignore"):
            return kind.measure(eta, x, new, rng) | {(name,): _apply(name, f, new) for name, f in own.items()}

    with one_blas_thread():
        blocks = spread(replicate, range(0, len(data.x), step))
    measured = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    with np.errstate(all="ignore"):
        statistics, bands = kind.conclude(measured)
    for name, function in own.items():
        statistics[str(name)] = pair(_apply(name, function, data.observed.lower[None]), measured[(name,)])
    table = pd.DataFrame(
        [_row(*values) for values in statistics.values()], pd.Index(list(statistics), name="Statistic")
    )
    notes = [f"p is the share of {len(data.x):,} replicated data sets with a larger value; near 0 or 1 shows misfit."]
    if len(extreme := table.index[(table["p"] < _EXTREME) | (table["p"] > 1 - _EXTREME)]):
        notes.append(f"The model does not reproduce: {listing(extreme)}.")
    figure = functools.partial(plots.predictive, table, statistics, bands)
    return Findings.of(table, "Posterior Predictive Checks", notes, figure)


def _apply(name: Any, function: Callable[[Floats], float], responses: Floats) -> Floats:
    values = [function(y.copy()) for y in responses]
    if np.ndim(values[0]):
        raise ModelError(f"The statistic {name!r} must give one number, not an array.")
    return np.array(values, float)


def _row(observed: Floats, replicated: Floats) -> dict[str, float]:
    """Ties, which rounding must not break, count half."""
    known = ~np.isnan(observed) & ~np.isnan(replicated)
    if not known.any():
        return dict.fromkeys(("Observed", "Replicated", "Lower", "Upper", "p"), np.nan)
    observed, replicated = observed[known], replicated[known]
    above = np.where(np.isclose(replicated, observed, rtol=1e-11, atol=0), 0.5, replicated > observed)
    middle, lower, upper = np.quantile(replicated, [0.5, 0.025, 0.975], method="nearest")
    return {
        "Observed": float(np.median(observed)),
        "Replicated": middle,
        "Lower": lower,
        "Upper": upper,
        "p": above.mean(),
    }


def pair(observed: Any, replicated: Floats) -> Floats:
    return np.array(np.broadcast_arrays(observed, replicated))


def band(x: Floats, observed: Floats, replicated: Floats, xlabel: str, ylabel: str, steps: bool) -> pd.DataFrame:
    lower, upper = np.quantile(replicated, [0.025, 0.975], axis=0, method="nearest")
    table = pd.DataFrame({"Observed": observed, "Lower": lower, "Upper": upper}, pd.Index(x, name=xlabel))
    table.attrs = {"title": ylabel, "steps": steps}
    return table


class Uncensored:
    """The response's distribution, and its residuals within tenths of the fitted mean. Events are taken over trials."""

    def __init__(self, data: Replicated) -> None:
        self.data, observed = data, data.observed
        self.trials = 1.0 if observed.trials is None else observed.trials
        self.y = observed.lower / self.trials
        self.binary = observed.trials is not None and bool((observed.trials == 1).all())
        few = data.x[:: max(1, len(data.x) // 25)]
        fitted = np.median([data.model.mean(data.link(x[None]), x[None])[0] for x in few], axis=0)
        self.bins, self.fitted = _bins(fitted)
        self.members = np.bincount(self.bins)
        self.grid = np.unique(np.quantile(self.y, np.linspace(0, 1, _GRID), method="nearest"))

    def _statistics(self, y: Floats) -> Iterator[tuple[str, Floats]]:
        mean = y.mean(axis=1)
        yield "Mean", mean
        if not self.binary:
            deviations = y - mean[:, None]
            squares = deviations * deviations
            sd = np.sqrt(squares.mean(axis=1))
            yield from {"SD": sd, "Skewness": (squares * deviations).mean(axis=1) / sd**3}.items()
            yield ("Zeros", (y == 0).sum(axis=1)) if self.data.observed.discrete else ("Minimum", y.min(axis=1))
            yield "Maximum", y.max(axis=1)

    def _by_bin(self, values: Floats) -> Floats:
        return np.array([np.bincount(self.bins, row) for row in values])

    def _below(self, y: Floats) -> Floats:
        return np.array([np.searchsorted(row, self.grid, "right") for row in np.sort(y, axis=1)]) / y.shape[1]

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        mean, new = self.data.model.mean(eta, x), new / self.trials
        residuals = self.y - mean, new - mean
        return dict(self._statistics(new)) | {
            "sums": np.stack([self._by_bin(r) for r in residuals], axis=1),
            "squares": np.stack([self._by_bin(r * r) for r in residuals], axis=1),
            "below": self._below(new),
        }

    def conclude(self, measured: Mapping[str, Floats]) -> tuple[dict[str, Floats], list[pd.DataFrame]]:
        statistics = {name: pair(value, measured[name]) for name, value in self._statistics(self.y[None])}
        sums, squares, name = measured["sums"], measured["squares"], self.data.model.design.left.text
        variance = squares[:, 1].mean(axis=0)
        if not self.binary:
            statistics["Dispersion"] = (squares / variance @ self.members).T / self.members.sum()
        if len(self.members) > 1:
            statistics["Calibration"] = (sums**2 / variance).sum(axis=2).T
            if not self.binary:
                scaled = squares / variance
                statistics["Unequal spread"] = (scaled.std(axis=2) / scaled.mean(axis=2)).T
        observed = self._by_bin(self.y[None])[0] / self.members
        means = observed + (sums[:, 1] - sums[:, 0]) / self.members
        bands = [band(self.grid, self._below(self.y[None])[0], measured["below"], name, "Share at or below", True)]
        bands = [] if self.binary else bands
        if len(self.members) > 1:
            bands.append(band(self.fitted, observed, means, "Fitted mean", "Mean response", False))
        return statistics, bands


def _bins(fitted: Floats) -> tuple[Ints, Floats]:
    """Up to ten sets of rows with like fitted means, of at least five rows each where ties allow, and their medians."""
    edges = np.unique(fitted)
    if len(edges) > (count := int(np.clip(len(fitted) // 5, 1, _BINS))):
        edges = np.quantile(fitted, np.arange(1, count + 1) / count, method="nearest")
    bins = np.unique(np.searchsorted(edges, fitted), return_inverse=True)[1]
    return bins, pd.Series(fitted).groupby(bins).median().to_numpy()
