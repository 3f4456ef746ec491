"""The compiled log posterior of a model without random effects."""

import functools
from typing import NamedTuple

import numpy as np

from bayesreg.priors.density import PriorTable, add_prior_gradient, constrain, log_prior, unconstrain_gradient
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper, kernel
from bayesreg.runtime.linalg import add_gram, add_products, add_rows, affine, cholesky, copy, dot, fill, solve_lower
from bayesreg.targets.base import DENSITY, GRADIENT, DensityFunction
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, VALUE, WEIGHT, Data, LikelihoodFunction

GIVEN_ETA, PRIOR_ONLY = 2, 3
"""Further requests. With `GIVEN_ETA` the caller has filled `state.eta`. It gets the scores and weights in `state.out`,
and a gradient that lacks only their part."""
_THETA, _X, _BY_X, _C, _BY_C, _ONES, _UNUSED, VECTOR_COUNT = range(8)
"""The rows of `DenseState.vectors`: the parameters, unconstrained and natural, the predictor's coefficients, the
gradients by them, and the auxiliaries of Jeffreys' prior and their scores."""
_FACTOR, _INVERSE_FACTOR, JEFFREYS_MATRIX_COUNT = range(3)
_JEFFREYS_SCORE, _MOVED_ETA, _PER_ROW, JEFFREYS_ROW_COUNT = range(4)
"""The entries of `DenseState.jeffreys_matrices` and `jeffreys_rows`, which are empty under any other prior."""


class LinearPredictor(NamedTuple):
    """eta = offset + c[:k] @ basis + (direct columns) @ c[k:]. See `Columns`."""

    offset: Floats
    basis: Floats
    direct: Ints
    row_start: Ints
    place: Ints
    value: Floats


class DenseState(NamedTuple):
    center: Floats
    root: Floats
    """The unconstrained parameters are center + root @ z."""
    basis_center: Floats
    basis_root: Floats
    """The basis has the coefficients basis_center + basis_root @ z."""
    predictor: LinearPredictor
    prior: PriorTable
    data: Data
    coefficients: int
    constant: float
    plain: bool
    """Whether the likelihood of `eta` is all there is: a flat prior, and no auxiliaries or direct columns."""
    jacobian: float
    barrier: float
    unit: float
    domain: tuple[float, float]
    """The likelihood is zero unless every predictor is between these."""
    eta: Floats
    out: Floats
    vectors: Floats
    jeffreys_matrices: Floats
    jeffreys_rows: Floats
    """The last five are scratch."""


@helper
def add_direct(predictor: LinearPredictor, c: Floats, first: int, eta: Floats) -> None:
    if len(predictor.direct):
        start = predictor.row_start[first:]
        for i in range(len(eta)):
            total = 0.0
            for k in range(np.uint64(start[i]), np.uint64(start[i + 1])):
                total += predictor.value[k] * c[np.uint64(predictor.place[k])]
            eta[i] += total


@helper
def predict(predictor: LinearPredictor, x: Floats, c: Floats, eta: Floats) -> None:
    """Fill `eta`, given the basis's coefficients at the start of `c` and the parameters `x`."""
    for j in range(len(predictor.direct)):
        c[len(predictor.basis) + j] = x[predictor.direct[j]]
    copy(predictor.offset, eta)
    add_rows(predictor.basis, c, eta)
    add_direct(predictor, c, 0, eta)


@helper
def pull_back(predictor: LinearPredictor, score: Floats, by_c: Floats, by_x: Floats) -> None:
    """From the scores, fill the gradient by the basis's coefficients, and add the direct columns' to `by_x`."""
    fill(by_c, 0.0)
    add_products(predictor.basis, score, by_c)
    if len(predictor.direct):
        for i in range(len(predictor.offset)):
            for k in range(np.uint64(predictor.row_start[i]), np.uint64(predictor.row_start[i + 1])):
                by_c[np.uint64(predictor.place[k])] += predictor.value[k] * score[i]
        for j in range(len(predictor.direct)):
            by_x[predictor.direct[j]] += by_c[len(predictor.basis) + j]


