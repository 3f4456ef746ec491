"""Ranks within each draw. Arrays have a row per quantity and a column per draw, and rank 1 is the smallest."""

import numpy as np
import pandas as pd

from bayesreg.posterior.estimates import estimate_table, intervals, quantiles
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import parallel_map

_BLOCK = 2**19


def within_draws(values: Floats) -> Floats:
    """Equal values share the mean of their ranks."""
    ranks, step = np.empty(values.shape), max(_BLOCK // len(values), 1)

    def fill(start: int) -> None:
        ranks[:, start : start + step] = pd.DataFrame(values[:, start : start + step]).rank().to_numpy()

    parallel_map(fill, range(0, values.shape[1], step))
    return ranks


def table(ranks: Floats, labels: pd.Index, alpha: float) -> pd.DataFrame:
    """An estimate table, with the probabilities of being first and last. Those that tie share the place."""
    rows, step = [], max(_BLOCK // ranks.shape[1], 1)
    for start in range(0, len(ranks), step):
        ordered = np.sort(ranks[start : start + step], axis=1)
        sd = ordered.std(axis=1, ddof=1) if ordered.shape[1] > 1 else np.full(len(ordered), np.nan)
        rows.append(np.column_stack([ordered.mean(axis=1), sd, quantiles(ordered, [0.5]), intervals(ordered, alpha)]))
    frame = estimate_table(np.vstack(rows), labels, "Ranks (1 is the Smallest)")
    for name, end in (("ProbFirst", ranks.min(axis=0)), ("ProbLast", ranks.max(axis=0))):
        there = ranks == end
        frame[name] = np.einsum("qd,d->q", there, 1 / there.sum(axis=0)) / ranks.shape[1]
    return frame
