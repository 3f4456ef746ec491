"""Blank figures. Importing this file does not import matplotlib."""

import math
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

lazy from bayesreg.report.plots.figure import Figure

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6A3D9A", "#666666")
"""Told apart with the common kinds of colour blindness. The axes cycle through them."""


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7.0, 4.2), **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure of `size` inches in all, and its axes, always as a `rows` by `columns` array.

    `options` go to `Figure.subplots`: `sharex=True`, say.
    """
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for ax in axes.flat:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def new_grid(count: int, columns: int = 3, cell: tuple[float, float] = (3.6, 2.6)) -> tuple[Figure, list[Axes]]:
    """A figure with a list of `count` axes, each about `cell` inches, in rows of at most `columns`."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure, axes = new_figure(rows, columns, (max(cell[0] * columns, 6.0), max(cell[1] * rows, 3.6)))
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def first_of(most: int, count: int) -> str:
    """The caption of a figure that shows at most `most` of `count` parameters."""
    return f"The first {most} of {count:,} parameters. Choose others with parameters=." if count > most else ""


def short(label: str, most: int = 32) -> str:
    """A label that fits, keeping both of its ends."""
    return label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"
