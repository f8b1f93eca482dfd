"""Where a graph is linear, and its matrix there.

Sparse matrices are pushed through the graph, so the cost is one evaluation and the matrices' own entries. Whatever is
not known to be linear counts as not linear.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape, Shape_i
from scipy.sparse import csr_array, vstack

from .elements import COPIES, PRODUCTS, Evaluation, Links, UnknownStructureError, core_op, is_increment, moved_places

# Sums in narrower types may overflow, and those of bools are not sums.
_EXACT_TYPES = ("float32", "float64", "int32", "int64")
# No matrix may have more entries than this, unless a tensor of the graph has as many elements.
_MOST_ENTRIES = 2**24


class Scaling(NamedTuple):
    """The columns from `start` on are the columns `parents`, times the elements `elements` of a random weight."""

    start: int
    parents: np.ndarray
    elements: np.ndarray


def varying_with(outputs: Sequence[Variable], sources: Iterable[Variable]) -> set[Variable]:
    """The variables whose values depend on those of the sources, and not just on their shapes."""
    varying = set(sources)
    for node in toposort(outputs):
        if not isinstance(node.op, Shape | Shape_i) and not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return varying


def is_linear(node: Apply, varying: Collection[Variable]) -> bool:
    """Whether the outputs are a constant plus a linear function of the inputs that vary, all at once."""
    places = [place for place, source in enumerate(node.inputs) if source in varying]
    op = core_op(node)
    if moved := moved_places(node):
        return set(places) <= set(moved) and _output_holds(node, places)
    if isinstance(node.op, COPIES) or isinstance(op, ps.Identity | ps.Second):
        return True
    if isinstance(op, ps.Switch):
        return 0 not in places
    if not _has_exact_arithmetic(node):
        return False
    if isinstance(op, PRODUCTS):
        return places in ([0], [1])
    if isinstance(node.op, Elemwise) and isinstance(op, ps.Mul | ps.TrueDiv):
        return places == [0] or (len(places) == 1 and isinstance(op, ps.Mul))
    if is_increment(node):
        return set(places) <= {0, 1}
    is_sum = isinstance(node.op, Sum) or (isinstance(node.op, CumOp) and node.op.mode == "add")
    return is_sum or isinstance(op, ps.Add | ps.Sub | ps.Neg | ps.Cast)


def _output_holds(node: Apply, places: Iterable[int]) -> bool:
    """Whether these inputs keep their values in the output's dtype. An integer tensor truncates floats."""
    return all(_holds(node.outputs[0].dtype, node.inputs[place].dtype) for place in places)


def _holds(target: str, source: str) -> bool:
    return np.can_cast(source, target, "same_kind" if target in ("float32", "float64") else "safe")


def _has_exact_arithmetic(node: Apply) -> bool:
    """Whether no operand or partial result is truncated, or held in a narrow type."""
    dtype = getattr(node.outputs[0].type, "dtype", None)
    accumulator = getattr(node.op, "acc_dtype", None) or dtype
    if dtype not in _EXACT_TYPES or accumulator not in _EXACT_TYPES:
        return False
    operands = [getattr(x.type, "dtype", dtype) for x in node.inputs[: 2 if is_increment(node) else None]]
    # Of three operands or more, two narrow ones may be combined first, in their own type.
    has_narrow_step = isinstance(core_op(node), ps.Add | ps.Mul) and sum(x not in _EXACT_TYPES for x in operands) > 1
    return not has_narrow_step and all(_holds(target, x) for x in operands for target in (accumulator, dtype))


def linear_inputs(
    outputs: Sequence[Variable], varying: Collection[Variable], stop: Callable[[Variable], bool] = lambda _: False
) -> list[Variable]:
    """The furthest variables that the outputs are known to be linear in, going no further where `stop` says so."""
    found = []
    seen = set()
    stack = [output for output in outputs if output in varying]
    while stack:
        if (variable := stack.pop()) in seen:
            continue
        seen.add(variable)
        if variable.owner and is_linear(variable.owner, varying) and not stop(variable):
            stack += [source for source in variable.owner.inputs if source in varying]
        else:
            found.append(variable)
    return found


