"""The curvature of log Z in the coefficients, as one operator: a sum of dense blocks, plus a low rank.

A small model has one block, its Fisher information. A large one has a block for each node, and a low-rank correction
for the directions in which the information exceeds the blocks'. Both are held in a *working basis*, in which a
coefficient moves together with the *followers* that offset it: in binary or ordinal coding, an edge cannot move far
without its nodes' thresholds.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from ..._kernels.coordinates import BlockLayout, Offsets, Operator, multiply_blocks

_SOLVER_ROUNDS = 12
_LEAST_CURVATURE = 1e-12
# A pivot below this share of its diagonal entry is only the padding of `cholesky`. It keeps that share of its floor.
_REDUNDANT_PIVOT = 1e-5
_REDUNDANT_SHARE = 0.01


class Block(NamedTuple):
    members: np.ndarray
    matrix: np.ndarray


def zero_blocks(members: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Block]]:
    """One array, and blocks that are views of it. The memory of many small arrays would never be given back."""
    bounds = np.cumsum([0, *(len(own) ** 2 for own in members)])
    entries = np.zeros(bounds[-1], np.float32)
    parts = zip(members, np.split(entries, bounds[1:-1]), strict=False)
    return entries, [Block(own, part.reshape(len(own), len(own))) for own, part in parts]


class Coefficients(NamedTuple):
    """What the operator needs to know of each coefficient."""

    is_field: np.ndarray
    # The least curvature to assume, since chains cannot measure less.
    floor: np.ndarray
    # That of a Gaussian prior without a point mass, else NaN. Only such a coefficient can follow others.
    prior_precision: np.ndarray
    # The inner products of what the coefficients add to the fields, if any two of them add to the same.
    overlaps: scipy.sparse.csr_array | None = None


class _Factored(NamedTuple):
    members: np.ndarray
    to_original: np.ndarray  # the followers' rows of the basis
    to_working: np.ndarray  # and of its inverse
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
        is_follower = ~np.isnan(coefficients.prior_precision) & (n_blocks == 1)
        if len(blocks) > 1:
            is_follower &= coefficients.is_field
        self._single = (blocks[0], coefficients, step_size) if len(blocks) == 1 and coupling_share == 1 else None
        (self._roots, roots), (entries, squares) = (zero_blocks([each.members for each in blocks]) for _ in range(2))
        factored = []
        for block, (_, root), (_, square) in zip(blocks, roots, squares, strict=True):
            root[:], rest = _factor(block, coefficients, is_follower, step_size, coupling_share)
            square[:] = root @ root.T
            factored.append(rest)
        layout = _layout([each.members for each in factored], size)
        self.diagonal = self._block_diagonal = np.bincount(
            layout.member, _join(each.diagonal for each in factored), size
        )
        self.padding = np.bincount(layout.member, _join(each.padding for each in factored), size)
        self._to_original = _assemble([(each.members, each.to_original) for each in factored], size)
        self._to_working = _assemble([(each.members, each.to_working) for each in factored], size)
        self._to_original_transposed = self._to_original.T.tocsr()
        on_diagonal = entries[layout.row + np.arange(len(layout.row)) - layout.first]
        self._working_diagonal = np.bincount(layout.member, on_diagonal, size) + _LEAST_CURVATURE
        low_rank = np.zeros((size, 0), np.float32)
        self.operator = Operator(layout, entries, low_rank, self._working_diagonal, _runs(self._to_original_transposed))

    def set_low_rank(self, low_rank: np.ndarray) -> None:
        """Add their outer product. They are columns in the working basis."""
        self.diagonal = self._block_diagonal + (self.original_gradient(low_rank) ** 2).sum(axis=1)
        self._use_low_rank(low_rank)

    @property
    def is_informed(self) -> np.ndarray:
        """Whether the data bear on each coefficient."""
        return self.diagonal > 2 * self.padding

    def quadratic(self, directions: np.ndarray) -> np.ndarray:
        """The curvature along each row."""
        return (self.times(directions.T).T * directions).sum(axis=1)

    def along(self, directions: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Columns whose outer products would multiply the curvature along some conjugate directions."""
        products = self.times(directions.T)
        return products * np.sqrt((factors - 1) / ((products.T * directions).sum(axis=1) + _LEAST_CURVATURE))

    def stiffened(self, columns: np.ndarray) -> "Curvature":
        """A copy, plus the outer products of some columns in the coefficients' own basis."""
        stiffer = copy.copy(self)
        stiffer._use_low_rank(np.hstack([self.operator.low_rank, self.working_gradient(columns)]))
        return stiffer

    def damped(self, columns: np.ndarray) -> "Curvature":
        """The same for very long columns. A single block takes them in, or they would pin each axis that they touch."""
        if self._single is None or not columns.size:
            return self.stiffened(columns)
        block, coefficients, step_size = self._single
        own = columns[block.members]
        matrix = block.matrix + np.diag(self.padding[block.members]) + own @ own.T
        return Curvature([Block(block.members, matrix)], coefficients._replace(floor=0 * coefficients.floor), step_size)

    def _use_low_rank(self, low_rank: np.ndarray) -> None:
        low_rank = np.ascontiguousarray(low_rank, np.float32)
        diagonal = self._working_diagonal + np.einsum("cr,cr->c", low_rank, low_rank)
        self.operator = self.operator._replace(low_rank=low_rank, diagonal=diagonal)

    def working_gradient(self, score: np.ndarray) -> np.ndarray:
        # In mixed precision SciPy would copy the matrix.
        return score + self._to_original_transposed @ score.astype(np.float32, copy=False)

    def original_gradient(self, score: np.ndarray) -> np.ndarray:
        return score + self._to_working.T @ score

    def working_change(self, change: np.ndarray) -> np.ndarray:
        return change + self._to_working @ change

    def original_change(self, change: np.ndarray) -> np.ndarray:
        return change + self._to_original @ change

    def times(self, changes: np.ndarray) -> np.ndarray:
        """The product with a vector or with columns, in the coefficients' own basis."""
        has_followers = bool(self._to_original.nnz)
        working = (self.working_change(changes) if has_followers else changes).astype(np.float32)
        product = self.blocks_times(working)
        if (low_rank := self.operator.low_rank).size:
            product += low_rank @ (low_rank.T @ working)
        return self.original_gradient(product) if has_followers else product

    def blocks_times(self, changes: np.ndarray) -> np.ndarray:
        """Without the low-rank part, in the working basis and in single precision."""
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
        weights = (1 / self._working_diagonal[:, None]).astype(np.float32)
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
        """Columns of Gaussian scores in the working basis, whose covariance is the curvature."""
        low_rank = self.operator.low_rank
        noise = low_rank @ rng.standard_normal((low_rank.shape[1], count), np.float32)
        for members, root in self._blocks(self._roots):
            noise[members] += root @ rng.standard_normal((len(members), count), np.float32)
        return noise


