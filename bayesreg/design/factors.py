"""One factor of a formula, as the fit recorded it: its levels, its contrasts and what its transforms learnt."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from bayesreg.design.columns import Level, References, as_levels, as_numbers, at_rows, clean, find_level
from bayesreg.design.expressions import (
    Context,
    States,
    inside,
    names_in,
    parts,
    per_row,
    plain_name,
    result_of,
    syntax_tree,
)
from bayesreg.design.formula import Source
from bayesreg.design.levels import match_levels
from bayesreg.design.transforms import REDUNDANT, Categories
from bayesreg.errors import ModelError, listing, unknown
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Floats

type Values = pd.Categorical | Floats
"""A factor's level in each row, or its numbers with a column for each row."""


class Contrast(NamedTuple):
    """A factor's columns: `matrix` has a row for each level, or else they are its own columns but the `omitted` one."""

    labels: list[str]
    """What follows the factor's name in each coefficient's, such as "[T.b]"."""
    omitted: int | None = None
    matrix: Floats | None = None

    def weights(self, levels: int) -> Floats:
        """A row for each column, and a column for each level."""
        return self.chosen(np.eye(levels)) if self.matrix is None else self.matrix.T

    def chosen(self, columns: Floats) -> Floats:
        return columns if self.omitted is None else np.delete(columns, self.omitted, axis=0)


@dataclass(frozen=True)
class Factor:
    source: Source
    state: States
    full: Contrast
    reduced: Contrast | None = None
    """The columns beside an intercept, if the full ones add up to it."""
    levels: list[Level] | None = None
    chosen: bool = False
    """Whether the user set the reference."""

    @classmethod
    def learn(cls, source: Source, context: Context, ref: References) -> tuple[Factor, Values]:
        """The factor that the fitted rows define, and its values in them."""
        name, state = source.expr, States()
        if not source.is_column:
            check_width({name: _basis_width(name)}, len(context.labels))
        value = _evaluated(source, context, state)
        if isinstance(value, pd.DataFrame):
            labels, omitted = [f"[{label}]" for label in value.columns], value.attrs.get(REDUNDANT)
            reduced = None if omitted is None else Contrast(labels[:omitted] + labels[omitted + 1 :], omitted)
            return cls(source, state, Contrast(labels), reduced), _numbers(name, value, context.labels)
        if not isinstance(value, Categories):
            return cls(source, state, Contrast([""])), _numbers(name, value, context.labels)
        values = _levels(name, value, context.labels)
        values, chosen = _in_order(name, values, value.levels, ref)
        levels = values.categories.tolist()
        check_width({name: len(levels) - 1})
        full, reduced = (_contrast(name, value.contrasts, levels, reduce) for reduce in (False, True))
        return cls(source, state, full, reduced if value.spans_intercept else None, levels, chosen), values

    def values(self, context: Context) -> Values:
        """Its values in any rows, by the fit's levels and transforms."""
        name, labels = self.source.expr, context.labels
        value = _evaluated(self.source, context, self.state)
        if self.levels is None:
            return _numbers(name, value.data if isinstance(value, Categories) else value, labels)
        values = _levels(name, value if isinstance(value, Categories) else Categories(value), labels)
        positions = match_levels(name, values.categories.tolist(), self.levels)
        codes = positions[values.codes]
        if (codes < 0).any():
            raise ModelError(
                f"{name} has the level {listing(map(repr, values.categories[positions < 0].tolist()))} in "
                f"{at_rows(codes < 0, labels)}, which the fit did not see. It knows {listing(map(repr, self.levels))}."
            )
        return pd.Categorical.from_codes(codes, pd.RangeIndex(len(self.levels)), validate=False)

    def contrast(self, reduced: bool) -> Contrast:
        return self.reduced if reduced and self.reduced else self.full

    def to_plain(self) -> dict[str, Any]:
        contrasts = {"full": self.full._asdict(), "reduced": self.reduced and self.reduced._asdict()}
        return contrasts | {"state": self.state, "levels": self.levels, "chosen": self.chosen}

    @classmethod
    def from_plain(cls, source: Source, plain: Mapping[str, Any]) -> Factor:
        reduced = plain["reduced"] and Contrast(**plain["reduced"])
        return cls(source, plain["state"], Contrast(**plain["full"]), reduced, plain["levels"], plain["chosen"])


def _evaluated(source: Source, context: Context, state: States) -> Any:
    """A frame for a basis, `Categories` for levels, and otherwise a clean column."""
    name, size = source.expr, len(context.labels)
    if source.is_column:
        value = context.columns[name]
        return Categories(value) if isinstance(value, pd.Categorical) else value
    value = result_of(name, context.columns, context.scope, state, context.freq)
    if isinstance(value, Categories):
        return value._replace(data=clean(per_row(value.data, name, size), blanks=True))
    if isinstance(value, Mapping | pd.DataFrame) or np.ndim(value) == 2:
        basis = value if isinstance(value, pd.DataFrame) else pd.DataFrame(value)
        for _, column in basis.items():
            per_row(column, name, size)
        return basis
    value = clean(per_row(value, name, size), blanks=True)
    return Categories(value) if isinstance(value, pd.Categorical) else value


