"""A maximum likelihood fit as it is reported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from bayesreg.model import maximum_likelihood
from bayesreg.model.estimates import MLFit, wald_rows
from bayesreg.model.likelihood import FixedFit, Likelihood
from bayesreg.runtime.parallel import one_blas_thread


@dataclass(frozen=True)
class MLReport:
    fit: MLFit
    doubt: str
    """What is wrong with the estimates, or why there are none."""
    values: dict[str, float]
    """The printed parameters that have regular estimates."""
    rows: Callable[[float], list[pd.DataFrame]] | None
    """The parts of the table, with limits at a level alpha. None if there is no fit."""
    method: str = ""
    title: str = "Analysis of Maximum Likelihood Parameter Estimates"

    @classmethod
    def of(cls, likelihood: Likelihood, fit: FixedFit) -> MLReport:
        """For a model without random effects."""
        ml, doubt, values = fit.ml, maximum_likelihood.doubt(likelihood, fit), {}
        if ml.converged and not ml.infinite:
            names = [*fit.fixed.names, *(parameter.name for parameter in likelihood.parameters)]
            values = {name: float(x[0]) for name, x in likelihood.publish(ml.x[None], names).items()}
        return cls(ml, doubt, values, partial(_rows, likelihood, fit, not doubt))

    @one_blas_thread()
    def table(self, alpha: float) -> pd.DataFrame:
        """With no fit it has no rows, and the reason is its note."""
        if self.rows is None:
            table, note = wald_rows([], [], [], alpha), self.doubt
        else:
            table, note = pd.concat(self.rows(alpha)), f"{self.method} Wald {100 - 100 * alpha:g}% limits. {self.doubt}"
        table.attrs = {"title": self.title, "note": note.strip()}
        return table


def _rows(likelihood: Likelihood, fit: FixedFit, regular: bool, alpha: float) -> list[pd.DataFrame]:
    ml, p = fit.ml, fit.p
    estimates, errors = likelihood.ml_coefficients(fit) if regular else (ml.x[:p], ml.errors[:p])
    coefficients = maximum_likelihood.coefficient_rows(fit.fixed, estimates, errors, ml.infinite, alpha)
    return [coefficients, *likelihood.ml_rows(ml, p, alpha)]
