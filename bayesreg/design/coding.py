"""Terms to a model matrix, through formulaic, with the checks that it does not make."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser.types import Factor

from .. import limits
from ..arrays import Floats, Ints, distinct_rows
from ..errors import ModelError, Notes, listing, unknown
from .columns import as_levels, as_numbers, at_rows, clean, find_level, refuse_numbers_as_text, twin_levels
from .expressions import inside, names_in, plain_name
from .formula import term_names, terms


@dataclass
class Coding:
    """How a right side turns columns into numbers. `learn` fixes its levels and transforms; `apply` reuses them."""

    text: str
    scope: Mapping[str, Any]
    ref: Any = None
    names: list[str] = field(default_factory=list)
    terms: dict[str, list[str]] = field(default_factory=dict)
    """Each term's coefficients."""
    levels: dict[str, list[Any]] = field(default_factory=dict)
    """Each factor's levels, by its expression, with the reference first."""
    chosen: set[str] = field(default_factory=set)
    """The factors whose reference the user set."""
    _spec: Any = None

    def learn(
        self, columns: Mapping[str, Any], labels: pd.Index, text: Collection[str], notes: Notes
    ) -> tuple[Floats, Ints]:
        """The distinct rows of the model matrix, and which of them each data row has.

        `text` names the columns that were given as text.
        """
        used = self._used(columns)
        factors = [factor for term in terms(self.text) for factor in term.factors]
        if all(f.eval_method.value != "python" or plain_name(inside(f.expr, "C") or "") for f in factors):
            first, pattern = distinct_rows(used.values(), len(labels))  # Without transforms, code each pattern once.
            if len(first) < len(labels):
                used, labels = {name: values[first] for name, values in used.items()}, labels[first]
            return self._matrix(used, labels, text, notes), pattern
        matrix = self._matrix(used, labels, text, notes)
        first, pattern = distinct_rows(matrix.T, len(labels))
        return (matrix[first] if len(first) < len(labels) else matrix), pattern

    def apply(self, columns: Mapping[str, Any], labels: pd.Index) -> Floats:
        """The model matrix of new rows."""
        return self._matrix(self._used(columns), labels, (), None)

    def _used(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        return {n.text: columns[n.text] for n in term_names(self.text) if n.text in columns and n.role != "function"}

    def _matrix(self, columns: dict[str, Any], labels: pd.Index, text: Collection[str], notes: Notes | None) -> Floats:
        """`notes` is given only while learning."""
        all_terms = terms(self.text)
        plain = [str(term.factors[0].expr) if len(term.factors) == 1 else "" for term in all_terms]
        if self._spec is None and all(
            n == "1" or isinstance(columns.get(n), np.ndarray) or notes is None for n in plain
        ):
            self.names = ["Intercept" if name == "1" else name for name in plain]
            self.terms = {name: [name] for name in self.names}
            _check_width(dict.fromkeys(self.names, 1), len(labels))
            matrix = np.empty((len(labels), len(plain)), order="F")
            for j, name in enumerate(plain):
                matrix[:, j] = 1.0 if name == "1" else as_numbers(columns[name], name, labels)
            return matrix
        materializer = _Materializer(pd.DataFrame(columns, index=range(len(labels)), copy=False), context=self.scope)
        materializer.setting = (self, labels, text, notes)
        try:
            with np.errstate(all="ignore"):
                spec = self._spec or ModelSpec(all_terms, output="numpy", na_action="ignore")
                coded = materializer.get_model_matrix(spec)
        except FormulaicError as error:
            raise ModelError(f"Cannot evaluate the formula: {error}") from error
        if self._spec is None:
            self._remember(coded.model_spec)
        matrix = np.asarray(coded, dtype=np.float64)
        for j in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            as_numbers(matrix[:, j], self.names[j], labels)
        return matrix

    def _remember(self, spec: Any) -> None:
        self._spec, self.names = spec, list(spec.column_names)
        self.terms = {"Intercept" if row.term == "1" else str(row.term): list(row.columns) for row in spec.structure}
        for factor, seen in self.levels.items():
            _, state = spec.encoder_state.get(factor, (None, {}))
            coded = list(state.get("categories", seen))
            if left_out := [level for level in seen if level not in coded]:
                raise ModelError(f"{factor} leaves out the levels {listing(left_out)}, which are in the data.")
            self.levels[factor] = coded

    def order_levels(self, factor: str, values: pd.Categorical) -> pd.Categorical:
        """Put the reference level first."""
        levels = list(values.categories)
        column = factor_column(factor)
        wanted = self.ref.get(factor, self.ref.get(column)) if isinstance(self.ref, Mapping) else self.ref
        if column is None and inside(factor, "C") and "," in factor:  # It has its own contrasts or levels.
            self.chosen.add(factor)
            return values
        if wanted is None:
            return values
        position = find_level(wanted, levels) if isinstance(self.ref, Mapping) else None
        if position is None:
            if wanted not in ("first", "last"):
                raise unknown(f"reference level for {factor}:", wanted, levels)
            position = 0 if wanted == "first" else len(levels) - 1
        self.chosen.add(factor)
        return values.reorder_categories([levels.pop(position), *levels])


def factor_column(factor: str) -> str | None:
    """The column behind the factor `g` or `C(g)`. None for any other expression."""
    return plain_name(inside(factor, "C") or "") or (None if "(" in factor else factor)


def _check_width(widths: Mapping[str, int], rows: int) -> None:
    total = sum(widths.values())
    if total > limits.COEFFICIENTS:
        widest = max(widths, key=widths.__getitem__)
        remedy = f" {widest} alone has {widths[widest]:,}. If it is an ID, write (1 | {factor_column(widest) or 'id'})."
        raise ModelError(
            f"The formula gives {total:,} coefficients, and the limit is {limits.COEFFICIENTS:,}."
            + remedy * (widths[widest] > 1)
        )
    limits.require_memory(
        rows * total,
        f"A model matrix of {rows:,} rows by {total:,} columns",
        "Use fewer terms, or a random effect (1 | g) for a factor with many levels.",
    )


class _Materializer(PandasMaterializer):
    """Checks each factor's values, and puts them in clean form, before formulaic encodes them."""

    REGISTER_NAME = "bayesreg"
    REGISTER_INPUTS = ()
    INTERFACE_EXPLICIT_OVERRIDES = False
    setting: tuple[Coding, pd.Index, Collection[str], Notes | None]

    def _evaluate_factor(self, factor: Any, spec: Any, drop_rows: set[int]) -> Any:
        if factor.expr in self.factor_cache or factor.eval_method.value == "literal":
            return super()._evaluate_factor(factor, spec, drop_rows)
        coding, labels, _, notes = self.setting
        unchecked = spec.update(encoder_state={})  # A change of kind gets a better message below.
        evaluated = super()._evaluate_factor(factor, unchecked, drop_rows)
        values, metadata = evaluated.values.__wrapped__, evaluated.metadata
        if isinstance(values, Mapping) or np.ndim(values) == 2:
            return evaluated
        if np.shape(values) != (len(labels),):
            raise ModelError(f"{factor.expr} must give one value per row.")
        values = clean(values)
        learnt = coding.levels.get(factor.expr)
        categorical = metadata.kind.value == "categorical" or isinstance(values, pd.Categorical)
        if learnt is not None or (categorical and notes is not None):
            values = as_levels(values)
            if (values.codes < 0).any():
                raise ModelError(f"{factor.expr} is undefined in {at_rows(values.codes < 0, labels)}.")
            values = self._learn(factor.expr, values) if learnt is None else _match(factor.expr, values, learnt)
            metadata = (
                metadata if metadata.encoder else metadata.replace(kind=Factor.Kind.CATEGORICAL, spans_intercept=True)
            )
        else:
            values = as_numbers(values, factor.expr, labels)
        evaluated = evaluated.replace(values=FactorValues(pd.Series(values), metadata=metadata))
        self.factor_cache[factor.expr] = evaluated
        return evaluated

    def _learn(self, factor: str, values: pd.Categorical) -> pd.Categorical:
        coding, labels, text, notes = self.setting
        twins = twin_levels(values.categories)
        if factor in text:
            refuse_numbers_as_text(factor, values)
            if twins:
                raise ModelError(
                    f"{factor} has levels that differ only in case or spaces: {twins}. Make them the "
                    f"same, or write C({factor}) if they really differ."
                )
        elif twins and notes is not None:
            notes.add(f"{factor} has levels that differ only in case or spaces, and are kept apart: {twins}.")
        if len(values.categories) < 2 and notes is not None:
            notes.add(f"{factor} has only one level in the rows used, so its effect cannot be estimated.")
        values = coding.order_levels(factor, values)
        coding.levels[factor] = list(values.categories)
        sizes = {name: max(len(levels) - 1, 1) for name, levels in coding.levels.items()}
        widths = {str(term): math.prod(sizes.get(f.expr, 1) for f in term.factors) for term in terms(coding.text)}
        _check_width(widths, len(labels))
        return values


def _match(factor: str, values: pd.Categorical, levels: list[Any]) -> pd.Categorical:
    """New values, coded by the levels of the fit."""
    positions = [find_level(level, levels) for level in values.categories]
    if None in positions:
        unseen = [level for level, position in zip(values.categories, positions) if position is None]
        raise ModelError(
            f"{factor} has the level {listing(map(repr, unseen))}, which the fit did not see. It knows "
            f"{listing(map(repr, levels))}."
        )
    return pd.Categorical.from_codes(np.array(positions)[values.codes], levels)


def factor_columns(factor: str) -> list[str]:
    """The names that a factor's expression reads."""
    return [factor] if "(" not in factor else [name.text for name in names_in(factor) if name.role != "function"]
