"""The normal means model: x_i is normal about theta_i with a known SD s_i, and theta_i about mu with the SD sigma."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes
from bayesreg.likelihoods.glm.likelihood import Generalized
from bayesreg.model.base import TableBuilders
from bayesreg.model.ml_report import MLReport
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.priors import Improper, LogNormal, Normal, Prior, Uniform
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime.arrays import Floats

REACH = 100.0
"""By default sigma is at least the median standard error over this, and at most the data's spread times it."""
_BLOCK = 2**19


@dataclass(frozen=True)
class NormalMeans(Generalized):
    """The family behind `normal_means`."""

    distribution: str = field(default="normal", init=False)

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        model = MeansModel.of(self.likelihood(design, link, notes), notes)
        assert model.random is not None
        return replace(model, random=replace(model.random, parameters=(Parameter("sigma", 0.0),)))


def _of_exponential(prior: object) -> Prior:
    """A prior for eta, as one for sigma."""
    if isinstance(prior, Uniform):
        return Improper(lower=math.exp(prior.lower), upper=math.exp(prior.upper))
    if isinstance(prior, Normal) and prior.scalar and np.isinf(prior.support).all():
        mean, variance = prior.moments(["eta"])
        return LogNormal(float(mean[0]), sd=math.sqrt(variance[0, 0]))
    raise ModelError("eta takes a Normal or a Uniform prior. Give any other to sigma.")


class MeansModel(Regression):
    """It has the one coefficient mu, and each row is a level of the one group."""

    @property
    def x(self) -> Floats:
        return self.likelihood.outcome.lower

    @property
    def typical(self) -> float:
        """Of the standard errors."""
        return float(np.median(self.design.se))

    @functools.cached_property
    def ml_report(self) -> MLReport:
        """A sigma of 0 is an ordinary answer here."""
        report, title = super().ml_report, "Empirical Bayes Estimates, by Maximum Marginal Likelihood"
        return replace(report, title=title, doubt="" if report.rows else report.doubt)

    def for_options(self, options: Options | None) -> Self:
        return super().for_options(options and self._on_sigma(options))

    def _on_sigma(self, options: Options) -> Options:
        given = dict(options.prior or {})
        if "eta" not in given:
            return options
        if "sigma" in given:
            raise ModelError("sigma has two priors, its own and that of its log, eta. Give it only one.")
        given["sigma"] = _of_exponential(given.pop("eta"))
        return replace(options, prior=given)

    def prior(self, options: Options) -> JointPrior:
        prior = super().prior(self._on_sigma(options))
        *others, sigma = prior.assignments
        if sigma.stated:
            return prior
        widest = float(max(np.ptp(self.x), self.design.se.max()))
        default = Assignment(sigma.indices, Improper(lower=self.typical / REACH, upper=widest * REACH), stated=False)
        return replace(prior, assignments=(*others, default))

    def publish(self, x: Floats) -> dict[str, Floats]:
        return super().publish(x) | {"eta": np.log(x[:, 1])}

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        return super().with_values(x, ({"sigma": np.exp(values["eta"])} if "eta" in values else {}) | values)

    def moments(self, draws: Floats) -> tuple[Floats, Floats]:
        """Each unit's posterior mean and SD, from its conditional mean and variance in each draw of mu and sigma."""
        mu, prior_variance = draws[:, 0], draws[:, 1] ** 2
        variances = self.design.se**2
        mean, variance, step = np.empty(len(self.x)), np.empty(len(self.x)), max(_BLOCK // len(draws), 1)
        for part in (slice(start, start + step) for start in range(0, len(self.x), step)):
            trust = prior_variance / (prior_variance + variances[part, None])
            given = mu + trust * (self.x[part, None] - mu)
            mean[part] = given.mean(axis=1)
            variance[part] = given.var(axis=1) + trust.mean(axis=1) * variances[part]
        return mean, np.sqrt(variance)

    def _table(self, draws: Floats | None) -> pd.DataFrame:
        columns = {"Observed": self.x, "StdErr": self.design.se}
        estimates = self.ml.x[:2] if self.ml.converged else np.full(2, np.nan)
        columns |= dict(zip(("EBMean", "EBStdDev"), self.moments(estimates[None])))
        note = self.ml_report.doubt or "Empirical Bayes (EB) takes mu and sigma as known, so its SDs are too small."
        if draws is not None:
            columns |= dict(zip(("Mean", "StdDev"), self.moments(draws)))
            if np.mean(draws[:, 1] < 10 * self.typical / REACH) > 0.05:
                note += (
                    " These data allow a sigma near 0, so the shrinkage depends on sigma's prior and its lower bound."
                )
        table = pd.DataFrame(columns, self.design.labels.rename("Unit"))
        table.attrs = {"title": "Normal Means", "note": note}
        return table

    def information(self) -> dict[str, object]:
        return {"Model": "Normal Means", "Units": len(self.x)}

    def tables(self, alpha: float) -> TableBuilders:
        return super().tables(alpha) | {"NormalMeans": lambda: self._table(None)}

    def posterior_tables(self, chains: Floats) -> TableBuilders:
        return super().posterior_tables(chains) | {"NormalMeans": lambda: self._table(chains[..., :2].reshape(-1, 2))}
