"""Components of a proposal, shaped by looking at the posterior around a point."""

import math

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.t_mixture import Component
from bayesreg.targets.base import Mode, Target


def at_mode(target: Target, mode: Mode, weight: float) -> Component:
    """Look 3 and 6 SD out both ways, along each axis and each parameter, for tails much heavier than a normal's."""
    dim = target.dim
    if target.sliced:
        return Component(weight, mode.center, mode.root, np.empty((0, 3)), 10.0 + dim, 20.0 + 3 * dim)

    def drops(directions: Floats, radii: Floats) -> Floats:
        points = directions[:, None, None, :] * (np.array([-1, 1])[:, None] * radii)[:, :, None]
        values = target.log_density(mode.center + np.vstack([np.zeros(dim), points.reshape(-1, dim)]) @ mode.root.T)[0]
        return np.asarray(values[0] - values[1:]).reshape(len(directions), 2, len(radii))

    own = np.linalg.solve(mode.root, target.directions().T).T
    directions = np.vstack([own / np.linalg.norm(own, axis=1, keepdims=True), np.eye(dim)])
    lightness = (drops(directions, np.array([3.0, 6.0])) / [2.9, 9.5]).min(axis=(1, 2))
    axes = np.empty((0, dim))
    for j in np.argsort(lightness, kind="stable")[: np.count_nonzero(lightness < 1)]:
        rest = directions[j] - axes.T @ (axes @ directions[j])
        if np.linalg.norm(rest) > 0.8:
            axes = np.vstack([axes, rest / np.linalg.norm(rest)])
    if not len(axes):
        df = 20.0 + 3 * dim if lightness.min() < 1.45 else 300.0 + 3 * dim
        return Component(weight, mode.center, mode.root, np.empty((0, 3)), df, df)
    radii = np.array([1.5, 3.0, 6.0, 60.0])
    fall = np.clip(drops(axes, radii), 0.05, 200)
    slow = (fall[:, :, 3] - fall[:, :, 2] < 4.5 * math.log(10)) & (
        fall[:, :, 3] < 200
    )  # More slowly than a t(4) falls.
    tail = np.where(slow.any(axis=1), 1.0, 4.0)
    scales = (radii / np.sqrt(tail * np.expm1(2 * fall.T / (tail + 1))).T)[:, :, :3].max(axis=2)
    rotation = np.linalg.qr(np.vstack([axes, np.eye(dim)]).T)[0]
    rotation[:, : len(axes)] = axes.T
    return Component(
        weight,
        mode.center,
        mode.root @ rotation,
        np.column_stack([tail, np.clip(scales, 0.3, 10)]),
        10.0 + dim,
        15.0 + 3 * dim,
    )


def at_point(target: Target, z: Floats, weight: float) -> Component:
    """A component for a place that the others miss, shaped by the curvature there and no wider than it is far."""
    steps = 1e-3 * np.eye(target.dim)
    values, _, gradients = target.evaluate(z + np.vstack([-steps, steps]))
    hessian = (
        (gradients[: target.dim] - gradients[target.dim :]) / 2e-3
        if np.isfinite(values).all()
        else 4 * np.eye(target.dim)
    )
    curvature, vectors = np.linalg.eigh(hessian + hessian.T)
    root = vectors / np.sqrt(np.maximum(curvature / 2, 0) + 1 / (1 + z @ z / 4))
    return Component(weight, z, 1.2 * root, np.empty((0, 3)), 5.0, 10.0)
