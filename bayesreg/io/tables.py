"""Whatever the user passes as data, as a pandas frame."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ModelError, listing


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas or Polars frame, a mapping of arrays, or a file's path."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return read_table(Path(data))
    if isinstance(data, Mapping):
        return _from_arrays(data)
    if hasattr(data, "to_pandas"):
        return pd.DataFrame(data.to_pandas())
    raise ModelError(f"Data must be a data frame, a dict of arrays or a file's path, not a {type(data).__name__}.")


def read_table(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {error}") from error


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
        return pd.DataFrame(dict(arrays), index=index)
    except ValueError as error:
        raise ModelError(f"Each column must have one value per row: {error}") from error
