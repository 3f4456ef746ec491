"""The rows that survival curves are wanted for, and the draws of their curves, a few rows at a time."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError, listing
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.prediction import require_room
from bayesreg.inference.predict.predictor import Predictor
from bayesreg.inference.predict.settings import predictors
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.likelihoods.survival.baseline import Baseline, Hazards, Path, Start
from bayesreg.likelihoods.survival.cox import CoxLikelihood
from bayesreg.model.distribution import HasSurvivalFunction
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.runtime.parallel import one_blas_thread, parallel_map
from bayesreg.runtime.streams import stream

MOST_TIMES = 200
_BLOCK = 2**18
"""About how many predictors a block of draws has. The baseline's random numbers depend on it."""
_HELD = 2**22
"""About how many numbers are kept from one pass over the draws of the baseline."""

type Curves = Iterator[tuple[int, Floats]]
"""The position of each row that is not missing, with its values by draw and time. Rows come in any order."""


def survival_likelihood(posterior: Posterior, what: str) -> SurvivalLikelihood:
    model = posterior.model
    if not (isinstance(model, Regression) and isinstance(model.likelihood, SurvivalLikelihood)):
        raise ModelError(f"{what} is for models of censored times, such as family='cox', 'piecewise' or 'weibull'.")
    return model.likelihood


@dataclass(frozen=True)
class Subjects:
    """Rows under a parametric model. Each array has an entry for each."""

    likelihood: SurvivalLikelihood
    predictor: Predictor
    strata: Ints
    missing: Bools
    entry: Floats
    """The time that the row is taken to have outlived, or -inf."""
    follow_up: Floats
    """The last time at which anyone like it was seen."""

    @staticmethod
    def of(posterior: Posterior, new: Any, effects: str, what: str) -> Subjects:
        likelihood = survival_likelihood(posterior, what)
        if new is None:
            if predictors(likelihood.design):
                raise ModelError(f"{what} needs `new`: a frame with a row of covariates for each curve.")
            new = pd.DataFrame(index=range(1))
        predictor = Predictor.of(posterior, new, "link", effects)
        rows = predictor.rows
        predictor.model.require_estimable(rows, "a curve")
        strata, entry = predictor.batch().strata, likelihood.distribution.entries(predictor.batch())
        missing = rows.missing | np.isnan(entry)
        if isinstance(likelihood, CoxLikelihood):
            return CoxSubjects(
                likelihood, predictor, strata, missing, *_at_risk(likelihood, strata, entry, missing, rows.labels)
            )
        lower, upper = likelihood.outcome[:2]
        seen = pd.Series(np.where(upper < np.inf, upper, lower)).groupby(likelihood.strata).max().to_numpy()
        return Subjects(likelihood, predictor, strata, missing, entry, seen[strata])

    @property
    def end(self) -> Floats:
        """Where each curve ends."""
        return np.full(len(self.strata), np.inf)

    @property
    def late(self) -> Bools:
        return (self.entry > 0) & ~self.missing

    def condition(self) -> str:
        """What the curves are conditional on, in words."""
        entries = np.unique(self.entry[self.late]).tolist()
        if not entries:
            return ""
        return (
            f"Conditional on being alive at entry, at time {listing(entries)}: the row's own start, or else the first "
            "entry in its stratum."
        )

    def default_times(self) -> Floats:
        """The event times in these strata, or evenly spaced ones of them if there are too many."""
        upper = self.likelihood.outcome.upper[np.isin(self.likelihood.strata, self.strata)]
        times = np.unique(upper[upper < np.inf])
        if not len(times):
            raise ModelError("These rows' strata have no events, so give the times.")
        return times[np.linspace(0, len(times) - 1, min(len(times), MOST_TIMES)).round().astype(int)]

    @property
    def _distribution(self) -> HasSurvivalFunction:
        assert isinstance(self.likelihood.distribution, HasSurvivalFunction)
        return self.likelihood.distribution

    @property
    def _aux(self) -> Floats:
        return self.predictor.model.aux(self.predictor.x)

    def link(self, row: int) -> Floats:
        return self.predictor.link(slice(row, row + 1))

    def survival(self, times: Floats) -> Curves:
        aux = self._aux
        require_room(len(times), len(aux))
        for row in np.flatnonzero(~self.missing).tolist():
            eta, stratum = self.link(row), self.strata[row]
            with np.errstate(over="ignore"):
                logs = self._distribution.log_survival(eta, aux, times, stratum)
                if self.late[row]:
                    logs -= self._distribution.log_survival(eta, aux, self.entry[row, None], stratum)
            yield row, np.exp(np.minimum(logs, 0.0))

    def restricted_mean(self, horizons: Floats) -> Curves:
        require_room(len(horizons), len(self.predictor.x))
        for row in np.flatnonzero(~self.missing).tolist():
            area = functools.partial(self._area, self.link(row), row)
            yield row, np.hstack(parallel_map(area, horizons.tolist()))

    def _area(self, eta: Floats, row: int, horizon: float) -> Floats:
        stratum, entry = self.strata[row, None], max(self.entry[row], 0.0)
        with np.errstate(over="ignore"):
            return self._distribution.restricted_mean(eta, self._aux, horizon, stratum, entry)


