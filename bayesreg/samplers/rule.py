"""Which sampler runs: the one asked for, or the model's default, and a stronger one if that fails."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..models.base import Model
from ..models.proportion import ProportionModel
from ..options import Options
from ..parallel import one_blas_thread, serial
from ..posterior.convergence import LEAST_ESS, least_ess
from ..priors.joint import JointPrior
from ..streams import derived_seed
from ..targets.base import Target
from ..targets.dense import DenseTarget
from ..targets.mixture import MixtureTarget
from . import chains, conjugate
from .ars import AdaptiveRejection
from .base import Sampler, repeated
from .chains import Run
from .gamerman import Gamerman
from .hamiltonian import Hamiltonian
from .independence import Independence
from .memberships import Memberships
from .proportion import ExactProportion
from .proposal import MOST_GROWN_DIM, Proposal
from .random_walk import RandomWalk

SMALL_ROWS, SMALL_COEFFICIENTS = 1000, 12
_MOST_REPEATS, _MOST_PROPOSED = 8, 2500
_SPARE_NANOSECONDS = 1e10


class Workshop:
    """Makes samplers for one posterior, which share its target and its independence proposal."""

    def __init__(self, model: Model, prior: JointPrior, rng: np.random.Generator) -> None:
        self.model, self.prior, self.rng = model, prior, rng

    @functools.cached_property
    def target(self) -> Target:
        return self.model.target(self.prior)

    @functools.cached_property
    def proposal(self) -> Proposal:
        return Proposal(self.target, self.rng)

    def obstacle(self, name: str) -> str:
        """Why a sampler cannot be used. Empty if it can."""
        if isinstance(self.model, ProportionModel):
            return "" if name == "conjugate" else "a proportion's draws are exact"
        if name == "conjugate":
            return conjugate.obstacle(self.model.least_squares, self.prior)
        target = self.target
        if name in ("gamerman", "ars") and not (isinstance(target, DenseTarget) and target.linear):
            return "it is for models without groups, and priors without bounds on the coefficients"
        if name == "gamerman" and not (self.model.small_sampler == "gamerman" and self.model.coefficients):
            return "it needs the coefficients and diagonal weights of a generalised linear model"
        if isinstance(target, MixtureTarget) and target.separation < 3:
            return "it cannot let components trade places, and here two have nearly the same mean"
        if name == "im" and target.dim > _MOST_PROPOSED:
            return f"it would accept nothing with over {_MOST_PROPOSED:,} parameters"
        return ""

    def make(self, name: str) -> Sampler:
        if isinstance(self.model, ProportionModel):
            return ExactProportion(self.model)
        if name == "conjugate":
            assert self.model.least_squares is not None
            return conjugate.Conjugate(self.model.least_squares, self.prior)
        target = self.target
        if name == "memberships":
            assert isinstance(target, MixtureTarget)
            return Memberships(target, self.proposal, self.rng)
        between_modes = self.proposal if target.modes else None
        if name == "hmc":
            return Hamiltonian(target, between_modes, self.rng)
        if name in ("guarded hmc", "careful hmc"):
            # Where proposals mixed poorly they may have met a distant mode, which HMC alone would never visit.
            unsure = isinstance(target, DenseTarget) and not target.log_concave and target.dim <= MOST_GROWN_DIM
            acceptance = 0.85 if name == "guarded hmc" else 0.98
            return Hamiltonian(target, self.proposal if unsure else between_modes, self.rng, acceptance)
        if name == "rwm":
            return RandomWalk(target, between_modes, self.rng)
        if name == "im":
            return Independence(self.proposal)
        if name == "repeated im":
            return repeated(Independence(self.proposal), min(0.5 / self.proposal.efficiency, _MOST_REPEATS))
        assert isinstance(target, DenseTarget)
        if name == "gamerman":
            return Gamerman(target, self.proposal)
        return AdaptiveRejection(target, None if target.log_concave else self.proposal)

    def defaults(self) -> Iterator[tuple[str, str]]:
        """Samplers to try in turn, each with the reason why the first choice was passed over, if it was."""
        if not self.obstacle("conjugate"):
            yield "conjugate", ""
            return
        target = self.target
        if isinstance(target, MixtureTarget):
            yield from self._for_mixture(target)
        elif isinstance(target, DenseTarget):
            yield from self._for_dense(target)
        else:
            yield "guarded hmc", ""

    def _for_mixture(self, target: MixtureTarget) -> Iterator[tuple[str, str]]:
        if target.regular and self.proposal.efficiency > 0.1:
            yield "repeated im", ""
        yield "memberships", ""
        if target.regular:
            yield "guarded hmc", ""

    def _for_dense(self, target: DenseTarget) -> Iterator[tuple[str, str]]:
        model, reason = self.model, ""
        small = model.size <= SMALL_ROWS and len(model.coefficients) <= SMALL_COEFFICIENTS
        first = model.small_sampler if small else None
        if first and (target.modes or self.obstacle(first)):
            first, reason = None, "The posterior has several modes" if target.modes else "A prior has bounds"
        if first == "ars" or (first and self.proposal.efficiency > 0.1):
            yield first, ""
        elif not first and target.dim <= 300 and self.proposal.efficiency > 0.5 / _MOST_REPEATS:
            yield "repeated im", reason
        elif small:
            reason = "The posterior is too far from normal for independence proposals"
        worth_sweeping = (small or target.walled) and target.dim * target.cost < 3e5
        if first != "ars" and worth_sweeping and model.coefficients and not self.obstacle("ars"):
            yield "ars", reason
        yield "guarded hmc", reason


def sample(model: Model, prior: JointPrior, options: Options) -> Run:
    chains.check_size(model, options, options.nmc)
    with one_blas_thread(), _threads(model):
        seed = derived_seed(options.seed, model.fingerprint(), prior.fingerprint())
        seeds = np.random.SeedSequence(seed)
        workshop = Workshop(model, prior, np.random.default_rng(seeds.spawn(1)[0]))
        if not options.sampling:
            return replace(_until_good(workshop, options, seeds), seed=seed)
        if obstacle := workshop.obstacle(options.sampling):
            raise ModelError(f"sampling='{options.sampling}' cannot be used here: {obstacle}. Leave it to the default.")
        started = chains.start(workshop.make(options.sampling), model, options, seeds)
        return replace(chains.run(started, options), seed=seed)


def _threads(model: Model) -> contextlib.AbstractContextManager[None]:
    """A user's Python function may not be safe on threads, which would only contend for the interpreter."""
    return serial() if getattr(model, "interpreted", False) else contextlib.nullcontext()


