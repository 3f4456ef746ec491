"""What a mixture says of its components: which one each observation came from, and their densities."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import ModelError
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.predictor import Predictor, in_blocks
from bayesreg.model.base import Model
from bayesreg.model.likelihood import HasComponents
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Floats

_CURVE_DRAWS, _CURVE_ROWS, _CURVE_POINTS = 400, 60, 240


def is_mixture(model: Model) -> bool:
    return isinstance(model, Regression) and isinstance(model.likelihood, HasComponents)


def _mixture(posterior: Posterior) -> tuple[Regression, HasComponents]:
    model = posterior.model
    if not (isinstance(model, Regression) and isinstance(model.likelihood, HasComponents)):
        raise ModelError("Memberships are for families.Mixture, 'zip' and 'zinb'. This model has no components.")
    return model, model.likelihood


def memberships(posterior: Posterior) -> pd.DataFrame:
    model, mixture = _mixture(posterior)
    x, outcome = mixture.in_printed_order(posterior.run.x), model.likelihood.outcome
    keys = [outcome.lower, model.design.weight, *([] if outcome.trials is None else [outcome.trials])]
    distinct, which = Predictor(model.predictive, x, model.design.rows(), "link").distinct(*keys)
    first = np.unique(which, return_index=True)[1]

    def block(part: slice) -> Floats:
        joint = mixture.joint(distinct.link(part), model.predictive.aux(x), first[part])
        return np.asarray(special.softmax(joint, axis=0).mean(axis=1).T)

    shares = np.vstack(list(in_blocks(block, len(first), len(x))))[which]
    table = pd.DataFrame(shares, model.design.labels, pd.Index(mixture.component_names, name="Component"))
    table.attrs["title"] = "Posterior Probabilities of Membership"
    return table


class Density(NamedTuple):
    """The fitted density at `grid`, averaged over the rows, by component and draw; and the data."""

    grid: Floats
    heights: Floats
    components: tuple[int | str, ...]
    y: Floats
    freq: Floats
    response: str
    discrete: bool


def density(posterior: Posterior) -> Density:
    """From an even spread of the draws and of the rows."""
    model, mixture = _mixture(posterior)
    x = mixture.in_printed_order(posterior.run.x[:: max(len(posterior.run.x) // _CURVE_DRAWS, 1)])
    design, predictive, outcome = model.design, model.predictive, model.likelihood.outcome
    y, discrete, rows = outcome.lower, predictive.distribution.discrete, design.rows()
    trials, margin = np.ones(design.size) if outcome.trials is None else outcome.trials, 0.08 * np.ptp(y)
    if discrete:
        grid = np.unique(np.linspace(0, y.max(), _CURVE_POINTS).round())
    else:
        least = y.min() - margin if mixture.response_kind == "real" else y.min() / 100
        grid = np.linspace(least, y.max() + margin, _CURVE_POINTS)
    order = np.argsort(Predictor(predictive, x[:1], rows).block(slice(None))[0] * trials, kind="stable")
    marks = (np.arange(_CURVE_ROWS) + 0.5) * design.freq.sum() / _CURVE_ROWS
    chosen = order[np.searchsorted(np.cumsum(design.freq[order]), marks)]
    if len(design.patterns) == 1 and not design.groups and not any(map(np.ptp, (design.offset, trials, design.weight))):
        chosen = chosen[:1]
    eta = predictive.linear_predictor(x, rows, chosen)
    heights = np.zeros((len(mixture.component_names), len(x), len(grid)))
    for j, row in enumerate(chosen):
        possible = grid <= (np.inf if outcome.trials is None else trials[row])
        joint = mixture.joint(eta[..., j, None], predictive.aux(x), np.full(possible.sum(), row), grid[possible])
        heights[:, :, possible] += np.exp(joint) / len(chosen)
    return Density(grid, heights, tuple(mixture.component_names), y, design.freq, design.left.text, discrete)
