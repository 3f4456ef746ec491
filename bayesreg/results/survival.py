"""Hazard ratios, survival curves and restricted means, as methods of a result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesreg.errors import ModelError, Notes
from bayesreg.families import Cox
from bayesreg.inference.analysis import Posterior, Request
from bayesreg.inference.outcome import without_groups
from bayesreg.inference.predict import ratios
from bayesreg.inference.survival import curve_plots, curves
from bayesreg.inference.survival.subjects import survival_model
from bayesreg.likelihoods.survival.base import SurvivalModel
from bayesreg.likelihoods.survival.cox import CoxModel
from bayesreg.model.base import Model
from bayesreg.results.core import Fitted
lazy from bayesreg.report.plots.survival import forest


class SurvivalMethods(Fitted):
    def __init__(self, model: Model, posterior: Posterior | None, notes: Notes, request: Request | None = None) -> None:
        """Clones, refits and saved copies keep the treatment of ties that these data were given."""
        base = without_groups(model)
        if request and isinstance(request.family, Cox) and isinstance(base, CoxModel):
            request = replace(request, family=replace(request.family, ties=base.ties))
        super().__init__(model, posterior, notes, request)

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
        model = survival_model(self.posterior, "hazard_ratios()")
        return ratios.ratios(self.posterior, column, units, at, draws, "Hazard Ratios", model.log_hazard_ratio)

    def time_ratios(
        self, column: str, *, units: Any = None, at: Mapping[str, Any] | None = None, draws: bool = False
    ) -> pd.DataFrame:
        """The factors by which survival times are stretched, in a model of log time. Options as for `hazard_ratios`."""
        if survival_model(self.posterior, "time_ratios()").effect_scale != "log time":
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
        if isinstance(without_groups(self.model), SurvivalModel):
            plots.update(survival=self._survival_plot, rmst=self._rmst_plot, hazard_ratios=self._ratio_plot)
        return plots

    def _survival_plot(self, new: Any = None, by: str | None = None, alpha: float = 0.05) -> Any:
        return curve_plots.plot(self.posterior, new, by, alpha, area=False)

    def _rmst_plot(self, new: Any = None, by: str | None = None, alpha: float = 0.05) -> Any:
        return curve_plots.plot(self.posterior, new, by, alpha, area=True)

    def _ratio_plot(self, column: Any = None, units: Any = None, at: Any = None, alpha: float = 0.05) -> Any:
        names = ratios.columns(self.model.design) if column is None else [column]  # type: ignore[attr-defined]
        if not names or (column is None and (units is not None or at is not None)):
            raise ModelError("The hazard_ratios plot needs a column of the model's terms, as in column='trt'.")
        found = [self.hazard_ratios(name, units=units, at=at, draws=True) for name in names]
        return forest(pd.concat(found, axis=1), "Hazard ratio", alpha)
