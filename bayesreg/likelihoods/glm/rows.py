"""A generalised linear model's response: its distribution, and its observations pooled into rows."""

import functools
from typing import Any

import numpy as np

from bayesreg.design import Design
from bayesreg.errors import ModelError
from bayesreg.likelihoods.glm import kernel
from bayesreg.likelihoods.glm.distributions import Form, Observed, Pool
from bayesreg.likelihoods.glm.responses import read_response
from bayesreg.model.distribution import Batch, Distribution
from bayesreg.model.links import Link
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats, distinct_rows
from bayesreg.targets.likelihood import CompiledLikelihood, pack


class GLMDistribution(Distribution):
    link: Link

    def __init__(self, form: Form, link: Link, known_dispersion: bool = False) -> None:
        self.form, self.link, self.scale, self.discrete = form, link, link.label, form.discrete
        self.dispersion = "" if known_dispersion else form.dispersion
        if self.dispersion:
            self.parameters = (
                Parameter("Dispersion", 0.0, scales_variance=self.dispersion == "scale", weight_power=1),
            )
        self.domain = link.domain(*form.range)

    def phi(self, aux: Floats) -> Floats:
        """The dispersion's draws, as a column."""
        return aux[:, :1] if self.dispersion else np.ones((len(aux), 1))

    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats:
        """NaN where the link gives no mean that the family allows."""
        (lower, upper), mean = self.domain, self.link.mean(eta)
        return np.where((eta > lower) & (eta < upper), mean, np.nan) if np.isfinite(self.domain).any() else mean

    def simulate(self, eta: Floats, aux: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
        trials, weight, se = map(batch.exposure, ("trials", "weight", "se"))
        mean = self.mean(eta, aux, batch)
        draws = self.form.draw(rng, np.where(np.isnan(mean), 0.5, mean), self.phi(aux) * se**2 / weight, trials)
        return np.where(np.isnan(mean), np.nan, draws)


def log_density(form: Form, link: Link, observed: Observed, eta: Floats, phi: Floats) -> Floats:
    """Of each observation on its own, by the same formulas as the kernel's."""
    statistics = form.statistics(observed, Pool.of_singles(len(observed.y)))
    with np.errstate(all="ignore"):
        value = form.row(link.inverse(eta), *statistics, phi)[0]
        normaliser = form.normaliser(form.normalised_by(observed), observed.weight, phi)[0]
        return np.asarray(value + normaliser + form.constant(observed))


class PooledRows:
    """Observations with the same predictor share a row of the likelihood, wherever that is exact."""

    def __init__(self, design: Design, distribution: GLMDistribution) -> None:
        if design.strata:
            raise ModelError("strata() is for Cox and piecewise models. Here, add the column as a factor.")
        self.form, self.link, self.freq = distribution.form, distribution.link, design.freq
        self.observed, self.event_labels = read_response(design, self.form)
        if self.form.name == "betabinomial" and self.observed.trials.max() < 2:
            raise ModelError("With one trial a row there is no extra-binomial variation. Use family='binomial'.")
        y, trials, weight = self.observed
        self.pool = self._pool(design)
        self.mean, self.weight = self.pool.mean(y / trials, weight * trials)
        """Each row's mean response and total weight."""
        self.kernel = self._kernel(distribution)

    @functools.cached_property
    def mean_weight(self) -> float:
        """A weight divides the dispersion, so this is the unit of one that has no other."""
        return float(np.average(self.observed.weight, weights=self.freq))

    def _pool(self, design: Design) -> Pool:
        if len(design.patterns) == design.size and np.array_equal(design.pattern, np.arange(design.size)):
            return Pool(design.pattern, design.freq, design.pattern)
        keys = [design.pattern, *([design.offset] if design.spec.formula.offsets else [])]
        keys += self.form.pooled_by(self.observed)
        keys += [column for group in design.groups for column in (group.codes, *group.matrix.T)]
        first, row = distinct_rows(keys, design.size)
        return Pool(row, design.freq, first)

    def _kernel(self, distribution: GLMDistribution) -> CompiledLikelihood:
        form, link, observed, domain = self.form, self.link, self.observed, distribution.domain
        table = np.empty((3, 0))
        if form.normaliser is not kernel.no_normaliser:
            by = form.normalised_by(observed)
            keys = [by] if form.normaliser is kernel.root_normaliser else [by, observed.weight]
            first, row = distinct_rows(keys, len(by))
            table = np.array([by[first], observed.weight[first], np.bincount(row, self.freq)])
        return CompiledLikelihood(
            functools.partial(kernel.compiled, form.row, form.normaliser, link.inverse, domain),
            pack(form.statistics(observed, self.pool), table=table),
            size=len(self.pool.first),
            constant=float(self.freq @ form.constant(observed)),
            separable=True,
            log_concave=not distribution.dispersion and link.name in form.log_concave,
            domain=domain,
            cost=max(form.cost, 2.0 if link.name in ("probit", "cloglog") else 1.0),
        )

    def signs(self) -> Floats | None:
        """A row with no events, or nothing else, keeps gaining as its mean goes to the end of the range."""
        if not self.form.discrete:
            return None
        none, every = self.mean == 0, (self.mean == 1) & (self.form.response == "binomial")
        if not self.link.power:
            return np.where(none, -1.0, every & (self.link.name != "log"))
        return none.astype(float) if self.link.name.startswith("inverse") else None

    def rough_means(self) -> tuple[Floats, float]:
        """Each row's mean response, pulled inside the link's range, and the overall one."""
        mean, weight = self.mean, self.weight
        if self.form.discrete:
            extra = 1.0 if self.form.response == "binomial" else 0.0
            return (weight * mean + 0.5) / (weight + extra), float((weight @ mean + 0.5) / (weight.sum() + extra))
        if self.form.response == "real" and self.link.name in ("logit", "probit", "cloglog"):
            mean = np.clip(mean, 0.02, 0.98)
        elif self.form.response == "real" and self.link.name != "identity":
            floor = 0.1 * (np.average(np.abs(mean), weights=weight) or 1.0)
            sign = -1.0 if self.link.name == "inverse" and weight @ mean < 0 else 1.0
            mean = sign * np.maximum(sign * mean, floor)
        return mean, float(np.average(mean, weights=weight))

    def terms(self, eta: Floats | float) -> Any:
        """The row formula's results at these predictors and a dispersion of 1."""
        with np.errstate(all="ignore"):
            return self.form.row(self.link.inverse(np.asarray(eta)), *self.kernel.data.rows, 1.0)

    def exact_predictors(self) -> Floats | None:
        """Those that match every observation, which may be infinite. None if observations in one row differ."""
        y = self.observed.y
        if np.abs(y - self.mean[self.pool.row]).max() > 1e-14 * np.abs(y).max():
            return None
        with np.errstate(all="ignore"):
            return self.link.forward(self.mean)
