"""Couplings and fields as a linear function of the *coefficients*, in which log Z is convex."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from .._simulation.batch import Batch

# Up to this many distinct rows of parameters are taken one at a time.
_FEW_ROWS = 16


class UnitMap(NamedTuple):
    """The couplings and fields in one unit's conditional, the coefficients behind them, and the maps between."""

    couplings: np.ndarray
    fields: np.ndarray
    members: np.ndarray
    from_couplings: scipy.sparse.csr_array
    from_fields: scipy.sparse.csr_array


class LinearMap:
    """One term's distinct couplings and fields, flat, as ``offset + matrix @ coefficients``."""

    def __init__(self, at_zero: Batch, matrix: scipy.sparse.csr_array) -> None:
        self.at_zero = at_zero
        self.family = at_zero.family
        self.matrix = matrix
        self.transposed = matrix.T.tocsr()
        self.n_coefficients = matrix.shape[1]
        self._units: dict[int, UnitMap] = {}

    def __call__(self, coefficients: np.ndarray) -> Batch:
        base = self.at_zero
        change = self.matrix @ coefficients
        return replace(
            base,
            couplings=base.couplings + change[: base.couplings.size].reshape(base.couplings.shape),
            fields=base.fields + change[base.couplings.size :].reshape(base.fields.shape),
        )

    @property
    def enters_couplings(self) -> np.ndarray:
        return np.bincount(self.matrix[: self.at_zero.couplings.size].indices, minlength=self.n_coefficients) > 0

    def of_unit(self, unit: int) -> UnitMap:
        if unit not in self._units:
            base = self.at_zero
            couplings, fields = self.family.unit_parameters(unit)
            coupling_places = (np.arange(len(base.couplings))[:, None] * base.couplings.shape[1] + couplings).ravel()
            field_places = (np.arange(len(base.fields))[:, None] * base.fields.shape[1] + fields).ravel()
            rows = self.matrix[np.append(coupling_places, base.couplings.size + field_places)]
            members, columns = np.unique(rows.indices, return_inverse=True)
            entries = rows.data.astype(np.float32), columns, rows.indptr
            local = scipy.sparse.csc_array(entries, (len(members), rows.shape[0]))
            bound = len(coupling_places)
            self._units[unit] = UnitMap(couplings, fields, members, local[:, :bound].tocsr(), local[:, bound:].tocsr())
        return self._units[unit]


def spread(matrix: scipy.sparse.csr_array, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`matrix` times each column, which stands in the stretch of parameters that its entry of `rows` names."""
    length, count = columns.shape
    if matrix.shape[1] == length:
        return matrix @ columns.astype(np.float32, copy=False)
    if matrix.shape[1] <= _FEW_ROWS * length:
        product = np.empty((matrix.shape[0], count), np.float32)
        for row in range(matrix.shape[1] // length):
            chosen = np.flatnonzero(rows == row)
            stretch = matrix[:, row * length : (row + 1) * length]
            product[:, chosen] = stretch @ columns.take(chosen, axis=1).astype(np.float32, copy=False)
        return product
    places = (rows[:, None] * length + np.arange(length)).ravel()
    starts = np.arange(count + 1) * length
    placed = scipy.sparse.csc_array((columns.T.ravel().astype(np.float32), places, starts), (matrix.shape[1], count))
    return (matrix @ placed).toarray()
