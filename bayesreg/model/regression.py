"""A model with a formula: a likelihood, and the terms of its predictor."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.errors import ModelError, Notes, listing, unknown
from bayesreg.model import design_tables, joint_prior, maximum_likelihood, mistakes, parameterisation, separation
from bayesreg.model.aliasing import Aliasing
from bayesreg.model.base import Model, TableBuilders
from bayesreg.model.estimates import MLFit
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.least_squares import LeastSquares
from bayesreg.model.likelihood import FixedFit, Likelihood, Pointwise
from bayesreg.model.ml_report import MLReport
from bayesreg.model.predictive import Predictive
from bayesreg.model.random import mixing, terms
from bayesreg.model.random import priors as random_priors
from bayesreg.model.random.effects import RandomEffects
from bayesreg.model.random.marginal.report import marginal_report
from bayesreg.model.target import fixed_target, grouped_target
from bayesreg.options import Options
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.runtime.arrays import Floats, Part
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.targets.base import Target

FRAILTIES = ("lognormal", "gamma")


@dataclass(frozen=True, eq=False)
class Regression(Model):
    """A draw has the coefficients, the likelihood's parameters, and then those of the random effects."""

    likelihood: Likelihood
    fixed: FixedEffects
    random: RandomEffects | None
    notes: Notes
    frailty: str = "lognormal"
    keep: tuple[str, ...] = ()
    """The columns that stay even if they are aliased."""

    @classmethod
    def of(cls, likelihood: Likelihood, notes: Notes, frailty: str = "lognormal", keep: Collection[str] = ()) -> Self:
        """With the terms of the likelihood's design. Aliased columns are left out, unless they are in `keep`."""
        if frailty not in FRAILTIES:
            raise unknown("frailty", frailty, FRAILTIES)
        if frailty != "lognormal" and not likelihood.design.groups:
            raise ModelError(f"frailty={frailty!r} needs the groups that share it. Add a term (1 | group).")
        fixed, random = likelihood.fixed_effects(keep), None
        if groups := likelihood.random_terms():
            first = len(fixed.names) + len(likelihood.parameters)
            random = terms.read(groups, likelihood.rows, first, likelihood.hazard_sign if frailty == "gamma" else 0)
        return cls(likelihood, fixed, random, notes, frailty, tuple(keep))

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @functools.cached_property
    def predictive(self) -> Predictive:
        relation = Aliasing.of(self.likelihood, self.fixed)
        return Predictive(self.design, self.likelihood.distribution, self.fixed.coefficients, self.random, relation)

    def predictor_tail_index(self, prior: JointPrior) -> float:
        """The order from which the moments of a linear predictor are infinite, where that is known."""
        indices = self.tail_indices(prior) if self.least_squares else {}
        return min((indices.get(name, np.inf) for name in self.coefficients), default=np.inf)

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        spreads = self.random.parameters if self.random else ()
        return (*map(Parameter, self.fixed.names), *self.likelihood.parameters, *spreads)

    @property
    def coefficients(self) -> list[str]:
        return self.fixed.names

    @property
    def size(self) -> int:
        return self.design.size

    @property
    def width(self) -> int:
        return len(self.parameters) + (self.random.size if self.random else 0)

    @property
    def textbook_sampler(self) -> str | None:
        return None if self.random else self.likelihood.textbook_sampler

    @property
    def least_squares(self) -> LeastSquares | None:
        return None if self.random else self.fixed_fit.least_squares

    @property
    def dic_note(self) -> str:
        if self.random:
            return "The deviance is that given the random effects, so pD counts them."
        return self.likelihood.dic_note

    @property
    def _own_names(self) -> list[str]:
        """Of the parameters that the likelihood reads."""
        return [*self.fixed.names, *(parameter.name for parameter in self.likelihood.parameters)]

    def fingerprint(self) -> list[object]:
        design, names = self.design, [parameter.name for parameter in self.parameters]
        return [design.left.text, design.spec.event, names, list(design.columns.values())]

    def keeping(self, names: Collection[str]) -> Self:
        """The model that has these coefficients, even if their columns are aliased."""
        if not (names and self.fixed.aliased):
            return self
        model = self.of(self.likelihood, self.notes, self.frailty, names)
        return self if model.coefficients == self.coefficients else model

    def with_likelihood(self, likelihood: Likelihood, notes: Notes) -> Self:
        """The same terms and starts, for a likelihood whose rows differ only in their weights."""
        new, fit = replace(self, likelihood=likelihood, notes=notes), self.fixed_fit
        vars(new)["fixed_fit"] = replace(fit, ml=replace(fit.ml, target=None), least_squares=None)
        return new

    def for_options(self, options: Options | None) -> Self:
        likelihood, model = self.likelihood, self._estimable.with_notes(self.notes) if self.fixed.collinear else self
        likelihood.refuse_mistakes(sampled=options is not None)
        mistakes.refuse_for_response(likelihood)
        if options and (options.coeffprior is not None or options.prior or options.hazardprior is not None):
            adapted = parameterisation.adapted(self.design, options)
            if model.fixed.aliased:
                model = model.keeping(joint_prior.with_proper_priors(likelihood, model.fixed_fit, adapted))
            names = [parameter.name for parameter in model.parameters]
            parameterisation.check_borrowed(likelihood, model.coefficients, names, options, self.notes)
            if not ((link := likelihood.distribution.link) and link.power):
                stated = joint_prior.stated_priors(
                    likelihood, model.fixed_fit, model.random, adapted, Notes(quiet=True)
                )
                scale = link.name if link else "predictor's"
                mistakes.refuse_priors_on_the_mean(stated[0].assignments, model.coefficients, scale)
        if options and options.priors:
            likelihood.refuse_misplaced_priors(options, model.fixed_fit)
        model._note_aliasing()
        return model

    def _note_aliasing(self) -> None:
        cause = "constant or a combination" if self.likelihood.absorbed is not None else "a combination"
        if self.fixed.aliased:
            self.notes.add(
                f"Aliased, and left out with DF 0: {listing(self.fixed.aliased)}. In the rows used, each is {cause} of "
                "the columns before it."
            )
        if self.fixed.collinear:
            self.notes.add(
                f"Aliased, with DF 0, but kept in the posterior: {listing(self.fixed.collinear)}. In the rows used "
                f"each is {cause} of the columns before it, so only the proper priors tell their effects apart."
            )

    # The likelihood, and its maximum

    def eta(self, x: Floats) -> Floats:
        """The likelihood's predictors at one draw."""
        eta = self.fixed.eta(x[: len(self.coefficients)])
        return eta + self.random.eta(x) if self.random else eta

    def loglike(self, x: Floats) -> float:
        if self.least_squares:
            return float(self.least_squares.loglike(x[None])[0])
        return self.likelihood.kernel.evaluate(self.eta(x), x[len(self.coefficients) : len(self._own_names)])[0]

    def pointwise(self, eta: Floats, x: Floats, part: Part) -> Floats:
        """The log density of one observation in each of these design rows, for each draw."""
        if not isinstance(self.likelihood, Pointwise):
            raise ModelError("This model's likelihood is not a product over rows, so it has no pointwise terms.")
        return self.likelihood.pointwise(eta, self.predictive.aux(x), part)

    @functools.cached_property
    def _estimable(self) -> Self:
        """The model without the columns that only a prior identifies."""
        return self.of(self.likelihood, self.notes, self.frailty)

    @functools.cached_property
    def fixed_fit(self) -> FixedFit:
        if self.fixed.collinear:
            return maximum_likelihood.widened(self._estimable.fixed_fit, self.fixed)
        return maximum_likelihood.fit_fixed(self.likelihood, self.fixed, grouped=self.random is not None)

    @functools.cached_property
    @one_blas_thread()
    def ml_report(self) -> MLReport:
        """With random effects it is of the marginal likelihood, which nothing else needs."""
        if self.fixed.collinear:
            return self._estimable.ml_report
        if self.random:
            return marginal_report(self.likelihood, self.fixed_fit, self.random)
        return MLReport.of(self.likelihood, self.fixed_fit)

    @property
    def ml(self) -> MLFit:
        """Without aliased columns. With random effects, `x` has the printed parameters and then the effects' modes."""
        return self.ml_report.fit

    def ml_values(self) -> dict[str, float]:
        if not self.ml_report.values:
            raise ModelError("There is no finite maximum likelihood estimate to start from. Leave out initialmle.")
        return self.ml_report.values

    # The posterior

    def prior(self, options: Options) -> JointPrior:
        options = parameterisation.adapted(self.design, options)
        return joint_prior.joint_prior(self.likelihood, self.fixed_fit, self.random, options, self.notes)

    def _own_prior(self, prior: JointPrior) -> JointPrior:
        """Without the parameters of the random effects."""
        return prior.head(self.random.first) if self.random else prior

    def target(self, prior: JointPrior) -> Target:
        if self.random:
            return grouped_target(self.likelihood, self.fixed_fit, self.random, prior)
        return fixed_target(self.likelihood, self.fixed_fit, prior)

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        likelihood, fit, own = self.likelihood, self.fixed_fit, self._own_prior(prior)
        found = [*likelihood.tail_indices(own, fit).items(), *separation.tail_indices(likelihood, fit, own).items()]
        if self.random:
            found += random_priors.tail_indices(likelihood, fit, self.random, prior).items()
        return dict(sorted(found, key=lambda pair: -pair[1]))  # The lowest order for a name stands.

    def review(self, prior: JointPrior, x: Floats) -> None:
        self.likelihood.review(self._own_prior(prior), x[:, : len(self._own_names)], self.notes)
        if self.random:
            random_priors.review(prior, self.random.first, x, self.notes)

    def complaints(self, chains: Floats) -> list[str]:
        return mixing.complaints(self.random.factors, chains) if self.random else []

    # What is printed

    def publish(self, x: Floats) -> dict[str, Floats]:
        names = self._own_names
        return self.likelihood.publish(x[:, : len(names)], names) | (self.random.publish(x) if self.random else {})

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        names = self._own_names
        x = np.append(self.likelihood.with_values(x[: len(names)], names, values), x[len(names) :])
        return self.random.with_values(x, values) if self.random else x

    def posterior_mean(self, x: Floats) -> Floats:
        count = len(self._own_names)
        return np.append(self.likelihood.posterior_mean(x[:, :count]), x[:, count:].mean(axis=0))

    def information(self) -> dict[str, object]:
        rows = self.likelihood.information() | design_tables.information(self.design)
        return rows | self.random.information() if self.random else rows

    def tables(self, alpha: float) -> TableBuilders:
        estimates: TableBuilders = {"ParameterEstimates": lambda: self.ml_report.table(alpha)}
        return design_tables.tables(self.design) | self.likelihood.tables() | estimates

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        tables = self.likelihood.prior_tables(self._own_prior(prior))
        if self.random:
            spreads = prior.rows(range(self.random.first, len(self.parameters)))
            tables["ParmPrior"] = pd.concat([tables.get("ParmPrior"), spreads])
            tables["ParmPrior"].attrs = spreads.attrs
        return tables

    def posterior_tables(self, chains: Floats) -> TableBuilders:
        random = self.random
        return {"EffectConvergence": lambda: mixing.table(random.factors, chains)} if random else {}
