"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017).

A row that sways the fit too much for that is left out by sampling again.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from arviz_stats.base import array_stats

from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.inference.compare import holdout
from bayesreg.inference.compare.row_densities import RowDensities
from bayesreg.inference.observations import has_pointwise_terms
from bayesreg.inference.predict.predictor import in_blocks, regression
from bayesreg.model.regression import Regression
from bayesreg.posterior.diagnostics import correlation_time
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Bools, Floats, distinct_rows
from bayesreg.runtime.streams import stream

LEAST_DRAWS = 100
REFITS = 20
"""The most rows that are refitted unless the user allows more. Each takes about as long as the fit."""
_INTEGRATED_DRAWS = 2500
"""Enough for a row whose effect is integrated out: each draw costs a quadrature, and they then differ little."""
_SWAYED_K, _SWAYED_VARIANCE = 0.3, 0.2
"""Above both, reweighting flatters a row by about 0.02 even if its k passes, which adds up in small groups."""
_DOUBTFUL_K, _DOUBTFUL_VARIANCE = 0.4, 0.5
"""Pareto k has an error of about 0.15, so a row above both may have passed by luck. Spare refits go to such rows."""
_LIGHT_WEIGHT = 5.0
"""As a multiple of the mean. With no weight above it, the tail has too little mass for its shape to matter."""


class LeftOut(NamedTuple):
    """For each fitted row, with one of its observations left out."""

    log_cpo: Floats
    log_fitted: Floats
    """The log predictive density with nothing left out."""
    pareto_k: Floats
    pit: Floats
    refitted: Bools
    freq: Floats
    labels: pd.Index
    obstacle: str
    """Why some rows have no CPO. Empty if all have one."""

    def summary(self) -> pd.Series:
        if self.obstacle:
            raise ModelError(f"There is no LOO total. {self.obstacle} cpo() gives the other rows.")
        p_loo = self.freq @ (self.log_fitted - self.log_cpo)
        return pd.Series(
            {"elpd": self.freq @ self.log_cpo, "se": error_of_sum(self.log_cpo, self.freq), "p_loo": p_loo}
        )

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame({"CPO": np.exp(self.log_cpo), "PIT": self.pit, "ParetoK": self.pareto_k}, self.labels)
        refitted = (
            f"The model was refitted without {at_rows(self.refitted, self.labels)}." if self.refitted.any() else ""
        )
        table.attrs = {"title": "Conditional Predictive Ordinates", "note": f"{refitted} {self.obstacle}".strip()}
        return table


def error_of_sum(values: Floats, freq: Floats) -> float:
    n = freq.sum()
    return math.sqrt(n / (n - 1) * (freq @ (values - freq @ values / n) ** 2)) if n > 1 else math.nan


class _Estimate(NamedTuple):
    """For one row. `log_cpo` is NaN if reweighting cannot be trusted."""

    log_cpo: float
    log_fitted: float
    k: float
    variance: float = math.nan
    """Of the log weights, where k is in doubt."""
    pit: float = math.nan


