"""Poisson and negative binomial counts with extra zeros."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.likelihoods.family import Family
from bayesreg.likelihoods.glm.distributions import DISTRIBUTIONS, Form
from bayesreg.likelihoods.glm.kernel import STATISTICS, statistics_from
from bayesreg.likelihoods.glm.priors import EXTRA_DISPERSION, dispersion_readers
from bayesreg.likelihoods.glm.rows import GLMDistribution, log_density
from bayesreg.likelihoods.mixtures import components
from bayesreg.model.distribution import Batch
from bayesreg.model.estimates import MLFit
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.likelihood import FixedFit, Likelihood, PriorReaders
from bayesreg.model.links import LINKS, exponential
from bayesreg.model.weak_priors import note_decided, with_weak_prior
from bayesreg.priors import Beta
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment, JointPrior, Parameter, scalar_prior
from bayesreg.runtime.arrays import Floats, Part
from bayesreg.runtime.jit import Pointer, inline
from bayesreg.runtime.vecmath import log, log1p, logistic_tails, where
from bayesreg.targets.likelihood import SCORE, VALUE, WEIGHT, CompiledLikelihood, Data, compile_likelihood, pack
from bayesreg.thresholds import WEAK_SD

_FREQ = STATISTICS
"""The row of the data after the count distribution's four statistics."""
_COUNT, _TIMES_SEEN = range(2)
"""The rows of the table, which has a column for each distinct count."""
_LARGEST_ETA = 300.0
"""An extra zero explains any predictor, so one must be kept from overflowing."""


@dataclass(frozen=True)
class ZeroInflated(Family):
    """Counts with extra zeros. `fit` takes the names "zip" and "zinb"."""

    distribution: str

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> ZeroInflatedLikelihood:
        if link is not None and str(link).lower() != "log":
            raise ModelError(f"A zero-inflated model takes only the log link, not {link!r}.")
        return ZeroInflatedLikelihood(design, DISTRIBUTIONS[self.distribution])

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> ZeroInflatedDistribution:
        return ZeroInflatedDistribution(DISTRIBUTIONS[self.distribution])


