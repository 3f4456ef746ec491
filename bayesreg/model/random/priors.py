"""The priors of random effects' SDs and correlations, and the conditions under which they give a posterior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, sparse
lazy from scipy.sparse.linalg import lsmr

from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.model.likelihood import FixedFit, Likelihood, MayBeNormal, MayFitExactly, PriorReaders
from bayesreg.model.random.effects import Correlation, RandomEffects
from bayesreg.model.random.scale import unit_root
from bayesreg.model.weak_priors import clear_effects
from bayesreg.priors import Exponential, Gamma, InverseGamma
from bayesreg.priors.base import ON
from bayesreg.priors.groups import LKJ
from bayesreg.priors.joint import Assignment, JointPrior, positive_prior, scalar_prior
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.columns import Columns, invert_upper, triangle
from bayesreg.targets.grouped.factors import GroupingFactor
from bayesreg.targets.grouped.kernels import spline
from bayesreg.targets.grouped.target import GroupedTarget
from bayesreg.thresholds import LEVEL_TAIL, MATERIAL_SHIFT, NEGLIGIBLE_MASS, VAGUE_GAMMA

DEFAULT_MEAN = 2.0
"""Of the default exponential prior on an SD, in the predictor's units."""
REMEDY = "Leave groupprior to the default, or give one such as priors.HalfNormal(sd=...) in the predictor's units."
_LABELS = {"sd": "", "variance": "on the variance", "precision": "on the precision"}


def readers(random: RandomEffects, frailty: bool) -> PriorReaders:
    """With `frailty`, `dispersionprior` is on the variance of the one SD, as in SAS's PHREG."""
    names = [*(factor.name for factor in random.factors), *random.places]
    found: PriorReaders = {name: partial(_for_name, random, name) for name in names}
    found["groupprior"] = partial(_groupprior, random)
    return found | {"dispersionprior": partial(_frailty_prior, random)} if frailty else found


def _groupprior(random: RandomEffects, given: object) -> list[Assignment]:
    """An entry for a single SD overrides one for its group."""
    entries = given if isinstance(given, Mapping) else {None: given}
    by_place: dict[int, Assignment] = {}
    for name in sorted(entries, key=lambda name: name in random.places):
        by_place |= {a.indices[0]: a for a in _for_name(random, name, entries[name])}
    return list(by_place.values())


def _for_name(random: RandomEffects, name: str | None, given: object) -> list[Assignment]:
    """The name is that of a group, an SD or a correlation, or None for all the groups."""
    places, names = random.places, {j: name for name, j in random.places.items()}
    if name is not None and name not in (known := [*(factor.name for factor in random.factors), *places]):
        raise unknown("group or SD in groupprior:", name, known)
    sds = [j for f in random.factors for j in np.diag(f.places).tolist() if name in (None, f.name, names[j])]
    correlations = [c for c in random.correlations if name in (None, c.factor, c.name)]
    priors, found = given if isinstance(given, tuple | list) else [given], []
    if not priors or len({isinstance(prior, LKJ) for prior in priors}) < len(priors):
        raise ModelError("groupprior takes, for each group, a prior for its SDs, an LKJ prior, or one of each.")
    for prior in priors:
        if isinstance(prior, LKJ) and not correlations:
            raise ModelError(f"An LKJ prior is for correlations, and {name or 'the model'} has none.")
        if name in places and correlations and correlations[0].size > 2:
            raise ModelError(f"{name} is one of several that must form a matrix. Give its group an LKJ prior.")
        if isinstance(prior, LKJ):
            found += [_lkj(places[c.name], c, prior, stated=True) for c in correlations]
        elif sds:
            found += [sd_prior(j, prior, names[j]) for j in sds]
        else:
            found += _correlation_prior(random, places[str(name)], prior)
    return found


def _correlation_prior(random: RandomEffects, index: int, given: object) -> list[Assignment]:
    parameter = random.parameters[index - random.first]
    return scalar_prior(index, parameter, parameter.name, given)


def _lkj(index: int, c: Correlation, lkj: LKJ, stated: bool) -> Assignment:
    return Assignment((index,), lkj.partial(c.size, c.column - c.first), shown_as=repr(lkj), stated=stated)


