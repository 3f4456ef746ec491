"""What a saved formula may do. Formulas are evaluated as Python, so each expression is first held to an allow-list."""

import ast
import functools
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesreg.design import Formula
from bayesreg.design.expressions import syntax_tree
from bayesreg.errors import ModelError, listing
from bayesreg.runtime import limits

NUMPY = """abs absolute arccos arcsin arcsinh arctan arctanh cbrt ceil clip cos cosh digitize e exp exp2 expm1 fabs
floor fmax fmin inf isfinite isin isnan log log10 log1p log2 logical_and logical_not logical_or max maximum mean median
min minimum mod nan pi power reciprocal rint round sign sin sinh sqrt square std sum tan tanh trunc where""".split()  # noqa: SIM905
TRANSFORMS = """C I Q bs cc center cr cs exp exp2 exp10 log log10 log2 poly scale standardize Diff Helmert Poly
Sum Treatment contr.SAS contr.custom contr.diff contr.helmert contr.poly
contr.sum contr.treatment""".split()  # noqa: SIM905
METHODS = "abs astype between clip isin max mean median min round std sum".split()  # noqa: SIM905
_ALLOWED = {*TRANSFORMS, *(f"np.{name}" for name in NUMPY), "abs"}
_ALIASED = {id(np): "np"} | {id(getattr(np, name)): f"np.{name}" for name in NUMPY}
_SIZED = ("bs", "cc", "cr", "cs", "poly")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)


def describe_scope(scope: Mapping[str, object]) -> dict[str, Any]:
    """What a formula took from its caller: constants, NumPy under other names, and the names of all else."""
    constants = {name: value for name, value in scope.items() if np.isscalar(value)}
    aliases = {
        name: _ALIASED[id(value)] for name, value in scope.items() if id(value) in _ALIASED and name not in constants
    }
    return {
        "constants": constants,
        "aliases": aliases,
        "own": [name for name in scope if name not in constants | aliases],
    }


