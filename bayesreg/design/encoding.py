"""The record made at the fit. All new rows pass through it, and it needs no fitted row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.design.coding import Coding
from bayesreg.design.columns import BLANK, Clean, Level, as_levels, as_numbers, clean, is_text
from bayesreg.design.expressions import Context, Scope, States
from bayesreg.design.formula import Formula
from bayesreg.design.levels import match_levels
from bayesreg.errors import ModelError, listing
from bayesreg.io.tables import as_frame, select
from bayesreg.runtime.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Group:
    """Rows sorted into levels: the strata, or one random-effect term with a row of `matrix` for each data row."""

    name: str
    levels: list[Level]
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
    columns: dict[str, Clean]
    matrix: Floats
    offset: Floats
    strata: Group | None
    groups: list[Group]
    missing: Bools
    """The rows that lack a predictor. Their coding only holds their place, and their results must be left missing."""


class Column(NamedTuple):
    """The type that a column had at the fit."""

    kind: Literal["number", "boolean", "text", "category", "date", "duration", "other"]
    levels: pd.Index | None = None
    ordered: bool = False
    zone: str | None = None
    undecodable: str = "backslashreplace"
    """How bytes that are not UTF-8 become text, as `bytes.decode` names it."""

    @classmethod
    def of(cls, given: pd.Series, values: Clean) -> Column:
        if isinstance(values, pd.Categorical):
            return cls("text" if is_text(given) else "category", values.categories, bool(values.ordered))
        if isinstance(values, np.ndarray):
            return cls("boolean" if values.dtype == bool else "number")
        if isinstance(values, pd.arrays.DatetimeArray):
            return cls("date", zone=values.tz and str(values.tz))
        return cls("duration" if isinstance(values, pd.arrays.TimedeltaArray) else "other")

    def read(self, given: pd.Series) -> Clean:
        """Clean values, in which a blank is a level only if it was one at the fit."""
        return clean(given, self.levels is not None and BLANK in self.levels, self.undecodable)

    def conform(self, name: str, values: Clean) -> Clean:
        """Clean values with none missing, in the type of the fit, so that an expression means what it meant then."""
        if self.levels is not None:
            return self._as_fitted_levels(name, as_levels(values), self.levels)
        if self.kind in ("date", "duration"):
            return self._as_times(name, values)
        if self.kind == "other":
            return values
        numbers = as_numbers(values, name, pd.RangeIndex(len(values)), finite=False)
        if self.kind == "number":
            return values if isinstance(values, np.ndarray) and values.dtype != bool else numbers
        if not np.isin(numbers, (0, 1)).all():
            raise ModelError(f"{name} is True or False in the fit, so it must be in the new data too.")
        return numbers.astype(bool)

    def _as_fitted_levels(self, name: str, values: pd.Categorical, levels: pd.Index) -> pd.Categorical:
        places = match_levels(name, values.categories.tolist(), levels.tolist())
        unseen = values.categories[places < 0]
        if len(unseen):
            if self.kind == "category":
                raise ModelError(
                    f"{name} has the level {listing(map(repr, unseen.tolist()))}, which the fit did not see. It knows "
                    f"{listing(map(repr, levels.tolist()))}."
                )
            places[places < 0] = len(levels) + np.arange(len(unseen))
            levels = levels.append(unseen)
        return pd.Categorical.from_codes(places[values.codes], levels, self.ordered)

    def _as_times(self, name: str, values: Clean) -> Clean:
        try:
            if isinstance(values, np.ndarray):
                raise ValueError("a number has no unit")
            given = np.asarray(values, object) if isinstance(values, pd.Categorical) else values
            if self.kind == "duration":
                return pd.to_timedelta(given).array
            dates = pd.DatetimeIndex(pd.to_datetime(given, format="ISO8601"))
            if dates.tz is not None and self.zone is None:
                raise ValueError("the fit's dates have no time zone")
            return (dates.tz_localize(self.zone) if dates.tz is None else dates.tz_convert(self.zone)).array
        except (ValueError, TypeError) as error:
            reason = str(error).splitlines()[0].split(". ")[0]
            raise ModelError(f"{name} holds {self.kind}s in the fit, so it must in the new data: {reason}.") from None


@dataclass(frozen=True)
class Encoding:
    """All that the fitted rows taught about coding rows."""

    formula: Formula
    scope: Scope
    columns: dict[str, Column]
    coding: Coding
    effects: list[Coding]
    """For each random term, the coding of its effects."""
    group_levels: list[list[Level]]
    strata_levels: list[Level]
    state: States
    """What the transforms of the response, the offsets and the strata learnt."""
    reads_other_rows: list[str] = field(default_factory=list)
    """The expressions, such as I(x - x.mean()), whose value in one row depends on the others."""

    def to_plain(self) -> dict[str, Any]:
        return {
            "columns": {name: column._asdict() for name, column in self.columns.items()},
            "coding": self.coding.to_plain(),
            "effects": [coding.to_plain() for coding in self.effects],
            "group_levels": self.group_levels,
            "strata_levels": self.strata_levels,
            "state": self.state,
            "reads_other_rows": self.reads_other_rows,
        }

    @classmethod
    def from_plain(cls, formula: Formula, scope: Scope, plain: Mapping[str, Any]) -> Encoding:
        effects = zip(formula.groups, plain["effects"], strict=True)
        records = {
            "columns": {name: Column(**column) for name, column in plain["columns"].items()},
            "coding": Coding.from_plain(formula.fixed, plain["coding"]),
            "effects": [Coding.from_plain(term.effects, coding) for term, coding in effects],
        }
        return cls(formula, scope, **{**plain, **records})

    def rows(self, new: Any, groups: bool = True) -> Rows:
        """Code new rows. One that lacks a predictor has zeros in the matrices, and the first stratum and groups.

        Without `groups`, the rows have no random terms, and need no column that only those read.
        """
        frame = as_frame(new)
        formula = self.formula if groups else replace(self.formula, groups=())
        needed = [n.text for n in formula.right_names if n.text in self.columns and n.role != "function"]
        given = select(frame, needed + [name for name in self.columns if name in frame.columns])
        if not len(frame):
            raise ModelError("There are no rows to predict.")
        if dependent := [text for text in formula.right_expressions if text in self.reads_other_rows]:
            raise ModelError(
                f"{listing(dependent)} depends on the other rows, so it would mean something else in new data. Use "
                "center() or scale(), which remember the fitted rows, or write the number itself, or make it a column."
            )
        columns = {name: self.columns[name].read(values) for name, values in given.items()}
        missing = np.any([np.zeros(len(frame), bool), *(pd.isna(columns[name]) for name in needed)], axis=0)
        if missing.all():
            return _spread(self.no_rows(len(formula.groups)), frame.index, columns, missing)
        complete = {n: self.columns[n].read(given[n][~missing]) for n in needed} if missing.any() else columns
        for name in formula.computed_from.intersection(needed):
            complete[name] = self.columns[name].conform(name, complete[name])
        rows = self._coded(Context(complete, frame.index[~missing], self.scope), len(formula.groups))
        return _spread(rows, frame.index, columns, missing) if missing.any() else rows

    def offset(self, context: Context) -> Floats:
        total = np.zeros(len(context.labels))
        for text in self.formula.offsets:
            total += as_numbers(context.evaluate(text, self.state), f"offset({text})", context.labels)
        return total

    def strata(self, context: Context) -> Group | None:
        if not (texts := self.formula.strata):
            return None
        values = [context.evaluate(text, self.state) for text in texts]
        strata = _sorted_into(", ".join(texts), texts, values, self.strata_levels)
        if strata.new_levels:
            unseen, known = listing(strata.levels[-strata.new_levels :]), listing(self.strata_levels)
            raise ModelError(f"The fit has no stratum {unseen} of {strata.name}. It has {known}.")
        return strata

    def group(self, number: int, context: Context, codes: Ints | None = None) -> Group:
        """One random term in these rows. Their `codes` among the fit's levels are found unless they are given."""
        names, coding, levels = self.formula.groups[number].columns, self.effects[number], self.group_levels[number]
        if codes is None:
            group = _sorted_into(":".join(names), names, [context.columns[name] for name in names], levels)
        else:
            group = Group(":".join(names), levels, codes)
        return replace(group, effects=coding.names, matrix=coding.matrix(coding.values(context), context.labels))

    def _coded(self, context: Context, groups: int) -> Rows:
        labels, terms = context.labels, [self.group(number, context) for number in range(groups)]
        matrix, offset = self.coding.matrix(self.coding.values(context), labels), self.offset(context)
        complete = np.zeros(len(labels), bool)
        return Rows(labels, dict(context.columns), matrix, offset, self.strata(context), terms, complete)

    def no_rows(self, groups: int) -> Rows:
        codes, texts = np.zeros(0, np.int64), self.formula.strata
        strata = Group(", ".join(texts), self.strata_levels, codes) if texts else None
        terms = [
            Group(":".join(term.columns), levels, codes, coding.names, np.zeros((0, len(coding.names))))
            for term, levels, coding in zip(self.formula.groups[:groups], self.group_levels, self.effects)
        ]
        matrix = np.zeros((0, len(self.coding.names)))
        return Rows(pd.RangeIndex(0), {}, matrix, np.zeros(0), strata, terms, np.zeros(0, bool))


