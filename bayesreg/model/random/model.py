"""Any regression, with random effects added to its linear predictor."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Group, Rows
from bayesreg.errors import ModelError, unknown
from bayesreg.model import target as modes
from bayesreg.model.base import Estimate, wald_rows
from bayesreg.model.random import mixing, priors, terms
from bayesreg.model.random.marginal import report as maximised
from bayesreg.model.random.marginal.fit import MarginalFit, NoFit
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.streams import stream
from bayesreg.targets.base import Target
from bayesreg.targets.grouped.factors import Factor

FRAILTIES = ("lognormal", "gamma")


class GroupedModel(Regression):
    """A draw has the parameters of `base`, then the SDs and partial correlations, then the effects."""

    dic_note = "The deviance is that given the random effects, so pD counts them."

    def __init__(self, base: Regression, frailty: str = "lognormal") -> None:
        if frailty not in FRAILTIES:
            raise unknown("frailty", frailty, FRAILTIES)
        super().__init__(base.design, base.notes)
        self.base, self.inner = base, len(base.parameters)
        self.coefficients, self.listed, self.aliased = base.coefficients, base.listed, base.aliased
        self.columns, self.kept, self.raw_root = base.columns, base.kept, base.raw_root
        self.likelihood, self.unit, self.rows, self.count = base.likelihood, base.unit, base.rows, base.count
        self.absorbed = None if base.auxiliaries else base.absorbed
        """The levels whose baselines the likelihood leaves out, not those that it has as parameters."""
        gamma = getattr(base, "hazard_sign", 1) if frailty == "gamma" else 0
        groups = getattr(base, "groups", self.design.groups)
        self.factors, spreads, self.correlations = terms.read(groups, base.rows, self.inner, gamma)
        self.auxiliaries = (*base.auxiliaries, *spreads)
        self.prior_options = (*base.prior_options, "groupprior")

    @property
    def width(self) -> int:
        return self.factors[-1].start + self.factors[-1].size

    def factor(self, name: Any) -> Factor:
        """The factor of this name, or the only one."""
        by_name = {factor.name: factor for factor in self.factors}
        if name is None and len(by_name) > 1:
            raise ModelError(f"Name one of the groups: {', '.join(by_name)}.")
        if name is not None and (not isinstance(name, str) or name not in by_name):
            raise unknown("group", name, by_name)
        return self.factors[0] if name is None else by_name[name]

    # Maximum likelihood, with the effects integrated out. Priors and samplers use that of `base`, which is cheap.

    @functools.cached_property
    def _marginal(self) -> MarginalFit | str:
        """The fit, or the reason why there is none."""
        try:
            return maximised.marginal_fit(self.base, self.factors)
        except NoFit as reason:
            return str(reason)

    def ml_absence(self) -> str:
        """Why there is no maximum likelihood table, or nothing if there is one. To find out, it makes the fit."""
        return f"There is no maximum likelihood fit. {self._marginal}" if isinstance(self._marginal, str) else ""

    @functools.cached_property
    def ml(self) -> Estimate:
        """`x` has the printed parameters, and then the effects' conditional modes. With no fit it is only a start."""
        fit, count = self._marginal, len(self.parameters)
        if isinstance(fit, str):
            x = np.append(self.starts()[0], np.zeros(self.width - count))
            return Estimate(x, np.full((count, count), np.nan), np.nan, converged=False)
        x = np.concatenate([fit.x, *(fit.effects[factor.name].ravel() for factor in self.factors)])
        return Estimate(x, fit.covariance, fit.loglike)

    def ml_values(self) -> dict[str, float]:
        """Those that a chain can start from, which leaves out any on the boundary."""
        fit = self._marginal
        if isinstance(fit, str):
            return self.base.ml_values()
        values = {p.name: float(x) for p, x, on_edge in zip(self.parameters, fit.x, fit.on_edge) if not on_edge}
        singular = {c.name for c in self.correlations if c.factor in fit.singular}
        return {name: value for name, value in values.items() if name not in singular}

    def ml_doubt(self) -> str:
        fit = self._marginal
        return (
            self.ml_absence() if isinstance(fit, str) else maximised.boundary_note(self.parameters, self.factors, fit)
        )

    def ml_auxiliaries(self, alpha: float) -> list[pd.DataFrame]:
        fit = self._marginal
        assert not isinstance(fit, str)
        spreads = maximised.spread_rows(self.parameters[self.inner :], fit, alpha)
        return [*maximised.auxiliary_rows(self.base, fit, alpha), spreads]

    def ml_table(self, alpha: float) -> pd.DataFrame:
        """With no fit it has no rows, and the reason is its note."""
        fit = self._marginal
        if isinstance(fit, str):
            table = wald_rows([], [], [], alpha)
            table.attrs = {"title": self.ml_title, "note": self.ml_absence()}
            return table
        table, method = super().ml_table(alpha), "exactly" if fit.exact else "by Laplace's method"
        table.attrs["note"] = f"The random effects are integrated out {method}. {table.attrs['note']}"
        return table

    # The posterior

    def starts(self) -> list[Floats]:
        x = np.zeros(len(self.parameters))
        for factor in self.factors:
            root, used = priors.unit_root(self.base, factor), factor.places >= 0
            sds = np.linalg.norm(root, axis=1)
            x[factor.places[used]] = (root @ root.T / sds / sds[:, None])[used]
            x[np.diag(factor.places)] = sds / (8 if self.likelihood.walled else 2)
            factor.make_partial(x)
        return [np.append(start, x[self.inner :]) for start in self.base.starts()] if self.inner else [x]

    def prior(self, options: Options) -> JointPrior:
        return priors.joint_prior(self, options)

    def base_prior(self, prior: JointPrior) -> JointPrior:
        own = tuple(a for a in prior.assignments if a.indices[0] < self.inner)
        return replace(prior, parameters=self.base.parameters, assignments=own)

    def refuse_mistakes(self, options: Options | None) -> None:
        self.base.refuse_mistakes(options)

    def target(self, prior: JointPrior) -> Target:
        return modes.target(self, prior)

    def eta(self, x: Floats) -> Floats:
        """The likelihood's predictors, with a row for each draw."""
        eta = x[:, : len(self.coefficients)] @ self.columns.matrix.T + self.columns.offset
        for factor in self.factors:
            eta += np.einsum("dre,re->dr", factor.of(x)[:, factor.codes], factor.matrix)
        return np.asarray(eta)

    def loglike(self, x: Floats) -> float:
        return self.likelihood.evaluate(self.eta(x[None])[0], x[len(self.coefficients) : self.inner])[0]

    def publish(self, x: Floats) -> dict[str, Floats]:
        spreads = {parameter.name: x[:, j] for j, parameter in enumerate(self.parameters) if j >= self.inner}
        roots = {name: self.factor(name).correlation_root(x) for name in {c.factor for c in self.correlations}}
        for c in self.correlations:
            spreads[c.name] = np.einsum("dk,dk->d", roots[c.factor][:, c.row], roots[c.factor][:, c.column])
        return self.base.publish(x[:, : self.inner]) | spreads

    def posterior_mean(self, x: Floats) -> Floats:
        return np.append(self.base.posterior_mean(x[:, : self.inner]), x[:, self.inner :].mean(axis=0))

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        """The effects are left as NaN, which starts them at their means given these values."""
        printed = {name: column[0] for name, column in self.publish(x[None]).items()} | values
        new = np.full(len(x), np.nan)
        new[: self.inner] = self.base.with_values(x[: self.inner], values)
        new[self.inner : len(self.parameters)] = [printed[p.name] for p in self.parameters[self.inner :]]
        for factor in self.factors:
            factor.make_partial(new)
        return new

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        indices, own = self.base.tail_indices(self.base_prior(prior)), priors.tail_indices(self, prior)
        return indices | {name: min(index, indices.get(name, np.inf)) for name, index in own.items()}

    def review(self, prior: JointPrior, x: Floats) -> None:
        self.base.review(self.base_prior(prior), x[:, : self.inner])
        priors.review(prior, self.inner, x, self.notes)

    # Predictions

    def linear_predictor(self, x: Floats, rows: Rows, part: Any, effects: str = "fitted", seed: int = 0) -> Floats:
        def predictor(part: Any) -> Floats:
            eta = Regression.linear_predictor(self.base, x, rows, part)
            for factor in [] if effects == "zero" else self.factors:
                own = [group for group in rows.groups if group.name == factor.name]
                columns = {name: column[part] for group in own for name, column in zip(group.effects, group.matrix.T)}
                codes, found = pd.factorize(own[0].codes[part])
                drawn = self._effects(factor, x, own[0], found, effects == "new", seed)
                for k, name in enumerate(factor.effects):
                    eta += drawn[:, codes, k] * columns[name]
            return eta

        return self.base.normalised(predictor, rows, part) if hasattr(self.base, "normalised") else predictor(part)

    def _effects(self, factor: Factor, x: Floats, group: Group, codes: Ints, afresh: bool, seed: int) -> Floats:
        """By draw, level and effect. A level that was not fitted has a random stream of its own."""
        fitted = (codes < len(factor.levels)) & (not afresh)
        drawn = factor.of(x)[:, np.where(fitted, codes, 0)]
        root = x if fitted.all() else factor.root(x)
        for k in np.flatnonzero(~fitted):
            drawn[:, k] = factor.draw(root, stream(seed, "new group", factor.name, group.levels[codes[k]]))
        return np.asarray(drawn)

    def mean(self, eta: Floats, x: Floats) -> Floats:
        return self.base.mean(eta, x[:, : self.inner])

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: slice, rng: np.random.Generator) -> Floats:
        return self.base.simulate(eta, x[:, : self.inner], rows, part, rng)

    def pointwise(self, eta: Floats, x: Floats, part: slice) -> Floats:
        return self.base.pointwise(eta, x[:, : self.inner], part)

    # Tables

    def information(self) -> dict[str, Any]:
        described = (f"{', '.join(f.effects)} by {f.name} ({len(f.levels):,} levels)" for f in self.factors)
        frailty = {"Frailty": "Gamma, with mean 1"} if self.factors[0].gamma else {}
        return self.base.information() | {"Random Effects": "; ".join(described)} | frailty

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        return self.base.tables()

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        tables = self.base.prior_tables(self.base_prior(prior))
        whole = prior.tables()["ParmPrior"]
        own = whole.iloc[len(self.base.auxiliaries) :].replace(r"^Beta\(.*\) (?=LKJ)", "", regex=True)
        tables["ParmPrior"] = pd.concat([tables.get("ParmPrior"), own])
        tables["ParmPrior"].attrs = whole.attrs
        return tables

    def posterior_tables(self, chains: Floats) -> dict[str, Callable[[], pd.DataFrame]]:
        own = {"EffectConvergence": lambda: mixing.table(self.factors, chains)}
        return self.base.posterior_tables(chains[..., : self.inner]) | own

    def complaints(self, chains: Floats) -> list[str]:
        return mixing.complaints(self.factors, chains)