def _frailty_prior(random: RandomEffects, given: object) -> list[Assignment]:
    if len(random.parameters) > 1:
        raise ModelError(
            "dispersionprior is the prior for the variance of a single frailty. Give it with one term (1 | group), or "
            "use groupprior with on='variance'."
        )
    return [sd_prior(random.first, given, random.parameters[0].name, "dispersionprior")]


def sd_prior(index: int, given: object, name: str, option: str = "groupprior") -> Assignment:
    """The user's prior for one SD, on the scale that it or its option says."""
    prior = positive_prior(index, given, option).prior
    parts = prior.parts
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


def extended(
    prior: JointPrior,
    stated: Sequence[Assignment],
    likelihood: Likelihood,
    fit: FixedFit,
    random: RandomEffects,
    notes: Notes,
) -> JointPrior:
    """The prior of the other parameters, with those of the SDs and correlations."""
    own, slopes = {}, dict(zip(fit.fixed.names, clear_effects(fit, np.zeros(fit.p)))) | {"Intercept": 0.0}
    for factor in random.factors:
        means = DEFAULT_MEAN * np.linalg.norm(unit_root(likelihood, factor), axis=1)
        for j, mean, effect in zip(np.diag(factor.places).tolist(), means, factor.effects):
            slope = slopes.get(effect, 0.0)  # A slope may vary by as much as its own size.
            default = Assignment.weak_default((j,), Exponential(rate=float(1 / max(mean, slope))))
            own[j] = replace(default, widened=bool(slope > mean))
    own |= {random.places[c.name]: _lkj(random.places[c.name], c, LKJ(), stated=False) for c in random.correlations}
    own |= {assignment.indices[0]: assignment for assignment in stated}
    parameters = (*prior.parameters, *random.parameters)
    prior = replace(prior, parameters=parameters, assignments=(*prior.assignments, *own.values()))
    _check_residual(likelihood, fit, random, prior)
    for name, index in tail_indices(likelihood, fit, random, prior).items():
        if index < LEVEL_TAIL and name in random.places:
            raise ModelError(
                f"The data put no upper limit on {name}, and nor in effect does its prior: too few groups tell "
                f"anything beyond the coefficients. {REMEDY}"
            )
    for factor in random.factors:
        for k, j in enumerate(np.diag(factor.places)):
            if len(factor.levels) <= fit.p and _freedom(fit, prior, factor, k, None)[0] <= 0:
                notes.add(
                    f"The coefficients already give each level of {factor.name} its own {factor.effects[k]}, so the "
                    f"data say nothing about {prior.names[j]}. Drop the fixed term or the random one."
                )
    return prior


def left_out_baselines(likelihood: Likelihood) -> Ints | None:
    """The levels whose baselines the likelihood leaves out, and not those that it has as parameters."""
    return None if likelihood.parameters else likelihood.absorbed


def _check_residual(likelihood: Likelihood, fit: FixedFit, random: RandomEffects, prior: JointPrior) -> None:
    """A dispersion that multiplies the variance needs something that the effects cannot fit."""
    if not (isinstance(likelihood, MayFitExactly) and any(p.scales_variance for p in likelihood.parameters)):
        return
    normal = fit.least_squares or (isinstance(likelihood, MayBeNormal) and likelihood.normal_rows())
    for factor in random.factors:
        if normal and "Intercept" in factor.effects and len(factor.levels) == likelihood.count.sum():
            raise ModelError(
                f"Each level of {factor.name} has one observation, so its SD cannot be told from the dispersion. "
                "Drop the term or, if the standard errors are known, give se=."
            )
    if sum(a.tails[0] for a in prior.assignments if a.indices == (fit.p,)) >= LEVEL_TAIL:
        return
    eta, columns = likelihood.exact_predictors(), fit.fixed.columns
    if eta is not None and _reproduces(columns, random.factors, eta - columns.offset):
        raise ModelError(
            f"With its random effects the model can match {likelihood.design.left.text} in every row, so there is no "
            "posterior for the dispersion. Is the response constant within groups, or are there as many effects as "
            "rows? Drop a term, or give a prior such as dispersionprior=priors.InverseGamma(shape=2, scale=1)."
        )


