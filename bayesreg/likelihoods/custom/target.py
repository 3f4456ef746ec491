"""The posterior under a likelihood of which nothing is known: it may be rough, have several modes, or be flat."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.likelihoods.custom.bridge import Function, power
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.base import GRADIENT, Target
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.modes import Peak

_ELONGATED = 100.0
"""A marginal SD this many times the conditional one marks a ridge."""


@dataclass(frozen=True, kw_only=True)
class CustomTarget(DenseTarget):
    function: Function
    zero_nearby: bool = False
    """Whether the likelihood itself is zero somewhere near."""
    sliced: bool = False

    @property
    def has_boundary(self) -> bool:  # type: ignore[override]
        return self.zero_nearby

    @property
    def most_steps(self) -> int:  # type: ignore[override]
        """A gradient costs many calls of the function, so a hard posterior must fail in reasonable time."""
        return 64 if self.function.native else 12

    @functools.cached_property
    def batch_cost(self) -> float:
        return 500.0 if self.function.native else 2e3 if self.function.vectorized else 1.5e4

    @functools.cached_property
    def cost(self) -> float:  # type: ignore[override]
        return (2 * self.dim + 1) * (500.0 if self.function.native else 1.5e4)

    @functools.cached_property
    def conditional_sd(self) -> Floats:
        """Of each unconstrained parameter, given the others."""
        return np.asarray(1 / np.linalg.norm(self.coordinates(np.eye(self.dim)), axis=0))

    @property
    def elongated(self) -> Bools:
        """The parameters that the others pin down far more tightly than the posterior does."""
        return np.asarray(np.linalg.norm(self.root, axis=1) > _ELONGATED * self.conditional_sd)

    def compiled(self) -> tuple[Any, Any, Any]:
        density, state, likelihood = super().compiled()
        bounded = np.isfinite(self.prior.bounds).any(axis=0)
        steps = np.minimum(2e-3 * self.conditional_sd, np.where(bounded, 0.01, np.inf))
        data = state.data._replace(rows=np.vstack([state.data.rows[:2], steps]))
        return density, state._replace(data=data), likelihood

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        self.function.check()
        return super().parameters(z)

    def evaluate(self, z: Floats, request: int = GRADIENT) -> tuple[Floats, Floats, Floats]:
        results = super().evaluate(z, request)
        self.function.check()
        return results

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        if self.function.native:
            return Target.log_density(self, z)
        x, jacobian = self.parameters(z)
        inside = ((x > self.prior.bounds[0]) & (x < self.prior.bounds[1])).all(axis=1)
        loglike = np.full(len(z), -np.inf)
        loglike[inside] = power(self.likelihood.data) * self.function.values(x[inside])
        with np.errstate(invalid="ignore", over="ignore"):
            value = loglike + self.prior.log_density(x) + self.jacobian * jacobian
        return np.where(np.isfinite(value), value, -np.inf), loglike


def scaled(target: CustomTarget) -> CustomTarget:
    """With each axis about as long as the posterior's curvature suggests, whatever the parameter's units."""
    target = replace(target, root=np.eye(target.dim))
    lengths, here = np.ones(target.dim), target.log_density(np.zeros((1, target.dim)))[0]
    direction = np.zeros(target.dim)
    for _ in range(24):
        around = target.log_density(np.vstack([np.diag(lengths), -np.diag(lengths)]))[0].reshape(2, -1)
        change = np.abs(np.where(np.isfinite(around).all(axis=0), around.mean(axis=0), around.max(axis=0)) - here)
        wanted = (change < 0.02 + 1e-8 * abs(here)) * 1.0 - (change > 4 + 1e-6 * abs(here))
        direction = np.where((direction == 0) | (direction == wanted), wanted, np.nan)  # A turn ends the search.
        if not np.nan_to_num(direction).any():
            break
        lengths *= 4 ** np.nan_to_num(direction)
    bounded = np.isfinite(target.prior.bounds).any(axis=0)
    lengths = np.where(direction > 0, 1.0, np.where(bounded, np.minimum(lengths, 1.0), lengths))
    return replace(target, root=np.diag(lengths))


def measured(target: CustomTarget) -> Peak:
    """The centre as a rough peak, whose mass comes from the density's own widths and not from its curvature."""
    return Peak(scaled(target), float(target.log_density(np.zeros((1, target.dim)))[0][0]), False)


def unidentified(target: CustomTarget) -> Bools:
    """The parameters that move along a direction in which the likelihood, near the centre, is as good as flat."""
    with np.errstate(all="ignore"):
        hessian = replace(target, prior=replace(target.prior, assignments=()), jacobian=False).curvature()[2]
    if not np.isfinite(hessian).all():
        return np.zeros(target.dim, bool)
    values, vectors = np.linalg.eigh(hessian)
    flat = vectors[:, np.abs(values) < 1e-3]
    loglike = target.log_density(np.vstack([np.zeros(target.dim), flat.T, -flat.T]))[1]
    flat = flat[:, (loglike[1:].reshape(2, -1) > loglike[0] - 0.01).all(axis=0)]
    return np.asarray(np.linalg.norm(target.root @ flat, axis=1) > 0.3 * np.linalg.norm(target.root, axis=1))
