"""How the columns that a fit left out follow from the others. A new row can be predicted only if it keeps to that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.design import Rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import Likelihood
from bayesreg.runtime.arrays import Bools, Floats, Ints, level_means

_TOLERANCE = 1e-6
"""Relative to the columns' sizes: far above rounding error, and far below a real departure."""


class Aliasing(NamedTuple):
    names: list[str]
    columns: Ints
    """Their places in the design."""
    size: Floats
    """The unit of each of the design's columns."""
    relation: Floats
    """In those units, the kept columns times this give the aliased."""
    origins: Floats
    """By stratum, what a baseline takes up of each column. Zero where there is no baseline."""

    @classmethod
    def of(cls, likelihood: Likelihood, fixed: FixedEffects) -> Aliasing | None:
        if not fixed.aliased:
            return None
        design, absorbed = likelihood.design, likelihood.absorbed
        left_out = np.setdiff1d(np.arange(len(design.names)), fixed.kept)
        columns = np.array([j for j in left_out if absorbed is None or design.names[j] != "Intercept"])
        fitted = design.patterns[design.pattern[likelihood.rows]]
        size, origins = np.abs(fitted).max(axis=0), np.zeros((1, len(design.names)))
        size[size == 0] = 1.0
        if absorbed is not None:
            means = level_means(fitted, absorbed)
            fitted, origins = fitted - means, means[:1]
            if strata := design.strata:
                by_stratum = pd.DataFrame(means).groupby(strata.codes[likelihood.rows]).first()
                origins = by_stratum.reindex(range(len(strata.levels))).to_numpy()
        fitted = fitted / size
        return cls(fixed.aliased, columns, size, np.linalg.lstsq(fitted[:, fixed.kept], fitted[:, columns])[0], origins)

    def broken_by(self, rows: Rows, kept: Ints, sets: Ints | None) -> Bools:
        """Within choice `sets`, only differences count."""
        if sets is not None:
            origins = level_means(rows.matrix, sets)
        else:
            origins = self.origins[rows.strata.codes] if rows.strata else self.origins
        new = (rows.matrix - origins) / self.size
        scale = 1 + np.abs(new[:, kept]) @ np.abs(self.relation)
        related = (np.abs(new[:, self.columns] - new[:, kept] @ self.relation) <= _TOLERANCE * scale).all(axis=1)
        return np.asarray(~related & ~rows.missing)
