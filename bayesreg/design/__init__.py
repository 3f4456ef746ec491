"""From a formula and data to numbers: the response, the model matrix and the rows used."""

from bayesreg.design.build import Design
from bayesreg.design.encoding import Encoding, Group, Rows
from bayesreg.design.formula import Formula, parse
from bayesreg.design.spec import Origin, Spec, caller_scope, gather

__all__ = ["Design", "Encoding", "Formula", "Group", "Origin", "Rows", "Spec", "caller_scope", "gather", "parse"]
