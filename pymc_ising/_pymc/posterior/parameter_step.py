"""What the exchange and Langevin steps share: their place in `pm.sample`, and the rest of the log density."""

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
from ..._mcmc.rows import Unknowns
from ..compiled import Point


class ChainState(Protocol):
    """Everything that one chain changes."""

    def draw(self, point: Point, tune: bool) -> tuple[Point, dict[str, Any]]: ...


def unknowns_of(values: Sequence[TensorVariable], point: Point) -> Unknowns:
    return Unknowns([(value.name, point[value.name].shape, value.dtype) for value in values])


def logp_of(values: Sequence[TensorVariable], model: pm.Model) -> TensorVariable:
    """The terms of the model's log density that they enter: priors, Jacobians and other children."""
    factors = [each for each in model.logp(sum=False) if set(explicit_graph_inputs([each])) & {*values}]
    return pt.add(pt.zeros((), "float64"), *(factor.sum() for factor in factors))


def substitute(
    values: Sequence[TensorVariable], unknowns: Unknowns, graphs: list[TensorVariable]
) -> tuple[TensorVariable, list[TensorVariable]]:
    """A flat vector of these variables, and the graphs as functions of it."""
    vector = pt.tensor("unknowns", dtype="float64", shape=(unknowns.size,))
    parts = zip(values, unknowns.split(vector), strict=True)
    replacements = {value: value.type.filter_variable(part) for value, part in parts}
    return vector, graph_replace(graphs, replacements, strict=False)


class ParameterStep(PortableStep, BlockedStep):
    """Moves the parents of delegated terms. The model must be the copy that leaves those terms out."""

    _run: ChainState | None
    least_tuning_draws = 0

    def __init__(self, vars: Sequence[TensorVariable]) -> None:
        self.vars = list(vars)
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
