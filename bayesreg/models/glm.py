"""Generalised linear models."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, distinct_rows
from ..design import Design, Rows
from ..errors import ModelError, Notes
from ..options import DISPERSION_PRIORS, Options
from ..priors.coefficients import Choice, Coefficients
from ..priors.joint import Assignment, JointPrior, Parameter
from ..targets.columns import invert_upper, triangle
from ..targets.likelihood import Likelihood, pack
from . import glm_likelihood, glm_priors, via_statsmodels
from .base import Estimate, LeastSquares, wald_rows
from .distributions import Distribution, Observed, Pool
from .links import Link
from .regression import Regression
from .responses import read_response, response_profile


class GLM(Regression):
    small_sampler = "gamerman"

    def __init__(self, design: Design, distribution: Distribution, link: Link, notes: Notes) -> None:
        super().__init__(design, notes)
        if design.strata:
            raise ModelError("strata() is for Cox and piecewise models. Here, add the column as a factor.")
        self.distribution, self.link = distribution, link
        self.observed, self.event_labels = read_response(design, distribution)
        if distribution.name == "betabinomial" and self.observed.trials.max() < 2:
            raise ModelError("With one trial a row there is no extra-binomial variation. Use family='binomial'.")
        self.dispersion = distribution.dispersion if design.spec.se is None else ""
        if self.dispersion:
            self.auxiliaries = [Parameter("Dispersion", 0.0)]
            self.prior_options = ("coeffprior", *DISPERSION_PRIORS)
        self.pool = self._pool()
        self.use_rows(self.pool.first, self.pool.total())
        self.likelihood = self._likelihood()
        self.row_mean, self.row_weight = self.pool.mean(
            self.observed.y / self.observed.trials, self.observed.weight * self.observed.trials
        )
        self._mark_extremes()
        self.typical, self.unit = self._scale()
        if distribution.name == "normal" and link.name == "identity":
            self.least_squares = self._least_squares()

    def _pool(self) -> Pool:
        """Observations with the same predictor share a row of the likelihood, wherever that is exact."""
        design = self.design
        keys = [design.pattern, *([design.offset] if design.spec.formula.offsets else [])]
        keys += [getattr(self.observed, name) for name in self.distribution.pooled_by]
        keys += [column for group in design.groups for column in (group.codes, *group.matrix.T)]
        first, row = distinct_rows(keys, design.size) if len(design.patterns) < design.size else (design.pattern,) * 2
        return Pool(row, design.freq, first)

    def _likelihood(self) -> Likelihood:
        distribution, observed, freq = self.distribution, self.observed, self.design.freq
        by = getattr(observed, distribution.normalised_by or "trials")
        table = np.empty((3, 0))
        if distribution.normaliser is not glm_likelihood.no_normaliser:
            keys = [by] if distribution.normaliser is glm_likelihood.root_normaliser else [by, observed.weight]
            first, row = distinct_rows(keys, len(freq))
            table = np.array([by[first], observed.weight[first], np.bincount(row, freq)])
        walls = self.link.walls(*distribution.range)
        return Likelihood(
            functools.partial(
                glm_likelihood.compiled, distribution.row, distribution.normaliser, self.link.inverse, walls
            ),
            pack(distribution.statistics(observed, self.pool), table=table),
            size=len(self.rows),
            constant=float(freq @ distribution.constant(observed)),
            separable=True,
            log_concave=not self.dispersion and self.link.name in distribution.log_concave,
            fisher=distribution.name != "betabinomial",
            walls=walls,
            cost=10.0
            if distribution.name == "betabinomial"
            else 2.0
            if self.link.name in ("probit", "cloglog")
            else 1.0,
        )

    def _mark_extremes(self) -> None:
        """A row with no events, or nothing else, keeps gaining as its mean goes to the end of the range."""
        if self.distribution.response not in ("count", "binomial"):
            return
        none, every = self.row_mean == 0, (self.row_mean == 1) & (self.distribution.response == "binomial")
        if not self.link.power:
            self.signs = every * float(self.link.name != "log") - none
        elif self.link.name.startswith("inverse"):
            self.signs = none * 1.0
        if self.distribution.response == "count":
            self.separation = "a cell of the data has only zero counts"

    @functools.cached_property
    def _start_mean(self) -> tuple[Floats, float]:
        """Each row's mean response, pulled inside the link's range, and the overall one."""
        mean, weight, response = self.row_mean, self.row_weight, self.distribution.response
        if response in ("count", "binomial"):
            extra = float(response == "binomial")
            return (weight * mean + 0.5) / (weight + extra), (weight @ mean + 0.5) / (weight.sum() + extra)
        if response == "real" and self.link.name != "identity":
            floor = 0.1 * (np.average(np.abs(mean), weights=weight) or 1.0)
            if self.link.name in ("logit", "probit", "cloglog"):
                mean = np.clip(mean, 0.02, 0.98)
            else:
                sign = -1.0 if self.link.name == "inverse" and weight @ mean < 0 else 1.0
                mean = sign * np.maximum(sign * mean, floor)
        return mean, float(np.average(mean, weights=weight))

    def _scale(self) -> tuple[float, float]:
        """The predictor at the overall mean, and a unit for the predictor."""
        typical = float(self.link.forward(np.array(self._start_mean[1])))
        if self.distribution.response == "real" and self.link.name == "identity":
            spread = np.std(self.observed.y - self.design.offset) if self.dispersion else np.median(self.design.se)
            return typical, float(spread or abs(typical) or 1.0)
        return typical, abs(typical) if self.link.power else 1.0

    def starts(self) -> list[Floats]:
        return self._starts

    @functools.cached_property
    def _starts(self) -> list[Floats]:
        """One step of reweighted least squares from the data. Also no effects at all, if the link is an awkward one."""
        mean = self._start_mean[0]
        eta = self.link.forward(mean)
        weights = self._row_terms(eta, 1.0)[2]
        betas = [self.least_squares.estimate if self.least_squares else self.project(eta, weights)]
        awkward = self.link.name not in (*self.distribution.flat, *self.distribution.log_concave)
        if awkward or self.likelihood.walled:
            betas.append(self.project(np.full(len(eta), self.typical)))
            betas = ([beta for beta in betas if self.allows(beta)] or betas[:1])[: 1 + awkward]
        return [np.append(beta, [self._start_dispersion(beta)] * len(self.auxiliaries)) for beta in betas]

    def _start_dispersion(self, beta: Floats) -> float:
        if self.dispersion != "scale":
            return 0.5
        eta = self.columns.offset + self.columns.matrix @ beta if self.allows(beta) else self.typical
        phi = -2 * np.sum(self._row_terms(eta, 1.0)[0]) / self.count.sum()
        fallback = (0.1 * self.unit) ** 2 * np.mean(self._row_terms(self.typical, 1.0)[2] / self.count)
        return float(phi if 0 < phi < np.inf and not self.perfect else fallback)

    def _row_terms(self, eta: Any, phi: float) -> Any:
        with np.errstate(all="ignore"):
            return self.distribution.row(self.link.inverse(np.asarray(eta)), *self.likelihood.data.rows, phi)

    @functools.cached_property
    def perfect(self) -> bool:
        """Whether the model can match every observation, so that the dispersion's estimate is 0."""
        y = self.observed.y
        with np.errstate(all="ignore"):
            eta = self.link.forward(self.row_mean)
        if (
            self.dispersion != "scale"
            or not np.isfinite(eta).all()
            or np.abs(y - self.row_mean[self.pool.row]).max() > 1e-14 * np.abs(y).max()
        ):
            return False
        beta = self.project(eta)
        residual = eta - self.columns.offset - self.columns.matrix @ beta
        residual -= self.columns.matrix @ self.project(residual + self.columns.offset)
        size = np.abs(eta).max() + np.linalg.norm(self.columns.root, axis=0) @ np.abs(beta)
        return bool(np.abs(residual).max() <= 2e-14 * size)

    def _least_squares(self) -> LeastSquares:
        p, columns = len(self.coefficients), self.columns
        r = triangle(columns.matrix, self.row_weight, self.row_mean - columns.offset)
        rss = r[p, p] ** 2 + self.likelihood.data.rows[2].sum()
        estimate = invert_upper(r[:p, :p]) @ r[:p, p]
        return LeastSquares(
            estimate, r[:p, :p], 0.0 if self.perfect else rss, self.count.sum(), self.likelihood.constant
        )

    @functools.cached_property
    def ml(self) -> Estimate:
        p = len(self.coefficients)
        if self.perfect:
            x = np.append(self.project(self.link.forward(self.row_mean)), 0.0)
            return Estimate(x, np.full((p + 1, p + 1), np.nan), np.inf, converged=False)
        if self.least_squares is None:
            return Regression.ml.func(self)
        beta, root, rss, n, _ = self.least_squares
        phi, inverse = rss / n if self.dispersion else 1.0, invert_upper(root)
        covariance = np.diag(np.append(np.zeros(p), [2 * phi**2 / n] * len(self.auxiliaries)))
        covariance[:p, :p] = phi * inverse @ inverse.T
        x = np.append(beta, [phi] * len(self.auxiliaries))
        return Estimate(x, covariance, self.loglike(x))

    def loglike(self, x: Floats) -> float:
        return float(self.least_squares.loglike(x[None])[0]) if self.least_squares else super().loglike(x)

    @property
    def no_extra_variation(self) -> bool:
        """Whether the estimate of an "extra" dispersion is 0."""
        return (
            self.dispersion == "extra"
            and not np.sqrt(self.ml.covariance[-1, -1]) < 100 * self.ml.x[-1]
            and self.ml.x[-1] < 1e-4
        )

    def ml_doubt(self) -> str:
        if self.perfect:
            return (
                "The model fits every observation exactly, so the maximum likelihood estimate of the dispersion is 0."
            )
        return super().ml_doubt()

    def ml_coefficients(self) -> tuple[Floats, Floats]:
        own = super().ml_coefficients()
        return own if self.ml_doubt() else via_statsmodels.glm(self, *own)

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        if self.no_extra_variation:
            return [wald_rows(["Dispersion"], [0.0], [np.nan], alpha)]
        if self.dispersion != "scale":
            return super().ml_auxiliaries(alpha)
        phi, power = self.ml.x[-1], self.distribution.scale_power
        with np.errstate(all="ignore"):
            error = abs(power) * phi ** (power - 1) * np.sqrt(self.ml.covariance[-1, -1])
            return [wald_rows(["Scale"], [phi**power], [error], alpha, positive=True)]

    def for_priors(self) -> Coefficients:
        return replace(super().for_priors(), dispersion=len(self.coefficients) if self.dispersion == "scale" else -1)

    def auxiliary_priors(self, options: Options) -> list[Assignment]:
        return [glm_priors.dispersion_prior(self, options)] if self.dispersion else []

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        return glm_priors.ensure_posterior(self, prior, choice, default)

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        return glm_priors.tail_indices(self, prior) | super().tail_indices(prior)

    def mean(self, eta: Floats, x: Floats) -> Floats:
        """NaN where the link gives no mean that the family allows."""
        lower, upper = self.likelihood.walls
        mean = self.link.mean(eta)
        return np.where((eta > lower) & (eta < upper), mean, np.nan) if self.likelihood.walled else mean

    def _phi(self, x: Floats) -> Floats:
        return x[:, len(self.coefficients), None] if self.dispersion else np.ones((len(x), 1))

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        trials, weight, se = (self.design.exposure(rows, role)[part] for role in ("trials", "weight", "se"))
        mean = self.mean(eta, x)
        draws = self.distribution.draw(rng, np.where(np.isnan(mean), 0.5, mean), self._phi(x) * se**2 / weight, trials)
        return np.where(np.isnan(mean), np.nan, draws)

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        return log_density(self.distribution, self.link, self.observed.take(part), eta, self._phi(x))

    def information(self) -> dict[str, Any]:
        rows = {"Distribution": self.distribution.label, "Link Function": self.link.label}
        rows["Dependent Variable"] = self.design.left.text
        if self.event_labels:
            rows["Modelled Event"] = f"{self.design.left.text} = {self.event_labels[0]}"
        return rows | super().information()

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        tables = super().tables()
        if self.distribution.response == "binomial":
            tables["ResponseProfile"] = lambda: response_profile(self.observed, self.design.freq, self.event_labels)
        return tables


def log_density(distribution: Distribution, link: Link, observed: Observed, eta: Floats, phi: Any) -> Floats:
    """Of each observation on its own, by the same formulas as the kernel's."""
    each = np.arange(len(observed.y))
    statistics = distribution.statistics(observed, Pool(each, np.ones(len(each)), each))
    by = getattr(observed, distribution.normalised_by or "trials")
    with np.errstate(all="ignore"):
        value = distribution.row(link.inverse(eta), *statistics, phi)[0]
        return np.asarray(
            value + distribution.normaliser(by, observed.weight, phi)[0] + distribution.constant(observed)
        )
