"""Writing a file whole or not at all, through a library that cannot survive an exception.

HDF5 calls back into Python for each write. If a full disk or a Ctrl-C raises there, the process crashes.
"""

import io
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


def write_whole(path: Path, write: Callable[[Any], object]) -> None:
    """`write` fills a new binary file, which takes the place of `path` only once it is whole."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(path.parent)!r} does not exist: make it first.")
    if target.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder: give the name of a file in it.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{str(path)!r} is not an ordinary file, and saving would replace it.")
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    with held_signals() as deliver:
        try:
            with temporary.open("x+b", buffering=0) as disk:
                write(file := _SpillingFile(disk))
                if file.error:
                    raise file.error
                os.fsync(disk.fileno())
            deliver()
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        except OSError as error:
            error.add_note(f"Nothing was saved, and any earlier {str(path)!r} is unchanged. Save to another place.")
            raise
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def held_signals() -> Iterator[Callable[[], None]]:
    """Run Python's signal handlers, such as that of Ctrl-C, only at the end, or when the yielded function is called."""
    # Handlers run in the main thread only.
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers = {int(number): handler for number in numbers if callable(handler := signal.getsignal(number))}
    held: dict[int, Any] = {}

    def deliver() -> None:
        while held:
            number, frame = held.popitem()
            handlers[number](number, frame)

    with ExitStack() as stack:
        stack.callback(deliver)
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, handler)
            signal.signal(number, held.__setitem__)
        yield deliver


class _SpillingFile(io.RawIOBase):
    """If the disk refuses a write, this keeps the `error` and goes on in memory, so that the writer ends normally."""

    def __init__(self, disk: io.FileIO) -> None:
        self._file: io.FileIO | io.BytesIO = disk
        self.error: OSError | None = None

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer) or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def truncate(self, size: int | None = None) -> int:
        return self._or_in_memory(lambda: self._file.truncate(size))

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            rest = rest[self._or_in_memory(lambda rest=rest: self._file.write(rest)) :]
        return len(whole)

    def _or_in_memory(self, change: Callable[..., int]) -> int:
        try:
            return change()
        except OSError as error:
            self.error = error
            position = self._file.tell()
            self._file.seek(0)
            self._file = io.BytesIO(self._file.read())
            self._file.seek(position)
            return change()
