"""Hazard, time and odds ratios: the exponential of a difference between two rows' linear predictors."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.optimize import minimize

from ..analysis import Posterior
from ..arrays import Floats
from ..design import Design
from ..design.factors import factor_columns
from ..errors import ModelError, listing, unknown
from ..posterior.estimates import estimate_rows, estimate_table
from ..targets.dense import DenseTarget
from .estimable import not_estimable
from .outcome import without_groups
from .prediction import require_room
from .predictor import regression
from .settings import Setting, as_text, described, levels_of, several

MOST_RATIOS = 5_000
_MOST_PROBED = 30
LogRatio = Callable[[Floats, Floats], Floats]


def ratios(
    posterior: Posterior,
    column: str,
    units: Any,
    at: Mapping[str, Any] | None,
    draws: bool,
    title: str,
    log_ratio: LogRatio = lambda change, x: change,
) -> pd.DataFrame:
    """An estimate table that leads with the median, or its draws.

    `log_ratio` takes the changes in the predictor and the draws of the parameters. Random effects are held at zero.
    """
    model, x = regression(posterior.model, "A ratio"), posterior.run.x
    labels, pairs = zip(*_comparisons(model.design, column, units, at))
    require_room(len(labels), len(x))
    base = model.design.frame.iloc[[without_groups(model).rows[0]] * (2 * len(pairs))].reset_index(drop=True)
    settings = pd.DataFrame([side for pair in pairs for side in pair])
    rows = model.design.rows(base.assign(**dict(settings.items())))
    seen = model.design.rows(base.iloc[: len(pairs)])  # A change can be estimated if a fitted row can take it.
    moved = replace(seen, matrix=seen.matrix + rows.matrix[::2] - rows.matrix[1::2])
    if (bad := not_estimable(model, moved)).all():
        raise ModelError(
            f"The data cannot give this ratio: it depends on {listing(model.aliased)}, left out as aliased."
        )

    def logs(x: Floats, first: int = 0, last: int = len(pairs)) -> Floats:
        eta = model.linear_predictor(x, rows, slice(2 * first, 2 * last), "zero")
        return log_ratio(eta[:, ::2] - eta[:, 1::2], x).T

    index, values = pd.Index(labels, name="Comparison"), logs(x)
    values[bad] = np.nan
    with np.errstate(over="ignore"):
        if draws:
            return pd.DataFrame(np.exp(values.T), posterior.index, index)
        found = estimate_rows(np.exp(values), posterior.options.tables.alpha[0], _tail_indices(posterior, values, logs))
    table = estimate_table(found, index, f"{title} for {column}", median_first=True)
    table.attrs["note"] += " A row with no values depends on an aliased column." * bool(bad.any())
    return table


def _reads(design: Design) -> dict[str, list[str]]:
    """The columns behind each factor of the terms."""
    factors = itertools.chain(*design.coding.factors.values())
    return {factor: [name for name in factor_columns(factor) if name in design.columns] for factor in factors}


def columns(design: Design) -> list[str]:
    """Those that have ratios."""
    read = dict.fromkeys(itertools.chain(*_reads(design).values()))
    return [name for name in read if name not in design.spec.formula.strata]


def _comparisons(design: Design, column: Any, units: Any, at: Any) -> list[tuple[str, tuple[Setting, Setting]]]:
    """Each ratio's label, and the values of the columns that matter in its numerator and its denominator."""
    coding, reads = design.coding, _reads(design)
    if not isinstance(column, str) or not (own := [factor for factor in reads if column in reads[factor]]):
        raise unknown("column among the model's terms:", column, columns(design))
    if column in design.spec.formula.strata:
        raise ModelError(f"Each level of {column} has a baseline hazard of its own, so there is no ratio between them.")
    if at is not None and not isinstance(at, Mapping):
        raise ModelError(f"at= takes {{column: value or values}}, not {at!r}.")
    at = dict(at or {})
    terms = [factors for factors in coding.factors.values() if set(factors) & set(own)]
    others = list(dict.fromkeys(c for factors in terms for f in factors for c in reads[f] if c != column))

    def usual(name: str) -> list[Any]:
        if found := levels_of(design, name):
            return found
        distinct = np.unique(design.columns[name]).tolist()
        return distinct if len(distinct) == 2 else [float(np.average(design.columns[name], weights=design.freq))]

    own_levels = levels_of(design, column)
    if own_levels is None and own != [column]:  # The ratio depends on where the change starts.
        others.insert(0, column)
        at.setdefault(column, usual(column)[:1])
    if idle := [name for name in at if name not in others]:
        raise ModelError(
            f"The ratio for {column} does not depend on {listing(idle)}, so at= has no use for it. "
            + (f"It takes {listing(others)}." if others else "Leave at= out.")
        )
    if own_levels is not None and units is not None:
        raise ModelError(f"units= is for a numeric column, and {column} is a factor.")
    choices = [several(at[name], "at=") if name in at else usual(name) for name in others]
    steps = several(1 if units is None else units, "units=")
    numbers = steps + [v for name, values in zip(others, choices) if levels_of(design, name) is None for v in values]
    if not all(isinstance(v, Real) and math.isfinite(v) for v in numbers) or 0 in steps:
        raise ModelError("units= takes numbers other than 0, and at= takes finite numbers for a numeric column.")
    count = len(steps) if own_levels is None else len(own_levels) * (len(own_levels) - 1) // 2
    if not 0 < (count := count * math.prod(map(len, choices))) <= MOST_RATIOS:
        raise ModelError(
            f"{column} gives {count:,} ratios, and there must be 1 to {MOST_RATIOS:,}. Use contrast() or at=."
        )
    found = []
    for values in itertools.product(*choices):
        fixed = dict(zip(others, values))
        where = " at " * bool(fixed) + described(fixed)
        if own_levels is None:
            start = fixed.get(column, 0.0)
            changes = [(f"per {as_text(step)}", start + step, start) for step in steps]
        else:
            changes = [(f"{as_text(b)} vs {as_text(a)}", b, a) for a, b in itertools.combinations(own_levels, 2)]
        found += [(f"{column} {text}{where}", (fixed | {column: b}, fixed | {column: a})) for text, b, a in changes]
    return found


