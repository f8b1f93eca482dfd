"""A field's distribution given everything else in its model, as numbers for the samplers."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, explicit_graph_inputs

from ..._base.arrays import members_by
from ..._base.checks import TooLargeError
from ..._compat import spell_out
from ..._families import Density
from ..._simulation.batch import Batch
from ..compiled import Point, PointFunction
from ..copies import delegated_copy
from ..elements import ALONG_AXES
from ..linearity import varying_with
from ..lookups import split_lookups
from ..missing import Rejoin
from ..terms import terms_of
from ..variables import Field, field_of
from .children import Children

# A ladder is tuned at one value of the parameters, and helps a large field only while they stay there.
_MOST_SITES_TO_TEMPER_MOVING = 512
# Up to this many members of a batch with couplings of their own each keep their own choice of method.
FEW_ROWS = 16


class Group(NamedTuple):
    """Rows of the batch that share their couplings."""

    rows: slice | np.ndarray
    density: Density


class Remainder:
    """The total of some terms, as a function of the field's value. It is compiled only if it is needed."""

    def __init__(self, model: pm.Model, value: Variable, terms: list[Variable], compile_kwargs: dict) -> None:
        self._arguments = model, value, terms, compile_kwargs

    @cached_property
    def function(self) -> PointFunction:
        model, value, terms, compile_kwargs = self._arguments
        total = pt.add(*(term.astype("float64").sum() for term in terms), 0.0)
        return PointFunction(model, [value], [total], compile_kwargs)


class ConditionalTarget(NamedTuple):
    """`extra` is the children's part of the fields. `remainder` is the log-probability that the fields leave out."""

    groups: list[Group]
    extra: np.ndarray | None
    remainder: Remainder | None
    is_symmetric: bool

    def exponents(self, states: np.ndarray) -> list[np.ndarray]:
        """Of each group's rows."""
        return [density.family.exponents(density, states[rows]) for rows, density in self.groups]

    def clamp(self, shape: tuple[int, ...]) -> np.ndarray:
        clamp = np.zeros(shape, np.int8)
        for rows, density in self.groups:
            if density.clamp is not None:
                clamp[rows] = density.clamp
        return clamp


class Conditional:
    """States are held as (rows, units), for the batch's rows that have a free cell."""

    def __init__(
        self,
        model: pm.Model,
        value: Variable,
        point: Point,
        one_group_a_row: bool,
        compile_kwargs: dict,
    ) -> None:
        field: Any = field_of(model.values_to_rvs[value])
        self._one_group_a_row = one_group_a_row
        self.value = value
        self.family = field.family
        self.shape = np.shape(point[value.name])
        if 0 in self.shape:
            raise ValueError(f"{value.name!r} has the shape {self.shape}, so there is nothing to sample: leave it out.")
        at = {x: np.asarray(point[x.name], x.dtype) for x in model.value_vars}
        self.children = Children(model, terms_downstream(model, value), value, self.family.space.values, at)
        blocks, lookups = split_lookups(self.family, model.replace_rvs_by_values(field.blocks), follows_data=True)
        outputs = [*blocks, *lookups]
        # The step that moves the parameters needs log Z, which costs far more than they do.
        is_light = bool(list(explicit_graph_inputs(outputs)))
        if len(self.children.coupled) < len(self.children.terms):
            outputs += [*self.children.by_level, self.children.valid]
            is_light = False
        self._evaluate = PointFunction(model, [], outputs, compile_kwargs, is_light)
        self.parameters_move = self._evaluate.has_others
        self.may_temper = not self.parameters_move or self.family.n_units <= _MOST_SITES_TO_TEMPER_MOVING
        self._arrange(field)
        self._last: tuple[list[np.ndarray], ConditionalTarget] | None = None
        coupled = self.children.coupled
        self.coupled = Remainder(model, value, coupled, compile_kwargs) if coupled else None
        self._everything = Remainder(model, value, self.children.terms, compile_kwargs)

    def _arrange(self, field: Field) -> None:
        whole_shape = self.shape if field.clamp is None else field.clamp.shape
        size = field.family.n_sites
        self._batch = whole_shape[: -len(field.family.value_shape)]
        known = np.zeros(whole_shape, np.int8) if field.clamp is None else field.clamp
        known = known.reshape(math.prod(self._batch), size)
        self._rows = np.flatnonzero((known == 0).any(axis=1))
        self.template = np.zeros((len(self._rows), self.family.n_units), np.int8)
        self.template[:, :size] = known[self._rows]
        self._clamp = None if field.clamp is None else self.template.copy()
        free = (self.template == 0) & (np.arange(self.family.n_units) < size)
        self.cells: slice | np.ndarray = slice(None) if free.all() else np.flatnonzero(free)
        self.template[self.template == 0] = self.family.space.codes[-1]

    def target(self, point: Point) -> ConditionalTarget:
        """The same object as last time if nothing has changed, which spares the samplers their set-up."""
        if self._last and self._evaluate.is_constant:
            return self._last[1]
        self._evaluate.condition_on(point)
        outputs = self._evaluate()
        if not self._last or not all(map(np.array_equal, outputs, self._last[0])):
            self._last = outputs, self._read(outputs)
        return self._last[1]

    def _read(self, outputs: list[np.ndarray]) -> ConditionalTarget:
        count = len(self.family.block_shapes)
        blocks, lookups, rest = outputs[:count], outputs[count : count + 2], outputs[count + 2 :]
        if not all(np.isfinite(block).all() for block in blocks):
            raise ValueError(f"A parameter of {self.value.name!r} is NaN or infinite here: check its data and priors.")
        extra = None
        clamp = self._clamp
        remainder = self.coupled
        if rest and (found := self._child_fields(rest[:-1]) if rest[-1] else None) is None:
            remainder = self._everything
        elif rest and found:
            extra, forced = found
            if forced is not None:
                clamp = forced if clamp is None else np.where(clamp, clamp, forced)
        groups = self._group(blocks, lookups, extra, clamp)
        is_symmetric = remainder is None and all(group.density.is_symmetric() for group in groups)
        return ConditionalTarget(groups, extra, remainder, is_symmetric)

    def _child_fields(self, by_level: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None] | None:
        log_factors = by_cell = self.children.log_factors(by_level)
        if by_cell.shape[1] < self.template.size:
            log_factors = np.zeros((len(by_cell), self.template.size))
            log_factors[:, self.cells] = by_cell
        return self.family.fields_from(log_factors.reshape(-1, *self.template.shape))

    def _group(
        self, blocks: list[np.ndarray], lookups: list[np.ndarray], extra: np.ndarray | None, clamp: np.ndarray | None
    ) -> list[Group]:
        batch = Batch.from_blocks(self.family, self._batch, blocks, lookups).of(self._rows)
        by_row = [block.ndim > len(shape) for block, shape in zip(blocks, self.family.block_shapes, strict=True)]
        members: list[Any] = [slice(None)]
        if by_row[0] and len(batch) > 1 and (len(batch) <= FEW_ROWS or self._one_group_a_row):
            members = [slice(row, row + 1) for row in range(len(batch))]
        elif by_row[0] and len(batch) > 1:
            members = members_by(batch.merged().coupling_row)
        groups = []
        for rows in members:
            biases = batch.fields[batch.field_row[rows]] if any(by_row[1:]) else batch.fields
            own = self.family.density(batch.couplings[batch.coupling_row[rows][0]], biases)
            fields = own.fields if extra is None else own.fields + extra[rows]
            groups.append(Group(rows, replace(own, fields=fields, clamp=None if clamp is None else clamp[rows])))
        return groups


