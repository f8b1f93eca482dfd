"""Our terms of a model's log density, and the free variables that their parameters depend on."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.pytensorf import extract_obs_data
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from .._base.memory import check_memory
from .._families import Family
from .._mcmc.linear_map import FEW_ROWS
from .._mcmc.rows import Rows
from .._simulation.cache import SamplerCache
from .._symbolic.blocks import join_blocks
from .arguments import present_shape
from .compiled import Point, plain_function
from .density import check_data_container
from .designs import FactoredFields, factor_fields
from .lookups import split_lookups
from .variables import Field, field_of

# Evaluating a block and finding its distinct rows holds this many copies of it.
_COPIES = 4


class FlatParameters(NamedTuple):
    """Flat couplings and flat fields, and for each the lookup by rows that `Batch.from_flat` takes."""

    blocks: list[TensorVariable]
    lookups: list[np.ndarray]

    @classmethod
    def of(cls, family: Family, blocks: Sequence[TensorVariable]) -> "FlatParameters":
        (couplings, *fields), lookups = split_lookups(family, blocks, follows_data=False)
        shapes = family.block_shapes
        flat = [join_blocks([couplings], shapes[:1]), join_blocks(fields, shapes[1:])]
        return cls(flat, [lookup.data for lookup in lookups])


class Term:
    """One variable of ours."""

    def __init__(self, model: pm.Model, rv: TensorVariable, field: Field) -> None:
        self.rv = rv
        self.field = field
        self.family = field.family
        self.name = rv.name if field.clamp is None else rv.name.removesuffix("_unobserved")
        self.is_observed = rv in model.observed_RVs
        self._model = model
        self._blocks_by_row = model.replace_rvs_by_values(list(field.blocks))
        inputs = set(explicit_graph_inputs(self._blocks_by_row))
        self.parents = [value for value in model.value_vars if value in inputs]

    @cached_property
    def _parameters(self) -> FlatParameters:
        return FlatParameters.of(self.family, self._blocks_by_row)

    @cached_property
    def blocks(self) -> list[TensorVariable]:
        """The couplings and the fields, as graphs of the value variables. `rows.parameters` gives each row its own."""
        self.check_size(self._parameters)
        return self._parameters.blocks

    @cached_property
    def factored_fields(self) -> FactoredFields | None:
        """The same fields as a design times a basis, where they have that form and many distinct rows."""
        if (factored := factor_fields(self.family, self._blocks_by_row[1:])) is None:
            return None
        lookup = self._parameters.lookups[1]
        design = factored.design[np.unique(lookup, return_index=True)[1]] if lookup.ndim else factored.design
        return factored._replace(design=design) if len(design) > max(FEW_ROWS, design.shape[1]) else None

    def check_size(self, parameters: FlatParameters) -> None:
        """Refuse couplings that differ between more rows than memory can hold."""
        lookup = parameters.lookups[0]
        if parameters.blocks[0].ndim == 1:
            return
        first, *others = present_shape(self.field.blocks[0])[: -len(self.family.block_shapes[0])]
        count = math.prod(length or 1 for length in (int(lookup.max()) + 1 if lookup.ndim else first, *others))
        check_memory(
            _COPIES * 8.0 * count * self.family.n_couplings,
            f"The {count:,} rows of {self.family.n_couplings:,} couplings of {self.name!r}",
            "Let rows share their couplings, as in `J[group]`, or use fewer rows or a sparser graph.",
        )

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
        unknown_name = None if self.is_observed else value.name
        return Rows(self.name, self.family, batch_shape, known, unknown_name, SamplerCache(), self._parameters.lookups)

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
