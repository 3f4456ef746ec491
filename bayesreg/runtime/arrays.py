"""Array types, and finding the rows that repeat."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
type Part = slice | Ints
"""Some rows: a run of them, or their positions."""

EXACT_INTEGERS = 2**53
"""From here up, neighbouring integers share one double."""


def distinct_rows(columns: Iterable[Any], size: int) -> tuple[Ints, Ints]:
    """The first row of each distinct combination of values, and every row's combination, in order of appearance."""
    key, count = np.zeros(size, np.int64), 1
    for column in columns:
        codes, values = (
            (column.codes, column.categories) if isinstance(column, pd.Categorical) else pd.factorize(column)
        )
        if len(values) >= size and not isinstance(column, pd.Categorical):
            return np.arange(size), np.arange(size)
        if count * len(values) >= 2**62:
            key, seen = pd.factorize(key)
            count = len(seen)
            if count == size:
                return np.arange(size), np.arange(size)
        key *= len(values)
        key += codes
        count *= len(values)
    key, seen = pd.factorize(key)
    first = np.empty(len(seen), np.int64)
    first[key[::-1]] = np.arange(size - 1, -1, -1)
    return first, key.astype(np.int64, copy=False)


def level_means(matrix: Floats, levels: Ints) -> Floats:
    """For each row, the mean of the rows that have its level."""
    return np.asarray(pd.DataFrame(matrix).groupby(levels).transform("mean"))
