"""Random effects and their plots, as methods of a result."""

from collections.abc import Callable
from typing import Any, Self

import pandas as pd

from bayesreg.inference.predict.group_effects import GroupEffects
from bayesreg.model.regression import Regression
from bayesreg.posterior import ranks
from bayesreg.report.plots import groups as plots
from bayesreg.results.core import Fitted


class GroupMethods(Fitted):
    def effects(self, group: str | None = None, effect: str | None = None, *, draws: bool = False) -> pd.DataFrame:
        """An estimate table of a group's deviations on the scale of the linear predictor, indexed by level.

        Parameters
        ----------
        group
            As in the formula, with `"a:b"` for the inner group of `(1 | a/b)`. A model's only group need not be named.
        effect
            `"Intercept"` or a slope. Without it, a group with several effects is indexed by level and then effect.
        draws
            Give the draws, a column for each row of the table, for `summarize` or `ranks`.
        """
        effects = GroupEffects.of(self.posterior, group, effect)
        return effects.draws() if draws else effects.table(self.table_options.alpha[0])

    @property
    def _grouped(self) -> bool:
        return isinstance(self.model, Regression) and self.model.random is not None

    def _judged(self) -> Self:
        """The effects are not among the printed draws, but a fit warns of them all the same."""
        if self._posterior and self._grouped and self.model.complaints(self.posterior.run.draws.x):
            _ = self.verdict
        return super()._judged()

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        own = {
            "caterpillar": self._caterpillar,
            "rank": self._rank,
            "funnel": self._funnel,
            "shrinkage": self._shrinkage,
        }
        return super()._own_plots() | (own if self._grouped else {})

    def _caterpillar(self, group: str | None = None, effect: str | None = None, alpha: float = 0.05) -> Any:
        return plots.caterpillar(GroupEffects.of(self.posterior, group, effect, True).table(alpha), alpha)

    def _rank(self, group: str | None = None, effect: str | None = None, alpha: float = 0.05) -> Any:
        effects = GroupEffects.of(self.posterior, group, effect, True)
        return plots.rank(ranks.table(ranks.within_draws(effects.values), effects.labels, alpha), alpha, effects.title)

    def _funnel(self, group: str | None = None, effect: str | None = None, alpha: float = 0.05) -> Any:
        effects = GroupEffects.of(self.posterior, group, effect, True)
        return plots.funnel(effects.labels, *effects.unpooled(from_zero=True), effects.sd, alpha, effects.title)

    def _shrinkage(self, group: str | None = None, effect: str | None = None) -> Any:
        effects = GroupEffects.of(self.posterior, group, effect, True)
        return plots.shrinkage(effects.table(0.05), *effects.unpooled(from_zero=False))
