"""Hamiltonian Monte Carlo that integrates the posterior's normal approximation exactly.

In coordinates u where the posterior is near standard normal, the normal part of the motion is a rotation, and only
what is left needs small steps. A quarter turn gives a nearly independent draw, often from one or two gradients.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..compiled.jit import helper, kernel
from ..compiled.linalg import add_rows, affine, copy, dot
from ..targets.base import GRADIENT, Target
from .base import ACCEPTED, DIVERGENT, Steps, root_of, shrunk
from .proposal import Candidates, Proposal, jump
from .sequential import Sequential, record

_MOST_STEPS = 256


class Metric(NamedTuple):
    """z = center + root @ u on the first `len(root)` coordinates, and center + scale * u on the rest."""

    center: Floats
    root: Floats
    inverse: Floats
    scale: Floats


class Hamiltonian(Sequential):
    """`acceptance` is the rate to tune for. A higher one takes smaller steps."""

    def __init__(
        self, target: Target, proposal: Proposal | None, rng: np.random.Generator, acceptance: float = 0.85
    ) -> None:
        super().__init__("HMC", target, proposal)
        self.metric = Metric(np.zeros(target.dim), np.empty((0, 0)), np.empty((0, 0)), np.ones(target.dim))
        self.step, self.time = min(1.5 / target.dim**0.25, 0.8), math.pi / 2
        self._tune(acceptance, rng)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self.target.cost * min(self.time / self.step + 1, _MOST_STEPS)

    def run(self, z: Floats, steps: Steps, candidates: Candidates, rng: np.random.Generator) -> None:
        _run(*self.target.compiled(), self.metric, self.step, self.time, self.target.walled, z, steps, candidates, rng)

    def _tune(self, acceptance: float, rng: np.random.Generator) -> None:
        """Windows of growing length set the metric and the trajectory's length, until the draws hardly correlate."""
        z = self._window(np.zeros(self.target.dim), 50, acceptance, rng)[0][-1]
        for size in (150, 200, 300, 400, 400):
            draws, divergences = self._window(z, size, acceptance, rng)
            z, correlation = draws[-1], self._rescale(draws)
            if correlation < 0.35 and (size > 150 or self.step > 0.7):
                break
            if correlation > 0.5 and size > 200:
                self.time *= 1.5
        for _ in range(4):
            draws, divergences = self._window(z, 100, acceptance, rng)
            if not divergences:
                break
            z, acceptance = draws[-1], 1 - (1 - acceptance) / 2.5
            self.step *= 0.7

    def _window(self, z: Floats, size: int, acceptance: float, rng: np.random.Generator) -> tuple[Floats, float]:
        """Draws made while the step size is adapted, and the divergences once it had settled."""
        draws, divergences, log_steps = [], 0.0, []
        if self.target.walled:
            acceptance = min(acceptance, 0.6)  # A path that leaves the domain is rejected however small its steps.
        for k in range(size // 10):
            pieces = [self.advance(z, 10, rng)] if self.cost < 3e7 else []
            while sum(len(piece.z) for piece in pieces) < 10:  # Short calls, so that Ctrl-C is seen.
                pieces.append(self.advance(pieces[-1].z[-1] if pieces else z, 1, rng))
            counts = np.sum([piece.counts for piece in pieces], axis=0)
            draws += [piece.z for piece in pieces]
            z, divergences = draws[-1][-1], divergences + counts[DIVERGENT] * (k >= 2)
            miss = math.log((1.02 - acceptance) / (1.02 - counts[ACCEPTED] / 10))
            least = self.time / (16 if self.target.walled else _MOST_STEPS)
            self.step = float(np.clip(self.step * math.exp(0.5 * miss / math.sqrt(1 + k)), least, 2.5))
            log_steps.append(math.log(self.step))
        self.step = math.exp(np.mean(log_steps[len(log_steps) // 2 :]))
        return np.vstack(draws), divergences

    def _rescale(self, draws: Floats) -> float:
        """Move the metric to the draws' moments. Returns the highest lag-one correlation, less what chance would give."""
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
            shift[part] = shrunk(mean[part], float(variance[part] @ inflation[part]))
            logs = np.log(variance[part])
            plain = np.abs(logs) > 6 * np.sqrt(inflation[part])
            stretch[part] = np.exp(np.where(plain, logs, shrunk(logs, 2.5 * float(inflation[part].sum()))) / 2)
        unit = u[:, :head] / np.sqrt(variance[:head])
        pairs = unit.T @ unit / n
        np.fill_diagonal(pairs, 0.0)
        pairs = shrunk(pairs, 1.2 * (head - 1) * float(inflation[:head].sum()))
        center = center + np.concatenate([root @ shift[:head], (scale * shift)[head:]])
        root = np.ascontiguousarray(root * stretch[:head] @ root_of(np.eye(head) + pairs))
        self.metric = Metric(center, root, np.ascontiguousarray(np.linalg.inv(root)), scale * stretch)
        return float(correlation.max() - math.sqrt(2 * math.log(len(mean)) / n))


@helper
def _force(
    density: Any, state: Any, likelihood: Any, metric: Metric, point: Floats, by_z: Floats
) -> tuple[float, float]:
    """From u in `point[0]`, fill z in `point[1]` and the force beyond the normal's in `point[2]`."""
    u, z, force, head = point[0], point[1], point[2], len(metric.root)
    affine(metric.center, metric.root, u, z)
    for j in range(head, len(u)):
        z[j] = metric.center[j] + metric.scale[j] * u[j]
    logp, loglike = density(z, by_z, GRADIENT, state, likelihood)
    copy(u, force)
    add_rows(metric.root, by_z, force)
    for j in range(head, len(u)):
        force[j] += metric.scale[j] * by_z[j]
    return logp, loglike


@helper
def _whiten(metric: Metric, z: Floats, u: Floats, scratch: Floats) -> None:
    for j in range(len(z)):
        scratch[j] = z[j] - metric.center[j]
        u[j] = scratch[j] / metric.scale[j]
    for j in range(len(metric.root)):
        u[j] = dot(metric.inverse[j], scratch)


@kernel
def _run(
    density: Any, state: Any, likelihood: Any, metric: Metric, step: float, time: float, walled: bool, z: Floats,
    steps: Steps, candidates: Candidates, rng: np.random.Generator,
) -> None:  # fmt: skip
    dim = len(z)
    here, there, momentum, scratch = np.empty((3, dim)), np.empty((3, dim)), np.empty(dim), np.empty(dim)
    _whiten(metric, z, here[0], scratch)
    logp, loglike = _force(density, state, likelihood, metric, here, scratch)
    for i in range(len(steps.z)):
        for j in range(dim):
            momentum[j] = rng.standard_normal()
        # The length is jittered against resonance. Now and then the steps are fine, to get out of stiff places, or the
        # whole path is short, which makes progress even from a start so far out that no long path is accepted.
        length, kind = time * (0.8 + 0.4 * rng.random()), rng.random()
        count = min(max(int(length / step * (4.0 if kind < 0.02 else 1.0) + rng.random()), 1), 4 * _MOST_STEPS)
        if kind > 0.97:
            length *= 0.003 ** rng.random()
        h, energy = length / count, 0.5 * dot(momentum, momentum) - logp
        cosine, sine, error, new = np.cos(h), np.sin(h), 0.0, (logp, loglike)
        u, force = there[0], there[2]
        copy(here[0], u)
        copy(here[2], force)
        for _ in range(count):
            for j in range(dim):
                kicked = momentum[j] + 0.5 * h * force[j]
                u[j], momentum[j] = cosine * u[j] + sine * kicked, cosine * kicked - sine * u[j]
            new = _force(density, state, likelihood, metric, there, scratch)
            for j in range(dim):
                momentum[j] += 0.5 * h * force[j]
            error = 0.5 * dot(momentum, momentum) - new[0] - energy
            if not error < 1000.0:
                steps.counts[DIVERGENT] += not (walled and new[0] == -np.inf)
                error = np.inf
                break
        steps.counts[ACCEPTED] += min(1.0, np.exp(-error))
        if error < rng.standard_exponential():
            here, there = there, here
            logp, loglike = new
        if jump(candidates, i, here[1], logp, rng.standard_exponential()):
            _whiten(metric, candidates.z[i], here[0], scratch)
            logp, loglike = _force(density, state, likelihood, metric, here, scratch)
        record(steps, i, here[1], logp, loglike)
