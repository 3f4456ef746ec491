"""What samplers and results may ask of any model, with a formula or without."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, Notes
from bayesreg.model.estimates import MLFit
from bayesreg.model.least_squares import LeastSquares
from bayesreg.options import Options
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Target

type TableBuilders = dict[str, Callable[[], pd.DataFrame]]


class Model(ABC):
    """A likelihood and a prior over `parameters`.

    Draws are arrays called `x`, with a row per draw and a column per parameter, and then one for each random effect.
    """

    notes: Notes

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]: ...

    @abstractmethod
    def prior(self, options: Options) -> JointPrior:
        """The user's priors with the defaults filled in. Raises `ModelError` if there is no posterior."""

    @abstractmethod
    def target(self, prior: JointPrior) -> Target:
        """The posterior, whitened at its main mode."""

    @abstractmethod
    def loglike(self, x: Floats) -> float:
        """At one set of parameters."""

    @abstractmethod
    def fingerprint(self) -> list[object]:
        """What tells this model and its data from any other. With the seed, it sets the fit's random numbers."""

    @abstractmethod
    def information(self) -> dict[str, object]:
        """The model's own rows of Model Information."""

    @property
    def coefficients(self) -> list[str]:
        """The first of the parameters, which multiply the columns of a design."""
        return []

    @property
    def size(self) -> int:
        """The number of data rows."""
        return 0

    @property
    def width(self) -> int:
        """The columns of a draw."""
        return len(self.parameters)

    @property
    def textbook_sampler(self) -> str | None:
        """The sampler that SAS uses for this model, which is the default while the model is small."""
        return None

    @property
    def interpreted(self) -> bool:
        """Whether the likelihood must be called from one thread at a time."""
        return False

    @property
    def least_squares(self) -> LeastSquares | None:
        return None

    @property
    def dic_note(self) -> str:
        return ""

    def with_notes(self, notes: Notes) -> Self:
        """A copy that shares the data and all that has been computed from them."""
        new = copy.copy(self)
        object.__setattr__(new, "notes", notes)
        return new

    def for_options(self, options: Options | None) -> Self:
        """The model for a new fit. Raises `ModelError` if it could be fitted, but cannot be what the user means."""
        return self

    @property
    def ml(self) -> MLFit:
        raise ModelError("This model has no maximum likelihood estimate to start from. Leave out initialmle.")

    def ml_values(self) -> dict[str, float]:
        """The printed parameters at the likelihood's maximum."""
        if self.ml.infinite or not self.ml.converged:
            raise ModelError("There is no finite maximum likelihood estimate to start from. Leave out initialmle.")
        return {name: float(values[0]) for name, values in self.publish(self.ml.x[None]).items()}

    def publish(self, x: Floats) -> dict[str, Floats]:
        """The printed parameters, by name, from draws."""
        return {parameter.name: x[:, j] for j, parameter in enumerate(self.parameters)}

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        """One set of parameters, with some printed ones set to the user's values."""
        return np.array([values.get(parameter.name, value) for parameter, value in zip(self.parameters, x)])

    def posterior_mean(self, x: Floats) -> Floats:
        """The parameters at which DIC takes the deviance."""
        return np.asarray(x.mean(axis=0))

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        """For printed parameters that theory shows to have heavy tails, the order from which moments are infinite."""
        return {}

    def tables(self, alpha: float) -> TableBuilders:
        """The tables that need no draws, in the report's order."""
        return {}

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        return prior.tables()

    def posterior_tables(self, chains: Floats) -> TableBuilders:
        """The model's own tables, from draws by chain, iteration and parameter."""
        return {}

    def complaints(self, chains: Floats) -> list[str]:
        """Signs of non-convergence that the printed parameters do not show."""
        return []

    def review(self, prior: JointPrior, x: Floats) -> None:
        """Add to `notes` any doubt that only the draws can show."""
        return


@runtime_checkable
class HoldsPriors(Protocol):
    """A model with no formula, whose priors are among its own arguments."""

    def with_priors(self, priors: object) -> Model: ...

    def cloned(self, k: int) -> Model:
        """The model with its likelihood raised to the power `k`."""
