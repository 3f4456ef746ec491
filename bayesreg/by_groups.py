"""`fit(..., by=)`: the same model fitted apart to each group of rows, as by SAS's BY statement."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from . import limits
from .analysis import Request
from .design.columns import as_levels, is_text, twin_levels
from .errors import ModelError, Notes, listing, unknown
from .io.output import write_draws
from .options import Options
from .posterior.tables import Tables
from .report import html, text
from .results import Result
from .workers import Failure, own_seed, reseeded, run_all

_PRINTED = ("NObs", "ParameterEstimates", "PostSummaries", "PostIntervals", "Errors")


class ByGroups(Mapping[Any, Result]):
    """Each group's result by the group's value, which is a tuple if `by` has several columns.

    A group that could not be fitted is not among them: `errors` says why.
    """

    def __init__(
        self, by: Sequence[str], outcomes: Mapping[Any, Result | Failure], seed: int | None, notes: Notes
    ) -> None:
        self.by, self.seed, self.notes = list(by), seed, notes
        self._results = {key: result for key, result in outcomes.items() if not isinstance(result, Failure)}
        self.errors = {key: result.message for key, result in outcomes.items() if isinstance(result, Failure)}

    def __getitem__(self, key: Any) -> Result:
        if key in self.errors:
            raise ModelError(f"The fit of group {key!r} failed. {self.errors[key]}")
        if key not in self._results:
            raise KeyError(str(unknown("group", key, self._results)))
        return self._results[key]

    def __contains__(self, key: object) -> bool:
        return key in self._results

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @functools.cached_property
    def tables(self) -> Tables:
        """The groups' tables stacked, with the group first in the index. `Errors` lists any groups that failed."""
        names = dict.fromkeys(name for result in self.values() for name in result.tables)
        builders = {name: functools.partial(self._stacked, name) for name in names}
        return Tables(builders | ({"Errors": self._error_table} if self.errors else {}))

    def _index(self, keys: Any) -> pd.Index:
        return (
            pd.MultiIndex.from_tuples(keys, names=self.by)
            if len(self.by) > 1
            else pd.Index(list(keys), name=self.by[0])
        )

    def _stacked(self, name: str) -> pd.DataFrame:
        parts = {key: result.tables[name] for key, result in self.items() if name in result.tables}
        table = pd.concat(parts, names=self.by)
        notes = {part.attrs.get("note", "") for part in parts.values()}
        note = notes.pop() if len(notes) == 1 else "Some groups' own tables have notes."
        table.attrs = {"title": next(iter(parts.values())).attrs.get("title", name), "note": note}
        return table

    def _error_table(self) -> pd.DataFrame:
        table = pd.DataFrame({"Error": list(self.errors.values())}, self._index(self.errors))
        table.attrs["title"] = "Groups That Could Not Be Fitted"
        return table

    @property
    def outpost(self) -> pd.DataFrame:
        """All the groups' draws, after a column for each of `by`."""
        draws = pd.concat({key: result.draws for key, result in self.items()}).droplevel(-1)
        return draws.rename_axis([f"By {name}" if name in draws else name for name in self.by]).reset_index()

    @property
    def converged(self) -> bool:
        """Every group was fitted, and has converged."""
        return not self.errors and all(result.converged for result in self.values())

    def prob(self, expr: str) -> pd.DataFrame:
        """A condition's posterior probability in each fitted group: `Prob` and `MCSE`."""
        rows = []
        for key, result in self.items():
            try:
                probability = result.prob(expr)
            except ModelError as error:
                raise ModelError(f"In group {key!r}: {error}") from error
            rows.append((float(probability), probability.mcse))
        return pd.DataFrame(rows, self._index(self), ["Prob", "MCSE"])

    def _report(self) -> tuple[dict[str, pd.DataFrame], str, list[str]]:
        notes = [*self.notes, *(f"Group {key}: {note}" for key, result in self.items() for note in result.notes)]
        last = f"{len(self):,} of {len(self) + len(self.errors):,} groups were fitted"
        last += "." if self.seed is None else f", with seed {self.seed}."
        return (
            {name: self.tables[name] for name in _PRINTED if name in self.tables},
            f"{last} Print one for its full report.",
            notes,
        )

    def __str__(self) -> str:
        return text.render(*self._report())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html.render(*self._report())


