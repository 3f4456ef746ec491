"""The intervals of a piecewise exponential model, each closed below and open above, as in SAS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.survival.times import Times, without_rounding
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Floats, Ints

MOST_HAZARDS = 500


@dataclass(frozen=True)
class Intervals:
    """An entry for each interval of each stratum, in order."""

    lower: Floats
    upper: Floats
    stratum: Ints

    @classmethod
    def of(cls, times: Times, freq: Floats, strata: Ints, wanted: int | tuple[float, ...], notes: Notes) -> Intervals:
        """`wanted` is a number of intervals for each stratum, or the cut points that all share."""
        count = int(strata.max()) + 1
        if (hazards := count * (wanted if isinstance(wanted, int) else len(wanted) + 1)) > MOST_HAZARDS:
            raise ModelError(
                f"The intervals and strata give {hazards:,} baseline hazards, and the limit is {MOST_HAZARDS}. Use "
                "fewer, or family='cox'."
            )
        if isinstance(wanted, int):
            events = [times.event & (strata == s) for s in range(count)]
            cuts = [default_cuts(times.stop[rows], freq[rows], wanted) for rows in events]
            if min(map(len, cuts)) + 1 < wanted:
                notes.add(f"There are too few distinct event times for {wanted} intervals, so fewer are used.")
        else:  # A cut must not fall between a time and its own rounding error.
            cuts = [without_rounding(np.append(wanted, times.stop), np.ptp(times.stop))[: len(wanted)]] * count
        lower, upper = (np.concatenate([np.insert(c, len(c) * (end > 0), end) for c in cuts]) for end in (0, np.inf))
        return cls(lower, upper, np.repeat(np.arange(count), [len(c) + 1 for c in cuts]))

    def holding(self, time: Floats, strata: Ints) -> Ints:
        """The interval that each time is in."""
        edges = np.unique(self.lower)
        own, asked = (
            s * len(edges) + np.searchsorted(edges, t, "right") for t, s in ((self.lower, self.stratum), (time, strata))
        )
        return np.asarray(np.searchsorted(own, asked, "right") - 1)

    def exposure(self, start: ArrayLike, stop: ArrayLike, strata: ArrayLike) -> Floats:
        """A row for each interval, with the time that each column spends in it."""
        span = np.minimum(self.upper[:, None], stop) - np.maximum(self.lower[:, None], start)
        return np.where((self.stratum[:, None] == strata) & (span > 0), span, 0.0)


def default_cuts(event_times: Floats, freq: Floats, intervals: int) -> Floats:
    """Each interval takes its share of the events that are left, rounded up, and ends midway to the next event."""
    values, place = np.unique(event_times, return_inverse=True)
    passed, used, cuts = np.cumsum(np.bincount(place, freq)), 0.0, []
    for left in range(intervals, 1, -1) if len(values) else ():
        k = np.searchsorted(passed, used + math.ceil((passed[-1] - used) / left))
        if k >= len(values) - 1:
            break
        cuts.append((values[k] + values[k + 1]) / 2)
        used = passed[k]
    return np.array(cuts, float)


def read_cuts(given: int | Sequence[float]) -> int | tuple[float, ...]:
    """A number of intervals, or the cut points."""
    cuts = np.asarray(given)
    if cuts.ndim == 0:
        return whole_number(given, "The number of intervals", 1)
    if cuts.ndim > 1 or cuts.dtype.kind not in "fiu" or not (np.diff(cuts * 1.0) > 0).all() or not (cuts >= 0).all():
        raise ModelError(f"Cut points must be times in increasing order, none negative, not {given!r}.")
    return tuple(float(cut) for cut in cuts if 0 < cut < np.inf)
