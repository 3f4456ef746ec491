"""A finite mixture's components: their order, and the maxima of their likelihood."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.likelihoods.glm.distributions import Observed
from bayesreg.likelihoods.mixtures.components import Distinct
from bayesreg.likelihoods.mixtures.distribution import MixtureDistribution
from bayesreg.likelihoods.mixtures.kernel import Layout, Parts
from bayesreg.likelihoods.mixtures.search import Scale, Search
from bayesreg.model.estimates import MLFit
from bayesreg.model.fixed import FixedEffects
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.modes import climb
from bayesreg.thresholds import WEAK_SD

_MOST_STARTS = 12
"""Each costs a climb, and a component of the proposal if it leads to a mode."""
_CLEAR_GAP = 3.0
"""In standard errors. Components this far apart trade places in about one draw in a thousand."""
_SATURATED = 15.0
"""A predictor beyond this gives a probability or a rate of under a millionth."""


class Components:
    """They are sampled in order of their means, and printed in the `order` that the user chose."""

    def __init__(
        self, distribution: MixtureDistribution, layout: Layout, one: FixedEffects, observed: Observed,
        distinct: Distinct, order: str,
    ) -> None:  # fmt: skip
        """`one` has the effects of a single component."""
        self.distribution, self.layout, self.one, self.order = distribution, layout, one, order
        self.observed, self.distinct, self.total = observed, distinct, distinct.freq.sum()
        self.average_row = distinct.freq / self.total @ one.columns.matrix
        form, offset, (y, trials, _) = distribution.form, one.columns.offset, observed.take(distinct.first)
        extra = 1.0 if form.response == "binomial" else 0.0
        eta = distribution.link.forward((y + 0.5) / (trials + extra) if form.discrete else y)
        level = np.average(eta - offset, weights=distinct.freq)
        deviation, self.unit = eta - offset - level, 1.0
        if form.response == "real":
            self.unit = float(np.sqrt(np.average(deviation**2, weights=distinct.freq))) or float(np.ptp(y))
        typical = float(level + np.average(offset, weights=distinct.freq))
        self.scale = Scale(eta, typical, max(WEAK_SD * self.unit, float(np.abs(deviation).max()) / 2))

    def key(self, parts: Parts, order: str) -> Floats:
        if order == "mean":
            return parts.beta @ self.average_row
        if order in self.one.names:
            return parts.beta[:, :, self.one.names.index(order)]
        return parts.phi if order == "Dispersion" else parts.weight

    def clearest_order(self, ml: MLFit) -> str:
        """The mean, unless it cannot tell some components apart and one of their parameters can."""
        if not ml.converged or ml.infinite:
            return "mean"
        # The keys are linear, so their changes along the columns of a root give their covariances.
        values, vectors = np.linalg.eigh(ml.covariance)
        parts = self.layout.split(np.vstack([ml.x, ml.x + (vectors * np.sqrt(np.maximum(values, 0.0))).T]))

        def least_gap(order: str) -> float:
            keys = self.key(parts, order)
            gaps = np.diff(keys[:, np.argsort(keys[0])], axis=1)
            return float((gaps[0] / np.linalg.norm(gaps[1:] - gaps[0], axis=0)).min())

        best = max([*self.one.names, *(["Dispersion"] if self.layout.dispersions > 1 else [])], key=least_gap)
        return best if least_gap("mean") < _CLEAR_GAP <= least_gap(best) else "mean"

    def sorted(self, parts: Parts, order: str) -> Parts:
        return parts.permuted(np.argsort(self.key(parts, order), axis=1, kind="stable"))

    def printed(self, x: Floats) -> Parts:
        return self.sorted(self.layout.split(x), self.order)

    def as_sampled(self, parts: Parts) -> Floats:
        return self.layout.join(self.sorted(parts, "mean"))

    @functools.cached_property
    def _rough_maxima(self) -> tuple[Floats, Bools]:
        """Those that come near the highest sound one, and which are sound."""
        distribution = self.distribution
        search = Search(self.layout, distribution.form, distribution.link, self.one.columns, self.distinct, self.scale)
        parts, loglike = search.run(lambda parts: self._sound(self.layout.join(parts)))
        x = self.as_sampled(parts)
        sound = self._sound(x)
        near = loglike >= loglike[np.argmax(sound)] - 20 - 0.005 * self.total
        return x[near], sound[near]

    def _sound(self, x: Floats) -> Bools:
        """False where a normal component has closed in on a few or tied values, where the likelihood has a spike."""
        _, phi, weight = self.layout.split(x)
        members = weight * self.total - self.layout.p
        narrow = phi < 1e-3 * (phi * weight).sum(axis=1, keepdims=True)
        spike = (phi < 1e-20 * self.scale.spread**2) | (narrow & (members < 4.5))
        return np.asarray(~(spike | ((members < 0.5) & (self.layout.dispersions > 1))).any(axis=1))

    def maximum(self, fixed: FixedEffects, likelihood_at: Callable[[Floats], DenseTarget]) -> MLFit:
        """The highest sound maximum, with its components in the printed order."""
        (x, sound), p = self._rough_maxima, len(fixed.names)

        def climbed(start: Floats) -> MLFit:
            found = MLFit.at(climb(likelihood_at(start), 40))
            reach = found.errors[:p] * np.linalg.norm(fixed.columns.root, axis=0)
            saturated = not self.layout.dispersions and np.abs(fixed.eta(found.x[:p])).max() > _SATURATED
            return replace(found, infinite=[name for name, far in zip(fixed.names, reach > 1e3) if far and saturated])

        fits = [fit for fit in map(climbed, x[sound][:4]) if self._sound(fit.x[None])[0] and np.isfinite(fit.loglike)]
        if not fits:
            start = self.layout.join(self.printed(x[np.argmax(sound), None]))[0]
            return MLFit.irregular(start, float(likelihood_at(start).log_density(np.zeros((1, len(start))))[1][0]))
        best = max(fits, key=lambda fit: fit.loglike + (1e-4 if fit.converged else 0.0))
        ordered = self.layout.join(self.printed(best.x[None]))[0]
        if np.allclose(ordered, best.x, rtol=1e-9, atol=0):
            return best
        return climbed(ordered) if best.converged else replace(best, x=ordered)

    @functools.cached_property
    def narrow_variance(self) -> float:
        """The smallest variance within a component that the data support well, and at least that of rounding."""
        x, sound = self._rough_maxima
        _, phi, weight = (part[0] for part in self.layout.split(x[np.argmax(sound), None]))
        supported = weight * self.total >= 20 + self.layout.p
        step = np.diff(np.unique(self.observed.y)).min()
        floor = max(step**2 / 12, 1e-16 * self.unit**2) * np.median(self.observed.weight)
        return float(max(phi[supported].min(initial=phi @ weight), floor))

    def starts(self) -> list[Floats]:
        x, sound = self._rough_maxima
        parts = self.layout.split(np.vstack([x[sound][:_MOST_STARTS], x[~sound][:2]]))
        least = 0.2 * self.narrow_variance if self.layout.dispersions else 0.0
        return list(self.layout.join(parts._replace(phi=np.maximum(parts.phi, least))))
