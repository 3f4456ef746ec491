"""The plots methods of a result."""

from .core import Fitted


class PlotMethods(Fitted):
    pass
