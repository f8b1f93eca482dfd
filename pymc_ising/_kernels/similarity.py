"""Counting the rows that are nearly equal."""

import numpy as np

from .compile import kernel
from .simd import count_set, load

BYTES = 64


@kernel
def count_similar(rows: np.ndarray, tile: np.ndarray, first: int, least: int, counts: np.ndarray) -> None:
    """Count, for both rows, each pair that agrees in `least` cells and whose later row is in the tile.

    The tile stands for the rows from `first` on. Both have a multiple of `BYTES` columns.
    """
    width = rows.shape[1]
    for row in range(first + len(tile)):
        found = 0
        for other in range(max(0, row + 1 - first), len(tile)):
            agreeing = 0
            for start in range(0, width, BYTES):
                agreeing += count_set(
                    load(rows, row * width + start, BYTES) == load(tile, other * width + start, BYTES)
                )
            found += agreeing >= least
            counts[np.uint64(first + other)] += agreeing >= least
        counts[row] += found
