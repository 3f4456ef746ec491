"""The data sets of SAS, Stata and SPSS: their dates, durations, value labels and missing codes."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import pyreadstat

from bayesreg.errors import ModelError
from bayesreg.io.cells import advice
from bayesreg.runtime.arrays import Floats

_DAY = 86_400
_RECORD = 80
"""A transport file is made of records of this many bytes."""


class _Clock(NamedTuple):
    """The formats under which a number counts units of time: since `origin`, or as a duration if there is none."""

    formats: str
    unit: str
    origin: str | None = "1960-01-01"


_SECONDS = {"milliseconds": 1e-3, "seconds": 1, "days": _DAY, "weeks": 365.25 / 52 * _DAY}
_MONTHS = {"months": 1, "quarters": 3, "half-years": 6}
_WIDTH = r"\d*\.?\d*"
_SAS = (
    _Clock(
        "(DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY"
        "|YYMON|QTRR?|YYQZ|WEEKDAY|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]|YEAR|NENGO|MINGUO|H(EB)?DATE|(B|E|IS)8601DA"
        f"|NLDATE[A-Z]*|[A-Z]{{3}}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)){_WIDTH}",
        "days",
    ),
    _Clock(
        "(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
        f"|[A-Z]{{3}}DFDT){_WIDTH}",
        "seconds",
    ),
    _Clock(f"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ)|NLTIM(E|AP)){_WIDTH}", "seconds", None),
)
_STATA = (
    _Clock("%-?T?D.*", "days"),
    _Clock("%-?TC.*", "milliseconds"),
    _Clock("%-?TW.*", "weeks"),
    _Clock("%-?TM.*", "months"),
    _Clock("%-?TQ.*", "quarters"),
    _Clock("%-?TH.*", "half-years"),
)
_SPSS = (
    _Clock(f"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS){_WIDTH}", "seconds", "1582-10-14"),
    _Clock(f"[DM]?TIME{_WIDTH}", "seconds", None),
)
_CALENDAR = np.array(["0001-01-01", "10000-01-01"], "datetime64[s]")
"""The dates that Python can show."""

type _Doubt = tuple[float, str]


def read_data_set(file: Path, encoding: str | None, missing: Collection[str] | None) -> pd.DataFrame:
    """Declared missing values become NaN. `missing` has further codes, or their labels."""
    suffix = file.suffix.lower()
    readers: dict[str, tuple[Callable[..., Any], tuple[_Clock, ...]]] = {
        ".sas7bdat": (pyreadstat.read_sas7bdat, _SAS),
        ".xpt": (pyreadstat.read_xport, _SAS),
        ".dta": (pyreadstat.read_dta, _STATA),
        ".sav": (pyreadstat.read_sav, _SPSS),
        ".zsav": (pyreadstat.read_sav, _SPSS),
    }
    read, clocks = readers[suffix]
    if suffix == ".xpt":
        _check_transport(file, encoding)
    frame, about = read(file, encoding=encoding, disable_datetime_conversion=True)
    columns, ambiguous = {}, {}
    for name, column in frame.items():
        if about.readstat_variable_types[name] == "string":
            columns[name] = column.mask(column.isin([text for text in missing or () if text]))
            continue
        labels = about.variable_value_labels.get(name, {})
        column = _without_codes(pd.to_numeric(column), labels, missing or ())
        shown_as = (about.original_variable_types[name] or "").upper()
        if clock := next((clock for clock in clocks if re.fullmatch(clock.formats, shown_as)), None):
            columns[name], doubt = _times(column, clock)
        else:
            columns[name], doubt = _labelled(column, labels, settled=missing is not None)
        if doubt:
            ambiguous[name] = doubt
    table = pd.DataFrame(columns, copy=False)
    table.attrs["labels"] = {name: label for name, label in about.column_names_to_labels.items() if label}
    if ambiguous:
        table.attrs["ambiguous"] = ambiguous
    return table


def _check_transport(file: Path, encoding: str | None) -> None:
    """Rows follow each other with no count or end mark, and blanks fill the last record. Version 8 adds a count."""
    content = file.read_bytes()
    if len(content) % _RECORD:
        raise ModelError("it is cut short or damaged, for a transport file is made of whole 80-byte records.")
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise ModelError("it holds several data sets. Export each to a file of its own.")
    header = re.search(rb"HEADER RECORD\*{7}OBS(?:V8|  )   HEADER RECORD!{7}(.{15})", content)
    if header is None:
        raise ModelError("it is cut short before its rows, or is not a transport file.")
    _, about = pyreadstat.read_xport(file, encoding=encoding, metadataonly=True)
    rows, rest = divmod(len(content) - header.start() - _RECORD, sum(about.variable_storage_width.values()))
    declared = int(header[1]) if header[1].strip().isdigit() else 0
    if rows < declared or rest >= _RECORD or content[len(content) - rest :].strip(b" "):
        raise ModelError(f"it is cut short after row {rows:,}. Copy or export it again.")


def _without_codes(column: pd.Series, labels: Mapping[float, str], missing: Collection[str]) -> pd.Series:
    codes = [code for code, label in labels.items() if label in missing]
    codes += [float(text) for text in missing if re.fullmatch(r"-?\d+(\.\d*)?", text)]
    return column.mask(column.isin(codes)) if codes else column


def _times(column: pd.Series, clock: _Clock) -> tuple[pd.Series, _Doubt | None]:
    """Dates or durations. A column with an impossible one stays numbers, and is refused if a model uses it."""
    counts = column.to_numpy(float)
    length = _SECONDS.get(clock.unit) or _MONTHS[clock.unit] * 365.25 / 12 * _DAY
    earliest, latest = (_CALENDAR - np.datetime64(clock.origin or "1960-01-01")).astype(float) / length
    if (wild := (counts < earliest) | (counts >= latest)).any():
        value = float(counts[wild.argmax()])
        unit = f"{clock.unit} since {clock.origin}" if clock.origin else clock.unit
        return column, (
            value,
            f"{column.name} has {value:g} in row {wild.argmax() + 1} of its file, which is no possible date or time, "
            f"so the column was left as {unit}. Correct that value, or set it to missing.",
        )
    if clock.unit in _MONTHS:
        times = _after("1960-01", counts * _MONTHS[clock.unit], "M")
    elif clock.unit == "weeks":  # Each of Stata's years has 52, of which the last is longer.
        times = _after("1960", counts // 52, "Y") + _span(counts % 52 * 7, "D")
    else:
        times = _span(counts * length * 1e6, "us")
        if clock.origin is None:
            return pd.Series(times), None
        times = np.datetime64(clock.origin) + times
    return pd.Series(times.astype("datetime64[us]")), None


def _span(counts: Floats, unit: str) -> np.ndarray:
    return np.round(counts).astype(f"timedelta64[{unit}]")


def _after(origin: str, counts: Floats, unit: str) -> np.ndarray:
    return np.asarray(np.datetime64(origin) + _span(counts, unit))


def _labelled(column: pd.Series, labels: Mapping[float, str], settled: bool) -> tuple[pd.Series, _Doubt | None]:
    """A factor in the order of its codes, if every value has a label. An indicator stays 0 and 1."""
    codes = sorted(column.dropna().unique().tolist()) if labels else []
    if set(codes) <= {0, 1}:
        return column, None
    plain = [code for code in codes if code not in labels]
    if not plain:
        uses = Counter(labels[code] for code in codes)
        levels = [labels[code] if uses[labels[code]] == 1 else f"{labels[code]} ({code:g})" for code in codes]
        return pd.Series(pd.Categorical(column, codes).rename_categories(levels)), None
    rating_scale = codes[0] >= 0 and (np.diff(codes) == 1).all()  # Often only its ends have labels.
    outside = [code for code in codes if not plain[0] <= code <= plain[-1]]
    if settled or rating_scale or not outside:
        return column, None
    code = max(outside, key=abs)
    return column, (
        code,
        f"{column.name} has {code:g}, labelled {labels[code]!r}, among plain numbers. If it means a missing value, "
        f"{advice('missing', labels[code])}; if it is a number like the rest, give ''.",
    )
