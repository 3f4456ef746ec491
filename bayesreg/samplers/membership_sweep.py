"""The compiled steps of one Gibbs sweep over a mixture. `memberships` describes the method."""

from typing import NamedTuple

import numpy as np

from bayesreg.priors.density import constrain, log_prior
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper
from bayesreg.runtime.linalg import (
    add_gram,
    add_products,
    add_rows,
    affine,
    cholesky,
    copy,
    dot,
    fill,
    solve_lower,
    solve_upper,
)
from bayesreg.runtime.vecmath import exp
from bayesreg.targets.dense_kernels import DenseState
from bayesreg.targets.likelihood import SCORE, WEIGHT, LikelihoodFunction
from bayesreg.targets.mixture import ONE_COMPONENT, ROW_VALUE, ConjugatePriors

_ETA, _SCORES, _WEIGHTS = range(3)
"""The rows of `Work.rows`, which `allocate` borrows."""
_GRADIENT, _STEP, _SIZES = range(3)
"""The rows of `Work.vectors`."""


class Frame(NamedTuple):
    """What stays fixed. A component's coefficients are `from_basis @ c`, and its mean's rank that of `level @ c`."""

    basis: Floats
    offset: Floats
    to_basis: Floats
    from_basis: Floats
    level: Floats
    conjugate: ConjugatePriors
    dispersions: int
    exchangeable: bool
    to_z: Floats


class Work(NamedTuple):
    """The chain's state by component, and scratch. `c` and `terms` have a spare last entry, for a proposal."""

    c: Floats
    phi: Floats
    weight: Floats
    terms: Floats
    members: Floats
    x: Floats
    rows: Floats
    matrix: Floats
    vectors: Floats

    @classmethod
    def empty(cls, frame: Frame) -> Work:
        (k, p), m = frame.conjugate.mean.shape, len(frame.offset)
        return cls(
            c=np.empty((k + 1, p)), phi=np.ones(k), weight=np.empty(k), terms=np.empty((k + 1, ROW_VALUE + 1, m)),
            members=np.empty((k, m)), x=np.empty(len(frame.to_z)), rows=np.empty((_WEIGHTS + 1, m)),
            matrix=np.empty((p, p)), vectors=np.empty((_SIZES + 1, max(p, k))),
        )  # fmt: skip


@helper
def _refresh(state: DenseState, likelihood: LikelihoodFunction, frame: Frame, work: Work, j: int) -> None:
    copy(frame.offset, work.rows[_ETA])
    add_rows(frame.basis, work.c[j], work.rows[_ETA])
    likelihood(work.rows[_ETA], work.phi, state.data, 0, ONE_COMPONENT, work.terms[j], work.phi)


@helper
def load(state: DenseState, likelihood: LikelihoodFunction, frame: Frame, work: Work, z: Floats, theta: Floats) -> None:
    affine(state.center, state.root, z, theta)
    constrain(state.prior, theta, work.x)
    k, p, left = len(work.phi), len(frame.level), 1.0
    for j in range(k):
        for a in range(p):
            work.c[j, a] = dot(frame.to_basis[a], work.x[j * p :])
        if frame.dispersions:
            work.phi[j] = work.x[k * p + min(j, frame.dispersions - 1)]
        work.weight[j] = left * (work.x[k * p + frame.dispersions + j] if j < k - 1 else 1.0)
        left -= work.weight[j]
        _refresh(state, likelihood, frame, work, j)


@helper
def store(frame: Frame, work: Work) -> None:
    """Fill `work.x` with the parameters."""
    k, p, left = len(work.phi), len(frame.level), 0.0
    copy(work.phi[: frame.dispersions], work.x[k * p :])
    for j in range(k - 1, -1, -1):
        for a in range(p):
            work.x[j * p + a] = dot(frame.from_basis[a], work.c[j])
        left += work.weight[j]
        if j < k - 1:
            work.x[k * p + frame.dispersions + j] = min(max(work.weight[j] / left, 1e-300), 1.0 - 2.0**-50)


