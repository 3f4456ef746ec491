"""`groupprior`, its default, and the conditions under which a model with random effects has a posterior."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse
lazy from scipy.sparse.linalg import lsmr

from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.likelihoods.glm.likelihood import GLM
from bayesreg.likelihoods.glm.priors import WEAK_SPREAD
from bayesreg.likelihoods.survival.base import HazardModel
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.priors import Exponential, Gamma, InverseGamma, Mixture
from bayesreg.priors.base import ON
from bayesreg.priors.groups import LKJ
from bayesreg.priors.joint import Assignment, JointPrior, positive_prior
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.columns import invert_upper, triangle
from bayesreg.targets.grouped.factors import Factor
from bayesreg.targets.grouped.kernels import spline
from bayesreg.targets.grouped.target import GroupedTarget

if TYPE_CHECKING:
    from bayesreg.model.random.model import GroupedModel

DEFAULT_MEAN = 2.0
"""Of the default exponential prior on an SD, in the predictor's units."""
FLAT = 0.05
"""A density of log SD that falls more slowly than this spreads over more powers of ten than a number can hold."""
REMEDY = "Leave groupprior to the default, or give one such as priors.HalfNormal(sd=...) in the predictor's units."

_LABELS = {"sd": "", "variance": "on the variance", "precision": "on the precision"}


def joint_prior(model: GroupedModel, options: Options) -> JointPrior:
    given, assignments = _by_parameter(model, options.groupprior), []
    names = [parameter.name for parameter in model.parameters]
    stated = {name: sd_prior(names.index(name), p, name) for name, p in given.items() if not isinstance(p, LKJ)}
    if options.dispersionprior is not None and isinstance(model.base, HazardModel):
        stated, options = _frailty_prior(model, options), replace(options, dispersionprior=None)
    base = _base_prior(model.base, replace(options, groupprior=None))
    for factor in model.factors:
        for j, unit in zip(np.diag(factor.places).tolist(), np.linalg.norm(unit_root(model.base, factor), axis=1)):
            default = Assignment(
                (j,), Exponential(rate=float(1 / (DEFAULT_MEAN * unit))), label="(weak default)", stated=False
            )
            assignments.append(stated.get(names[j], default))
    for c in model.correlations:
        lkj = given.get(c.name, LKJ())
        assignments.append(
            Assignment(
                (names.index(c.name),), lkj.partial(c.size, c.column - c.first), label=repr(lkj), stated=c.name in given
            )
        )
    prior = replace(base, parameters=model.parameters, assignments=(*base.assignments, *assignments))
    _check_residual(model, prior)
    for name, index in tail_indices(model, prior).items():
        if index < FLAT and name in names[model.inner :]:
            raise ModelError(
                f"The data put no upper limit on {name}, and nor in effect does its prior: too few groups tell "
                f"anything beyond the coefficients. {REMEDY}"
            )
    for factor in model.factors:
        for k, j in enumerate(np.diag(factor.places)):
            if len(factor.levels) <= len(model.coefficients) and _freedom(model, prior, factor, k, False)[0] <= 0:
                model.notes.add(
                    f"The coefficients already give each level of {factor.name} its own {factor.effects[k]}, so the "
                    f"data say nothing about {names[j]}. Drop the fixed term or the random one."
                )
    return prior


def _frailty_prior(model: GroupedModel, options: Options) -> dict[str, Assignment]:
    """As in SAS's PHREG, `dispersionprior` is on the variance of the one frailty."""
    spreads = [parameter.name for parameter in model.parameters[model.inner :]]
    if options.groupprior is not None or len(spreads) > 1:
        raise ModelError(
            "dispersionprior is the prior for the variance of a single frailty, which groupprior also sets. Give it "
            "alone, with one term (1 | group), or use groupprior with on='variance'."
        )
    return {spreads[0]: sd_prior(model.inner, options.dispersionprior, spreads[0], "dispersionprior")}


def _base_prior(base: Regression, options: Options) -> JointPrior:
    """Jeffreys' prior belongs to the model without effects. Where it would be the default, a weak normal one is."""
    if not base.parameters and not options.priors:
        return JointPrior((), 0)
    trial = copy.copy(base)
    vars(trial)["ml"], trial.notes = base.ml, Notes(quiet=True)
    prior = trial.prior(options)
    if prior.jeffreys and options.coeffprior is not None:
        raise ModelError("Jeffreys' prior is not available with random effects. Use the default, or a normal prior.")
    for note in trial.notes:
        base.notes.add(note.replace("Jeffreys' prior is used", "A weak normal prior is used"))
    if not prior.jeffreys:
        return prior
    assert isinstance(base, GLM)
    every = np.ones(prior.coefficients, bool)
    return base.with_weak_prior(replace(prior, jeffreys=False, title=""), every, base.typical, WEAK_SPREAD * base.unit)


