"""The posterior of a model with random effects, whitened at each of its modes."""

from typing import TYPE_CHECKING

import numpy as np

from bayesreg.model.base import Model
from bayesreg.model.random import conflict, priors
from bayesreg.priors.joint import JointPrior
from bayesreg.targets.base import Target
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.grouped import antimodes
from bayesreg.targets.grouped.mixture import SummedTarget
from bayesreg.targets.grouped.target import GroupedTarget
from bayesreg.targets.modes import mixture_variants

if TYPE_CHECKING:
    from bayesreg.model.random.model import GroupedModel

MOST_COMBINATIONS = 6
"""Of the components of Mixture priors. Each costs a likelihood in every step."""


def target(model: GroupedModel, prior: JointPrior) -> Target:
    parts = []
    for variant in mixture_variants(prior, MOST_COMBINATIONS, " with random effects"):
        sides = _whitened(model, variant)
        priors.check_mass_near_zero(model, variant, sides[0])
        conflict.refuse_two_modes(variant, sides[0], lambda wide: _whitened(model, wide)[0])
        parts += sides
    return SummedTarget(tuple(parts), prior) if len(parts) > 1 else parts[0]


def _whitened(model: GroupedModel, prior: JointPrior) -> list[GroupedTarget]:
    own = model.base_prior(prior)
    dense = model.base.target(own) if model.inner else model.base.target_at(np.zeros(0), own)
    assert isinstance(dense, DenseTarget)
    start = model.starts()[0]
    start[model.inner :] = Model.within(model, start, prior.bounds)[model.inner :]
    return antimodes.whiten_sides(dense, model.factors, prior, start, model.absorbed)
