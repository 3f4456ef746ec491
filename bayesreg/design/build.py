"""A `Design`: the record of how rows are coded, and the fitted rows coded by it."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.coding import Coding
from bayesreg.design.columns import Clean, as_numbers, at_rows, clean, is_text
from bayesreg.design.encoding import Column, Encoding, Group, Rows, combinations
from bayesreg.design.expressions import Context, States, names_in
from bayesreg.design.factors import Values
from bayesreg.design.other_rows import reads_other_rows
from bayesreg.design.review import review_levels, review_text
from bayesreg.design.spec import Spec
from bayesreg.design.usable import read_columns, refuse_dropped_values, usable_rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.runtime.arrays import Bools, Floats, Ints


class Design:
    """The rows that a fit uses, as numbers. Every array has one entry per row used, unless it says otherwise."""

    def __init__(self, spec: Spec, notes: Notes) -> None:
        self.spec = spec
        self.left = spec.formula.left
        self._select_rows()
        self.weight, self.freq, self.se = (self._positive(role) for role in ("weight", "freq", "se"))
        if spec.freq:
            whole = self.freq == np.round(self.freq)
            self.require(whole, f"The frequency {spec.freq} must be a whole number", self.freq)
        context = self._context
        if spec.encoding:
            self._record, values = spec.encoding, spec.encoding.coding.values(context)
            codes: list[Ints | None] = [None] * len(spec.formula.groups)
        else:
            review_text(spec, self.columns, [name for name, given in spec.data.items() if is_text(given)])
            self._record, values, found = learn(spec, context)
            codes = list(found)
        self.coding = self._record.coding
        self.names = self.coding.names
        self.response = {role: clean(self.evaluate(text), blanks=True) for role, text in self.left.parts.items()}
        if not spec.encoding:
            self._review(notes)
        self.patterns, self.pattern = self.coding.patterns(values, self.labels)
        """The distinct rows of the model matrix, and which of them each row has."""
        self.offset = self._record.offset(context)
        self.strata: Group | None = self._record.strata(context)
        self.groups = [self._record.group(number, context, known) for number, known in enumerate(codes)]

    @classmethod
    def without_rows(cls, spec: Spec) -> Design:
        """It codes new rows by the spec's record, and has no fitted ones."""
        design, record = object.__new__(cls), spec.encoding
        assert record is not None
        design.spec, design.left, design._record, design.coding = spec, spec.formula.left, record, record.coding
        empty = record.no_rows(len(spec.formula.groups))
        design.names, design.size, design.strata, design.groups = record.coding.names, 0, empty.strata, empty.groups
        design.columns = {name: np.zeros(0) for name in record.columns}
        design.patterns, design.pattern, design.offset = np.zeros((1, len(design.names))), np.zeros(1, int), np.zeros(1)
        return design

    @functools.cached_property
    def encoding(self) -> Encoding:
        """The complete record, which codes new rows without the fitted ones."""
        if self.spec.encoding:
            return self.spec.encoding
        return replace(self._record, reads_other_rows=reading_other_rows(self._record, self._context))

    @functools.cached_property
    def matrix(self) -> Floats:
        """The model matrix, with a column for each of `names`."""
        return self.patterns if len(self.patterns) == self.size else self.patterns[self.pattern]

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        """The rows used, as they were given."""
        return self.spec.data.take(self.positions)

    def take(self, index: Ints) -> Design:
        """Some of the rows, or repeats of them. Transforms keep their centres and scales, and groups their levels."""
        new = copy.copy(self)
        for cached in ("matrix", "frame"):
            vars(new).pop(cached, None)
        new.encoding = self.encoding
        new.size, new.positions, new.labels = len(index), self.positions[index], self.labels[index]
        new.weight, new.freq, new.se = self.weight[index], self.freq[index], self.se[index]
        new.pattern, new.offset = self.pattern[index], self.offset[index]
        new.response = {role: values[index] for role, values in self.response.items()}
        new.columns = {name: values[index] for name, values in self.columns.items()}
        new.strata = self.strata.take(index) if self.strata else None
        new.groups = [group.take(index) for group in self.groups]
        return new

    def evaluate(self, text: str, rows: Rows | None = None) -> Any:
        """An expression's value in the fitted rows, or in new ones."""
        context = self._context if rows is None else Context(rows.columns, rows.labels, self.spec.scope)
        return context.evaluate(text, self._record.state)

    def numbers(self, role: str, finite: bool = True) -> Floats:
        """One part of the response, which must be numeric."""
        return as_numbers(self.response[role], self.left.parts[role], self.labels, finite)

    def require(self, holds: Bools, rule: str, values: Any = None, remedy: str = "") -> None:
        """Raise an error that names the rows which break a rule."""
        if not np.all(holds):
            raise ModelError(f"{rule}, but is not in {at_rows(~holds, self.labels, values)}. {remedy}".strip())

    def rows(self, new: Any = None, groups: bool = True) -> Rows:
        """Code new rows with the fit's levels and transforms. None gives the fitted rows.

        Without `groups`, new rows have no random terms, and need no column that only those read. A row that lacks a
        predictor is coded as the first fitted row, which every link and family can take.
        """
        if new is None:
            complete = np.zeros(self.size, bool)
            return Rows(self.labels, self.columns, self.matrix, self.offset, self.strata, self.groups, complete)
        rows = self.encoding.rows(new, groups)
        rows.matrix[rows.missing], rows.offset[rows.missing] = self.patterns[self.pattern[0]], self.offset[0]
        return rows

    def exposure(self, rows: Rows, role: str) -> Floats:
        """The "trials", "weight" or "se" of rows whose responses are to be simulated. Ones if the fit has none."""
        text = self.left.parts.get(role) if role == "trials" else self.spec.roles.get(role)
        if text is None:
            return np.ones(len(rows.labels))
        text = text if role == "trials" else f"`{text}`"
        if absent := [n.text for n in names_in(text) if n.text in self.columns and n.text not in rows.columns]:
            raise ModelError(f"A new response depends on {listing(absent)}, which the new data do not have.")
        values = np.where(rows.missing, 1.0, as_numbers(self.evaluate(text, rows), text, rows.labels, finite=False))
        possible = np.isfinite(values) & (values > 0)
        if role == "trials":
            possible &= values == np.round(values)
        if not possible.all():
            raise ModelError(f"{text} is not a possible value of {role} in {at_rows(~possible, rows.labels, values)}.")
        return values

    @property
    def _context(self) -> Context:
        return Context(self.columns, self.labels, self.spec.scope, self.freq if self.spec.freq else None)

    def _select_rows(self) -> None:
        spec, data = self.spec, self.spec.data
        if spec.encoding:
            everything = {name: spec.encoding.columns[name].read(values) for name, values in data.items()}
        else:
            everything = read_columns(spec)
        keep, dropped = usable_rows(spec, everything)
        if not spec.encoding:
            refuse_dropped_values(spec, everything, dropped)
        self.dropped = dict(spec.origin.dropped) | dropped if spec.origin else dropped
        """How many of the rows read were dropped for each reason."""
        self.positions: Ints = np.flatnonzero(keep)
        """Where the rows used are in `spec.data`."""
        self.size = len(self.positions)
        self.labels = data.index[keep] if dropped else data.index
        self.columns = {n: kept(data[n], values, keep) for n, values in everything.items()} if dropped else everything

    def _review(self, notes: Notes) -> None:
        trials = self.response.get("trials")
        observations = float(self.freq @ trials if isinstance(trials, np.ndarray) else self.freq.sum())
        review_levels(self.spec, self._record, observations, notes)
        if self.spec.freq and (self.freq > 1).any() and (dependent := self.encoding.reads_other_rows):
            raise ModelError(
                f"{listing(dependent)} depends on the other rows, and would count each once whatever its "
                f"{self.spec.freq}. Use center() or scale(), which count frequencies, or make it a column."
            )

    def _positive(self, role: str) -> Floats:
        column = self.spec.roles.get(role)
        if column is None:
            return np.ones(self.size)
        values = as_numbers(self.columns[column], column, self.labels)
        self.require(values > 0, f"{column} ({role}=) must be positive", values)
        return values


