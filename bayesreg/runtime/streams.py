"""Random streams. Each is derived from a seed and from what it belongs to, so no two things share their noise."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

_LONG = 100_000
"""In a longer column, hashing takes time enough to be worth narrow codes."""


def derived_seed(seed: int, *owner: object) -> int:
    """A seed that is the same for the same owner on any machine, and unrelated to that of any other owner.

    The parts of `owner` are text, numbers, arrays and categoricals, and lists or tuples of those.
    """
    digest = hashlib.sha256()
    for piece in _pieces((seed, *owner)):
        digest.update(piece)
    return int.from_bytes(digest.digest()[:8]) >> 11  # 53 bits survive a spreadsheet or JSON.


def stream(seed: int, *owner: object) -> np.random.Generator:
    return np.random.default_rng(derived_seed(seed, *owner))


def _pieces(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, list | tuple):
        yield b"["
        for item in value:
            yield from _pieces(item)
        yield b"]"
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield f"{value.dtype.str}{value.shape}".encode()
        yield np.ascontiguousarray(value).ravel().data
    elif isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray):
        codes, distinct = pd.factorize(value)
        kind = np.int8 if len(codes) > _LONG and len(distinct) < 2**7 else np.int64
        yield from _pieces([codes.astype(kind), "\0".join(map(str, distinct))])
    else:
        yield repr(value.item() if isinstance(value, np.generic) else value).encode() + b","
