"""Knowing the files that a frame was read from, so that no output replaces them.

A frame carries digests in `attrs["inputs"]`, and so names no folder of this machine.
"""

import contextlib
import hashlib
import os
import zipfile
from pathlib import Path

import pandas as pd

type Inputs = tuple[str, ...]

MANIFEST = "bayesreg.json"
"""The member by which a zip file is known to be a saved result."""


def stamp(file: Path) -> str:
    """The same through every link and under any new name, until the file changes."""
    status = file.stat()
    return _digest(f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns}")


def identify(*files: Path) -> Inputs:
    """Each file's stamp, and its place, by which it is still known after an edit."""
    return tuple(mark for file in files for mark in (stamp(file), _digest(os.path.normcase(file.resolve()))))


def inputs_of(frame: pd.DataFrame | None) -> Inputs:
    return () if frame is None else tuple(frame.attrs.get("inputs", ()))


def is_input(file: Path, inputs: Inputs) -> bool:
    return file.exists() and not set(inputs).isdisjoint(identify(file))


def is_saved_result(file: Path) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return MANIFEST in archive.namelist()
    return False


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
