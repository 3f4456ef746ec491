"""The `hazardprior` option of a piecewise exponential model, and the conditions under which it gives a posterior."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesreg.errors import ModelError, Notes, unknown
from bayesreg.likelihoods.survival.piecewise_distribution import PiecewiseDistribution
from bayesreg.model.likelihood import PriorReaders
from bayesreg.priors import ARGamma, Gamma, Improper, Normal, Prior, Uniform
from bayesreg.priors.coefficients import Coefficients, choose
from bayesreg.priors.joint import Assignment, JointPrior, positive_prior
from bayesreg.runtime.arrays import Bools, Floats

_NAMED = {
    "improper": Improper, "uniform": Uniform, "gamma": Gamma, "argamma": ARGamma, "normal": Normal, "lognormal": Normal
}  # fmt: skip
_LEAST_SHAPE = 0.01
"""A gamma prior with a smaller shape has much of its mass below the smallest double."""


def readers(model: PiecewiseDistribution, first: int, notes: Notes) -> PriorReaders:
    """Under a hazard's own name, or "Lambda" for all, even a normal prior is on the hazard as it is printed."""

    def as_printed(names: list[str], given: object) -> list[Assignment]:
        if isinstance(given, ARGamma):
            return assign(model, first, notes, dict.fromkeys(names, given))
        if isinstance(given, Prior) and any(isinstance(part, Normal) and not part.scalar for part in given.parts):
            raise ModelError("A borrowed or joint Normal prior is for the log hazards. Give it as hazardprior.")
        if isinstance(given, Prior) and any(part.on for part in given.parts):
            raise ModelError("on= is for the SD of a random effect, not for a hazard.")
        return [positive_prior(first + model.hazards.index(name), given, name) for name in names]

    found: PriorReaders = {name: partial(as_printed, [name]) for name in model.hazards}
    return found | {"Lambda": partial(as_printed, model.hazards), "hazardprior": partial(assign, model, first, notes)}


def assign(model: PiecewiseDistribution, first: int, notes: Notes, given: object) -> list[Assignment]:
    """A normal prior is on the log hazards, and any other on the hazards. `first` is the first hazard's place."""
    found: list[Assignment] = []
    for name, prior in given.items() if isinstance(given, Mapping) else [(None, given)]:
        found += _assign(model, prior, model.hazards if name is None else [name], notes)
    return [
        replace(a, indices=tuple(first + j for j in a.indices), by=first + a.by if a.by >= 0 else -1) for a in found
    ]


def _assign(model: PiecewiseDistribution, prior: Any, names: list[str], notes: Notes) -> Iterator[Assignment]:
    if isinstance(prior, str):
        if prior.lower() not in _NAMED:
            raise unknown("hazardprior", prior, _NAMED)
        prior = _NAMED[prior.lower()]()
    parts = prior.parts if isinstance(prior, Prior) else ()
    normals = [part for part in parts if isinstance(part, Normal)]
    labels = [name for part in normals for name in part.names or ()]
    for name in (*names, *labels):
        if name not in model.hazards:
            raise unknown("hazard in hazardprior:", name, model.hazards)
    if any(part.on for part in parts) or any(part.relvar or part.conditional for part in normals):
        raise ModelError("hazardprior takes no on=, relvar= or conditional=. A Normal prior is on the log hazards.")
    if 0 < len(normals) < len(parts):
        raise ModelError(
            "A Normal prior is on the log hazards, so in a Mixture for hazards all parts or none are Normal."
        )
    places = [model.hazards.index(name) for name in names]
    if normals:
        logs = Coefficients(names, np.eye(len(names)), lambda: np.ones(len(names)))
        for a in choose(prior, logs, notes).assignments:
            yield replace(a, indices=tuple(places[j] for j in a.indices), on_log=True, label="on the log hazard")
    elif isinstance(prior, ARGamma):
        for j in places:
            first = Assignment((j,), Gamma(shape=prior.shape, rate=prior.rate))
            label = f"on its ratio to {model.hazards[j - 1]}"
            yield replace(first, by=j - 1, by_power=1.0, label=label) if model.intervals.lower[j] else first
    else:
        yield from (positive_prior(j, prior, "hazardprior") for j in places)


def held(prior: JointPrior) -> Bools:
    """Which hazards have a prior that keeps them from 0 and infinity without help from the data."""
    own = [prior.of(j) for j in range(prior.coefficients, len(prior.parameters))]
    return np.array([a is not None and a.prior.proper and min(a.tails) >= _LEAST_SHAPE for a in own])


def check(model: PiecewiseDistribution, deaths: Floats, prior: JointPrior) -> None:
    p = prior.coefficients
    if (empty := (deaths == 0) & ~held(prior)).any():
        raise ModelError(
            f"There is no event in the interval of {model.describe(empty)}. An empty interval has no posterior under "
            f"an improper hazardprior, or a usable one under a gamma with a shape below {_LEAST_SHAPE}. Remove a cut "
            "point, or give a proper prior such as hazardprior=priors.ARGamma(shape=1, rate=1)."
        )
    flat = [a for a in prior.assignments if a.indices[0] >= p and isinstance(a.prior, Uniform) and not a.prior.proper]
    if flat and prior.improper[:p].any():
        raise ModelError(
            "Uniform priors on both the hazards and the coefficients may give no posterior. Leave hazardprior to its "
            "default, which is uniform on the log hazards, or make one of the two proper."
        )
