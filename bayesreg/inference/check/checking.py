"""Which check suits a model."""

from typing import Any

from bayesreg.errors import ModelError
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.check.checks import Replicated, predictive_check
from bayesreg.inference.check.discrepancies import Censored, Uncensored
from bayesreg.inference.observations import has_pointwise_terms
from bayesreg.inference.predict.predictor import regression
from bayesreg.inference.survival.proportionality import proportional_hazards
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.report.findings import Findings


def check(posterior: Posterior, statistics: Any) -> Findings:
    model = regression(posterior.model, "A check")
    if not has_pointwise_terms(model):
        if statistics is not None:
            raise ModelError("A Cox model replicates no data, so it takes no statistics=. Use family='piecewise'.")
        return proportional_hazards(posterior, model)
    data = Replicated(model, posterior.run.x, posterior.seed)
    kind = Censored(data) if isinstance(model.likelihood, SurvivalLikelihood) else Uncensored(data)
    return predictive_check(posterior, data, kind, statistics)
