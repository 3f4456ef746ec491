"""The user's `priors`, as parameters and the places of the function's arguments among them."""

import inspect
import keyword
from annotationlib import Format
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesreg.errors import ModelError, listing
from bayesreg.posterior.draws import BOOKKEEPING
from bayesreg.priors import ARGamma, Discrete, Jeffreys, Mixture, Normal, Prior, Zellner
from bayesreg.priors.borrowed import Borrowed
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.priors.normal import Gaussian

MOST_PARAMETERS = 200


def read_priors(priors: Any) -> tuple[dict[str, int | slice], JointPrior]:
    if not isinstance(priors, Mapping) or not priors:
        raise ModelError("priors= takes a dict with a prior for each parameter, such as {'mu': priors.Normal(sd=10)}.")
    places: dict[str, int | slice] = {}
    parameters: list[Parameter] = []
    assignments: list[Assignment] = []
    for name, given in priors.items():
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name) or name in BOOKKEEPING:
            raise ModelError(f"{name!r} cannot name a parameter. Use a Python name other than {listing(BOOKKEEPING)}.")
        vector = isinstance(given, list | tuple) or (isinstance(given, Normal) and not given.scalar)
        parts = list(given) if isinstance(given, list | tuple) else [given]
        if not parts:
            raise ModelError(f"The list of priors for {name} is empty.")
        first = len(parameters)
        for prior, size in (pair for part in parts for pair in _resolved(name, part)):
            indices = tuple(range(len(parameters), len(parameters) + size))
            lower, upper = map(float, prior.support)
            parameters += [Parameter(f"{name}[{j - first}]" if vector else name, lower, upper) for j in indices]
            assignments.append(Assignment(indices, prior))
            if len(parameters) > MOST_PARAMETERS:
                raise ModelError(f"mcmc takes at most {MOST_PARAMETERS} parameters. For random effects, use fit.")
        places[name] = slice(first, len(parameters)) if vector else first
    return places, JointPrior(tuple(parameters), 0, tuple(assignments))


def _resolved(name: str, prior: Any) -> list[tuple[Prior, int]]:
    """Independent priors, each with the number of parameters that it is for."""
    if not isinstance(prior, Prior):
        raise ModelError(f"The prior for {name} must come from bayesreg.priors, such as Normal(sd=10), not {prior!r}.")
    parts = prior.parts
    for part in parts:
        if isinstance(part, Discrete):
            raise ModelError(f"mcmc samples continuous parameters. Sum {name} out of the likelihood.")
        special = part.on or (isinstance(part, Normal) and (part.conditional or part.relvar))
        if special or isinstance(part, Jeffreys | Zellner | ARGamma):
            raise ModelError(f"{part!r}, the prior for {name}, has a meaning only in a regression model.")
        if part is not prior and isinstance(part, Normal) and not part.scalar:
            raise ModelError(f"A Mixture prior is for one number. For the vector {name}, give a list of them.")
    if isinstance(prior, Borrowed) and len(prior.components) > 1:
        weights, normals = zip(*prior.normals(()))
        moments = [normal.moments(normal.names) for normal in normals]
        joint = [Gaussian(mean, Normal.root(covariance)) for mean, covariance in moments]
        size = len(prior.mean)
        return [(Mixture([normal if size > 1 else normal.one(0) for normal in joint], weights), size)]
    if not isinstance(prior, Normal) or prior.scalar:
        return [(prior, 1)]
    size = max(len(np.atleast_1d(value)) for value in (prior.mean, prior.sd, prior.var, prior.precision, prior.cov))
    mean, covariance = prior.moments(prior.names or range(size))
    if prior.cov is not None and size > 1:
        return [(Gaussian(mean, Normal.root(covariance)), size)]
    pairs = zip(mean.tolist(), np.sqrt(np.diag(covariance)).tolist())
    return [(Normal(centre, sd=sd, lower=prior.lower, upper=prior.upper), 1) for centre, sd in pairs]


def check_signature(loglike: Any, names: list[str]) -> None:
    if not callable(loglike):
        raise ModelError(f"The first argument is the log likelihood, a function, not a {type(loglike).__name__}.")
    try:
        signature = inspect.signature(getattr(loglike, "py_func", loglike), annotation_format=Format.STRING)
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise ModelError(
            f"The log likelihood is called with the priors' names as keywords ({listing(names)}): {error}."
        ) from None
