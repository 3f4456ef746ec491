"""An Arrow table as a pandas frame, without the loss of digits that pandas' own conversion allows."""

import pandas as pd
lazy import pyarrow as pa

from bayesreg.runtime.arrays import EXACT_INTEGERS


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Integers with missing values become floats, unless some are too long for that."""
    frame: pd.DataFrame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns):
        if not (pa.types.is_integer(column.type) and column.null_count and list(frame.columns).count(name) == 1):
            continue
        if frame[name].dtype == float and frame[name].abs().max() >= EXACT_INTEGERS:
            frame[name] = pd.array(column.to_pylist(), "Int64" if pa.types.is_signed_integer(column.type) else "UInt64")
    return frame
