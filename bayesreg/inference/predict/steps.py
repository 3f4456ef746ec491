"""How a column enters a formula: which expressions read it, and whether they change only in steps."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.expressions import inside, value_of
from bayesreg.design.factors import factor_columns
from bayesreg.design.formula import terms
from bayesreg.errors import listing
from bayesreg.inference.predict.settings import as_text, levels_of
from bayesreg.runtime.arrays import distinct_rows

MOST_BANDS = 12
"""With more steps than this, their pairs are too many to read, and the column is taken for a number."""
_NUDGE = 1e-8
"""As a share of a column's largest value: it moves a smooth function past rounding, and seldom reaches a step."""


def factors_by_term(text: str) -> list[tuple[str, ...]]:
    return [tuple(factor.expr for factor in term.factors) for term in terms(text)]


def columns_in(design: Design, expression: str) -> list[str]:
    return [name for name in factor_columns(expression) if name in design.columns]


def expressions_of(design: Design, column: str) -> list[str]:
    """The factors of fixed and random terms, and the offsets, that read a column."""
    formula = design.spec.formula
    sides = [formula.fixed, *(term.effects for term in formula.groups)]
    found = [factor for side in sides for factor in itertools.chain(*factors_by_term(side))] + list(formula.offsets)
    return [expression for expression in dict.fromkeys(found) if column in columns_in(design, expression)]


def levels_or_bands(design: Design, column: str) -> list[tuple[str, Any]] | None:
    """What there is to compare, each with its label: a factor's levels, or a fitted value from each band of a number
    that acts only in steps, as in I(x < 50). None for any other number."""
    if (levels := levels_of(design, column)) is not None:
        return [(as_text(level), level) for level in levels]
    steps = []
    for expression in expressions_of(design, column):
        if (values := _steps(design, column, expression)) is None:
            return None
        steps.append(values)
    if not steps:
        return None
    numbers, first = np.unique(design.columns[column], return_index=True)
    band = distinct_rows([values[first] for values in steps], len(numbers))[1]
    if not 0 < band.max() < MOST_BANDS:
        return None
    return [(_ranges(numbers, band == k), numbers[band == k][0]) for k in range(band.max() + 1)]


def steps_note(design: Design, column: str) -> str:
    """For a number that acts in steps, wholly or in part. Empty for any other."""
    stepped = [text for text in expressions_of(design, column) if _steps(design, column, text) is not None]
    return f"A step of {listing(stepped)} counts only where the change crosses it." if stepped else ""


def _steps(design: Design, column: str, expression: str) -> Any:
    """The expression's value in each fitted row, if it is a step function of the column alone. Otherwise None."""
    if expression == column or columns_in(design, expression) != [column] or levels_of(design, column) is not None:
        return None
    own, state = design.columns[column], dict[str, Any]()

    def at(values: Any) -> Any:
        return value_of(expression, {column: values}, design.spec.scope, state)

    fitted = at(own)
    if isinstance(fitted, Mapping) or np.shape(fitted) != own.shape:
        return None
    if expression not in design.coding.levels and inside(expression, "C") is None:
        nudge = _NUDGE * np.abs(own).max() * np.linspace(1, 2, len(own))  # Uneven, so that x - x.mean() moves too.
        if not pd.Series(at(own + nudge)).equals(pd.Series(at(own + 2 * nudge))):
            return None
    return pd.factorize(pd.Series(fitted))[0]


def _ranges(numbers: Any, chosen: Any) -> str:
    """The runs of the sorted numbers that are chosen, as in "10 to 40 or 90"."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    runs = [dict.fromkeys((numbers[first], numbers[after - 1])) for first, after in edges.reshape(-1, 2)]
    texts = [" to ".join(as_text(value) for value in run) for run in runs[:3]]
    return " or ".join(texts if len(runs) <= 3 else [*texts, "..."])
