"""Where a mixture's likelihood has its maxima: EM from many splits of the data at once."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesreg.likelihoods.glm.distributions import Form
from bayesreg.likelihoods.mixtures.components import Distinct
from bayesreg.likelihoods.mixtures.kernel import Layout, Parts
from bayesreg.model.links import Link
from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.targets.columns import Columns, invert_upper
from bayesreg.thresholds import NEGLIGIBLE_LOG_MASS

_ROWS, _EXTREMES = 800, 40
_ROUNDS = (8, 16, 32)
"""EM's iterations between one thinning of the starts and the next."""
_SAME_MEMBERS = 0.07
"""Starts whose components differ in less than this share of their members are on their way to one maximum."""
_HOPELESS = 20.0
"""After a round, a start this far below the best log likelihood, and a little more for each row, will not catch up."""
_MOST_LEFT, _MOST_MOVES = 8, 120
"""The maxima that are left again, and the ways of leaving each: they bound the time with many components."""


class Scale(NamedTuple):
    """Each row's response on the predictor's scale, and a range in which a component's predictor is expected."""

    eta: Floats
    typical: float
    spread: float


class Fits(NamedTuple):
    """Where EM has got to, by start and then component."""

    beta: Floats
    phi: Floats
    sizes: Floats
    joint: Floats
    """By row too, the log of the component's weight times its density."""
    loglike: Floats
    level: Floats
    """Rises with the component's mean."""

    def take(self, starts: Ints) -> Fits:
        return Fits(*(part[starts] for part in self))

    def held(self, count: Floats) -> Floats:
        """How many of each row's observations each component has, with the components in order."""
        return np.take_along_axis(_memberships(self.joint) * count, np.argsort(self.level)[..., None], axis=1)

    def distinct(self, count: Floats) -> Ints:
        """The starts, best first, that differ from every better one."""
        held, keep = self.held(count), list[int]()
        for start in np.argsort(-np.nan_to_num(self.loglike, nan=-np.inf), kind="stable"):
            if not keep or (np.isfinite(self.loglike[start]) and _differs(held[start], held[keep])):
                keep.append(start)
        return np.array(keep)


def _differs(held: Floats, others: Floats | list[Floats]) -> bool:
    """Whether, against each of the others, some component has other members."""
    rest = np.reshape(others, (-1, *held.shape))
    moved = np.abs(rest - held).sum(axis=2) / (rest.sum(axis=2) + held.sum(axis=1) + 0.1)
    return bool((moved.max(axis=1) > _SAME_MEMBERS).all())


