"""Python expressions in formulas: splitting them, finding their names, and evaluating them."""

from __future__ import annotations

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

from ..errors import ModelError

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\*\*|.""", re.DOTALL)
_QUOTED = re.compile(r"""`([^`]*)`|("[^"]*"|'[^']*')""")
_PLAIN = re.compile(r"`([^`]+)`|((?!\d)\w[\w.]*)")


def split(text: str, *separators: str) -> list[tuple[str, str]]:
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
    return [*pieces, (before, text[start:].strip())]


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
    except (SyntaxError, RecursionError, MemoryError):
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
    if name := plain_name(text):
        return columns[name]
    data = {n.text: pd.Series(columns[n.text]) for n in names_in(text) if n.text in columns and n.role != "function"}
    context = LayeredMapping(LayeredMapping(data, name="data"), scope, TRANSFORMS)
    try:
        with np.errstate(all="ignore"):
            value = stateful_eval(text, context, {}, state, None)
    except Exception as error:
        raise ModelError(f"Cannot evaluate {text}: {error}") from error
    value = getattr(value, "__wrapped__", value)
    if np.ndim(value) == 0:
        return np.full(size, value)
    if np.shape(value) != (size,):
        raise ModelError(f"{text} must give one value per row, but its shape is {np.shape(value)}.")
    return value
