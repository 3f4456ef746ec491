"""`fit(..., by=)`: the same model fitted apart to each group of rows, as by SAS's BY statement."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesreg.design.columns import as_levels, is_text, refuse_rounded_ids, twin_levels
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.inference.analysis import Request
from bayesreg.io.inputs import inputs_of
from bayesreg.io.output import DrawsFile
from bayesreg.model.regression import Regression
from bayesreg.options import Options
from bayesreg.results.by_groups import ByGroups, Key
from bayesreg.results.by_labels import differing_meanings, shared_family
from bayesreg.results.result import Result
from bayesreg.runtime import limits
from bayesreg.runtime.arrays import Ints
from bayesreg.runtime.streams import derived_seed
from bayesreg.runtime.workers import Failure, run_all


def by_columns(by: str | Sequence[str]) -> tuple[str, ...]:
    columns = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not columns or not all(isinstance(name, str) for name in columns) or len(set(columns)) < len(columns):
        raise ModelError(
            f"by= takes the name of a column, or a list of different names, not a {type(by).__name__} like this."
        )
    return columns


def fit_groups(
    fit_one: Callable[..., Result], request: Request, by: Sequence[str], options: Options | None, executor: Any
) -> ByGroups[Result]:
    """`fit_one` is `fit_request`. The request's data have the `by` columns."""
    notes, data = Notes(), request.spec.data
    groups = _rows_by_group(data, by, notes)
    if options:
        draws = len(groups) * options.nchain * (options.nmc // options.thin)
        limits.require_memory(
            draws * (data.shape[1] + 4.0), f"The draws of {len(groups):,} groups", "Lower nmc, or raise thin."
        )
    draws_file = DrawsFile(options.outpost, inputs_of(data)) if options and options.outpost else None
    data = data.drop(columns=_only_for_grouping(request, by))
    tasks = [(data.take(rows), options and options.reseeded(_seed(options.seed, key))) for key, rows in groups.items()]
    blank = replace(request, spec=replace(request.spec, data=data.iloc[:0], extra=request.family.columns))
    blank = replace(blank, family=shared_family(blank, (rows for rows, _ in tasks), notes))
    outcomes = run_all(
        functools.partial(_fit_group, fit_one, blank), tasks, executor, options.progress if options else True
    )
    fitted = {key: outcome for key, outcome in zip(groups, outcomes) if not isinstance(outcome, Failure)}
    errors = {key: outcome.message for key, outcome in zip(groups, outcomes) if isinstance(outcome, Failure)}
    models = {key: result.model for key, result in fitted.items() if isinstance(result.model, Regression)}
    meanings = differing_meanings(models, by, _by_name(options), notes)
    brief = not options or not options.given.keys() & {"statistics", "diagnostics"}
    seed = options.seed if options else None
    results = ByGroups(by, fitted, notes, meanings=meanings, errors=errors, seed=seed, brief=brief)
    _review(results)
    if draws_file:
        try:
            draws_file.write(results.outpost, notes)
        except ModelError as too_large:
            notes.add(f"{draws_file.path.name} was not written. {too_large}")
    return results


def _by_name(options: Options | None) -> dict[str, object]:
    """The priors that were given to single parameters or terms."""
    given = (options.coeffprior, options.prior) if options else ()
    return {name: prior for entries in given if isinstance(entries, Mapping) for name, prior in entries.items()}


def _only_for_grouping(request: Request, by: Sequence[str]) -> list[str]:
    """Without these columns, a group's fit is the same as one of its rows alone."""
    formula = request.spec.formula
    used = {name.text for name in (*formula.left_names, *formula.right_names)}
    return [name for name in by if name not in {*used, *request.spec.roles.values(), *request.family.columns}]


def _fit_group(fit_one: Callable[..., Result], blank: Request, task: tuple[pd.DataFrame, Options | None]) -> Result:
    return fit_one(replace(blank, spec=replace(blank.spec, data=task[0])), task[1], Notes(quiet=True))


def _rows_by_group(data: pd.DataFrame, by: Sequence[str], notes: Notes) -> dict[Key, Ints]:
    levels = [as_levels(data[name]) for name in by]
    for name, factor in zip(by, levels):
        refuse_rounded_ids(name, factor.categories)
        if is_text(data[name]) and (twins := twin_levels(factor.categories)):
            raise ModelError(
                f"{name} has levels that differ only in case or spaces: {twins}. Make them the same, "
                "or give the column the 'category' dtype if they really differ."
            )
    codes = pd.DataFrame({k: factor.codes for k, factor in enumerate(levels)})
    values = [factor.categories.tolist() for factor in levels]
    groups: dict[Key, Ints] = {}
    for combination, rows in codes[(codes >= 0).all(axis=1)].groupby(list(codes.columns)):
        key = tuple(names[code] for names, code in zip(values, combination))
        groups[key if len(by) > 1 else key[0]] = rows.index.to_numpy()
    if not groups:
        raise ModelError(f"No row has a value of {listing(by)}, so there are no groups.")
    if missing := len(data) - sum(map(len, groups.values())):
        notes.add(f"{missing:,} rows are in no group, because {' or '.join(by)} is missing. They were not used.")
    return groups


def _seed(seed: int, key: Key) -> int:
    """From the group's value, not its position, so that other groups can come and go."""
    return derived_seed(seed, *hashlib.sha256(repr(key).encode()).digest()[:8])


def _review(results: ByGroups[Result]) -> None:
    """One warning for each kind of trouble, however many groups have it."""
    if results.errors:
        key, message = next(iter(results.errors.items()))
        if not results:
            raise ModelError(f"No group could be fitted. In group {key!r}: {message}")
        results.notes.add(
            f"These groups could not be fitted: {listing(results.errors)}. See .errors. In {key!r}: {message}"
        )
    if doubted := [key for key, result in results.items() if result.notes]:
        first = results[doubted[0]].notes[0]
        results.notes.add(f"These groups have notes of their own: {listing(doubted)}. In {doubted[0]!r}: {first}")
    for result in results.values():
        result.notes.quiet = False
