"""Threads that share the sweeps of one large model, meeting at a barrier after each colour."""

import sys
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context
from numba.extending import intrinsic

from .compile import inlined, part
from .simd import Intrinsic

_SPINS_BEFORE_YIELD = 2000


class Member(NamedTuple):
    """One thread's place in its team. `arrivals` is a counter that the team shares."""

    rank: int
    size: int
    arrivals: np.ndarray


@intrinsic
def _arrive(_: Context, counter: types.Array) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> ir.Value:
        address = context.make_array(counter)(context, builder, given[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "seq_cst")

    return types.int64(counter), emit


@intrinsic
def _arrived(_: Context, counter: types.Array) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> ir.Value:
        return builder.load_atomic(context.make_array(counter)(context, builder, given[0]).data, "acquire", 8)

    return types.int64(counter), emit


@intrinsic
def _yield_core(_: Context) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, *_: object) -> None:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])

    return types.none(), emit


@part
def barrier(member: Member) -> None:
    """Wait for the whole team. Half a sweep is too short for a lock that sleeps."""
    if member.size > 1:
        everyone = (_arrive(member.arrivals) // member.size + 1) * member.size
        spins = 0
        while _arrived(member.arrivals) < everyone:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                _yield_core()


@inlined
def share(start: int, stop: int, rank: int, size: int) -> tuple[int, int]:
    """Piece number `rank` of a range cut into `size` pieces."""
    start = np.int64(start)
    stop = np.int64(stop)
    if size == 1:
        return start, stop
    return start + (stop - start) * rank // size, start + (stop - start) * (rank + 1) // size
