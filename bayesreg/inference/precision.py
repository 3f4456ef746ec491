"""A probability to a wanted Monte Carlo error, by sampling on."""

import math
from collections.abc import Callable
from dataclasses import replace

from bayesreg.errors import warn
from bayesreg.inference.analysis import Posterior
from bayesreg.posterior.queries import Probability
from bayesreg.samplers.chains import Draws

MOST_DRAWS = 5_000_000
_BATCH_NUMBERS = 4_000_000


def probability(
    posterior: Posterior, first: Probability, mcse: float, of: Callable[[Posterior], Probability]
) -> Probability:
    """`first` is from the fit's own draws, and `of` gives the same from others. Only one batch is held at a time."""
    options = posterior.options
    batches, pooled = [(len(posterior.run.x), first)], first
    while pooled.mcse > mcse:
        done = sum(size for size, _ in batches)
        if done >= MOST_DRAWS:
            warn(
                f"Sampling stopped at the cap of {MOST_DRAWS:,} draws, with a Monte Carlo error of {pooled.mcse:.2g} "
                f"and not the {mcse:.2g} asked for."
            )
            break
        growth = min(pooled.mcse / mcse, 1e6) ** (2 if 0 < pooled < 1 else 1)
        size = min(
            max(1.1 * done * (growth - 1), 2000), MOST_DRAWS - done, _BATCH_NUMBERS / (posterior.run.x.shape[1] + 4)
        )
        posterior = _without_draws(posterior, keep=1).extended(math.ceil(size / options.nchain) * options.thin)
        posterior = _without_draws(posterior, keep=len(posterior.run.draws.iteration) - 1)
        batches.append((len(posterior.run.x), of(posterior)))
        pooled = _pooled(batches)
    return pooled


def _without_draws(posterior: Posterior, keep: int) -> Posterior:
    """Only the last `keep` draws of each chain."""
    iteration, *rest = posterior.run.draws
    draws = Draws(iteration[-keep:], *(values[:, -keep:] for values in rest))
    return replace(posterior, run=replace(posterior.run, draws=draws))


def _pooled(batches: list[tuple[int, Probability]]) -> Probability:
    """Each batch's error tells its effective size, and those add."""
    share = sum(size * p for size, p in batches) / sum(size for size, _ in batches)
    sizes = [p * (1 - p) / p.mcse**2 if 0 < p < 1 else math.log(0.05) / math.log1p(-p.mcse) for _, p in batches]
    return Probability.of(share, sum(sizes))
