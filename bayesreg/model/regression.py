"""What models with a design share: a prior that gives a posterior, and the tables before the draws."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, Notes, listing
from bayesreg.model import design_tables, heavy_tails, mistakes, vague
from bayesreg.model import parameterisation as meaning
from bayesreg.model.maximised import Maximised
from bayesreg.options import Options
from bayesreg.priors import Improper, Uniform
from bayesreg.priors.coefficients import Choice, Coefficients, choose
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.targets.base import Target
from bayesreg.targets.modes import whiten


class Regression(Maximised):
    """A subclass calls `use_rows`, sets `likelihood`, and gives `starts`. The rest has defaults."""

    prior_options: tuple[str, ...] = ("coeffprior",)
    """The prior options that the model takes."""

    def prior(self, options: Options) -> JointPrior:
        options = meaning.adapted(self, options)
        if unused := [name for name in options.priors if name not in self.prior_options]:
            raise ModelError(
                f"This model has no parameter for {listing(unused)}. It takes {listing(self.prior_options)}."
            )
        choice = choose(options.coeffprior, self.for_priors(), self.notes)
        for assignment in choice.assignments:
            if isinstance(assignment.prior, Improper) and not assignment.prior.proper:
                raise ModelError(
                    "A 1/x prior on a coefficient gives no posterior. Give it both bounds, or use Uniform."
                )
        chosen = {j for assignment in choice.assignments for j in assignment.indices}
        kept = [a for a in choice.assignments if not (isinstance(a.prior, Uniform) and np.isinf(a.bounds).all())]
        prior = JointPrior(
            self.parameters, len(self.coefficients), (*kept, *self.auxiliary_priors(options)), title=choice.title
        )
        prior = self.ensure_posterior(
            prior, choice, np.array([j not in chosen for j in range(prior.coefficients)], bool)
        )
        if not prior.parameters:
            raise ModelError("The model has no parameter to sample. Add a term to the formula.")
        vague.check(prior, self, self.notes)
        return prior

    def fingerprint(self) -> list[object]:
        design = self.design
        names = [parameter.name for parameter in self.parameters]
        return [design.left.text, design.spec.event, names, list(design.columns.values())]

    def refuse_mistakes(self, options: Options | None) -> None:
        design, link = self.design, getattr(self, "link", None)
        mistakes.refuse_trials_counted_twice(design)
        binary = hasattr(self, "sets") or getattr(getattr(self, "distribution", None), "response", "") == "binomial"
        mistakes.refuse_categories_as_numbers(design, design.response.keys() - {"status", *["y"] * binary})
        if options:
            meaning.check_borrowed(self, options)
            if not (link and link.power):
                chosen = choose(options.coeffprior, self.for_priors(), Notes(quiet=True)).assignments
                mistakes.refuse_priors_on_the_mean(chosen, self.coefficients, link.name if link else "predictor's")

    def for_priors(self) -> Coefficients:
        coding = self.design.coding
        loose = set(coding.levels) - coding.chosen
        unanchored = frozenset(
            term
            for term, factors in coding.factors.items()
            if any(f"{factor}[T." in name for factor in loose.intersection(factors) for name in coding.terms[term])
        )
        return Coefficients(
            self.coefficients, self.raw_root, self._ml_variances, coding.terms, unanchored, self.aliased
        )

    def _ml_variances(self) -> Floats:
        if self.ml.infinite or not self.ml.converged:
            raise ModelError(f"relvar= needs the maximum likelihood variances. {self.ml_doubt()} Give sd= or var=.")
        return np.diag(self.ml.covariance)

    def auxiliary_priors(self, options: Options) -> list[Assignment]:
        return []

    def ensure_posterior(self, prior: JointPrior, choice: Choice, default: Bools) -> JointPrior:
        """Refuse a prior that gives no posterior, or mend it where the coefficients at fault have the `default`."""
        if choice.jeffreys:
            raise ModelError("Jeffreys' prior is not available for this model. Use a normal prior, or the uniform.")
        if names := self.unbounded(prior):
            raise self.no_posterior(names)
        return prior

    def unbounded(self, prior: JointPrior) -> list[str]:
        """The coefficients that neither the data nor this prior keep finite."""
        p = prior.coefficients
        if not self.ml.infinite:
            return []
        return self.runaway(prior.improper[:p], prior.bounds[:, :p]) or [
            self.coefficients[j] for j in np.flatnonzero(prior.improper[:p] & (self._tail_orders(prior, 0) <= 0))
        ]

    def _tail_orders(self, prior: JointPrior, up_to: float) -> Floats:
        bounds, among = prior.bounds[:, : prior.coefficients], np.isin(self.coefficients, self.ml.infinite)
        return heavy_tails.orders(prior, among, lambda free: self.open_cone(free, bounds), up_to)

    def no_posterior(self, names: list[str]) -> ModelError:
        return ModelError(
            f"There is no posterior under a uniform prior for {listing(names)}: {self.separation}, so the likelihood "
            f"does not fall off. Give a proper prior, such as coeffprior={{{names[0]!r}: priors.Normal(sd=2)}}."
        )

    def with_weak_prior(
        self, prior: JointPrior, which: Bools, eta: float, spread: float, step: float | None = None
    ) -> JointPrior:
        """Add a normal prior under which predictors lie about `spread` from `eta`, whatever the columns' units.

        That is very wide for a rare level, so `step` may cap the SD of the effect of each column that has two values.
        """
        if not which.any():
            return prior
        root, matrix = self.columns.root / spread, self.columns.matrix
        if step is not None:
            low, high = matrix.min(axis=0), matrix.max(axis=0)
            two_valued = ((matrix == low) | (matrix == high)).all(axis=0)
            root = np.vstack([root, np.diag(two_valued * (high - low) / step)])
        weak = Gaussian(self.no_effects(eta), root)
        indices = np.flatnonzero(which).tolist()
        weak = weak.marginal(indices)
        assignment = Assignment(
            tuple(indices), weak if len(indices) > 1 else weak.one(0), label="(weak default)", stated=False
        )
        return replace(prior, assignments=(assignment, *prior.assignments))

    def no_effects(self, eta: float) -> Floats:
        """The coefficients that come nearest to adding one constant to the offset, for an average predictor `eta`."""
        offset = self.columns.offset
        constant = eta - np.average(offset, weights=self.count)
        beta = self.project(constant + offset)
        return np.where(np.abs(beta) * np.linalg.norm(self.columns.root, axis=0) > 1e-12 * abs(constant), beta, 0.0)

    def target(self, prior: JointPrior) -> Target:
        ml, p = self.ml, prior.coefficients
        same_bounds = np.array_equal(prior.bounds, JointPrior(self.parameters, p).bounds)
        if (
            not (ml.converged and ml.target and same_bounds)
            or ml.infinite
            or np.abs(ml.target.root[p:]).max(initial=0) > 3
        ):
            return super().target(prior)
        start = replace(ml.target, prior=prior, jacobian=True)
        if not (prior.assignments or prior.jeffreys or self.auxiliaries or len(self.starts()) > 1):
            return start
        return whiten([start, *(self.target_at(x, prior) for x in self.starts()[1:])])

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        """Along a direction that the data leave open, the posterior has the prior's tail."""
        coefficients = [a for a in prior.assignments if a.indices[0] < prior.coefficients]
        if not any(a.tails[1] < np.inf for a in coefficients) or not self.ml.infinite:
            return {}
        return {name: order for name, order in zip(self.coefficients, self._tail_orders(prior, 2)) if order < np.inf}

    def information(self) -> dict[str, Any]:
        roles = {"weight": "Weight Variable", "freq": "Frequency Variable", "se": "Standard Error Variable"}
        rows = {roles[role]: column for role, column in self.design.spec.roles.items()}
        return rows | ({"Offset": " + ".join(offsets)} if (offsets := self.design.spec.formula.offsets) else {})

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        tables: dict[str, Callable[[], pd.DataFrame]] = {"NObs": lambda: design_tables.observations(self.design)}
        if self.design.coding.levels:
            tables["ClassLevels"] = lambda: design_tables.class_levels(self.design)
        return tables
