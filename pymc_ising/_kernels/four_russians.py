"""The product of a matrix of bits and a float32 matrix, by the method of the Four Russians.

Each row of the result is the sum of the matrix rows that its bits select. All 16 sums of four matrix rows are made
once, so a row of bits then takes one addition where BLAS takes four, and no branch. See Arlazarov, Dinic, Kronrod and
Faradzev (1970). Where few bits are ones, adding their rows one by one is quicker still.

Bits come as `masks`: entry (block, row) holds 32 of that row's bits.
"""

import numpy as np

from .compile import inlined, part
from .simd import Vector, bits_mask, count_set, load, lowest_bit, mask_bits, prefetch, splat, store

# Columns at a time, and the fewest that a matrix may have. One block's eight tables must stay in the first-level cache.
STRIP = 64
_TABLE = 16 * STRIP
# With fewer rows of bits than this, the tables cost more than they save.
LEAST_ROWS = 12
# Columns of a table that are made at a time, in registers.
_PIECE = 16
_SPARSE_SHARE = 0.33


@inlined
def n_blocks(n_bits: int) -> int:
    return (n_bits + 31) // 32


def product_workspace(n_rows: int) -> np.ndarray:
    """With room to start on a cache line."""
    return np.empty(8 * _TABLE + n_rows * STRIP + 16, np.float32)


@part
def mask_rows(cells: np.ndarray, start: int, size: int, masks: np.ndarray) -> None:
    """The masks of ``cells[:, start : start + size] > 0``."""
    for row in range(len(cells)):
        first = row * cells.shape[1] + start
        for block in range(size // 32):
            masks[block, row] = mask_bits(load(cells, first + 32 * block, 32) > 0)
        if size % 32:
            mask = 0
            for place in range(size % 32):
                mask |= np.int64(cells[row, start + size - size % 32 + place] > 0) << place
            masks[size // 32, row] = mask


@part
def mask_columns(cells: np.ndarray, masks: np.ndarray) -> None:
    """The masks of ``cells.T > 0``, added to zeros."""
    for row in range(len(cells)):
        values = cells[row]
        block = masks[row // 32]
        bit = np.uint32(1 << row % 32)
        for column in range(len(values)):
            block[column] |= bit if values[column] > 0 else np.uint32(0)


@part
def sum_selected(masks: np.ndarray, matrix: np.ndarray, work: np.ndarray, product: np.ndarray) -> int:
    """`product` is flat. Gives the most additions that any term goes through, which bounds the rounding error."""
    n_rows = masks.shape[1]
    width = matrix.shape[1]
    tables = work[np.int64(-work.ctypes.data % 64) // 4 :]
    sums = tables[8 * _TABLE :]
    n_ones, most_in_a_word = _count_bits(masks, len(matrix))
    is_sparse = n_ones < _SPARSE_SHARE * n_rows * len(matrix)
    for start in range(0, width, STRIP):
        column = min(start, width - STRIP)  # The last strip overlaps its neighbour.
        for row in range(n_rows):
            store(sums, row * STRIP, splat(np.float32(0), STRIP))
        if is_sparse:
            _add_one_by_one(masks, matrix, column, tables, sums)
        else:
            _add_by_tables(masks, matrix, column, tables, sums)
        for row in range(n_rows):
            store(product, row * width + column, load(sums, row * STRIP, STRIP))
    return most_in_a_word + n_blocks(len(matrix)) // 2 + 1 if is_sparse else 10 + n_blocks(len(matrix))


@inlined
def _word(masks: np.ndarray, block: int, row: int, n_bits: int) -> np.uint64:
    """Two blocks of a row's bits."""
    upper = masks[block + 1, row] if 32 * (block + 1) < n_bits else np.uint32(0)
    return np.uint64(masks[block, row]) | np.uint64(upper) << np.uint64(32)


@inlined
def _count_bits(masks: np.ndarray, n_bits: int) -> tuple[int, int]:
    """The ones in all, and the most in a word."""
    n_ones = most = 0
    for block in range(0, n_blocks(n_bits), 2):
        for row in range(masks.shape[1]):
            ones = count_set(bits_mask(_word(masks, block, row, n_bits)))
            n_ones += ones
            most = max(most, ones)
    return n_ones, most


@part
def _add_one_by_one(masks: np.ndarray, matrix: np.ndarray, column: int, packed: np.ndarray, sums: np.ndarray) -> None:
    n_bits, width = matrix.shape
    for first in range(0, n_bits, 64):
        for place in range(min(64, n_bits - first)):
            store(packed, place * STRIP, load(matrix, (first + place) * width + column, STRIP))
        for row in range(masks.shape[1]):
            if row < 64:
                _prefetch_strip(matrix, first + 64 + row, column)
            bits = _word(masks, first // 32, row, n_bits)
            if bits:
                total = splat(np.float32(0), STRIP)
                while bits:
                    total += load(packed, lowest_bit(bits) * STRIP, STRIP)
                    bits &= bits - np.uint64(1)
                store(sums, row * STRIP, load(sums, row * STRIP, STRIP) + total)


@part
def _add_by_tables(masks: np.ndarray, matrix: np.ndarray, column: int, tables: np.ndarray, sums: np.ndarray) -> None:
    for block in range(n_blocks(len(matrix))):
        for group in range(8):
            _fill_table(matrix, 32 * block + 4 * group, column, tables[group * _TABLE :])
        for row in range(masks.shape[1]):
            if row < 32:
                _prefetch_strip(matrix, 32 * (block + 1) + row, column)
            mask = np.int64(masks[block, row])
            total = load(tables, (mask & 15) * STRIP, STRIP)
            for group in range(1, 8):
                total += load(tables, group * _TABLE + (mask >> 4 * group & 15) * STRIP, STRIP)
            store(sums, row * STRIP, load(sums, row * STRIP, STRIP) + total)


@inlined
def _fill_table(matrix: np.ndarray, first_row: int, column: int, table: np.ndarray) -> None:
    """Entries that select a row past the matrix's end are never read."""
    for piece in range(0, STRIP, _PIECE):
        first = _piece(matrix, first_row, column + piece)
        second = _piece(matrix, first_row + 1, column + piece)
        third = _piece(matrix, first_row + 2, column + piece)
        fourth = _piece(matrix, first_row + 3, column + piece)
        for entry, low in enumerate((splat(np.float32(0), _PIECE), first, second, first + second)):
            store(table, entry * STRIP + piece, low)
            store(table, (entry + 4) * STRIP + piece, low + third)
            store(table, (entry + 8) * STRIP + piece, low + fourth)
            store(table, (entry + 12) * STRIP + piece, low + third + fourth)


@inlined
def _piece(matrix: np.ndarray, row: int, column: int) -> Vector:
    return load(matrix, min(row, len(matrix) - 1) * matrix.shape[1] + column, _PIECE)


@inlined
def _prefetch_strip(matrix: np.ndarray, row: int, column: int) -> None:
    """A strip's rows lie too far apart for the hardware to foresee."""
    for line in range(0, STRIP + 1, 16):
        prefetch(matrix, row * matrix.shape[1] + column + line)
