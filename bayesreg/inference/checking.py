"""Which check suits a model."""

from __future__ import annotations

from typing import Any

from ..analysis import Posterior
from ..report.findings import Findings
from .checks import Replicated, predictive_check
from .discrepancies import Uncensored
from .predictor import regression


def check(posterior: Posterior, statistics: Any) -> Findings:
    model = regression(posterior.model, "A check")
    data = Replicated(model, posterior.run.x)
    return predictive_check(posterior, data, Uncensored(data), statistics)
