"""A progress bar for long runs."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

lazy from tqdm import tqdm

_PATIENCE = 2.0


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook. In a log, every redrawing of a bar would stay."""
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel."))


@contextlib.contextmanager
def progress(total: int, wanted: bool, label: str = "Sampling") -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done.

    The bar appears, and tqdm is imported, two seconds after the first call. What comes before that may be compilation.
    """
    began, done = 0.0, 0
    bar: tqdm | None = None

    def tick(n: int) -> None:
        nonlocal began, done, bar
        began, done = began or time.monotonic(), done + n
        if bar is not None:
            bar.update(n)
        elif wanted and time.monotonic() - began > _PATIENCE and done < total and _is_watched():
            bar = tqdm(total=total, initial=done, desc=label, leave=False)

    try:
        yield tick
    finally:
        if bar is not None:
            bar.close()
