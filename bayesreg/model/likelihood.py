"""A distribution with the responses that were observed. It knows nothing of the terms, which are handed to it.

A family writes `starts`, and sets the attributes that have no default. The other methods suit a regular likelihood.
In them, `x` has the coefficients and then the distribution's parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayesreg.design import Design, Group
from bayesreg.errors import ModelError, Notes
from bayesreg.model import existence
from bayesreg.model.base import TableBuilders
from bayesreg.model.distribution import Distribution
from bayesreg.model.estimates import MLFit, parameter_rows
from bayesreg.model.fixed import FixedEffects
from bayesreg.model.least_squares import LeastSquares, NormalRows
from bayesreg.options import Options
from bayesreg.priors.coefficients import CoefficientPriors
from bayesreg.priors.joint import Assignment, JointPrior, Parameter, scalar_prior
from bayesreg.runtime.arrays import Bools, Floats, Ints, Part
from bayesreg.targets.base import Target
from bayesreg.targets.dense import DenseTarget
from bayesreg.targets.likelihood import DERIVATIVES, SCORE, CompiledLikelihood
from bayesreg.targets.modes import inside_bounds

type PriorReaders = dict[str, Callable[[object], Iterable[Assignment]]]
"""For each name or option under which a user may give a prior, what turns that prior into assignments."""


class Outcome(NamedTuple):
    """Each design row's response is between `lower` and `upper`, and was known beforehand to exceed `entry`."""

    lower: Floats
    upper: Floats
    entry: Floats
    trials: Floats | None = None

    @classmethod
    def seen(cls, y: Floats, trials: Floats | None = None) -> Outcome:
        return cls(y, y, np.full(len(y), -np.inf), trials)

    @property
    def exact(self) -> Bools:
        return np.asarray(self.lower == self.upper)


@dataclass(frozen=True)
class FixedFit:
    """What the data say without random effects or a prior. Default priors and tests of existence start from it."""

    fixed: FixedEffects
    starts: list[Floats]
    ml: MLFit
    least_squares: LeastSquares | None
    grouped: bool
    """Whether the model also has random effects."""

    @property
    def p(self) -> int:
        """The number of coefficients."""
        return len(self.fixed.names)


