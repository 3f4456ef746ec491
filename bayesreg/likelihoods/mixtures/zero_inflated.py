"""Poisson and negative binomial counts with extra zeros."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design, Rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.glm import priors as glm_priors
from bayesreg.likelihoods.glm.distributions import Distribution, Observed
from bayesreg.likelihoods.glm.likelihood import log_density
from bayesreg.likelihoods.mixtures import components
from bayesreg.model.links import LINKS, exponential
from bayesreg.model.regression import Regression
from bayesreg.options import DISPERSION_PRIORS, Options
from bayesreg.priors import Beta, Prior
from bayesreg.priors.coefficients import Choice
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.runtime.jit import inline
from bayesreg.runtime.vecmath import log, log1p, logistic_tails, where
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, Data, Likelihood, compile_likelihood, pack


@inline
def inflated(value: Any, zero: Any, log_extra: Any, log_rest: Any) -> Any:
    """From a count's own log density, its log density with extra zeros, and the chance that it is not one of them."""
    _, own, log_share, _ = logistic_tails(log_extra - log_rest - value)
    return where(zero, log_extra - log_share, log_rest + value), where(zero, own, 1.0)


@functools.cache
def _compiled(row: Callable[..., Any], normaliser: Callable[..., Any]) -> Any:
    def zero_inflated(
        eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats
    ) -> float:
        extra, phi = max(aux[len(aux) - 1], 1e-300), aux[0] if len(aux) > 1 else 1.0
        log_extra, log_rest = log(extra), log1p(-extra)
        y, b, c, d = data.rows[0, first:], data.rows[1, first:], data.rows[2, first:], data.rows[3, first:]
        count = data.rows[4, first:]
        total = by_phi = by_extra = 0.0
        if order == VALUE:
            for i in range(len(eta)):
                value = row(exponential(min(eta[i], 300.0)), y[i], b[i], c[i], d[i], phi)[0]
                total += count[i] * inflated(value, y[i] == 0.0, log_extra, log_rest)[0]
        else:
            scores, weights = out[SCORE], out[WEIGHT]
            for i in range(len(eta)):
                value, score, weight, slope = row(exponential(min(eta[i], 300.0)), y[i], b[i], c[i], d[i], phi)
                value, own = inflated(value, y[i] == 0.0, log_extra, log_rest)
                scores[i] = count[i] * own * score
                weights[i] = count[i] * own * max(weight - (1.0 - own) * score * score, 0.1 * weight)
                total, by_phi = total + count[i] * value, by_phi + count[i] * own * slope
                by_extra += count[i] * ((1.0 - own) / extra - own / (1.0 - extra))
        if first == 0:
            for i in range(data.table.shape[1]):
                value, slope = normaliser(data.table[0, i], 1.0, phi)
                total, by_phi = total + data.table[1, i] * value, by_phi + data.table[1, i] * slope
        aux_score[0] = by_phi
        aux_score[len(aux) - 1] = by_extra
        return total if total == total else -np.inf

    return compile_likelihood(zero_inflated)


