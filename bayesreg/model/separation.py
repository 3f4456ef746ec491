"""Coefficients that the data leave without limit, and whether a prior holds them."""

from functools import partial

import numpy as np
from scipy import linalg

from bayesreg.errors import ModelError, listing
from bayesreg.model import heavy_tails
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, Likelihood
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats, level_means
from bayesreg.targets.columns import triangle

_MOST_HEAVY = 20
"""With more heavy-tailed priors than this beside aliased columns, their tails are judged from the draws alone."""


def recession_cone(
    likelihood: Likelihood, fixed: FixedEffects, free: Bools, bounds: Floats | None = None
) -> tuple[Bools, int]:
    """Which `free` coefficients can go to infinity with no fall in the likelihood, and in how many dimensions."""
    moving = np.zeros(len(free), bool)
    if not free.any():
        return moving, 0
    side = np.zeros(len(free)) if bounds is None else np.isfinite(bounds[0]).astype(float) - np.isfinite(bounds[1])
    limits = np.diag(side * np.linalg.norm(fixed.columns.root, axis=0))[free & (side != 0)][:, free]
    directions = likelihood.recession_directions(fixed.columns.matrix[:, free], limits)
    moving[free] = directions.any(axis=1)
    return moving, directions.shape[1]


def unbounded(likelihood: Likelihood, fit: FixedFit, prior: JointPrior) -> list[str]:
    """The coefficients that neither the data nor this prior keep finite."""
    flat = prior.improper[: fit.p]
    if prior.jeffreys or not (fit.ml.infinite and flat.any()):
        return []
    moving, _ = recession_cone(likelihood, fit.fixed, flat, prior.bounds[:, : fit.p])
    if not moving.any():
        moving = flat & (_moment_orders(likelihood, fit, prior, 0) <= 0)
    return likelihood.still_unbounded([fit.fixed.names[j] for j in np.flatnonzero(moving)], prior, fit.fixed)


def refuse_heavy_collinear(fit: FixedFit, prior: JointPrior) -> None:
    """The tests here are of independent columns, and would miss a direction that an aliased one opens."""
    heavy = [fit.fixed.names[a.indices[0]] for a in prior.assignments if a.indices[0] < fit.p and a.tails[1] < np.inf]
    if fit.ml.infinite and (names := [name for name in heavy if name in fit.fixed.collinear]):
        raise ModelError(
            f"{listing(names)} is aliased and an estimate is infinite, so a heavy-tailed prior is not known to give a "
            "posterior. Give it a Normal prior, or drop the term."
        )


def no_posterior(likelihood: Likelihood, names: list[str]) -> ModelError:
    return ModelError(
        f"There is no posterior under a uniform prior for {listing(names)}: {likelihood.separation}, so the likelihood "
        f"does not fall off. Give a proper prior, such as coeffprior={{{names[0]!r}: priors.Normal(sd=2)}}."
    )


def tail_indices(likelihood: Likelihood, fit: FixedFit, prior: JointPrior) -> dict[str, float]:
    """Along a direction of recession, or one that aliased columns leave flat, the posterior has the prior's tail."""
    heavy = sum(a.tails[1] < np.inf for a in prior.assignments if a.indices[0] < fit.p)
    orders = np.full(fit.p, np.inf)
    if heavy and fit.ml.infinite and not fit.fixed.copies:
        orders = _moment_orders(likelihood, fit, prior, 2)
    if fit.fixed.collinear and 0 < heavy <= _MOST_HEAVY:
        matrix = fit.fixed.columns.matrix
        if likelihood.absorbed is not None:
            matrix = matrix - level_means(matrix, likelihood.absorbed)
        root = triangle(matrix) / np.linalg.norm(fit.fixed.columns.root, axis=0)
        orders = np.minimum(orders, heavy_tails.orders(prior, np.ones(fit.p, bool), partial(_null_cone, root), 2))
    return {name: order for name, order in zip(fit.fixed.names, orders) if order < np.inf}


def _null_cone(root: Floats, free: Bools) -> tuple[Bools, int]:
    moving, directions = free.copy(), linalg.null_space(root[:, free], rcond=1e-9)
    moving[free] = np.linalg.norm(directions, axis=1) > 1e-6
    return moving, directions.shape[1]


def _moment_orders(likelihood: Likelihood, fit: FixedFit, prior: JointPrior, up_to: float) -> Floats:
    bounds, among = prior.bounds[:, : fit.p], np.isin(fit.fixed.names, fit.ml.infinite)
    return heavy_tails.orders(prior, among, lambda free: recession_cone(likelihood, fit.fixed, free, bounds), up_to)
