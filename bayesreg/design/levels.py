"""Finding the values of new rows among the fit's levels. Another spelling of a level is matched or refused."""

import contextlib
import datetime
import decimal
import numbers
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayesreg.design.columns import DATE, Level, as_text, folded
from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import EXACT_INTEGERS, Ints

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d.*)?")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?")
_DATES = (datetime.date, np.datetime64, pd.Period)
_DURATIONS = (datetime.timedelta, np.timedelta64)


def match_levels(name: str, given: Sequence[Level], known: Sequence[Level]) -> Ints:
    """The position in `known` of each of `given`, or -1 for a value that is plainly none of them.

    The same value in another type is matched: 3 and "003", or a date and its ISO text. One that only resembles a level,
    as "site f" does "Site F", may or may not be meant as it, and is refused.
    """
    for value in given:
        if isinstance(value, float) and abs(value) >= EXACT_INTEGERS and not isinstance(known[0], float):
            raise ModelError(f"{name} has {value!r}, a float too long to keep all its digits. Give it as an integer.")
    places = {level: j for j, level in enumerate(known)}
    found = np.array([places.get(value, -1) for value in given], np.int64)
    if (found >= 0).all():
        return found
    texts = {str(level): j for j, level in enumerate(known)}
    alike = defaultdict(list)
    for j, level in enumerate(known):
        alike[_likeness(level)].append(j)
    for i in np.flatnonzero(found < 0).tolist():
        value = given[i]
        if str(value) in texts:
            found[i] = texts[str(value)]
            continue
        _refuse_unclear_date(name, value, known[0])
        if resembled := alike.get(_likeness(value, isinstance(known[0], _DURATIONS))):
            if len(resembled) > 1 or not _is_conversion(value, known[resembled[0]]):
                raise ModelError(
                    f"{name} has {value!r}, which the fit did not see, but it saw {known[resembled[0]]!r}. Write it as "
                    "the fit has it or, if it is another level, give it a name that is plainly different."
                )
            found[i] = resembled[0]
    return found


def _refuse_unclear_date(name: str, value: Level, level: Level) -> None:
    """A number, or text such as 6/1/24, could be any of several dates. A word such as "new" is none."""
    if isinstance(level, _DATES) and not isinstance(value, _DATES):
        text = str(value).strip()
        if re.search(r"\d", text) and not _ISO_DATE.fullmatch(text):
            raise ModelError(f"{name} holds dates in the fit, so give {value!r} as a date, or as text like 2024-01-31.")
    if isinstance(level, _DURATIONS) and not isinstance(value, (str, *_DURATIONS)):
        raise ModelError(f"{name} holds durations in the fit, so give {value!r} as one, with pd.to_timedelta.")


def _likeness(value: Level, duration: bool = False) -> Hashable:
    """What all the spellings of a value have in common."""
    if isinstance(value, str | bytes):
        value = _read(as_text(value), duration)
    if isinstance(value, pd.Period):
        return value.start_time
    if isinstance(value, _DURATIONS):
        return pd.Timedelta(value)
    if isinstance(value, _DATES):
        return pd.Timestamp(value).tz_localize(None)
    if isinstance(value, numbers.Real | decimal.Decimal) and value != value // 1:
        return f"{float(value):.7g}"  # The digits that single precision keeps.
    return value


def _read(text: str, duration: bool) -> Level:
    """The number, Boolean, date or duration that the text spells, or else the text without its case and spaces."""
    word = folded(text)
    if _DECIMAL.fullmatch(word):
        number = decimal.Decimal(word)
        return int(number) if number == int(number) else float(number)
    with contextlib.suppress(ValueError):
        if duration:
            return pd.Timedelta(text)
        if DATE.fullmatch(text):
            return pd.Timestamp(text.strip())
    return {"true": True, "false": False}.get(word, word)


def _is_conversion(value: Level, level: Level) -> bool:
    """Whether two values that resemble each other are one value in two types."""
    if isinstance(value, bytes) or isinstance(level, bytes):
        return as_text(value) == as_text(level)
    if isinstance(value, _DATES) or isinstance(level, _DATES):
        zoned = [_zone(side) is not None for side in (value, level)]
        readable = all(isinstance(side, _DATES) or _ISO_DATE.fullmatch(side.strip()) for side in (value, level))
        return readable and not all(zoned)  # Equal instants were matched already.
    if isinstance(value, str) == isinstance(level, str):
        return False
    text, other = (value, level) if isinstance(value, str) else (level, value)
    return bool(_read(text, isinstance(other, _DURATIONS)) == other)


def _zone(value: Level) -> datetime.tzinfo | None:
    return pd.Timestamp(value).tzinfo if isinstance(value, str | datetime.datetime) else None
