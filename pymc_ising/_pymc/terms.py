"""Our terms of a model's log density, and the free variables that their parameters depend on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
from pymc.pytensorf import extract_obs_data
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from .._families import Family
from .._simulation.batch import Batch
from .._simulation.cache import SamplerCache
from .._symbolic.blocks import join_blocks
from .arguments import present_shape
from .compiled import Point, plain_function
from .density import check_data_container
from .fields import Field, field_of


@dataclass(frozen=True)
class Rows:
    """A term without its graph, as a step carries it to another process."""

    name: str
    family: Family
    batch_shape: tuple[int, ...]
    # The states of the observed cells, and the variable that holds the others.
    known: np.ndarray
    unknown_name: str | None
    samplers: SamplerCache

    @property
    def count(self) -> int:
        return len(self.known)

    @cached_property
    def _unknown_cells(self) -> np.ndarray:
        return np.flatnonzero(self.known == 0)

    def states(self, point: Point) -> np.ndarray:
        if self.unknown_name is None:
            return self.known
        states = self.known.copy()
        states.put(self._unknown_cells, self.family.space.to_states(point[self.unknown_name]))
        return states

    def parameters(self, couplings: np.ndarray, fields: np.ndarray) -> Batch:
        """From the values of a term's two blocks."""
        parts = []
        for block in (couplings, fields):
            numbers = np.arange(math.prod(block.shape[:-1]))
            row = np.broadcast_to(numbers.reshape(block.shape[:-1]), self.batch_shape).ravel()
            parts += [np.asarray(block, float).reshape(len(numbers), block.shape[-1]), row]
        return Batch(self.family, *parts)


class Term:
    """One variable of ours. `blocks` are its couplings and its fields, as graphs of the value variables."""

    def __init__(self, model: pm.Model, rv: TensorVariable, field: Field) -> None:
        self.rv = rv
        self.field = field
        self.family = field.family
        self.name = rv.name if field.clamp is None else rv.name.removesuffix("_unobserved")
        self.is_observed = rv in model.observed_RVs
        self._model = model
        couplings, *fields = model.replace_rvs_by_values(list(field.blocks))
        shapes = self.family.block_shapes
        self.blocks = [join_blocks([couplings], shapes[:1]), join_blocks(fields, shapes[1:])]
        inputs = set(explicit_graph_inputs(self.blocks))
        self.parents = [value for value in model.value_vars if value in inputs]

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
            known = self.family.space.to_states(extract_obs_data(value))
        else:
            known = np.zeros(self.shape, np.int8) if self.field.clamp is None else self.field.clamp
        if known.shape != self.shape:
            raise ValueError(f"The data of {self.name!r} has shape {known.shape}, but the variable has {self.shape}.")
        batch_shape = self.shape[: -len(self.family.value_shape)]
        known = known.reshape(-1, self.family.n_sites)
        return Rows(
            self.name, self.family, batch_shape, known, None if self.is_observed else value.name, SamplerCache()
        )

    def count_distinct_rows(self, point: Point) -> int:
        """How many sums an exact log Z takes, judged at a generic point."""
        if all(block.ndim == 1 for block in self.blocks):
            return 1
        rng = np.random.default_rng(0)
        values = [point[value.name] for value in self.parents]
        values = [(v + rng.random(v.shape)).astype(v.dtype) if v.dtype.kind == "f" else v for v in values]
        rows = self.rows.parameters(*plain_function(self.parents, self.blocks)(*values)).merged()
        return len(np.unique(rows.kinds))


def terms_of(model: pm.Model) -> list[Term]:
    """A partly observed variable counts once, by its missing part."""
    found = ((rv, field_of(rv)) for rv in model.basic_RVs)
    return [Term(model, rv, field) for rv, field in found if field and (field.clamp is None or rv in model.free_RVs)]


def parents_of(terms: Sequence[Term]) -> list[TensorVariable]:
    return list(dict.fromkeys(value for term in terms for value in term.parents))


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
