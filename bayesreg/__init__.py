"""Fast, exact Bayesian regression, with the options and tables of SAS's BAYES statement.

Each name is imported on first use, so a program pays only for what it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = ("datasets", "families", "priors", "sensitivity")
_HOMES = {
    "ByGroups": ".by_groups",
    "ModelError": ".errors",
    "ModelWarning": ".errors",
    "Result": ".results",
    "Summary": ".summary",
    "compare": ".comparison",
    "fit": ".fitting",
    "load": ".loading",
    "mcmc": ".custom",
    "normal_means": ".means",
    "prob": ".summary",
    "proportion": ".proportions",
    "ranks": ".ranking",
    "read_coda": ".exports.coda",
    "read_data": ".io.reading",
    "simulate": ".simulation",
    "summarize": ".summary",
}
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

if TYPE_CHECKING:
    from . import datasets, families, priors, sensitivity
    from .by_groups import ByGroups
    from .comparison import compare
    from .custom import mcmc
    from .errors import ModelError, ModelWarning
    from .exports.coda import read_coda
    from .fitting import fit
    from .io.reading import read_data
    from .loading import load
    from .means import normal_means
    from .proportions import proportion
    from .ranking import ranks
    from .results import Result
    from .simulation import simulate
    from .summary import Summary, prob, summarize


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesreg' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
