"""Which sampler runs: the one asked for, or the model's default, and a stronger one if that fails."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.base import Model
from bayesreg.options import Options
from bayesreg.posterior.convergence import LEAST_ESS, least_ess
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.parallel import one_blas_thread, serial
from bayesreg.runtime.streams import derived_seed
from bayesreg.samplers import chains, conjugate
from bayesreg.samplers.ars import AdaptiveRejection
from bayesreg.samplers.base import Sampler, repeated
from bayesreg.samplers.chains import Run
from bayesreg.samplers.gamerman import Gamerman
from bayesreg.samplers.hamiltonian import ACCEPTANCE, CAREFUL_ACCEPTANCE, Hamiltonian
from bayesreg.samplers.independence import Independence
from bayesreg.samplers.memberships import Memberships
from bayesreg.samplers.no_parameters import NoParameters
from bayesreg.samplers.proportion import ExactProportion
from bayesreg.samplers.proposal import MOST_GROWN_DIM, Proposal
from bayesreg.samplers.random_walk import RandomWalk
from bayesreg.targets.base import Target
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.mixture import MixtureTarget

SMALL_ROWS, SMALL_COEFFICIENTS = 1000, 12
"""Up to this size a model gets SAS's own sampler, which is then fast enough."""
_MOST_REPEATS = 8
"""More independence steps than this to an iteration would cost as much as HMC."""
_FAIR_EFFICIENCY = 0.1
"""Of independence steps. Below it the posterior is too far from normal for samplers that lean on them."""
_MOST_PROPOSED = 300
"""With more parameters, a pilot run of independence proposals is not worth its time."""
_SWEEP_NANOSECONDS = 3e5
"""The most that a gradient for each parameter may cost, for ARS to be tried before HMC."""
_LEAST_JUDGED = 200
"""The ESS of a shorter chain says nothing of its sampler."""
_PASSABLE_ESS, _STUCK_ESS = 1.5 * LEAST_ESS, 5
"""The first passes the verdict with room to spare. At the second a chain hardly moves, and no last resort helps."""
_SPARE_NANOSECONDS, _MOST_STEPS = 1e10, 50
"""What more steps to an iteration may cost in all, and how many there may be."""
_FEW_DIVERGENCES = 0.02
"""The share of draws up to which smaller steps may cure divergences."""

_ON_TARGETS: dict[str, type[Sampler]] = {
    kind.id: kind for kind in (Gamerman, AdaptiveRejection, Independence, RandomWalk, Hamiltonian, Memberships)
}


class Candidate(NamedTuple):
    """One of the default samplers, and why the first choice was passed over, if it was."""

    id: str
    reason: str = ""


class Builder:
    """Makes samplers for one posterior, which share its target and its independence proposal."""

    def __init__(self, model: Model, prior: JointPrior, rng: np.random.Generator, fastest: bool = False) -> None:
        self.model, self.prior, self.rng, self.fastest = model, prior, rng, fastest

    @functools.cached_property
    def target(self) -> Target:
        return self.model.target(self.prior)

    @functools.cached_property
    def proposal(self) -> Proposal:
        return Proposal(self.target, self.rng)

    def obstacle(self, id: str) -> str:
        """Why a sampler cannot be used. Empty if it can."""
        if not self.model.parameters:
            return "" if id == "conjugate" else "the model has no parameter to sample"
        if isinstance(self.model, ProportionModel):
            return "" if id == "conjugate" else "a proportion's draws are exact"
        if id == "conjugate":
            return conjugate.obstacle(self.model.least_squares, self.prior)
        if obstacle := _ON_TARGETS[id].obstacle(self.target):
            return obstacle
        if id == "gamerman" and not (self.model.textbook_sampler == "gamerman" and self.model.coefficients):
            return "it needs the coefficients and diagonal weights of a generalised linear model"
        return ""

    def make(self, id: str) -> Sampler:
        """The sampler as `sampling=` gives it."""
        if not self.model.parameters:
            return NoParameters(self.model)
        if isinstance(self.model, ProportionModel):
            return ExactProportion(self.model)
        if id == "conjugate":
            assert self.model.least_squares is not None
            return conjugate.Conjugate(self.model.least_squares, self.prior)
        match id, self.target:
            case "memberships", MixtureTarget() as target:
                return Memberships(target, self.proposal, self.rng)
            case "gamerman", DenseTarget() as target:
                return Gamerman(target, self.proposal)
            case "ars", DenseTarget() as target:
                return AdaptiveRejection(target, None if target.log_concave else self.proposal)
            case "im", _:
                return Independence(self.proposal)
        kind = RandomWalk if id == "rwm" else Hamiltonian
        return kind(self.target, self.proposal if self.target.modes else None, self.rng)

    def make_default(self, id: str, acceptance: float = ACCEPTANCE) -> Sampler:
        """The sampler with the help that the default rule adds. `acceptance` is for HMC."""
        if id == "im":  # Enough steps for an ESS of about half the iterations.
            return repeated(self.make(id), 0.5 / max(self.proposal.efficiency, 0.5 / _MOST_REPEATS))
        if id != "hmc":
            return self.make(id)
        # Where proposals mixed poorly they may have met a distant mode, which HMC alone would never visit.
        target = self.target
        unsure = isinstance(target, DenseTarget) and not target.log_concave and target.dim <= MOST_GROWN_DIM
        return Hamiltonian(target, self.proposal if unsure or target.modes else None, self.rng, acceptance)

    def defaults(self) -> Iterator[Candidate]:
        """Samplers to try in turn."""
        if not self.obstacle("conjugate"):
            yield Candidate("conjugate")
        elif isinstance(self.target, MixtureTarget):
            yield from self._for_mixture(self.target)
        elif isinstance(self.target, DenseTarget):
            yield from self._for_dense(self.target)
        else:
            yield Candidate("hmc")

    def _for_mixture(self, target: MixtureTarget) -> Iterator[Candidate]:
        if target.regular and self.proposal.efficiency > _FAIR_EFFICIENCY:
            yield Candidate("im")
        yield Candidate("memberships")
        if target.regular:
            yield Candidate("hmc")

    def _for_dense(self, target: DenseTarget) -> Iterator[Candidate]:
        model, reason = self.model, ""
        small = model.size <= SMALL_ROWS and len(model.coefficients) <= SMALL_COEFFICIENTS
        first = model.textbook_sampler if small and not self.fastest else None
        if first and (target.modes or self.obstacle(first)):
            first, reason = None, "The posterior has several modes" if target.modes else "A prior has bounds"
        if first == "ars" or (first and self.proposal.efficiency > _FAIR_EFFICIENCY):
            yield Candidate(first)
        elif not first and target.dim <= _MOST_PROPOSED and self.proposal.efficiency > 0.5 / _MOST_REPEATS:
            yield Candidate("im", reason)
        elif small:
            reason = "The posterior is too far from normal for independence proposals"
        worth_sweeping = (small or target.walled) and target.dim * target.cost < _SWEEP_NANOSECONDS
        if first != "ars" and worth_sweeping and model.coefficients and AdaptiveRejection.applies(target):
            yield Candidate("ars", reason)
        yield Candidate("hmc", reason)


