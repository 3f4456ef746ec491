"""Which check suits a model."""

from typing import Any

from ..analysis import Posterior
from ..errors import ModelError
from ..models.survival.base import SurvivalModel
from ..report.findings import Findings
from .checks import Replicated, predictive_check
from .discrepancies import Censored, Uncensored
from .outcome import has_pointwise_terms, without_groups
from .predictor import regression
from .proportionality import proportional_hazards


def check(posterior: Posterior, statistics: Any) -> Findings:
    model = regression(posterior.model, "A check")
    if not has_pointwise_terms(model):
        if statistics is not None:
            raise ModelError("A Cox model replicates no data, so it takes no statistics=. Use family='piecewise'.")
        return proportional_hazards(posterior, model)
    data = Replicated(model, posterior.run.x, posterior.seed)
    kind = Censored(data) if isinstance(without_groups(model), SurvivalModel) else Uncensored(data)
    return predictive_check(posterior, data, kind, statistics)
