"""The maximum likelihood table's coefficients through statsmodels.

Its score and Hessian make one Newton step from the optimum already found, on orthogonal columns, so units do not matter
to it. It clips means near 0 and 1 and can overflow; where that moves its answer, the package's own stands.
"""

from collections.abc import Callable

import numpy as np

from bayesreg.model.likelihood import FixedFit
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import invert_upper

_MOST_CELLS = 2_000_000
"""On a larger model matrix, statsmodels would take a noticeable share of the fit's time."""
_AGREEMENT = 1e-4
"""In standard errors."""

type Fitter = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From columns and starting values to coefficients and their information."""


def refit(fit: FixedFit, fitter: Fitter) -> tuple[Floats, Floats]:
    """Estimates and standard errors."""
    columns = fit.fixed.columns
    to_unit = invert_upper(columns.root)
    with np.errstate(all="ignore"):
        estimate, information = fitter(columns.matrix @ to_unit, columns.root @ fit.ml.x[: fit.p])
        return to_unit @ estimate, np.sqrt(np.diag(to_unit @ np.linalg.inv(information) @ to_unit.T))


def where_right(fit: FixedFit, fitter: Fitter) -> tuple[Floats, Floats]:
    """The result of `refit`, if the model is small enough for it to be quick and it agrees with the fit."""
    estimate, error = fit.ml.x[: fit.p], fit.ml.errors[: fit.p]
    if 0 < fit.fixed.columns.matrix.size <= _MOST_CELLS:
        try:
            theirs = refit(fit, fitter)
        except ValueError, ArithmeticError:
            return estimate, error
        if (np.abs(np.array(theirs) - [estimate, error]) < _AGREEMENT * error).all():
            return theirs
    return estimate, error
