"""Terms that carry a cheaper formula for their own sum."""

from collections.abc import Sequence

import numpy as np
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize
from pytensor.tensor.variable import TensorVariable

from .python_op import PythonOp


class WithTotal(PythonOp):
    """The first input as it is. The second, a scalar, must equal its sum.

    A log-likelihood has one term a row, which `az.loo` needs. A sampler needs only their sum, and that comes
    from sufficient statistics at a cost that does not grow with the rows.
    """

    __props__ = ()

    def make_node(self, terms: TensorVariable, total: TensorVariable) -> Apply:
        return Apply(self, [terms, total], [terms.type()])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return [inputs[0].copy()]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return input_shapes[:1]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        return [cotangents[0], DisconnectedType()()]


@register_canonicalize
@node_rewriter([Sum])
def local_sum_from_total(fgraph: FunctionGraph, node: Apply) -> list | None:
    source = node.inputs[0].owner
    output = node.outputs[0]
    if source and isinstance(source.op, WithTotal) and output.ndim == source.inputs[1].ndim == 0:
        return [source.inputs[1].astype(output.dtype)]
    return None


@node_rewriter([WithTotal])
def local_drop_total(fgraph: FunctionGraph, node: Apply) -> list:
    return node.inputs[:1]


# Right after canonicalisation, which has then had its chance.
optdb.register("local_drop_total", in2out(local_drop_total), "fast_run", "fast_compile", position=1.1)
