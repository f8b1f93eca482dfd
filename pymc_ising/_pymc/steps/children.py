"""What the rest of a model says about a field: log factors by cell where it is separable, else a function."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ..._compat import joined_places
from ..elements import NOTHING, Evaluation, core_op
from ..linearity import is_linear
from .locality import Locality


class Children:
    """The log-probability terms that depend on `value`, split by whether they are sums over its cells.

    For a separable term, one evaluation for each of `levels`, with all cells at it, gives every cell's log factors:
    `by_level` are those tensors, for `log_factors` to add up. `valid` says whether all passed the terms' checks of
    their parameters, in which case every mixture of them does.
    """

    def __init__(
        self, terms: Sequence[Variable], value: Variable, levels: Sequence[int], point: dict[Variable, np.ndarray]
    ) -> None:
        self.terms = list(terms)
        self.coupled = []
        self.by_level: list[Variable] = []
        self._cells: list[np.ndarray | None] = []
        self._size = point[value].size
        self._n_levels = len(levels)
        bare, conditions = zip(*map(without_checks, terms), strict=True) if terms else ((), ())
        evaluation = Evaluation([*bare, *(one for some in conditions for one in some)], point, point)
        locality = Locality(evaluation, value, point[value].shape)
        pieces: list[tuple[Variable, Variable | None]] = []
        checks: list[Variable] = []
        for term, logp, own_conditions in zip(terms, bare, conditions, strict=True):
            own_pieces = list(_summands(logp, None, locality))
            own_checks = [leaf for one in own_conditions for leaf in _conjuncts(one, locality)]
            if locality.coupled.intersection([*(part for part, _ in own_pieces), *own_checks]):
                self.coupled.append(term)
            else:
                pieces = pieces + own_pieces
                checks = checks + own_checks
        outputs = [part if weight is None else part * weight for part, weight in pieces]
        outputs.append(pt.all([pt.all(check) for check in checks]) if checks else pt.as_tensor(np.array(True)))
        evaluations = [_with_all_cells(outputs, value, level, point[value].shape) for level in levels]
        self.valid = pt.all([at_level.pop() for at_level in evaluations])
        for (part, _), *at_levels in zip(pieces, *evaluations, strict=True):
            cells = locality.cells[part].ravel()
            self._cells.append(None if np.array_equal(cells, np.arange(self._size)) else cells - NOTHING)
            self.by_level.append(pt.stack([one.astype("float64").ravel() for one in at_levels]))
        self._indexing = [
            x for x in ancestors(evaluation.relied_on, _shapes(evaluation.relied_on)) if isinstance(x, SharedVariable)
        ]
        self._data = [x for x in ancestors(terms) if isinstance(x, SharedVariable)]
        self._structure = self._read_structure()

    @np.errstate(invalid="ignore")
    def log_factors(self, by_level: Sequence[np.ndarray]) -> np.ndarray:
        """Shape (levels, cells)."""
        parts = [
            part if cells is None else np.array([np.bincount(cells, row, self._size + 1)[1:] for row in part])
            for cells, part in zip(self._cells, by_level, strict=True)
        ]
        return sum(parts[1:], parts[0]) if parts else np.zeros((self._n_levels, self._size))

    def is_outdated(self) -> bool:
        """Whether `pm.set_data` has changed a shape or an index that the analysis rests on."""
        return self._read_structure() != self._structure

    def _read_structure(self) -> list[Any]:
        shapes = [getattr(x.container.value, "shape", None) for x in self._data]
        return shapes + [np.asarray(x.container.value).tobytes() for x in self._indexing]


def _shapes(variables: set[Variable]) -> list[Variable]:
    return [x for x in ancestors(variables) if x.owner and isinstance(x.owner.op, Shape | Shape_i)]


def _with_all_cells(outputs: list[Variable], value: Variable, level: int, shape: tuple[int, ...]) -> list[Variable]:
    filled = value.type.filter_variable(pt.full(shape, level, value.dtype))
    return graph_replace(outputs, {value: filled}, strict=False)


def without_checks(term: Variable) -> tuple[Variable, list[Variable]]:
    """The term as if its checks all passed, and their conditions."""
    graph = FunctionGraph(outputs=[term], copy_inputs=False, copy_orphans=False)
    conditions = []
    for node in graph.toposort():
        if isinstance(node.op, CheckAndRaise):
            conditions += node.inputs[1:]
            graph.replace(node.outputs[0], node.inputs[0])
    return graph.outputs[0], conditions


def _conjuncts(condition: Variable, locality: Locality) -> Iterator[Variable]:
    """The tensors that must be true throughout for the condition to hold."""
    node = condition.owner
    joins = (All, DimShuffle, pt.basic.MakeVector, pt.basic.Join, pt.basic.ScalarFromTensor)
    if condition in locality.coupled and (
        isinstance(node.op, joins)
        or (isinstance(getattr(node.op, "scalar_op", None), ps.AND) and condition.dtype == "bool")
    ):
        for place in joined_places(node) if isinstance(node.op, pt.basic.Join) else range(len(node.inputs)):
            yield from _conjuncts(node.inputs[place], locality)
    else:
        yield condition


def _summands(
    total: Variable, weight: Variable | None, locality: Locality
) -> Iterator[tuple[Variable, Variable | None]]:
    """Tensors whose weighted elements add up to those of `total`, less a constant: sums are opened where coupled."""
    if total in locality.coupled and (rebuild := _linear_map(total, locality)):
        for place, part in enumerate(total.owner.inputs):
            if locality.depends(part):
                yield from _summands(part, _input_weight(total, place, rebuild, weight), locality)
    elif locality.depends(total):
        yield total, weight


def _linear_map(total: Variable, locality: Locality) -> Callable[..., Variable] | None:
    """The operation behind `total`, if it is linear in the inputs that depend on the field."""
    node = total.owner
    op = core_op(node)
    if not is_linear(node, [part for part in node.inputs if locality.depends(part)]):
        return None
    if isinstance(op, Sum):
        return lambda part: part.sum(op.axis)
    if isinstance(op, ViewOp | ps.Identity | ps.Cast):
        return lambda part: part * 1.0
    # An Op that can drop elements is left shut: a weight of zero would not cancel one that is infinite.
    keeps_all = isinstance(op, ps.Add | ps.Sub | ps.Neg | ps.Mul | ps.TrueDiv | Dot)
    return node.op if keeps_all or isinstance(op, DimShuffle | Reshape | SpecifyShape | pt.basic.Alloc) else None


def _input_weight(total: Variable, place: int, rebuild: Callable[..., Variable], weight: Variable | None) -> Variable:
    """The weight of each element of one input. It is a gradient, taken in floats since integers have none."""
    inputs = list(total.owner.inputs)
    part = inputs[place]
    inputs[place] = inputs[place].type.clone(dtype="float64")()
    output = rebuild(*inputs)
    gradient = pytensor.grad(pt.sum(output if weight is None else output * weight), inputs[place])
    return graph_replace(gradient, {inputs[place]: part.astype("float64")}, strict=False)
