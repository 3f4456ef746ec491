"""Figures for prior sensitivity: overlapping densities, estimates by prior, data cloning and the tipping point."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bayesreg.posterior.distances import Overlap
from bayesreg.report.plots.canvas import COLOURS, first_of, new_figure, new_grid, short
from bayesreg.report.plots.marks import bulk, finish
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure

_MOST_PANELS = 12


def _densities(ax: Axes, fit: Overlap, limits: tuple[float, float], labels: Sequence[str]) -> None:
    shown = (fit.x >= limits[0]) & (fit.x <= limits[1])
    for density, label in zip((fit.first, fit.second), labels):
        ax.plot(fit.x[shown], density[shown], label=label)
    ax.fill_between(fit.x[shown], np.minimum(fit.first, fit.second)[shown], color="0.85", linewidth=0)
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=5)


def overlap(fit: Overlap, samples: Sequence[Floats], labels: Sequence[str]) -> Figure:
    figure, axes = new_figure()
    ends = np.array([bulk(np.sort(sample)) for sample in samples])
    _densities(axes[0, 0], fit, (ends.min(), ends.max()), labels)
    axes[0, 0].set(title=f"Hellinger distance {fit.distance:.3f}", ylabel="Density")
    return finish(figure, "")


def prior_and_posterior(fits: Mapping[str, tuple[Overlap, Floats]]) -> Figure:
    """Each panel spans three times the range of the posterior's draws."""
    figure, axes = new_grid(min(len(fits), _MOST_PANELS))
    for ax, (name, (fit, draws)) in zip(axes, fits.items()):
        low, high = bulk(np.sort(draws))
        _densities(ax, fit, (2 * low - high, 2 * high - low), ("Prior", "Posterior"))
        ax.set_title(f"{short(name)}: distance {fit.distance:.2f}", fontsize="medium")
    return finish(figure, first_of(_MOST_PANELS, len(fits)))


def by_prior(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    """Medians and equal-tail intervals, a line for each prior."""
    figure, axes = new_grid(min(len(names), _MOST_PANELS), 2, (5.0, 1.2 + 0.3 * len(table)))
    labels = [short(str(label)) for label in table.index]
    if "Prob" in table:
        labels = [f"{label} (P = {p:.3f})" for label, p in zip(labels, table["Prob"])]
    for ax, name in zip(axes, names):
        places = np.arange(len(table))
        ax.hlines(places, table[f"Lower({name})"], table[f"Upper({name})"], color=COLOURS[0], linewidth=2)
        ax.plot(table[f"P50({name})"], places, "o")
        ax.set_yticks(places, labels)
        ax.set(xlabel=short(name), ylim=(len(table) - 0.5, -0.5))
    return finish(figure, first_of(_MOST_PANELS, len(names)))


def cloning(table: pd.DataFrame) -> Figure:
    """The variance of an identified parameter ends up falling as 1/k."""
    parameters = table.groupby(level="Parameter", sort=False)
    figure, axes = new_grid(min(len(parameters), _MOST_PANELS))
    for ax, (name, rows) in zip(axes, parameters):
        k = rows.index.get_level_values("k").to_numpy()
        ax.loglog(k, rows["VarianceRatio"], "o-", label="Variance, relative to the first")
        ax.loglog(k, k[0] / k, "--", color="0.5", label="1/k")
        doubt = "" if rows["Identified"].all() else ": not identified"
        ax.set_title(short(str(name)) + doubt, fontsize="medium")
        ax.set_xlabel("Copies, k")
    return finish(figure, first_of(_MOST_PANELS, len(parameters)))


def tipping(table: pd.DataFrame, prob: str, threshold: float, crossing: float) -> Figure:
    figure, axes = new_figure()
    ax, error = axes[0, 0], 2 * table["MCSE"]
    ax.plot(table.index, table["Prob"], "o-", markersize=4)
    band = np.clip([table["Prob"] - error, table["Prob"] + error], 0, 1)
    ax.fill_between(table.index, *band, alpha=0.2, linewidth=0, label="2 Monte Carlo errors")
    ax.axhline(threshold, color="0.4", linestyle="--", label=f"Threshold {threshold:g}")
    if math.isfinite(crossing):
        ax.axvline(crossing, color=COLOURS[1], label=f"Tipping point {crossing:.2f}")
    ax.set(xlabel=f"{table.index.name} of the borrowed prior (0: nothing borrowed)", ylabel=f"P({short(prob, 48)})")
    return finish(figure, "")
