"""The plots that need a fit, not just its draws: the burn-in, and prior against posterior."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.priors.joint import JointPrior
from bayesreg.report.plots import shapes
from bayesreg.report.plots.traces import Traces
from bayesreg.results.core import Fitted
from bayesreg.runtime.arrays import Floats


class PlotMethods(Fitted):
    def _traces(self) -> Traces:
        if not self.model.parameters:
            raise ModelError("The model has no parameter to plot. For its curve, use plot('survival').")
        return Traces.of(self.draws, None if self.posterior.run.burnin is None else self.burnin)

    def _own_plots(self) -> dict[str, Callable[..., Any]]:
        return super()._own_plots() | {"prior": self._prior_plot}

    def _prior_plot(self, parameters: Any = None, alpha: float = 0.05) -> Any:
        prior = self.posterior.prior
        curves = {name: prior_curve(prior, j) for j, name in enumerate(prior.names)}
        return shapes.prior(Traces.of(self.draws), curves, parameters, alpha)


def prior_curve(prior: JointPrior, index: int) -> shapes.Curve:
    """One parameter's prior density on its printed scale, whatever power of it the prior was set on."""
    own = [assignment for assignment in prior.assignments if index in assignment.indices]
    if len(own) > 1 or any(a.by >= 0 for a in own) or (prior.jeffreys and index < prior.coefficients):
        return shapes.Curve(None)
    marginal = prior.marginal(index)
    alone = JointPrior(
        (prior.parameters[index],), 0, tuple(replace(a, indices=(0,), prior=marginal or a.prior) for a in own)
    )

    def log_density(x: Floats) -> Floats:
        return np.where((alone.bounds[0] < x) & (x < alone.bounds[1]), alone.log_density(x[:, None]), -np.inf)

    return shapes.Curve(log_density, marginal is not None)
