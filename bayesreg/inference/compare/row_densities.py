"""An observation's density given the rest of its group, with the group's effect on it integrated out.

An effect that few observations inform follows them closely, so no reweighting of its draws can stand for leaving one
out. Given the other parameters it is one number, which quadrature removes (Vehtari and others, 2016).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.model.regression import Regression
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.targets.grouped.factors import GroupingFactor

_STEP = 0.25
_GRID = _STEP * np.arange(-12, 13)
_NODES, _WEIGHTS = 2 * np.sinh(_GRID), 2 * _STEP * np.cosh(_GRID)
"""The trapezoid rule, with nodes half an SD apart in the middle and 20 SDs out at the ends."""
_MOST_PASSES = 40
_SMALL_LEVEL = 30
"""In observations. One of more seldom sways their effect, and quadrature costs in proportion to them."""


class _Grouping(NamedTuple):
    """A factor, with an entry for each fitted row."""

    factor: GroupingFactor
    codes: Ints
    matrix: Floats
    observations: Floats
    """How many the row's level has."""


class _Integral(NamedTuple):
    """With a row for each draw: the nodes that were used, and each one's share of the integral."""

    log_value: Floats
    nodes: Floats
    shares: Floats


class RowDensities:
    """The densities and replicates of a model's fitted rows, one row at a time. Each has a value for each draw."""

    def __init__(self, model: Regression) -> None:
        self.model, self.rows, design = model, model.design.rows(), model.design
        self._groupings: list[_Grouping] = []
        if model.random and model.likelihood.observations.all():  # A choice set has several predictors.
            for factor in model.random.factors:
                terms = [group for group in design.groups if group.name == factor.name]
                codes, matrix = terms[0].codes, np.hstack([term.matrix for term in terms])
                self._groupings.append(_Grouping(factor, codes, matrix, np.bincount(codes, design.freq)[codes]))

    def is_alone(self, row: int) -> bool:
        """Whether the row has an effect that no other observation informs."""
        return any(grouping.observations[row] == 1 for grouping in self._groupings)

    def smallest_levels(self, row: int) -> list[_Grouping]:
        """The factors whose effects are integrated out. Normal effects add up to a normal one, but frailties do not."""
        fewest = min([_SMALL_LEVEL, *(grouping.observations[row] for grouping in self._groupings)])
        chosen = [grouping for grouping in self._groupings if grouping.observations[row] == fewest]
        return chosen[:1] if chosen and chosen[0].factor.gamma else chosen

    def predictor(self, x: Floats, row: int) -> Floats:
        return self.model.predictive.linear_predictor(x, self.rows, slice(row, row + 1))

    def conditional(self, x: Floats, row: int) -> Floats:
        """The log density, given all the effects."""
        return self.model.pointwise(self.predictor(x, row), x, slice(row, row + 1))[:, 0]

    def integrated(self, x: Floats, row: int) -> Floats:
        """The log density, with the effect of the row's smallest levels integrated out, if it is in a small one."""
        if not self.smallest_levels(row):
            return self.conditional(x, row)
        effect = _Effect(self, x, row)
        joint = effect.integral(with_row=True).log_value
        return joint if self.is_alone(row) else joint - effect.integral(with_row=False).log_value

    def replicates(self, x: Floats, row: int, rng: np.random.Generator, integrated: bool) -> Floats:
        """New responses. If `integrated`, the effect is drawn afresh, given the other observations."""
        if integrated and self.smallest_levels(row):
            effect = _Effect(self, x, row)
            _, nodes, shares = effect.integral(with_row=False)
            chosen = np.argmax(shares.cumsum(axis=1) > rng.random((len(x), 1)), axis=1, keepdims=True)
            base, loading = effect.lines[row]
            eta = base + loading * np.take_along_axis(nodes, chosen, axis=1)
        else:
            eta = self.predictor(x, row)
        return self.model.predictive.simulate(eta, x, self.rows, slice(row, row + 1), rng)[:, 0]


