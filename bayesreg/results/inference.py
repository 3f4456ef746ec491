"""Prediction, checks, comparison and prior sensitivity, as methods of a result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import pandas as pd

from ..analysis import Posterior
from ..arguments import fraction
from ..errors import ModelError, Notes
from ..inference import (
    borrowing,
    checking,
    cloning,
    contrasts,
    cross_validation,
    effect_plot,
    evidence,
    influence,
    precision,
    prediction,
    refits,
    selection,
    tipping,
)
from ..posterior.queries import MonteCarlo, Probability, names_used
from ..priors import Prior
from ..report.findings import Findings
from .core import Fitted


class InferenceMethods(Fitted):
    def prob(self, expr: str, mcse: float | None = None) -> Probability:
        """The posterior probability of a condition such as "x > 0", with its Monte Carlo error as `.mcse`.

        With `mcse`, the chains go on until the error is that small, or to 5,000,000 draws. This result is not changed.
        """
        first = super().prob(expr)
        if mcse is None:
            return first
        return precision.probability(self.posterior, first, fraction(mcse, "mcse"), lambda p: self._like(p).prob(expr))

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
            "difference" or "ratio", of the two averages.
        units
            For a numeric column, how much to add to each row's own value. The default is 1.
        values
            Set every row to each of these in turn, and compare all pairs. The default for a factor or a 0/1 column.
        at
            Other columns to hold at a value, or at each of several.
        """
        return contrasts.contrast(self.posterior, column, scale, units, values, at, effects, draws)

    def odds_ratios(
        self, column: str, *, units: Any = None, at: Mapping[str, Any] | None = None, draws: bool = False
    ) -> pd.DataFrame:
        """An estimate table of odds ratios: for all pairs of a factor's levels, or for `units` more of a number.

        `at` gives the values of the columns that this one interacts with.
        """
        return contrasts.odds_ratios(self.posterior, column, units, at, draws)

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

    def sensitivity(
        self, priors: Mapping[Any, Any] | None = None, prob: str | None = None, *, parameters: Any = None, k: Any = None
    ) -> Findings:
        """How much the prior matters, as a table with `.plot()`.

        Without `priors` it has a row per parameter: shrinkage, the Hellinger distance from the prior, the prior's
        effective sample size, and what data cloning shows. `k` is as for `clone`, and False leaves cloning out.

        With `priors`, {name: changes to the bayes block}, it has a row per refit, with the probability of the
        condition `prob` and estimates of the `parameters` (by default those in `prob`).
        """
        posterior = self.posterior
        known = [name for name in self.chains if priors is not None or name not in self.derived]
        names = known if parameters is None else selection.chosen(self.model, parameters, known)
        if priors is None:
            if prob is not None:
                raise ModelError("prob= goes with priors=, the priors to work it out under. For this fit, use prob().")
            return influence.by_parameter(posterior, names, None if k is False else self.clone(k))
        if k is not None:
            raise ModelError("k= is for the table by parameter. Leave out k= or priors=.")
        if prob is not None and parameters is None:
            names = [name for name in names_used(self.draws, prob) if name in known]
        return influence.by_prior(self, self._refit, priors, prob, names)

    def clone(self, k: Any = None) -> Findings:
        """Data cloning: by parameter and number of copies `k`, the mean and k times the variance, with `.plot()`.

        They near the MLE and its variance. `Identified` is False where the variance does not fall as 1/k.
        """
        return cloning.clone(self.posterior, self.request, k)

    def as_prior(self, discount: float = 1.0, parameters: Any = None) -> Prior:
        """A normal prior for a later fit, with this posterior's mean and its covariance over `discount`.

        `parameters` names coefficients or terms for a `coeffprior` (the default is all), or baseline hazards for a
        `hazardprior` ("Lambda" is all), whose prior is on their logs. It may go in a `priors.Mixture`.
        """
        return borrowing.as_prior(self.posterior, discount, parameters)

    def tipping_point(self, prob: str, threshold: float, *, over: str | None = None, values: Any = None) -> Findings:
        """The probability of the condition `prob` as the borrowed prior counts for less, with `.plot()`.

        `over` is "weight", the default for a Mixture, or "discount", and `values` are those to try, from 0 to 1.
        `.crossing` is the value at which the probability crosses `threshold`, or NaN if it does not.
        """
        self.prob(prob)
        return tipping.tipping_point(self.posterior.options, self._refit, prob, threshold, over, values)

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        return super()._own_plots() | {"effect": self._effect_plot, "check": lambda: self.check().plot()}

    def _effect_plot(
        self,
        parameters: Any = None,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
    ) -> Any:
        return effect_plot.effect_plot(self.posterior, parameters, by, at, scale, alpha)

    def _like(self, posterior: Posterior) -> Self:
        """A result for other draws, with the same derived columns."""
        notes = Notes(posterior.model.notes, quiet=True)
        return type(self)(posterior.model, posterior, notes, self.request).derive(**self.derived)

    def _refit(self, changes: Mapping[str, Any]) -> Self:
        return self._like(refits.refit(self.posterior, changes))._judged()
