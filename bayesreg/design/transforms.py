"""The functions that any formula may call.

A transform that learns from the fitted rows keeps plain numbers and lists in its `Memory`, and counts each row as often
as its frequency says. A basis of several columns is a frame.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import transforms as formulaic
from numpy.typing import ArrayLike
from scipy import special

from bayesreg.runtime.arrays import Floats

type State = dict[str, Any]
"""What one call of a transform learnt."""

REDUNDANT = "redundant"
"""In the `attrs` of a basis whose columns sum to 1: the position of the column to leave out beside an intercept."""


class Memory(NamedTuple):
    """`state` is empty while the fitted rows are being read."""

    state: State
    freq: Floats | None

    def counts(self, x: Floats) -> Floats:
        return np.ones(len(x)) if self.freq is None else self.freq


class Categories(NamedTuple):
    """What `C(...)` gives: values that are levels whatever their type, and how to code them."""

    data: Any
    contrasts: Any = None
    levels: Sequence[Any] | None = None
    spans_intercept: bool = True


def scale(memory: Memory, data: ArrayLike, center: Any = True, scale: Any = True, ddof: float = 1) -> Floats:
    """`center` and `scale` are True to learn them, False to do without, or numbers."""
    x, state = np.asarray(data, float), memory.state
    if not state:
        counts = memory.counts(x)
        if center is True:
            center = np.average(x, axis=0, weights=counts)
        if scale is True:
            scale = np.sqrt(counts @ (x - center) ** 2 / (counts.sum() - ddof))
        state["center"] = np.asarray(center, float).tolist()
        state["scale"] = 1.0 if scale is False else np.asarray(scale, float).tolist()
    return np.asarray((x - state["center"]) / state["scale"])


def center(memory: Memory, data: ArrayLike) -> Floats:
    return scale(memory, data, scale=False)


def standardize(memory: Memory, x: ArrayLike, center: Any = True, rescale: Any = True, ddof: float = 0) -> Floats:
    return scale(memory, x, center, rescale, ddof)


def poly(memory: Memory, x: ArrayLike, degree: int = 1, raw: bool = False) -> Floats | pd.DataFrame:
    """Polynomials that are orthonormal over the fitted rows, by their three-term recurrence."""
    x, state = np.asarray(x, float), memory.state
    if raw:
        return np.column_stack([x**k for k in range(1, degree + 1)])
    learning, counts = not state, memory.counts(x)
    centres, norms = state.setdefault("centres", []), state.setdefault("norms", [float(counts.sum())])
    previous, current, columns = np.zeros(len(x)), np.ones(len(x)), {}
    for k in range(degree):
        if learning:
            centres.append(float(counts @ (x * current**2)) / norms[k])
        following = (x - centres[k]) * current
        if k:
            following -= norms[k] / norms[k - 1] * previous
        previous, current = current, following
        if learning:
            norms.append(float(counts @ current**2))
        columns[k + 1] = current / np.sqrt(norms[k + 1])
    return pd.DataFrame(columns)


def bs(
    memory: Memory,
    x: ArrayLike,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
) -> pd.DataFrame:
    """B-splines. Beyond the bounds the end polynomials continue, as in R."""
    x, state = np.asarray(x, float), memory.state
    if not state:
        within = _learn_bounds(state, x, df, knots, lower_bound, upper_bound)
        if df:
            if (count := df - degree - include_intercept) < 0:
                raise ValueError(f"df must be at least {df - count}.")
            knots = _quantiles(x[within], memory.counts(x)[within], np.linspace(0, 1, count + 2)[1:-1])
        state["knots"] = [] if knots is None else sorted(map(float, knots))
    for bound, beyond in ((state["lower_bound"], np.less), (state["upper_bound"], np.greater)):
        if extrapolation == "extend" and bound in state["knots"] and beyond(x, bound).any():
            raise ValueError(f"a knot lies on the bound {bound:g}, so the spline ends there. Give other knots=.")
    basis = formulaic.basis_spline(
        x, degree=degree, include_intercept=include_intercept, extrapolation=extrapolation, **state
    )
    frame = pd.DataFrame(dict(basis))
    if include_intercept:
        frame.attrs[REDUNDANT] = 0
    return frame


def cr(
    memory: Memory,
    x: ArrayLike,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
    cyclic: bool = False,
    extrapolation: str = "extend",
) -> pd.DataFrame:
    """Natural or cyclic cubic splines. Their knots are quantiles of the distinct values."""
    x, state = np.asarray(x, float), memory.state
    spline = formulaic.cyclic_cubic_spline if cyclic else formulaic.natural_cubic_spline
    if not state:
        within = _learn_bounds(state, x, df, knots, lower_bound, upper_bound)
        if knots is None:
            lost = 0 if constraints is None else len(np.atleast_2d(constraints))
            if df is None or (count := df - (1 if cyclic else 2) + lost) < 0:
                raise ValueError("give knots=, or df= of at least 2.")
            knots = np.quantile(np.unique(x[within]), np.linspace(0, 1, count + 2)[1:-1]).tolist()
        state["knots"] = sorted(map(float, knots))
        if isinstance(constraints, str) and constraints == "center":
            free = pd.DataFrame(dict(spline(x, extrapolation=extrapolation, **state)))
            constraints = np.average(free, axis=0, weights=memory.counts(x))
        state["constraints"] = None if constraints is None else np.atleast_2d(constraints).astype(float).tolist()
    frame = pd.DataFrame(dict(spline(x, extrapolation=extrapolation, **state)))
    if state["constraints"] is None:
        frame.attrs[REDUNDANT] = frame.shape[1] - 1
    return frame


def cc(memory: Memory, *arguments: Any, **settings: Any) -> pd.DataFrame:
    settings["cyclic"] = True
    return cr(memory, *arguments, **settings)


def hashed(data: ArrayLike, levels: int, contrasts: Any = None, spans_intercept: bool = False) -> Categories:
    return Categories(np.array(formulaic.hashed(data, levels)), contrasts, range(levels), spans_intercept)


def _learn_bounds(
    state: State, x: Floats, df: int | None, knots: Sequence[float] | None, lower: float | None, upper: float | None
) -> Any:
    """Keep a spline's bounds, and give the rows within them."""
    if df is not None and knots is not None:
        raise ValueError("give df= or knots=, not both.")
    state["lower_bound"] = float(np.nanmin(x) if lower is None else lower)
    state["upper_bound"] = float(np.nanmax(x) if upper is None else upper)
    return (x >= state["lower_bound"]) & (x <= state["upper_bound"])


def _quantiles(x: Floats, counts: Floats, probabilities: Floats) -> list[float]:
    """`np.quantile` of the values repeated `counts` times, without repeating them."""
    order = np.argsort(x)
    ends = np.cumsum(counts[order])
    place = (ends[-1] - 1) * probabilities
    below, above = (x[order[np.searchsorted(ends, rounded(place), "right")]] for rounded in (np.floor, np.ceil))
    return list(below + (above - below) * (place % 1))


STATEFUL: dict[str, Callable[..., Any]] = {
    "cs": cr,
    **{transform.__name__: transform for transform in (scale, center, standardize, poly, bs, cr, cc)},
}
"""The transforms whose first argument is their `Memory`."""

FUNCTIONS: dict[str, Any] = {
    **formulaic.TRANSFORMS,
    **STATEFUL,
    "C": Categories,
    "hashed": hashed,
    "exp10": special.exp10,  # formulaic's is the tenth power.
}
