"""The sums over hidden units that take most of an RBM's training time, on rows of float32 zeros and ones."""

import math

import numpy as np

from .compile import allocating_kernel, fastmath_kernel
from .four_russians import LEAST_ROWS, mask_columns, mask_rows, n_blocks, sum_selected, work_size

# BLAS is as quick for narrower matrices.
_LEAST_WIDTH = 32


def binary_product(bits: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``bits @ matrix``, where `bits` holds only zeros and ones. It may be a transposed view."""
    transposed = not bits.flags.c_contiguous
    stored = bits.T if transposed else bits
    if len(bits) < LEAST_ROWS or matrix.shape[1] < _LEAST_WIDTH or not (_is_plain(stored) and _is_plain(matrix)):
        return bits @ matrix
    product = np.empty((len(bits), matrix.shape[1]), np.float32)
    _multiply(stored, transposed, matrix, product)
    return product


def _is_plain(array: np.ndarray) -> bool:
    return array.dtype == np.float32 and array.flags.c_contiguous and array.flags.writeable


@allocating_kernel
def _multiply(stored: np.ndarray, transposed: bool, matrix: np.ndarray, product: np.ndarray) -> None:
    masks = np.zeros((n_blocks(len(matrix)), len(product)), np.uint32)
    if transposed:
        mask_columns(stored, masks)
    else:
        mask_rows(stored, np.int64(0), len(matrix), masks)
    sum_selected(masks, matrix, np.empty(work_size(len(product)), np.float32), product)


def log_weight_ratios(inputs: np.ndarray, changes: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Σ_j softplus(inputs[r, j] + signs[r, i] × changes[i, j]) − softplus(inputs[r, j]), for every r and i.

    A term is the log of (1 − σ) + σ exp(change), so the whole sum takes products and a single logarithm.
    """
    odds = np.exp(np.clip(inputs, -300, 300, dtype=float))
    factors = np.exp(np.clip(np.stack([-changes, changes]), -300, 300, dtype=float))
    low = 1 / (1 + odds)
    ratios = np.empty(signs.shape)
    _log_products(low, odds * low, factors, np.ascontiguousarray(signs > 0), ratios)
    return ratios


@fastmath_kernel
def _log_products(
    low: np.ndarray, high: np.ndarray, factors: np.ndarray, rises: np.ndarray, ratios: np.ndarray
) -> None:
    n_rows, n_hidden = low.shape
    for first in range(0, n_rows, 4):  # A few rows at a time share each row of factors.
        for unit in range(factors.shape[1]):
            for row in range(first, min(first + 4, n_rows)):
                off = low[row]
                on = high[row]
                factor = factors[np.int64(rises[row, unit]), unit]
                product = 1.0
                for j in range(n_hidden):
                    product *= off[j] + on[j] * factor[j]
                if 1e-100 < product < 1e100:
                    ratios[row, unit] = math.log(product)
                else:
                    ratios[row, unit] = 0.0
                    for j in range(n_hidden):
                        ratios[row, unit] += math.log(off[j] + on[j] * factor[j])
