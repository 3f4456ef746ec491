"""What the rest of the package may ask of any model."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.errors import ModelError, Notes
from bayesreg.options import Options
from bayesreg.priors.joint import JointPrior, Parameter
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Target
from bayesreg.targets.columns import Columns
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.likelihood import Likelihood
from bayesreg.targets.modes import Peak, climb, climb_inside, posterior_peak, whiten


@dataclass(frozen=True)
class Estimate:
    """A maximum of the likelihood. Where it is infinite, `x` is a point far out and `infinite` names the parameters."""

    x: Floats
    covariance: Floats
    loglike: float
    converged: bool = True
    infinite: list[str] = field(default_factory=list)
    target: DenseTarget | None = None
    """The likelihood, whitened at `x`."""

    @classmethod
    def at(cls, peak: Peak) -> Estimate:
        target = peak.target
        x = target.parameters(np.zeros((1, target.dim)))[0][0]
        root = target.slopes()[:, None] * target.root
        return cls(
            x, root @ root.T if peak.converged else np.full(root.shape, np.nan), peak.value, peak.converged, [], target
        )


class LeastSquares(NamedTuple):
    """All that the likelihood of a normal linear model depends on. `root` is R, with R'R = X'WX."""

    estimate: Floats
    root: Floats
    rss: float
    n: float
    constant: float

    def loglike(self, x: Floats) -> Floats:
        """For each row of coefficients, which the dispersion follows unless it is known."""
        p = len(self.estimate)
        phi, distance = x[:, p] if x.shape[1] > p else 1.0, (x[:, :p] - self.estimate) @ self.root.T
        squares = self.rss + np.einsum("ij,ij->i", distance, distance)
        return np.asarray(self.constant - 0.5 * (self.n * np.log(phi) + squares / phi))


class Model(ABC):
    """A likelihood over `parameters`, of which the first `len(coefficients)` multiply `columns`.

    Draws are arrays with a row per draw and a column per parameter, called `x` throughout.
    """

    notes: Notes
    size: int = 0
    """The number of data rows."""
    coefficients: list[str]
    auxiliaries: Sequence[Parameter] = ()
    columns: Columns
    likelihood: Likelihood
    unit: float = 1.0
    """A change in the linear predictor over which one row's likelihood changes markedly."""
    small_sampler: str | None = None
    """The default sampler while the model is small."""
    least_squares: LeastSquares | None = None
    dic_note = ""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (*map(Parameter, self.coefficients), *self.auxiliaries)

    @property
    def width(self) -> int:
        """The columns of a draw, which has any random effects after the parameters."""
        return len(self.parameters)

    @abstractmethod
    def starts(self) -> list[Floats]:
        """Rough values of the parameters. More than one, if the likelihood may have several maxima."""

    @abstractmethod
    def prior(self, options: Options) -> JointPrior:
        """The user's priors with the defaults filled in. Raises `ModelError` if there is no posterior."""

    @abstractmethod
    def fingerprint(self) -> list[object]:
        """What tells this model and its data from any other. With the seed, it sets the fit's random numbers."""

    def refuse_mistakes(self, options: Options | None) -> None:
        """Raise `ModelError` if the model could be fitted, but cannot be what the user means.

        It is called for a new fit, and never for a saved one.
        """
        return

    def target(self, prior: JointPrior) -> Target:
        """The posterior, whitened at its main mode."""
        return whiten([self.target_at(x, prior) for x in self.starts()])

    def target_at(self, x: Floats, prior: JointPrior) -> DenseTarget:
        return DenseTarget.at(self.within(x, prior.bounds), self.likelihood, self.columns, prior, self.unit)

    def within(self, x: Floats, bounds: Floats) -> Floats:
        """Starting values moved strictly inside the bounds."""
        lower, upper = bounds
        with np.errstate(invalid="ignore"):
            edge = np.where(x <= lower, lower, upper)
            step = np.minimum(np.where(x == edge, 0.1, np.abs(x - edge)) / 10 + np.abs(edge) / 100, (upper - lower) / 4)
            return np.where(x <= lower, lower + step, np.where(x >= upper, upper - step, x))

    @functools.cached_property
    def ml(self) -> Estimate:
        return Estimate.at(self.maximum())

    def ml_values(self) -> dict[str, float]:
        """The printed parameters at the likelihood's maximum."""
        if self.ml.infinite or not self.ml.converged:
            raise ModelError("There is no finite maximum likelihood estimate to start from. Leave out initialmle.")
        return {name: float(values[0]) for name, values in self.publish(self.ml.x[None]).items()}

    def maximum(self, prior: JointPrior | None = None, iterations: int = 100) -> Peak:
        """The highest point of the likelihood, times a penalty if one is given, from any of the starts."""
        prior = prior or JointPrior(self.parameters, len(self.coefficients))
        peaks = []
        for x in self.starts():
            target = replace(self.target_at(x, prior), jacobian=False)
            peak = posterior_peak(target) if target.walled else climb(target, iterations)
            if target.walled and peak.on_wall:
                peak = climb_inside(peak.target, 10.0 ** -np.arange(2, 8))._replace(converged=False)
            peaks.append(peak)
        return max(peaks, key=lambda peak: peak.value + 1e-6 * peak.converged)

    def loglike(self, x: Floats) -> float:
        """At one set of parameters."""
        p = len(self.coefficients)
        return self.likelihood.evaluate(self.columns.offset + self.columns.matrix @ x[:p], x[p:])[0]

    def publish(self, x: Floats) -> dict[str, Floats]:
        """The printed parameters, by name, from draws."""
        return {parameter.name: x[:, j] for j, parameter in enumerate(self.parameters)}

    def posterior_mean(self, x: Floats) -> Floats:
        """The parameters at which DIC takes the deviance."""
        return np.asarray(x.mean(axis=0))

    def with_values(self, x: Floats, values: dict[str, float]) -> Floats:
        """One set of parameters, with some printed ones set to the user's values."""
        names = [parameter.name for parameter in self.parameters]
        return np.array([values.get(name, value) for name, value in zip(names, x)])

    def tail_indices(self, prior: JointPrior) -> dict[str, float]:
        """For printed parameters that theory shows to have heavy tails, the order from which moments are infinite."""
        return {}

    def information(self) -> dict[str, Any]:
        """The model's own rows of Model Information."""
        return {}

    def tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        """How to build each table that needs no draws, in the report's order."""
        return {}

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        return prior.tables()

    def posterior_tables(self, chains: Floats) -> dict[str, Callable[[], pd.DataFrame]]:
        """How to build the model's own tables from draws by chain, iteration and parameter."""
        return {}

    def complaints(self, chains: Floats) -> list[str]:
        """Signs of non-convergence in parameters that are not printed."""
        return []

    def review(self, prior: JointPrior, x: Floats) -> None:
        """Add to `notes` any doubt that only the draws can show."""
        return


def wald_rows(names: Sequence[str], estimate: Any, error: Any, alpha: float, positive: bool = False) -> pd.DataFrame:
    """Rows of the maximum likelihood table. A positive parameter's limits are set on the log scale."""
    estimate, error = np.asarray(estimate, float), np.asarray(error, float)
    half = special.ndtri(1 - alpha / 2) * np.array([[-1], [1]]) * error
    with np.errstate(all="ignore"):
        lower, upper = estimate * np.exp(half / estimate) if positive else estimate + half
    columns = {"DF": np.ones(len(names), int), "Estimate": estimate, "StdErr": error, "Lower": lower, "Upper": upper}
    return pd.DataFrame(columns, pd.Index(names, name="Parameter"))
