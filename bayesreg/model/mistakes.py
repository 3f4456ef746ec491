"""Calls that could be fitted, but cannot mean what they say."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import ModelError
from bayesreg.model.likelihood import Likelihood
from bayesreg.priors import Beta, Gamma
from bayesreg.priors.joint import Assignment


def refuse_for_response(likelihood: Likelihood) -> None:
    _refuse_trials_counted_twice(likelihood.design)
    _refuse_categories_as_numbers(likelihood.design, likelihood.numeric_roles)


def _refuse_trials_counted_twice(design: Design) -> None:
    """R's `glm` takes a proportion with its trials as weights. With events/trials, they would count twice."""
    if design.left.kind != "ratio":
        return
    trials = design.numbers("trials")
    for role, values in (("weight", design.weight), ("freq", design.freq)):
        equal = trials.max() > 1 and np.allclose(values, trials)
        proportional = np.ptp(trials) > 0 and design.size > 2 and np.allclose(values / values[0], trials / trials[0])
        if role in design.spec.roles and (equal or proportional):
            raise ModelError(
                f"{design.left.text} already counts each row's trials, and {role}={design.spec.roles[role]!r} would "
                f"count them again, which makes every interval too narrow. Leave out {role}=."
            )


def _refuse_categories_as_numbers(design: Design, roles: Iterable[str]) -> None:
    """`roles` are the parts of the response that the model takes as numbers."""
    for role in roles:
        if isinstance(design.response[role], pd.Categorical):
            name = design.left.parts[role]
            raise ModelError(
                f"{name} is categorical, and this family would take its labels for measurements. If they are, convert "
                f"it, as in I({name}.astype(float)). To model one level against the rest, use family='binomial' "
                f"with a response such as I({name} == level)."
            )


def refuse_priors_on_the_mean(assignments: Iterable[Assignment], names: Sequence[str], scale: str) -> None:
    """For coefficients on the `scale` of a link, the conjugate prior of a probability or a rate is a slip."""
    for assignment in assignments:
        prior, name = assignment.prior, names[assignment.indices[0]]
        parts = prior.parts
        for_probability = prior.support == (0, 1) and (name == "Intercept" or isinstance(parts[0], Beta))
        for_rate = name == "Intercept" and isinstance(parts[0], Gamma)
        if for_probability or for_rate:
            kind = "probability" if for_probability else "rate or a mean"
            raise ModelError(
                f"{prior!r} is a prior for a {kind}, but {name} is on the {scale} scale. Give it a priors.Normal on "
                "that scale, with bounds if it has them, or use link='identity'. For one proportion, "
                "bayesreg.proportion takes a Beta prior."
            )
