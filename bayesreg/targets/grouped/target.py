"""The grouped posterior as samplers see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import optimize

from bayesreg.priors.density import unconstrained
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import pointer
from bayesreg.targets.base import Target
from bayesreg.targets.dense_kernels import Predictor
from bayesreg.targets.grouped import kernels
from bayesreg.targets.likelihood import CompiledLikelihood

_density: list[Any] = []


@dataclass(frozen=True)
class GroupedTarget(Target):
    """See `kernels` for the coordinates."""

    likelihood: CompiledLikelihood
    prior: JointPrior
    predictor: Predictor
    to_basis: Floats
    """From the parameters to the coefficients of the predictor's basis."""
    effects: kernels.Effects
    layout: kernels.Layout
    stages: kernels.Stages

    @property
    def dim(self) -> int:  # type: ignore[override]
        return len(self.stages.pull)

    @property
    def head(self) -> int:  # type: ignore[override]
        return len(self.layout.order)

    @property
    def walled(self) -> bool:  # type: ignore[override]
        return self.likelihood.walled

    @property
    def cost(self) -> float:  # type: ignore[override]
        count, size = self.stages.table[:, [kernels.COUNT, kernels.SIZE]].T
        per_row = 2 * self.likelihood.cost + 0.3 * len(self.to_basis) + len(self.effects.columns)
        placing = count @ np.where(size > 1, 150 + 10 * size**2 + size**3 / 5, 5) + 0.3 * self.stages.dense.size
        return float(self.likelihood.size * per_row + placing + len(self.stages.value) + 500)

    @property
    def log_volume(self) -> float:
        """What the density leaves out of the log Jacobian, because it is constant."""
        return float(np.linalg.slogdet(self.layout.root)[1] + np.log1p(self.layout.stretches).sum())

    def state(self) -> kernels.State:
        likelihood, size = self.likelihood, self.stages.table[:, kernels.SIZE].max()
        return kernels.State(
            self.layout, self.stages, self.effects, self.predictor, self.to_basis, self.prior.table, likelihood.data,
            float(likelihood.constant), np.empty(likelihood.size), likelihood.workspace(), np.zeros((8, self.head)),
            np.zeros((9, self.dim)), np.zeros((4, size, size)), np.zeros(len(self.stages.information)),
        )  # fmt: skip

    def compiled(self) -> tuple[Any, Any, Any]:
        state, function = self.state(), self.likelihood.compiled()
        if not _density:
            _density.append(pointer(kernels.density, (state.eta, state.eta, 0, state, function)))
        return _density[0], state, function

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        x, jacobian = np.empty(z.shape), np.empty(len(z))
        kernels.fill_parameters(self.state(), np.ascontiguousarray(z), x, jacobian)
        return x, jacobian

    def locate(self, x: Floats) -> Floats:
        """An effect that is NaN goes to its conditional mean."""
        layout, spreads, z = self.layout, len(self.layout.splines), np.zeros(self.dim)
        wanted = self._unconstrained(x[None])[0]
        if not np.isfinite(wanted[: self.head]).all():
            return z + np.nan
        wanted[:spreads] = np.linalg.solve(layout.mix, wanted[:spreads] - layout.spread_center)
        for k, points in enumerate(layout.splines):
            z[k] = optimize.brentq(
                lambda t, p, v: kernels.spline(p, t)[0] - v, -1e12, 1e12, (points, wanted[k]), maxiter=500
            )
        if not self.stages.joint:
            z[spreads : self.head] = wanted[spreads : self.head]
        for start, count, size in self.stages.table[:, :3]:  # Each is affine in its own coordinates, block by block.
            part, steps = slice(start, start + count * size), np.zeros((size + 1, self.dim))
            steps[1:, part] = np.tile(np.eye(size), count)
            reached = self._unconstrained(self.parameters(self._unstretched(z + steps))[0])[:, part]
            slopes = (reached[1:] - reached[0]).T.reshape(count, size, size)
            gap = (wanted[part] - reached[0]).reshape(count, size, 1)
            scale = np.where(np.isnan(gap), 0.0, 1 / np.linalg.norm(slopes, axis=2, keepdims=True))
            z[part] = (np.linalg.pinv(slopes * scale) @ (np.nan_to_num(gap) * scale)).ravel()
        return self._unstretched(z)

    def _unconstrained(self, x: Floats) -> Floats:
        """In the order of z: the unconstrained spreads, the whitened linear parameters, and the effects."""
        layout, linear = self.layout, slice(len(self.layout.splines), self.head)
        theta = np.hstack([unconstrained(x[:, : self.head], self.prior.bounds)[:, layout.order], x[:, self.head :]])
        scale = np.linalg.norm(layout.root, axis=1, keepdims=True)
        theta[:, linear] = np.linalg.solve(layout.root / scale, (theta[:, linear] - layout.center).T / scale).T
        return theta

    def _unstretched(self, z: Floats) -> Floats:
        directions, stretches = self.layout.directions, self.layout.stretches
        return np.asarray(z - (z @ directions.T * stretches / (1 + stretches)) @ directions)
