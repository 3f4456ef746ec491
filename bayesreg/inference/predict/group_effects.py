"""The random effects of one group: their draws, and what each level's own data say."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, unknown
from bayesreg.inference.analysis import Posterior
from bayesreg.inference.predict.predictor import in_blocks
from bayesreg.model.regression import Regression
from bayesreg.posterior.estimates import estimate_rows, estimate_table
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.grouped.factors import GroupingFactor
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, WEIGHT

_MOST_STEPS = 30
_MOST_GROWTH = 1e4
"""A level whose variance grows this many times over as it climbs is on its way to infinity."""


@dataclass(frozen=True)
class GroupEffects:
    """`which` is the place of one of the factor's effects, or None for all of them."""

    posterior: Posterior
    model: Regression
    factor: GroupingFactor
    which: int | None

    @classmethod
    def of(cls, posterior: Posterior, group: Any, effect: Any, single: bool = False) -> GroupEffects:
        """With `single`, no effect named means the first."""
        model = posterior.model
        if not (isinstance(model, Regression) and model.random):
            raise ModelError("This model has no random effects. Add a term such as (1 | group) to the formula.")
        factor = model.random.factor(group)
        if effect is None:
            return cls(posterior, model, factor, 0 if single or factor.width == 1 else None)
        if effect not in factor.effects:
            raise unknown(f"effect of {factor.name}:", effect, factor.effects)
        return cls(posterior, model, factor, factor.effects.index(effect))

    @property
    def title(self) -> str:
        what = "Effects" if self.which is None else self.factor.effects[self.which]
        return f"Random {what} by {self.factor.name}"

    @property
    def labels(self) -> pd.Index:
        levels = [":".join(map(str, level)) if isinstance(level, tuple) else level for level in self.factor.levels]
        if self.which is None:
            return pd.MultiIndex.from_product([levels, self.factor.effects], names=[self.factor.name, "Effect"])
        return pd.Index(levels, name=self.factor.name)

    @property
    def values(self) -> Floats:
        """A row for each label and a column for each draw. They are the fit's own, and nothing may change them."""
        values = self.factor.of(self.posterior.run.x)
        return (values.reshape(len(values), -1) if self.which is None else values[:, :, self.which]).T

    @property
    def sd(self) -> float:
        """The posterior median of the effect's SD."""
        return float(np.median(self.posterior.run.x[:, self.factor.places[self.which, self.which]]))

    def draws(self) -> pd.DataFrame:
        return pd.DataFrame(self.values.T, self.posterior.index, self.labels, copy=True)

    def table(self, alpha: float) -> pd.DataFrame:
        values = self.values
        blocks = in_blocks(lambda part: estimate_rows(np.ascontiguousarray(values[part]), alpha), *values.shape)
        return estimate_table(np.vstack(list(blocks)), self.labels, self.title)

    def unpooled(self, from_zero: bool) -> tuple[Floats, Floats]:
        """Each level's estimate from its own rows, and its standard error. Both are NaN if those rows cannot give one.

        All the level's effects are fitted together, with everything else at its posterior median. `from_zero` gives one
        scoring step from 0, as a score test takes. Otherwise it is the maximum of the likelihood or, where that is
        infinite, as for a level with no events, one step from the effects' medians.
        """
        draws = self.posterior.run.x
        x = np.median(draws[:: -(-len(draws) // 2000)], axis=0)
        effects = self.factor.of(x)  # A view of x.
        if from_zero:
            effects[:] = 0.0
        if (first := self._scoring_step(x)) is None:
            raise ModelError(f"Without the effects of {self.factor.name}, the link gives some rows no valid mean.")
        step, variance = first
        if np.isnan(variance).all():
            raise ModelError(
                f"No level of {self.factor.name} has enough distinct rows to estimate its effects from its own data. "
                "Use the caterpillar plot."
            )
        estimate, error = (effects + step)[:, self.which], np.sqrt(variance)
        for _ in range(0 if from_zero else _MOST_STEPS):
            moved = np.zeros(len(effects))
            np.maximum.at(moved, self.factor.codes, np.abs(np.vecdot(step[self.factor.codes], self.factor.matrix)))
            settled = (moved < 1e-6 * self.model.likelihood.unit) & (variance < _MOST_GROWTH * first[1])
            estimate[settled], error[settled] = effects[settled, self.which], np.sqrt(variance[settled])
            effects += step / np.maximum(moved / self.model.likelihood.unit, 1.0)[:, None]
            if settled[~np.isnan(error)].all() or (found := self._scoring_step(x)) is None:
                break
            step, variance = found
        return np.where(np.isnan(error), np.nan, estimate), error

    def _scoring_step(self, x: Floats) -> tuple[Floats, Floats] | None:
        """Each level's step in all its effects, and the variance of the chosen one. None if `x` is impossible."""
        model, factor = self.model, self.factor
        value, out, _ = model.likelihood.kernel.evaluate(model.eta(x), model.predictive.aux(x[None])[0], DERIVATIVES)
        if value == -np.inf:
            return None
        count, columns = len(factor.levels), factor.matrix.T
        score = np.transpose([np.bincount(factor.codes, out[SCORE] * a, count) for a in columns])
        information = np.transpose(
            [[np.bincount(factor.codes, out[WEIGHT] * a * b, count) for a in columns] for b in columns]
        )
        size = np.sqrt(np.maximum(np.diagonal(information, axis1=1, axis2=2), 1e-100))
        scales = size[:, :, None] * size[:, None, :]
        inverse = np.linalg.pinv(information / scales, rtol=1e-12, hermitian=True)
        estimable = (inverse @ (information / scales))[:, self.which, self.which] > 1 - 1e-4
        covariance = inverse / scales
        return np.matvec(covariance, score), np.where(estimable, covariance[:, self.which, self.which], np.nan)
