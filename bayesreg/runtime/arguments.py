"""Checks of single numeric arguments."""

from numbers import Integral, Real
from typing import Any

from bayesreg.errors import ModelError


def whole_number(value: Any, name: str, least: int) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least:
        raise ModelError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def fraction(value: Any, name: str, top: float = 1) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < top:
        raise ModelError(f"{name} must be a number between 0 and {top}, not {value!r}.")
    return float(value)
