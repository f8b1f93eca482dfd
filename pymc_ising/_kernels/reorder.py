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
        if layout.is_woven[np.uint32(start // STRETCH)]:
            pairs = view(load(spins, start, STRETCH), np.uint16)
            store(x, layout.position[np.uint32(start)], convert(pairs, np.int8))
            store(x, layout.position[np.uint32(start + 1)], convert(pairs >> 8, np.int8))
        else:
            for node in range(start, min(start + STRETCH, last)):
                x[layout.position[np.uint32(node)]] = spins[np.uint32(node)]


@part
def from_layout(layout: Layout, x: np.ndarray, spins: np.ndarray, member: Member) -> None:
    first, last = own_nodes(layout, member)
    for start in range(first, last, STRETCH):
        if layout.is_woven[np.uint32(start // STRETCH)]:
            even = view(load(x, layout.position[np.uint32(start)], _HALF), np.uint8)
            odd = view(load(x, layout.position[np.uint32(start + 1)], _HALF), np.uint8)
            store(spins, start, view(convert(even, np.uint16) | convert(odd, np.uint16) << 8, np.int8))
        else:
            for node in range(start, min(start + STRETCH, last)):
                spins[np.uint32(node)] = x[layout.position[np.uint32(node)]]
