"""Running chains: where they start, batches short enough for Ctrl-C and a progress bar, thinning, and going on."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesreg.errors import ModelError, unknown
from bayesreg.model.base import Model
from bayesreg.options import Options
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Floats, Ints
from bayesreg.runtime.parallel import parallel_map
from bayesreg.runtime.progress import progress
from bayesreg.samplers.base import Sampler
from bayesreg.targets.base import Space

_BATCH_NANOSECONDS, _BATCH_NUMBERS = 2e8, 2_000_000
"""The most time that a batch may take, and the most numbers that it may hold."""


class Draws(NamedTuple):
    """Arrays by chain and then draw. `x` has the model's parameters on its last axis."""

    iteration: Ints
    x: Floats
    loglike: Floats
    logpost: Floats

    def followed_by(self, more: Draws) -> Draws:
        pairs = list(zip(self, more))
        return Draws(np.concatenate(pairs[0]), *(np.concatenate(pair, axis=1) for pair in pairs[1:]))


@dataclass(frozen=True)
class Run:
    """The kept draws, and all that the report says of how they were made."""

    algorithm: str
    independent: bool
    initial: Floats
    draws: Draws
    burnin: Draws | None
    iterations: int
    """Per chain, after the burn-in and before thinning."""
    acceptance: float
    divergences: int
    seed: int = 0
    """What every random stream of the fit is derived from."""
    reason: str = ""
    """Why the algorithm is not the first choice."""
    sampler: str = ""
    """The `Sampler.id`. A fit saved in format 1 has none."""
    chains: ChainStates | None = None
    """Where the chains stopped. A loaded result has none."""

    @property
    def x(self) -> Floats:
        """The chains end to end: a row per draw."""
        chains, n, width = self.draws.x.shape
        return self.draws.x.reshape(chains * n, width)


@dataclass
class ChainStates:
    """Where each chain is, with its random stream, after `done` iterations."""

    sampler: Sampler
    z: list[Floats]
    streams: list[np.random.Generator]
    done: int = 0

    def advance(
        self, n: int, thin: int, phase: int, tick: Callable[[int], None], keep: bool = True
    ) -> tuple[Draws, Floats]:
        """`n` more iterations, keeping those whose number less `phase` is a multiple of `thin`; and their counts."""
        sampler, space = self.sampler, self.sampler.space
        end, first_kept = self.done + n, self.done + 1 + (phase - self.done - 1) % thin
        iteration = np.arange(first_kept, end + 1, thin) if keep else np.arange(0)
        shape = (len(self.z), len(iteration))
        width = space.parameters(self.z[0][None])[0].shape[1]
        draws = Draws(iteration, np.empty((*shape, width)), np.empty(shape), np.empty(shape))
        batch = _BATCH_NANOSECONDS / sampler.cost
        batch = int(max(min(batch, _BATCH_NUMBERS / (max(space.dim, 1) * sampler.times)), sampler.least_batch))

        def step(chain: int) -> Floats:
            steps = sampler.advance(self.z[chain], size, self.streams[chain])
            self.z[chain] = steps.z[-1].copy()
            first, last = np.searchsorted(iteration, [self.done + 1, self.done + size + 1])
            if last > first:
                kept = slice(iteration[first] - self.done - 1, None, thin)
                draws.x[chain, first:last], jacobian = space.parameters(steps.z[kept])
                draws.loglike[chain, first:last] = steps.loglike[kept]
                draws.logpost[chain, first:last] = steps.logp[kept] - jacobian
            return steps.counts

        counts = np.zeros(2)
        while self.done < end:
            size = min(batch, end - self.done)
            counts += np.sum(parallel_map(step, range(len(self.z))), axis=0)
            self.done += size
            tick(size)
        return draws, counts


def check_size(model: Model, options: Options, iterations: int) -> None:
    if options.keep_burnin:
        iterations += options.nbi
    kept = options.nchain * iterations // options.thin
    limits.require_memory(kept * (model.width + 4), f"{kept:,} draws", "Lower nmc, or raise thin.")


def start(sampler: Sampler, model: Model, options: Options, seeds: np.random.SeedSequence) -> ChainStates:
    """The first chain starts at the mode, and chain r at 2 + r // 2 standard deviations from it, unless told."""
    space, streams = sampler.space, [np.random.default_rng(seed) for seed in seeds.spawn(options.nchain)]
    points = []
    for chain, rng in enumerate(streams):
        z = _overdispersed(space, chain, rng) if chain and not sampler.independent else space.origin()
        values = options.initial[chain] if chain < len(options.initial) else {}
        if options.initialmle and not chain:
            values = model.ml_values() | values
        points.append(_place(z, values, sampler, model, chain) if values else z)
    return ChainStates(sampler, points, streams)


def _overdispersed(space: Space, chain: int, rng: np.random.Generator) -> Floats:
    """A random corner, drawn in until its density is not far below what a normal posterior would have there."""
    z = (2 + (chain + 1) // 2) * rng.choice([-1.0, 1.0], space.dim) / max(1.0, space.dim / 9) ** 0.25
    floor = space.log_density_at(np.zeros(space.dim)) - 20 - z @ z
    while not space.log_density_at(z) > floor:
        z = 0.8 * z
    return z


def _place(z: Floats, values: dict[str, float], sampler: Sampler, model: Model, chain: int) -> Floats:
    x = sampler.space.parameters(z[None])[0]
    names = model.publish(x)
    for name in values:
        if name not in names:
            raise unknown("parameter in initial:", name, names)
    z = sampler.space.locate(model.with_values(x[0], values))
    if not (np.isfinite(z).all() and sampler.space.log_density_at(z) > -np.inf):
        raise ModelError(f"The posterior density is zero at the initial values of chain {chain + 1}: {values}.")
    return z


def run(chains: ChainStates, options: Options) -> Run:
    sampler = chains.sampler
    initial = sampler.space.parameters(np.array(chains.z))[0]
    with progress(options.nbi + options.nmc, options.progress) as tick:
        burnin, _ = chains.advance(options.nbi, options.thin, options.nbi, tick, options.keep_burnin)
        draws, (accepted, divergences) = chains.advance(options.nmc, options.thin, options.nbi, tick)
    return Run(
        sampler.name, sampler.independent, initial, draws, burnin if options.keep_burnin else None, options.nmc,
        accepted / (options.nmc * options.nchain), int(divergences), sampler=sampler.id, chains=chains,
    )  # fmt: skip


def extended(before: Run, chains: ChainStates, n: int, options: Options) -> Run:
    """The run with `n` more iterations in each chain. `chains` is left as it was."""
    chains = replace(chains, z=list(chains.z), streams=copy.deepcopy(chains.streams))
    with progress(n, options.progress) as tick:
        draws, (accepted, divergences) = chains.advance(n, options.thin, options.nbi, tick)
    iterations = before.iterations + n
    return replace(
        before, draws=before.draws.followed_by(draws), iterations=iterations, chains=chains,
        acceptance=(before.acceptance * before.iterations + accepted / options.nchain) / iterations,
        divergences=before.divergences + int(divergences),
    )  # fmt: skip
