"""Checks and criteria for comparison, as methods of a result."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from ..inference import (
    checking,
    cross_validation,
    evidence,
)
from ..posterior.queries import MonteCarlo
from ..report.findings import Findings
from .core import Fitted


class CheckMethods(Fitted):
    def check(self, statistics: Mapping[str, Callable[..., float]] | None = None) -> Findings:
        """Posterior predictive p-values, with `.plot()`. `statistics` adds your own functions of the response.

        For a Cox model it is the test of proportional hazards, and has the Schoenfeld `.residuals`.
        """
        return checking.check(self.posterior, statistics)

    @functools.cached_property
    def _left_out(self) -> cross_validation.LeftOut:
        return cross_validation.leave_one_out(self.posterior)

    def loo(self) -> pd.Series:
        """Leave-one-out cross-validation: the expected log predictive density `elpd`, its `se`, and `p_loo`."""
        return self._left_out.summary()

    def cpo(self) -> pd.DataFrame:
        """For each fitted row, given all the others: its density `CPO`, its percentile `PIT`, and `ParetoK`."""
        return cross_validation.leave_one_out(self.posterior, pit=True).table()

    def marginal_likelihood(self) -> MonteCarlo:
        """The log marginal likelihood, with its Monte Carlo error as `.mcse`. Every prior must be proper."""
        return evidence.log_marginal(self.posterior)

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        return super()._own_plots() | {"check": lambda: self.check().plot()}
