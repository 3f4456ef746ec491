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

if TYPE_CHECKING:
    from . import datasets, families, priors
    from .errors import ModelError, ModelWarning
    from .fitting import fit
    from .results import Result
    from .summary import Summary, prob, summarize


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesreg' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted([*_MODULES, *_HOMES, "__version__"])
