"""Predictions and effects, as methods of a result."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from bayesreg.inference.predict import contrasts, effect_plot, prediction
from bayesreg.results.core import Fitted


class PredictionMethods(Fitted):
    def predict(
        self,
        new: Any = None,
        kind: str = "mean",
        *,
        total: bool | str = False,
        effects: str = "fitted",
        draws: bool = False,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """An estimate table with a row for each row of `new`, or for each fitted row.

        Parameters
        ----------
        kind
            "mean" (a probability, for a binomial model), "link" for the linear predictor, or "response" for a new
            observation.
        total
            True sums the rows within each draw, and a column's name gives a sum for each of its values. For
            events/trials, a total counts events.
        effects
            Random effects are the "fitted" ones of known groups, "zero", or drawn afresh for "new" groups.
        draws
            Give the draws, a column for each row of the table.
        seed
            Gives other new responses for the same rows. Without it, the same call gives the same ones.
        """
        return prediction.predict(self.posterior, new, kind, total, effects, draws, seed)

    def contrast(
        self,
        column: str,
        scale: str = "difference",
        *,
        units: Any = None,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        effects: str = "fitted",
        draws: bool = False,
    ) -> pd.DataFrame:
        """An estimate table of a column's effect on the mean response, averaged over the fitted rows.

        Parameters
        ----------
        scale
            "difference" or "ratio", of the two averages. For a logged response, the ratio is of geometric means.
        units
            For a numeric column, how much to add to each row's own value. The default is 1.
        values
            Set every row to each of these in turn, and compare all pairs. The default for a factor, a 0/1 column, or
            a number that acts only in steps.
        at
            Other columns to hold at a value, or at each of several.
        """
        return contrasts.contrast(self.posterior, column, scale, units, values, at, effects, draws)

    def odds_ratios(
        self, column: str, *, units: Any = None, at: Mapping[str, Any] | None = None, draws: bool = False
    ) -> pd.DataFrame:
        """An estimate table of odds ratios: for all pairs of a factor's levels, or for `units` more of a number.

        `at` gives the values of the columns that this one interacts with, and the group whose random slope to use.
        """
        return contrasts.odds_ratios(self.posterior, column, units, at, draws)

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        return super()._own_plots() | {"effect": self._effect_plot}

    def _effect_plot(
        self,
        parameters: Any = None,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
    ) -> Any:
        return effect_plot.effect_plot(self.posterior, parameters, by, at, scale, alpha)
