"""Which elements of an Op's inputs each element of its output is made from.

Element numbers are pushed through an Op in place of values, so its own code says where it moves them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.sparse
import pytensor.tensor as pt
import scipy.sparse
from pytensor.compile.mode import Mode
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.signal.conv import AbstractConvolveNd

from .._compat import LOOKUP_OPS, joined_places, reading_op

NOTHING = -1
COPIES = (ViewOp, DeepCopyOp, basic.ScalarFromTensor, basic.TensorFromScalar)
ALONG_AXES = ("Softmax", "LogSoftmax", "LogSumExp", "Argmax", "CumOp")
PRODUCTS = (Dot, pytensor.sparse.math.Dot, pytensor.sparse.math.StructuredDot, AbstractConvolveNd)

# Past this many, a product or a running sum counts as unknown, unless its weights are as many.
_MOST_LINKS = 2**25
_RESHAPERS = (DimShuffle, Reshape, SpecifyShape, JoinDims, SplitDims, basic.Alloc, Repeat)
_MOVERS = (*_RESHAPERS, subtensor.Subtensor, basic.Split, basic.ExtractDiag, *LOOKUP_OPS)


class UnknownStructureError(Exception):
    """The graph does not prove what was asked."""


class Links(NamedTuple):
    """Element `rows[i]` of an output takes element `columns[i]` of an input.

    If the Op is linear, it takes `scale[i]` times that, and times element `weight_index[i]` of any random `weight`.
    """

    rows: np.ndarray
    columns: np.ndarray
    scale: np.ndarray
    weight: Variable | None
    weight_index: np.ndarray


class Evaluation:
    """The graph of `outputs` at one point, which gives its shapes, indices and fixed weights.

    `moving` and `resizing` are the tensors whose values, and whose shapes, may change with those of `unknowns`.
    `relied_on` collects the others whose values an analysis has read. `values` is empty if NumPy cannot run some Op.
    """

    def __init__(
        self, outputs: Sequence[Variable], point: Mapping[Variable, np.ndarray], unknowns: Iterable[Variable]
    ) -> None:
        self.nodes = list(toposort(outputs))
        self.values = _evaluate(outputs, self.nodes, point)
        self.moving = set(unknowns)
        self.resizing: set[Variable] = set()
        self.irregular: set[Apply] = set()
        self.relied_on: set[Variable] = set()
        for node in self.nodes:
            if not self.reads_a_fixed_shape(node):
                self._visit(node)

    def reads_a_fixed_shape(self, node: Apply) -> bool:
        return isinstance(node.op, Shape | Shape_i) and node.inputs[0] not in self.resizing

    def _visit(self, node: Apply) -> None:
        if moving := [place for place, x in enumerate(node.inputs) if x in self.moving]:
            self.moving.update(node.outputs)
        if self.resizing.intersection(node.inputs) or not _only_values_matter(node, moving) or not self.values:
            self.irregular.add(node)
            self.resizing.update(x for x in node.outputs if None in getattr(x.type, "shape", ()))

    def shape(self, variable: Variable) -> tuple[int, ...]:
        return np.shape(self.values[variable])

    def size(self, variable: Variable) -> int:
        return math.prod(self.shape(variable))

    def numbers(self, variable: Variable) -> np.ndarray:
        return np.arange(self.size(variable)).reshape(self.shape(variable))

    def fixed(self, variable: Variable) -> Any:
        """The value of a shape, an index or a weight, which must not change as the chain runs."""
        if variable in self.moving:
            raise UnknownStructureError
        self.relied_on.add(variable)
        return self.values[variable]

    def move(self, node: Apply, numbers: Mapping[int, np.ndarray]) -> list[np.ndarray]:
        """The outputs of an Op that only moves elements, given numbers for some of the inputs that it moves."""
        moved = moved_places(node)
        inputs = [x.type.clone(dtype="int64")() if place in moved else x for place, x in enumerate(node.inputs)]
        values = [
            np.array(numbers[place] if place in numbers else np.full(self.shape(x), NOTHING))
            if place in moved
            else self.fixed(x)
            for place, x in enumerate(node.inputs)
        ]
        if isinstance(node.op, basic.MakeVector):
            return [np.array(values)]
        return perform(node.op.make_node(*inputs), values)

    def links(self, output: Variable, place: int) -> Links:
        """From one input of the Op behind `output`. Fixed weights of zero make no link."""
        node = output.owner
        op = core_op(node)
        if node in self.irregular:
            raise UnknownStructureError
        rows = self.numbers(output)
        columns = self.numbers(node.inputs[place])
        if isinstance(node.op, (Elemwise, *COPIES)):
            return self._elementwise(node, place, rows, columns)
        if isinstance(node.op, CAReduce):
            return make_links(rows if op.axis is None else np.expand_dims(rows, op.axis), columns)
        if isinstance(node.op, CumOp):
            return _cumulative(rows, columns, op.axis or 0)
        if isinstance(op, PRODUCTS) and place < 2:
            return self._product(node, place, rows, columns)
        if is_increment(node) and place < 2:
            return make_links(rows if place == 0 else self._incremented(node, rows), columns)
        if place in moved_places(node):
            origins = self.move(node, {place: columns})[output.index]
            return make_links(rows[origins != NOTHING], origins[origins != NOTHING])
        raise UnknownStructureError

    def _incremented(self, node: Apply, rows: np.ndarray) -> np.ndarray:
        whole = pt.tensor(dtype="int64", shape=(None,) * rows.ndim)
        indices = node.inputs[2:]
        return perform(reading_op(node.op).make_node(whole, *indices), [rows, *map(self.fixed, indices)])[0]

    def _elementwise(self, node: Apply, place: int, rows: np.ndarray, columns: np.ndarray) -> Links:
        op = core_op(node)
        if isinstance(op, ps.Second) and place == 0:
            return make_links(rows.ravel()[:0], columns.ravel()[:0])
        scale = np.float64(-1 if isinstance(op, ps.Neg) or (isinstance(op, ps.Sub) and place) else 1)
        random = []
        for source, symbolic, numeric in _multipliers(node, place):
            if source in self.moving:
                random.append((symbolic, self.shape(source)))
            else:
                with np.errstate(divide="ignore"):
                    scale = scale * numeric(np.asarray(self.fixed(source), float))
        if not random:
            return make_links(rows, columns, scale)
        weights, shapes = zip(*random, strict=True)
        shape = np.broadcast_shapes(*shapes)
        return make_links(rows, columns, scale, pt.mul(*weights), np.arange(math.prod(shape)).reshape(shape))

    def _product(self, node: Apply, place: int, rows: np.ndarray, columns: np.ndarray) -> Links:
        weight = node.inputs[1 - place]
        if scipy.sparse.issparse(self.values[node.inputs[place]]):
            raise UnknownStructureError
        if isinstance(op := core_op(node), AbstractConvolveNd):
            rows, columns, index = _convolution(rows, columns, self.numbers(weight), op.ndim)
            if weight in self.moving:
                return make_links(rows, columns, 1.0, weight, index)
            return make_links(rows, columns, np.ravel(self.fixed(weight))[index])
        if weight not in self.moving:
            return _matrix_product(rows, columns, self.fixed(weight), place)
        if scipy.sparse.issparse(self.values[weight]):
            raise UnknownStructureError
        links = _matrix_product(rows, columns, self.numbers(weight) + 1, place)
        return make_links(links.rows, links.columns, 1.0, weight, links.scale.astype(int) - 1)


def core_op(node: Apply) -> Any:
    """What an Op does to one element, or to one member of a batch."""
    return getattr(node.op, "core_op", node.op.scalar_op if isinstance(node.op, Elemwise) else node.op)


def moved_places(node: Apply) -> list[int]:
    """The inputs whose elements the Op copies to its outputs, if that is all that it does."""
    if isinstance(node.op, _MOVERS):
        return [0]
    if isinstance(node.op, basic.Join):
        return joined_places(node)
    if isinstance(node.op, basic.MakeVector):
        return list(range(len(node.inputs)))
    return [0, 1] if getattr(node.op, "set_instead_of_inc", False) else []


def is_increment(node: Apply) -> bool:
    return not getattr(node.op, "set_instead_of_inc", True) and not getattr(node.op, "ignore_duplicates", False)


def is_index_array(index: Variable) -> bool:
    return getattr(index, "ndim", 0) > 0 and index.dtype != "bool"


def perform(node: Apply, values: list[Any]) -> list[np.ndarray]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, values, storage)
    return [np.asarray(slot[0]) for slot in storage]


def _multipliers(node: Apply, place: int) -> list[tuple[Variable, Variable, Any]]:
    """What an elementwise Op multiplies one input by: each other input, and a function of it, symbolic and numeric."""
    op = core_op(node)
    first, *others = node.inputs
    if isinstance(op, ps.Mul):
        return [(x, x.astype("float64"), np.positive) for own, x in enumerate(node.inputs) if own != place]
    if isinstance(op, ps.TrueDiv) and place == 0:
        return [(others[0], 1 / others[0].astype("float64"), np.reciprocal)]
    if isinstance(op, ps.Switch) and place:
        symbolic, numeric = (pt.neq, np.not_equal) if place == 1 else (pt.eq, np.equal)
        return [(first, symbolic(first, 0).astype("float64"), lambda value: numeric(value, 0))]
    return []


def make_links(rows: Any, columns: Any, scale: Any = 1.0, weight: Variable | None = None, index: Any = 0) -> Links:
    """From arrays that broadcast together."""
    *arrays, scale = np.broadcast_arrays(rows, columns, index, np.asarray(scale, float))
    is_kept = scale != 0
    rows, columns, index = (array[is_kept] for array in arrays)
    return Links(rows, columns, scale[is_kept], weight, index)


def _cumulative(rows: np.ndarray, columns: np.ndarray, axis: int) -> Links:
    if rows.size * rows.shape[axis] > _MOST_LINKS:
        raise UnknownStructureError
    later, earlier = np.tril_indices(rows.shape[axis])
    return make_links(rows.take(later, axis), columns.reshape(rows.shape).take(earlier, axis))


def _matrix_product(rows: np.ndarray, columns: np.ndarray, weights: Any, place: int) -> Links:
    """For ``weights @ input`` if `place` is 1, else for ``input @ weights``."""
    if place == 0:
        rows, columns, weights = (x if x.ndim < 2 else x.T if x.ndim == 2 else x.mT for x in (rows, columns, weights))
    if columns.ndim == 1:
        rows = rows[..., None]
        columns = columns[:, None]
    if weights.ndim == 1:
        rows = rows[None]
        weights = weights[None]
    batch = rows.shape[:-2]
    if scipy.sparse.issparse(weights):
        *at, scale = scipy.sparse.find(weights)
    else:
        weights = np.broadcast_to(weights, batch + weights.shape[-2:])
        at = list(np.nonzero(weights))
        scale = weights[*at]
    if len(scale) * rows.shape[-1] > max(_MOST_LINKS, len(scale)):
        raise UnknownStructureError
    columns = np.broadcast_to(columns, batch + columns.shape[-2:])
    return make_links(rows[*at[:-1]], columns[*at[:-2], at[-1]], scale[:, None])


def _convolution(rows: np.ndarray, columns: np.ndarray, index: np.ndarray, ndim: int) -> list[np.ndarray]:
    """Rows, columns and weights' numbers. In either mode the output is the middle of the full convolution."""
    core = slice(-ndim, None)
    sizes = np.array([x.shape[core] for x in (rows, columns, index)])
    if rows.size * min(sizes[1].prod(), sizes[2].prod()) > _MOST_LINKS:
        raise UnknownStructureError
    if sizes[2].prod() > sizes[1].prod():
        rows, index, columns = _convolution(rows, index, columns, ndim)
        return [rows, columns, index]
    taps = np.indices(sizes[2]).reshape(ndim, -1, 1)
    outputs = np.indices(sizes[0]).reshape(ndim, 1, -1)
    inputs = outputs + ((sizes[1] + sizes[2] - 1 - sizes[0]) // 2)[:, None, None] - taps
    is_inside = ((inputs >= 0) & (inputs < sizes[1][:, None, None])).all(axis=0)
    places = (np.broadcast_to(at, inputs.shape)[:, is_inside] for at in (outputs, inputs, taps))
    return [x[..., *at] for x, at in zip((rows, columns, index), places, strict=True)]


def _only_values_matter(node: Apply, places: list[int]) -> bool:
    """Whether the values of these inputs are known to have no say in the shapes of the outputs."""
    op = node.op
    if isinstance(core_op(node), PRODUCTS):
        return 2 not in places
    if isinstance(op, (Elemwise, CAReduce, Blockwise, basic.MakeVector, basic.Join, *COPIES)):
        return True
    if type(op).__name__ in ALONG_AXES or hasattr(op, "set_instead_of_inc"):
        return True
    if isinstance(op, LOOKUP_OPS):
        return all(place == 0 or is_index_array(node.inputs[place]) for place in places)
    return places == [0] if places and isinstance(op, _MOVERS) else not places


def _evaluate(
    outputs: Sequence[Variable], nodes: list[Apply], point: Mapping[Variable, np.ndarray]
) -> dict[Variable, Any]:
    """Every variable's value, without compiling."""
    variables = {x for node in nodes for x in (*node.inputs, *node.outputs)}.union(outputs)
    wanted = [x for x in variables if not isinstance(x, Constant)]
    try:
        borrowed = [pytensor.Out(x, borrow=True) for x in wanted]
        function = pytensor.function(list(point), borrowed, mode=Mode("py", None), on_unused_input="ignore")
        with np.errstate(all="ignore"):
            values = function(*point.values())
    except (NotImplementedError, ArithmeticError, TypeError, ValueError):
        return {}
    return {
        **point,
        **{x: x.data for x in variables if isinstance(x, Constant)},
        **dict(zip(wanted, values, strict=True)),
    }
