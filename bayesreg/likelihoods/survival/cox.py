"""Cox's proportional hazards model, by its partial likelihood."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.duration.hazard_regression import PHReg

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.family import Family
from bayesreg.likelihoods.survival import cox_kernel
from bayesreg.likelihoods.survival.base import ProportionalHazards, SurvivalLikelihood, one_of, refuse_link
from bayesreg.likelihoods.survival.discrete import discrete_likelihood
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.likelihoods.survival.times import Times, read_times
from bayesreg.likelihoods.via_statsmodels import where_right
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, Data
from bayesreg.thresholds import MATERIAL_SHIFT

TIES = ("breslow", "efron", "discrete", "exact")
_APPROXIMATE = ("breslow", "efron")
_PHREG_ROWS = 5000
"""Beyond this, statsmodels' loop over event times would take longer than the whole fit."""


@dataclass(frozen=True)
class Cox(Family):
    """Cox's proportional hazards model. `ties` is "breslow", "efron", "discrete" or "exact", as in SAS.

    By default it is Breslow's, or Efron's if the two give estimates that are over half a standard error apart.
    """

    ties: str | None = None
    frailty: str = "lognormal"
    """The distribution of a shared frailty (1 | group): "lognormal", or "gamma" with mean 1."""

    def __post_init__(self) -> None:
        if self.ties is not None:
            object.__setattr__(self, "ties", one_of(self.ties, TIES, "treatment of ties"))

    @property
    def effects(self) -> str:
        return self.frailty

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> CoxLikelihood:
        refuse_link(link)
        return CoxLikelihood(design, self.ties or "breslow", notes)

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> ProportionalHazards:
        return ProportionalHazards(learnt["first_entry"])

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        likelihood = self.likelihood(design, link, notes)
        model = Regression.of(likelihood, notes, self.frailty)
        return model if self.ties else _unless_ties_are_heavy(model, likelihood)

    def settled(self, model: Regression) -> Cox:
        assert isinstance(model.likelihood, CoxLikelihood)
        return replace(self, ties=model.likelihood.ties)


