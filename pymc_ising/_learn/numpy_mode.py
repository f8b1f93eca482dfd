"""The PyTensor mode that the gradients run in.

A gradient is a dozen operations on whole arrays, so generated C or numba code would cost seconds of compiling and
gain nothing. It runs on PyTensor's Python machine, with the costly nodes rewritten into direct calls.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import node_rewriter, out2in
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum

from .._kernels.products import binary_product, sigmoid

# After all of PyTensor's own rewrites.
_LAST = 150


class Routine(Op):
    """A function of arrays that returns a new array of a known type."""

    __props__ = ("function", "result")

    def __init__(self, function: Callable[..., np.ndarray], result: Any) -> None:
        self.function = function
        self.result = result

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [self.result()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = self.function(*inputs)


def quick_mode(rows: Any) -> Mode:
    """For graphs in which the matrix `rows` holds only zeros and ones."""

    @node_rewriter([Dot, Sum, Elemwise])
    def call_directly(_: Any, node: Apply) -> list | None:
        result = node.outputs[0].type
        found = _routine_for(node, rows.name)
        if found is None or not result.ndim or any(part.dtype != result.dtype for part in found[1]):
            return None
        return [Routine(found[0], result)(*found[1])]

    query = RewriteDatabaseQuery(["fast_run"], exclude=["cxx_only", "BlasOpt", "fusion", "inplace"])
    return Mode("py", query).register((out2in(call_directly), _LAST))


def _routine_for(node: Apply, name: str) -> tuple[Callable[..., np.ndarray], list] | None:
    op = node.op
    first = node.inputs[0]
    if isinstance(op, Dot):
        source = first.owner.inputs[0] if first.owner and isinstance(first.owner.op, DimShuffle) else first
        is_binary = source.owner is None and source.name == name and node.inputs[1].ndim == 2
        return (binary_product, node.inputs) if is_binary else None
    if isinstance(op, Sum):
        if op.axis != (0,) or first.ndim != 2:
            return None
        is_product = first.owner and isinstance(getattr(first.owner.op, "scalar_op", None), ps.Mul)
        return _sum_of_products, first.owner.inputs if is_product else [first]
    function = _ELEMENTWISE.get(type(op.scalar_op))
    return (function, node.inputs) if function else None


def _product(*factors: np.ndarray) -> np.ndarray:
    return reduce(np.multiply, sorted(factors, key=np.size))


def _sum(*terms: np.ndarray) -> np.ndarray:
    return reduce(np.add, terms)


def _sum_of_products(*factors: np.ndarray) -> np.ndarray:
    """The column sums of a product. Where one factor is a column, BLAS does it without a temporary."""
    smallest, *others = sorted(factors, key=lambda factor: factor.shape[1])
    if others and smallest.shape == (len(rest := _product(*others)), 1):
        return smallest[:, 0] @ rest
    return _product(*factors).sum(axis=0)


_ELEMENTWISE: dict[type, Callable] = {ps.Mul: _product, ps.Add: _sum, ps.Neg: np.negative, ps.Sigmoid: sigmoid}
