"""Generalised linear models: their estimates, predictions and tables."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Rows
from bayesreg.likelihoods import via_statsmodels
from bayesreg.likelihoods.glm import priors as glm_priors
from bayesreg.likelihoods.glm.distributions import Distribution, Observed, Pool
from bayesreg.likelihoods.glm.responses import response_profile
from bayesreg.model.base import Estimate, wald_rows
from bayesreg.model.glm_rows import GLMRows
from bayesreg.model.links import Link
from bayesreg.options import Options
from bayesreg.priors.coefficients import Choice, Coefficients
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.columns import invert_upper


class GLM(GLMRows):
    small_sampler = "gamerman"

    @functools.cached_property
    def ml(self) -> Estimate:
        p = len(self.coefficients)
        if self.perfect:
            x = np.append(self.project(self.link.forward(self.row_mean)), 0.0)
            return Estimate(x, np.full((p + 1, p + 1), np.nan), np.inf, converged=False)
        if self.least_squares is None:
            return super().ml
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
            and self.ml.x[-1] < 1e-4 * self.mean_weight
        )

    def ml_doubt(self) -> str:
        if self.perfect:
            return (
                "The model fits every observation exactly, so the maximum likelihood estimate of the dispersion is 0."
            )
        if self.no_extra_variation and self.ml.converged and not self.ml.infinite:
            simpler = "poisson" if self.distribution.response == "count" else "binomial"
            return (
                "The maximum likelihood estimate of the dispersion is 0: the counts vary no more than "
                f"family='{simpler}' allows."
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
        both = [*glm_priors.tail_indices(self, prior).items(), *super().tail_indices(prior).items()]
        return dict(sorted(both, key=lambda pair: -pair[1]))  # The lower order of two stands.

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
