"""The marginal likelihood, by Meng and Wong's bridge between the posterior draws and an independence proposal."""

import math

import numpy as np
from scipy import special

from ..analysis import Posterior
from ..arrays import Floats
from ..errors import ModelError, listing, warn
from ..models.proportion import ProportionModel
from ..models.regression import Regression
from ..parallel import one_blas_thread
from ..posterior.diagnostics import correlation_time
from ..posterior.queries import MonteCarlo
from ..samplers.proposal import Proposal
from ..samplers.t_mixture import log_densities
from ..streams import stream
from .outcome import response_jacobian

MOST_PARAMETERS = 2_500
_PROPOSALS, _DRAWS = 20_000, 4_000


def obstacle(posterior: Posterior) -> str:
    """Why the fit has no marginal likelihood. Empty if it has one."""
    prior = posterior.prior
    if prior.jeffreys:
        return "A marginal likelihood needs proper priors with known constants, and Jeffreys' prior has none."
    if prior.improper.any():
        names = listing(np.array(prior.names)[prior.improper])
        return (
            f"A marginal likelihood needs proper priors, and the prior for {names} is improper. Give it a proper one."
        )
    if (size := posterior.run.x.shape[1]) > MOST_PARAMETERS:
        return f"A marginal likelihood is computed for up to {MOST_PARAMETERS:,} parameters and effects, not {size:,}."
    return ""


def log_marginal(posterior: Posterior) -> MonteCarlo:
    """Of the response as the formula gives it."""
    if reason := obstacle(posterior):
        raise ModelError(reason)
    model = posterior.model
    if isinstance(model, ProportionModel):
        return MonteCarlo(model.log_evidence, 0.0)
    constant = log_constant(posterior)
    if constant.mcse == math.inf:
        raise ModelError("The posterior is too far from normal for its marginal likelihood to be estimated.")
    if not constant.mcse < 0.2:
        warn(
            f"The log marginal likelihood has a Monte Carlo error of {constant.mcse:.2g}, which may itself be too low."
        )
    jacobian = response_jacobian(model, posterior.run.x[0]) if isinstance(model, Regression) else 0.0
    return MonteCarlo(constant + jacobian, constant.mcse)


def log_constant(posterior: Posterior) -> MonteCarlo:
    """The log of the integral of the likelihood times the prior, proper or not."""
    x, rng = posterior.run.draws.x, stream(posterior.seed, "bridge")
    with one_blas_thread():
        target = posterior.model.target(posterior.prior)
        proposal = Proposal(target, rng)
        batches = (proposal.draw(_PROPOSALS // 10, rng) for _ in range(10))
        proposed = np.concatenate([batch.logp - batch.logq for batch in batches])
        wanted = _DRAWS // 8 if proposal.efficiency > 0.5 else _DRAWS
        thinned = x[:, :: max(1, x.shape[0] * x.shape[1] // wanted)]
        z = target.locate_draws(thinned.reshape(-1, x.shape[2]), rng)
        sampled = target.log_density(z)[0] - log_densities(proposal.table, z)
    estimate = bridge(proposed, sampled.reshape(len(thinned), -1))
    return MonteCarlo(estimate + target.log_volume, estimate.mcse)


def bridge(proposed: Floats, sampled: Floats) -> MonteCarlo:
    """The log normalising constant, and Fruhwirth-Schnatter's estimate of its error: infinite, with no overlap.

    The arguments are log ratios of the two densities: at proposals, and at posterior draws with a row per chain.
    """
    odds = math.log(sampled.size / proposed.size)
    value = float(np.median(sampled))
    for _ in range(1000):
        ours, theirs = special.expit(proposed - value + odds), special.expit(value - odds - sampled)
        if not (ours.sum() > 1e-150 and theirs.sum() > 1e-150):
            return MonteCarlo(math.nan, math.inf)
        step = math.log(ours.sum() / theirs.sum())
        value += step
        if abs(step) < 1e-10:
            break
    if ours.sum() < 1:  # Not one draw's worth lies where both densities do, so the error cannot be judged.
        return MonteCarlo(value, math.inf)
    time = np.fmax(correlation_time(theirs), 1.0)
    variance = ours.var() / ours.mean() ** 2 / ours.size + time * theirs.var() / theirs.mean() ** 2 / theirs.size
    return MonteCarlo(value, math.sqrt(variance))
