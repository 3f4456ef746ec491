"""Survival curves with their bands, and the forest plot of ratios."""

from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib import ticker

from bayesreg.errors import ModelError
from bayesreg.posterior.estimates import quantiles
from bayesreg.report.plots.canvas import new_figure, short
from bayesreg.report.plots.marks import colour, finish, interval_label
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure

_MOST_RATIOS = 60


class Curve(NamedTuple):
    label: str
    time: Floats
    median: Floats
    lower: Floats
    upper: Floats
    observed: tuple[Floats, Floats] | None
    """Times and values from Kaplan and Meier's estimate."""


def curves(drawn: list[Curve], area: bool, xlabel: str, caption: str, alpha: float) -> Figure:
    figure, axes = new_figure(size=(8.4, 5.0))
    ax = axes[0, 0]
    for k, (label, time, median, lower, upper, observed) in enumerate(drawn):
        ax.fill_between(time, lower, upper, color=colour(k), alpha=0.18, linewidth=0)
        ax.plot(time, median, color=colour(k), label=short(label))
        if observed:
            ax.plot(
                *observed, color=colour(k), linewidth=0.9, linestyle="--", drawstyle="default" if area else "steps-post"
            )
    if any(curve.observed for curve in drawn):
        ax.plot([], [], color="0.3", linewidth=0.9, linestyle="--", label="Kaplan-Meier")
    ax.set(xlabel=short(xlabel), ylabel="Restricted mean survival time" if area else "Survival")
    ax.set_ylim(0, None if area else 1.02)
    ax.margins(x=0)
    return finish(figure, f"{caption}Median and pointwise {interval_label(alpha)}.")


def forest(draws: pd.DataFrame, xlabel: str, alpha: float) -> Figure:
    """`draws` has a column for each ratio."""
    if draws.shape[1] > _MOST_RATIOS:
        raise ModelError(f"The plot holds at most {_MOST_RATIOS} ratios, not {draws.shape[1]:,}. Use column= or at=.")
    lower, median, upper = quantiles(np.sort(draws.to_numpy().T), [alpha / 2, 0.5, 1 - alpha / 2]).T
    figure, axes = new_figure(size=(7.5, 1.5 + 0.3 * len(median)))
    ax, place = axes[0, 0], np.arange(len(median))
    ax.axvline(1, color="0.5", linewidth=0.8)
    ax.hlines(place, lower, upper, color=colour(0), linewidth=2)
    ax.plot(median, place, "o", color=colour(0))
    ax.set(xscale="log", xlabel=xlabel, ylim=(len(place) - 0.5, -0.5))
    ax.set_yticks(place, [short(label, 44) for label in draws.columns])
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(place, [f"{m:#.3g} ({a:#.3g}, {b:#.3g})" for m, a, b in zip(median, lower, upper)])
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    ax.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    return finish(figure, f"Median and {interval_label(alpha)}.")
