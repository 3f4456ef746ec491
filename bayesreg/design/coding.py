"""Terms to a model matrix. Ordinary terms are multiplied out here, as formulaic would, and it codes all others."""

import functools
import itertools
import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, distinct_rows
from .columns import as_numbers
from .expressions import inside, names_in, parts, per_row, value_of
from .factors import Factors, Learning, check_width
from .formula import term_names, terms
from .via_formulaic import Encoder

_PLAIN_FUNCTIONS = frozenset({"I", "Q", "np", "abs", "log", "log2", "log10", "exp", "exp2", "exp10"})


class Coding:
    """How a right side turns columns into numbers. `learn` fixes its levels and transforms; `apply` reuses them."""

    def __init__(self, text: str, scope: Mapping[str, Any], ref: Any = None) -> None:
        self.text, self.scope = text, scope
        self._factors = Factors(text, ref)
        self._encoder: Encoder | None = None
        self.levels = self._factors.levels
        """Each factor's levels, by its expression, with the reference first."""
        self.chosen = self._factors.chosen
        """The factors whose reference the user set."""
        self.factors = _factors_by_term(text)
        """Each term's factors, by their expressions. The intercept has none."""
        self.terms: dict[str, list[str]] = {}
        """Each term's coefficients."""
        self.names: list[str] = []

    @property
    def transform_state(self) -> dict[str, dict[str, Any]]:
        """What each factor's transforms learnt, as plain lists and numbers: {factor: {call: {name: value}}}."""
        learnt = self._encoder.spec.transform_state if self._encoder else {}
        factors = dict.fromkeys(factor for factors in self.factors.values() for factor in factors)
        plain = {
            call: {k: np.asarray(list(v.values()) if isinstance(v, dict) else v).tolist() for k, v in state.items()}
            for call, state in learnt.items()
            if state
        }
        found = {factor: {call: state for call, state in plain.items() if call in factor} for factor in factors}
        return {factor: state for factor, state in found.items() if state}

    def learn(self, columns: Mapping[str, Any], labels: pd.Index, learning: Learning) -> tuple[Floats, Ints]:
        """The distinct rows of the model matrix, and which of them each data row has."""
        values = self._plain_values(columns, labels, learning)
        if not all(factor in values for factors in self.factors.values() for factor in factors):
            matrix = self._learn_matrix(values, columns, labels, learning, ordinary=False)
            first, pattern = distinct_rows(matrix.T, len(labels))
            return (matrix[first] if len(first) < len(labels) else matrix), pattern
        first, pattern = distinct_rows(values.values(), len(labels))
        if len(first) < len(labels):
            values, labels = {factor: v[first] for factor, v in values.items()}, labels[first]
        return self._learn_matrix(values, {}, labels, learning, self._has_every_margin()), pattern

    def apply(self, columns: Mapping[str, Any], labels: pd.Index) -> Floats:
        """The model matrix of new rows."""
        values = self._plain_values(columns, labels, None)
        if self._encoder is None:
            return self._products(values, labels)
        return self._encoder.matrix(values, self._used(columns), labels, None)

    def _learn_matrix(
        self, values: dict[str, Any], columns: Mapping[str, Any], labels: pd.Index, learning: Learning, ordinary: bool
    ) -> Floats:
        check_width({term: self._width(factors) for term, factors in self.factors.items()}, len(labels))
        if ordinary:
            self._name({term: self._names(factors) for term, factors in self.factors.items()})
            return self._products(values, labels)
        self._encoder = Encoder(self._factors, self.scope)
        matrix = self._encoder.matrix(values, self._used(columns), labels, learning)
        self._name(self._encoder.terms)
        in_order = dict.fromkeys(factor for factors in self.factors.values() for factor in factors)
        self.levels = {factor: self.levels[factor] for factor in in_order if factor in self.levels}
        check_width({term: len(names) for term, names in self.terms.items()})
        return matrix

    def _name(self, by_term: dict[str, list[str]]) -> None:
        self.terms, self.names = by_term, [name for names in by_term.values() for name in names]

    def _used(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        return {n.text: columns[n.text] for n in term_names(self.text) if n.text in columns and n.role != "function"}

    def _plain_values(self, columns: Mapping[str, Any], labels: pd.Index, learning: Learning | None) -> dict[str, Any]:
        """The checked values of the factors that give one number or level a row, and need no state."""
        found = {}
        for factor, expression, forced in _plain_forms(self.text):
            if expression is None:
                values = columns[factor]
            elif all(self._is_plain(name, role, columns) for name, role in names_in(expression)):
                values = value_of(expression, columns, self.scope, {})
                if np.ndim(values) > 1 or isinstance(values, Mapping):
                    continue
                values = per_row(values, factor, len(labels))
            else:
                continue
            found[factor] = self._factors.checked(factor, values, labels, learning, forced)
        return found

    def _is_plain(self, name: str, role: str, columns: Mapping[str, Any]) -> bool:
        if role != "function" and name in columns:
            return True
        if name not in self.scope:
            return name in _PLAIN_FUNCTIONS
        value = self.scope[name]
        return np.isscalar(value) or (isinstance(value, ModuleType) and value.__name__ in ("numpy", "pandas"))

    def _has_every_margin(self) -> bool:
        """Whether each term is there also without any one of its categorical factors. Then all lose a level."""
        present = {frozenset(factors) for factors in self.factors.values()}
        return all(term - {factor} in present for term in present for factor in term if factor in self.levels)

    def _width(self, factors: tuple[str, ...]) -> int:
        return math.prod(len(self.levels[factor]) - 1 for factor in factors if factor in self.levels)

    def _names(self, factors: tuple[str, ...]) -> list[str]:
        """The first factor's level changes fastest."""
        each = [[f"{f}[T.{level}]" for level in self.levels[f][1:]] if f in self.levels else [f] for f in factors]
        return [":".join(chosen[::-1]) or "Intercept" for chosen in itertools.product(*each[::-1])]

    def _products(self, values: Mapping[str, Any], labels: pd.Index) -> Floats:
        matrix, start = np.zeros((len(labels), len(self.names)), order="F"), 0
        for term, factors in self.factors.items():
            numbers = [values[factor] for factor in factors if factor not in self.levels]
            with np.errstate(over="ignore", invalid="ignore"):
                product = functools.reduce(np.multiply, numbers) if numbers else np.ones(len(labels))
            if len(numbers) > 1:
                as_numbers(product, term, labels)
            if categorical := [factor for factor in factors if factor in self.levels]:
                rows = np.flatnonzero(np.all([values[factor].codes > 0 for factor in categorical], axis=0))
                place = np.zeros(len(rows), np.int64)
                for factor in reversed(categorical):
                    place = place * (len(self.levels[factor]) - 1) + values[factor].codes[rows] - 1
                matrix[rows, start + place] = product[rows]
            else:
                matrix[:, start] = product
            start += len(self.terms[term])
        return matrix


@functools.lru_cache(maxsize=256)
def _factors_by_term(text: str) -> dict[str, tuple[str, ...]]:
    named = {str(term): tuple(factor.expr for factor in term.factors) for term in terms(text)}
    return dict(("Intercept", ()) if term == "1" else (term, factors) for term, factors in named.items())


@functools.lru_cache(maxsize=256)
def _plain_forms(text: str) -> list[tuple[str, str | None, bool]]:
    """Each factor with the expression to evaluate, or None for a column, and whether it is in a bare C()."""
    forms: list[tuple[str, str | None, bool]] = []
    for factor in dict.fromkeys(factor for term in terms(text) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            forms.append((factor.expr, None, False))
        elif factor.eval_method.value == "python":
            argument = inside(factor.expr, "C")
            if not argument or len(parts(argument, ",")) == 1:
                forms.append((factor.expr, argument or factor.expr, bool(argument)))
    return forms
