"""From a formula's random terms to factors and their parameters."""

from collections.abc import Sequence

import numpy as np

from bayesreg.design import Group
from bayesreg.errors import ModelError, listing
from bayesreg.model import existence
from bayesreg.model.random.effects import Correlation, RandomEffects
from bayesreg.priors.joint import Parameter
from bayesreg.runtime.arrays import Ints
from bayesreg.targets.columns import triangle
from bayesreg.targets.grouped.factors import GroupingFactor, nested

MOST_EFFECTS = 30
"""For each level of one group."""


def read(groups: Sequence[Group], rows: Ints, first: int, gamma: int) -> RandomEffects:
    """Terms with one group make one factor. `rows` are the design rows used, and `first` the first SD's place."""
    by_name: dict[str, list[Group]] = {}
    for group in groups:
        by_name.setdefault(group.name, []).append(group)
    effects = {name: [effect for term in terms for effect in term.effects] for name, terms in by_name.items()}
    places = {name: np.full((len(own), len(own)), -1) for name, own in effects.items()}
    parameters: list[Parameter] = []
    correlations = []
    for name, terms in by_name.items():
        _check_names(name, terms, effects[name])
        for k, effect in enumerate(effects[name]):
            places[name][k, k] = first + len(parameters)
            parameters.append(Parameter(f"sd({name})" if effect == "Intercept" else f"sd({effect}|{name})", 0.0))
    for name, terms in by_name.items():
        for term in terms:
            start, size = effects[name].index(term.effects[0]), len(term.effects)
            for column, row in zip(*np.triu_indices(size, 1)):
                label = f"cor({term.effects[column]},{term.effects[row]}|{name})"
                places[name][start + row, start + column] = first + len(parameters)
                parameters.append(Parameter(label, -1.0, 1.0))
                correlations.append(Correlation(label, name, int(start + row), int(start + column), start, size))
    factors: list[GroupingFactor] = []
    start = first + len(parameters)
    for name, terms in sorted(by_name.items(), key=lambda item: len(item[1][0].levels)):
        matrix = np.hstack([term.matrix for term in terms])[rows]
        factor = GroupingFactor(
            name, terms[0].levels, effects[name], terms[0].codes[rows], matrix, places[name], start, gamma
        )
        _check_factor(factor, factors)
        factors.append(factor)
        start += factor.size
    return RandomEffects(first, tuple(parameters), factors, correlations)


def _check_names(name: str, terms: Sequence[Group], effects: list[str]) -> None:
    if not all(term.effects for term in terms):
        raise ModelError(f"A random term for {name} has no effect. Write (1 | {name}) or (0 + x | {name}).")
    if twice := sorted({effect for effect in effects if effects.count(effect) > 1}):
        raise ModelError(
            f"{name} has a random {listing(twice)} twice. A term has an intercept unless it starts with 0, so write "
            f"uncorrelated effects as (1 | {name}) + (0 + x | {name})."
        )
    if len(effects) > MOST_EFFECTS:
        raise ModelError(
            f"Each level of {name} has {len(effects)} random effects, and the limit is {MOST_EFFECTS}. For a factor "
            f"f with many levels, write (1 | {name}:f)."
        )
    if len(terms[0].levels) < 2:
        raise ModelError(f"{name} has one level in the rows used, so nothing varies between its groups. Drop the term.")


def _check_factor(factor: GroupingFactor, before: Sequence[GroupingFactor]) -> None:
    if factor.gamma and factor.effects != ["Intercept"]:
        raise ModelError(f"A gamma frailty is one factor for each group. Write (1 | {factor.name}), with no slopes.")
    root = triangle(factor.matrix)
    if not (kept := existence.independent_columns(root, np.linalg.norm(root, axis=0))).all():
        raise ModelError(
            f"The random {listing(np.array(factor.effects)[~kept])} of {factor.name} is zero, or a combination of its "
            "other random effects, in the rows used. Leave it out."
        )
    for other in before:
        shared = [effect for effect in factor.effects if effect in other.effects]
        if shared and nested(factor.codes, other.codes) and nested(other.codes, factor.codes):
            raise ModelError(
                f"{other.name} and {factor.name} put the rows in the same groups, so their random "
                f"{listing(shared)} cannot be told apart. Keep one of them."
            )
