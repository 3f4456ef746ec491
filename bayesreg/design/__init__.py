"""From a formula and data to numbers: the response, the model matrix and the rows used."""

from .build import Design
from .encoding import Encoding, Group, Rows
from .formula import Formula, parse
from .spec import Origin, Spec, caller_scope, gather

__all__ = ["Design", "Encoding", "Formula", "Group", "Origin", "Rows", "Spec", "caller_scope", "gather", "parse"]