class Search:
    """`columns` are one component's. Large data are stood in for by a weighted sample that keeps their extremes."""

    def __init__(
        self, layout: Layout, form: Form, link: Link, columns: Columns, distinct: Distinct, scale: Scale
    ) -> None:
        self.layout, self.distribution, self.link, self.scale = layout, form, link, scale
        self.from_basis = invert_upper(columns.root)
        unit_basis = columns.matrix @ self.from_basis
        response, share = scale.eta - columns.offset, distinct.freq / distinct.freq.sum()
        residual = response - unit_basis @ ((share * response) @ unit_basis)
        rows, self.count = _sample(residual, distinct.freq, max(_ROWS, 20 * layout.k * layout.p))
        self.basis, self.offset, self.residual = unit_basis[rows], columns.offset[rows], residual[rows]
        self.statistics, self.eta = [column[rows] for column in distinct.statistics], scale.eta[rows]
        self.centre = (share * (scale.typical - columns.offset)) @ unit_basis

    def run(self, sound: Callable[[Parts], Bools]) -> tuple[Parts, Floats]:
        """Rough and distinct maxima, the highest first, and their log likelihoods up to a constant.

        Each `sound` maximum that comes near the highest is left again, by moving each component to each cluster.
        """
        with np.errstate(all="ignore"):
            fits = self._em(_splits(self.residual, self.basis, self.count, self.layout.k))
            clusters, left = _clusters(self.residual, self.count, 2 * self.layout.k + 2), list[Floats]()
            while len(left) < _MOST_LEFT:
                usable = np.flatnonzero(sound(self._parts(fits)))
                near = usable[fits.loglike[usable] > fits.loglike[usable[:1]] - NEGLIGIBLE_LOG_MASS]
                held = fits.held(self.count)
                fresh = [start for start in near if _differs(held[start], left)]
                if not fresh:
                    break
                left.append(held[fresh[0]])
                more = self._em(_moves(fits.joint[fresh[0]], clusters), fits.loglike[near[0]])
                fits = Fits(*map(np.concatenate, zip(fits, more)))
                fits = fits.take(fits.distinct(self.count))
        return self._parts(fits), fits.loglike

    def _parts(self, fits: Fits) -> Parts:
        return Parts(fits.beta @ self.from_basis.T, fits.phi, fits.sizes / fits.sizes.sum(axis=1, keepdims=True))

    def _terms(self, eta: Floats) -> Any:
        mean = (eta, 1.0) if self.link.name == "identity" else self.link.inverse(eta)
        return self.distribution.row(mean, *self.statistics, 1.0)

    def _em(self, member: Floats, best: float = -np.inf) -> Fits:
        """From memberships by start, component and row. Starts that stay far below `best` are given up."""
        layout, scale, basis, offset, count = self.layout, self.scale, self.basis, self.offset, self.count
        eta, phi = self.eta, np.full((1, 1, 1), 1e-6 * scale.spread**2 if layout.dispersions else 1.0)
        _, score, weight, _ = self._terms(eta)
        for iterations in _ROUNDS:
            for _ in range(iterations):
                held = member * count
                ridge = phi / scale.spread**2
                gram = (basis.T * (held * weight)[..., None, :]) @ basis + ridge[..., None] * np.eye(layout.p)
                total = (held * (weight * (eta - offset) + score)) @ basis + ridge * self.centre
                beta = np.linalg.solve(gram + 1e-12 * gram * np.eye(layout.p), total[..., None])[..., 0]
                eta = beta @ basis.T + offset
                eta = eta if layout.dispersions else np.clip(eta, scale.eta.min() - 8, scale.eta.max() + 3)
                value, score, weight, _ = self._terms(eta)
                sizes = held.sum(axis=2, keepdims=True) + 1e-3
                if layout.dispersions:
                    over = (1, 2) if layout.dispersions == 1 else 2
                    phi = -2 * (held * value).sum(axis=over, keepdims=True) / sizes.sum(axis=over, keepdims=True)
                    phi = np.maximum(phi, 1e-24 * scale.spread**2)
                phi = np.broadcast_to(phi, sizes.shape)
                joint = value / phi + np.log(sizes / np.sqrt(phi))
                member = _memberships(joint)
            loglike = (joint.max(axis=1) - np.log(member.max(axis=1))) @ count
            fits = Fits(beta, phi[..., 0], sizes[..., 0], joint, loglike, eta @ count)
            keep = fits.distinct(count)
            keep = keep[: max(np.count_nonzero(loglike[keep] > best - _HOPELESS - 0.02 * count.sum()), 1)]
            member, eta, score, phi = member[keep], eta[keep], score[keep], phi[keep]
            weight = weight[keep] if np.ndim(weight) == 3 else weight
        return fits.take(keep)


def _memberships(joint: Floats) -> Floats:
    member = np.exp(joint - joint.max(axis=-2, keepdims=True))
    member /= member.sum(axis=-2, keepdims=True)
    return np.asarray(member)


