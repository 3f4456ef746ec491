"""The general methods of a result."""

from .core import Fitted


class ComponentMethods(Fitted):
    pass
