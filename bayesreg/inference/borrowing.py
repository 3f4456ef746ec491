"""A posterior as the prior of a later fit."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..errors import ModelError, listing, warn
from ..models.meaning import meaning, stateful_terms
from ..models.mixtures.finite import MixtureModel
from ..models.proportion import ProportionModel
from ..models.regression import Regression
from ..posterior.estimates import moments
from ..priors import Prior
from ..priors.borrowed import Borrowed
from .selection import chosen, is_hazard

_MOST_SKEW, _MOST_KURTOSIS = 1.0, 3.0


def as_prior(posterior: Posterior, discount: Any, parameters: Any) -> Prior:
    if not isinstance(discount, Real) or not 0 < float(discount) <= 1:
        raise ModelError(f"discount is the share of the information to keep: above 0 and at most 1, not {discount!r}.")
    model = posterior.model
    printed = model.publish(posterior.run.x)
    if isinstance(model, MixtureModel):
        raise ModelError("A mixture's components need not be the same ones in another fit, so they cannot be borrowed.")
    if isinstance(model, ProportionModel):  # The exact power prior.
        chosen(model, "p" if parameters is None else parameters, printed)
        counts: Any = float(discount) * model.events, float(discount) * model.trials
        return ProportionModel(counts[0], counts[1], model.before, model.alpha, model.notes).after  # type: ignore[no-any-return]
    coefficients = [name for name in model.coefficients if name in printed]
    if parameters is None and not coefficients:
        parameters = "Lambda" if any(is_hazard(model, name) for name in printed) else list(printed)
    names = coefficients if parameters is None else chosen(model, parameters, printed)
    hazards = [name for name in names if is_hazard(model, name)]
    if isinstance(model, Regression) and (others := [n for n in names if n not in coefficients and n not in hazards]):
        raise ModelError(
            f"as_prior borrows coefficients or baseline hazards, not {listing(others)}. Give that its own prior."
        )
    if 0 < len(hazards) < len(names):
        raise ModelError(
            "Coefficients go to coeffprior and baseline hazards to hazardprior, so call as_prior once for each."
        )
    draws = np.array([np.log(printed[name]) if hazards else printed[name] for name in names])
    tails = {} if hazards else model.tail_indices(posterior.prior)
    mean, sd = moments(np.sort(draws), np.array([tails.get(name, np.inf) for name in names])).T
    if draws.shape[1] < 20 * len(names) + 80:
        raise ModelError(f"{draws.shape[1]:,} draws are too few to estimate this prior's covariance. Raise nmc.")
    if (heavy := ~(sd > 0)).any():
        raise ModelError(
            f"The posterior of {listing(np.array(names)[heavy])} has no finite, positive variance, so no normal prior "
            "can stand for it. Fit with a stronger prior."
        )
    standard = (draws - mean[:, None]) / sd[:, None]
    skew, kurtosis = (standard**3).mean(axis=1), (standard**4).mean(axis=1) - 3
    if (odd := (np.abs(skew) > _MOST_SKEW) | (kurtosis > _MOST_KURTOSIS) | (kurtosis < -0.8)).any():
        warn(
            f"The posterior of {listing(np.array(names)[odd])} is far from normal, and the borrowed prior has only its "
            "mean and covariance. Consider fitting both data sets together."
        )
    settings = {}
    if isinstance(model, Regression):
        settings = meaning(model, names)
        if terms := stateful_terms(model, names):
            warn(
                f"The borrowed parameters depend on {listing(terms)}, which a later fit works out afresh from its own "
                "data. Unless its centre, scale or knots are given, compute the column yourself, alike in both."
            )
    cov = pd.DataFrame(np.atleast_2d(np.cov(draws)) / float(discount), names, names)
    return Borrowed(pd.Series(mean, names), cov=cov, discount=float(discount), meaning=settings)
