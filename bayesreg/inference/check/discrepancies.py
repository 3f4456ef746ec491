"""What a posterior predictive check measures: of a response that is always seen, and of a censored time."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from bayesreg.inference.check.checks import Replicated, band, pair
from bayesreg.inference.survival.kaplan_meier import kaplan_meier
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.model.distribution import HasSurvivalFunction
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.streams import stream

_BINS, _GRID = 10, 60
_FEW_COEFFICIENTS = 12
"""So few cannot follow the noise closely enough for the order of their fitted values to tell about the residuals."""


class Bins:
    """Up to ten sets of rows with like fitted values, of at least five rows each where ties allow.

    Estimates that are shrunk, as random effects are, leave residuals that rise with them even in a true model. A draw's
    own values do not, so where there are many parameters every draw sorts the rows for itself.
    """

    def __init__(self, data: Replicated, fitted: Callable[[Floats], Floats], with_effects: bool = True) -> None:
        self.sample = np.vstack([fitted(x[None]) for x in data.x[:: max(1, len(data.x) // 25)]])
        """The fitted values of a few draws."""
        typical = np.median(self.sample, axis=0)
        edges, count = np.unique(typical), int(np.clip(len(typical) // 5, 1, _BINS))
        many = len(data.model.coefficients) > _FEW_COEFFICIENTS or (with_effects and bool(data.model.design.groups))
        self.by_draw = many and len(edges) > count
        if len(edges) > count:
            edges = np.quantile(typical, np.arange(1, count + 1) / count, method="nearest")
        self.codes = np.unique(np.searchsorted(edges, typical), return_inverse=True)[1]
        self.members = np.bincount(self.codes)
        self.shuffle = stream(data.seed, "ties").permutation(data.size)
        """It breaks ties, which the rows' own order might break by the response."""

    def of(self, fitted: Floats) -> list[Ints]:
        """Each row's bin in each draw."""
        if not self.by_draw:
            return [self.codes] * len(fitted)
        bins, order = np.empty(fitted.shape, np.int64), self.shuffle[np.argsort(fitted[:, self.shuffle], axis=1)]
        np.put_along_axis(bins, order, np.sort(self.codes), axis=1)
        return list(bins)

    def means(self, values: Floats) -> Floats:
        """Of a value for each row, or for each of `sample`."""
        sums = _by_bin(np.broadcast_to(values, self.sample.shape), self.of(self.sample))
        return np.asarray(np.median(sums, axis=0) / self.members)


def _bins_without_effects(data: Replicated) -> Bins | None:
    """Large random effects would hide a missing curve, so the rows are also sorted by the rest of the predictor."""
    if not data.model.design.groups:
        return None
    bins = Bins(data, lambda x: data.link(x, "zero"), with_effects=False)
    return bins if len(bins.members) > 1 else None


class Uncensored:
    """The response's distribution, and its residuals within tenths of the fitted mean. Events are taken over trials."""

    def __init__(self, data: Replicated) -> None:
        self.data, observed = data, data.observed
        self.trials = 1.0 if observed.trials is None else observed.trials
        self.y = observed.lower / self.trials
        self.binary = data.sets is not None or (observed.trials is not None and bool((observed.trials == 1).all()))
        self.bins = Bins(data, lambda x: data.mean(data.link(x), x))
        self.fixed_bins, self.members = _bins_without_effects(data), self.bins.members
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
            yield (
                ("Zeros", (y == 0).sum(axis=1))
                if self.data.model.likelihood.distribution.discrete
                else ("Minimum", y.min(axis=1))
            )
            yield "Maximum", y.max(axis=1)

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        mean, new = self.data.mean(eta, x), new / self.trials
        residuals, bins = (self.y - mean, new - mean), self.bins.of(mean)
        measured = dict(self._statistics(new)) | {
            "sums": np.stack([_by_bin(r, bins) for r in residuals], axis=1),
            "squares": np.stack([_by_bin(r * r, bins) for r in residuals], axis=1),
            "below": _share_below(new, self.grid),
        }
        if self.fixed_bins:
            bins = self.fixed_bins.of(self.data.link(x, "zero"))
            measured["fixed sums"] = np.stack([_by_bin(r, bins) for r in residuals], axis=1)
        return measured

    def conclude(self, measured: Mapping[str, Floats]) -> tuple[dict[str, Floats], list[pd.DataFrame]]:
        statistics = {name: pair(value, measured[name]) for name, value in self._statistics(self.y[None])}
        sums, squares, name = measured["sums"], measured["squares"], self.data.model.design.left.text
        variance = squares[:, 1].mean(axis=0)
        if not self.binary:
            statistics["Dispersion"] = (squares / variance @ self.members).T / self.members.sum()
        if len(self.members) > 1:
            statistics["Calibration"] = (sums**2 / variance).sum(axis=2).T
            if self.fixed_bins:
                fixed = measured["fixed sums"] ** 2
                other = (fixed / fixed[:, 1].mean(axis=0)).sum(axis=2).T
                statistics["Calibration"] = np.maximum(statistics["Calibration"], other)
            if not self.binary:
                scaled = squares / variance
                statistics["Unequal spread"] = (scaled.std(axis=2) / scaled.mean(axis=2)).T
        observed = self.bins.means(self.y)
        means = observed + (sums[:, 1] - sums[:, 0]) / self.members
        bands = [
            band(
                self.grid, _share_below(self.y[None], self.grid)[0], measured["below"], name, "Share at or below", True
            )
        ]
        bands = [] if self.binary else bands
        if len(self.members) > 1:
            bands.append(
                band(self.bins.means(self.bins.sample), observed, means, "Fitted mean", "Mean response", False)
            )
        return statistics, bands


