"""Compiled kernels on disk. A file that is stale, damaged or cannot be written only costs a compilation."""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
import scipy
from numba.core import caching, serialize

_VERSIONS = repr([sys.version, *(library.__version__ for library in (numba, llvmlite, np, scipy))]).encode()


class KernelCache(caching.NullCache):
    """One file for a kernel on one kind of processor, in the folder that Numba would use.

    It starts with a checksum of its machine code together with `source`, a digest of all that the code was made from.
    """

    def __init__(self, function: FunctionType, source: bytes) -> None:
        self.function, self.source = function, source

    def _path(self, codegen: Any) -> Path:
        folder = caching.CompileResultCacheImpl(self.function).locator.get_cache_path()
        processor = hashlib.sha256(repr(codegen.magic_tuple()).encode()).hexdigest()[:8]
        return Path(folder, f"{self.function.__module__}.{self.function.__qualname__}.{processor}.kernel")

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self.source + _VERSIONS + code).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            content = self._path(context.codegen()).read_bytes()
        except OSError, RuntimeError:  # Numba raises the latter if there is no folder that it can write.
            return None
        checksum, code = content[:32], content[32:]
        if checksum != self._checksum(code):
            return None
        return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        code = serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError, RuntimeError):
            path = self._path(compiled.codegen)
            draft = path.with_name(uuid.uuid4().hex)
            try:
                draft.write_bytes(self._checksum(code) + code)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
