"""The curvature of log Z in the coefficients, as one operator: a sum of dense blocks, plus a low rank.

A small model has one block, its Fisher information. A large one has a block for each node, and a few lifts: the
directions in which the information exceeds the blocks'. Both are held in a sheared basis, in which a coefficient moves
together with the `carried` ones that offset it. In binary or ordinal coding, an edge cannot move far without its
nodes' thresholds.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from ..._kernels.coordinates import BlockLayout, Operator, multiply_blocks

_SOLVER_ROUNDS = 12
_LEAST_CURVATURE = 1e-12


class Block(NamedTuple):
    members: np.ndarray
    matrix: np.ndarray


class Coefficients(NamedTuple):
    """What the operator needs to know of each coefficient."""

    is_field: np.ndarray
    # The least curvature to assume, since chains cannot measure less.
    floor: np.ndarray
    # That of a Gaussian prior without a point mass, else NaN. Only such a coefficient can be carried.
    prior_precision: np.ndarray


class _Factored(NamedTuple):
    members: np.ndarray
    root: np.ndarray  # of the block in the sheared basis
    shear: np.ndarray  # the carried members' rows of the basis
    unshear: np.ndarray  # and of its inverse
    diagonal: np.ndarray
    padding: np.ndarray


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """With the least padding of the diagonal that gets past rounding and redundant parameters."""
    for padding in (1e-7, 1e-5, 1e-3, 1e-1, 1.0):
        padded = np.array(matrix, float, order="F")
        padded[np.diag_indices(len(matrix))] = np.diag(padded) * (1 + padding) + _LEAST_CURVATURE
        try:
            return scipy.linalg.cholesky(padded, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    raise ValueError("The posterior's curvature could not be measured: check that every prior is proper.")


class Curvature:
    """`diagonal` and `padding`, the part of it that is only floor, are in the coefficients' own basis.

    What the fields leave of each block's curvature in the couplings is multiplied by `coupling_share`.
    """

    def __init__(
        self, blocks: Sequence[Block], coefficients: Coefficients, step_size: float, coupling_share: float = 1.0
    ) -> None:
        self.size = size = len(coefficients.floor)
        n_blocks = np.bincount(np.concatenate([block.members for block in blocks]), minlength=size)
        is_carried = ~np.isnan(coefficients.prior_precision) & (n_blocks == 1)
        if len(blocks) > 1:
            is_carried &= coefficients.is_field
        self._single = (blocks[0], coefficients, step_size) if len(blocks) == 1 and coupling_share == 1 else None
        factored = [_factor(block, coefficients, is_carried, step_size, coupling_share) for block in blocks]
        layout = _layout([each.members for each in factored], size)
        self.diagonal = self._block_diagonal = np.bincount(
            layout.member, _join(each.diagonal for each in factored), size
        )
        self.padding = np.bincount(layout.member, _join(each.padding for each in factored), size)
        self._roots = _join((each.root for each in factored), np.float32)
        self._shear = _assemble([(each.members, each.shear) for each in factored], size)
        self._unshear = _assemble([(each.members, each.unshear) for each in factored], size)
        self._shear_transposed = offsets = self._shear.T.tocsr()
        entries = _join((each.root @ each.root.T for each in factored), np.float32)
        on_diagonal = entries[layout.row + np.arange(len(layout.row)) - layout.first]
        self._sheared_diagonal = np.bincount(layout.member, on_diagonal, size) + _LEAST_CURVATURE
        lifts = np.zeros((size, 0), np.float32)
        self.operator = Operator(
            layout, entries, lifts, self._sheared_diagonal, offsets.indptr, offsets.indices, offsets.data
        )

    def set_lifts(self, lifts: np.ndarray) -> None:
        """Add their outer product. They are columns in the sheared basis."""
        self.diagonal = self._block_diagonal + (self.unsheared_score(lifts) ** 2).sum(axis=1)
        self._use_lifts(lifts)

    def along(self, directions: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Columns whose outer products would multiply the curvature along some conjugate directions."""
        products = self.times(directions.T)
        return products * np.sqrt((factors - 1) / ((products.T * directions).sum(axis=1) + _LEAST_CURVATURE))

    def stiffened(self, columns: np.ndarray) -> "Curvature":
        """A copy, plus the outer products of some columns in the coefficients' own basis."""
        stiffer = copy.copy(self)
        stiffer._use_lifts(np.hstack([self.operator.lifts, self.sheared_score(columns)]))
        return stiffer

    def damped(self, columns: np.ndarray) -> "Curvature":
        """The same for very long columns. A single block takes them in, or they would pin each axis that they touch."""
        if self._single is None or not columns.size:
            return self.stiffened(columns)
        block, coefficients, step_size = self._single
        own = columns[block.members]
        matrix = block.matrix + np.diag(self.padding[block.members]) + own @ own.T
        return Curvature([Block(block.members, matrix)], coefficients._replace(floor=0 * coefficients.floor), step_size)

    def _use_lifts(self, lifts: np.ndarray) -> None:
        lifts = np.ascontiguousarray(lifts, np.float32)
        diagonal = self._sheared_diagonal + np.einsum("cr,cr->c", lifts, lifts)
        self.operator = self.operator._replace(lifts=lifts, diagonal=diagonal)

    def sheared_score(self, score: np.ndarray) -> np.ndarray:
        # In mixed precision SciPy would copy the matrix.
        return score + self._shear_transposed @ score.astype(np.float32, copy=False)

    def unsheared_score(self, score: np.ndarray) -> np.ndarray:
        return score + self._unshear.T @ score

    def sheared_change(self, change: np.ndarray) -> np.ndarray:
        return change + self._unshear @ change

    def unsheared_change(self, change: np.ndarray) -> np.ndarray:
        return change + self._shear @ change

    def times(self, changes: np.ndarray) -> np.ndarray:
        """The product with a vector or with columns, in the coefficients' own basis."""
        is_sheared = bool(self._shear.nnz)
        sheared = (self.sheared_change(changes) if is_sheared else changes).astype(np.float32)
        product = self.blocks_times(sheared)
        if (lifts := self.operator.lifts).size:
            product += lifts @ (lifts.T @ sheared)
        return self.unsheared_score(product) if is_sheared else product

    def blocks_times(self, changes: np.ndarray) -> np.ndarray:
        """Without the lifts, in the sheared basis and in single precision."""
        if changes.ndim == 1:
            layout = self.operator.blocks
            product = np.zeros(self.size)
            multiply_blocks(layout, self.operator.entries, changes[layout.member], product)
            return product
        product = np.zeros_like(changes)
        for members, matrix in self._blocks(self.operator.entries):
            product[members] += matrix @ changes[members]
        return product

    def _blocks(self, entries: np.ndarray) -> Iterator[Block]:
        layout = self.operator.blocks
        for first in np.flatnonzero(layout.first == np.arange(len(layout.first))):
            width = layout.width[first]
            matrix = entries[layout.row[first] : layout.row[first] + width**2].reshape(width, width)
            yield Block(layout.member[first : first + width], matrix)

    def solve_blocks(self, scores: np.ndarray) -> np.ndarray:
        """Roughly undo `blocks_times` for each column, by preconditioned conjugate gradients."""
        weights = (1 / self._sheared_diagonal[:, None]).astype(np.float32)
        solution = np.zeros_like(scores)
        residual = scores.copy()
        direction = weights * residual
        length = np.einsum("cr,cr->r", residual, direction)
        for _ in range(_SOLVER_ROUNDS):
            product = self.blocks_times(direction)
            step = length / (np.einsum("cr,cr->r", direction, product) + np.float32(1e-30))
            solution += step * direction
            residual -= step * product
            scaled = weights * residual
            last_length = length
            length = np.einsum("cr,cr->r", residual, scaled)
            direction = scaled + length / (last_length + np.float32(1e-30)) * direction
        return solution

    def noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Columns of Gaussian scores in the sheared basis, whose covariance is the curvature."""
        lifts = self.operator.lifts
        noise = lifts @ rng.standard_normal((lifts.shape[1], count), np.float32)
        for members, root in self._blocks(self._roots):
            noise[members] += root @ rng.standard_normal((len(members), count), np.float32)
        return noise


def _factor(
    block: Block, coefficients: Coefficients, is_carried: np.ndarray, step_size: float, coupling_share: float
) -> _Factored:
    order = np.lexsort((~coefficients.is_field[block.members], ~is_carried[block.members]))
    members = block.members[order]
    matrix = block.matrix[np.ix_(order, order)].astype(float)
    floor = coefficients.floor[members]
    # Only a pivot that falls short is raised. A floor under every threshold would stiffen each edge many times over.
    padding = np.maximum(floor - np.diag(cholesky(matrix + np.diag(1e-2 * floor))) ** 2, 0)
    padding += 1e-2 * floor * (padding > 0)
    shares = np.where(coefficients.is_field[members], 1.0, coupling_share)
    root = cholesky(matrix + np.diag(padding)) * np.sqrt(shares)
    diagonal = np.einsum("ij,ij->i", root, root)
    n_carried = int(is_carried[members].sum())
    shear = unshear = np.zeros((0, len(members)))
    if n_carried:
        leading = root[:n_carried] @ root.T
        prior = step_size * coefficients.prior_precision[members[:n_carried]]
        corner = cholesky(leading[:, :n_carried] + np.diag(prior))
        beside = scipy.linalg.solve_triangular(corner, leading[:, n_carried:], lower=True)
        unshear = np.hstack([corner.T, beside]) / np.diag(corner)[:, None]
        right = np.hstack([np.eye(n_carried), -unshear[:, n_carried:]])
        shear = scipy.linalg.solve_triangular(unshear[:, :n_carried], right, unit_diagonal=True)
        sheared = shear.T @ root[:n_carried]
        sheared[n_carried:] += root[n_carried:]
        root = cholesky(sheared @ sheared.T)
    return _Factored(members, root.astype(np.float32), shear, unshear, diagonal, padding * shares)


def _join(arrays: Iterable[np.ndarray], dtype: type = float) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays], dtype=dtype)


def _layout(blocks: Sequence[np.ndarray], size: int) -> BlockLayout:
    widths = np.array([len(members) for members in blocks])
    member = np.concatenate(blocks).astype(np.int64)
    width = np.repeat(widths, widths)
    first = np.repeat(np.cumsum(widths) - widths, widths)
    slot_start = np.append(0, np.cumsum(np.bincount(member, minlength=size)))
    return BlockLayout(member, first, width, np.cumsum(width) - width, slot_start, np.argsort(member, kind="stable"))


def _assemble(blocks: Sequence[tuple[np.ndarray, np.ndarray]], size: int) -> scipy.sparse.csr_array:
    """What lies above the diagonal in the leading rows of each block."""
    rows = []
    columns = []
    entries = []
    for members, leading_rows in blocks:
        row, column = np.nonzero(np.triu(leading_rows, 1))
        rows.append(members[row])
        columns.append(members[column])
        entries.append(leading_rows[row, column])
    places = _join(rows, np.int32), _join(columns, np.int32)
    return scipy.sparse.csr_array((_join(entries, np.float32), places), (size, size))
