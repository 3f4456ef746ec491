"""What a posterior predictive check measures: of a response that is always seen, and of a censored time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .checks import Replicated, band, pair

_BINS, _GRID = 10, 60


class Uncensored:
    """The response's distribution, and its residuals within tenths of the fitted mean. Events are taken over trials."""

    def __init__(self, data: Replicated) -> None:
        self.data, observed = data, data.observed
        self.trials = 1.0 if observed.trials is None else observed.trials
        self.y = observed.lower / self.trials
        self.binary = data.sets is not None or (observed.trials is not None and bool((observed.trials == 1).all()))
        few = data.x[:: max(1, len(data.x) // 25)]
        fitted = np.median([data.model.mean(data.link(x[None]), x[None])[0] for x in few], axis=0)
        self.bins, self.fitted = _bins(fitted)
        self.members = np.bincount(self.bins)
        self.grid = np.unique(np.quantile(self.y, np.linspace(0, 1, _GRID), method="nearest"))

    def _statistics(self, y: Floats) -> Iterator[tuple[str, Floats]]:
        mean = y.mean(axis=1)
        if self.data.sets is None:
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
