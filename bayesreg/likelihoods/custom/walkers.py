"""The place and shape of a posterior that has no smooth peak, from a cloud of walkers."""

from collections.abc import Sequence

import numpy as np

from bayesreg.likelihoods.custom.target import CustomTarget
from bayesreg.runtime.arrays import Bools
from bayesreg.targets.columns import triangle

_ROUNDS, _MOVES = 8, 60


def walk(starts: Sequence[CustomTarget], rng: np.random.Generator) -> tuple[CustomTarget, Bools]:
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
