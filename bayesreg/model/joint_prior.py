"""A regression's joint prior: what the user stated, then the defaults, and then the tests that it gives a posterior."""

from dataclasses import replace

import numpy as np

from bayesreg.errors import ModelError, Notes, listing
from bayesreg.model import maximum_likelihood, separation, stated, vague
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import CountsEvents, FixedFit, Likelihood
from bayesreg.model.random import priors as random_priors
from bayesreg.model.random.effects import RandomEffects
from bayesreg.options import Options
from bayesreg.priors import Improper, Uniform
from bayesreg.priors.coefficients import CoefficientPriors, Coefficients, choose
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime.arrays import Floats


def joint_prior(
    likelihood: Likelihood, fit: FixedFit, random: RandomEffects | None, options: Options, notes: Notes
) -> JointPrior:
    parameters = (*map(Parameter, fit.fixed.names), *likelihood.parameters)
    chosen, others = stated_priors(likelihood, fit, random, options, notes)
    if any(isinstance(a.prior, Improper) and not a.prior.proper for a in chosen.assignments):
        raise ModelError("A 1/x prior on a coefficient gives no posterior. Give it both bounds, or use Uniform.")
    if not (parameters or random or isinstance(likelihood, CountsEvents)):  # A baseline hazard alone has curves.
        raise ModelError("The model has no parameter to sample. Add a term to the formula.")
    informative = [a for a in chosen.assignments if not (isinstance(a.prior, Uniform) and np.isinf(a.bounds).all())]
    own = [a for a in others if a.indices[0] < len(parameters)]
    covered = {j for assignment in own for j in assignment.indices}
    defaults = [likelihood.default_prior(j, fit) for j in range(fit.p, len(parameters)) if j not in covered]
    assignments = (*informative, *sorted(own + defaults, key=lambda a: a.indices[0]))
    prior = likelihood.completed(JointPrior(parameters, fit.p, assignments, title=chosen.title), chosen, fit, notes)
    if prior.jeffreys and random:
        raise ModelError("Jeffreys' prior is not available with random effects. Use the default, or a normal prior.")
    separation.refuse_heavy_collinear(fit, prior)
    if names := separation.unbounded(likelihood, fit, prior):
        raise separation.no_posterior(likelihood, names)
    vague.check(prior, fit, notes)
    return random_priors.extended(prior, others[len(own) :], likelihood, fit, random, notes) if random else prior


def stated_priors(
    likelihood: Likelihood, fit: FixedFit, random: RandomEffects | None, options: Options, notes: Notes
) -> tuple[CoefficientPriors, list[Assignment]]:
    """The coefficients' priors, and the other parameters'."""
    fixed, readers = fit.fixed, likelihood.prior_readers(fit.p, notes)
    if random:
        readers = random_priors.readers(random, frailty=isinstance(likelihood, CountsEvents)) | readers
    names = [*fixed.names, *(p.name for p in (*likelihood.parameters, *(random.parameters if random else ())))]
    coefficients = _described(likelihood, fit)
    return stated.read(
        options, names, [*fixed.listed, *fixed.terms], lambda given: choose(given, coefficients, notes), readers
    )


def with_proper_priors(likelihood: Likelihood, fit: FixedFit, options: Options) -> list[str]:
    """The columns, aliased or not, to which the user gave a proper prior that does not depend on the data."""
    fixed, count = fit.fixed, len(fit.fixed.listed)
    every = replace(
        _described(likelihood, fit),
        names=fixed.listed,
        aliased=(),
        root=np.eye(count),
        variances=lambda: np.ones(count),
    )
    named = {key: prior for key, prior in (options.prior or {}).items() if key in fixed.listed or key in fixed.terms}
    assignments = [
        a for given in (options.coeffprior, named) for a in choose(given, every, Notes(quiet=True)).assignments
    ]
    names = [fixed.listed[j] for a in assignments if a.prior.proper and not a.from_data for j in a.indices]
    if fixed.copies and (lost := [name for name in names if name in fixed.aliased]):
        raise ModelError(f"{listing(lost)} is aliased, and a mixture cannot keep it under its prior. Drop that term.")
    return names


def _described(likelihood: Likelihood, fit: FixedFit) -> Coefficients:
    def ml_variances() -> Floats:
        if fit.ml.infinite or not fit.ml.converged:
            doubt = maximum_likelihood.doubt(likelihood, fit)
            raise ModelError(f"relvar= needs the maximum likelihood variances. {doubt} Give sd= or var=.")
        return np.where(np.isin(fixed.names, fixed.collinear), 1.0, np.diag(fit.ml.covariance)[: fit.p])

    fixed: FixedEffects = fit.fixed
    coding = likelihood.design.coding
    loose = set(coding.levels) - coding.chosen
    unanchored = frozenset(
        term
        for term, factors in coding.factors.items()
        if any(f"{factor}[T." in name for factor in loose.intersection(factors) for name in coding.terms[term])
    )
    scales = [j for j, parameter in enumerate(likelihood.parameters, fit.p) if parameter.scales_variance]
    dispersion = scales[0] if scales else -1
    return Coefficients(fixed.names, fixed.raw_root, ml_variances, fixed.terms, unanchored, fixed.aliased, dispersion)
