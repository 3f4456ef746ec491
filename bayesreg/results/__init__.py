"""The result of a fit. Its methods only check and delegate, and are kept by subject."""

from .files import FileMethods
from .general import ComponentMethods
from .groups import GroupMethods
from .inference import InferenceMethods
from .plots import PlotMethods
from .survival import SurvivalMethods


class Result(InferenceMethods, SurvivalMethods, GroupMethods, ComponentMethods, FileMethods, PlotMethods):
    """A fitted model. Print it for the report."""
