"""Finding coordinates in which a grouped posterior is near standard normal.

At z = 0 for all else, the target is Laplace's approximation to the hyperparameters' marginal posterior. So the search
alternates: the effects' mode given the hyperparameters, then their centre given the effects' approximation.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special
lazy from scipy import interpolate, optimize

from bayesreg.errors import ModelError
from bayesreg.priors.density import natural, unconstrained
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.grouped import stages
from bayesreg.targets.grouped.factors import GroupingFactor, nested, pack_effects
from bayesreg.targets.grouped.kernels import KNOTS, Transform
from bayesreg.targets.grouped.laplace import Laplace, LatentModel, clipped, conditional_mode, nudged
from bayesreg.targets.grouped.target import GroupedTarget
from bayesreg.thresholds import FEW_INFORMATIVE_LEVELS

_OFFSETS = np.sinh(np.linspace(-11.3, 11.3, 55)) / 1000
_FAR = 20.0
"""A change in the predictor after which a likelihood that levels off has done so."""
_TAIL_STEPS = np.array([0.3, 0.6, 1, 1.5, 2, 3, 4, 5, 6.5, 8, 11, 15])
_FADING_SHARE = 0.15
"""Small, so that the weights hardly change until the SD is a few times its median."""


def dispersion_index(prior: JointPrior, base: int) -> list[int]:
    """Among the first `base` parameters, the one that divides the working weights, if there is one."""
    return [j for j in range(prior.coefficients, base) if prior.parameters[j].weight_power][:1]


class CoordinateSearch:
    """`dense` is the posterior without effects, whitened at its mode."""

    def __init__(
        self, dense: DenseTarget, factors: Sequence[GroupingFactor], prior: JointPrior, absorbed: Ints | None
    ) -> None:
        base, head = dense.dim, len(prior.parameters)
        self.dense, self.prior = dense, prior
        self.dispersion = dispersion_index(prior, base)
        self.hypers = np.array([*self.dispersion, *range(base, head)])
        self.latent = LatentModel(dense, factors, np.delete(np.arange(base), self.dispersion), absorbed)
        self.joint, self.effects = stages.joint_factors(self.latent), pack_effects(factors)
        self.to_basis = np.zeros((len(dense.columns.dense), head))
        self.to_basis[:, dense.columns.dense] = dense.columns.to_basis

    def at(self, theta: Floats, b: Floats) -> tuple[GroupedTarget, Floats, Floats]:
        """A target centred on the hyperparameters in `theta`; and `theta` and `b`, with the rest at their mode."""
        dense, prior, latent, hypers = self.dense, self.prior, self.latent, self.hypers
        p, base = prior.coefficients, dense.dim
        x = np.array([natural(value, *bounds)[0] for value, bounds in zip(theta, prior.bounds.T)])
        laplace = conditional_mode(latent, theta[:base], x, b)
        theta = np.concatenate([laplace.theta, theta[base:]])
        x[:base] = latent.parameters(laplace.theta).x
        transform = Transform(
            np.concatenate([hypers, latent.linear]), p, base - p, np.tile(KNOTS, (len(hypers), 1)), theta[hypers],
            np.eye(len(hypers)), theta[latent.linear], latent.axes @ laplace.root, x,
            _weight_law(laplace, self.dispersion), np.zeros((0, len(x) + len(b))), np.zeros(0),
        )  # fmt: skip
        built = stages.build(laplace, self.joint)
        target = GroupedTarget(dense.likelihood, prior, dense.predictor, self.to_basis, self.effects, transform, built)
        return target, theta, laplace.b

    def profile(self, centre: Floats, j: int, steps: Floats, depth: float) -> tuple[Floats, Floats]:
        """Laplace's log marginal density of hyperparameter `j`, at 0 and at `steps` to either side of `centre`.

        Returns the steps in order, and the values. A side ends where it overflows, or is `depth` below the centre.
        """
        values: dict[float, float] = {}
        for side in (np.append(0.0, steps), -steps):
            theta, b = centre.copy(), np.zeros(sum(factor.size for factor in self.latent.factors))
            for step in side:
                theta[j], value = centre[j] + step, -np.inf
                with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
                    there, theta, b = self.at(theta, b)
                    value = there.log_density_at(there.origin()) + there.log_volume
                if not values.get(0.0, -np.inf) - depth < value < np.inf:
                    break
                values[step] = value
        points = sorted(values)
        return np.array(points), np.array([values[point] for point in points])


def whiten(
    dense: DenseTarget, factors: Sequence[GroupingFactor], prior: JointPrior, start: Floats, absorbed: Ints | None
) -> GroupedTarget:
    """`start` has rough values of the parameters that `dense` lacks."""
    search = CoordinateSearch(dense, factors, prior, absorbed)
    theta = np.concatenate([dense.center, unconstrained(start, prior.bounds)[dense.dim :]])
    b, hypers = np.zeros(sum(factor.size for factor in factors)), search.hypers
    for _ in range(10):
        target, theta, b = search.at(theta, b)
        if target.log_density_at(target.origin()) == -np.inf:
            raise ModelError(
                "No starting values for the random effects give the data a positive likelihood. Use a link without "
                "limits, such as log or logit, and check the priors' bounds."
            )
        target = _at_mode(target) if len(hypers) > 1 else target
        transform = target.transform._replace(splines=_quantiles(target))
        below, middle, above = transform.splines[:, np.isin(KNOTS, (-0.5, 0, 0.5))].T
        move = transform.hyper_center + transform.mix @ middle - theta[hypers]
        if (np.abs(move) < np.maximum(0.4 * np.linalg.norm(transform.mix * (above - below), axis=1), 0.02)).all():
            break
        theta[hypers] += move
    target = replace(target, transform=transform)
    if (sd := _heavy_tailed_sd(search.latent, theta[: dense.dim], b)) is not None:
        target = _with_fading_weights(search, target, theta, sd)
    return _stretched(target, search.latent, search.joint)


def _heavy_tailed_sd(latent: LatentModel, theta: Floats, b: Floats) -> int | None:
    """The SD of a factor most of whose levels have a likelihood that falls on one side only, as with no events."""
    scores = latent.transposed @ latent.likelihood(theta, b).scores
    fewest, found = FEW_INFORMATIVE_LEVELS + 1, None
    for factor in latent.factors:
        own = factor.start - latent.head + factor.width * np.arange(len(factor.levels))
        size, level_off = np.sqrt(np.mean(factor.matrix[:, 0] ** 2)), np.zeros(len(own), bool)
        for side in (-1, 1):
            rising, moved = side * scores[own] > 0, b.copy()
            moved[own[rising]] += side * _FAR / size
            far = latent.likelihood(theta, moved)
            if far.value > -np.inf:
                level_off |= rising & (np.abs(latent.transposed @ far.scores)[own] < 1e-3 * np.abs(scores[own]))
        if (informative := int(np.count_nonzero(~level_off))) < min(fewest, len(own) / 2):
            fewest, found = informative, int(factor.places[0, 0])
    return found


def _with_fading_weights(search: CoordinateSearch, target: GroupedTarget, theta: Floats, sd: int) -> GroupedTarget:
    """With working weights that fall as parameter `sd` grows, so that the effects grow with it.

    Fixed weights would hold every effect near its mode, and leave the SD's tail dozens of units out in z. They also
    make that tail look light, so its spline comes from approximations made afresh along it.
    """
    transform, count = target.transform, len(target.transform.splines)
    points, values = search.profile(theta, sd, _TAIL_STEPS, 40.0)
    if len(points) < 3:
        return target
    first = np.argsort(transform.order[:count] != sd, kind="stable")
    splines, centres = transform.splines[first], transform.hyper_center[first]
    splines[0], centres[0] = _normal_scores(points, values), theta[sd]
    transform = transform._replace(
        order=np.concatenate([transform.order[first], transform.order[count:]]), splines=splines, hyper_center=centres,
        mix=np.eye(count), dispersion=(_FADING_SHARE, 2.0),
    )  # fmt: skip
    return replace(target, transform=transform)


def _weight_law(laplace: Laplace, dispersion: list[int]) -> tuple[float, float]:
    """How the working weights follow the dispersion: wholly if it multiplies the variance, and in part if it adds."""
    if not dispersion:
        return 0.0, 1.0
    latent, j = laplace.latent, dispersion[0]
    power, moved = float(latent.dense.prior.parameters[j].weight_power), nudged(laplace.theta, j, 1e-3)
    growth = (latent.parameters(moved).x[j] / latent.parameters(laplace.theta).x[j]) ** power
    share = (laplace.weights.sum() / latent.likelihood(moved, laplace.b).weights.sum() - 1) / (growth - 1)
    return float(np.clip(np.nan_to_num(share), 0.0, 1.0)), power


def _at_mode(target: GroupedTarget) -> GroupedTarget:
    """Centred on the hyperparameters' mode. Where they lie along a narrow ridge, the splines' axes follow it.

    Otherwise each spline keeps to its own parameter, whose long tail would drag the others along.
    """
    count = len(target.transform.splines)

    def downhill(hypers: Floats) -> tuple[float, Floats]:
        value, _, gradient = target.evaluate(np.pad(hypers, (0, target.dim - count))[None])
        return (-value[0], -gradient[0, :count]) if np.isfinite(value[0]) else (1e100, np.zeros(count))

    mode = optimize.minimize(downhill, np.zeros(count), jac=True, bounds=[(-4, 4)] * count, tol=1e-12).x
    hessian = np.array([downhill(mode + step)[1] - downhill(mode - step)[1] for step in 1e-6 * np.eye(count)])
    scale, mix = np.sqrt(np.maximum(np.diag(hessian), 1e-300)), np.eye(count)
    values, vectors = clipped(hessian / scale / scale[:, None], -np.inf)
    if 0 < values.min() < 0.1:
        mix = np.linalg.cholesky(vectors / values @ vectors.T) / scale[:, None]
        mix = np.ascontiguousarray(mix / np.diag(mix))
    return replace(
        target, transform=target.transform._replace(hyper_center=target.transform.hyper_center + mode, mix=mix)
    )


def _quantiles(target: GroupedTarget) -> Floats:
    """Along each spline's axis, the quantiles at the normal scores `KNOTS`."""
    count = len(target.transform.splines)

    def along(k: int, points: Floats) -> Floats:
        values = []
        for part in np.array_split(points, math.ceil(len(points) * target.dim / 1_000_000)):
            rows = np.zeros((len(part), target.dim))
            rows[:, k] = part
            values.append(target.log_density(rows)[0])
        return np.concatenate(values)

    quantiles = np.empty((count, len(KNOTS)))
    for k in range(count):
        points = _OFFSETS
        values = along(k, points)
        for _ in range(4):  # Halve the gaps over which the density matters and changes much.
            near = np.maximum(values[1:], values[:-1]) > values.max() - 20
            with np.errstate(invalid="ignore"):
                wide = near & ((np.abs(np.diff(values)) > 4) | (np.diff(points) > 1))
            wide[max(values.argmax() - 1, 0) : values.argmax() + 1] = True
            more = (points[1:] + points[:-1])[wide] / 2
            places = np.flatnonzero(wide) + 1
            points, values = np.insert(points, places, more), np.insert(values, places, along(k, more))
        quantiles[k] = _normal_scores(points, values) if np.isfinite(values.max()) else KNOTS
    return quantiles


