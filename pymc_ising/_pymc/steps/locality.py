"""Which cells of a field each element of a graph's tensors depends on.

Cell numbers are pushed through the graph in place of values. An Op that moves elements moves their numbers, and one
that combines elements must find the same number in all of them. Past that point the sets of cells are sparse matrices.
Whatever is not known to be local counts as coupled, which costs speed and never exactness.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import Dot
from scipy.sparse import csr_array

from ..._compat import LOOKUP_OPS
from ..elements import (
    ALONG_AXES,
    COPIES,
    PRODUCTS,
    Evaluation,
    UnknownStructureError,
    core_op,
    is_index_array,
    make_links,
    moved_places,
    perform,
)
from ..elements import NOTHING as NO_CELL
from ..linearity import most_entries, through


class Locality:
    """`cells[v]` holds a cell number or `NO_CELL` for each element of a tensor whose elements have one cell at most.

    `coupled` holds the other tensors that depend on the field.
    """

    def __init__(self, evaluation: Evaluation, field: Variable, shape: tuple[int, ...]) -> None:
        self.evaluation = evaluation
        self.field = field
        self.shape = shape
        self.n_cells = int(np.prod(shape))
        self.cells = {field: np.arange(self.n_cells).reshape(shape)}
        self.coupled: set[Variable] = set()
        for node in evaluation.nodes:
            if any(map(self.depends, node.inputs)) and not evaluation.reads_a_fixed_shape(node):
                self._visit(node)

    def depends(self, variable: Variable) -> bool:
        return variable in self.cells or variable in self.coupled

    def patterns(self, tensors: Sequence[Variable]) -> list[csr_array]:
        """For each tensor, whether each element may depend on each cell. Raises `UnknownStructureError`."""
        found: dict[Variable, csr_array] = {}

        def pattern(tensor: Variable) -> csr_array:
            if tensor not in found:
                cells = self.cells[tensor].ravel()
                rows = np.flatnonzero(cells != NO_CELL)
                found[tensor] = csr_array((np.ones(len(rows), bool), (rows, cells[rows])), (len(cells), self.n_cells))
            return found[tensor]

        needed = set(tensors)
        nodes = list(toposort(tensors))
        for node in reversed(nodes):
            if needed.intersection(node.outputs) & self.coupled:
                needed.update(node.inputs)
        for output in (x for node in nodes for x in node.outputs if x in needed and x in self.coupled):
            inputs = {place: pattern(x) for place, x in enumerate(output.owner.inputs) if self.depends(x)}
            first, *others = (self._spread(output, place, own) for place, own in inputs.items())
            found[output] = sum(others, first)
        return list(map(pattern, tensors))

    def _spread(self, output: Variable, place: int, pattern: csr_array) -> csr_array:
        """The part of an output's pattern that comes from one input."""
        node = output.owner
        evaluation = self.evaluation
        if node in evaluation.irregular:
            raise UnknownStructureError
        rows = evaluation.numbers(output)
        columns = evaluation.numbers(node.inputs[place])
        limit = most_entries(evaluation)
        if isinstance(node.op, LOOKUP_OPS) and place:
            if self.depends(node.inputs[0]):
                raise UnknownStructureError
            columns = self._look_up(node, node.inputs[place], columns)
        elif type(node.op).__name__ in ALONG_AXES or (_is_batched(node) and not isinstance(core_op(node), PRODUCTS)):
            axes = range(node.op.batch_ndim(node), columns.ndim) if _is_batched(node) else node.op.axis
            shape = columns.sum(_axes(axes), keepdims=True).shape
            groups = np.arange(np.prod(shape, dtype=int)).reshape(shape)
            pattern = through(make_links(groups, columns), pattern, groups.size, limit)
            columns = _aligned(groups, node, rows.shape)
        else:
            return through(evaluation.links(output, place), pattern, rows.size, limit)
        return through(make_links(rows, columns), pattern, rows.size, limit)

    def _visit(self, node: Apply) -> None:
        try:
            if node in self.evaluation.irregular or self.coupled.intersection(node.inputs):
                raise UnknownStructureError
            for output, cells in zip(node.outputs, self._follow(node), strict=True):
                self.cells[output] = np.broadcast_to(cells, self.evaluation.shape(output))
        except UnknownStructureError:
            self.coupled.update(node.outputs)

    def _follow(self, node: Apply) -> Sequence[np.ndarray]:
        op = node.op
        local = {place: self.cells[x] for place, x in enumerate(node.inputs) if x in self.cells}
        if isinstance(op, (Elemwise, *COPIES)):
            return [_merge(list(local.values()))] * len(node.outputs)
        if isinstance(op, LOOKUP_OPS) and 0 not in local:
            return [_merge([self._look_up(node, node.inputs[place], cells) for place, cells in local.items()])]
        if moved_places(node):
            return self.evaluation.move(node, local)
        if isinstance(op, CAReduce) or type(op).__name__ in ALONG_AXES:
            return [_aligned(_merge_along(local[0], op.axis), node, self.evaluation.shape(node.outputs[0]))]
        if isinstance(core_op(node), Dot) and all(x.ndim >= 2 for x in node.inputs):
            return [_merge([_merge_along(cells, -1 - side) for side, cells in local.items()])]
        if _is_batched(node):
            parts = [_merge_along(cells, range(op.batch_ndim(node), cells.ndim)) for cells in local.values()]
            return [_merge([_aligned(part, node, self.evaluation.shape(x)) for part in parts]) for x in node.outputs]
        raise UnknownStructureError

    def _look_up(self, node: Apply, index: Variable, numbers: np.ndarray) -> np.ndarray:
        """Where ``table[..., index, ...]`` takes the index's `numbers`, read from a table that holds its positions."""
        table, *indices = node.inputs
        evaluation = self.evaluation
        if index.dtype == "bool":
            raise UnknownStructureError
        # Other integer arrays pick a row of the table, and have no say in which cell an element depends on.
        others = {
            x: evaluation.values[x] if is_index_array(x) else evaluation.fixed(x) for x in indices if x is not index
        }
        sizes = evaluation.shape(table)
        stand_in = node.op.make_node(pytensor.tensor.tensor(dtype="int64", shape=(None,) * len(sizes)), *indices)

        def read(axis: int, length: int, positions: np.ndarray) -> np.ndarray:
            own = np.arange(length).reshape([-1 if other == axis else 1 for other in range(len(sizes))])
            own = np.broadcast_to(own, (*sizes[:axis], length, *sizes[axis + 1 :]))
            return perform(stand_in, [own, *(others.get(x, positions) for x in indices)])[0]

        zeros = np.zeros_like(numbers)
        for axis, size in enumerate(sizes):
            try:
                if (read(axis, max(size, 2), zeros) != read(axis, max(size, 2), zeros - 1)).all():
                    return read(axis, max(size, int(numbers.max(initial=NO_CELL)) + 2), numbers + 1) - 1
            except IndexError:
                break
        raise UnknownStructureError


def _is_batched(node: Apply) -> bool:
    return isinstance(node.op, Blockwise)


def _aligned(pooled: np.ndarray, node: Apply, shape: tuple[int, ...]) -> np.ndarray:
    """An input whose pooled axes have length 1, made to broadcast against an output of this shape."""
    if _is_batched(node):
        n_batch = node.op.batch_ndim(node)
        return pooled.reshape(pooled.shape[:n_batch] + (1,) * (len(shape) - n_batch))
    return pooled if pooled.ndim == len(shape) else pooled.reshape(shape if pooled.size != 1 else (1,) * len(shape))


def _axes(axes: Any) -> tuple[int, ...] | None:
    return None if axes is None else tuple(np.atleast_1d(axes).astype(int).tolist())


def _merge(parts: Sequence[np.ndarray]) -> np.ndarray:
    merged = functools.reduce(np.maximum, parts)
    if any(((part != merged) & (part != NO_CELL)).any() for part in parts):
        raise UnknownStructureError
    return merged


def _merge_along(cells: np.ndarray, axes: Any) -> np.ndarray:
    merged = cells.max(axis=_axes(axes), keepdims=True, initial=NO_CELL)
    _merge([cells, merged])
    return merged
