"""What the user asked for: the formula, the columns that it reads, and the arguments that shape the model."""

import builtins
import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field
from types import LazyImportType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from bayesreg.design.columns import Level, References
from bayesreg.design.encoding import Encoding
from bayesreg.design.expressions import Name, Scope
from bayesreg.design.formula import Formula, has_dot, parse
from bayesreg.design.transforms import FUNCTIONS
from bayesreg.errors import ModelError, unknown
from bayesreg.io.tables import as_frame, select
from bayesreg.runtime.arrays import Ints


class Origin(NamedTuple):
    """For data that hold only the rows used: where those were among the rows read, and why the others were dropped."""

    positions: Ints
    dropped: dict[str, int]


@dataclass(frozen=True)
class Spec:
    """Everything needed to build a design again. `data` has all rows as given, and only the columns in use."""

    text: str
    formula: Formula
    data: pd.DataFrame
    scope: dict[str, Any] = field(default_factory=dict)
    source: str = "data"
    weight: str | None = None
    freq: str | None = None
    se: str | None = None
    event: Level = None
    ref: References = None
    extra: tuple[str, ...] = ()
    """Further columns that the family reads, such as choice sets."""
    encoding: Encoding | None = None
    """The record to code the rows by. Without one, it is learnt from them."""
    origin: Origin | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The columns given as `weight`, `freq` and `se`."""
        given = {"weight": self.weight, "freq": self.freq, "se": self.se}
        return {role: column for role, column in given.items() if column is not None}


class _Variables(ChainMap[str, Any]):
    """A name that was imported lazily is resolved when it is read, as it would be in the caller's own code."""

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value.resolve() if isinstance(value, LazyImportType) else value


def caller_scope() -> Scope:
    """The variables of whoever called the function that calls this."""
    frame = sys._getframe(2)
    return _Variables(dict(frame.f_locals), frame.f_globals)


def gather(text: str, data: Any, variables: Scope, extra: tuple[str, ...] = (), **arguments: Any) -> Spec:
    """Find what the formula and arguments name. Columns come from `data`, or without it from `variables`."""
    if not isinstance(text, str):
        raise ModelError(f"The first argument is the formula, such as 'y ~ x', not a {type(text).__name__}.")
    roles = {role: arguments[role] for role in ("weight", "freq", "se") if arguments.get(role) is not None}
    for role, column in roles.items():
        if not isinstance(column, str):
            raise ModelError(f"{role}= takes the name of a column, not a {type(column).__name__}.")
    named = [*roles.values(), *extra]
    frame = None if data is None else as_frame(data)
    if frame is not None and frame.columns.inferred_type != "string":
        frame = frame.rename(columns=str)
    if has_dot(text) and frame is None:
        raise ModelError("A '.' in the formula stands for the other columns of `data`, so pass `data`.")
    others = tuple(c for c in frame.columns if c not in named) if has_dot(text) and frame is not None else ()
    formula = parse(text, others)
    names = [*formula.left_names, *formula.right_names, *(Name(column, "column") for column in named)]
    if frame is None:
        frame = as_frame({n.text: variables[n.text] for n in names if _is_column(variables.get(n.text))})
    source = "the caller's variables" if data is None else str(frame.attrs.get("source", "data"))
    wanted = [name.text for name in names if name.role != "function" and name.text in frame.columns]
    scope = _scope((n for n in names if n.role == "function" or n.text not in wanted), variables, frame, data is None)
    return Spec(text, formula, select(frame, wanted), scope, source, extra=extra, **arguments)


def _is_column(value: Any) -> bool:
    is_sequence = isinstance(value, Sized) and not isinstance(value, str | Mapping)
    return is_sequence and np.ndim(value) == 1


def _scope(names: Iterable[Name], variables: Scope, frame: pd.DataFrame, no_data: bool) -> dict[str, Any]:
    """The functions and constants that the formula takes from its caller."""
    scope = {}
    for name, role in names:
        if role == "function" and name in ("C", "I", "Q"):  # These are syntax, whatever the caller has so named.
            continue
        value = variables.get(name)
        usable = callable(value) or (role == "either" and (isinstance(value, ModuleType) or np.isscalar(value)))
        if role != "column" and usable:
            if value is not TRANSFORMS.get(name):
                scope[name] = value
        elif role != "column" and (name in FUNCTIONS or name in vars(builtins)):
            continue
        elif role == "function":
            raise ModelError(f"The formula calls {name}(), which is not defined.")
        elif no_data:
            raise ModelError(f"The formula needs a column {name!r}, but there is no `data` and no array of that name.")
        elif dotted := [column for column in frame.columns if column.startswith(f"{name}.")]:
            raise ModelError(f"Inside a function, put a name with a dot in backticks, as in `{dotted[0]}`.")
        else:
            raise unknown("column", name, frame.columns)
    return scope
