"""Fits saved by release 0.1.0, in format 1, as format 2 has them.

Format 1 holds every row that was read and no record of the coding. The record is made here by the rules of that
release, right or wrong, so that the saved draws keep their meaning. Each rule that was wrong for a fit is reported.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import Encoding, Origin, Spec
from bayesreg.design.build import kept, learn, reading_other_rows
from bayesreg.design.coding import Coding
from bayesreg.design.columns import BLANK, clean, is_flag
from bayesreg.design.expressions import Context, plain_name
from bayesreg.design.transforms import State
from bayesreg.design.usable import usable_rows
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.inference.analysis import Posterior
from bayesreg.model.base import Model
from bayesreg.options import Options
from bayesreg.runtime.arrays import Floats

_READINGS = 64
"""The most ways of sharing transforms' states that are tried against the saved likelihood."""


def upgrade(spec: Spec) -> tuple[Iterator[Spec], list[str]]:
    """The specs that the file may stand for, each with its record and only the rows used, and what was wrong."""
    faults: list[str] = []
    everything = {name: _read(name, given, faults) for name, given in spec.data.items()}
    keep, dropped = usable_rows(spec, everything)
    columns = {name: kept(spec.data[name], values, keep) for name, values in everything.items()}
    data = spec.data[keep].copy()
    if tied := _tied_times(spec, columns):
        faults.append(f"Close but different values of {listing(tied)} were taken as ties.")
        for name, times in tied.items():
            columns[name] = data[name] = times
    spec = replace(spec, data=data, origin=Origin(np.flatnonzero(keep), dropped))

    context = Context(columns, data.index, spec.scope)  # With no frequencies: transforms counted each row once.
    record = learn(spec, context)[0]
    for text in (*spec.formula.left.parts.values(), *spec.formula.offsets):
        context.evaluate(text, record.state)
    record = replace(
        record,
        columns={name: column._replace(undecodable="replace") for name, column in record.columns.items()},
        coding=_with_whole_splines(record.coding),
        effects=[_with_whole_splines(coding) for coding in record.effects],
        reads_other_rows=reading_other_rows(record, context),
    )
    calls = [call for states in _states(record) for call, state in states if state]
    if spec.freq and (columns[spec.freq] != 1).any() and calls:
        faults.append(f"{listing(dict.fromkeys(calls))} counted each row once, whatever its {spec.freq}.")
    shared = _shared_states(record)
    faults += [f"{listing(calls, 4)} shared one centre, scale or set of knots." for calls, _ in shared]
    return _readings(replace(spec, encoding=record), [states for _, states in shared]), faults


def run(saved: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """A run had no seed of its own, and named its sampler only as it was printed."""
    ids = {"Conjugate": "conjugate", "Gamerman": "gamerman", "ARS": "ars", "Independent": "im", "Gibbs": "memberships"}
    sampler = next((id for name, id in ids.items() if saved["algorithm"].startswith(name)), "hmc")
    return {**saved, "seed": options.seed, "sampler": sampler}


def mistakes(model: Model, posterior: Posterior | None) -> list[str]:
    """Why this release would not fit the model, or not with that default prior."""
    try:
        model.with_notes(Notes(quiet=True)).for_options(posterior.options if posterior else None)
    except ModelError as error:
        return [str(error)]
    if posterior and any(assignment.widened for assignment in posterior.prior.assignments):
        return ["Its default prior was too narrow for these data, and has since been widened."]
    return []


def _read(name: str, given: pd.Series, faults: list[str]) -> Any:
    """Blanks were always missing, and all bytes that are not UTF-8 were one character."""
    values, today = clean(given, blanks=False, undecodable="replace"), clean(given, blanks=False)
    if isinstance(values, pd.Categorical):
        if len(values.categories) < len(today.categories):
            faults.append(f"Different byte strings in {name} were taken as one level.")
        if is_flag(values.categories.tolist()) and BLANK in clean(given).categories:
            faults.append(f"The rows in which the flag {name} is blank were dropped.")
    return values


def _tied_times(spec: Spec, columns: Mapping[str, Any]) -> dict[str, Floats]:
    """The columns of times as they were fitted, if that release tied values which differ by more than rounding."""
    left = spec.formula.left
    if left.kind not in ("survival", "interval"):
        return {}
    names = [plain_name(text) or "" for role, text in left.parts.items() if role != "status"]
    if not all(isinstance(columns.get(name), np.ndarray) for name in names):
        return {}
    times = np.array([columns[name] for name in names], float)
    known = np.isfinite(times)
    values, place = np.unique(times[known], return_inverse=True)
    size = np.abs(values[1:])
    apart = np.append(True, np.diff(values) > 1e-9 * np.minimum(size, np.ptp(values)) + 1e-15 * size)
    tied = times.copy()
    tied[known] = values[apart][np.cumsum(apart) - 1][place]
    return {n: own for n, own, given in zip(names, tied, times) if not np.allclose(own, given, 1e-14, 0, True)}


def _with_whole_splines(coding: Coding) -> Coding:
    """A cubic spline kept all its columns beside an intercept, and the last was then aliased."""
    recorded = dict(coding.recorded)
    for name, factor in recorded.items():
        if factor.levels is None and {"cr", "cs", "cc"} & {n.text for n in factor.source.names if n.role == "function"}:
            recorded[name] = replace(factor, reduced=None)
    return Coding(coding.text, recorded)


def _states(record: Encoding) -> list[list[tuple[str, State]]]:
    """The calls of transforms with their states, in the sets that shared a store of states."""
    codings = (record.coding, *record.effects)
    in_codings = [[call for f in coding.recorded.values() for call in f.state.items()] for coding in codings]
    return [*in_codings, list(record.state.items())]


def _shared_states(record: Encoding) -> list[tuple[list[str], list[State]]]:
    """Calls that differed only in the symbols of a quoted name were taken for one."""
    shared = []
    for store in _states(record):
        alike = defaultdict(list)
        for call, state in store:
            alike[re.sub(r"`[^`]*`", lambda match: re.sub(r"\W", "_", match[0]), call)].append((call, state))
        for pairs in alike.values():
            if len(calls := list(dict(pairs))) > 1:
                shared.append((calls, [state for _, state in pairs]))
    return shared


def _readings(spec: Spec, shared: list[list[State]]) -> Iterator[Spec]:
    """The spec under each choice of the call that gave its state to the others, which was left to chance."""
    learnt = [[dict(state) for state in states] for states in shared]
    for chosen in itertools.islice(itertools.product(*learnt), _READINGS):
        for states, first in zip(shared, chosen):
            for state in states:
                state.update(first)
        yield spec
