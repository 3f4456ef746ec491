"""The joint prior of a model: which prior each parameter has, as a coded table and as the report's tables."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, listing, unknown
from bayesreg.priors.base import INF, Prior
from bayesreg.priors.density import NORMAL, PriorTable, Term, log_prior
from bayesreg.priors.distributions import Discrete, Gamma, Improper, InverseGamma, Mixture, Uniform
from bayesreg.priors.normal import Gaussian, Normal
from bayesreg.runtime.arrays import Bools, Floats

_NAMED = {"improper": Improper, "uniform": Uniform, "gamma": Gamma, "igamma": InverseGamma}


@dataclass(frozen=True)
class Parameter:
    """A sampled parameter and the values that the likelihood allows it."""

    name: str
    lower: float = -INF
    upper: float = INF
    default: Prior | None = field(default=None, compare=False)
    """Its default prior, if that does not depend on the data."""
    scales_variance: bool = False
    """Whether it multiplies the response's variance, so that a conditional prior can be scaled by it."""
    baseline: bool = False
    """Whether it is a baseline hazard, which stands in for an intercept."""
    weight_power: float = 0.0
    """The power of it that divides the working weights, wholly or in part: 1 for a dispersion, 2 for a scale."""


@dataclass(frozen=True)
class Assignment:
    """A prior for the parameters at `indices`. Only a `Gaussian`, or a mixture of them, takes more than one.

    The prior is on `x ** power / x[by] ** by_power`, or with `on_log` on log x. `label` names that quantity.
    """

    indices: tuple[int, ...]
    prior: Prior
    power: float = 1.0
    by: int = -1
    by_power: float = 0.0
    on_log: bool = False
    label: str = ""
    log_weight: float = 0.0
    stated: bool = True
    """Whether the user gave this prior. If not, it is the model's default."""
    weak: bool = False
    """Whether it is a default that is meant to say a little."""
    widened: bool = False
    """Whether such a default was widened to cover an estimate that its usual width would rule out."""
    from_data: bool = False
    """Whether its width was worked out from the data, so that it cannot identify an aliased column."""
    diffuse: bool = False
    """Whether it is Zellner's prior at a g that is meant to say nothing."""
    shown_as: str = ""
    """What to print, where `prior` is a factor of what the user gave."""

    @classmethod
    def weak_default(cls, indices: tuple[int, ...], prior: Prior) -> Assignment:
        return cls(indices, prior, label="(weak default)", stated=False, weak=True)

    @property
    def bounds(self) -> tuple[float, float]:
        """The prior's support, on the parameter's own scale."""
        lower, upper = self.prior.support
        if self.on_log:
            return math.exp(lower), math.exp(upper)
        if self.power == 1:
            return lower, upper
        with np.errstate(divide="ignore"):
            ends = np.maximum([lower, upper], 0.0) ** (1 / self.power)
        return float(ends.min()), float(ends.max())

    @property
    def tails(self) -> tuple[float, float]:
        """For a positive parameter, the rates at which the prior of its log falls towards 0 and towards infinity."""
        rates = self.prior.tails if self.power > 0 else self.prior.tails[::-1]
        lower, upper = self.bounds
        return (INF if lower > 0 else rates[0] * abs(self.power)), (INF if upper < INF else rates[1] * abs(self.power))

    @property
    def components(self) -> list[tuple[float, Prior]]:
        if isinstance(self.prior, Mixture):
            return [(math.log(w), prior) for w, prior in zip(self.prior.weights, self.prior.priors) if w > 0]
        return [(self.log_weight, self.prior)]


def _one_prior(given: object, option: str) -> Prior:
    """The user's prior for one number, given as itself or by name."""
    if isinstance(given, str):
        if given.lower() not in _NAMED:
            raise unknown(option, given, _NAMED)
        return _NAMED[given.lower()]()
    if not isinstance(given, Prior):
        raise ModelError(f"{option} takes a prior from bayesreg.priors, such as Gamma(shape=2, rate=1), not {given!r}.")
    if any(isinstance(part, Normal) and (part.conditional or part.relvar or not part.scalar) for part in given.parts):
        raise ModelError(f"{option} is for one parameter, so its Normal prior takes one mean and one plain spread.")
    return given


