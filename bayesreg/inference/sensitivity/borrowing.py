"""A posterior as the prior of a later fit."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import ModelError, listing
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.selection import chosen, is_hazard
from bayesreg.inference.sensitivity import normal_mixture
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.parameterisation import adjusted_for, definitions, group_key
from bayesreg.model.regression import Regression
from bayesreg.posterior.estimates import moments
from bayesreg.priors import Beta, Mixture, Prior
from bayesreg.priors.borrowed import Borrowed, BorrowedBeta, Component, component_moments
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.grouped.factors import GroupingFactor

_MOST_SKEW, _LEAST_KURTOSIS, _MOST_KURTOSIS = 1.0, -0.8, 3.0
"""Beyond these one normal will not do. The log of a rate with one event has a skew of -1.14."""
_MOST_SHAPED = 8
"""The parameters whose shape a mixture is fitted to. Its five parts can follow no more."""
_MOST_MISFIT = 0.1
"""The most that a borrowed prior may be off in a probability, beyond the noise of the draws."""
_STEADY_VARIANCE = 2.0
"""If a new group's variance differs less than this many times between draws, one normal describes that group."""


def as_prior(posterior: Posterior, discount: Any, parameters: Any) -> Prior:
    if not isinstance(discount, Real) or not 0 < float(discount) <= 1:
        raise ModelError(f"discount is the share of the information to keep: above 0 and at most 1, not {discount!r}.")
    model, discount = posterior.model, float(discount)
    printed = model.publish(posterior.run.x)
    if isinstance(model, Regression) and model.fixed.copies:
        raise ModelError("A mixture's components need not be the same ones in another fit, so they cannot be borrowed.")
    if isinstance(model, ProportionModel):
        chosen(model, "p" if parameters is None else parameters, printed)
        return _power_prior(model, discount)
    names = _names(posterior, parameters, list(printed))
    draws = np.array([np.log(printed[name]) if is_hazard(model, name) else printed[name] for name in names])
    _require_variances(posterior, names, draws)
    components = _components(posterior, names, draws)
    mean, cov = _overall_moments(components)
    is_one_normal = len(components) == 1 and not components[0]["new_level"]
    return Borrowed(
        **_labelled(names, mean, cov / discount),
        discount=discount,
        meaning=definitions(model.likelihood, names) if isinstance(model, Regression) else {},
        adjusted_for=adjusted_for(model.design, names) if isinstance(model, Regression) else {},
        components=[] if is_one_normal else components,
    )


def _labelled(names: Sequence[str], mean: Floats, cov: Floats) -> dict[str, Any]:
    return {"mean": pd.Series(mean, names), "cov": pd.DataFrame(np.atleast_2d(cov), names, names)}


def _power_prior(model: ProportionModel, discount: float) -> Prior:
    """The exact one: the posterior from that share of the counts."""
    counts: Any = discount * model.events, discount * model.trials
    after: Prior = ProportionModel(counts[0], counts[1], model.before, model.alpha, model.notes).after
    parts = after.parts
    marked = [BorrowedBeta(part.a, part.b) if isinstance(part, Beta) else part for part in parts]
    return Mixture(marked, after.weights) if isinstance(after, Mixture) else marked[0]


def _names(posterior: Posterior, parameters: Any, printed: list[str]) -> list[str]:
    model = posterior.model
    coefficients = [name for name in model.coefficients if name in printed]
    if parameters is None and not coefficients:
        parameters = "Lambda" if any(is_hazard(model, name) for name in printed) else printed
    names = coefficients if parameters is None else chosen(model, parameters, printed)
    hazards = [name for name in names if is_hazard(model, name)]
    if isinstance(model, Regression) and (others := [n for n in names if n not in coefficients and n not in hazards]):
        raise ModelError(
            f"as_prior borrows coefficients or baseline hazards, not {listing(others)}. Give that its own prior."
        )
    if 0 < len(hazards) < len(names):
        raise ModelError(
            "Coefficients go to coeffprior and baseline hazards to hazardprior, so call as_prior once for each."
        )
    return names


def _require_variances(posterior: Posterior, names: list[str], draws: Floats) -> None:
    if draws.shape[1] < 20 * len(names) + 80:
        raise ModelError(f"{draws.shape[1]:,} draws are too few to estimate this prior's covariance. Raise nmc.")
    tails = {} if is_hazard(posterior.model, names[0]) else posterior.model.tail_indices(posterior.prior)
    sd = moments(np.sort(draws), np.array([tails.get(name, np.inf) for name in names]))[:, 1]
    if (heavy := ~(sd > 0)).any():
        raise ModelError(
            f"The posterior of {listing(np.array(names)[heavy])} has no finite, positive variance, so no normal prior "
            "can stand for it. Fit with a stronger prior."
        )


