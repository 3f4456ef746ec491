"""`ranks`: league tables that show how uncertain each place is."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ModelError, listing
from bayesreg.posterior import ranks as ranking
from bayesreg.posterior.draws import BOOKKEEPING
from bayesreg.posterior.estimates import ESTIMATE_COLUMNS
from bayesreg.results.summary import frame_of_draws
from bayesreg.runtime import limits
from bayesreg.runtime.arguments import fraction


def ranks(values: Any, *, alpha: float = 0.05, draws: bool = False) -> pd.DataFrame:
    """Rank the columns within each draw, 1 for the smallest, and summarise each column's ranks.

    The estimate table also has `ProbFirst` and `ProbLast`, the probabilities of being the smallest and the largest.

    Parameters
    ----------
    values
        A frame of draws or its file, such as `result.effects("hospital", draws=True)`.
    alpha
        Intervals hold at least 1 - alpha of the posterior.
    draws
        Give the ranks themselves, a row per draw.
    """
    alpha = fraction(alpha, "alpha")
    frame = values if isinstance(values, pd.DataFrame) else frame_of_draws(values)
    if set(ESTIMATE_COLUMNS) <= set(frame.columns):
        raise ModelError("This is a table of estimates, and ranks need the draws. Ask for them with draws=True.")
    if keys := [name for name in ("Chain", "Iteration") if name in list(frame.columns)]:
        frame = frame.set_index(keys)
    frame = frame.loc[:, [name not in BOOKKEEPING for name in frame.columns]]
    if frame.shape[1] < 2 or not len(frame):
        raise ModelError(f"Ranks need draws of two columns or more, not {len(frame):,} of {frame.shape[1]}.")
    if text := [name for name, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise ModelError(f"The column {listing(text)} of the draws is not numeric. Drop it, or convert it.")
    limits.require_memory(frame.size, f"The ranks of {frame.size:,} values", "Rank fewer draws.")
    numbers = frame.to_numpy(np.float64, na_value=np.nan).T
    if (gaps := np.isnan(numbers).any(axis=1)).any():
        raise ModelError(f"Some draws of {listing(frame.columns[gaps])} are missing, and cannot be ranked.")
    ranked = ranking.within_draws(numbers)
    return pd.DataFrame(ranked.T, frame.index, frame.columns) if draws else ranking.table(ranked, frame.columns, alpha)