def unit_root(base: Regression, factor: Factor) -> Floats:
    """A root of the covariance with which a level's effects move its predictors by about one unit, whatever the
    columns' units and origins."""
    unit = base.unit
    if isinstance(base, GLM) and base.design.spec.se and base.link.name == "identity":
        unit = max(unit, float(np.std(base.observed.y - base.design.offset)))
    root = triangle(factor.matrix, base.count / base.count.sum())
    return unit * invert_upper(root)


def _by_parameter(model: GroupedModel, given: Any) -> dict[str, Any]:
    """The user's priors by parameter. One for a single SD overrides one for its group."""
    names = [parameter.name for parameter in model.parameters]
    sds = {factor.name: [names[j] for j in np.diag(factor.places)] for factor in model.factors}
    every = [name for own in sds.values() for name in own]
    known = {None: every} | sds | {name: [name] for name in every}
    entries = given if isinstance(given, Mapping) else {} if given is None else {None: given}
    chosen: dict[str, Any] = {}
    for key in sorted(entries, key=lambda key: key in every):
        if key not in known:
            raise unknown("group or SD in groupprior:", key, [*sds, *every])
        priors = entries[key] if isinstance(entries[key], tuple | list) else [entries[key]]
        if not priors or len({isinstance(prior, LKJ) for prior in priors}) < len(priors):
            raise ModelError("groupprior takes, for each group, a prior for its SDs, an LKJ prior, or one of each.")
        for prior in priors:
            targets = known[key]
            if isinstance(prior, LKJ):
                targets = [c.name for c in model.correlations if key in (None, c.factor)]
            if not targets:
                raise ModelError(f"An LKJ prior is for correlations, and {key or 'the model'} has none.")
            chosen |= dict.fromkeys(targets, prior)
    return chosen


def sd_prior(index: int, given: Any, name: str, option: str = "groupprior") -> Assignment:
    """The user's prior for one SD, on the scale that it or its option says."""
    prior = positive_prior(index, given, option).prior
    parts = prior.priors if isinstance(prior, Mixture) else [prior]
    scales = {part.on or prior.on for part in parts}
    if option == "dispersionprior":
        if scales - {None, "variance"}:
            raise ModelError("dispersionprior is on the frailty's variance. For another scale, use groupprior.")
        scales = {"variance"}
    if None in scales and any(isinstance(part, Gamma | InverseGamma) for part in parts):
        raise ModelError(
            f"Say what {prior!r} is a prior for, with on='sd', on='variance' or on='precision'. BUGS's "
            "dgamma(0.001, 0.001) is priors.Gamma(shape=0.001, rate=0.001, on='precision')."
        )
    if len(named := {on or "sd" for on in scales}) > 1:
        raise ModelError("The priors in a Mixture must all have the same on=.")
    if not prior.proper:
        reason = "gives no posterior" if min(prior.tails) == 0 else "is not known to give a posterior"
        raise ModelError(f"The improper prior {prior!r} {reason} for {name}. Give it both bounds. {REMEDY}")
    on = named.pop()
    return Assignment((index,), prior, ON[on], label="" if prior.on else _LABELS[on])


def _check_residual(model: GroupedModel, prior: JointPrior) -> None:
    """A dispersion that multiplies the variance needs something that the effects cannot fit."""
    base = model.base
    if not (isinstance(base, GLM) and base.dispersion == "scale"):
        return
    for factor in model.factors:
        if base.least_squares and "Intercept" in factor.effects and len(factor.levels) == base.count.sum():
            raise ModelError(
                f"Each level of {factor.name} has one observation, so its SD cannot be told from the dispersion. "
                "Drop the term or, if the standard errors are known, give se=."
            )
    own = [a for a in prior.assignments if a.indices == (prior.coefficients,)]
    if sum(a.tails[0] for a in own) >= FLAT or base.likelihood.data.rows[2].sum() > 1e-20 * base.unit**2:
        return
    with np.errstate(all="ignore"):
        eta = base.link.forward(base.row_mean) - base.columns.offset
    if np.isfinite(eta).all() and _reproduces(model, eta):
        raise ModelError(
            f"With its random effects the model can match {base.design.left.text} in every row, so there is no "
            "posterior for the dispersion. Is the response constant within groups, or are there as many effects as "
            "rows? Drop a term, or give a prior such as dispersionprior=priors.InverseGamma(shape=2, scale=1)."
        )