def _spread(complete: Rows, labels: pd.Index, columns: dict[str, Clean], missing: Bools) -> Rows:
    """The complete rows in their places, with zeros between them."""

    def padded(values: np.ndarray) -> np.ndarray:
        everywhere = np.zeros((len(missing), *values.shape[1:]), values.dtype)
        everywhere[~missing] = values
        return everywhere

    strata = complete.strata and replace(complete.strata, codes=padded(complete.strata.codes))
    groups = [replace(group, codes=padded(group.codes), matrix=padded(group.matrix)) for group in complete.groups]
    return Rows(labels, columns, padded(complete.matrix), padded(complete.offset), strata, groups, missing)


def combinations(names: Sequence[str], columns: Sequence[Clean]) -> tuple[list[Level], Ints]:
    """The sorted combinations of levels that occur, as tuples if there are several columns, and each row's."""
    factors = [as_levels(values) for values in columns]
    for name, factor in zip(names, factors):
        if (factor.codes < 0).any():
            raise ModelError(f"{name} is undefined in some rows.")
    levels = [factor.categories.tolist() for factor in factors]
    if len(factors) == 1:
        return levels[0], factors[0].codes.astype(np.int64)
    found, codes = np.unique(np.column_stack([factor.codes for factor in factors]), axis=0, return_inverse=True)
    return [tuple(own[k] for own, k in zip(levels, row)) for row in found], codes.ravel().astype(np.int64)


def _sorted_into(name: str, names: Sequence[str], columns: Sequence[Clean], known: list[Level]) -> Group:
    """Rows sorted into the fit's levels, and after those into any that it did not see."""
    found, codes = combinations(names, columns)
    if len(names) == 1:
        found = _respelt(name, found, known)
    else:
        found = list(zip(*map(_respelt, names, zip(*found), zip(*known), strict=True)))
    places = {level: j for j, level in enumerate(dict.fromkeys([*known, *found]))}
    codes = np.array([places[level] for level in found], np.int64)[codes]
    return Group(name, list(places), codes, new_levels=len(places) - len(known))


def _respelt(name: str, given: Sequence[Level], known: Sequence[Level]) -> list[Level]:
    """The values, with those that the fit saw written as it has them."""
    known = list(dict.fromkeys(known))
    return [value if j < 0 else known[j] for value, j in zip(given, match_levels(name, given, known))]
