"""One binomial proportion, under the priors whose posteriors are known exactly."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy import optimize

from bayesreg.errors import ModelError, Notes, unknown
from bayesreg.model.base import Model, TableBuilders
from bayesreg.options import Options
from bayesreg.priors import Beta, Discrete, Jeffreys, Mixture, Prior, Uniform
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Target


class ProportionModel(Model):
    """`before` is the prior and `after` the posterior, which is a prior of the same kind."""

    def __init__(self, events: int, trials: int, prior: Any, alpha: float, notes: Notes) -> None:
        self.events, self.trials, self.alpha, self.notes = events, trials, alpha, notes
        self.stated = prior is not None
        self.before = _conjugate(prior if self.stated else Uniform())
        if isinstance(self.before, Discrete):
            masses = self.log_likelihood(np.array(self.before.values))
        else:
            parts: Any = self.before.parts
            updated = [Beta(part.a + events, part.b + trials - events) for part in parts]
            masses = self._log_choose + np.array(
                [special.betaln(new.a, new.b) - special.betaln(old.a, old.b) for old, new in zip(parts, updated)]
            )
        with np.errstate(divide="ignore"):
            masses = masses + np.log(_weights(self.before))
        self.log_evidence = float(special.logsumexp(masses))
        if self.log_evidence == -math.inf:
            raise ModelError(f"{events} events in {trials} trials are impossible at every value that the prior allows.")
        weights = np.exp(masses - self.log_evidence)
        self.after: Any
        if isinstance(self.before, Discrete):
            self.after = Discrete(self.before.values, weights)
        else:
            self.after = Mixture(updated, weights) if len(updated) > 1 else updated[0]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("p", 0.0, 1.0),)

    def cloned(self, k: int) -> ProportionModel:
        return ProportionModel(k * self.events, k * self.trials, self.before, self.alpha, Notes(quiet=True))

    def with_priors(self, priors: object) -> ProportionModel:
        prior = prior_of_p(priors) if isinstance(priors, Mapping) else priors
        return ProportionModel(self.events, self.trials, prior, self.alpha, Notes(quiet=True))

    @property
    def _log_choose(self) -> float:
        return float(-math.log1p(self.trials) - special.betaln(self.events + 1, self.trials - self.events + 1))

    def log_likelihood(self, p: Floats) -> Floats:
        return np.asarray(
            self._log_choose + special.xlogy(self.events, p) + special.xlog1py(self.trials - self.events, -p)
        )

    def log_prior(self, p: Floats) -> Floats:
        if isinstance(self.before, Discrete):
            return np.asarray(np.log(np.array(self.before.weights)[np.searchsorted(self.before.values, p)]))
        with np.errstate(divide="ignore"):
            return np.log(self.before.pdf(p))

    def loglike(self, x: Floats) -> float:
        return float(self.log_likelihood(x)[0])

    def fingerprint(self) -> list[object]:
        return [self.events, self.trials]

    @property
    def median(self) -> float:
        return self._quantile(0.5)

    def prior(self, options: Options) -> JointPrior:
        if others := [option for option in options.priors if option != "prior"]:
            raise ModelError(f"proportion takes its prior in prior=, not as {others[0]}.")
        if options.initial or options.initialmle:
            raise ModelError("A proportion's draws are exact and independent. Leave out initial and initialmle.")
        return JointPrior(self.parameters, 0, (Assignment((0,), self.before, stated=self.stated),))

    def target(self, prior: JointPrior) -> Target:
        raise ModelError("A proportion's posterior is exact, and needs no other sampler or approximation.")

    def _betas(self) -> tuple[Floats, Floats, Floats]:
        """The posterior's weights and parameters."""
        parts = self.after.parts
        a, b = np.array([(part.a, part.b) for part in parts], float).T
        return _weights(self.after), a, b

    def _quantile(self, share: float) -> float:
        if isinstance(self.after, Discrete):
            return float(self.after.values[int(np.searchsorted(np.cumsum(self.after.weights), share - 1e-12))])
        weights, a, b = self._betas()
        each = special.betaincinv(a, b, share)

        def miss(p: float) -> float:
            return float(weights @ special.betainc(a, b, p) - share)

        low, high = each.min(), each.max()
        return float(
            low if miss(low) >= 0 else high if miss(high) <= 0 else optimize.brentq(miss, low, high, xtol=1e-300)
        )

    def _exact_table(self) -> pd.DataFrame:
        if isinstance(self.after, Discrete):
            weights, means, variances = np.array(self.after.weights), np.array(self.after.values), 0.0
        else:
            weights, a, b = self._betas()
            means, variances = a / (a + b), a * b / (a + b) ** 2 / (a + b + 1)  # type: ignore[assignment]
        mean = weights @ means
        row = {"Mean": mean, "StdDev": math.sqrt(weights @ (variances + (means - mean) ** 2))}
        row |= {
            "P50": self._quantile(0.5),
            "Lower": self._quantile(self.alpha / 2),
            "Upper": self._quantile(1 - self.alpha / 2),
        }
        table = pd.DataFrame(row, pd.Index(["p"], name="Parameter"))
        table.attrs = {"title": "Exact Posterior Summary", "note": f"Equal-tail {100 - 100 * self.alpha:g}% limits."}
        return table

    def _discrete_table(self) -> pd.DataFrame:
        values = np.array(self.after.values)
        columns = {"Prior": self.before.weights, "Likelihood": np.exp(self.log_likelihood(values))}
        table = pd.DataFrame(columns | {"Posterior": self.after.weights}, pd.Index(values, name="p"))
        table.attrs["title"] = "Prior and Posterior Probabilities"
        return table

    def curves(self) -> tuple[Floats, dict[str, Floats], bool]:
        """Values of p; the prior, scaled likelihood and posterior there; and whether p is discrete."""
        if discrete := isinstance(self.after, Discrete):
            p, before, after = map(np.array, (self.after.values, self.before.weights, self.after.weights))
            loglike = self.log_likelihood(p)
            likelihood = np.exp(loglike - special.logsumexp(loglike))
        else:
            scaled = Beta(self.events + 1, self.trials - self.events + 1)
            ends = [*scaled.distribution().ppf([1e-4, 1 - 1e-4]), self._quantile(1e-4), self._quantile(1 - 1e-4)]
            margin = np.ptp(ends) / 4
            p = np.linspace(max(min(ends) - margin, 0), min(max(ends) + margin, 1), 802)[1:-1]
            before, likelihood, after = (part.pdf(p) for part in (self.before, scaled, self.after))
        return p, {"Prior": before, "Likelihood, scaled": likelihood, "Posterior": after}, discrete

    def tables(self, alpha: float) -> TableBuilders:
        discrete = {"Posterior": self._discrete_table} if isinstance(self.after, Discrete) else {}
        return discrete | {"ExactPosterior": self._exact_table}

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        return {} if isinstance(self.before, Discrete) else prior.tables()

    def information(self) -> dict[str, Any]:
        rows = {"Distribution": "Binomial", "Events": self.events, "Trials": self.trials}
        rows |= (
            {}
            if isinstance(self.after, Discrete)
            else {"Posterior": repr(self.after).replace(", lower=0, upper=1", "")}
        )
        return rows | {"Log Marginal Likelihood": self.log_evidence}