class CoxLikelihood(SurvivalLikelihood):
    label = "Cox"
    separation = "the partial likelihood is monotone"
    dic_note = "The deviance is that of the partial likelihood."
    distribution: ProportionalHazards
    times: Times

    def __init__(self, design: Design, ties: str, notes: Notes, chosen_for_safety: bool = False) -> None:
        super().__init__(design)
        self.ties, self.chosen_for_safety, self.times = (
            ties,
            chosen_for_safety,
            read_times(design, notes, "A Cox model"),
        )
        self.outcome, self.distribution = self.times.outcome, ProportionalHazards(self.first_entries())
        sets = RiskSets.of(self.times, self.strata) if self.has_events else RiskSets.without_events(self.strata)
        self.risk_sets = sets
        self._compared = sets = sets if ties in _APPROXIMATE else self._with_survivors(sets)
        self.rows, self.count, self.absorbed = sets.rows, design.freq[sets.rows], sets.block
        if ties == "discrete" and sets.failing(self.count).max() > 1:
            self.kernel = discrete_likelihood(sets, self.count)
        else:
            self.kernel = cox_kernel.partial_likelihood(sets, design.weight[sets.rows], self.count, ties)

    def _with_survivors(self, sets: RiskSets) -> RiskSets:
        """To the discrete and exact methods, a time at which everyone fails says nothing."""
        if self.design.spec.weight is not None:
            raise ModelError(f"ties='{self.ties}' has no weighted form. Use freq= for repeated rows, or ties='efron'.")
        told = sets.failing(np.ones(len(sets.rows))) < sets.at_risk
        if not told.any():
            raise ModelError(f"Nobody outlives an event in the same stratum, so ties='{self.ties}' has no information.")
        event = self.times.event.copy()
        event[sets.rows] &= told[sets.first]
        return sets if told.all() else RiskSets.of(self.times._replace(event=event), self.strata)

    def fixed_effects(self, keep: Collection[str] = ()) -> FixedEffects:
        """The likelihood ignores a shift within a block, and is quickest near 0. Sparse columns stay sparse."""
        fixed, block = super().fixed_effects(keep), self._compared.block
        matrix, offset = fixed.columns.matrix, fixed.columns.offset
        dense = np.count_nonzero(matrix, axis=0) > len(matrix) / 2
        means = pd.DataFrame(matrix).groupby(block).mean().to_numpy() if block.any() else matrix.mean(0, keepdims=True)
        offset = offset - (np.bincount(block, offset) / np.bincount(block))[block]
        columns = replace(fixed.columns, matrix=matrix - np.where(dense, means, 0.0)[block], offset=offset)
        return replace(fixed, columns=columns)

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        return [np.zeros(len(fixed.names))]

    def recession_directions(self, matrix: Floats, limits: Floats) -> Floats:
        if not self.has_events:
            return np.eye(matrix.shape[1])
        return self._compared.recession_directions(matrix, limits, self.ties in _APPROXIMATE)

    def poisson_events(self) -> Floats | None:
        weight = self.design.weight * self.design.freq
        return (weight * self.times.event)[self.rows] if self.ties in _APPROXIMATE else None

    def ml_coefficients(self, fit: FixedFit) -> tuple[Floats, Floats]:
        if self.ties in _APPROXIMATE and not self.design.spec.roles and len(self.rows) <= _PHREG_ROWS:
            return where_right(fit, functools.partial(self.phreg, fit.fixed.columns.offset))
        return super().ml_coefficients(fit)

    def phreg(self, offset: Floats, columns: Floats, start: Floats) -> tuple[Floats, Floats]:
        """statsmodels has a row at risk on [entry, stop], so it gets the slots' ranks for times."""
        sets = self.risk_sets
        stop, entry = sets.slots - sets.first, sets.slots - sets.last - 0.5
        model = PHReg(stop, columns, sets.event.astype(int), entry, sets.block, offset, ties=self.ties)
        estimate = start - np.linalg.solve(model.hessian(start), model.score(start))
        return estimate, -model.hessian(estimate)

    def information(self) -> dict[str, object]:
        reason = ", because ties are too heavy for Breslow's method" if self.chosen_for_safety else ""
        return super().information() | {"Ties Handling": self.ties.capitalize() + reason}

    @functools.cached_property
    def summing(self) -> Data:
        """What the kernels need to sum over `risk_sets`."""
        rows, design = self.risk_sets.rows, self.design
        return cox_kernel.partial_likelihood(self.risk_sets, design.weight[rows], design.freq[rows], "breslow").data


def _unless_ties_are_heavy(model: Regression, breslow: CoxLikelihood) -> Regression:
    """Breslow's treatment, as in SAS, unless it moves an estimate materially from Efron's."""
    design, sets, fixed = breslow.design, breslow.risk_sets, model.fixed
    if not fixed.names or sets.failing(breslow.count).max() <= 1:
        return model
    ml = model.fixed_fit.ml
    finite, limit = ~np.isin(fixed.names, ml.infinite), MATERIAL_SHIFT * ml.errors
    kernel = cox_kernel.partial_likelihood(sets, design.weight[sets.rows], breslow.count, "efron")
    score = kernel.evaluate(fixed.eta(ml.x), np.empty(0), DERIVATIVES)[1][SCORE]
    newton_step = ml.covariance @ (score @ fixed.columns.matrix)
    if not (np.abs(newton_step) > limit / 2)[finite].any():  # This spares most data a second fit.
        return model
    efron = Regression.of(
        CoxLikelihood(design, "efron", model.notes, chosen_for_safety=True), model.notes, model.frailty
    )
    if not (moved := finite & (np.abs(efron.fixed_fit.ml.x - ml.x) > limit)).any():
        return model
    model.notes.add(
        f"Ties are heavy, so Efron's method is used: Breslow's would move {listing(np.array(fixed.names)[moved])} by "
        "over half a standard error. To choose for yourself, give family=families.Cox(ties=...)."
    )
    return efron
