"""Finite mixtures of regressions."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.likelihoods.family import Family, find_link
from bayesreg.likelihoods.glm.rows import log_density
from bayesreg.likelihoods.mixtures import components, kernel, priors
from bayesreg.likelihoods.mixtures.components import COMPONENTS
from bayesreg.likelihoods.mixtures.distribution import MixtureDistribution
from bayesreg.likelihoods.mixtures.kernel import Layout, Parts
from bayesreg.likelihoods.mixtures.maxima import Components
from bayesreg.model.estimates import MLFit, wald_rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.least_squares import LeastSquares
from bayesreg.model.likelihood import FixedFit, Likelihood, PriorReaders
from bayesreg.model.regression import Regression
from bayesreg.model.weak_priors import with_weak_prior
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment, JointPrior, Parameter
from bayesreg.runtime import limits
from bayesreg.runtime.arguments import whole_number
from bayesreg.runtime.arrays import Floats, Part
from bayesreg.targets.likelihood import CompiledLikelihood, pack
from bayesreg.targets.mixture import MixtureTarget

MOST_COMPONENTS = 20


@dataclass(frozen=True)
class Mixture(Family):
    """A mixture of `k` regressions, each with its own coefficients.

    Parameters
    ----------
    distribution
        Of every component: "normal", "poisson", "binomial" or "exponential".
    k
        The number of components.
    equal_dispersion
        Whether normal components share one variance.
    order
        What the components are numbered by: "mean" (the mean response at the average covariates), "Dispersion",
        "Weight", or a coefficient's name. The default is the mean or, where the means are not clearly apart,
        whichever parameter tells the components apart best.
    """

    distribution: str = "normal"
    k: int = 2
    _: KW_ONLY
    equal_dispersion: bool = False
    order: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "distribution", str(self.distribution).lower())
        object.__setattr__(self, "k", whole_number(self.k, "k, the number of components,", 2))
        if self.distribution not in COMPONENTS:
            raise unknown("distribution of a mixture's components:", self.distribution, COMPONENTS)
        if self.k > MOST_COMPONENTS:
            raise ModelError(f"k is {self.k:,}, and the limit is {MOST_COMPONENTS} components.")
        if not isinstance(self.equal_dispersion, bool):
            raise ModelError(f"equal_dispersion takes True or False, not {self.equal_dispersion!r}.")
        if self.equal_dispersion and self.distribution != "normal":
            raise ModelError(f"{self.distribution.title()} components have no dispersion. Leave out equal_dispersion.")

    def likelihood(self, design: Design, link: str | None, notes: Notes) -> MixtureLikelihood:
        return MixtureLikelihood(design, self.restored(design, link, {}), self.order or "mean")

    def model(self, design: Design, link: str | None, notes: Notes) -> Regression:
        likelihood = self.likelihood(design, link, notes)
        model = Regression.of(likelihood, notes)
        if self.order or (order := likelihood.components.clearest_order(model.fixed_fit.ml)) == "mean":
            return model
        return replace(self, order=order).model(design, link, notes)

    def settled(self, model: Regression) -> Mixture:
        assert isinstance(model.likelihood, MixtureLikelihood)
        return replace(self, order=model.likelihood.components.order)

    def restored(self, design: Design, link: str | None, learnt: Mapping[str, Any]) -> MixtureDistribution:
        form = COMPONENTS[self.distribution]
        dispersions = 0 if not form.dispersion else 1 if self.equal_dispersion else self.k
        return MixtureDistribution(form, find_link(link, form.links, form.name), self.k, dispersions)


class MixtureLikelihood(Likelihood):
    separation = "a component has only zeros, or only full counts"
    dic_note = "DIC depends on how a mixture is parameterised. To choose the number of components, prefer loo()."
    distribution: MixtureDistribution

    def __init__(self, design: Design, distribution: MixtureDistribution, order: str) -> None:
        if design.groups:
            raise ModelError("A mixture cannot have random effects. Add the group as a factor, or drop the term.")
        self.design, self.distribution, self.form, link = design, distribution, distribution.form, distribution.link
        k, _, dispersions = distribution.layout
        self.observed, distinct = components.read(design, self.form, f"a {self.form.name} mixture")
        self.outcome, self.response_kind = self.form.outcome(self.observed), self.form.response
        self.rows, self.count = np.tile(distinct.first, k), np.tile(distinct.freq, k)
        self.component_names = tuple(range(1, k + 1))
        one = FixedEffects.of(design, distinct.first, distinct.freq)
        self.layout = Layout(k, len(one.names), dispersions)
        self._check(one, order)
        self.components = Components(self.distribution, self.layout, one, self.observed, distinct, order)
        self.unit, self._weights = self.components.unit, [f"Weight_{j}" for j in self.component_names]
        self.kernel = CompiledLikelihood(
            functools.partial(kernel.compiled, self.form.row, self.form.normaliser, link.inverse),
            pack([*distinct.statistics, distinct.freq], [k, dispersions]),
            size=len(self.rows),
            constant=float(design.freq @ self.form.constant(self.observed)),
            scratch=(4, 0),
            cost=2.0,
        )

    def _check(self, one: FixedEffects, order: str) -> None:
        (k, p, dispersions), (y, trials, _), design = self.layout, self.observed, self.design
        orders = ["mean", "Weight", *one.names, *(["Dispersion"] if dispersions > 1 else [])]
        if order not in orders:
            raise unknown("order of the components:", order, orders)
        if not p:
            raise ModelError("A mixture's components need at least one coefficient. Write, say, 'y ~ 1'.")
        if clash := {"Weight", "Dispersion", "Stick"} & set(one.names):
            raise ModelError(f"The results need the name {listing(clash)} for themselves. Rename that column.")
        if np.ptp(y / trials) == 0:
            raise ModelError(f"{design.left.text} is the same in every row, so there are no components to tell apart.")
        if design.freq.sum() < (needed := self.layout.first_stick + k - 1):
            raise ModelError(
                f"{design.freq.sum():,.0f} observations are too few for the {needed} parameters of {k} components. "
                "Lower k, or drop terms."
            )
        cells = len(design.patterns) <= p and not design.spec.formula.offsets
        if self.form.response == "binomial" and cells and trials.max() < 2 * k - 1:
            raise ModelError(
                f"{k} binomial components cannot be told apart with fewer than {2 * k - 1} trials in a row. Write the "
                "response as events/trials, or lower k."
            )
        if k * p > limits.COEFFICIENTS:
            raise ModelError(f"The components have {k * p:,} coefficients, and the limit is {limits.COEFFICIENTS:,}.")
        limits.require_memory(3 * k * k * one.columns.matrix.size, "The components' columns", "Lower k, or drop terms.")

    @property
    def numeric_roles(self) -> Collection[str]:
        return () if self.form.is_binary(self.design.left.kind) else super().numeric_roles

    def fixed_effects(self, keep: Collection[str] = ()) -> FixedEffects:
        return self.components.one.repeated(self.component_names)

    def joint(self, eta: Floats, aux: Floats, part: Part, y: Floats | None = None) -> Floats:
        (phi, weight), observed = self.distribution.dispersions_and_weights(aux), self.observed.take(part)
        observed = observed if y is None else observed._replace(y=y)
        with np.errstate(divide="ignore"):
            log_weight = np.log(weight).T[..., None]
        return log_weight + log_density(self.form, self.distribution.link, observed, eta, phi.T[..., None])

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        return np.asarray(special.logsumexp(self.joint(eta, aux, part), axis=0))

    # Maximum likelihood

    def starts(self, fixed: FixedEffects) -> list[Floats]:
        return self.components.starts()

    def known_maximum(self, fixed: FixedEffects, least_squares: LeastSquares | None) -> MLFit:
        flat = JointPrior((*map(Parameter, fixed.names), *self.parameters), len(fixed.names))
        return self.components.maximum(fixed, lambda x: replace(self.target_at(x, fixed, flat), jacobian=False))

    def ml_rows(self, ml: MLFit, first: int, alpha: float) -> list[pd.DataFrame]:
        layout, x, sticks = self.layout, ml.x, slice(self.layout.first_stick, None)
        steps = np.eye(len(x))[sticks]  # The weights are linear in each stick.
        slopes = (layout.split(x + steps).weight - layout.split(x - steps).weight) / 2
        errors = np.sqrt(np.diag(slopes.T @ ml.covariance[sticks, sticks] @ slopes))
        weights = wald_rows(self._weights, layout.split(x[None]).weight[0], errors, alpha, (0.0, 1.0))
        weights.loc[self._weights[-1], "DF"] = 0
        return [*super().ml_rows(ml, first, alpha)[: layout.dispersions], weights]

    # The posterior

    def prior_readers(self, first: int, notes: Notes) -> PriorReaders:
        return priors.readers(self.components, self.design.freq, self.design.left.text)

    def default_prior(self, index: int, fit: FixedFit) -> Assignment:
        return priors.default(self.components, index)

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        components.require_proper(prior, chosen)
        scale = self.components.scale
        for own in np.repeat(np.eye(self.layout.k, dtype=bool), self.layout.p, axis=1):
            prior = with_weak_prior(prior, fit, chosen.unstated & own, scale.typical, scale.spread)
        return priors.in_order(self.components, prior)

    def own_target(self, prior: JointPrior, fit: FixedFit) -> MixtureTarget:
        own = self.components
        return MixtureTarget.whitened(
            fit.starts,
            lambda x: self.target_at(x, fit.fixed, prior),
            lambda x: own.as_sampled(self.layout.split(x[None]))[0],
            own.one.columns,
            own.average_row,
            priors.conjugate_priors(own, prior),
            priors.exchangeable(own, prior),
        )

    def review(self, prior: JointPrior, x: Floats, notes: Notes) -> None:
        parts, order = self.components.printed(x), self.components.order
        low, middle = np.quantile(np.diff(self.components.key(parts, order), axis=1), [0.05, 0.5], axis=0)
        if len(close := np.flatnonzero(low < 0.25 * middle)):
            notes.add(
                f"Components {listing(f'{j + 1} and {j + 2}' for j in close)} overlap: they cannot be told apart by "
                f"{order}, so each one's estimates mix the two and exaggerate their difference. Predictions and the "
                "fitted density are not affected. Lower k, or number the components otherwise with order=."
            )
        if (empty := np.mean(parts.weight.min(axis=1) * self.components.total < 1)) > 0.25:
            notes.add(
                f"In {empty:.0%} of the draws a component expects under one observation, and its parameters then come "
                "from the prior. The data may not need so many components."
            )

    # What is printed

    def in_printed_order(self, x: Floats) -> Floats:
        return self.layout.join(self.components.printed(x))

    def publish(self, x: Floats, names: Sequence[str]) -> dict[str, Floats]:
        parts, layout = self.components.printed(x), self.layout
        values = np.hstack([parts.beta.reshape(len(x), -1), parts.phi[:, : layout.dispersions], parts.weight])
        return dict(zip([*names[: layout.first_stick], *self._weights], values.T))

    def with_values(self, x: Floats, names: Sequence[str], values: dict[str, float]) -> Floats:
        """Weights that are not given share what the others leave."""
        printed, given = self.publish(x[None], names), np.array([name in values for name in self._weights])
        new = np.array([values.get(name, value[0]) for name, value in printed.items()])
        weight = new[self.layout.first_stick :]
        left = 1 - weight[given].sum()
        if given.all() and abs(left) > 1e-3:
            raise ModelError(f"The initial weights must sum to 1, not {1 - left:g}.")
        weight[~given] *= left / (weight[~given].sum() or 1.0)
        return np.asarray(
            self.components.as_sampled(self.layout.split(new[None, :-1])._replace(weight=weight[None]))[0]
        )

    def posterior_mean(self, x: Floats) -> Floats:
        return np.asarray(self.layout.join(Parts(*(part.mean(axis=0)[None] for part in self.components.printed(x))))[0])

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        tables = prior.tables()
        table = tables["ParmPrior"] = tables["ParmPrior"].iloc[: self.layout.dispersions].copy()
        table.loc[", ".join(self._weights)] = f"Dirichlet({listing(priors.dirichlet(self.layout, prior), 20)})"
        table.attrs["note"] = "The priors are restricted to components in order."
        return tables

    def information(self) -> dict[str, object]:
        return {
            "Distribution": f"{self.form.label} Mixture",
            "Components": self.layout.k,
            "Components Ordered By": self.components.order,
            "Link Function": self.distribution.link.label,
            "Dependent Variable": self.design.left.text,
        }
