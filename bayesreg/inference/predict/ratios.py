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

from bayesreg.design import Design, Rows
from bayesreg.errors import ModelError, listing, unknown, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.prediction import require_room
from bayesreg.inference.predict.predictor import new_groups_note, regression, take
from bayesreg.inference.predict.settings import (
    Setting,
    as_text,
    described,
    discrete_values,
    levels_of,
    several,
    typical_value,
)
from bayesreg.inference.predict.steps import columns_in, expressions_of, factors_by_term, levels_or_bands, steps_note
from bayesreg.posterior.estimates import estimate_rows, estimate_table
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.dense import DenseTarget

MOST_RATIOS = 5_000
_MOST_PROBED = 30
"""The widest ratios of a table, for which a search settles whether the mean and SD exist."""
LogRatio = Callable[[Floats, Floats], Floats]


def ratios(
    posterior: Posterior,
    column: str,
    units: Any,
    at: Mapping[str, Any] | None,
    draws: bool,
    title: str,
    log_ratio: LogRatio = lambda change, aux: change,
) -> pd.DataFrame:
    """An estimate table that leads with the median, or its draws.

    `log_ratio` takes the changes in the predictor and the draws of the distribution's parameters.
    A random slope counts for the
    groups that `at` names, and is otherwise zero.
    """
    model, x = regression(posterior.model, "A ratio"), posterior.run.x
    if at is not None and not isinstance(at, Mapping):
        raise ModelError(f"at= takes {{column: value or values}}, not {at!r}.")
    at = at or {}
    labels, pairs = zip(*_comparisons(model.design, column, units, at))
    require_room(len(labels), len(x))
    base = model.design.frame.iloc[[model.likelihood.rows[0]] * (2 * len(pairs))].reset_index(drop=True)
    settings = pd.DataFrame([side for pair in pairs for side in pair])
    slopes = _random_slopes(model.design, column)
    named = {name for name, group_columns in slopes.items() if set(group_columns) <= set(at)}
    rows = _with_effects_of(named, model.design.rows(base.assign(**dict(settings.items())), groups=bool(named)))
    _require_change(model.design, rows, column, at)
    bad = np.zeros(len(pairs), bool)
    if model.fixed.aliased:  # A change can be estimated if a fitted row can take it.
        seen = model.design.rows(base.iloc[: len(pairs)])
        bad = model.predictive.not_estimable(replace(seen, matrix=seen.matrix + rows.matrix[::2] - rows.matrix[1::2]))
    if bad.all():
        raise ModelError(
            f"The data cannot give this ratio: it depends on {listing(model.fixed.aliased)}, left out as aliased."
        )

    effects = "fitted" if named else "zero"
    if new_groups := new_groups_note(take(rows, np.arange(0, 2 * len(pairs), 2))):
        warn(new_groups)

    def logs(x: Floats, first: int = 0, last: int = len(pairs)) -> Floats:
        eta = model.predictive.linear_predictor(x, rows, slice(2 * first, 2 * last), effects, posterior.seed)
        return log_ratio(eta[:, ::2] - eta[:, 1::2], model.predictive.aux(x)).T

    index, values = pd.Index(labels, name="Comparison"), logs(x)
    values[bad] = np.nan
    with np.errstate(over="ignore"):
        if draws:
            return pd.DataFrame(np.exp(values.T), posterior.index, index)
        found = estimate_rows(np.exp(values), posterior.options.tables.alpha[0], _tail_indices(posterior, values, logs))
    notes = [new_groups, steps_note(model.design, column)]
    if at_zero := [name for name in slopes if name not in named]:
        notes.append(f"The random slopes by {listing(at_zero)} are at zero. Name a group in at= for its own ratio.")
    if bad.any():
        notes.append("A row with no values depends on an aliased column.")
    return estimate_table(found, index, f"{title} for {column}", True, notes)


def columns(design: Design) -> list[str]:
    """Those that have ratios."""
    factors = itertools.chain(*design.coding.factors.values())
    read = dict.fromkeys(name for factor in factors for name in columns_in(design, factor))
    return [name for name in read if name not in design.spec.formula.strata]


def _random_slopes(design: Design, column: str) -> dict[str, tuple[str, ...]]:
    """The groups that have an effect of the column of their own, and the columns that name their levels."""
    own = set(expressions_of(design, column))
    return {
        group.name: term.columns
        for term, group in zip(design.spec.formula.groups, design.groups)
        if own.intersection(itertools.chain(*factors_by_term(term.effects)))
    }


def _with_effects_of(named: set[str], rows: Rows) -> Rows:
    """The rows, in which the random effects of all other groups count for nothing."""
    groups = [
        group
        if group.name in named
        else replace(group, codes=np.zeros_like(group.codes), matrix=np.zeros_like(group.matrix))
        for group in rows.groups
    ]
    return replace(rows, groups=groups)


