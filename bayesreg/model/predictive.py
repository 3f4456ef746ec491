"""What a model predicts for any rows. It needs draws, but none of the fitted data."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from bayesreg.design import Design, Rows
from bayesreg.design.columns import at_rows
from bayesreg.errors import ModelError, listing
from bayesreg.model.aliasing import Aliasing
from bayesreg.model.distribution import Batch, Distribution, HasChoiceSets, HasMean, Simulates
from bayesreg.model.fixed import FixedCoefficients
from bayesreg.model.random.effects import RandomEffects
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Bools, Floats, Part


@dataclass(frozen=True)
class Predictive:
    """`part` chooses among `rows`. Results have a row for each of the draws `x`, and a column per data row."""

    design: Design
    distribution: Distribution
    fixed: FixedCoefficients
    random: RandomEffects | None
    aliasing: Aliasing | None

    def aux(self, x: Floats) -> Floats:
        """The draws of the distribution's parameters."""
        first = self.fixed.size
        return x[:, first : first + len(self.distribution.parameters)]

    def terms(self, x: Floats, rows: Rows, part: Part, effects: str = "fitted", seed: int = 0) -> Floats:
        """The sum of the terms. The random `effects` are "fitted", "zero" or "new", and new ones come from `seed`."""
        eta = self.fixed.predict(x, rows, part)
        if self.random and effects != "zero":
            self.random.add_to(eta, x, rows, part, effects == "new", seed)
        return eta

    def linear_predictor(self, x: Floats, rows: Rows, part: Part, effects: str = "fitted", seed: int = 0) -> Floats:
        """For alternatives it is the log probability of being chosen, as utilities mean something only in a set."""
        if isinstance(self.distribution, HasChoiceSets):
            return self.distribution.log_probabilities(
                lambda sets: self.terms(x, rows, sets, effects, seed), rows, part
            )
        return self.terms(x, rows, part, effects, seed)

    def mean(self, eta: Floats, x: Floats, rows: Rows, part: Part) -> Floats:
        if not isinstance(self.distribution, HasMean):
            raise ModelError("This model does not define the mean of its response. Use kind='link'.")
        return self.distribution.mean(eta, self.aux(x), Batch(self.design, rows, part))

    def simulate(self, eta: Floats, x: Floats, rows: Rows, part: Part, rng: np.random.Generator) -> Floats:
        """New responses."""
        if not isinstance(self.distribution, Simulates):
            raise ModelError("This model does not define the distribution of a new response.")
        return self.distribution.simulate(eta, self.aux(x), Batch(self.design, rows, part), rng)

    def not_estimable(self, rows: Rows) -> Bools:
        """The rows of which the data say nothing, because they depend on a column that was left out as aliased."""
        if self.aliasing is None:
            return np.zeros(len(rows.labels), bool)
        sets = self.distribution.sets(rows) if isinstance(self.distribution, HasChoiceSets) else None
        return self.aliasing.broken_by(rows, self.fixed.kept, sets)

    def require_estimable(self, rows: Rows, what: str = "a prediction") -> None:
        if self.aliasing and (bad := self.not_estimable(rows)).any():
            raise ModelError(
                f"The data cannot give {what} in {at_rows(bad, rows.labels)}: it depends on "
                f"{listing(self.aliasing.names)}, which the fit left out as aliased. No fitted row has that "
                "combination of values. Use a combination that was seen, or drop the term."
            )


@runtime_checkable
class Predicts(Protocol):
    """A model that has a formula, with or without the rows that it was fitted to."""

    @property
    def predictive(self) -> Predictive: ...

    def predictor_tail_index(self, prior: JointPrior) -> float: ...
