"""Model families. `fit` takes a family's name for its defaults, or one of these objects for its options."""

from __future__ import annotations

from typing import Any

from ..errors import unknown
from . import base, survival
from .base import Family
from .survival import *  # noqa: F403

_ALIASES = {
    "gaussian": "normal", "binary": "binomial", "bernoulli": "binomial",
    "inverse_gaussian": "igaussian", "negative_binomial": "negbin", "negbinomial": "negbin", "nb": "negbin",
}  # fmt: skip


def find(family: Any) -> Family:
    """The family that an object or a name stands for."""
    if isinstance(family, Family):
        return family
    named = base.NAMED | survival.NAMED
    key = str(family).lower()
    if _ALIASES.get(key, key) not in named:
        raise unknown("family", family, named)
    return named[_ALIASES.get(key, key)]
