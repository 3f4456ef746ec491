"""The compiled log posterior of a model with random effects.

z has three parts, and each is placed given those before it:

- the *hyperparameters* (a dispersion, SDs and partial correlations), each through a monotone spline;
- the *linear* parameters (coefficients, and any other auxiliaries), whitened;
- the effects, in *stages* of equal blocks (see `blocks`), from the coarsest factor to the finest.

If they are few, the linear parameters and the coarsest effects make up one block, the *joint* stage.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.priors.density import PriorTable, add_prior_gradient, constrain, log_prior, natural, unconstrain_gradient
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import helper, inline, kernel
from bayesreg.runtime.linalg import add_products, add_rows, affine, copy, dot, fill
from bayesreg.runtime.vecmath import LOG_ROOT_2PI, expm1, log_gamma_deficit
from bayesreg.targets.base import DENSITY
from bayesreg.targets.dense_kernels import LinearPredictor, predict, pull_back
from bayesreg.targets.grouped.blocks import BY_B, BY_C, BY_V, BY_Z, B, Blocks, C, V, Z, place, pull
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, VALUE, Data, LikelihoodFunction

KNOTS = np.linspace(-6.0, 6.0, 25)
_THETA, _X, _BY_X, _BASIS, _BY_BASIS, _SPLINED, _SLOPE, _BEND, HEAD_ROW_COUNT = range(9)
"""The rows of `GroupedState.head`."""
_START, _LEVELS, _WIDTH, _COLUMN, _RUNS, _GAMMA, _SD = range(7)
"""The columns of `PackedEffects.factors`: the first place in z, the levels, the effects per level, the first row in
`columns`, the number of runs, `GroupingFactor.gamma`, and the place of the first SD."""
START, COUNT, SIZE, _BAND, _INFORMATION, _PLACES = range(6)
"""The columns of `Stages.table`: the first place in z, the blocks, their size, L's band, and where the stage starts in
`information` and in `places`."""


class PackedEffects(NamedTuple):
    """How the effects enter the predictors. The first three arrays have a row for each factor."""

    factors: Ints
    codes: NDArray[np.uint32]
    runs: NDArray[np.uint32]
    """Where each run of rows with one level starts. A factor whose runs are short has none."""
    columns: Floats


class Stages(NamedTuple):
    """The quadratic approximation to the log likelihood. `table` has a row for each stage.

    A stage has c = pull + earlier @ dense + sparse @ earlier, where `dense` is for all that precedes the plain stages.
    """

    table: Ints
    joint: bool
    flat_prior: Floats
    information: Floats
    places: Ints
    pull: Floats
    dense: Floats
    row_start: NDArray[np.uint64]
    column: NDArray[np.uint32]
    value: Floats


class Transform(NamedTuple):
    """`order` has the parameter behind each hyperparameter and then each linear coordinate."""

    order: Ints
    coefficients: int
    auxiliaries: int
    splines: Floats
    hyper_center: Floats
    mix: Floats
    """The unconstrained hyperparameters are hyper_center + mix @ (their splines). `mix` has a determinant of 1."""
    center: Floats
    root: Floats
    """The unconstrained linear parameters are center + root @ v."""
    reference: Floats
    """The parameters at which the quadratic approximation was made."""
    dispersion: tuple[float, float]
    """A share and a power: 1 / s = 1 - share + share * (first hyperparameter / its reference) ** power."""
    directions: Floats
    stretches: Floats
    """Orthonormal directions in z that the stages make too short, and their factors less 1."""


class GroupedState(NamedTuple):
    transform: Transform
    stages: Stages
    effects: PackedEffects
    predictor: LinearPredictor
    to_basis: Floats
    prior: PriorTable
    data: Data
    constant: float
    eta: Floats
    out: Floats
    head: Floats
    vectors: Floats
    matrices: Floats
    roots: Floats
    """The last six are scratch. `head` is for the parameters before the effects, and the rest are for `Blocks`."""


@helper
def spline(points: Floats, z: float) -> tuple[float, float, float]:
    """A cubic B-spline with a control point at each of `KNOTS`, straight beyond them, and two derivatives."""
    step = KNOTS[1] - KNOTS[0]
    position = (z - KNOTS[0]) / step
    inside = min(position, len(points) - 2.0) if position > 1.0 else 1.0
    k = min(int(inside), len(points) - 3)
    t, a, b, c = inside - k, points[k] - points[k - 1], points[k + 1] - points[k], points[k + 2] - points[k + 1]
    slope = 0.5 * (a * (1.0 - t) ** 2 + c * t * t) + b * (0.5 + t - t * t)
    value = points[k] + (c * t**3 - a * (1.0 - t) ** 3 + b * (1.0 + t * (3.0 + t * (3.0 - 2.0 * t)))) / 6.0
    bend = (b - a) * (1.0 - t) + (c - b) * t if inside == position else 0.0
    return value + slope * (position - inside), slope / step, bend / (step * step)


@inline
def _blocks(state: GroupedState, t: int) -> Blocks:
    stages, row = state.stages, state.stages.table[t]
    count, size = row[COUNT], row[SIZE]
    part = slice(row[_INFORMATION], row[_INFORMATION] + count * size * size)
    flat = len(state.transform.center) if stages.joint and t == 0 else 0
    return Blocks(
        row[START], row[_BAND], flat, stages.flat_prior,
        stages.information[part].reshape(count, size, size), state.roots[part].reshape(count, size, size),
        stages.places[row[_PLACES] : row[_PLACES] + size * size].reshape(size, size), state.vectors, state.matrices,
    )  # fmt: skip


@inline
def _coupled(stages: Stages, t: int) -> tuple[int, int]:
    """The range in z of stage `t`, or an empty one if it has no sparse information with the stages before it."""
    start = stages.table[t, START]
    end = start + stages.table[t, COUNT] * stages.table[t, SIZE]
    return start, (end if stages.row_start[end] > stages.row_start[start] else start)


@helper
def _stretch(transform: Transform, z: Floats) -> None:
    for k in range(len(transform.stretches)):
        direction = transform.directions[k]
        along = transform.stretches[k] * dot(direction, z)
        for j in range(len(z)):
            z[j] += along * direction[j]


@helper
def _weight_factor(transform: Transform, x: Floats) -> tuple[float, float]:
    """s, and its derivative by the dispersion."""
    share, power = transform.dispersion
    if share == 0.0:
        return 1.0, 0.0
    j = transform.order[0]
    grown = share * (x[j] / transform.reference[j]) ** power
    s = 1.0 / (1.0 - share + grown)
    return s, -s * s * power * grown / x[j]


@helper
def _forward(state: GroupedState, z: Floats) -> tuple[float, float]:
    """Fill the parameters and the effects. Returns the log Jacobians of z to them and v, and of v to b."""
    transform, stages, vectors = state.transform, state.stages, state.vectors
    theta, x, b, c = state.head[_THETA], state.head[_X], vectors[B], vectors[C]
    hypers, head, first = len(transform.splines), len(x), len(transform.splines) + len(stages.dense)
    first_plain, jacobian, of_factors = 1 if stages.joint else 0, 0.0, 0.0
    copy(z, vectors[Z])
    _stretch(transform, vectors[Z])
    for k in range(hypers):
        state.head[_SPLINED, k], slope, bend = spline(transform.splines[k], z[k])
        state.head[_SLOPE, k], state.head[_BEND, k] = slope, bend / slope
        jacobian += np.log(slope)
    for k in range(hypers):
        j = transform.order[k]
        theta[j] = transform.hyper_center[k] + dot(transform.mix[k], state.head[_SPLINED])
        x[j] = natural(theta[j], state.prior.bounds[0, j], state.prior.bounds[1, j])[0]
    s = _weight_factor(transform, x)[0]
    copy(stages.pull, c)
    copy(z[:head], b)
    for t in range(len(stages.table) + 1):
        if t == first_plain:  # From here on, b holds how far the linear parameters are from their reference.
            for k in range(head - hypers):
                theta[transform.order[hypers + k]] = transform.center[k] + dot(transform.root[k], b[hypers:])
            jacobian += constrain(state.prior, theta, x)
            for k in range(hypers, head):
                j = transform.order[k]
                if j < transform.coefficients:
                    b[k] = x[j] - transform.reference[j]
                else:
                    b[k] = theta[j] - transform.center[k - hypers]
            add_rows(stages.dense, b[hypers:], c[first:])
        if t < len(stages.table):
            start, end = _coupled(stages, t)
            for i in range(start, end):
                total = 0.0
                for k in range(stages.row_start[i], stages.row_start[i + 1]):
                    total += stages.value[k] * b[stages.column[k]]
                c[i] += total
            of_roots, of_factor = place(_blocks(state, t), x, s)
            jacobian, of_factors = jacobian - of_roots, of_factors + of_factor
    return jacobian, of_factors


@helper
def _backward(state: GroupedState, gradient: Floats) -> None:
    """`_forward` backwards, from the gradients by the parameters, b and v."""
    transform, stages, vectors = state.transform, state.stages, state.vectors
    theta, x, by_x, by_b = state.head[_THETA], state.head[_X], state.head[_BY_X], vectors[BY_B]
    hypers, head, first = len(transform.splines), len(x), len(transform.splines) + len(stages.dense)
    s, s_slope = _weight_factor(transform, x)
    first_plain, by_s, by_theta = 1 if stages.joint else 0, 0.0, state.head[_BY_BASIS]
    for t in range(len(stages.table), -1, -1):
        if t < len(stages.table):
            by_s += pull(_blocks(state, t), x, s, by_x)
            start, end = _coupled(stages, t)
            for i in range(start, end):
                weight = vectors[BY_C, i]
                for k in range(stages.row_start[i], stages.row_start[i + 1]):
                    by_b[stages.column[k]] += stages.value[k] * weight
        if t == first_plain:
            add_products(stages.dense, vectors[BY_C, first:], by_b[hypers:])
            for k in range(hypers, head):
                j = transform.order[k]
                _, slope, _, bend = natural(theta[j], state.prior.bounds[0, j], state.prior.bounds[1, j])
                by_theta[k] = by_x[j] * slope + bend + by_b[k] * (slope if j < transform.coefficients else 1.0)
                by_b[k] = 0.0
            add_rows(transform.root, by_theta[hypers:], by_b[hypers:])
            copy(by_b[:head], vectors[BY_Z])
    by_x[transform.order[0]] += by_s * s_slope
    unconstrain_gradient(state.prior, theta, by_x, 1.0)
    copy(vectors[BY_Z], gradient)
    for k in range(hypers):
        gradient[k] = state.head[_BEND, k]
        for m in range(hypers):
            gradient[k] += by_x[transform.order[m]] * transform.mix[m, k] * state.head[_SLOPE, k]
    _stretch(transform, gradient)


@helper
def _effects_prior(state: GroupedState) -> float:
    """The log density of v. Its gradient is left in the state."""
    total, x = 0.0, state.head[_X]
    for row in state.effects.factors:
        part = slice(row[_START], row[_START] + row[_LEVELS] * row[_WIDTH])
        v, by_v = state.vectors[V, part], state.vectors[BY_V, part]
        if not row[_GAMMA]:
            for j in range(len(v)):
                by_v[j] = -v[j]
            total -= 0.5 * dot(v, v) + LOG_ROOT_2PI * len(v)
        else:  # The frailty exp(b) is gamma, with mean 1 and this SD.
            sd, excess = x[row[_SD]], 0.0
            for j in range(len(v)):
                b = row[_GAMMA] * sd * v[j]
                by_v[j] = -row[_GAMMA] * expm1(b) / sd
                excess += v[j] ** 2 * (0.5 + b / 6.0 + b * b / 24.0 if abs(b) < 1e-4 else (expm1(b) - b) / (b * b))
            deficit, slope = log_gamma_deficit(1.0 / sd**2)
            total += len(v) * (deficit + np.log(sd)) - excess
            state.head[_BY_X, row[_SD]] += (2.0 * excess + dot(v, by_v) + len(v) * (1.0 - 2.0 * slope / sd**2)) / sd
    return total


@helper
def _add_effects(effects: PackedEffects, b: Floats, eta: Floats) -> None:
    for f in range(len(effects.factors)):
        row, codes, runs = effects.factors[f], effects.codes[f], effects.runs[f]
        for k in range(row[_WIDTH]):
            column, own = effects.columns[row[_COLUMN] + k], b[row[_START] + k :]
            for r in range(row[_RUNS]):
                effect = own[codes[runs[r]]]
                for i in range(np.uint64(runs[r]), np.uint64(runs[r + 1])):
                    eta[i] += effect * column[i]
            if not row[_RUNS]:
                for i in range(len(eta)):
                    eta[i] += own[codes[i]] * column[i]


@helper
def _sum_scores(effects: PackedEffects, score: Floats, by_b: Floats) -> None:
    fill(by_b, 0.0)
    for f in range(len(effects.factors)):
        row, codes, runs = effects.factors[f], effects.codes[f], effects.runs[f]
        for k in range(row[_WIDTH]):
            column, own = effects.columns[row[_COLUMN] + k], by_b[row[_START] + k :]
            for r in range(row[_RUNS]):
                total = 0.0
                for i in range(np.uint64(runs[r]), np.uint64(runs[r + 1])):
                    total += score[i] * column[i]
                own[codes[runs[r]]] += total
            if not row[_RUNS]:
                for i in range(len(score)):
                    own[codes[i]] += score[i] * column[i]


@helper
def density(
    z: Floats, gradient: Floats, request: int, state: GroupedState, likelihood: LikelihoodFunction
) -> tuple[float, float]:
    x, by_x, basis, by_basis = state.head[_X], state.head[_BY_X], state.head[_BASIS], state.head[_BY_BASIS]
    aux = slice(state.transform.coefficients, state.transform.coefficients + state.transform.auxiliaries)
    fill(by_x, 0.0)
    value = _forward(state, z)[0]
    value += log_prior(state.prior, x) + _effects_prior(state)
    if not abs(value) < np.inf:
        return -np.inf, -np.inf
    fill(basis, 0.0)
    affine(basis, state.to_basis, x, basis)
    predict(state.predictor, x, basis, state.eta)
    _add_effects(state.effects, state.vectors[B], state.eta)
    order = VALUE if request == DENSITY else DERIVATIVES
    loglike = state.constant + likelihood(state.eta, x[aux], state.data, 0, order, state.out, by_x[aux])
    if not abs(loglike) < np.inf:
        return -np.inf, -np.inf
    if request != DENSITY:
        score = state.out[SCORE, : len(state.eta)]
        pull_back(state.predictor, score, by_basis, by_x)
        add_rows(state.to_basis, by_basis, by_x)
        add_prior_gradient(state.prior, x, by_x)
        _sum_scores(state.effects, score, state.vectors[BY_B])
        fill(state.vectors[BY_V, : len(x)], 0.0)
        _backward(state, gradient)
    return value + loglike, loglike


@kernel
def fill_parameters(state: GroupedState, z: Floats, x: Floats, jacobian: Floats) -> None:
    head = state.head.shape[1]
    for k in range(len(z)):
        to_v, to_b = _forward(state, z[k])
        jacobian[k] = to_v + to_b
        copy(state.head[_X], x[k])
        copy(state.vectors[B, head:], x[k, head:])
