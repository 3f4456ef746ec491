"""A regression's marginal maximum likelihood fit: whether there is one, and how it is reported."""

import copy
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import listing
from bayesreg.likelihoods.glm.likelihood import GLM
from bayesreg.likelihoods.survival.cox import CoxModel
from bayesreg.likelihoods.survival.piecewise import PiecewiseModel
from bayesreg.model.base import Estimate, wald_rows
from bayesreg.model.random.marginal.fit import MarginalFit, NoFit, Problem, maximise
from bayesreg.model.random.marginal.integrals import NormalRows
from bayesreg.model.regression import Regression
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.grouped.factors import Factor


def marginal_fit(base: Regression, factors: Sequence[Factor]) -> MarginalFit:
    """Of `base` with these random effects. Raises `NoFit`."""
    if base.ml.infinite or base.ml.loglike == np.inf:
        raise NoFit(base.ml_doubt())
    for factor in factors:
        if "Intercept" in factor.effects:
            _require_varied_outcomes(base, factor)
    problem = Problem(
        base.likelihood, base.columns, base.auxiliaries, factors, base.unit, _normal_rows(base), _events(base)
    )
    bounds = np.array([[p.lower for p in base.parameters], [p.upper for p in base.parameters]])
    return maximise(problem, [base.within(x, bounds) for x in base.starts()], base.ml.loglike)


def _require_varied_outcomes(base: Regression, factor: Factor) -> None:
    if base.signs is None:
        return
    falls_up, falls_down = (np.bincount(factor.codes, side * base.signs <= 0) > 0 for side in (1, -1))
    if not (falls_up & falls_down).any():  # Laplace's method would find a maximum that the likelihood does not have.
        raise NoFit(f"The outcome never varies within a level of {factor.name}, so its SD has no finite estimate.")


def _normal_rows(base: Regression) -> NormalRows | None:
    if not (isinstance(base, GLM) and base.least_squares):
        return None
    observed, pool = base.observed, base.pool
    within = (base.design.freq * observed.weight) @ (observed.y - base.row_mean[pool.row]) ** 2
    return NormalRows(base.row_mean, base.row_weight, float(within), base.least_squares.n, base.likelihood.constant)


def _events(base: Regression) -> Floats | None:
    """Only where the likelihood is, or is a profile of, that of a Poisson process."""
    if isinstance(base, PiecewiseModel) or (isinstance(base, CoxModel) and base.ties in ("breslow", "efron")):
        return np.asarray((base.design.weight * base.design.freq * base.times.event)[base.rows])
    return None


def auxiliary_rows(base: Regression, fit: MarginalFit, alpha: float) -> list[pd.DataFrame]:
    """The likelihood's own auxiliaries, printed as `base` prints them."""
    own, view = slice(len(base.parameters)), copy.copy(base)
    vars(view)["ml"] = Estimate(fit.x[own], fit.covariance[own, own], fit.loglike)
    return view.ml_auxiliaries(alpha)


def spread_rows(parameters: Sequence[Parameter], fit: MarginalFit, alpha: float) -> pd.DataFrame:
    """For the fit's last parameters. An SD's limits are set on the log scale, and a correlation's on Fisher's z."""
    estimate, error = fit.x[-len(parameters) :], np.sqrt(np.diag(fit.covariance))[-len(parameters) :]
    table = wald_rows([parameter.name for parameter in parameters], estimate, error, alpha, positive=True)
    for j, parameter in enumerate(parameters):
        if parameter.lower < 0 and error[j] > 0:
            half = special.ndtri(1 - alpha / 2) * error[j] / (1 - estimate[j] ** 2)
            table.at[parameter.name, "Lower"] = np.tanh(np.arctanh(estimate[j]) - half)
            table.at[parameter.name, "Upper"] = np.tanh(np.arctanh(estimate[j]) + half)
    return table


def boundary_note(parameters: Sequence[Parameter], factors: Sequence[Factor], fit: MarginalFit) -> str:
    """Which estimates are at an end of their range, if any."""
    found = []
    for parameter, estimate, on_edge in zip(parameters, fit.x, fit.on_edge):
        if on_edge and not np.isnan(estimate):
            edge = min(parameter.lower, parameter.upper, key=lambda bound: abs(bound - estimate))
            value = f"{edge:g}" if abs(edge - estimate) < 1e-3 else "not determined"
            found.append(f"{parameter.name} is {value}")
    for factor in factors:
        if factor.name in fit.singular and not fit.on_edge[factor.places[factor.places >= 0]].any():
            found.append(f"the covariance matrix of {factor.name} is singular")
    if not found:
        return ""
    return (
        f"The maximum likelihood fit is on the boundary: {listing(found)}. An estimate there has no standard error, "
        "and the others take it as known."
    )
