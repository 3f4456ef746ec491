"""Hazard ratios, survival curves and restricted means, as methods of a result."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from bayesreg.errors import ModelError
from bayesreg.inference.predict import ratios
from bayesreg.inference.survival import curve_plots, curves
from bayesreg.inference.survival.subjects import survival_likelihood
from bayesreg.likelihoods.survival.aft_distribution import AFTDistribution
from bayesreg.likelihoods.survival.base import SurvivalLikelihood
from bayesreg.model.regression import Regression
from bayesreg.results.core import Fitted
lazy from bayesreg.report.plots.survival import forest


class SurvivalMethods(Fitted):
    def hazard_ratios(
        self, column: str, *, units: Any = None, at: Mapping[str, Any] | None = None, draws: bool = False
    ) -> pd.DataFrame:
        """An estimate table of hazard ratios, median first, for a Cox, piecewise, Weibull or exponential model.

        Parameters
        ----------
        column
            A factor gives every pair of levels, the later over the earlier. A number gives the ratio for a change.
        units
            The change, or several. The default is 1.
        at
            `{column: value or values}` for the columns that the ratio depends on. By default a factor takes each
            level, a number with two values takes both, and any other number its mean.
        draws
            Give the draws, a column for each row of the table.
        """
        distribution = survival_likelihood(self.posterior, "hazard_ratios()").distribution
        return ratios.ratios(self.posterior, column, units, at, draws, "Hazard Ratios", distribution.log_hazard_ratio)

    def time_ratios(
        self, column: str, *, units: Any = None, at: Mapping[str, Any] | None = None, draws: bool = False
    ) -> pd.DataFrame:
        """The factors by which survival times are stretched, in a model of log time. Options as for `hazard_ratios`."""
        distribution = survival_likelihood(self.posterior, "time_ratios()").distribution
        if not (isinstance(distribution, AFTDistribution) and distribution.logged):
            raise ModelError("time_ratios() is for models of log time, such as family='weibull' or 'lognormal'.")
        return ratios.ratios(self.posterior, column, units, at, draws, "Time Ratios")

    def survival(
        self, new: Any = None, times: Any = None, *, effects: str = "fitted", draws: bool = False
    ) -> pd.DataFrame:
        """An estimate table of the probability of outliving each time, by row of `new` and then by time.

        The default times are the events', at most 200 of them. `effects` and `draws` are as for `predict`. With late
        entry, a curve is for those who outlive the row's start, or else the first entry in its stratum.
        """
        return curves.survival(self.posterior, new, times, effects, draws)

    def rmst(self, new: Any, horizon: Any, *, effects: str = "fitted", draws: bool = False) -> pd.DataFrame:
        """An estimate table of the mean time alive up to `horizon`, or each of several, by row of `new`."""
        return curves.rmst(self.posterior, new, horizon, effects, draws)

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        plots = super()._own_plots()
        if isinstance(self.model, Regression) and isinstance(self.model.likelihood, SurvivalLikelihood):
            plots.update(survival=self._survival_plot, rmst=self._rmst_plot, hazard_ratios=self._ratio_plot)
        return plots

    def _survival_plot(self, new: Any = None, by: str | None = None, alpha: float = 0.05) -> Any:
        return curve_plots.plot(self.posterior, new, by, alpha, area=False)

    def _rmst_plot(self, new: Any = None, by: str | None = None, alpha: float = 0.05) -> Any:
        return curve_plots.plot(self.posterior, new, by, alpha, area=True)

    def _ratio_plot(self, column: Any = None, units: Any = None, at: Any = None, alpha: float = 0.05) -> Any:
        design = survival_likelihood(self.posterior, "This plot").design
        names = ratios.columns(design) if column is None else [column]
        if not names or (column is None and (units is not None or at is not None)):
            raise ModelError("The hazard_ratios plot needs a column of the model's terms, as in column='trt'.")
        found = [self.hazard_ratios(name, units=units, at=at, draws=True) for name in names]
        return forest(pd.concat(found, axis=1), "Hazard ratio", alpha)
