"""How all of the package's loops are compiled and cached."""

import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from .._base.sources import source_digest

_Decorator = Callable[[Callable[..., Any]], Any]
_SHARED = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# A process that was stopped while it compiled holds the others up no longer than this.
_MOST_SECONDS_TO_WAIT = 60


@functools.cache
def _say_once(level: int, message: str) -> None:
    """Once a process, through PyMC's logger."""
    logging.getLogger("pymc.ising").log(level, message)


class _SourceCache:
    """numba's disk cache watches a function's own file only. This one is keyed on all the source that it imports.

    The key is in the files' names, since an older version's index may name classes that no longer exist. It rests on
    numba's private classes, so whatever fails here costs a compilation and nothing more.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        from numba.core.caching import FunctionCache, IndexDataCacheFile

        self._cache = FunctionCache(function)
        if not isinstance(self._cache._cache_file, IndexDataCacheFile):
            raise TypeError("numba keeps its index in another way")
        self._stem = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._digest = source_digest(function.__module__)
        name = f"{self._stem}-{self._digest}.{sys.implementation.cache_tag}"
        self._cache._cache_file = IndexDataCacheFile(self._cache.cache_path, name, self._digest)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def in_turn(self, compile: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Of the processes that need a kernel at once, as parallel chains do, one compiles it and the rest load it."""
        path = Path(self._cache.cache_path, f"{self._stem}.lock")

        # numba's own lock comes first, or two threads could each hold what the other waits for.
        @global_compiler_lock
        def compile_in_turn(signature: Any) -> Any:
            with contextlib.ExitStack() as held:
                with contextlib.suppress(OSError, NotImplementedError):
                    held.enter_context(FileLock(path, _MOST_SECONDS_TO_WAIT))
                return compile(signature)

        return compile_in_turn

    def load_overload(self, *arguments: Any, **options: Any) -> Any:
        with _or_without_cache():
            if (result := self._cache.load_overload(*arguments, **options)) is not None:
                return result
        _say_once(logging.INFO, "Compiling kernels, which takes some seconds. Later runs will reuse them.")
        return None

    def save_overload(self, *arguments: Any, **options: Any) -> None:
        with _or_without_cache():
            self._cache.save_overload(*arguments, **options)
            for path in Path(self._cache.cache_path).glob(f"{self._stem}-*.nb[ic]"):
                if self._digest not in path.name:
                    with contextlib.suppress(OSError):
                        path.unlink()


@contextlib.contextmanager
def _or_without_cache() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, OSError, RuntimeError, TypeError):
        _say_once(
            logging.WARNING,
            "Kernels cannot be cached, so each run will compile them. Set NUMBA_CACHE_DIR to a folder that can be "
            f"written to. If that does not help, upgrade pymc-ising, which may not know numba {numba.__version__}.",
        )


def _cached(**options: Any) -> _Decorator:
    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(function, **_SHARED, **options)
        with _or_without_cache():
            if not hasattr(dispatcher._cache, "load_overload"):
                raise TypeError("numba keeps its cache in another way")
            dispatcher._cache = _SourceCache(function)
            dispatcher.compile = dispatcher._cache.in_turn(dispatcher.compile)
        return dispatcher

    return decorate


class _PartLibrary(JITCodeLibrary):
    """Each kernel gets its own copy of a part, so the machine code that numba would make of it could never run."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        if self._get_module_for_linking() is not self._final_module:
            for function in self.get_defined_functions():
                function.linkage = "available_externally"
        super()._finalize_specific()


class _PartCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


# Without the runtime a function cannot allocate, and pays for no atomic reference counts in its loops.
kernel = _cached(_nrt=False)
allocating_kernel = _cached()
# Its arithmetic may be reordered and fused, so that the compiler can vectorise it.
fastmath_kernel = _cached(fastmath={"contract", "reassoc", "nsz"})
# Parts are called from kernels only, so they need no Python wrapper and no cache entry of their own.
# Unless told, a part takes `fastmath` from its first caller, and results would depend on the order of compiling.
_PART = {"_nrt": False, "fastmath": False, "no_cpython_wrapper": True, "pipeline_class": _PartCompiler, **_SHARED}
part: _Decorator = numba.njit(**_PART)
inlined: _Decorator = numba.njit(forceinline=True, **_PART)
# Only a function that is pasted in before typing may return a view of an array.
pasted: _Decorator = numba.njit(inline="always", **_PART)
# Sums that may be reordered, so that the compiler can vectorise them.
summing: _Decorator = numba.njit(**_PART | {"fastmath": {"reassoc"}})


def by_type(default: Callable[..., Any]) -> Any:
    """An inlined part that dispatches on the class of its first argument, a named tuple, while it is compiled.

    It is used like `functools.singledispatch`. Register in the same module, or the disk cache would miss an edit.
    """
    generic = functools.singledispatch(default)

    @overload(generic, jit_options={"forceinline": True, **_PART}, strict=False)
    def choose(*arguments: Any) -> Callable[..., Any]:
        return generic.dispatch(arguments[0].instance_class)

    return generic
