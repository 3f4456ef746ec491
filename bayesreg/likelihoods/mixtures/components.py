"""The distributions that can be mixed, and the observations that mixtures see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError, listing
from bayesreg.likelihoods.glm import kernel as glm_likelihood
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS, Form, Observed, Pool
from bayesreg.likelihoods.glm.responses import read_response
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats, Ints, distinct_rows

COMPONENTS = {
    "normal": replace(DISTRIBUTIONS["normal"], links=("identity",)),
    "poisson": replace(DISTRIBUTIONS["poisson"], links=("log",)),
    "binomial": replace(DISTRIBUTIONS["binomial"], links=("logit", "probit", "cloglog")),
    "exponential": replace(
        DISTRIBUTIONS["gamma"], name="exponential", label="Exponential", links=("log",), dispersion="",
        normaliser=glm_likelihood.no_normaliser, constant=lambda observed: -np.log(observed.y) - 1.0,
    ),
}  # fmt: skip
"""An exponential is a gamma with a dispersion of 1, at which the gamma's normaliser is -1."""


class Distinct(NamedTuple):
    """Identical observations share a row. Unlike a GLM's rows, each describes just one of them."""

    first: Ints
    row: Ints
    freq: Floats
    statistics: tuple[Floats, ...]


def read(design: Design, form: Form, what: str) -> tuple[Observed, Distinct]:
    """The response of each design row, and the distinct observations. `what` names the model in messages."""
    if design.strata:
        raise ModelError(f"strata() is for Cox and piecewise models. In {what}, add the column as a factor.")
    if design.spec.se is not None:
        raise ModelError(f"se= cannot be used in {what}.")
    if design.spec.weight is not None and form.name != "normal":
        raise ModelError(f"weight= divides a normal variance, and has no meaning in {what}. To repeat rows, use freq=.")
    observed = read_response(design, form)[0]
    keys = [design.pattern, design.offset, *observed]
    keys += [column for group in design.groups for column in (group.codes, *group.matrix.T)]
    first, row = distinct_rows(keys, design.size)
    statistics = form.statistics(observed.take(first), Pool.of_singles(len(first)))
    return observed, Distinct(first, row, Pool(row, design.freq, first).total(), statistics)


def require_proper(prior: JointPrior, chosen: CoefficientPriors) -> None:
    """A component may explain no observation, and the likelihood is then flat in its parameters."""
    improper = prior.improper & ~np.pad(chosen.unstated, (0, len(prior.parameters) - chosen.count))
    if chosen.jeffreys or improper.any():
        names = listing(np.array(prior.names)[improper])
        raise ModelError(
            f"{"Jeffreys' prior" if chosen.jeffreys else f'An improper prior for {names}'} gives no posterior here, "
            "because a component can explain none of the data. Give a proper prior, or leave it to the default."
        )
