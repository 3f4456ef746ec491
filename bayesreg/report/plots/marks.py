"""One quantity's trace, autocorrelations or density, drawn on given axes. Arrays have a row per chain."""

import numpy as np
lazy from matplotlib.axes import Axes

from bayesreg.posterior import diagnostics, distances, estimates
from bayesreg.report.plots.canvas import COLOURS
from bayesreg.report.plots.traces import Traces
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure

_TRACE_BUCKETS, _DENSITY_BINS, _MOST_SPIKES = 1000, 512, 25


def colour(chain: int) -> str:
    return COLOURS[chain % len(COLOURS)]


def say(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="0.4")


def outline(values: Floats) -> np.ndarray:
    """Positions of the least and greatest draw in each short stretch: the picture of all the draws, at a fixed cost."""
    n, width = len(values), len(values) // _TRACE_BUCKETS
    if width < 4:
        return np.arange(n)
    stretches = np.pad(values, (0, -n % width), mode="edge").reshape(-1, width)
    ends = np.column_stack([stretches.argmin(axis=1), stretches.argmax(axis=1)]) + np.arange(0, n, width)[:, None]
    return np.unique(np.append(ends, [0, n - 1]))


def shade_burnin(ax: Axes, traces: Traces, start: float) -> None:
    if traces.burnin is not None and start < traces.iteration[0]:
        ax.axvspan(start, traces.burnin.iteration[-1], color="0.9", linewidth=0, zorder=0, label="Burn-in")


def trace(ax: Axes, traces: Traces, name: str, only: int | None = None) -> None:
    iteration, chains = traces.with_burnin(name)
    opacity = 0.7 if len(chains) > 1 and only is None else 1.0
    for k, (values, label) in enumerate(zip(chains, traces.labels)):
        if only in (None, k):
            shown = outline(values)
            label = label if len(chains) > 1 else ""
            ax.plot(iteration[shown], values[shown], color=colour(k), linewidth=0.5, alpha=opacity, label=label)
    shade_burnin(ax, traces, iteration[0])
    ax.margins(x=0)


def autocorrelation(ax: Axes, chains: Floats, by_chain: bool, lags: int) -> None:
    lag = np.arange(min(lags, chains.shape[1] - 1) + 1)
    ax.axhline(0, color="0.5", linewidth=0.6)
    ax.set(ylim=(-1, 1.05), xlim=(-0.6, lag[-1] + 0.6), yticks=[-1, 0, 1])
    if not np.isfinite(chains).all() or not np.ptp(chains) > 0:
        say(ax, "Constant or not finite\n")
    elif by_chain:
        for k, values in enumerate(chains):
            ax.plot(lag, diagnostics.autocorrelations(values[None], lag[-1]), color=colour(k), linewidth=1.2)
    else:
        ax.vlines(lag, 0, diagnostics.autocorrelations(chains, lag[-1]), color=colour(0), linewidth=2)


def bulk(ordered: Floats) -> tuple[float, float]:
    """The range of sorted, finite draws, less any far tail that would squash the rest."""
    low, lower, upper, high = estimates.quantiles(ordered[None], [0.025, 0.25, 0.75, 0.975])[0]
    reach = 5 * (upper - lower) or np.inf
    margin = (high - low) / 20
    return max(ordered[0], min(lower - reach, low - margin)), min(ordered[-1], max(upper + reach, high + margin))


def smoothed(ordered: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """A kernel density estimate from sorted draws."""
    n, step = len(ordered), (high - low) / _DENSITY_BINS
    # The narrowest quarter of a normal sample is 0.637 SD wide. Unlike the SD, it keeps separate modes sharp.
    scale = (ordered[n // 4 :] - ordered[: n - n // 4]).min() / 0.637
    bandwidth = np.clip(1.2 * scale * n**-0.2, 2 * step, (high - low) / 8)
    return distances.kernel_density(ordered, low, high, bandwidth, _DENSITY_BINS)


def density(ax: Axes, chains: Floats, by_chain: bool, alpha: float, label: str = "") -> None:
    """Pooled, the equal-tail interval is shaded. A quantity with few values gets a spike at each."""
    if not np.isfinite(chains).all():
        return say(ax, "Not finite")
    ordered = np.sort(chains, axis=None)
    values = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    parts = np.sort(chains, axis=1) if by_chain else ordered[None]
    for k, part in enumerate(parts):
        if len(values) <= _MOST_SPIKES:
            shares = np.diff(np.searchsorted(part, values, "right"), prepend=0) / len(part)
            ax.vlines(values, 0, shares, color=colour(k))
            ax.plot(values, shares, "o", color=colour(k), markersize=4, label=label)
            continue
        x, height = smoothed(part, *bulk(ordered))
        ax.plot(x, height, color=colour(k), linewidth=1.4, label=label)
        if not by_chain:
            lower, upper = estimates.quantiles(ordered[None], [alpha / 2, 1 - alpha / 2])[0]
            inside = (lower <= x) & (x <= upper)
            ax.fill_between(
                x, height, where=inside, color=colour(0), alpha=0.2, linewidth=0, label=interval_label(alpha)
            )
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=4)


def interval_label(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% equal-tail interval"


def chain_key(ax: Axes, traces: Traces) -> None:
    """Legend entries for the chains' colours."""
    for k, label in enumerate(traces.labels):
        ax.plot([], [], color=colour(k), label=label)


def finish(figure: Figure, caption: str) -> Figure:
    """One legend for the whole figure, below it, and the caption above."""
    entries = {label: mark for ax in figure.axes for mark, label in zip(*ax.get_legend_handles_labels())}
    if len(chains := [label for label in entries if label.startswith("Chain ")]) > len(COLOURS):  # Colours repeat.
        entries = {label: mark for label, mark in entries.items() if label not in chains}
    if entries:
        columns = min(len(entries), int(figure.get_figwidth() / 1.7))
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)
        for line in legend.get_lines():
            line.set_linewidth(2)
    if caption:
        figure.suptitle(caption, fontsize="medium", color="0.3")
    return figure
