"""Which rows a fit can use: what counts as missing, and the one positional mask that is made before any transform."""

import ast

import numpy as np
import pandas as pd

from bayesreg.design.columns import BLANK, Clean, clean, is_flag
from bayesreg.design.expressions import Context, names_in, syntax_tree
from bayesreg.design.spec import Spec
from bayesreg.errors import ModelError, listing
from bayesreg.runtime.arrays import Bools

_ABOUT_MISSING = frozenset({"isna", "isnull", "isnan", "notna", "notnull", "fillna", "nan_to_num"})


def read_columns(spec: Spec) -> dict[str, Clean]:
    """Every row of each column, clean. Blank text is a value in a flag, and where the formula itself names a blank."""
    formula, named = spec.formula, set[str]()
    for text in formula.expressions:
        if any(isinstance(node, ast.Constant) and node.value == BLANK for node in ast.walk(syntax_tree(text)[0])):
            named |= {name.text for name in names_in(text)}
    if BLANK in (formula.left.censored or ()):
        named |= {name.text for name in names_in(formula.left.parts["status"])}
    return {name: clean(values, True if name in named else None) for name, values in spec.data.items()}


def usable_rows(spec: Spec, columns: dict[str, Clean]) -> tuple[Bools, dict[str, int]]:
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
        context = Context(columns, spec.data.index, spec.scope)
        events, trials = (np.asarray(context.evaluate(text, {}) == 0) for text in left.parts.values())
        drop(events & trials, "Zero trials")
    if not keep.any():
        reasons = listing(f"{reason.lower()[0]}{reason[1:]} ({count:,})" for reason, count in dropped.items())
        raise ModelError(f"No row can be used: {reasons}." if dropped else "The data have no rows.")
    return keep, dropped


def refuse_dropped_values(spec: Spec, columns: dict[str, Clean], dropped: dict[str, int]) -> None:
    """Refuse to drop rows for a blank or a missing value that may well be meant as a value."""
    for name, values in columns.items():
        if f"Missing {name}" not in dropped:
            continue
        for text in spec.formula.expressions:
            if any(found.text == name for found in names_in(text)):
                _refuse_in_expression(name, text, spec.data[name])
        if isinstance(values, pd.Categorical) and len(values.categories) == 1:
            (only,) = values.categories.tolist()
            if is_flag([only]) or _has_blanks(spec.data[name]):
                raise ModelError(
                    f"{name} is {only!r} or else blank or missing, so it would be constant in the rows used. If those "
                    "rows mean 'no', fill them with a word such as 'N'. If they are unknown, drop them first."
                )


def _refuse_in_expression(name: str, text: str, given: pd.Series) -> None:
    nodes = list(ast.walk(syntax_tree(text)[0]))
    methods = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    if methods & _ABOUT_MISSING:
        raise ModelError(
            f"Rows in which {name} is missing are dropped before {text} is worked out. Make it a column of the data."
        )
    if ("isin" in methods or any(isinstance(node, ast.Compare) for node in nodes)) and _has_blanks(given):
        raise ModelError(
            f"{name} is blank in some rows, and {text} could take a blank as a value or as unknown. Replace the blanks "
            "with a word such as 'none' to keep those rows, or with None to drop them."
        )


def _has_blanks(given: pd.Series) -> bool:
    values = clean(given, blanks=True)
    return isinstance(values, pd.Categorical) and bool((values == BLANK).any())
