"""The conditional logit."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.design import Design, Group
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.choice.sets import ChoiceDistribution, described, set_codes, spanning, varies
from bayesreg.likelihoods.family import Family
from bayesreg.likelihoods.glm.responses import binary
from bayesreg.model import existence
from bayesreg.model.base import TableBuilders
from bayesreg.model.design_tables import value_table
from bayesreg.model.estimates import MLFit
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, Likelihood, Outcome
from bayesreg.model.weak_priors import note_decided, with_weak_prior
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats, Ints, Part
from bayesreg.runtime.jit import Pointer
from bayesreg.runtime.vecmath import exp, log
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, CompiledLikelihood, Data, compile_likelihood, pack
from bayesreg.thresholds import WEAK_UTILITY_SD

_MOSTLY_MIXED = 0.25
"""A group that varies within this share of the sets describes alternatives. Even two brands dealt at random to pairs
do so in half, so a group that varies in fewer is a subject with some rows mislabelled."""
_FREQ, _INFORMATION = range(2)
"""The rows of the data, by set. With centred columns, the latter times p (1 - p) is the whole information for a pair,
or for equal odds."""
_TOP, _SUMS = 2, 3
"""Rows of scratch, by set."""


@dataclass(frozen=True)
class Choice(Family):
    """The conditional logit. The data have a row per alternative, and the response marks the chosen one.

    Parameters
    ----------
    set
        The column that identifies a choice set, or several that do so together, such as `("subject", "task")`.
    """

    set: str | tuple[str, ...]

    def __post_init__(self) -> None:
        if isinstance(self.set, list):
            object.__setattr__(self, "set", tuple(self.set))
        if not (isinstance(self.set, str | tuple) and self.set and all(isinstance(name, str) for name in self.set)):
            raise ModelError("set= takes the name of the column that identifies a choice set, or a list of names.")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.set,) if isinstance(self.set, str) else self.set

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> ChoiceLikelihood:
        if link is not None and str(link).lower() != "logit":
            raise ModelError(f"A choice model takes only the logit link, not {link!r}.")
        return ChoiceLikelihood(design, self.columns, notes)

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> ChoiceDistribution:
        return ChoiceDistribution(self.columns, learnt["subjects"])


def conditional_logit(
    eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats
) -> float:
    """Rows lie in layers, cut at `index`, so that every loop runs across sets and vectorises.

    The largest sets come first. Layer j has the j-th alternative of each set that has one, and layer 0 the chosen.
    """
    freq, information, cuts = data.rows[_FREQ], data.rows[_INFORMATION], data.index
    top, sums, total = out[_TOP], out[_SUMS], 0.0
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
                score[s], odds[s] = freq[s] * (chosen - p), information[s] * p * max(1.0 - p, 0.0)
    return total if abs(total) < np.inf else -np.inf


@functools.cache
def _compiled() -> Pointer:
    return compile_likelihood(conditional_logit)


class ChoiceLikelihood(Likelihood):
    separation = "the terms can predict some choices perfectly"
    distribution: ChoiceDistribution

    def __init__(self, design: Design, set_columns: tuple[str, ...], notes: Notes) -> None:
        if design.left.kind != "plain":
            raise ModelError("A choice model's response is one column: 1 for the chosen alternative, 0 for the others.")
        if design.strata or design.spec.weight or design.spec.se:
            raise ModelError("A choice model takes no strata(), weight= or se=. To repeat a whole set, use freq=.")
        self.design, self.set_columns = design, set_columns
        self.outcome = Outcome.seen(binary(design)[0])
        self.chosen = self.outcome.lower == 1
        self.set = set_codes(set_columns, design.columns, design.labels)
        self.sizes = np.bincount(self.set)
        self._check_sets(notes)
        subjects = {group.name for group in design.groups if not varies(group.codes, self.set).any()}
        self.distribution = ChoiceDistribution(set_columns, subjects)
        self.rows, self._cuts = self._layers()
        self.count, self.absorbed = design.freq[self.rows], self.set[self.rows]
        freq, sizes = self.count[: self._cuts[1]], self.sizes[self.absorbed[: self._cuts[1]]]
        data = pack([freq, freq * sizes / np.maximum(sizes - 1, 1)], self._cuts)
        self.kernel = CompiledLikelihood(_compiled, data, len(self.rows), log_concave=True, scratch=(4, 0), cost=1.5)

    @property
    def observations(self) -> Bools:
        return self.chosen

    @property
    def numeric_roles(self) -> Collection[str]:
        return ()

    def _where(self, which: Bools) -> str:
        return described(which, self.set, self.set_columns, self.design.columns)

    def _check_sets(self, notes: Notes) -> None:
        design, chosen = self.design, np.bincount(self.set, self.chosen)
        dropped = f" Rows were left out first: {listing(design.dropped)}." if design.dropped else ""
        if (chosen > 1).any():
            raise ModelError(
                f"Each choice set needs exactly one choice, but there are several where {self._where(chosen > 1)}. "
                "If a subject makes several choices, identify each, as in Choice(set=['subject', 'task'])."
            )
        if (chosen == 0).any():
            raise ModelError(
                f"Each choice set needs exactly one choice, but there is none where {self._where(chosen == 0)}."
                f"{dropped} Remove such a set, or give it a row for choosing nothing."
            )
        if self.sizes.max() < 2:
            raise ModelError(f"Every choice set has one row. {listing(self.set_columns)} must be shared by its rows.")
        if (uneven := varies(design.freq, self.set)).any():
            raise ModelError(f"freq= repeats a whole choice set, but it varies where {self._where(uneven)}.")
        if design.dropped and (short := self._shortened()):
            notes.add(
                f"Alternatives that were left out ({listing(design.dropped)}) are treated as unavailable, in "
                f"{short:,} choice {'sets' if short > 1 else 'set'}."
            )

    def _shortened(self) -> int:
        """How many sets lost some of their rows, but not all."""
        given = self.design.spec.data.groupby(list(self.set_columns), observed=True, dropna=False)
        before = given[self.set_columns[0]].transform("size").to_numpy()[self.design.positions]
        return len(np.unique(self.set[before > self.sizes[self.set]]))

    def refuse_mistakes(self, sampled: bool) -> None:
        for group in self.design.groups:
            mixed = varies(group.codes, self.set)
            labels_alternatives = group.effects == ["Intercept"] and mixed[self.sizes > 1].mean() >= _MOSTLY_MIXED
            if mixed.any() and not labels_alternatives:
                raise ModelError(
                    f"{spanning(group.name, self._where(mixed), self.set_columns)} If {group.name} describes the "
                    f"alternatives, write (1 | {group.name}) for its own utility, and a term such as "
                    f"price:{group.name} for a slope."
                )

    def _layers(self) -> tuple[Ints, Ints]:
        by_set = np.lexsort((~self.chosen, self.set, -self.sizes[self.set]))
        starts = np.flatnonzero(self.chosen[by_set])
        layer = np.arange(len(by_set)) - np.repeat(starts, np.diff(starts, append=len(by_set)))
        return by_set[np.argsort(layer, kind="stable")], np.append(0, np.cumsum(np.bincount(layer)))

    def _centred(self, matrix: Floats) -> Floats:
        centred = np.array(matrix, order="F")
        for column in centred.T:
            column -= (np.bincount(self.set, column) / self.sizes)[self.set]
        return np.ascontiguousarray(centred)

    def fixed_effects(self, keep: Collection[str] = ()) -> FixedEffects:
        fixed = super().fixed_effects(keep)
        matrix = self._centred(self.design.matrix[:, fixed.kept])[self.rows]
        return replace(fixed, columns=replace(fixed.columns, matrix=matrix))

    def random_terms(self) -> list[Group]:
        return [self._within_sets(g) if g.name in self.distribution.subjects else g for g in self.design.groups]

    def _within_sets(self, group: Group) -> Group:
        """An effect that is the same for all the alternatives in every set has no part in the likelihood."""
        keep = [j for j in range(len(group.effects)) if varies(group.matrix[:, j], self.set).any()]
        lost = [name for j, name in enumerate(group.effects) if j not in keep and (name != "Intercept" or not keep)]
        if lost:
            raise ModelError(
                f"A random {listing(lost)} by {group.name} is the same for every alternative in a set, and cancels. "
                f"Give {group.name} a coefficient of something that differs among them, as in (price | {group.name})."
            )
        return replace(group, effects=[group.effects[j] for j in keep], matrix=self._centred(group.matrix[:, keep]))

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        return np.where(self.chosen[part], eta, 0.0)

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        return [np.zeros(len(fixed.names))]

    def surely_finite(self, fixed: FixedEffects, ml: MLFit) -> bool:
        return ml.is_well_determined(fixed.columns.root)

    def recession_directions(self, matrix: Floats, limits: Floats) -> Floats:
        """Those in which no alternative gains on the chosen one."""
        cuts = self._cuts
        chosen = (np.arange(len(matrix)) - np.repeat(cuts[:-1], np.diff(cuts)))[cuts[1] :]
        return existence.recession_directions(np.vstack([matrix[chosen] - matrix[cuts[1] :], limits]), matrix[:0])

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        prior = super().completed(prior, chosen, fit, notes)
        note_decided(fit, chosen.unstated, self.separation, notes)
        return with_weak_prior(prior, fit, chosen.unstated, None, WEAK_UTILITY_SD)

    def information(self) -> dict[str, object]:
        name, sets = self.design.left.text, ", ".join(self.set_columns)
        return {"Model": "Conditional Logit", "Dependent Variable": name, "Choice Set": sets}

    def tables(self) -> TableBuilders:
        rows = {
            "Sets": int(self.design.freq[self.chosen].sum()),
            "Fewest Alternatives": int(self.sizes.min()),
            "Most Alternatives": int(self.sizes.max()),
        }
        return {"ChoiceSummary": lambda: value_table(rows, "Choice Sets")}