class _Effect:
    """What a row's smallest levels add to its predictor, in its own prior SDs, called u.

    Under the prior, u is independent of the rest of those levels' effects, which stay as they were drawn.
    """

    def __init__(self, densities: RowDensities, x: Floats, row: int) -> None:
        self.model, self.row, groupings = densities.model, row, densities.smallest_levels(row)
        self.parameters, self.gamma = x[:, : len(self.model.parameters)], groupings[0].factor.gamma
        covariances: dict[int, Floats] = {}
        effect = np.zeros(len(x))
        for factor, codes, matrix, _ in groupings:
            root = factor.root(x)
            with_effects = np.matvec(root, matrix[row] @ root)
            effect += factor.of(x)[:, codes[row]] @ matrix[row]
            for other in np.flatnonzero(codes == codes[row]).tolist():
                covariances[other] = covariances.get(other, 0.0) + with_effects @ matrix[other]
        self.sd = np.sqrt(np.maximum(covariances[row], 1e-200))
        self.drawn = effect / self.sd
        self.lines: dict[int, tuple[Floats, Floats]] = {}
        """For each row of those levels, columns of its predictor at u = 0 and of its change with u."""
        for other, covariance in covariances.items():
            loading = (covariance / self.sd)[:, None]
            self.lines[other] = densities.predictor(x, other) - loading * self.drawn[:, None], loading
        self.spread = np.clip((self.lines[row][0][:, 0] + effect).std() / self.sd, 1e-12, 1.0)

    def integral(self, with_row: bool) -> _Integral:
        """Of the prior of u times the likelihood of the levels' observations, with or without one of the row's."""
        counts = {other: self.model.design.freq[other] for other in self.lines}
        if not with_row:
            counts[self.row] -= 1

        def log_integrand(u: Floats, draws: Ints) -> Floats:
            if self.gamma:
                total = _log_frailty_density(self.gamma * u, self.sd[draws, None])
            else:
                total = -(u**2 + math.log(2 * math.pi)) / 2
            for other, (base, loading) in self.lines.items():
                if counts[other]:
                    eta, repeats = base[draws] + loading[draws] * u, np.full(len(_NODES), other)
                    total += counts[other] * self.model.pointwise(eta, self.parameters[draws], repeats)
            return total

        with np.errstate(all="ignore"):
            return _integrate(log_integrand, self.drawn, self.spread)


def _log_frailty_density(u: Floats, sd: Floats) -> Floats:
    """Of u, where exp(sd * u) is gamma with mean 1 and this SD."""
    shape = np.minimum(sd**-2.0, 1e6)  # Beyond that the constant has reached its limit, and would lose digits.
    constant = (shape - 0.5) * np.log(shape) - shape - special.gammaln(shape)
    return np.asarray(constant - shape * (np.expm1(u / np.sqrt(shape)) - u / np.sqrt(shape)))


def _integrate(log_integrand: Callable[[Floats, Ints], Floats], centre: Floats, scale: Floats) -> _Integral:
    """One integral for each draw. Where the nodes miss the integrand, they move to its mean and SD and try again."""
    draws, shape = np.arange(len(centre)), (len(centre), len(_NODES))
    found = _Integral(np.empty(len(centre)), np.empty(shape), np.empty(shape))
    for _ in range(_MOST_PASSES):
        found.nodes[draws] = nodes = centre[:, None] + scale[:, None] * _NODES
        values = log_integrand(nodes, draws)
        values[np.isnan(values)] = -np.inf
        top = np.maximum(values.max(axis=1), -1e300)
        mass = np.exp(values - top[:, None]) * _WEIGHTS
        total = mass.sum(axis=1)
        found.log_value[draws] = top + np.log(total * scale)
        found.shares[draws] = shares = mass / total[:, None]
        mean = shares @ _NODES
        sd = np.sqrt(np.maximum(shares @ _NODES**2 - mean**2, 0.0))
        gap = _STEP * np.hypot(2, mean)
        missed = (sd < 0.7 * gap) | (np.abs(mean) + 6 * sd > _NODES[-1])
        if not missed.any():
            break
        draws, centre, scale = draws[missed], (centre + scale * mean)[missed], (scale * np.maximum(sd, gap / 2))[missed]
    return found
