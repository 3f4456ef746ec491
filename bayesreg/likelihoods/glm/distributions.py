"""The one table of response distributions: statistics, constants, links, and what is known of their posteriors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesreg.likelihoods.glm import kernel as rows
from bayesreg.model.likelihood import Outcome
from bayesreg.runtime.arrays import Floats, Ints, Part
from bayesreg.runtime.vecmath import LOG_ROOT_2PI

INF = math.inf


class Observed(NamedTuple):
    """Responses with their trials (else ones) and weights."""

    y: Floats
    trials: Floats
    weight: Floats

    def take(self, index: Part) -> Observed:
        return Observed(self.y[index], self.trials[index], self.weight[index])


class Pool(NamedTuple):
    """Observations that share a row of the likelihood: each one's row and frequency, and each row's first."""

    row: Ints
    freq: Floats
    first: Ints

    @classmethod
    def of_singles(cls, count: int) -> Pool:
        """Each observation in a row of its own."""
        each = np.arange(count)
        return cls(each, np.ones(count), each)

    def total(self, values: Any = 1.0) -> Floats:
        return np.bincount(self.row, self.freq * values, len(self.first)).astype(float, copy=False)

    def mean(self, y: Floats, weight: Any) -> tuple[Floats, Floats]:
        """The weighted mean, exact where a row's values are all equal, and the total weight."""
        total = self.total(weight)
        return y[self.first] + self.total(weight * (y - y[self.first][self.row])) / total, total