def _tail_indices(posterior: Posterior, values: Floats, logs: Callable[..., Floats]) -> Floats:
    """1 or 2 where a ratio has no mean or no SD, because the posterior times that power of it never falls off.

    A log-concave density that falls as slowly as that has an SD of at least 1/2, so narrower ones need no search.
    """
    indices, spread = np.full(len(values), np.inf), np.nan_to_num(values.std(axis=1))
    suspects = [k for k in np.argsort(-spread)[:_MOST_PROBED] if spread[k] > 0.45]
    if not suspects or posterior.model.design.groups:  # type: ignore[attr-defined]
        return indices
    target = posterior.model.target(posterior.prior)
    assert isinstance(target, DenseTarget)
    nudges = np.vstack([np.zeros(target.dim), 1e-5 * np.eye(target.dim)])

    def tilted(z: Floats, k: int, power: float) -> tuple[float, Floats]:
        (value,), _, (gradient,) = target.evaluate(z[None])
        own = logs(target.parameters(z + nudges)[0], k, k + 1)[0]
        if not np.isfinite(value + own.sum()):
            return 1e10, 0 * z
        return -value - power * own[0], -gradient - power * (own[1:] - own[0]) / 1e-5

    for k, order in itertools.product(suspects, (2, 1)):
        if order == 2 or indices[k] == 2:
            with np.errstate(all="ignore"):
                arguments, box = (k, 1.02 * order), [(-100, 100)] * target.dim
                z = minimize(tilted, np.zeros(target.dim), arguments, "L-BFGS-B", True, bounds=box).x
                if logs(target.parameters(z[None])[0], k, k + 1)[0, 0] > values[k].max() + 8:
                    indices[k] = order
    return indices
