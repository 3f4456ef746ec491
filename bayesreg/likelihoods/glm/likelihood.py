"""The likelihood of a generalised linear model, and its family."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import Notes
from bayesreg.likelihoods import via_statsmodels
from bayesreg.likelihoods.family import Family, find_link
from bayesreg.likelihoods.glm import priors
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS, Form
from bayesreg.likelihoods.glm.responses import response_profile
from bayesreg.likelihoods.glm.rows import GLMDistribution, PooledRows, log_density
from bayesreg.likelihoods.glm.statsmodels_fit import FAMILIES, glm_fitter
from bayesreg.model.base import TableBuilders
from bayesreg.model.estimates import MLFit, wald_rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.least_squares import LeastSquares, NormalRows
from bayesreg.model.likelihood import FixedFit, Likelihood, PriorReaders
from bayesreg.model.links import Link
from bayesreg.options import Options
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.runtime.arrays import Floats, Part
from bayesreg.targets.columns import invert_upper

_ROUNDING = 2e-14
"""The largest residual, relative to the predictors, that the arithmetic of an exact fit leaves."""


@dataclass(frozen=True)
class Generalized(Family):
    """A generalised linear model. `fit` also takes the distribution's name alone."""

    distribution: str

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> GLM:
        form = DISTRIBUTIONS[self.distribution]
        return GLM(design, form, find_link(link, form.links, form.name))

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> GLMDistribution:
        form = DISTRIBUTIONS[self.distribution]
        return GLMDistribution(form, find_link(link, form.links, form.name), design.spec.se is not None)


