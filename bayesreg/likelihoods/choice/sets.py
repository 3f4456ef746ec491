"""The distribution of a choice: one alternative is chosen from each set, with odds of exp(utility)."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.design import Design, Rows
from bayesreg.design.columns import as_levels, at_rows
from bayesreg.errors import ModelError, listing
from bayesreg.model.distribution import Batch, Distribution
from bayesreg.runtime.arrays import Bools, Floats, Ints, Part, distinct_rows
from bayesreg.runtime.streams import stream


def set_codes(names: Sequence[str], columns: Mapping[str, object], labels: pd.Index) -> Ints:
    """Each row's set, numbered from 0."""
    if absent := [name for name in names if name not in columns]:
        raise ModelError(f"The new data need {listing(absent)}, to say which alternatives compete.")
    factors = [as_levels(columns[name]) for name in names]
    for name, factor in zip(names, factors):
        if (factor.codes < 0).any():
            raise ModelError(f"{name}, the choice set, is missing in {at_rows(factor.codes < 0, labels)}.")
    return distinct_rows(factors, len(labels))[1]


def varies(values: Floats | Ints, sets: Ints) -> Bools:
    """The sets within which a column is not constant."""
    some = np.empty(sets.max() + 1, values.dtype)
    some[sets] = values
    return np.bincount(sets, values != some[sets]) > 0


def described(which: Bools, sets: Ints, names: Sequence[str], columns: Mapping[str, object]) -> str:
    first = np.unique(sets, return_index=True)[1][which]
    labels = zip(*(as_levels(columns[name])[first] for name in names))
    return listing((" and ".join(f"{name} = {value}" for name, value in zip(names, row)) for row in labels), 5)


def spanning(subject: str, sets: str, names: Sequence[str]) -> str:
    return (
        f"A choice set belongs to one {subject}, but has several where {sets}. Correct those rows, or give each "
        f"{subject}'s sets their own values of {listing(names)}."
    )


def highest(utility: Floats, starts: Ints) -> Floats:
    """For columns that lie set by set, the highest value in each one's set."""
    sizes = np.diff(starts, append=utility.shape[1])
    return np.repeat(np.maximum.reduceat(utility, starts, axis=1), sizes, axis=1)


def best_of_sets(felt: Floats, starts: Ints) -> Floats:
    """1 for the alternative that is chosen, given utilities with their Gumbel errors."""
    return np.asarray(felt == highest(felt, starts), float)


class _Sorted(NamedTuple):
    """Rows, set by set."""

    rows: Rows
    sets: Ints
    order: Ints
    rank: Ints
    cuts: Ints


class ChoiceDistribution(Distribution):
    scale = "Utility"
    discrete = True

    def __init__(self, set_columns: Sequence[str], subjects: Collection[str]) -> None:
        self.set_columns, self.subjects = set_columns, subjects
        """The groups that choose. Each set is within one of their levels, which is not so for a group like a brand."""
        self._last: _Sorted | None = None

    @property
    def learnt(self) -> dict[str, Any]:
        return {"subjects": sorted(self.subjects)}

    def sets(self, rows: Rows) -> Ints:
        return self._sorted(rows).sets

    def _sorted(self, rows: Rows) -> _Sorted:
        last = self._last
        if last is None or last.rows.columns is not rows.columns:  # Parts of the same rows are asked for in turn.
            sets = set_codes(self.set_columns, rows.columns, rows.labels)
            order = np.argsort(sets, kind="stable")
            last = self._last = _Sorted(
                rows, sets, order, np.argsort(order), np.append(0, np.cumsum(np.bincount(sets)))
            )
        return last

    def checked(self, design: Design, rows: Rows) -> Rows:
        sets = self.sets(rows)
        incomplete = np.bincount(sets, rows.missing) > 0
        for term in design.spec.formula.groups:
            name = ":".join(term.columns)
            if name in self.subjects and all(column in rows.columns for column in term.columns):
                subject = distinct_rows([as_levels(rows.columns[column]).codes for column in term.columns], len(sets))[
                    1
                ]
                if (mixed := varies(subject, sets) & ~incomplete).any():
                    where = described(mixed, sets, self.set_columns, rows.columns)
                    raise ModelError(spanning(name, where, self.set_columns))
        return replace(rows, missing=incomplete[sets])

    def _whole_sets(self, rows: Rows, part: Part) -> tuple[Ints, Ints, Ints]:
        """All the rows of the sets that `part` touches, set by set; where each set starts; and where `part` is."""
        _, sets, order, rank, cuts = self._sorted(rows)
        touched, local = np.unique(sets[part], return_inverse=True)
        sizes = cuts[touched + 1] - cuts[touched]
        starts = np.cumsum(sizes) - sizes
        shift = cuts[touched] - starts
        return order[np.arange(sizes.sum()) + np.repeat(shift, sizes)], starts, rank[part] - shift[local]

    def log_probabilities(self, utility: Callable[[Ints], Floats], rows: Rows, part: Part) -> Floats:
        whole, starts, place = self._whole_sets(rows, part)
        eta = utility(whole)
        eta -= highest(eta, starts)
        eta -= np.repeat(
            np.log(np.add.reduceat(np.exp(eta), starts, axis=1)), np.diff(starts, append=len(whole)), axis=1
        )
        return eta[:, place]

    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats:
        return np.exp(eta)

    def choices(self, utility: Callable[[Ints], Floats], batch: Batch, seed: int) -> Floats:
        """Each row has its own random stream, so that all parts agree."""
        freq, rows = batch.design.spec.freq, batch.rows
        if freq in rows.columns and (np.asarray(rows.columns[freq]) != 1).any():
            raise ModelError(f"Choices cannot be simulated for sets that {freq} repeats. Give each copy its own set.")
        whole, starts, place = self._whole_sets(rows, batch.part)
        felt = utility(whole)
        for column, row in zip(felt.T, whole):
            column += stream(seed, row).gumbel(size=len(column))
        return best_of_sets(felt, starts)[:, place]
