"""Priors made from an earlier fit, which remember how their parameters were defined there."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from bayesreg.priors.base import Prior
from bayesreg.priors.distributions import Beta, Mixture
from bayesreg.priors.normal import Normal
from bayesreg.runtime.arrays import Floats


class Component(TypedDict):
    """One normal part of the earlier posterior, before any discount. It is plain data, so that it can be saved."""

    weight: float
    mean: Floats
    cov: Floats
    new_level: dict[str, tuple[Floats, Floats]]
    """By grouping factor, the mean and covariance that a new level's random effects add."""


def component_moments(component: Component, shared_groups: Collection[str] = ()) -> tuple[Floats, Floats]:
    """For the population in the `shared_groups`, and for a new level of every other grouping factor."""
    added = [moments for group, moments in component["new_level"].items() if group not in shared_groups]
    return component["mean"] + sum(mean for mean, _ in added), component["cov"] + sum(cov for _, cov in added)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Borrowed(Normal):
    """An earlier posterior, with its covariance divided by `discount`. From a grouped fit, it is for a new group."""

    discount: float = 1.0
    meaning: dict[str, str] = field(default_factory=dict)
    """The parameterisation, such as the link and the reference levels, which a later fit must share."""
    adjusted_for: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each parameter, the covariates that it holds at zero, and the kind of each."""
    components: list[Component] = field(default_factory=list)
    """What a regression uses in place of the one normal, where there are groups or the shape is not normal."""

    def __repr__(self) -> str:
        pairs = (f"{name}: {mean:.4g} (SD {self.cov.loc[name, name] ** 0.5:.4g})" for name, mean in self.mean.items())
        return f"Borrowed({', '.join(pairs)}; discount={self.discount:g})"

    def normals(self, shared_groups: Collection[str]) -> list[tuple[float, Prior]]:
        """Its weighted parts, for a model that has these grouping factors."""
        if not self.components:
            return [(1.0, self)]
        names, weights = self.mean.index, [component["weight"] for component in self.components]
        means, covariances = zip(*(component_moments(component, shared_groups) for component in self.components))
        centre = np.average(means, axis=0, weights=weights)
        parts: list[Prior] = [
            Normal(
                pd.Series(centre + (mean - centre) / np.sqrt(self.discount), names),
                cov=pd.DataFrame(cov / self.discount, names, names),
            )
            for mean, cov in zip(means, covariances)
        ]
        return list(zip(weights, parts))


@dataclass(frozen=True, repr=False, eq=False)
class BorrowedBeta(Beta):
    """From `proportion`: a prior for a probability that is adjusted for nothing."""


def prior_parts(given: Any) -> Iterator[Any]:
    """The priors in the value of a prior option, which may be a dict or a mixture."""
    if isinstance(given, Mapping | Mixture):
        for part in given.priors if isinstance(given, Mixture) else given.values():
            yield from prior_parts(part)
    else:
        yield given


def borrowed_parts(given: Any) -> list[Borrowed]:
    return [part for part in prior_parts(given) if isinstance(part, Borrowed)]


def for_groups(given: Any, groups: Collection[str]) -> Any:
    """The value of a prior option, with each borrowed prior written out for a model with these grouping factors."""
    if not any(part.components for part in borrowed_parts(given)):
        return given
    if isinstance(given, Mapping):
        return {name: for_groups(prior, groups) for name, prior in given.items()}
    parts: list[tuple[float, Prior]] = []
    for weight, prior in zip(given.weights, given.priors) if isinstance(given, Mixture) else [(1.0, given)]:
        own = prior.normals(groups) if isinstance(prior, Borrowed) else [(1.0, prior)]
        parts += [(weight * share, part) for share, part in own]
    weights, priors = zip(*parts)
    return Mixture(priors, weights) if len(priors) > 1 else priors[0]