@helper
def _excess(state: DenseState, frame: Frame, work: Work) -> float:
    """The log prior over the conjugate one, up to terms in the weights."""
    conjugate = frame.conjugate
    if conjugate.exact:
        return 0.0
    store(frame, work)
    lower, upper = state.prior.bounds[0], state.prior.bounds[1]
    for j in range(len(work.x)):
        if not lower[j] < work.x[j] < upper[j]:
            return -np.inf
    value = log_prior(state.prior, work.x)
    for j in range(len(work.phi)):
        value += _distance(conjugate, j, work.c[j])
    for j in range(frame.dispersions):
        value += (conjugate.shape + 1.0) * np.log(work.phi[j]) + conjugate.scale / work.phi[j]
    return value


@helper
def _distance(conjugate: ConjugatePriors, j: int, c: Floats) -> float:
    """Minus the log density of component j's conjugate normal prior."""
    total = 0.0
    for a in range(len(c)):
        for b in range(len(c)):
            total += (c[a] - conjugate.mean[j, a]) * conjugate.precision[j, a, b] * (c[b] - conjugate.mean[j, b])
    return 0.5 * total


@helper
def allocate(count: Floats, work: Work, rng: np.random.Generator) -> None:
    """Draw how many of each row's observations belong to each component."""
    k, m = len(work.phi), len(count)
    top, left, rest = work.rows[_ETA], work.rows[_SCORES], work.rows[_WEIGHTS]
    fill(top, -np.inf)
    fill(rest, 0.0)
    for j in range(k):
        shift, precision = np.log(work.weight[j] / np.sqrt(work.phi[j])), 1.0 / work.phi[j]
        odds, values = work.members[j], work.terms[j, ROW_VALUE]
        for i in range(m):
            odds[i] = shift + precision * values[i]
            top[i] = odds[i] if odds[i] > top[i] else top[i]
    for j in range(k - 1, -1, -1):  # Each component's chance, given that the observation is in none before it.
        odds = work.members[j]
        for i in range(m):
            own = exp(odds[i] - top[i])
            rest[i] += own
            odds[i] = own / rest[i] if own > 0.0 else 0.0
    for i in range(m):
        left[i] = rng.random()
    for i in range(m):
        if count[i] == 1.0:
            unplaced, beyond = 1.0, 1.0
            for j in range(k - 1):
                beyond *= 1.0 - work.members[j, i]
                work.members[j, i] = unplaced if left[i] >= beyond else 0.0
                unplaced -= work.members[j, i]
        else:
            unplaced = count[i]
            for j in range(k - 1):
                work.members[j, i] = _binomial(unplaced, work.members[j, i], rng)
                unplaced -= work.members[j, i]
        work.members[k - 1, i] = unplaced


@helper
def _binomial(n: float, chance: float, rng: np.random.Generator) -> float:
    """How many of n uniforms are under `chance`. Their median, which is a beta variable, settles half at a time."""
    total = 0.0
    while n > 24.0 and 0.0 < chance < 1.0:
        rank = np.floor(n / 2.0)
        below = rng.standard_gamma(rank)
        median = below / (below + rng.standard_gamma(n + 1.0 - rank))
        if median < chance:
            total, n, chance = total + rank, n - rank, (chance - median) / (1.0 - median)
        else:
            n, chance = rank - 1.0, chance / median
    if not 0.0 < chance < 1.0:
        return total + n if chance >= 1.0 else total
    for _ in range(int(n)):
        total += rng.random() < chance
    return total


@helper
def _newton(frame: Frame, work: Work, j: int, at: int) -> float:
    """For component j with the coefficients in slot `at`, the log conditional density plus that of a proposal's mode.

    It leaves the information's Cholesky factor in `work.matrix`, the whitened gradient in `work.vectors[_GRADIENT]`.
    """
    members, terms, conjugate, p = work.members[j], work.terms[at], frame.conjugate, len(frame.level)
    scores, weights, gradient, precision = (
        work.rows[_SCORES],
        work.rows[_WEIGHTS],
        work.vectors[_GRADIENT, :p],
        1.0 / work.phi[j],
    )
    value = 0.0
    for i in range(len(members)):
        share = members[i] * precision
        scores[i] = share * terms[SCORE, i] if share > 0.0 else 0.0
        weights[i] = share * terms[WEIGHT, i] if share > 0.0 else 0.0
        value += share * terms[ROW_VALUE, i] if share > 0.0 else 0.0
    for a in range(p):
        copy(conjugate.precision[j, a], work.matrix[a])
        gradient[a] = dot(conjugate.precision[j, a], conjugate.mean[j]) - dot(conjugate.precision[j, a], work.c[at])
    add_products(frame.basis, scores, gradient)
    add_gram(frame.basis, weights, work.matrix)
    value += cholesky(work.matrix) - _distance(conjugate, j, work.c[at])
    solve_lower(work.matrix, gradient, 0)
    return value


