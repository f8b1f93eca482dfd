"""What the rest of a model says about a field: a log-odds for each cell where it is separable, else a function."""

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
from pytensor.tensor.shape import Shape, Shape_i

from .locality import NO_CELL, Locality, is_matrix_product


class Children:
    """The log-probability terms that depend on `value`, split by whether they are sums over its cells.

    For a separable term, one evaluation with all cells low and one with all high give every cell's log-odds:
    `differences` are those tensors, for `log_odds` to add up. `valid` says whether both passed the terms' checks of
    their parameters, in which case every mixture of the two does.
    """

    def __init__(self, terms: Sequence[Variable], value: Variable, low: int, point: dict[Variable, np.ndarray]) -> None:
        self.terms, self.coupled = list(terms), []
        self.differences: list[Variable] = []
        self._cells: list[np.ndarray | None] = []
        self._size = point[value].size
        bare, conditions = zip(*map(_without_checks, terms), strict=True) if terms else ((), ())
        locality = Locality([*bare, *(one for some in conditions for one in some)], value, point)
        pieces: list[tuple[Variable, Variable | None]] = []
        checks: list[Variable] = []
        for term, logp, own_conditions in zip(terms, bare, conditions, strict=True):
            own_pieces = list(_summands(logp, None, locality))
            own_checks = [leaf for one in own_conditions for leaf in _conjuncts(one, locality)]
            if locality.coupled.intersection([*(part for part, _ in own_pieces), *own_checks]):
                self.coupled.append(term)
            else:
                pieces, checks = pieces + own_pieces, checks + own_checks
        outputs = [part if weight is None else part * weight for part, weight in pieces]
        outputs.append(pt.all([pt.all(check) for check in checks]) if checks else pt.as_tensor(np.array(True)))
        at_low, at_high = (_with_all_cells(outputs, value, level, point[value].shape) for level in (low, 1))
        self.valid = at_low.pop() & at_high.pop()
        for (part, _), lower, higher in zip(pieces, at_low, at_high, strict=True):
            cells = locality.cells[part].ravel()
            self._cells.append(None if np.array_equal(cells, np.arange(self._size)) else cells - NO_CELL)
            self.differences.append((higher.astype("float64") - lower).ravel())
        self._indexing = [
            x for x in ancestors(locality.indices, _shapes(locality.indices)) if isinstance(x, SharedVariable)
        ]
        self._data = [x for x in ancestors(terms) if isinstance(x, SharedVariable)]
        self._structure = self._read_structure()

    def log_odds(self, differences: Sequence[np.ndarray]) -> np.ndarray:
        """Infinite where the terms rule one value out, and NaN where they rule out both."""
        total = np.zeros(self._size)
        with np.errstate(invalid="ignore"):
            for cells, difference in zip(self._cells, differences, strict=True):
                total += difference if cells is None else np.bincount(cells, difference, self._size + 1)[1:]
        return total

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


def _without_checks(term: Variable) -> tuple[Variable, list[Variable]]:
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
        for part in node.inputs:
            # On PyMC 5, a join's first input is its axis.
            if part.ndim or not isinstance(node.op, pt.basic.Join):
                yield from _conjuncts(part, locality)
    else:
        yield condition


def _summands(
    total: Variable, weight: Variable | None, locality: Locality
) -> Iterator[tuple[Variable, Variable | None]]:
    """Tensors whose weighted elements add up to those of `total`, less a constant: sums are opened where coupled."""
    if total in locality.coupled and (rebuild := _linear_map(total, locality)):
        for place, part in enumerate(total.owner.inputs):
            if locality.depends(part):
                yield from _summands(part, _pull_back(total, place, rebuild, weight), locality)
    elif locality.depends(total):
        yield total, weight


def _linear_map(total: Variable, locality: Locality) -> Callable[..., Variable] | None:
    """The operation behind `total`, if it is linear in the inputs that depend on the field."""
    node, scalar_op = total.owner, getattr(total.owner.op, "scalar_op", None)
    moving = [place for place, part in enumerate(node.inputs) if locality.depends(part)]
    if isinstance(node.op, Sum):
        return lambda part: part.sum(node.op.axis)
    if isinstance(node.op, pt.elemwise.CAReduce):
        return None
    if isinstance(node.op, ViewOp) or isinstance(scalar_op, ps.Identity):
        return lambda part: part * 1.0
    if isinstance(scalar_op, ps.Cast) and total.dtype.startswith("float"):
        return lambda part: part * 1.0
    is_product = isinstance(scalar_op, ps.Mul) or isinstance(node.op, Dot) or is_matrix_product(node)
    is_linear = (
        isinstance(scalar_op, ps.Add | ps.Sub | ps.Neg)
        or (is_product and len(moving) == 1)
        or (moving == [0] and (isinstance(scalar_op, ps.TrueDiv) or isinstance(node.op, DimShuffle)))
    )
    return node.op if is_linear and total.dtype != "bool" else None


def _pull_back(total: Variable, place: int, rebuild: Callable[..., Variable], weight: Variable | None) -> Variable:
    """The weight of each element of one input. It is a gradient, taken in floats since integers have none."""
    inputs = list(total.owner.inputs)
    part, inputs[place] = inputs[place], inputs[place].type.clone(dtype="float64")()
    output = rebuild(*inputs)
    gradient = pytensor.grad(pt.sum(output if weight is None else output * weight), inputs[place])
    return graph_replace(gradient, {inputs[place]: part.astype("float64")}, strict=False)
