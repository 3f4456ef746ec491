"""The result of a fit. Its methods only check and delegate, and are kept by subject."""

from bayesreg.results.checks import CheckMethods
from bayesreg.results.files import FileMethods
from bayesreg.results.general import ComponentMethods
from bayesreg.results.groups import GroupMethods
from bayesreg.results.plots import PlotMethods
from bayesreg.results.predictions import PredictionMethods
from bayesreg.results.sensitivity import SensitivityMethods
from bayesreg.results.survival import SurvivalMethods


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
