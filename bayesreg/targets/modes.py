"""The search for modes. A model proposes starts, Newton's method climbs from each, and peaks are weighed by mass."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.priors import Mixture, Normal, StudentT
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Mode
from bayesreg.targets.columns import invert_upper, triangle
from bayesreg.targets.dense import DenseTarget
from bayesreg.thresholds import NEGLIGIBLE_LOG_MASS, PRIOR_CONFLICT, SAME_MODE


class Peak(NamedTuple):
    """A target whitened at a mode, the log density there, and whether the search converged."""

    target: DenseTarget
    value: float
    converged: bool
    on_boundary: bool = False
    """Whether the mode is on the boundary, and this is a central point inside."""

    @property
    def log_mass(self) -> float:
        """Laplace's estimate, up to a constant."""
        return self.value + self.target.log_volume

    def distance(self, theta: Floats) -> float:
        """To these unconstrained parameters, in the peak's standard deviations."""
        return float(np.linalg.norm(self.target.coordinates(theta - self.target.center)))


def climb(target: DenseTarget, iterations: int = 100) -> Peak:
    """Newton's method from z = 0. Each step whitens the coordinates again, so that differences stay accurate."""
    identity, value, stuck = np.eye(target.dim), -math.inf, 0
    for _ in range(iterations):
        value, gradient, hessian = target.curvature()
        if value == -math.inf or stuck > 3:
            break
        if not np.isfinite(hessian).all():  # A difference crossed the boundary.
            target, stuck = target.moved(np.zeros(target.dim), identity / 30), stuck + 1
            continue
        root, definite = _inverse_root(hessian)
        step = root @ (root.T @ gradient)
        decrement = float(gradient @ step)
        if decrement < 1e-9 and np.diag(root).min(initial=1) > 0.25 and np.diag(root).max(initial=1) < 4:
            return Peak(target.moved(step, root), value, definite)
        length = 1.0
        if decrement >= 1e-5 or target.has_boundary:
            length = step_length(functools.partial(_along, target, step), value, decrement)
        if length < 1e-6:
            stuck += 1
        target = target.moved(length * step, root if length > 1e-3 or not target.has_boundary else identity)
    return Peak(target, value, False)


def _inverse_root(hessian: Floats) -> tuple[Floats, bool]:
    """An upper triangular root of the Hessian's inverse, and whether it was positive definite without repair."""
    try:
        factor = np.linalg.cholesky(hessian)
        if np.diag(factor).min(initial=1) > 1e-2:
            return invert_upper(np.asarray(factor.T, float)), True
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(hessian)
    values = np.maximum(np.abs(values), max(1e-4, 1e-10 * np.abs(values).max()))
    return invert_upper(triangle(np.sqrt(values)[:, None] * vectors.T)), False


def _along(target: DenseTarget, step: Floats, length: float) -> float:
    return target.log_density_at(length * step)


def step_length(at: Callable[[float], float], value: float, decrement: float) -> float:
    """Halve a Newton step until it gains enough. A long step that does is doubled while it gains more.

    `at` gives the log density at a multiple of the step, `value` that at 0, and `decrement` twice the gain expected.
    """
    length, reached = 1.0, at(1.0)
    while not reached >= value + 1e-4 * length * decrement - 1e-13 * abs(value):
        length /= 2
        if length < 1e-15:
            return 0.0
        reached = at(length)
    while length >= 1 and reached - value > 0.6 * decrement > 10 and (further := at(2 * length)) > reached:
        length, reached = 2 * length, further
    return length


def climb_inside(target: DenseTarget, barriers: Iterable[float]) -> Peak:
    """Climb with a barrier of each weight in turn, for a mode that may lie on the boundary."""
    for barrier in barriers:
        peak = climb(replace(target, barrier=barrier))
        target = peak.target
    return peak._replace(target=replace(target, barrier=0.0))


def posterior_peak(target: DenseTarget) -> Peak:
    """The mode or, where that is on the boundary, a central point inside."""
    if not target.has_boundary:
        return climb(target)
    inside = climb_inside(target, [1.0, min(1.0, 5 * target.dim / target.likelihood.size)])
    peak = climb(inside.target, 20)
    return peak if peak.converged else inside._replace(on_boundary=True)


def inside_bounds(x: Floats, bounds: Floats) -> Floats:
    """Starting values moved strictly inside the bounds."""
    lower, upper = bounds
    with np.errstate(invalid="ignore"):
        edge = np.where(x <= lower, lower, upper)
        step = np.minimum(np.where(x == edge, 0.1, np.abs(x - edge)) / 10 + np.abs(edge) / 100, (upper - lower) / 4)
        return np.where(x <= lower, lower + step, np.where(x >= upper, upper - step, x))


def highest_peak(starts: Iterable[DenseTarget], steps: int = 100) -> Peak:
    """The maximum over the parameters themselves, and not over their unconstrained forms."""
    peaks = []
    for start in starts:
        target = replace(start, jacobian=False)
        peak = posterior_peak(target) if target.has_boundary else climb(target, steps)
        if peak.on_boundary:
            peak = climb_inside(peak.target, 10.0 ** -np.arange(2, 8))._replace(converged=False)
        peaks.append(peak)
    return max(peaks, key=lambda peak: peak.value + (1e-6 if peak.converged else 0.0))