def _far_from_normal(draws: Floats) -> list[int]:
    """The positions of such parameters, the most skewed first."""
    standard = (draws - draws.mean(axis=1, keepdims=True)) / draws.std(axis=1, keepdims=True)
    skew, kurtosis = np.abs((standard**3).mean(axis=1)), (standard**4).mean(axis=1) - 3
    far = (skew > _MOST_SKEW) | (kurtosis > _MOST_KURTOSIS) | (kurtosis < _LEAST_KURTOSIS)
    return [int(j) for j in np.argsort(-skew) if far[j]]


def _components(posterior: Posterior, names: list[str], draws: Floats) -> list[Component]:
    """The posterior as a mixture of normals, each with what a new level of each grouping factor would add to it."""
    model, x = posterior.model, posterior.run.x
    effects = {}
    if isinstance(model, Regression) and model.random:
        for factor in model.random.factors:
            if (loadings := _loadings(model, factor, names)).any():
                effects[group_key(factor.name)] = loadings, *_effect_moments(factor, x)
    new_variance = np.zeros(len(x))
    for loadings, _, cov in effects.values():
        scaled = loadings / draws.std(axis=1, keepdims=True)
        new_variance += np.einsum("ef,def->d", scaled.T @ scaled, cov)

    shaped = _far_from_normal(draws)[:_MOST_SHAPED]
    features = draws[shaped]
    low, high = len(names) + np.quantile(new_variance, [0.02, 0.98])
    if high > _STEADY_VARIANCE * low:
        membership = normal_mixture.slices(new_variance)
        if shaped:
            membership = normal_mixture.refined(membership, np.vstack([features, np.sqrt(new_variance)]))
        else:  # The population's coefficients are less certain where the groups differ more.
            varying = np.any([loadings.any(axis=1) for loadings, _, _ in effects.values()], axis=0)
            features = draws[varying].mean(axis=0, keepdims=True)
    elif shaped:
        outwards = np.sign(features[0].mean() - np.median(features[0])) or 1.0
        membership = normal_mixture.refined(normal_mixture.slices(outwards * features[0]), features)
    else:
        membership, features = np.ones((1, len(x))), draws[:1]

    components = []
    for shares in membership:
        new_level = {}
        for group, (loadings, means, covariances) in effects.items():
            mean, spread = normal_mixture.weighted_moments(means.T, shares)
            within = np.average(covariances, axis=0, weights=shares)
            new_level[group] = loadings @ mean, loadings @ (within + spread) @ loadings.T
        mean, cov = normal_mixture.part_moments(draws, features, shares)
        components.append(Component(weight=float(shares.mean()), mean=mean, cov=cov, new_level=new_level))
    _require_fit(names, draws, components)
    return components


def _require_fit(names: list[str], draws: Floats, components: list[Component]) -> None:
    weights = np.array([component["weight"] for component in components])
    means = np.array([component["mean"] for component in components])
    sds = np.sqrt([np.diag(component["cov"]) for component in components])
    if (bad := normal_mixture.misfit(draws, weights, means, sds) > _MOST_MISFIT + draws.shape[1] ** -0.5).any():
        raise ModelError(
            f"The posterior of {listing(np.array(names)[bad])} is too far from normal to borrow. Borrow fewer "
            "parameters, fit with a stronger prior, or fit both data sets together."
        )


def _overall_moments(components: list[Component]) -> tuple[Floats, Floats]:
    weights = np.array([component["weight"] for component in components])
    means, covariances = map(np.array, zip(*map(component_moments, components)))
    mean, between = normal_mixture.weighted_moments(means.T, weights)
    return mean, between + np.average(covariances, axis=0, weights=weights)


def _effect_moments(factor: GroupingFactor, x: Floats) -> tuple[Floats, Floats]:
    """For each draw, the mean and covariance of a new level's random effects."""
    root = factor.root(x)
    if not factor.gamma:
        return np.zeros(root.shape[:2]), root @ root.swapaxes(1, 2)
    shape = root**-2.0
    return factor.gamma * (special.digamma(shape) - np.log(shape))[:, 0], special.polygamma(1, shape)


def _loadings(model: Regression, factor: GroupingFactor, names: list[str]) -> Floats:
    """How much of each random effect a group adds to each parameter. A log baseline hazard moves as an intercept.

    An effect with no coefficient of its name, such as an intercept beside `0 + arm`, is written in the fixed columns.
    """
    design = model.design
    fixed = {name: design.names.index(name) for name in model.coefficients if name in design.names}
    columns = [*fixed, "Intercept"] if model.likelihood.absorbed is not None or not fixed else list(fixed)
    values = {e: v for g in design.groups if g.name == factor.name for e, v in zip(g.effects, g.matrix.T)}
    loadings = pd.DataFrame(0.0, columns, factor.effects)
    for effect in factor.effects:
        if effect in columns:
            loadings.loc[effect, effect] = 1.0
            continue
        matrix = np.column_stack([design.matrix[:, fixed[c]] if c in fixed else np.ones(design.size) for c in columns])
        combination = np.linalg.lstsq(matrix, values[effect])[0]
        if np.allclose(matrix @ combination, values[effect]):
            loadings[effect] = combination.round(10)
    return loadings.loc[[name if name in fixed else "Intercept" for name in names]].to_numpy()
