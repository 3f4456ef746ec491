"""Values to give the columns of a formula's right side."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from ..design import Design
from ..design.columns import as_levels
from ..errors import ModelError, unknown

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


def several(values: Any, what: str) -> list[Any]:
    found = [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if not found:
        raise ModelError(f"{what} needs at least one value.")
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
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def described(setting: Setting) -> str:
    return ", ".join(f"{name}={as_text(value)}" for name, value in setting.items())
