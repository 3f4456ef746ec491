"""The results of several groups of rows, side by side: one mapping, stacked tables and one frame of draws."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from bayesreg.errors import ModelError, Notes, unknown
from bayesreg.posterior.queries import names_used
from bayesreg.posterior.tables import Tables
from bayesreg.report import html, text
from bayesreg.results.summary import Summary
from bayesreg.runtime import limits

type Key = Any
"""A group's value in the `by` column, of whatever type that has, or a tuple if there are several columns."""
type Meanings = Mapping[Key, Mapping[str, str]]
"""By group and parameter, what the parameter is measured from, where that is not the same in every group."""

_BRIEF = ("NObs", "Partition", "ParameterEstimates", "PostSummaries", "PostIntervals", "Errors")


class ByGroups[R: Summary](Mapping[Key, R]):
    """Each group's result by the group's value, which is a tuple if `by` has several columns.

    A group that could not be fitted is not among them: `errors` says why.
    """

    def __init__(
        self,
        by: Sequence[str],
        results: Mapping[Key, R],
        notes: Notes,
        *,
        meanings: Meanings,
        errors: Mapping[Key, str] | None = None,
        seed: int | None = None,
        brief: bool = True,
    ) -> None:
        """A `brief` report has only the main tables."""
        self.by, self.seed, self.notes, self.errors = list(by), seed, notes, dict(errors or {})
        self._results, self._meanings, self._brief = dict(results), meanings, brief

    def __getitem__(self, key: Key) -> R:
        if key in self.errors:
            raise ModelError(f"The fit of group {key!r} failed. {self.errors[key]}")
        if key not in self._results:
            raise KeyError(str(unknown("group", key, self._results)))
        return self._results[key]

    def __contains__(self, key: object) -> bool:
        return key in self._results

    def __iter__(self) -> Iterator[Key]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @functools.cached_property
    def tables(self) -> Tables:
        """The groups' tables stacked, with the group first in the index. `Errors` lists any groups that failed."""
        names = dict.fromkeys(name for result in self.values() for name in result.tables)
        builders = {name: functools.partial(self._stacked, name) for name in names}
        return Tables(builders | ({"Errors": self._error_table} if self.errors else {}))

    def _index(self, keys: Collection[Key]) -> pd.Index:
        if len(self.by) > 1:
            return pd.MultiIndex.from_tuples(keys, names=self.by)
        return pd.Index(list(keys), name=self.by[0])

    def _labelled(self, key: Key, table: pd.DataFrame) -> pd.DataFrame:
        """One name must have one meaning in a stack."""
        labels = {name: f"{name} {{{meaning}}}" for name, meaning in self._meanings.get(key, {}).items()}
        return table.rename(index=labels, columns=labels) if labels else table

    def _stacked(self, name: str) -> pd.DataFrame:
        parts = {key: self._labelled(key, result.tables[name]) for key, result in self.items() if name in result.tables}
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
        parts = {key: self._labelled(key, result.draws) for key, result in self.items()}
        width = len({name for part in parts.values() for name in part.columns})
        size = sum(map(len, parts.values())) * width
        limits.require_memory(size, "One frame of all the groups' draws", "Take each group's own outpost.")
        draws = pd.concat(parts).droplevel(-1)
        return draws.rename_axis([f"By {name}" if name in draws else name for name in self.by]).reset_index()

    @property
    def converged(self) -> bool:
        """Every group was fitted, and has converged."""
        return not self.errors and all(result.converged for result in self.values())

    def _each[T](self, ask: Callable[[R], T]) -> dict[Key, T]:
        answers = {}
        for key, result in self.items():
            try:
                answers[key] = ask(result)
            except ModelError as error:
                raise ModelError(f"In group {key!r}: {error}") from error
        return answers

    def prob(self, expr: str) -> pd.DataFrame:
        """A condition's posterior probability in each fitted group: `Prob`, `MCSE` and, if it differs, `Meaning`."""
        rows = [(float(p), p.mcse) for p in self._each(lambda result: result.prob(expr)).values()]
        table = pd.DataFrame(rows, self._index(self), ["Prob", "MCSE"])
        meanings = [_meaning_of(expr, result.draws, self._meanings.get(key, {})) for key, result in self.items()]
        return table.assign(Meaning=meanings) if any(meanings) else table

    def derive(self, /, **expressions: str) -> ByGroups[R]:
        """The groups with more columns of draws, as in `derive(HR="exp(trt)")`."""
        results = self._each(lambda result: result.derive(**expressions))
        meanings = {key: dict(own) for key, own in self._meanings.items()}
        for key, own in meanings.items():
            for name, expression in expressions.items():
                if meaning := _meaning_of(expression, results[key].draws, own):
                    own[name] = meaning
        return self._with(results, meanings, self._brief)

    def _with[S: Summary](self, results: Mapping[Key, S], meanings: Meanings, brief: bool) -> ByGroups[S]:
        notes = Notes(self.notes)
        return ByGroups(self.by, results, notes, meanings=meanings, errors=self.errors, seed=self.seed, brief=brief)

    def _report(self) -> tuple[dict[str, pd.DataFrame], str, list[str]]:
        tables = {name: self.tables[name] for name in self.tables if name in _BRIEF or not self._brief}
        self._each(lambda result: result.verdict)  # It may add a note.
        notes = [*self.notes, *(f"Group {key}: {note}" for key, result in self.items() for note in result.notes)]
        last = f"{len(self):,} of {len(self) + len(self.errors):,} groups were fitted"
        last += "." if self.seed is None else f", with seed {self.seed}."
        return tables, f"{last} Print one for its full report." if self._brief else last, notes

    def __str__(self) -> str:
        return text.render(*self._report())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html.render(*self._report())


def _meaning_of(expression: str, draws: pd.DataFrame, meanings: Mapping[str, str]) -> str:
    used = names_used(draws, expression) if meanings else []
    return "; ".join(dict.fromkeys(meanings[name] for name in used if name in meanings))


def group_columns(draws: pd.DataFrame) -> list[str]:
    """The columns before `Iteration`, if they name groups that each have their own chains, as in `ByGroups.outpost`."""
    names = draws.columns.tolist()
    leading = names[: names.index("Iteration")] if "Iteration" in names and len(draws) else []
    by = [name for name in leading if name != "Chain"]
    if not by:
        return []
    places = draws[[name for name in ("Chain", "Iteration") if name in names]]
    restarts = int((places == places.iloc[0]).all(axis=1).sum())
    in_our_order = names[len(by) : len(by) + 2] == ["Iteration", "Chain"] and len(draws) > 1
    is_stack = (restarts > 1 or in_our_order) and len(draws[by].drop_duplicates()) == restarts
    return by if is_stack else []


def unstacked(draws: pd.DataFrame, by: list[str]) -> tuple[dict[Key, pd.DataFrame], Meanings]:
    """Each group's draws from `ByGroups.outpost`, under the group's own names, and the meanings in the labels."""
    frames, meanings = {}, {}
    for values, rows in draws.groupby(by, sort=False, dropna=False, observed=True):
        key = values if len(by) > 1 else values[0]
        own = rows.drop(columns=by).dropna(axis=1, how="all").reset_index(drop=True)
        labelled = [match for name in own.columns if (match := re.fullmatch(r"(.+?) \{(.+)\}", name))]
        frames[key] = own.rename(columns={match[0]: match[1] for match in labelled})
        meanings[key] = {match[1]: match[2] for match in labelled}
    return frames, meanings
