"""The maximum likelihood table's coefficients through statsmodels, under SAS's conventions.

statsmodels' score and Hessian make one Newton step from the optimum already found, on orthogonal columns, so units do
not matter to it. It clips means near 0 and 1 and can overflow; where that moves its answer, the package's own stands.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from statsmodels.genmod import families
lazy from statsmodels.genmod.generalized_linear_model import GLM

from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import invert_upper

_FAMILIES = {
    "normal": "Gaussian",
    "gamma": "Gamma",
    "igaussian": "InverseGaussian",
    "binomial": "Binomial",
    "poisson": "Poisson",
}
_LINKS = {
    "identity": "Identity", "log": "Log", "logit": "Logit", "probit": "Probit", "cloglog": "CLogLog",
    "inverse": "InversePower", "inverse_squared": "InverseSquared", "sqrt": "Sqrt",
}  # fmt: skip
_MOST_CELLS = 2_000_000

Fitter = Callable[[Floats, Floats], tuple[Floats, Floats]]


def refit(model: Regression, fitter: Fitter) -> tuple[Floats, Floats]:
    """Estimates and standard errors from `fitter(columns, start)`, which gives coefficients and their information."""
    p, columns = len(model.coefficients), model.columns
    to_unit = invert_upper(columns.root)
    with np.errstate(all="ignore"):
        estimate, information = fitter(columns.matrix @ to_unit, columns.root @ model.ml.x[:p])
        return to_unit @ estimate, np.sqrt(np.diag(to_unit @ np.linalg.inv(information) @ to_unit.T))


def where_right(model: Regression, fitter: Fitter, estimate: Floats, error: Floats) -> tuple[Floats, Floats]:
    """The result of `refit`, if the model is small enough for it to be quick and it agrees with the given one."""
    if 0 < model.columns.matrix.size <= _MOST_CELLS:
        try:
            theirs = refit(model, fitter)
        except ValueError, ArithmeticError:
            return estimate, error
        if (np.abs(np.array(theirs) - [estimate, error]) < 1e-4 * error).all():
            return theirs
    return estimate, error


def glm_fitter(model: Any) -> Fitter:
    def fitter(columns: Floats, start: Floats) -> tuple[Floats, Floats]:
        link = getattr(families.links, _LINKS[model.link.name])()
        family = getattr(families, _FAMILIES[model.distribution.name])(link, check_link=False)
        family.safe_links = [type(link)]  # The likelihood's own walls keep the means in range.
        glm = GLM(
            model.row_mean, columns, family, offset=model.columns.offset, var_weights=model.row_weight, hasconst=False
        )
        phi = float(model.ml.x[-1]) if model.dispersion else 1.0
        estimate = start - np.linalg.solve(glm.hessian(start, scale=phi, observed=True), glm.score(start, scale=phi))
        return estimate, -glm.hessian(estimate, scale=phi, observed=True)

    return fitter


def glm(model: Any, estimate: Floats, error: Floats) -> tuple[Floats, Floats]:
    """statsmodels has no joint information for the other families' dispersions."""
    return (
        where_right(model, glm_fitter(model), estimate, error)
        if model.distribution.name in _FAMILIES
        else (estimate, error)
    )
