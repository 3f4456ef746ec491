"""The conditional logit: one alternative is chosen from each set, with odds of exp(utility)."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Group, Rows
from bayesreg.design.columns import as_levels, at_rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.glm.responses import binary
from bayesreg.model import existence
from bayesreg.model.base import Estimate
from bayesreg.model.design_tables import value_table
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.priors.coefficients import Choice
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Bools, Floats, Ints, distinct_rows
from bayesreg.runtime.streams import stream
from bayesreg.runtime.vecmath import exp, log
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data, Likelihood, compile_likelihood, pack

WEAK_SPREAD = 5.0
"""The default prior's SD for a change in utility, along any direction, of one SD within the sets."""
_MOSTLY_MIXED = 0.25
"""A group that varies within this share of the sets describes alternatives. Even two brands dealt at random to pairs
do so in half, so a group that varies in fewer is a subject with some rows mislabelled."""


def conditional_logit(
    eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats
) -> float:
    """Rows lie in layers, cut at `index`, so that every loop runs across sets and vectorises.

    The largest sets come first. Layer j has the j-th alternative of each set that has one, and layer 0 the chosen.
    """
    freq, spread, cuts = data.rows[0], data.rows[1], data.index
    top, sums, total = out[2], out[3], 0.0
    for s in range(len(freq)):
        top[s], sums[s] = eta[s], 0.0
    for j in range(1, len(cuts) - 1):
        layer = eta[cuts[j] : cuts[j + 1]]
        for s in range(len(layer)):
            top[s] = layer[s] if layer[s] > top[s] else top[s]
    for j in range(len(cuts) - 1):
        layer, odds = eta[cuts[j] : cuts[j + 1]], out[WEIGHT, cuts[j] :]
        for s in range(len(layer)):
            odds[s] = exp(layer[s] - top[s])
            sums[s] += odds[s]
    for s in range(len(freq)):
        total += freq[s] * (eta[s] - top[s] - log(sums[s]))
    if order != VALUE:
        for j in range(len(cuts) - 1):
            score, odds, chosen = out[SCORE, cuts[j] : cuts[j + 1]], out[WEIGHT, cuts[j] :], 1.0 if j == 0 else 0.0
            for s in range(len(score)):
                p = odds[s] / sums[s]
                score[s], odds[s] = freq[s] * (chosen - p), spread[s] * p * max(1.0 - p, 0.0)
    return total if abs(total) < np.inf else -np.inf


@functools.cache
def _compiled() -> Any:
    return compile_likelihood(conditional_logit)


def _varies(values: Any, sets: Ints) -> Bools:
    """The sets within which a column is not constant."""
    some = np.empty(sets.max() + 1, values.dtype)
    some[sets] = values
    return np.bincount(sets, values != some[sets]) > 0