def _reproduces(columns: Columns, factors: Sequence[GroupingFactor], eta: Floats) -> bool:
    """Whether the coefficients and effects can give these predictors."""
    blocks = [sparse.csr_array(columns.matrix @ invert_upper(columns.root) / math.sqrt(len(eta)))]
    for factor in factors:
        matrix = replace(factor, matrix=factor.matrix @ invert_upper(triangle(factor.matrix))).indicator()
        blocks.append(matrix * (1 / np.sqrt(np.maximum(matrix.power(2).sum(axis=0), 1e-300))))
    residual = lsmr(sparse.hstack(blocks, format="csr"), eta, atol=1e-10, btol=1e-10, maxiter=100)[3]
    return bool(residual <= 1e-7 * np.linalg.norm(eta - eta.mean()))


def _freedom(
    fit: FixedFit, prior: JointPrior, factor: GroupingFactor, k: int, signs: Floats | None
) -> tuple[int, list[str]]:
    """How many levels' effects `k` the data hold beyond what flat coefficients can mimic, and those coefficients.

    With the likelihood's `signs`, a level counts only if its likelihood falls both ways.
    """
    column, count = factor.matrix[:, k], len(factor.levels)
    held = np.bincount(factor.codes, column != 0, count) > 0
    if signs is not None:
        for side in (-1, 1):
            held &= np.bincount(factor.codes, (column != 0) & (side * signs * column <= 0), count) > 0
    flat = np.flatnonzero(prior.improper[: fit.p])
    if held.sum() > len(flat) + 3 or not len(flat):
        return int(held.sum()), []
    kept = held[factor.codes] | (column == 0)
    matrix, column, codes = fit.fixed.columns.matrix[kept][:, flat], column[kept], factor.codes[kept]
    squares, scale = np.maximum(np.bincount(codes, column**2), 1e-300), np.linalg.norm(matrix, axis=0) + 1e-300
    rest = np.column_stack([x - column * (np.bincount(codes, x * column) / squares)[codes] for x in matrix.T])
    _, values, vectors = linalg.svd(triangle(rest / scale))
    free = vectors[values < 1e-9]
    return int(held.sum()) - len(free), [fit.fixed.names[j] for j in flat[np.linalg.norm(free, axis=0) > 1e-6]]


def tail_indices(likelihood: Likelihood, fit: FixedFit, random: RandomEffects, prior: JointPrior) -> dict[str, float]:
    """As an SD grows, each level that the data hold divides the likelihood by it. Some coefficients grow with it."""
    indices: dict[str, float] = {}
    baselines = 0 if left_out_baselines(likelihood) is None else 1
    for factor in random.factors:
        for k, j in enumerate(np.diag(factor.places)):
            assignment = prior.of(j)
            if assignment and assignment.tails[1] <= 2:
                freedom, following = _freedom(fit, prior, factor, k, likelihood.signs)
                index = assignment.tails[1] + max(freedom - baselines, 0)
                indices |= {name: min(index, indices.get(name, math.inf)) for name in (prior.names[j], *following)}
    return indices


def check_mass_near_zero(random: RandomEffects, prior: JointPrior, target: GroupedTarget) -> None:
    """The likelihood levels off at an SD of 0, where some priors have nearly all their mass, beyond any sampler."""
    origin = np.zeros((1, target.dim))
    for a in prior.assignments:
        if (j := a.indices[0]) >= random.first and prior.parameters[j].lower == 0 and a.tails[0] < LEVEL_TAIL:
            x, k = target.parameters(origin)[0][0], list(target.transform.order).index(j)
            z = target.locate(random.with_values(x, {prior.names[j]: 1e-8 * x[j]}))
            center, edge = target.log_density(np.vstack([origin, z]))[0]
            log_mass = edge - math.log(a.tails[0] * spline(target.transform.splines[k], z[k])[1]) - center
            if not log_mass < math.log(NEGLIGIBLE_MASS):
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
            if term.b <= VAGUE_GAMMA and (a.prior.shape <= VAGUE_GAMMA or isinstance(a.prior, InverseGamma)):
                # How far the SD's mean rank would move, in its own SDs, for ten times the data's unit.
                pull = term.b * np.sort(sd) ** (term.c * a.power)
                if math.log(100) * abs(np.mean(pull * np.linspace(-1, 1, len(sd)))) * math.sqrt(3) > MATERIAL_SHIFT:
                    decided.append(prior.names[a.indices[0]])
    if decided:
        notes.add(
            f"The gamma prior for {listing(decided)} looks meant to be vague, but in these units it decides the "
            f"answer: with another rate, or the data rescaled, the posterior would differ. {REMEDY}"
        )
