"""Graphs of a model's variables as functions: of a step's point, or of a result's draws."""

from collections.abc import Iterable, Sequence

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, explicit_graph_inputs, graph_inputs
from pytensor.tensor.variable import TensorVariable

from .._mcmc.rows import Point
from .arithmetic import arithmetic_function

__all__ = ["Point", "PointFunction", "at_draws", "free_parents", "in_terms_of", "plain_function"]


class PointFunction:
    """A compiled function of `inputs`, given a point for the model's other variables.

    Constant outputs are evaluated once. A function that `is_light`, a small part of the work of a draw, is left to
    NumPy if it is plain arithmetic.
    """

    def __init__(
        self,
        model: pm.Model,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        compile_kwargs: dict | None,
        is_light: bool = False,
    ) -> None:
        others = [value for value in explicit_graph_inputs(outputs) if value not in inputs]
        self._other_types = [(value.name, value.dtype) for value in others]
        self._others: list[np.ndarray] = []
        self.has_others = bool(others)
        fixed = {place: output for place, output in enumerate(outputs) if _is_constant(output)}
        varying = [output for place, output in enumerate(outputs) if place not in fixed]
        self.is_constant = not varying
        interpreted = {"mode": Mode("py", None)}
        settings = {**((compile_kwargs or {}) if varying else interpreted), "on_unused_input": "ignore"}
        with model:
            self._fixed = dict(zip(fixed, pm.pytensorf.compile([], [*fixed.values()], **interpreted)(), strict=True))
            plain = arithmetic_function([*inputs, *others], varying, settings) if is_light else None
            self._function = plain or pm.pytensorf.compile([*inputs, *others], varying, **settings)
        self._function.trust_input = True

    def condition_on(self, point: Point) -> None:
        self._others = [np.asarray(point[name], dtype) for name, dtype in self._other_types]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        outputs = self._function(*inputs, *self._others)
        for place, value in self._fixed.items():
            outputs.insert(place, value.copy())
        return outputs

    def at(self, point: Point, *inputs: np.ndarray) -> np.ndarray:
        """The first output."""
        self.condition_on(point)
        return self(*inputs)[0]


def _is_constant(graph: Variable) -> bool:
    return all(isinstance(source, Constant) for source in graph_inputs([graph]))


def plain_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> pytensor.compile.Function:
    """A function that NumPy runs, for graphs that are used too little to repay compiling."""
    mode = Mode(linker="py", optimizer="fast_compile")
    return pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")


def free_parents(variable: TensorVariable, model: pm.Model) -> set[TensorVariable]:
    return free_parents_of_any([variable], model)


def free_parents_of_any(variables: Iterable[TensorVariable], model: pm.Model) -> set[TensorVariable]:
    return set(ancestors(list(variables), model.basic_RVs)).intersection(model.free_RVs)


def in_terms_of(
    sources: list[TensorVariable], graphs: list[TensorVariable], model: pm.Model
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """An input for a draw of each source, and the graphs as functions of those and of the observed data."""
    inputs = [source.type() for source in sources]
    values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs} | dict(zip(sources, inputs, strict=True))
    return inputs, replace_rvs_by_values(graphs, rvs_to_values=values)


def at_draws(graph: TensorVariable, model: pm.Model, posterior: xr.Dataset) -> np.ndarray | None:
    """As (chain, draw, ...), or None if the posterior lacks a variable that the graph needs."""
    sources = list(free_parents(graph, model))
    if not all(source.name in posterior for source in sources):
        return None
    inputs, outputs = in_terms_of(sources, [graph], model)
    function = (sources and arithmetic_function(inputs, outputs, None)) or plain_function(inputs, outputs)
    shape = posterior.sizes.get("chain", 1), posterior.sizes.get("draw", 1)
    if not sources:
        [value] = function()
        return np.broadcast_to(value, (*shape, *value.shape))
    arrays = [np.asarray(posterior[source.name].values, source.dtype) for source in sources]
    found = np.array([np.array(function(*(array[(*draw, ...)] for array in arrays))[0]) for draw in np.ndindex(shape)])
    return found.reshape(*shape, *found.shape[1:])
