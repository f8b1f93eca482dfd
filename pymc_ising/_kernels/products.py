"""The sums over hidden units that take most of an RBM's training time, on rows of float32 zeros and ones."""

import math

import numba
import numpy as np

from .arrays import aligned_zeros
from .compile import kernel
from .random import ONE
from .simd import load, lowest_bit, mask_bits, splat, store

_TILE = 128
# Adding up chosen rows beats BLAS while fewer than this share of the cells are on, and the rows fill a tile.
_DENSE_FROM, _LEAST_WIDTH = 0.3, 96


def binary_product(bits: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``bits @ matrix``, where `bits` holds only zeros and ones. It may be a transposed view."""
    transposed = not bits.flags.c_contiguous
    stored = bits.T if transposed else bits
    if matrix.shape[1] < _LEAST_WIDTH or not (_is_plain(stored) and _is_plain(matrix)):
        return bits @ matrix
    lists, counts = np.empty(bits.shape, np.uint32), np.zeros(len(bits), np.uint32)
    if not _list_ones(stored, transposed, lists, counts, int(_DENSE_FROM * bits.size)):
        return bits @ matrix
    product = np.empty((len(bits), matrix.shape[1]), np.float32)
    _sum_listed(matrix, lists, counts, aligned_zeros((len(matrix) + 1) * _TILE, np.float32), product)
    return product


def _is_plain(array: np.ndarray) -> bool:
    return array.dtype == np.float32 and array.flags.c_contiguous and array.flags.writeable


@kernel
def _list_ones(stored: np.ndarray, by_column: bool, lists: np.ndarray, counts: np.ndarray, most: int) -> bool:
    """List where each row, or each column, is on. Gives up past `most` cells."""
    n_rows, width = stored.shape
    for row in range(n_rows):
        for start in range(0, width, 64):
            ones = np.uint64(0)
            if start + 64 <= width:
                ones = mask_bits(load(stored, row * width + start, 64) > 0.0)
            else:
                for place in range(width - start):
                    ones |= np.uint64(stored[row, start + place] > 0) << np.uint64(place)
            while ones:
                column = start + lowest_bit(ones)
                ones &= ones - ONE
                owner, entry = (column, row) if by_column else (row, column)
                lists[np.uint64(owner), counts[np.uint64(owner)]] = entry
                counts[np.uint64(owner)] += 1
                most -= 1
        if most < 0:
            return False
    return True


@kernel
def _sum_listed(
    matrix: np.ndarray, lists: np.ndarray, counts: np.ndarray, tile: np.ndarray, product: np.ndarray
) -> None:
    """A strip of columns at a time is copied to `tile`, where it is aligned and stays in the cache."""
    n_rows, width = matrix.shape
    spare = tile[n_rows * _TILE :]
    for start in range(0, width, _TILE):
        if start + _TILE > width >= _TILE:
            start = width - _TILE  # The last strip overlaps its neighbour.
        for row in range(n_rows):
            if width >= _TILE:
                store(tile, row * _TILE, load(matrix, row * width + start, _TILE))
            else:
                for column in range(width):
                    tile[row * _TILE + column] = matrix[row, column]
        for owner in range(len(product)):
            total = splat(np.float32(0), _TILE)
            for row in lists[owner, : counts[owner]]:
                total += load(tile, row * _TILE, _TILE)
            if width >= _TILE:
                store(product, owner * width + start, total)
            else:
                store(spare, 0, total)
                for column in range(width):
                    product[owner, column] = spare[column]


def log_weight_ratios(inputs: np.ndarray, changes: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Σ_j softplus(inputs[r, j] + signs[r, i] × changes[i, j]) − softplus(inputs[r, j]), for every r and i.

    A term is the log of (1 − σ) + σ exp(change), so the whole sum takes products and a single logarithm.
    """
    odds = np.exp(np.clip(inputs, -300, 300, dtype=float))
    factors = np.exp(np.clip(np.stack([-changes, changes]), -300, 300, dtype=float))
    low, ratios = 1 / (1 + odds), np.empty(signs.shape)
    _log_products(low, odds * low, factors, np.ascontiguousarray(signs > 0), ratios)
    return ratios


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _log_products(
    low: np.ndarray, high: np.ndarray, factors: np.ndarray, rises: np.ndarray, ratios: np.ndarray
) -> None:
    n_rows, n_hidden = low.shape
    for first in range(0, n_rows, 4):  # A few rows at a time share each row of factors.
        for unit in range(factors.shape[1]):
            for row in range(first, min(first + 4, n_rows)):
                off, on, factor = low[row], high[row], factors[np.int64(rises[row, unit]), unit]
                product = 1.0
                for j in range(n_hidden):
                    product *= off[j] + on[j] * factor[j]
                if 1e-100 < product < 1e100:
                    ratios[row, unit] = math.log(product)
                else:
                    ratios[row, unit] = 0.0
                    for j in range(n_hidden):
                        ratios[row, unit] += math.log(off[j] + on[j] * factor[j])
