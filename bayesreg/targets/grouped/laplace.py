"""The normal approximation to the coefficients and effects, given the spreads. It only ever shapes coordinates."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayesreg.priors.density import natural
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.dense_kernels import PRIOR_ONLY
from bayesreg.targets.grouped.factors import Factor
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT
from bayesreg.targets.modes import step_length

_STEP = 1e-4


def block_diagonal(blocks: Any) -> Any:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


def diagonal_blocks(matrix: Any, start: int, count: int, size: int) -> Floats:
    blocks = np.empty((count, size, size))
    for offset in range(size):
        band = matrix.diagonal(offset)
        for k in range(size - offset):
            blocks[:, k, k + offset] = blocks[:, k + offset, k] = band[start + k : start + count * size : size]
    return blocks


def clipped(matrix: Floats, least: float) -> tuple[Floats, Floats]:
    """The eigenvalues of a nearly symmetric matrix, raised to `least`, and its eigenvectors."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.maximum(values, least), vectors


class Problem:
    """The model, as the search for the coordinates needs it.

    `dense` is the posterior without effects. `absorbed` gives the rows' levels that have a baseline of their own.
    """

    def __init__(self, dense: DenseTarget, factors: Sequence[Factor], linear: Ints, absorbed: Ints | None) -> None:
        self.dense, self.factors, self.linear, self.absorbed = dense, factors, linear, absorbed
        self.p, self.head = dense.prior.coefficients, factors[0].start
        self.axes = dense.root[np.ix_(linear, linear)]
        """Steps in the unconstrained linear parameters that are all of a size to the likelihood."""
        self.indicator = sparse.hstack([factor.indicator() for factor in factors], format="csr")
        self.transposed = self.indicator.T.tocsr()
        rows = np.arange(dense.likelihood.size)
        self.baselines = None if absorbed is None else sparse.csr_array((np.ones(len(rows)), (absorbed, rows)))

    def parameters(self, theta: Floats) -> Floats:
        """The natural values of unconstrained base parameters, their slopes, and the slopes' logs."""
        with np.errstate(all="ignore"):
            return (
                np.array([natural(t, *ends)[:3] for t, ends in zip(theta, self.dense.prior.bounds.T)]).reshape(-1, 3).T
            )

    def likelihood(self, theta: Floats, b: Floats) -> tuple[float, Floats, Floats]:
        """Its value, `out`, and its gradient by the unconstrained auxiliaries.

        A faint barrier keeps the approximation off any wall, where the posterior may be highest but has no mass.
        """
        (x, slopes, _), columns = self.parameters(theta), self.dense.columns
        eta = columns.offset + columns.matrix @ x[: self.p] + self.indicator @ b
        value, out, by_aux = self.dense.likelihood.evaluate(eta, x[self.p :], DERIVATIVES)
        barrier = min(len(b) / len(eta), 1.0) / 2
        for wall in filter(np.isfinite, self.dense.likelihood.walls if value > -np.inf else ()):
            value += barrier * np.log(np.abs(eta - wall)).sum()
            out[SCORE] += barrier / (eta - wall)
            out[WEIGHT] += barrier / (eta - wall) ** 2
        return value, out, by_aux * slopes[self.p :]

    def effects_prior(self, spreads: Floats, b: Floats) -> tuple[float, Floats, list[Floats]]:
        """Its log density up to a constant, its gradient, and each factor's blocks of precision."""
        value, gradients, precisions = 0.0, [], []
        for factor in self.factors:
            inverse = linalg.solve_triangular(factor.root(spreads), np.eye(factor.width), lower=True)
            precision, own = inverse.T @ inverse, b[factor.start - self.head :][: factor.size].reshape(-1, factor.width)
            with np.errstate(over="ignore"):
                gradient = -(factor.gamma * np.expm1(factor.gamma * own) if factor.gamma else own) @ precision
            value += np.sum(factor.gamma * (gradient + own @ precision) if factor.gamma else own * gradient / 2)
            gradients.append(gradient.ravel())
            precisions.append(np.tile(precision, (len(own), 1, 1)))
        return value, np.concatenate(gradients), precisions

    def log_density(self, theta: Floats, spreads: Floats, b: Floats) -> float:
        x, _, log_slopes = self.parameters(theta)
        prior = self.dense.prior.log_density(x[None])[0] + log_slopes.sum() + self.effects_prior(spreads, b)[0]
        return float(self.likelihood(theta, b)[0] + prior)