def _reproduces(model: GroupedModel, eta: Floats) -> bool:
    """Whether the coefficients and effects can give these predictors."""
    blocks = [sparse.csr_array(model.columns.matrix @ invert_upper(model.columns.root) / math.sqrt(len(eta)))]
    for factor in model.factors:
        matrix = replace(factor, matrix=factor.matrix @ invert_upper(triangle(factor.matrix))).indicator()
        blocks.append(matrix * (1 / np.sqrt(np.maximum(matrix.power(2).sum(axis=0), 1e-300))))
    residual = lsmr(sparse.hstack(blocks, format="csr"), eta, atol=1e-10, btol=1e-10, maxiter=100)[3]
    return bool(residual <= 1e-7 * np.linalg.norm(eta - eta.mean()))


def _freedom(model: GroupedModel, prior: JointPrior, factor: Factor, k: int, bounded: bool) -> tuple[int, list[str]]:
    """How many of the levels' values of effect `k` the data hold beyond what flat coefficients can stand in for, and
    those coefficients. With `bounded`, a level counts only if its likelihood falls both ways."""
    column, count, signs = factor.matrix[:, k], len(factor.levels), model.base.signs
    held = np.bincount(factor.codes, column != 0, count) > 0
    if bounded and signs is not None:
        for side in (-1, 1):
            held &= np.bincount(factor.codes, (column != 0) & (side * signs * column <= 0), count) > 0
    flat = np.flatnonzero(prior.improper[: prior.coefficients])
    if held.sum() > len(flat) + 3 or not len(flat):
        return int(held.sum()), []
    kept = held[factor.codes] | (column == 0)
    matrix, column, codes = model.columns.matrix[kept][:, flat], column[kept], factor.codes[kept]
    squares, scale = np.maximum(np.bincount(codes, column**2), 1e-300), np.linalg.norm(matrix, axis=0) + 1e-300
    rest = np.column_stack([x - column * (np.bincount(codes, x * column) / squares)[codes] for x in matrix.T])
    _, values, vectors = linalg.svd(triangle(rest / scale))
    free = vectors[values < 1e-9]
    return int(held.sum()) - len(free), [model.coefficients[j] for j in flat[np.linalg.norm(free, axis=0) > 1e-6]]


def tail_indices(model: GroupedModel, prior: JointPrior) -> dict[str, float]:
    """As an SD grows, each level that the data hold divides the likelihood by it. Some coefficients grow with it."""
    indices: dict[str, float] = {}
    for factor in model.factors:
        for k, j in enumerate(np.diag(factor.places)):
            assignment = prior.of(j)
            if assignment and assignment.tails[1] <= 2:
                freedom, following = _freedom(model, prior, factor, k, True)
                index = assignment.tails[1] + max(freedom - (model.absorbed is not None), 0)
                indices |= {name: min(index, indices.get(name, math.inf)) for name in (prior.names[j], *following)}
    return indices


def check_mass_near_zero(model: GroupedModel, prior: JointPrior, target: GroupedTarget) -> None:
    """The likelihood levels off at an SD of 0, where some priors have nearly all their mass, beyond any sampler."""
    origin = np.zeros((1, target.dim))
    for a in prior.assignments:
        if (j := a.indices[0]) >= model.inner and prior.parameters[j].lower == 0 and a.tails[0] < FLAT:
            x, k = target.parameters(origin)[0][0], list(target.layout.order).index(j)
            z = target.locate(model.with_values(x, {prior.names[j]: 1e-8 * x[j]}))
            center, edge = target.log_density(np.vstack([origin, z]))[0]
            if not edge - math.log(a.tails[0] * spline(target.layout.splines[k], z[k])[1]) < center + math.log(1e-4):
                raise ModelError(
                    f"{a.prior!r} puts nearly all its mass on values of {prior.names[j]} too small to tell from 0, "
                    f"which these data do not rule out, so it would decide the answer. {REMEDY}"
                )


def review(prior: JointPrior, first: int, x: Floats, notes: Notes) -> None:
    """Warn where a gamma prior's tiny rate, which is in the data's units, sets the answer. `first` is the first SD."""
    decided = []
    for a in prior.assignments:
        if a.indices[0] >= first and isinstance(a.prior, Gamma | InverseGamma) and len(x) > 1:
            term, sd = a.prior.term()[0], x[:, a.indices[0]]
            if term.b <= 0.01 and (a.prior.shape <= 0.01 or isinstance(a.prior, InverseGamma)):
                # How far the SD's mean rank would move, in its own SDs, for ten times the data's unit.
                pull = term.b * np.sort(sd) ** (term.c * a.power)
                if math.log(100) * abs(np.mean(pull * np.linspace(-1, 1, len(sd)))) * math.sqrt(3) > 0.5:
                    decided.append(prior.names[a.indices[0]])
    if decided:
        notes.add(
            f"The gamma prior for {listing(decided)} looks meant to be vague, but in these units it decides the "
            f"answer: with another rate, or the data rescaled, the posterior would differ. {REMEDY}"
        )
