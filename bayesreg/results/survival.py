"""The survival methods of a result."""

from .core import Fitted


class SurvivalMethods(Fitted):
    pass
