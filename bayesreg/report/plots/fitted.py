"""A mixture's density over the data, a proportion's update, and choice shares."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesreg.report.plots.canvas import new_figure
from bayesreg.report.plots.marks import colour, finish, interval_label
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure


def mixture(
    grid: Floats, heights: Floats, components: Sequence[object], y: Floats, freq: Floats, response: str,
    discrete: bool, alpha: float,
) -> Figure:  # fmt: skip
    """`heights` is by component, draw and point of the grid."""
    figure, ((ax,),) = new_figure()
    dotted = discrete and y.max() <= 60
    edges = np.linspace(y.min(), y.max(), int(np.clip(4 * np.sqrt(freq.sum()), 12, 60)) + 1)
    if discrete:  # Zero has a bar to itself, since extra zeros are a spike.
        width = np.ceil(max(y.max(), 1) / 60)
        edges = np.append(-0.5, np.arange(0.5, y.max() + width, width))
    ax.hist(y, edges, weights=freq, density=True, color="0.85", edgecolor="white", linewidth=0.5, label="Data")
    total, marker = heights.sum(axis=0), {"marker": "o", "markersize": 3} if dotted else {}
    band = np.quantile(total, [alpha / 2, 1 - alpha / 2], axis=0)
    ax.fill_between(grid, *band, color=colour(6), alpha=0.2, linewidth=0, label=f"{100 * (1 - alpha):g}% band")
    ax.plot(grid, total.mean(axis=0), color="0.1", linewidth=1.8, label="Fitted", **marker)
    for k, (name, own) in enumerate(zip(components, heights.mean(axis=1))):
        label = {"ExtraZero": "Extra zeros", "Count": "Counts"}.get(str(name), f"Component {name}")
        shown = own > 0
        style = marker if shown.sum() > 1 else {"marker": "o"}
        ax.plot(grid[shown], own[shown], color=colour(k), linewidth=1.2, linestyle="--", label=label, **style)
    ax.set(xlabel=response, ylabel="Probability" if discrete else "Density", ylim=(0, None))
    ax.locator_params(axis="x", integer=discrete)
    return finish(figure, "")


def update(p: Floats, curves: Mapping[str, Floats], discrete: bool) -> Figure:
    """Prior, likelihood and posterior, as densities or as probabilities of the values `p`."""
    figure, ((ax,),) = new_figure()
    for k, (label, height) in enumerate(curves.items()):
        shade = ("0.55", colour(1), colour(0))[k]
        if discrete:
            width = (np.diff(p).min() if len(p) > 1 else 0.1) / 4
            ax.bar(p + (k - 1) * width, height, width, color=shade, label=label)
        else:
            ax.plot(p, height, color=shade, linestyle=(":", "--", "-")[k], linewidth=1.8, label=label)
    if not discrete:  # A density may be infinite at 0 or 1.
        ax.set_ylim(0, 1.08 * max(height[len(p) // 100 : -len(p) // 100].max() for height in curves.values()))
    ax.set(xlabel="p", ylabel="Probability" if discrete else "Density")
    return finish(figure, "")


def shares(draws: pd.DataFrame, alpha: float) -> Figure:
    """`draws` has a column for each kind of alternative."""
    figure, ((ax,),) = new_figure(size=(7.0, float(np.clip(1.4 + 0.4 * draws.shape[1], 2.6, 14))))
    place, (lower, upper) = np.arange(draws.shape[1]), np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0)
    ax.barh(place, draws.mean(), 0.6, color=colour(0), alpha=0.35, label="Posterior mean")
    ax.hlines(place, lower, upper, color=colour(0), linewidth=2, label=interval_label(alpha))
    ax.set_yticks(place, [str(label) for label in draws.columns])
    ax.set(xlabel="Share of choices", ylabel=draws.columns.name)
    ax.invert_yaxis()
    return finish(figure, "")
