"""The unconstrained vector t that the search moves, in which a change of 1 is a large one whatever the data's units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesreg.model.random.marginal.integrals import Values
from bayesreg.priors.density import unconstrained
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Bools, Floats, Ints
from bayesreg.targets.columns import invert_upper, triangle
from bayesreg.targets.grouped.factors import GroupingFactor

START = 0.7
"""An SD's first value, in the predictor's units."""
SMALL_SD = 0.1
"""In the same units, one that may be on its way to 0."""
NEGLIGIBLE = 1e-7
"""The share of an SD's scale, or the distance of a correlation from 1, that is only rounding."""


class Root(NamedTuple):
    """A factor's root is `scale @ L`, where L is lower triangular, and sinh(t[places]) at `entries`."""

    scale: Floats
    entries: tuple[Ints, Ints]
    places: slice
    terms: list[Ints]
    """The sets of effects that are correlated."""

    def lower(self, t: Floats) -> Floats:
        lower = np.zeros(self.scale.shape)
        lower[self.entries] = np.sinh(t[self.places])
        return lower


class Coordinates:
    """The coefficients of an orthogonal basis, the auxiliaries' logs or logits, and then each factor's root.

    `to_beta` multiplies the first into the coefficients, and has no columns if those are profiled out.
    """

    def __init__(
        self, to_beta: Floats, auxiliaries: Sequence[Parameter], factors: Sequence[GroupingFactor], unit: float
    ):
        self.to_beta, self.factors = to_beta, factors
        self.bounds = np.array([[a.lower for a in auxiliaries], [a.upper for a in auxiliaries]], float)
        self.beta = slice(0, to_beta.shape[1])
        self.aux = slice(self.beta.stop, self.beta.stop + len(auxiliaries))
        self.roots: list[Root] = []
        self.size = self.aux.stop
        for factor in factors:
            self.roots.append(_root(factor, unit, self.size))
            self.size = self.roots[-1].places.stop
        self.diagonal = np.concatenate([r.places.start + np.flatnonzero(np.equal(*r.entries)) for r in self.roots])
        self.bounded = self.aux.start + np.flatnonzero(np.isfinite(self.bounds).any(axis=0))

    def start(self, x: Floats, sd: float = START) -> Floats:
        """From coefficients and auxiliaries, with independent effects."""
        t, p = np.zeros(self.size), len(self.to_beta)
        if self.beta.stop:
            t[self.beta] = linalg.solve_triangular(self.to_beta, x[:p])
        t[self.aux], t[self.diagonal] = unconstrained(x[p:], self.bounds), np.arcsinh(sd)
        return t

    def _auxiliaries(self, t: Floats) -> tuple[Floats, Floats]:
        """And their derivatives."""
        values, slopes = t[self.aux].copy(), np.ones(self.bounds.shape[1])
        for j, (lower, upper) in enumerate(self.bounds.T):
            if lower > -np.inf and upper < np.inf:
                share, rest = special.expit([values[j], -values[j]])
                values[j], slopes[j] = lower + (upper - lower) * share, (upper - lower) * share * rest
            elif lower > -np.inf or upper < np.inf:
                edge, side = (lower, 1) if lower > -np.inf else (upper, -1)
                slopes[j] = side * np.exp(values[j])
                values[j] = edge + slopes[j]
        return values, slopes

    def values(self, t: Floats) -> Values:
        roots = [root.scale @ root.lower(t) for root in self.roots]
        return Values(self.to_beta @ t[self.beta], self._auxiliaries(t)[0], roots)

    def gradient(self, t: Floats, by: Values) -> Floats:
        parts = [by.beta @ self.to_beta if self.beta.stop else np.zeros(0), by.aux * self._auxiliaries(t)[1]]
        for root, slope in zip(self.roots, by.roots):
            parts.append((root.scale.T @ slope)[root.entries] * np.cosh(t[root.places]))
        return np.concatenate(parts)

    def of_lower_rank(self, t: Floats, root: Root, term: Ints, rank: int) -> Floats | None:
        """With a term's covariance matrix cut to this rank, if that is a small change."""
        lower, block = root.lower(t), np.ix_(term, term)
        axes, sds, _ = np.linalg.svd(lower[block])
        if sds[rank] > SMALL_SD:
            return None
        lower[block] = 0.0
        lower[np.ix_(term, term[:rank])] = np.linalg.qr((axes * sds).T[:rank], mode="r").T
        t = t.copy()
        t[root.places] = np.arcsinh(lower[root.entries])
        return t

    def in_empty_columns(self, t: Floats) -> Bools:
        """The entries that a singular covariance matrix does without."""
        empty = np.zeros(self.size, bool)
        for root in self.roots:
            empty[root.places] = ~root.lower(t).any(axis=0)[root.entries[1]]
        return empty

    def printed(self, t: Floats, count: int) -> tuple[Floats, Floats]:
        """The `count` parameters and their derivatives by t. A correlation with an SD of 0 is NaN."""
        x, slopes, p = np.zeros(count), np.zeros((count, self.size)), len(self.to_beta)
        aux = slice(p, p + self.bounds.shape[1])
        x[:p], slopes[:p, self.beta] = self.to_beta @ t[self.beta], self.to_beta
        x[aux], by_aux = self._auxiliaries(t)
        slopes[aux, self.aux] = np.diag(by_aux)
        for factor, root in zip(self.factors, self.roots):
            matrix, places = root.scale @ root.lower(t), factor.places[root.entries]
            sd = np.linalg.norm(matrix, axis=1)
            sd[sd < NEGLIGIBLE * np.linalg.norm(root.scale, axis=1)] = np.nan
            unit_rows = matrix / sd[:, None]
            correlation = unit_rows @ unit_rows.T
            rounded = np.where(np.abs(correlation) > 1 - NEGLIGIBLE**2, np.sign(correlation), correlation)
            np.fill_diagonal(rounded, np.nan_to_num(sd))
            x[places] = rounded[root.entries]
            for place, (row, column) in enumerate(zip(*root.entries), root.places.start):
                change = root.scale[:, row] * np.cosh(t[place]) / sd
                by_log_sd = change * unit_rows[:, column]
                half = np.outer(change, unit_rows[:, column]) - by_log_sd[:, None] * correlation
                both = half + half.T
                np.fill_diagonal(both, by_log_sd * sd)
                slopes[places, place] = both[root.entries]
        return x, slopes


def _root(factor: GroupingFactor, unit: float, first: int) -> Root:
    """Its scale makes each term's columns orthonormal, so that their units and origins do not matter to the search."""
    scale, correlated = np.zeros((factor.width,) * 2), np.tril(factor.places >= 0)
    first_of_term = correlated.argmax(axis=1)
    terms = [np.flatnonzero(first_of_term == k) for k in np.unique(first_of_term)]
    for term in terms:
        scale[np.ix_(term, term)] = invert_upper(triangle(factor.matrix[:, term]) / np.sqrt(len(factor.matrix)))
    rows, columns = np.nonzero(correlated)
    return Root(unit * scale, (rows, columns), slice(first, first + len(rows)), terms)
