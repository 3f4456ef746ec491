"""Model families. `fit` takes a family's name for its defaults, or one of these objects for its options."""

from typing import Any

from bayesreg.errors import ModelError, unknown
from bayesreg.families import (
    base,
    general,
    means,  # noqa: F401
    survival,
)
from bayesreg.families.base import Family
from bayesreg.families.general import *  # noqa: F403
from bayesreg.families.survival import *  # noqa: F403

_ALIASES = {
    "gaussian": "normal", "binary": "binomial", "bernoulli": "binomial",
    "inverse_gaussian": "igaussian", "negative_binomial": "negbin", "negbinomial": "negbin", "nb": "negbin",
}  # fmt: skip
_NEED_OPTIONS = {"mixture": 'families.Mixture("normal", k=2)', "choice": 'families.Choice(set="subject")'}


def find(family: Any) -> Family:
    """The family that an object or a name stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise ModelError(f"family= takes an object, not its class. Call it: families.{family.__name__}(...).")
    named = base.NAMED | survival.NAMED | general.NAMED
    key = str(family).lower()
    if key in _NEED_OPTIONS:
        raise ModelError(f"This family has options to set. Write, say, family={_NEED_OPTIONS[key]}.")
    if _ALIASES.get(key, key) not in named:
        raise unknown("family", family, named)
    return named[_ALIASES.get(key, key)]
