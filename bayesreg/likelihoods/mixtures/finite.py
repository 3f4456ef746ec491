"""Finite mixtures of regressions."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.design import Rows
from bayesreg.errors import listing
from bayesreg.likelihoods.glm.distributions import Observed
from bayesreg.likelihoods.glm.likelihood import log_density
from bayesreg.likelihoods.mixtures import components, priors
from bayesreg.likelihoods.mixtures.labelled import LabelledMixture
from bayesreg.options import Options
from bayesreg.priors.coefficients import Choice, Coefficients
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.base import Target
from bayesreg.targets.mixture import MixtureTarget


class MixtureModel(LabelledMixture):
    """Adds the priors, the posterior and predictions."""

    dic_note = "DIC depends on how a mixture is parameterised. To choose the number of components, prefer loo()."

    # Priors

    def prior(self, options: Options) -> JointPrior:
        """A prior given for a coefficient without a number is that of every component."""
        if isinstance(given := options.coeffprior, Mapping):
            shared = [name for name in given if name in self.design.names and name not in self.listed]
            each = {numbered: given[name] for name in shared for numbered in self._numbered([name])}
            options = replace(options, coeffprior=each | {name: given[name] for name in given if name not in shared})
        return super().prior(options)

    def for_priors(self) -> Coefficients:
        known = super().for_priors()
        return replace(known, terms={term: self._numbered(names) for term, names in known.terms.items()})

    def auxiliary_priors(self, options: Options) -> list[Assignment]:
        return priors.auxiliary_priors(self, options)

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        components.require_proper(prior, choice, default)
        for own in np.repeat(np.eye(self.layout.k, dtype=bool), self.layout.p, axis=1):
            prior = self.with_weak_prior(prior, default & own, self.scale.typical, self.scale.spread)
        return priors.in_order(self, prior)

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        return {}

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        tables = prior.tables()
        table = tables["ParmPrior"] = tables["ParmPrior"].iloc[: self.layout.dispersions].copy()
        table.loc[", ".join(self._numbered(["Weight"]))] = f"Dirichlet({listing(priors.dirichlet(self, prior), 20)})"
        table.attrs["note"] = "The priors are restricted to components in order."
        return tables

    def target(self, prior: JointPrior) -> Target:
        def relabel(x: Floats) -> Floats:
            return np.asarray(self.layout.join(self._sorted(self.layout.split(x[None]), "mean"))[0])

        return MixtureTarget.whitened(
            self.starts(), functools.partial(self.target_at, prior=prior), relabel, self.single, self.average_row,
            priors.stand_in(self, prior), priors.exchangeable(self, prior),
        )  # fmt: skip

    def review(self, prior: JointPrior, x: Floats) -> None:
        parts = self.parts(x)
        low, middle = np.quantile(np.diff(self._key(parts, self.order), axis=1), [0.05, 0.5], axis=0)
        if len(close := np.flatnonzero(low < 0.25 * middle)):
            self.notes.add(
                f"Components {listing(f'{j + 1} and {j + 2}' for j in close)} overlap: they cannot be told apart by "
                f"{self.order}, so each one's estimates mix the two and exaggerate their difference. Predictions "
                "and the fitted density are not affected. Lower k, or number the components otherwise with order=."
            )
        if (empty := np.mean(parts.weight.min(axis=1) * self.distinct.freq.sum() < 1)) > 0.25:
            self.notes.add(
                f"In {empty:.0%} of the draws a component expects under one observation, and its parameters then come "
                "from the prior. The data may not need so many components."
            )

    # Predictions. Predictors have a first axis of components.

    def linear_predictor(self, x: Floats, rows: Rows, part: slice, effects: str = "fitted", seed: int = 0) -> Floats:
        return np.asarray(self.parts(x).beta.swapaxes(0, 1) @ rows.matrix[part][:, self.kept].T + rows.offset[part])

    def mean(self, eta: Floats, x: Floats) -> Floats:
        return np.asarray(np.einsum("dk,kdr->dr", self.parts(x).weight, self.link.mean(eta)))

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        _, phi, share = self.parts(x)
        trials, weight = (self.design.exposure(rows, role)[part] for role in ("trials", "weight"))
        label = (rng.random(eta.shape[1:]) > np.cumsum(share, axis=1).T[:-1, :, None]).sum(axis=0)
        mean = self.link.mean(np.take_along_axis(eta, label[None], axis=0)[0])
        return np.asarray(
            self.distribution.draw(rng, mean, np.take_along_axis(phi, label, axis=1) / weight, trials), float
        )

    def joint(self, eta: Floats, x: Floats, observed: Observed) -> Floats:
        """By component, draw and row, the log of the component's weight times its density."""
        _, phi, weight = self.parts(x)
        with np.errstate(divide="ignore"):
            return np.log(weight).T[..., None] + log_density(
                self.distribution, self.link, observed, eta, phi.T[..., None]
            )

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        return np.asarray(special.logsumexp(self.joint(eta, x, self.observed.take(part)), axis=0))

    def information(self) -> dict[str, Any]:
        rows = {"Distribution": f"{self.distribution.label} Mixture", "Components": self.layout.k}
        rows |= {"Components Ordered By": self.order, "Link Function": self.link.label}
        return rows | {"Dependent Variable": self.design.left.text} | super().information()