@helper
def information(predictor: LinearPredictor, weights: Floats, out: Floats) -> None:
    """Fill the lower triangle of X'WX, for the basis and then the direct columns."""
    for j in range(len(out)):
        fill(out[j], 0.0)
    add_gram(predictor.basis, weights, out)
    for i in range(len(predictor.row_start) - 1):
        for k in range(predictor.row_start[i], predictor.row_start[i + 1]):
            row, scaled = out[predictor.place[k]], weights[i] * predictor.value[k]
            for j in range(len(predictor.basis)):
                row[j] += scaled * predictor.basis[j, i]
            for m in range(predictor.row_start[i], k + 1):
                row[predictor.place[m]] += scaled * predictor.value[m]


@helper
def _leverages(state: DenseState, out: Floats) -> None:
    """x' inverse(X'WX) x for each row, from its Cholesky factor, which is overwritten."""
    predictor, columns = state.predictor, state.jeffreys_matrices[_INVERSE_FACTOR]
    factor = inverse = state.jeffreys_matrices[_FACTOR]
    for j in range(len(factor)):
        fill(columns[j], 0.0)
        columns[j, j] = 1.0
        solve_lower(factor, columns[j], j)
    for j in range(len(factor)):
        for k in range(j + 1):
            inverse[j, k] = (1.0 if j == k else 2.0) * dot(columns[j, j:], columns[k, j:])
    fill(out, 0.0)
    partial = state.jeffreys_rows[_PER_ROW]
    for j in range(len(predictor.basis)):
        fill(partial, 0.0)
        add_rows(predictor.basis[: j + 1], inverse[j], partial)
        row = predictor.basis[j]
        for i in range(len(out)):
            out[i] += row[i] * partial[i]
    for i in range(len(predictor.row_start) - 1):
        for k in range(predictor.row_start[i], predictor.row_start[i + 1]):
            row, total = inverse[predictor.place[k]], 0.0
            for j in range(len(predictor.basis)):
                total += row[j] * predictor.basis[j, i]
            for m in range(predictor.row_start[i], k + 1):
                total += row[predictor.place[m]] * predictor.value[m]
            out[i] += total * predictor.value[k]


@helper
def _jeffreys(state: DenseState, likelihood: LikelihoodFunction, want_score: bool) -> float:
    """Half the log determinant of the information, with its auxiliaries at 1. Its score is left in the state.

    The weights' slopes are central differences. They only steer proposals, so the draws stay exact.
    """
    ones, unused = state.vectors[_ONES, state.coefficients :], state.vectors[_UNUSED, state.coefficients :]
    eta, weights = state.eta, state.out[WEIGHT]
    score, moved = state.jeffreys_rows[_JEFFREYS_SCORE], state.jeffreys_rows[_MOVED_ETA]
    fill(ones, 1.0)
    likelihood(eta, ones, state.data, 0, DERIVATIVES, state.out, unused)
    information(state.predictor, weights, state.jeffreys_matrices[_FACTOR])
    value = cholesky(state.jeffreys_matrices[_FACTOR])
    if want_score:
        _leverages(state, score)
        least, most = state.domain
        has_boundary, slope = least > -np.inf or most < np.inf, state.jeffreys_rows[_PER_ROW]
        fill(slope, 0.0)
        for step in (1e-4, -1e-4):
            for i in range(len(eta)):
                moved[i] = eta[i] + step * (min(eta[i] - least, most - eta[i]) if has_boundary else 1.0)
            likelihood(moved, ones, state.data, 0, DERIVATIVES, state.out, unused)
            for i in range(len(eta)):
                slope[i] += 0.5 * weights[i] / (moved[i] - eta[i])
        for i in range(len(eta)):
            score[i] *= 0.5 * slope[i]
    return value


@helper
def _barrier(state: DenseState) -> float:
    """A log barrier that keeps a search off the boundary. It adds its part to the scores.

    It is highest one unit from the boundary and falls beyond, or it would push a search out along a level likelihood.
    """
    total = 0.0
    for bound in state.domain:
        if abs(bound) < np.inf:
            for i in range(len(state.eta)):
                gap = state.eta[i] - bound
                widened = abs(gap) + state.unit
                total += np.log(abs(gap) / widened / widened)
                state.out[SCORE, i] += state.barrier * (1.0 - 2.0 * abs(gap) / widened) / gap
    return state.barrier * total