@dataclass(frozen=True)
class CoxSubjects(Subjects):
    """The baseline is drawn anew in each pass, from the same random numbers, so that all answers agree."""

    likelihood: CoxLikelihood

    @property
    def end(self) -> Floats:
        return self.follow_up

    @functools.cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self.likelihood)

    def survival(self, times: Floats) -> Curves:
        draws, cohorts = len(self.predictor.x), self._cohorts(np.flatnonzero(~self.missing))
        width = len(times) + int(self._baseline.by_chance.sum())
        require_room(width, draws)
        starts, step = list(cohorts), max(_HELD // (draws * width), 1)
        for first in range(0, len(starts), step):
            batch = starts[first : first + step]
            blocks = self._pass(batch, lambda path, start, part: path.at(times))
            for start in batch:
                hazards = Hazards.joined(blocks.pop(0))
                for row in cohorts[start]:
                    yield row, hazards.survival(self.link(row))

    def restricted_mean(self, horizons: Floats) -> Curves:
        draws, rows = len(self.predictor.x), np.flatnonzero(~self.missing)
        require_room(len(horizons), draws)
        step = max(_HELD // (draws * len(horizons)), 1)
        for first in range(0, len(rows), step):
            yield from self._areas(self._cohorts(rows[first : first + step]), horizons)

    def _areas(self, cohorts: dict[Start, list[int]], horizons: Floats) -> Curves:
        etas = {start: np.hstack([self.link(row) for row in rows]) for start, rows in cohorts.items()}

        def areas(path: Path, start: Start, part: slice) -> Floats:
            entry = max(start.entry, 0.0)
            return np.minimum(entry, horizons) + path.areas(etas[start][part], entry, horizons)

        for rows, blocks in zip(cohorts.values(), self._pass(list(cohorts), areas)):
            yield from zip(rows, np.concatenate(blocks).swapaxes(0, 1))

    def _cohorts(self, rows: Ints) -> dict[Start, list[int]]:
        cohorts: dict[Start, list[int]] = {}
        for row in rows.tolist():
            cohorts.setdefault(Start(int(self.strata[row]), float(self.entry[row])), []).append(row)
        return cohorts

    def _pass[R](self, starts: list[Start], keep: Callable[[Path, Start, slice], R]) -> list[list[R]]:
        """What is kept of the baseline, by start and then by block of draws."""
        predictor, baseline, size = self.predictor, self._baseline, self.likelihood.design.size
        fitted, step = self.likelihood.design.rows(), max(_BLOCK // size, 8)

        def block(first: int) -> list[R]:
            part = slice(first, first + step)
            eta = predictor.model.linear_predictor(predictor.x[part], fitted, slice(0, size))
            paths = baseline.draw(eta, starts, stream(predictor.seed, "baseline", first))
            return [keep(path, start, part) for path, start in zip(paths, starts)]

        with one_blas_thread():
            return [list(blocks) for blocks in zip(*parallel_map(block, range(0, len(predictor.x), step)))]


def _at_risk(
    likelihood: CoxLikelihood, strata: Ints, entry: Floats, missing: Bools, labels: pd.Index
) -> tuple[Floats, Floats]:
    """Where each row's curve starts and ends: someone is at risk throughout, up to and beyond its next event."""
    sets, following = likelihood.risk_sets, np.full(len(strata), np.inf)
    for stratum in np.unique(strata):
        own, times = strata == stratum, sets.time[sets.stratum == stratum][::-1]
        following[own] = np.append(times, np.inf)[np.searchsorted(times, entry[own], side="right")]
    known = following < np.inf
    if (bad := ~known & ~missing).any():
        raise ModelError(
            f"There is no Cox curve for {at_rows(bad, labels)}: its stratum has no events"
            f"{' after its entry' if (entry[bad] > 0).any() else ''}, so the data give no baseline hazard. Leave that "
            "row out, merge the stratum with another, or use family='piecewise' with a proper hazardprior."
        )
    stretch = likelihood.stretches.holding(following[known], strata[known])
    first, last = entry.copy(), np.full(len(strata), np.inf)
    first[known], last[known] = (
        np.maximum(entry[known], likelihood.stretches.lower[stretch]),
        likelihood.stretches.upper[stretch],
    )
    return first, last