def sample(model: Model, prior: JointPrior, options: Options) -> Run:
    chains.check_size(model, options, options.nmc)
    with one_blas_thread(), _threads(model):
        seed = derived_seed(options.seed, model.fingerprint(), prior.fingerprint())
        seeds = np.random.SeedSequence(seed)
        builder = Builder(model, prior, np.random.default_rng(seeds.spawn(1)[0]), options.fastest)
        if not options.sampling:
            return replace(_until_good(builder, options, seeds), seed=seed)
        if obstacle := builder.obstacle(options.sampling):
            raise ModelError(f"sampling='{options.sampling}' cannot be used here: {obstacle}. Leave it to the default.")
        started = chains.start(builder.make(options.sampling), model, options, seeds)
        return replace(chains.run(started, options), seed=seed)


def _threads(model: Model) -> contextlib.AbstractContextManager[None]:
    """A user's Python function may not be safe on threads, which would only contend for the interpreter."""
    return serial() if model.interpreted else contextlib.nullcontext()


class _Attempt(NamedTuple):
    sampler: Sampler
    run: Run
    score: float
    """The least ESS of any parameter, marked down if there were divergences."""


def _until_good(builder: Builder, options: Options, seeds: np.random.SeedSequence) -> Run:
    """The first of the defaults whose ESS is a fifth of the iterations. Failing that, the best of them."""
    model, tried = builder.model, list[_Attempt]()
    kept = options.nchain * (options.nmc // options.thin)
    wanted = min(options.nchain * options.nmc / 5, kept / 2)

    def attempt(sampler: Sampler, reason: str = "") -> float:
        run = chains.run(chains.start(sampler, model, options, seeds), options)
        if tried:
            reason = f"{tried[0].sampler.label} {'diverged' if tried[0].run.divergences else 'mixed poorly'}"
        score = math.inf
        if not run.independent and options.nmc // options.thin >= _LEAST_JUDGED:
            score = min(least_ess(v.reshape(options.nchain, -1), wanted) for v in model.publish(run.x).values())
        if run.divergences:
            score = min(score, LEAST_ESS, wanted) / (2 + run.divergences)
        tried.append(_Attempt(sampler, replace(run, reason=reason), score))
        return score

    def best() -> _Attempt:
        return max(tried, key=lambda attempt: attempt.score)

    for candidate in builder.defaults():
        if attempt(builder.make_default(candidate.id), candidate.reason) >= wanted:
            return tried[-1].run
    passable = min(_PASSABLE_ESS, wanted)
    steady = [attempt for attempt in tried if not attempt.run.divergences]
    if best().score < passable and steady:  # Where steps are cheap, more of them to an iteration will do.
        sampler, _, score = max(steady, key=lambda attempt: attempt.score / attempt.sampler.cost)
        affordable = _SPARE_NANOSECONDS / (sampler.cost * options.nchain * (options.nbi + options.nmc))
        if (times := min(wanted / max(score, 1), affordable, _MOST_STEPS)) > 2:
            attempt(repeated(sampler, times))
    curable = len(tried) == 1 or best().score > _STUCK_ESS or 0 < tried[-1].run.divergences < _FEW_DIVERGENCES * kept
    if best().score < passable and curable and Hamiltonian.applies(builder.target):
        attempt(builder.make_default("hmc", CAREFUL_ACCEPTANCE))
    return best().run


def extend(run: Run, model: Model, prior: JointPrior, options: Options, n: int) -> Run:
    """Longer chains. A loaded run has its sampler tuned again, and goes on from its last draws."""
    chains.check_size(model, options, run.iterations + n)
    with one_blas_thread(), _threads(model):
        state = run.chains
        if state is None:
            seeds = np.random.SeedSequence([run.seed, run.iterations])
            builder = Builder(model, prior, np.random.default_rng(seeds.spawn(1)[0]))
            sampler = builder.make(options.sampling) if options.sampling else builder.make_default(run.sampler)
            points = [sampler.space.locate(x) for x in run.draws.x[:, -1]]
            streams = [np.random.default_rng(seed) for seed in seeds.spawn(options.nchain)]
            state = chains.Chains(sampler, points, streams, options.nbi + run.iterations)
        return chains.extended(run, state, n, options)
