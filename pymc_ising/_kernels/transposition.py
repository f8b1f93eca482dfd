"""Between states as rows, (chains, nodes), and as lanes, (nodes, 32). Each `scratch` holds 32 uint64."""

import numpy as np

from .compile import part
from .sigmoid import WIDTH
from .simd import convert, load, splat, store, view

# Codes go this many nodes at a time, as one 32-bit word.
_QUAD = 4
_QUAD_BYTES = _QUAD * WIDTH


@part
def write_lane(spins: np.ndarray, x: np.ndarray, lane: int) -> None:
    for node in range(len(spins)):
        x[node, np.uint64(lane)] = spins[node]


@part
def read_lane(x: np.ndarray, lane: int, spins: np.ndarray) -> None:
    for node in range(len(spins)):
        spins[node] = x[node, np.uint64(lane)]


@part
def to_lanes(rows: np.ndarray, chosen: np.ndarray, x: np.ndarray, scratch: np.ndarray) -> None:
    """Each lane takes its `chosen` row, or the last if there are fewer."""
    n_nodes = len(x)
    for lane in range(WIDTH):
        scratch[lane] = min(chosen[lane], len(rows) - 1)
        if n_nodes < _QUAD:
            write_lane(rows[scratch[lane]], x, lane)
    for start in range(0, n_nodes if n_nodes >= _QUAD else 0, _QUAD):
        first = min(start, n_nodes - _QUAD)
        for lane in range(WIDTH):
            store(x, first * WIDTH + lane * _QUAD, load(rows, np.int64(scratch[lane]) * n_nodes + first, _QUAD))
        quads = view(load(x, first * WIDTH, _QUAD_BYTES), np.uint32)
        for place in range(_QUAD):
            store(x, (first + place) * WIDTH, convert(quads >> 8 * place, np.int8))


@part
def from_lanes(x: np.ndarray, rows: np.ndarray, scratch: np.ndarray) -> None:
    """The first lanes, one for each row."""
    n_nodes = len(x)
    for lane in range(len(rows) if n_nodes < _QUAD else 0):
        read_lane(x, lane, rows[lane])
    for start in range(0, n_nodes if n_nodes >= _QUAD else 0, _QUAD):
        first = min(start, n_nodes - _QUAD)
        quads = splat(np.uint32(0), WIDTH)
        for place in range(_QUAD):
            quads |= convert(view(load(x, (first + place) * WIDTH, WIDTH), np.uint8), np.uint32) << 8 * place
        store(scratch, 0, convert(quads, np.uint64))
        for lane in range(len(rows)):
            store(rows, lane * n_nodes + first, view(convert(load(scratch, lane, 1), np.uint32), np.int8))
