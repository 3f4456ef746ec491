"""Priors that would decide a marginal likelihood or a Bayes factor without the user's meaning them to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayesreg.errors import listing
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.observations import observation_count
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.base import Model
from bayesreg.model.regression import Regression
from bayesreg.priors import Discrete
from bayesreg.priors.joint import Assignment, JointPrior

_LEAST_WORTH = 1 / 500
"""In observations. A prior worth less is over 22 times as wide as what one observation would allow."""
_NOMINAL_OBSERVATIONS = 1000
"""For a likelihood of the user's own, which does not show its data."""


def of_marginal_likelihood(posterior: Posterior) -> list[str]:
    prior, doubts = posterior.prior, []
    if defaults := _default_names(prior, prior.assignments):
        doubts.append(
            f"The marginal likelihood depends strongly on the priors, and that for {listing(defaults)} is a default. "
            "Choose your own."
        )
    if doubt := vague(posterior, [assignment for assignment in prior.assignments if assignment.stated]):
        doubts.append(doubt)
    return doubts


def unshared(prior: JointPrior, among: Sequence[JointPrior]) -> list[Assignment]:
    """The parts of a prior that some other model lacks. The width of a part that all have cancels in a Bayes factor."""
    return [a for a in prior.assignments if not all(_has(other, prior, a) for other in among)]


def unshared_defaults(prior: JointPrior, among: Sequence[JointPrior]) -> str:
    """Why defaults forbid a Bayes factor. Empty if they do not."""
    if names := _default_names(prior, unshared(prior, among)):
        return (
            f"The prior for {listing(names)} is a default that the models do not share, and its width would decide "
            "the answer. State a prior that says which values are plausible."
        )
    return ""


def _default_names(prior: JointPrior, assignments: Iterable[Assignment]) -> list[str]:
    return [prior.names[j] for assignment in assignments if not assignment.stated for j in assignment.indices]


def _has(other: JointPrior, prior: JointPrior, assignment: Assignment) -> bool:
    """Whether `other` gives the parameters of these names the same density."""
    names, theirs = prior.names, other.names
    own = [names[j] for j in assignment.indices]
    match = other.of(theirs.index(own[0])) if own[0] in theirs else None
    if match is None or [theirs[j] for j in match.indices] != own:
        return False
    if match is assignment or isinstance(match.prior, Discrete) or isinstance(assignment.prior, Discrete):
        return match is assignment
    return all(
        a.shape == b.shape and np.allclose(a, b, 1e-9, 0)
        for a, b in zip(_coded(prior, assignment), _coded(other, match))
    )


def _coded(prior: JointPrior, assignment: Assignment) -> list[np.ndarray]:
    """The numbers behind a density, whatever the places of its parameters."""
    table = replace(prior, assignments=(replace(assignment, by=min(assignment.by, 0)),)).table
    return [table.terms, table.weight, table.constants, np.array([assignment.on_log, *assignment.bounds])]


def vague(posterior: Posterior, assignments: Iterable[Assignment]) -> str:
    """The doubt about those of these priors that are vague. Empty if none is."""
    prior = posterior.prior
    names = [
        prior.names[j]
        for assignment in assignments
        if assignment.prior.proper and not isinstance(assignment.prior, Discrete)
        for j in assignment.indices
        if _log_worth(posterior, assignment, j) < math.log(_LEAST_WORTH)
    ]
    if not names:
        return ""
    return (
        f"The prior for {listing(names)} is vague, or far from the data: near the estimate it is as thin as one worth "
        "two thousandths of an observation, or less. That lowers the marginal likelihood, and so favours smaller "
        "models whatever the data. Give it a plausible range."
    )


def _log_worth(posterior: Posterior, assignment: Assignment, index: int) -> float:
    """How many observations a normal prior would be worth, if its peak were this prior's density at the posterior.

    That density is all that a wide prior gives to the marginal likelihood, so the measure suits any family and scale.
    """
    prior, x = posterior.prior, posterior.run.x
    x = x[:: max(1, len(x) // 500), : len(prior.parameters)]
    if len(assignment.indices) > 1:
        marginal = replace(prior, assignments=(replace(assignment, by=-1),)).marginal(index)
        assert marginal is not None
        assignment = replace(assignment, indices=(index,), prior=marginal)
    log_density = np.median(replace(prior, assignments=(assignment,)).log_density(x))
    sd = np.ptp(np.quantile(x[:, index], [0.25, 0.75])) / 1.349
    if not sd > 0:
        return math.inf
    return float(2 * (log_density + math.log(sd)) + math.log(2 * math.pi * _observations(posterior.model, index)))


def _observations(model: Model, index: int) -> float:
    """How many inform a parameter. For the SDs and correlations of random effects, a level is one."""
    if isinstance(model, Regression) and model.random and index >= model.random.first:
        return next(len(factor.levels) for factor in model.random.factors if index in factor.places)
    if isinstance(model, ProportionModel):
        return max(model.trials, 1)
    return observation_count(model) if isinstance(model, Regression) else _NOMINAL_OBSERVATIONS
