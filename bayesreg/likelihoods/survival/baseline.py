"""Draws of a Cox model's baseline hazard, given the predictors of the fitted rows.

At an event time, the first event adds an exponential variable over the risk set's sum. That hazard builds up evenly
over the wait for the event, so a time with no event yet is not one with no risk. Events that are tied with the first
add a jump at the time itself. It comes from the odds of failing then, for the mean risk of those who did: the odds of
a beta variable, with the events and the survivors for its counts.

Each treatment of ties estimates another effect, and so gives a row of `ratio` times that mean risk another chance:

    Efron's and the exact   a hazard ratio   1 - (1 + odds) ** -ratio
    the discrete            an odds ratio    ratio odds / (1 + ratio odds)
    Breslow's               a risk ratio     ratio odds / (1 + odds)

Where ties are light, Breslow's treatment keeps its usual jump: gamma, with the risk set's sum for its rate.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.likelihoods.survival import cox_kernel, curve_kernels
from bayesreg.likelihoods.survival.cox import CoxLikelihood
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.thresholds import MATERIAL_SHIFT

_RARE = 0.01
"""Where a smaller share of those at risk fail together, the three ratios are as good as equal, and Efron's is used."""
_LOG_RATIO = 50.0
"""The most that a hazard ratio's log may be, for its product with any hazard to stay within range."""


class Start(NamedTuple):
    """A curve is for those of `stratum` who are still alive at `entry`."""

    stratum: int
    entry: float


class Hazards(NamedTuple):
    """The baseline up to some times. Its logs have a row for each draw."""

    log_cumulative: Floats
    """By time: the part to which hazards are proportional."""
    log_chances: Floats
    """By tied time that is not in that part: the chance of failing then, or with `odds` its odds."""
    passed: Ints
    """By time: how many of those tied times it has reached."""
    odds: bool

    @classmethod
    def joined(cls, blocks: Sequence[Hazards]) -> Hazards:
        """Blocks of draws, end to end."""
        cumulative = np.vstack([block.log_cumulative for block in blocks])
        chances = np.vstack([block.log_chances for block in blocks])
        return blocks[0]._replace(log_cumulative=cumulative, log_chances=chances)

    def survival(self, eta: Floats) -> Floats:
        """By draw and time. `eta` is a column."""
        with np.errstate(over="ignore"):
            values = eta + self.log_cumulative  # It is large, so it is worked on in place.
            np.negative(np.exp(values, out=values), out=values)
            return self.after_chances(np.exp(values, out=values), eta)

    def after_chances(self, alive: Floats, eta: Floats) -> Floats:
        """`alive`, times the chance of outliving the tied times that are not in the proportional part."""
        if not self.log_chances.size:
            return alive
        with np.errstate(over="ignore"):
            chances = np.exp(eta + self.log_chances)
        each = 1 / (1 + chances) if self.odds else np.maximum(1 - chances, 0.0)
        return alive * np.column_stack([np.ones(len(each)), np.cumprod(each, axis=1)])[:, self.passed]


class Path(NamedTuple):
    """The baseline from one `Start` on, as a series of waits for the next event. Its logs have a row for each draw."""

    begin: Floats
    end: Floats
    log_gradual: Floats
    """By wait: the hazard that builds up during it."""
    jump_wait: Ints
    log_jumps: Floats
    """The proportional hazards that end some waits."""
    chance_time: Floats
    log_chances: Floats
    odds: bool

    def at(self, times: Floats) -> Hazards:
        wait = np.searchsorted(self.end, times, side="right")
        fraction = self._fraction(wait, times)
        cumulative = curve_kernels.log_cumulative(self.log_gradual, self.log_jumps, self.jump_wait, wait, fraction)
        passed = np.searchsorted(self.chance_time, times, side="right")
        return Hazards(cumulative, self.log_chances[:, : passed.max()], passed, self.odds)

    def _fraction(self, wait: Ints, times: Floats) -> Floats:
        """How much of its wait has gone by at each time. There is no hazard after the last event."""
        begin, end = np.append(self.begin, np.inf)[wait], np.append(self.end, np.inf)[wait]
        fraction, begun = np.zeros(len(times)), times > begin
        fraction[begun] = (times - begin)[begun] / (end[begun] - begin[begun])
        return fraction

    def areas(self, eta: Floats, entry: float, horizons: Floats) -> Floats:
        """Under the curves from `entry` on, by draw, column of `eta` and horizon."""
        edges = np.unique(np.concatenate([[entry], self.end[self.end < horizons.max()], horizons[horizons > entry]]))
        areas = np.zeros((*eta.shape, len(horizons)))
        if len(edges) < 2:
            return areas
        lower, upper = edges[:-1], edges[1:]
        hazards, wait = self.at(lower), np.searchsorted(self.end, lower, side="right")
        fraction, wait = self._fraction(wait, upper) - self._fraction(wait, lower), np.minimum(wait, len(self.end) - 1)
        widths = np.where(upper[:, None] <= horizons, (upper - lower)[:, None], 0.0)
        reference = np.full(len(eta), np.inf)
        for row, own in enumerate(np.ascontiguousarray(eta.T)):
            if not (np.abs(own - reference) < _LOG_RATIO).all():  # Rows share the exponentials of one that is near.
                reference, before = own, hazards.log_cumulative.copy()
                rises = curve_kernels.span_hazards(own, before, self.log_gradual, wait, fraction)
            means = curve_kernels.mean_survival(np.exp(own - reference), before, rises)
            areas[:, row] = hazards.after_chances(means, own[:, None]) @ widths
        return areas


