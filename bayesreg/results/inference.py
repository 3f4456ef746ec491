"""The inference methods of a result."""

from .core import Fitted


class InferenceMethods(Fitted):
    pass