class ZeroInflatedModel(Regression):
    separation = "a cell of the data has only zero counts"
    component_names = ("ExtraZero", "Count")

    def __init__(self, design: Design, distribution: Distribution, notes: Notes) -> None:
        super().__init__(design, notes)
        self.distribution, self.link = distribution, LINKS["log"]
        self.observed, distinct = components.read(design, distribution, "a zero-inflated model")
        self.distinct, y = distinct, self.observed.y[distinct.first]
        if not y.any():
            raise ModelError(f"Every value of {design.left.text} is 0, so there is no count to model.")
        self.dispersion = distribution.dispersion
        self.auxiliaries = [Parameter("Dispersion", 0.0)] * bool(self.dispersion) + [Parameter("ZeroProb", 0.0, 1.0)]
        self.prior_options = ("coeffprior", "weightprior", *(DISPERSION_PRIORS if self.dispersion else ()))
        self.use_rows(distinct.first, distinct.freq)
        self.signs = np.where(y == 0, -1.0, 0.0)
        values, place = np.unique(y, return_inverse=True)
        self.likelihood = Likelihood(
            functools.partial(_compiled, distribution.row, distribution.normaliser),
            pack([*distinct.statistics, self.count], table=[values, np.bincount(place, self.count)]),
            size=len(y),
            constant=float(design.freq @ distribution.constant(self.observed)),
            separable=True,
            cost=3.0,
        )
        self.typical = float(np.log(np.average(y, weights=self.count * (y > 0))))

    def starts(self) -> list[Floats]:
        """As if half of the zeros were extra, and as if few were."""
        y = self.observed.y[self.rows]
        zeros = (self.count @ (y == 0) + 0.5) / (self.count.sum() + 1)
        weights = self.count * (y + 0.5)
        betas = [self.project(np.log(y + 0.5), weights * np.where(y == 0, share, 1.0)) for share in (0.1, 1.0)]
        return [
            np.concatenate([beta, [phi] * bool(self.dispersion), [share * zeros]])
            for beta, phi, share in zip(betas, (0.3, 1.0), (0.7, 0.1))
        ]

    def auxiliary_priors(self, options: Options) -> list[Assignment]:
        given = Beta(1, 1) if options.weightprior is None else options.weightprior
        if not isinstance(given, Prior):
            raise ModelError(f"weightprior is the prior of ZeroProb here, such as priors.Beta(1, 3), not {given!r}.")
        own = Assignment((len(self.parameters) - 1,), given, stated=options.weightprior is not None)
        if not self.dispersion:
            return [own]
        if not set(options.priors) & set(DISPERSION_PRIORS):
            return [
                Assignment(
                    (len(self.coefficients),), glm_priors.EXTRA_DISPERSION, label="(weak default)", stated=False
                ),
                own,
            ]
        return [glm_priors.dispersion_prior(self, options), own]  # type: ignore[arg-type]

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        components.require_proper(prior, choice, default)
        if names := [name for name in self.ml.infinite if default[self.coefficients.index(name)]]:
            self.notes.add(f"The prior decides the size of {listing(names)}, because {self.separation}.")
        return self.with_weak_prior(prior, default, self.typical, glm_priors.WEAK_SPREAD)

    @property
    def _at_zero(self) -> list[str]:
        """The auxiliaries whose estimates are on that end of their range."""
        pairs = list(zip(self.ml.x, np.diag(self.ml.covariance)))[len(self.coefficients) :]
        return [
            a.name for a, (x, variance) in zip(self.auxiliaries, pairs) if x < 1e-4 and not variance < (100 * x) ** 2
        ]

    def ml_doubt(self) -> str:
        if self._at_zero and not self.ml.infinite:
            return f"The maximum likelihood estimate of {listing(self._at_zero)} is 0: a simpler family fits as well."
        return super().ml_doubt()

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        extra = components.share_rows(["ZeroProb"], self.ml.x[-1:], np.sqrt(self.ml.covariance[-1, -1]), alpha)
        table = pd.concat([*super().ml_auxiliaries(alpha)[:-1], extra])
        table.loc[self._at_zero, ["Estimate", "StdErr", "Lower", "Upper"]] = [0.0, np.nan, np.nan, np.nan]
        return [table]

    def _auxiliaries(self, x: Floats) -> tuple[Floats, Floats]:
        """Columns of the dispersion and of ZeroProb."""
        p = len(self.coefficients)
        return x[:, p, None] if self.dispersion else np.ones((len(x), 1)), x[:, p + bool(self.dispersion), None]

    def mean(self, eta: Floats, x: Floats) -> Floats:
        return (1 - self._auxiliaries(x)[1]) * self.link.mean(eta)

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        phi, extra = self._auxiliaries(x)
        counts = self.distribution.draw(rng, self.link.mean(eta), phi, np.ones(1))
        return np.where(rng.random(eta.shape) < extra, 0.0, counts)

    def joint(self, eta: Floats, x: Floats, observed: Observed) -> Floats:
        """By component, draw and row, the log of the component's weight times its density."""
        phi, extra = self._auxiliaries(x)
        count = log_density(self.distribution, self.link, observed, eta, phi)
        with np.errstate(divide="ignore"):
            return np.array([np.where(observed.y == 0, np.log(extra), -np.inf), np.log1p(-extra) + count])

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        return np.asarray(np.logaddexp(*self.joint(eta, x, self.observed.take(part))))

    def information(self) -> dict[str, Any]:
        rows = {"Distribution": f"Zero-Inflated {self.distribution.label}", "Link Function": self.link.label}
        return rows | {"Dependent Variable": self.design.left.text} | super().information()
