"""One meaning for a parameter in every group of `by=`: cut points are shared, and any other difference is named."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.design import Design
from bayesreg.design.expressions import inside
from bayesreg.design.factors import factor_column
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.families import Family, Piecewise
from bayesreg.inference.analysis import Request
from bayesreg.likelihoods.survival.intervals import default_cuts
from bayesreg.likelihoods.survival.times import read_times
from bayesreg.model.parameterisation import learnt_by
from bayesreg.model.regression import Regression
from bayesreg.results.by_groups import Key, Meanings
from bayesreg.runtime.arrays import Floats

_REMEDY = (
    "For one meaning, choose with ref= a reference level of each factor that every group has, and make any transform "
    "that learns from the rows, such as scale(x), a column beforehand."
)


def shared_family(request: Request, groups: Iterable[pd.DataFrame], notes: Notes) -> Family:
    """The family, with any number of intervals turned into cut points from the events of all the groups."""
    family = request.family
    if not isinstance(family, Piecewise) or not isinstance(family.intervals, int):
        return family
    events = []  # The times and frequencies in each stratum of each group.
    for data in groups:
        with contextlib.suppress(ModelError):  # The group's own fit reports it.
            design = Design(replace(request.spec, data=data), Notes(quiet=True))
            times = read_times(design, Notes(quiet=True), "A piecewise exponential model")
            strata = design.strata.codes if design.strata else np.zeros(design.size, int)
            for stratum in np.unique(strata[times.event]):
                rows = times.event & (strata == stratum)
                events.append((times.stop[rows], design.freq[rows]))
    if not events:
        return family
    cuts = default_cuts(
        np.concatenate([t for t, _ in events]), np.concatenate([f for _, f in events]), family.intervals
    )
    # A hazard with no event has no posterior by default. But a group of very few events may not coarsen all the rest.
    enough = min(family.intervals, max(len(times) for times, _ in events))
    kept = _with_events_in_each(cuts.tolist(), [times for times, _ in events if len(times) >= enough])
    if len(kept) + 1 < family.intervals:
        notes.add(
            f"The groups share their intervals, and {len(kept) + 1} are used in place of {family.intervals}, so that "
            "the groups have events in each. To choose them, give Piecewise(intervals=[...]) the cut points."
        )
    return replace(family, intervals=kept)


def _with_events_in_each(cuts: list[float], event_times: list[Floats]) -> list[float]:
    kept, lower = [], 0.0
    for cut in cuts:
        if all(((times >= lower) & (times < cut)).any() and (times >= cut).any() for times in event_times):
            kept.append(cut)
            lower = cut
    return kept


def differing_meanings(
    models: Mapping[Key, Regression], by: Sequence[str], coeffprior: object, notes: Notes
) -> Meanings:
    """By group and parameter, the reference levels and transforms behind it that are not those of every group."""
    origins = {key: _origins(model.design, by) for key, model in models.items()}
    found = defaultdict(set)
    for own in origins.values():
        for factor, origin in own.items():
            found[factor].add(origin)
    differ = [factor for factor, seen in found.items() if len(seen) > 1]
    if not differ:
        return {}
    meanings: dict[Key, dict[str, str]] = {key: {} for key in models}
    for key, model in models.items():
        levels = model.design.coding.levels
        words = {f: origin if f in levels else f"{f} as in group {key}" for f, origin in origins[key].items()}
        for name, factors in _behind(model).items():
            if used := [factor for factor in differ if factor in factors and factor in words]:
                meanings[key][name] = "; ".join(words[factor] for factor in used)
    for name in coeffprior if isinstance(coeffprior, Mapping) else ():
        if len(senses := {own[name] for own in meanings.values() if name in own}) > 1:
            raise ModelError(
                f"The prior for {name} would mean different things in different groups: {listing(sorted(senses), 3)}. "
                + _REMEDY
            )
    with_levels = {factor for model in models.values() for factor in model.design.coding.levels}
    causes = [f"the reference level of {f}" if f in with_levels else f"the coding of {f}" for f in differ]
    notes.add(
        f"The groups differ in {listing(causes)}, so stacked tables and draws give a parameter's meaning in braces "
        f"after its name. {_REMEDY}"
    )
    return meanings


def _origins(design: Design, by: Sequence[str]) -> dict[str, str]:
    """For each factor, the levels that have no coefficient, or what its transform learnt from the rows."""
    coding = design.coding
    expressions = {f for factors in coding.factors.values() for f in factors} - {*coding.levels, *design.columns}
    origins = {factor: learnt_by(design, factor) for factor in sorted(expressions)}
    names = ":".join(["", *coding.names])
    for factor, levels in coding.levels.items():
        bare = [
            level for level in levels if f":{factor}[T.{level}]" not in names and f":{factor}[{level}]" not in names
        ]
        if bare and factor_column(factor) not in by:
            origins[factor] = f"reference {factor} = {listing(bare, len(bare))}"
    return origins


def _behind(model: Regression) -> dict[str, set[str]]:
    """For each coefficient, the factors of every term that contains its own. Baseline hazards are in every term."""
    coding = model.design.coding
    terms = [set(factors) for factors in coding.factors.values()]
    own = {name: set(coding.factors.get(term, ())) for term, names in coding.terms.items() for name in names}
    names = [*model.coefficients, *(parameter.name for parameter in model.parameters if parameter.baseline)]
    behind = {}
    for name in names:
        factors = own.get(name, set())
        centred = {factor for factor in factors if inside(factor, "center")}  # A slope is the same about any centre.
        behind[name] = {factor for term in terms if factors <= term for factor in term} - centred
    return behind