@helper
def _swap(a: Floats, b: Floats) -> None:
    for i in range(len(a)):
        a[i], b[i] = b[i], a[i]


@helper
def move_coefficients(
    state: DenseState, likelihood: LikelihoodFunction, frame: Frame, work: Work, j: int, rng: np.random.Generator
) -> bool:
    k, p = len(work.phi), len(frame.level)
    gradient, step = work.vectors[_GRADIENT, :p], work.vectors[_STEP, :p]
    ratio = -_newton(frame, work, j, j) - _excess(state, frame, work)
    for a in range(p):
        noise = rng.standard_normal()
        step[a], ratio = gradient[a] + noise, ratio + 0.5 * noise * noise
    solve_upper(work.matrix, step)
    for a in range(p):
        work.c[k, a] = work.c[j, a] + step[a]
    if not frame.exchangeable:
        level = dot(frame.level, work.c[k])
        if j > 0 and level < dot(frame.level, work.c[j - 1]):
            return False
        if j < k - 1 and level > dot(frame.level, work.c[j + 1]):
            return False
    _refresh(state, likelihood, frame, work, k)
    if frame.dispersions:  # The conditional under the conjugate prior is normal, so this was a draw from it.
        ratio = -_excess(state, frame, work)
    else:
        ratio += _newton(frame, work, j, k)
        for a in range(p):
            back = gradient[a]
            for b in range(a, p):
                back += work.matrix[b, a] * step[b]
            ratio -= 0.5 * back * back
    _swap(work.c[j], work.c[k])
    ratio += _excess(state, frame, work)
    if not (ratio >= 0.0 or ratio > -rng.standard_exponential()):
        _swap(work.c[j], work.c[k])
        return False
    for row in range(ROW_VALUE + 1):
        copy(work.terms[k, row], work.terms[j, row])
    return True


@helper
def move_the_rest(state: DenseState, frame: Frame, work: Work, rng: np.random.Generator) -> None:
    """The weights, which are left unscaled, and the dispersions."""
    k, sizes, conjugate = len(work.phi), work.vectors[_SIZES], frame.conjugate
    for j in range(k):
        sizes[j] = work.members[j].sum()
        work.weight[j] = max(rng.standard_gamma(conjugate.concentration[j] + sizes[j]), 1e-100)
    for j in range(frame.dispersions):
        last, shape, scale = k if frame.dispersions == 1 else j + 1, conjugate.shape, conjugate.scale
        for sharing in range(j, last):
            shape += 0.5 * sizes[sharing]
            scale -= dot(work.members[sharing], work.terms[sharing, ROW_VALUE])
        old, before = work.phi[j], _excess(state, frame, work)
        fill(work.phi[j:last], scale / rng.standard_gamma(shape))
        ratio = _excess(state, frame, work) - before
        if not (work.phi[j] < 1e300 and (ratio >= 0.0 or ratio > -rng.standard_exponential())):
            fill(work.phi[j:last], old)


@helper
def sort(frame: Frame, work: Work) -> None:
    for last in range(1, len(work.phi)):
        for j in range(last, 0, -1):
            if dot(frame.level, work.c[j - 1]) > dot(frame.level, work.c[j]):
                _swap(work.c[j - 1], work.c[j])
                _swap(work.phi[j - 1 : j], work.phi[j:])
                _swap(work.weight[j - 1 : j], work.weight[j:])
                for row in range(ROW_VALUE + 1):
                    _swap(work.terms[j - 1, row], work.terms[j, row])
