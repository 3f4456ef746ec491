"""The draws that a plot shows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, unknown
from bayesreg.posterior.draws import BOOKKEEPING, chain_order, numbers
from bayesreg.report.plots.canvas import first_of
from bayesreg.runtime.arrays import Floats, Ints

type Names = str | Iterable[str] | None
"""Parameters, or terms such as a factor's. None leaves the choice to the plot."""


@dataclass(frozen=True)
class Traces:
    """Draws, and perhaps the burn-in before them. `traces[name]` has a row per chain."""

    frame: pd.DataFrame
    order: Ints
    burnin: Traces | None = None

    @classmethod
    def of(cls, draws: pd.DataFrame, burnin: pd.DataFrame | None = None) -> Traces:
        return cls(draws, chain_order(draws), cls.of(burnin) if burnin is not None and len(burnin) else None)

    def __getitem__(self, name: str) -> Floats:
        return numbers(self.frame[name])[self.order]

    @property
    def iteration(self) -> Floats:
        return self["Iteration"][0] if "Iteration" in self.frame else np.arange(1.0, self.order.shape[1] + 1)

    @property
    def labels(self) -> list[str]:
        names = self.frame["Chain"].iloc[self.order[:, 0]] if "Chain" in self.frame else [1]
        return [f"Chain {name}" for name in names]

    @property
    def parameters(self) -> list[str]:
        return [name for name in self.frame.columns if name not in BOOKKEEPING]

    def with_burnin(self, name: str) -> tuple[Floats, Floats]:
        """The iterations and the draws, from the very start if the burn-in was kept."""
        if self.burnin is None or name not in self.burnin.frame:
            return self.iteration, self[name]
        return np.append(self.burnin.iteration, self.iteration), np.hstack([self.burnin[name], self[name]])

    def choose(self, parameters: Names, most: int, default: Sequence[str] | None = None) -> tuple[list[str], str]:
        """The columns for these names or terms, and a caption if the default had to leave some out."""
        if parameters is None:
            names = list(default or self.parameters)
            return names[:most], first_of(most, len(names))
        if isinstance(parameters, str) or not isinstance(parameters, Iterable):
            parameters = [parameters]
        asked = map(str, parameters)
        names = list(dict.fromkeys(name for term in asked for name in self._columns(term)))
        if not 0 < len(names) <= 3 * most:
            raise ModelError(f"This plot takes 1 to {3 * most} parameters, not {len(names):,}. Draw several figures.")
        return names, ""

    def _columns(self, term: str) -> list[str]:
        names = [term] if term in self.frame else [n for n in self.parameters if re.sub(r"\[.*?\]", "", n) == term]
        if not names:
            raise unknown("parameter", term, self.parameters)
        return names
