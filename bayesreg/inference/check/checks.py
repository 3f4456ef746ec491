"""Posterior predictive checks: statistics of the data beside those of data sets replicated from the fit."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, listing
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.prediction import copies
from bayesreg.inference.predict.predictor import BLOCK, take
from bayesreg.likelihoods.choice.sets import best_of_sets
from bayesreg.model.distribution import HasChoiceSets
from bayesreg.model.likelihood import Outcome
from bayesreg.model.regression import Regression
from bayesreg.report.findings import Findings
from bayesreg.report.plots import predictions as plots
from bayesreg.runtime.arrays import Floats, Ints, distinct_rows
from bayesreg.runtime.parallel import one_blas_thread, parallel_map
from bayesreg.runtime.streams import stream

REPLICATES = 2000
_EXTREME = 0.01


class Discrepancies(Protocol):
    """What is measured of one kind of response."""

    def measure(self, eta: Floats, x: Floats, new: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """From replicated responses `new`. Every array has a row per draw."""

    def conclude(self, measured: Mapping[str, Floats]) -> tuple[dict[str, Floats], list[pd.DataFrame]]:
        """Each statistic's observed and replicated values, as two rows with a column per draw; and bands to plot."""


class Replicated:
    """The fitted rows, each as often as its frequency, and the draws that replicate them."""

    def __init__(self, model: Regression, x: Floats, seed: int) -> None:
        self.model, self.fitted, self.seed = model, model.design.rows(), seed
        self.x = x[np.linspace(0, len(x) - 1, min(len(x), REPLICATES)).astype(int)]
        self.index = index = copies(model.design.freq)
        self.size = len(index)
        self.rows = self.fitted if self.size == model.design.size else take(self.fitted, index)
        seen, distribution = model.likelihood.outcome, model.likelihood.distribution
        trials = None if seen.trials is None else seen.trials[index]
        self.observed = Outcome(seen.lower[index], seen.upper[index], seen.entry[index], trials)
        self.sets: Ints | None = None
        if isinstance(distribution, HasChoiceSets):
            copy = np.arange(self.size) - np.searchsorted(index, index)
            self.sets = distinct_rows([distribution.sets(self.fitted)[index], copy], self.size)[1]

    def mean(self, eta: Floats, x: Floats) -> Floats:
        return self.model.predictive.mean(eta, x, self.rows, slice(None))

    def link(self, x: Floats, effects: str = "fitted") -> Floats:
        eta = self.model.predictive.linear_predictor(x, self.fitted, slice(0, self.model.design.size), effects)
        return eta if self.rows is self.fitted else eta[..., self.index]

    def simulate(self, eta: Floats, x: Floats, rng: np.random.Generator) -> Floats:
        if self.sets is None:
            return np.asarray(self.model.predictive.simulate(eta, x, self.rows, slice(0, self.size), rng), float)
        order = np.argsort(self.sets, kind="stable")
        felt, starts = (eta + rng.gumbel(size=eta.shape))[:, order], np.unique(self.sets[order], return_index=True)[1]
        return best_of_sets(felt, starts)[:, np.argsort(order)]


def predictive_check(posterior: Posterior, data: Replicated, kind: Discrepancies, own: Any) -> Findings:
    """`own` is the user's {name: function of a response vector}."""
    own = {} if own is None else own
    if not isinstance(own, Mapping) or not all(map(callable, own.values())):
        raise ModelError("statistics= takes {name: function}, and each function gives a number for a response vector.")
    if own and not (data.observed.exact & np.isinf(data.observed.entry)).all():
        raise ModelError("statistics= needs a response with no censoring or late entry.")
    step = int(np.clip(BLOCK // data.size, 1, 250))

    def replicate(start: int) -> dict[Any, Floats]:
        x, rng = data.x[start : start + step], stream(posterior.seed, "check", start)
        eta = data.link(x)
        new = data.simulate(eta, x, rng)
        with np.errstate(all="ignore"):
            return kind.measure(eta, x, new, rng) | {(name,): _apply(name, f, new) for name, f in own.items()}

    with one_blas_thread():
        blocks = parallel_map(replicate, range(0, len(data.x), step))
    measured = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    with np.errstate(all="ignore"):
        statistics, bands = kind.conclude({key: values for key, values in measured.items() if isinstance(key, str)})
    for name, function in own.items():
        statistics[str(name)] = pair(_apply(name, function, data.observed.lower[None]), measured[(name,)])
    table = pd.DataFrame(
        [_row(*values) for values in statistics.values()], pd.Index(list(statistics), name="Statistic")
    )
    notes = [f"p is the share of {len(data.x):,} replicated data sets with a larger value; near 0 or 1 shows misfit."]
    if len(extreme := table.index[(table["p"] < _EXTREME) | (table["p"] > 1 - _EXTREME)]):
        notes.append(f"The model does not reproduce: {listing(extreme)}.")
    figure = functools.partial(plots.predictive, table, statistics, bands)
    return Findings.of(table, "Posterior Predictive Checks", notes, figure)


def _apply(name: Any, function: Callable[[Floats], float], responses: Floats) -> Floats:
    values = [function(y.copy()) for y in responses]
    if np.ndim(values[0]):
        raise ModelError(f"The statistic {name!r} must give one number, not an array.")
    return np.array(values, float)


def _row(observed: Floats, replicated: Floats) -> dict[str, float]:
    """Ties, which rounding must not break, count half."""
    known = ~np.isnan(observed) & ~np.isnan(replicated)
    if not known.any():
        return dict.fromkeys(("Observed", "Replicated", "Lower", "Upper", "p"), np.nan)
    observed, replicated = observed[known], replicated[known]
    above = np.where(np.isclose(replicated, observed, rtol=1e-11, atol=0), 0.5, replicated > observed)
    middle, lower, upper = np.quantile(replicated, [0.5, 0.025, 0.975], method="nearest")
    return {
        "Observed": float(np.median(observed)),
        "Replicated": middle,
        "Lower": lower,
        "Upper": upper,
        "p": above.mean(),
    }


def pair(observed: Any, replicated: Floats) -> Floats:
    return np.array(np.broadcast_arrays(observed, replicated))


def band(x: Floats, observed: Floats, replicated: Floats, xlabel: str, ylabel: str, steps: bool) -> pd.DataFrame:
    lower, upper = np.quantile(replicated, [0.025, 0.975], axis=0, method="nearest")
    table = pd.DataFrame({"Observed": observed, "Lower": lower, "Upper": upper}, pd.Index(x, name=xlabel))
    table.attrs = {"title": ylabel, "steps": steps}
    return table
