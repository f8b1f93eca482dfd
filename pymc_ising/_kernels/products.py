"""The sums over hidden units that take most of an RBM's training time, on rows of bits."""

import math

import numpy as np

from .compile import inlined, kernel
from .four_russians import LEAST_ROWS, STRIP, mask_columns, mask_rows, product_workspace, sum_selected
from .sigmoid import ROUNDER, WIDTH
from .simd import Vector, convert, lane_product, load, multiply_add, select, splat, store, view

# By precision: exponents are cut off at the first number, and a product is trusted while its log is within the second.
_RANGES = {np.dtype(np.float32): (80.0, 40.0), np.dtype(np.float64): (300.0, 230.0)}
_ROWS_AT_ONCE = 4
_SIGMOID_CUT_OFF = np.float32(50)
# exp(−x) for |x| ≤ log(2) / 2 to float32's precision, highest power first.
_DECAY_SERIES = tuple((-1) ** n / math.factorial(n) for n in range(7, -1, -1))
# log(2) in two parts, of which the first has exact multiples.
_LOG_TWO = (355 / 512, math.log(2) - 355 / 512)


def binary_product(bits: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``bits @ matrix``, for booleans. They may be a transposed view."""
    transposed = not bits.flags.c_contiguous
    stored = bits.T if transposed else bits
    if len(bits) < LEAST_ROWS or not _is_wide(matrix):
        return bits.astype(matrix.dtype) @ matrix
    stored = np.ascontiguousarray(stored, bool).view(np.int8)
    product = np.empty((len(bits), matrix.shape[1]), np.float32)
    masks = np.zeros((-(-len(matrix) // 32), len(bits)), np.uint32)
    _multiply(stored, transposed, matrix, masks, product_workspace(len(bits)), product.ravel())
    return product


def _is_wide(matrix: np.ndarray) -> bool:
    """Whether the kernels serve it."""
    return (
        matrix.shape[1] >= STRIP and matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.flags.writeable
    )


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


def layer_means(
    rows: np.ndarray, inputs: np.ndarray, biases: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For h = σ(inputs + biases) and two weights per row: h times the first weights, and ``weights @ [rows, h]``."""
    if not _is_wide(inputs) or rows.shape[1] < STRIP:
        hidden = sigmoid(inputs + biases)
        return hidden * weights[0, :, None], weights @ np.hstack([rows, hidden])
    weighted = np.empty_like(inputs)
    totals = np.empty((2, rows.shape[1] + inputs.shape[1]), np.float32)
    _sum_layers(np.ascontiguousarray(rows, bool).view(np.int8), inputs, biases.copy(), weights, weighted, totals)
    return weighted, totals


@kernel
def _sum_layers(
    rows: np.ndarray,
    inputs: np.ndarray,
    biases: np.ndarray,
    weights: np.ndarray,
    weighted: np.ndarray,
    totals: np.ndarray,
) -> None:
    n_visible = rows.shape[1]
    for is_hidden, width in enumerate((n_visible, len(biases))):
        for start in range(0, width, WIDTH):
            column = min(start, width - WIDTH)  # The last vector overlaps its neighbour.
            first = second = splat(np.float32(0), WIDTH)
            for row in range(len(rows)):
                at = row * width + column
                if is_hidden:
                    means = _sigmoid(load(inputs, at, WIDTH) + load(biases, column, WIDTH))
                    store(weighted, at, means * weights[0, row])
                else:
                    means = convert(load(rows, at, WIDTH), np.float32)
                first = multiply_add(means, weights[0, row], first)
                second = multiply_add(means, weights[1, row], second)
            store(totals[0], is_hidden * n_visible + column, first)
            store(totals[1], is_hidden * n_visible + column, second)


@inlined
def _sigmoid(x: Vector) -> Vector:
    bounded = select(x > _SIGMOID_CUT_OFF, _SIGMOID_CUT_OFF, select(x < -_SIGMOID_CUT_OFF, -_SIGMOID_CUT_OFF, x))
    rounded = multiply_add(bounded, -1 / math.log(2), ROUNDER)
    for term in _LOG_TWO:
        bounded = multiply_add(rounded - ROUNDER, term, bounded)
    decay = splat(np.float32(0), WIDTH)
    for coefficient in _DECAY_SERIES:
        decay = multiply_add(decay, bounded, coefficient)
    power_of_two = view(view(rounded, np.int32) + 127 << 23, np.float32)
    return splat(np.float32(1), WIDTH) / multiply_add(decay, power_of_two, 1.0)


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