def _weights(prior: Prior) -> Floats:
    return np.array(prior.weights if isinstance(prior, Mixture | Discrete) else [1.0])


def prior_of_p(given: Mapping[str, object]) -> object:
    """From `prior={"p": ...}`."""
    for name in given.keys() - {"p"}:
        raise unknown("parameter in prior=:", name, ["p"])
    return given.get("p")


def _conjugate(prior: Any) -> Any:
    """The prior as a beta, a mixture of betas, or distinct values in order."""
    named: dict[str, Prior] = {"jeffreys": Jeffreys(), "uniform": Uniform()}
    prior = named.get(prior.lower(), prior) if isinstance(prior, str) else prior
    if isinstance(prior, Jeffreys) and not prior.conditional:
        return Beta(0.5, 0.5)
    if isinstance(prior, Uniform) and prior.lower <= 0 and prior.upper >= 1:
        return Beta(1, 1)
    if isinstance(prior, Beta) and prior.support == (0, 1) and prior.on is None:
        return prior
    if isinstance(prior, Mixture) and prior.support == (0, 1):
        return Mixture([_conjugate(part) for part in prior.priors], prior.weights)
    if isinstance(prior, Discrete):
        values, place = np.unique(prior.values, return_inverse=True)
        if values[0] < 0 or values[-1] > 1:
            raise ModelError("A proportion's values lie between 0 and 1. Divide percentages by 100.")
        return Discrete(values.tolist(), np.bincount(place, prior.weights))
    raise ModelError(
        f"{prior!r} has no exact update. Use Beta(a, b), Jeffreys(), a Mixture of Betas or Discrete(values, weights), "
        "or bayesreg.mcmc for any other prior."
    )
