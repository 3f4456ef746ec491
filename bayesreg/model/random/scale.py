"""The size that random effects would have if they mattered, from which default priors and searches start."""

import numpy as np

from bayesreg.model.likelihood import FixedFit, Likelihood
from bayesreg.model.random.effects import RandomEffects
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import invert_upper, triangle
from bayesreg.targets.grouped.factors import GroupingFactor


def unit_root(likelihood: Likelihood, factor: GroupingFactor) -> Floats:
    """A root of the covariance with which a level's effects move its predictors by about one unit.

    It does not depend on the columns' units and origins.
    """
    return likelihood.effect_unit * invert_upper(triangle(factor.matrix, likelihood.count / likelihood.count.sum()))


def grouped_start(likelihood: Likelihood, fit: FixedFit, random: RandomEffects) -> Floats:
    """The parameters, with SDs that move the predictors by half a unit, or by less where the link has limits."""
    x = np.append(fit.starts[0], np.zeros(len(random.parameters)))
    for factor in random.factors:
        root, used = unit_root(likelihood, factor), factor.places >= 0
        sds = np.linalg.norm(root, axis=1)
        x[factor.places[used]] = (root @ root.T / sds / sds[:, None])[used]
        x[np.diag(factor.places)] = sds / (8 if likelihood.kernel.has_boundary else 2)
        factor.make_partial(x)
    return x
