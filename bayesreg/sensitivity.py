"""Measures of how much a prior matters, for plain draws and data. A result's `sensitivity` applies them to a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.spec import select
from bayesreg.errors import ModelError, unknown, warn
from bayesreg.io.tables import as_frame
from bayesreg.posterior import distances
from bayesreg.report.plots import sensitivity as plots
from bayesreg.runtime import limits
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Floats

__all__ = ["dataclone", "hellinger", "plot_hellinger", "shrinkage"]


def hellinger(a: Any, b: Any, method: str = "kde") -> float:
    """The root of 1 minus the integral of sqrt(f g), for two sets of draws: 0 if they agree, 1 if they do not overlap.

    f and g are kernel estimates ("kde"), histograms ("binned"), or fitted "normal" or "beta" distributions.
    """
    first, second = _samples(a, b, method)
    if np.array_equal(first, second):
        return 0.0
    return _overlap(first, second, method).distance


def plot_hellinger(a: Any, b: Any, method: str = "kde", labels: tuple[str, str] = ("First", "Second")) -> Any:
    """A figure of the two densities behind `hellinger`, with their distance."""
    first, second = _samples(a, b, method)
    return plots.overlap(_overlap(first, second, method), (first, second), labels)


def _samples(a: Any, b: Any, method: str) -> tuple[Floats, Floats]:
    if not isinstance(method, str) or method not in distances.METHODS:
        raise unknown("method", method, distances.METHODS)
    first, second = (np.squeeze(_numbers(draws, "A set of draws")) for draws in (a, b))
    if first.ndim != 1 or second.ndim != 1 or min(len(first), len(second)) < 2:
        raise ModelError("Each set of draws must be one column of at least two numbers.")
    return first, second


def _overlap(a: Floats, b: Floats, method: str) -> distances.Overlap:
    if method != "binned" and not (np.ptp(a) and np.ptp(b)):
        raise ModelError(f"method={method!r} cannot fit a density to draws that are all equal. Use method='binned'.")
    return distances.METHODS[method](a, b)


def _numbers(values: Any, what: str) -> Floats:
    try:
        numbers = np.asarray(values, float)
    except TypeError, ValueError:
        raise ModelError(f"{what} must be numeric, not a {type(values).__name__}.") from None
    if not np.isfinite(numbers).all():
        raise ModelError(f"{what} must be finite and not missing.")
    return numbers


def shrinkage(prior: Any, posterior: Any, mle: Any) -> Any:
    """(posterior - prior) / (mle - prior), from the two means and the MLE: 1 if the data decide, 0 if the prior does.

    The arguments are numbers, or arrays or Series of them. A warning explains a value outside 0 to 1.
    """
    for name, values in (("prior", prior), ("posterior", posterior), ("mle", mle)):
        _numbers(values, f"{name}=")
    with np.errstate(all="ignore"):
        gap = np.subtract(mle, prior)
        ratio = np.subtract(posterior, prior) / gap * np.where(gap == 0, np.nan, 1.0)
    for remark in dict.fromkeys(filter(None, map(shrinkage_remark, np.ravel(ratio)))):
        warn(remark)
    return ratio if np.ndim(ratio) else float(ratio)


def shrinkage_remark(ratio: float) -> str:
    """What a shrinkage outside 0 to 1 means. Empty for one inside."""
    if np.isnan(ratio):
        return "Shrinkage is undefined where the prior mean and the MLE agree."
    if 0 <= ratio <= 1:
        return ""
    where = (
        "above 1, the posterior mean is beyond the MLE"
        if ratio > 1
        else "below 0, the posterior mean is beyond the prior's"
    )
    return (
        f"With shrinkage {where}. That happens when the posterior is skewed, when the priors of correlated parameters "
        "pull on it, or when the prior mean and the MLE nearly agree."
    )


def dataclone(data: Any, k: int, groups: str | Sequence[str] | None = None) -> pd.DataFrame:
    """`k` copies of the data, end to end.

    `groups` names the columns of random-effect groups, Cox strata or choice sets. Each copy gets its own values of
    them, "1:a", "2:a" and so on, since copies that shared groups would not multiply the log likelihood by k.
    """
    frame, k = as_frame(data), whole_number(k, "k", 1)
    names = [] if groups is None else [groups] if isinstance(groups, str) else list(groups)
    select(frame, names)
    limits.require_memory(frame.size * k, f"{k:,} copies of the data", "Lower k.")
    cloned = frame.take(np.tile(np.arange(len(frame)), k)).reset_index(drop=True)
    for name in names:
        codes, levels = pd.factorize(frame[name])
        labels = np.array([[*(f"{copy + 1}:{level}" for level in levels), None] for copy in range(k)], object)
        cloned[name] = labels[:, codes].ravel()
    return cloned
