"""Hamiltonian Monte Carlo that integrates the posterior's normal approximation exactly.

In coordinates u where the posterior is near standard normal, the normal part of the motion is a rotation, and only
what is left needs small steps. A quarter turn gives a nearly independent draw, often from one or two gradients.
"""

import math

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.samplers import metric, trajectories
from bayesreg.samplers.base import Steps
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.sequential import Sequential
from bayesreg.samplers.t_mixture import Candidates
from bayesreg.targets.base import Target
from bayesreg.thresholds import (
    HMC_ACCEPTANCE,
    MIXED_CORRELATION,
    SLOW_CORRELATION,
    VERY_SLOW_CORRELATION,
)

_QUARTER_TURN, _LONGEST = math.pi / 2, 8 * math.pi
"""The lengths of a path: one that gives a normal posterior an independent draw, and the most that is worth its cost."""
_MOST_STEPS_NEAR_BOUNDARY = 24
"""A longer path would nearly always leave the support."""
_FIRST_WINDOW, _WINDOWS, _LONGEST_WINDOW = 50, (150, 200, 300, 400, 400, 400, 400), 3000
"""Iterations in each stretch of tuning. Cheap posteriors get more, up to the last."""
_PILOT_NANOSECONDS, _WINDOW_NUMBERS = 2e7, 2e6
"""The time that a window may take beyond its least size, and the numbers that its draws may hold."""
_METRIC_WINDOWS = 2
"""So many windows only adapt the metric. Until then, slow mixing is no reason for longer paths."""
_NEAR_NORMAL_STEP = 1.0
"""Only a posterior that is close to normal accepts longer steps, and one short window is enough to tune for it."""
_LARGEST_STEP = 2.5
"""Nearer to half a turn, a step would only reflect the point."""
_CALL_NANOSECONDS = 3e8
"""No call of the kernel takes longer, so that Ctrl-C is seen."""


class Hamiltonian(Sequential):
    """`acceptance` is the rate to tune for. A higher one takes smaller steps, and longer to tune."""

    id = "hmc"

    def __init__(
        self, target: Target, proposal: Proposal | None, rng: np.random.Generator, acceptance: float = HMC_ACCEPTANCE
    ) -> None:
        super().__init__("HMC", target, proposal)
        self.metric = metric.identity(target.dim)
        self.step, self.time = min(1.5 / target.dim**0.25, 0.8), _QUARTER_TURN
        self._most_steps = (
            min(target.most_steps, _MOST_STEPS_NEAR_BOUNDARY) if target.has_boundary else target.most_steps
        )
        self._tune(acceptance, rng)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self.target.cost * (self.time / self.step + 1)

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        self._run(z, steps, candidates, rng)

    def _run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> tuple[float, int]:
        target = self.target
        unrefined, outside = trajectories.run(
            *target.compiled(), self.metric, self.step, self.time, target.has_boundary, z, steps, candidates, rng
        )
        return unrefined, outside

    def _tune(self, acceptance: float, rng: np.random.Generator) -> None:
        """Windows set the metric and the paths' length until the draws hardly correlate, and a last one the step."""
        z = self._window(np.zeros(self.target.dim), _FIRST_WINDOW, acceptance, rng)[-1]
        for window, least in enumerate(_WINDOWS):
            affordable = self._affordable_window(acceptance)
            size = affordable if window else affordable / 8
            draws = self._window(z, max(least, int(size)), acceptance, rng)
            z = draws[-1]
            self.metric, correlation = metric.adapted(self.metric, draws, self.target.head)
            if correlation < MIXED_CORRELATION and (window or self.step > _NEAR_NORMAL_STEP):
                break
            if correlation > SLOW_CORRELATION and window >= _METRIC_WINDOWS:
                self._lengthen_paths(2.0 if correlation > VERY_SLOW_CORRELATION else 1.5)
            elif window > _METRIC_WINDOWS:
                break
        self._window(z, int(np.clip(affordable / 4, 100, 400)), acceptance, rng)

    def _affordable_window(self, acceptance: float) -> float:
        """A posterior that needs a high rate may have tails that a short window misses, so it gets more time."""
        in_time = _PILOT_NANOSECONDS / (1 - acceptance) / 5 / self.cost
        return min(in_time, _WINDOW_NUMBERS / self.target.dim, _LONGEST_WINDOW)

    def _lengthen_paths(self, factor: float) -> None:
        self.time = max(min(self.time * factor, _LONGEST, self._most_steps * self.step), _QUARTER_TURN)

    def _window(self, z: Floats, size: int, acceptance: float, rng: np.random.Generator) -> Floats:
        """Draws made while the step size is adapted. It ends at its geometric mean over the second half."""
        draws, log_steps, batch = [], [], max(10, size // 25)
        for done in range(size // batch):
            new, rate = self._batch(z, batch, acceptance, rng)
            z = new[-1]
            self._adapt_step(rate, acceptance, done)
            draws.append(new)
            log_steps.append(math.log(self.step))
        self.step = math.exp(np.mean(log_steps[len(log_steps) // 2 :]))
        return np.vstack(draws)

    def _batch(self, z: Floats, size: int, acceptance: float, rng: np.random.Generator) -> tuple[Floats, float]:
        """Draws, and their acceptance rate. No step size helps a path that leaves the support, so it counts as par."""
        draws, accepted = [], 0.0
        per_call = size if self.cost * size < _CALL_NANOSECONDS else 1
        for _ in range(size // per_call):
            steps = Steps.empty(per_call, len(z))
            unrefined, outside = self._run(z.copy(), steps, self.candidates(per_call, rng), rng)
            accepted += unrefined + outside * acceptance
            draws.append(steps.z)
            z = steps.z[-1]
        return np.vstack(draws), accepted / size

    def _adapt_step(self, rate: float, acceptance: float, done: int) -> None:
        """A Robbins-Monro step on the log scale, whose gain falls with the number of batches `done`."""
        miss = (rate - acceptance) / (1.02 - acceptance)
        change = math.exp(0.4 * max(miss, -2.0) / math.sqrt(1 + done))
        self.step = float(np.clip(self.step * change, self.time / self._most_steps, _LARGEST_STEP))
