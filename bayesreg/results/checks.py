"""Checks and criteria for comparison, as methods of a result."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from bayesreg.errors import warn
from bayesreg.inference.check import checking
from bayesreg.inference.compare import cross_validation, evidence, prior_doubts
from bayesreg.posterior.queries import MonteCarlo
from bayesreg.report.findings import Findings
from bayesreg.results.core import Fitted


class CheckMethods(Fitted):
    def check(self, statistics: Mapping[str, Callable[..., float]] | None = None) -> Findings:
        """Posterior predictive p-values, with `.plot()`. `statistics` adds your own functions of the response.

        For a Cox model it is the test of proportional hazards, and has the Schoenfeld `.residuals`.
        """
        return checking.check(self.posterior, statistics)

    @functools.cached_property
    def _left_out(self) -> cross_validation.LeftOut:
        return cross_validation.leave_one_out(self.posterior, self.request)

    def loo(self, refits: int = cross_validation.REFITS) -> pd.Series:
        """Leave-one-out cross-validation: the expected log predictive density `elpd`, its `se`, and `p_loo`.

        A row that sways the fit too much to be left out by reweighting is refitted. If that would take more than
        `refits` fits, or leaves no posterior, it raises `ModelError`. `compare` uses the total that this last gave.
        """
        if refits == cross_validation.REFITS:
            return self._left_out.summary()
        left_out = cross_validation.leave_one_out(self.posterior, self.request, refits)
        summary = left_out.summary()
        self._left_out = left_out
        return summary

    def cpo(self, refits: int = cross_validation.REFITS) -> pd.DataFrame:
        """For each fitted row, given all the others: its density `CPO`, its percentile `PIT`, and `ParetoK`.

        Rows are refitted as in `loo`. Those that cannot be are missing, with a warning.
        """
        left_out = cross_validation.leave_one_out(self.posterior, self.request, refits, pit=True)
        if left_out.obstacle:
            warn(f"Some rows have no CPO. {left_out.obstacle}")
        return left_out.table()

    def marginal_likelihood(self) -> MonteCarlo:
        """The log marginal likelihood, with its Monte Carlo error as `.mcse`. Every prior must be proper."""
        estimate = evidence.log_marginal(self.posterior)
        for doubt in prior_doubts.of_marginal_likelihood(self.posterior):
            warn(doubt)
        return estimate

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        return super()._own_plots() | {"check": lambda: self.check().plot()}
