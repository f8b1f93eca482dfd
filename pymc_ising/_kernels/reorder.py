"""Moving spins between node order and a layout's order, each thread its own share.

Along a lattice's last axis two colours alternate, so a stretch of nodes is two runs of positions woven together, and
moves as two vectors.
"""

import numpy as np

from .compile import inlined, part
from .layout import STRETCH, Layout
from .simd import convert, load, store, view
from .team import Member, share

_HALF = STRETCH // 2


@inlined
def own_nodes(layout: Layout, member: Member) -> tuple[int, int]:
    first, last = share(0, len(layout.is_woven), member.rank, member.size)
    return first * STRETCH, min(last * STRETCH, len(layout.position))


@part
def to_layout(layout: Layout, spins: np.ndarray, x: np.ndarray, member: Member) -> None:
    first, last = own_nodes(layout, member)
    for start in range(first, last, STRETCH):
        position = layout.position[start : start + STRETCH]
        if layout.is_woven[start // STRETCH]:
            pairs = view(load(spins, start, STRETCH), np.uint16)
            store(x, position[0], convert(pairs, np.int8))
            store(x, position[1], convert(pairs >> 8, np.int8))
        else:
            own = spins[start : start + STRETCH]
            for node in range(len(position)):
                x[position[node]] = own[node]


@part
def from_layout(layout: Layout, x: np.ndarray, spins: np.ndarray, member: Member) -> None:
    first, last = own_nodes(layout, member)
    for start in range(first, last, STRETCH):
        position = layout.position[start : start + STRETCH]
        if layout.is_woven[start // STRETCH]:
            even, odd = (
                view(load(x, position[0], _HALF), np.uint8),
                view(load(x, position[1], _HALF), np.uint8),
            )
            store(spins, start, view(convert(even, np.uint16) | convert(odd, np.uint16) << 8, np.int8))
        else:
            own = spins[start : start + STRETCH]
            for node in range(len(position)):
                own[node] = x[position[node]]
