"""The maximum of a marginal likelihood, by quasi-Newton steps between measurements of the information."""

from typing import NamedTuple

import numpy as np

from bayesreg.model.random.marginal.coordinates import Coordinates
from bayesreg.model.random.marginal.integrals import Evaluation, Integral, gains
from bayesreg.runtime.arrays import Bools, Floats

CONVERGED = 1e-10
"""The Newton decrement to aim for: the estimates are then within 1e-5 standard errors of the maximum."""
NO_LOSS = 1e-7
"""A change in the log likelihood that is too small to matter, and may be rounding."""
DIFFERENCE = 2e-4
"""The step of a difference of gradients, in standard errors."""
MOST_ERROR = 0.02
"""Of the information. Past it the gradient is too rough to show a maximum, or to give standard errors."""
FLAT = 1e-4
"""Information below this, in a coordinate whose unit is a large change, is none."""
VAGUE, UNDETERMINED = 10.0, 1e3
"""Variances of a coordinate. The first may come from a difference's error, and is checked. The second is too large."""
RADIUS = 2.0
"""The longest first step in any coordinate."""
ROUNDS, STEPS = 12, 25
"""The most measurements of the information, and the most steps after each."""


class Position(NamedTuple):
    t: Floats
    loglike: float
    gradient: Floats
    evaluation: Evaluation


class Information(NamedTuple):
    matrix: Floats
    error: float
    """How far the differences are from symmetric, as a share of the diagonal."""


class Maximum(NamedTuple):
    position: Position
    on_edge: Bools
    """The coordinates that are held at the end of their range."""
    covariance: Floats | None
    """Of t, with zeros for those on the edge. None if the likelihood is flat in some direction."""


class Search:
    def __init__(self, integral: Integral, coordinates: Coordinates, observations: float) -> None:
        self.integral, self.coordinates, self.observations = integral, coordinates, observations

    def at(self, t: Floats) -> Position | None:
        try:
            evaluation = self.integral(self.coordinates.values(t))
        except np.linalg.LinAlgError:
            return None
        gradient = self.coordinates.gradient(t, evaluation.gradient)
        finite = np.isfinite(evaluation.loglike) and np.isfinite(gradient).all()
        return Position(t, evaluation.loglike, gradient, evaluation) if finite else None

    def maximum(self, t: Floats) -> Maximum | None:
        """None if the search from t does not converge."""
        here, guess = self.at(t), self.observations * np.eye(len(t))
        for _ in range(ROUNDS):
            if here and self.integral.move_to_higher_modes(self.coordinates.values(here.t)):
                here = self.at(here.t)
            if here is None or (measured := self._information(here, guess)) is None:
                return None
            information, error = measured
            values, vectors = np.linalg.eigh(information)
            sizes = np.maximum(np.abs(values), 1e-9)
            guess = (vectors * sizes) @ vectors.T
            if (vectors.T @ here.gradient) ** 2 @ (1 / np.maximum(sizes, FLAT)) > NO_LOSS:
                reached, guess = self._climb(here, guess)
                if reached is here:  # No step gains although the slope is steep: the likelihood is not smooth here.
                    return None
                here = self._settled(reached)
            elif values[0] < -FLAT and (better := self._off_saddle(here, vectors[:, 0])):
                here = better
            elif error < MOST_ERROR:
                return self._described(here, information)
        return None

    def _information(self, here: Position, guess: Floats, difference: float = DIFFERENCE) -> Information | None:
        """Minus the Hessian, by differences along the axes of a guess at it."""
        values, vectors = np.linalg.eigh(guess)
        steps, changes = difference / np.sqrt(np.maximum(values, 100.0)), []
        for step in (vectors * steps).T:
            if (there := self.at(here.t + step)) is None:
                return None
            changes.append(here.gradient - there.gradient)
        rotated = np.array(changes) @ vectors / steps[:, None]
        # Of the two estimates of each entry, that from the longer step has less rounding error.
        share = steps[:, None] ** 2 / np.add.outer(steps**2, steps**2)
        scale = np.sqrt(np.maximum(np.abs(np.diag(rotated)), 1.0))
        error = np.abs((rotated - rotated.T) / np.outer(scale, scale)).max()
        return Information(vectors @ (share * rotated + (share * rotated).T) @ vectors.T, error)

    def _climb(self, here: Position, information: Floats) -> tuple[Position, Floats]:
        """BFGS. The limit on a step's length doubles for as long as steps of that length gain."""
        radius = RADIUS
        for _ in range(STEPS):
            step = np.linalg.lstsq(information, here.gradient)[0]
            if here.gradient @ step < CONVERGED:
                break
            longest = np.abs(step).max()
            if (there := self._line_search(here, step * min(1.0, radius / longest))) is None:
                break
            step, change = there.t - here.t, here.gradient - there.gradient
            radius = 2 * radius if np.abs(step).max() > 0.99 * radius else RADIUS
            expected = information @ step
            if step @ change < 0.1 * step @ expected:  # Powell's damping keeps the matrix positive definite.
                share = 0.9 * (step @ expected) / (step @ (expected - change))
                change = share * change + (1 - share) * expected
            information = information + np.outer(change, change) / (step @ change)
            information -= np.outer(expected, expected) / (step @ expected)
            here = there
        return here, information

    def _line_search(self, here: Position, step: Floats) -> Position | None:
        for _ in range(12):
            there = self.at(here.t + step)
            if there and gains(there.loglike - here.loglike, step, here.gradient, there.gradient):
                return there
            step = 0.3 * step
        return None

    def _settled(self, here: Position) -> Position:
        """Variances that tend to 0 are put there."""
        for root in self.coordinates.roots:
            for term in root.terms:
                for rank in reversed(range(len(term))):
                    t = self.coordinates.of_lower_rank(here.t, root, term, rank)
                    if t is not None and (there := self.at(t)) and there.loglike > here.loglike - NO_LOSS:
                        here = there
        return here

    def _off_saddle(self, here: Position, direction: Floats) -> Position | None:
        """The gradient by a root is 0 at a variance of 0, even if a larger variance is better."""
        for length in 0.25 ** np.arange(1, 10):
            there = self.at(here.t + length * direction)
            if there and there.loglike > here.loglike + NO_LOSS:
                return there
        return None

    def _described(self, here: Position, information: Floats) -> Maximum:
        coordinates, on_edge = self.coordinates, self.coordinates.in_empty_columns(here.t)
        on_edge[coordinates.bounded] = np.abs(np.diag(information)[coordinates.bounded]) < FLAT
        covariance = _inverse(information, ~on_edge)
        # An auxiliary may be vague and yet determined, as is a baseline hazard far from the covariates' means.
        others = np.delete(np.arange(len(here.t)), coordinates.bounded)
        variances = covariance[others, others]
        if not variances.max() < VAGUE:
            backward = self._information(here, information, -DIFFERENCE)
            if backward is None or not np.allclose(
                _inverse(backward.matrix, ~on_edge)[others, others], variances, rtol=0.1
            ):
                return Maximum(here, on_edge, None)
        return Maximum(here, on_edge, covariance if variances.max() < UNDETERMINED else None)


def _inverse(information: Floats, free: Bools) -> Floats:
    """Of the part for the free coordinates, with zeros elsewhere. NaN unless that part is positive definite."""
    values, vectors = np.linalg.eigh(information[np.ix_(free, free)])
    covariance = np.zeros(information.shape)
    covariance[np.ix_(free, free)] = (vectors / np.where(values > 0, values, np.nan)) @ vectors.T
    return covariance
