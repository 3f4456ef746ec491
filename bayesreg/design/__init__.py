"""From a formula and data to numbers: the response, the model matrix and the rows used."""

from .build import Design, Group, Rows
from .formula import Formula, parse
from .spec import Spec, caller_scope, gather

__all__ = ["Design", "Formula", "Group", "Rows", "Spec", "caller_scope", "gather", "parse"]
