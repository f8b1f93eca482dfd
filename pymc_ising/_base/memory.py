"""Refusal of work that cannot fit in memory, before any is taken."""

from pathlib import Path

import psutil

from .checks import TooLargeError

_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    available = int(psutil.virtual_memory().available)
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            available = min(available, int(limit))
    return available


def check_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise `TooLargeError` if `what` needs more memory than is free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise TooLargeError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. {cure}"
        )
