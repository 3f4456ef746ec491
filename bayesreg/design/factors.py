"""The values of a formula's factors, checked: numbers that are finite, and levels that mean what they seem to."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import limits
from ..errors import ModelError, Notes, listing, unknown
from .columns import as_levels, as_numbers, at_rows, clean, find_level, refuse_disguised_text, twin_levels
from .expressions import inside, names_in, parts, plain_name
from .formula import terms

_MISSING_WORDS = frozenset({"nan", "NaN", "NA", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null"})
_ID_LEVELS, _ID_ROWS = 30, 10
"""A factor looks like an ID with at least this many levels, and at most this many observations a level."""


class Learning(NamedTuple):
    """What is needed only for the rows that are fitted."""

    text: Collection[str]
    """The columns that were given as text."""
    observations: float
    notes: Notes


@dataclass
class Factors:
    """The factors of the right side `text`. Their levels are fixed by the first rows that they see."""

    text: str
    ref: Any = None
    levels: dict[str, list[Any]] = field(default_factory=dict)
    chosen: set[str] = field(default_factory=set)

    def checked(self, factor: str, values: Any, labels: pd.Index, learning: Learning | None, forced: bool) -> Any:
        """A factor's values as numbers, or as levels with the reference first. `forced` means that C() was used."""
        values, known = clean(values), self.levels.get(factor)
        if known is None and not (learning and (forced or isinstance(values, pd.Categorical))):
            return as_numbers(values, factor, labels)
        values = as_levels(values)
        if (values.codes < 0).any():
            raise ModelError(f"{factor} is undefined in {at_rows(values.codes < 0, labels)}.")
        if known is not None:
            return _match(factor, values, known, labels)
        assert learning is not None
        if factor in learning.text:
            refuse_disguised_text(factor, values)
        self._check_width(factor, len(values.categories))
        _review_levels(factor, values.categories.tolist(), learning)
        values = self._reference_first(factor, values)
        self.levels[factor] = values.categories.tolist()
        return values

    def _check_width(self, factor: str, count: int) -> None:
        counts = {name: len(levels) for name, levels in self.levels.items()} | {factor: count}
        check_width(
            {str(term): math.prod(max(counts.get(f.expr, 2) - 1, 1) for f in term.factors) for term in terms(self.text)}
        )

    def _reference_first(self, factor: str, values: pd.Categorical) -> pd.Categorical:
        named = isinstance(self.ref, Mapping)
        wanted = self.ref.get(factor, self.ref.get(factor_column(factor))) if named else self.ref
        if len(parts(inside(factor, "C") or "", ",")) > 1:
            if named and wanted is not None:
                raise ModelError(f"{factor} has its own contrasts or levels, so ref= cannot set its reference.")
            self.chosen.add(factor)
            return values
        if wanted is None:
            return values
        levels = values.categories.tolist()
        position = find_level(wanted, levels) if named else None
        if position is None:
            if wanted not in ("first", "last"):
                raise unknown(f"reference level for {factor}:", wanted, levels)
            position = 0 if wanted == "first" else len(levels) - 1
        self.chosen.add(factor)
        return values.reorder_categories([levels.pop(position), *levels]) if position else values


def _review_levels(factor: str, levels: list[Any], learning: Learning) -> None:
    notes = learning.notes
    if twins := twin_levels(levels):
        if factor in learning.text:
            raise ModelError(
                f"{factor} has levels that differ only in case or spaces: {twins}. Make them the same, or write "
                f"C({factor}) if they really differ."
            )
        notes.add(f"{factor} has levels that differ only in case or spaces, and are kept apart: {twins}.")
    if factor in learning.text and (words := [repr(level) for level in levels if level in _MISSING_WORDS]):
        notes.add(
            f"{factor} has the text {listing(words)}, which is used as a level. If it means missing, set it to "
            f"missing. If not, write C({factor})."
        )
    if len(levels) < 2:
        notes.add(f"{factor} has only one level in the rows used, so its effect cannot be estimated.")
    if len(levels) >= _ID_LEVELS and learning.observations <= _ID_ROWS * len(levels):
        notes.add(
            f"{factor} has {len(levels):,} levels for {learning.observations:,.0f} observations, and each level gets "
            f"a coefficient of its own. If it is an ID, write (1 | {factor_column(factor) or 'id'})."
        )


def _match(factor: str, values: pd.Categorical, levels: list[Any], labels: pd.Index) -> pd.Categorical:
    """New values, coded by the levels of the fit."""
    places = {level: j for j, level in enumerate(levels)} | {str(level): j for j, level in enumerate(levels)}
    positions = np.array([places.get(level, places.get(str(level), -1)) for level in values.categories])
    codes = positions[values.codes]
    if (codes < 0).any():
        raise ModelError(
            f"{factor} has the level {listing(map(repr, values.categories[positions < 0].tolist()))} in "
            f"{at_rows(codes < 0, labels)}, which the fit did not see. It knows {listing(map(repr, levels))}."
        )
    return pd.Categorical.from_codes(codes, levels)


def check_width(widths: Mapping[str, int], rows: int = 0) -> None:
    """Refuse a model matrix, given the columns of each term, that is past a limit."""
    total = sum(widths.values())
    if total > limits.COEFFICIENTS:
        widest = max(widths, key=widths.__getitem__)
        column = (factor_column(widest) or "id").replace("`", "")
        remedy = f" {widest} alone has {widths[widest]:,}. If it is an ID, write (1 | {column})."
        raise ModelError(
            f"The formula gives at least {total:,} coefficients, and the limit is {limits.COEFFICIENTS:,}."
            + remedy * (widths[widest] > 1)
        )
    limits.require_memory(
        rows * total,
        f"A model matrix of {rows:,} rows by {total:,} columns",
        "Use fewer terms, or a random effect (1 | g) for a factor with many levels.",
    )


def factor_column(factor: str) -> str | None:
    """The column behind the factor `g` or `C(g)`. None for any other expression."""
    return plain_name(inside(factor, "C") or "") or (None if "(" in factor else factor)


def factor_columns(factor: str) -> list[str]:
    """The names that a factor's expression reads."""
    return [factor] if "(" not in factor else [name.text for name in names_in(factor) if name.role != "function"]
