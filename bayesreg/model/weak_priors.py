"""Default priors for coefficients that a flat prior would not hold. They do not depend on the columns' units."""

from dataclasses import replace

import numpy as np

from bayesreg.errors import Notes, listing
from bayesreg.model.likelihood import FixedFit
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.columns import invert_upper, triangle
from bayesreg.thresholds import WEAK_SD


def with_weak_prior(
    prior: JointPrior, fit: FixedFit, which: Bools, eta: float | None, sd: float, step: float | None = None
) -> JointPrior:
    """Add a normal prior for the coefficients in `which`, under which predictors lie about `sd` from `eta`.

    Without `eta` its mean is 0. It is very wide for a rare level, so `step` may cap the SD of the effect of each column
    that has two values.
    """
    if not which.any():
        return prior
    fixed = fit.fixed
    root, matrix = fixed.columns.root / sd, fixed.columns.matrix
    if step is not None:
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        two_valued = ((matrix == low) | (matrix == high)).all(axis=0)
        root = np.vstack([root, np.diag(np.where(two_valued, (high - low) / step, 0.0))])
    mean = np.zeros(len(which)) if eta is None else fixed.no_effects(eta)
    factor, effects = invert_upper(triangle(root)), clear_effects(fit, mean)
    beyond = which & (effects > np.linalg.norm(factor, axis=1))
    if beyond.any():
        factor = np.hstack([factor, np.diag(WEAK_SD * effects)[:, beyond]])
        root = invert_upper(triangle(factor.T)).T
    indices = np.flatnonzero(which).tolist()
    weak = Gaussian(mean, root).marginal(indices)
    assignment = Assignment.weak_default(tuple(indices), weak if len(indices) > 1 else weak.one(0))
    return replace(prior, assignments=(replace(assignment, widened=bool(beyond.any())), *prior.assignments))


def clear_effects(fit: FixedFit, centre: Floats) -> Floats:
    """How far each coefficient's estimate is from `centre`, if it is finite and over a standard error away, or else 0.

    A few huge values can set a column's SD while telling nothing of its coefficient. A default that follows the SD
    alone would then rule out the effect that the other rows show. A mixture's components all get the largest.
    """
    distance = np.abs(fit.ml.x[: fit.p] - centre)
    effects = np.where((distance > fit.ml.errors[: fit.p]) & ~np.isin(fit.fixed.names, fit.ml.infinite), distance, 0.0)
    effects[np.isin(fit.fixed.names, fit.fixed.collinear)] = 0.0
    copies = max(fit.fixed.copies, 1)
    return np.tile(effects.reshape(copies, -1).max(axis=0), copies)


def note_decided(fit: FixedFit, which: Bools, cause: str, notes: Notes) -> None:
    """Say so, if the weak prior of the coefficients in `which` is all that keeps some of them finite."""
    if names := [name for name in fit.ml.infinite if which[fit.fixed.names.index(name)]]:
        notes.add(f"The prior decides the size of {listing(names)}, because {cause}.")
