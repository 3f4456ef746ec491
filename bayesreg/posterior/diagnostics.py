"""SAS's convergence diagnostics, on plain arrays with a row per chain."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special
lazy from scipy.integrate import simpson

from bayesreg.runtime.arrays import Floats


def autocorrelations(chains: Floats, most: int) -> Floats:
    """Lags 0 to `most`: lagged products within chains, about the pooled mean, over the sum of squares."""
    n, deviations = chains.shape[1], chains - chains.mean()
    lags = min(most, n - 1)
    if lags <= 64:
        products = np.array([np.einsum("ij,ij->", deviations[:, h:], deviations[:, : n - h]) for h in range(lags + 1)])
    else:
        size = fft.next_fast_len(n + lags, real=True)
        products = fft.irfft((np.abs(fft.rfft(deviations, size)) ** 2).sum(axis=0), size)[: lags + 1]
    scale = products[0] if np.ptp(chains) > 0 else np.nan
    return np.append(products / scale, np.full(most - lags, np.nan))


def correlation_time(chains: Floats) -> float:
    """1 + 2 (r_1 + ... + r_(k-1)), where k is the first lag with |r_k| < 0.01."""
    for most in (16, chains.shape[1] - 1):
        r = autocorrelations(chains, min(most, chains.shape[1] - 1))
        if (small := np.abs(r) < 0.01).any():
            time = 1 + 2 * float(r[1 : np.argmax(small)].sum())
            return time if time > 0 else math.nan
    return math.nan


def cautious_correlation_time(chains: Floats) -> float:
    """Geyer's initial monotone sequence estimate. Unlike SAS's, it does not stop at a single small lag."""
    n = chains.shape[1]
    for most in (7, 63, n - 1):
        r = autocorrelations(chains, min(most, n - 1))
        pairs = np.minimum.accumulate(r[:-1:2] + r[1::2])
        if n < 4 or np.isnan(pairs[0]):
            return math.nan
        if pairs[-1] <= 0:
            break
    return 2 * float(pairs[pairs > 0].sum()) - 1


def spectrum_at_zero(draws: Floats) -> float:
    """Heidelberger and Welch's estimate: a gamma regression of the periodogram of about 200 block means."""
    block = math.ceil(len(draws) / 200)
    means = draws[: len(draws) // block * block].reshape(-1, block).mean(axis=1)
    if len(means) < 8 or not np.ptp(means) > 0:
        return math.nan
    power = np.abs(fft.rfft(means - means.mean())[1:]) ** 2 / len(means)
    if not power.all():  # An exact cycle: the regression has no maximum.
        return math.nan
    x = np.column_stack([np.ones(len(power)), np.arange(1, len(power) + 1) / len(means)])
    solver, beta = np.linalg.pinv(x), np.array([math.log(power.mean()), 0.0])
    for _ in range(1000):
        step = solver @ (power * np.exp(-x @ beta) - 1)
        beta += step / max(1.0, np.abs(x @ step).max())
        if np.abs(step).max() < 1e-9:
            return block * math.exp(beta[0])
    return math.nan


def _least_of(p: float, count: int) -> float:
    """The p-value of the least of `count` independent p-values."""
    return float(-np.expm1(special.xlog1py(count, -p)))


def geweke(chains: Floats, frac1: float, frac2: float) -> tuple[float, float]:
    """z for the first and last parts of the chain where their means differ most, and p allowing for that choice."""
    n = chains.shape[1]
    parts = chains[:, : int(frac1 * n)], chains[:, n - int(frac2 * n) :]
    if min(part.shape[1] for part in parts) < 8:
        return math.nan, math.nan
    variance = sum(np.array([spectrum_at_zero(chain) for chain in part]) / part.shape[1] for part in parts)
    scores = (parts[0].mean(axis=1) - parts[1].mean(axis=1)) / np.sqrt(variance)
    z = float(scores[np.argmax(np.abs(scores))])
    return z, _least_of(2 * special.ndtr(-abs(z)), len(chains))


def gelman_rubin(chains: Floats, alpha: float) -> tuple[float, float]:
    """The potential scale reduction factor with Brooks and Gelman's correction, and its 1 - alpha / 2 bound."""
    m, n = chains.shape
    if m < 2 or n < 2 or not np.ptp(chains) > 0:
        return math.nan, math.nan
    if not np.ptp(chains, axis=1).any():
        return math.inf, math.inf
    variances = chains.var(axis=1, ddof=1)
    squares = (chains.mean(axis=1) - chains.mean()) ** 2 / variances.mean()
    variances /= variances.mean()
    within, between = (n - 1) / n, (1 + 1 / m) * squares.sum() / (m - 1)
    noise = variances.var(ddof=1) / m
    cross = 2 * within * (1 + 1 / m) * np.cov(variances, squares)[0, 1] / m
    inverse_df = max(within**2 * noise + 2 * between**2 / (m - 1) + cross, 0.0) / (2 * (within + between) ** 2)
    correction = (1 + 3 * inverse_df) / (1 + inverse_df)  # (d + 3) / (d + 1), where d is 1 / inverse_df.
    most = special.fdtri(m - 1, 2 / max(noise, 1e-9), 1 - alpha / 2)
    return math.sqrt(correction * (within + between)), math.sqrt(correction * (within + most * between))


def cramer_von_mises_tail(statistic: float) -> float:
    """The chance that a Brownian bridge's integrated square is larger, from Anderson and Darling's series."""
    if not 1e-3 < statistic < 6:
        return math.nan if math.isnan(statistic) else float(statistic < 6)
    k = np.arange(20)
    u = (4 * k + 1) ** 2 / (16 * statistic)
    terms = special.poch(k + 1, -0.5) * np.sqrt(4 * k + 1) * np.exp(-u) * special.kv(0.25, u)
    return float(np.clip(1 - terms.sum() / math.sqrt(math.pi**3 * statistic), 0, 1))


class Heidelberger(NamedTuple):
    statistic: float = math.nan
    p: float = math.nan
    stationary: bool | None = None
    discarded: int | None = None
    half_width: float = math.nan
    mean: float = math.nan
    relative_half_width: float = math.nan
    precise: bool | None = None


def heidelberger_welch(chains: Floats, salpha: float, halpha: float, eps: float) -> Heidelberger:
    """Drop tenths of each chain, up to half, until the worst chain looks stationary; then judge the pooled mean."""
    m, n = chains.shape
    spectra = np.array([spectrum_at_zero(chain[n // 2 :]) for chain in chains])
    if np.isnan(spectra).any():
        return Heidelberger()
    for discarded in (n * tenths // 10 for tenths in range(6)):
        kept, size = chains[:, discarded:], n - discarded
        bridge = np.pad(np.cumsum(kept - kept.mean(axis=1, keepdims=True), axis=1), ((0, 0), (1, 0)))
        statistic = float((simpson(bridge**2, dx=1 / size) / (size * spectra)).max())
        if (p := _least_of(cramer_von_mises_tail(statistic), m)) > salpha:
            half = special.ndtri(1 - halpha / 2) * math.sqrt(sum(map(spectrum_at_zero, kept)) / size) / m
            mean = float(kept.mean())
            relative = half / abs(mean) if mean else math.inf
            return Heidelberger(statistic, p, True, discarded, half, mean, relative, bool(relative <= eps))
    return Heidelberger(statistic, p, False)


def raftery_minimum(quantile: float, accuracy: float, probability: float) -> int:
    """The independent draws needed to place a quantile to within `accuracy`, in probability."""
    return math.ceil(quantile * (1 - quantile) * (special.ndtri((1 + probability) / 2) / accuracy) ** 2)


def raftery_lewis(
    chains: Floats, quantile: float, accuracy: float, probability: float, epsilon: float
) -> tuple[float, float]:
    """The burn-in and the total draws needed, from the moves across the quantile within all chains."""
    if chains.size < raftery_minimum(quantile, accuracy, probability):
        return math.nan, math.nan
    below = (chains <= np.quantile(chains, quantile)).astype(np.uint8)
    for step in range(1, chains.shape[1] // 10):
        thinned = below[:, ::step]
        if _first_order(thinned):
            moves = np.bincount((2 * thinned[:, :-1] + thinned[:, 1:]).ravel(), minlength=4)
            if not (moves[1] and moves[2] and moves[0] + moves[3]):
                break
            a, b = moves[1] / moves[:2].sum(), moves[2] / moves[2:].sum()
            burn = math.log(epsilon * (a + b) / max(a, b)) / math.log(max(abs(1 - a - b), 1e-300))
            keep = (2 - a - b) * a * b / (a + b) ** 3 * (special.ndtri((1 + probability) / 2) / accuracy) ** 2
            burn = max(math.ceil(burn), 0)
            return step * burn, step * (burn + math.ceil(keep))
    return math.nan, math.nan


def _first_order(states: NDArray[np.uint8]) -> bool:
    """Whether BIC prefers a first-order Markov chain to a second-order one, for rows of 0 and 1."""
    codes = 4 * states[:, :-2] + 2 * states[:, 1:-1] + states[:, 2:]
    triples = np.bincount(codes.ravel(), minlength=8).reshape(2, 2, 2)
    margins = triples, triples.sum(axis=(0, 2)), triples.sum(axis=0), triples.sum(axis=2)
    deviance = 2 * np.dot([1, 1, -1, -1], [special.xlogy(counts, counts).sum() for counts in margins])
    return bool(deviance < 2 * math.log(codes.size))
