"""An observation's density, with the random effects that no other observation informs integrated out.

Such an effect follows its observation closely, so no reweighting of its draws can stand for leaving that out. Given the
other parameters it only adds noise to the predictor, which quadrature removes (Vehtari and others, 2016).
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from ..models.grouped.model import GroupedModel
from ..models.regression import Regression
from ..targets.grouped.factors import Factor
from .outcome import observations

_STEP = 0.25
_GRID = _STEP * np.arange(-12, 13)
_NODES, _WEIGHTS = 2 * np.sinh(_GRID), 2 * _STEP * np.cosh(_GRID)
"""The trapezoid rule, with nodes half an SD apart in the middle and 20 SDs out at the ends."""
_MOST_PASSES = 40


class RowDensities:
    """The densities and replicates of a model's fitted rows, one row at a time."""

    def __init__(self, model: Regression) -> None:
        self.model, self.rows, design = model, model.design.rows(), model.design
        self._factors: list[tuple[Factor, Ints, Floats, Floats]] = []
        """With each factor: every row's level, its columns, and how many observations its level has."""
        if isinstance(model, GroupedModel) and observations(model).all():  # A choice set has several predictors.
            for factor in model.factors:
                terms = [group for group in design.groups if group.name == factor.name]
                codes, matrix = terms[0].codes, np.hstack([term.matrix for term in terms])
                self._factors.append((factor, codes, matrix, np.bincount(codes, design.freq)[codes]))

    def own_effects(self, row: int) -> list[tuple[Factor, int, Floats]]:
        """The factors in which the row is alone, with its level and columns. Normal effects add up to a normal one, but
        gamma frailties do not, so only one of those is taken."""
        own = [(factor, codes[row], matrix[row]) for factor, codes, matrix, count in self._factors if count[row] == 1]
        return own[:1] if own and own[0][0].gamma else own

    def predictor(self, x: Floats, row: int) -> Floats:
        return self.model.linear_predictor(x, self.rows, slice(row, row + 1))

    def conditional(self, x: Floats, row: int) -> Floats:
        """The log density in each draw, given all its effects."""
        return self.model.pointwise(self.predictor(x, row), x, slice(row, row + 1))[:, 0]

    def integrated(self, x: Floats, row: int) -> Floats:
        """The log density in each draw, given all but the row's own effects."""
        if not (own := self.own_effects(row)):
            return self.conditional(x, row)
        eta = self.predictor(x, row)[:, 0]
        effect = sum(factor.of(x)[:, level] @ columns for factor, level, columns in own)
        variance = sum(((columns @ factor.root(x)) ** 2).sum(axis=1) for factor, _, columns in own)
        sd, gamma = np.sqrt(np.maximum(variance, 1e-200)), own[0][0].gamma
        others, parameters = eta - effect, x[:, : len(self.model.parameters)]
        repeats = np.full(len(_NODES), row)

        def log_integrand(u: Floats, draws: Ints) -> Floats:
            spread = sd[draws, None]
            loglike = self.model.pointwise(others[draws, None] + spread * u, parameters[draws], repeats)  # type: ignore[arg-type]
            return loglike + (_log_frailty_density(gamma * u, spread) if gamma else -(u**2 + math.log(2 * math.pi)) / 2)

        with np.errstate(all="ignore"):
            return _log_integral(log_integrand, effect / sd, np.clip(eta.std() / sd, 1e-12, 1.0))

    def replicates(self, x: Floats, row: int, rng: np.random.Generator) -> Floats:
        """A new response in each draw, with the row's own effects drawn afresh."""
        eta = self.predictor(x, row)
        for factor, level, columns in self.own_effects(row):
            eta[:, 0] += (factor.draw(factor.root(x), rng) - factor.of(x)[:, level]) @ columns
        return self.model.simulate(eta, x, self.rows, slice(row, row + 1), rng)[:, 0]


def _log_frailty_density(u: Floats, sd: Floats) -> Floats:
    """Of u, where exp(sd * u) is gamma with mean 1 and this SD."""
    shape = np.minimum(sd**-2.0, 1e6)  # Beyond that the constant has reached its limit, and would lose digits.
    constant = (shape - 0.5) * np.log(shape) - shape - special.gammaln(shape)
    return np.asarray(constant - shape * (np.expm1(u / np.sqrt(shape)) - u / np.sqrt(shape)))


def _log_integral(log_integrand: Callable[[Floats, Ints], Floats], centre: Floats, scale: Floats) -> Floats:
    """One integral for each draw. Where the nodes miss the integrand, they move to its mean and SD and try again."""
    found, draws = np.empty(len(centre)), np.arange(len(centre))
    for _ in range(_MOST_PASSES):
        values = log_integrand(centre[:, None] + scale[:, None] * _NODES, draws)
        values[np.isnan(values)] = -np.inf
        top = np.maximum(values.max(axis=1), -1e300)
        mass = np.exp(values - top[:, None]) * _WEIGHTS
        total = mass.sum(axis=1)
        found[draws] = top + np.log(total * scale)
        mean = mass @ _NODES / total
        sd = np.sqrt(np.maximum(mass @ _NODES**2 / total - mean**2, 0.0))
        gap = _STEP * np.hypot(2, mean)
        missed = (sd < 0.7 * gap) | (np.abs(mean) + 6 * sd > _NODES[-1])
        if not missed.any():
            break
        draws, centre, scale = draws[missed], (centre + scale * mean)[missed], (scale * np.maximum(sd, gap / 2))[missed]
    return found
