"""The grouped posterior as samplers see it."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import optimize

from bayesreg.priors.density import unconstrained
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Compiled, Target, compile_density
from bayesreg.targets.dense_kernels import LinearPredictor
from bayesreg.targets.grouped import blocks, kernels
from bayesreg.targets.likelihood import CompiledLikelihood


@dataclass(frozen=True)
class GroupedTarget(Target):
    """See `kernels` for the coordinates."""

    likelihood: CompiledLikelihood
    prior: JointPrior
    predictor: LinearPredictor
    to_basis: Floats
    """From the parameters to the coefficients of the predictor's basis."""
    effects: kernels.PackedEffects
    transform: kernels.Transform
    stages: kernels.Stages

    @property
    def dim(self) -> int:  # type: ignore[override]
        return len(self.stages.pull)

    @property
    def head(self) -> int:  # type: ignore[override]
        return len(self.transform.order)

    @property
    def has_boundary(self) -> bool:  # type: ignore[override]
        return self.likelihood.has_boundary

    @property
    def cost(self) -> float:  # type: ignore[override]
        count, size = self.stages.table[:, [kernels.COUNT, kernels.SIZE]].T
        per_row = 2 * self.likelihood.cost + 0.3 * len(self.to_basis) + len(self.effects.columns)
        placing = count @ np.where(size > 1, 150 + 10 * size**2 + size**3 / 5, 5) + 0.3 * self.stages.dense.size
        return float(self.likelihood.size * per_row + placing + len(self.stages.value) + 500)

    @property
    def log_volume(self) -> float:
        """What the density leaves out of the log Jacobian, because it is constant."""
        return float(np.linalg.slogdet(self.transform.root)[1] + np.log1p(self.transform.stretches).sum())

    def state(self) -> kernels.GroupedState:
        likelihood, size = self.likelihood, self.stages.table[:, kernels.SIZE].max()
        return kernels.GroupedState(
            self.transform, self.stages, self.effects, self.predictor, self.to_basis, self.prior.table, likelihood.data,
            float(likelihood.constant), np.empty(likelihood.size), likelihood.workspace(),
            np.zeros((kernels.HEAD_ROW_COUNT, self.head)), np.zeros((blocks.VECTOR_COUNT, self.dim)),
            np.zeros((blocks.MATRIX_COUNT, size, size)), np.zeros(len(self.stages.information)),
        )  # fmt: skip

    def compiled(self) -> Compiled:
        return compile_density(kernels.density, self.state(), self.likelihood.compiled())

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        x, jacobian = np.empty(z.shape), np.empty(len(z))
        kernels.fill_parameters(self.state(), np.ascontiguousarray(z), x, jacobian)
        return x, jacobian

    def locate(self, x: Floats) -> Floats:
        """An effect that is NaN goes to its conditional mean."""
        transform, hypers, z = self.transform, len(self.transform.splines), np.zeros(self.dim)
        wanted = self._unconstrained(x[None])[0]
        if not np.isfinite(wanted[: self.head]).all():
            return z + np.nan
        wanted[:hypers] = np.linalg.solve(transform.mix, wanted[:hypers] - transform.hyper_center)
        for k, points in enumerate(transform.splines):
            z[k] = optimize.brentq(
                lambda t, p, v: kernels.spline(p, t)[0] - v, -1e12, 1e12, (points, wanted[k]), maxiter=500
            )
        if not self.stages.joint:
            z[hypers : self.head] = wanted[hypers : self.head]
        # Each stage is affine in its own coordinates, block by block.
        for start, count, size in self.stages.table[:, [kernels.START, kernels.COUNT, kernels.SIZE]]:
            part, steps = slice(start, start + count * size), np.zeros((size + 1, self.dim))
            steps[1:, part] = np.tile(np.eye(size), count)
            reached = self._unconstrained(self.parameters(self._unstretched(z + steps))[0])[:, part]
            slopes = (reached[1:] - reached[0]).T.reshape(count, size, size)
            gap = (wanted[part] - reached[0]).reshape(count, size, 1)
            scale = np.where(np.isnan(gap), 0.0, 1 / np.linalg.norm(slopes, axis=2, keepdims=True))
            z[part] = (np.linalg.pinv(slopes * scale) @ (np.nan_to_num(gap) * scale)).ravel()
        return self._unstretched(z)

    def _unconstrained(self, x: Floats) -> Floats:
        """In the order of z: the unconstrained hyperparameters, the whitened linear parameters, and the effects."""
        transform, linear = self.transform, slice(len(self.transform.splines), self.head)
        theta = np.hstack([unconstrained(x[:, : self.head], self.prior.bounds)[:, transform.order], x[:, self.head :]])
        scale = np.linalg.norm(transform.root, axis=1, keepdims=True)
        theta[:, linear] = np.linalg.solve(transform.root / scale, (theta[:, linear] - transform.center).T / scale).T
        return theta

    def _unstretched(self, z: Floats) -> Floats:
        directions, stretches = self.transform.directions, self.transform.stretches
        return np.asarray(z - (z @ directions.T * stretches / (1 + stretches)) @ directions)
