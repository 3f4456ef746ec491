"""Writing files so that a failure never leaves half of one, or harms the one already there."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
lazy import pyarrow
lazy from pyarrow import csv

from ..errors import ModelError

DRAW_FORMATS = (".csv", ".parquet")


def check_writable(path: Any, suffixes: tuple[str, ...] = ()) -> Path:
    """Refuse a path that cannot be written, before the work that would go into it."""
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Expected a file's path, not {path!r}.")
    target = Path(path).expanduser()
    if suffixes and target.suffix.lower() not in suffixes:
        raise ModelError(f"Cannot write {target}: its name must end in {' or '.join(suffixes)}.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ModelError(f"Cannot write {target}: it is a folder, or read-only.")
    try:
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except OSError as error:
        raise ModelError(f"Cannot write {target}: {error.strerror}.") from error
    return target


@contextlib.contextmanager
def atomic(path: Any) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block succeeds."""
    target = check_writable(path).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayesreg-") as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise ModelError(f"Cannot write {target}: {error}") from error


def write_draws(draws: pd.DataFrame, path: Any) -> None:
    with atomic(check_writable(path, DRAW_FORMATS)) as draft:
        if draft.suffix.lower() == ".csv":
            csv.write_csv(pyarrow.Table.from_pandas(draws, preserve_index=False), draft)
        else:
            draws.to_parquet(draft, index=False)
