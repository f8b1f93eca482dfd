"""The Ising and RBM terms of a model's log density, and the variables that feed their parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import extract_obs_data
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from ..._base.coding import to_spins
from ..._symbolic.family import distinct_rows, join_blocks
from ..arguments import present_shape
from ..batch import Machine, Parameters
from ..density import check_data_container
from ..fields import Field, field_of

Point = dict[str, np.ndarray]


def plain_function(inputs: Sequence, outputs: Sequence) -> Any:
    """A function that NumPy runs, for graphs that are used too little to repay compiling."""
    mode = Mode(linker="py", optimizer="fast_compile")
    return pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")


class Data:
    """Where a term's rows come from: fixed cells, a sampler's point, or both."""

    def __init__(self, known: np.ndarray, unknown_name: str | None) -> None:
        self._known, self._unknown_name = known, unknown_name
        self._places = np.flatnonzero(known == 0)

    @property
    def is_fixed(self) -> bool:
        return self._unknown_name is None

    def spins(self, point: Point) -> np.ndarray:
        if self._unknown_name is None:
            return self._known
        spins = self._known.copy()
        spins.put(self._places, to_spins(point[self._unknown_name]))
        return spins


@dataclass(frozen=True)
class Rows:
    """A term without its graph, as a step carries it to another process."""

    name: str
    machine: Machine
    data: Data
    batch: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.batch)

    def parameters(self, couplings: np.ndarray, fields: np.ndarray) -> Parameters:
        """From the values of a term's two blocks."""
        parts = []
        for block in (couplings, fields):
            numbers = np.arange(math.prod(block.shape[:-1]))
            row = np.broadcast_to(numbers.reshape(block.shape[:-1]), self.batch).ravel()
            parts += [np.asarray(block, float).reshape(len(numbers), block.shape[-1]), row]
        return Parameters(*parts)


class Term:
    """One variable of ours. `blocks` are its couplings and its fields, as graphs of the value variables."""

    def __init__(self, model: pm.Model, rv: TensorVariable, field: Field) -> None:
        self.rv, self.field, self.family = rv, field, field.family
        self.name = rv.name if field.clamp is None else rv.name.removesuffix("_unobserved")
        self.is_observed = rv in model.observed_RVs
        self._model = model
        couplings, *fields = model.replace_rvs_by_values(list(field.blocks))
        shapes = self.family.block_shapes
        self.blocks = [join_blocks([couplings], shapes[:1]), join_blocks(fields, shapes[1:])]
        inputs = set(explicit_graph_inputs(self.blocks))
        self.feeders = [value for value in model.value_vars if value in inputs]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        shape = present_shape(self.field.whole)
        if None in shape:
            raise ValueError(f"The shape of {self.name!r} is random, which no sampler here can serve.")
        return tuple(length or 0 for length in shape)

    @cached_property
    def rows(self) -> Rows:
        value = self._model.rvs_to_values[self.rv]
        if self.is_observed:
            check_data_container(self.family, value)
            known = to_spins(extract_obs_data(value))
        else:
            known = np.zeros(self.shape, np.int8) if self.field.clamp is None else self.field.clamp
        if known.shape != self.shape:
            raise ValueError(f"The data of {self.name!r} has shape {known.shape}, but the variable has {self.shape}.")
        data = Data(known.reshape(-1, self.family.value_size), None if self.is_observed else value.name)
        return Rows(self.name, Machine(self.family), data, self.shape[: -len(self.family.value_shape)])

    def count_distinct_rows(self, point: Point) -> int:
        """How many sums an exact log Z takes, judged at a generic point."""
        if all(block.ndim == 1 for block in self.blocks):
            return 1
        rng = np.random.default_rng(0)
        values = [point[value.name] for value in self.feeders]
        values = [(v + rng.random(v.shape)).astype(v.dtype) if v.dtype.kind == "f" else v for v in values]
        rows = self.rows.parameters(*plain_function(self.feeders, self.blocks)(*values)).merged()
        return len(distinct_rows(np.column_stack([rows.coupling_row, rows.field_row]).astype(float))[0])


def terms_of(model: pm.Model) -> list[Term]:
    """A partly observed variable counts once, by its missing part."""
    found = ((rv, field_of(rv)) for rv in model.basic_RVs)
    return [Term(model, rv, field) for rv, field in found if field and (field.clamp is None or rv in model.free_RVs)]


def feeders_of(terms: Sequence[Term]) -> list[TensorVariable]:
    return list(dict.fromkeys(value for term in terms for value in term.feeders))


def start_of(model: pm.Model, variables: Sequence[TensorVariable]) -> Point:
    """Zeros of each value variable's shape: all that planning needs, and found without compiling."""
    point = {}
    for value in variables:
        rv = model.values_to_rvs[value]
        transform = model.rvs_to_transforms[rv]
        shape = present_shape(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
        if None in shape:
            start = model.initial_point()
            return {value.name: start[value.name] for value in variables}
        point[value.name] = np.zeros([length or 0 for length in shape], value.dtype)
    return point


class Unknowns:
    """The value variables that a step moves, as one flat vector."""

    def __init__(self, variables: Sequence[TensorVariable], point: Point) -> None:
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

    def symbol(self) -> TensorVariable:
        return pt.tensor("unknowns", dtype="float64", shape=(self.size,))
