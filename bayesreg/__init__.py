"""Fast, exact Bayesian regression, with the options and tables of SAS's BAYES statement.

Each name is imported on first use, so a program pays only for what it calls.
"""

lazy from . import datasets, families, priors, sensitivity
lazy from .comparison import compare
lazy from .custom import mcmc
lazy from .errors import ModelError, ModelWarning
lazy from .exports.coda import read_coda
lazy from .fitting import fit
lazy from .io.reading import read_data
lazy from .loading import load
lazy from .means import normal_means
lazy from .proportions import proportion
lazy from .ranking import ranks
lazy from .results import Result
lazy from .simulation.run import simulate
lazy from .stacked import ByGroups
lazy from .summary import Summary, prob, summarize

__version__ = "0.1.0"

__all__ = [
    "ByGroups",
    "ModelError",
    "ModelWarning",
    "Result",
    "Summary",
    "compare",
    "datasets",
    "families",
    "fit",
    "load",
    "mcmc",
    "normal_means",
    "priors",
    "prob",
    "proportion",
    "ranks",
    "read_coda",
    "read_data",
    "sensitivity",
    "simulate",
    "summarize",
]
