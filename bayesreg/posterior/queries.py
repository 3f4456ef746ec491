"""Expressions over draws: derived quantities and probabilities. An expression is arithmetic, and runs no other code."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.design.expressions import syntax_tree
from bayesreg.errors import ModelError, unknown
from bayesreg.posterior.diagnostics import cautious_correlation_time
from bayesreg.posterior.draws import chain_order, numbers
from bayesreg.runtime.arrays import Bools, Floats, Ints

_FROM_NUMPY = ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "abs", "sign", "where")
_EXTREMES = ("max", "maximum", "min", "minimum")
FUNCTIONS: dict[str, Callable[..., Floats]] = {
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **dict.fromkeys(("max", "maximum"), lambda *values: functools.reduce(np.maximum, values)),
    **dict.fromkeys(("min", "minimum"), lambda *values: functools.reduce(np.minimum, values)),
    "logit": special.logit, "expit": special.expit, "logistic": special.expit, "probnorm": special.ndtr,
}  # fmt: skip
_ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
_COMPARISONS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
                ast.Eq: operator.eq, ast.NotEq: operator.ne}  # fmt: skip
_LOGIC = {ast.And: np.logical_and, ast.BitAnd: np.logical_and, ast.Or: np.logical_or, ast.BitOr: np.logical_or}


class MonteCarlo(float):
    """An estimate that also has its Monte Carlo standard error, `mcse`."""

    mcse: float

    def __new__(cls, value: float, mcse: float = math.nan) -> Self:
        number = super().__new__(cls, value)
        number.mcse = mcse
        return number

    def __repr__(self) -> str:
        digits = max(4, -math.floor(math.log10(self.mcse))) if 0 < self.mcse < math.inf else 4
        return f"{float(self):.{digits}f} (Monte Carlo error {self.mcse:.{digits}f})"


class Probability(MonteCarlo):
    """When no draw qualifies, or every one, `mcse` is a 95% bound on the distance from 0 or 1."""

    @classmethod
    def of(cls, share: float, ess: float) -> Probability:
        """A share of draws that are worth `ess` independent ones."""
        return cls(share, math.sqrt(share * (1 - share) / ess) if 0 < share < 1 else -math.expm1(math.log(0.05) / ess))

    def __repr__(self) -> str:
        if self == 0:
            return f"< {self.mcse:.2g} (no draw qualifies; 95% bound)"
        return f"> 1 - {self.mcse:.2g} (every draw qualifies; 95% bound)" if self == 1 else super().__repr__()


class _Evaluator:
    def __init__(self, frame: pd.DataFrame, text: str) -> None:
        if not isinstance(text, str):
            raise ModelError(f"An expression is text, such as 'x > 0', not {text!r}.")
        self.frame, self.text, self.names, self.used = frame, text, set(frame.columns.tolist()), list[str]()
        tree, self.quoted = syntax_tree(text if text not in self.names else f"`{text}`")
        with np.errstate(all="ignore"):
            self.values = np.broadcast_to(self.visit(tree.body), len(frame))

    def visit(self, node: ast.AST) -> Floats | Bools:
        if isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.Attribute):
            name = self.quoted.get(ast.unparse(node), ast.unparse(node))
            if name in self.names:
                return self.column(name)
        match node:
            case ast.Constant(value=int() | float() as value):
                return np.array(value, float)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.number(operand)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.number(operand)
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return ~self.condition(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self.number(left), self.number(right))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _LOGIC:
                return _LOGIC[type(op)](self.condition(left), self.condition(right))
            case ast.BoolOp(op=op, values=values):
                return functools.reduce(_LOGIC[type(op)], map(self.condition, values))
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.defined(side) for side in (left, *rest)]
                return functools.reduce(
                    np.logical_and, (_COMPARISONS[type(op)](*sides[k : k + 2]) for k, op in enumerate(ops))
                )
            case ast.Call(func=function, args=arguments, keywords=[]):
                return self.call(ast.unparse(function).removeprefix("np."), arguments)
            case ast.Name() | ast.Subscript() | ast.Attribute():
                error = unknown("parameter", self.quoted.get(ast.unparse(node), ast.unparse(node)), self.frame.columns)
                raise ModelError(f"{error} Put an odd name in `backticks`.")
            case ast.BinOp(op=ast.BitXor()):
                raise ModelError(f"In {self.text!r}, write a power with **, not ^.")
        raise ModelError(
            f"Cannot use {ast.unparse(node)!r} in {self.text!r}. Expressions have + - * / **, comparisons, "
            "and, or, not, and functions such as exp."
        )

    def call(self, name: str, arguments: list[ast.expr]) -> Floats:
        if name not in FUNCTIONS:
            raise unknown("function", name, FUNCTIONS)
        wanted = 3 if name == "where" else 1
        if len(arguments) < wanted or (len(arguments) > wanted and name not in _EXTREMES):
            raise ModelError(f"{name}() has the wrong number of arguments in {self.text!r}.")
        return FUNCTIONS[name](*map(self.number, arguments))

    def column(self, name: str) -> Floats | Bools:
        self.used.append(name)
        values = self.frame[name]
        return values.to_numpy() if values.dtype == bool else numbers(values)

    def number(self, node: ast.AST) -> Floats:
        return np.asarray(self.visit(node), float)

    def defined(self, node: ast.AST) -> Floats:
        values = self.number(node)
        if count := np.isnan(values).sum():
            raise ModelError(f"In {self.text!r}, a side of a comparison is missing or undefined in {count:,} draws.")
        return values

    def condition(self, node: ast.AST) -> Bools:
        values = self.visit(node)
        if values.dtype != bool and not (isinstance(node, ast.Name) and np.isin(values, (0, 1)).all()):
            raise ModelError(
                f"In {self.text!r}, join whole conditions, as in 'a > 0 and b > 0' or '(a > 0) & (b > 0)'."
            )
        return values.astype(bool)


def names_used(frame: pd.DataFrame, text: str) -> list[str]:
    """The columns that an expression reads."""
    return list(dict.fromkeys(_Evaluator(frame, text).used))


def derived(frame: pd.DataFrame, text: str) -> Floats:
    """The expression's value in each draw."""
    values = _Evaluator(frame, text).values.astype(float)
    if count := np.isnan(values).sum():
        raise ModelError(f"{text!r} is undefined in {count:,} of {len(values):,} draws.")
    return values


def _condition(frame: pd.DataFrame, text: str) -> _Evaluator:
    evaluator = _Evaluator(frame, text)
    if evaluator.values.dtype != bool and not np.isin(evaluator.values, (0, 1)).all():
        raise ModelError(f"{text!r} is not a condition. Write one such as '{text} > 0'.")
    return evaluator


def share_holding(frame: pd.DataFrame, text: str) -> float:
    """A probability without its Monte Carlo error, which takes most of the time."""
    return float(_condition(frame, text).values.mean())


def probability(frame: pd.DataFrame, text: str, independent: bool = False, order: Ints | None = None) -> Probability:
    """The share of draws in which a condition holds. `order` is `chain_order`, if it is known."""
    evaluator, order = _condition(frame, text), chain_order(frame, ragged=True) if order is None else order
    holds = evaluator.values
    share = float(holds.mean())
    series = [holds] if 0 < share < 1 else [evaluator.column(name) for name in set(evaluator.used)]
    times = [1.0] if independent else [cautious_correlation_time(values[order].astype(float)) for values in series]
    ess = len(holds) / float(np.nan_to_num(np.max([1.0, *times]), nan=order.shape[1]))
    return Probability.of(share, ess)