class ChoiceModel(Regression):
    separation = "the terms can predict some choices perfectly"
    _last_rows: tuple[Rows, Ints, Ints, Ints, Ints] | None = None

    def __init__(self, design: Design, set_columns: Sequence[str], notes: Notes) -> None:
        super().__init__(design, notes)
        if design.left.kind != "plain":
            raise ModelError("A choice model's response is one column: 1 for the chosen alternative, 0 for the others.")
        if design.strata or design.spec.weight or design.spec.se:
            raise ModelError("A choice model takes no strata(), weight= or se=. To repeat a whole set, use freq=.")
        self.set_columns = set_columns
        self.observations: Bools = binary(design)[0] == 1
        """The chosen rows, each of which stands for its set."""
        self.set = self._codes(design.columns, design.labels)
        self.sizes = np.bincount(self.set)
        self._check_sets()
        rows, cuts = self._layers()
        self.use_rows(rows, design.freq[rows], absorbed=self.set[rows])
        self.columns = replace(self.columns, matrix=self._centred(design.matrix[:, self.kept])[rows])
        self.groups = [self._random_term(group) for group in design.groups]
        """The random effects that do not cancel, centred within sets."""
        freq, sizes = design.freq[rows[: cuts[1]]], self.sizes[self.set[rows[: cuts[1]]]]
        # With centred columns, these multiples of p (1 - p) give the whole information for a pair, or for equal odds.
        data = pack([freq, freq * sizes / np.maximum(sizes - 1, 1)], cuts)
        self.likelihood = Likelihood(_compiled, data, len(rows), log_concave=True, scratch=(4, 0), cost=1.5)

    def _codes(self, columns: dict[str, Any], labels: pd.Index) -> Ints:
        factors = [as_levels(columns[name]) for name in self.set_columns]
        for name, factor in zip(self.set_columns, factors):
            if (factor.codes < 0).any():
                raise ModelError(f"{name}, the choice set, is missing in {at_rows(factor.codes < 0, labels)}.")
        return distinct_rows(factors, len(labels))[1]

    def sets(self, rows: Rows) -> Ints:
        """Each row's choice set, numbered from 0."""
        if rows.columns is self.design.columns:
            return self.set
        if absent := [name for name in self.set_columns if name not in rows.columns]:
            raise ModelError(f"The new data need {listing(absent)}, to say which alternatives compete.")
        return self._codes(rows.columns, rows.labels)

    def new_sets(self, rows: Rows) -> Rows:
        """New rows, checked. An alternative that lacks a predictor leaves its whole set without probabilities."""
        sets = self.sets(rows)
        incomplete = np.bincount(sets, rows.missing) > 0
        for term, group in zip(self.design.spec.formula.groups, self.design.groups):
            if group.name in self.subjects and all(name in rows.columns for name in term.columns):
                subject = distinct_rows([as_levels(rows.columns[name]).codes for name in term.columns], len(sets))[1]
                if (mixed := _varies(subject, sets) & ~incomplete).any():
                    raise ModelError(self._spanning(group.name, self._named(mixed, rows)))
        return replace(rows, missing=incomplete[sets])

    @functools.cached_property
    def subjects(self) -> set[str]:
        """The groups that choose. Each set is within one of their levels, which is not so for a group like a brand."""
        return {group.name for group in self.design.groups if not _varies(group.codes, self.set).any()}

    def refuse_mistakes(self, options: Options | None) -> None:
        super().refuse_mistakes(options)
        for group in self.design.groups:
            mixed = _varies(group.codes, self.set)
            labels_alternatives = group.effects == ["Intercept"] and mixed[self.sizes > 1].mean() >= _MOSTLY_MIXED
            if mixed.any() and not labels_alternatives:
                raise ModelError(
                    f"{self._spanning(group.name, self._named(mixed))} If {group.name} describes the alternatives, "
                    f"write (1 | {group.name}) for its own utility, and a term such as price:{group.name} for a slope."
                )

    def _spanning(self, subject: str, sets: str) -> str:
        return (
            f"A choice set belongs to one {subject}, but has several where {sets}. Correct those rows, or give each "
            f"{subject}'s sets their own values of {listing(self.set_columns)}."
        )

    def _named(self, sets: Bools, rows: Rows | None = None) -> str:
        """Some of the sets in `rows`, or in the fitted rows."""
        codes, columns = (self.set, self.design.columns) if rows is None else (self.sets(rows), rows.columns)
        first = np.unique(codes, return_index=True)[1][sets]
        labels = zip(*(as_levels(columns[name])[first] for name in self.set_columns))
        return listing((" and ".join(f"{n} = {v}" for n, v in zip(self.set_columns, row)) for row in labels), 5)

    def _check_sets(self) -> None:
        design = self.design
        chosen = np.bincount(self.set, self.observations)
        dropped = f" Rows were left out first: {listing(design.dropped)}." if design.dropped else ""
        if (chosen > 1).any():
            raise ModelError(
                f"Each choice set needs exactly one choice, but there are several where {self._named(chosen > 1)}. "
                "If a subject makes several choices, identify each, as in Choice(set=['subject', 'task'])."
            )
        if (chosen == 0).any():
            raise ModelError(
                f"Each choice set needs exactly one choice, but there is none where {self._named(chosen == 0)}."
                f"{dropped} Remove such a set, or give it a row for choosing nothing."
            )
        if self.sizes.max() < 2:
            raise ModelError(f"Every choice set has one row. {listing(self.set_columns)} must be shared by its rows.")
        if (uneven := _varies(design.freq, self.set)).any():
            raise ModelError(f"freq= repeats a whole choice set, but it varies where {self._named(uneven)}.")
        if design.dropped and len(short := self._shortened()):
            self.notes.add(
                f"Alternatives that were left out ({listing(design.dropped)}) are treated as unavailable, in "
                f"{len(short):,} choice set{'s' * (len(short) > 1)}."
            )

    def _shortened(self) -> Ints:
        """The sets that lost some of their rows, but not all."""
        given = self.design.spec.data.groupby(list(self.set_columns), observed=True, dropna=False)
        before = given[self.set_columns[0]].transform("size").to_numpy()[self.design.positions]
        return np.unique(self.set[before > self.sizes[self.set]])

    def _layers(self) -> tuple[Ints, Ints]:
        by_set = np.lexsort((~self.observations, self.set, -self.sizes[self.set]))
        starts = np.flatnonzero(self.observations[by_set])
        layer = np.arange(len(by_set)) - np.repeat(starts, np.diff(starts, append=len(by_set)))
        return by_set[np.argsort(layer, kind="stable")], np.append(0, np.cumsum(np.bincount(layer)))

    def _centred(self, matrix: Floats) -> Floats:
        centred = np.array(matrix, order="F")
        for column in centred.T:
            column -= (np.bincount(self.set, column) / self.sizes)[self.set]
        return np.ascontiguousarray(centred)

    def _random_term(self, group: Group) -> Group:
        """An effect that is the same for all the alternatives in every set has no part in the likelihood."""
        if group.name not in self.subjects:
            return group
        keep = [j for j in range(len(group.effects)) if _varies(group.matrix[:, j], self.set).any()]
        lost = [name for j, name in enumerate(group.effects) if j not in keep and (name != "Intercept" or not keep)]
        if lost:
            raise ModelError(
                f"A random {listing(lost)} by {group.name} is the same for every alternative in a set, and cancels. "
                f"Give {group.name} a coefficient of something that differs among them, as in (price | {group.name})."
            )
        return replace(group, effects=[group.effects[j] for j in keep], matrix=self._centred(group.matrix[:, keep]))

    def starts(self) -> list[Floats]:
        return [np.zeros(len(self.coefficients))]

    @functools.cached_property
    def _advantages(self) -> Floats:
        """The chosen alternative's columns less each other one's."""
        cuts, matrix = self.likelihood.data.index, self.columns.matrix
        place = np.arange(len(matrix)) - np.repeat(cuts[:-1], np.diff(cuts))
        return matrix[place[cuts[1] :]] - matrix[cuts[1] :]

    def surely_finite(self, estimate: Estimate) -> bool:
        spread = self.columns.root @ estimate.covariance @ self.columns.root.T
        return bool(estimate.converged and np.trace(spread) < 100)

    def open_space(self, free: Bools, limits: Floats) -> Floats:
        return existence.open_space(np.vstack([self._advantages[:, free], limits]), np.zeros((0, free.sum())))

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        if not choice.jeffreys and len(indices := np.flatnonzero(default).tolist()):
            weak = Gaussian(np.zeros(len(default)), self.columns.root / WEAK_SPREAD).marginal(indices)
            assignment = Assignment(
                tuple(indices), weak if len(indices) > 1 else weak.one(0), label="(weak default)", stated=False
            )
            prior = replace(prior, assignments=(assignment, *prior.assignments))
            if names := [name for name in self.ml.infinite if default[self.coefficients.index(name)]]:
                self.notes.add(f"The prior decides the size of {listing(names)}, because {self.separation}.")
        return super().ensure_posterior(prior, choice, default)

    def linear_predictor(self, x: Floats, rows: Rows, part: slice, effects: str = "fitted", seed: int = 0) -> Floats:
        """The log probability of being chosen. Utilities themselves mean something only within a set."""
        return self.normalised(lambda whole: Regression.linear_predictor(self, x, rows, whole), rows, part)

    def _whole_sets(self, rows: Rows, part: Any) -> tuple[Ints, Ints, Ints]:
        """All the rows of the sets that `part` touches, set by set; where each set starts; and where `part` is."""
        known = self._last_rows
        if known is None or known[0] is not rows:  # Predictions ask for one part of the same rows after another.
            sets = self.sets(rows)
            order = np.argsort(sets, kind="stable")
            known = self._last_rows = rows, sets, order, np.argsort(order), np.append(0, np.cumsum(np.bincount(sets)))
        _, sets, order, rank, cuts = known
        touched, local = np.unique(sets[part], return_inverse=True)
        sizes = cuts[touched + 1] - cuts[touched]
        starts = np.cumsum(sizes) - sizes
        shift = cuts[touched] - starts
        return order[np.arange(sizes.sum()) + np.repeat(shift, sizes)], starts, rank[part] - shift[local]

    def normalised(self, utility: Callable[[Any], Floats], rows: Rows, part: Any) -> Floats:
        """Log probabilities for the rows in `part`, from the utilities of every row in their sets."""
        whole, starts, place = self._whole_sets(rows, part)
        sizes, eta = np.diff(starts, append=len(whole)), utility(whole)
        eta -= np.repeat(np.maximum.reduceat(eta, starts, axis=1), sizes, axis=1)
        eta -= np.repeat(np.log(np.add.reduceat(np.exp(eta), starts, axis=1)), sizes, axis=1)
        return eta[:, place]

    def mean(self, eta: Floats, x: Floats) -> Floats:
        return np.exp(eta)

    def choices(self, link: Callable[[Any], Floats], rows: Rows, part: Any, seed: int) -> Floats:
        """New responses for the rows in `part`. Each row has its own random stream, so that all parts agree."""
        freq = self.design.spec.freq
        if freq in rows.columns and (np.asarray(rows.columns[freq]) != 1).any():
            raise ModelError(f"Choices cannot be simulated for sets that {freq} repeats. Give each copy its own set.")
        whole, starts, place = self._whole_sets(rows, part)
        utility = link(whole)
        for column, row in zip(utility.T, whole):
            column += stream(seed, row).gumbel(size=len(column))
        best = np.repeat(np.maximum.reduceat(utility, starts, axis=1), np.diff(starts, append=len(whole)), axis=1)
        return np.asarray((utility == best)[:, place], float)

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        return np.where(self.observations[part], eta, 0.0)

    def information(self) -> dict[str, Any]:
        rows = {"Model": "Conditional Logit", "Dependent Variable": self.design.left.text}
        return rows | {"Choice Set": ", ".join(self.set_columns)} | super().information()

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        freq = self.design.freq[self.observations]
        rows = {"Sets": int(freq.sum()), "Fewest Alternatives": int(self.sizes.min())}
        rows["Most Alternatives"] = int(self.sizes.max())
        return super().tables() | {"ChoiceSummary": lambda: value_table(rows, "Choice Sets")}
