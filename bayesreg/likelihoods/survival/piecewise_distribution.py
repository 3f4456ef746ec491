"""The distribution of a time whose baseline hazard is constant within intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.errors import listing
from bayesreg.likelihoods.survival.base import ProportionalHazards
from bayesreg.likelihoods.survival.intervals import Intervals
from bayesreg.model.distribution import Batch
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Bools, Floats, Ints


class PiecewiseDistribution(ProportionalHazards):
    """`aux` has the baseline hazards. The last interval's goes on for ever."""

    def __init__(self, intervals: Intervals, strata: Sequence[str] | None, first_entry: Floats) -> None:
        super().__init__(first_entry)
        self.intervals, stratum = intervals, intervals.stratum
        numbers = np.arange(len(stratum)) - np.searchsorted(stratum, stratum) + 1
        self.hazards = [f"Lambda{k}[{strata[s]}]" if strata else f"Lambda{k}" for k, s in zip(numbers, stratum)]
        self.parameters = tuple(Parameter(name, 0.0, baseline=True) for name in self.hazards)

    @property
    def learnt(self) -> dict[str, Any]:
        return super().learnt | {"intervals": vars(self.intervals)}

    def row_keys(self, batch: Batch) -> list[Floats]:
        return [self.entries(batch)]

    def describe(self, which: Bools) -> str:
        lower, upper = self.intervals.lower, self.intervals.upper
        return listing((f"{self.hazards[j]} on [{lower[j]:g}, {upper[j]:g})" for j in np.flatnonzero(which)), 4)

    def log_survival(self, eta: Floats, aux: Floats, time: ArrayLike, strata: ArrayLike) -> Floats:
        return np.asarray(-np.exp(eta) * (aux @ self.intervals.exposure(0.0, time, strata)))

    def restricted_mean(self, eta: Floats, aux: Floats, horizon: float, strata: Ints, entry: ArrayLike = 0.0) -> Floats:
        area, alive, risk = np.zeros(eta.shape) + np.minimum(entry, horizon), np.ones(eta.shape), np.exp(eta)
        for rate, span in zip(aux.T, self.intervals.exposure(entry, horizon, strata)):
            hazard = np.maximum(risk * rate[:, None], 1e-300)
            area -= alive * np.expm1(-hazard * span) / hazard
            alive *= np.exp(-hazard * span)
        return area

    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats:
        """Of the time, for rows that have outlived their entry."""
        return self.restricted_mean(eta, aux, np.inf, batch.strata, np.maximum(self.entries(batch), 0.0))

    def simulate(self, eta: Floats, aux: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
        """Uncensored times. Each is conditional on its row's entry."""
        start = np.maximum(self.entries(batch), 0.0)
        left, time = rng.standard_exponential(eta.shape) * np.exp(-eta), np.zeros(eta.shape) + start
        for rate, span in zip(aux.T, self.intervals.exposure(start, np.inf, batch.strata)):
            spent = np.clip(left / rate[:, None], 0.0, span)
            time, left = time + spent, left - spent * rate[:, None]
        return np.asarray(time)
