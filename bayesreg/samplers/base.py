"""What every sampler offers."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Floats
from bayesreg.targets.base import Space, Target


class Steps(NamedTuple):
    """A stretch of one chain. A kernel fills the arrays, and adds its accepted moves and divergences to `counts`."""

    z: Floats
    loglike: Floats
    logp: Floats
    counts: Floats

    @classmethod
    def empty(cls, n: int, dim: int) -> Steps:
        return cls(np.empty((n, dim)), np.empty(n), np.empty(n), np.zeros(2))


ACCEPTED, DIVERGENT = range(2)


class Sampler(ABC):
    """A tuned Markov kernel. It changes no more once made, so chains may share it, and it can resume any time."""

    id: str
    """Never changes, since saved fits hold it. It is the value of `sampling=`, if that can ask for the sampler."""
    label: str
    detail: str = ""
    space: Space
    cost: float
    """Rough nanoseconds per iteration, the same on every machine."""
    least_batch: int = 1
    """The fewest iterations that are worth a call of `advance`."""
    times: int = 1
    """Steps in each iteration."""
    independent: bool = False
    """Whether the draws are exact and independent."""

    @property
    def name(self) -> str:
        """As printed."""
        return f"{self.label}, {self.detail}" if self.detail else self.label

    @classmethod
    def obstacle(cls, target: Target) -> str:
        """Why the sampler does not apply to a target. Empty if it does."""
        if target.labels_switch:
            return "it cannot let components trade places, and here two have nearly the same mean"
        return ""

    @classmethod
    def applies(cls, target: Target) -> bool:
        return not cls.obstacle(target)

    @abstractmethod
    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        """`n` iterations from `z`."""


class Exact(Sampler, Space):
    """A sampler of independent draws, whose coordinates are the parameters themselves."""

    id, label = "conjugate", "Conjugate"
    independent = True

    def __init__(self, dim: int, cost: float) -> None:
        self.space, self.dim, self.cost = self, dim, cost

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """A row for each of `n` draws."""

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        x = self.draw(n, rng)
        logp, loglike = self.log_density(x)
        return Steps(x, loglike, logp, np.array([n, 0.0]))

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        return z, np.zeros(len(z))

    def locate(self, x: Floats) -> Floats:
        return x


class Repeated(Sampler):
    """Several of a cheap sampler's steps to an iteration."""

    def __init__(self, sampler: Sampler, times: int) -> None:
        self.sampler, self.times, self.space = sampler, times, sampler.space
        self.id, self.label, self.cost = sampler.id, sampler.label, times * sampler.cost
        self.detail = ", ".join(filter(None, [sampler.detail, f"{times} steps an iteration"]))
        self.least_batch = math.ceil(sampler.least_batch / times)

    def advance(self, z: Floats, n: int, rng: np.random.Generator) -> Steps:
        z, loglike, logp, counts = self.sampler.advance(z, n * self.times, rng)
        kept = slice(self.times - 1, None, self.times)
        counts[ACCEPTED] /= self.times
        return Steps(z[kept], loglike[kept], logp[kept], counts)


def repeated(sampler: Sampler, times: float) -> Sampler:
    return Repeated(sampler, math.ceil(times)) if times > 1 else sampler


def shrunk(estimate: Floats, noise: float) -> Floats:
    """An estimate of a change, scaled down by the share of its sum of squares that noise would give."""
    signal = float(np.sum(estimate**2))
    return estimate * (1 - noise / signal) if signal > noise else np.zeros_like(estimate)


def root_of(covariance: Floats) -> Floats:
    """The symmetric root of an estimated covariance in whitened coordinates, kept clear of singular."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.clip(values, 0.1, 25)) @ vectors.T)
