"""Components of a proposal, shaped by looking at the posterior around a point."""

import math

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.samplers.t_mixture import TComponent
from bayesreg.targets.base import Mode, Target

_NO_HEAVY_AXES = np.empty((0, 3))
_PROBES, _HEAVY_DROPS = np.array([3.0, 6.0]), np.array([2.9, 9.5])
"""Distances in SDs, and the falls in log density there under which a tail is heavy. A normal's are 4.5 and 18."""
_LIGHT = 1.45
"""A density that falls this many times further in every direction has tails about as light as a normal's."""
_FITTED_RADII, _FAR_RADIUS = (1.5, 3.0, 6.0), 60.0
"""Where a heavy axis's t must cover the posterior, and where the power of its tail is read."""
_LARGEST_DROP = 200


def at_mode(target: Target, mode: Mode, weight: float) -> TComponent:
    """A component with a t of its own for each direction whose tails are much heavier than a normal's."""
    dim = target.dim
    if target.sliced:
        return TComponent(weight, mode.center, mode.root, _NO_HEAVY_AXES, 10.0 + dim, 20.0 + 3 * dim)
    own = np.linalg.solve(mode.root, target.directions().T).T
    directions = np.vstack([own / np.linalg.norm(own, axis=1, keepdims=True), np.eye(dim)])
    lightness = (_drops(target, mode, directions, _PROBES) / _HEAVY_DROPS).min(axis=(1, 2))
    heaviest_first = np.argsort(lightness, kind="stable")[: np.count_nonzero(lightness < 1)]
    axes = _orthonormal(directions[heaviest_first])
    if not len(axes):
        df = (20.0 if lightness.min() < _LIGHT else 300.0) + 3 * dim
        return TComponent(weight, mode.center, mode.root, _NO_HEAVY_AXES, df, df)
    rotation = np.linalg.qr(np.vstack([axes, np.eye(dim)]).T).Q
    rotation[:, : len(axes)] = axes.T
    heavy = _covering_tails(target, mode, axes)
    return TComponent(weight, mode.center, mode.root @ rotation, heavy, 10.0 + dim, 15.0 + 3 * dim)


def _drops(target: Target, mode: Mode, directions: Floats, radii: Floats) -> Floats:
    """How far the log density falls from the mode, by direction, side and radius."""
    points = directions[:, None, None, :] * (np.array([-1, 1])[:, None] * radii)[:, :, None]
    points = np.vstack([np.zeros(target.dim), points.reshape(-1, target.dim)])
    values, _ = target.log_density(mode.center + points @ mode.root.T)
    return np.asarray(values[0] - values[1:]).reshape(len(directions), 2, len(radii))


def _orthonormal(directions: Floats) -> Floats:
    """By Gram-Schmidt, leaving out each direction that lies largely within those before it."""
    axes = np.empty((0, directions.shape[1]))
    for direction in directions:
        rest = direction - axes.T @ (axes @ direction)
        if np.linalg.norm(rest) > 0.8:
            axes = np.vstack([axes, rest / np.linalg.norm(rest)])
    return axes


def _covering_tails(target: Target, mode: Mode, axes: Floats) -> Floats:
    """For each axis a t(4), or a Cauchy if the posterior falls more slowly, with the scales that cover each side."""
    radii = np.array([*_FITTED_RADII, _FAR_RADIUS])
    drops = np.clip(_drops(target, mode, axes, radii), 0.05, _LARGEST_DROP)
    near, far = drops[:, :, -2], drops[:, :, -1]
    slower_than_t4 = (far - near < 4.5 * math.log(10)) & (far < _LARGEST_DROP)
    df = np.where(slower_than_t4.any(axis=1), 1.0, 4.0)
    scales = radii / np.sqrt(df * np.expm1(2 * drops.T / (df + 1))).T
    return np.column_stack([df, np.clip(scales[:, :, :-1].max(axis=2), 0.3, 10)])


def at_point(target: Target, z: Floats, weight: float) -> TComponent:
    """A component for a place that the others miss, shaped by the curvature there and no wider than it is far."""
    dim, step = target.dim, 1e-3
    values, _, gradients = target.evaluate(z + step * np.vstack([-np.eye(dim), np.eye(dim)]))
    hessian = (gradients[:dim] - gradients[dim:]) / (2 * step) if np.isfinite(values).all() else 4 * np.eye(dim)
    curvature, vectors = np.linalg.eigh(hessian + hessian.T)
    root = vectors / np.sqrt(np.maximum(curvature / 2, 0) + 1 / (1 + z @ z / 4))
    return TComponent(weight, z, 1.2 * root, _NO_HEAVY_AXES, 5.0, 10.0)
