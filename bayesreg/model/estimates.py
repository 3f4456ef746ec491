"""A maximum likelihood fit, and the rows of its table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.modes import Peak


@dataclass(frozen=True)
class MLFit:
    """A maximum of the likelihood. Where it is infinite, `x` is a point far out and `infinite` names the parameters."""

    x: Floats
    covariance: Floats
    loglike: float
    converged: bool = True
    infinite: list[str] = field(default_factory=list)
    target: DenseTarget | None = None
    """The likelihood, whitened at `x`."""

    @classmethod
    def at(cls, peak: Peak) -> MLFit:
        target = peak.target
        x = target.parameters(np.zeros((1, target.dim)))[0][0]
        root = target.slopes()[:, None] * target.root
        covariance = root @ root.T if peak.converged else np.full(root.shape, np.nan)
        return cls(x, covariance, peak.value, peak.converged, [], target)

    @classmethod
    def irregular(cls, x: Floats, loglike: float) -> MLFit:
        """The best point known, with no standard errors."""
        return cls(x, np.full((len(x), len(x)), np.nan), loglike, converged=False)

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def perfect(self) -> bool:
        """Whether the model matches every observation, so that a dispersion's estimate is 0."""
        return self.loglike == np.inf

    def is_zero(self, index: int, unit: float = 1.0) -> bool:
        """Whether a positive parameter's estimate has run off to 0, where the likelihood is level in its log."""
        return bool(self.x[index] < 1e-4 * unit and not self.errors[index] < 100 * self.x[index])

    def is_well_determined(self, root: Floats) -> bool:
        """A search along a direction of recession only stops where the information has all but gone.

        `root` takes the coefficients to the scale of the predictors.
        """
        p = len(root)
        return bool(self.converged and np.trace(root @ self.covariance[:p, :p] @ root.T) < 100)


def wald_rows(
    names: Sequence[str],
    estimate: ArrayLike,
    error: ArrayLike,
    alpha: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> pd.DataFrame:
    """Rows of the table. The limits keep within the bounds, by being set on the log or logit scale.

    For a correlation that is the scale of Fisher's z.
    """
    (least, most), estimate, error = bounds, np.asarray(estimate, float), np.asarray(error, float)
    half = special.ndtri(1 - alpha / 2) * np.array([[-1], [1]]) * error
    with np.errstate(all="ignore"):
        if most < np.inf:
            share, width = (estimate - least) / (most - least), most - least
            lower, upper = least + width * special.expit(special.logit(share) + half / (width * share * (1 - share)))
        elif least > -np.inf:
            lower, upper = least + (estimate - least) * np.exp(half / (estimate - least))
        else:
            lower, upper = estimate + half
    columns = {"DF": np.ones(len(names), int), "Estimate": estimate, "StdErr": error, "Lower": lower, "Upper": upper}
    return pd.DataFrame(columns, pd.Index(names, name="Parameter"))


def parameter_rows(parameters: Sequence[Parameter], x: Floats, errors: Floats, alpha: float) -> list[pd.DataFrame]:
    return [wald_rows([p.name], [v], [se], alpha, (p.lower, p.upper)) for p, v, se in zip(parameters, x, errors)]