class ZeroInflatedDistribution(GLMDistribution):
    def __init__(self, form: Form) -> None:
        super().__init__(form, LINKS["log"])
        self.parameters = (*self.parameters, Parameter("ZeroProb", 0.0, 1.0, default=Beta(1, 1)))

    def mean(self, eta: Floats, aux: Floats, batch: Batch) -> Floats:
        return (1 - aux[:, -1:]) * self.link.mean(eta)

    def simulate(self, eta: Floats, aux: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
        counts = self.form.draw(rng, self.link.mean(eta), self.phi(aux), np.ones(1))
        return np.where(rng.random(eta.shape) < aux[:, -1:], 0.0, counts)


@inline
def inflated(value: Any, zero: Any, log_extra: Any, log_rest: Any) -> Any:
    """From a count's own log density, its log density with extra zeros, and the chance that it is not one of them."""
    _, own, log_share, _ = logistic_tails(log_extra - log_rest - value)
    return where(zero, log_extra - log_share, log_rest + value), where(zero, own, 1.0)


@functools.cache
def _compiled(row: Callable[..., Any], normaliser: Callable[..., Any]) -> Pointer:
    def zero_inflated(
        eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats
    ) -> float:
        extra, phi = max(aux[len(aux) - 1], 1e-300), aux[0] if len(aux) > 1 else 1.0
        log_extra, log_rest = log(extra), log1p(-extra)
        y, b, c, d = statistics_from(data, first)
        count = data.rows[_FREQ, first:]
        total = by_phi = by_extra = 0.0
        if order == VALUE:
            for i in range(len(eta)):
                value = row(exponential(min(eta[i], _LARGEST_ETA)), y[i], b[i], c[i], d[i], phi)[0]
                total += count[i] * inflated(value, y[i] == 0.0, log_extra, log_rest)[0]
        else:
            scores, weights = out[SCORE], out[WEIGHT]
            for i in range(len(eta)):
                value, score, weight, slope = row(exponential(min(eta[i], _LARGEST_ETA)), y[i], b[i], c[i], d[i], phi)
                value, own = inflated(value, y[i] == 0.0, log_extra, log_rest)
                scores[i] = count[i] * own * score
                weights[i] = count[i] * own * max(weight - (1.0 - own) * score * score, 0.1 * weight)
                total, by_phi = total + count[i] * value, by_phi + count[i] * own * slope
                by_extra += count[i] * ((1.0 - own) / extra - own / (1.0 - extra))
        if first == 0:
            for i in range(data.table.shape[1]):
                value, slope = normaliser(data.table[_COUNT, i], 1.0, phi)
                total, by_phi = total + data.table[_TIMES_SEEN, i] * value, by_phi + data.table[_TIMES_SEEN, i] * slope
        aux_score[0] = by_phi
        aux_score[len(aux) - 1] = by_extra
        return total if total == total else -np.inf

    return compile_likelihood(zero_inflated)


class ZeroInflatedLikelihood(Likelihood):
    separation = "a cell of the data has only zero counts"
    component_names = ("ExtraZero", "Count")
    response_kind = "count"
    distribution: ZeroInflatedDistribution

    def __init__(self, design: Design, form: Form) -> None:
        self.design, self.form, self.distribution = design, form, ZeroInflatedDistribution(form)
        self.observed, distinct = components.read(design, form, "a zero-inflated model")
        self.outcome, self.rows, self.count = form.outcome(self.observed), distinct.first, distinct.freq
        y = self.observed.y[self.rows]
        if not y.any():
            raise ModelError(f"Every value of {design.left.text} is 0, so there is no count to model.")
        self.signs = np.where(y == 0, -1.0, 0.0)
        values, place = np.unique(y, return_inverse=True)
        self.kernel = CompiledLikelihood(
            functools.partial(_compiled, form.row, form.normaliser),
            pack([*distinct.statistics, self.count], table=[values, np.bincount(place, self.count)]),
            size=len(y),
            constant=float(design.freq @ form.constant(self.observed)),
            separable=True,
            cost=3.0,
        )

    def in_printed_order(self, x: Floats) -> Floats:
        return x

    def joint(self, eta: Floats, aux: Floats, part: Part, y: Floats | None = None) -> Floats:
        observed, extra = self.observed.take(part), aux[:, -1:]
        observed = observed if y is None else observed._replace(y=y)
        count = log_density(self.form, self.distribution.link, observed, eta, self.distribution.phi(aux))
        with np.errstate(divide="ignore"):
            return np.array([np.where(observed.y == 0, np.log(extra), -np.inf), np.log1p(-extra) + count])

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        return np.asarray(np.logaddexp(*self.joint(eta, aux, part)))

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        """As if most of the zeros were extra, and as if few were."""
        y, starts = self.observed.y[self.rows], []
        zeros = (self.count @ (y == 0) + 0.5) / (self.count.sum() + 1)
        for own_zeros, phi, extra in ((0.1, 0.3, 0.7), (1.0, 1.0, 0.1)):
            beta = fixed.project(np.log(y + 0.5), self.count * (y + 0.5) * np.where(y == 0, own_zeros, 1.0))
            starts.append(np.concatenate([beta, [phi] if self.form.dispersion else [], [extra * zeros]]))
        return starts

    def _at_zero(self, ml: MLFit, first: int) -> list[str]:
        return [parameter.name for j, parameter in enumerate(self.parameters, first) if ml.is_zero(j)]

    def ml_doubt(self, fit: FixedFit) -> str:
        if (names := self._at_zero(fit.ml, fit.p)) and not fit.ml.infinite:
            return f"The maximum likelihood estimate of {listing(names)} is 0: a simpler family fits as well."
        return ""

    def ml_rows(self, ml: MLFit, first: int, alpha: float) -> list[pd.DataFrame]:
        table = pd.concat(super().ml_rows(ml, first, alpha))
        table.loc[self._at_zero(ml, first), ["Estimate", "StdErr", "Lower", "Upper"]] = [0.0, np.nan, np.nan, np.nan]
        return [table]

    def prior_readers(self, first: int, notes: Notes) -> PriorReaders:
        last, share = first + len(self.parameters) - 1, self.parameters[-1]
        readers = dispersion_readers([first], self.form) if self.form.dispersion else {}
        return readers | {
            name: functools.partial(scalar_prior, last, share, name) for name in (share.name, "weightprior")
        }

    def default_prior(self, index: int, fit: FixedFit) -> Assignment:
        if self.form.dispersion and index == fit.p:
            return Assignment.weak_default((index,), EXTRA_DISPERSION)
        return super().default_prior(index, fit)

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        components.require_proper(prior, chosen)
        note_decided(fit, chosen.unstated, self.separation, notes)
        y = self.observed.y[self.rows]
        typical = float(np.log(np.average(y[y > 0], weights=self.count[y > 0])))
        return with_weak_prior(prior, fit, chosen.unstated, typical, WEAK_SD)

    def information(self) -> dict[str, object]:
        return {
            "Distribution": f"Zero-Inflated {self.form.label}",
            "Link Function": self.distribution.link.label,
            "Dependent Variable": self.design.left.text,
        }
