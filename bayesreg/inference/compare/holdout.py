"""Sampling a fit again without one observation, under the same prior, and that observation's predictive density."""

import copy
import math

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.inference.compare import evidence
from bayesreg.inference.compare.row_densities import RowDensities
from bayesreg.inference.refits import refit_options
from bayesreg.likelihoods.survival import hazard_priors
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.likelihoods.survival.piecewise import PiecewiseLikelihood
from bayesreg.model import existence
from bayesreg.model.distribution import HasChoiceSets
from bayesreg.model.regression import Regression
from bayesreg.posterior.convergence import least_ess
from bayesreg.posterior.diagnostics import correlation_time
from bayesreg.posterior.queries import MonteCarlo
from bayesreg.runtime.arrays import Bools, level_means
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.runtime.streams import derived_seed
from bayesreg.samplers import rule
from bayesreg.targets.columns import triangle

_NO_COUNT = 1e-100
"""The frequency of a row that is left out. It adds nothing to any sum, yet leaves the row's own mean defined."""
_LEAST_DRAWS, _LEAST_ESS = 4000, 100
_GOOD_ERROR, _MOST_ERROR = 0.05, 0.25
"""Monte Carlo errors of a log density: one that is not worth improving, and one too large to be trusted itself."""
_PROPER = "Give a proper prior, such as coeffprior=priors.Normal(sd=...)."


def without(posterior: Posterior, model: Regression, request: Request, row: int) -> Posterior:
    """The posterior without one observation of this row, or of its choice set. Raises `ModelError` if there is none."""
    gone = np.arange(model.size) == row
    if isinstance(distribution := model.likelihood.distribution, HasChoiceSets):
        sets = distribution.sets(model.design.rows())
        gone = sets == sets[row]
    with one_blas_thread():
        if posterior.prior.improper.any():
            _require_posterior(posterior, model, request, gone)
        notes = Notes(quiet=True)
        lighter = request.family.likelihood(_discounted(model, gone), request.link, notes)
        if isinstance(lighter, PiecewiseLikelihood):
            own = posterior.prior.head(len(model.coefficients) + len(lighter.parameters))
            hazard_priors.check(lighter.distribution, lighter.deaths, own)
        if model.fixed.copies and lighter.fixed_effects().names != model.coefficients:
            raise ModelError("Nothing else informs one of the components' coefficients. Drop its term.")
        reduced = model.with_likelihood(lighter, notes)
        changes = {
            "seed": derived_seed(posterior.seed, "left out", row),
            "nmc": max(posterior.options.nmc, _LEAST_DRAWS * posterior.options.thin // posterior.options.nchain),
            "sampling": None,
            "progress": False,
        }
        options = refit_options(posterior.options, changes)
        run = rule.sample(reduced, posterior.prior, options)
    chains = (values.reshape(options.nchain, -1) for values in reduced.publish(run.x).values() if np.ptp(values))
    if any(least_ess(values, _LEAST_ESS) < _LEAST_ESS for values in chains):
        raise ModelError("The chain mixes too poorly. Raise nmc, or give priors that say which values are plausible.")
    return Posterior(reduced, options, posterior.prior, run)


def _discounted(model: Regression, gone: Bools) -> Design:
    """The rows stay, so that the levels, the pooling and the order of the likelihood's rows are those of the fit."""
    design = copy.copy(model.design)
    left = design.freq - gone
    if isinstance(model.likelihood, SurvivalLikelihood):  # A weight is a power here, and moves no hazard interval.
        design.weight = design.weight * left / design.freq
    else:
        design.freq = np.maximum(left, _NO_COUNT)
    return design


def _require_posterior(posterior: Posterior, model: Regression, request: Request, gone: Bools) -> None:
    """A model of the other rows judges. Where it would need a default that the fit did not, the fit's prior fails."""
    prior, design = posterior.prior, copy.copy(model.design)
    design.freq = design.freq - gone
    design = design.take(np.flatnonzero(design.freq))
    design.pattern, used = pd.factorize(design.pattern)  # A model expects every pattern to have a row.
    design.patterns = design.patterns[used]
    rest = request.model_of(design, Notes(quiet=True)).keeping(model.keep)
    flat = np.flatnonzero(prior.improper[: prior.coefficients])
    if len(flat) and rest.coefficients != model.coefficients:
        matrix, absorbed = rest.design.matrix[rest.likelihood.rows][:, model.fixed.kept[flat]], rest.likelihood.absorbed
        sizes = np.linalg.norm(matrix, axis=0)
        if absorbed is not None:
            matrix = matrix - level_means(matrix, absorbed)
        if len(lost := flat[~existence.independent_columns(triangle(matrix), sizes)]):
            names = listing(model.coefficients[j] for j in lost)
            raise ModelError(f"Nothing else informs {names}, so the fit's prior gives no posterior. {_PROPER}")
    own = rest.prior(posterior.options)
    mended = {name for name, improper in zip(own.names, own.improper) if not improper or own.jeffreys > prior.jeffreys}
    if mended & {name for name, improper in zip(prior.names, prior.improper) if improper}:
        raise ModelError(f"The fit's prior gives no posterior: {rest.likelihood.separation}. {_PROPER}")


def log_predictive(whole: Posterior, rest: Posterior, densities: RowDensities, row: int) -> float:
    """The log density of the observation that `rest` lacks, which is the ratio of the two posteriors' constants.

    A plain average over the draws of `rest` would miss the tail in which an outlier has its density.
    """
    outside = densities.integrated(rest.run.x, row)
    if whole.prior.jeffreys:  # That prior follows the rows, so the posteriors differ by more than the observation.
        ratios = special.softmax(outside) * len(outside)
        variance = ratios.var() * np.fmax(correlation_time(ratios.reshape(rest.options.nchain, -1)), 1.0) / len(ratios)
        estimate = MonteCarlo(special.logsumexp(outside) - math.log(len(outside)), math.sqrt(variance))
    else:
        estimate = evidence.bridge(outside, densities.integrated(whole.run.x, row).reshape(whole.options.nchain, -1))
        if not estimate.mcse < _GOOD_ERROR and whole.model.width <= evidence.MOST_PARAMETERS:
            estimate = min(_from_constants(whole, rest, densities, row), estimate, key=lambda value: value.mcse)
    if not estimate.mcse < _MOST_ERROR:
        raise ModelError("It lies too far from the other rows for its density to be estimated. Check it, or raise nmc.")
    return float(estimate)


def _from_constants(whole: Posterior, rest: Posterior, densities: RowDensities, row: int) -> MonteCarlo:
    """For posteriors that hardly overlap. The likelihood may be that of a transform, such as log time."""
    top, bottom, x = evidence.log_constant(whole), evidence.log_constant(rest), whole.run.x[:1]
    jacobian = densities.conditional(x, row)[0] - (whole.model.loglike(x[0]) - rest.model.loglike(x[0]))
    return MonteCarlo(top - bottom + jacobian, math.hypot(top.mcse, bottom.mcse))
