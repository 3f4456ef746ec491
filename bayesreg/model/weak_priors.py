"""Default priors for coefficients that a flat prior would not hold. They do not depend on the columns' units."""

from dataclasses import replace

import numpy as np

from bayesreg.errors import Notes, listing
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Bools


def with_weak_prior(
    prior: JointPrior, fixed: FixedEffects, which: Bools, eta: float | None, sd: float, step: float | None = None
) -> JointPrior:
    """Add a normal prior for the coefficients in `which`, under which predictors lie about `sd` from `eta`.

    Without `eta` its mean is 0. It is very wide for a rare level, so `step` may cap the SD of the effect of each column
    that has two values.
    """
    if not which.any():
        return prior
    root, matrix = fixed.columns.root / sd, fixed.columns.matrix
    if step is not None:
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        two_valued = ((matrix == low) | (matrix == high)).all(axis=0)
        root = np.vstack([root, np.diag(np.where(two_valued, (high - low) / step, 0.0))])
    indices = np.flatnonzero(which).tolist()
    weak = Gaussian(np.zeros(len(which)) if eta is None else fixed.no_effects(eta), root).marginal(indices)
    assignment = Assignment.weak_default(tuple(indices), weak if len(indices) > 1 else weak.one(0))
    return replace(prior, assignments=(assignment, *prior.assignments))


def note_decided(fit: FixedFit, which: Bools, cause: str, notes: Notes) -> None:
    """Say so, if the weak prior of the coefficients in `which` is all that keeps some of them finite."""
    if names := [name for name in fit.ml.infinite if which[fit.fixed.names.index(name)]]:
        notes.add(f"The prior decides the size of {listing(names)}, because {cause}.")
