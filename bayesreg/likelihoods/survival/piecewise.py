"""Proportional hazards with a baseline that is constant within intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.family import Family
from bayesreg.likelihoods.survival import hazard_priors, piecewise_kernel
from bayesreg.likelihoods.survival.base import SurvivalLikelihood, refuse_link
from bayesreg.likelihoods.survival.intervals import Intervals, read_cuts
from bayesreg.likelihoods.survival.piecewise_distribution import PiecewiseDistribution
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.likelihoods.survival.times import Times, read_times, stratum_labels
from bayesreg.model import existence
from bayesreg.model.base import TableBuilders
from bayesreg.model.estimates import MLFit, wald_rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, PriorReaders
from bayesreg.priors import Improper, Normal
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.runtime.arrays import Floats, Ints, Part
from bayesreg.thresholds import MATERIAL_SHIFT

_LOG_RANGE = 300.0
"""The log of a hazard whose products with the others stay within the range of doubles."""
_LEAST_HEAP = 3
"""One or two events can fall on a cut by chance."""
_CENTRE = (
    "The baseline hazards, which are those of a row with every covariate at 0, are beyond the range of the arithmetic. "
    "Centre the covariates that are far from 0, as in I(year - 2000)."
)


@dataclass(frozen=True)
class Piecewise(Family):
    """Proportional hazards with a baseline that is constant within intervals.

    `intervals` is their number, for about as many events in each, or a list of the times at which to cut.
    """

    intervals: int | Sequence[float] = 8
    frailty: str = "lognormal"
    """As for `Cox`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "intervals", read_cuts(self.intervals))

    @property
    def effects(self) -> str:
        return self.frailty

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> PiecewiseLikelihood:
        refuse_link(link)
        return PiecewiseLikelihood(design, read_cuts(self.intervals), notes)

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> PiecewiseDistribution:
        labels = stratum_labels(design) if design.strata else None
        return PiecewiseDistribution(Intervals(**learnt["intervals"]), labels, learnt["first_entry"])