def _numbers(name: str, value: Any, labels: pd.Index) -> Floats:
    if isinstance(value, pd.DataFrame):
        return np.array([as_numbers(column, name, labels) for _, column in value.items()]).reshape(-1, len(labels))
    return as_numbers(value, name, labels)[None]


def _levels(name: str, value: Categories, labels: pd.Index) -> pd.Categorical:
    values = as_levels(value.data)
    if (values.codes < 0).any():
        raise ModelError(f"{name} is undefined in {at_rows(values.codes < 0, labels)}.")
    return values


def _in_order(
    name: str, values: pd.Categorical, stated: Sequence[Level] | None, ref: References
) -> tuple[pd.Categorical, bool]:
    """The values with their levels as stated or with the reference first, and whether the user chose that."""
    named, levels = isinstance(ref, Mapping), values.categories.tolist()
    wanted = ref.get(name, ref.get(factor_column(name) or name)) if isinstance(ref, Mapping) else ref
    if stated is not None or len(parts(inside(name, "C") or "", ",")) > 1:
        if named and wanted is not None:
            raise ModelError(f"{name} has its own contrasts or levels, so ref= cannot set its reference.")
        if stated is None:
            return values, True
        if len(set(stated)) < len(stated):
            raise ModelError(f"{name} names a level twice.")
        if left_out := [level for level in levels if level not in stated]:
            raise ModelError(f"{name} leaves out the levels {listing(left_out)}, which are in the data.")
        codes = np.array([list(stated).index(level) for level in levels])[values.codes]
        return pd.Categorical.from_codes(codes, pd.Index(list(stated), dtype=object)), True
    if wanted is None:
        return values, False
    position = find_level(wanted, levels) if named else None
    if position is None:
        if wanted not in ("first", "last"):
            raise unknown(f"reference level for {name}:", wanted, levels)
        position = 0 if wanted == "first" else len(levels) - 1
    return (values.reorder_categories([levels.pop(position), *levels]) if position else values), True


def _contrast(name: str, given: Any, levels: list[Level], reduced: bool) -> Contrast:
    """The columns that formulaic's contrasts give these levels."""
    try:
        contrasts = TreatmentContrasts if given is None else given
        if isinstance(contrasts, type):
            contrasts = contrasts()
        if not isinstance(contrasts, Contrasts):
            contrasts = CustomContrasts(contrasts)
        if reduced and len(levels) == 1:
            return Contrast([], 0)
        fields = list(contrasts.get_coding_column_names(levels, reduced_rank=reduced))
        form = contrasts.get_factor_format(levels, reduced_rank=reduced)
        labels = [form.format(name="", field=field) for field in fields]
        if isinstance(contrasts, TreatmentContrasts):
            return Contrast(labels, levels.index(contrasts.get_drop_field(levels, False)) if reduced else None)
        return Contrast(labels, matrix=contrasts.get_coding_matrix(levels, reduced_rank=reduced).to_numpy(float))
    except (ValueError, TypeError, LookupError) as error:
        raise ModelError(f"Cannot evaluate {name}: {error}") from error


def _basis_width(factor: str) -> int:
    """The columns that a spline or polynomial asks for, read before it is evaluated. 1 for any other factor."""
    match syntax_tree(factor)[0].body:
        case ast.Call(ast.Name("poly" | "bs" | "cr" | "cs" | "cc" | "hashed"), arguments, keywords):
            sizes = [*arguments[1:2], *(k.value for k in keywords if k.arg in ("df", "degree", "levels"))]
            return max([1, *(s.value for s in sizes if isinstance(s, ast.Constant) and isinstance(s.value, int))])
    return 1


def check_width(widths: Mapping[str, int], rows: int = 0) -> None:
    """Refuse a model matrix, given the columns of each term, that is past a limit."""
    total = sum(widths.values())
    if total > limits.COEFFICIENTS:
        widest = max(widths, key=widths.__getitem__)
        message = f"The formula gives at least {total:,} coefficients, and the limit is {limits.COEFFICIENTS:,}."
        if widths[widest] > 1:
            column = (factor_column(widest) or "id").replace("`", "")
            message += f" {widest} alone has {widths[widest]:,}. If it is an ID, write (1 | {column})."
        raise ModelError(message)
    if rows:
        limits.require_memory(
            rows * total,
            f"A model matrix of {rows:,} rows by {total:,} columns",
            "Use fewer terms, or a random effect (1 | g) for a factor with many levels.",
        )


def factor_column(factor: str) -> str | None:
    """The column behind the factor `g` or `C(g)`. None for any other expression."""
    return plain_name(inside(factor, "C") or "") or (None if "(" in factor else factor)


def factor_columns(factor: str) -> list[str]:
    """The names that a factor may read, from its name alone. `Coding.reads` has exactly those that it does read."""
    try:
        return list(dict.fromkeys([factor, *(name.text for name in names_in(factor) if name.role != "function")]))
    except ModelError:  # No expression, so a column's name.
        return [factor]
