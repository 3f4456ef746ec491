"""Cox's proportional hazards model, by its partial likelihood."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.duration.hazard_regression import PHReg

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.survival import cox_kernel
from bayesreg.likelihoods.survival.base import MATERIAL_SHIFT, HazardModel
from bayesreg.likelihoods.survival.discrete import discrete_likelihood
from bayesreg.likelihoods.survival.risk_sets import RiskSets
from bayesreg.likelihoods.survival.times import read_times
from bayesreg.likelihoods.via_statsmodels import where_right
from bayesreg.options import Options
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, Data

TIES = ("breslow", "efron", "discrete", "exact")
_APPROXIMATE = ("breslow", "efron")
_PHREG_ROWS = 5000


class CoxModel(HazardModel):
    label = "Cox"
    separation = "the partial likelihood is monotone"
    dic_note = "The deviance is that of the partial likelihood."

    def __init__(self, design: Design, ties: str, notes: Notes, ties_chosen: bool = False) -> None:
        super().__init__(design, notes)
        self.ties_chosen = ties_chosen
        self.ties, self.times = ties, read_times(design, notes, "A Cox model")
        self.bounds = self.times.bounds
        sets = RiskSets.of(self.times, self.strata) if self.has_events else RiskSets.without_events(self.strata)
        self.risk_sets = sets
        if ties in ("discrete", "exact"):
            sets = self._with_survivors(sets)
        self._compared = sets
        weight, freq = design.weight[sets.rows], design.freq[sets.rows]
        self.use_rows(sets.rows, freq, absorbed=sets.block)
        self._centre(sets.block)
        if ties == "discrete" and sets.failing(freq).max() > 1:
            self.likelihood = discrete_likelihood(sets, freq)
        else:
            self.likelihood = cox_kernel.partial_likelihood(sets, weight, freq, ties)

    def _with_survivors(self, sets: RiskSets) -> RiskSets:
        """To these two methods, a time at which everyone fails says nothing."""
        if self.design.spec.weight is not None:
            raise ModelError(f"ties='{self.ties}' has no weighted form. Use freq= for repeated rows, or ties='efron'.")
        told = sets.failing(np.ones(len(sets.rows))) < sets.at_risk
        if not told.any():
            raise ModelError(f"Nobody outlives an event in the same stratum, so ties='{self.ties}' has no information.")
        event = self.times.event.copy()
        event[sets.rows] &= told[sets.first]
        return sets if told.all() else RiskSets.of(self.times._replace(event=event), self.strata)

    def _centre(self, block: Ints) -> None:
        """The likelihood ignores a shift within a block, and is quickest near 0. Sparse columns stay sparse."""
        matrix, offset = self.columns.matrix, self.columns.offset
        full = np.count_nonzero(matrix, axis=0) > len(matrix) / 2
        means = pd.DataFrame(matrix).groupby(block).mean().to_numpy() if block.any() else matrix.mean(0, keepdims=True)
        means = means * full
        offset = offset - (np.bincount(block, offset) / np.bincount(block))[block]
        self.columns = replace(self.columns, matrix=matrix - means[block], offset=offset)

    def prior(self, options: Options) -> JointPrior:
        """With no coefficient there is still a baseline to draw."""
        return super().prior(options) if self.coefficients or options.priors else JointPrior((), 0)

    def starts(self) -> list[Floats]:
        return [np.zeros(len(self.coefficients))]

    def open_space(self, free: Bools, limits: Floats) -> Floats:
        if not self.has_events:
            return np.eye(np.count_nonzero(free))
        return self._compared.open_space(self.columns.matrix[:, free], limits, self.ties in _APPROXIMATE)

    def ml_coefficients(self) -> tuple[Floats, Floats]:
        own, spec = super().ml_coefficients(), self.design.spec
        suits = self.ties in _APPROXIMATE and not spec.roles and len(self.rows) <= _PHREG_ROWS and not self.ml_doubt()
        return where_right(self, self.phreg, *own) if suits else own

    def phreg(self, columns: Floats, start: Floats) -> tuple[Floats, Floats]:
        """statsmodels has a row at risk on [entry, stop], so it gets the slots' ranks for times. One Newton step."""
        sets = self.risk_sets
        stop, entry = sets.slots - sets.first, sets.slots - sets.last - 0.5
        model = PHReg(stop, columns, sets.event * 1, entry, sets.block, self.columns.offset, ties=self.ties)
        estimate = start - np.linalg.solve(model.hessian(start), model.score(start))
        return estimate, -model.hessian(estimate)

    def information(self) -> dict[str, Any]:
        reason = ", because ties are too heavy for Breslow's method" if self.ties_chosen else ""
        return super().information() | {"Ties Handling": self.ties.capitalize() + reason}

    @functools.cached_property
    def summing(self) -> Data:
        """What the kernels need to sum over `risk_sets`."""
        rows, design = self.risk_sets.rows, self.design
        return cox_kernel.partial_likelihood(self.risk_sets, design.weight[rows], design.freq[rows], "breslow").data


def with_default_ties(design: Design, notes: Notes) -> CoxModel:
    """Breslow's treatment, as in SAS, unless it moves an estimate materially from Efron's."""
    breslow = CoxModel(design, "breslow", notes)
    sets, columns = breslow.risk_sets, breslow.columns
    weight, freq = design.weight[sets.rows], design.freq[sets.rows]
    if not breslow.coefficients or sets.failing(freq).max() <= 1:
        return breslow
    ml, finite = breslow.ml, ~np.isin(breslow.coefficients, breslow.ml.infinite)
    limit = MATERIAL_SHIFT * np.sqrt(np.diag(ml.covariance))
    likelihood = cox_kernel.partial_likelihood(sets, weight, freq, "efron")
    score = likelihood.evaluate(columns.offset + columns.matrix @ ml.x, np.empty(0), DERIVATIVES)[1][SCORE]
    newton_step = ml.covariance @ (score @ columns.matrix)
    if not (np.abs(newton_step) > limit / 2)[finite].any():  # This spares most data a second fit.
        return breslow
    efron = CoxModel(design, "efron", notes, ties_chosen=True)
    if not (moved := finite & (np.abs(efron.ml.x - ml.x) > limit)).any():
        return breslow
    names = listing(np.array(breslow.coefficients)[moved])
    notes.add(
        f"Ties are heavy, so Efron's method is used: Breslow's would move {names} by over half a standard error. "
        "To choose for yourself, give family=families.Cox(ties=...)."
    )
    return efron
