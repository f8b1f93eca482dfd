"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

_Decorator = Callable[[Callable[..., Any]], Any]
_SHARED = {"nogil": True, "error_model": "numpy"}

# Without the runtime a function cannot allocate, and pays for no atomic reference counts in its loops.
kernel: _Decorator = numba.njit(cache=True, _nrt=False, **_SHARED)
allocating_kernel: _Decorator = numba.njit(cache=True, **_SHARED)
# Parts are called from kernels only, so they need no Python wrapper and no cache entry of their own.
_PART = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_SHARED}
part: _Decorator = numba.njit(**_PART)
inlined: _Decorator = numba.njit(forceinline=True, **_PART)
# Only a function that is pasted in before typing may return a view of an array.
pasted: _Decorator = numba.njit(inline="always", **_PART)
# Sums that may be reordered, so that the compiler can vectorise them.
summing: _Decorator = numba.njit(fastmath={"reassoc"}, **_PART)
