"""The marginal maximum likelihood fit of a likelihood, its columns and its factors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesreg.model.least_squares import NormalRows
from bayesreg.model.random.marginal.coordinates import Coordinates
from bayesreg.model.random.marginal.curvature import BlockCurvature, Point, RowCurvature
from bayesreg.model.random.marginal.effects import Effects
from bayesreg.model.random.marginal.elimination import Plan
from bayesreg.model.random.marginal.integrals import (
    Curving,
    GammaFrailtyIntegral,
    Integral,
    LaplaceIntegral,
    NormalIntegral,
)
from bayesreg.model.random.marginal.search import NO_LOSS, Maximum, Search
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.targets.columns import Columns, invert_upper
from bayesreg.targets.grouped.factors import GroupingFactor
from bayesreg.targets.likelihood import CompiledLikelihood

MOST_CROSSED = 5_000
"""Effects outside the largest crossed factor. They share a dense matrix, and the time grows as their cube."""
MOST_COUPLED = 500
MOST_COUPLED_ROWS = 10_000_000
"""Effects that dependent rows tie together, and that number times the rows. Each costs eight likelihoods a step."""
WIDE_START = 3.0
"""The SD to try next if a search fails, in the predictor's units."""


class NoFit(Exception):
    """There is no marginal fit. The message is the reason, as a sentence."""


class MarginalFit(NamedTuple):
    x: Floats
    """The coefficients, the auxiliaries, and the SDs and correlations at their factors' `places`."""
    covariance: Floats
    """NaN for the parameters on the edge."""
    on_edge: Bools
    """The parameters at an end of their range, and the correlations that an SD of 0 leaves undefined."""
    singular: list[str]
    """The factors whose covariance matrix is singular."""
    effects: dict[str, Floats]
    """Each factor's conditional modes, by level and effect."""
    loglike: float
    exact: bool
    """Whether the integral is exact, and not Laplace's."""


@dataclass(frozen=True)
class Problem:
    likelihood: CompiledLikelihood
    columns: Columns
    auxiliaries: Sequence[Parameter]
    """The likelihood's own."""
    factors: Sequence[GroupingFactor]
    unit: float
    """A change in the predictor over which one row's likelihood changes markedly."""
    normal: NormalRows | None = None
    """Stands in for the likelihood, if the response is normal."""
    events: Floats | None = None
    """Each row's weighted count of events, if the predictor is a log hazard ratio."""


@one_blas_thread()
@np.errstate(all="ignore")
def maximise(problem: Problem, starts: Sequence[Floats], without_effects: float) -> MarginalFit:
    """From starts for the coefficients and auxiliaries. `without_effects` is the highest log likelihood at SDs of 0."""
    effects = Effects(sorted(problem.factors, key=lambda factor: -factor.size))
    to_beta = problem.unit * invert_upper(problem.columns.root)
    integral: Integral
    if problem.normal:
        integral, to_beta = NormalIntegral(problem.normal, problem.columns, _plan(effects)), to_beta[:, :0]
    else:
        integral = _integral(problem, effects, starts[0])
    coordinates = Coordinates(to_beta, problem.auxiliaries, effects.factors, problem.unit)
    _require_identified(problem, effects, coordinates)
    search = Search(integral, coordinates, problem.likelihood.size)
    best = _highest(search, [_start(search, x, problem) for x in starts])
    best = best or _highest(search, [coordinates.start(x, WIDE_START) for x in starts])
    if best and best.position.loglike < without_effects - 10 * NO_LOSS:
        best = _highest(search, [coordinates.start(x, sd=0.0) for x in starts])
    if best is None:
        raise NoFit("The search for the maximum of the marginal likelihood did not converge.")
    return _fit(best, coordinates, effects, exact=bool(problem.normal or effects.factors[0].gamma))


def _require_identified(problem: Problem, effects: Effects, coordinates: Coordinates) -> None:
    """The rows' covariance matrix is a sum of known matrices, each times a variance or covariance of the effects.

    Those matrices must be independent, and so their inner products nonsingular. A normal dispersion adds one more.
    """
    residual = problem.normal if problem.auxiliaries else None
    products = effects.cross_products(residual.weight if residual else np.ones(problem.likelihood.size))
    gram, owner = np.zeros((coordinates.size + 1,) * 2), np.full(coordinates.size + 1, "", object)
    for (f, g), block in products.items():
        first, second = coordinates.roots[f], coordinates.roots[g]
        block = first.scale.T @ block @ second.scale
        (i, j), (k, m) = first.entries, second.entries
        both = np.einsum("cik,cjm->ijkm", block, block, optimize=block.shape[1] > 3)[i, j]
        gram[first.places, second.places] = (both[:, k, m] + both[:, m, k]) / 2
        if f == g:
            owner[first.places] = effects.factors[f].name
            gram[first.places, -1] = block.sum(axis=0)[i, j]
    scale = np.ones(len(gram))
    for root in coordinates.roots:
        scale[root.places] = np.diag(gram)[root.places].max() ** -0.5
    if residual:
        gram[-1, -1], scale[-1], owner[-1] = residual.observations, residual.observations**-0.5, "the residuals"
    used = np.flatnonzero(owner)
    values, vectors = np.linalg.eigh((gram * np.outer(scale, scale))[np.ix_(used, used)], UPLO="U")
    if values[0] < 1e-11:
        names = dict.fromkeys(owner[used[np.abs(vectors[:, 0]) > 1e-4]])
        raise NoFit(
            f"The variances of {' and '.join(names)} cannot be told apart in these rows. Drop a random effect, or "
            "make the effects independent."
        )


