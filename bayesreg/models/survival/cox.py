"""Cox's proportional hazards model, by its partial likelihood, with Breslow's treatment of ties."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...arrays import Bools, Floats
from ...compiled.linalg import fill
from ...compiled.vecmath import exp, log
from ...design import Design
from ...errors import ModelError, Notes
from ...targets.likelihood import SCORE, VALUE, WEIGHT, Data, Likelihood, compile_likelihood, pack
from .. import existence
from ..base import Estimate
from ..regression import Regression


def breslow(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
    """Rows run from the latest time to the earliest, so each risk set is a prefix that ends at an entry of `index`."""
    weight, event, ends, deaths = data.rows[0], data.rows[1], data.index, data.table[0]
    risk, sums, hazard = out[WEIGHT], out[2], out[SCORE]
    top, total, running = -np.inf, 0.0, 0.0
    for i in range(len(eta)):
        top = max(top, eta[i])
    for i in range(len(eta)):
        risk[i] = weight[i] * exp(eta[i] - top)
        total += event[i] * (eta[i] - top)
    for i in range(len(eta)):
        running += risk[i]
        hazard[i] = running
    for k in range(len(ends)):
        sums[k] = hazard[np.uint64(ends[k])]
    for k in range(len(ends)):
        total -= deaths[k] * log(sums[k])
        sums[k] = deaths[k] / sums[k]
    if order != VALUE:
        fill(hazard, 0.0)
        for k in range(len(ends)):
            hazard[np.uint64(ends[k])] = sums[k]
        running = 0.0
        for i in range(len(eta) - 1, -1, -1):
            running += hazard[np.uint64(i)]
            hazard[np.uint64(i)] = running
        for i in range(len(eta)):
            risk[i] *= hazard[i]
            hazard[i] = event[i] - risk[i]
    return total if abs(total) < np.inf else -np.inf


@functools.cache
def _compiled() -> Any:
    return compile_likelihood(breslow)


class CoxModel(Regression):
    small_sampler = "ars"
    separation = "the partial likelihood is monotone"

    def __init__(self, design: Design, notes: Notes) -> None:
        super().__init__(design, notes)
        if design.left.kind != "survival" or "start" in design.response or design.strata:
            raise ModelError("A Cox model needs the response Surv(time, event).")
        time, status = design.numbers("stop"), design.numbers("status")
        if design.left.censored is None:
            design.require((status == 0) | (status == 1), "Without censored=, the event must be 0 or 1", status)
        self.event = ~np.isin(status, design.left.censored or (0,))
        if not self.event.any():
            raise ModelError("There are no events: every row is censored.")
        rows = np.argsort(-time, kind="stable")
        rows = rows[time[rows] >= time[self.event].min()]
        self.use_rows(rows, design.freq[rows], absorbed=np.zeros(len(rows), np.int64))
        weight = (design.weight * design.freq)[rows]
        self.ends = np.searchsorted(-time[rows], -time[rows], side="right") - 1
        deaths = np.bincount(self.ends, weight * self.event[rows])
        data = pack([weight, weight * self.event[rows]], np.flatnonzero(deaths), [deaths[deaths > 0]])
        self.likelihood = Likelihood(_compiled, data, len(rows), log_concave=True, scratch=(3, 0), cost=2.0)

    def starts(self) -> list[Floats]:
        return [np.zeros(len(self.coefficients))]

    def surely_finite(self, estimate: Estimate) -> bool:
        spread = self.columns.root @ estimate.covariance @ self.columns.root.T
        return estimate.converged and np.trace(spread) < 100

    def open_coefficients(self, free: Bools, limits: Floats) -> Bools:
        """Each event's predictor must be the highest in its risk set: no lower than the next event's, or those between."""
        matrix, events = self.columns.matrix[:, free], np.flatnonzero(self.event[self.rows])
        leader = events[np.searchsorted(self.ends[events], np.arange(len(matrix)))]
        rising = np.vstack([matrix[leader] - matrix, np.diff(matrix[events], axis=0), limits])
        return existence.open_coefficients(rising, np.zeros((0, free.sum())))

    def information(self) -> dict[str, Any]:
        return {
            "Model": "Cox",
            "Dependent Variable": self.design.left.text,
            "Ties Handling": "Breslow",
        } | super().information()
