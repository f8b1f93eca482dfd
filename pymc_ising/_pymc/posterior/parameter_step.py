"""What the exchange and Langevin steps share: their place in `pm.sample`, and the rest of the log density."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from ..._compat import PortableStep
from ..compiled import Point


class ChainState(Protocol):
    """Everything that one chain changes."""

    def draw(self, point: Point, tune: bool) -> tuple[Point, dict[str, Any]]: ...


class Unknowns:
    """The value variables that a step moves, as one flat vector."""

    def __init__(self, variables: Sequence[TensorVariable], point: Point) -> None:
        self.variables = list(variables)
        self._layout = [(value.name, point[value.name].shape, value.dtype) for value in variables]
        self._bounds = np.cumsum([0, *(math.prod(shape) for _, shape, _ in self._layout)]).tolist()
        self.size: int = self._bounds[-1]

    def read(self, point: Point) -> np.ndarray:
        return np.concatenate([np.ravel(point[name]) for name, _, _ in self._layout], dtype=float)

    def write(self, point: Point, vector: np.ndarray) -> Point:
        names = (name for name, _, _ in self._layout)
        return {**point, **dict(zip(names, self.split(vector), strict=True))}

    def split(self, vector: Any) -> list:
        """The variables' values, from a NumPy or a PyTensor vector."""
        stretches = zip(self._layout, self._bounds[:-1], self._bounds[1:], strict=True)
        return [vector[start:stop].reshape(shape).astype(dtype) for (_, shape, dtype), start, stop in stretches]

    def logp(self, model: pm.Model) -> TensorVariable:
        """The terms of the model's log density that they enter: priors, Jacobians and other children."""
        factors = [each for each in model.logp(sum=False) if set(explicit_graph_inputs([each])) & {*self.variables}]
        return pt.add(pt.zeros((), "float64"), *(factor.sum() for factor in factors))

    def substitute(self, graphs: list[TensorVariable]) -> tuple[TensorVariable, list[TensorVariable]]:
        """The flat vector, and the graphs as functions of it."""
        vector = pt.tensor("unknowns", dtype="float64", shape=(self.size,))
        parts = zip(self.variables, self.split(vector), strict=True)
        replacements = {value: value.type.filter_variable(part) for value, part in parts}
        return vector, graph_replace(graphs, replacements, strict=False)


class ParameterStep(PortableStep, BlockedStep):
    """Moves the parents of delegated terms. The model must be the copy that leaves those terms out."""

    _run: ChainState | None
    least_tuning_draws = 0

    def __init__(self, vars: Sequence[TensorVariable], point: Point) -> None:
        self.vars = list(vars)
        self.unknowns = Unknowns(vars, point)
        self.rng = np.random.default_rng()
        # Variables that the step adds to the model, to hand back arrays of statistics.
        self.outputs: list[str] = []
        self.reset_tuning()

    @abstractmethod
    def start(self) -> ChainState: ...

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        if self._run is None:
            self._run = self.start()
        point, stats = self._run.draw(point, self.tune)
        return point, [stats]

    def reset_tuning(self) -> None:
        self.tune = True
        self._run = None


def check_start(logp: float, *parameters: np.ndarray) -> None:
    if not (np.isfinite(logp) and all(np.isfinite(values).all() for values in parameters)):
        raise ValueError(
            "At the starting point, the prior density is zero or a coupling or field is not finite: give "
            "`initvals` inside the prior's support."
        )
