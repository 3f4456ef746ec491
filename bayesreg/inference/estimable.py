"""Whether the data say anything about a new row, when some of the fit's columns were aliased."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats
from ..design import Rows
from ..design.columns import at_rows
from ..errors import ModelError, listing
from ..models.regression import Regression

_TOLERANCE = 1e-6


def not_estimable(model: Regression, rows: Rows) -> Bools:
    """The rows whose aliased columns are not the same combination of the others as they were in the fitted rows."""
    if not model.aliased:
        return np.zeros(len(rows.labels), bool)
    design = model.design
    aliased = [design.names.index(name) for name in model.aliased]
    fitted, new = design.patterns[design.pattern[model.rows]], rows.matrix
    size = np.abs(fitted).max(axis=0)
    size[size == 0] = 1.0

    def departure(fitted: Floats, new: Floats) -> Bools:
        fitted, new = fitted / size, new / size
        relation = np.linalg.lstsq(fitted[:, model.kept], fitted[:, aliased])[0]
        scale = 1 + np.abs(new[:, model.kept]) @ np.abs(relation)
        return np.asarray((np.abs(new[:, aliased] - new[:, model.kept] @ relation) > _TOLERANCE * scale).any(axis=1))

    if departure(fitted, fitted).any():  # The relation holds only up to a constant, which a baseline absorbs.
        codes = design.strata.codes[model.rows] if design.strata else np.zeros(len(fitted), np.int64)
        means = pd.DataFrame(fitted).groupby(codes).mean()
        theirs = np.zeros(len(new), np.int64)
        if design.strata and rows.strata:
            known = {level: code for code, level in enumerate(design.strata.levels)}
            theirs = np.array([known.get(level, -1) for level in rows.strata.levels])[rows.strata.codes]
        centred = new - means.reindex(theirs).to_numpy()
        return departure(fitted - means.loc[codes].to_numpy(), centred) | np.isnan(centred).any(axis=1)
    return departure(fitted, new)


def require_estimable(model: Regression, rows: Rows, what: str = "a prediction") -> None:
    if (bad := not_estimable(model, rows)).any():
        raise ModelError(
            f"The data cannot give {what} in {at_rows(bad, rows.labels)}: it depends on {listing(model.aliased)}, "
            "which the fit left out as aliased. No fitted row has that combination of values. Use a combination that "
            "was seen, or drop the term."
        )
