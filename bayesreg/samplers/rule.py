"""Which sampler runs: the one asked for, or the model's default, and a stronger one if that fails."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg import thresholds
from bayesreg.errors import ModelError
from bayesreg.likelihoods.proportion import ProportionModel
from bayesreg.model.base import Model
from bayesreg.options import Options
from bayesreg.posterior.convergence import least_ess
from bayesreg.priors.joint import JointPrior
from bayesreg.runtime.parallel import one_blas_thread, serial
from bayesreg.runtime.streams import derived_seed
from bayesreg.samplers import chains, conjugate
from bayesreg.samplers.ars import AdaptiveRejection
from bayesreg.samplers.base import Sampler, repeated
from bayesreg.samplers.chains import Run
from bayesreg.samplers.gamerman import Gamerman
from bayesreg.samplers.hamiltonian import Hamiltonian
from bayesreg.samplers.independence import Independence
from bayesreg.samplers.memberships import Memberships
from bayesreg.samplers.no_parameters import NoParameters
from bayesreg.samplers.proportion import ExactProportion
from bayesreg.samplers.proposal import Proposal
from bayesreg.samplers.random_walk import RandomWalk
from bayesreg.targets.base import Target
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.mixture import MixtureTarget

_LEAST_EFFICIENCY = thresholds.REPEATED_EFFICIENCY / thresholds.MOST_INDEPENDENCE_STEPS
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

    def make_default(self, id: str, acceptance: float = thresholds.HMC_ACCEPTANCE) -> Sampler:
        """The sampler with the help that the default rule adds. `acceptance` is for HMC."""
        if id == "im":
            return repeated(
                self.make(id), thresholds.REPEATED_EFFICIENCY / max(self.proposal.efficiency, _LEAST_EFFICIENCY)
            )
        if id != "hmc":
            return self.make(id)
        # Where proposals mixed poorly they may have met a distant mode, which HMC alone would never visit.
        target = self.target
        unsure = isinstance(target, DenseTarget) and not target.log_concave and target.dim <= thresholds.MOST_GROWN_DIM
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
        if target.regular and self.proposal.efficiency > thresholds.FAIR_EFFICIENCY:
            yield Candidate("im")
        yield Candidate("memberships")
        if target.regular:
            yield Candidate("hmc")

    def _for_dense(self, target: DenseTarget) -> Iterator[Candidate]:
        model = self.model
        small = model.size <= thresholds.SMALL_ROWS and len(model.coefficients) <= thresholds.SMALL_COEFFICIENTS
        first, reason = self._textbook(target) if small and not self.fastest else Candidate("")
        if first == "ars":
            yield from (Candidate("ars"), Candidate("hmc"))
            return
        if first and self.proposal.efficiency > thresholds.FAIR_EFFICIENCY:
            yield Candidate(first)
        elif not first and target.dim <= thresholds.MOST_PROPOSED_DIM and self.proposal.efficiency > _LEAST_EFFICIENCY:
            yield Candidate("im", reason)
        elif small:
            reason = "The posterior is too far from normal for independence proposals"
        worth_sweeping = (small or target.has_boundary) and target.dim * target.cost < thresholds.ARS_NANOSECONDS
        if worth_sweeping and model.coefficients and AdaptiveRejection.applies(target):
            yield Candidate("ars", reason)
        yield Candidate("hmc", reason)

    def _textbook(self, target: DenseTarget) -> Candidate:
        """SAS's sampler for the model. The id is empty if it has none, or if that one does not suit."""
        if not (id := self.model.textbook_sampler):
            return Candidate("")
        if target.modes:
            return Candidate("", "The posterior has several modes")
        return Candidate("", "A prior has bounds") if self.obstacle(id) else Candidate(id)


def sample(model: Model, prior: JointPrior, options: Options) -> Run:
    chains.check_size(model, options, options.nmc)
    with one_blas_thread(), _threads(model):
        seed = derived_seed(options.seed, model.fingerprint(), prior.fingerprint())
        seeds = np.random.SeedSequence(seed)
        builder = Builder(model, prior, np.random.default_rng(seeds.spawn(1)[0]), options.fastest)
        if not options.sampling:
            return replace(_FallBack(builder, options, seeds).run(), seed=seed)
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


class _FallBack:
    """Runs the default samplers in turn until one mixes well, and then two last resorts."""

    def __init__(self, builder: Builder, options: Options, seeds: np.random.SeedSequence) -> None:
        self.builder, self.options, self.seeds = builder, options, seeds
        self.tried: list[_Attempt] = []
        self.kept = options.nchain * (options.nmc // options.thin)
        self.wanted = min(options.nchain * options.nmc * thresholds.WANTED_EFFICIENCY, self.kept / 2)

    def run(self) -> Run:
        """The first good run or, failing that, the best."""
        for candidate in self.builder.defaults():
            attempt = self._try(self.builder.make_default(candidate.id), candidate.reason)
            if attempt.score >= self.wanted:
                return attempt.run
        for last_resort in (self._try_more_steps, self._try_careful_hmc):
            if self._best().score < min(thresholds.PASSABLE_ESS, self.wanted):
                last_resort()
        return self._best().run

    def _best(self) -> _Attempt:
        return max(self.tried, key=lambda attempt: attempt.score)

    def _try(self, sampler: Sampler, reason: str = "") -> _Attempt:
        run = chains.run(chains.start(sampler, self.builder.model, self.options, self.seeds), self.options)
        if self.tried:
            first = self.tried[0]
            reason = f"{first.sampler.label} {'diverged' if first.run.divergences else 'mixed poorly'}"
        self.tried.append(_Attempt(sampler, replace(run, reason=reason), self._score(run)))
        return self.tried[-1]

    def _score(self, run: Run) -> float:
        ess, count = math.inf, self.options.nchain
        if not run.independent and self.kept >= count * thresholds.LEAST_JUDGED_DRAWS:
            published = self.builder.model.publish(run.x).values()
            ess = min(least_ess(values.reshape(count, -1), self.wanted) for values in published)
        return min(ess, thresholds.LEAST_ESS, self.wanted) / (2 + run.divergences) if run.divergences else ess

    def _try_more_steps(self) -> None:
        """Where steps are cheap, more of them to an iteration will do."""
        if not (steady := [attempt for attempt in self.tried if not attempt.run.divergences]):
            return
        sampler, _, score = max(steady, key=lambda attempt: attempt.score / attempt.sampler.cost)
        cost = sampler.cost * self.options.nchain * (self.options.nbi + self.options.nmc)
        times = min(self.wanted / max(score, 1), thresholds.SPARE_NANOSECONDS / cost, thresholds.MOST_REPEATS)
        if times > 2:
            self._try(repeated(sampler, times))

    def _try_careful_hmc(self) -> None:
        """Smaller steps, unless several samplers have all been stuck."""
        stuck = len(self.tried) > 1 and self._best().score <= thresholds.STUCK_ESS
        few_divergences = 0 < self.tried[-1].run.divergences < thresholds.CURABLE_DIVERGENCES * self.kept
        if (few_divergences or not stuck) and Hamiltonian.applies(self.builder.target):
            self._try(self.builder.make_default("hmc", thresholds.CAREFUL_HMC_ACCEPTANCE))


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
            state = chains.ChainStates(sampler, points, streams, options.nbi + run.iterations)
        return chains.extended(run, state, n, options)
