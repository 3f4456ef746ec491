"""SAS's convergence diagnostics, on plain arrays with a row per chain."""

from __future__ import annotations

import math

import numpy as np
from scipy import fft, special

from ..arrays import Floats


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


def spectrum_at_zero(draws: Floats) -> float:
    """Heidelberger and Welch's estimate: a gamma regression of the periodogram of about 200 block means."""
    block = math.ceil(len(draws) / 200)
    means = draws[: len(draws) // block * block].reshape(-1, block).mean(axis=1)
    if len(means) < 8 or not np.ptp(means) > 0:
        return math.nan
    power = np.abs(fft.rfft(means - means.mean())[1:]) ** 2 / len(means)
    x = np.column_stack([np.ones(len(power)), np.arange(1, len(power) + 1) / len(means)])
    solver, beta = np.linalg.pinv(x), np.array([math.log(power.mean()), 0.0])
    for _ in range(200):
        step = solver @ (power * np.exp(-x @ beta) - 1)
        beta += step / max(1.0, np.abs(x @ step).max())
        if np.abs(step).max() < 1e-9:
            break
    return block * math.exp(beta[0])


def geweke(chains: Floats, frac1: float, frac2: float) -> tuple[float, float]:
    """z and p for the means of the first and last parts, pooled over the chains."""
    n = chains.shape[1]
    parts = chains[:, : int(frac1 * n)], chains[:, n - int(frac2 * n) :]
    if min(part.shape[1] for part in parts) < 8:
        return math.nan, math.nan
    variance = sum(spectrum_at_zero(chain) / part.shape[1] for part in parts for chain in part) / len(chains) ** 2
    z = float(parts[0].mean() - parts[1].mean()) / math.sqrt(variance)
    return z, float(2 * special.ndtr(-abs(z)))
