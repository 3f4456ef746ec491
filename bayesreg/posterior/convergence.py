"""The convergence verdict: rank-normalised split R-hat, and bulk and tail effective sample sizes, from ArviZ."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import listing
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import parallel_map
from bayesreg.thresholds import ALIKE_QUARTERS, FEW, LEAST_ESS, MOST_RHAT, PLAINLY_ENOUGH_ESS, QUICK_ESS_MARGIN
lazy from bayesreg.posterior.arviz_measures import array_stats

_LOG_ESS_ERROR = 0.25
"""The standard error of a log ESS near the limit, as measured on autoregressions."""


class Measures(NamedTuple):
    rhat: float = math.nan
    bulk_ess: float = math.nan
    tail_ess: float = math.nan


def measures(chains: Floats) -> Measures:
    """All are NaN for draws that are too few, constant, or not finite."""
    half = chains.shape[1] // 2
    if half < 4 or not np.isfinite(chains).all() or not np.ptp(chains) > 0:
        return Measures()
    several = chains if len(chains) > 1 else np.vstack([chains[0, :half], chains[0, -half:]])
    with np.errstate(all="ignore"):
        tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
        bulk = array_stats.ess(_normal_scores(_in_halves(chains)), method="mean")
        even = _in_halves(several)
        folded = np.abs(even - np.median(even))
        rhat = max(float(array_stats.rhat(_normal_scores(draws), method="split")) for draws in (even, folded))
    return Measures(rhat, float(bulk), float(tail))


def _in_halves(chains: Floats) -> Floats:
    """Without the middle draw of an odd number, which neither half has."""
    n = chains.shape[1]
    return np.delete(chains, n // 2, axis=1) if n % 2 else chains


def _normal_scores(draws: Floats) -> Floats:
    """Blom's, from average ranks. ArviZ's own rank normalisation gives the same, and takes most of a report's time."""
    _, place, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return np.asarray(special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[place].reshape(draws.shape))


def table(chains: Mapping[str, Floats]) -> pd.DataFrame:
    rows = parallel_map(measures, chains.values())
    frame = pd.DataFrame(rows, pd.Index(list(chains), name="Parameter"), ["Rhat", "BulkESS", "TailESS"])
    frame.attrs["title"] = "Rank-Normalized Convergence Measures"
    return frame


class BatchMeans(NamedTuple):
    """Quick measures of each quantity: its ESS, and the share of its variance that lies between parts of chains."""

    ess: Floats
    between: Floats


def batch_size(n: int) -> int:
    return max(int(math.sqrt(n) / 2), 1)


def batch_means(means: Floats, variance: Floats, batch: int, parts: int) -> BatchMeans:
    """`means` has a row for each quantity, with those of its batches in order. They make up `parts` equal parts."""
    count = means.shape[1]
    deviations = means - means.sum(axis=1, keepdims=True) / count
    of_parts = deviations.reshape(len(means), parts, -1).sum(axis=2) * (parts / count)
    ess = count * variance / np.maximum(np.vecdot(deviations, deviations) / count, variance / batch)
    return BatchMeans(ess, np.vecdot(of_parts, of_parts) / (parts * variance))


def rough_ess(chains: Floats) -> float:
    """A quick, cautious estimate of the smaller of the two ESS, from batch means of three quantiles' indicators.

    It is 0 when parts of the chains differ in a way that could raise R-hat. It only ever spares the real measures.
    """
    count, n = chains.shape
    batch = batch_size(n)
    if batch < 10 or not np.isfinite(chains).all():
        return 0.0
    batches = chains[:, : n // (4 * batch) * 4 * batch].reshape(-1, batch)
    some = np.sort(batches.ravel()[:: max(batches.size // 1000, 1)])
    cuts = some[[len(some) // 20, len(some) // 2, -len(some) // 20]]
    shares = (batches <= cuts[:, None, None]).sum(axis=2, dtype=np.uint32) / batch
    mean = shares.sum(axis=1) / len(batches)
    variance = mean * (1 - mean)
    if not variance.all():
        return 0.0
    quick = batch_means(shares, variance, batch, parts=4 * count)
    if (quick.between > ALIKE_QUARTERS).any():
        return 0.0
    ess = float(quick.ess.min())
    return ess if ess > 4 * len(batches) else 0.0  # Otherwise the correlation may outlast a batch, which hides it.


def least_ess(chains: Floats, enough: float) -> float:
    """The smaller of the bulk and tail ESS, or a rough value of it where that is well above `enough`."""
    if (rough := rough_ess(chains)) > QUICK_ESS_MARGIN * enough:
        return rough
    exact = measures(chains)
    return float(np.nan_to_num(np.minimum(exact.bulk_ess, exact.tail_ess)))


def plainly_converged(chains: Mapping[str, Floats]) -> bool:
    return all(rough_ess(values) > PLAINLY_ENOUGH_ESS for values in chains.values())


def limits_for_worst(count: int) -> tuple[float, float]:
    """The highest R-hat and lowest ESS that chance gives the worst of `count` quantities which are just good enough."""
    usual, rare = 1 / FEW, min(1 / FEW, FEW / count**2)
    excess = (MOST_RHAT**2 - 1) * special.chdtri(3, rare) / special.chdtri(3, usual)  # Among four parts of chains.
    shortfall = _LOG_ESS_ERROR * (special.ndtri(usual) - special.ndtri(rare))
    return math.sqrt(1 + excess), LEAST_ESS * math.exp(-shortfall)


def complaints(measured: pd.DataFrame, divergences: int, count: int | None = None) -> list[str]:
    """What keeps a run from passing. A NaN fails. The rows may be only the worst of `count` quantities."""
    found, count = [], count or max(len(measured), 1)
    rhat, ess = measured["Rhat"], np.minimum(measured["BulkESS"], measured["TailESS"])
    most_rhat, least = limits_for_worst(count)
    if len(undefined := measured.index[np.isnan(measured.to_numpy(float)).any(axis=1)]):
        found.append(f"the draws of {listing(undefined, 5)} are too few, constant or not finite")
    if len(apart := measured.index[rhat >= MOST_RHAT]) > count // (FEW + 1) or (rhat >= most_rhat).any():
        found.append(f"R-hat is up to {rhat.max():.3f} for {listing(apart, 5)}")
    if len(slow := measured.index[ess < LEAST_ESS]) > count // (FEW + 1) or (ess < least).any():
        found.append(f"the effective sample size is as low as {ess.min():.0f} for {listing(slow, 5)}")
    if divergences:
        found.append(f"{divergences:,} trajectories diverged")
    return found
