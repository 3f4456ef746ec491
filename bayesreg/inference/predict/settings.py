"""Values to give the columns of a formula's right side."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.columns import BLANK, as_levels
from bayesreg.errors import ModelError, unknown
from bayesreg.runtime.arrays import Floats

Setting = dict[str, Any]


def predictors(design: Design) -> list[str]:
    """The columns that a prediction reads."""
    names = (name.text for name in design.spec.formula.right_names if name.role != "function")
    return [name for name in dict.fromkeys(names) if name in design.columns]


def require_predictor(design: Design, column: Any) -> None:
    if not isinstance(column, str) or column not in predictors(design):
        raise unknown("column among the model's terms:", column, predictors(design))


def levels_of(design: Design, name: str) -> list[Any] | None:
    """A factor's levels, with the reference first. None for a numeric column."""
    values, known = design.columns[name], design.coding.levels
    if isinstance(values, np.ndarray) and values.dtype != bool and not {name, f"C({name})"} & set(known):
        forced = any(factor.startswith((f"C({name},", f"C(`{name}`")) for factor in known)
        return list(as_levels(values).categories) if forced else None
    return known.get(name) or known.get(f"C({name})") or list(as_levels(values).categories)


def group_columns(design: Design) -> set[str]:
    return {name for term in design.spec.formula.groups for name in term.columns}


def discrete_values(design: Design, name: str) -> list[Any] | None:
    """The values of a factor, a stratum, a group, or a number that takes only two. None for any other number."""
    if (levels := levels_of(design, name)) is not None:
        return levels
    values = design.columns[name]
    if name in design.spec.formula.strata or name in group_columns(design) or len(pd.unique(values)) <= 2:
        return list(as_levels(values).categories)
    return None


def values_to_show(design: Design, name: str) -> list[Any]:
    """A column's discrete values, or else its quartiles."""
    return discrete_values(design, name) or np.unique(np.quantile(design.columns[name], [0.25, 0.5, 0.75])).tolist()


def row_counts(design: Design) -> Floats:
    """The observations in each fitted row, so that grouped and ungrouped data give the same averages."""
    return design.freq * design.numbers("trials") if design.left.kind == "ratio" else design.freq


def typical_value(design: Design, name: str) -> Any:
    """The commonest of a column's discrete values, or else its mean."""
    values, counts = design.columns[name], row_counts(design)
    if discrete_values(design, name) is None:
        return float(np.average(values, weights=counts))
    factor = as_levels(values)
    return factor.categories[int(np.bincount(factor.codes, counts).argmax())]


def typical_row(design: Design) -> Setting:
    """Where the columns are held when nothing else is said."""
    return {name: typical_value(design, name) for name in predictors(design)}


def several(values: Any, what: str) -> list[Any]:
    found = [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if not found:
        raise ModelError(f"{what} needs at least one value.")
    if any(pd.isna(value) is True for value in found):
        raise ModelError(f"{what} cannot take a missing value.")
    return found


def settings(design: Design, at: Any, varied: Collection[Any]) -> list[Setting]:
    """Every combination of the values in `at`, which may not name a column that is `varied`."""
    if at is not None and not isinstance(at, Mapping):
        raise ModelError(f"at= takes {{column: value or values}}, not {at!r}.")
    at = at or {}
    for name in at:
        require_predictor(design, name)
        if name in varied:
            raise ModelError(f"at= cannot hold {name} fixed, since it is the column that varies.")
    return [dict(zip(at, values)) for values in itertools.product(*(several(at[name], "at=") for name in at))]


def as_text(value: Any) -> str:
    if isinstance(value, str) and value == BLANK:
        return "(blank)"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def described(setting: Setting) -> str:
    return ", ".join(f"{name}={as_text(value)}" for name, value in setting.items())
