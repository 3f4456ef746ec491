"""Whatever the user passes as data, as a pandas frame."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from bayesreg.errors import ModelError, listing, unknown
from bayesreg.io.arrow import from_arrow
from bayesreg.runtime.arrays import EXACT_INTEGERS
lazy from bayesreg.io.reading import read_data


@runtime_checkable
class PandasConvertible(Protocol):
    """A table of another library."""

    def to_pandas(self) -> pd.DataFrame: ...


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas or Polars frame, a mapping of arrays, or a file's path."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return read_data(data)
    if isinstance(data, Mapping):
        return _from_arrays(data)
    if type(data).__module__.startswith("polars."):
        return _from_polars(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(pa.table(data))
    if isinstance(data, PandasConvertible):
        return pd.DataFrame(data.to_pandas())
    raise ModelError(f"Data must be a data frame, a dict of arrays or a file's path, not a {type(data).__name__}.")


def select(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """These columns, each of which must be in the frame exactly once."""
    wanted, columns = list(dict.fromkeys(names)), frame.columns.tolist()
    for name in wanted:
        if name not in columns:
            raise unknown("column", name, columns)
    if twice := [name for name in wanted if columns.count(name) > 1]:
        raise ModelError(f"The data have more than one column called {listing(twice)}. Rename or drop the copies.")
    return unambiguous(frame.take([columns.index(name) for name in wanted], axis=1))


def unambiguous(frame: pd.DataFrame) -> pd.DataFrame:
    """Refuse columns that a file left open to two readings, unless they have been converted since."""
    for name, (value, message) in frame.attrs.get("ambiguous", {}).items():
        if name in frame.columns and frame[name].isin([value]).to_numpy().any():
            raise ModelError(message)
    return frame


def _from_polars(data: pl.DataFrame | pl.LazyFrame) -> pd.DataFrame:
    """Polars' Categorical has no order of its own, so its levels are sorted. An Enum keeps its order."""
    table = pl.DataFrame(data.collect() if isinstance(data, pl.LazyFrame) else data)
    unordered = [name for name, dtype in table.schema.items() if dtype == pl.Categorical]
    frame = table.cast(dict.fromkeys(unordered, pl.String)).to_pandas().astype(dict.fromkeys(unordered, "category"))
    for name, dtype in table.schema.items():
        if dtype.is_integer() and table[name].has_nulls() and frame[name].abs().max() >= EXACT_INTEGERS:
            frame[name] = _exact(table[name].to_list())
    return frame


def _exact[T](values: T) -> T | np.ndarray:
    """pandas would make floats of a list of long integers that has a missing value."""
    if isinstance(values, list | tuple) and any(isinstance(v, int) and abs(v) >= EXACT_INTEGERS for v in values):
        return np.array(values, object)
    return values


def _from_arrays(arrays: Mapping[str, Any]) -> pd.DataFrame:
    lengths = {name: len(values) for name, values in arrays.items() if np.ndim(values)}
    if len(set(lengths.values())) > 1:
        raise ModelError(f"The columns differ in length: {listing(f'{n} has {k}' for n, k in lengths.items())}.")
    series = {name: values for name, values in arrays.items() if isinstance(values, pd.Series)}
    index = next((values.index for values in series.values()), pd.RangeIndex(max(lengths.values(), default=1)))
    if not all(values.index.equals(index) for values in series.values()):
        raise ModelError(
            f"The Series {listing(series)} have different indexes, so it is unclear which values belong "
            "together. Put them in one DataFrame."
        )
    try:
        return pd.DataFrame({name: _exact(values) for name, values in arrays.items()}, index=index)
    except ValueError as error:
        raise ModelError(f"Each column must have one value per row: {error}") from error
