"""Running many independent fits: on threads, on any `concurrent.futures` executor, or on a Dask cluster."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .errors import ModelError
from .options import Options
from .parallel import one_blas_thread, serial, thread_count
from .progress import progress

_MOST_BATCHES = 1000


class Failure(NamedTuple):
    """What stands in for the outcome of a task that raised."""

    message: str

    @classmethod
    def of(cls, error: BaseException, prefix: str = "") -> Failure:
        return cls(prefix + (str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"))


def stream(seed: int, *place: int) -> np.random.SeedSequence:
    """The random stream of one task. It depends on nothing but the seed and the task's own numbers."""
    return np.random.SeedSequence(seed, spawn_key=place)


def own_seed(seed: int, *place: int) -> int:
    """A task's stream, as a seed that `fit` takes."""
    return int(stream(seed, *place).generate_state(1, np.uint64)[0] >> 11)


def reseeded(options: Options, seed: int) -> Options:
    """The options of one fit among many: it has its own seed, writes no file and shows no bar."""
    given = {key: value for key, value in options.given.items() if key != "outpost"}
    return replace(options, seed=seed, outpost=None, progress=False, given=given | {"seed": seed, "progress": False})


def run_all(function: Callable[[Any], Any], tasks: Sequence[Any], executor: Any, show_progress: bool) -> list[Any]:
    """The function's outcome for each task, in order, or a `Failure`. The user's executor is left running."""
    size = math.ceil(len(tasks) / _MOST_BATCHES)
    outcomes: list[Any] = [None] * len(tasks)
    pending: dict[Future[Any], slice] = {}
    with _dispatch(function, executor) as (submit, receive), progress(len(tasks), show_progress, "Fitting") as tick:
        try:
            for batch in (slice(start, start + size) for start in range(0, len(tasks), size)):
                pending[submit(tasks[batch])] = batch
            for future in as_completed(list(pending)):
                batch = pending.pop(future)
                try:
                    outcomes[batch] = receive(future.result())
                except Exception as error:
                    outcomes[batch] = [Failure.of(error, "The worker failed. ")] * len(tasks[batch])
                tick(len(tasks[batch]))
        finally:
            for future in pending:
                future.cancel()
    return outcomes


@contextlib.contextmanager
def _dispatch(
    function: Callable[[Any], Any], executor: Any
) -> Iterator[tuple[Callable[..., Future[Any]], Callable[..., Any]]]:
    """How to send a batch of tasks, and how to read what comes back."""
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        pool, stop = executor or ThreadPoolExecutor(thread_count(), "bayesreg-fit"), threading.Event()
        try:
            with one_blas_thread():
                yield lambda batch: pool.submit(_run, function, batch, stop), list
        finally:
            stop.set()
            if executor is None:
                pool.shutdown(wait=False)
        return
    import cloudpickle

    dask = hasattr(executor, "get_executor")
    if not dask and not isinstance(executor, Executor):
        raise ModelError(f"executor= takes a concurrent.futures executor or a Dask Client, not {executor!r}.")
    packed = _packed(function)
    if dask:  # The function travels once, as a task, so that the scheduler can make it again if its worker dies.
        packed, executor = executor.submit(bytes, packed, pure=False), executor.get_executor(pure=False)

    def submit(batch: Sequence[Any]) -> Future[Any]:
        try:
            return executor.submit(_run_packed, packed, _packed(batch))
        except BrokenExecutor as error:  # What was finished before it broke is still wanted.
            future: Future[Any] = Future()
            future.set_exception(error)
            return future

    yield submit, cloudpickle.loads


def _packed(value: Any) -> Any:
    """Unlike pickle, cloudpickle takes lambdas and a notebook's functions."""
    import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise ModelError(
            f"Cannot send this to another process ({error}). Leave out executor= to use threads."
        ) from error


def _run(function: Callable[[Any], Any], batch: Sequence[Any], stop: threading.Event) -> list[Any]:
    outcomes = []
    with serial(), one_blas_thread():
        for task in batch:
            if stop.is_set():
                break
            try:
                outcomes.append(function(task))
            except Exception as error:
                outcomes.append(Failure.of(error))
    return outcomes


def _run_packed(function: bytes, batch: bytes) -> Any:
    import cloudpickle

    return _packed(_run(cloudpickle.loads(function), cloudpickle.loads(batch), threading.Event()))
