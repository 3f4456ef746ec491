"""The normal approximation to the coefficients and effects, given the hyperparameters. It only shapes z."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesreg.priors.density import natural
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.dense_kernels import PRIOR_ONLY
from bayesreg.targets.grouped.factors import GroupingFactor
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT
from bayesreg.targets.modes import step_length

_STEP = 1e-4


def block_diagonal(blocks: Floats) -> sparse.csr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


def diagonal_blocks(matrix: sparse.csr_array, start: int, count: int, size: int) -> Floats:
    blocks = np.empty((count, size, size))
    for offset in range(size):
        band = matrix.diagonal(offset)
        for k in range(size - offset):
            blocks[:, k, k + offset] = blocks[:, k + offset, k] = band[start + k : start + count * size : size]
    return blocks


def nudged(theta: Floats, j: int, step: float) -> Floats:
    moved = theta.copy()
    moved[j] += step
    return moved


def clipped(matrix: Floats, least: float) -> tuple[Floats, Floats]:
    """The eigenvalues of a nearly symmetric matrix, raised to `least`, and its eigenvectors."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.maximum(values, least), vectors


class Natural(NamedTuple):
    """Parameters on their own scale, their slopes by their unconstrained forms, and the slopes' logs."""

    x: Floats
    slopes: Floats
    log_slopes: Floats


class Evaluation(NamedTuple):
    """A log likelihood, each predictor's score and working weight, and the gradient by unconstrained auxiliaries."""

    value: float
    scores: Floats
    weights: Floats
    by_aux: Floats


class LatentModel:
    """The model, as the search for the coordinates needs it.

    `dense` is the posterior without effects. `absorbed` gives the rows' levels that have a baseline of their own.
    """

    def __init__(
        self, dense: DenseTarget, factors: Sequence[GroupingFactor], linear: Ints, absorbed: Ints | None
    ) -> None:
        self.dense, self.factors, self.linear, self.absorbed = dense, factors, linear, absorbed
        self.p, self.head = dense.prior.coefficients, factors[0].start
        self.axes = dense.root[np.ix_(linear, linear)]
        """Steps in the unconstrained linear parameters that are all of a size to the likelihood."""
        self.indicator = sparse.hstack([factor.indicator() for factor in factors], format="csr")
        self.transposed = self.indicator.T.tocsr()
        rows = np.arange(dense.likelihood.size)
        self.baselines = None if absorbed is None else sparse.csr_array((np.ones(len(rows)), (absorbed, rows)))

    def parameters(self, theta: Floats) -> Natural:
        """Those of the model without effects, from their unconstrained values."""
        with np.errstate(all="ignore"):
            rows = [natural(value, *bounds)[:3] for value, bounds in zip(theta, self.dense.prior.bounds.T)]
        return Natural(*np.array(rows).reshape(-1, 3).T)

    def likelihood(self, theta: Floats, b: Floats) -> Evaluation:
        """A faint barrier keeps the approximation off any boundary, where the density may be high but has no mass."""
        (x, slopes, _), columns = self.parameters(theta), self.dense.columns
        eta = columns.offset + columns.matrix @ x[: self.p] + self.indicator @ b
        value, out, by_aux = self.dense.likelihood.evaluate(eta, x[self.p :], DERIVATIVES)
        barrier = min(len(b) / len(eta), 1.0) / 2
        for bound in self.dense.likelihood.domain:
            if np.isfinite(bound) and value > -np.inf:
                value += barrier * np.log(np.abs(eta - bound)).sum()
                out[SCORE] += barrier / (eta - bound)
                out[WEIGHT] += barrier / (eta - bound) ** 2
        return Evaluation(value, out[SCORE], out[WEIGHT], by_aux * slopes[self.p :])

    def effects_prior(self, hypers: Floats, b: Floats) -> tuple[float, Floats, list[Floats]]:
        """Its log density up to a constant, its gradient, and each factor's blocks of precision."""
        value, gradients, precisions = 0.0, [], []
        for factor in self.factors:
            inverse = linalg.solve_triangular(factor.root(hypers), np.eye(factor.width), lower=True)
            precision, own = inverse.T @ inverse, b[factor.start - self.head :][: factor.size].reshape(-1, factor.width)
            if factor.gamma:
                with np.errstate(over="ignore"):
                    gradient = -(factor.gamma * np.expm1(factor.gamma * own)) @ precision
                value += np.sum(factor.gamma * (gradient + own @ precision))
            else:
                gradient = -own @ precision
                value += np.sum(own * gradient / 2)
            gradients.append(gradient.ravel())
            precisions.append(np.tile(precision, (len(own), 1, 1)))
        return value, np.concatenate(gradients), precisions

    def log_density(self, theta: Floats, hypers: Floats, b: Floats) -> float:
        x, _, log_slopes = self.parameters(theta)
        prior = self.dense.prior.log_density(x[None])[0] + log_slopes.sum() + self.effects_prior(hypers, b)[0]
        return float(self.likelihood(theta, b).value + prior)


