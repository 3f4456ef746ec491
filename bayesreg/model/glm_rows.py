"""A generalised linear model's data: pooled rows, their likelihood, and starting values."""

import functools
from typing import Any

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.glm import kernel as glm_likelihood
from bayesreg.likelihoods.glm.distributions import Distribution, Pool
from bayesreg.likelihoods.glm.responses import read_response
from bayesreg.model.base import LeastSquares
from bayesreg.model.links import Link
from bayesreg.model.regression import Regression
from bayesreg.options import DISPERSION_PRIORS
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats, distinct_rows
from bayesreg.targets.columns import invert_upper, triangle
from bayesreg.targets.likelihood import Likelihood, pack


class GLMRows(Regression):
    """What a `GLM` knows before any search."""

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

    @functools.cached_property
    def mean_weight(self) -> float:
        """A weight divides the dispersion, so this is the unit of one that has no other."""
        return float(np.average(self.observed.weight, weights=self.design.freq))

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
            return (weight * mean + 0.5) / (weight + extra), float((weight @ mean + 0.5) / (weight.sum() + extra))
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
            return 0.5 * self.mean_weight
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
