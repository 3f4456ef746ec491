"""Convergence of thousands of effects: a quick screen of them all, then the real measures of the worst."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesreg.posterior import convergence
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import parallel_map
from bayesreg.targets.grouped.factors import GroupingFactor
from bayesreg.thresholds import ALIKE_HALVES, FEW, LEAST_ESS, PLAINLY_ENOUGH_EFFECTS_ESS

_MEASURED = 6
"""How many effects of each factor get the real measures, for each of the screen's two criteria."""


def screen(chains: Floats) -> convergence.BatchMeans:
    """For draws by chain, iteration and effect: a batch-means ESS, and the share of variance between half chains."""
    count, n, width = chains.shape
    batch = convergence.batch_size(n)
    if not (used := n // (2 * batch) * 2 * batch):
        return convergence.BatchMeans(np.zeros(width), np.ones(width))
    means = np.vstack([chain[:used].reshape(-1, batch, width).mean(axis=1) for chain in chains])
    variance = np.maximum(chains[:, :: max(count * n // 1000, 1)].var(axis=(0, 1)), 1e-300)
    return convergence.batch_means(means.T, variance, batch, parts=2 * count)


def plainly_converged(chains: Floats) -> bool:
    ess, between = screen(chains)
    return bool(ess.min() > PLAINLY_ENOUGH_EFFECTS_ESS and between.max() < ALIKE_HALVES)


def table(factors: Sequence[GroupingFactor], chains: Floats) -> pd.DataFrame:
    """A row for each factor."""
    rows = {}
    for factor in factors:
        own = chains[..., factor.start : factor.start + factor.size]
        ess, between = screen(own)
        worst = np.union1d(np.argsort(ess)[:_MEASURED], np.argsort(-between)[:_MEASURED])
        rhat, bulk, tail = np.array(parallel_map(convergence.measures, [own[..., j].copy() for j in worst])).T
        rows[factor.name] = (len(factor.levels), factor.size, rhat.max(), bulk.min(), tail.min())
    frame = pd.DataFrame.from_dict(rows, "index", columns=["Levels", "Effects", "Rhat", "BulkESS", "TailESS"])
    frame = frame.rename_axis("Group")
    frame.attrs = {
        "title": "Convergence of the Random Effects",
        "note": "The worst values among the effects that a batch-means screen of them all found to mix least well.",
    }
    return frame


def complaints(factors: Sequence[GroupingFactor], chains: Floats) -> list[str]:
    effects = chains[..., factors[0].start :]
    if plainly_converged(effects):
        return []
    worst, count = table(factors, chains).rename("the effects of {}".format), effects.shape[-1]
    common = np.quantile(screen(effects).ess, 1 / FEW) < LEAST_ESS
    return convergence.complaints(worst, 0, None if common else count)
