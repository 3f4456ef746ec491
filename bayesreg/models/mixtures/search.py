"""Where a mixture's likelihood has its maxima: EM from many splits of the data at once."""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...targets.columns import Columns, invert_upper
from ..distributions import Distribution
from ..links import Link
from .components import Distinct
from .likelihood import Layout, Parts

_ROWS, _EXTREMES, _ROUNDS = 800, 40, (8, 16, 32)


class Scale(NamedTuple):
    """Each row's response on the predictor's scale, and a range in which a component's predictor is expected."""

    eta: Floats
    typical: float
    spread: float


def search(
    layout: Layout, distribution: Distribution, link: Link, columns: Columns, distinct: Distinct, scale: Scale
) -> tuple[Parts, Floats]:
    """Rough and distinct maxima, the highest first, and their log likelihoods up to a constant.

    `columns` are one component's. Large data are stood in for by a weighted sample that keeps their extremes.
    """
    unit_basis = columns.matrix @ invert_upper(columns.root)
    response, share = scale.eta - columns.offset, distinct.freq / distinct.freq.sum()
    residual = response - unit_basis @ ((share * response) @ unit_basis)
    rows, count = _sample(residual, distinct.freq, max(_ROWS, 20 * layout.k * layout.p))
    basis, offset = unit_basis[rows], columns.offset[rows]
    statistics = [column[rows] for column in distinct.statistics]
    centre = (share * (scale.typical - columns.offset)) @ unit_basis

    def terms(eta: Floats) -> Any:
        return distribution.row((eta, 1.0) if link.name == "identity" else link.inverse(eta), *statistics, 1.0)

    member = _splits(residual[rows], basis, count, layout.k)
    eta, phi = scale.eta[rows], np.full((1, 1, 1), 1e-6 * scale.spread**2 if layout.dispersions else 1.0)
    with np.errstate(all="ignore"):
        _, score, weight, _ = terms(eta)
        for iterations in _ROUNDS:
            for _ in range(iterations):
                held = member * count
                ridge = phi / scale.spread**2
                gram = (basis.T * (held * weight)[..., None, :]) @ basis + ridge[..., None] * np.eye(layout.p)
                total = (held * (weight * (eta - offset) + score)) @ basis + ridge * centre
                beta = np.linalg.solve(gram + 1e-12 * gram * np.eye(layout.p), total[..., None])[..., 0]
                eta = beta @ basis.T + offset
                eta = eta if layout.dispersions else np.clip(eta, scale.eta.min() - 8, scale.eta.max() + 3)
                value, score, weight, _ = terms(eta)
                sizes = held.sum(axis=2, keepdims=True) + 1e-3
                if layout.dispersions:
                    over = (1, 2) if layout.dispersions == 1 else 2
                    phi = -2 * (held * value).sum(axis=over, keepdims=True) / sizes.sum(axis=over, keepdims=True)
                    phi = np.broadcast_to(np.maximum(phi, 1e-24 * scale.spread**2), sizes.shape)
                member = value / phi + np.log(sizes / np.sqrt(phi))
                top = member.max(axis=1, keepdims=True)
                member = np.exp(member - top)
                sums = member.sum(axis=1, keepdims=True)
                member /= sums
            loglike = (top + np.log(sums))[:, 0] @ count
            keep = _distinct(member * count, eta @ count, loglike)
            member, eta, score, beta, sizes, loglike = (v[keep] for v in (member, eta, score, beta, sizes, loglike))
            phi, weight = (v[keep] if np.ndim(v) == 3 and len(v) > 1 else v for v in (phi, weight))
    weights = sizes[..., 0] / sizes.sum(axis=1)
    return Parts(beta @ invert_upper(columns.root).T, np.broadcast_to(phi[..., 0], weights.shape), weights), loglike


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


def _distinct(held: Floats, level: Floats, loglike: Floats) -> Ints:
    """The starts, best first, that differ from every better one in the members of some component."""
    held = np.take_along_axis(held, np.argsort(level, axis=1)[..., None], axis=1)
    sizes, keep = held.sum(axis=2), list[int]()
    for start in np.argsort(-np.nan_to_num(loglike, nan=-np.inf), kind="stable"):
        moved = np.abs(held[keep] - held[start]).sum(axis=2) / (sizes[keep] + sizes[start] + 0.1)
        if not keep or (np.isfinite(loglike[start]) and moved.max(axis=1).min() > 0.07):
            keep.append(start)
    return np.array(keep)
