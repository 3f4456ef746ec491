"""Proportional hazards with a baseline that is constant within intervals."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.survival import hazard_priors
from bayesreg.likelihoods.survival.base import MATERIAL_SHIFT, HazardModel
from bayesreg.likelihoods.survival.intervals import Intervals
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.likelihoods.survival.times import Times, read_times, stratum_labels
from bayesreg.model import existence
from bayesreg.model.base import Model, wald_rows
from bayesreg.options import Options
from bayesreg.priors import Normal
from bayesreg.priors.coefficients import Choice
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.runtime.vecmath import exp, log
from bayesreg.targets.base import Target
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data, Likelihood, compile_likelihood, pack
from bayesreg.targets.modes import Peak

_LOG_RANGE = 300.0
_LEAST_HEAP = 3
"""One or two events can fall on a cut by chance."""
_EVENT, _ROW_WEIGHT, _HEAD, _TAIL = range(4)
"""The rows of the data, all weighted. The head and tail are the times at risk in a row's first and last intervals."""
_DEATHS, _WIDTH = range(2)
"""The rows of the table, by interval."""
_BEGIN, _END, _ENTER, _LEAVE, _RUN_FIELDS = range(5)
"""What the index has for each run: its rows, and its first and last intervals."""
_CENTRE = (
    "The baseline hazards, which are those of a row with every covariate at 0, are beyond the range of the arithmetic. "
    "Centre the covariates that are far from 0, as in I(year - 2000)."
)


