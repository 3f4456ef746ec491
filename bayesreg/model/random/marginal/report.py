"""A regression's marginal maximum likelihood fit: whether there is one, and how it is reported."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from bayesreg.errors import listing
from bayesreg.model import maximum_likelihood
from bayesreg.model.estimates import MLFit, parameter_rows
from bayesreg.model.likelihood import CountsEvents, FixedFit, Likelihood, MayBeNormal
from bayesreg.model.ml_report import MLReport
from bayesreg.model.random.effects import RandomEffects
from bayesreg.model.random.marginal.fit import MarginalFit, NoFit, Problem, maximise
from bayesreg.model.random.scale import grouped_start
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.targets.grouped.factors import GroupingFactor


def marginal_report(likelihood: Likelihood, fit: FixedFit, random: RandomEffects) -> MLReport:
    """With no marginal fit, its `x` is only a start, and its values are those without the random effects."""
    parameters = (*map(Parameter, fit.fixed.names), *likelihood.parameters, *random.parameters)
    try:
        marginal = _marginal_fit(likelihood, fit, random, parameters)
    except NoFit as reason:
        x, count = np.append(grouped_start(likelihood, fit, random), np.zeros(random.size)), len(parameters)
        start = MLFit(x, np.full((count, count), np.nan), np.nan, converged=False)
        return MLReport(
            start, f"There is no maximum likelihood fit. {reason}", MLReport.of(likelihood, fit).values, None
        )
    x = np.concatenate([marginal.x, *(marginal.effects[factor.name].ravel() for factor in random.factors)])
    ml = MLFit(x, marginal.covariance, marginal.loglike)
    singular = {c.name for c in random.correlations if c.factor in marginal.singular}
    regular = [(p.name, v) for p, v, on_edge in zip(parameters, marginal.x, marginal.on_edge) if not on_edge]
    return MLReport(
        ml,
        _boundary_note(parameters, random.factors, marginal),
        {name: float(value) for name, value in regular if name not in singular},
        partial(_rows, likelihood, fit, random, ml),
        f"The random effects are integrated out {'exactly' if marginal.exact else "by Laplace's method"}.",
    )


def _marginal_fit(
    likelihood: Likelihood, fit: FixedFit, random: RandomEffects, parameters: tuple[Parameter, ...]
) -> MarginalFit:
    if fit.ml.infinite or fit.ml.perfect:
        raise NoFit(maximum_likelihood.doubt(likelihood, fit))
    for factor in random.factors:
        if "Intercept" in factor.effects and (signs := likelihood.signs) is not None:
            falls_up, falls_down = (np.bincount(factor.codes, side * signs <= 0) > 0 for side in (1, -1))
            if not (falls_up & falls_down).any():  # Laplace's method would find a maximum that is not there.
                raise NoFit(
                    f"The outcome never varies within a level of {factor.name}, so its SD has no finite estimate."
                )
    problem = Problem(
        likelihood.kernel,
        fit.fixed.columns,
        likelihood.parameters,
        random.factors,
        likelihood.unit,
        likelihood.normal_rows() if isinstance(likelihood, MayBeNormal) else None,
        likelihood.poisson_events() if isinstance(likelihood, CountsEvents) else None,
    )
    bounds = JointPrior(parameters[: random.first], fit.p).bounds
    return maximise(problem, [likelihood.feasible(x, fit.fixed, bounds) for x in fit.starts], fit.ml.loglike)


def _rows(likelihood: Likelihood, fit: FixedFit, random: RandomEffects, ml: MLFit, alpha: float) -> list[pd.DataFrame]:
    p, first = fit.p, random.first
    return [
        maximum_likelihood.coefficient_rows(fit.fixed, ml.x[:p], ml.errors[:p], [], alpha),
        *likelihood.ml_rows(MLFit(ml.x[:first], ml.covariance[:first, :first], ml.loglike), p, alpha),
        *parameter_rows(random.parameters, ml.x[first:], ml.errors[first:], alpha),
    ]


def _boundary_note(parameters: Sequence[Parameter], factors: Sequence[GroupingFactor], fit: MarginalFit) -> str:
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
