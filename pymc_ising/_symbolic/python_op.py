"""PyTensor Ops that are computed by NumPy code, on the C and numba backends alike."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numba
import numpy as np
from pytensor.graph.basic import Apply
from pytensor.link.numba.dispatch import basic as numba_basic

from .._base.sources import source_digest
from .._compat import PortableOp


class PythonOp(PortableOp):
    """Subclasses give `make_node`, `compute` and `output_shapes`, and `pullback` if they have a gradient.

    Their ``__props__`` must have a `repr` that tells different values apart.
    """

    # Part of the key of PyTensor's cache, which holds pickled Ops that a later version could not use.
    source_key: ClassVar[str] = source_digest(__name__)

    def __init_subclass__(cls) -> None:
        if cls.__module__.partition(".")[0] == __name__.partition(".")[0]:
            cls.source_key = source_digest(cls.__module__)

    @abstractmethod
    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        """New arrays, one for each output."""

    @abstractmethod
    def output_shapes(self, node: Apply, input_shapes: list) -> list: ...

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], storage: list) -> None:
        for cell, variable, value in zip(storage, node.outputs, self.compute(*inputs), strict=True):
            cell[0] = np.asarray(value, variable.dtype)


def _compute(op: PythonOp, dtypes: tuple[str, ...], inputs: tuple) -> Any:
    values = op.compute(*map(np.asarray, inputs))
    outputs = tuple(np.asarray(value, dtype, order="C") for value, dtype in zip(values, dtypes, strict=True))
    return outputs if len(outputs) > 1 else outputs[0]


@numba_basic.register_funcify_and_cache_key(PythonOp)
def _call_from_numba(op: PythonOp, node: Apply, **kwargs: Any) -> tuple[Callable, str]:
    """Step out of compiled code for the call. PyTensor's own fallback does too, but warns and is never cached."""
    dtypes = tuple(output.dtype for output in node.outputs)
    types = [numba.types.Array(numba.from_dtype(np.dtype(out.dtype)), out.ndim, "C") for out in node.outputs]
    returned = numba.types.Tuple(types) if len(types) > 1 else types[0]

    def compute(inputs: tuple) -> Any:
        return _compute(op, dtypes, inputs)

    @numba_basic.numba_njit
    def call(*inputs: np.ndarray) -> Any:
        with numba.objmode(outputs=returned):
            outputs = compute(inputs)
        return outputs  # noqa: RET504 (numba forbids a return inside the block)

    key = (op.source_key, type(op), op._props(), str(returned))
    return call, hashlib.sha256(repr(key).encode()).hexdigest()
