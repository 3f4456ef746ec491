"""Prior sensitivity, borrowing and further sampling, as methods of a result."""

from collections.abc import Mapping
from typing import Any, Self

from bayesreg.errors import ModelError, Notes
from bayesreg.inference import precision, refits, selection
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.sensitivity import borrowing, cloning, influence, tipping
from bayesreg.posterior.queries import Probability, names_used
from bayesreg.priors import Prior
from bayesreg.report.findings import Findings
from bayesreg.results.core import Fitted
from bayesreg.runtime.arguments import fraction


class SensitivityMethods(Fitted):
    def prob(self, expr: str, mcse: float | None = None) -> Probability:
        """The posterior probability of a condition such as "x > 0", with its Monte Carlo error as `.mcse`.

        With `mcse`, the chains go on until the error is that small, or to 5,000,000 draws. This result is not changed.
        """
        first = super().prob(expr)
        if mcse is None:
            return first
        return precision.probability(self.posterior, first, fraction(mcse, "mcse"), lambda p: self._like(p).prob(expr))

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
        """A prior for a later fit, with this posterior's mean and its covariance over `discount`.

        From a grouped fit it is the prediction for a new group, unless the later model has that grouping factor.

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

    def _like(self, posterior: Posterior) -> Self:
        """A result for other draws, with the same derived columns."""
        notes = Notes(posterior.model.notes, quiet=True)
        return type(self)(posterior.model, posterior, notes, self.request).derive(**self.derived)

    def _refit(self, changes: Mapping[str, Any]) -> Self:
        return self._like(refits.refit(self.posterior, changes))._judged()
