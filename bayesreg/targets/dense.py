"""The posterior of a model without random effects."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.priors.density import natural, unconstrained
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.parallel import parallel_map
from bayesreg.targets import dense_kernels as kernels
from bayesreg.targets.base import GRADIENT, Compiled, Mode, Target, compile_density
from bayesreg.targets.columns import Columns, invert_upper
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, CompiledLikelihood

_STEP = 1e-4
_LEAST_THREADED_NANOSECONDS, _BATCH_NANOSECONDS = 3e6, 2e7


@dataclass(frozen=True)
class DenseTarget(Target):
    """The unconstrained parameters are `center + root @ z`.

    `root` is block upper triangular, so the first `prior.coefficients` axes move the coefficients alone.
    """

    likelihood: CompiledLikelihood
    columns: Columns
    prior: JointPrior
    center: Floats
    root: Floats
    basis_center: Floats
    basis_root: Floats
    unit: float
    """A change in the linear predictor over which one row's likelihood changes markedly."""
    jacobian: bool = True
    """False for maximum likelihood, whose optimum must not depend on how parameters are transformed."""
    barrier: float = 0.0
    """The weight of a log barrier, which keeps a search within the predictors' domain."""
    other_modes: tuple[Mode, ...] = ()

    @classmethod
    def at(
        cls, x: Floats, likelihood: CompiledLikelihood, columns: Columns, prior: JointPrior, unit: float
    ) -> DenseTarget:
        """A target centred on the parameters `x`, with a first guess at their scale."""
        p, dim = prior.coefficients, len(x)
        bounded = np.isfinite(prior.bounds[0, :p]) | np.isfinite(prior.bounds[1, :p])
        if bounded.any():
            columns = replace(columns, bounded=bounded)
        step = unit / np.sqrt(max(likelihood.size, 1))
        root, basis_root = np.eye(dim) * 0.1, np.zeros((len(columns.dense), dim))
        root[np.ix_(columns.dense, columns.dense)] = step * invert_upper(columns.to_basis)
        basis_root[np.arange(len(columns.dense)), columns.dense] = step
        free = columns.direct[~bounded[columns.direct]]
        root[free, free] = step / np.linalg.norm(columns.root[:, free], axis=0)
        center = unconstrained(x, prior.bounds)
        return cls(likelihood, columns, prior, center, root, columns.to_basis @ x[columns.dense], basis_root, unit)

    def moved(self, shift: Floats, root: Floats) -> DenseTarget:
        """The same density in coordinates u, where z = shift + root @ u."""
        return replace(
            self, center=self.center + self.root @ shift, root=self.root @ root,
            basis_center=self.basis_center + self.basis_root @ shift, basis_root=self.basis_root @ root,
        )  # fmt: skip

    @property
    def dim(self) -> int:  # type: ignore[override]
        return len(self.center)

    head = dim  # type: ignore[assignment]

    @property
    def linear(self) -> bool:
        """Whether the predictors are linear in z, as they are unless a coefficient has bounds."""
        return not self.columns.bounded.any()

    @property
    def log_concave(self) -> bool:  # type: ignore[override]
        return self.likelihood.log_concave and self.prior.log_concave

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    @property
    def has_boundary(self) -> bool:  # type: ignore[override]
        return self.likelihood.has_boundary

    @property
    def modes(self) -> list[Mode]:
        return [Mode.standard(self.dim), *self.other_modes] if self.other_modes else []

    @functools.cached_property
    def cost(self) -> float:  # type: ignore[override]
        width = len(self.columns.dense) + (10 if len(self.columns.direct) else 0)
        per_row = 2 * self.likelihood.cost + 0.3 * width
        if self.prior.jeffreys:
            return self.likelihood.size * (4 * per_row + 0.1 * width**2) + 0.1 * self.dim**3 + 300
        return self.likelihood.size * per_row + 0.3 * self.dim**2 + 200

    @functools.cached_property
    def batch_cost(self) -> float:
        """Rough nanoseconds for each draw in a large call of `log_density`."""
        if self.prior.jeffreys:
            return self.cost / 3
        width = len(self.columns.dense) + (50 if len(self.columns.direct) else 0)
        return self.likelihood.size * (self.likelihood.cost + 0.03 * width) + 0.1 * self.dim**2 + 20 * self.dim

    @functools.cached_property
    def predictor(self) -> kernels.LinearPredictor:
        columns = self.columns
        return kernels.LinearPredictor(np.array(columns.offset), columns.basis, columns.direct, *columns.sparse)

    @functools.cached_property
    def _jeffreys_constant(self) -> float:
        """The kernel's determinant is for the basis. This makes it that of the columns as given."""
        return float(np.log(np.abs(np.diag(self.columns.to_basis))).sum()) if self.prior.jeffreys else 0.0

    def compiled(self) -> Compiled:
        likelihood, prior, p = self.likelihood, self.prior, self.prior.coefficients
        plain = not prior.assignments and self.dim == p and not len(self.columns.direct)
        matrices, rows = (kernels.JEFFREYS_MATRIX_COUNT, kernels.JEFFREYS_ROW_COUNT) if prior.jeffreys else (0, 0)
        state = kernels.DenseState(
            self.center, self.root, self.basis_center, self.basis_root, self.predictor, prior.table, likelihood.data,
            p, float(likelihood.constant), plain, float(self.jacobian), self.barrier, float(self.unit),
            likelihood.domain, np.empty(likelihood.size), likelihood.workspace(),
            np.zeros((kernels.VECTOR_COUNT, self.dim)), np.empty((matrices, p, p)), np.zeros((rows, likelihood.size)),
        )  # fmt: skip
        return compile_density(kernels.density_function(prior.jeffreys), state, likelihood.compiled())

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        x = z @ self.root.T + self.center
        jacobian = np.full(len(z), -self._jeffreys_constant)
        for j in self.prior.transformed:
            with np.errstate(all="ignore"):
                x[:, j], _, log_slope, _ = natural(x[:, j].copy(), *self.prior.bounds[:, j])
                jacobian += log_slope
        return x, jacobian

    def slopes(self) -> Floats:
        """The derivative of each parameter by its unconstrained form, at z = 0."""
        return np.array([natural(theta, *bounds)[1] for theta, bounds in zip(self.center, self.prior.bounds.T)])

    def locate(self, x: Floats) -> Floats:
        return self.coordinates(unconstrained(x, self.prior.bounds) - self.center)

    def coordinates(self, change: Floats) -> Floats:
        """The change in z that makes this change (or each column's) in the unconstrained parameters."""
        scale = np.linalg.norm(self.root, axis=1)
        return np.linalg.solve(self.root / scale[:, None], (change.T / scale).T)

    def directions(self) -> Floats:
        """Each parameter moving alone, and each moving with the others following it."""
        both = np.vstack([self.coordinates(np.eye(self.dim)).T, self.root])
        return np.asarray(both / np.linalg.norm(both, axis=1, keepdims=True))

    def axes(self) -> tuple[Floats, Floats]:
        """The predictors at z = 0, and a row for their change along each axis. The target must be `linear`."""
        columns, direct = self.columns, self.columns.matrix[:, self.columns.direct]
        eta = columns.offset + self.basis_center @ columns.basis + direct @ self.center[columns.direct]
        return eta, self.basis_root.T @ columns.basis + (direct @ self.root[columns.direct]).T

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        if self.prior.jeffreys or self.barrier or len(z) < 8:
            return super().log_density(z)
        step = len(z)
        if len(z) * self.batch_cost > _LEAST_THREADED_NANOSECONDS:
            longest = int(np.clip(_BATCH_NANOSECONDS / self.batch_cost, 256, 8192))
            step = math.ceil(len(z) / (2 * math.ceil(len(z) / longest)))  # An even number of equal parts.
        logp, loglike = zip(*parallel_map(self._batch, [z[start : start + step] for start in range(0, len(z), step)]))
        return np.concatenate(logp), np.concatenate(loglike)

    def _batch(self, z: Floats) -> tuple[Floats, Floats]:
        likelihood = self.likelihood
        x, jacobian = self.parameters(z)
        c = np.hstack([z @ self.basis_root.T + self.basis_center, x[:, self.columns.direct]])
        width = min(likelihood.size, 1024) if likelihood.separable else likelihood.size
        tile = np.empty((min(int(np.clip(65536 // max(width, 1), 16, 256)), len(z)), width))
        loglike, aux = np.full(len(z), float(likelihood.constant)), x[:, self.prior.coefficients :].copy()
        kernels.add_likelihoods(
            likelihood.compiled(), likelihood.data, self.predictor, np.ascontiguousarray(c), aux, tile,
            likelihood.workspace(width), loglike,
        )  # fmt: skip
        with np.errstate(invalid="ignore"):
            value = loglike + self.prior.log_density(x) + self.jacobian * jacobian
        return np.where(np.isfinite(value), value, -np.inf), loglike

    def curvature(self) -> tuple[float, Floats, Floats]:
        """The log density at z = 0, its gradient, and minus its Hessian, by central differences of the gradient."""
        by_rows = self.likelihood.separable and self.linear and not (self.prior.jeffreys or self.barrier)
        p = self.prior.coefficients if by_rows and self.cost * self.dim > 2e5 else 0
        steps = _STEP * np.eye(self.dim)[p:]
        values, _, gradients = self.evaluate(np.vstack([np.zeros(self.dim), steps, -steps]), GRADIENT)
        hessian = np.full((self.dim, self.dim), np.nan)
        if np.isfinite(values).all():
            hessian[p:] = (gradients[1 + len(steps) :] - gradients[1 : 1 + len(steps)]) / (2 * _STEP)
            if p:
                hessian[:p, p:] = hessian[p:, :p].T
                hessian[:p, :p] = self._row_curvature() + self.prior_curvature()
        return values[0], gradients[0], (hessian + hessian.T) / 2

    def prior_curvature(self) -> Floats:
        """Minus the Hessian of the log prior at z = 0, along the coefficients' axes."""
        p = self.prior.coefficients
        if not any(assignment.indices[0] < p for assignment in self.prior.assignments):
            return np.zeros((p, p))
        steps = _STEP * np.eye(self.dim)[:p]
        gradients = self.evaluate(np.vstack([steps, -steps]), kernels.PRIOR_ONLY)[2][:, :p]
        return (gradients[p:] - gradients[:p]) / (2 * _STEP)

    def _row_curvature(self) -> Floats:
        """The likelihood's part of the coefficients' Hessian. Rows are independent, so all can be moved at once."""
        p, likelihood = self.prior.coefficients, self.likelihood
        x = self.parameters_at(self.origin())
        eta = self.columns.offset + self.columns.matrix @ x[:p]
        room = (
            np.minimum(eta - likelihood.domain[0], likelihood.domain[1] - eta) if likelihood.has_boundary else self.unit
        )
        lower, upper = (likelihood.evaluate(eta + s * room, x[p:], DERIVATIVES)[1][SCORE] for s in (-_STEP, _STEP))
        gram = np.empty((p, p))
        kernels.fill_information(self.predictor, (lower - upper) / (2 * _STEP * room), gram)
        slopes = np.vstack([self.basis_root, self.root[self.columns.direct]])[:, :p]
        return np.asarray(slopes.T @ (gram + np.tril(gram, -1).T) @ slopes)