class GLM(Likelihood):
    distribution: GLMDistribution
    textbook_sampler = "gamerman"

    def __init__(self, design: Design, form: Form, link: Link) -> None:
        self.design, self.form, self.link = design, form, link
        self.distribution = GLMDistribution(form, link, known_dispersion=design.spec.se is not None)
        self.dispersion = self.distribution.dispersion
        self.linear = form.name == "normal" and link.name == "identity"
        self.pooled = pooled = PooledRows(design, self.distribution)
        self.rows, self.count, self.kernel = pooled.pool.first, pooled.pool.total(), pooled.kernel
        self.outcome, self.signs = form.outcome(pooled.observed), pooled.signs()
        self.mends_separation = form.discrete
        if form.response == "count":
            self.separation = "a cell of the data has only zero counts"
        self.typical = float(link.forward(np.array(pooled.rough_means()[1])))
        """The predictor at the overall mean."""
        if self.linear:
            sd = np.std(pooled.observed.y - design.offset) if self.dispersion else np.median(design.se)
            self.unit = float(sd or abs(self.typical) or 1.0)
        elif link.power:
            self.unit = abs(self.typical)

    @property
    def numeric_roles(self) -> Collection[str]:
        return () if self.form.is_binary(self.design.left.kind) else super().numeric_roles

    @property
    def effect_unit(self) -> float:
        """Groups may differ by far more than known standard errors."""
        if self.linear and not self.dispersion:
            return max(self.unit, float(np.std(self.outcome.lower - self.design.offset)))
        return self.unit

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        return log_density(self.form, self.link, self.pooled.observed.take(part), eta, self.distribution.phi(aux))

    # Maximum likelihood

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        """One step of reweighted least squares from the data. Also no effects at all, if the link is an awkward one."""
        eta = self.link.forward(self.pooled.rough_means()[0])
        betas = [fixed.project(eta, self.pooled.terms(eta)[2])]
        awkward = self.link.name not in (*self.form.flat, *self.form.log_concave)
        if awkward or self.kernel.has_boundary:
            betas.append(fixed.project(np.full(len(eta), self.typical)))
            betas = [beta for beta in betas if fixed.keeps_within(beta, self.kernel.domain)] or betas[:1]
            betas = betas if awkward else betas[:1]
        return [np.append(beta, self._rough_dispersion(fixed, beta)) for beta in betas] if self.dispersion else betas

    def _rough_dispersion(self, fixed: FixedEffects, beta: Floats) -> float:
        if self.dispersion == "extra":
            return 0.5 * self.pooled.mean_weight
        eta = fixed.eta(beta) if fixed.keeps_within(beta, self.kernel.domain) else self.typical
        phi = -2 * np.sum(self.pooled.terms(eta)[0]) / self.count.sum()
        if 0 < phi < np.inf and not self._fits_exactly(fixed, beta):
            return float(phi)
        return float((0.1 * self.unit) ** 2 * np.mean(self.pooled.terms(self.typical)[2] / self.count))

    def exact_predictors(self) -> Floats | None:
        eta = self.pooled.exact_predictors() if self.dispersion == "scale" else None
        return eta if eta is not None and np.isfinite(eta).all() else None

    def _fits_exactly(self, fixed: FixedEffects, beta: Floats | None = None) -> bool:
        """`beta` is a least squares fit to the exact predictors, if one is at hand."""
        if (eta := self.exact_predictors()) is None:
            return False
        beta = fixed.project(eta) if beta is None else beta
        residual = eta - fixed.eta(beta)
        size = np.abs(eta).max() + np.linalg.norm(fixed.columns.root, axis=0) @ np.abs(beta)
        if np.abs(residual).max() > np.sqrt(_ROUNDING) * size:
            return False
        residual -= fixed.columns.matrix @ fixed.project(residual + fixed.columns.offset)
        return bool(np.abs(residual).max() <= _ROUNDING * size)

    def normal_rows(self) -> NormalRows | None:
        if not self.linear:
            return None
        pooled, (y, _, weight) = self.pooled, self.pooled.observed
        within = (pooled.freq * weight) @ (y - pooled.mean[pooled.pool.row]) ** 2
        return NormalRows(pooled.mean, pooled.weight, float(within), self.count.sum(), self.kernel.constant)

    def least_squares(self, fixed: FixedEffects) -> LeastSquares | None:
        if (rows := self.normal_rows()) is None:
            return None
        squares = LeastSquares.of(rows, fixed.columns)
        return squares._replace(rss=0.0) if self._fits_exactly(fixed, squares.estimate) else squares

    def known_maximum(self, fixed: FixedEffects, least_squares: LeastSquares | None) -> MLFit | None:
        if least_squares is None:
            eta = self.exact_predictors()
            if eta is None or not self._fits_exactly(fixed, beta := fixed.project(eta)):
                return None
            return MLFit.irregular(np.append(beta, 0.0), np.inf)
        beta, root, rss, n, _ = least_squares
        inverse = invert_upper(root)
        if not self.dispersion:
            return MLFit(beta, inverse @ inverse.T, float(least_squares.loglike(beta[None])[0]))
        x = np.append(beta, phi := rss / n)
        if not rss:
            return MLFit.irregular(x, np.inf)
        covariance = np.diag(np.append(np.zeros(len(beta)), 2 * phi**2 / n))
        covariance[:-1, :-1] = phi * inverse @ inverse.T
        return MLFit(x, covariance, float(least_squares.loglike(x[None])[0]))

    def _no_extra_variation(self, ml: MLFit) -> bool:
        """Whether the estimate of an "extra" dispersion is 0."""
        return self.dispersion == "extra" and ml.is_zero(-1, self.pooled.mean_weight)

    def ml_doubt(self, fit: FixedFit) -> str:
        ml = fit.ml
        if ml.perfect:
            return (
                "The model fits every observation exactly, so the maximum likelihood estimate of the dispersion is 0."
            )
        if ml.converged and not ml.infinite and self._no_extra_variation(ml):
            simpler = "poisson" if self.form.response == "count" else "binomial"
            return (
                "The maximum likelihood estimate of the dispersion is 0: the counts vary no more than "
                f"family='{simpler}' allows."
            )
        return ""

    def ml_coefficients(self, fit: FixedFit) -> tuple[Floats, Floats]:
        """statsmodels has no joint information for the other families' dispersions."""
        if self.form.name not in FAMILIES:
            return super().ml_coefficients(fit)
        return via_statsmodels.where_right(fit, glm_fitter(self.pooled, fit))

    def ml_rows(self, ml: MLFit, first: int, alpha: float) -> list[pd.DataFrame]:
        if self._no_extra_variation(ml):
            return [wald_rows(["Dispersion"], [0.0], [np.nan], alpha)]
        if self.dispersion != "scale":
            return super().ml_rows(ml, first, alpha)
        phi, power = ml.x[first], self.form.scale_power
        with np.errstate(all="ignore"):
            error = abs(power) * phi ** (power - 1) * ml.errors[first]
            return [wald_rows(["Scale"], [phi**power], [error], alpha, (0.0, np.inf))]

    # Priors

    def prior_readers(self, first: int, notes: Notes) -> PriorReaders:
        return priors.dispersion_readers([first], self.form) if self.dispersion else {}

    def refuse_misplaced_priors(self, options: Options, fit: FixedFit) -> None:
        if self.dispersion and self.form.scale_power < 0 and options.scaleprior is not None and fit.ml.converged:
            priors.refuse_scaleprior_for_precision(options.scaleprior, float(fit.ml.x[-1]))

    def default_prior(self, index: int, fit: FixedFit) -> Assignment:
        return priors.default_dispersion(index, self.pooled, fit)

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        prior = priors.with_coefficient_defaults(self, self.pooled, self.typical, prior, chosen, fit, notes)
        if self.dispersion == "scale":
            priors.check_scale(self, self.pooled, prior, fit)
        elif self.dispersion == "extra":
            priors.check_extra(self.pooled, prior, fit)
        return prior

    def tail_indices(self, prior: JointPrior, fit: FixedFit) -> dict[str, float]:
        return priors.tail_indices(self.pooled, prior, fit)

    # What is printed

    def information(self) -> dict[str, object]:
        name, labels = self.design.left.text, self.pooled.event_labels
        rows: dict[str, object] = {"Distribution": self.form.label, "Link Function": self.link.label}
        return rows | {"Dependent Variable": name} | ({"Modelled Event": f"{name} = {labels[0]}"} if labels else {})

    def tables(self) -> TableBuilders:
        if self.form.response != "binomial":
            return {}
        pooled = self.pooled
        return {"ResponseProfile": lambda: response_profile(pooled.observed, pooled.freq, pooled.event_labels)}
