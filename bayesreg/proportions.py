"""`proportion`: the exact posterior of one binomial proportion."""

from __future__ import annotations

from typing import Any

import numpy as np

from .analysis import Posterior
from .arrays import Floats
from .errors import ModelError, Notes
from .io.output import write_draws
from .models.proportion import ProportionModel
from .options import read_options, whole_number
from .results import Result
from .samplers import chains
from .samplers.base import Sampler, Steps
from .targets.base import Space


def proportion(events: int, trials: int, prior: Any = "uniform", bayes: Any = None) -> Result:
    """Update a prior for a proportion `p` with `events` out of `trials`.

    The table `ExactPosterior` has no Monte Carlo error. The others, and `prob`, come from independent draws.

    Parameters
    ----------
    prior
        `Beta`, `Jeffreys`, `Uniform`, a `Mixture` of betas, or `Discrete`, for which the table `Posterior` gives each
        value's probability.
    bayes
        The options of the `bayes` block, apart from its priors.
    """
    events, trials = whole_number(events, "events", 0), whole_number(trials, "trials", 0)
    if events > trials:
        raise ModelError(f"There are more events ({events:,}) than trials ({trials:,}). The events come first.")
    options = read_options(True if bayes is None else bayes)
    if options.sampling not in (None, "conjugate") or options.initial or options.initialmle:
        raise ModelError("A proportion's draws are exact. Leave out sampling, initial and initialmle.")
    model = ProportionModel(events, trials, prior, options.tables.alpha[0], Notes())
    joint = model.prior(options)
    chains.check_size(model, options, options.nmc)
    run = chains.run(chains.start(_Exact(model), model, options, np.random.SeedSequence(options.seed)), options)
    result = Result(model, Posterior(model, options, joint, run), model.notes)
    if options.outpost:
        write_draws(result.draws, options.outpost)
    return result


class _Exact(Sampler, Space):
    """Independent draws of p itself."""

    name, independent, cost, dim = "Conjugate", True, 100.0, 1

    def __init__(self, model: ProportionModel) -> None:
        self.model, self.space = model, self

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        return z, np.zeros(len(z))

    def locate(self, x: Floats) -> Floats:
        return x

    def origin(self) -> Floats:
        return self.model.starts()[0]

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        loglike = self.model.log_likelihood(z[:, 0])
        return loglike + self.model.log_prior(z[:, 0]), loglike

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        draws = self.model.after.sample(n, rng)[:, None]
        logp, loglike = self.log_density(draws)
        return Steps(draws, loglike, logp, np.array([n, 0.0]))
