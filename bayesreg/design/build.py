"""A `Spec` to a `Design`, with one positional mask for the rows, made before any transform."""

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import ModelError, Notes, listing, unknown
from ..io.tables import as_frame
from .coding import Coding
from .columns import as_levels, as_numbers, at_rows, clean, is_text, twin_levels
from .expressions import evaluate, names_in
from .factors import Learning, factor_column
from .spec import Spec, select


@dataclass(frozen=True)
class Group:
    """Rows sorted into levels: the strata, or one random-effect term with a row of `matrix` for each data row."""

    name: str
    levels: list[Any]
    codes: Ints
    effects: list[str] = field(default_factory=list)
    matrix: Floats = field(default_factory=lambda: np.empty((0, 0)))
    new_levels: int = 0
    """In rows to predict, `levels` has the fit's own first, in their order, and then this many that it did not see."""

    @property
    def is_new(self) -> Bools:
        """The rows whose level the fit did not see."""
        return self.codes >= len(self.levels) - self.new_levels

    def take(self, index: Ints) -> Group:
        """Some of the rows, or repeats of them, with all the levels."""
        return replace(self, codes=self.codes[index], matrix=self.matrix[index] if self.effects else self.matrix)


@dataclass(frozen=True)
class Rows:
    """Rows to predict, coded as the fit's were. Their strata are always among the fit's."""

    labels: pd.Index
    columns: dict[str, Any]
    matrix: Floats
    offset: Floats
    strata: Group | None
    groups: list[Group]
    missing: Bools
    """The rows that lack a predictor. They are coded as some fitted row, and their results must be left missing."""


