"""What a posterior predictive check measures: of a response that is always seen, and of a censored time."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .checks import Replicated, band, pair
from .kaplan_meier import kaplan_meier
from .outcome import without_groups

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

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        mean, new = self.data.model.mean(eta, x), new / self.trials
        residuals = self.y - mean, new - mean
        return dict(self._statistics(new)) | {
            "sums": np.stack([_by_bin(r, self.bins) for r in residuals], axis=1),
            "squares": np.stack([_by_bin(r * r, self.bins) for r in residuals], axis=1),
            "below": _share_below(new, self.grid),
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
        observed = _by_bin(self.y[None], self.bins)[0] / self.members
        means = observed + (sums[:, 1] - sums[:, 0]) / self.members
        bands = [
            band(
                self.grid, _share_below(self.y[None], self.grid)[0], measured["below"], name, "Share at or below", True
            )
        ]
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


class Censored:
    """Each row's survival probability at its own time, given its entry, which is uniform if the model is right.

    A censored row's is drawn from what its bounds allow (Gelman and others, 2005), so the censoring needs no model.
    """

    def __init__(self, data: Replicated) -> None:
        self.data, self.base = data, without_groups(data.model)
        self.bins, _ = _bins(data.link(np.median(data.x, axis=0)[None])[0])
        self.levels = np.linspace(0, 1, 21)[1:-1]
        self.curve: tuple[Floats, Floats] | None = None
        if self.base.times is not None and np.isinf(data.observed.entry).all():
            times, survival = kaplan_meier(self.base.times, data.model.design.freq)
            shown = np.unique(np.linspace(0, len(times) - 1, 4 * _GRID).astype(int))
            self.curve = times[shown], survival[shown]

    def _log_survival(self, eta: Floats, x: Floats, time: Floats) -> Floats:
        finite = np.isfinite(time)
        if not finite.any():
            return np.where(time < 0, 0.0, -np.inf)
        own, strata = x[:, : len(self.base.parameters)], self.base.strata[self.data.index]
        values = self.base.log_survival(eta, own, np.where(finite, time, time[finite].max()), strata)
        return np.where(finite, values, np.where(time < 0, 0.0, -np.inf))

    def _statistics(self, u: Floats) -> dict[str, Floats]:
        below, members = _share_below(u, self.levels), np.bincount(self.bins)
        found = {
            "Early failures": (u > 0.9).mean(axis=1),
            "Late failures": (u < 0.1).mean(axis=1),
            "Distribution": u.shape[1] * ((below - self.levels) ** 2).mean(axis=1),
        }
        if len(members) > 1:
            for name, values in (("Calibration", u - 0.5), ("Unequal spread", 2 * np.abs(u - 0.5) - 0.5)):
                found[name] = 12 * (_by_bin(values, self.bins) ** 2 / members).sum(axis=1)
        return found | {"below": below}

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        lower, upper, entry = (self._log_survival(eta, x, time) for time in self.data.observed[:3])
        most, least = np.exp(np.minimum(lower - entry, 0.0)), np.exp(upper - entry)
        seen, fresh = (
            self._statistics(least + (most - least) * rng.random(eta.shape)),
            self._statistics(rng.random(eta.shape)),
        )
        measured = {name: np.stack([seen[name], fresh[name]], axis=1) for name in seen}
        return measured | ({"alive": 1 - _share_below(new, self.curve[0])} if self.curve else {})

    def conclude(self, measured: Mapping[str, Floats]) -> tuple[dict[str, Floats], list[pd.DataFrame]]:
        seen, fresh = (measured["below"][:, side] - self.levels for side in range(2))
        bands = [
            band(self.levels, seen.mean(axis=0), fresh, "Survival at own time", "Share below, less expected", False)
        ]
        if self.curve:
            bands.insert(0, band(*self.curve, measured["alive"], "Time", "Survival (Kaplan-Meier)", True))
        return {name: values.T for name, values in measured.items() if name not in ("below", "alive")}, bands


def _by_bin(values: Floats, bins: Ints) -> Floats:
    return np.array([np.bincount(bins, row) for row in values])


def _share_below(values: Floats, grid: Floats) -> Floats:
    return np.array([np.searchsorted(row, grid, "right") for row in np.sort(values, axis=1)]) / values.shape[1]
