"""What a sampler may ask of a posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import Pointer, kernel, pointer
from bayesreg.runtime.parallel import parallel_map
from bayesreg.targets.likelihood import LikelihoodFunction

DENSITY, GRADIENT = range(2)
"""What a target's compiled function is asked for. A target may define further requests of its own."""

type DensityFunction[S] = Callable[[Floats, Floats, int, S, LikelihoodFunction], tuple[float, float]]
"""The log density and log likelihood, from z, a gradient to fill, a request, a target's state and its likelihood."""
type Compiled = tuple[Pointer, Any, Pointer]
"""A density with the state and likelihood that it takes. Samplers pass the state on without knowing its type."""

_densities: dict[tuple[object, int], Pointer] = {}


def compile_density[S](density: DensityFunction[S], state: S, likelihood: Pointer, variant: int = 0) -> Compiled:
    """Each function is compiled once for each `variant` of its state's type."""
    if (density, variant) not in _densities:
        vector = np.empty(1)
        _densities[density, variant] = pointer(density, (vector, vector, DENSITY, state, likelihood))
    return _densities[density, variant], state, likelihood


class Mode(NamedTuple):
    """A normal approximation to part of the posterior: z = center + root @ (standard normal)."""

    center: Floats
    root: Floats
    log_mass: float

    @classmethod
    def standard(cls, dim: int) -> Mode:
        return cls(np.zeros(dim), np.eye(dim), 0.0)


class Space(ABC):
    """The coordinates z that a sampler moves in, and the parameters that they stand for."""

    dim: int

    @abstractmethod
    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        """For each row of z, the parameters and the log Jacobian: the target's density less the log posterior."""

    @abstractmethod
    def locate(self, x: Floats) -> Floats:
        """The z of one set of parameters. It is not finite if they are out of bounds."""

    @abstractmethod
    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        """For each row of z, the log density (-inf where it is zero) and the log likelihood."""

    def log_density_at(self, z: Floats) -> float:
        return float(self.log_density(z[None])[0][0])

    def parameters_at(self, z: Floats) -> Floats:
        return np.asarray(self.parameters(z[None])[0][0])

    def origin(self) -> Floats:
        """The z of the posterior's mode."""
        return np.zeros(self.dim)


class Target(Space):
    """A log posterior in coordinates z in which it is roughly standard normal."""

    cost: float
    """Rough nanoseconds for one gradient. It sizes batches, and so must not depend on the machine."""
    log_concave: bool = False
    has_boundary: bool = False
    """Whether the density is zero in places that a sampler will often try."""
    labels_switch: bool = False
    """Whether two components of a mixture are so close that a chain must let them trade places."""
    sliced: bool = False
    """Whether `modes` are overlapping slices of a funnel, so that each one's tails are covered by its neighbours."""
    most_steps: int = 256
    """The most gradients that one trajectory is worth."""
    head: int
    """The first `head` coordinates may be correlated. The rest are only ever rescaled."""

    @property
    def batch_cost(self) -> float:
        """Rough nanoseconds for each row in a large call of `log_density`."""
        return self.cost / 2

    @abstractmethod
    def compiled(self) -> Compiled:
        """The state has fresh scratch space, so each thread asks for its own."""

    @property
    def modes(self) -> list[Mode]:
        """The main mode first, at z = 0. Empty where there is just that one."""
        return []

    @property
    @abstractmethod
    def log_volume(self) -> float:
        """The constant log Jacobian that the density leaves out. With it, its integral is the marginal likelihood."""

    def directions(self) -> Floats:
        """Unit vectors along which to probe the tails, beside the axes."""
        return np.empty((0, self.dim))

    def locate_draws(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Draws from this density, given draws from the posterior. Where many z stand for one x, `rng` chooses."""
        return np.array([self.locate(row) for row in x])

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        return self.evaluate(z, DENSITY)[:2]

    def evaluate(self, z: Floats, request: int = GRADIENT) -> tuple[Floats, Floats, Floats]:
        """For each row of z, the log density, the log likelihood, and the gradient if it is asked for."""
        z = np.array(z, order="C")
        logp, loglike, gradients = np.empty(len(z)), np.empty(len(z)), np.empty_like(z)
        step = max(int(2e6 / self.cost), 1, len(z) // 16)
        parts = [slice(start, start + step) for start in range(0, len(z), step)]
        parallel_map(lambda s: _evaluate(*self.compiled(), z[s], request, logp[s], loglike[s], gradients[s]), parts)
        return logp, loglike, gradients


@kernel
def _evaluate[S](
    density: DensityFunction[S], state: S, likelihood: LikelihoodFunction, z: Floats, request: int, logp: Floats,
    loglike: Floats, gradients: Floats,
) -> None:  # fmt: skip
    for k in range(len(z)):
        logp[k], loglike[k] = density(z[k], gradients[k], request, state, likelihood)