class Baseline:
    """What does not depend on the draw. Slots are those of the model's risk sets, latest first."""

    def __init__(self, cox: CoxLikelihood) -> None:
        design, sets = cox.design, cox.risk_sets
        self.sets, self.data, self.odds = sets, cox.summing, cox.ties == "discrete"
        weight = (design.weight * design.freq)[sets.rows]
        count, deaths = sets.failing(design.freq[sets.rows]), sets.failing(weight)
        self.first, self.tied = deaths / count, np.flatnonzero(count > 1)
        self.deaths, self.others = deaths[self.tied], (deaths - self.first)[self.tied]
        at_risk = cox_kernel.risk_sums(self.data, weight[None])[0]
        self.gamma = cox.ties == "breslow" and not _heavy(deaths, self.first, at_risk, sets.stratum)
        proportional = self.gamma or cox.ties in ("efron", "exact")
        self.by_chance = ((deaths / at_risk)[self.tied] >= _RARE) & (not proportional)
        """For each tied slot, whether its jump is kept apart from the proportional hazards."""
        self.begin = _waits(cox)

    def slots(self, start: Start) -> Ints:
        """Those that follow a start, earliest first."""
        own = np.arange(*np.searchsorted(self.sets.stratum, [start.stratum, start.stratum + 1]))[::-1]
        return own[self.sets.time[own] > start.entry]

    def draw(self, eta: Floats, starts: Sequence[Start], rng: np.random.Generator) -> Iterator[Path]:
        """For each row of the design's predictors. The random numbers do not depend on `starts`."""
        sets, tied = self.sets, self.tied
        shared = len(tied) > 0 and not self.gamma
        log_sums, shares = np.empty((len(eta), sets.slots)), np.empty((len(eta), sets.slots if shared else 0))
        cox_kernel.risk_shares(self.data, np.ascontiguousarray(eta), sets.rows, log_sums, shares)
        gradual, jumps = _log_gamma(rng, self.first, len(eta)), _log_gamma(rng, self.others, len(eta))
        gradual -= log_sums
        if shared:
            jumps = self._from_odds(jumps, np.clip(shares[:, tied], 1e-200, 1.0), rng)
        jumps -= log_sums[:, tied]
        jump_of = np.full(sets.slots, -1)
        jump_of[tied] = np.arange(len(tied))
        for start in starts:
            slots = self.slots(start)
            end, begin, own = sets.time[slots], self.begin[slots], gradual.take(slots, axis=1)
            if start.entry > begin[0]:
                own[:, 0] += np.log((end[0] - start.entry) / (end[0] - begin[0]))
                begin[0] = start.entry
            waits = np.flatnonzero(jump_of[slots] >= 0)
            jump = jump_of[slots[waits]]
            apart = self.by_chance[jump]
            proportional, chances = jumps.take(jump[~apart], axis=1), jumps.take(jump[apart], axis=1)
            yield Path(begin, end, own, waits[~apart], proportional, end[waits[apart]], chances, self.odds)

    def _from_odds(self, log_events: Floats, shares: Floats, rng: np.random.Generator) -> Floats:
        """By tied slot, the log jump for the whole risk set's sum. `shares` is the part of that sum which fails."""
        log_odds = log_events - np.log(rng.standard_gamma(self.deaths * (1 - shares) / shares + 1))
        hazard = np.log1p(np.exp(log_odds))
        with np.errstate(divide="ignore"):
            jumps = np.where(self.by_chance, log_odds if self.odds else log_odds - hazard, np.log(hazard))
        return np.asarray(jumps - np.log(shares / self.deaths))


def _heavy(deaths: Floats, first: Floats, at_risk: Floats, stratum: Ints) -> bool:
    """Whether Breslow's jumps ever leave a cumulative hazard materially short of Efron's, taking all risks as equal."""
    shortfall = np.log((at_risk + first) / np.maximum(at_risk - deaths + first, first))
    shortfall -= deaths / at_risk
    steps = pd.DataFrame({"shortfall": np.maximum(shortfall, 0.0), "variance": deaths / at_risk**2})
    totals = steps[::-1].groupby(stratum[::-1]).cumsum()
    return bool((totals["shortfall"] > MATERIAL_SHIFT * np.sqrt(totals["variance"])).any())


def _waits(cox: CoxLikelihood) -> Floats:
    """When the wait for each slot began: at the event before it, or when someone came to be at risk again."""
    sets = cox.risk_sets
    follows = np.append(sets.stratum[1:] == sets.stratum[:-1], False)
    previous = np.where(follows, np.roll(sets.time, -1), 0.0)
    return np.maximum(previous, cox.stretches.lower[cox.stretches.holding(sets.time, sets.stratum)])


def _log_gamma(rng: np.random.Generator, shapes: Floats, draws: int) -> Floats:
    size = draws, len(shapes)
    values = rng.standard_exponential(size) if (shapes == 1).all() else rng.standard_gamma(shapes, size)
    values += 1e-300
    return np.log(values, out=values)