def _factor(
    block: Block, coefficients: Coefficients, is_follower: np.ndarray, step_size: float, coupling_share: float
) -> tuple[np.ndarray, _Factored]:
    """The root of the block in the working basis, and what else is known of it."""
    order = np.lexsort((~coefficients.is_field[block.members], ~is_follower[block.members]))
    members = block.members[order]
    matrix = block.matrix[np.ix_(order, order)].astype(float)
    floor = coefficients.floor[members]
    # Only a pivot that falls short is raised. A floor under every threshold would stiffen each edge many times over.
    padding = np.maximum(floor - np.diag(cholesky(matrix + np.diag(1e-2 * floor))) ** 2, 0)
    padding += 1e-2 * floor * (padding > 0)
    padding[_is_idle(members, coefficients, padding > 0)] *= _REDUNDANT_SHARE
    shares = np.where(coefficients.is_field[members], 1.0, coupling_share)
    root = cholesky(matrix + np.diag(padding)) * np.sqrt(shares)
    diagonal = np.einsum("ij,ij->i", root, root)
    n_followers = int(is_follower[members].sum())
    to_original = to_working = np.zeros((0, len(members)))
    if n_followers:
        leading = root[:n_followers] @ root.T
        prior = step_size * coefficients.prior_precision[members[:n_followers]]
        corner = cholesky(leading[:, :n_followers] + np.diag(prior))
        beside = scipy.linalg.solve_triangular(corner, leading[:, n_followers:], lower=True)
        to_working = np.hstack([corner.T, beside]) / np.diag(corner)[:, None]
        right = np.hstack([np.eye(n_followers), -to_working[:, n_followers:]])
        to_original = scipy.linalg.solve_triangular(to_working[:, :n_followers], right, unit_diagonal=True)
        working = to_original.T @ root[:n_followers]
        working[n_followers:] += root[n_followers:]
        root = cholesky(working @ working.T)
    return root, _Factored(members, to_original, to_working, diagonal, padding * shares)


def _is_idle(members: np.ndarray, coefficients: Coefficients, is_padded: np.ndarray) -> np.ndarray:
    """Whether earlier members can undo all that each does to the fields, as when every level has a threshold.

    Along such a direction the curvature is known to be zero, and a floor would only slow the walk through the prior.
    It is still needed if one of those others has a floor: lowering all the levels but one is raising that one.
    """
    is_idle = np.zeros(len(members), bool)
    is_field = coefficients.is_field[members]
    if coefficients.overlaps is not None and is_field.any():
        overlaps = coefficients.overlaps[members[is_field]][:, members[is_field]]
        is_redundant = np.diag(cholesky(overlaps.toarray())) ** 2 < _REDUNDANT_PIVOT * overlaps.diagonal()
        _, component = connected_components(overlaps, directed=False)
        is_idle[is_field] = is_redundant & ~np.isin(component, component[is_padded[is_field] & ~is_redundant])
    return is_idle


def _join(arrays: Iterable[np.ndarray], dtype: type = float) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays], dtype=dtype)


def _layout(blocks: Sequence[np.ndarray], size: int) -> BlockLayout:
    widths = np.array([len(members) for members in blocks])
    member = np.concatenate(blocks).astype(np.int64)
    width = np.repeat(widths, widths)
    first = np.repeat(np.cumsum(widths) - widths, widths)
    slot_start = np.append(0, np.cumsum(np.bincount(member, minlength=size)))
    return BlockLayout(member, first, width, np.cumsum(width) - width, slot_start, np.argsort(member, kind="stable"))


def _runs(axes: scipy.sparse.csr_array) -> Offsets:
    """Loops over consecutive coefficients can be vectorised."""
    places = np.union1d(axes.indptr, 1 + np.flatnonzero(np.diff(axes.indices) != 1))
    indices = np.searchsorted(places, axes.indptr), axes.indices[places[:-1]], places
    start, first, place = (each.astype(np.uint64) for each in indices)
    return Offsets(start, first, place, axes.data)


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
