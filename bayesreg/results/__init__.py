"""The result of a fit. Its methods only check and delegate, and are kept by subject."""

from .checks import CheckMethods
from .files import FileMethods
from .general import ComponentMethods
from .groups import GroupMethods
from .plots import PlotMethods
from .predictions import PredictionMethods
from .sensitivity import SensitivityMethods
from .survival import SurvivalMethods


class Result(
    PredictionMethods,
    CheckMethods,
    SensitivityMethods,
    SurvivalMethods,
    GroupMethods,
    ComponentMethods,
    FileMethods,
    PlotMethods,
):
    """A fitted model. Print it for the report."""
