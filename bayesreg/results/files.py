"""The files methods of a result."""

from .core import Fitted


class FileMethods(Fitted):
    pass