class Laplace:
    """The log posterior to second order about one point, in the linear parameters' `axes` and the effects.

    The likelihood has the gradient (`by_linear`, `by_b`), and minus its Hessian is [[gram, cross'], [cross, H]].
    """

    def __init__(self, latent: LatentModel, theta: Floats, hypers: Floats, b: Floats) -> None:
        self.latent, self.theta, self.hypers, self.b = latent, theta, hypers, b
        here = latent.likelihood(theta, b)
        self.weights = np.maximum(here.weights, 1e-300)
        p, axes, aux = latent.p, latent.axes, latent.linear[latent.p :]
        columns = latent.dense.columns.matrix @ (latent.parameters(theta).slopes[:p, None] * axes[:p])
        moved, of_aux = self.weigh(columns), np.zeros((len(aux), len(axes)))
        self.gram = columns.T @ moved
        if len(aux):  # Their second derivatives are differences, one auxiliary at a time.
            scores = np.empty((len(columns), len(aux)))
            for k, j in enumerate(aux):
                there = latent.likelihood(nudged(theta, j, 1e-6), b)
                scores[:, k] = (here.scores - there.scores) / 1e-6
                of_aux[k] = (here.by_aux - there.by_aux)[aux - p] / 1e-6 @ axes[p:]
            mixed = columns.T @ scores @ axes[p:]
            self.gram += mixed + mixed.T + axes[p:].T @ of_aux
            moved += scores @ axes[p:]
        self.cross = latent.transposed @ moved
        self.by_linear = here.scores @ columns + here.by_aux[aux - p] @ axes[p:]
        self.by_b = latent.transposed @ here.scores
        self.information = (latent.transposed * self.weights).tocsr() @ latent.indicator
        """H, but for what the baselines absorb."""
        _, self.by_b_prior, self.precisions = latent.effects_prior(hypers, b)
        self.precision = sparse.block_diag([block_diagonal(blocks) for blocks in self.precisions], format="csr")
        self.by_linear_prior, self.linear_precision = self._linear_prior()
        if latent.baselines is not None:
            self.absorbing = (latent.baselines * self.weights).tocsr() @ latent.indicator
            self.baseline_weights = latent.baselines @ self.weights

    def weigh(self, columns: Floats) -> Floats:
        """Minus the likelihood's Hessian in the predictors, times these."""
        weighted, baselines = self.weights[:, None] * columns, self.latent.baselines
        if baselines is not None:
            means = baselines @ weighted / np.maximum(baselines @ self.weights, 1e-300)[:, None]
            weighted -= self.weights[:, None] * means[self.latent.absorbed]
        return weighted

    def _linear_prior(self) -> tuple[Floats, Floats]:
        latent, count = self.latent, len(self.latent.linear)
        if not count:
            return np.zeros(0), np.zeros((0, 0))
        root = np.zeros((len(self.theta),) * 2)
        root[latent.linear, :count] = latent.axes
        steps = _STEP * np.eye(len(root))[:count]
        target = replace(latent.dense, center=self.theta, root=root)
        gradients = target.evaluate(np.vstack([0 * steps[0], steps]), PRIOR_ONLY)[2][:, :count]
        values, vectors = clipped((gradients[0] - gradients[1:]) / _STEP, 0.0)
        return gradients[0], vectors * values @ vectors.T

    def times(self, b: Floats) -> Floats:
        """H times each column."""
        product = self.information @ b
        if self.latent.baselines is not None:
            product -= self.absorbing.T @ (self.absorbing @ b / np.maximum(self.baseline_weights, 1e-300)[:, None])
        return np.asarray(product)

    def solve(self, right: Floats, first: int = 0) -> Floats:
        """The effects' covariance times each column, by conjugate gradients. Factors before `first` stay 0."""
        blocks = []
        for k, (factor, prior) in enumerate(zip(self.latent.factors, self.precisions)):
            own = diagonal_blocks(self.information, factor.start - self.latent.head, len(prior), factor.width)
            blocks.append(block_diagonal(np.linalg.inv(own + prior) if k >= first else np.zeros_like(own)))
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
        of_theta[self.latent.linear] = self.latent.axes @ step
        return of_theta, of_b, float(step @ by_linear + of_b @ by_b)


def _along(start: Laplace, of_theta: Floats, of_b: Floats, length: float) -> float:
    return start.latent.log_density(start.theta + length * of_theta, start.hypers, start.b + length * of_b)


def conditional_mode(latent: LatentModel, theta: Floats, hypers: Floats, b: Floats) -> Laplace:
    """The approximation near the mode of the linear parameters and effects, by Newton's method with step halving."""
    value = latent.log_density(theta, hypers, b)
    for _ in range(30):
        laplace = Laplace(latent, theta, hypers, b)
        of_theta, of_b, gain = laplace.newton()
        if not gain > 0.02:
            break
        at = functools.cache(functools.partial(_along, laplace, of_theta, of_b))
        length = step_length(at, value, gain)
        if not (reached := at(length)) > value + 1e-3:
            break
        theta, b, value = theta + length * of_theta, b + length * of_b, reached
    return laplace