class Censored:
    """Each row's survival probability at its own time, given its entry, which is uniform if the model is right.

    A censored row's is drawn from what its bounds allow (Gelman and others, 2005), so the censoring needs no model.
    """

    def __init__(self, data: Replicated) -> None:
        likelihood = data.model.likelihood
        assert isinstance(likelihood, SurvivalLikelihood) and isinstance(likelihood.distribution, HasSurvivalFunction)
        self.data, self.distribution, self.strata = data, likelihood.distribution, likelihood.strata[data.index]
        self.bins, self.fixed_bins = Bins(data, data.link), _bins_without_effects(data)
        self.levels = np.linspace(0, 1, 21)[1:-1]
        self.curve: tuple[Floats, Floats] | None = None
        if likelihood.times is not None and likelihood.has_events and np.isinf(data.observed.entry).all():
            times, survival = kaplan_meier(likelihood.times, data.model.design.freq)
            shown = np.unique(np.linspace(0, len(times) - 1, 4 * _GRID).astype(int))
            self.curve = times[shown], survival[shown]

    def _log_survival(self, eta: Floats, x: Floats, time: Floats) -> Floats:
        finite = np.isfinite(time)
        if not finite.any():
            return np.where(time < 0, 0.0, -np.inf)
        aux = self.data.model.predictive.aux(x)
        values = self.distribution.log_survival(eta, aux, np.where(finite, time, time[finite].max()), self.strata)
        return np.where(finite, values, np.where(time < 0, 0.0, -np.inf))

    def _statistics(self, u: Floats, bins: list[Ints], fixed_bins: list[Ints] | None) -> dict[str, Floats]:
        below = _share_below(u, self.levels)
        found = {
            "Early failures": (u > 0.9).mean(axis=1),
            "Late failures": (u < 0.1).mean(axis=1),
            "Distribution": u.shape[1] * ((below - self.levels) ** 2).mean(axis=1),
        }
        if len(self.bins.members) > 1:
            found["Calibration"] = _chi_square(u - 0.5, bins)
            found["Unequal spread"] = _chi_square(2 * np.abs(u - 0.5) - 0.5, bins)
            if fixed_bins is not None:
                found["Calibration"] = np.maximum(found["Calibration"], _chi_square(u - 0.5, fixed_bins))
        return found | {"below": below}

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        outcome = self.data.observed
        times = (
            outcome.lower,
            np.where(outcome.exact, np.inf, outcome.upper),
            outcome.entry,
        )
        lower, upper, entry = (self._log_survival(eta, x, time) for time in times)
        upper = np.where(outcome.exact, lower, upper)
        most, least = np.exp(np.minimum(lower - entry, 0.0)), np.exp(upper - entry)
        bins = self.bins.of(eta)
        fixed_bins = self.fixed_bins.of(self.data.link(x, "zero")) if self.fixed_bins else None
        seen = self._statistics(least + (most - least) * rng.random(eta.shape), bins, fixed_bins)
        fresh = self._statistics(rng.random(eta.shape), bins, fixed_bins)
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


def _by_bin(values: Floats, bins: list[Ints]) -> Floats:
    return np.array([np.bincount(own, row) for own, row in zip(bins, values)])


def _chi_square(values: Floats, bins: list[Ints]) -> Floats:
    """Of the bins' sums of values that should be uniform about 0, with a range of 1."""
    return np.asarray(12 * (_by_bin(values, bins) ** 2 / np.bincount(bins[0])).sum(axis=1))


def _share_below(values: Floats, grid: Floats) -> Floats:
    return np.array([np.searchsorted(row, grid, "right") for row in np.sort(values, axis=1)]) / values.shape[1]
