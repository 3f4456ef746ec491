"""Fast, exact Bayesian regression, with the options and tables of SAS's BAYES statement.

Each name is imported on first use, so a program pays only for what it calls.
"""

from bayesreg.runtime.version import __version__
lazy from bayesreg import datasets, families, priors, sensitivity
lazy from bayesreg.api.compare import compare
lazy from bayesreg.api.fit import fit
lazy from bayesreg.api.load import load
lazy from bayesreg.api.mcmc import mcmc
lazy from bayesreg.api.normal_means import normal_means
lazy from bayesreg.api.proportion import proportion
lazy from bayesreg.api.ranks import ranks
lazy from bayesreg.api.simulation.run import simulate
lazy from bayesreg.api.summarize import prob, summarize
lazy from bayesreg.errors import ModelError, ModelWarning
lazy from bayesreg.io.reading import read_data
lazy from bayesreg.results.by_groups import ByGroups
lazy from bayesreg.results.exports.coda import read_coda
lazy from bayesreg.results.result import Result
lazy from bayesreg.results.summary import Summary

__all__ = [
    "ByGroups",
    "ModelError",
    "ModelWarning",
    "Result",
    "Summary",
    "__version__",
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
