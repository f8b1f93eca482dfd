"""Couplings and fields as a linear function of the *coefficients*, in which log Z is convex."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from .._samplers import Chains
from .._simulation.batch import Batch
from .._simulation.cache import SamplerCache

# Up to this many distinct rows of parameters are taken one at a time.
FEW_ROWS = 16


class UnitMap(NamedTuple):
    """The couplings and fields in one unit's conditional, the coefficients behind them, and the maps between."""

    couplings: np.ndarray
    fields: np.ndarray
    members: np.ndarray
    from_couplings: scipy.sparse.csr_array
    from_fields: scipy.sparse.csr_array


class LinearMap:
    """One term's distinct couplings and fields, flat, as ``offset + matrix @ coefficients``."""

    # How many of the matrix's rows of fields make up one member's.
    depth = 1

    def __init__(self, at_zero: Batch, matrix: scipy.sparse.csr_array) -> None:
        self.at_zero = at_zero
        self.family = at_zero.family
        self.matrix = matrix
        self.transposed = matrix.T.tocsr()
        self.n_coefficients = matrix.shape[1]
        self._offsets = at_zero.couplings, at_zero.fields
        self._units: dict[int, UnitMap] = {}

    def __call__(self, coefficients: np.ndarray) -> Batch:
        couplings, fields = self._blocks(coefficients)
        return replace(self.at_zero, couplings=couplings, fields=fields)

    def _blocks(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        couplings, fields = self._offsets
        change = self.matrix @ coefficients
        of_couplings, of_fields = change[: couplings.size], change[couplings.size :]
        return couplings + of_couplings.reshape(couplings.shape), fields + of_fields.reshape(fields.shape)

    def advance(
        self,
        coefficients: np.ndarray,
        members: np.ndarray,
        states: np.ndarray,
        samplers: SamplerCache,
        method: str,
        sweeps: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Where chains end, of which each of these members has several. `states` are (copies, members, units)."""
        parameters = self(coefficients).of(np.tile(members, len(states)))
        return parameters.advance(states.reshape(len(parameters), -1), samplers, method, sweeps, rng).reshape(
            states.shape
        )

    def gradient(self, members: Batch, states: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """That of some members' weighted exponents, in the coefficients."""
        return self.transposed @ members.totals(states, weights)

    def spread_fields(self, matrix: scipy.sparse.csr_array, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`spread`, for a part of the transposed matrix that takes fields, and for rows of the batch's fields."""
        return spread(matrix, columns, rows)

    @property
    def field_uses(self) -> np.ndarray:
        """For each of the matrix's rows of fields, the sum of its squared weights in the members' own."""
        return np.bincount(self.at_zero.field_row, minlength=len(self.at_zero.fields))

    @property
    def enters_couplings(self) -> np.ndarray:
        return np.bincount(self.matrix[: self.at_zero.couplings.size].indices, minlength=self.n_coefficients) > 0

    def of_unit(self, unit: int) -> UnitMap:
        if unit not in self._units:
            base = self.at_zero
            couplings, fields = self.family.unit_parameters(unit)
            coupling_places = (np.arange(len(base.couplings))[:, None] * base.couplings.shape[1] + couplings).ravel()
            field_places = (np.arange(len(self._offsets[1]))[:, None] * base.fields.shape[1] + fields).ravel()
            rows = self.matrix[np.append(coupling_places, base.couplings.size + field_places)]
            members, columns = np.unique(rows.indices, return_inverse=True)
            entries = rows.data.astype(np.float32), columns, rows.indptr
            local = scipy.sparse.csc_array(entries, (len(members), rows.shape[0]))
            bound = len(coupling_places)
            self._units[unit] = UnitMap(couplings, fields, members, local[:, :bound].tocsr(), local[:, bound:].tocsr())
        return self._units[unit]


class FactoredMap(LinearMap):
    """With covariates, the matrix gives only a basis of the fields, and a dense `design` times that gives the rest."""

    def __init__(self, at_zero: Batch, matrix: scipy.sparse.csr_array, design: np.ndarray, basis: np.ndarray) -> None:
        """`basis` is that at zero."""
        super().__init__(at_zero, matrix)
        self.depth = len(basis)
        self._design = design
        self._single = design.astype(np.float32)
        self._with_ones = np.column_stack([design, np.ones(len(design))])
        self._offsets = at_zero.couplings, basis

    def __call__(self, coefficients: np.ndarray) -> Batch:
        couplings, basis = self._blocks(coefficients)
        return replace(self.at_zero, couplings=couplings, fields=self._design @ basis)

    def advance(
        self,
        coefficients: np.ndarray,
        members: np.ndarray,
        states: np.ndarray,
        samplers: SamplerCache,
        method: str,
        sweeps: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Copying every chain's fields would cost more than its sweeps, so they are written once for all the copies."""
        couplings, basis = self._blocks(coefficients)
        layout = self.at_zero.of(members)
        ends = np.empty_like(states)
        for row, own in layout.by_couplings():
            # The kernels' fields are an affine function of the user's, whose constant is the image of zero.
            density = self.family.density(couplings[row], np.vstack([basis, 0 * basis[:1]]))
            density.fields[:-1] -= density.fields[-1]
            fields = self._with_ones.take(layout.field_row[own], axis=0) @ density.fields
            sampler = samplers.get(method, len(fields), replace(density, fields=fields))
            for start, end in zip(states, ends, strict=True):
                chains = Chains.at(start[own], rng)
                sampler.advance(chains, sweeps)
                end[own] = chains.spins
        return ends

    def gradient(self, members: Batch, states: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        couplings, by_member = members.statistics(states, weights)
        fields = self._single.take(members.field_row, axis=0).T @ by_member
        return self.transposed @ np.concatenate([couplings, fields], axis=None)

    def spread_fields(self, matrix: scipy.sparse.csr_array, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        products = np.ascontiguousarray(self._single[rows].T)[:, None] * columns.astype(np.float32, copy=False)
        return matrix @ products.reshape(-1, len(rows))

    @property
    def field_uses(self) -> np.ndarray:
        return super().field_uses @ self._design**2


def spread(matrix: scipy.sparse.csr_array, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`matrix` times each column, which stands in the stretch of parameters that its entry of `rows` names."""
    length, count = columns.shape
    if matrix.shape[1] == length:
        return matrix @ columns.astype(np.float32, copy=False)
    if matrix.shape[1] <= FEW_ROWS * length:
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
