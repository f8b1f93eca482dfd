"""The product of a matrix of bits and a float32 matrix, by the method of the Four Russians.

Each row of the result is the sum of the matrix rows that its bits select. All 16 sums of four matrix rows are made
once, so a row of bits then takes one addition where BLAS takes four, whatever the share of ones, and no branch.
See Arlazarov, Dinic, Kronrod and Faradzev (1970). Bits come as `masks`: entry (block, row) holds 32 of that row's bits.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context
from numba.extending import intrinsic

from .compile import inlined, part
from .simd import Intrinsic, load, mask_bits, splat, store

# Columns at a time. One block's eight tables must stay in the first-level cache.
STRIP = 64
_TABLE = 16 * STRIP
# With fewer rows of bits than this, the tables cost more than they save.
LEAST_ROWS = 12


@inlined
def n_blocks(n_bits: int) -> int:
    return (n_bits + 31) // 32


@inlined
def longest_sum(n_bits: int) -> int:
    """The most additions that any term goes through, which bounds the rounding error."""
    return 10 + n_blocks(n_bits)


@inlined
def work_size(n_rows: int) -> int:
    """Floats of scratch space, with room to start on a cache line."""
    return 8 * _TABLE + n_rows * STRIP + 16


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
def sum_selected(masks: np.ndarray, matrix: np.ndarray, work: np.ndarray, product: np.ndarray) -> None:
    n_rows, width = product.shape
    tables = work[np.int64(-work.ctypes.data % 64) // 4 :]
    sums = tables[8 * _TABLE :]
    for column in range(0, width, STRIP):
        for row in range(n_rows):
            store(sums, row * STRIP, splat(np.float32(0), STRIP))
        for block in range(n_blocks(len(matrix))):
            for group in range(8):
                _fill_table(matrix, 32 * block + 4 * group, column, tables[group * _TABLE :])
            for row in range(n_rows):
                if row < 32:  # The next block's rows lie too far apart for the hardware to foresee.
                    for line in range(0, STRIP + 1, 16):
                        _prefetch(matrix, (32 * (block + 1) + row) * width + column + line)
                mask = np.int64(masks[block, row])
                total = load(tables, (mask & 15) * STRIP, STRIP)
                for group in range(1, 8):
                    total += load(tables, group * _TABLE + (mask >> 4 * group & 15) * STRIP, STRIP)
                store(sums, row * STRIP, load(sums, row * STRIP, STRIP) + total)
        for row in range(n_rows):
            if column + STRIP <= width:
                store(product, row * width + column, load(sums, row * STRIP, STRIP))
            else:
                source = sums[row * STRIP :]
                destination = product[row, column:]
                for place in range(len(destination)):
                    destination[place] = source[place]


@inlined
def _fill_table(matrix: np.ndarray, first_row: int, column: int, table: np.ndarray) -> None:
    """Entries that select a row past the matrix's end are never read. Lanes past its width are never kept."""
    store(table, 0, splat(np.float32(0), STRIP))
    for bit in range(min(4, len(matrix) - first_row)):
        start = (first_row + bit) * matrix.shape[1] + column
        entries = 1 << bit
        if start + STRIP <= matrix.size:
            added = load(matrix, start, STRIP)
        else:
            store(table, entries * STRIP, splat(np.float32(0), STRIP))
            for place in range(matrix.shape[1] - column):
                table[entries * STRIP + place] = matrix[first_row + bit, column + place]
            added = load(table, entries * STRIP, STRIP)
        for entry in range(entries):
            store(table, (entries + entry) * STRIP, load(table, entry * STRIP, STRIP) + added)


@intrinsic
def _prefetch(_: Context, array: types.Array, index: types.Type) -> Intrinsic:
    """Ask for a flat index to be brought into the second-level cache. One past the end does no harm."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> None:
        address = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(2), word(1)])

    return types.none(array, types.intp), emit
