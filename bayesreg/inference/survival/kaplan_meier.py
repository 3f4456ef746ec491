"""The Kaplan-Meier estimate of a survival curve."""

import numpy as np
lazy from statsmodels.duration.survfunc import SurvfuncRight

from bayesreg.likelihoods.survival.times import Times
from bayesreg.runtime.arrays import Floats


def kaplan_meier(times: Times, weight: Floats) -> tuple[Floats, Floats]:
    """The event times, and the share that outlives each."""
    if not times.event.any():
        return np.empty(0), np.empty(0)
    with np.errstate(divide="ignore", invalid="ignore"):  # For the standard errors, which are not used.
        curve = SurvfuncRight(times.stop, times.event.astype(float), entry=times.start, freq_weights=weight)
    return curve.surv_times, curve.surv_prob
