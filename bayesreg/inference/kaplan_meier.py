"""The Kaplan-Meier estimate of a survival curve."""

import numpy as np

from ..arrays import Floats
from ..models.survival.times import Times


def kaplan_meier(times: Times, weight: Floats) -> tuple[Floats, Floats]:
    """The event times, and the share that outlives each."""
    moments, place = np.unique(times.stop[times.event], return_inverse=True)

    def reaching(time: Floats) -> Floats:
        counts = np.bincount(np.searchsorted(moments, time, side="right"), weight, len(moments) + 1)
        return np.cumsum(counts[::-1], dtype=float)[-2::-1]

    deaths = np.bincount(place, weight[times.event], len(moments))
    at_risk = reaching(times.stop) - reaching(times.start)
    return moments, np.cumprod(np.maximum(1 - deaths / at_risk, 0.0), dtype=float)
