"""Pictures of a group's levels. Tables are estimate tables with a row for each level."""

import numpy as np
import pandas as pd
from scipy import special
lazy from matplotlib.axes import Axes

from bayesreg.report.plots import marks
from bayesreg.report.plots.canvas import COLOURS, new_figure, short
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure

_MOST_NAMED, _MOST_FLAGGED = 60, 15


def _ladder(table: pd.DataFrame, alpha: float, reference: float, quantity: str) -> tuple[Figure, Axes]:
    """Medians and intervals in order. Those that leave out `reference` stand out, and few enough levels are named."""
    table, named = table.sort_values(["P50", "Mean"]), len(table) <= _MOST_NAMED
    figure, axes = new_figure(size=(7.0, max(1.6 + 0.19 * len(table), 3.4) if named else 5.0))
    ax, y = axes[0, 0], np.arange(1, len(table) + 1)
    apart = ((table["Lower"] > reference) | (table["Upper"] < reference)).to_numpy()
    labels = (marks.interval_label(alpha), f"Leaves out {reference:g}")
    for rows, colour, label in zip((~apart, apart), COLOURS, labels):
        if rows.any():
            width = min(1.6, 200 / len(table))
            ax.hlines(y[rows], table["Lower"][rows], table["Upper"][rows], color=colour, linewidth=width, label=label)
    ax.plot(table["P50"], y, "o", color="0.15", markersize=4 if named else 1.2, label="Median")
    ax.axvline(reference, color="0.5", linewidth=0.6, zorder=0)
    ax.set(xlabel=quantity, ylabel=f"{table.index.name}{'' if named else ', in order'}", ylim=(0.3, len(table) + 0.7))
    if named:
        ax.set_yticks(y, [short(str(level)) for level in table.index])
    return figure, ax


def caterpillar(table: pd.DataFrame, alpha: float) -> Figure:
    return marks.finish(_ladder(table, alpha, 0.0, "Effect")[0], table.attrs["title"])


def rank(table: pd.DataFrame, alpha: float, title: str) -> Figure:
    figure, ax = _ladder(table, alpha, (len(table) + 1) / 2, "Rank (1 is the smallest)")
    ax.locator_params(axis="x", integer=True)
    return marks.finish(figure, f"Ranks of the {title}")


def funnel(labels: pd.Index, estimate: Floats, error: Floats, sd: float, alpha: float, title: str) -> Figure:
    """Each level's own estimate against its precision, within the limits that chance alone, or with `sd`, allows."""
    figure, axes = new_figure()
    ax, reach = axes[0, 0], special.ndtri(1 - alpha / 2)
    precision = np.linspace(0.85 / np.nanmax(error), 1.08 / np.nanmin(error), 300)
    for spread, style, label in ((0.0, "--", "if all were alike"), (sd, "-", "with the fitted SD")):
        limit = reach * np.hypot(1 / precision, spread)
        ax.plot(precision, limit, style, color="0.4", linewidth=1, label=f"{100 * (1 - alpha):g}% limits {label}")
        ax.plot(precision, -limit, style, color="0.4", linewidth=1)
    ax.axhline(0, color="0.5", linewidth=0.6, zorder=0)
    excess = np.nan_to_num(np.abs(estimate) / error / reach)
    colours = np.where(excess > 1, COLOURS[1], COLOURS[0])
    ax.scatter(1 / error, estimate, s=22 if len(labels) <= 300 else 5, color=colours, zorder=3)
    for j in np.argsort(-excess)[:_MOST_FLAGGED]:
        if excess[j] > 1 or (len(labels) <= _MOST_FLAGGED and np.isfinite(error[j])):
            ax.annotate(
                short(str(labels[j]), 16), (1 / error[j], estimate[j]), (4, 4), textcoords="offset points", size=8
            )
    ax.set(xlabel="Precision (1 / standard error)", ylabel="Effect, from the level's own data")
    return marks.finish(figure, title)


def shrinkage(table: pd.DataFrame, estimate: Floats, error: Floats) -> Figure:
    """A line from each level's own estimate to its posterior mean. Larger marks are more precise."""
    figure, axes = new_figure(size=(7.0, 3.8))
    ax, pooled, few = axes[0, 0], table["Mean"].fillna(table["P50"]).to_numpy(), len(table) <= _MOST_NAMED
    opacity, ones = 0.8 if few else max(20 / len(table), 0.03), np.ones(len(table))
    x = np.column_stack([estimate, pooled])
    ax.plot(x.T, [1, 0], color="0.5", linewidth=0.8, alpha=opacity, zorder=1)
    sizes = (8 + 70 * np.nan_to_num(np.nanmin(error) / error) ** 2) * (1 if few else 0.3)
    ax.scatter(estimate, ones, sizes, color=COLOURS[1], alpha=max(opacity, 0.3))
    ax.scatter(pooled, 0 * ones, 20 if few else 6, color=COLOURS[0], alpha=max(opacity, 0.3))
    last, gap = -np.inf, (np.nanmax(estimate) - np.nanmin(estimate)) / 45
    for j in np.argsort(estimate) if few else ():
        if estimate[j] - last > gap:  # Names that would overlap are left out.
            last, name = estimate[j], short(str(table.index[j]), 10)
            angle = 90 if len(name) > 2 else 0
            ax.annotate(name, (last, 1), (0, 7), textcoords="offset points", size=8, ha="center", rotation=angle)
    ax.axvline(0, color="0.5", linewidth=0.6, linestyle=":", zorder=0)
    ax.set_yticks([0, 1], ["Posterior\nmean", "Own data\nalone"])
    ax.set(xlabel="Effect", ylim=(-0.12, 1.35 if few else 1.12))
    return marks.finish(figure, table.attrs["title"])
