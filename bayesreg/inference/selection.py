"""The parameters that a user names."""

from collections.abc import Iterable
from typing import Any

from bayesreg.errors import ModelError, unknown
from bayesreg.model.base import Model
from bayesreg.model.regression import Regression


def is_hazard(model: Model, name: str) -> bool:
    return any(parameter.baseline and parameter.name == name for parameter in model.parameters)


def chosen(model: Model, given: Any, known: Iterable[str]) -> list[str]:
    """Names from `known`. A term stands for its coefficients, and "Lambda" for all the baseline hazards."""
    known = list(known)
    sets = dict(model.design.coding.terms) if isinstance(model, Regression) else {}
    sets["Lambda"] = [name for name in known if is_hazard(model, name)]
    sets = {key: [name for name in names if name in known] for key, names in sets.items()}
    sets = {name: [name] for name in known} | {key: names for key, names in sets.items() if names and key not in known}
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not names:
        raise ModelError("parameters= needs at least one name.")
    for name in names:
        if not isinstance(name, str) or name not in sets:
            raise unknown("parameter or term", name, sets)
    return list(dict.fromkeys(member for name in names for member in sets[name]))
