"""The log likelihood of every observation in every draw, as one array."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.inference.analysis import Posterior
from bayesreg.inference.observations import has_pointwise_terms
from bayesreg.inference.predict.predictor import in_blocks
from bayesreg.model.regression import Regression
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Floats


class PerObservation(NamedTuple):
    """`terms` has a row per draw. `observed` is None if any response is censored."""

    terms: Floats
    labels: np.ndarray
    observed: Floats | None


def per_observation(posterior: Posterior) -> PerObservation | None:
    """A row with a frequency is repeated. None if the likelihood is not a product over observations."""
    model, x = posterior.model, posterior.run.x
    if not (isinstance(model, Regression) and has_pointwise_terms(model)):
        return None
    design = model.design
    what = f"The log likelihood of {int(design.freq.sum()):,} observations in {len(x):,} draws"
    remedy = "Pass log_likelihood=False; result.loo() needs no such array."
    limits.require_memory(len(x) * design.freq.sum(), what, remedy)
    terms, rows = np.empty((len(x), design.size)), design.rows()

    def fill(part: slice) -> None:
        terms[:, part] = model.pointwise(model.predictive.linear_predictor(x, rows, part), x, part)

    list(in_blocks(fill, design.size, len(x)))
    repeats = np.repeat(np.arange(design.size), design.freq.astype(np.int64) * model.likelihood.observations)
    labels, observed = design.labels[repeats], model.likelihood.outcome
    return PerObservation(
        terms if np.array_equal(repeats, np.arange(design.size)) else terms[:, repeats],
        np.asarray(labels if labels.is_unique and labels.nlevels == 1 else pd.RangeIndex(len(labels))),
        observed.lower[repeats] if observed.exact.all() else None,
    )
