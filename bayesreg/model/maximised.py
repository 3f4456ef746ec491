"""The maximum likelihood estimate of a regression, its table, and the directions in which it is infinite."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.errors import listing
from bayesreg.model import existence
from bayesreg.model.base import Estimate, wald_rows
from bayesreg.model.linear import Linear
from bayesreg.priors.joint import Assignment, JointPrior
from bayesreg.priors.normal import Gaussian
from bayesreg.runtime.arrays import Bools, Floats
from bayesreg.runtime.parallel import one_blas_thread
from bayesreg.targets.likelihood import DERIVATIVES, SCORE


class Maximised(Linear):
    """A subclass sets `signs`, or gives its own `surely_finite` and `open_space`."""

    signs: Floats | None = None
    """For each likelihood row: 1 if it never falls as its predictor grows, -1 as it shrinks, 0 if it falls both ways,
    and NaN if the row says nothing."""
    separation = "the data are separated"
    """What it is called when the likelihood keeps rising."""
    ml_title = "Analysis of Maximum Likelihood Parameter Estimates"

    @functools.cached_property
    @one_blas_thread()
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

    def open_space(self, free: Bools, limits: Floats) -> Floats:
        """Spans the ways d for the `free` coefficients to go with no fall in the likelihood, if `limits @ d >= 0`."""
        assert self.signs is not None
        matrix, signs = self.columns.matrix[:, free], self.signs
        return existence.open_space(
            np.vstack([(matrix * signs[:, None])[np.abs(signs) == 1], limits]), matrix[signs == 0]
        )

    def open_cone(self, free: Bools, bounds: Floats | None = None) -> tuple[Bools, int]:
        """Which coefficients change in `open_space`, and its dimension. Any may have a bound on one side."""
        moving = np.zeros(len(free), bool)
        if not free.any():
            return moving, 0
        side = np.zeros(len(free)) if bounds is None else np.isfinite(bounds[0]) * 1.0 - np.isfinite(bounds[1])
        limits = np.diag(side * np.linalg.norm(self.columns.root, axis=0))[free & (side != 0)][:, free]
        space = self.open_space(free, limits)
        moving[free] = space.any(axis=1)
        return moving, space.shape[1]

    def runaway(self, free: Bools, bounds: Floats | None = None) -> list[str]:
        """The names of the coefficients that change in `open_cone`."""
        return [self.coefficients[j] for j in np.flatnonzero(self.open_cone(free, bounds)[0])]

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

    @one_blas_thread()
    def ml_table(self, alpha: float) -> pd.DataFrame:
        table = wald_rows(self.coefficients, *self.ml_coefficients(), alpha)
        table.loc[self.ml.infinite, ["Estimate", "StdErr", "Lower", "Upper"]] = np.nan
        table = table.reindex(self.listed).assign(DF=np.isin(self.listed, self.coefficients).astype(int))
        table.loc[self.aliased, "Estimate"] = 0.0
        table = pd.concat([table, *self.ml_auxiliaries(alpha)])
        table.attrs = {"title": self.ml_title, "note": f"Wald {100 - 100 * alpha:g}% limits. {self.ml_doubt()}".strip()}
        return table
