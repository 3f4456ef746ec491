"""The marginal likelihood, by Meng and Wong's bridge between the posterior draws and an independence proposal."""

import math

import numpy as np
from scipy import special

from bayesreg.errors import ModelError, listing, warn
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.observations import response_jacobian
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.regression import Regression
from bayesreg.posterior.diagnostics import correlation_time
from bayesreg.posterior.queries import MonteCarlo
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.runtime.streams import stream
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.t_mixture import log_densities

MOST_PARAMETERS = 2_500
_PROPOSALS, _DRAWS = 20_000, 4_000
_PRIOR_DRAWS, _LEAST_ALLOWED = 100_000, 100
"""With fewer possible draws of the prior than the second, their share has an error of over a tenth."""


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
    model = posterior.model
    if isinstance(model, Regression) and model.likelihood.kernel.has_boundary:
        if model.design.groups or any(assignment.by >= 0 for assignment in prior.assignments):
            return (
                "This link allows only some predictors, and with random effects or a conditional prior the share of "
                "the prior that it allows is not computed. Use a link that allows all, such as log or logit."
            )
        if _allowed_share(posterior, model) * _PRIOR_DRAWS < _LEAST_ALLOWED:
            return (
                "Nearly all of the coefficients' prior gives some row a mean that is impossible under this link. Give "
                "a prior on plausible values."
            )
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
    if not isinstance(model, Regression):
        return constant
    value, error = constant + response_jacobian(model, posterior.run.x[0]), constant.mcse
    if model.likelihood.kernel.has_boundary:
        share = _allowed_share(posterior, model)
        value, error = value - math.log(share), math.hypot(error, math.sqrt((1 - share) / (share * _PRIOR_DRAWS)))
    return MonteCarlo(value, error)


def _allowed_share(posterior: Posterior, model: Regression) -> float:
    """The prior probability that every row's mean is possible. The prior in use is cut to that, and scaled up."""
    rng, count = stream(posterior.seed, "allowed"), len(model.coefficients)
    beta = np.empty((_PRIOR_DRAWS, count))
    for assignment in posterior.prior.assignments:
        if assignment.indices[0] < count:
            beta[:, assignment.indices] = assignment.prior.sample(_PRIOR_DRAWS, rng).reshape(_PRIOR_DRAWS, -1)
    (lower, upper), columns = model.likelihood.kernel.domain, model.fixed.columns
    for start in range(0, len(columns.matrix), 32):
        eta = beta @ columns.matrix[start : start + 32].T + columns.offset[start : start + 32]
        beta = beta[((eta > lower) & (eta < upper)).all(axis=1)]
    return len(beta) / _PRIOR_DRAWS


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
