"""Running many independent fits: on threads, on any `concurrent.futures` executor, or on a Dask cluster."""

import contextlib
import functools
import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

lazy import cloudpickle

from bayesreg.errors import ModelError
from bayesreg.runtime.parallel import one_blas_thread, serial, thread_count
from bayesreg.runtime.progress import progress
lazy from bayesreg.runtime.pickling import dumps

_MOST_BATCHES = 1000
_WORTH_TUNING, _TRIAL_TASKS, _QUICK_SECONDS = 300, 60, 0.03


class Failure(NamedTuple):
    """What stands in for the outcome of a task that raised."""

    message: str

    @classmethod
    def of(cls, error: BaseException, prefix: str = "") -> Failure:
        return cls(prefix + (str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"))


type Workers = Any
"""A `concurrent.futures` executor, a Dask `Client`, or None for threads."""
type Finished[T, R] = Callable[[Sequence[T], list[R | Failure]], None]
"""Takes a batch of tasks and their outcomes."""


def run_all[T, R](
    function: Callable[[T], R], tasks: Sequence[T], executor: Workers, show_progress: bool
) -> list[R | Failure]:
    """The function's outcome for each task, in order, or a `Failure`. The user's executor is left running."""
    outcomes: dict[int, R | Failure] = {}

    def keep(batch: Sequence[tuple[int, T]], results: list[R | Failure]) -> None:
        outcomes.update(zip((place for place, _ in batch), results))

    run_batches(functools.partial(_of_second, function), list(enumerate(tasks)), executor, show_progress, keep)
    return [outcomes[place] for place in range(len(tasks))]


def _of_second[T, R](function: Callable[[T], R], pair: tuple[int, T]) -> R:
    return function(pair[1])


def run_batches[T, R](
    function: Callable[[T], R], tasks: Sequence[T], executor: Workers, show_progress: bool, finished: Finished[T, R]
) -> None:
    """Call `finished`, on this thread, as each batch of the tasks is done."""
    # As in `parallel_map`, threads must not leave the warning filters changed.
    with progress(len(tasks), show_progress, "Fitting") as tick, one_blas_thread(), warnings.catch_warnings():

        def report(batch: Sequence[T], outcomes: list[R | Failure]) -> None:
            finished(batch, outcomes)
            tick(len(batch))

        if executor is not None:
            _collect(function, tasks, executor, report)
            return
        done = 0

        def pace(count: int, threads: int) -> float:
            """Run the next tasks, and return the seconds for each."""
            nonlocal done
            pool, began = ThreadPoolExecutor(threads, "bayesreg-fit"), time.perf_counter()
            try:
                _collect(function, tasks[done : done + count], pool, report)
            finally:
                pool.shutdown(wait=False)
            done += count
            return (time.perf_counter() - began) / max(count, 1)

        pace(len(tasks), _best_threads(pace) if len(tasks) >= _WORTH_TUNING else thread_count())


def _best_threads(pace: Callable[[int, int], float]) -> int:
    """Quick fits are mostly Python, which threads take in turns, so that more of them can be slower. Try and see."""
    cores, threads = thread_count(), 1
    pace(1, 1)  # Imports and compilation.
    if pace(1, 1) > _QUICK_SECONDS:
        return cores
    best = pace(_TRIAL_TASKS, 1)
    while threads < cores and (seconds := pace(_TRIAL_TASKS * threads, min(2 * threads, cores))) < best:
        best, threads = seconds, min(2 * threads, cores)
    return threads


def _collect[T, R](function: Callable[[T], R], tasks: Sequence[T], executor: Workers, finished: Finished[T, R]) -> None:
    size = max(math.ceil(len(tasks) / _MOST_BATCHES), 1)
    pending: dict[Future[Any], Sequence[T]] = {}
    with _dispatch(function, executor) as (submit, receive):

        def deliver(future: Future[Any]) -> None:
            batch = pending.pop(future)
            try:
                outcomes = receive(future.result())
            except Exception as error:
                outcomes = [Failure.of(error, "The worker failed. ")] * len(batch)
            finished(batch, outcomes)

        try:
            for start in range(0, len(tasks), size):
                batch = tasks[start : start + size]
                pending[submit(batch)] = batch
            for future in as_completed(list(pending)):
                deliver(future)
        except KeyboardInterrupt:
            for future in [f for f in pending if f.done() and not f.cancelled() and f.exception() is None]:
                deliver(future)
            raise
        finally:
            for future in pending:
                future.cancel()


@contextlib.contextmanager
def _dispatch[T, R](
    function: Callable[[T], R], executor: Workers
) -> Iterator[tuple[Callable[..., Future[Any]], Callable[..., list[R | Failure]]]]:
    """How to send a batch of tasks, and how to read what comes back."""
    if isinstance(executor, ThreadPoolExecutor):
        stop = threading.Event()
        try:
            yield lambda batch: executor.submit(_run, function, batch, stop), list
        finally:
            stop.set()
        return
    dask = hasattr(executor, "get_executor")
    if not dask and not isinstance(executor, Executor):
        raise ModelError(f"executor= takes a concurrent.futures executor or a Dask Client, not {executor!r}.")
    packed = _packed(function)
    if dask:  # The function travels once, as a task, so that the scheduler can make it again if its worker dies.
        packed, executor = executor.submit(bytes, packed, pure=False), executor.get_executor(pure=False)

    def submit(batch: Sequence[T]) -> Future[bytes]:
        try:
            return executor.submit(_run_packed, packed, _packed(batch))
        except BrokenExecutor as error:  # What was finished before it broke is still wanted.
            future: Future[bytes] = Future()
            future.set_exception(error)
            return future

    yield submit, cloudpickle.loads


def _packed(value: object) -> bytes:
    """Unlike pickle, cloudpickle takes lambdas and a notebook's functions."""
    try:
        return dumps(value)
    except Exception as error:
        raise ModelError(
            f"Cannot send this to another process ({error}). Leave out executor= to use threads."
        ) from error


def _run[T, R](function: Callable[[T], R], batch: Sequence[T], stop: threading.Event) -> list[R | Failure]:
    outcomes: list[R | Failure] = []
    with serial(), one_blas_thread():
        for task in batch:
            if stop.is_set():
                break
            try:
                outcomes.append(function(task))
            except Exception as error:
                outcomes.append(Failure.of(error))
    return outcomes


def _run_packed(function: bytes, batch: bytes) -> bytes:
    return _packed(_run(cloudpickle.loads(function), cloudpickle.loads(batch), threading.Event()))
