"""Threads for kernels that release the GIL. How work is split never depends on the number of threads."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
lazy from threadpoolctl import ThreadpoolController

from bayesreg.errors import ModelError

_REUSED_BYTES = 24 * 2**20
"""Twice this holds the temporary arrays of any block of predictions."""


class _ThisThread(threading.local):
    serial = False


_local = _ThisThread()
_lock = threading.Lock()
_blas_users, _blas_limit = 0, contextlib.ExitStack()


def thread_count() -> int:
    """The `BAYESREG_THREADS` environment variable, or else the cores that this process may use."""
    setting = os.environ.get("BAYESREG_THREADS")
    if not setting:
        return os.process_cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise ModelError(f"BAYESREG_THREADS must be a positive whole number, not {setting!r}.")
    return int(setting)


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so `process` gives it a pool of its own."""
    # glibc hands freed memory back to the system beyond twice the largest block that it has yet seen freed. Until then,
    # each block of work pays again for its pages, which can double its time. This one is never touched, so it is free.
    np.empty(_REUSED_BYTES, np.uint8)
    return ThreadPoolExecutor(threads, "bayesreg")


@contextlib.contextmanager
def serial() -> Iterator[None]:
    """Within this block `parallel_map` stays on the calling thread, because the other cores already have work."""
    before, _local.serial = _local.serial, True
    try:
        yield
    finally:
        _local.serial = before


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order, computed on all cores."""
    tasks = list(items)
    if len(tasks) < 2 or _local.serial or thread_count() == 1:
        return [function(task) for task in tasks]
    # Libraries silence warnings with `catch_warnings`. Threads that overlap in it would leave them silenced for good.
    with warnings.catch_warnings():
        return list(_pool(thread_count(), os.getpid()).map(serial()(lambda task: function(task)), tasks))


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found.)

    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread: its own would compete with ours, and make rounding depend on their number."""
    global _blas_users
    with _lock:
        if not _blas_users:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()
