"""Finding the expressions, such as I(x - x.mean()), whose value in one row depends on the other rows."""

import ast
import contextlib
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import Clean
from bayesreg.design.expressions import Context, States, names_in, source_of, syntax_tree, value_of
from bayesreg.errors import ModelError

_DISTINCT_RESULTS = 8
"""A row is tried alone for each of this many distinct results, which covers every side of a threshold or of bands."""


def reads_other_rows(text: str, context: Context, state: States) -> bool:
    """Whether a part of it sums up a column, or it changes when some of the fitted rows are taken on their own."""
    read = [name.text for name in names_in(text) if name.text in context.columns and name.role != "function"]
    if not read:
        return False
    if _has_summary(text, context, state):
        return True
    whole = _table(value_of(text, context.columns, context.scope, state))
    for rows in _samples(whole, [context.columns[name] for name in read]):
        part = {name: context.columns[name][rows] for name in read}
        try:
            if not _same(_table(value_of(text, part, context.scope, state)), whole[rows]):
                return True
        except ModelError:
            return True
    return False


def _has_summary(text: str, context: Context, state: States) -> bool:
    tree, quoted = syntax_tree(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call | ast.Subscript) and node is not tree.body:
            piece = source_of(node, quoted)
            if any(name.text in context.columns and name.role != "function" for name in names_in(piece)):
                with contextlib.suppress(ModelError):  # Inside a lambda, it may mean nothing on its own.
                    if pd.api.types.is_scalar(value_of(piece, context.columns, context.scope, dict(state))):
                        return True
    return False


def _samples(whole: np.ndarray, columns: list[Clean]) -> list[np.ndarray]:
    """Rows on their own (the ends, each result, each column's extremes), and then half of the rows in reverse."""
    size = len(whole)
    alone = {0, size // 2, size - 1}
    alone.update(pd.Series(whole[:, 0]).drop_duplicates().index[:_DISTINCT_RESULTS])
    for values in columns:
        if not isinstance(values, pd.Categorical):
            alone.update([int(values.argmin()), int(values.argmax())])
    return [*(np.array([row]) for row in alone), np.arange(size // 2, -1, -1)]


def _table(value: Any) -> np.ndarray:
    """An array with a row for each row."""
    return pd.DataFrame(np.atleast_1d(value) if pd.api.types.is_scalar(value) else value).to_numpy()


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape:
        return False
    if one.dtype.kind == other.dtype.kind == "f":
        return np.allclose(one, other, rtol=1e-9, atol=1e-12)
    return bool((one == other).all())