def _highest(search: Search, starts: Sequence[Floats]) -> Maximum | None:
    found = filter(None, map(search.maximum, starts))
    return max(found, key=lambda maximum: maximum.position.loglike, default=None)


def _plan(effects: Effects) -> Plan:
    plan = Plan(effects)
    if plan.dense_size > MOST_CROSSED:
        raise NoFit(
            f"The crossed factors have {plan.dense_size:,} effects beside those of "
            f"{effects.factors[plan.crossed].name}, and the limit is {MOST_CROSSED:,}."
        )
    return plan


def _integral(problem: Problem, effects: Effects, x: Floats) -> LaplaceIntegral:
    likelihood, columns, first = problem.likelihood, problem.columns, effects.factors[0]
    if first.gamma and (problem.events is None or len(effects.factors) > 1):
        raise NoFit("A gamma frailty is integrated out only for one group, in a Cox or piecewise model.")
    p = columns.matrix.shape[1]
    curving = _curving(Point(likelihood, problem.unit, columns.offset + columns.matrix @ x[:p], x[p:]), effects)
    if not first.gamma:
        return LaplaceIntegral(likelihood, problem.unit, columns, effects, curving)
    events = np.bincount(first.codes, problem.events, len(first.levels)).astype(float)
    return GammaFrailtyIntegral(likelihood, problem.unit, columns, effects, curving, events)


def _curving(point: Point, effects: Effects) -> Curving:
    """The cheapest way to the second derivatives that is right for this likelihood."""
    rows, first = len(point.eta), effects.factors[0]
    if point.independent(np.arange(rows)):
        return functools.partial(RowCurvature, _plan(effects))
    if len(effects.factors) == 1 and point.independent(first.codes):
        return functools.partial(BlockCurvature, effects, first.width)
    if effects.size > (most := min(MOST_COUPLED, MOST_COUPLED_ROWS // rows)):
        raise NoFit(
            f"This likelihood ties all {effects.size:,} random effects together, and with {rows:,} rows the limit "
            f"is {most:,}."
        )
    return functools.partial(BlockCurvature, effects, effects.size)


def _start(search: Search, x: Floats, problem: Problem) -> Floats:
    """With known standard errors of different sizes there may be several maxima, so a range of SDs is tried."""
    coordinates = search.coordinates
    if problem.normal is None or problem.auxiliaries:
        return coordinates.start(x)
    errors = problem.normal.weight**-0.5
    least, most = errors.min() / 10, max(errors.max(), np.ptp(problem.normal.mean - problem.columns.offset))
    grid = np.exp(np.arange(np.log(least), np.log(most), 0.3)) / problem.unit
    tried = filter(None, (search.at(coordinates.start(x, sd)) for sd in grid))
    best = max(tried, key=lambda position: position.loglike, default=None)
    return best.t if best else coordinates.start(x)


def _fit(maximum: Maximum, coordinates: Coordinates, effects: Effects, exact: bool) -> MarginalFit:
    if maximum.covariance is None:
        raise NoFit("The marginal likelihood is flat at its highest: the data do not determine every parameter.")
    t, loglike, _, evaluation = maximum.position
    p = len(coordinates.to_beta)
    x, slopes = coordinates.printed(t, p + coordinates.size - coordinates.aux.start)
    covariance = slopes @ maximum.covariance @ slopes.T
    if evaluation.profiled:
        x[:p], covariance[:p, :p] = evaluation.profiled
    on_edge, singular = np.zeros(len(x), bool), []
    on_edge[p : p + coordinates.bounds.shape[1]] = maximum.on_edge[coordinates.aux]
    for factor, root in zip(effects.factors, coordinates.roots):
        sds, correlations = np.diag(factor.places), factor.places[np.tril(factor.places >= 0, -1)]
        on_edge[sds], on_edge[correlations] = x[sds] == 0, ~(np.abs(x[correlations]) < 1)
        if maximum.on_edge[root.places].any():
            singular.append(factor.name)
    covariance[on_edge] = covariance[:, on_edge] = np.nan
    modes = {factor.name: part[..., 0] for factor, part in zip(effects.factors, effects.split(evaluation.effects))}
    return MarginalFit(x, covariance, on_edge, singular, modes, loglike, exact)
