"""Which one cell of a field, if any, each element of a graph's tensors depends on.

Cell numbers are pushed through the graph in place of values. An Op that moves elements moves their numbers, and one
that combines elements must find the same number in all of them. Whatever is not known to be local counts as coupled,
which costs speed and never exactness.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ..._compat import LOOKUP_OPS, joined_places

NO_CELL = -1

_MOVERS = (DimShuffle, Reshape, SpecifyShape, subtensor.Subtensor, basic.Alloc, basic.Split, *LOOKUP_OPS)
_COPIES = (ViewOp, DeepCopyOp, basic.ScalarFromTensor, basic.TensorFromScalar)
_ALONG_AXES = ("Softmax", "LogSoftmax", "LogSumExp", "Argmax", "CumOp")


class _CoupledError(Exception):
    """Some element depends on two cells, or cannot be shown not to."""


class Locality:
    """The analysis of the graph of `outputs` at one `point`, which gives its shapes and indices.

    `cells[v]` holds a cell number or `NO_CELL` for each element of a local tensor, `coupled` the other tensors that
    depend on the field, and `indices` those whose values the analysis rests on.
    """

    def __init__(self, outputs: Sequence[Variable], field: Variable, point: Mapping[Variable, np.ndarray]) -> None:
        self.cells = {field: np.arange(point[field].size).reshape(point[field].shape)}
        self.coupled: set[Variable] = set()
        self.indices: set[Variable] = set()
        # The tensors whose values, and those whose shapes, may change as the chain runs.
        self._moving = set(point)
        self._resizing: set[Variable] = set()
        nodes = list(toposort(outputs))
        self._values = _evaluate(nodes, point)
        for node in nodes:
            self._visit(node)
        del self._values

    def depends(self, variable: Variable) -> bool:
        return variable in self.cells or variable in self.coupled

    def _visit(self, node: Apply) -> None:
        if isinstance(node.op, Shape | Shape_i) and node.inputs[0] not in self._resizing:
            return
        if moving := [place for place, x in enumerate(node.inputs) if x in self._moving]:
            self._moving.update(node.outputs)
        may_resize = bool(self._resizing.intersection(node.inputs)) or not _only_values_matter(node, moving)
        if may_resize:
            self._resizing.update(x for x in node.outputs if None in getattr(x.type, "shape", ()))
        if not any(map(self.depends, node.inputs)):
            return
        try:
            if may_resize or self.coupled.intersection(node.inputs) or not self._values:
                raise _CoupledError
            for output, cells in zip(node.outputs, self._follow(node), strict=True):
                self.cells[output] = np.broadcast_to(cells, np.shape(self._values[output]))
        except _CoupledError:
            self.coupled.update(node.outputs)

    def _follow(self, node: Apply) -> Sequence[np.ndarray]:
        op = node.op
        local = [self.cells[x] for x in node.inputs if x in self.cells]
        if isinstance(op, (Elemwise, *_COPIES)):
            return [_merge(local)] * len(node.outputs)
        if isinstance(op, basic.MakeVector):
            return [np.array([self._cells_of(x) for x in node.inputs])]
        if isinstance(op, LOOKUP_OPS) and node.inputs[0] not in self.cells:
            return [_merge([self._look_up(node, index) for index in node.inputs if index in self.cells])]
        if isinstance(op, _MOVERS):
            return self._move(node, [0])
        if isinstance(op, basic.Join):
            return self._move(node, joined_places(node))
        if getattr(op, "set_instead_of_inc", False):
            return self._move(node, [0, 1])
        if isinstance(op, CAReduce) or type(op).__name__ in _ALONG_AXES:
            merged = _merge_along(local[0], op.axis)
            result_shape = np.shape(self._values[node.outputs[0]])
            return [merged if merged.ndim == len(result_shape) else merged.reshape(result_shape)]
        if is_matrix_product(node):
            return [
                _merge(
                    [_merge_along(self.cells[x], -1 - side) for side, x in enumerate(node.inputs) if x in self.cells]
                )
            ]
        if isinstance(op, Blockwise):
            return self._follow_batches(node)
        raise _CoupledError

    def _follow_batches(self, node: Apply) -> list[np.ndarray]:
        n_batch = node.op.batch_ndim(node)
        parts = [self.cells[x] for x in node.inputs if x in self.cells]
        merged = _merge([_merge_along(c, range(n_batch, c.ndim)).reshape(c.shape[:n_batch]) for c in parts])
        return [merged.reshape(merged.shape + (1,) * (output.ndim - n_batch)) for output in node.outputs]

    def _cells_of(self, variable: Variable) -> np.ndarray:
        return self.cells.get(variable, np.broadcast_to(NO_CELL, np.shape(self._values[variable])))

    def _index(self, variable: Variable) -> Any:
        """The value of a shape or an index, which must not change as the chain runs."""
        if variable in self._moving:
            raise _CoupledError
        self.indices.add(variable)
        return self._values[variable]

    def _move(self, node: Apply, moved: list[int]) -> list[np.ndarray]:
        values = [self._cells_of(x) if place in moved else self._index(x) for place, x in enumerate(node.inputs)]
        inputs = [x.type.clone(dtype="int64")() if place in moved else x for place, x in enumerate(node.inputs)]
        return _perform(node.op.make_node(*inputs), [np.array(v) if p in moved else v for p, v in enumerate(values)])

    def _look_up(self, node: Apply, index: Variable) -> np.ndarray:
        """The cells behind ``table[..., index, ...]``, read from a table that holds its own positions on that axis."""
        table, *indices = node.inputs
        if index.dtype == "bool":
            raise _CoupledError
        # Other integer arrays pick a row of the table, and have no say in which cell an element depends on.
        others = {x: self._values[x] if _is_index_array(x) else self._index(x) for x in indices if x is not index}
        sizes = np.shape(self._values[table])
        stand_in = node.op.make_node(pytensor.tensor.tensor(dtype="int64", shape=(None,) * len(sizes)), *indices)

        def read(axis: int, length: int, positions: np.ndarray) -> np.ndarray:
            own = np.arange(length).reshape([-1 if other == axis else 1 for other in range(len(sizes))])
            own = np.broadcast_to(own, (*sizes[:axis], length, *sizes[axis + 1 :]))
            return _perform(stand_in, [own, *(others.get(x, positions) for x in indices)])[0]

        zeros = np.zeros_like(self.cells[index])
        for axis, size in enumerate(sizes):
            try:
                if (read(axis, max(size, 2), zeros) != read(axis, max(size, 2), zeros - 1)).all():
                    return (
                        read(axis, max(size, int(self.cells[index].max(initial=NO_CELL)) + 2), self.cells[index] + 1)
                        - 1
                    )
            except IndexError:
                break
        raise _CoupledError


def is_matrix_product(node: Apply) -> bool:
    return isinstance(getattr(node.op, "core_op", node.op), Dot) and all(x.ndim >= 2 for x in node.inputs)


def _only_values_matter(node: Apply, places: list[int]) -> bool:
    """Whether the values of these inputs are known to have no say in the shapes of the outputs."""
    op = node.op
    if isinstance(op, (Elemwise, CAReduce, Blockwise, Dot, basic.MakeVector, basic.Join, *_COPIES)):
        return True
    if type(op).__name__ in _ALONG_AXES or hasattr(op, "set_instead_of_inc"):
        return True
    if isinstance(op, LOOKUP_OPS):
        return all(place == 0 or _is_index_array(node.inputs[place]) for place in places)
    return places == [0] if places and isinstance(op, _MOVERS) else not places


def _is_index_array(index: Variable) -> bool:
    return getattr(index, "ndim", 0) > 0 and index.dtype != "bool"


def _merge(parts: Sequence[np.ndarray]) -> np.ndarray:
    merged = functools.reduce(np.maximum, parts)
    if any(((part != merged) & (part != NO_CELL)).any() for part in parts):
        raise _CoupledError
    return merged


def _merge_along(cells: np.ndarray, axes: Any) -> np.ndarray:
    axes = None if axes is None else tuple(np.atleast_1d(axes).astype(int).tolist())
    merged = cells.max(axis=axes, keepdims=True, initial=NO_CELL)
    _merge([cells, merged])
    return merged


def _perform(node: Apply, values: list[Any]) -> list[np.ndarray]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, values, storage)
    return [np.asarray(slot[0]) for slot in storage]


def _evaluate(nodes: list[Apply], point: Mapping[Variable, np.ndarray]) -> dict[Variable, Any]:
    """Every variable's value, without compiling. Empty if some Op cannot run that way."""
    variables = {x for node in nodes for x in (*node.inputs, *node.outputs)}
    wanted = [x for x in variables if not isinstance(x, Constant)]
    try:
        function = pytensor.function(list(point), wanted, mode=Mode("py", None), on_unused_input="ignore")
        with np.errstate(all="ignore"):
            values = function(*point.values())
    except (NotImplementedError, ArithmeticError, ValueError):
        return {}
    return {x: x.data for x in variables if isinstance(x, Constant)} | dict(zip(wanted, values, strict=True))
