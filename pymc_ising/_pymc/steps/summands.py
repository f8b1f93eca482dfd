"""A term of a model's log-probability, taken apart into weighted summands and checks of its parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape

from ..._compat import joined_places
from ..elements import Evaluation, core_op
from ..linearity import is_linear
from .locality import Locality


class Summand(NamedTuple):
    part: Variable
    weight: Variable | None

    @property
    def weighted(self) -> Variable:
        return self.part if self.weight is None else self.part * self.weight


class OpenedTerm(NamedTuple):
    """If all checks are true throughout, the term is `unchecked`: the sum of its summands' elements, and a constant.

    If one of the `outer_checks` fails, it is -inf. The `inner_checks` guard only a part, as in a mixture.
    """

    unchecked: Variable
    summands: list[Summand]
    outer_checks: list[Variable]
    inner_checks: list[Variable]

    @property
    def checks(self) -> list[Variable]:
        return self.outer_checks + self.inner_checks

    @property
    def tensors(self) -> list[Variable]:
        return [summand.part for summand in self.summands] + self.checks


def open_terms(
    terms: Sequence[Variable], value: Variable, point: Mapping[Variable, np.ndarray]
) -> tuple[list[OpenedTerm], Locality]:
    """The results share one copy of the graph, in which equal expressions are one variable."""
    bare = [([logp], outer, inner) for logp, outer, inner in map(without_checks, terms)]
    outputs = [x for groups in bare for group in groups for x in group]
    graph = FunctionGraph(outputs=outputs, copy_inputs=False, copy_orphans=False)
    MergeOptimizer().rewrite(graph)
    locality = Locality(Evaluation(graph.outputs, point, point), value, point[value].shape)
    merged = iter(graph.outputs)
    opened = []
    for groups in bare:
        [logp], *conditions = ([next(merged) for _ in group] for group in groups)
        outer, inner = ([leaf for one in some for leaf in _conjuncts(one, locality)] for some in conditions)
        opened.append(OpenedTerm(logp, list(_summands(logp, None, locality)), outer, inner))
    return opened, locality


def all_true(checks: Sequence[Variable]) -> Variable:
    return pt.all([pt.all(check) for check in checks]) if checks else pt.as_tensor(np.array(True))


def with_all_cells(outputs: list[Variable], value: Variable, level: int, shape: tuple[int, ...]) -> list[Variable]:
    filled = value.type.filter_variable(pt.full(shape, level, value.dtype))
    return graph_replace(outputs, {value: filled}, strict=False)


def without_checks(term: Variable) -> tuple[Variable, list[Variable], list[Variable]]:
    """The term as if its checks all passed, the conditions of those around the whole of it, and the others."""
    graph = FunctionGraph(outputs=[term], copy_inputs=False, copy_orphans=False)
    around = set()
    node = graph.outputs[0].owner
    while node and isinstance(node.op, CheckParameterValue | pt.basic.Alloc | SpecifyShape | ViewOp):
        around.add(node)
        node = node.inputs[0].owner
    outer: list[Variable] = []
    inner: list[Variable] = []
    for node in graph.toposort():
        if isinstance(node.op, CheckAndRaise):
            (outer if node in around else inner).extend(node.inputs[1:])
            graph.replace(node.outputs[0], node.inputs[0])
    return graph.outputs[0], outer, inner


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


def _summands(total: Variable, weight: Variable | None, locality: Locality) -> Iterator[Summand]:
    """Tensors whose weighted elements add up to those of `total`, less a constant: sums are opened where coupled."""
    if total in locality.coupled and (rebuild := _linear_map(total, locality)):
        for place, part in enumerate(total.owner.inputs):
            if locality.depends(part):
                yield from _summands(part, _input_weight(total, place, rebuild, weight), locality)
    elif locality.depends(total):
        yield Summand(total, weight)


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