def _require_change(design: Design, rows: Rows, column: str, at: Mapping[str, Any]) -> None:
    """Refuse ratios that are all exactly 1 because of where the change starts, unless the user chose that."""
    coded = np.column_stack([rows.matrix, rows.offset, *(group.matrix for group in rows.groups)])
    if column in at or (coded[::2] != coded[1::2]).any():
        return
    if column not in columns(design) and (slopes := _random_slopes(design, column)):
        raise ModelError(f"{column} has only a random slope. Name a level of {listing(slopes)} in at=.")
    if (own := expressions_of(design, column)) != [column] and levels_of(design, column) is None:
        raise ModelError(
            f"This change of {column} leaves {listing(own)} as it was, so the ratio would be exactly 1. Say where "
            f"the change starts and how far it goes, with at={{{column!r}: start}} and units=."
        )


def _comparisons(
    design: Design, column: Any, units: Any, at: Mapping[str, Any]
) -> list[tuple[str, tuple[Setting, Setting]]]:
    """Each ratio's label, and the values of the columns that matter in its numerator and its denominator."""
    formula = design.spec.formula
    if column in formula.strata:
        raise ModelError(f"Each level of {column} has a baseline hazard of its own, so there is no ratio between them.")
    if not isinstance(column, str) or not (column in columns(design) or _random_slopes(design, column)):
        raise unknown("column among the model's terms:", column, columns(design))
    if units is not None and levels_of(design, column) is not None:
        raise ModelError(f"units= is for a numeric column, and {column} is a factor.")
    by_steps = units is not None or (column in at and levels_of(design, column) is None)
    levels = None if by_steps else levels_or_bands(design, column)
    choices = _conditions(design, column, at, from_a_start=levels is None)
    steps = several(1 if units is None else units, "units=")
    if not all(isinstance(step, Real) and math.isfinite(step) and step for step in steps):
        raise ModelError(f"units= takes one or more numbers other than 0, not {units!r}.")
    count = len(steps) if levels is None else math.comb(len(levels), 2)
    if not 0 < (count := count * math.prod(map(len, choices.values()))) <= MOST_RATIOS:
        raise ModelError(
            f"{column} gives {count:,} ratios, and there must be 1 to {MOST_RATIOS:,}. Use contrast() or at=."
        )
    found = []
    for values in itertools.product(*choices.values()):
        fixed = dict(zip(choices, values))
        where = f" at {described(fixed)}" if fixed else ""
        if levels is None:
            start = fixed.get(column, 0.0)
            changes = [(f"per {as_text(step)}", start + step, start) for step in steps]
        else:
            changes = [(f"{new} vs {old}", b, a) for (old, a), (new, b) in itertools.combinations(levels, 2)]
        found += [(f"{column} {text}{where}", (fixed | {column: b}, fixed | {column: a})) for text, b, a in changes]
    return found


def _conditions(design: Design, column: str, at: Mapping[str, Any], from_a_start: bool) -> dict[str, list[Any]]:
    """The values to give each column that the ratio depends on."""
    formula, own, slopes = design.spec.formula, expressions_of(design, column), _random_slopes(design, column)
    named = [term for term in formula.groups if term.columns in slopes.values() and set(term.columns) <= set(at)]
    terms = [*design.coding.factors.values(), *((offset,) for offset in formula.offsets)]
    terms += [factors for term in named for factors in factors_by_term(term.effects)]
    partners = [factor for factors in terms if set(factors) & set(own) for factor in factors]
    others = [name for factor in partners for name in columns_in(design, factor) if name != column]
    choices = {name: discrete_values(design, name) or [typical_value(design, name)] for name in others}
    if from_a_start and own != [column]:  # The ratio depends on where the change starts.
        choices = {column: (discrete_values(design, column) or [typical_value(design, column)])[:1]} | choices
    groups = [name for term in named for name in term.columns]
    if idle := [name for name in at if name not in choices and name not in groups]:
        useful = dict.fromkeys([*choices, *(" with ".join(names) for names in slopes.values())])
        raise ModelError(
            f"The ratio for {column} does not depend on {listing(idle)}, so at= has no use for it. "
            + (f"It takes {listing(useful)}." if useful else "Leave at= out.")
        )
    given = {name: several(values, "at=") for name, values in at.items()}
    for name, values in given.items():
        numeric = name in choices and levels_of(design, name) is None
        if numeric and not all(isinstance(value, Real) and math.isfinite(value) for value in values):
            raise ModelError(f"at= takes finite numbers for {name}, which is a numeric column.")
    return choices | given


def _tail_indices(posterior: Posterior, values: Floats, logs: Callable[..., Floats]) -> Floats:
    """1 or 2 where a ratio has no mean or no SD, because the posterior times that power of it never falls off.

    A log-concave density that falls as slowly as that has an SD of at least 1/2, so narrower ones need no search.
    """
    indices, spread = np.full(len(values), np.inf), np.nan_to_num(values.std(axis=1))
    suspects = [k for k in np.argsort(-spread)[:_MOST_PROBED] if spread[k] > 0.45]
    if not suspects or regression(posterior.model, "A ratio").random:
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
