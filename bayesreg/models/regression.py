"""What models with a design share: aliasing, the coefficients' prior, separation, and the tables before the draws."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..design import Design, Rows
from ..errors import ModelError, Notes, listing
from ..options import Options
from ..priors import Improper, StudentT, Uniform
from ..priors.coefficients import Choice, Coefficients, choose
from ..priors.joint import Assignment, JointPrior
from ..priors.normal import Gaussian
from ..targets.base import Target
from ..targets.columns import Columns, triangle
from ..targets.likelihood import DERIVATIVES, SCORE
from ..targets.modes import whiten
from . import design_tables, existence, vague
from .base import Estimate, Model, wald_rows


class Regression(Model):
    """A subclass calls `use_rows`, sets `likelihood`, and gives `starts`. The rest has defaults."""

    prior_options: tuple[str, ...] = ("coeffprior",)
    """The prior options that the model takes."""
    signs: Floats | None = None
    """For each likelihood row: 1 if it never falls as its predictor grows, -1 as it shrinks, 0 if it falls both ways,
    and NaN if the row says nothing."""
    separation = "the data are separated"
    """What it is called when the likelihood keeps rising."""
    ml_title = "Analysis of Maximum Likelihood Parameter Estimates"

    def __init__(self, design: Design, notes: Notes) -> None:
        self.design, self.notes, self.size = design, notes, design.size

    def use_rows(self, rows: Ints, count: Floats, absorbed: Ints | None = None) -> None:
        """Set up the columns, leaving out the aliased.

        `rows` gives the design row behind each likelihood row, and `count` how many observations it stands for. With
        `absorbed`, each of its levels has a baseline of its own, as strata do, so that there is no intercept.
        """
        design = self.design
        self.rows, self.count = rows, count
        patterns = design.pattern[rows]
        same = len(patterns) == len(design.patterns) and (patterns == np.arange(len(patterns))).all()
        matrix = design.patterns if same else design.patterns[patterns]
        wanted = np.array([absorbed is None or name != "Intercept" for name in design.names], bool)
        matrix = matrix if wanted.all() else matrix[:, wanted]
        share = count / count.sum()
        root = raw_root = triangle(matrix, share)
        if absorbed is not None:
            root = triangle(matrix - pd.DataFrame(matrix).groupby(absorbed).transform("mean").to_numpy(), share)
        keep = existence.independent_columns(root, np.linalg.norm(raw_root, axis=0))
        self.listed = [name for name, used in zip(design.names, wanted) if used]
        """The coefficients in the maximum likelihood table, aliased or not."""
        self.kept = np.flatnonzero(wanted)[keep]
        """The coefficients' columns in the design."""
        self.coefficients = [design.names[j] for j in self.kept]
        self.aliased = [name for name, kept in zip(self.listed, keep) if not kept]
        if self.aliased:
            matrix, root, raw_root = matrix[:, keep], triangle(root[:, keep]), triangle(raw_root[:, keep])
            self.notes.add(
                f"Aliased, and left out with DF 0: {listing(self.aliased)}. In the rows used, each is "
                f"{'constant or ' * (absorbed is not None)}a combination of the columns before it."
            )
        self.raw_root = raw_root * np.sqrt(count.sum())
        """R with R'R = X'X."""
        self.columns = Columns(matrix, design.offset[rows], root, np.zeros(len(root), bool))

    def project(self, eta: Floats, weights: Floats | None = None) -> Floats:
        """The coefficients whose predictors are nearest to these, by weighted least squares."""
        to_unit = np.linalg.inv(self.columns.root)
        basis = self.columns.basis if not len(self.columns.direct) else (self.columns.matrix @ to_unit).T
        weights, target = self.count if weights is None else weights, eta - self.columns.offset
        gram, total = np.zeros_like(to_unit), basis @ (weights * target)
        for start in range(0, len(eta), 8192):
            part = basis[:, start : start + 8192]
            gram += (part * weights[start : start + 8192]) @ part.T
        return np.asarray(to_unit @ np.linalg.lstsq(gram, total)[0])

    def within(self, x: Floats, bounds: Floats) -> Floats:
        x, p, walls = super().within(x, bounds), len(self.coefficients), self.likelihood.walls
        if self.likelihood.walled and not self.allows(x[:p]):
            x[:p] = existence.interior_point(self.columns.matrix, self.columns.offset, walls, bounds[:, :p], self.unit)
        return x

    def allows(self, beta: Floats) -> bool:
        """Whether every predictor is between the likelihood's walls."""
        eta, (lower, upper) = self.columns.offset + self.columns.matrix @ beta, self.likelihood.walls
        return bool(((eta > lower) & (eta < upper)).all())

    # Maximum likelihood

    @functools.cached_property
    def ml(self) -> Estimate:
        p = len(self.coefficients)
        peak = self.maximum(iterations=25)
        infinite = [] if self.surely_finite(Estimate.at(peak)) else self.runaway(np.ones(p, bool))
        if infinite:  # A faint ridge stops the search far out, where the other estimates have reached their limits.
            ridge = Assignment(tuple(range(p)), Gaussian(np.zeros(p), self.columns.root / (1e3 * self.unit)))
            peak = self.maximum(JointPrior(self.parameters, p, (ridge,)))
        elif not (peak.converged or peak.on_wall):
            peak = self.maximum(iterations=200)
        estimate = Estimate.at(peak)
        return replace(estimate, loglike=self.loglike(estimate.x), infinite=infinite)

    def surely_finite(self, estimate: Estimate) -> bool:
        """A quick proof, from an apparent maximum, that `runaway` would find nothing."""
        if self.signs is None or not self.signs.any() or not self.coefficients:
            return True
        p, columns = len(self.coefficients), self.columns
        value, out, _ = self.likelihood.evaluate(
            columns.offset + columns.matrix @ estimate.x[:p], estimate.x[p:], DERIVATIVES
        )
        told = ~np.isnan(self.signs)
        matrix = columns.matrix if told.all() else columns.matrix[told]
        return value > -np.inf and existence.scores_prove_finite(
            matrix, columns.root, out[SCORE, told], self.signs[told]
        )

    def open_coefficients(self, free: Bools, limits: Floats) -> Bools:
        """Which of the `free` coefficients can go to infinity with no fall in the likelihood, while `limits @ d >= 0`."""
        assert self.signs is not None
        matrix, signs = self.columns.matrix[:, free], self.signs
        return existence.open_coefficients(
            np.vstack([(matrix * signs[:, None])[np.abs(signs) == 1], limits]), matrix[signs == 0]
        )

    def runaway(self, free: Bools, bounds: Floats | None = None) -> list[str]:
        """The names of `open_coefficients`, for coefficients that may have a bound on one side."""
        if not free.any():
            return []
        side = np.zeros(len(free)) if bounds is None else np.isfinite(bounds[0]) * 1.0 - np.isfinite(bounds[1])
        limits = np.diag(side * np.linalg.norm(self.columns.root, axis=0))[free & (side != 0)][:, free]
        return [self.coefficients[j] for j in np.flatnonzero(free)[self.open_coefficients(free, limits)]]

    def ml_doubt(self) -> str:
        """What is wrong with the maximum likelihood estimates, if anything."""
        if self.ml.infinite:
            return f"The maximum likelihood estimate of {listing(self.ml.infinite)} is infinite: {self.separation}."
        if not self.ml.converged:
            return (
                "The likelihood has no regular maximum: it is highest on the edge of the parameters' range, or far "
                "out. The maximum likelihood table gives the best point found, without standard errors."
            )
        return ""

    def ml_coefficients(self) -> tuple[Floats, Floats]:
        """The estimates and standard errors to print."""
        p = len(self.coefficients)
        return self.ml.x[:p], np.sqrt(np.diag(self.ml.covariance)[:p])

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        """The maximum likelihood table's rows below the coefficients."""
        pairs = list(zip(self.ml.x, np.sqrt(np.diag(self.ml.covariance))))[len(self.coefficients) :]
        return [wald_rows([a.name], [x], [se], alpha, a.lower == 0) for a, (x, se) in zip(self.auxiliaries, pairs)]

    def ml_table(self, alpha: float) -> pd.DataFrame:
        table = wald_rows(self.coefficients, *self.ml_coefficients(), alpha)
        table.loc[self.ml.infinite, ["Estimate", "StdErr", "Lower", "Upper"]] = np.nan
        table = table.reindex(self.listed).fillna({"DF": 0}).astype({"DF": int})
        table.loc[self.aliased, "Estimate"] = 0.0
        table = pd.concat([table, *self.ml_auxiliaries(alpha)])
        table.attrs = {"title": self.ml_title, "note": f"Wald {100 - 100 * alpha:g}% limits. {self.ml_doubt()}".strip()}
        return table

    # Priors

    def prior(self, options: Options) -> JointPrior:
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

    def for_priors(self) -> Coefficients:
        coding = self.design.coding
        loose = set(coding.levels) - coding.chosen
        unanchored = frozenset(term for term in coding.terms if any(f == term or f in term.split(":") for f in loose))
        return Coefficients(
            self.coefficients, self.raw_root, self._ml_variances, coding.terms, unanchored, self.aliased
        )

    def _ml_variances(self) -> Floats:
        if doubt := self.ml_doubt():
            raise ModelError(f"relvar= needs the maximum likelihood variances. {doubt} Give sd= or var=.")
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
        return self.runaway(prior.improper[:p], prior.bounds[:, :p]) if self.ml.infinite else []

    def no_posterior(self, names: list[str]) -> ModelError:
        return ModelError(
            f"There is no posterior under a uniform prior for {listing(names)}: {self.separation}, so the likelihood "
            f"does not fall off. Give a proper prior, such as coeffprior={{{names[0]!r}: priors.Normal(sd=2)}}."
        )

    def with_weak_prior(self, prior: JointPrior, which: Bools, eta: float, spread: float) -> JointPrior:
        """Add a normal prior under which predictors lie about `spread` from `eta`, whatever the columns' units."""
        if not which.any():
            return prior
        weak = Gaussian(self.project(np.full(len(self.rows), eta)), self.columns.root / spread)
        indices = np.flatnonzero(which).tolist()
        weak = weak.marginal(indices)
        assignment = Assignment(tuple(indices), weak if len(indices) > 1 else weak.one(0), label="(weak default)")
        return replace(prior, assignments=(assignment, *prior.assignments))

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
        indices: dict[str, float] = {}
        p = prior.coefficients
        for a in prior.assignments:
            if isinstance(a.prior, StudentT) and a.prior.df <= 2 and prior.names[a.indices[0]] in self.ml.infinite:
                for name in self.runaway(prior.improper[:p] | (np.arange(p) == a.indices[0])):
                    indices[name] = min(a.prior.df, indices.get(name, np.inf))
        return indices

    # Predictions. `part` is a slice of the rows, and results have a row per draw and a column per data row.

    def linear_predictor(self, x: Floats, rows: Rows, part: slice, effects: str = "fitted", seed: int = 0) -> Floats:
        """`effects` and `seed` are for models with groups."""
        return np.asarray(x[:, : len(self.kept)] @ rows.matrix[part][:, self.kept].T + rows.offset[part])

    def mean(self, eta: Floats, x: Floats) -> Floats:
        raise ModelError("This model does not define the mean of its response. Use kind='link'.")

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        """New responses."""
        raise ModelError("This model does not define the distribution of a new response.")

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        """The log density of one observation in each of these design rows, for the response as the formula gives it."""
        raise ModelError("This model's likelihood is not a product over rows, so it has no pointwise terms.")

    # Tables

    def information(self) -> dict[str, Any]:
        roles = {"weight": "Weight Variable", "freq": "Frequency Variable", "se": "Standard Error Variable"}
        rows = {roles[role]: column for role, column in self.design.spec.roles.items()}
        return rows | ({"Offset": " + ".join(offsets)} if (offsets := self.design.spec.formula.offsets) else {})

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        tables: dict[str, Callable[[], pd.DataFrame]] = {"NObs": lambda: design_tables.observations(self.design)}
        if self.design.coding.levels:
            tables["ClassLevels"] = lambda: design_tables.class_levels(self.design)
        return tables