def learn(spec: Spec, context: Context) -> tuple[Encoding, dict[str, Values], list[Ints]]:
    """The record that the rows used define, with their values of the fixed factors and their codes in each group."""
    formula, ref, state = spec.formula, spec.ref, States()
    if not (ref is None or isinstance(ref, Mapping) or (isinstance(ref, str) and ref in ("first", "last"))):
        raise ModelError(f"ref= takes 'first', 'last' or {{column: level}}, not {ref!r}.")
    columns = {name: Column.of(given, context.columns[name]) for name, given in spec.data.items()}
    coding, values = Coding.learn(formula.fixed, context, ref)
    effects = [Coding.learn(term.effects, context, ref)[0] for term in formula.groups]
    groups = [combinations(term.columns, [context.columns[n] for n in term.columns]) for term in formula.groups]
    strata = [context.evaluate(text, state) for text in formula.strata]
    strata_levels = combinations(formula.strata, strata)[0] if strata else []
    record = Encoding(formula, spec.scope, columns, coding, effects, [own for own, _ in groups], strata_levels, state)
    return record, values, [codes for _, codes in groups]


def reading_other_rows(record: Encoding, context: Context) -> list[str]:
    """The expressions of the right side that new rows cannot be given."""
    factors = {name: f for coding in (record.coding, *record.effects) for name, f in coding.recorded.items()}
    return [
        text
        for text in record.formula.right_expressions
        if reads_other_rows(text, context, factors[text].state if text in factors else record.state)
    ]


def kept(given: pd.Series, cleaned: Clean, keep: Bools) -> Clean:
    """Without its missing values, a nullable column is Boolean or exactly whole again."""
    was_widened = isinstance(cleaned, np.ndarray) and given.dtype.kind != "f" and given.hasnans
    return clean(given[keep]) if was_widened else cleaned[keep]