class Likelihood(ABC):
    design: Design
    distribution: Distribution
    outcome: Outcome
    kernel: CompiledLikelihood
    rows: Ints
    """The design row behind each of the kernel's rows."""
    count: Floats
    """How many observations each of those stands for."""
    absorbed: Ints | None = None
    """For each of those, the level whose baseline takes the place of an intercept."""
    signs: Floats | None = None
    """For each of those: 1 if its likelihood never falls as its predictor grows, -1 as it shrinks, 0 if it falls both
    ways, and NaN if the row says nothing. None if all are 0."""
    unit = 1.0
    """A change in the linear predictor over which one row's likelihood changes markedly."""
    hazard_sign = 1
    """-1 if a larger predictor lowers the hazard."""
    separation = "the data are separated"
    """What it is called when the likelihood keeps rising."""
    mends_separation = False
    """Whether separated data get another default prior in place of a flat one."""
    chosen_for_safety = False
    """Whether it replaces the family's usual likelihood, which these data would mislead."""
    textbook_sampler: str | None = None
    dic_note = ""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.distribution.parameters

    @property
    def observations(self) -> Bools:
        """The design rows that stand for a term of the likelihood."""
        return np.ones(self.design.size, bool)

    @property
    def numeric_roles(self) -> Collection[str]:
        """The parts of the response that are taken as numbers, and not as labels."""
        return self.design.response.keys() - {"status"}

    @property
    def effect_unit(self) -> float:
        """The size of the differences between groups that the data could show."""
        return self.unit

    def refuse_mistakes(self, sampled: bool) -> None:
        """Raise `ModelError` for a new fit that cannot be what the user means. A saved fit is never asked."""
        return

    # Terms

    def fixed_effects(self, keep: Collection[str] = ()) -> FixedEffects:
        return FixedEffects.of(self.design, self.rows, self.count, self.absorbed, keep)

    def random_terms(self) -> Sequence[Group]:
        return self.design.groups

    # Maximum likelihood

    @abstractmethod
    def starts(self, fixed: FixedEffects) -> list[Floats]:
        """Rough values of the parameters. More than one, if the likelihood may have several maxima."""

    def known_maximum(self, fixed: FixedEffects, least_squares: LeastSquares | None) -> MLFit | None:
        """The fit, if it is not to be found by Newton's method from the starts."""
        return None

    def pinned(self, first: int) -> Sequence[Assignment]:
        """Priors that hold the parameters whose estimates are known to be on a bound. `first` is the first's place."""
        return ()

    def surely_finite(self, fixed: FixedEffects, ml: MLFit) -> bool:
        """A quick proof, from an apparent maximum, that there is no direction of recession."""
        if self.signs is None or not self.signs.any() or not fixed.names:
            return True
        p, told = len(fixed.names), ~np.isnan(self.signs)
        value, out, _ = self.kernel.evaluate(fixed.eta(ml.x[:p]), ml.x[p:], DERIVATIVES)
        matrix = fixed.columns.matrix if told.all() else fixed.columns.matrix[told]
        root, scores = fixed.columns.root, out[SCORE, told]
        return value > -np.inf and existence.scores_prove_finite(matrix, root, scores, self.signs[told])

    def recession_directions(self, matrix: Floats, limits: Floats) -> Floats:
        """Spans the directions d of the matrix's coefficients with no fall in the likelihood, and `limits @ d >= 0`."""
        signs = np.zeros(len(matrix)) if self.signs is None else self.signs
        rising = (matrix * signs[:, None])[np.abs(signs) == 1]
        return existence.recession_directions(np.vstack([rising, limits]), matrix[signs == 0])

    def ml_doubt(self, fit: FixedFit) -> str:
        """What is wrong with the maximum, if it is something particular to this likelihood."""
        return ""

    def ml_coefficients(self, fit: FixedFit) -> tuple[Floats, Floats]:
        """The estimates and standard errors to print, from a regular maximum."""
        return fit.ml.x[: fit.p], fit.ml.errors[: fit.p]

    def ml_rows(self, ml: MLFit, first: int, alpha: float) -> list[pd.DataFrame]:
        """The maximum likelihood table's rows for the distribution's parameters, which start at `first`."""
        return parameter_rows(self.parameters, ml.x[first:], ml.errors[first:], alpha)

    # Priors

    def prior_readers(self, first: int, notes: Notes) -> PriorReaders:
        return {p.name: partial(scalar_prior, j, p, p.name) for j, p in enumerate(self.parameters, first)}

    def refuse_misplaced_priors(self, options: Options, fit: FixedFit) -> None:
        """As `refuse_mistakes`, for a prior that is plainly meant for another quantity."""
        return

    def default_prior(self, index: int, fit: FixedFit) -> Assignment:
        """For one of the distribution's parameters, by its place among all."""
        default = self.parameters[index - fit.p].default
        assert default is not None
        return Assignment((index,), default, stated=False)

    def completed(self, prior: JointPrior, chosen: CoefficientPriors, fit: FixedFit, notes: Notes) -> JointPrior:
        """The prior, with a default for the coefficients that have none wherever a flat one would not do.

        Raises `ModelError` if it gives no posterior for a reason other than separation, which is tested next.
        """
        if chosen.jeffreys:
            raise ModelError("Jeffreys' prior is not available for this model. Use a normal prior, or the uniform.")
        return prior

    def still_unbounded(self, names: list[str], prior: JointPrior, fixed: FixedEffects) -> list[str]:
        """Of the coefficients in a direction of recession, those that the other parameters' priors do not hold."""
        return names

    def tail_indices(self, prior: JointPrior, fit: FixedFit) -> dict[str, float]:
        """The order from which moments are infinite, where the distribution's parameters make it finite."""
        return {}

    # The posterior

    def target_at(self, x: Floats, fixed: FixedEffects, prior: JointPrior) -> DenseTarget:
        """The posterior without random effects, centred on `x` or on a point near it that has some density."""
        return DenseTarget.at(self.feasible(x, fixed, prior.bounds), self.kernel, fixed.columns, prior, self.unit)

    def feasible(self, x: Floats, fixed: FixedEffects, bounds: Floats) -> Floats:
        """Starting values moved inside the bounds, and so that every predictor is one that the link allows."""
        x, p, domain = inside_bounds(x, bounds), len(fixed.names), self.kernel.domain
        if self.kernel.has_boundary and not fixed.keeps_within(x[:p], domain):
            x[:p] = existence.interior_point(
                fixed.columns.matrix, fixed.columns.offset, domain, bounds[:, :p], self.unit
            )
        return x

    def own_target(self, prior: JointPrior, fit: FixedFit) -> Target | None:
        """The posterior, if its modes are not to be sought from the maximum and the starts."""
        return None

    def review(self, prior: JointPrior, x: Floats, notes: Notes) -> None:
        """Add any doubt that only the draws can show."""
        return

    # What is printed

    def publish(self, x: Floats, names: Sequence[str]) -> dict[str, Floats]:
        """The printed parameters from draws, whose columns have these names."""
        return dict(zip(names, x.T))

    def with_values(self, x: Floats, names: Sequence[str], values: dict[str, float]) -> Floats:
        """One set of parameters, with some printed ones set to the user's values."""
        return np.array([values.get(name, value) for name, value in zip(names, x)])

    def posterior_mean(self, x: Floats) -> Floats:
        return np.asarray(x.mean(axis=0))

    @abstractmethod
    def information(self) -> dict[str, object]:
        """Its rows of Model Information."""

    def tables(self) -> TableBuilders:
        return {}

    def prior_tables(self, prior: JointPrior) -> dict[str, pd.DataFrame]:
        return prior.tables()

    def definitions(self, names: Sequence[str], has_baseline: bool) -> dict[str, str]:
        """What else another fit must share to borrow these parameters, of which one may be a baseline."""
        return {}


@runtime_checkable
class Pointwise(Protocol):
    """A likelihood that is a product over observations."""

    def pointwise(self, eta: Floats, aux: Floats, part: Part) -> Floats:
        """The log density of one observation in each of these design rows, for the response as the formula gives it."""


@runtime_checkable
class MayBeNormal(Protocol):
    def normal_rows(self) -> NormalRows | None:
        """None unless the response is normal, with the predictor for its mean."""

    def least_squares(self, fixed: FixedEffects) -> LeastSquares | None: ...


@runtime_checkable
class MayFitExactly(Protocol):
    def exact_predictors(self) -> Floats | None:
        """The predictors that match every observation, if there are any and a dispersion would then go to 0."""


@runtime_checkable
class CountsEvents(Protocol):
    def poisson_events(self) -> Floats | None:
        """Each row's weighted events, if the likelihood is, or is a profile of, that of a Poisson process."""


@runtime_checkable
class HasComponents(Protocol):
    """Each response comes from one of several distributions."""

    component_names: Sequence[int | str]
    response_kind: str

    def in_printed_order(self, x: Floats) -> Floats:
        """Draws with their components numbered as they are printed."""

    def joint(self, eta: Floats, aux: Floats, part: Part, y: Floats | None = None) -> Floats:
        """By component, draw and design row, the log of its weight times its density: at `y`, or as observed."""
