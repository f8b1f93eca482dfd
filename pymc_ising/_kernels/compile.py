"""How all of the package's loops are compiled and cached."""

import contextlib
import functools
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult

from .._base.sources import source_digest

_Decorator = Callable[[Callable[..., Any]], Any]
_SHARED = {"nogil": True, "error_model": "numpy"}


@functools.cache
def _announce() -> None:
    """Once a process, through PyMC's logger."""
    logging.getLogger("pymc.ising").info("Compiling kernels, which takes some seconds. Later runs will reuse them.")


class _SourceCache(FunctionCache):
    """numba's disk cache watches a function's own file only. This one is keyed on all the source that it imports.

    The key is in the files' names, since an older version's index may name classes that no longer exist.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stem = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._digest = source_digest(function.__module__)
        name = f"{self._stem}-{self._digest}.{sys.implementation.cache_tag}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._digest)

    def load_overload(self, signature: tuple, context: BaseContext) -> CompileResult | None:
        result = super().load_overload(signature, context)
        if result is None:
            _announce()
        return result

    def save_overload(self, signature: tuple, result: CompileResult) -> None:
        super().save_overload(signature, result)
        for path in Path(self.cache_path).glob(f"{self._stem}-*.nb[ic]"):
            if self._digest not in path.name:
                with contextlib.suppress(OSError):
                    path.unlink()


def _cached(**options: Any) -> _Decorator:
    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(function, **_SHARED, **options)
        dispatcher._cache = _SourceCache(function)
        return dispatcher

    return decorate


# Without the runtime a function cannot allocate, and pays for no atomic reference counts in its loops.
kernel = _cached(_nrt=False)
allocating_kernel = _cached()
# Its arithmetic may be reordered and fused, so that the compiler can vectorise it.
fastmath_kernel = _cached(fastmath={"contract", "reassoc", "nsz"})
# Parts are called from kernels only, so they need no Python wrapper and no cache entry of their own.
# Unless told, a part takes `fastmath` from its first caller, and results would depend on the order of compiling.
_PART = {"_nrt": False, "fastmath": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_SHARED}
part: _Decorator = numba.njit(**_PART)
inlined: _Decorator = numba.njit(forceinline=True, **_PART)
# Only a function that is pasted in before typing may return a view of an array.
pasted: _Decorator = numba.njit(inline="always", **_PART)
# Sums that may be reordered, so that the compiler can vectorise them.
summing: _Decorator = numba.njit(**_PART | {"fastmath": {"reassoc"}})
