"""A finite mixture's parameters, their labels, and the maximum of its likelihood."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.likelihoods.glm.distributions import Distribution
from bayesreg.likelihoods.glm.priors import WEAK_SPREAD
from bayesreg.likelihoods.mixtures import components
from bayesreg.likelihoods.mixtures import kernel as likelihood
from bayesreg.likelihoods.mixtures.kernel import Layout, Parts
from bayesreg.likelihoods.mixtures.search import Scale, Search
from bayesreg.model.base import Estimate
from bayesreg.model.links import Link
from bayesreg.model.regression import Regression
from bayesreg.options import DISPERSION_PRIORS
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.columns import Columns
from bayesreg.targets.likelihood import Likelihood, pack
from bayesreg.targets.modes import climb

_MOST_STARTS = 12
"""Each costs a climb, and a component of the proposal if it leads to a mode."""


class LabelledMixture(Regression):
    """The posterior is sampled with the components in order of their means. `parts` gives them in the printed order."""

    separation = "a component has only zeros, or only full counts"

    def __init__(
        self, design: Design, distribution: Distribution, link: Link, k: int, equal: bool, order: str, notes: Notes
    ) -> None:
        super().__init__(design, notes)
        if design.groups:
            raise ModelError("A mixture cannot have random effects. Add the group as a factor, or drop the term.")
        self.distribution, self.link, self.order, self.dispersion = distribution, link, order, distribution.dispersion
        self.observed, self.distinct = components.read(design, distribution, f"a {distribution.name} mixture")
        self.use_rows(self.distinct.first, self.distinct.freq)
        self.single, self.base_names = self.columns, self.coefficients
        self.layout = Layout(k, len(self.base_names), (1 if equal else k) * bool(self.dispersion))
        self.component_names = tuple(range(1, k + 1))
        self._check()
        self.scale = self._scale()
        share = self.count / self.count.sum()
        self.average_row = share @ self.single.matrix
        self._repeat_columns()
        self.prior_options = ("coeffprior", "weightprior", *(DISPERSION_PRIORS if self.dispersion else ()))
        self.likelihood = Likelihood(
            functools.partial(likelihood.compiled, distribution.row, distribution.normaliser, link.inverse),
            pack([*self.distinct.statistics, self.distinct.freq], [k, self.layout.dispersions]),
            size=len(self.rows),
            constant=float(design.freq @ distribution.constant(self.observed)),
            scratch=(4, 0),
            cost=2.0,
        )

    def _check(self) -> None:
        k, p, dispersions = self.layout
        y, trials, name = self.observed.y, self.observed.trials, self.design.left.text
        orders = ["mean", "Weight", *self.base_names, *["Dispersion"] * (dispersions > 1)]
        if self.order not in orders:
            raise unknown("order of the components:", self.order, orders)
        if not p:
            raise ModelError("A mixture's components need at least one coefficient. Write, say, 'y ~ 1'.")
        if clash := {"Weight", "Dispersion", "Stick"} & set(self.base_names):
            raise ModelError(f"The results need the name {listing(clash)} for themselves. Rename that column.")
        if np.ptp(y / trials) == 0:
            raise ModelError(f"{name} is the same in every row, so there are no components to tell apart.")
        if self.count.sum() < self.layout.first_stick + k - 1:
            raise ModelError(
                f"{self.count.sum():,.0f} observations are too few for the {self.layout.first_stick + k - 1} "
                f"parameters of {k} components. Lower k, or drop terms."
            )
        cells = len(self.design.patterns) <= p and not self.design.spec.formula.offsets
        if self.distribution.response == "binomial" and cells and trials.max() < 2 * k - 1:
            raise ModelError(
                f"{k} binomial components cannot be told apart with fewer than {2 * k - 1} trials in a row. Write the "
                "response as events/trials, or lower k."
            )
        if k * p > limits.COEFFICIENTS:
            raise ModelError(f"The components have {k * p:,} coefficients, and the limit is {limits.COEFFICIENTS:,}.")
        limits.require_memory(3 * k * k * self.single.matrix.size, "The components' columns", "Lower k, or drop terms.")

    def _scale(self) -> Scale:
        y, trials, _ = self.observed.take(self.rows)
        response, offset = self.distribution.response, self.single.offset
        eta = self.link.forward(
            (y + 0.5) / (trials + (response == "binomial")) if response in ("count", "binomial") else y
        )
        level = np.average(eta - offset, weights=self.count)
        deviation = eta - offset - level
        if response == "real":
            self.unit = float(np.sqrt(np.average(deviation**2, weights=self.count))) or float(np.ptp(y))
        typical = float(level + np.average(offset, weights=self.count))
        return Scale(eta, typical, max(WEAK_SPREAD * self.unit, float(np.abs(deviation).max()) / 2))

    def _repeat_columns(self) -> None:
        """The components' predictors lie end to end."""
        k, single = self.layout.k, self.single
        self.coefficients, self.listed, self.aliased = map(
            self._numbered, (self.coefficients, self.listed, self.aliased)
        )
        self.rows, self.count = np.tile(self.rows, k), np.tile(self.count, k)
        matrix, root, self.raw_root = (
            linalg.block_diag(*[block] * k) for block in (single.matrix, single.root, self.raw_root)
        )
        self.columns = Columns(matrix, np.tile(single.offset, k), root, np.zeros(len(root), bool))
        dispersions = self._numbered(["Dispersion"]) if self.layout.dispersions > 1 else ["Dispersion"]
        self.auxiliaries = [Parameter(name, 0.0) for name in dispersions[: self.layout.dispersions]]
        self.auxiliaries += [Parameter(name, 0.0, 1.0) for name in self._numbered(["Stick"])[:-1]]

    def _numbered(self, names: list[str]) -> list[str]:
        return [f"{name}_{j}" for j in self.component_names for name in names]

    # Labels

    def _key(self, parts: Parts, order: str) -> Floats:
        if order == "mean":
            return parts.beta @ self.average_row
        if order in self.base_names:
            return parts.beta[:, :, self.base_names.index(order)]
        return parts.phi if order == "Dispersion" else parts.weight

    def _sorted(self, parts: Parts, order: str) -> Parts:
        return parts.permuted(np.argsort(self._key(parts, order), axis=1, kind="stable"))

    def parts(self, x: Floats) -> Parts:
        return self._sorted(self.layout.split(x), self.order)

    def publish(self, x: Floats) -> dict[str, Floats]:
        parts = self.parts(x)
        names = [parameter.name for parameter in self.parameters[: self.layout.first_stick]] + self._numbered(
            ["Weight"]
        )
        values = np.hstack([parts.beta.reshape(len(x), -1), parts.phi[:, : self.layout.dispersions], parts.weight])
        return dict(zip(names, values.T))

    def posterior_mean(self, x: Floats) -> Floats:
        return np.asarray(self.layout.join(Parts(*(part.mean(axis=0)[None] for part in self.parts(x))))[0])

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        """Weights that are not given share what the others leave."""
        printed, first = self.publish(x[None]), self.layout.first_stick
        given = np.array([name in values for name in printed])[first:]
        new = np.array([values.get(name, value[0]) for name, value in printed.items()])
        weight, left = new[first:], 1 - new[first:][given].sum()
        if given.all() and abs(left) > 1e-3:
            raise ModelError(f"The initial weights must sum to 1, not {1 - left:g}.")
        weight[~given] *= left / (weight[~given].sum() or 1.0)
        parts = self.layout.split(new[None, :-1])._replace(weight=weight[None])
        return np.asarray(self.layout.join(self._sorted(parts, "mean"))[0])

    # Maxima

    @functools.cached_property
    def _found(self) -> tuple[Floats, Bools]:
        """Rough maxima that come near the highest sound one, and which are sound."""
        search = Search(self.layout, self.distribution, self.link, self.single, self.distinct, self.scale)
        parts, loglike = search.run(lambda parts: self._sound(self.layout.join(parts)))
        x = self.layout.join(self._sorted(parts, "mean"))
        sound = self._sound(x)
        near = loglike >= loglike[np.argmax(sound)] - 20 - 0.005 * self.distinct.freq.sum()
        return x[near], sound[near]

    def _sound(self, x: Floats) -> Bools:
        """False where a normal component has closed in on a few or tied values, where the likelihood has a spike."""
        _, phi, weight = self.layout.split(x)
        members = weight * self.distinct.freq.sum() - self.layout.p
        narrow = phi < 1e-3 * (phi * weight).sum(axis=1, keepdims=True)
        spike = (phi < 1e-20 * self.scale.spread**2) | (narrow & (members < 4.5))
        return np.asarray(~(spike | ((members < 0.5) & (self.layout.dispersions > 1))).any(axis=1))

    @functools.cached_property
    def ml(self) -> Estimate:
        x, sound = self._found
        flat = JointPrior(self.parameters, len(self.coefficients))

        def climbed(start: Floats) -> Estimate:
            found = Estimate.at(climb(replace(self.target_at(start, flat), jacobian=False), 40))
            reach = np.sqrt(np.diag(found.covariance))[: flat.coefficients] * np.linalg.norm(self.columns.root, axis=0)
            saturated = np.abs(self.columns.matrix @ found.x[: flat.coefficients] + self.columns.offset).max() > 15
            far = (reach > 1e3) & saturated & (not self.dispersion)
            return replace(found, infinite=[name for name, lost in zip(self.coefficients, far) if lost])

        estimates = [e for e in map(climbed, x[sound][:4]) if self._sound(e.x[None])[0] and np.isfinite(e.loglike)]
        if not estimates:
            start = self.layout.join(self.parts(x[np.argmax(sound), None]))[0]
            return Estimate(start, np.full((len(start),) * 2, np.nan), self.loglike(start), converged=False)
        best = max(estimates, key=lambda estimate: estimate.loglike + 1e-4 * estimate.converged)
        ordered = self.layout.join(self.parts(best.x[None]))[0]
        if np.allclose(ordered, best.x, rtol=1e-9, atol=0):
            return best
        return climbed(ordered) if best.converged else replace(best, x=ordered)

    @functools.cached_property
    def narrow_variance(self) -> float:
        """The smallest variance within a component that the data support well, and at least that of rounding."""
        x, sound = self._found
        _, phi, weight = (part[0] for part in self.layout.split(x[np.argmax(sound), None]))
        supported = weight * self.distinct.freq.sum() >= 20 + self.layout.p
        step = np.diff(np.unique(self.observed.y)).min()
        floor = max(step**2 / 12, 1e-16 * self.unit**2) * np.median(self.observed.weight)
        return float(max(phi[supported].min(initial=phi @ weight), floor))

    def starts(self) -> list[Floats]:
        x, sound = self._found
        parts = self.layout.split(np.vstack([x[sound][:_MOST_STARTS], x[~sound][:2]]))
        least = 0.2 * self.narrow_variance if self.dispersion else 0.0
        return list(self.layout.join(parts._replace(phi=np.maximum(parts.phi, least))))

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        first, x = self.layout.first_stick, self.ml.x
        steps = np.eye(len(x))[first:]  # The weights are linear in each stick.
        slopes = (self.layout.split(x + steps).weight - self.layout.split(x - steps).weight) / 2
        errors = np.sqrt(np.diag(slopes.T @ self.ml.covariance[first:, first:] @ slopes))
        weights = components.share_rows(self._numbered(["Weight"]), self.layout.split(x[None]).weight[0], errors, alpha)
        weights.loc[weights.index[-1], "DF"] = 0
        return [*super().ml_auxiliaries(alpha)[: self.layout.dispersions], weights]
