"""What the partial likelihood's kernels share: the layout of their data and of their scratch."""

from typing import Any

import numpy as np

from bayesreg.runtime.arrays import Ints
from bayesreg.runtime.jit import inline
from bayesreg.runtime.vecmath import exp, log1p_unit

ROW_WEIGHT, ROW_EVENT = range(2)
"""`data.rows`: weight times frequency, and the same for the rows that fail and have Breslow's term."""
DEATHS, TIED_COUNT, TIED_WEIGHT = range(3)
"""`data.table`: by slot, the weight of those rows; and by tied time, how many fail and their mean weight."""
SUMS, LOG_SUMS, MASS = range(2, 5)
"""For each slot: the sum of its risks, the sum's log, and minus the likelihood's derivative by that log."""
SECOND_SPARE, SPARE = range(5, 7)
SCRATCH_ROWS = 7


def joined(*arrays: Any) -> Ints:
    """The arrays end to end, after a header that says where each starts."""
    cuts = len(arrays) + 1 + np.cumsum([0, *map(len, arrays)])
    return np.concatenate([cuts, *(np.asarray(array, np.int64) for array in arrays)])


@inline
def part(index: Ints, number: int) -> slice:
    """Where one of the arrays that were `joined` lies."""
    return slice(index[number], index[number + 1])


@inline
def log_add(a: Any, b: Any) -> Any:
    high = max(a, b)
    return high + log1p_unit(exp(min(a, b) - high)) if high > -np.inf else high
