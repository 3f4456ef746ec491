"""Plain values, arrays, frames, priors and families in a zip of JSON and .npy files. Reading one runs no code.

In the JSON, null, Booleans, finite numbers, text and lists stand for themselves. Anything else is `{kind: content}`.
"""

import dataclasses
import datetime
import decimal
import json
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError
from bayesreg.families import Family
from bayesreg.io.inputs import MANIFEST
from bayesreg.io.output import FilePath, atomic
from bayesreg.priors import Prior

FORMAT = 2
_NUMERIC = "biufmM"
_BASES = {"prior": Prior, "family": Family}
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "timestamp": (datetime.datetime, lambda value: value.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda value: str(pd.Timedelta(value)), pd.Timedelta),
}


def write(path: FilePath, content: Mapping[str, object]) -> None:
    """Equal content gives equal bytes: the members have no dates."""
    encoder = _Encoder()
    manifest = {"format": FORMAT, "content": {name: encoder.encode(value) for name, value in content.items()}}
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


class Archive:
    """A file's content. Its arrays are read at once, and each entry is decoded on request."""

    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
            if compressed or sum(member.file_size for member in members) > path.stat().st_size:
                raise ModelError("it would unpack to more than its own size, which no saved result does")
            manifest = json.loads(archive.read(MANIFEST))
            self.format = manifest["format"]
            if self.format not in range(1, FORMAT + 1):
                raise ModelError(
                    f"it has format {self.format!r}, and this release reads up to {FORMAT}. Upgrade bayesreg"
                )
            self._content = manifest["content"]
            self._arrays = {m.filename: _read_array(archive, m) for m in members if m.filename != MANIFEST}

    def __getitem__(self, name: str) -> Any:
        return _Decoder(self._arrays).decode(self._content[name])


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        size = stream.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in _NUMERIC or size != member.file_size:
            raise ModelError(f"{member.filename} is not an array of numbers of the size that it declares")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _own_classes(base: type) -> Iterator[type]:
    subclasses: list[type] = base.__subclasses__()
    for kind in subclasses:
        if kind.__module__.startswith("bayesreg."):
            yield kind
            yield from _own_classes(kind)


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        kind, content = self._parts(value)
        return {kind: content if kind == "array" else self.encode(content)}

    def _parts(self, value: Any) -> tuple[str, Any]:
        match value:
            case np.ndarray() if value.dtype.kind in _NUMERIC:
                self.arrays.append(value)
                return "array", f"arrays/{len(self.arrays) - 1}.npy"
            case np.ndarray():
                return "objects", value.tolist()
            case tuple() | range():
                return "tuple", list(value)
            case Mapping():
                return "dict", [[key, item] for key, item in value.items()]
            case pd.DataFrame():
                return "frame", [
                    value.index,
                    value.columns,
                    [_values(column) for _, column in value.items()],
                    value.attrs,
                ]
            case pd.Series():
                return "series", [value.index, _values(value), value.name]
            case pd.RangeIndex() if (value.start, value.step) == (0, 1):
                return "rows", [len(value), value.name]
            case pd.MultiIndex():
                return "levels", [value.get_level_values(k) for k in range(value.nlevels)]
            case pd.Index():
                return "index", [_values(value), value.name]
            case pd.Categorical():
                return "categorical", [value.codes, value.categories, bool(value.ordered)]
            case pd.api.extensions.ExtensionArray():
                codes, distinct = value.factorize()
                return "coded", [
                    codes.astype(np.min_scalar_type(-len(distinct) - 1)),
                    list(distinct),
                    _name(value.dtype),
                ]
            case pd.Interval():
                return "interval", [value.left, value.right, value.closed]
            case pd.Period():
                return "period", [str(value), value.freqstr]
        if value is pd.NA:
            return "missing", None
        for kind, (python_type, to_text, _) in _AS_TEXT.items():
            if isinstance(value, python_type):
                return kind, to_text(value)
        for kind, base in _BASES.items():
            if type(value) in _own_classes(base):
                return kind, [
                    type(value).__name__,
                    {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init},
                ]
        raise ModelError(
            f"Cannot save the {type(value).__name__} {value!r:.60}: a saved result holds no code, only plain values."
        )


def _values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _name(dtype: pd.api.extensions.ExtensionDtype) -> str:
    """Arrow's compound types have no name that pandas reads back."""
    return "object" if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf" else str(dtype)


class _Decoder:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.unused = dict(arrays)
        """An array serves once, so a small file cannot describe a huge frame."""
        self.longest = max((array.size for array in arrays.values()), default=0)

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            self.longest = max(self.longest, len(value))
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, encoded),) = value.items()
        content = self.decode(encoded)
        match kind, content:
            case "array", name:
                return self.unused.pop(name)
            case "objects", items:
                return np.fromiter(items, object, len(items))
            case "tuple", items:
                return tuple(items)
            case "dict", pairs:
                return dict(pairs)
            case "frame", [index, names, columns, attrs]:
                if len(index) > self.longest or any(len(column) != len(index) for column in columns):
                    raise ModelError("a table's columns and index differ in length")
                frame = pd.DataFrame(
                    {j: _series(column) for j, column in enumerate(columns)}, pd.RangeIndex(len(index))
                )
                frame.index, frame.columns, frame.attrs = index, names, attrs
                return frame
            case "series", [index, values, name]:
                return _series(values).set_axis(index).rename(name)
            case "rows", [count, name]:
                return pd.RangeIndex(count, name=name)
            case "levels", levels if all(len(level) <= self.longest for level in levels):
                return pd.MultiIndex.from_arrays(levels)
            case "index", [values, name]:
                return pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
            case "categorical", [codes, categories, ordered]:
                return pd.Categorical.from_codes(codes, categories, ordered)
            case "coded", [codes, distinct, dtype]:
                return pd.array(distinct, dtype=dtype).take(codes, allow_fill=True)
            case "interval", [left, right, closed]:
                return pd.Interval(left, right, closed)
            case "period", [text, frequency]:
                return pd.Period(text, frequency)
            case "missing", None:
                return pd.NA
            case _, str(text) if kind in _AS_TEXT:
                return _AS_TEXT[kind][2](text)
            case _, [name, settings] if kind in _BASES:
                for candidate in _own_classes(_BASES[kind]):
                    if candidate.__name__ == name:
                        return candidate(**settings)
                raise ModelError(f"this release has no {kind} called {name!r}")
        raise ModelError(f"it has an entry of the unknown kind {kind!r}")


def _series(values: Any) -> pd.Series:
    return pd.Series(values, dtype=values.dtype, copy=False)
