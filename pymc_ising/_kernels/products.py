"""The sums over hidden units that take most of an RBM's training time, on rows of float32 zeros and ones."""

import numpy as np

from .compile import kernel
from .four_russians import LEAST_ROWS, STRIP, mask_columns, mask_rows, product_workspace, sum_selected
from .sigmoid import WIDTH
from .simd import lane_product, load, multiply_add, splat

# By precision: exponents are cut off at the first number, and a product is trusted while its log is within the second.
_RANGES = {np.dtype(np.float32): (80.0, 40.0), np.dtype(np.float64): (300.0, 230.0)}
_ROWS_AT_ONCE = 4
_SIGMOID_CUT_OFF = np.float32(50)


def binary_product(bits: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``bits @ matrix``, where `bits` holds only zeros and ones. It may be a transposed view."""
    transposed = not bits.flags.c_contiguous
    stored = bits.T if transposed else bits
    if len(bits) < LEAST_ROWS or matrix.shape[1] < STRIP or not (_is_plain(stored) and _is_plain(matrix)):
        return bits @ matrix
    product = np.empty((len(bits), matrix.shape[1]), np.float32)
    masks = np.zeros((-(-len(matrix) // 32), len(bits)), np.uint32)
    _multiply(stored, transposed, matrix, masks, product_workspace(len(bits)), product.ravel())
    return product


def _is_plain(array: np.ndarray) -> bool:
    return array.dtype == np.float32 and array.flags.c_contiguous and array.flags.writeable


@kernel
def _multiply(
    stored: np.ndarray, transposed: bool, matrix: np.ndarray, masks: np.ndarray, work: np.ndarray, product: np.ndarray
) -> None:
    if transposed:
        mask_columns(stored, masks)
    else:
        mask_rows(stored, np.int64(0), len(matrix), masks)
    sum_selected(masks, matrix, work, product)


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Cut off far in the tails, which keeps subnormal numbers out of later products."""
    return 1 / (1 + np.exp(np.minimum(-x, _SIGMOID_CUT_OFF)))


def log_weight_ratios(inputs: np.ndarray, changes: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Σ_j softplus(inputs[r, j] + signs[r, i] × changes[i, j]) − softplus(inputs[r, j]), for every r and i.

    A term is the log of (1 − σ) + σ exp(change), so the whole sum takes products and a single logarithm.
    """
    dtype = np.result_type(inputs, changes, np.float32)
    cut_off, trusted = _RANGES[dtype]
    # Padding to whole vectors adds terms of 1.
    width = -(-inputs.shape[1] // WIDTH) * WIDTH
    odds = np.zeros((len(inputs), width), dtype)
    factors = np.ones((2, len(changes), width), dtype)
    np.exp(np.clip(inputs, -cut_off, cut_off), out=odds[:, : inputs.shape[1]])
    np.exp(np.clip(changes, -cut_off, cut_off), out=factors[1, :, : inputs.shape[1]])
    np.reciprocal(factors[1], out=factors[0])
    low = 1 / (1 + odds)
    rises = np.ascontiguousarray(signs > 0)
    products = np.empty(signs.shape, dtype)
    _multiply_terms(low, odds * low, factors, rises, products)
    with np.errstate(divide="ignore"):
        ratios = np.log(products).astype(float)
    doubtful = ~(np.abs(ratios) < trusted)
    for row in np.flatnonzero(doubtful.any(axis=1)):
        units = np.flatnonzero(doubtful[row])
        moved = inputs[row] + np.where(rises[row, units, None], 1.0, -1.0) * changes[units]
        ratios[row, units] = (np.logaddexp(0, moved) - np.logaddexp(0, inputs[row], dtype=float)).sum(axis=1)
    return ratios


@kernel
def _multiply_terms(
    low: np.ndarray, high: np.ndarray, factors: np.ndarray, rises: np.ndarray, products: np.ndarray
) -> None:
    n_rows, width = low.shape
    n_units = factors.shape[1]
    for first in range(0, n_rows, _ROWS_AT_ONCE):  # A few rows at a time share each row of factors.
        for unit in range(n_units):
            for row in range(first, min(first + _ROWS_AT_ONCE, n_rows)):
                start = (np.int64(rises[row, unit]) * n_units + unit) * width
                lanes = splat(low.dtype.type(1), WIDTH)
                for j in range(0, width, WIDTH):
                    at = row * width + j
                    lanes *= multiply_add(load(high, at, WIDTH), load(factors, start + j, WIDTH), load(low, at, WIDTH))
                products[row, unit] = lane_product(lanes)
