"""Parameters that many rows of a batch share, as their distinct rows and an index.

``J[group]``, ``shared + difference[group]`` and ``design @ effects`` differ between rows only through data. Rows with
equal data have equal parameters, so the graph is rebuilt on one row of each kind, and no array has rows × edges cells.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rvs_in_graph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.exceptions import ShapeError
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.variable import TensorVariable

from .._base.arrays import distinct_rows
from .._compat import LOOKUP_OPS
from .._families import Family
from .._symbolic.python_op import PythonOp
from .compiled import plain_function

# A tensor, and its axis along which the rows lie.
Source = tuple[TensorVariable, int]


def is_random(blocks: Sequence[TensorVariable]) -> bool:
    """Whether anything but constants and `pm.Data` feeds the parameters."""
    return bool(list(explicit_graph_inputs(blocks)) or rvs_in_graph(list(blocks)))


def split_lookups(
    family: Family, blocks: Sequence[TensorVariable], follows_data: bool
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """Shorter blocks, and the index into their first axis for the couplings and for the fields.

    An index is a scalar where its blocks are left as they were. It is a constant, found from what `pm.Data` holds now,
    unless it `follows_data`.
    """
    ranks = [block.ndim - len(shape) for block, shape in zip(blocks, family.block_shapes, strict=True)]
    couplings, coupling_index = _shorten(blocks[:1], ranks[:1], follows_data)
    fields, field_index = _shorten(blocks[1:], ranks[1:], follows_data)
    return [*couplings, *fields], [coupling_index, field_index]


def _shorten(
    blocks: Sequence[TensorVariable], ranks: list[int], follows_data: bool
) -> tuple[list[TensorVariable], TensorVariable]:
    """Blocks that broadcast against one another. `ranks` count their batch axes."""
    unchanged = list(blocks), pt.constant(0, dtype="int64")
    by_row, keys = row_keys(blocks, ranks)
    if not keys:
        return unchanged
    firsts, index = RowSets()(*(pt.moveaxis(key, axis, 0) for key, axis in keys))
    if not follows_data or all(isinstance(source, Constant) for source in graph_inputs([index])):
        firsts, index = (pt.constant(array) for array in plain_function([], [firsts, index])())
        if len(firsts.data) == len(index.data):
            return unchanged
    shorter = {(key, axis): key[(*[slice(None)] * axis, firsts)] for key, axis in keys}
    return on_other_rows(blocks, by_row, shorter, firsts.shape[0]), index


def row_keys(blocks: Sequence[TensorVariable], ranks: list[int]) -> tuple[list[TensorVariable], list[Source]]:
    """The blocks that differ between rows, and the data through which alone they do, if that can be shown."""
    by_row = [block for block, rank in zip(blocks, ranks, strict=True) if rank == max(ranks) > 0]
    by_row = [block for block in by_row if not block.broadcastable[0]]
    keys = _keys([(block, 0) for block in by_row])
    # Where a block is itself data, its rows are in memory already.
    return by_row, [] if any(key in by_row for key, _ in keys) else keys


def on_other_rows(
    blocks: Sequence[TensorVariable],
    by_row: list[TensorVariable],
    keys: Mapping[Source, TensorVariable],
    n_rows: TensorVariable,
) -> list[TensorVariable]:
    """The blocks, with other rows of data in place of each key."""

    @cache
    def rebuilt(variable: TensorVariable, axis: int) -> TensorVariable:
        if (variable, axis) in keys:
            return keys[variable, axis]
        node = variable.owner
        inputs = list(node.inputs)
        for place, own_axis in _row_inputs(variable, axis).items():
            inputs[place] = rebuilt(inputs[place], own_axis)
        if isinstance(node.op, SpecifyShape | Alloc):
            inputs[1 + axis] = n_rows
        return node.op.make_node(*inputs).outputs[variable.index]

    return [rebuilt(block, 0) if block in by_row else block for block in blocks]


def _keys(sources: list[Source]) -> list[Source]:
    """The data through which alone the tensors differ from row to row. Empty unless that can be shown."""
    keys = []
    seen = set()
    while sources:
        if (source := sources.pop()) in seen:
            continue
        seen.add(source)
        variable, axis = source
        if places := _row_inputs(variable, axis):
            sources += [(variable.owner.inputs[place], own_axis) for place, own_axis in places.items()]
        elif is_random([variable]):
            return []
        else:
            keys.append(source)
    return keys


def _row_inputs(variable: TensorVariable, axis: int) -> dict[int, int]:
    """If each row depends only on the same row of some inputs: the place of each, and its axis of rows."""
    if (node := variable.owner) is None or not node.inputs:
        return {}
    op, first = node.op, node.inputs[0]
    places: dict[int, int] = {}
    if isinstance(op, Elemwise | ViewOp):
        places = dict.fromkeys(range(len(node.inputs)), axis)
    elif isinstance(op, SpecifyShape | Alloc) and first.ndim == variable.ndim:
        places = {0: axis}
    elif isinstance(op, DimShuffle) and op.new_order[axis] != "x":
        places = {0: op.new_order[axis]}
    elif isinstance(getattr(op, "core_op", op), Dot) and axis == 0 and first.ndim == 2 >= node.inputs[1].ndim:
        places = {0: 0}
    elif isinstance(op, LOOKUP_OPS) and axis == 0:
        places = _index_inputs(node)
    return {place: own for place, own in places.items() if node.inputs[place].type.shape[own] != 1}


def _index_inputs(node: Apply) -> dict[int, int]:
    """Where the first axis is indexed by integers, the indices' own axes lead the result."""
    indices = {place: x for place, x in enumerate(node.inputs) if place and isinstance(x, TensorVariable)}
    leads = 1 in indices and not isinstance((getattr(node.op, "idx_list", None) or [0])[0], slice)
    if not leads or not indices[1].ndim or any(index.dtype == "bool" for index in indices.values()):
        return {}
    rank = max(index.ndim for index in indices.values())
    return {place: 0 for place, index in indices.items() if index.ndim == rank}


class RowSets(PythonOp):
    """Of some tensors side by side: the first row of each set of equal ones, and each row's set."""

    __props__ = ()

    def make_node(self, *keys: TensorVariable) -> Apply:
        return Apply(self, keys, [pt.lvector(), pt.lvector()])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        columns = [key.reshape(len(key), key.size // max(len(key), 1)) for key in inputs]
        return distinct_rows(np.concatenate(columns, axis=1, dtype=float))

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        raise ShapeError("The number of distinct rows depends on the values.")
