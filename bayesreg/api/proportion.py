"""`proportion`: the exact posterior of one binomial proportion."""

from typing import Any

from bayesreg.api.fit import fit_model
from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.proportion import ProportionModel, prior_of_p
from bayesreg.options import read_options
from bayesreg.results.result import Result
from bayesreg.runtime.arguments import whole_number


def proportion(events: int, trials: int, prior: Any = None, bayes: Any = None) -> Result:
    """Update a prior for a proportion `p` with `events` out of `trials`.

    The table `ExactPosterior` has no Monte Carlo error. The others, and `prob`, come from independent draws.

    Parameters
    ----------
    prior
        `Beta`, `Jeffreys`, `Uniform`, a `Mixture` of betas, or `Discrete`, for which the table `Posterior` gives each
        value's probability. The default is uniform.
    bayes
        The options of the `bayes` block. Of its priors there is only `prior={"p": ...}`.
    """
    events, trials = whole_number(events, "events", 0), whole_number(trials, "trials", 0)
    if events > trials:
        raise ModelError(f"There are more events ({events:,}) than trials ({trials:,}). The events come first.")
    options = read_options(True if bayes is None else bayes)
    if options.prior:
        in_block = prior_of_p(options.prior)
        if prior is not None:
            raise ModelError("p has two priors, from prior= and from the bayes block. Give it only one.")
        prior = in_block
    return fit_model(ProportionModel(events, trials, prior, options.tables.alpha[0], Notes()), options)
