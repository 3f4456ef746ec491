"""Writing files so that a failure never leaves half of one, or harms the one already there."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
lazy import pyarrow
lazy from pyarrow import csv

from bayesreg.errors import ModelError, Notes
from bayesreg.io.inputs import Inputs, is_input, is_saved_result, stamp
from bayesreg.io.quoting import quoted

type FilePath = str | os.PathLike[str]

DRAW_FORMATS = (".csv", ".parquet")


def check_writable(path: FilePath, suffixes: tuple[str, ...] = (), inputs: Inputs = ()) -> Path:
    """Refuse a path that cannot be written, or is one of the `inputs`, before the work that would go into it."""
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Expected a file's path, not {path!r}.")
    target = Path(path).expanduser()
    if suffixes and target.suffix.lower() not in suffixes:
        raise ModelError(f"Cannot write {target}: its name must end in {' or '.join(suffixes)}.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ModelError(f"Cannot write {target}: it is a folder, or read-only.")
    if is_input(target, inputs):
        raise ModelError(f"Cannot write {target}: it is the input that this analysis read. Choose another name.")
    if suffixes and target.exists() and is_saved_result(target):
        raise ModelError(f"Cannot write {target}: it is a saved result, which only save replaces. Choose another name.")
    try:
        _new_draft(target.resolve()).unlink()
    except (OSError, ValueError) as error:
        raise _unwritable(target, error) from error
    return target


def _new_draft(target: Path) -> Path:
    """An empty file beside the target. Unlike those of `tempfile`, it has the permissions of any new file there."""
    draft = target.with_name(f".bayesreg-{secrets.token_hex(8)}{target.suffix}")
    draft.touch(exist_ok=False)
    return draft


def _unwritable(target: Path, error: Exception) -> ModelError:
    cause = error.strerror if isinstance(error, OSError) and error.strerror else error
    return ModelError(f"Cannot write {target}: {cause}.")


@contextlib.contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block succeeds."""
    target = check_writable(path).resolve()
    try:
        draft = _new_draft(target)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(target, error) from error


def write_draws(draws: pd.DataFrame, path: FilePath) -> None:
    target = check_writable(path, DRAW_FORMATS)
    draws = draws.copy(deep=False)
    draws.attrs = {}
    with atomic(target) as draft:
        try:
            if target.suffix.lower() == ".csv":
                csv.write_csv(pyarrow.Table.from_pandas(quoted(draws), preserve_index=False), draft)
            else:
                draws.to_parquet(draft, index=False)
        except pyarrow.ArrowException as error:
            raise _unwritable(target, error) from error


class DrawsFile:
    """The file of the `outpost` option, which a fit shares with its extensions. Trouble with it never costs the fit."""

    def __init__(self, path: FilePath, inputs: Inputs) -> None:
        self.path = check_writable(path, DRAW_FORMATS, inputs).absolute()
        self.failures: set[str] = set()
        """The notes that it has added."""
        self._written: str | None = None

    def write(self, draws: pd.DataFrame, notes: Notes) -> None:
        try:
            if self._written and self.path.exists() and stamp(self.path) != self._written:
                raise ModelError(f"Cannot write {self.path}: something else has changed it since this fit wrote it.")
            write_draws(draws, self.path)
            self._written = stamp(self.path)
        except ModelError as error:
            cause = str(error).replace(str(self.path.resolve()), self.path.name).replace(str(self.path), self.path.name)
            note = f"{cause} These draws are in no file, but the result has them as .outpost."  # Notes get saved.
            self.failures.add(note)
            notes.add(note)
