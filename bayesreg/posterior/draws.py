"""A frame of draws as arrays by chain."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pandas.api import types

from ..arrays import Floats
from ..errors import ModelError, listing

BOOKKEEPING = ("Iteration", "Chain", "LogLike", "LogPost")


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The draws with `Chain` and `Iteration` as columns, if they were the index, and text for column names."""
    if levels := [name for name in frame.index.names if name in ("Chain", "Iteration")]:
        index = frame.index.to_frame(index=False)[levels]
        frame = pd.concat(
            [index, frame.set_axis([_label(c) for c in frame.columns], axis=1).reset_index(drop=True)], axis=1
        )
    frame = frame.set_axis([_label(column) for column in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        raise ModelError(
            f"The draws have more than one column called {listing(frame.columns[frame.columns.duplicated()])}."
        )
    return frame


def _label(column: object) -> str:
    return ", ".join(map(str, column)) if isinstance(column, tuple) else str(column)


def chain_order(frame: pd.DataFrame) -> np.ndarray:
    """Row positions, with a row for each chain, in order of iteration."""
    if not len(frame):
        raise ModelError("There are no draws.")
    chain = (
        pd.factorize(frame["Chain"], sort=True, use_na_sentinel=False)[0]
        if "Chain" in frame
        else np.zeros(len(frame), int)
    )
    sizes = np.bincount(chain)
    if sizes.min() != sizes.max():
        raise ModelError(f"The chains must be equally long, but have {listing(sizes)} draws.")
    iteration = frame["Iteration"].to_numpy() if "Iteration" in frame else np.arange(len(frame))
    shaped = iteration.reshape(len(sizes), -1)
    if (np.diff(chain) >= 0).all() and (shaped[:, 1:] > shaped[:, :-1]).all():
        return np.arange(len(frame)).reshape(len(sizes), -1)
    order = np.lexsort((iteration, chain)).reshape(len(sizes), -1)
    if (iteration[order][:, 1:] == iteration[order][:, :-1]).any():
        raise ModelError("An Iteration appears twice in one chain. If these are several chains, add a Chain column.")
    return order


def by_chain(frame: pd.DataFrame) -> dict[str, Floats]:
    """Each parameter's draws, with a row per chain."""
    order = chain_order(frame)
    chains = {}
    for name, column in frame.items():
        if name not in BOOKKEEPING:
            if not types.is_numeric_dtype(column):
                raise ModelError(f"The column {name} of the draws is not numeric. Drop it, or convert it.")
            chains[str(name)] = column.to_numpy(np.float64, na_value=np.nan)[order]
    if not chains:
        raise ModelError("The draws have no parameter columns.")
    return chains
