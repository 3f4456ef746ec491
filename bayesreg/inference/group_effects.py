"""The random effects of one group: their draws, and what each level's own data say."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Posterior
from ..arrays import Floats
from ..errors import ModelError, unknown
from ..models.grouped.model import GroupedModel
from ..posterior.estimates import estimate_rows, estimate_table
from ..targets.grouped.factors import Factor
from ..targets.likelihood import DERIVATIVES, SCORE, WEIGHT
from .predictor import in_blocks


@dataclass(frozen=True)
class GroupEffects:
    """`which` is the place of one of the factor's effects, or None for all of them."""

    posterior: Posterior
    model: GroupedModel
    factor: Factor
    which: int | None

    @classmethod
    def of(cls, posterior: Posterior, group: Any, effect: Any, single: bool = False) -> GroupEffects:
        """With `single`, no effect named means the first."""
        model = posterior.model
        if not isinstance(model, GroupedModel):
            raise ModelError("This model has no random effects. Add a term such as (1 | group) to the formula.")
        factor = model.factor(group)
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
        """Each level's estimate from its own rows, and its standard error, with all else at its posterior median.

        It is one scoring step, from 0 or from the effect's median, and so is finite even for a level with no events.
        """
        model, factor, draws = self.model, self.factor, self.posterior.run.x
        x = np.median(draws[:: -(-len(draws) // 2000)], axis=0)
        start = factor.of(x)[:, self.which]
        start *= not from_zero
        value, out, _ = model.likelihood.evaluate(
            model.eta(x[None])[0], x[len(model.coefficients) : model.inner], DERIVATIVES
        )
        if value == -np.inf:
            raise ModelError(f"Without the effects of {factor.name}, the link gives some rows no valid mean.")
        column, count = factor.matrix[:, self.which], len(factor.levels)
        information = np.bincount(factor.codes, out[WEIGHT] * column**2, count)
        variance = 1 / np.where(information > 0, information, np.nan)
        return start + np.bincount(factor.codes, out[SCORE] * column, count) * variance, np.sqrt(variance)
