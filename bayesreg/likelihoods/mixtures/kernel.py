"""The likelihood of a finite mixture, and the order of its parameters."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesreg.likelihoods.glm.kernel import STATISTICS, statistics_from
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.jit import inline
from bayesreg.runtime.linalg import dot
from bayesreg.runtime.vecmath import exp, log, log1p, where
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data, compile_likelihood
from bayesreg.targets.mixture import ONE_COMPONENT, ROW_VALUE

_FREQ = STATISTICS
_COMPONENTS, _DISPERSIONS = range(2)
"""What the index counts."""
_AVERAGE_ROW = 0
"""Of the table: the weights that take a component's predictors to the mean by which it is ordered."""
_TERMS, _TOTALS = 2, 3
"""Rows of scratch."""


class Parts(NamedTuple):
    """Parameters by draw and component. `beta` has a last axis of coefficients."""

    beta: Floats
    phi: Floats
    weight: Floats

    def permuted(self, order: Ints) -> Parts:
        draw = np.arange(len(order))[:, None]
        return Parts(self.beta[draw, order], self.phi[draw, order], self.weight[draw, order])


class Layout(NamedTuple):
    """Parameters are `k` runs of `p` coefficients, then the dispersions (none, one or `k`), then `k - 1` sticks.

    A stick is the share that a component takes of the weight which those before it left.
    """

    k: int
    p: int
    dispersions: int

    @property
    def first_stick(self) -> int:
        return self.k * self.p + self.dispersions

    def split(self, x: Floats) -> Parts:
        k, p, ones = self.k, self.p, np.ones((len(x), 1))
        sticks = x[:, self.first_stick :]
        weight = np.hstack([sticks, ones]) * np.hstack([ones, np.cumprod(1 - sticks, axis=1)])
        phi = x[:, k * p : self.first_stick] if self.dispersions else ones
        return Parts(x[:, : k * p].reshape(len(x), k, p), np.broadcast_to(phi, weight.shape), weight)

    def join(self, parts: Parts) -> Floats:
        left = np.cumsum(parts.weight[:, ::-1], axis=1)[:, :0:-1]
        sticks = parts.weight[:, :-1] / np.maximum(left, 1e-300)
        return np.hstack([parts.beta.reshape(len(sticks), -1), parts.phi[:, : self.dispersions], sticks])


@inline
def _sum_in_one_pass(logs: Floats, k: int, top: Floats, sums: Floats) -> None:
    """For each row, the highest of the components' `logs`, and the sum of their exponentials over that one's."""
    m = len(top)
    for i in range(m):
        top[i], sums[i] = logs[i], 1.0
    for j in range(1, k):
        terms = logs[j * m :]
        for i in range(m):
            term, highest = terms[i], top[i]
            ratio = where(term == -np.inf, 0.0, exp(-abs(term - highest)))
            sums[i] = where(term > highest, sums[i] * ratio + 1.0, sums[i] + ratio)
            top[i] = where(term > highest, term, highest)


@inline
def _sum_keeping_terms(logs: Floats, k: int, top: Floats, sums: Floats) -> None:
    """The same, for one more exponential a row. It leaves in `logs` each term of the sum."""
    m = len(top)
    for i in range(m):
        top[i], sums[i] = -np.inf, 0.0
    for j in range(k):
        terms = logs[j * m :]
        for i in range(m):
            top[i] = where(terms[i] > top[i], terms[i], top[i])
    for j in range(k):
        terms = logs[j * m :]
        for i in range(m):
            terms[i] = exp(terms[i] - top[i])
            sums[i] += terms[i]


@functools.cache
def compiled(row: Callable[..., Any], normaliser: Callable[..., Any], link: Callable[..., Any]) -> Any:
    """`data.rows` has the four statistics and the count, and `data.index` has `k` and the number of dispersions.

    With a row in `data.table`, the likelihood is zero unless that row's product with each predictor is in order.
    """

    def mixture(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
        (a, b, c, d), count = statistics_from(data, 0), data.rows[_FREQ]
        k, dispersions, m = data.index[_COMPONENTS], data.index[_DISPERSIONS], len(count)
        if order == ONE_COMPONENT:
            values, scores, weights = out[ROW_VALUE], out[SCORE], out[WEIGHT]
            for i in range(m):
                values[i], scores[i], weights[i], _ = row(link(eta[i]), a[i], b[i], c[i], d[i], 1.0)
            return 0.0
        top, sums, log_left, total = out[_TOTALS], out[_TOTALS, m:], 0.0, 0.0
        for j in range(k - 1 if data.table.shape[1] else 0):
            if dot(data.table[_AVERAGE_ROW], eta[j * m :]) > dot(data.table[_AVERAGE_ROW], eta[(j + 1) * m :]):
                return -np.inf
        for j in range(k):
            phi, stick = (
                aux[min(j, dispersions - 1)] if dispersions else 1.0,
                aux[dispersions + j] if j < k - 1 else 1.0,
            )
            shift, own, terms = log_left + log(stick) + normaliser(0.0, 1.0, phi)[0], eta[j * m :], out[_TERMS, j * m :]
            log_left += log1p(-stick)
            for i in range(m):
                terms[i] = shift + row(link(own[i]), a[i], b[i], c[i], d[i], phi)[0]
        if order == VALUE:
            _sum_in_one_pass(out[_TERMS], k, top[:m], sums)
        else:
            _sum_keeping_terms(out[_TERMS], k, top[:m], sums)
        for i in range(m):
            total += count[i] * (top[i] + log(sums[i]))
        if order != VALUE:
            later = aux_score[0] = 0.0
            for j in range(k - 1, -1, -1):
                phi, own, terms = (
                    aux[min(j, dispersions - 1)] if dispersions else 1.0,
                    eta[j * m :],
                    out[_TERMS, j * m :],
                )
                scores, weights, members, by_phi = out[SCORE, j * m :], out[WEIGHT, j * m :], 0.0, 0.0
                for i in range(m):
                    _, score, weight, slope = row(link(own[i]), a[i], b[i], c[i], d[i], phi)
                    share = count[i] * terms[i] / sums[i]
                    scores[i], weights[i] = share * score, share * weight
                    members, by_phi = members + share, by_phi + share * slope
                by_phi += members * normaliser(0.0, 1.0, phi)[1]
                if dispersions:
                    aux_score[min(j, dispersions - 1)] = by_phi + (aux_score[0] if dispersions == 1 else 0.0)
                if j < k - 1:
                    aux_score[dispersions + j] = members / aux[dispersions + j] - later / (1.0 - aux[dispersions + j])
                later += members
        return total if abs(total) < np.inf else -np.inf

    return compile_likelihood(mixture)
