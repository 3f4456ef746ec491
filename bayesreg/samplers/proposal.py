"""A proposal for independence steps that covers the posterior's tails and modes.

It has a component for each mode. In a component's own coordinates u, the first few axes are the heavy directions that
probing found, each with its own two-sided t. The rest share a multivariate t. A little weight goes to a very wide t
over all of them, which keeps importance weights bounded where probing saw nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from ..compiled.jit import helper, kernel
from ..compiled.linalg import affine, dot
from ..parallel import spread
from ..targets.base import Mode, Target
from .base import root_of, shrunk

_WIDE_SHARE, _WIDE_DF, _WIDE_SCALE = 0.02, 1.0, 1.5
_DF_CHOICES = (5.0, 10.0, 20.0, 60.0, 300.0)


@dataclass(frozen=True)
class Component:
    """z = center + root @ u. `heavy` has a row for each heavy axis: degrees of freedom, left scale, right scale."""

    weight: float
    center: Floats
    root: Floats
    heavy: Floats
    df: float
    """Of the multivariate t, which is scaled to unit variance."""
    most_df: float
    """A pilot run seldom reaches the tails, so it may not make them lighter than probing found them."""


class Table(NamedTuple):
    """The components, packed for kernels. `scalars` has the weight, df, and the main and wide log constants."""

    center: Floats
    root: Floats
    inverse_center: Floats
    inverse: Floats
    heavy: Floats
    heavy_count: Ints
    scalars: Floats


def _t_constant(df: float, dim: int, scale: float) -> float:
    return math.lgamma((df + dim) / 2) - math.lgamma(df / 2) - dim * (0.5 * math.log(df * math.pi) + math.log(scale))


def tabulate(components: Sequence[Component]) -> Table:
    dim, total = len(components[0].center), sum(c.weight for c in components)
    heavy, scalars = np.ones((len(components), dim, 3)), []
    for k, c in enumerate(components):
        heavy[k, : len(c.heavy)] = c.heavy
        shared = math.log(c.weight / total) - np.linalg.slogdet(c.root)[1]
        main = sum(_t_constant(df, 1, (left + right) / 2) for df, left, right in c.heavy) + math.log1p(-_WIDE_SHARE)
        main += _t_constant(c.df, dim - len(c.heavy), math.sqrt(1 - 2 / c.df))
        wide = _t_constant(_WIDE_DF, dim, _WIDE_SCALE) + math.log(_WIDE_SHARE)
        scalars.append((c.weight / total, c.df, shared + main, shared + wide))
    center, root = np.array([c.center for c in components]), np.array([c.root for c in components], order="C")
    inverse = np.ascontiguousarray(np.linalg.inv(root))
    counts = np.array([len(c.heavy) for c in components], np.int64)
    return Table(center, root, -np.einsum("kij,kj->ki", inverse, center), inverse, heavy, counts, np.array(scalars))


@helper
def _log_component(table: Table, k: int, u: Floats) -> float:
    count, df = table.heavy_count[k], table.scalars[k, 1]
    squares, main = dot(u[count:], u[count:]), table.scalars[k, 2]
    main -= 0.5 * (df + len(u) - count) * np.log1p(squares / (df - 2.0))
    for j in range(count):
        tail, scaled = table.heavy[k, j, 0], u[j] / table.heavy[k, j, 1 if u[j] < 0.0 else 2]
        main -= 0.5 * (tail + 1.0) * np.log1p(scaled * scaled / tail)
        squares += u[j] * u[j]
    wide = table.scalars[k, 3] - 0.5 * (_WIDE_DF + len(u)) * np.log1p(squares / (_WIDE_DF * _WIDE_SCALE**2))
    return max(main, wide) + np.log1p(np.exp(-abs(main - wide)))


@helper
def log_proposal(table: Table, z: Floats, u: Floats, skip: int, total: float) -> float:
    """The log density at z. The component `skip`, if any, has already given `total`. `u` is scratch."""
    for k in range(len(table.center)):
        if k != skip:
            affine(table.inverse_center[k], table.inverse[k], z, u)
            total = np.logaddexp(total, _log_component(table, k, u))
    return total


@kernel
def log_densities(table: Table, z: Floats) -> Floats:
    out, u = np.empty(len(z)), np.empty(z.shape[1])
    for i in range(len(z)):
        out[i] = log_proposal(table, z[i], u, -1, -np.inf)
    return out


@kernel
def _shape_draws(table: Table, uniforms: Floats, z: Floats, logq: Floats, rng: np.random.Generator) -> None:
    """Turn the standard normals in `z` into proposals."""
    u = np.empty(z.shape[1])
    for i in range(len(z)):
        k, left = 0, uniforms[i, 0] - table.scalars[0, 0]
        while left > 0.0 and k + 1 < len(table.center):
            k += 1
            left -= table.scalars[k, 0]
        wide = uniforms[i, 1] < _WIDE_SHARE
        df = _WIDE_DF if wide else table.scalars[k, 1]
        stretch = np.sqrt((df * _WIDE_SCALE**2 if wide else df - 2.0) / (2.0 * rng.standard_gamma(df / 2.0)))
        for j in range(len(u)):
            u[j] = z[i, j] * stretch
        for j in range(0 if wide else table.heavy_count[k]):
            tail, below, above = table.heavy[k, j, 0], table.heavy[k, j, 1], table.heavy[k, j, 2]
            side = -below if rng.random() * (below + above) < below else above
            u[j] = side * abs(z[i, j]) * np.sqrt(tail / (2.0 * rng.standard_gamma(tail / 2.0)))
        affine(table.center[k], table.root[k], u, z[i])
        logq[i] = log_proposal(table, z[i], u, k, _log_component(table, k, u))


class Candidates(NamedTuple):
    """Proposals with their log posterior, log likelihood and log proposal density, and the table behind them."""

    table: Table
    z: Floats
    logp: Floats
    loglike: Floats
    logq: Floats
    scratch: Floats


@helper
def jump(candidates: Candidates, i: int, z: Floats, logp: float, threshold: float) -> bool:
    """Whether an independence step from z accepts candidate `i`, given a standard exponential `threshold`."""
    if i >= len(candidates.z):
        return False
    weight = logp - log_proposal(candidates.table, z, candidates.scratch, -1, -np.inf)
    return candidates.logp[i] - candidates.logq[i] - weight > -threshold


class Proposal:
    """`efficiency` is the effective sample size per step that a pilot run leads one to expect."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target = target
        modes = target.modes or [Mode(np.zeros(target.dim), np.eye(target.dim), 0.0)]
        masses = special.softmax([mode.log_mass for mode in modes])
        self.components = [_probe(target, mode, mass + 0.05 / len(modes)) for mode, mass in zip(modes, masses)]
        self.table = tabulate(self.components)
        affordable = int(np.clip(2e7 / target.batch_cost, 256, 1000 + 40 * target.dim))
        for size in (affordable, max(affordable, 600), max(affordable, 1500), max(affordable, 1500)):
            pilot = self.draw(size, rng)
            self.efficiency = _efficiency(pilot.logp - pilot.logq)
            if self.efficiency > 0.85 or self.efficiency == 0:
                break
            self._adapt(pilot)
            if self.efficiency > 0.55:
                break

    def draw(self, n: int, rng: np.random.Generator) -> Candidates:
        z, logq = np.empty((n, self.target.dim)), np.empty(n)
        pieces = 1 if z.size < 40_000 else 2 * -(-z.size // 400_000)
        streams = [rng] if pieces == 1 else [np.random.default_rng(seed) for seed in rng.integers(2**63, size=pieces)]

        def fill(k: int) -> None:
            part = slice(k * n // pieces, (k + 1) * n // pieces)
            streams[k].standard_normal(out=z[part])
            _shape_draws(self.table, streams[k].random((len(z[part]), 2)), z[part], logq[part], streams[k])

        spread(fill, range(pieces))
        logp, loglike = map(np.ascontiguousarray, self.target.log_density(z))
        return Candidates(self.table, z, logp, loglike, logq, np.empty(self.target.dim))

    def _adapt(self, pilot: Candidates) -> None:
        """Move each component to the moments of the posterior that it is responsible for, then choose the tails."""
        log_weight = pilot.logp - pilot.logq
        weights = np.exp(log_weight - log_weight.max())
        weights = np.minimum(weights, weights.mean() * math.sqrt(len(weights)))
        weights /= weights.sum()
        adapted, total = [], sum(c.weight for c in self.components)
        for k, c in enumerate(self.components):
            share = np.ones(len(weights))
            if len(self.components) > 1:
                share = c.weight / total * np.exp(log_densities(tabulate([c]), pilot.z) - pilot.logq)
            mass = float(weights @ share)
            if mass > 0 and mass**2 / max(np.sum((weights * share) ** 2), 1e-300) > 10:
                c = _matched(
                    c, pilot.z @ self.table.inverse[k].T + self.table.inverse_center[k], weights * share / mass
                )
            adapted.append(replace(c, weight=mass + 0.05 / len(self.components)))
        choices = [[replace(c, df=min(df, c.most_df)) for c in adapted] for df in _DF_CHOICES]
        tables, seen = [tabulate(choice) for choice in choices], weights > 0
        ratios = [pilot.logp[seen] - log_densities(table, pilot.z[seen]) for table in tables]
        best = int(np.argmin([weights[seen] @ np.exp(np.minimum(ratio - ratios[0].max(), 700)) for ratio in ratios]))
        self.components, self.table = choices[best], tables[best]


def no_candidates(dim: int) -> Candidates:
    """For a kernel that is to take no independence steps."""
    empty = np.empty(0)
    table = Table(
        np.empty((0, dim)),
        np.empty((0, 0, 0)),
        np.empty((0, dim)),
        np.empty((0, 0, 0)),
        np.empty((0, 0, 0)),
        np.empty(0, np.int64),
        np.empty((0, 0)),
    )
    return Candidates(table, np.empty((0, dim)), empty, empty, empty, empty)


def _matched(component: Component, u: Floats, weights: Floats) -> Component:
    """The component with its light axes moved to the weighted moments of u, as far as those are more than noise."""
    h = len(component.heavy)
    light = u[:, h:]
    if not light.size:
        return component
    squares = np.einsum("ij,ij->i", light, light)
    shift = shrunk(weights @ light, weights**2 @ squares)
    light = light - shift
    squares = np.einsum("ij,ij->i", light, light)
    dim = light.shape[1]
    size = weights @ squares / dim
    shape = shrunk((light.T * weights) @ light - size * np.eye(dim), weights**2 @ squares**2)
    root = component.root.copy()
    root[:, h:] = component.root[:, h:] @ root_of(1.02 * size * np.eye(dim) + shape)
    return replace(component, center=component.center + component.root[:, h:] @ shift, root=root)


def _probe(target: Target, mode: Mode, weight: float) -> Component:
    """Look 3 and 6 SD out both ways, along each axis and each parameter, for tails much heavier than a normal's."""
    dim = target.dim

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


def _efficiency(log_weight: Floats) -> float:
    """A state of weight w is left with probability E min(1, w' / w), and the mean wait sets the correlation time."""
    if log_weight.max() == -np.inf:
        return 0.0
    weights = np.sort(np.exp(log_weight - log_weight.max()))
    n = len(weights)
    reach = np.cumsum(weights) + weights * np.arange(n - 1, -1, -1)
    wait = n * np.sum(weights[reach > 0] ** 2 / reach[reach > 0]) / weights.sum()
    return float(1 / (2 * wait - 1))