def scalar_prior(index: int, parameter: Parameter, option: str, given: object) -> list[Assignment]:
    """The user's prior for a parameter as it is printed."""
    prior = _one_prior(given, option)
    if any(part.on for part in (prior, *prior.parts)):
        raise ModelError(f"on= is for the SD of a random effect, not for {option}.")
    if isinstance(prior, Uniform | Normal):
        lower, upper = max(prior.lower, parameter.lower), min(prior.upper, parameter.upper)
        prior = replace(prior, lower=lower, upper=upper) if lower < upper else prior
    return [Assignment((index,), prior)]


def positive_prior(index: int, stated: object, option: str, power: float = 1.0, label: str = "") -> Assignment:
    """The user's prior for a power of a positive parameter."""
    given = _one_prior(stated, option)
    if given.support[1] <= 0:
        raise ModelError(f"{option} is for a positive parameter, but {given!r} allows no positive value.")
    if isinstance(given, Uniform | Normal) and given.lower < 0:
        given = replace(given, lower=0.0)
    return Assignment((index,), given, power, label=label)


@dataclass(frozen=True)
class JointPrior:
    """The coefficients come first among the parameters. One with no assignment is flat."""

    parameters: tuple[Parameter, ...]
    coefficients: int
    assignments: tuple[Assignment, ...] = ()
    jeffreys: bool = False
    """Whether the target multiplies the prior by the root of the determinant of the information."""
    title: str = ""
    """The name of the coefficients' prior, where their assignments do not tell it."""
    named_jeffreys: bool = False
    """Whether the coefficients have Jeffreys' prior, even if it is flat in this model."""

    def head(self, count: int) -> JointPrior:
        """The prior of the first parameters."""
        own = tuple(a for a in self.assignments if a.indices[0] < count)
        return replace(self, parameters=self.parameters[:count], assignments=own)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @functools.cached_property
    def improper(self) -> Bools:
        """Which parameters have no proper prior."""
        improper = np.ones(len(self.parameters), bool)
        for assignment in self.assignments:
            improper[list(assignment.indices)] &= not assignment.prior.proper
        return improper

    @functools.cached_property
    def bounds(self) -> Floats:
        bounds = np.array([[p.lower for p in self.parameters], [p.upper for p in self.parameters]], float)
        for assignment in self.assignments:
            for j in assignment.indices:
                bounds[:, j] = max(bounds[0, j], assignment.bounds[0]), min(bounds[1, j], assignment.bounds[1])
                if not bounds[0, j] < bounds[1, j]:
                    raise ModelError(f"{assignment.prior!r} allows no value that {self.parameters[j].name} can take.")
        return bounds

    @functools.cached_property
    def transformed(self) -> list[int]:
        """The parameters with a bound, which are sampled on another scale."""
        return np.flatnonzero(np.isfinite(self.bounds).any(axis=0)).tolist()

    @property
    def log_concave(self) -> bool:
        """Whether the prior is known to be log-concave in the coordinates that are sampled."""
        normal = all(isinstance(a.prior, Normal | Gaussian) and a.by < 0 for a in self.assignments)
        return normal and not self.jeffreys and not np.isfinite(self.bounds).any()

    def fingerprint(self) -> list[object]:
        """What tells this prior from another, rounded so that it is the same on every machine."""
        if any(isinstance(assignment.prior, Discrete) for assignment in self.assignments):  # It has no density.
            return [repr(assignment.prior) for assignment in self.assignments]
        table = self.table
        with np.errstate(over="ignore"):
            return [self.jeffreys, *(part.astype(np.float32) for part in (table.terms, table.weight, table.constants))]

    def with_defaults_of(self, other: JointPrior) -> JointPrior:
        """This prior, but with the defaults that the same analysis took from other data.

        Raises `ModelError` if those would give these data no posterior, or are not for the same parameters.
        """
        theirs = [a for a in other.assignments if not a.stated and a.prior.proper]
        mine = [a for a in self.assignments if not a.stated and a.prior.proper]
        if not (theirs or mine or self.jeffreys or other.jeffreys):
            return self
        fixed = {other.names[j] for a in theirs for j in a.indices}
        needed = [self.names[j] for a in mine for j in a.indices if self.names[j] not in fixed]
        if self.jeffreys and not other.jeffreys:
            needed += [name for name in self.names[: self.coefficients] if name not in fixed]
        if needed:
            raise ModelError(
                f"The default prior, which is the same in every replicate, gives these data no posterior for "
                f"{listing(needed)}. State the prior that the real analysis will use, such as coeffprior='jeffreys' or "
                "priors.Normal(sd=2)."
            )
        kept = [a for a in self.assignments if a.stated or self.names[a.indices[0]] not in fixed]
        moved = [part for a in theirs for part in _renumbered(a, other.names, self.names)]
        assignments = tuple(sorted([*kept, *moved], key=lambda a: a.indices[0]))
        return replace(
            self,
            assignments=assignments,
            jeffreys=other.jeffreys,
            title=other.title,
            named_jeffreys=other.named_jeffreys,
        )

    def of(self, index: int) -> Assignment | None:
        return next((assignment for assignment in self.assignments if index in assignment.indices), None)

    def marginal(self, index: int) -> Prior | None:
        """One parameter's own proper prior, on the scale that its assignment says. None if it has none."""
        assignment = self.of(index)
        if assignment is None or not assignment.prior.proper or assignment.by >= 0:
            return None
        parts = [_one(prior, assignment.indices.index(index)) for _, prior in assignment.components]
        return Mixture(parts, [math.exp(w) for w, _ in assignment.components]) if len(parts) > 1 else parts[0]

    def log_density(self, x: Floats) -> Floats:
        """The log density of each row of `x`, apart from Jeffreys' factor."""
        with np.errstate(all="ignore"):
            return np.zeros(len(x)) + log_prior(self.table, x.T)

    @functools.cached_property
    def table(self) -> PriorTable:
        block_start, component_start, term_start = [0], [0], [0]
        constants, terms, index, weight = [], [], [], []  # type: ignore[var-annotated]
        for assignment in self.assignments:
            for constant, prior in assignment.components:
                for term, log_constant, places, weights in self._terms(assignment, prior):
                    terms.append(term)
                    constant += log_constant
                    index += places
                    weight += weights
                    term_start.append(len(index))
                constants.append(constant)
                component_start.append(len(terms))
            block_start.append(len(constants))
        return PriorTable(
            np.array(block_start), np.array(component_start), np.array(constants, float),
            np.array(terms, float).reshape(-1, len(Term._fields)), np.array(term_start), np.array(index, np.int64),
            np.array(weight, float), self.bounds,
        )  # fmt: skip

    def _terms(self, a: Assignment, prior: Prior) -> Iterator[tuple[Term, float, list[int], list[float]]]:
        places = np.array(a.indices) + a.on_log * len(self.parameters)
        common: dict[str, Any] = {"power": a.power, "by": a.by, "by_power": a.by_power}
        if isinstance(prior, Gaussian):
            constant = np.linalg.slogdet(prior.root)[1] / len(places) - 0.5 * math.log(2 * math.pi)
            for row in prior.root:
                term = Term(NORMAL, shift=row @ prior.mean, **common)
                yield term, constant, places[row != 0].tolist(), row[row != 0].tolist()
        else:
            term, constant = prior.term()
            constant += math.log(abs(a.power)) - self._log_mass_allowed(a, prior)
            if a.by >= 0:  # The divisor scales the spread, not the centre.
                term = term._replace(shift=term.location, location=0.0)
            yield term._replace(**common), constant, places.tolist(), [1.0]
        if a.on_log:
            for j in a.indices:
                yield Improper().term()[0], 0.0, [j], [1.0]

    def _log_mass_allowed(self, assignment: Assignment, prior: Prior) -> float:
        """A proper prior is scaled up where the likelihood's own bounds cut it."""
        parameter = self.parameters[assignment.indices[0]]
        lower, upper = prior.support
        if assignment.on_log or not prior.proper or (parameter.lower <= lower and upper <= parameter.upper):
            return 0.0
        distribution = prior.distribution()
        return math.log(distribution.cdf(parameter.upper) - distribution.cdf(parameter.lower))

    def tables(self) -> dict[str, pd.DataFrame]:
        """`CoeffPrior` and `ParmPrior`, and `CoeffPriorCov` where the coefficients' prior is correlated."""
        tables = {}
        own = [a for a in self.assignments if a.indices[0] < self.coefficients]
        if self.coefficients:
            kinds = {"Normal" if isinstance(a.prior, Gaussian) else type(a.prior).__name__ for a in own}
            kinds |= {"Uniform"} if sum(len(a.indices) for a in own) < self.coefficients else set()
            title = self.title or (f"{kinds.pop()} Prior" if len(kinds) == 1 else "Priors")
            tables["CoeffPrior"] = self.rows(range(self.coefficients), f"{title} for Regression Coefficients")
        joint = [a for a in self.assignments if isinstance(a.components[0][1], Gaussian)]
        count = max((len(a.components) for a in joint), default=0)
        for k in range(count):
            table = pd.concat([self._covariance(a, k) for a in joint if k < len(a.components)]).fillna(0.0)
            table.attrs["title"] = "Prior Covariance Matrix" + f" of Component {k + 1}" * (count > 1)
            if scaled := [self.names[j] for a in joint if a.by >= 0 for j in a.indices]:
                table.attrs["note"] = f"For {listing(scaled)} it is multiplied by the dispersion."
            tables["CoeffPriorCov" + str(k + 1) * (count > 1)] = table.rename_axis("Parameter")
        if len(self.parameters) > self.coefficients:
            tables["ParmPrior"] = self.rows(range(self.coefficients, len(self.parameters)))
        return tables

    def _covariance(self, assignment: Assignment, component: int) -> pd.DataFrame:
        prior, names = assignment.components[component][1], [self.names[j] for j in assignment.indices]
        assert isinstance(prior, Gaussian)
        return pd.DataFrame(prior.factor @ prior.factor.T, names, names)

    def rows(
        self, indices: Sequence[int], title: str = "Independent Prior Distributions for Model Parameters"
    ) -> pd.DataFrame:
        words = [self._describe(j) for j in indices]
        table = pd.DataFrame({"Prior": words}, pd.Index([self.names[j] for j in indices], name="Parameter"))
        table.attrs["title"] = title
        return table

    def _describe(self, index: int) -> str:
        assignment = self.of(index)
        if assignment is None:
            return "Jeffreys" if self.named_jeffreys and index < self.coefficients else "Constant"
        if assignment.shown_as:
            return assignment.shown_as
        parts = [(w, repr(_one(prior, assignment.indices.index(index)))) for w, prior in assignment.components]
        text = " + ".join(f"{math.exp(w):.6g} {part}" for w, part in parts) if len(parts) > 1 else parts[0][1]
        text = text.replace("Improper(lower=0)", "Improper").replace("Uniform()", "Constant")
        cut = assignment.prior.support[0] < 0 == self.parameters[index].lower and not assignment.on_log
        return f"{text}{' cut at 0' if cut else ''} {assignment.label}".strip()


def _renumbered(assignment: Assignment, before: list[str], after: list[str]) -> Iterator[Assignment]:
    """A default's assignment for a model that has the parameters `after`. It may lack some."""
    present = [k for k, j in enumerate(assignment.indices) if before[j] in after]
    if present:
        prior = assignment.prior
        if isinstance(prior, Gaussian) and len(present) < len(assignment.indices):
            prior = prior.marginal(present)
        yield replace(
            assignment, indices=tuple(after.index(before[assignment.indices[k]]) for k in present), prior=prior
        )


def _one(prior: Prior, position: int) -> Prior:
    return prior.one(position) if isinstance(prior, Gaussian) else prior
