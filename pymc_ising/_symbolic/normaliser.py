"""Exact log Z as a twice differentiable PyTensor Op, over packed parameters with any leading axes."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.rewriting.basic import register_specialize
from pytensor.tensor.variable import TensorVariable

from .._base.arrays import distinct_rows
from .._families import Family
from .blocks import pack_blocks
from .python_op import PythonOp

# Balances the rounding and truncation errors of a central difference: both are about 1e-10.
_DIFFERENCE_STEP = 1e-5


def log_normaliser(family: Family, blocks: Sequence[TensorVariable]) -> TensorVariable:
    """log Z for each member of the parameters' batch. Equal members are summed once."""
    return LogZ(family)(pack_blocks(family, blocks))


class _FamilyOp(PythonOp):
    __props__ = ("family",)

    def __init__(self, family: Family) -> None:
        self.family = family

    def __str__(self) -> str:
        return type(self).__name__


class LogZ(_FamilyOp):
    def make_node(self, packed: TensorVariable) -> Apply:
        return Apply(self, [packed], [pt.tensor(dtype="float64", shape=packed.type.shape[:-1])])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return _solve(self.family, inputs[0], with_means=False)[:1]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return [input_shapes[0][:-1]]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        return [cotangents[0][..., None] * LogZGradient(self.family)(*inputs)[1]]


class LogZGradient(_FamilyOp):
    """log Z and its gradient, which is the mean of the statistics."""

    def make_node(self, packed: TensorVariable) -> Apply:
        return Apply(self, [packed], [pt.tensor(dtype="float64", shape=packed.type.shape[:-1]), packed.type()])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return _solve(self.family, inputs[0], with_means=True)

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return [input_shapes[0][:-1], input_shapes[0]]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        of_log_z, of_means = cotangents
        total = pt.zeros_like(inputs[0])
        if not isinstance(of_log_z.type, DisconnectedType):
            total += of_log_z[..., None] * outputs[1]
        if not isinstance(of_means.type, DisconnectedType):
            total += CovarianceProduct(self.family)(inputs[0], of_means)
        return [total]


class CovarianceProduct(_FamilyOp):
    """The Hessian of log Z times a direction, to about nine digits, by a central difference of the exact means."""

    def make_node(self, packed: TensorVariable, direction: TensorVariable) -> Apply:
        packed, direction = pt.broadcast_arrays(packed, direction.astype("float64"))
        return Apply(self, [packed, direction], [packed.type()])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        packed, direction = inputs
        products = np.empty(packed.shape)
        for index in np.ndindex(packed.shape[:-1]):
            length = np.abs(direction[index]).max(initial=0.0)
            products[index] = 0.0 if length == 0 else np.nan
            if 0 < length < np.inf:
                step = direction[index] / length * _DIFFERENCE_STEP
                ahead, behind = (self.family.moments(packed[index] + sign * step)[1] for sign in (1, -1))
                products[index] = (ahead - behind) / (2 * _DIFFERENCE_STEP) * length
        return [products]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return input_shapes[:1]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        return [grad_not_implemented(self, 0, inputs[0]), self(inputs[0], cotangents[0])]


@_vectorize_node.register(_FamilyOp)
def _with_more_leading_axes(op: _FamilyOp, node: Apply, *inputs: TensorVariable) -> Apply:
    return op.make_node(*inputs)


@register_specialize
@node_rewriter([LogZ])
def local_log_z_from_moments(fgraph: FunctionGraph, node: Apply) -> list | None:
    """Where the gradient is wanted too, one sum gives both."""
    for client, _ in fgraph.clients[node.inputs[0]]:
        if isinstance(client.op, LogZGradient) and client.op.family == node.op.family:
            return [client.outputs[0]]
    return None


def _solve(family: Family, packed: np.ndarray, with_means: bool) -> list[np.ndarray]:
    key = (packed.shape, packed.tobytes())
    last_key, results = family.memo.get("sums", (None, ()))
    if last_key != key or len(results) <= with_means:
        results = _solve_batch(family, packed, with_means)
        family.memo["sums"] = key, results
    # Later Ops may work in place.
    return [np.array(result) for result in results]


def _solve_batch(family: Family, packed: np.ndarray, with_means: bool) -> tuple:
    if packed.ndim == 1:
        return family.moments(packed) if with_means else (family.unpack(packed).log_z(),)
    rows = packed.reshape(-1, packed.shape[-1])
    firsts, sets = distinct_rows(rows)
    log_z = np.empty(len(firsts))
    means = np.empty((len(firsts), rows.shape[1] * with_means))
    for number, row in enumerate(rows[firsts]):
        if with_means:
            log_z[number], means[number] = family.moments(row)
        else:
            log_z[number] = family.unpack(row).log_z()
    log_z = log_z[sets].reshape(packed.shape[:-1])
    return (log_z, means[sets].reshape(packed.shape)) if with_means else (log_z,)