class _Rows:
    """The ways to leave out one row."""

    def __init__(self, posterior: Posterior, model: Regression, pit: bool) -> None:
        self.posterior, self.model, self.densities = posterior, model, RowDensities(model)
        self.observed = model.likelihood.outcome
        self.with_pit = self.observed.exact & (pit and model.likelihood.observations.all())
        time = 1.0 if posterior.run.independent else correlation_time(posterior.run.draws.loglike)
        self.efficiency = 1 / time if time > 1 else 1.0
        self.most_k = min(1 - 1 / math.log10(len(posterior.run.x)), 0.7)

    def reweighted(self, row: int) -> _Estimate:
        x, densities = self.posterior.run.x, self.densities
        loglike = densities.conditional(x, row)
        log_fitted = _log_sum(loglike) - math.log(len(x))
        log_weights, k = _smoothed_weights(loglike, self.efficiency)
        swayed = (k > _SWAYED_K and loglike.var() > _SWAYED_VARIANCE) or not _reliable(loglike, k, self.most_k)
        integrated = densities.is_alone(row) or (swayed and bool(densities.smallest_levels(row)))
        if integrated:
            step = max(1, len(x) // _INTEGRATED_DRAWS)
            x = x[::step]
            loglike = densities.integrated(x, row)
            log_weights, k = _smoothed_weights(loglike, min(self.efficiency * step, 1.0))
        if not _reliable(loglike, k, self.most_k):
            return _Estimate(math.nan, log_fitted, k)
        variance = float(loglike.var()) if k > _DOUBTFUL_K else math.nan
        pit = self._pit(row, x, log_weights, integrated)
        return _Estimate(_log_sum(log_weights + loglike), log_fitted, k, variance, pit)

    def refitted(self, row: int, request: Request) -> tuple[float, float]:
        """The log CPO and the PIT."""
        rest = holdout.without(self.posterior, self.model, request, row)
        log_cpo = holdout.log_predictive(self.posterior, rest, self.densities, row)
        return log_cpo, self._pit(row, rest.run.x, np.zeros(len(rest.run.x)), integrated=True)

    def _pit(self, row: int, x: Floats, log_weights: Floats, integrated: bool) -> float:
        if not self.with_pit[row]:
            return math.nan
        new = self.densities.replicates(x, row, stream(self.posterior.seed, "PIT", row), integrated)
        return float(np.average((1 + np.sign(self.observed.lower[row] - new)) / 2, weights=np.exp(log_weights)))


def leave_one_out(posterior: Posterior, request: Request | None, refits: int = REFITS, pit: bool = False) -> LeftOut:
    """The probability integral transforms take a simulation, and are missing unless asked for."""
    model = regression(posterior.model, "Leaving a row out")
    design, draws, refits = model.design, len(posterior.run.x), whole_number(refits, "refits", 0)
    if not has_pointwise_terms(model):
        raise ModelError(
            "LOO and CPO are not defined for a partial likelihood, which is not a product over rows. Use DIC, or "
            "family='piecewise'."
        )
    if draws < LEAST_DRAWS:
        raise ModelError(f"LOO needs at least {LEAST_DRAWS} draws, and there are {draws}. Raise nmc.")
    rows = _Rows(posterior, model, pit)
    keys = [*design.columns.values(), design.pattern, design.offset, rows.observed.lower, rows.observed.upper]
    used = np.flatnonzero(model.likelihood.observations)
    first, which = distinct_rows((pd.factorize(key[used], use_na_sentinel=False)[0] for key in keys), len(used))
    first, labels = used[first], design.labels[used]
    blocks = in_blocks(lambda part: [rows.reweighted(row) for row in first[part].tolist()], len(first), draws)
    log_cpo, log_fitted, k, variance, shares = np.vstack(list(blocks)).T
    bad, obstacle = np.isnan(log_cpo), ""
    if bad.sum() > refits:
        obstacle = (
            f"Pareto k is over {rows.most_k:.2g} in {at_rows(bad[which], labels, k[which].round(2))}. Such a row sways "
            f"the fit too much to be left out by reweighting. That takes {bad.sum():,} refits, and the limit is "
            f"{refits:,}: pass refits={bad.sum()}, or fit a model that single rows sway less."
        )
    else:
        assert request is not None
        doubtful = np.flatnonzero((k > _DOUBTFUL_K) & (variance > _DOUBTFUL_VARIANCE))
        bad[doubtful[np.argsort(-k[doubtful])][: refits - bad.sum()]] = True
        for j in np.flatnonzero(bad):
            try:
                log_cpo[j], shares[j] = rows.refitted(int(first[j]), request)
            except ModelError as error:
                log_cpo[j] = shares[j] = np.nan
                obstacle = obstacle or f"The model cannot be refitted without {at_rows(which == j, labels)}. {error}"
    refitted = bad & ~np.isnan(log_cpo)
    return LeftOut(
        log_cpo[which], log_fitted[which], k[which], shares[which], refitted[which], design.freq[used], labels, obstacle
    )


def _reliable(loglike: Floats, k: float, limit: float) -> bool:
    """A binary response that is all but certain has weights near 1, whose tail is long but counts for nothing."""
    if k <= limit:
        return True
    heaviest = math.exp(-loglike.min() - _log_sum(-loglike)) * len(loglike)
    return heaviest < (_LIGHT_WEIGHT if math.isfinite(k) else 1.01)


def _smoothed_weights(loglike: Floats, efficiency: float) -> tuple[Floats, float]:
    """Normalised log weights and Pareto k. Weights that hardly vary need no smoothing, and have no tail to fit."""
    if np.ptp(loglike) < 1e-9:
        return -loglike - _log_sum(-loglike), -math.inf
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(loglike, r_eff=efficiency)  # It negates the log likelihood itself.
        if not np.isnan(log_weights).any():
            return log_weights, math.inf if math.isnan(k) else float(k)
    return -loglike - _log_sum(-loglike), math.inf  # Much of the tail, or all of it, is one repeated draw.


def _log_sum(values: Floats) -> float:
    top = values.max()
    return float(top + math.log(np.exp(values - top).sum()))
