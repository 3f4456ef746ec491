"""A frame of draws as arrays by chain."""

import numpy as np
import pandas as pd
from pandas.api import types

from bayesreg.errors import ModelError, listing
from bayesreg.runtime.arrays import Floats, Ints

BOOKKEEPING = ("Iteration", "Chain", "LogLike", "LogPost")


_SPELLINGS = {name.lower(): name for name in BOOKKEEPING} | {
    ".chain": "Chain",
    ".iteration": "Iteration",
    "draw": "Iteration",
    "log like": "LogLike",
    "log post": "LogPost",
}
"""In lower case, with SAS's labels, ArviZ's names and those of R's posterior package."""


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The draws with `Chain` and `Iteration` as columns, if they were the index, and text for column names."""
    frame = frame.set_axis([_label(column) for column in frame.columns], axis=1)
    if levels := [name for name in frame.index.names if str(name).lower() in _SPELLINGS and name not in frame]:
        frame = pd.concat([frame.index.to_frame(index=False)[levels], frame.reset_index(drop=True)], axis=1)
    if frame.columns.has_duplicates:
        raise ModelError(
            f"The draws have more than one column called {listing(frame.columns[frame.columns.duplicated()])}."
        )
    for name in frame.columns:
        ours = _SPELLINGS.get(name.lower())
        if ours and ours not in frame and (name != "draw" or types.is_integer_dtype(frame[name])):
            frame = frame.rename(columns={name: ours})
    return frame.drop(columns=".draw", errors="ignore")


def _label(column: object) -> str:
    return ", ".join(map(str, column)) if isinstance(column, tuple) else str(column)


def chain_order(frame: pd.DataFrame, ragged: bool = False) -> Ints:
    """Row positions, with a row for each chain, in order of iteration. With `ragged`, unequal chains go end to end."""
    if not len(frame):
        raise ModelError("There are no draws.")
    chain = frame["Chain"].to_numpy() if "Chain" in frame else np.zeros(len(frame), int)
    one = chain.dtype.kind == "i" and chain.min() == chain.max()
    chain = chain - chain[0] if one else pd.factorize(frame["Chain"], sort=True, use_na_sentinel=False)[0]
    sizes = np.bincount(chain)
    equal = sizes.min() == sizes.max()
    if not equal and not ragged:
        raise ModelError(f"The chains must be equally long, but have {listing(sizes)} draws.")
    order = np.arange(len(frame))
    iteration = frame["Iteration"].to_numpy() if "Iteration" in frame else order
    if iteration.dtype.kind not in "iuf" or np.isnan(iteration).any():
        raise ModelError("Iteration must be a number in every row of the draws.")
    step = np.diff(chain)
    if not ((step > 0) | ((step == 0) & (iteration[1:] > iteration[:-1]))).all():
        order = np.lexsort((iteration, chain))
        if ((np.diff(chain[order]) == 0) & (np.diff(iteration[order]) == 0)).any():
            raise ModelError(
                "An Iteration appears twice in one chain. If these are several chains, add a Chain column."
            )
    return order.reshape(len(sizes) if equal else 1, -1)


def numbers(column: pd.Series) -> Floats:
    if column.dtype == np.float64:
        return np.asarray(column.to_numpy())
    if not types.is_numeric_dtype(column) or types.is_complex_dtype(column):
        raise ModelError(f"The column {column.name} of the draws is not numeric. Drop it, or convert it.")
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def by_chain(frame: pd.DataFrame, order: Ints | None = None) -> dict[str, Floats]:
    """Each parameter's draws, with a row per chain. `order` is `chain_order`, if it is known."""
    order = chain_order(frame) if order is None else order
    chains = {}
    for name in frame.columns.tolist():
        if name not in BOOKKEEPING:
            chains[str(name)] = numbers(frame[name])[order]
    if not chains:
        raise ModelError("The draws have no parameter columns.")
    return chains
