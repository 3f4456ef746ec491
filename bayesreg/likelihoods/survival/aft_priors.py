"""Priors for the scale and shape of accelerated failure time models, and the conditions for a posterior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
lazy from scipy.optimize import linprog

from bayesreg.errors import ModelError
from bayesreg.likelihoods.survival.aft_kernel import EXACT, INTERVAL
from bayesreg.options import Options
from bayesreg.priors import Gamma, HalfNormal, Improper, Mixture, Normal, Prior
from bayesreg.priors.joint import Assignment, JointPrior, positive_prior

if TYPE_CHECKING:
    from bayesreg.likelihoods.survival.aft import AFTModel

LOG_TIME_SCALE, OWN_SCALE, SHAPE = Gamma(shape=0.001, rate=0.001), Improper(), Normal(0, sd=2)
_WEAK_SPREAD = 3.0
_INFEASIBLE = 2
"""The one status of `linprog` which shows that no point meets the constraints."""
_SLIGHT = 0.05
"""A tail that falls more slowly than this power is as good as level."""


def assign(model: AFTModel, options: Options) -> list[Assignment]:
    p, found = len(model.coefficients), []
    if any(getattr(given, "on", None) for given in (options.scaleprior, options.shapeprior)):
        raise ModelError("on= is for groupprior. scaleprior and shapeprior are for the parameters as printed.")
    if options.scaleprior is not None:
        found.append(positive_prior(p, options.scaleprior, "scaleprior"))
    elif model.auxiliaries:
        found.append(Assignment((p,), LOG_TIME_SCALE if model.distribution.logged else OWN_SCALE, stated=False))
    if len(model.auxiliaries) > 1:
        given = SHAPE if options.shapeprior is None else options.shapeprior
        parts = given.priors if isinstance(given, Mixture) else [given]
        if not isinstance(given, Prior) or not given.proper:
            raise ModelError(
                "The likelihood levels off as Shape grows, so shapeprior must be a proper prior, such as "
                f"priors.Normal(sd=2), not {given!r}."
            )
        if any(isinstance(part, Normal) and (part.conditional or not part.scalar) for part in parts):
            raise ModelError("shapeprior is for one parameter, so its Normal prior takes one mean and one spread.")
        stated = given is not SHAPE
        found.append(Assignment((p + 1,), given, label="" if stated else "(weak default)", stated=stated))
    return found


def _scale_prior(prior: JointPrior) -> Assignment:
    assignment = prior.of(prior.coefficients)
    assert assignment is not None
    return assignment


def _far_tail(model: AFTModel, prior: JointPrior) -> float:
    """The rate at which the posterior of log Scale falls as Scale grows.

    Each row with two bounds gives a factor 1 / Scale, and each flat coefficient a factor Scale. A gamma prior with a
    tiny rate counts as 1 / Scale, since it only cuts off scales that mean nothing.
    """
    own, kind = _scale_prior(prior), model.kind[model.rows]
    vague = isinstance(own.prior, Gamma) and own.prior.rate * model.unit <= 0.01 and own.prior.shape <= 0.01
    bounded = model.weight @ ((kind == EXACT) | (kind == INTERVAL))
    return float((0.0 if vague else own.tails[1]) + bounded - prior.improper[: prior.coefficients].sum())


def ensure_scale(model: AFTModel, prior: JointPrior) -> JointPrior:
    if not model.auxiliaries:
        return prior
    own, events = _scale_prior(prior), model.weight @ (model.kind[model.rows] == EXACT)
    default = own.prior is LOG_TIME_SCALE or own.prior is OWN_SCALE
    if default and not model.has_events:
        return _with_weak_scale(model, prior, "With no events, a vague prior would leave Scale at 0 or without limit.")
    may_collapse = own.tails[0] - events < _SLIGHT
    if may_collapse and (rank := _perfect_fit(model)) is not None and own.tails[0] + rank - events < _SLIGHT:
        raise ModelError(
            f"The terms can match {model.design.left.text} in every row, so there is no posterior for Scale, which "
            "goes to 0. Drop terms, or keep it from 0 with scaleprior=priors.InverseGamma(shape=2, scale=1), say."
        )
    if _far_tail(model, prior) >= _SLIGHT:
        return prior
    cause = "Too few rows have an exact time or two bounds to keep Scale finite under a vague prior."
    if not default:
        raise ModelError(f"{cause} Leave scaleprior to its default, or give one such as priors.HalfNormal(sd=2).")
    return _with_weak_scale(model, prior, cause)


def _with_weak_scale(model: AFTModel, prior: JointPrior, cause: str) -> JointPrior:
    own = _scale_prior(prior)
    model.notes.add(f"{cause} A weak half-normal prior is used for it.")
    weak = Assignment(own.indices, HalfNormal(sd=_WEAK_SPREAD * model.unit), label="(weak default)", stated=False)
    return replace(prior, assignments=tuple(weak if a is own else a for a in prior.assignments))


def _perfect_fit(model: AFTModel) -> int | None:
    """If some predictor is within every row's bounds, the rank of the exact rows, each of which gains 1 / Scale."""
    columns, exact = model.columns, model.kind[model.rows] == EXACT
    p = len(model.coefficients)
    if model.ml.converged and np.sqrt(model.ml.covariance[p, p]) < 20 * model.ml.x[p] > 1e-8 * model.unit:
        return None
    basis = np.column_stack([columns.matrix @ np.linalg.inv(columns.root), np.zeros(len(exact))])
    lower, upper = (model.y[:, model.rows] - columns.offset - columns.matrix @ model.starts()[0][:p]) / model.unit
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


def tail_indices(model: AFTModel, prior: JointPrior) -> dict[str, float]:
    """A flat coefficient spreads in proportion to Scale."""
    if not model.auxiliaries:
        return {}
    flat = [name for name, improper in zip(model.coefficients, prior.improper) if improper]
    return dict.fromkeys([*flat, "Scale"], _far_tail(model, prior))
