"""One progress bar for all long work."""

import threading
import time
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_QUIET_SECONDS = 1.0


class ProgressBar:
    """A bar that appears only once the work has lasted a second. Threads may share it."""

    def __init__(self, description: str, total: float | None, show: bool = True) -> None:
        self._description = description
        self._total = total
        self._show_after = time.monotonic() + _QUIET_SECONDS if show else float("inf")
        self._done = 0.0
        self._bar: Progress | None = None
        self._lock = threading.Lock()

    def advance(self, amount: float = 1, note: str = "", total: float | None = None) -> None:
        """`total` is a new estimate of the whole work."""
        with self._lock:
            self._total = total or self._total
            self._done += amount
            if self._bar is None and time.monotonic() >= self._show_after:
                self._bar = Progress(
                    TextColumn("{task.description}"),
                    BarColumn(),
                    TaskProgressColumn(),
                    TimeRemainingColumn(elapsed_when_finished=True),
                    TextColumn("{task.fields[note]}", markup=False),
                    console=Console(stderr=True),
                )
                self._bar.add_task(self._description, total=self._total, note=note)
                self._bar.start()
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total, note=note)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()