def _until_good(workshop: Workshop, options: Options, seeds: np.random.SeedSequence) -> Run:
    """The first of the defaults whose ESS is a fifth of the iterations. Failing that, the best of them."""
    model, tried = workshop.model, list[tuple[float, Run]]()
    kept = options.nchain * (options.nmc // options.thin)
    wanted = min(options.nchain * options.nmc / 5, kept / 2)

    def attempt(sampler: Sampler, reason: str) -> float:
        run = chains.run(chains.start(sampler, model, options, seeds), options)
        if tried:
            first = tried[0][1]
            reason = f"{first.algorithm.split(',')[0]} {'diverged' if first.divergences else 'mixed poorly'}"
        score = math.inf
        if not run.independent and options.nmc // options.thin >= 200:  # A shorter run cannot be judged.
            score = min(least_ess(v.reshape(options.nchain, -1), wanted) for v in model.publish(run.x).values())
        if run.divergences:
            score = min(score, LEAST_ESS, wanted) / (2 + run.divergences)
        tried.append((score, replace(run, reason=reason)))
        return score

    def best() -> tuple[float, Run]:
        return max(tried, key=lambda pair: pair[0])

    if any(attempt(workshop.make(name), reason) >= wanted for name, reason in workshop.defaults()):
        return tried[-1][1]
    passable = min(1.5 * LEAST_ESS, wanted)
    steady = [
        (score / run.chains.sampler.cost, score, run.chains.sampler)
        for score, run in tried
        if run.chains and not run.divergences
    ]
    if best()[0] < passable and steady:  # Where steps are cheap, more of them to an iteration will do.
        _, score, sampler = max(steady, key=lambda entry: entry[0])
        affordable = _SPARE_NANOSECONDS / (sampler.cost * options.nchain * (options.nbi + options.nmc))
        if (times := min(wanted / max(score, 1), affordable, 50)) > 2:
            attempt(repeated(sampler, times), "")
    if best()[0] < passable and (len(tried) == 1 or best()[0] > 5 or 0 < tried[-1][1].divergences < kept / 50):
        attempt(workshop.make("careful hmc"), "")
    return best()[1]


def extend(run: Run, model: Model, prior: JointPrior, options: Options, n: int) -> Run:
    """Longer chains. A loaded run has its sampler tuned again, and goes on from its last draws."""
    chains.check_size(model, options, run.iterations + n)
    with one_blas_thread(), _threads(model):
        state = run.chains
        if state is None:
            seeds = np.random.SeedSequence([run.seed, run.iterations])
            workshop = Workshop(model, prior, np.random.default_rng(seeds.spawn(1)[0]))
            made = (
                workshop.make(name)
                for name, _ in ([(options.sampling, "")] if options.sampling else workshop.defaults())
            )
            sampler = next((s for s in made if s.name[:3] == run.algorithm[:3]), None) or workshop.make("hmc")
            points = [sampler.space.locate(x) for x in run.draws.x[:, -1]]
            streams = [np.random.default_rng(seed) for seed in seeds.spawn(options.nchain)]
            state = chains.Chains(sampler, points, streams, options.nbi + run.iterations)
        return chains.extended(run, state, n, options)
