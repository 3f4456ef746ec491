"""The normal means model: x_i is normal about theta_i with a known SD s_i, and theta_i about mu with the SD sigma."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.likelihoods.glm.likelihood import GLM
from bayesreg.model.random.model import GroupedModel
from bayesreg.options import Options
from bayesreg.priors import Improper
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.runtime.arrays import Floats

REACH = 100.0
"""By default sigma is at least the median standard error over this, and at most the data's spread times it."""
_BLOCK = 2**19


class MeansModel(GroupedModel):
    """`base` has the one coefficient mu, and each row is a level of the one group."""

    ml_title = "Empirical Bayes Estimates, by Maximum Marginal Likelihood"

    def __init__(self, base: GLM) -> None:
        super().__init__(base)
        self.auxiliaries = (Parameter("sigma", 0.0),)
        self.x, self.variances = base.observed.y, self.design.se**2
        self.typical, self.spread = float(np.median(self.design.se)), max(np.ptp(self.x), self.design.se.max())

    def ml_doubt(self) -> str:
        """A sigma of 0 is an ordinary answer here."""
        return self.ml_absence()

    def prior(self, options: Options) -> JointPrior:
        default = Improper(lower=self.typical / REACH, upper=float(self.spread) * REACH)
        return super().prior(options if options.groupprior is not None else replace(options, groupprior=default))

    def publish(self, x: Floats) -> dict[str, Floats]:
        return super().publish(x) | {"eta": np.log(x[:, 1])}

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        return super().with_values(x, ({"sigma": np.exp(values["eta"])} if "eta" in values else {}) | values)

    def moments(self, draws: Floats) -> tuple[Floats, Floats]:
        """Each unit's posterior mean and SD, from its conditional mean and variance in each draw of mu and sigma."""
        mu, prior_variance = draws[:, 0], draws[:, 1] ** 2
        mean, variance, step = np.empty(len(self.x)), np.empty(len(self.x)), max(_BLOCK // len(draws), 1)
        for part in (slice(start, start + step) for start in range(0, len(self.x), step)):
            trust = prior_variance / (prior_variance + self.variances[part, None])
            given = mu + trust * (self.x[part, None] - mu)
            mean[part] = given.mean(axis=1)
            variance[part] = given.var(axis=1) + trust.mean(axis=1) * self.variances[part]
        return mean, np.sqrt(variance)

    def _table(self, draws: Floats | None) -> pd.DataFrame:
        columns = {"Observed": self.x, "StdErr": self.design.se}
        estimates = self.ml.x[:2] if self.ml.converged else np.full(2, np.nan)
        columns |= dict(zip(("EBMean", "EBStdDev"), self.moments(estimates[None])))
        note = self.ml_absence() or "Empirical Bayes (EB) takes mu and sigma as known, so its SDs are too small."
        if draws is not None:
            columns |= dict(zip(("Mean", "StdDev"), self.moments(draws)))
            if np.mean(draws[:, 1] < 10 * self.typical / REACH) > 0.05:
                note += (
                    " These data allow a sigma near 0, so the shrinkage depends on sigma's prior and its lower bound."
                )
        table = pd.DataFrame(columns, self.design.labels.rename("Unit"))
        table.attrs = {"title": "Normal Means", "note": note}
        return table

    def information(self) -> dict[str, Any]:
        return {"Model": "Normal Means", "Units": len(self.x)}

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        return super().tables() | {"NormalMeans": lambda: self._table(None)}

    def posterior_tables(self, chains: Floats) -> dict[str, Callable[[], pd.DataFrame]]:
        return super().posterior_tables(chains) | {"NormalMeans": lambda: self._table(chains[..., :2].reshape(-1, 2))}
