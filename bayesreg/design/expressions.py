"""Python expressions in formulas: splitting them, finding their names, and evaluating them."""

import ast
import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval
from scipy import special

from ..errors import ModelError

FUNCTIONS = {**TRANSFORMS, "exp10": special.exp10}
"""What any formula may call. formulaic's own exp10 is the tenth power."""

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\*\*|.""", re.DOTALL)
_QUOTED = re.compile(r"""`([^`]*)`|("[^"]*"|'[^']*')""")
_PLAIN = re.compile(r"`([^`]+)`|((?!\d)\w[\w.]*)")


@functools.lru_cache(maxsize=4096)
def split(text: str, *separators: str) -> tuple[tuple[str, str], ...]:
    """The pieces between separators that are outside brackets and quotes, each with the separator before it."""
    pieces, before, start, depth = [], "", 0, 0
    for match in _TOKEN.finditer(text):
        token = match.group()
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth < 0:
            break
        if depth == 0 and token in separators:
            pieces.append((before, text[start : match.start()].strip()))
            before, start = token, match.end()
    if depth:
        raise ModelError(f"The brackets do not match in {text!r}.")
    return (*pieces, (before, text[start:].strip()))


def parts(text: str, *separators: str) -> list[str]:
    return [piece for _, piece in split(text, *separators)]


def inside(text: str, function: str = "") -> str | None:
    """What is between the brackets, if the whole text is `function(...)`."""
    match = re.fullmatch(rf"{function}\s*\((.*)\)", text, re.DOTALL)
    try:
        return match[1].strip() if match and split(match[1]) else None
    except ModelError:  # As in "(a) * (b)".
        return None


def plain_name(text: str) -> str | None:
    """The column that the text names, if it is no more than a name."""
    match = _PLAIN.fullmatch(text)
    return match and (match[1] or match[2])


def syntax_tree(text: str) -> tuple[ast.Expression, dict[str, str]]:
    """The parsed expression, and the name that each stand-in for a `quoted name` replaces."""
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[2]
        quoted[f"quoted_{len(quoted)}_"] = match[1]
        return f"quoted_{len(quoted) - 1}_"

    try:
        return ast.parse(_QUOTED.sub(stand_in, text).strip(), mode="eval"), quoted
    except SyntaxError, RecursionError, MemoryError:
        raise ModelError(
            f"Cannot read {text!r} as an expression. Put a name that has spaces or symbols in `backticks`."
        ) from None


class Name(NamedTuple):
    """A name in a formula. Its role is "column", "function" (it is called) or "either" (a column or a constant)."""

    text: str
    role: str


@functools.lru_cache(maxsize=1024)
def names_in(text: str) -> tuple[Name, ...]:
    if name := plain_name(text):
        return (Name(name, "column"),)
    tree, quoted = syntax_tree(text)
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {id(call.func) for call in calls}
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    found = [
        Name(quoted.get(node.id, node.id), "function" if id(node) in called else "either")
        for node in nodes
        if isinstance(node, ast.Name) and node.id not in bound
    ]
    for call in calls:
        if getattr(call.func, "id", "") == "Q" and call.args and isinstance(call.args[0], ast.Constant):
            found.append(Name(str(call.args[0].value), "column"))
    return tuple(dict.fromkeys(found))


def evaluate(text: str, columns: Mapping[str, Any], size: int, scope: Mapping[str, Any], state: dict[str, Any]) -> Any:
    """The expression's value in each row. Transforms such as `scale` keep what they learn in `state`."""
    return per_row(value_of(text, columns, scope, state), text, size)


def value_of(text: str, columns: Mapping[str, Any], scope: Mapping[str, Any], state: dict[str, Any]) -> Any:
    if name := plain_name(text):
        return columns[name]
    refuse_added_booleans(text, columns)
    data = {n.text: pd.Series(columns[n.text]) for n in names_in(text) if n.text in columns and n.role != "function"}
    context = LayeredMapping(LayeredMapping(data, name="data"), scope, FUNCTIONS)
    try:
        with np.errstate(all="ignore"):
            value = stateful_eval(text, context, {}, state, None)
    except Exception as error:
        raise ModelError(f"Cannot evaluate {text}: {error}") from error
    return getattr(value, "__wrapped__", value)


def per_row(value: Any, text: str, size: int) -> Any:
    if np.ndim(value) == 0:
        return np.full(size, value)
    if np.shape(value) != (size,):
        raise ModelError(f"{text} must give one value per row, but its shape is {np.shape(value)}.")
    if isinstance(value, pd.Series) and not value.index.equals(pd.RangeIndex(size)):
        raise ModelError(f"{text} changes the order of the rows. Make it a column of the data first.")
    return value


def refuse_added_booleans(text: str, columns: Mapping[str, Any]) -> None:
    """To NumPy, True + True is True, so a count of conditions would come out as 0 or 1."""
    if "+" not in text:
        return
    tree, quoted = syntax_tree(text)

    def boolean(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return getattr(columns.get(quoted.get(node.id, node.id)), "dtype", None) == np.dtype(bool)
        if isinstance(node, ast.BinOp):
            return boolean(node.left) and boolean(node.right)
        return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and boolean(node.operand))

    if any(isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and boolean(node) for node in ast.walk(tree)):
        raise ModelError(
            f"{text} adds Booleans, which NumPy takes as 'or'. To count them write 1*a + 1*b, and for 'or' a | b."
        )
