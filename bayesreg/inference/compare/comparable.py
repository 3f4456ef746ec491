"""Whether models give densities of the same observations, without which no criterion can compare them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError
from bayesreg.inference.observations import has_pointwise_terms
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.likelihoods.survival.cox import CoxLikelihood
from bayesreg.model.base import Model
from bayesreg.model.regression import Regression


def require_comparable(models: Mapping[Any, Model]) -> str:
    """Raises `ModelError` if two cannot be compared. Gives a note if that cannot be checked."""
    (name, first), *others = models.items()
    for other_name, other in others:
        if isinstance(first, Regression) and isinstance(other, Regression):
            reason = _difference(first, other)
        elif isinstance(first, ProportionModel) and isinstance(other, ProportionModel):
            same = (first.events, first.trials) == (other.events, other.trials)
            reason = "" if same else "their numbers of events or trials differ."
        else:
            reason = "" if type(first) is type(other) else "nothing shows that they describe the same observations."
        if reason:
            raise ModelError(f"{name!r} and {other_name!r} cannot be compared: {reason}")
    if isinstance(first, Regression | ProportionModel):
        return ""
    return "These models have no formula, so check yourself that each is the full density of the same data."


def _difference(a: Regression, b: Regression) -> str:
    if has_pointwise_terms(a) != has_pointwise_terms(b):
        return (
            "one has a partial likelihood and the other a full one. For proportional hazards with a full "
            "likelihood, use family='piecewise'."
        )
    one, two = a.design, b.design
    same_rows = len(one.spec.data) != len(two.spec.data) or np.array_equal(one.positions, two.positions)
    if one.size != two.size or not same_rows or not np.array_equal(one.freq, two.freq):
        return (
            f"they use different rows or frequencies ({one.size:,} and {two.size:,} rows). Drop the rows with missing "
            "values first, and fit both to what is left."
        )
    first, second = a.likelihood.outcome, b.likelihood.outcome
    both_binomial = first.trials is not None and second.trials is not None
    same_trials = not both_binomial or np.array_equal(np.asarray(first.trials), np.asarray(second.trials))
    if not (same_trials and np.allclose(first[:3], second[:3], rtol=1e-12, atol=0)):
        if one.left.text == two.left.text:
            return f"the values of {one.left.text} differ. Fit both to the same rows, in the same order."
        return (
            f"{one.left.text} and {two.left.text} are different responses. Model the same one in both: for a log "
            "scale, use a log link or family='lognormal'."
        )
    if not np.array_equal(a.likelihood.observations, b.likelihood.observations):
        return "one gives the probability of each choice, and the other that of every row."
    discrete = a.likelihood.distribution.discrete
    if discrete != b.likelihood.distribution.discrete:
        return "one gives probabilities of counts and the other a density, which depends on the response's units."
    censored = any(isinstance(model.likelihood, SurvivalLikelihood) for model in (a, b))
    if (discrete or censored) and not np.array_equal(one.weight, two.weight):
        return "their weights differ, and here a weight is a power of the likelihood."
    if not has_pointwise_terms(a) and not _same_risk_sets(a, b):
        return "partial likelihoods with different strata, or different treatments of ties, describe different events."
    return ""


def _same_risk_sets(a: Regression, b: Regression) -> bool:
    one, two = a.likelihood, b.likelihood
    assert isinstance(one, CoxLikelihood) and isinstance(two, CoxLikelihood)
    return bool(one.ties == two.ties and np.array_equal(pd.factorize(one.strata)[0], pd.factorize(two.strata)[0]))
