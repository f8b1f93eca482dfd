"""Plain array arithmetic as a sequence of NumPy calls.

numba or C takes seconds to compile a graph, and PyTensor's own interpreter is several times slower than this. Nothing
is fused, so it suits graphs that are evaluated about once per draw, and not those of an inner loop.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors
from pytensor.link.basic import JITLinker
from pytensor.link.utils import fgraph_to_python
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from .._compat import INDEXING_OPS, SLICE_OPS

_ARITHMETIC = (Elemwise, CAReduce, pt.math.Dot)
_ARRANGING = (*INDEXING_OPS, DimShuffle, Reshape, ViewOp, pt.basic.Alloc, pt.basic.Join, pt.basic.MakeVector)
_SHAPES = (Shape, Shape_i, SpecifyShape, pt.basic.ScalarFromTensor, pt.basic.TensorFromScalar, *SLICE_OPS)
_REWRITES = RewriteDatabaseQuery(include=["fast_run"], exclude=["fusion", "inplace", "BlasOpt", "cxx_only"])


def arithmetic_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable], compile_kwargs: dict | None
) -> pytensor.compile.Function | None:
    """None if the graph is anything but plain arithmetic, or if the user has chosen a mode."""
    if (compile_kwargs or {}).get("mode") is not None or pytensor.config.mode != "Mode":
        return None
    if all(isinstance(x.owner.op, (*_ARITHMETIC, *_ARRANGING, *_SHAPES)) for x in ancestors(outputs) if x.owner):
        with contextlib.suppress(NotImplementedError):
            mode = Mode(_NumPyLinker(), _REWRITES)
            return pm.pytensorf.compile(inputs, outputs, mode=mode, on_unused_input="ignore", trust_input=True)
    return None


class _NumPyLinker(JITLinker):
    def fgraph_convert(self, fgraph: FunctionGraph, *arguments: Any, **options: Any) -> Callable:
        return fgraph_to_python(fgraph, _call_of)

    def jit_compile(self, fn: Callable) -> Callable:
        return np.errstate(all="ignore")(fn)

    def create_thunk_inputs(self, storage_map: dict) -> list:
        return [storage_map[variable] for variable in self.fgraph.inputs]


def _call_of(op: Op, node: Apply, **options: Any) -> Callable:
    op.prepare_node(node, None, None, "py")
    if isinstance(op, Elemwise):
        return _elementwise(op, np.dtype(node.outputs[0].dtype))

    def perform(*inputs: np.ndarray) -> Any:
        storage = [[None] for _ in node.outputs]
        op.perform(node, inputs, storage)
        return storage[0][0] if len(storage) == 1 else [value for [value] in storage]

    return perform


def _elementwise(op: Elemwise, dtype: np.dtype) -> Callable:
    if isinstance(op.scalar_op, Cast):
        return lambda x: x.astype(dtype)
    if (function := op.nfunc) is None:
        raise NotImplementedError(f"NumPy has no function for {op}.")
    if isinstance(function, np.ufunc) and dtype.kind != "b":
        # Left to itself, NumPy takes the exponential of an int8 in float16.
        function = functools.partial(function, dtype=dtype)
    if op.scalar_op.nin < 0:
        return lambda *terms: np.asarray(functools.reduce(function, terms), dtype)
    return lambda *inputs: np.asarray(function(*inputs), dtype)
