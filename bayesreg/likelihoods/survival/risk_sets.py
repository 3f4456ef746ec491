"""Who is at risk when, arranged so that the sum over every risk set needs no subtraction.

A *slot* is an event time in a stratum. Slots run from the latest time to the earliest, so a row is at risk in a run of
them. A run that reaches the end of its block is one *piece*. Any other is cut in two at its roundest slot number, as in
a disjoint sparse table. Pieces that end at the same slot share a *chain* of *cells*, and a running sum along the chain
gives each slot its share. A row therefore costs at most two additions, however long it is at risk.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesreg.likelihoods.survival.times import Times
from bayesreg.model import existence
from bayesreg.runtime.arrays import Bools, Floats, Ints


class Chains(NamedTuple):
    piece_row: Ints
    piece_cell: Ints
    start: Ints
    """Cuts the cells into chains."""
    slot: Ints
    """Of each cell."""

    def highest(self, values: Floats, slots: int) -> Ints:
        """For each slot, the row at risk that has the highest value, or -1 if there is none."""
        order = np.argsort(values)
        rank = np.empty_like(order)
        rank[order] = np.arange(1, len(order) + 1)
        cells, best = np.zeros(len(self.slot), np.int64), np.zeros(slots, np.int64)
        np.maximum.at(cells, self.piece_cell, rank[self.piece_row])
        lift = np.repeat(np.arange(len(self.start) - 1) * (len(order) + 1), np.diff(self.start))
        np.maximum.at(best, self.slot, np.maximum.accumulate(cells + lift) - lift)
        return np.asarray(np.append(-1, order)[best])


@dataclass(frozen=True)
class RiskSets:
    """Row i of `rows` is at risk in slots `first[i]` to `last[i]`, and with `event[i]` it fails in the first of them.

    Rows are in order of their first slot, with the events last.
    """

    rows: Ints
    first: Ints
    last: Ints
    event: Bools
    time: Floats
    stratum: Ints
    """The last two have an entry for each slot."""

    @classmethod
    def of(cls, times: Times, strata: Ints) -> RiskSets:
        """Rows that are at risk at no event time are left out."""
        values = np.unique(times.stop[times.event])
        late, early = (
            (strata + 1) * len(values) - np.searchsorted(values, time, side="right")
            for time in (times.stop, times.start)
        )
        keys = np.unique(late[times.event])
        first, last = np.searchsorted(keys, late), np.searchsorted(keys, early) - 1
        rows = np.flatnonzero(first <= last)
        rows = rows[np.argsort(2 * first[rows] + times.event[rows], kind="stable")]
        stratum, place = np.divmod(keys, len(values))
        return cls(rows, first[rows], last[rows], times.event[rows], values[::-1][place], stratum)

    @classmethod
    def without_events(cls, strata: Ints) -> RiskSets:
        """One slot for each stratum, at which nobody fails."""
        rows, stratum = np.argsort(strata, kind="stable"), np.unique(strata)
        slot = np.searchsorted(stratum, strata[rows])
        return cls(rows, slot, slot, np.zeros(len(rows), bool), np.full(len(stratum), np.inf), stratum)

    @property
    def slots(self) -> int:
        return len(self.time)

    def failing(self, values: Floats) -> Floats:
        """The sum in each slot over the rows that fail there."""
        return np.asarray(np.bincount(self.first, values * self.event, self.slots), float)

    @functools.cached_property
    def at_risk(self) -> Ints:
        """How many rows each slot has."""
        return np.cumsum(np.bincount(self.first, None, self.slots + 1) - np.bincount(self.last + 1))[:-1]

    @functools.cached_property
    def blocks(self) -> Ints:
        """Cuts the slots into runs that share no row. Nothing that is constant within blocks can be estimated."""
        carried = self.at_risk - np.bincount(self.last, minlength=self.slots)
        return np.append(0, np.flatnonzero(carried == 0) + 1)

    @functools.cached_property
    def block(self) -> Ints:
        """Of each row."""
        return np.repeat(np.arange(len(self.blocks) - 1), np.diff(self.blocks))[self.first]

    @functools.cached_property
    def whole(self) -> Bools:
        """The rows that are at risk to the end of their block. If all are, the risk sets are nested."""
        return np.asarray(self.last == self.blocks[self.block + 1] - 1)

    def chains(self, leaving: Bools | bool = False) -> Chains:
        """The rows that are `leaving` do not count in their first slot."""
        first, last = self.first + leaving, self.last
        one, two = np.flatnonzero(first <= last), np.flatnonzero((first < last) & ~self.whole)
        shift = np.frexp(first[two] ^ last[two])[1].astype(np.int64) - 1
        middle, end = last[two] >> shift << shift, last.copy()
        end[two] = middle - 1
        key, length = np.append(2 * end[one], 2 * middle + 1), np.append(end[one] - first[one], last[two] - middle) + 1
        longest = np.zeros(2 * self.slots, np.int64)
        np.maximum.at(longest, key, length)
        stops = np.cumsum(longest)
        anchor, backward = np.divmod(np.repeat(np.arange(len(longest)), longest), 2)
        distance = np.repeat(stops, longest) - 1 - np.arange(stops[-1])
        slot = anchor + np.where(backward, distance, -distance)
        return Chains(np.append(one, two), stops[key] - length, np.append(0, stops[longest > 0]), slot)

    def recession_directions(self, matrix: Floats, limits: Floats, level_ties: bool) -> Floats:
        """Spans the directions of the coefficients in which no row outranks one that fails while it is at risk.

        With `level_ties`, rows that fail together must also stay level with each other. There are too many pairs to
        list, so this starts with enough to link all the rows, and adds those that a trial direction breaks.
        """
        events, survivors = np.flatnonzero(self.event), self.chains(self.event)
        leader = np.full(self.slots, -1)
        leader[self.first[events]] = events

        def pairs(higher: Ints, lower: Ints) -> Floats:
            both = (higher >= 0) & (lower >= 0)
            return np.asarray(matrix[higher[both]] - matrix[lower[both]])

        def rivals(values: Floats) -> Floats:
            return pairs(events, survivors.highest(values, self.slots)[self.first[events]])

        def broken(direction: Floats) -> Floats:
            found = rivals(matrix @ direction)
            return found[np.argsort(found @ direction)[:500]]

        survived = np.flatnonzero(self.first + self.event <= self.last)
        longest = self.chains().highest(self.last.astype(float), self.slots)[:-1]
        rising = [
            pairs(leader[(self.first + self.event)[survived]], survived),
            rivals(self.last.astype(float)),
            pairs(leader[1:], np.where(self.last[longest] > np.arange(self.slots - 1), longest, -1)),
            limits,
        ]
        level = pairs(events, leader[self.first[events]]) if level_ties else matrix[:0]
        return existence.recession_directions(np.vstack(rising), level, broken)
