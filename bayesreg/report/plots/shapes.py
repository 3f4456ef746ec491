"""Plots of the posterior itself."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from bayesreg.errors import ModelError, listing
from bayesreg.posterior.estimates import quantiles
from bayesreg.report.plots import marks
from bayesreg.report.plots.canvas import COLOURS, new_figure, new_grid, short
from bayesreg.report.plots.traces import Names, Traces
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure

_MOST_POINTS = 3000


def density(traces: Traces, parameters: Names = None, by_chain: bool = False, alpha: float = 0.05) -> Figure:
    names, caption = traces.choose(parameters, 24)
    figure, axes = new_grid(len(names))
    for name, ax in zip(names, axes):
        marks.density(ax, traces[name], by_chain, alpha)
        ax.set_title(short(name))
    if by_chain:
        marks.chain_key(axes[0], traces)
    return marks.finish(figure, caption)


def intervals(traces: Traces, parameters: Names = None, by_chain: bool = False, alpha: float = 0.05) -> Figure:
    """Medians, quartiles and equal-tail intervals on one axis."""
    names, caption = traces.choose(parameters, 60)
    count = len(traces.order) if by_chain else 1
    figure, axes = new_figure(size=(7.5, 1.4 + len(names) * min(0.2 + 0.1 * count, 0.8)))
    ax = axes[0, 0]
    levels = [alpha / 2, 0.25, 0.5, 0.75, 1 - alpha / 2]
    points = np.array([quantiles(np.sort(traces[name].reshape(count, -1)), levels) for name in names])
    points[~np.isfinite(points)] = np.nan
    for k in range(count):
        y = np.arange(len(names)) + 0.7 * (k - (count - 1) / 2) / count
        low, lower, median, upper, high = points[:, k].T
        ax.hlines(y, low, high, color=marks.colour(k), linewidth=1.2, label="" if k else marks.interval_label(alpha))
        ax.hlines(y, lower, upper, color=marks.colour(k), linewidth=4, label="" if k else "Quartiles")
        ax.plot(
            median, y, "o", color=marks.colour(k), markerfacecolor="white", markersize=5, label="" if k else "Median"
        )
    if ax.get_xlim()[0] < 0 < ax.get_xlim()[1]:
        ax.axvline(0, color="0.5", linewidth=0.6, zorder=0)
    ax.set_yticks(range(len(names)), [short(name, 45) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    if by_chain:
        marks.chain_key(ax, traces)
    return marks.finish(figure, caption)


def pairs(traces: Traces, parameters: Names = None, by_chain: bool = False, alpha: float = 0.05) -> Figure:
    """Densities on the diagonal, and below it evenly spaced draws of each pair."""
    names, caption = traces.choose(parameters, 6)
    if len(names) < 2:
        raise ModelError("A pairs plot needs at least two parameters. Try kind='density'.")
    side = max(5.5, 1.9 * len(names))
    figure, axes = new_figure(len(names), len(names), (side, side), sharex="col")
    step = -(-traces.order.size // _MOST_POINTS)
    some = [traces[name][:, ::step].T for name in names]
    colours = np.resize([marks.colour(k) for k in range(len(traces.order))], some[0].size) if by_chain else COLOURS[0]
    for (i, j), ax in np.ndenumerate(axes):
        if j > i:
            ax.remove()
        elif j == i:
            marks.density(ax, traces[names[i]], by_chain, alpha)
            ax.set_yticks([])
        else:
            ax.scatter(some[j], some[i], s=4, c=colours, alpha=0.3, linewidths=0, rasterized=True)
            ax.tick_params(labelleft=j == 0)
    for k, name in enumerate(names):
        axes[-1, k].set_xlabel(short(name, 22))
        axes[-1, k].locator_params(axis="x", nbins=3)
        axes[k, 0].set_ylabel(short(name, 22))
    if by_chain:
        marks.chain_key(axes[0, 0], traces)
    return marks.finish(figure, caption)


class Curve(NamedTuple):
    """A parameter's prior. It has no `log_density` if it depends on other parameters."""

    log_density: Callable[[Floats], Floats] | None
    proper: bool = False


def prior(traces: Traces, curves: Mapping[str, Curve], parameters: Names = None, alpha: float = 0.05) -> Figure:
    """Each posterior density with its prior's. An improper prior has no scale, so only its shape is drawn."""
    names, caption = traces.choose(parameters, 24, [name for name in traces.parameters if name in curves])
    if without := [name for name in names if name not in curves]:
        raise ModelError(f"No prior was set on {listing(without)} itself. Plot it with kind='density'.")
    figure, axes = new_grid(len(names))
    for name, ax in zip(names, axes):
        marks.density(ax, traces[name], False, alpha, "Posterior")
        ax.set_title(short(name))
        _prior_curve(ax, curves[name])
    return marks.finish(figure, caption)


def _prior_curve(ax: Axes, curve: Curve) -> None:
    if curve.log_density is None:
        ax.set_xlabel("The prior is joint with other parameters", color="0.4", fontsize="small")
        return
    (low, high), top = ax.get_xlim(), ax.get_ylim()[1]
    if curve.proper:  # Widen the view to wherever the prior would show.
        x = np.linspace(low - 15 * (high - low), high + 15 * (high - low), 4000)
        visible = np.append(x[curve.log_density(x) > np.log(top / 25)], [low, high])
        low, high = visible.min(), visible.max()
    x = np.linspace(low, high, 600)
    logs = curve.log_density(x)
    x, logs = x[np.isfinite(logs)], logs[np.isfinite(logs)]
    if curve.proper:
        height = np.exp(logs)
        ax.plot(x, height, color=COLOURS[1], label="Prior", zorder=3)
        ax.set_ylim(-top / 100, np.clip(1.05 * height.max(initial=0), top, 3 * top))
    else:
        height = top / 5 * np.exp(logs - np.median(logs))
        ax.plot(x, height, "--", color=COLOURS[1], label="Improper prior (shape only)")
        ax.set_ylim(0, top)
