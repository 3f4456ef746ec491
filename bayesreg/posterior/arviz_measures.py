"""ArviZ's statistics of plain arrays, made safe to call from threads."""

import numpy as np
from arviz_stats.base.array import BaseArray
from scipy import fft

from bayesreg.runtime.arrays import Floats


class ArrayStats(BaseArray):
    def autocov(self, ary: Floats, axis: int = -1) -> Floats:
        """ArviZ's own silences every warning in the process while it runs, and with threads that can last."""
        n = ary.shape[axis]
        size = fft.next_fast_len(2 * n, real=True)
        spectrum = fft.rfft(ary - ary.mean(axis, keepdims=True), size, axis)
        return np.take(fft.irfft(spectrum.real**2 + spectrum.imag**2, size, axis), np.arange(n), axis) / n


array_stats = ArrayStats()
