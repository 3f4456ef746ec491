"""From the arguments of `plot` to the function that draws."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesreg.errors import ModelError, listing, unknown
from bayesreg.report.plots import mixing, shapes
from bayesreg.report.plots.traces import Traces
from bayesreg.runtime.arguments import fraction
lazy from bayesreg.report.plots.figure import Figure

type Plot = Callable[..., Figure]

STANDARD: dict[str, Plot] = {
    "panel": mixing.panel, "trace": mixing.trace, "autocorr": mixing.autocorr, "density": shapes.density,
    "intervals": shapes.intervals, "pairs": shapes.pairs, "bgr": mixing.bgr, "quantiles": mixing.running_quantiles,
    "logpost": mixing.logpost,
}  # fmt: skip


def draw(own: Mapping[str, Plot], traces: Callable[[], Traces], kind: str, given: dict[str, Any]) -> Figure:
    """A kind gets the keywords that are not at their defaults, and one that it has no use for is an error."""
    name = str(kind).lower()
    if name not in own and name not in STANDARD:
        raise unknown("kind of plot", kind, [*STANDARD, *own])
    if not isinstance(given["by_chain"], bool | np.bool_):
        raise ModelError(f"by_chain takes True or False, not {given['by_chain']!r}.")
    usual = {
        "parameters": given["parameters"] is None,
        "by_chain": not given["by_chain"],
        "alpha": fraction(given["alpha"], "alpha") == 0.05,
    }
    keywords = {key: value for key, value in given.items() if not usual.get(key)}
    plot = own[name] if name in own else functools.partial(STANDARD[name], traces())
    signature = inspect.signature(plot)
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise ModelError(
            f"The {name} plot: {error}. It takes {listing(signature.parameters) or 'no options'}."
        ) from None
    figure = plot(**keywords)
    figure.finish()
    return figure
