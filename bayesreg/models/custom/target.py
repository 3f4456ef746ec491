"""The posterior under a likelihood of which nothing is known: it may be rough, have several modes, or be flat."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Bools, Floats
from ...targets.base import GRADIENT, Target
from ...targets.columns import triangle
from ...targets.dense import DenseTarget
from ...targets.modes import climb, whiten
from .bridge import Function

_ROUNDS, _MOVES, _ELONGATED = 8, 60, 100.0


@dataclass(frozen=True, kw_only=True)
class CustomTarget(DenseTarget):
    function: Function
    edged: bool = False
    """Whether the likelihood itself is zero somewhere near."""

    @property
    def walled(self) -> bool:  # type: ignore[override]
        return self.edged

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
        loglike[inside] = self.likelihood.data.table[0, 0] * self.function.values(x[inside])
        with np.errstate(invalid="ignore", over="ignore"):
            value = loglike + self.prior.log_density(x) + self.jacobian * jacobian
        return np.where(np.isfinite(value), value, -np.inf), loglike


class Survey(NamedTuple):
    """A whitened target, and the parameters along which the posterior does not seem to fall off."""

    target: CustomTarget
    unbounded: Bools
    ridge: bool = False
    """Whether the posterior lies along a thin and curved ridge."""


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


def survey(starts: Sequence[CustomTarget]) -> Survey:
    """Newton's method where it finds a smooth peak, and a cloud of walkers where it does not."""
    peaks, explored = [], []
    for start in starts:
        try:
            with np.errstate(all="ignore"):
                peaks.append(peak := climb(start, 50))
        except np.linalg.LinAlgError:
            continue
        # Along a flat ridge Newton's steps run far off, and are no help.
        near = np.linalg.norm(start.coordinates(peak.target.center - start.center)) < 1e6
        explored.append(replace(start, center=peak.target.center) if near else start)
        if len(peaks) == 4 and not any(peak.converged for peak in peaks):
            break
    smooth = [peak for peak in peaks if peak.converged and _bell_shaped(peak.target)]
    top = max((peak.value for peak in peaks), default=-np.inf)
    if any(peak.value > top - 1 for peak in smooth):
        target: Any = whiten([peak.target for peak in smooth])
        return Survey(_with_edges(target), _plateaus(target))
    explored.sort(key=lambda start: -start.log_density(np.zeros((1, start.dim)))[0][0])
    target, spreading = _walk([scaled(start) for start in explored or starts[:1]], np.random.default_rng(0))
    ridge = any(peak.converged and _thin_and_curved(peak.target) for peak in peaks if peak.value > top - 1)
    return Survey(_with_edges(target), spreading | _plateaus(target), ridge)


def _drops(target: DenseTarget) -> Floats:
    """For each axis, the smaller fall of the log density one standard deviation either way."""
    axes = np.eye(target.dim)
    values = target.log_density(np.vstack([np.zeros(target.dim), axes, -axes]))[0]
    return np.asarray((values[0] - values[1:]).reshape(2, -1).min(axis=0))


def _bell_shaped(target: DenseTarget) -> bool:
    drops = _drops(target)
    return bool(((drops > 0.02) & (drops < 5)).all())


def _thin_and_curved(target: Any) -> bool:
    return bool(target.elongated.any() and _drops(target).max() > 100)


def _with_edges(target: CustomTarget) -> CustomTarget:
    axes = 4 * np.eye(target.dim)
    return replace(target, edged=bool((target.log_density(np.vstack([axes, -axes]))[0] == -np.inf).any()))


def _walk(starts: Sequence[CustomTarget], rng: np.random.Generator) -> tuple[CustomTarget, Bools]:
    """Differential evolution, until the walkers' spread settles. Returns also the parameters for which it has not."""
    target, dim = starts[0], starts[0].dim
    half = 16 + 2 * dim
    homes = np.array([target.coordinates(start.center - target.center) for start in starts])
    homes = homes[np.arange(2 * half) % len(starts)]
    z = homes + 0.3 * rng.standard_normal((2 * half, dim))
    z = np.where(target.log_density(z)[0][:, None] > -np.inf, z, homes)
    values, before = target.log_density(z)[0], np.zeros(dim)
    for _ in range(_ROUNDS):
        for move in range(2 * _MOVES):
            own, others = (slice(half), z[half:]) if move % 2 else (slice(half, None), z[:half])
            pairs = others[rng.integers(half, size=(2, half))]
            stride = np.exp(rng.normal(-0.3, 0.7, (half, 1))) * 1.7 / np.sqrt(dim)
            trial = z[own] + stride * (pairs[0] - pairs[1]) + 1e-3 * rng.standard_normal((half, dim))
            new = target.log_density(trial)[0]
            taken = new > values[own] - rng.standard_exponential(half)
            z[own][taken], values[own][taken] = trial[taken], new[taken]
        if (lost := values < np.quantile(values, 0.8) - 15 - dim).any():
            copied = rng.choice(np.flatnonzero(~lost), lost.sum())
            z[lost], values[lost] = z[copied], values[copied]
        spread = np.subtract(*np.quantile(z @ target.root.T, [0.9, 0.1], axis=0))
        growing, shrinking, before = spread > 2 * before, spread < before / 2, spread
        if (spread > 1e7 * np.diag(target.root))[target.prior.improper].any():  # Soon rounding would hide the ridge.
            growing = spread > 1e4 * np.diag(target.root)
            break
        if not (growing | shrinking).any():
            break
    root = triangle(np.vstack([(z - z.mean(axis=0)) / np.sqrt(len(z)), 1e-6 * np.eye(dim)])).T
    central = np.argmin(np.linalg.norm(np.linalg.solve(root, (z - z.mean(axis=0)).T), axis=0))
    return target.moved(z[central], root), growing & target.prior.improper  # type: ignore[return-value]


def _plateaus(target: CustomTarget) -> Bools:
    """The parameters with an improper prior whose density, far out, falls too slowly to have a finite integral."""
    found = np.zeros(target.dim, bool)
    alone, followed = np.split(target.directions(), 2)
    for j in np.flatnonzero(target.prior.improper):
        for direction in (alone[j], -alone[j], followed[j], -followed[j]):
            logged = np.isfinite(target.prior.bounds[:, j]).any()
            radii = np.array([25.0, 100.0]) / abs(target.root[j] @ direction) if logged else np.array([1e4, 4e4])
            near, far = target.log_density(radii[:, None] * direction)[0]
            found[j] |= far > -np.inf and far > near - 1.001 * np.log(4)
    return found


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
