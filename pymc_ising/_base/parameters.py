"""Reading couplings and fields given as numbers."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from .containers import as_pandas
from .intake import shape_of
from .naming import in_label_order, in_site_order, names_of

# Inverting or multiplying symmetric matrices leaves about this much asymmetry.
_ROUNDING = 1e-10


def read_numbers(name: str, value: Any) -> np.ndarray:
    """A float64 copy of `value`, which must be real and finite."""
    value = as_pandas(value)
    try:
        array = np.asarray(np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(np.float64, order="C")
    except (TypeError, ValueError, NotImplementedError) as error:
        raise TypeError(
            f"`{name}` must be a real number or a rectangular array of them, not this {type(value).__name__}."
        ) from error
    if not np.isfinite(array).all():
        index = np.unravel_index(np.argmin(np.isfinite(array)), array.shape)
        raise ValueError(f"{_entry(name, index)} is {array[index]}: every parameter must be finite.")
    return array


def read_site_values(
    name: str, value: Any, shape: tuple[int, ...], labels: Sequence[Hashable] | None = None
) -> np.ndarray:
    """A scalar or one value a site, as a float array of `shape`. Its names are matched to the labels."""
    array = read_numbers(name, in_site_order(name, value, labels, shape))
    if array.shape not in ((), shape):
        raise ValueError(f"`{name}` must be a scalar or have shape {shape}, not {array.shape}.")
    return np.broadcast_to(array, shape)


def read_coupling_matrix(matrix: Any, name: str = "J") -> tuple[int, np.ndarray, np.ndarray, tuple | None]:
    """The number of nodes, the edges in row order, their values and the labels of a square matrix.

    Either the matrix is symmetric, or it gives every pair once.
    """
    labels = names_of(matrix)
    shape = shape_of(matrix)
    if len(shape) == 2 and shape[0] == shape[1]:
        matrix = in_label_order(f"the rows of {name}", matrix, labels or range(shape[0]), axis=0)
    if not scipy.sparse.issparse(matrix):
        matrix = read_numbers(name, matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError(
            f"`{name}` must be a square matrix, not of shape {matrix.shape}. "
            "A scalar, or one value an edge, needs `graph`."
        )
    entries = scipy.sparse.coo_array(matrix, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    if entries.dtype.kind == "c":
        raise TypeError(f"`{name}` must be real, not complex.")
    rows, columns = (index.astype(np.int64) for index in entries.coords)
    values = entries.data.astype(np.float64)
    for faulty, cure in (
        (~np.isfinite(values), "every parameter must be finite"),
        (rows == columns, "the diagonal must be zero, and a site's own term belongs in `b`"),
    ):
        if faulty.any():
            at = faulty.argmax()
            raise ValueError(f"{_entry(name, (rows[at], columns[at]))} is {values[at]}: {cure}.")
    return matrix.shape[0], *_merge_triangles(name, matrix.shape[0], rows, columns, values), labels


def _merge_triangles(
    name: str, n_nodes: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pairs, pair = np.unique(np.minimum(rows, columns) * n_nodes + np.maximum(rows, columns), return_inverse=True)
    edges = np.column_stack(np.divmod(pairs, n_nodes))
    sides = np.zeros((2, len(pairs)))
    sides[(rows > columns).astype(int), pair] = values
    upper, lower = sides
    if len(pairs) == len(values):
        return edges, upper + lower
    differs = np.abs(upper - lower) > _ROUNDING * np.abs(values).max()
    if differs.any():
        at = differs.argmax()
        raise ValueError(
            f"{_entry(name, edges[at])} is {upper[at]} but {_entry(name, edges[at][::-1])} is {lower[at]}: "
            "give a symmetric matrix, or one triangle only."
        )
    return edges, upper + (lower - upper) / 2


def _entry(name: str, index: Any) -> str:
    return f"{name}[{', '.join(str(i) for i in index)}]" if len(index) else name