def _sample(residual: Floats, count: Floats, size: int) -> tuple[Ints, Floats]:
    """Rows in order of their residuals, each with the count of those that it stands for."""
    order = np.argsort(residual, kind="stable")
    if len(order) <= size:
        return order, count[order]
    ends = np.arange(_EXTREMES)
    middle = np.geomspace(_EXTREMES, len(order) / 2, _EXTREMES).astype(int)
    cuts = np.concatenate([ends, middle, np.linspace(0, len(order), size - 4 * _EXTREMES, endpoint=False).astype(int)])
    cuts = np.unique(np.concatenate([cuts, len(order) - 1 - ends, len(order) - middle]))
    return order[(cuts + np.append(cuts[1:], len(order))) // 2], np.add.reduceat(count[order], cuts)


def _splits(residual: Floats, basis: Floats, count: Floats, k: int) -> Floats:
    """First memberships, by start, component and row: by level, at gaps, by spread, around seeds, and by slope."""
    rng = np.random.default_rng(0)

    def by_rank(values: Floats, shares: Floats) -> Ints:
        order = np.argsort(values, kind="stable")
        labels = np.empty(len(values), np.int64)
        labels[order] = np.searchsorted(
            np.cumsum(shares)[:-1] * count.sum(), np.cumsum(count[order]) - count[order] / 2
        )
        return labels

    even = np.full(k, 1 / k)
    gaps = np.sort(np.argsort(-np.diff(residual), kind="stable")[: k - 1])
    labels = [by_rank(residual, even), by_rank(np.abs(residual), even), np.searchsorted(gaps, np.arange(len(residual)))]
    for start in range(4 * k + 4):
        distance = np.full((k, len(residual)), np.inf)
        for j in range(k):
            odds = np.cumsum(count * (distance.min(axis=0) ** (start % 3) + 1e-300 if j else 1.0))
            distance[j] = np.abs(residual - residual[np.searchsorted(odds, rng.random() * odds[-1])])
        labels.append(distance.argmin(axis=0))
        if start % 3:  # A narrow component within a wide one.
            inside = np.abs(np.cumsum(count) / count.sum() - rng.uniform(0.1, 0.9)) < 0.1
            labels.append(np.where(inside, k - 1, distance[:-1].argmin(axis=0)))
    for _ in range(4 * k * (basis.shape[1] > 1)):
        labels.append(by_rank(residual * (basis @ rng.standard_normal(basis.shape[1])), rng.dirichlet(20 * even * k)))
    return (np.array(labels)[:, None, :] == np.arange(k)[:, None]) + 1e-6


def _clusters(residual: Floats, count: Floats, most: int) -> list[slice]:
    """Runs of the sorted residuals, made by always cutting the run in which a cut explains most."""

    def best_cut(start: int, stop: int) -> tuple[float, int]:
        weights = count[start:stop]
        sums = np.cumsum(weights * (residual[start:stop] - np.average(residual[start:stop], weights=weights)))[:-1]
        below = np.cumsum(weights)[:-1]
        explained = sums**2 * weights.sum() / (below * (weights.sum() - below))
        return (float(explained.max()), start + 1 + int(explained.argmax())) if len(explained) else (0.0, start)

    runs = {(0, len(residual)): best_cut(0, len(residual))}
    while len(runs) < min(most, len(residual)):
        start, stop = max((run for run in runs if run[1] - run[0] > 1), key=lambda run: runs[run])
        cut = runs.pop((start, stop))[1]
        runs |= {run: best_cut(*run) for run in ((start, cut), (cut, stop))}
    return [slice(*run) for run in runs]


def _moves(joint: Floats, clusters: list[slice]) -> Floats:
    """First memberships in which one component leaves its rows to the others, and takes a cluster."""
    pairs = list(itertools.product(range(len(joint)), clusters))
    moves = []
    for pick in np.random.default_rng(0).permutation(len(pairs))[:_MOST_MOVES]:
        component, cluster = pairs[pick]
        moved = joint.copy()
        moved[component], moved[:, cluster] = -np.inf, -np.inf
        moved[component, cluster] = 0.0
        moves.append(_memberships(moved) + 1e-6)
    return np.array(moves)
