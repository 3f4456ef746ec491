"""A regression's posterior, whitened at each of its modes."""

from dataclasses import replace

import numpy as np

from bayesreg.model.likelihood import FixedFit, Likelihood
from bayesreg.model.random import conflict, priors
from bayesreg.model.random.effects import RandomEffects
from bayesreg.model.random.scale import grouped_start
from bayesreg.priors.joint import JointPrior
from bayesreg.targets.base import Target
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.grouped import antimodes
from bayesreg.targets.grouped.summed import SummedTarget
from bayesreg.targets.grouped.target import GroupedTarget
from bayesreg.targets.modes import inside_bounds, mixture_variants, whiten

MOST_COMBINATIONS = 6
"""Of the components of Mixture priors, with random effects. Each costs a likelihood in every step."""
_LOOSE = 3.0
"""A standard error this large for the log of a parameter means that its estimate is on its way to a bound."""


def fixed_target(likelihood: Likelihood, fit: FixedFit, prior: JointPrior) -> Target:
    """Without random effects. Where the maximum is regular, the search starts there."""
    if own := likelihood.own_target(prior, fit):
        return own
    ml, others = fit.ml, [likelihood.target_at(x, fit.fixed, prior) for x in fit.starts[1:]]
    same_bounds = np.array_equal(prior.bounds, JointPrior(prior.parameters, fit.p).bounds)
    regular = ml.converged and not ml.infinite and same_bounds
    if not (regular and ml.target and np.abs(ml.target.root[fit.p :]).max(initial=0) <= _LOOSE):
        return whiten([likelihood.target_at(fit.starts[0], fit.fixed, prior), *others])
    start = replace(ml.target, prior=prior, jacobian=True)
    return whiten([start, *others]) if prior.assignments or prior.jeffreys or likelihood.parameters or others else start


def grouped_target(likelihood: Likelihood, fit: FixedFit, random: RandomEffects, prior: JointPrior) -> Target:
    def whitened(prior: JointPrior) -> list[GroupedTarget]:
        own = prior.head(random.first)
        dense = (
            fixed_target(likelihood, fit, own) if random.first else likelihood.target_at(np.zeros(0), fit.fixed, own)
        )
        assert isinstance(dense, DenseTarget)
        start = grouped_start(likelihood, fit, random)
        start[random.first :] = inside_bounds(start, prior.bounds)[random.first :]
        return antimodes.whiten_sides(dense, random.factors, prior, start, priors.left_out_baselines(likelihood))

    parts = []
    for variant in mixture_variants(prior, MOST_COMBINATIONS, " with random effects"):
        sides = whitened(variant)
        priors.check_mass_near_zero(random, variant, sides[0])
        conflict.refuse_two_modes(variant, sides[0], lambda wide: whitened(wide)[0])
        parts += sides
    return SummedTarget(tuple(parts), prior) if len(parts) > 1 else parts[0]
