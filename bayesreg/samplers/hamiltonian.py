"""Hamiltonian Monte Carlo that integrates the posterior's normal approximation exactly.

In coordinates u where the posterior is near standard normal, the normal part of the motion is a rotation, and only
what is left needs small steps. A quarter turn gives a nearly independent draw, often from one or two gradients.
"""

import math

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.samplers import trajectories
from bayesreg.samplers.base import Steps, root_of, shrunk
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import Sequential
from bayesreg.samplers.t_mixture import Candidates, no_candidates
from bayesreg.samplers.trajectories import Metric
from bayesreg.targets.base import Target

ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.85, 0.98
"""Rates to tune for: as a rule, and where that diverged or mixed poorly."""
_QUARTER_TURN, _LONGEST = math.pi / 2, 8 * math.pi
"""The lengths of a path: one that gives a normal posterior an independent draw, and the most that is worth its cost."""
_MOST_STEPS_NEAR_WALLS = 24
"""A longer path would nearly always meet a wall."""
_FIRST_WINDOW, _WINDOWS, _LONGEST_WINDOW = 50, (150, 200, 300, 400, 400, 400, 400), 3000
"""Iterations in each stretch of tuning. Cheap posteriors get more, up to the last."""
_PILOT_NANOSECONDS, _WINDOW_NUMBERS = 2e7, 2e6
"""The time that a window may take beyond its least size, and the numbers that its draws may hold."""
_MIXED, _SLOW, _VERY_SLOW = 0.35, 0.5, 0.7
"""Lag-one correlations: under the first tuning ends, over the second paths grow, and over the last they double."""
_LARGEST_STEP = 2.5
"""Nearer to half a turn, a step would only reflect the point."""
_CALL_NANOSECONDS = 3e8
"""No call of the kernel takes longer, so that Ctrl-C is seen."""


class Hamiltonian(Sequential):
    """`acceptance` is the rate to tune for. A higher one takes smaller steps, and longer to tune."""

    id = "hmc"

    def __init__(
        self, target: Target, proposal: Proposal | None, rng: np.random.Generator, acceptance: float = ACCEPTANCE
    ) -> None:
        super().__init__("HMC", target, proposal)
        self.metric = Metric(np.zeros(target.dim), np.empty((0, 0)), np.empty((0, 0)), np.ones(target.dim))
        self.step, self.time = min(1.5 / target.dim**0.25, 0.8), _QUARTER_TURN
        self._most_steps = min(target.most_steps, _MOST_STEPS_NEAR_WALLS) if target.walled else target.most_steps
        self._tune(acceptance, rng)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self.target.cost * (self.time / self.step + 1)

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        self._run(z, steps, candidates, rng)

    def _run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> tuple[float, int]:
        target = self.target
        unrefined, walls = trajectories.run(
            *target.compiled(), self.metric, self.step, self.time, target.walled, z, steps, candidates, rng
        )
        return unrefined, walls

    def _tune(self, acceptance: float, rng: np.random.Generator) -> None:
        """Windows set the metric and the paths' length, until the draws hardly correlate.

        A posterior that needs small steps may have tails that a short window misses, so it gets longer ones if it can.
        """
        z = self._window(np.zeros(self.target.dim), _FIRST_WINDOW, acceptance, rng)[-1]
        for k, size in enumerate(_WINDOWS):
            in_time = _PILOT_NANOSECONDS / (1 - acceptance) / 5 / self.cost
            affordable = min(in_time, _WINDOW_NUMBERS / self.target.dim, _LONGEST_WINDOW)
            draws = self._window(z, max(size, int(affordable / (1 if k else 8))), acceptance, rng)
            z, correlation = draws[-1], self._rescale(draws)
            if correlation < _MIXED and (k or self.step > 1.0):
                break
            if correlation > _SLOW and k > 1:
                longer = self.time * (2.0 if correlation > _VERY_SLOW else 1.5)
                self.time = max(min(longer, _LONGEST, self._most_steps * self.step), _QUARTER_TURN)
            elif k > 2:
                break
        self._window(z, int(np.clip(affordable / 4, 100, 400)), acceptance, rng)

    def _window(self, z: Floats, size: int, acceptance: float, rng: np.random.Generator) -> Floats:
        """Draws made while the step size is adapted."""
        draws, log_steps, batch = [], [], max(10, size // 25)
        for k in range(size // batch):
            score, piece = 0.0, batch if self.cost * batch < _CALL_NANOSECONDS else 1
            for _ in range(batch // piece):
                steps = Steps.empty(piece, len(z))
                candidates = self.proposal.draw(piece, rng) if self.proposal else no_candidates(len(z))
                unrefined, walls = self._run(z.copy(), steps, candidates, rng)
                score += unrefined + walls * acceptance  # No step size helps a path that leaves the domain.
                draws.append(steps.z)
                z = steps.z[-1]
            miss = (score / batch - acceptance) / (1.02 - acceptance)
            change = math.exp(0.4 * max(miss, -2.0) / math.sqrt(1 + k))
            self.step = float(np.clip(self.step * change, self.time / self._most_steps, _LARGEST_STEP))
            log_steps.append(math.log(self.step))
        self.step = math.exp(np.mean(log_steps[len(log_steps) // 2 :]))
        return np.vstack(draws)

    def _rescale(self, draws: Floats) -> float:
        """Move the metric to the draws' moments. Returns the highest lag-one correlation, beyond chance."""
        center, root, inverse, scale = self.metric
        n, head = len(draws), self.target.head
        if not len(root):
            root = inverse = np.eye(head)
        u = (draws - center) / scale
        u[:, :head] = (draws - center)[:, :head] @ inverse.T
        mean, variance = u.mean(axis=0), np.maximum(u.var(axis=0), 1e-4)
        u = u - mean
        correlation = np.einsum("ij,ij->j", u[1:], u[:-1]) / n / variance
        inflation = np.clip((1 + correlation) / (1.01 - correlation), 1.0, n / 4) / n
        shift, stretch = np.zeros(len(mean)), np.ones(len(mean))
        for part in (slice(0, head), slice(head, None)):
            shift[part] = _beyond_noise(mean[part], float(variance[part] @ inflation[part]))
            logs = np.log(variance[part])
            plain = np.abs(logs) > 6 * np.sqrt(inflation[part])
            stretch[part] = np.exp(np.where(plain, logs, _beyond_noise(logs, 2.5 * float(inflation[part].sum()))) / 2)
        unit = u[:, :head] / np.sqrt(variance[:head])
        pairs = unit.T @ unit / n
        np.fill_diagonal(pairs, 0.0)
        pairs = _beyond_noise(pairs, 1.2 * (head - 1) * float(inflation[:head].sum()))
        center = center + np.concatenate([root @ shift[:head], (scale * shift)[head:]])
        root = np.ascontiguousarray(root * stretch[:head] @ root_of(np.eye(head) + pairs))
        self.metric = Metric(center, root, np.ascontiguousarray(np.linalg.inv(root)), scale * stretch)
        return float(correlation.max() - math.sqrt(2 * math.log(len(mean)) / n))


def _beyond_noise(estimate: Floats, noise: float) -> Floats:
    """`shrunk`, or nothing if chance could well have given it all: a metric that is right already should stay."""
    clear = np.sum(estimate**2) > noise * (1 + 4 / math.sqrt(max(estimate.size, 1)))
    return shrunk(estimate, noise) if clear else np.zeros_like(estimate)
