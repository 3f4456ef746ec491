"""Doubts about the columns and levels of a new fit. A saved fit is not reviewed again."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import (
    DATE,
    Columns,
    Level,
    not_numbers,
    refuse_rounded_ids,
    twin_levels,
)
from bayesreg.design.encoding import Encoding
from bayesreg.design.factors import factor_column
from bayesreg.design.formula import sources
from bayesreg.design.spec import Spec
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.runtime import limits

_MISSING_WORDS = frozenset({"nan", "NaN", "NA", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null"})
_NUMBER = re.compile(r"[\s<>=$\u20ac\u00a3(+\-\u2212]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[\s%$\u20ac\u00a3)]*")
_OPEN_BAND = re.compile(r"\s*[<>\u2264\u2265].*")
_BAND = re.compile(r"\s*\d[\d.,]*\s*(\+|(-|\u2013|to)\s*\d|or\s).*")
_SINGLE_COUNTS = 12
"""The most whole numbers that are levels beside a band, as 0, 1 and 2 are beside 3+. More of them are a measurement."""
_ID_LEVELS, _ID_ROWS = 30, 10
"""A factor looks like an ID with at least this many levels, and at most this many observations a level."""


def review_text(spec: Spec, columns: Columns, text: Collection[str]) -> None:
    """Refuse `text` columns that have gone wrong, before they are made into factors or groups."""
    formula = spec.formula
    factors = [s.expr for right in formula.right_sides for s in sources(right) if s.is_column]
    groups = [*formula.strata, *spec.extra, *(name for term in formula.groups for name in term.columns)]
    for name in dict.fromkeys([*factors, *groups]):
        if name not in text or not isinstance(columns[name], pd.Categorical):
            continue
        values = columns[name]
        counts = np.bincount(values.codes, minlength=len(values.categories))
        levels = values.categories[counts > 0].tolist()
        if name in factors:
            _refuse_disguised(name, levels, counts[counts > 0])
        if twins := twin_levels(levels):
            remedy = "give the column the 'category' dtype" if name in groups else f"write C({name})"
            raise ModelError(
                f"{name} has levels that differ only in case or spaces: {twins}. Make them the same, or {remedy} if "
                "they really differ."
            )


def review_levels(spec: Spec, encoding: Encoding, observations: float, notes: Notes) -> None:
    factors = {name: levels for c in (encoding.coding, *encoding.effects) for name, levels in c.levels.items()}
    for name, levels in factors.items():
        refuse_rounded_ids(name, levels)
        is_text = name in encoding.columns and encoding.columns[name].kind == "text"
        _doubt_levels(name, levels, is_text, observations, notes)
    grouped = zip([t.columns for t in spec.formula.groups], encoding.group_levels)
    for names, levels in [*grouped, (spec.formula.strata, encoding.strata_levels)]:
        for name, own in zip(names, zip(*levels) if len(names) > 1 else [levels]):
            refuse_rounded_ids(name, own)
    if isinstance(spec.ref, Mapping):
        known = {factor_column(factor) or factor for factor in factors}
        for name in spec.ref:
            if name not in known and name not in factors:
                if name in encoding.columns:
                    raise ModelError(f"ref= names {name}, which is not a plain factor here. Write C({name}).")
                raise unknown("factor in ref=:", name, known)


def _refuse_disguised(name: str, levels: list[str], counts: Any) -> None:
    """Text that is mostly numbers or dates is a column gone wrong more often than it is a factor."""
    levels, counts = levels[: 2 * limits.COEFFICIENTS], counts[: 2 * limits.COEFFICIENTS]

    def mostly(pattern: re.Pattern[str]) -> bool:
        found = np.array([pattern.fullmatch(level) is not None for level in levels])
        return bool(found.any() and (counts[found].sum() > 0.5 * counts.sum() or found.mean() > 0.75))

    remedy = f"If it is meant as a factor, write C({name}), and if it is an ID, (1 | {name})."
    if mostly(_NUMBER) and not _are_bands(levels):
        raise ModelError(f"{not_numbers(name, pd.Index(levels))} {remedy}")
    if mostly(DATE):
        raise ModelError(
            f"{name} holds dates stored as text. Convert it, as in (pd.to_datetime({name}) - start).dt.days. {remedy}"
        )


def _are_bands(levels: Sequence[str]) -> bool:
    """Whether levels are bands, such as <25, 25-34 and 35+, and not measurements with a limit, such as <5, 7 and 31."""
    singles = [level.strip() for level in levels if _NUMBER.fullmatch(level) and not _OPEN_BAND.fullmatch(level)]
    if not singles:
        return True
    if len(singles) > _SINGLE_COUNTS or not all(level.isdecimal() for level in singles):
        return False
    if any(map(_BAND.fullmatch, levels)):
        return True
    consecutive = max(map(int, singles)) - min(map(int, singles)) < len(singles)
    return consecutive and any(map(_OPEN_BAND.fullmatch, levels))


def _doubt_levels(factor: str, levels: list[Level], is_text: bool, observations: float, notes: Notes) -> None:
    if twins := twin_levels(levels):
        notes.add(f"{factor} has levels that differ only in case or spaces, and are kept apart: {twins}.")
    if is_text and (words := [repr(level) for level in levels if level in _MISSING_WORDS]):
        raise ModelError(
            f"{factor} has the text {listing(words)}, which would be a level. If it means missing, set it to "
            f"missing. If not, write C({factor})."
        )
    if len(levels) < 2:
        notes.add(f"{factor} has only one level in the rows used, so its effect cannot be estimated.")
    if len(levels) >= _ID_LEVELS and observations <= _ID_ROWS * len(levels):
        notes.add(
            f"{factor} has {len(levels):,} levels for {observations:,.0f} observations, and each level gets "
            f"a coefficient of its own. If it is an ID, write (1 | {factor_column(factor) or 'id'})."
        )
