"""statsmodels' fit of a generalised linear model, under SAS's conventions."""

import numpy as np
lazy from statsmodels.genmod import families
lazy from statsmodels.genmod.generalized_linear_model import GLM

from bayesreg.likelihoods.glm.rows import PooledRows
from bayesreg.likelihoods.via_statsmodels import Fitter
from bayesreg.model.likelihood import FixedFit
from bayesreg.runtime.arrays import Floats

FAMILIES = {
    "normal": "Gaussian", "gamma": "Gamma", "igaussian": "InverseGaussian", "binomial": "Binomial", "poisson": "Poisson"
}  # fmt: skip
_LINKS = {
    "identity": "Identity", "log": "Log", "logit": "Logit", "probit": "Probit", "cloglog": "CLogLog",
    "inverse": "InversePower", "inverse_squared": "InverseSquared", "sqrt": "Sqrt",
}  # fmt: skip


def glm_fitter(rows: PooledRows, fit: FixedFit) -> Fitter:
    def fitter(columns: Floats, start: Floats) -> tuple[Floats, Floats]:
        link = getattr(families.links, _LINKS[rows.link.name])()
        family = getattr(families, FAMILIES[rows.form.name])(link, check_link=False)
        family.safe_links = [type(link)]  # The likelihood itself keeps the means in range.
        glm = GLM(rows.mean, columns, family, offset=fit.fixed.columns.offset, var_weights=rows.weight, hasconst=False)
        phi = float(fit.ml.x[-1]) if len(fit.ml.x) > fit.p else 1.0
        estimate = start - np.linalg.solve(glm.hessian(start, scale=phi, observed=True), glm.score(start, scale=phi))
        return estimate, -glm.hessian(estimate, scale=phi, observed=True)

    return fitter
