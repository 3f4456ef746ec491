"""Priors as coded tables, and the one evaluation of them that kernels and NumPy share.

The log prior is a sum over independent blocks. A block is a mixture of components, usually just one. A component is
a product of terms. A term is one of five densities of

    y = (a linear combination of parameters - shift) ** power / (another parameter) ** by_power,

times the Jacobian of `power` and `by_power`. A multivariate normal is a term for each whitened combination.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper

NORMAL, STUDENT, POWER, BETA, LOGNORMAL = range(5)


class Term(NamedTuple):
    """NORMAL: exp(-y^2/2). STUDENT: a degrees of freedom. POWER: y^a exp(-b y^c). BETA: y^a (1-y)^b.

    LOGNORMAL: log y has the mean a and the SD b.
    """

    kind: int
    a: float = 0.0
    b: float = 0.0
    c: float = 1.0
    shift: float = 0.0
    power: float = 1.0
    by: int = -1
    by_power: float = 0.0
    location: float = 0.0
    scale: float = 1.0
    """The density is that of (y - location) / scale."""


_KIND, _A, _B, _C, _SHIFT, _POWER, _BY, _BY_POWER, _LOCATION, _SCALE = range(len(Term._fields))
"""The columns of `PriorTable.terms`."""


class PriorTable(NamedTuple):
    """Each `*_start` array cuts the next level into runs. An index past the last parameter means a parameter's log."""

    block_start: Ints
    component_start: Ints
    constants: Floats
    terms: Floats
    term_start: Ints
    index: Ints  # type: ignore[assignment]
    weight: Floats
    bounds: Floats


@helper
def natural(theta: Any, lower: float, upper: float) -> Any:
    """The parameter for an unconstrained value, its slope, the slope's log, and the derivative of that."""
    if lower > -np.inf and upper < np.inf:
        share, rest = 1.0 / (1.0 + np.exp(-theta)), 1.0 / (1.0 + np.exp(theta))
        slope = (upper - lower) * share * rest
        return lower * rest + upper * share, slope, np.log(slope), rest - share
    if lower > -np.inf:
        return lower + np.exp(theta), np.exp(theta), theta, 1.0
    if upper < np.inf:
        return upper - np.exp(theta), -np.exp(theta), theta, 1.0
    return theta, 1.0, 0.0, 0.0


def unconstrained(x: Floats, bounds: Floats) -> Floats:
    """The inverse of `natural`, for all parameters at once. It is NaN or infinite outside the bounds."""
    lower, upper = np.isfinite(bounds)
    with np.errstate(all="ignore"):
        above, below = np.log(x - bounds[0]), np.log(bounds[1] - x)
        return np.where(lower, np.where(upper, above - below, above), np.where(upper, below, x))


@helper
def _term(table: PriorTable, t: int, x: Any) -> Any:
    """A term's log density, and its derivatives by the combination and by the log of the dividing parameter."""
    kind, shift = table.terms[t, _KIND], table.terms[t, _SHIFT]
    a, b, c = table.terms[t, _A], table.terms[t, _B], table.terms[t, _C]
    power, by, by_power = table.terms[t, _POWER], int(table.terms[t, _BY]), table.terms[t, _BY_POWER]
    combination = -shift
    for k in range(table.term_start[t], table.term_start[t + 1]):
        j = table.index[k]
        combination = combination + table.weight[k] * (x[j] if j < len(x) else np.log(x[j - len(x)]))
    y, stretch, value, slope = combination, 1.0, 0.0, 0.0
    if power != 1.0:
        y = combination**power
        stretch, value, slope = (
            power * y / combination,
            (power - 1.0) * np.log(combination),
            (power - 1.0) / combination,
        )
    if by >= 0:
        divisor = x[by] ** by_power
        y, stretch, value = y / divisor, stretch / divisor, value - np.log(divisor)
    u = (y - table.terms[t, _LOCATION]) / table.terms[t, _SCALE]
    density, score = 0.0, 0.0
    if kind == NORMAL:
        density, score = -0.5 * u * u, -u
    elif kind == STUDENT:
        density, score = -0.5 * (a + 1.0) * np.log1p(u * u / a), -(a + 1.0) * u / (a + u * u)
    elif kind == LOGNORMAL:
        z = (np.log(u) - a) / b
        density, score = -0.5 * z * z - np.log(u), -(z / b + 1.0) / u
    else:
        if a != 0.0:
            density, score = a * np.log(u), a / u
        if b != 0.0 and kind == POWER:
            density, score = density - b * u**c, score - b * c * u ** (c - 1.0)
        elif b != 0.0:
            density, score = density + b * np.log1p(-u), score - b / (1.0 - u)
    score = score / table.terms[t, _SCALE]
    return value + density, slope + score * stretch, -by_power * (1.0 + score * y)


@helper
def _component(table: PriorTable, component: int, x: Any) -> Any:
    value = table.constants[component]
    for t in range(table.component_start[component], table.component_start[component + 1]):
        value = value + _term(table, t, x)[0]
    return value


@helper
def _block(table: PriorTable, block: int, x: Any) -> Any:
    value = _component(table, table.block_start[block], x)
    for component in range(table.block_start[block] + 1, table.block_start[block + 1]):
        value = np.logaddexp(value, _component(table, component, x))
    return value


@helper
def log_prior(table: PriorTable, x: Any) -> Any:
    """The log density at `x`. Under NumPy, `x` may have a column for each of many draws."""
    value = 0.0
    for block in range(len(table.block_start) - 1):
        value = value + _block(table, block, x)
    return value


@helper
def add_prior_gradient(table: PriorTable, x: Floats, gradient: Floats) -> None:
    for block in range(len(table.block_start) - 1):
        first, last = table.block_start[block], table.block_start[block + 1]
        total = _block(table, block, x) if last > first + 1 else 0.0
        for component in range(first, last):
            share = np.exp(_component(table, component, x) - total) if last > first + 1 else 1.0
            for t in range(table.component_start[component], table.component_start[component + 1]):
                _, slope, by_slope = _term(table, t, x)
                for k in range(table.term_start[t], table.term_start[t + 1]):
                    j = table.index[k] % len(x)
                    gradient[j] += share * slope * table.weight[k] / (1.0 if j == table.index[k] else x[j])
                by = int(table.terms[t, _BY])
                if by >= 0:
                    gradient[by] += share * by_slope / x[by]


@helper
def constrain(table: PriorTable, theta: Floats, x: Floats) -> float:
    """Fill `x` with the parameters for `theta`, and return the log Jacobian."""
    jacobian = 0.0
    for j in range(len(theta)):
        x[j], _, log_slope, _ = natural(theta[j], table.bounds[0, j], table.bounds[1, j])
        jacobian += log_slope
    return jacobian


@helper
def unconstrain_gradient(table: PriorTable, theta: Floats, gradient: Floats, jacobian: float) -> None:
    """Turn a gradient by the parameters into one by `theta`, adding `jacobian` (1 or 0) times the Jacobian's."""
    for j in range(len(theta)):
        _, slope, _, bend = natural(theta[j], table.bounds[0, j], table.bounds[1, j])
        gradient[j] = gradient[j] * slope + jacobian * bend