def terms_downstream(model: pm.Model, value: Variable) -> dict[Variable, Variable]:
    """The log-probability of every factor of the model that involves the value, but for the field's own."""
    variable = model.values_to_rvs[value]
    factors = [
        factor
        for factor in (*model.basic_RVs, *model.potentials)
        if factor in model.potentials or factor.owner is not variable.owner
        if not set(variable.owner.outputs).isdisjoint(ancestors([factor]))
    ]
    try:
        terms = model.logp(vars=factors, sum=False) if factors else []
    except TooLargeError:
        # PyMC builds every term, also those that this step has no use for.
        copy = delegated_copy(model, [term for term in terms_of(model) if value not in term.parents and term.parents])
        terms = copy.logp(vars=[copy.named_vars[factor.name] for factor in factors], sum=False)
    pairs = zip(factors, terms, strict=True)
    return {factor: _in_plain_ops(term, value) for factor, term in pairs if value in set(ancestors([term]))}


def _in_plain_ops(term: Variable, value: Variable) -> Variable:
    """A copy in which a completed table, padding, `pymc.dims` and the like are spelt out in plain Ops."""
    plain = term.values if hasattr(term.type, "dims") else term
    graph = FunctionGraph(outputs=[plain], copy_inputs=False, copy_orphans=False)
    for node in graph.toposort():
        if isinstance(node.op, Rejoin):
            graph.replace(node.outputs[0], Rejoin.spell_out(node), import_missing=True)
    if any(hasattr(variable.type, "dims") for variable in graph.variables):
        lowered = rewrite_graph(graph.outputs[0], include=("lower_xtensor",), clone=False)
        graph = FunctionGraph(outputs=[lowered], copy_inputs=False, copy_orphans=False)
    while node := _next_composite(graph, value):
        for old, new in zip(node.outputs, spell_out(node), strict=True):
            if old in graph.variables:
                graph.replace(old, old.type.filter_variable(new), import_missing=True)
    return graph.outputs[0]


def _next_composite(graph: FunctionGraph, value: Variable) -> Apply | None:
    """An Op on the value's way that stands for a graph. Those that pool along axes are known as they are."""
    varying = varying_with(graph.outputs, [value])
    nodes = (node for node in graph.toposort() if isinstance(node.op, OpFromGraph) and node.outputs[0] in varying)
    return next((node for node in nodes if type(node.op).__name__ not in ALONG_AXES), None)
