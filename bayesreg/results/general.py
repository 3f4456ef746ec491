"""The methods and plots of mixtures, choice models and proportions."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from bayesreg.inference.predict import components, shares
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.distribution import HasChoiceSets
from bayesreg.model.regression import Regression
from bayesreg.report.plots import fitted
from bayesreg.results.core import Fitted


class ComponentMethods(Fitted):
    def memberships(self) -> pd.DataFrame:
        """For a mixture or a zero-inflated model, the probability that each fitted row came from each component."""
        return components.memberships(self.posterior)

    def shares(self, by: str, new: Any = None, *, effects: str = "fitted", draws: bool = False) -> pd.DataFrame:
        """For a choice model, an estimate table of the share of choices that goes to each value of the column `by`.

        Parameters
        ----------
        new
            Other choice sets, such as the fitted ones with a price changed or an alternative removed.
        effects
            Random coefficients are the "fitted" ones of known subjects, or "zero". "new" averages over the whole
            population of subjects.
        draws
            Give the draws, a column for each row of the table.
        """
        return shares.shares(self.posterior, by, new, effects, draws)

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        model, plots = self.model, super()._own_plots()
        if components.is_mixture(model):
            plots["mixture"] = lambda alpha=0.05: fitted.mixture(*components.density(self.posterior), alpha)
        elif isinstance(model, Regression) and isinstance(model.likelihood.distribution, HasChoiceSets):
            plots["shares"] = lambda by, new=None, effects="fitted", alpha=0.05: fitted.shares(
                self.shares(by, new, effects=effects, draws=True), alpha
            )
        elif isinstance(model, ProportionModel):
            plots["update"] = plots["prior"] = lambda: fitted.update(*model.curves())
        return plots
