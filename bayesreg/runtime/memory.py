"""How much memory this process may use: the machine's, or less in a container or under an address-space limit."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def allowed_bytes() -> int:
    return min([psutil.virtual_memory().total, *_container_limits(), *_process_limits()])


def _container_limits() -> Iterator[int]:
    """Those of Linux's control groups, of either version, that hold this process."""
    memberships = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (
            (_CONTROL_GROUPS / "memory", "memory.limit_in_bytes") if controllers else (_CONTROL_GROUPS, "memory.max")
        )
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # It is not visible from here, or says "max".
                yield int((root / folder / name).read_text())


def _process_limits() -> Iterator[int]:
    """What is left under `ulimit -v` and `ulimit -d`."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - taken, 0)