def piecewise(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
    """Rows come in runs that enter in the same interval and leave in the same."""
    deaths, width, total = data.table[_DEATHS], data.table[_WIDTH], 0.0
    for j in range(len(aux)):
        total += deaths[j] * log(aux[j])
        aux_score[j] = deaths[j] / aux[j]
    for run in range(0, len(data.index), _RUN_FIELDS):
        rows = slice(data.index[run + _BEGIN], data.index[run + _END])
        enter, leave = data.index[run + _ENTER], data.index[run + _LEAVE]
        event, weight = data.rows[_EVENT, rows], data.rows[_ROW_WEIGHT, rows]
        head, tail = data.rows[_HEAD, rows], data.rows[_TAIL, rows]
        own, early, late, between = eta[rows], aux[enter], aux[leave], 0.0
        for j in range(enter + 1, leave):
            between += aux[j] * width[j]
        if order == VALUE:
            for i in range(len(own)):
                total += event[i] * own[i] - exp(own[i]) * (early * head[i] + between * weight[i] + late * tail[i])
            continue
        score, expected, heads, wholes, tails = out[SCORE, rows], out[WEIGHT, rows], 0.0, 0.0, 0.0
        for i in range(len(own)):
            risk = exp(own[i])
            a, b, c = risk * head[i], risk * weight[i], risk * tail[i]
            expected[i] = mean = early * a + between * b + late * c
            score[i], total = event[i] - mean, total + event[i] * own[i] - mean
            heads, wholes, tails = heads + a, wholes + b, tails + c
        aux_score[enter] -= heads
        aux_score[leave] -= tails
        for j in range(enter + 1, leave):
            aux_score[j] -= wholes * width[j]
    return total if abs(total) < np.inf else -np.inf


@functools.cache
def _compiled() -> Any:
    return compile_likelihood(piecewise)


class PiecewiseModel(HazardModel):
    label = "Piecewise Exponential"
    prior_options = ("coeffprior", "hazardprior")
    separation = "the events always have the highest predictor (a monotone likelihood)"
    dic_note = "The deviance is taken at the means of the log hazards, so that the covariates' origins do not matter."

    def __init__(self, design: Design, wanted: int | tuple[float, ...], notes: Notes) -> None:
        super().__init__(design, notes)
        self.times = times = read_times(design, notes, "A piecewise exponential model")
        self.bounds = times.bounds
        design.require((times.start >= 0) | np.isinf(times.start), "A start time must be zero or more", times.start)
        self.intervals = intervals = Intervals.of(times, design.freq, self.strata, wanted, notes)
        count, labels = len(intervals.lower), stratum_labels(design)
        numbers = np.arange(count) - np.searchsorted(intervals.stratum, intervals.stratum) + 1
        names = [
            f"Lambda{k}[{labels[s]}]" if design.strata else f"Lambda{k}" for k, s in zip(numbers, intervals.stratum)
        ]
        self.hazards, self.auxiliaries = names, [Parameter(name, 0.0) for name in names]
        start = np.maximum(times.start, 0.0)
        self.enter, self.leave = intervals.holding(start, self.strata), intervals.holding(times.stop, self.strata)
        self.leave -= ~times.event & (times.stop == intervals.lower[self.leave]) & (self.leave > self.enter)
        run = self.enter * count + self.leave
        rows = np.argsort(run, kind="stable")
        rows = rows[(times.event | (times.stop > start))[rows]]
        self.use_rows(rows, design.freq[rows], absorbed=self._blocks(rows))

        weight = design.weight * design.freq
        head = np.where(self.enter < self.leave, intervals.upper[self.enter] - start, 0.0)
        tail = times.stop - np.maximum(intervals.lower[self.leave], start)
        runs, begin = np.unique(run[rows], return_index=True)
        self.deaths = np.bincount(self.leave, weight * times.event, count)
        data = pack(
            (weight * np.array([times.event, np.ones(design.size), head, tail]))[:, rows],
            np.column_stack([begin, np.append(begin[1:], len(rows)), *np.divmod(runs, count)]).ravel(),
            [self.deaths, intervals.upper - intervals.lower],
        )
        self.likelihood = Likelihood(_compiled, data, len(rows), log_concave=True, cost=1 + 30 * len(runs) / len(rows))
        if (instant := (self.deaths > 0) & ~(self.time_at_risk > 0)).any():
            raise ModelError(
                f"{self.describe(instant)} has events but no time at risk, so its hazard is infinite. Move that cut."
            )

    def refuse_mistakes(self, options: Options | None) -> None:
        """Events on a cut count in the interval after it, though their rows were at risk only in the one before."""
        super().refuse_mistakes(options)
        lower, count, freq = self.intervals.lower, len(self.hazards), self.design.freq
        on_cut = self.times.event & (self.times.stop == lower[self.leave]) & (self.times.stop > 0)
        heap = np.bincount(self.leave, on_cut * freq * self.design.weight, count)
        events = np.minimum(self.deaths, np.roll(self.deaths, 1) + heap)
        heaped = (np.bincount(self.leave, on_cut * freq, count) >= _LEAST_HEAP) & (
            heap > MATERIAL_SHIFT * np.sqrt(events)
        )
        if heaped.any():
            cuts, times = np.unique(lower[heaped]), np.unique(self.times.stop)
            later = np.append(times, times[-1] + 1)[np.searchsorted(times, cuts, side="right")]
            raise ModelError(
                f"Events are heaped on the cut at {listing(cuts.tolist())}. They would count in the interval after it, "
                "which biases the hazards on both sides. Cut between the recorded times, such as at "
                f"{listing(((cuts + later) / 2).tolist())}, or use family='cox'."
            )

    def _blocks(self, rows: Ints) -> Ints:
        """Numbers the runs of intervals that share no row, each of which has a level of its own."""
        enter, count = self.enter[rows], len(self.hazards)
        carried = np.cumsum(np.bincount(enter, None, count) - np.bincount(self.leave[rows], None, count))
        return np.unique(np.append(0, np.cumsum(carried == 0))[enter], return_inverse=True)[1]

    def _exposed(self, rows: Ints) -> RiskSets:
        """Risk sets in which each interval is one moment, for `rows` and no others."""
        start = np.array(self.leave, float)
        start[rows] = self.enter[rows] - 1
        return RiskSets.of(Times(start, self.leave.astype(float), self.times.event), self.strata)

    @functools.cached_property
    def time_at_risk(self) -> Floats:
        """In each interval, weighted as the events are."""
        data, count = self.likelihood.data, len(self.hazards)
        _, weight, head, tail = data.rows
        enter, leave = self.enter[self.rows], self.leave[self.rows]
        through = np.zeros(count)
        for begin, end, first, last in data.index.reshape(-1, _RUN_FIELDS):
            through[first + 1 : last] += weight[begin:end].sum() * data.table[_WIDTH, first + 1 : last]
        return np.asarray(through + np.bincount(enter, head, count) + np.bincount(leave, tail, count))

    def describe(self, which: Bools) -> str:
        lower, upper = self.intervals.lower, self.intervals.upper
        return listing((f"{self.hazards[j]} on [{lower[j]:g}, {upper[j]:g})" for j in np.flatnonzero(which)), 4)

    def starts(self) -> list[Floats]:
        overall = (self.deaths.sum() or 0.5) / self.time_at_risk.sum()
        rates = (self.deaths + 0.5) / (self.time_at_risk + 0.5 / overall) / np.exp(self.columns.offset).mean()
        return [np.append(np.zeros(len(self.coefficients)), rates)]

    def maximum(self, prior: JointPrior | None = None, iterations: int = 100) -> Peak:
        """An interval with no event has the estimate 0, so its hazard is pinned where it counts for nothing."""
        p = len(self.coefficients)
        prior = prior or JointPrior(self.parameters, p)
        pins = [
            Assignment((p + int(j),), Normal(-_LOG_RANGE, sd=1), on_log=True) for j in np.flatnonzero(self.deaths == 0)
        ]
        return super().maximum(replace(prior, assignments=(*prior.assignments, *pins)), iterations)

    def target(self, prior: JointPrior) -> Target:
        return super().target(prior) if self.deaths.all() else Model.target(self, prior)

    def open_space(self, free: Bools, limits: Floats) -> Floats:
        """With free hazards the condition is Breslow's, among the rows that are at risk in an interval."""
        if not self.has_events:
            return np.eye(np.count_nonzero(free))
        sets, place = self._exposed(self.rows), np.zeros(self.size, np.int64)
        place[self.rows] = np.arange(len(self.rows))
        return sets.open_space(self.columns.matrix[place[sets.rows]][:, free], limits, level_ties=True)

    def _out_of_range(self, x: Floats) -> bool:
        hazards = x[..., len(self.coefficients) :][..., self.deaths > 0]
        return not ((hazards > np.exp(-_LOG_RANGE / 1.2)) & (hazards < np.exp(_LOG_RANGE / 1.2))).all()

    def ml_doubt(self) -> str:
        return _CENTRE if not self.ml.infinite and self._out_of_range(self.ml.x) else super().ml_doubt()

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        p, seen = len(self.coefficients), self.deaths > 0
        estimate = np.where(seen, self.ml.x[p:], np.where(self.time_at_risk > 0, 0.0, np.nan))
        error = np.where(seen, np.sqrt(np.diag(self.ml.covariance)[p:]), np.nan)
        return [wald_rows(self.hazards, estimate, error, alpha, positive=True)]

    def auxiliary_priors(self, options: Options) -> list[Assignment]:
        return hazard_priors.assign(self, options.hazardprior)

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        hazard_priors.check(self, prior)
        if self.ml_doubt() == _CENTRE:
            raise ModelError(_CENTRE)
        return super().ensure_posterior(prior, choice, default)

    def unbounded(self, prior: JointPrior) -> list[str]:
        """Hazards that their prior holds cannot follow a coefficient out."""
        names, free = super().unbounded(prior), prior.improper[: prior.coefficients]
        if names and hazard_priors.held(prior).all():
            matrix, event = self.columns.matrix[:, free], self.times.event[self.rows]
            moving = existence.open_space(-matrix[~event], matrix[event]).any(axis=1)
            return [name for name in np.array(self.coefficients)[free][moving].tolist() if name in names]
        return names

    def review(self, prior: JointPrior, x: Floats) -> None:
        if self._out_of_range(x):
            raise ModelError(_CENTRE)
        super().review(prior, x)

    def posterior_mean(self, x: Floats) -> Floats:
        p = len(self.coefficients)
        return np.append(x[:, :p].mean(axis=0), np.exp(np.log(x[:, p:]).mean(axis=0)))

    def meaning(self, names: Sequence[str]) -> dict[str, str]:
        spans = zip(self.hazards, self.intervals.lower, self.intervals.upper)
        own = {f"interval of {name}": f"[{a:.8g}, {b:.8g})" for name, a, b in spans if name in names}
        return super().meaning(names) | own

    def _rates(self, x: Floats) -> Floats:
        return x[:, len(self.coefficients) : len(self.parameters)]

    def log_survival(self, eta: Floats, x: Floats, time: Any, strata: Any) -> Floats:
        return np.asarray(-np.exp(eta) * (self._rates(x) @ self.intervals.exposure(0.0, time, strata)))

    def restricted_mean(self, eta: Floats, x: Floats, horizon: float, strata: Ints, entry: Any = 0.0) -> Floats:
        area, alive, risk = np.zeros(eta.shape) + np.minimum(entry, horizon), np.ones(eta.shape), np.exp(eta)
        for rate, span in zip(self._rates(x).T, self.intervals.exposure(entry, horizon, strata)):
            hazard = np.maximum(risk * rate[:, None], 1e-300)
            area -= alive * np.expm1(-hazard * span) / hazard
            alive *= np.exp(-hazard * span)
        return area

    def mean(self, eta: Floats, x: Floats) -> Floats:
        """The last interval's hazard goes on for ever."""
        if self.design.strata:
            raise ModelError("With strata, use rmst() for a mean time up to a horizon, or kind='link'.")
        strata = np.zeros(1, np.int64)
        return self.restricted_mean(eta, x, np.inf, strata, np.maximum(self.stretches.first_entry(strata), 0.0))

    def mean_after_entry(self, eta: Floats, x: Floats, rows: Rows, part: slice | Ints) -> Floats:
        """Of the time, for rows that have outlived their entry."""
        entry = np.maximum(self.entries(rows, part), 0.0)
        return self.restricted_mean(eta, x, np.inf, self.strata_of(rows)[part], entry)

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        """Uncensored times. Each is conditional on its row's entry."""
        start = np.maximum(self.entries(rows, part), 0.0)
        left, time = rng.standard_exponential(eta.shape) * np.exp(-eta), np.zeros(eta.shape) + start
        for rate, span in zip(self._rates(x).T, self.intervals.exposure(start, np.inf, self.strata_of(rows)[part])):
            spent = np.clip(left / rate[:, None], 0.0, span)
            time, left = time + spent, left - spent * rate[:, None]
        return np.asarray(time)

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        (start, stop, event), rates = (values[part] for values in self.times), self._rates(x)
        exposed = np.exp(eta) * (rates @ self.intervals.exposure(start, stop, self.strata[part]))
        return np.asarray(self.design.weight[part] * (event * (eta + np.log(rates)[:, self.leave[part]]) - exposed))

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        return super().tables() | {"Partition": self._partition}

    def _partition(self) -> pd.DataFrame:
        count, freq, stop = len(self.hazards), self.design.freq, self.times.stop
        ending = self.intervals.holding(stop, self.strata)
        columns = {"Lower": self.intervals.lower, "Upper": self.intervals.upper}
        columns["N"] = np.bincount(ending, freq, count).astype(int)
        columns["Events"] = np.bincount(ending, freq * self.times.event, count).astype(int)
        table = pd.DataFrame(columns | {"Exposure": self.time_at_risk}, pd.Index(self.hazards, name="Parameter"))
        table.attrs = {
            "title": "Constant Hazard Time Intervals",
            "note": "N counts the rows that end in [Lower, Upper).",
        }
        return table
