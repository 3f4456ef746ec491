"""Gamerman's (1997) sampler: one step of reweighted least squares proposes, and Metropolis-Hastings decides.

Auxiliary parameters take random-walk steps. An independence step follows, because Gamerman's alone sticks in tails.
"""

from typing import Any

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, kernel
from bayesreg.runtime.linalg import add_gram, add_products, add_rows, cholesky, copy, dot, solve_lower, solve_upper
from bayesreg.samplers.base import ACCEPTED, Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import AlongPredictors, record
from bayesreg.samplers.t_mixture import Candidates, jump
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.dense_kernels import GIVEN_ETA, State
from bayesreg.targets.likelihood import SCORE, WEIGHT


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
    density: Any, state: State, likelihood: Any, base: Floats, axes: Floats, prior_precision: Floats, point: Floats
) -> tuple[float, float, float]:
    """The log posterior and log likelihood at `point[0]`, and the log determinant of the proposal's root from there.

    The proposal has the Cholesky factor L of its precision in `point[2:]`, and the mean z + inverse(L') `point[1]`.
    """
    z, pull, factor, p = point[0], point[1], point[2:], len(prior_precision)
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
    density: Any, state: State, likelihood: Any, base: Floats, axes: Floats, prior_precision: Floats, z: Floats,
    steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> None:  # fmt: skip
    p, dim = len(prior_precision), len(z)
    here, there, move = np.empty((p + 2, dim)), np.empty((p + 2, dim)), np.empty(p)
    copy(z, here[0])
    logp, loglike, log_root = _least_squares(density, state, likelihood, base, axes, prior_precision, here)
    stale = False
    for i in range(len(steps.z)):
        if stale:
            logp, loglike, log_root = _least_squares(density, state, likelihood, base, axes, prior_precision, here)
        for axis in range(p - 1, dim):  # The coefficients together, then each auxiliary.
            copy(here[0], there[0])
            if axis < p:
                forward = log_root
                for j in range(p):
                    noise = rng.standard_normal()
                    move[j], forward = here[1, j] + noise, forward - 0.5 * noise * noise
                solve_upper(here[2:], move)
                for j in range(p):
                    there[0, j] += move[j]
            else:
                there[0, axis] += 2.4 * rng.standard_normal()
            new = _least_squares(density, state, likelihood, base, axes, prior_precision, there)
            ratio = new[0] - logp
            if axis < p:
                ratio += new[2] - forward
                for j in range(p):  # The reverse proposal's standardised distance.
                    ratio -= 0.5 * (dot(there[2 + j :, j], move[j:]) + there[1, j]) ** 2
            if ratio > -rng.standard_exponential():
                here, there = there, here
                logp, loglike, log_root = new
                steps.counts[ACCEPTED] += axis < p
        stale = jump(candidates, i, here[0], logp, rng.standard_exponential())
        if stale:
            copy(candidates.z[i], here[0])
            logp, loglike = candidates.logp[i], candidates.loglike[i]
        record(steps, i, here[0], logp, loglike)
