"""Accelerated failure time models, and censored regression on the response's own scale."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.design import Design, Rows
from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.survival import aft_kernel, aft_priors
from bayesreg.likelihoods.survival.aft_kernel import EXACT, INTERVAL, LEFT, RIGHT, UNKNOWN
from bayesreg.likelihoods.survival.base import SurvivalModel
from bayesreg.likelihoods.survival.laws import EXTREME, GENGAMMA, Distribution
from bayesreg.likelihoods.survival.times import read_intervals, read_times
from bayesreg.model.base import wald_rows
from bayesreg.options import Options
from bayesreg.priors.coefficients import Choice
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.targets.likelihood import Likelihood

_GRID = np.arange(-34, 35) / 12
_NODES = special.expit(np.pi * np.sinh(_GRID))
_WEIGHTS = np.pi / 12 * np.cosh(_GRID) * _NODES * _NODES[::-1]
"""The tanh-sinh rule on (0, 1), whose nodes crowd at both ends."""


class AFTModel(SurvivalModel):
    label = "Accelerated Failure Time"
    separation = "the rows that the terms single out are all censored on one side"
    hazard_sign = -1
    """A larger predictor lowers the hazard."""

    def __init__(self, design: Design, distribution: Distribution, notes: Notes) -> None:
        super().__init__(design, notes)
        self.distribution, self.law, logged = distribution, distribution.law, distribution.logged
        self._read()
        with np.errstate(divide="ignore"):
            self.y = np.log(np.maximum(self.bounds[:2], 0.0)) if logged else np.array(self.bounds[:2])
        below, above = np.isfinite(self.y)
        self.kind = np.select(
            [self.y[0] == self.y[1], below & above, below, above], [EXACT, INTERVAL, RIGHT, LEFT], UNKNOWN
        )
        rows = np.argsort(self.kind, kind="stable")[: np.count_nonzero(self.kind < UNKNOWN)]
        if not len(rows):
            raise ModelError(f"Every row of {design.left.text} is censored at time 0, so the data say nothing.")
        self.use_rows(rows, design.freq[rows])
        kind, self.weight = self.kind[rows], (design.weight * design.freq)[rows]
        self.signs = (kind == RIGHT) * 1.0 - (kind == LEFT)
        self.auxiliaries = [Parameter(name, 0.0 if name == "Scale" else -np.inf) for name in distribution.auxiliaries]
        self.prior_options = ("coeffprior", *(f"{name.lower()}prior" for name in distribution.auxiliaries))
        self.effect_scale = "log time" if logged else "the response's own"
        self.dic_note = "The deviance is that of log time, as in SAS." if logged else ""
        y = self.y[:, rows]
        self.typical = np.where(kind == RIGHT, y[0], np.where(kind == LEFT, y[1], y[0] / 2 + y[1] / 2))
        spread = np.std((y - self.columns.offset)[np.isfinite(y)]) if self.has_events or not logged else 0.0
        self.unit = float(spread or (1.0 if logged else np.abs(self.typical).max()) or 1.0) if self.auxiliaries else 1.0
        data = aft_kernel.packed(y, self.weight, kind)
        costs = [3, 100, 100, 200] if self.law is GENGAMMA else [1, 2, 3, 6]
        self.likelihood = Likelihood(
            functools.partial(aft_kernel.compiled, self.law), data, len(rows), separable=True,
            log_concave=not self.auxiliaries, cost=float(np.take(costs, kind).mean()),
        )  # fmt: skip

    def _read(self) -> None:
        design, logged = self.design, self.distribution.logged
        if design.strata or "start" in design.left.parts:
            raise ModelError(
                "strata() and (start, stop] rows are for family='cox' and 'piecewise'. Here, add a stratum as a "
                "factor; for interval censoring, write Interval(lower, upper)."
            )
        if design.left.kind == "interval":
            self.bounds = read_intervals(design, signed=not logged)
            return
        self.times = times = read_times(design, self.notes, f"The {self.distribution.label} model", signed=not logged)
        self.bounds = times.bounds
        if logged:
            remedy = "For an event before the first look, write Interval(lower, upper) with a lower bound of 0."
            design.require((times.stop > 0) | ~times.event, "An event's time must be positive", times.stop, remedy)

    def kinds(self) -> dict[str, Bools]:
        kinds = {"Events": self.kind == EXACT, "Censored": (self.kind == RIGHT) | (self.kind == UNKNOWN)}
        if self.times:
            return kinds
        more = {"LeftCensored": self.kind == LEFT, "IntervalCensored": self.kind == INTERVAL}
        return {"Events": kinds["Events"], "RightCensored": kinds["Censored"]} | more

    def starts(self) -> list[Floats]:
        beta = self.project(self.typical)
        residual = self.typical - self.columns.offset - self.columns.matrix @ beta
        scale = max(np.std(residual), np.abs(residual).max() / 20, self.unit / 1000)
        return [np.append(beta, [scale, 0.3][: len(self.auxiliaries)])]

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        rows = super().ml_auxiliaries(alpha)
        if self.law is EXTREME and rows:
            scale, error = rows[0].loc["Scale", ["Estimate", "StdErr"]]
            with np.errstate(all="ignore"):
                rows.append(wald_rows(["Weibull Shape"], [1 / scale], [error / scale**2], alpha, positive=True))
        return rows

    def auxiliary_priors(self, options: Options) -> list[Assignment]:
        return aft_priors.assign(self, options)

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        return aft_priors.ensure_scale(self, super().ensure_posterior(prior, choice, default))

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        return aft_priors.tail_indices(self, prior) | super().tail_indices(prior)

    def information(self) -> dict[str, Any]:
        label = self.label if self.distribution.logged else "Censored Regression"
        return {"Model": label, "Distribution": self.distribution.label} | super().information() | {"Model": label}

    def _scale_and_shape(self, x: Floats) -> tuple[Floats, Floats]:
        p, ones = len(self.coefficients), np.ones((len(x), 1))
        return x[:, p, None] if self.auxiliaries else ones, x[:, p + 1, None] if self.law is GENGAMMA else 0 * ones

    def log_hazard_ratio(self, change: Floats, x: Floats) -> Floats:
        if self.law is not EXTREME:
            raise ModelError(
                f"The {self.distribution.label} model's hazards are not proportional, so it has no one hazard ratio. "
                "Use time_ratios() or survival(), or family='weibull'."
            )
        return -change / self._scale_and_shape(x)[0]

    def log_survival(self, eta: Floats, x: Floats, time: Any, strata: Any = 0) -> Floats:
        scale, shape = self._scale_and_shape(x)
        with np.errstate(all="ignore"):
            y = np.log(np.maximum(time, 0.0)) if self.distribution.logged else time
            return np.where(np.isinf(y), np.where(y < 0, 0.0, -np.inf), self.law.tails((y - eta) / scale, shape)[1])

    def restricted_mean(self, eta: Floats, x: Floats, horizon: float, strata: Ints, entry: Any = 0.0) -> Floats:
        """By quadrature on each side of the location, about which the curve falls. No row enters late."""
        logged, area = self.distribution.logged, np.zeros(eta.shape)
        if not horizon:
            return area
        middle = np.exp(np.minimum(eta, np.log(horizon))) if logged else np.clip(eta, 0.0, horizon)
        span = np.log(horizon / middle) if logged else horizon - middle
        for node, weight in zip(_NODES, _WEIGHTS):
            late = middle * np.exp(node * span) if logged else middle + node * span
            area += weight * middle * np.exp(self.log_survival(eta, x, node * middle))
            if span.any():
                area += weight * span * (late if logged else 1.0) * np.exp(self.log_survival(eta, x, late))
        return area

    def mean(self, eta: Floats, x: Floats) -> Floats:
        """Of the uncensored response. It is infinite for a log-logistic scale of 1 or more."""
        with np.errstate(all="ignore"):
            return np.exp(eta + self.law.log_moment(*self._scale_and_shape(x))) if self.distribution.logged else eta

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        """Uncensored responses."""
        scale, shape = self._scale_and_shape(x)
        y = eta + scale * self.law.draw(rng, np.broadcast_to(shape, eta.shape))
        with np.errstate(over="ignore"):
            return np.exp(y) if self.distribution.logged else y

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        (scale, shape), y, kinds, terms = (
            self._scale_and_shape(x),
            self.y[:, part],
            self.kind[part],
            np.zeros(eta.shape),
        )
        for kind in np.unique(kinds[kinds < UNKNOWN]):
            rows = kinds == kind
            with np.errstate(all="ignore"):
                a, b = ((bound[rows] - eta[:, rows]) / scale for bound in y)
                terms[:, rows] = aft_kernel.log_probability(self.law, kind, a, b, shape)
            if kind == EXACT:
                terms[:, rows] -= np.log(scale) + self.distribution.logged * y[0, rows]
        return np.asarray(terms * self.design.weight[part])
