"""Priors for the scale and shape of accelerated failure time models, and the conditions for a posterior."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linprog

from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.survival.aft_distribution import AFTDistribution
from bayesreg.likelihoods.survival.aft_kernel import EXACT, INTERVAL, LEFT, RIGHT
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.likelihoods.survival.laws import EXTREME
from bayesreg.model.likelihood import FixedFit, PriorReaders
from bayesreg.priors import Gamma, HalfNormal, Improper, Normal
from bayesreg.priors.joint import Assignment, JointPrior, Parameter, positive_prior, scalar_prior
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.thresholds import LEVEL_TAIL, VAGUE_GAMMA, WEAK_SD

LOG_TIME_SCALE, OWN_SCALE, SHAPE = Gamma(shape=0.001, rate=0.001), Improper(), Normal(0, sd=2)
_INFEASIBLE = 2
"""The one status of `linprog` which shows that no point meets the constraints."""


class Censored(NamedTuple):
    """The rows that say something: their two bounds on the predictor's scale, their kinds and their weights."""

    y: Floats
    kind: Ints
    weight: Floats

    @property
    def typical(self) -> Floats:
        lower, upper = self.y
        return np.where(self.kind == RIGHT, lower, np.where(self.kind == LEFT, upper, lower / 2 + upper / 2))


def readers(distribution: AFTDistribution, first: int) -> PriorReaders:
    found: PriorReaders = {}
    for j, parameter in enumerate(distribution.parameters, first):
        found |= {
            name: partial(_read, j, parameter, name) for name in (parameter.name, f"{parameter.name.lower()}prior")
        }
    if distribution.law is EXTREME and distribution.parameters:
        found["Weibull Shape"] = partial(_weibull_shape, first)
    return found


def _weibull_shape(index: int, given: object) -> list[Assignment]:
    (own,) = scalar_prior(index, Parameter("Weibull Shape", 0.0), "Weibull Shape", given)
    return [positive_prior(index, own.prior, "Weibull Shape", -1.0, "on 1/Scale")]


def _read(index: int, parameter: Parameter, name: str, given: object) -> list[Assignment]:
    assignments = scalar_prior(index, parameter, name, given)
    if parameter.name == "Shape" and not assignments[0].prior.proper:
        raise ModelError(
            f"The likelihood levels off as Shape grows, so {name} must be a proper prior, such as priors.Normal(sd=2), "
            f"not {given!r}."
        )
    return assignments


def default(distribution: AFTDistribution, index: int, first: int) -> Assignment:
    if index > first:
        return Assignment.weak_default((index,), SHAPE)
    return Assignment((index,), LOG_TIME_SCALE if distribution.logged else OWN_SCALE, stated=False)


def _scale_prior(prior: JointPrior) -> Assignment:
    assignment = prior.of(prior.coefficients)
    assert assignment is not None
    return assignment


def _far_tail(rows: Censored, prior: JointPrior, unit: float) -> float:
    """The rate at which the posterior of log Scale falls as Scale grows.

    Each row with two bounds gives a factor 1 / Scale, and each flat coefficient a factor Scale. A gamma prior with a
    tiny rate counts as 1 / Scale, since it only cuts off scales that mean nothing.
    """
    own = _scale_prior(prior)
    vague = isinstance(own.prior, Gamma) and max(own.prior.rate * unit, own.prior.shape) <= VAGUE_GAMMA
    bounded = rows.weight @ ((rows.kind == EXACT) | (rows.kind == INTERVAL))
    return float((0.0 if vague else own.tails[1]) + bounded - prior.improper[: prior.coefficients].sum())


def with_finite_scale(
    likelihood: SurvivalLikelihood, rows: Censored, prior: JointPrior, fit: FixedFit, notes: Notes
) -> JointPrior:
    """The prior, with a weak default for Scale where the vague one would not keep it from 0 and infinity."""
    own, unit, events = _scale_prior(prior), likelihood.unit, rows.weight @ (rows.kind == EXACT)
    if not own.stated and not likelihood.has_events:
        cause = "With no events, a vague prior would leave Scale at 0 or without limit."
    else:
        near_zero = own.tails[0] - events
        rank = _perfect_fit(rows, fit, unit) if near_zero < LEVEL_TAIL else None
        if rank is not None and near_zero + rank < LEVEL_TAIL:
            raise ModelError(
                f"The terms can match {likelihood.design.left.text} in every row, so there is no posterior for Scale, "
                "which goes to 0. Drop terms, or keep it from 0 with scaleprior=priors.InverseGamma(shape=2, scale=1), "
                "say."
            )
        if _far_tail(rows, prior, unit) >= LEVEL_TAIL:
            return prior
        cause = "Too few rows have an exact time or two bounds to keep Scale finite under a vague prior."
    if own.stated:
        raise ModelError(f"{cause} Leave scaleprior to its default, or give one such as priors.HalfNormal(sd=2).")
    notes.add(f"{cause} A weak half-normal prior is used for it.")
    weak = Assignment.weak_default(own.indices, HalfNormal(sd=WEAK_SD * unit))
    return replace(prior, assignments=tuple(weak if a is own else a for a in prior.assignments))


def _perfect_fit(rows: Censored, fit: FixedFit, unit: float) -> int | None:
    """If some predictor is within every row's bounds, the rank of the exact rows, each of which gains 1 / Scale."""
    columns, exact, ml, p = fit.fixed.columns, rows.kind == EXACT, fit.ml, fit.p
    if ml.converged and ml.errors[p] < 20 * ml.x[p] and 20 * ml.x[p] > 1e-8 * unit:  # The estimate is clear of 0.
        return None
    basis = np.column_stack([columns.matrix @ np.linalg.inv(columns.root), np.zeros(len(exact))])
    lower, upper = (rows.y - fit.fixed.eta(fit.starts[0][:p])) / unit
    sides, limits = np.vstack([-basis, basis]), np.append(-lower, upper)
    finite = np.isfinite(limits)
    solution = linprog(np.zeros(p + 1), sides[finite], limits[finite], bounds=(None, None))
    if solution.status == _INFEASIBLE:
        return None
    if not solution.success:
        raise ModelError(
            f"The test for a perfect fit failed: {solution.message} Keep Scale from 0 with "
            "scaleprior=priors.InverseGamma(shape=2, scale=1), say."
        )
    return int(np.linalg.matrix_rank(basis[exact])) if exact.any() else 0


def tail_indices(rows: Censored, prior: JointPrior, unit: float) -> dict[str, float]:
    """A flat coefficient spreads in proportion to Scale."""
    flat = [name for name, improper in zip(prior.names[: prior.coefficients], prior.improper) if improper]
    return dict.fromkeys([*flat, "Scale"], _far_tail(rows, prior, unit))
