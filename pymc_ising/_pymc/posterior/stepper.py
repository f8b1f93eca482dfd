"""What the exchange and Langevin steps share: their place in `pm.sample`, and the rest of the log density."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pymc.step_methods.compound import BlockedStep
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from .terms import Point, Unknowns


class Run(Protocol):
    """Everything that one chain changes."""

    def draw(self, unknowns: np.ndarray, point: Point, tune: bool) -> tuple[np.ndarray, dict[str, Any]]: ...


class Compiled:
    """A compiled function of a step's unknowns, given the model's other variables."""

    def __init__(self, inputs: list[TensorVariable], outputs: list[TensorVariable], options: dict | None) -> None:
        others = [value for value in explicit_graph_inputs(outputs) if value not in inputs]
        self._other_types = [(value.name, value.dtype) for value in others]
        self._function = compile_graph([*inputs, *others], outputs, on_unused_input="ignore", **(options or {}))
        self._function.trust_input = True
        self._others: list[np.ndarray] = []

    @property
    def has_others(self) -> bool:
        return bool(self._other_types)

    def condition_on(self, point: Point) -> None:
        self._others = [np.asarray(point[name], dtype) for name, dtype in self._other_types]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._function(*inputs, *self._others)


class ParameterStep(BlockedStep):
    """Moves the variables that feed delegated terms. The model must be the copy that leaves those terms out."""

    _run: Run | None

    def __init__(self, vars: Sequence[TensorVariable], point: Point) -> None:
        self.vars = list(vars)
        self.unknowns = Unknowns(vars, point)
        self.rng = np.random.default_rng()
        self.reset_tuning()

    def _remaining_logp(self, model: pm.Model) -> TensorVariable:
        """The terms of the model's log density that the unknowns enter: priors, Jacobians and other children."""
        factors = [factor for factor in model.logp(sum=False) if set(explicit_graph_inputs([factor])) & {*self.vars}]
        return pt.add(pt.zeros((), "float64"), *(factor.sum() for factor in factors))

    def _of_vector(self, graphs: list[TensorVariable]) -> tuple[TensorVariable, list[TensorVariable]]:
        """The flat vector of unknowns, and the graphs as functions of it."""
        vector = self.unknowns.symbol()
        parts = zip(self.vars, self.unknowns.split(vector), strict=True)
        replacements = {value: value.type.filter_variable(part) for value, part in parts}
        return vector, graph_replace(graphs, replacements, strict=False)

    @abstractmethod
    def start(self) -> Run: ...

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        if self._run is None:
            self._run = self.start()
        vector, stats = self._run.draw(self.unknowns.read(point), point, self.tune)
        return self.unknowns.write(point, vector), [stats]

    def reset_tuning(self) -> None:
        self.tune = True
        self._run = None

    def set_rng(self, rng: np.random.Generator) -> None:
        """How PyMC 5 seeds a chain."""
        self.rng = rng


def check_start(logp: float, *parameters: np.ndarray) -> None:
    if not (np.isfinite(logp) and all(np.isfinite(values).all() for values in parameters)):
        raise ValueError(
            "At the starting point, the prior density is zero or a coupling or field is not finite: give "
            "`initvals` inside the prior's support."
        )
