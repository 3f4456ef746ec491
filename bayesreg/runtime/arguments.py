"""Checks of single numeric arguments."""

from numbers import Integral, Real
from typing import SupportsInt, cast

from bayesreg.errors import ModelError


def whole_number(value: object, name: str, least: int) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool) and (number := int(cast(SupportsInt, value))) >= least:
        return number
    raise ModelError(f"{name} must be a whole number, at least {least}, not {value!r}.")


def fraction(value: object, name: str, top: float = 1) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < top:
        raise ModelError(f"{name} must be a number between 0 and {top}, not {value!r}.")
    return float(value)
