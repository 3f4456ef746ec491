"""The effect plot, and the figures of the model checks."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from bayesreg.report.plots.canvas import COLOURS, new_figure, new_grid, short
from bayesreg.report.plots.marks import bulk, colour, finish, interval_label
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure


def effect(curves: Mapping[str, pd.DataFrame], factor: bool, ylabel: str, caption: str, alpha: float) -> Figure:
    """Each curve is an estimate table, indexed by the values of the column that varies."""
    figure, axes = new_figure()
    ax = axes[0, 0]
    for k, (label, curve) in enumerate(curves.items()):
        label = short(label) or f"Median and {interval_label(alpha)}"
        if factor:
            x = np.arange(len(curve)) + 0.4 * ((k + 0.5) / len(curves) - 0.5)
            ax.vlines(x, curve["Lower"], curve["Upper"], color=colour(k), linewidth=2)
            ax.plot(x, curve["P50"], "o", color=colour(k), label=label)
            ticks = [short(str(level), 20) for level in curve.index]
            ax.set_xticks(range(len(curve)), ticks, rotation=90 if sum(map(len, ticks)) > 70 else 0)
            ax.set_xlim(-0.5, len(curve) - 0.5)
        else:
            ax.fill_between(curve.index, curve["Lower"], curve["Upper"], color=colour(k), alpha=0.18, linewidth=0)
            ax.plot(curve.index, curve["P50"], color=colour(k), label=label)
        ax.set(xlabel=curve.index.name, ylabel=ylabel)
    return finish(figure, caption)


def _titled(name: str, p: float) -> str:
    return f"{short(name)}: " + ("p < 0.001" if p < 0.001 else f"p = {p:.3f}")


def predictive(table: pd.DataFrame, statistics: Mapping[str, Floats], bands: list[pd.DataFrame]) -> Figure:
    """`statistics` has the observed and the replicated value of each, by draw.

    Each of `bands` has `Observed`, `Lower` and `Upper`, and its attrs give the label and how to draw it.
    """
    figure, axes = new_grid(len(bands) + len(statistics))
    for ax, band in zip(axes, bands):
        step: Literal["post"] | None = "post" if band.attrs["steps"] else None
        ax.fill_between(
            band.index, band["Lower"], band["Upper"], alpha=0.35, linewidth=0, label="Replicated", step=step
        )
        line = {"drawstyle": "steps-post"} if step else {"marker": "o", "markersize": 4, "linestyle": ""}
        ax.plot(band.index, band["Observed"], color=COLOURS[1], label="Observed", **line)
        ax.set(xlabel=short(band.index.name), ylabel=band.attrs["title"])
        ax.locator_params(nbins=5)
    for ax, (name, (observed, replicated)) in zip(axes[len(bands) :], statistics.items()):
        varies = np.ptp(observed) > 0
        values = replicated - observed if varies else replicated
        values = np.sort(values[np.isfinite(values)])
        if len(values):
            first = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-9 * np.ptp(values))
            if 1 < len(first) <= 80:
                width = 0.9 * np.diff(values[first]).min()
                ax.bar(values[first], np.diff(first, append=len(values)), width, alpha=0.35)
            else:
                ax.hist(values, 30, range=bulk(values), alpha=0.35)
        ax.axvline(0 if varies else observed[0], color=COLOURS[1])
        ax.set(yticks=[], xlabel="Replicated less observed" if varies else "")
        ax.set_title(_titled(name, table.loc[name, "p"]), fontsize="medium")
        ax.locator_params(axis="x", nbins=4)
    return finish(figure, "")


def schoenfeld(scaled: pd.DataFrame, estimates: Floats, p: Mapping[str, float]) -> Figure:
    """Scaled residuals by the order of the event times. Their running mean estimates the coefficient at that time."""
    names = list(scaled.columns[:12])
    figure, axes = new_grid(len(names))
    order, times = np.arange(len(scaled)), scaled.index.to_numpy()
    ticks = np.linspace(0, len(scaled) - 1, 5).astype(int)
    for ax, name, estimate in zip(axes, names, estimates):
        shown = slice(None, None, 1 + len(order) // 2000)
        ax.plot(order[shown], scaled[name].to_numpy()[shown], ".", color="0.7", markersize=3)
        window = pd.Series(scaled[name].to_numpy()).rolling(max(len(order) // 3, 2), min_periods=1, center=True)
        mean, error = window.mean(), 2 * scaled[name].std() / np.sqrt(window.count())
        ax.plot(order, mean, label="Running mean")
        ax.fill_between(order, mean - error, mean + error, alpha=0.2, linewidth=0, label="2 standard errors")
        ax.axhline(estimate, color=COLOURS[1], linestyle="--", label="Constant effect")
        ax.set_xticks(ticks, [f"{time:.4g}" for time in times[ticks]])
        ax.set_title(_titled(name, p[name]), fontsize="medium")
        ax.set(xlabel="Event time (evenly spaced)", ylabel="Log hazard ratio")
    caption = f"The first {len(names)} of {scaled.shape[1]:,} coefficients."
    return finish(figure, caption if scaled.shape[1] > len(names) else "")
