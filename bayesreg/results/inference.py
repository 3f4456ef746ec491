"""Prediction, checks, comparison and prior sensitivity, as methods of a result."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..inference import prediction
from .core import Fitted


class InferenceMethods(Fitted):
    def predict(
        self,
        new: Any = None,
        kind: str = "mean",
        *,
        total: bool | str = False,
        effects: str = "fitted",
        draws: bool = False,
    ) -> pd.DataFrame:
        """An estimate table with a row for each row of `new`, or for each fitted row.

        Parameters
        ----------
        kind
            "mean" (a probability, for a binomial model), "link" for the linear predictor, or "response" for a new
            observation.
        total
            True sums the rows within each draw, and a column's name gives a sum for each of its values.
        effects
            Random effects are the "fitted" ones of known groups, "zero", or drawn afresh for "new" groups.
        draws
            Give the draws, a column for each row of the table.
        """
        return prediction.predict(self.posterior, new, kind, total, effects, draws)
