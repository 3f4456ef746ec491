"""Cox's proportional hazards model, by its partial likelihood."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from statsmodels.duration.hazard_regression import PHReg

from ... import limits
from ...arrays import Bools, Floats, Ints
from ...design import Design
from ...errors import ModelError, Notes
from ...targets.likelihood import Likelihood
from ..via_statsmodels import where_right
from . import cox_kernel
from .base import HazardModel
from .discrete import discrete_likelihood
from .risk_sets import RiskSets
from .times import read_times

TIES = ("breslow", "efron", "discrete", "exact")
_PHREG_ROWS = 5000


class Schoenfeld(NamedTuple):
    """An entry for each design row that is an event, by stratum and then time."""

    rows: Ints
    time: Floats
    weight: Floats
    """Weight times frequency. The score is `weight @ residuals`, and the information sums `variances` likewise."""
    residuals: Floats
    variances: Floats
    """The covariance matrix of the columns in the event's risk set."""


class CoxModel(HazardModel):
    label = "Cox"
    separation = "the partial likelihood is monotone"
    dic_note = "The deviance is that of the partial likelihood."

    def __init__(self, design: Design, ties: str, notes: Notes) -> None:
        super().__init__(design, notes)
        self.ties, self.times = ties, read_times(design, notes, "A Cox model")
        self.bounds = self.times.bounds
        self.risk_sets = sets = RiskSets.of(self.times, self.strata)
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

    def starts(self) -> list[Floats]:
        return [np.zeros(len(self.coefficients))]

    def open_space(self, free: Bools, limits: Floats) -> Floats:
        return self._compared.open_space(self.columns.matrix[:, free], limits, self.ties in TIES[:2])

    def ml_coefficients(self) -> tuple[Floats, Floats]:
        own, spec = super().ml_coefficients(), self.design.spec
        suits = self.ties in TIES[:2] and not spec.roles and len(self.rows) <= _PHREG_ROWS and not self.ml_doubt()
        return where_right(self, self.phreg, *own) if suits else own

    def phreg(self, columns: Floats, start: Floats) -> tuple[Floats, Floats]:
        """statsmodels has a row at risk on [entry, stop], so it gets the slots' ranks for times."""
        sets = self.risk_sets
        stop, entry = sets.slots - sets.first, sets.slots - sets.last - 0.5
        model = PHReg(stop, columns, sets.event * 1, entry, sets.block, self.columns.offset, ties=self.ties)
        estimate = model.fit(start_params=start, maxiter=1, warn_convergence=False).params
        return estimate, -model.hessian(estimate)

    def information(self) -> dict[str, Any]:
        return super().information() | {"Ties Handling": self.ties.capitalize()}

    @functools.cached_property
    def _baseline(self) -> Likelihood:
        """The likelihood behind the baseline hazard. The discrete and exact methods borrow Efron's."""
        if self.ties in TIES[:2]:
            return self.likelihood
        rows = self.risk_sets.rows
        return cox_kernel.partial_likelihood(self.risk_sets, self.design.weight[rows], self.design.freq[rows], "efron")

    def draw_baselines(self, eta: Floats, strata: Ints, rng: np.random.Generator) -> dict[int, tuple[Floats, Floats]]:
        """For these strata, the event times, and the log cumulative baseline hazard before the first and from each on.

        There is a draw for each row of the design's predictors. The hazard's jump at an event time is gamma, with the
        events for its shape and the sum of the risks for its rate.
        """
        likelihood, sets, found = self._baseline, self.risk_sets, {}
        logs, deaths = rng.standard_exponential((len(eta), sets.slots)), likelihood.data.table[0]
        shapes = deaths[deaths != 1]
        logs[:, deaths != 1] = rng.standard_gamma(shapes, (len(eta), len(shapes))) / shapes
        eta, out = np.ascontiguousarray(eta), likelihood.workspace()
        cox_kernel.log_hazards(likelihood.compiled(), likelihood.data, eta, sets.rows, sets.stratum, out, logs)
        for stratum in strata.tolist():
            slots = slice(*np.searchsorted(sets.stratum, [stratum, stratum + 1]))
            hazard = np.hstack([np.full((len(eta), 1), -np.inf), logs[:, slots][:, ::-1]])
            found[stratum] = sets.time[slots][::-1], hazard
        return found

    def schoenfeld(self, beta: Floats, eta: Floats | None = None) -> Schoenfeld:
        """The residuals at these coefficients, or at predictors `eta` for the design's rows if those hold more.

        Unless ties are Breslow's, a tied event gets Efron's average over its risk sets.
        """
        design, sets, data, p = self.design, self.risk_sets, self._baseline.data, len(self.kept)
        events = np.flatnonzero(sets.event)
        events = events[np.lexsort((-sets.first[events], sets.stratum[sets.first[events]]))]
        limits.require_memory(3 * len(events) * p * p, "The Schoenfeld variances", "Check a model with fewer terms.")
        x = design.matrix[sets.rows][:, self.kept]
        x = (x - x.mean(axis=0)).T
        eta = design.offset[sets.rows] + beta @ x if eta is None else eta[sets.rows]
        risk = data.rows[0] * np.exp(eta - pd.Series(eta).groupby(sets.block).transform("max").to_numpy())

        def sums(values: Floats) -> Floats:
            """Over those at risk, and over those who fail, by slot."""
            values = np.ascontiguousarray(values * risk)
            return np.array([cox_kernel.risk_sums(data, values), [sets.failing(row) for row in values]])

        count = np.ones(sets.slots) if self.ties == "breslow" else sets.failing(design.freq[sets.rows])
        slot = np.repeat(np.arange(sets.slots), count.astype(int))
        gone = (np.arange(len(slot)) - np.searchsorted(slot, slot)) / count[slot]
        total, failing = sums(np.ones((1, len(risk))))[:, 0]
        factors = np.array([np.ones(len(slot)), -gone]) / (total[slot] - gone * failing[slot])
        linear = np.array([np.bincount(slot, a) for a in factors]) / count
        square = np.array([[np.bincount(slot, a * b) for a in factors] for b in factors]) / count
        firsts = sums(x)
        seconds = np.array([np.einsum("ak,ajk->jk", linear, sums(x * column)) for column in x])
        variances = seconds - np.einsum("abk,aik,bjk->ijk", square, firsts, firsts, optimize=True)
        at, residuals = sets.first[events], x - np.einsum("ak,ajk->jk", linear, firsts)[:, sets.first]
        return Schoenfeld(sets.rows[events], sets.time[at], data.rows[0, events], residuals.T[events], variances.T[at])
