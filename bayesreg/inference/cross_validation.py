"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017)."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from arviz_stats.base import array_stats

from ..analysis import Posterior
from ..arrays import Floats, distinct_rows
from ..design.columns import at_rows
from ..errors import ModelError, warn
from ..posterior.diagnostics import correlation_time
from ..streams import stream
from .outcome import has_pointwise_terms, observations, outcome
from .predictor import in_blocks, regression

LEAST_DRAWS = 100


class LeftOut(NamedTuple):
    """For each fitted row, with one of its observations left out."""

    log_cpo: Floats
    log_fitted: Floats
    """The log predictive density with nothing left out."""
    pareto_k: Floats
    pit: Floats
    freq: Floats
    labels: pd.Index
    doubt: str

    def summary(self) -> pd.Series:
        p_loo = self.freq @ (self.log_fitted - self.log_cpo)
        return pd.Series(
            {"elpd": self.freq @ self.log_cpo, "se": error_of_sum(self.log_cpo, self.freq), "p_loo": p_loo}
        )

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame({"CPO": np.exp(self.log_cpo), "PIT": self.pit, "ParetoK": self.pareto_k}, self.labels)
        table.attrs = {"title": "Conditional Predictive Ordinates", "note": self.doubt}
        return table


def error_of_sum(values: Floats, freq: Floats) -> float:
    n = freq.sum()
    return math.sqrt(n / (n - 1) * (freq @ (values - freq @ values / n) ** 2)) if n > 1 else math.nan


def leave_one_out(posterior: Posterior, pit: bool = False) -> LeftOut:
    """The probability integral transforms take a simulation, and are missing unless asked for."""
    model = regression(posterior.model, "Leaving a row out")
    design, x = model.design, posterior.run.x
    if not has_pointwise_terms(model):
        raise ModelError(
            "LOO and CPO are not defined for a partial likelihood, which is not a product over rows. Use DIC, or "
            "family='piecewise'."
        )
    if len(x) < LEAST_DRAWS:
        raise ModelError(f"LOO needs at least {LEAST_DRAWS} draws, and there are {len(x)}. Raise nmc.")
    rows, observed = design.rows(), outcome(model)
    keys = [*design.columns.values(), design.pattern, design.offset, observed.lower, observed.upper]
    used = np.flatnonzero(observations(model))
    first, which = distinct_rows((pd.factorize(key[used], use_na_sentinel=False)[0] for key in keys), len(used))
    first, labels = used[first], design.labels[used]
    time = 1.0 if posterior.run.independent else correlation_time(posterior.run.draws.loglike)
    efficiency = 1 / time if time > 1 else 1.0

    def one(i: int) -> tuple[float, float, float, float]:
        part = slice(i, i + 1)
        eta = model.linear_predictor(x, rows, part)
        loglike = model.pointwise(eta, x, part)[:, 0]
        log_weights, k = _smoothed_weights(loglike, efficiency)
        share = math.nan
        if pit and len(used) == design.size and observed.lower[i] == observed.upper[i]:
            rng = stream(posterior.seed, "PIT", i)
            new = model.simulate(eta, x, rows, part, rng)[:, 0]
            share = min(np.exp(log_weights) @ (1 + np.sign(observed.lower[i] - new)) / 2, 1.0)
        return _log_sum(log_weights + loglike), _log_sum(loglike) - math.log(len(x)), k, share

    blocks = in_blocks(lambda part: [one(i) for i in first[part].tolist()], len(first), len(x))
    log_cpo, log_fitted, k, shares = np.vstack(list(blocks))[which].T
    limit, doubt = min(1 - 1 / math.log10(len(x)), 0.7), ""
    if (bad := ~(k <= limit)).any():
        doubt = (
            f"Pareto k is over {limit:.2g} in {at_rows(bad, labels, k.round(2))}. Such a row sways the fit too "
            "much to be left out by reweighting, so its CPO is unreliable and elpd may be too high. Refit without it."
        )
        warn(doubt)
    return LeftOut(log_cpo, log_fitted, k, shares, design.freq[used], labels, doubt)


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