class Laplace:
    """The log posterior to second order about one point, in the linear parameters' `axes` and the effects.

    The likelihood has the gradient (`by_linear`, `by_b`), and minus its Hessian is [[gram, cross'], [cross, H]].
    """

    def __init__(self, problem: Problem, theta: Floats, spreads: Floats, b: Floats) -> None:
        self.problem, self.theta, self.spreads, self.b = problem, theta, spreads, b
        _, out, by_aux = problem.likelihood(theta, b)
        self.weights = np.maximum(out[WEIGHT], 1e-300)
        p, axes, aux = problem.p, problem.axes, problem.linear[problem.p :]
        columns = problem.dense.columns.matrix @ (problem.parameters(theta)[1][:p, None] * axes[:p])
        moved, of_aux = self.weigh(columns), np.zeros((len(aux), len(axes)))
        self.gram = columns.T @ moved
        if len(aux):  # Their second derivatives are differences, one auxiliary at a time.
            scores = np.empty((len(columns), len(aux)))
            for k, j in enumerate(aux):
                _, shifted, shifted_aux = problem.likelihood(theta + 1e-6 * (np.arange(len(theta)) == j), b)
                scores[:, k] = (out[SCORE] - shifted[SCORE]) / 1e-6
                of_aux[k] = (by_aux - shifted_aux)[aux - p] / 1e-6 @ axes[p:]
            mixed = columns.T @ scores @ axes[p:]
            self.gram += mixed + mixed.T + axes[p:].T @ of_aux
            moved += scores @ axes[p:]
        self.cross = problem.transposed @ moved
        self.by_linear = out[SCORE] @ columns + by_aux[aux - p] @ axes[p:]
        self.by_b = problem.transposed @ out[SCORE]
        self.information = (problem.transposed * self.weights).tocsr() @ problem.indicator
        """H, but for what the baselines absorb."""
        _, self.by_b_prior, self.precisions = problem.effects_prior(spreads, b)
        self.precision = sparse.block_diag([block_diagonal(blocks) for blocks in self.precisions], format="csr")
        self.by_linear_prior, self.linear_precision = self._linear_prior()
        if problem.baselines is not None:
            self.absorbing = (problem.baselines * self.weights).tocsr() @ problem.indicator
            self.baseline_weights = problem.baselines @ self.weights

    def weigh(self, columns: Floats) -> Floats:
        """Minus the likelihood's Hessian in the predictors, times these."""
        weighted, baselines = self.weights[:, None] * columns, self.problem.baselines
        if baselines is not None:
            means = baselines @ weighted / np.maximum(baselines @ self.weights, 1e-300)[:, None]
            weighted -= self.weights[:, None] * means[self.problem.absorbed]
        return weighted

    def _linear_prior(self) -> tuple[Floats, Floats]:
        problem, count = self.problem, len(self.problem.linear)
        if not count:
            return np.zeros(0), np.zeros((0, 0))
        root = np.zeros((len(self.theta),) * 2)
        root[problem.linear, :count] = problem.axes
        steps = _STEP * np.eye(len(root))[:count]
        target = replace(problem.dense, center=self.theta, root=root)
        gradients = target.evaluate(np.vstack([0 * steps[0], steps]), PRIOR_ONLY)[2][:, :count]
        values, vectors = clipped((gradients[0] - gradients[1:]) / _STEP, 0.0)
        return gradients[0], vectors * values @ vectors.T

    def times(self, b: Floats) -> Floats:
        """H times each column."""
        product = self.information @ b
        if self.problem.baselines is not None:
            product -= self.absorbing.T @ (self.absorbing @ b / np.maximum(self.baseline_weights, 1e-300)[:, None])
        return np.asarray(product)

    def solve(self, right: Floats, first: int = 0) -> Floats:
        """The effects' covariance times each column, by conjugate gradients. Factors before `first` stay 0."""
        blocks = []
        for k, (factor, prior) in enumerate(zip(self.problem.factors, self.precisions)):
            own = diagonal_blocks(self.information, factor.start - self.problem.head, len(prior), factor.width)
            blocks.append(block_diagonal(np.linalg.inv(own + prior) * (k >= first)))
        inverse = sparse.block_diag(blocks, format="csr")
        solution, residual = np.zeros_like(right), right.copy()
        direction = inverse @ residual
        size = start = np.einsum("ij,ij->j", residual, direction)
        for _ in range(300):
            if (size <= 1e-20 * start).all():
                break
            product = self.times(direction) + self.precision @ direction
            length = size / np.maximum(np.einsum("ij,ij->j", direction, product), 1e-300)
            solution += length * direction
            residual -= length * product
            scaled = inverse @ residual
            size, before = np.einsum("ij,ij->j", residual, scaled), size
            direction = scaled + size / np.maximum(before, 1e-300) * direction
        return solution

    def newton(self) -> tuple[Floats, Floats, float]:
        """The step in the unconstrained base parameters and in the effects, and twice the gain expected of it."""
        by_linear, by_b = self.by_linear + self.by_linear_prior, self.by_b + self.by_b_prior
        solved = self.solve(np.column_stack([self.cross, by_b]))
        values, vectors = clipped(self.gram + self.linear_precision - self.cross.T @ solved[:, :-1], 1e-12)
        self.root = vectors / np.sqrt(values)
        """Of the linear parameters' covariance, in `axes`."""
        step = self.root @ (self.root.T @ (by_linear - self.cross.T @ solved[:, -1]))
        of_b, of_theta = solved[:, -1] - solved[:, :-1] @ step, np.zeros(len(self.theta))
        of_theta[self.problem.linear] = self.problem.axes @ step
        return of_theta, of_b, float(step @ by_linear + of_b @ by_b)


def _along(start: Laplace, of_theta: Floats, of_b: Floats, length: float) -> float:
    return start.problem.log_density(start.theta + length * of_theta, start.spreads, start.b + length * of_b)


def conditional_mode(problem: Problem, theta: Floats, spreads: Floats, b: Floats) -> Laplace:
    """The approximation near the mode of the linear parameters and effects, by Newton's method with step halving."""
    value = problem.log_density(theta, spreads, b)
    for _ in range(30):
        laplace = Laplace(problem, theta, spreads, b)
        of_theta, of_b, gain = laplace.newton()
        if not gain > 0.02:
            break
        at = functools.cache(functools.partial(_along, laplace, of_theta, of_b))
        length = step_length(at, value, gain)
        if not (reached := at(length)) > value + 1e-3:
            break
        theta, b, value = theta + length * of_theta, b + length * of_b, reached
    return laplace
