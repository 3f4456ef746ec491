"""Whether the data say anything about a new row, when some of the fit's columns were aliased."""

import numpy as np
import pandas as pd

from bayesreg.design import Rows
from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError, listing
from bayesreg.inference.outcome import without_groups
from bayesreg.likelihoods.choice import ChoiceModel
from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Bools, Floats

_TOLERANCE = 1e-6
"""Relative to the columns' sizes: far above rounding error, and far below a real departure."""


def not_estimable(model: Regression, rows: Rows) -> Bools:
    """The rows whose aliased columns are not the same combination of the others as they were in the fitted rows."""
    model = without_groups(model)
    if not model.aliased:
        return np.zeros(len(rows.labels), bool)
    design = model.design
    left_out = np.setdiff1d(np.arange(len(design.names)), model.kept)
    aliased = [j for j in left_out if model.absorbed is None or design.names[j] != "Intercept"]
    fitted, new = design.patterns[design.pattern[model.rows]], rows.matrix
    size = np.abs(fitted).max(axis=0)
    size[size == 0] = 1.0
    if model.absorbed is not None:  # The relation holds only up to a constant, which a baseline takes up.
        means = pd.DataFrame(fitted).groupby(model.absorbed).transform("mean").to_numpy()
        fitted, new = fitted - means, new - _baselines(model, rows, means)
    fitted, new = fitted / size, new / size
    relation = np.linalg.lstsq(fitted[:, model.kept], fitted[:, aliased])[0]
    scale = 1 + np.abs(new[:, model.kept]) @ np.abs(relation)
    related = (np.abs(new[:, aliased] - new[:, model.kept] @ relation) <= _TOLERANCE * scale).all(axis=1)
    return np.asarray(~related & ~rows.missing)


def _baselines(model: Regression, rows: Rows, means: Floats) -> Floats:
    """The mean of each new row's own choice set, or that of the fitted rows in its stratum (`means`, by fitted row)."""
    strata = model.design.strata
    if isinstance(model, ChoiceModel):
        return np.asarray(pd.DataFrame(rows.matrix).groupby(model.sets(rows)).transform("mean"))
    if strata is None or rows.strata is None:
        return means[:1]
    return np.asarray(pd.DataFrame(means).groupby(strata.codes[model.rows]).first().reindex(rows.strata.codes))


def require_estimable(model: Regression, rows: Rows, what: str = "a prediction") -> None:
    if (bad := not_estimable(model, rows)).any():
        raise ModelError(
            f"The data cannot give {what} in {at_rows(bad, rows.labels)}: it depends on {listing(model.aliased)}, "
            "which the fit left out as aliased. No fitted row has that combination of values. Use a combination that "
            "was seen, or drop the term."
        )