class Vetter:
    """Raises `ModelError` for anything off the list, and gathers in `needed` the names that the user must supply."""

    def __init__(self, formula: Formula, columns: Collection[str], described: Mapping[str, Any]) -> None:
        self.columns, self.constants = columns, dict(described["constants"])
        self.aliases, self.own = dict(described["aliases"]), set(described["own"])
        self.used: set[str] = set()
        self.needed: set[str] = set()
        for name, value in self.constants.items():
            if not isinstance(value, int | float | str):
                raise ModelError(f"The constant {name} is neither a number nor text.")
        if odd := [name for name, target in self.aliases.items() if target not in _ALIASED.values()]:
            raise ModelError(f"For safety, {listing(odd)} may stand only for NumPy or one of its listed functions.")
        for name in columns:
            if "`" in name:
                raise ModelError(f"The column name {name!r} has a backtick.")
        for self.text in formula.expressions:
            tree, self.quoted = syntax_tree(self.text)  # The tree that is compiled.
            self._value(tree.body)

    def scope(self, functions: Mapping[str, object]) -> dict[str, object]:
        """The names for the formula. Of a module, it sees only the functions that it is allowed or given."""
        if absent := sorted(self.needed - functions.keys()):
            raise ModelError(
                f"The formula uses {listing(absent)}, which a saved result cannot hold. If you know and trust each, "
                f"pass it in: bayesreg.load(path, functions={{{absent[0]!r}: ...}})."
            )
        rebuilt = {*self.aliases, *(name.partition(".")[0] for name in self.needed)}
        scope = dict(self.constants)
        for name in sorted(self.used):
            root, _, attribute = name.partition(".")
            if root in rebuilt:
                value = functions[name] if name in self.needed else _numpy(self._listed(name))
                if attribute:
                    setattr(scope.setdefault(root, SimpleNamespace()), attribute, value)
                else:
                    scope[root] = value
        return scope

    def _refuse(self, node: ast.AST) -> ModelError:
        return ModelError(
            f"For safety, a saved formula may not use {ast.unparse(node)!r:.80}, as {self.text!r:.120} does."
        )

    def _listed(self, name: str) -> str:
        root, dot, attribute = name.partition(".")
        return f"{self.aliases.get(root, root)}{dot}{attribute}"

    def _is_column(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and self.quoted.get(node.id, node.id) in self.columns

    def _outside(self, node: ast.expr) -> None:
        """A function or constant, named as `f` or `module.f`."""
        root = node.value if isinstance(node, ast.Attribute) else node
        if not isinstance(root, ast.Name) or root.id in self.constants or (root is not node and self._is_column(root)):
            raise self._refuse(node)
        name = ast.unparse(node)
        if "__" in name or "._" in name or root.id in self.quoted:
            raise self._refuse(node)
        self.used.add(name)
        if root.id in self.own or self._listed(name) not in _ALLOWED:
            self.needed.add(name)

    def _value(self, node: ast.expr) -> None:
        """Anything but text and collections, which arithmetic could multiply without bound."""
        match node:
            case ast.Constant(value=int() | float() | None):
                pass
            case ast.Name(id=name) if self._is_column(node) or isinstance(self.constants.get(name), int | float):
                pass
            case ast.Name() | ast.Attribute():
                self._outside(node)
            case ast.UnaryOp(operand=operand):
                self._value(operand)
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _OPERATORS):
                if isinstance(op, ast.Pow) and not (self._varies(left) or self._varies(right) or self._modest(node)):
                    raise self._refuse(node)
                self._value(left)
                self._value(right)
            case ast.Compare(left=left, comparators=others):
                for side in (left, *others):
                    self._argument(side)
            case ast.Call():
                self._call(node)
            case _:
                raise self._refuse(node)

    def _varies(self, node: ast.expr) -> bool:
        """Whether it depends on a column, and so is computed in floating point."""
        return any(self._is_column(name) or name.id == "Q" for name in ast.walk(node) if isinstance(name, ast.Name))

    def _modest(self, power: ast.BinOp) -> bool:
        """A power of two plain numbers that Python's unbounded integers can work out at once."""
        return self._at_most(power.left, 1e300) and self._at_most(power.right, 100)

    def _at_most(self, node: ast.expr, most: float) -> bool:
        node = node.operand if isinstance(node, ast.UnaryOp) else node
        value = self.constants.get(node.id) if isinstance(node, ast.Name) else _literal(node)
        return isinstance(value, int | float) and abs(value) <= most

    def _argument(self, node: ast.expr) -> None:
        match node:
            case ast.Constant(value=str(text)):
                if "\\" in text or "`" in text or not text.isprintable():
                    raise self._refuse(node)
            case ast.Name(id=name) if name in self.constants:
                pass
            case ast.List(elts=items) | ast.Tuple(elts=items):
                for item in items:
                    self._argument(item)
            case ast.Dict(keys=keys, values=items) if None not in keys:
                for item in [*filter(None, keys), *items]:
                    self._argument(item)
            case _:
                self._value(node)

    def _call(self, call: ast.Call) -> None:
        function, name = call.func, ast.unparse(call.func)
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if any(keyword.arg is None or keyword.arg.startswith("_") for keyword in call.keywords):
            raise self._refuse(call)
        on_data = isinstance(function, ast.Attribute) and self._varies(function.value)
        if isinstance(function, ast.Attribute) and on_data:
            types = {ast.unparse(argument).strip("'") for argument in arguments}
            if function.attr not in METHODS or (function.attr == "astype" and not types <= {"int", "float", "bool"}):
                raise self._refuse(function)
            self._value(function.value)
            arguments = [] if function.attr == "astype" else arguments
        else:
            self._outside(function)
        if name == "Q" and not (len(arguments) == 1 and _literal(arguments[0]) in self.columns):
            raise self._refuse(call)
        sizes = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg in ("df", "degree"))]
        if name in _SIZED and not all(self._at_most(size, limits.COEFFICIENTS) for size in sizes):
            raise self._refuse(call)
        for argument in arguments:
            if name == "I":
                self._value(argument)
            else:
                self._argument(argument)


def _literal(node: ast.expr) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _numpy(name: str) -> object:
    return functools.reduce(getattr, name.split(".")[1:], np)