def whiten(starts: Sequence[DenseTarget]) -> DenseTarget:
    """The target whitened at its main mode, knowing the others that these starts and its prior lead to."""
    first = [posterior_peak(start) for start in starts]
    prior = starts[0].prior
    found: list[Peak] = []
    for variant in mixture_variants(prior):  # Each component gets its own approximation, be it a mode or not.
        own = first if variant is prior else [posterior_peak(replace(peak.target, prior=variant)) for peak in first]
        found += own
        for pins in _pinned_variants(variant, own[0].target):
            pinned = posterior_peak(replace(own[0].target, prior=pins)).target
            found.append(posterior_peak(replace(pinned, prior=variant)))
    if not (peaks := distinct(found)):
        raise ModelError(
            "No starting values give the data a positive likelihood. Check the link, and the priors' bounds."
        )
    return replace(with_modes(peaks[0], [peak for peak in peaks[1:] if peak.converged]), prior=prior)


def distinct(peaks: Iterable[Peak], apart: float = SAME_MODE) -> list[Peak]:
    """By falling mass, the converged first, without duplicates and without those whose mass is negligible."""
    kept: list[Peak] = []
    finite = [peak for peak in peaks if peak.value > -math.inf]
    for peak in sorted(finite, key=lambda peak: (not peak.converged, -peak.log_mass)):
        if kept and peak.log_mass < kept[0].log_mass - NEGLIGIBLE_LOG_MASS:
            continue
        rivals = [seen for seen in kept if seen.target.prior is peak.target.prior]
        if all(seen.distance(peak.target.center) > apart for seen in rivals):
            kept.append(peak)
    return kept


def with_modes(main: Peak, others: Iterable[Peak]) -> DenseTarget:
    """The target whitened at `main`, with the other peaks as modes for a sampler to jump to."""
    target = main.target
    modes = [
        Mode(
            target.coordinates(peak.target.center - target.center),
            target.coordinates(peak.target.root),
            peak.log_mass - main.log_mass,
        )
        for peak in others
    ]
    return replace(target, other_modes=tuple(modes))


def mixture_variants(prior: JointPrior, most: int = limits.MIXTURE_COMBINATIONS, where: str = "") -> list[JointPrior]:
    """The prior under each choice of one component from every mixture. `where` says when `most` is the limit."""
    if not any(isinstance(assignment.prior, Mixture) for assignment in prior.assignments):
        return [prior]
    choices = [[replace(a, prior=part, log_weight=w) for w, part in a.components] for a in prior.assignments]
    if (count := math.prod(map(len, choices))) > most:
        raise ModelError(
            f"The Mixture priors have {count:,} combinations of components, and the limit is {most}{where}. "
            "Give a Mixture only to the coefficients that need one."
        )
    return [replace(prior, assignments=chosen) for chosen in itertools.product(*choices)]


def conflicts(prior: JointPrior, x: Floats) -> Iterator[tuple[Assignment, float]]:
    """Each normal or t prior for coefficients, and how far from its centre `x` is, in the prior's own scale."""
    for a in prior.assignments:
        if a.indices[0] < prior.coefficients and isinstance(own := a.prior, Gaussian | Normal | StudentT):
            gap = (x[list(a.indices)] - own.mean) / (x[a.by] ** a.by_power if a.by >= 0 else 1.0)
            if isinstance(own, Gaussian):
                yield a, float(np.linalg.norm(own.root @ gap))
            else:
                yield a, abs(gap[0]) / (own.scale if isinstance(own, StudentT) else own.term()[0].scale)


def _pinned_variants(prior: JointPrior, target: DenseTarget) -> Iterator[JointPrior]:
    """Where a prior and the data conflict, each may hold a mode. These pull a search over to the prior's side."""
    if target.log_concave:
        return
    x, sd = target.parameters_at(target.origin()), np.linalg.norm(target.root, axis=1)
    heavy, broad, light = [], [], []
    for a, distance in conflicts(prior, x):
        if a.by >= 0:
            continue
        if isinstance(a.prior, StudentT):
            relative_sd = sd[a.indices[0]] / a.prior.scale
            if distance > max(1, relative_sd) and relative_sd > 0.5:
                heavy.append((a, replace(a, prior=Normal(a.prior.mean, sd=a.prior.scale / 10))))
            elif (
                distance > PRIOR_CONFLICT
            ):  # The likelihood's tail may be heavier still, as with an unknown dispersion.
                broad.append((a, replace(a, prior=Normal(a.prior.mean, sd=a.prior.scale / 100))))
        elif isinstance(a.prior, Gaussian) and distance > PRIOR_CONFLICT:
            light.append((a, replace(a, prior=Gaussian(a.prior.mean, 100 * a.prior.root))))
        elif isinstance(a.prior, Normal) and distance > PRIOR_CONFLICT:
            light.append((a, replace(a, prior=replace(a.prior, sd=a.prior.sd / 100))))
    sizes = range(1, len(heavy) + 1) if len(heavy) <= 5 else (1, len(heavy))
    subsets: list[Sequence[tuple[Assignment, Assignment]]] = [
        s for k in sizes for s in itertools.combinations(heavy, k)
    ]
    for subset in filter(None, [*subsets[-64:], broad, light]):
        pins = {id(old): new for old, new in subset}
        yield replace(prior, assignments=tuple(pins.get(id(a), a) for a in prior.assignments))
