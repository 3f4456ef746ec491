"""Gamerman's (1997) sampler: one step of reweighted least squares proposes, and Metropolis-Hastings decides.

Auxiliary parameters take random-walk steps. An independence step follows, because Gamerman's alone sticks in tails.
"""

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, kernel
from bayesreg.runtime.linalg import add_gram, add_products, add_rows, cholesky, copy, dot, solve_lower, solve_upper
from bayesreg.samplers.base import ACCEPTED, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import AlongPredictors, record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.base import DensityFunction
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.dense_kernels import GIVEN_ETA, DenseState
from bayesreg.targets.likelihood import SCORE, WEIGHT, LikelihoodFunction

_Z, _PULL, _FACTOR = range(3)
"""The rows of a point. The proposal from z has the Cholesky factor L of its precision in the rows from `_FACTOR` on,
and the mean z + inverse(L') pull."""
_AUXILIARY_STEP = 2.4
"""The best random-walk step for one standard normal coordinate."""


class Gamerman(AlongPredictors):
    id = "gamerman"

    def __init__(self, target: DenseTarget, proposal: Proposal) -> None:
        super().__init__("Gamerman", target, proposal)
        p = target.prior.coefficients
        self.base, axes = target.axes()
        self.axes = np.ascontiguousarray(axes)
        values, vectors = np.linalg.eigh(target.prior_curvature())
        self.prior_precision = np.ascontiguousarray(vectors * np.maximum(values, 0) @ vectors.T)
        self.cost = (2 + target.dim - p) * (target.cost + target.likelihood.size * p * p / 20 + p**3 / 10)

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        _run(*self.target.compiled(), self.base, self.axes, self.prior_precision, z, steps, candidates, rng)


@helper
def _least_squares(
    density: DensityFunction[DenseState], state: DenseState, likelihood: LikelihoodFunction, base: Floats, axes: Floats,
    prior_precision: Floats, point: Floats,
) -> tuple[float, float, float]:  # fmt: skip
    """Fill in a point from its z. Returns the log posterior, the log likelihood and the log determinant of L."""
    z, pull, factor, p = point[_Z], point[_PULL], point[_FACTOR:], len(prior_precision)
    copy(base, state.eta)
    add_rows(axes, z, state.eta)
    logp, loglike = density(z, pull, GIVEN_ETA, state, likelihood)
    if logp == -np.inf:
        return logp, loglike, np.nan
    add_products(axes[:p], state.out[SCORE], pull)
    for j in range(p):
        copy(prior_precision[j], factor[j])
    add_gram(axes[:p], state.out[WEIGHT], factor)
    log_determinant = cholesky(factor)
    solve_lower(factor, pull, 0)
    return logp, loglike, log_determinant


@kernel
def _run(
    density: DensityFunction[DenseState], state: DenseState, likelihood: LikelihoodFunction, base: Floats, axes: Floats,
    prior_precision: Floats, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> None:  # fmt: skip
    p, dim = len(prior_precision), len(z)
    here, there, move = np.empty((_FACTOR + p, dim)), np.empty((_FACTOR + p, dim)), np.empty(p)
    copy(z, here[_Z])
    logp, loglike, log_root = _least_squares(density, state, likelihood, base, axes, prior_precision, here)
    stale = False
    for i in range(len(steps.z)):
        if stale:
            logp, loglike, log_root = _least_squares(density, state, likelihood, base, axes, prior_precision, here)
        for axis in range(p - 1, dim):  # The coefficients together, then each auxiliary.
            copy(here[_Z], there[_Z])
            if axis < p:
                forward = log_root
                for j in range(p):
                    noise = rng.standard_normal()
                    move[j], forward = here[_PULL, j] + noise, forward - 0.5 * noise * noise
                solve_upper(here[_FACTOR:], move)
                for j in range(p):
                    there[_Z, j] += move[j]
            else:
                there[_Z, axis] += _AUXILIARY_STEP * rng.standard_normal()
            new_logp, new_loglike, new_log_root = _least_squares(
                density, state, likelihood, base, axes, prior_precision, there
            )
            ratio = new_logp - logp
            if axis < p:
                ratio += new_log_root - forward
                for j in range(p):  # The reverse proposal's standardised distance.
                    ratio -= 0.5 * (dot(there[_FACTOR + j :, j], move[j:]) + there[_PULL, j]) ** 2
            if ratio > -rng.standard_exponential():
                here, there = there, here
                logp, loglike, log_root = new_logp, new_loglike, new_log_root
                if axis < p:
                    steps.counts[ACCEPTED] += 1
        stale = jump(candidates, i, here[_Z], logp, rng.standard_exponential())
        if stale:
            copy(candidates.z[i], here[_Z])
            logp, loglike = candidates.logp[i], candidates.loglike[i]
        record(steps, i, here[_Z], logp, loglike)
