"""`mcmc`: the samplers, tables and plots, for a log likelihood that the user writes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from bayesreg.api.fit import fit_model
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.custom.model import CustomModel
from bayesreg.options import read_options
from bayesreg.results.result import Result


def mcmc(
    loglike: Callable[..., Any], priors: Mapping[str, Any], bayes: Any = None, *, vectorized: bool = False
) -> Result:
    """Sample the posterior of any log likelihood.

    Parameters
    ----------
    loglike
        Called with the parameters as keywords. It returns one number, which is -inf where they are impossible. A
        function compiled by `numba.njit` is called without the interpreter.
    priors
        A prior for each parameter, which also sets its range. A list of priors, or a `Normal` with several means or a
        covariance matrix, makes a vector.
    bayes
        The options of the `bayes` block. Its `prior` adds to `priors`.
    vectorized
        Whether `loglike` takes many draws at once, along a first axis of every parameter, and returns a value for each.
    """
    if not isinstance(vectorized, bool):
        raise ModelError(f"vectorized takes True or False, not {vectorized!r}.")
    options = read_options(True if bayes is None else bayes)
    if options.prior and isinstance(priors, Mapping):
        if twice := [name for name in options.prior if str(name).partition("[")[0] in priors]:
            raise ModelError(f"{listing(twice)} has two priors, from priors= and from the bayes block. Give only one.")
        priors = {**priors, **options.prior}
    model = CustomModel(loglike, priors, vectorized, options.initial, Notes())
    model.prior(options)
    findings = model.findings
    if (findings.unbounded.any() or findings.doubt) and not options.sampling:
        options = replace(options, sampling="rwm")  # No sampler can pass the verdict, so take the cheapest.
    if findings.ridge and not findings.unbounded.any():
        model.notes.add(
            "The posterior lies along a thin, curved ridge, as when the data identify only a product of parameters. "
            "Reparameterise, or narrow the priors."
        )
    result = fit_model(model, options)
    if model.complaints(result.posterior.run.draws.x):
        _ = result.verdict
    return result