@helper
def _nothing(state: DenseState, likelihood: LikelihoodFunction, want_score: bool) -> float:
    return 0.0


@functools.cache
def density_function(jeffreys: bool) -> DensityFunction[DenseState]:
    """The target's function. Jeffreys' prior is slow to compile, so it is left out unless it is wanted."""
    extra = _jeffreys if jeffreys else _nothing

    def density(
        z: Floats, gradient: Floats, request: int, state: DenseState, likelihood: LikelihoodFunction
    ) -> tuple[float, float]:
        theta, x, by_x = state.vectors[_THETA], state.vectors[_X], state.vectors[_BY_X]
        c, by_c, p = state.vectors[_C], state.vectors[_BY_C], state.coefficients
        value = loglike = 0.0
        fill(by_x, 0.0)
        if not state.plain:
            affine(state.center, state.root, z, theta)
            value = state.jacobian * constrain(state.prior, theta, x) + log_prior(state.prior, x)
        if request <= GRADIENT:
            affine(state.basis_center, state.basis_root, z, c)
            predict(state.predictor, x, c, state.eta)
        if request != PRIOR_ONLY:
            value += extra(state, likelihood, request != DENSITY)
            order = VALUE if request == DENSITY else DERIVATIVES
            loglike = state.constant + likelihood(state.eta, x[p:], state.data, 0, order, state.out, by_x[p:])
            value += loglike + (_barrier(state) if state.barrier > 0.0 else 0.0)
        if not abs(value) < np.inf:
            return -np.inf, -np.inf
        if request == DENSITY:
            return value, loglike
        fill(gradient, 0.0)
        if request != PRIOR_ONLY and len(state.jeffreys_rows):
            for i in range(len(state.eta)):
                state.out[SCORE, i] += state.jeffreys_rows[_JEFFREYS_SCORE, i]
        if request == GRADIENT:
            pull_back(state.predictor, state.out[SCORE], by_c, by_x)
            add_rows(state.basis_root, by_c, gradient)
        if not state.plain:
            add_prior_gradient(state.prior, x, by_x)
            unconstrain_gradient(state.prior, theta, by_x, state.jacobian)
            add_rows(state.root, by_x, gradient)
        return value, loglike

    return density


@kernel
def fill_information(predictor: LinearPredictor, weights: Floats, out: Floats) -> None:
    information(predictor, weights, out)


@kernel
def add_likelihoods(
    likelihood: LikelihoodFunction,
    data: Data,
    predictor: LinearPredictor,
    c: Floats,
    aux: Floats,
    tile: Floats,
    out: Floats,
    total: Floats,
) -> None:
    """Add the log likelihood of each row of `c` and `aux` to `total`.

    The predictors come as matrix products, a `tile` of draws by rows at a time, which stays in cache.
    """
    size, width = len(predictor.offset), len(predictor.basis)
    of_basis, aux_score = np.empty((len(c), width + 1)), np.empty(aux.shape[1])
    for draw in range(len(c)):
        copy(c[draw, :width], of_basis[draw])
        of_basis[draw, width] = 1.0
    for first in range(0, max(size, 1), max(tile.shape[1], 1)):
        count = min(tile.shape[1], size - first)
        rows = np.empty((width + 1, count))
        for j in range(width):
            copy(predictor.basis[j, first : first + count], rows[j])
        copy(predictor.offset[first : first + count], rows[width])
        for start in range(0, len(c), len(tile)):
            draws = min(len(tile), len(c) - start)
            etas = tile.reshape(-1)[: draws * count].reshape(draws, count)
            np.dot(of_basis[start : start + draws], rows, etas)
            for k in range(start, start + draws):
                add_direct(predictor, c[k], first, etas[k - start])
                total[k] += likelihood(etas[k - start], aux[k], data, first, VALUE, out, aux_score)
