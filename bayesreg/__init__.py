"""Fast, exact Bayesian regression, with the options and tables of SAS's BAYES statement."""

from importlib import import_module
from typing import Any

from . import datasets, families, priors
from .errors import ModelError, ModelWarning
from .fitting import fit
from .results import Result
from .summary import Summary, prob, summarize

__version__ = "0.1.0"
__all__ = [
    "ModelError",
    "ModelWarning",
    "Result",
    "Summary",
    "datasets",
    "families",
    "fit",
    "priors",
    "prob",
    "summarize",
]

_LATER = {
    "compare": ".comparison", "load": ".loading", "mcmc": ".custom", "normal_means": ".means",
    "proportion": ".proportions", "ranks": ".ranking", "read_coda": ".io.coda", "simulate": ".simulation",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "sensitivity":
        return import_module(".sensitivity", __name__)
    if name not in _LATER:
        raise AttributeError(f"module 'bayesreg' has no attribute {name!r}")
    return getattr(import_module(_LATER[name], __name__), name)
