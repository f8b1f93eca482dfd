"""Graphs of a model's value variables, as functions that steps call."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs

from .._mcmc.rows import Point

__all__ = ["Point", "PointFunction", "plain_function"]


class PointFunction:
    """A compiled function of `inputs`, given a point for the model's other variables."""

    def __init__(
        self, model: pm.Model, inputs: Sequence[Variable], outputs: Sequence[Variable], compile_kwargs: dict | None
    ) -> None:
        others = [value for value in explicit_graph_inputs(outputs) if value not in inputs]
        self._other_types = [(value.name, value.dtype) for value in others]
        self._others: list[np.ndarray] = []
        self.has_others = bool(others)
        self.is_constant = all(isinstance(source, Constant) for source in graph_inputs(outputs))
        settings = {"mode": Mode("py", None)} if self.is_constant else compile_kwargs or {}
        settings = {**settings, "on_unused_input": "ignore"}
        with model:
            self._function = pm.pytensorf.compile([*inputs, *others], outputs, **settings)
        self._function.trust_input = True

    def condition_on(self, point: Point) -> None:
        self._others = [np.asarray(point[name], dtype) for name, dtype in self._other_types]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._function(*inputs, *self._others)

    def at(self, point: Point, *inputs: np.ndarray) -> np.ndarray:
        """The first output."""
        self.condition_on(point)
        return self(*inputs)[0]


def plain_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> pytensor.compile.Function:
    """A function that NumPy runs, for graphs that are used too little to repay compiling."""
    mode = Mode(linker="py", optimizer="fast_compile")
    return pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")
