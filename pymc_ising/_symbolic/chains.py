"""The forward-backward algorithm as PyTensor Ops, for observed and hidden chains in discrete or continuous time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.tensor.exceptions import ShapeError
from pytensor.tensor.variable import TensorVariable

from .._markov.layout import lay_out
from .._markov.paths import draw_paths, filter_forward
from .._markov.process import ChainArrays, ChainForm, build_trellis, parameter_gradients
from .python_op import PythonOp

_N_ARRAYS = len(ChainArrays._fields)
_LAPSES = ChainArrays._fields.index("lapses")


class _ChainOp(PythonOp):
    __props__: tuple[str, ...] = ("form",)

    def __init__(self, form: ChainForm) -> None:
        self.form = form

    def __str__(self) -> str:
        return type(self).__name__


class LayOut(_ChainOp):
    """A `StepLayout`, from which steps are seen, the matrix that leaves each, and their times. All end in the steps."""

    __props__ = ("form", "to_the_end")

    def __init__(self, form: ChainForm, to_the_end: bool) -> None:
        super().__init__(form)
        self.to_the_end = to_the_end
        # Data containers are no constants, but seldom change.
        self._last: tuple | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_last": None}

    def make_node(self, *inputs: TensorVariable) -> Apply:
        kinds = ["int64"] * 4 + ["float64", "int64"]
        return Apply(self, list(inputs), [pt.vector(dtype=kind) for kind in kinds])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        key = [(array.shape, array.tobytes()) for array in inputs]
        if (last := self._last) is None or last[0] != key:
            self._last = last = key, _lay_out(self.form, inputs[0], inputs[1], inputs[2], self.to_the_end)
        return [np.array(array) for array in last[1]]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        raise ShapeError("The lengths depend on the data.")

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[place == 2 and output.dtype == "float64" for output in node.outputs] for place in range(3)]


def _lay_out(form: ChainForm, is_seen: np.ndarray, matrix_of: np.ndarray, times: np.ndarray, to_the_end: bool) -> Any:
    *batch, length = is_seen.shape
    shape = (int(np.prod(batch)), length)
    steps = np.broadcast_to(matrix_of, (*batch, max(length - 1, 0))).reshape(shape[0], max(length - 1, 0))
    clock = np.broadcast_to(times, is_seen.shape).reshape(shape) if form.is_continuous else None
    return lay_out(is_seen.reshape(shape), steps, clock, form.start == "first", to_the_end)


class ForwardPass(_ChainOp):
    """From `ChainArrays`, each sequence's log-likelihood, followed by what the backward pass needs."""

    def make_node(self, *arrays: TensorVariable) -> Apply:
        outputs = [pt.dvector(), pt.dmatrix(), pt.vector(dtype="int8"), pt.dtensor3()]
        return Apply(self, list(arrays), outputs)

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        trellis = build_trellis(self.form, ChainArrays(*inputs))
        return [*filter_forward(trellis), np.array(trellis.tables[: None if self.form.is_continuous else 0])]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        shapes = ChainArrays(*input_shapes)
        n_tables = shapes.lapses[0] if self.form.is_continuous else pt.constant(0, dtype="int64")
        return [shapes.initial_of, shapes.log_evidence, shapes.initial_of, (n_tables, *shapes.matrices[1:])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[given.dtype.startswith("float"), False, False, False] for given in node.inputs]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        found = [*BackwardPass(self.form)(*inputs, *outputs[1:], cotangents[0])]
        found += [DisconnectedType()() for _ in inputs[len(found) :]]
        found[_LAPSES] = grad_not_implemented(self, _LAPSES, inputs[_LAPSES], "Scale the rates, not the times.")
        return found


class BackwardPass(_ChainOp):
    """The gradient in the first three `ChainArrays`, from those, the forward pass and a weight for each sequence."""

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [given.type() for given in inputs[:3]])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        arrays = ChainArrays(*inputs[:_N_ARRAYS])
        *filtered, tables, weights = inputs[_N_ARRAYS:]
        trellis = build_trellis(self.form, arrays, tables)
        return parameter_gradients(self.form, arrays, trellis, tuple(filtered), weights)

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return input_shapes[:3]


class DrawPaths(_ChainOp):
    """Paths in the shape of some uniforms, with -1 at steps that come before the first state.

    After the uniforms it takes the first states' sequences, `initial`, `initial_of`, `matrices`, `matrix_of` and times.
    """

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [pt.tensor(dtype="int64", shape=inputs[0].type.shape)])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        uniforms, given, initial, initial_of, matrices, matrix_of, times = inputs
        form = replace(self.form, exact=())
        given = np.broadcast_to(given, uniforms.shape)
        is_first = np.isfinite(given) & (np.isfinite(given).cumsum(axis=-1) == 1)
        if form.start == "first" and not is_first.any():
            raise ValueError('A chain with initial="first" is drawn from its observed first states, and has none.')
        cells, *layout = _lay_out(form, is_first, matrix_of, times, to_the_end=True)
        is_possible = ~is_first.ravel()[cells, None] | (given.ravel()[cells, None] == np.arange(matrices.shape[1]))
        starts = np.broadcast_to(initial_of, uniforms.shape[:-1]).ravel()
        trellis = build_trellis(
            form, ChainArrays(initial, matrices, np.where(is_possible, 0, -np.inf), starts, *layout)
        )
        paths = np.full(uniforms.shape, -1)
        paths.flat[cells] = draw_paths(trellis, filter_forward(trellis), uniforms.ravel()[cells])
        return [paths]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return input_shapes[:1]
