"""Reading a censored response: its times, its status codes, and the counts that the report prints."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats
from ...design import Design
from ...design.columns import as_levels, find_level
from ...design.expressions import plain_name
from ...errors import ModelError, Notes, listing

_ROUNDING = 1e-9
_CENSORING_NAMES = ("cnsr", "cens", "censor", "censored", "censoring")


class Bounds(NamedTuple):
    """Each row's time is between `lower` and `upper`, and was known beforehand to exceed `entry`."""

    lower: Floats
    upper: Floats
    entry: Floats


class Times(NamedTuple):
    """Each row is at risk on (start, stop]. `start` is -inf if the response has none."""

    start: Floats
    stop: Floats
    event: Bools

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.stop, np.where(self.event, self.stop, np.inf), self.start)


def read_times(design: Design, notes: Notes, model: str, signed: bool = False) -> Times:
    """The response `Surv(...)`. Only a `signed` one may be negative."""
    left = design.left
    if left.kind != "survival":
        other = " Interval() is for accelerated failure time families, such as 'weibull'." * (left.kind == "interval")
        raise ModelError(
            f"{model} needs a response such as Surv(time, event) or time*status(0), not {left.text}.{other}"
        )
    stop, event = design.numbers("stop"), _events(design, notes)
    if not signed:
        design.require(stop >= 0, f"The time {left.parts['stop']} must be zero or more", stop)
    if "start" not in left.parts:
        return Times(np.full(design.size, -np.inf), without_rounding(stop), event)
    start, stop = without_rounding(np.concatenate([design.numbers("start"), stop])).reshape(2, -1)
    rule = f"{left.parts['stop']} must be later than {left.parts['start']}"
    design.require(stop > start, rule, stop, "A row is at risk on (start, stop], so correct or drop those rows.")
    return Times(start, stop, event)


def read_intervals(design: Design, signed: bool) -> Bounds:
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
    for side, name in zip(finite, ("left", "right")):
        if not side.any():
            raise ModelError(f"There are no events with a known time or interval: every row is {name}-censored.")
    return Bounds(both[0], both[1], np.full(design.size, -np.inf))


def without_rounding(times: Floats) -> Floats:
    """Times that differ by under a billionth, both of their size and of their range, take the smallest one's value."""
    values, place = np.unique(times, return_inverse=True)
    size = np.abs(values[1:])
    apart = np.append(True, np.diff(values) > _ROUNDING * np.minimum(size, np.ptp(values)) + 1e-15 * size)
    return np.asarray(values[apart][np.cumsum(apart) - 1][place])


def _events(design: Design, notes: Notes) -> Bools:
    name, censored = design.left.parts["status"], design.left.censored
    status = as_levels(design.response["status"])
    design.require(status.codes >= 0, f"The status {name} must be defined")
    codes = list(status.categories)
    if censored is None:
        if not set(codes) <= {0, 1}:
            raise ModelError(
                f"{name} has the values {listing(map(repr, codes))}, so it is not plain which mean censored. Name "
                f"them, as in Surv({design.left.parts['stop']}, {name}, censored={codes[0]!r})."
            )
        if (plain_name(name) or "").lower() in _CENSORING_NAMES:
            notes.add(
                f"{name} is read as the event indicator: 1 is an event. A column of that name usually has 1 for "
                "censored. If so, add censored=1 to Surv(); if not, censored=0 silences this."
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
    event = ~np.isin(status.codes, found)
    if not event.any():
        raise ModelError(f"There are no events: by {name}, every row is censored. Check which values mean censored.")
    return event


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
