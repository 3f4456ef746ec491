"""Reading a censored response: its times, its status codes, and the counts that the report prints."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.design import Design, Rows
from bayesreg.design.columns import as_levels, as_numbers, find_level
from bayesreg.design.expressions import evaluate, names_in
from bayesreg.errors import ModelError, Notes, listing
from bayesreg.model.likelihood import Outcome
from bayesreg.runtime.arrays import Bools, Floats, Ints, Part

_ROUNDING = 1e-9
"""The relative error that a time can have from being worked out as the difference of two larger numbers."""
_LAST_DIGITS = 1e-15


class Times(NamedTuple):
    """Each row is at risk on (start, stop]. `start` is -inf if the response has none."""

    start: Floats
    stop: Floats
    event: Bools

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.stop, np.where(self.event, self.stop, np.inf), self.start)


class Stretches(NamedTuple):
    """The spans (lower, upper] throughout which someone in a stratum is at risk, by stratum and then time."""

    lower: Floats
    upper: Floats
    stratum: Ints

    @classmethod
    def of(cls, times: Times, strata: Ints) -> Stretches:
        order = np.lexsort((times.start, strata))
        start, strata = times.start[order], strata[order]
        reach = pd.Series(times.stop[order]).groupby(strata).cummax().to_numpy()
        opens = np.append(True, (start[1:] > reach[:-1]) | (strata[1:] != strata[:-1]))
        return cls(start[opens], reach[np.append(opens[1:], True)], strata[opens])

    def holding(self, time: Floats, strata: Ints) -> Ints:
        """The stretch of each time, at which someone must be at risk."""
        edges = np.unique(self.upper)
        own = self.stratum * len(edges) + np.searchsorted(edges, self.upper)
        return np.searchsorted(own, strata * len(edges) + np.searchsorted(edges, time))

    def first_entry(self, strata: Ints) -> Floats:
        return self.lower[np.searchsorted(self.stratum, strata)]


def read_times(design: Design, notes: Notes, model: str, signed: bool = False) -> Times:
    """The response `Surv(...)`. Only a `signed` one may be negative."""
    left = design.left
    if left.kind != "survival":
        other = (
            " Interval() is for accelerated failure time families, such as 'weibull'."
            if left.kind == "interval"
            else ""
        )
        raise ModelError(
            f"{model} needs a response such as Surv(time, event) or time*status(0), not {left.text}.{other}"
        )
    stop, event = design.numbers("stop"), _events(design, notes)
    if not signed:
        design.require(stop >= 0, f"The time {left.parts['stop']} must be zero or more", stop)
    if "start" not in left.parts:
        return Times(np.full(design.size, -np.inf), without_rounding(stop), event)
    start, stop = without_rounding(np.concatenate([design.numbers("start"), stop]), np.ptp(stop)).reshape(2, -1)
    rule = f"{left.parts['stop']} must be later than {left.parts['start']}"
    design.require(stop > start, rule, stop, "A row is at risk on (start, stop], so correct or drop those rows.")
    return Times(start, stop, event)


def read_intervals(design: Design, signed: bool) -> Outcome:
    """The response `Interval(lower, upper)`. Unless it is `signed`, a lower bound of 0 is open."""
    names = design.left.parts
    lower, upper = design.numbers("lower", finite=False), design.numbers("upper", finite=False)
    lower, upper = np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
    design.require(lower < np.inf, f"{names['lower']} must be finite or missing", lower)
    design.require(upper > (-np.inf if signed else 0), f"{names['upper']} must be a possible time, or missing", upper)
    if not signed:
        design.require((lower >= 0) | np.isinf(lower), f"{names['lower']} must be zero or more, or missing", lower)
        lower[lower == 0] = -np.inf
    both = np.array([lower, upper])
    if (finite := np.isfinite(both)).any():
        both[finite] = without_rounding(both[finite])
    design.require(both[0] <= both[1], f"{names['lower']} must be at most {names['upper']}", lower)
    if not finite[0].any():
        raise ModelError("There are no events with a known time or interval: every row is left-censored.")
    return Outcome(both[0], both[1], np.full(design.size, -np.inf))


def read_entries(design: Design, rows: Rows, part: Part) -> Floats:
    """The start of each of these rows. It is -inf if the response has none, or the rows lack its columns."""
    text, labels = design.left.parts.get("start"), rows.labels[part]
    names = [name.text for name in names_in(text) if name.text in design.columns] if text else []
    if text is None or not all(name in rows.columns for name in names):
        return np.full(len(labels), -np.inf)
    columns = {name: rows.columns[name][part] for name in names}
    return as_numbers(evaluate(text, columns, len(labels), design.spec.scope, {}), text, labels, finite=False)


def without_rounding(times: Floats, spread: float | None = None) -> Floats:
    """Times that differ only by rounding error take the smallest one's value.

    That is under a billionth, both of their size and of the `spread` of the times, which by default is their range.
    A run of close times is left alone if it spans more than that, or has two whole numbers.
    """
    values, place = np.unique(times, return_inverse=True)
    size = np.abs(values)
    error = _ROUNDING * np.minimum(size, np.ptp(values) if spread is None else spread) + _LAST_DIGITS * size
    opens = np.append(True, np.diff(values) > error[1:])
    run, closes = np.cumsum(opens) - 1, np.append(opens[1:], True)
    tie = (values[closes] - values[opens] <= error[closes]) & (np.bincount(run, values == np.round(values)) < 2)
    return np.where(tie[run], values[opens][run], values)[place]


def _events(design: Design, notes: Notes) -> Bools:
    name, censored = design.left.parts["status"], design.left.censored
    values = design.response["status"]
    if censored is None and isinstance(values, np.ndarray) and ((values == 0) | (values == 1)).all():
        return np.asarray(values == 1)
    status = as_levels(values)
    design.require(status.codes >= 0, f"The status {name} must be defined")
    codes = list(status.categories)
    if censored is None and not set(codes) <= {0, 1}:
        raise ModelError(
            f"{name} has the values {listing(map(repr, codes))}, so it is not plain which mean censored. Name "
            f"them, as in Surv({design.left.parts['stop']}, {name}, censored={codes[0]!r})."
        )
    found = [k for value in censored or (0,) if (k := find_level(value, codes)) is not None]
    if censored and not found:
        if len(codes) > 1:
            raise ModelError(
                f"{name} never takes the censored value {listing(map(repr, censored))}. Its values are "
                f"{listing(map(repr, codes))}. Name one of those or, if no row is censored, give the status as 1."
            )
        notes.add(f"{name} never takes the censored value {listing(map(repr, censored))}, so every row is an event.")
    if censored and len(codes) - len(found) > 1:
        counted = [repr(code) for k, code in enumerate(codes) if k not in found]
        notes.add(f"Each of these values of {name} counts as an event: {listing(counted)}.")
    return ~np.isin(status.codes, found)


def censoring_table(design: Design, kinds: dict[str, Bools]) -> pd.DataFrame:
    """How many observations are of each kind, the first being events, in each stratum and in all."""
    counts = pd.DataFrame({"Total": design.freq} | {kind: design.freq * rows for kind, rows in kinds.items()})
    table = counts.sum().to_frame("Total").T
    if design.strata:
        table = pd.concat([counts.groupby(design.strata.codes).sum().set_axis(stratum_labels(design)), table])
    table = table.astype(int).rename_axis("Stratum" if design.strata else None)
    table["PctCensored"] = 100 * (1 - table["Events"] / table["Total"])
    table.attrs["title"] = "Summary of the Number of Event and Censored Values"
    return table


def stratum_labels(design: Design) -> list[str]:
    levels = design.strata.levels if design.strata else [""]
    return [",".join(map(str, level)) if isinstance(level, tuple) else str(level) for level in levels]