class Design:
    """The rows that a fit uses, as numbers. Every array has one entry per row used, unless it says otherwise."""

    def __init__(self, spec: Spec, notes: Notes) -> None:
        self.spec = spec
        self.left = spec.formula.left
        self._state: dict[str, Any] = {}
        given = {name: spec.data[name] for name in spec.data.columns}
        everything = {name: clean(values) for name, values in given.items()}
        keep, self.dropped = _usable_rows(spec, everything)
        self.positions: Ints = np.flatnonzero(keep)
        """Where the rows used are in `spec.data`."""
        self.size = len(self.positions)
        self.labels = spec.data.index if keep.all() else spec.data.index[keep]
        self.columns = (
            everything if keep.all() else {name: _kept(given[name], everything[name], keep) for name in given}
        )
        self.response = {role: clean(self.evaluate(text)) for role, text in self.left.parts.items()}
        self.weight, self.freq, self.se = (self._positive(role) for role in ("weight", "freq", "se"))
        self.require(self.freq == np.round(self.freq), f"The frequency {spec.freq} must be a whole number", self.freq)

        text = {name for name, values in given.items() if is_text(values)}
        learning = Learning(text, self._observations(), notes)
        self.coding = Coding(spec.formula.fixed, spec.scope, _checked_ref(spec.ref))
        self.patterns, self.pattern = self.coding.learn(self.columns, self.labels, learning)
        """The distinct rows of the model matrix, and which of them each row has."""
        self.names = self.coding.names
        self.offset = self._offset(self.columns, self.labels)
        self.strata = self._strata(self.columns, self.labels)
        self._group_codings = [Coding(term.effects, spec.scope, spec.ref) for term in spec.formula.groups]
        learnt = [coding.learn(self.columns, self.labels, learning) for coding in self._group_codings]
        self.groups = self._groups(self.columns, [patterns[pattern] for patterns, pattern in learnt])
        self._check_levels(text)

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
        new.size, new.positions, new.labels = len(index), self.positions[index], self.labels[index]
        new.weight, new.freq, new.se = self.weight[index], self.freq[index], self.se[index]
        new.pattern, new.offset = self.pattern[index], self.offset[index]
        new.response = {role: values[index] for role, values in self.response.items()}
        new.columns = {name: values[index] for name, values in self.columns.items()}
        new.strata, new.groups = self.strata and self.strata.take(index), [group.take(index) for group in self.groups]
        return new

    def evaluate(self, text: str) -> Any:
        return evaluate(text, self.columns, self.size, self.spec.scope, self._state)

    def numbers(self, role: str, finite: bool = True) -> Floats:
        """One part of the response, which must be numeric."""
        return as_numbers(self.response[role], self.left.parts[role], self.labels, finite)

    def require(self, holds: Bools, rule: str, values: Any = None, remedy: str = "") -> None:
        """Raise an error that names the rows which break a rule."""
        if not np.all(holds):
            raise ModelError(f"{rule}, but is not in {at_rows(~holds, self.labels, values)}. {remedy}".strip())

    def rows(self, new: Any = None, groups: bool = True) -> Rows:
        """Code new rows with the fit's levels and transforms. None gives the fitted rows.

        Without `groups`, the rows have no random terms, and need no column that only those read.
        """
        if new is None:
            return Rows(
                self.labels, self.columns, self.matrix, self.offset, self.strata, self.groups, np.zeros(self.size, bool)
            )
        frame = as_frame(new)
        formula = self.spec.formula if groups else replace(self.spec.formula, groups=())
        needed = [n.text for n in formula.right_names if n.text in self.columns and n.role != "function"]
        optional = [name for name in self.columns if name in frame.columns]
        given = {name: clean(values) for name, values in select(frame, needed + optional).items()}
        if not len(frame):
            raise ModelError("There are no rows to predict.")
        if self._depends_on_other_rows:
            raise ModelError(
                f"{listing(self._depends_on_other_rows)} depends on the other rows, so it would mean something else "
                "in new data. Use center() or scale(), which remember the fitted rows, or make it a column."
            )
        missing = np.any([np.zeros(len(frame), bool), *(pd.isna(given[name]) for name in needed)], axis=0)
        fitted_groups = self.groups if groups else []
        first = np.zeros(len(frame), np.int64)
        matrix, offset = self.patterns[self.pattern[first]], self.offset[first]
        strata, terms = self.strata and self.strata.take(first), [group.take(first) for group in fitted_groups]
        if missing.all():
            return Rows(frame.index, given, matrix, offset, strata, terms, missing)

        def filled(found: Group, fitted: Group, filler: Group) -> Group:
            found = _recoded(found, fitted)
            filler.codes[~missing] = found.codes
            if found.effects:
                filler.matrix[~missing] = found.matrix
            return replace(found, codes=filler.codes, matrix=filler.matrix)

        columns, labels = {name: values[~missing] for name, values in given.items()}, frame.index[~missing]
        matrix[~missing], offset[~missing] = self.coding.apply(columns, labels), self._offset(columns, labels)
        if groups:
            found = self._groups(columns, [coding.apply(columns, labels) for coding in self._group_codings])
            terms = list(map(filled, found, self.groups, terms, strict=True))
        if strata and self.strata and (found_strata := self._strata(columns, labels)):
            strata = filled(found_strata, self.strata, strata)
            if strata.new_levels:
                unseen, known = listing(strata.levels[-strata.new_levels :]), listing(self.strata.levels)
                raise ModelError(f"The fit has no stratum {unseen} of {strata.name}. It has {known}.")
        return Rows(frame.index, given, matrix, offset, strata, terms, missing)

    def exposure(self, rows: Rows, role: str) -> Floats:
        """The "trials", "weight" or "se" of rows whose responses are to be simulated. Ones if the fit has none."""
        text = self.left.parts.get(role) if role == "trials" else self.spec.roles.get(role)
        if text is None:
            return np.ones(len(rows.labels))
        text = text if role == "trials" else f"`{text}`"
        if absent := [n.text for n in names_in(text) if n.text in self.columns and n.text not in rows.columns]:
            raise ModelError(f"A new response depends on {listing(absent)}, which the new data do not have.")
        values = evaluate(text, rows.columns, len(rows.labels), self.spec.scope, self._state)
        values = np.where(rows.missing, 1.0, as_numbers(values, text, rows.labels, finite=False))
        values = as_numbers(values, text, rows.labels)
        if (bad := (values <= 0) | ((values != np.round(values)) & (role == "trials"))).any():
            raise ModelError(f"{text} is not a possible value of {role} in {at_rows(bad, rows.labels, values)}.")
        return values

    @functools.cached_property
    def _depends_on_other_rows(self) -> list[str]:
        """The columns and offsets, such as I(x - x.mean()), that change when a fitted row is coded on its own."""
        if all(name.role == "column" for name in self.spec.formula.right_names):
            return []
        names = np.array([*self.names, *(name for group in self.groups for name in group.effects), "The offset"])
        changed = np.zeros(len(names), bool)
        for i in {0, self.size // 2, self.size - 1}:
            columns, labels = {name: values[i : i + 1] for name, values in self.columns.items()}, self.labels[i : i + 1]
            fitted = np.hstack([self.patterns[self.pattern[i]], *(g.matrix[i] for g in self.groups), self.offset[i]])
            try:
                alone = [coding.apply(columns, labels)[0] for coding in (self.coding, *self._group_codings)]
                changed |= ~np.isclose(np.hstack([*alone, self._offset(columns, labels)]), fitted, 1e-9, 1e-12)
            except ModelError:
                return ["A term of the formula"]
        return names[changed].tolist()

    def _observations(self) -> float:
        trials = self.response.get("trials")
        return float(self.freq @ trials if isinstance(trials, np.ndarray) else self.freq.sum())

    def _positive(self, role: str) -> Floats:
        column = self.spec.roles.get(role)
        if column is None:
            return np.ones(self.size)
        values = as_numbers(self.columns[column], column, self.labels)
        self.require(values > 0, f"{column} ({role}=) must be positive", values)
        return values

    def _offset(self, columns: Mapping[str, Any], labels: pd.Index) -> Floats:
        total = np.zeros(len(labels))
        for text in self.spec.formula.offsets:
            values = evaluate(text, columns, len(labels), self.spec.scope, self._state)
            total += as_numbers(values, f"offset({text})", labels)
        return total

    def _strata(self, columns: Mapping[str, Any], labels: pd.Index) -> Group | None:
        texts = self.spec.formula.strata
        values = [evaluate(text, columns, len(labels), self.spec.scope, self._state) for text in texts]
        return Group(", ".join(texts), *_combinations(values, texts)) if texts else None

    def _groups(self, columns: Mapping[str, Any], matrices: list[Floats]) -> list[Group]:
        return [
            Group(
                ":".join(term.columns),
                *_combinations([columns[c] for c in term.columns], term.columns),
                effects=coding.names,
                matrix=matrix,
            )
            for term, coding, matrix in zip(self.spec.formula.groups, self._group_codings, matrices)
        ]

    def _check_levels(self, text: set[str]) -> None:
        formula = self.spec.formula
        for name in text & {*formula.strata, *self.spec.extra, *(c for term in formula.groups for c in term.columns)}:
            if isinstance(self.columns[name], pd.Categorical) and (twins := twin_levels(self.columns[name].categories)):
                raise ModelError(
                    f"{name} has levels that differ only in case or spaces: {twins}. Make them the same, "
                    "or give the column the 'category' dtype if they really differ."
                )
        if isinstance(self.spec.ref, Mapping):
            chosen = [factor for coding in (self.coding, *self._group_codings) for factor in coding.levels]
            factors = {factor_column(factor) or factor for factor in chosen}
            for name in self.spec.ref:
                if name not in factors and name not in chosen:
                    if name in self.columns:
                        raise ModelError(f"ref= names {name}, which is not a plain factor here. Write C({name}).")
                    raise unknown("factor in ref=:", name, factors)


def _recoded(group: Group, fitted: Group) -> Group:
    """The group of new rows, with the fit's levels first."""
    places = {_key(level): j for j, level in enumerate(fitted.levels)}
    new = [level for level in group.levels if _key(level) not in places]
    places |= {_key(level): j for j, level in enumerate(new, len(fitted.levels))}
    codes = np.array([places[_key(level)] for level in group.levels])[group.codes]
    return replace(group, levels=[*fitted.levels, *new], codes=codes, new_levels=len(new))


def _key(level: Any) -> str:
    if isinstance(level, tuple):
        return repr([_key(part) for part in level])
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _kept(given: pd.Series, cleaned: Any, keep: Bools) -> Any:
    """Without its missing values, a nullable column is Boolean or exactly whole again."""
    was_widened = isinstance(cleaned, np.ndarray) and given.dtype.kind != "f" and given.dtype != cleaned.dtype
    return clean(given[keep]) if was_widened and given.hasnans else cleaned[keep]


def _checked_ref(ref: Any) -> Any:
    if ref is None or isinstance(ref, Mapping) or (isinstance(ref, str) and ref in ("first", "last")):
        return ref
    raise ModelError(f"ref= takes 'first', 'last' or {{column: level}}, not {ref!r}.")


def _usable_rows(spec: Spec, columns: dict[str, Any]) -> tuple[Bools, dict[str, int]]:
    """The mask of rows to use, and how many were dropped for each reason. A row counts under its first reason."""
    left, size = spec.formula.left, len(spec.data)
    keep, dropped = np.ones(size, bool), {}

    def drop(rows: Bools, reason: str) -> None:
        if count := int(np.count_nonzero(rows & keep)):
            dropped[reason] = count
            keep[rows] = False

    bounds = {name.text for name in spec.formula.left_names} if left.kind == "interval" else set()
    bounds -= {name.text for name in spec.formula.right_names}
    for name, values in columns.items():
        if name not in bounds:
            drop(np.asarray(pd.isna(values)), f"Missing {name}")
    if bounds:
        drop(np.all([pd.isna(columns[name]) for name in bounds if name in columns], axis=0), "Missing both bounds")
    for role in ("weight", "freq"):
        if role in spec.roles:
            drop(np.asarray(columns[spec.roles[role]] == 0), f"Zero {spec.roles[role]}")
    if left.kind == "ratio" and any(name.text in columns for name in names_in(left.parts["trials"])):
        events, trials = (
            np.asarray(evaluate(text, columns, size, spec.scope, {}) == 0) for text in left.parts.values()
        )
        drop(events & trials, "Zero trials")
    if not keep.any():
        reasons = listing(f"{reason.lower()[0]}{reason[1:]} ({count:,})" for reason, count in dropped.items())
        raise ModelError(f"No row can be used: {reasons}." if dropped else "The data have no rows.")
    return keep, dropped


def _combinations(columns: Sequence[Any], names: Sequence[str]) -> tuple[list[Any], Ints]:
    """The sorted combinations of levels that occur, as tuples if there are several columns, and each row's."""
    factors = [as_levels(values) for values in columns]
    for name, factor in zip(names, factors):
        if (factor.codes < 0).any():
            raise ModelError(f"{name} is undefined in some rows.")
    if len(factors) == 1:
        return list(factors[0].categories), factors[0].codes.astype(np.int64)
    found, codes = np.unique(np.column_stack([factor.codes for factor in factors]), axis=0, return_inverse=True)
    return [tuple(f.categories[k] for f, k in zip(factors, row)) for row in found], codes.ravel().astype(np.int64)