def by_columns(by: Any) -> tuple[str, ...]:
    columns = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not columns or not all(isinstance(name, str) for name in columns) or len(set(columns)) < len(columns):
        raise ModelError(
            f"by= takes the name of a column, or a list of different names, not a {type(by).__name__} like this."
        )
    return columns


def fit_groups(
    fit_one: Callable[..., Result], request: Request, by: Sequence[str], options: Options | None, executor: Any
) -> ByGroups:
    """`fit_one` is `fitting.fit_request`. The request's data have the `by` columns."""
    notes, data = Notes(), request.spec.data
    groups = _rows_by_group(data, by, notes)
    if options:
        draws = len(groups) * options.nchain * (options.nmc // options.thin)
        limits.require_memory(
            draws * (data.shape[1] + 4.0), f"The draws of {len(groups):,} groups", "Lower nmc, or raise thin."
        )
    blank = replace(request, spec=replace(request.spec, data=data.iloc[:0], extra=request.family.columns))
    tasks = [(data.take(rows), options and reseeded(options, _seed(options.seed, key))) for key, rows in groups.items()]
    outcomes = run_all(
        functools.partial(_fit_group, fit_one, blank), tasks, executor, options.progress if options else True
    )
    results = ByGroups(by, dict(zip(groups, outcomes)), options.seed if options else None, notes)
    _review(results)
    if options and options.outpost:
        write_draws(results.outpost, options.outpost)
    return results


def _fit_group(fit_one: Callable[..., Result], blank: Request, task: tuple[pd.DataFrame, Options | None]) -> Result:
    return fit_one(replace(blank, spec=replace(blank.spec, data=task[0])), task[1], Notes(quiet=True))


def _rows_by_group(data: pd.DataFrame, by: Sequence[str], notes: Notes) -> dict[Any, Any]:
    levels = [as_levels(data[name]) for name in by]
    for name, factor in zip(by, levels):
        if is_text(data[name]) and (twins := twin_levels(factor.categories)):
            raise ModelError(
                f"{name} has levels that differ only in case or spaces: {twins}. Make them the same, "
                "or give the column the 'category' dtype if they really differ."
            )
    codes = pd.DataFrame({k: factor.codes for k, factor in enumerate(levels)})
    values = [factor.categories.tolist() for factor in levels]
    groups = {}
    for combination, rows in codes[(codes >= 0).all(axis=1)].groupby(list(codes.columns)):
        key = tuple(names[code] for names, code in zip(values, combination))
        groups[key if len(by) > 1 else key[0]] = rows.index.to_numpy()
    if not groups:
        raise ModelError(f"No row has a value of {listing(by)}, so there are no groups.")
    if missing := len(data) - sum(map(len, groups.values())):
        notes.add(f"{missing:,} rows are in no group, because {' or '.join(by)} is missing. They were not used.")
    return groups


def _seed(seed: int, key: Any) -> int:
    """From the group's value, not its position, so that other groups can come and go."""
    return own_seed(seed, *hashlib.sha256(repr(key).encode()).digest()[:8])


def _review(results: ByGroups) -> None:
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
    references: dict[str, set[Any]] = {}
    for result in results.values():
        result.notes.quiet = False
        for factor, levels in result.model.design.coding.levels.items():  # type: ignore[attr-defined]
            references.setdefault(factor, set()).add(levels[0])
    if differ := [factor for factor, levels in references.items() if len(levels) > 1]:
        results.notes.add(
            f"The reference level of {listing(differ)} differs between groups, so a coefficient does not mean the "
            "same in each. Choose one that every group has, with ref=."
        )
