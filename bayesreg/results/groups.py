"""The groups methods of a result."""

from .core import Fitted


class GroupMethods(Fitted):
    pass
