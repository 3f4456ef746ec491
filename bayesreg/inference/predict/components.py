"""What a mixture says of its components: which one each observation came from, and their densities."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import ModelError
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.outcome import without_groups
from bayesreg.inference.predict.predictor import in_blocks, take
from bayesreg.likelihoods.glm.distributions import Observed
from bayesreg.runtime.arrays import Floats

_CURVE_DRAWS, _CURVE_ROWS, _CURVE_POINTS = 400, 60, 240


def is_mixture(model: Any) -> bool:
    return hasattr(without_groups(model), "component_names")


def _mixture(posterior: Posterior) -> Any:
    if not is_mixture(posterior.model):
        raise ModelError("Memberships are for families.Mixture, 'zip' and 'zinb'. This model has no components.")
    return without_groups(posterior.model)


def memberships(posterior: Posterior) -> pd.DataFrame:
    base, x = _mixture(posterior), posterior.run.x
    model: Any = posterior.model
    first, which = base.distinct.first, base.distinct.row
    rows, observed = take(base.design.rows(), first), base.observed.take(first)

    def block(part: slice) -> Floats:
        joint = base.joint(model.linear_predictor(x, rows, part), x, observed.take(part))
        return np.asarray(special.softmax(joint, axis=0).mean(axis=1).T)

    shares = np.vstack(list(in_blocks(block, len(first), len(x))))[which]
    table = pd.DataFrame(shares, base.design.labels, pd.Index(base.component_names, name="Component"))
    table.attrs["title"] = "Posterior Probabilities of Membership"
    return table


class Density(NamedTuple):
    """The fitted density at `grid`, averaged over the rows, by component and draw; and the data."""

    grid: Floats
    heights: Floats
    components: tuple[Any, ...]
    y: Floats
    freq: Floats
    response: str
    discrete: bool


def density(posterior: Posterior) -> Density:
    """From an even spread of the draws and of the rows."""
    base = _mixture(posterior)
    model: Any = posterior.model
    x = posterior.run.x[:: max(len(posterior.run.x) // _CURVE_DRAWS, 1)]
    design, y, kind = base.design, base.observed.y, base.distribution.response
    discrete, margin = kind in ("count", "binomial"), 0.08 * np.ptp(y)
    if discrete:
        grid = np.unique(np.linspace(0, y.max(), _CURVE_POINTS).round())
    else:
        grid = np.linspace(y.min() - margin if kind == "real" else y.min() / 100, y.max() + margin, _CURVE_POINTS)
    level = model.mean(model.linear_predictor(x[:1], design.rows(), slice(None)), x[:1])[0] * base.observed.trials
    order = np.argsort(level, kind="stable")
    marks = (np.arange(_CURVE_ROWS) + 0.5) * design.freq.sum() / _CURVE_ROWS
    chosen = order[np.searchsorted(np.cumsum(design.freq[order]), marks)]
    alike = len(design.patterns) == 1 and not design.groups
    alike = alike and not any(map(np.ptp, (design.offset, base.observed.trials, base.observed.weight)))
    chosen = chosen[:1] if alike else chosen
    eta = model.linear_predictor(x, take(design.rows(), chosen), slice(None))
    heights = np.zeros((len(base.component_names), len(x), len(grid)))
    for j, row in enumerate(chosen):
        _, trials, weight = base.observed.take(np.full(len(grid), row))
        possible = grid <= trials if kind == "binomial" else slice(None)
        at = Observed(grid, trials, weight).take(possible)
        heights[:, :, possible] += np.exp(base.joint(eta[..., j, None], x, at)) / len(chosen)
    return Density(grid, heights, base.component_names, y, design.freq, design.left.text, discrete)
