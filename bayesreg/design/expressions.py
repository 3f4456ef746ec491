"""Python expressions in formulas: splitting them, finding their names, and evaluating them."""

import ast
import builtins
import functools
import keyword
import re
from collections.abc import Mapping
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.design.columns import Columns
from bayesreg.design.transforms import FUNCTIONS, STATEFUL, Categories, Memory, State
from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import Floats

type Scope = Mapping[str, Any]
"""The caller's functions, modules and constants, by name."""
States = dict[str, State]
"""What each call of a transform learnt, by the call's text."""

_DEPTH = 40
"""The deepest brackets. Parsers recurse several times for each, and would otherwise run out of stack."""
_STAND_IN = re.compile(r"quoted_\d+_")
_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\*\*|.""", re.DOTALL)
_QUOTED = re.compile(r"""`([^`]*)`|("[^"]*"|'[^']*')""")
_PLAIN = re.compile(r"`([^`]+)`|((?!\d)\w[\w.]*)")


@functools.lru_cache(maxsize=4096)
def split(text: str, *separators: str) -> tuple[tuple[str, str], ...]:
    """The pieces between separators that are outside brackets and quotes, each with the separator before it."""
    pieces, before, start, depth = [], "", 0, 0
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if depth > _DEPTH:
            raise ModelError(f"Brackets are nested more than {_DEPTH} deep in {text!r:.60}. Simplify the expression.")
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


def with_stand_ins(text: str, quoted: dict[str, str]) -> str:
    """The text with an identifier for each `quoted name`. `quoted` gains the names that needed a stand-in."""

    def stand_in(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[2]
        if match[1].isascii() and match[1].isidentifier() and not keyword.iskeyword(match[1]):
            return f" {match[1]} "
        known = (key for key, name in quoted.items() if name == match[1])
        key = next(known, f"quoted_{len(quoted)}_")
        quoted[key] = match[1]
        return f" {key} "

    return _QUOTED.sub(stand_in, text).strip()


def with_names(text: str, quoted: Mapping[str, str]) -> str:
    """The text with its `quoted names` back."""
    return _STAND_IN.sub(lambda match: f"`{quoted[match[0]]}`" if match[0] in quoted else match[0], text)


def syntax_tree(text: str) -> tuple[ast.Expression, dict[str, str]]:
    """The parsed expression, and the name that each stand-in for a `quoted name` replaces."""
    split(text)
    quoted: dict[str, str] = {}
    try:
        return ast.parse(with_stand_ins(text, quoted), mode="eval"), quoted
    except RecursionError, MemoryError:
        raise ModelError(f"{text!r:.60} has too many operations inside one another. Simplify it.") from None
    except SyntaxError, ValueError:
        raise ModelError(
            f"Cannot read {text!r:.200} as an expression. Put a name that has spaces or symbols in `backticks`."
        ) from None


def source_of(node: ast.AST, quoted: Mapping[str, str]) -> str:
    """A part of a syntax tree as text."""
    return with_names(ast.unparse(node), quoted)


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
        match call:
            case ast.Call(ast.Name("Q"), [ast.Constant(column), *_]):
                found.append(Name(str(column), "column"))
    return tuple(dict.fromkeys(found))


class Context(NamedTuple):
    """The rows in which expressions are evaluated, with the caller's functions and constants."""

    columns: Columns
    labels: pd.Index
    scope: Scope
    freq: Floats | None = None

    def evaluate(self, text: str, state: States) -> Any:
        return evaluate(text, self.columns, len(self.labels), self.scope, state, self.freq)


def evaluate(
    text: str,
    columns: Columns,
    size: int,
    scope: Scope,
    state: States,
    freq: Floats | None = None,
) -> Any:
    """The expression's value in each row. Transforms such as `scale` keep what they learn in `state`."""
    return per_row(value_of(text, columns, scope, state, freq), text, size)


def value_of(text: str, columns: Columns, scope: Scope, state: States, freq: Floats | None = None) -> Any:
    """The expression's value, of any shape. That of C(g) is g."""
    if name := plain_name(text):
        return columns[name]
    value = result_of(text, columns, scope, state, freq)
    return value.data if isinstance(value, Categories) else value


def result_of(text: str, columns: Columns, scope: Scope, state: States, freq: Floats | None) -> Any:
    """What Python gives for the expression."""
    refuse_added_booleans(text, columns)
    try:
        code, quoted, calls = _compiled(text)
        names = {**FUNCTIONS, **scope}
        for key, (function, call) in calls.items():
            if function == "Q" and function not in scope:
                names[key] = lambda name: pd.Series(columns[name])
            elif function in STATEFUL and function not in scope:
                names[key] = functools.partial(STATEFUL[function], Memory(state.setdefault(call, {}), freq))
            else:
                names[key] = names[function] if function in names else vars(builtins)[function]
        for name, role in names_in(text):
            if role != "function" and name in columns:
                names[name] = pd.Series(columns[name])
        names |= {key: names[name] for key, name in quoted.items() if name in names}
        with np.errstate(all="ignore"):
            return eval(code, names)
    except Exception as error:
        raise ModelError(f"Cannot evaluate {text:.200}: {error}") from error


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> tuple[CodeType, dict[str, str], dict[str, tuple[str, str]]]:
    """The code, its stand-ins for quoted names, and a stand-in for each call with its function's name and its text.

    A call has a name of its own so that it can have a state of its own, and so that a column may be called `scale`.
    """
    tree, quoted = syntax_tree(text)
    functions = {name.text for name in names_in(text) if name.role == "function"}
    found = [
        (node.func, quoted.get(node.func.id, node.func.id), source_of(node, quoted))
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    ]
    calls = {}
    for number, (node, function, call) in enumerate(found):
        if function in functions:
            node.id = f"call {number}"
            calls[node.id] = function, call
    return compile(tree, "<formula>", "eval"), quoted, calls


def per_row(value: Any, text: str, size: int) -> Any:
    if np.ndim(value) == 0:
        return np.full(size, value)
    if np.shape(value) != (size,):
        raise ModelError(f"{text} must give one value per row, but its shape is {np.shape(value)}.")
    if isinstance(value, pd.Series) and not value.index.equals(pd.RangeIndex(size)):
        raise ModelError(f"{text} changes the order of the rows. Make it a column of the data first.")
    return value


def refuse_added_booleans(text: str, columns: Columns) -> None:
    """To NumPy, True + True is True, so a count of conditions would come out as 0 or 1."""
    if "+" not in text:
        return
    tree, quoted = syntax_tree(text)

    def boolean(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            name = quoted.get(node.id, node.id)
            return name in columns and columns[name].dtype == np.dtype(bool)
        if isinstance(node, ast.BinOp):
            return boolean(node.left) and boolean(node.right)
        return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and boolean(node.operand))

    if any(isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and boolean(node) for node in ast.walk(tree)):
        raise ModelError(
            f"{text} adds Booleans, which NumPy takes as 'or'. To count them write 1*a + 1*b, and for 'or' a | b."
        )
