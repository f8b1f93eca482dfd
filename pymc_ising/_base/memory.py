"""Refusal of work that cannot fit in memory, before any is taken."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from .checks import TooLargeError

_ALWAYS_FITS = 2**26
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the files of the limit and the usage, and the prefix of statistics.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def check_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise `TooLargeError` if `what` needs more memory than is free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise TooLargeError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. {cure}"
        )


def available_bytes() -> int:
    """The least that the machine, ``ulimit`` and any container or batch job leave to this process."""
    return max(0, min([psutil.virtual_memory().available, *_left_by_ulimit(), *_left_by_control_groups()]))


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - used


def _left_by_control_groups() -> Iterator[int]:
    """A limit may be on the process's own group or on any above it. Cached files count as free."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, usage, prefix = _GROUP_FILES[controller]
        path = Path(own.lstrip("/"))
        for group in (_ALL_GROUPS / controller / one for one in (path, *path.parents)):
            # A container sees only some of the groups, and a group without a limit says "max".
            with contextlib.suppress(OSError, ValueError):
                left = int((group / limit).read_text()) - int((group / usage).read_text())
                yield left + _cached_bytes(group / "memory.stat", prefix)


def _cached_bytes(path: Path, prefix: str) -> int:
    statistics = dict(line.split() for line in path.read_text().splitlines()) if path.exists() else {}
    return sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
