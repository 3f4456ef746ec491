"""The observed second and third derivatives of a likelihood, by differences of its analytic scores.

A likelihood's own working weights are Fisher's, or approximate, and would give another integral than Laplace's.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bayesreg.model.random.marginal.effects import Effects
from bayesreg.model.random.marginal.elimination import Plan, Precision, inverse_roots
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT, CompiledLikelihood

STEP = 2.0**-7
"""Of a five-point difference, in the predictor's units. Its error, STEP**4 / 30, is near that of rounding."""
MOST_BEND = 1e-4
"""If the three-point and five-point differences disagree by more than this share, the step is too long."""


class Derivatives(NamedTuple):
    """Along one direction of the predictors: the first and second derivatives of the scores and auxiliary scores."""

    score: Floats
    score_second: Floats
    aux: Floats
    aux_second: Floats


class Point:
    """A likelihood at some predictors and auxiliaries."""

    def __init__(self, likelihood: CompiledLikelihood, unit: float, eta: Floats, aux: Floats) -> None:
        self.likelihood, self.unit, self.eta, self.aux = likelihood, unit, eta, aux
        self.value, out, self.aux_score = likelihood.evaluate(eta, aux, DERIVATIVES)
        self.score, self.working_weight = out[SCORE], out[WEIGHT]

    def _changes(self, move: Floats) -> Floats:
        """In the scores, and then the auxiliary scores."""
        value, out, aux_score = self.likelihood.evaluate(self.eta + move, self.aux, DERIVATIVES)
        changes = np.concatenate([out[SCORE] - self.score, aux_score - self.aux_score])
        return changes if value > -np.inf else changes + np.nan

    def along(self, direction: Floats) -> Derivatives:
        size, step = len(self.eta), STEP * self.unit / (np.abs(direction).max() or 1.0)
        rounding = 1e-10 * np.abs(self.score).sum()
        for _ in range(12):
            far_back, back, on, far_on = (self._changes(k * step * direction) for k in (-2, -1, 1, 2))
            near = on - back
            bend = (far_on - far_back - 2 * near) / 6
            if np.abs(bend[:size]).sum() <= MOST_BEND * np.abs(near[:size]).sum() + rounding:
                first, second = (near - bend) / (2 * step), (16 * (on + back) - far_on - far_back) / (12 * step**2)
                return Derivatives(first[:size], second[:size], first[size:], second[size:])
            step /= 4
        raise np.linalg.LinAlgError("The likelihood is not smooth here.")

    def independent(self, codes: Ints) -> bool:
        """Whether the predictors of rows with different codes never enter one term of the log likelihood.

        Any two codes differ in some binary digit, so it is enough to move the rows that have each digit.
        """
        if self.likelihood.separable:
            return True
        move = STEP * self.unit * np.cos(np.arange(len(codes)))
        for digit in range(int(codes.max()).bit_length()):
            moved = (codes >> digit) % 2 == 1
            changes = np.abs(self._changes(np.where(moved, move, 0.0))[: len(codes)])
            if not changes[~moved].max(initial=0) <= 1e-10 * changes.max():
                return False
        return True


class Slopes(NamedTuple):
    """The derivatives of half the log determinant of H, each with the others held fixed."""

    eta: Floats
    aux: Floats
    roots: list[Floats]


class Curvature(Protocol):
    """H, minus the second derivative by u of the log of the likelihood times the effects' density."""

    log_determinant: float

    def solve(self, values: Floats) -> Floats: ...

    def slopes(self) -> Slopes: ...


class RowCurvature(Precision):
    """For independent rows, whose second derivatives come all at once."""

    def __init__(self, plan: Plan, point: Point, roots: Sequence[Floats], prior: Floats) -> None:
        self.point, self.rows = point, point.along(np.ones(len(point.eta)))
        super().__init__(plan, plan.effects.cross_products(-self.rows.score), roots, prior)

    def slopes(self) -> Slopes:
        variances = np.maximum(self.plan.effects.variances(self.roots, self.covariance), 0.0)
        by_aux = self.point.along(np.sqrt(variances)).aux_second if len(self.point.aux) else np.zeros(0)
        return Slopes(-variances * self.rows.score_second / 2, -by_aux / 2, self.by_roots())


class BlockCurvature:
    """For rows that depend on each other, with the effects in independent blocks of `width`: a level each, or all.

    It takes a difference for each effect of a block.
    """

    def __init__(self, effects: Effects, width: int, point: Point, roots: Sequence[Floats], prior: Floats) -> None:
        self.effects, self.point, self.roots = effects, point, roots
        self.shape = effects.size // width, width, width
        self.identity = np.tile(np.eye(width), (self.shape[0], 1))
        columns = [-(effects.transposed @ point.along(effects.matrix @ unit).score) for unit in self.identity.T]
        self.root = effects.times(roots, self.identity).reshape(self.shape)
        self.products = np.array(columns).T.reshape(self.shape) @ self.root
        blocks = self.root.mT @ self.products + (prior[:, None] * self.identity).reshape(self.shape)
        self.inverse_root, self.log_determinant = inverse_roots(blocks)

    def solve(self, values: Floats) -> Floats:
        return (self.inverse_root @ (self.inverse_root.mT @ values.reshape(*self.shape[:2], 1))).ravel()

    def slopes(self) -> Slopes:
        effects, width = self.effects, self.shape[1]
        by_eta, by_aux = np.zeros(len(self.point.eta)), np.zeros(len(self.point.aux))
        for column in (self.root @ self.inverse_root).reshape(-1, width).T:
            derivatives = self.point.along(effects.matrix @ column)
            by_eta -= derivatives.score_second / 2
            by_aux -= derivatives.aux_second / 2
        left, right = (
            effects.split(m.reshape(-1, width)) for m in (self.products @ self.inverse_root, self.inverse_root)
        )
        return Slopes(by_eta, by_aux, [np.einsum("lic,lkc->ik", a, b) for a, b in zip(left, right)])
