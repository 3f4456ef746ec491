"""Schoenfeld's residuals of a Cox model, and the covariances of its columns within the risk sets."""

import numpy as np
import pandas as pd

from bayesreg.likelihoods.survival import cox_kernel
from bayesreg.likelihoods.survival.cox import CoxLikelihood
from bayesreg.runtime.arrays import Floats, Ints


class Schoenfeld:
    """`rows`, `time`, `weight` and `residuals` have an entry for each design row that is an event.

    `eta` has the predictors of the design's rows. The score there is `weight @ residuals`. Unless ties are Breslow's,
    a tied event gets Efron's average over its risk sets.
    """

    def __init__(self, cox: CoxLikelihood, kept: Ints, eta: Floats) -> None:
        design, sets = cox.design, cox.risk_sets
        self._sets, self._data = sets, cox.summing
        x, eta = design.matrix[sets.rows][:, kept], eta[sets.rows]
        weight = (design.weight * design.freq)[sets.rows]
        self._x = (x - x.mean(axis=0)).T
        self._risk = weight * np.exp(eta - pd.Series(eta).groupby(sets.block).transform("max").to_numpy())

        # A mean within a risk set is the sum over those at risk, and that over those who fail, each times a factor.
        count = np.ones(sets.slots) if cox.ties == "breslow" else sets.failing(design.freq[sets.rows])
        slot = np.repeat(np.arange(sets.slots), count.astype(int))
        gone = (np.arange(len(slot)) - np.searchsorted(slot, slot)) / count[slot]
        total, failing = self._sums(np.ones((1, len(eta))))[:, 0]
        factors = np.array([np.ones(len(slot)), -gone]) / (total[slot] - gone * failing[slot])
        self._factors = np.array([np.bincount(slot, a) for a in factors]) / count
        self._products = np.array([[np.bincount(slot, a * b) for a in factors] for b in factors]) / count
        self._column_sums = self._sums(self._x)

        events = np.flatnonzero(sets.event)
        events = events[np.lexsort((-sets.first[events], sets.stratum[sets.first[events]]))]
        self._slot = sets.first[events]
        means = np.einsum("ak,ajk->jk", self._factors, self._column_sums)
        self.rows, self.time, self.weight = sets.rows[events], sets.time[self._slot], weight[events]
        self.residuals: Floats = (self._x[:, events] - means[:, self._slot]).T

    def _sums(self, values: Floats) -> Floats:
        """Of each row of `values` times the risks, by slot: over those at risk, and over those who fail."""
        values = np.ascontiguousarray(values * self._risk)
        return np.array([cox_kernel.risk_sums(self._data, values), [self._sets.failing(row) for row in values]])

    def information(self, weights: Floats) -> Floats:
        """The sum over events of `weights` times the covariance matrix of the columns in the event's risk set."""
        sets, sums = self._sets, self._column_sums
        by_slot = np.bincount(self._slot, weights, sets.slots)
        at_risk, failing = by_slot * self._factors
        by_row = self._risk * (cox_kernel.row_sums(self._data, at_risk) + np.where(sets.event, failing[sets.first], 0))
        squared_means = sum((sums[a] * (by_slot * self._products[a, b])) @ sums[b].T for a, b in np.ndindex(2, 2))
        return np.asarray((self._x * by_row) @ self._x.T - squared_means)