def _normal(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    mean, weight = pool.mean(o.y, o.weight)
    return mean, weight, pool.total(o.weight * (o.y - mean[pool.row]) ** 2), mean


def _gamma(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    mean, weight = pool.mean(o.y, o.weight)
    return mean, weight, pool.total(o.weight * np.log(mean[pool.row] / o.y)), np.log(mean)


def _inverse_gaussian(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    mean, weight = pool.mean(o.y, o.weight)
    return mean, weight, pool.total(o.weight * (o.y / mean[pool.row] - 1) ** 2 / o.y), mean


def _poisson(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    mean, weight = pool.mean(o.y, o.weight)
    return mean, weight, mean, mean


def _negative_binomial(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    mean, count = pool.mean(o.y, 1.0)
    return mean, count, o.weight[pool.first], 1 / o.weight[pool.first]


def _binomial(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    events, others = pool.total(o.weight * o.y), pool.total(o.weight * (o.trials - o.y))
    return events, others, events, events


def _beta_binomial(o: Observed, pool: Pool) -> tuple[Floats, ...]:
    return o.y[pool.first], (o.trials - o.y)[pool.first], o.weight[pool.first], pool.total()


def _log_choose(o: Observed) -> Floats:
    return (
        np.zeros(len(o.y))
        if (o.trials == 1).all()
        else gammaln(o.trials + 1) - gammaln(o.y + 1) - gammaln(o.trials - o.y + 1)
    )


def _draw_counts(rng: np.random.Generator, mu: Floats) -> Floats:
    """Poisson draws. Past NumPy's largest rate the mean itself is right to nine digits."""
    return np.where(mu < 1e18, rng.poisson(np.where(mu < 1e18, mu, 0.0)), mu)


def _draw_beta_binomial(rng: np.random.Generator, mu: Floats, phi: Floats, trials: Floats) -> Any:
    return rng.binomial(trials.astype(np.int64), rng.beta(mu / phi + 1e-300, (1 - mu) / phi + 1e-300))


_UNIT_LINKS = ("logit", "probit", "cloglog")
_POSITIVE_LINKS = ("log", "identity", "inverse", "inverse_squared", "sqrt")


@dataclass(frozen=True)
class Form:
    name: str
    label: str
    response: str
    """"real", "positive", "count" or "binomial"."""
    links: tuple[str, ...]
    """The default first."""
    row: Callable[..., Any]
    statistics: Callable[[Observed, Pool], tuple[Floats, ...]]
    constant: Callable[[Observed], Floats]
    draw: Callable[[np.random.Generator, Floats, Floats, Floats], Any]
    """New responses, from the mean, the dispersion over the weight, and the trials."""
    normaliser: Callable[..., Any] = rows.no_normaliser
    normalised_by: Callable[[Observed], Floats] = lambda o: o.weight
    """What the normaliser reads beside the weight."""
    pooled_by: Callable[[Observed], list[Floats]] = lambda o: []
    """What must agree before observations are pooled."""
    dispersion: str = ""
    """"scale" if phi multiplies the variance, "extra" if phi = 0 is a simpler model, and empty if there is none."""
    scale_power: float = 0.5
    """SAS's Scale is phi to this power."""
    flat: dict[str, float] = field(default_factory=dict)
    """The links under which flat coefficients are known to give a posterior, unless the data are separated.

    With a "scale" dispersion, the value g says that each flat coefficient spreads over a width of phi^g as phi grows.
    """
    decay: float = 0.5
    """As a "scale" dispersion grows, each observation's likelihood falls as phi to minus this power."""
    jeffreys: tuple[str, ...] = ()
    """The links under which Jeffreys' prior is known to give a posterior."""
    log_concave: tuple[str, ...] = ()
    """The links under which the likelihood is log-concave when the dispersion is known."""
    plateau: dict[str, float] = field(default_factory=dict)
    """The links under which any data's likelihood levels off: as predictors grow (1), shrink (-1) or do either (0)."""
    cost: float = 1.0
    """Rough nanoseconds for a row."""

    @property
    def discrete(self) -> bool:
        return self.response in ("count", "binomial")

    def is_binary(self, kind: str) -> bool:
        """Whether a left side of this kind has labels for an event, and not numbers."""
        return self.response == "binomial" and kind == "plain"

    def outcome(self, observed: Observed) -> Outcome:
        return Outcome.seen(observed.y, observed.trials if self.response == "binomial" else None)

    @property
    def range(self) -> tuple[float, float]:
        """Of the mean."""
        return {"real": (-INF, INF), "binomial": (0.0, 1.0)}.get(self.response, (0.0, INF))


_BINOMIAL_LINKS = (*_UNIT_LINKS, "log", "identity")
_COUNTS: dict[str, Any] = {
    "response": "count", "links": _POSITIVE_LINKS, "row": rows.negative_binomial, "statistics": _negative_binomial,
    "constant": lambda o: -gammaln(o.y + 1), "normaliser": rows.count_normaliser,
    "draw": lambda rng, mu, phi, _: _draw_counts(rng, rng.gamma(1 / phi, mu * phi)),
    "normalised_by": lambda o: o.y, "pooled_by": lambda o: [o.weight],
    "flat": {"log": 0}, "jeffreys": ("log",), "log_concave": ("log",),
}  # fmt: skip

DISTRIBUTIONS = {
    form.name: form
    for form in (
        Form(
            "normal", "Normal", "real", ("identity", "log", "inverse", "inverse_squared", "sqrt", *_UNIT_LINKS),
            rows.normal, _normal, lambda o: 0.5 * np.log(o.weight) - LOG_ROOT_2PI,
            lambda rng, mu, phi, _: rng.normal(mu, np.sqrt(phi)), rows.root_normaliser,
            dispersion="scale", flat={"identity": 0.5}, jeffreys=("identity",), log_concave=("identity",),
            plateau={"log": -1, "inverse_squared": 1, **dict.fromkeys(("inverse", *_UNIT_LINKS), 0)},
        ),
        Form(
            "gamma", "Gamma", "positive", ("inverse", "log", "identity", "inverse_squared", "sqrt"),
            rows.gamma, _gamma, lambda o: -np.log(o.y), lambda rng, mu, phi, _: rng.gamma(1 / phi, mu * phi),
            rows.gamma_normaliser, dispersion="scale", scale_power=-1.0, flat={"inverse": 1, "log": 1}, decay=1.0,
            jeffreys=("inverse", "log"), plateau={"identity": 1, "sqrt": 1},
        ),
        Form(
            "igaussian", "Inverse Gaussian", "positive", ("inverse_squared", "inverse", "log", "identity", "sqrt"),
            rows.inverse_gaussian, _inverse_gaussian,
            lambda o: 0.5 * np.log(o.weight) - 1.5 * np.log(o.y) - LOG_ROOT_2PI,
            lambda rng, mu, phi, _: rng.wald(mu, 1 / phi), rows.root_normaliser, dispersion="scale",
            flat={"inverse_squared": 1, "inverse": 0.5}, jeffreys=("inverse_squared", "inverse"),
            plateau={"log": 1, "identity": 1, "sqrt": 1},
        ),
        Form(
            "binomial", "Binomial", "binomial", _BINOMIAL_LINKS, rows.binomial, _binomial,
            lambda o: o.weight * _log_choose(o), lambda rng, mu, _, trials: rng.binomial(trials.astype(np.int64), mu),
            flat=dict.fromkeys(_BINOMIAL_LINKS, 0), jeffreys=_BINOMIAL_LINKS, log_concave=_BINOMIAL_LINKS,
        ),
        Form(
            "betabinomial", "Beta-Binomial", "binomial", _BINOMIAL_LINKS, rows.beta_binomial, _beta_binomial,
            _log_choose, _draw_beta_binomial, rows.trials_normaliser, lambda o: o.trials, list, cost=10.0,
            dispersion="extra", flat=dict.fromkeys(_BINOMIAL_LINKS, 0),
        ),
        Form(
            "poisson", "Poisson", "count", _POSITIVE_LINKS, rows.poisson, _poisson,
            lambda o: -o.weight * gammaln(o.y + 1), lambda rng, mu, *_: _draw_counts(rng, mu),
            flat={"log": 0, "identity": 0, "sqrt": 0}, jeffreys=("log", "identity", "sqrt"),
            log_concave=("log", "identity", "sqrt"),
        ),
        Form("negbin", "Negative Binomial", dispersion="extra", plateau={"identity": 1, "sqrt": 1}, **_COUNTS),
        Form("geometric", "Geometric", **_COUNTS),
    )
}  # fmt: skip