class PiecewiseLikelihood(SurvivalLikelihood):
    label = "Piecewise Exponential"
    separation = "the events always have the highest predictor (a monotone likelihood)"
    dic_note = "The deviance is taken at the means of the log hazards, so that the covariates' origins do not matter."
    distribution: PiecewiseDistribution
    times: Times

    def __init__(self, design: Design, cuts: int | tuple[float, ...], notes: Notes) -> None:
        super().__init__(design)
        self.times = times = read_times(design, notes, "A piecewise exponential model")
        self.outcome = times.outcome
        design.require((times.start >= 0) | np.isinf(times.start), "A start time must be zero or more", times.start)
        intervals = Intervals.of(times, design.freq, self.strata, cuts, notes)
        self.intervals, count = intervals, len(intervals.lower)
        labels = stratum_labels(design) if design.strata else None
        self.distribution = PiecewiseDistribution(intervals, labels, self.first_entries())
        start, weight = np.maximum(times.start, 0.0), design.weight * design.freq
        self.enter, self.leave = intervals.holding(start, self.strata), intervals.holding(times.stop, self.strata)
        self.leave -= ~times.event & (times.stop == intervals.lower[self.leave]) & (self.leave > self.enter)
        rows = np.argsort(self.enter * count + self.leave, kind="stable")
        self.rows = rows = rows[(times.event | (times.stop > start))[rows]]
        self.count, self.absorbed = design.freq[rows], self._blocks(rows)
        self.deaths = np.bincount(self.leave, weight * times.event, count)
        at_risk = Times(start[rows], times.stop[rows], times.event[rows])
        self.kernel = piecewise_kernel.likelihood(at_risk, weight[rows], self.enter[rows], self.leave[rows], intervals)
        self.time_at_risk = piecewise_kernel.time_at_risk(self.kernel.data)
        if (instant := (self.deaths > 0) & ~(self.time_at_risk > 0)).any():
            where = self.distribution.describe(instant)
            raise ModelError(f"{where} has events but no time at risk, so its hazard is infinite. Move that cut.")

    def _blocks(self, rows: Ints) -> Ints:
        """Numbers the runs of intervals that share no row, each of which has a level of its own."""
        enter, count = self.enter[rows], len(self.parameters)
        carried = np.cumsum(np.bincount(enter, None, count) - np.bincount(self.leave[rows], None, count))
        return np.unique(np.append(0, np.cumsum(carried == 0))[enter], return_inverse=True)[1]

    def refuse_mistakes(self, sampled: bool) -> None:
        """Events on a cut count in the interval after it, though their rows were at risk only in the one before."""
        super().refuse_mistakes(sampled)
        lower, count, freq = self.intervals.lower, len(self.parameters), self.design.freq
        on_cut = self.times.event & (self.times.stop == lower[self.leave]) & (self.times.stop > 0)
        heap = np.bincount(self.leave, on_cut * freq * self.design.weight, count)
        events = np.minimum(self.deaths, np.roll(self.deaths, 1) + heap)
        several = np.bincount(self.leave, on_cut * freq, count) >= _LEAST_HEAP
        if (heaped := several & (heap > MATERIAL_SHIFT * np.sqrt(events))).any():
            cuts, times = np.unique(lower[heaped]), np.unique(self.times.stop)
            later = np.append(times, times[-1] + 1)[np.searchsorted(times, cuts, side="right")]
            raise ModelError(
                f"Events are heaped on the cut at {listing(cuts.tolist())}. They would count in the interval after it, "
                "which biases the hazards on both sides. Cut between the recorded times, such as at "
                f"{listing(((cuts + later) / 2).tolist())}, or use family='cox'."
            )

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        start, stop, event = (values[part] for values in self.times)
        exposed = np.exp(eta) * (aux @ self.intervals.exposure(start, stop, self.strata[part]))
        return np.asarray(self.design.weight[part] * (event * (eta + np.log(aux)[:, self.leave[part]]) - exposed))

    def poisson_events(self) -> Floats:
        return np.asarray((self.design.weight * self.design.freq * self.times.event)[self.rows])

    # Maximum likelihood

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        overall = (self.deaths.sum() or 0.5) / self.time_at_risk.sum()
        rates = (self.deaths + 0.5) / (self.time_at_risk + 0.5 / overall) / np.exp(fixed.columns.offset).mean()
        return [np.append(np.zeros(len(fixed.names)), rates)]

    def pinned(self, first: int) -> list[Assignment]:
        """An interval with no event has the estimate 0, so its hazard is held where it counts for nothing."""
        empty = np.flatnonzero(self.deaths == 0).tolist()
        return [Assignment((first + j,), Normal(-_LOG_RANGE, sd=1), on_log=True) for j in empty]

    def recession_directions(self, matrix: Floats, limits: Floats) -> Floats:
        """With free hazards the condition is Breslow's, for risk sets in which each interval is one moment."""
        if not self.has_events:
            return np.eye(matrix.shape[1])
        start, place = np.array(self.leave, float), np.zeros(self.design.size, np.int64)
        start[self.rows], place[self.rows] = self.enter[self.rows] - 1, np.arange(len(self.rows))
        sets = RiskSets.of(Times(start, self.leave.astype(float), self.times.event), self.strata)
        return sets.recession_directions(matrix[place[sets.rows]], limits, level_ties=True)

    def _out_of_range(self, x: Floats) -> bool:
        hazards = x[..., -len(self.deaths) :][..., self.deaths > 0]
        return not ((hazards > np.exp(-_LOG_RANGE / 1.2)) & (hazards < np.exp(_LOG_RANGE / 1.2))).all()

    def ml_doubt(self, fit: FixedFit) -> str:
        return _CENTRE if not fit.ml.infinite and self._out_of_range(fit.ml.x) else super().ml_doubt(fit)

    def ml_rows(self, ml: MLFit, first: int, alpha: float) -> list[pd.DataFrame]:
        seen = self.deaths > 0
        estimate = np.where(seen, ml.x[first:], np.where(self.time_at_risk > 0, 0.0, np.nan))
        error = np.where(seen, ml.errors[first:], np.nan)
        return [wald_rows(self.distribution.hazards, estimate, error, alpha, (0.0, np.inf))]

    # Priors

    def prior_readers(self, first: int, notes: Notes) -> PriorReaders:
        return hazard_priors.readers(self.distribution, first, notes)

    def default_prior(self, index: int, fit: FixedFit) -> Assignment:
        return Assignment((index,), Improper(), stated=False)

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        hazard_priors.check(self.distribution, self.deaths, prior)
        if not fit.ml.infinite and self._out_of_range(fit.ml.x):
            raise ModelError(_CENTRE)
        return super().completed(prior, chosen, fit, notes)

    def still_unbounded(self, names: list[str], prior: JointPrior, fixed: FixedEffects) -> list[str]:
        """Hazards that their prior holds cannot follow a coefficient out."""
        if not (names and hazard_priors.held(prior).all()):
            return names
        free, event = prior.improper[: prior.coefficients], self.times.event[self.rows]
        matrix = fixed.columns.matrix[:, free]
        moving = existence.recession_directions(-matrix[~event], matrix[event]).any(axis=1)
        return [name for name in np.array(fixed.names)[free][moving].tolist() if name in names]

    def review(self, prior: JointPrior, x: Floats, notes: Notes) -> None:
        if self._out_of_range(x):
            raise ModelError(_CENTRE)
        super().review(prior, x, notes)

    # What is printed

    def posterior_mean(self, x: Floats) -> Floats:
        count = len(self.deaths)
        return np.append(x[:, :-count].mean(axis=0), np.exp(np.log(x[:, -count:]).mean(axis=0)))

    def definitions(self, names: Sequence[str], has_baseline: bool) -> dict[str, str]:
        spans = zip(self.distribution.hazards, self.intervals.lower, self.intervals.upper)
        return {f"interval of {name}": f"[{a:.8g}, {b:.8g})" for name, a, b in spans if name in names}

    def tables(self) -> TableBuilders:
        return super().tables() | {"Partition": self._partition}

    def _partition(self) -> pd.DataFrame:
        count, freq = len(self.deaths), self.design.freq
        ending = self.intervals.holding(self.times.stop, self.strata)
        columns = {"Lower": self.intervals.lower, "Upper": self.intervals.upper}
        columns["N"] = np.bincount(ending, freq, count).astype(int)
        columns["Events"] = np.bincount(ending, freq * self.times.event, count).astype(int)
        index = pd.Index(self.distribution.hazards, name="Parameter")
        table = pd.DataFrame(columns | {"Exposure": self.time_at_risk}, index)
        table.attrs = {
            "title": "Constant Hazard Time Intervals",
            "note": "N counts the rows that end in [Lower, Upper).",
        }
        return table
