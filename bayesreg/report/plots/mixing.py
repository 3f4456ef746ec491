"""Plots of how the chains move."""

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.posterior.estimates import quantiles
from bayesreg.report.plots import marks
from bayesreg.report.plots.canvas import COLOURS, new_figure, new_grid, short
from bayesreg.report.plots.traces import Names, Traces
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Floats
lazy from bayesreg.report.plots.figure import Figure

_CHECKPOINTS = 50


def panel(
    traces: Traces, parameters: Names = None, by_chain: bool = False, alpha: float = 0.05, lags: int = 50
) -> Figure:
    """SAS's trace, autocorrelation and density: a row for each parameter, or SAS's own layout for just one."""
    names, caption = traces.choose(parameters, 12)
    lags = whole_number(lags, "lags", 1)
    if len(names) == 1:
        figure, axes = new_figure(2, 2, (8.0, 5.5))
        axes[0, 0].set_subplotspec(axes[0, 0].get_gridspec()[0, :])
        axes[0, 1].remove()
        rows = [(axes[0, 0], *axes[1])]
    else:
        figure, axes = new_figure(len(names), 3, (11.0, 0.9 + 1.7 * len(names)), width_ratios=[2.2, 1, 1.3])
        rows = list(axes)
    for name, (left, middle, right) in zip(names, rows):
        marks.trace(left, traces, name)
        left.set_title(short(name, 60), loc="left", fontweight="bold")
        marks.autocorrelation(middle, traces[name], by_chain, lags)
        marks.density(right, traces[name], by_chain, alpha)
        right.set_yticks([])
    for ax, label in zip(rows[-1], ("Iteration", "Lag", "Value")):
        ax.set_xlabel(label)
    for ax, title in zip(rows[0][1:], ("Autocorrelation", "Posterior density")):
        ax.set_title(title, fontsize="medium")
    return marks.finish(figure, caption)


def trace(traces: Traces, parameters: Names = None, by_chain: bool = False) -> Figure:
    names, caption = traces.choose(parameters, 12)
    columns = len(traces.order) if by_chain else 1
    if columns > len(COLOURS):
        raise ModelError(f"by_chain draws at most {len(COLOURS)} traces side by side, not {columns}. Leave it out.")
    figure, axes = new_figure(
        len(names), columns, (max(9.0, 3.0 * columns), 1.4 + 1.6 * len(names)), sharex=True, sharey="row"
    )
    for name, row in zip(names, axes):
        for k, ax in enumerate(row):
            marks.trace(ax, traces, name, k if by_chain else None)
        row[0].set_title(short(name, 60), loc="left")
    for ax in axes[-1]:
        ax.set_xlabel("Iteration")
    return marks.finish(figure, caption)


def logpost(traces: Traces, by_chain: bool = False) -> Figure:
    if "LogPost" not in traces.frame:
        raise ModelError("These draws have no LogPost column to plot.")
    figure = trace(traces, "LogPost", by_chain)
    figure.axes[0].set_title("Log posterior density", loc="left")
    return figure


def autocorr(traces: Traces, parameters: Names = None, by_chain: bool = False, lags: int = 50) -> Figure:
    names, caption = traces.choose(parameters, 24)
    figure, axes = new_grid(len(names))
    for name, ax in zip(names, axes):
        marks.autocorrelation(ax, traces[name], by_chain, whole_number(lags, "lags", 1))
        ax.set(title=short(name), xlabel="Lag", ylabel="Autocorrelation")
    if by_chain:
        marks.chain_key(axes[0], traces)
    return marks.finish(figure, caption)


def _checkpoints(n: int) -> np.ndarray:
    return np.unique(np.linspace(0, n, _CHECKPOINTS + 1)[1:].astype(int).clip(min(n, 20)))


def interval_widths(chains: Floats) -> tuple[Floats, Floats]:
    """At each checkpoint, the 80% interval's width in the latter half so far: pooled, and the mean within chains."""
    pooled, within = [], []
    for end in _checkpoints(chains.shape[1]):
        window = chains[:, end // 2 : end]
        pooled.append(np.ptp(quantiles(np.sort(window, axis=None)[None], [0.1, 0.9])))
        within.append(np.ptp(quantiles(np.sort(window, axis=1), [0.1, 0.9]), axis=1).mean())
    return np.array(pooled), np.array(within)


def bgr(traces: Traces, parameters: Names = None) -> Figure:
    """Brooks and Gelman's interval ratio as the chains grow. It should settle at 1, and both widths level off."""
    if len(traces.order) < 2:
        raise ModelError("The Brooks-Gelman-Rubin plot compares chains, and there is one. Fit with nchain=3.")
    names, caption = traces.choose(parameters, 24)
    figure, axes = new_grid(len(names))
    for name, ax in zip(names, axes):
        iteration, chains = traces.with_burnin(name)
        x = iteration[_checkpoints(len(iteration)) - 1]
        with np.errstate(all="ignore"):
            pooled, within = interval_widths(chains)
            top = max(pooled.max(), within.max())
            ax.plot(x, pooled / top, color=COLOURS[2], linewidth=1, label="Pooled 80% width")
            ax.plot(x, within / top, color=COLOURS[0], linewidth=1, label="Within-chain width")
            ax.plot(x, pooled / within, color=COLOURS[1], label="Ratio")
        ax.axhline(1, color="0.5", linewidth=0.6, linestyle="--", zorder=1)
        marks.shade_burnin(ax, traces, iteration[0])
        ax.set(title=short(name), xlabel="Iteration", ylim=(0, max(1.5, ax.get_ylim()[1])))
        ax.locator_params(axis="x", nbins=4)
    return marks.finish(figure, caption)


def running_quantiles(traces: Traces, parameters: Names = None, by_chain: bool = False, alpha: float = 0.05) -> Figure:
    """The median and the interval's limits, from the kept draws so far."""
    names, caption = traces.choose(parameters, 24)
    figure, axes = new_grid(len(names))
    ends = _checkpoints(traces.order.shape[1])
    x = traces.iteration[ends - 1]
    for name, ax in zip(names, axes):
        for k, part in enumerate(traces[name][:, None] if by_chain else [traces[name]]):
            so_far = (np.sort(part[:, :end], axis=None)[None] for end in ends)
            lower, median, upper = np.vstack([quantiles(s, [alpha / 2, 0.5, 1 - alpha / 2]) for s in so_far]).T
            ax.plot(x, median, color=marks.colour(k), label=traces.labels[k] if by_chain else "Median")
            ax.plot(x, lower, x, upper, color=marks.colour(k), linewidth=1, linestyle="--")
        ax.set(title=short(name), xlabel="Iteration")
        ax.locator_params(axis="x", nbins=4)
    axes[-1].plot([], [], "--", color="0.3", label=marks.interval_label(alpha))
    return marks.finish(figure, caption)
