"""The maximum of a likelihood over its fixed effects and its own parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.errors import listing
from bayesreg.model import separation
from bayesreg.model.estimates import MLFit, wald_rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, Likelihood, MayBeNormal
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.targets.modes import highest_peak

_QUICK_STEPS, _STEPS, _PATIENT_STEPS = 25, 100, 200
"""Newton's method needs under ten steps for a regular maximum, and never settles if the estimate is infinite."""
_FAR_OUT = 1e3
"""In the predictor's units, the SD of the ridge that stops a search for an infinite estimate."""


@one_blas_thread()
def fit_fixed(likelihood: Likelihood, fixed: FixedEffects, grouped: bool) -> FixedFit:
    """`fixed` must have no collinear columns."""
    least_squares = likelihood.least_squares(fixed) if isinstance(likelihood, MayBeNormal) else None
    known = likelihood.known_maximum(fixed, least_squares)
    closed_form = known and least_squares and not known.perfect
    starts = [known.x] if known and closed_form else likelihood.starts(fixed)
    return FixedFit(fixed, starts, known or _search(likelihood, fixed, starts), least_squares, grouped)


def _search(likelihood: Likelihood, fixed: FixedEffects, starts: list[Floats]) -> MLFit:
    p = len(fixed.names)
    parameters = (*map(Parameter, fixed.names), *likelihood.parameters)

    def maximum(steps: int, *penalties: Assignment) -> tuple[MLFit, bool]:
        prior = JointPrior(parameters, p, (*penalties, *likelihood.pinned(p)))
        peak = highest_peak([likelihood.target_at(x, fixed, prior) for x in starts], steps)
        return MLFit.at(peak), peak.on_boundary

    (ml, on_boundary), infinite = maximum(_QUICK_STEPS), []
    if not likelihood.surely_finite(fixed, ml):
        moving, _ = separation.recession_cone(likelihood, fixed, np.ones(p, bool))
        infinite = [fixed.names[j] for j in np.flatnonzero(moving)]
    if infinite:  # Far out, the other estimates have reached their limits.
        ridge = Gaussian(np.zeros(p), fixed.columns.root / (_FAR_OUT * likelihood.unit))
        ml, _ = maximum(_STEPS, Assignment(tuple(range(p)), ridge))
    elif not (ml.converged or on_boundary):
        ml, _ = maximum(_PATIENT_STEPS)
    loglike = likelihood.kernel.evaluate(fixed.eta(ml.x[:p]), ml.x[p:])[0]
    return replace(ml, loglike=loglike, infinite=infinite, target=None if likelihood.pinned(p) else ml.target)


def widened(fit: FixedFit, fixed: FixedEffects) -> FixedFit:
    """The same fit, among effects that also have collinear columns. Their coefficients are 0."""
    others = len(fit.ml.x) - fit.p
    present = np.append(np.isin(fixed.names, fit.fixed.names), np.ones(others, bool))
    embedding = np.eye(len(present))[:, present]
    covariance = embedding @ fit.ml.covariance @ embedding.T
    ml = replace(fit.ml, x=embedding @ fit.ml.x, covariance=covariance, target=None)
    return FixedFit(fixed, [embedding @ x for x in fit.starts], ml, None, fit.grouped)


def doubt(likelihood: Likelihood, fit: FixedFit) -> str:
    """What is wrong with the estimates, if anything."""
    if own := likelihood.ml_doubt(fit):
        return own
    if fit.ml.infinite:
        return f"The maximum likelihood estimate of {listing(fit.ml.infinite)} is infinite: {likelihood.separation}."
    if not fit.ml.converged:
        return (
            "The likelihood has no regular maximum: it is highest on the edge of the parameters' range, or far "
            "out. The maximum likelihood table gives the best point found, without standard errors."
        )
    return ""


def coefficient_rows(
    fixed: FixedEffects, estimates: Floats, errors: Floats, infinite: Sequence[str], alpha: float
) -> pd.DataFrame:
    """An aliased column has DF 0 and the estimate 0, as in SAS."""
    place = {name: j for j, name in enumerate(fixed.names)}
    places = np.array([place.get(name, -1) for name in fixed.listed], np.int64)
    known = ~np.isin(fixed.listed, list(infinite))
    estimates, errors = np.append(estimates, 0.0)[places], np.append(errors, np.nan)[places]
    table = wald_rows(fixed.listed, np.where(known, estimates, np.nan), np.where(known, errors, np.nan), alpha)
    return table.assign(DF=(places >= 0).astype(int))