def jacobian(
    outputs: Sequence[Variable], inputs: Sequence[Variable], point: Mapping[Variable, np.ndarray]
) -> csr_array:
    """The matrix from the `linear_inputs` to the outputs, both flat and side by side, with all else as at `point`."""
    return LinearForm(outputs, inputs, Evaluation([*outputs, *inputs], point, ())).matrix


class LinearForm:
    """``outputs = constant + matrix @ (multipliers(weights) * inputs[source])``, all flat and side by side.

    The first columns are the inputs' elements. Each further one is an element times elements of random `weights`.
    """

    def __init__(self, outputs: Sequence[Variable], inputs: Sequence[Variable], evaluation: Evaluation) -> None:
        if not evaluation.values:
            raise UnknownStructureError
        bounds = np.cumsum([0, *map(evaluation.size, inputs)])
        self.source = np.arange(bounds[-1])
        self.weights: list[Variable] = []
        self._scalings: list[Scaling] = []
        self._limit = most_entries(evaluation)
        identity = csr_array((np.ones(bounds[-1]), self.source, np.arange(bounds[-1] + 1)), (bounds[-1],) * 2)
        matrices = {x: identity[start:stop] for x, start, stop in zip(inputs, bounds, bounds[1:], strict=False)}
        for node in toposort(outputs, blockers=inputs):
            places = [place for place, x in enumerate(node.inputs) if x in matrices]
            for output in node.outputs if places and not isinstance(node.op, Shape | Shape_i) else ():
                height = evaluation.size(output)
                parts = [self._push(evaluation.links(output, at), matrices[node.inputs[at]], height) for at in places]
                matrices[output] = sum(map(self._widened, parts[1:]), self._widened(parts[0]))
        parts = [matrices.get(x, csr_array((evaluation.size(x), 0))) for x in outputs]
        self.matrix = vstack([self._widened(part) for part in parts], format="csr")

    def multipliers(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        """For each column, given the values of `weights`."""
        multipliers = np.ones(len(self.source))
        for (start, parents, elements), weight in zip(self._scalings, weights, strict=True):
            multipliers[start : start + len(parents)] = multipliers.take(parents) * weight.take(elements)
        return multipliers

    def _widened(self, matrix: csr_array) -> csr_array:
        return csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], len(self.source)))

    def _push(self, links: Links, matrix: csr_array, height: int) -> csr_array:
        if links.weight is None:
            return through(links, matrix, height, self._limit)
        _check_entries(links, matrix, self._limit)
        entries = matrix[links.columns].tocoo()
        width = len(self.source)
        pairs, columns = np.unique(links.weight_index[entries.row] * width + entries.col, return_inverse=True)
        elements, parents = np.divmod(pairs, max(width, 1))
        self.weights.append(links.weight)
        self._scalings.append(Scaling(width, parents, elements))
        self.source = np.append(self.source, self.source[parents])
        data = links.scale[entries.row] * entries.data
        return csr_array((data, (links.rows[entries.row], width + columns)), (height, len(self.source)))


def through(links: Links, matrix: csr_array, height: int, limit: int) -> csr_array:
    """An output's rows, from those of an input."""
    _check_entries(links, matrix, limit)
    return (
        csr_array((links.scale.astype(matrix.dtype), (links.rows, links.columns)), (height, matrix.shape[0])) @ matrix
    )


def most_entries(evaluation: Evaluation) -> int:
    return max(_MOST_ENTRIES, *(2 * getattr(value, "size", 0) for value in evaluation.values.values()))


def _check_entries(links: Links, matrix: csr_array, limit: int) -> None:
    by_row = np.bincount(links.rows, np.diff(matrix.indptr)[links.columns])
    if (by_row if links.weight is not None else np.minimum(by_row, matrix.shape[1])).sum() > limit:
        raise UnknownStructureError