def _normal_scores(points: Floats, values: Floats) -> Floats:
    fine = np.interp(np.arange(0, len(points) - 1, 1 / 16), np.arange(len(points)), points)
    curve = interpolate.PchipInterpolator(points, np.maximum(values - values.max(), -60))
    mass = np.exp(curve((fine[1:] + fine[:-1]) / 2)) * np.diff(fine)
    scores = special.ndtri(np.clip(np.cumsum(mass) / mass.sum(), 1e-15, 1 - 1e-15))
    quantiles = np.interp(KNOTS, scores, fine[1:])
    # The approximation is least sure in the tails, so the map's slope changes gradually there.
    steps, middle = np.maximum(np.diff(quantiles), 1e-9), len(KNOTS) // 2
    for side in (steps[middle:], steps[middle - 1 :: -1]):
        for k in range(1, len(side)):
            least, most = (0.5, 3) if KNOTS[middle + k] < 3 else (0.9, 1.3)
            side[k] = np.clip(side[k], side[k - 1] * least, side[k - 1] * most)
    return np.concatenate([[0], np.cumsum(steps)]) - steps[:middle].sum() + quantiles[middle]


def _stretched(target: GroupedTarget, latent: LatentModel, joint: int) -> GroupedTarget:
    """A shift in all of a factor's effects can be undone by a factor that crosses it, or by a baseline hazard. Its
    blocks cannot know that, so such directions are measured and rescaled."""
    found = []
    for k, factor in enumerate(latent.factors[joint:], joint):
        others = [other.codes for other in latent.factors[k + 1 :]]
        if latent.absorbed is not None:
            others.append(latent.absorbed)
        if all(nested(codes, factor.codes) for codes in others):
            continue
        x, part = target.parameters_at(target.origin()), slice(factor.start, factor.start + factor.size)
        for effect in range(factor.width):
            moved, direction = x.copy(), np.zeros(target.dim)
            factor.of(moved)[:, effect] += x[factor.places[effect, effect]]
            direction[part] = target.locate(moved)[part]
            found.append(direction / np.linalg.norm(direction))
    if not found:
        return target
    directions = np.linalg.qr(np.array(found).T)[0].T
    values, _, gradients = target.evaluate(np.vstack([directions, -directions]) * 0.1)
    if not np.isfinite(values).all():
        return target
    curvature = (gradients[len(found) :] - gradients[: len(found)]) @ directions.T / 0.2
    precisions, rotation = np.linalg.eigh((curvature + curvature.T) / 2)
    stretches = np.clip(precisions, 1e-8, 1.0) ** -0.5 - 1
    transform = target.transform._replace(directions=np.ascontiguousarray(rotation.T @ directions), stretches=stretches)
    return replace(target, transform=transform)
