"""A field's distribution given everything else in its model, as numbers for the samplers."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs

from ..._base.checks import TooLargeError
from ..._base.coding import LOW
from ..._samplers.moving import Parameters
from ..._symbolic.family import distinct_rows
from ..fields import Field, field_of
from ..missing import Rejoin
from ..posterior.delegate import delegated_copy
from ..posterior.terms import terms_of
from .children import Children
from .kinds import IsingKind, Kind, RBMKind

# A ladder is tuned at one value of the parameters, and helps a large field only while they stay there.
_MOST_SITES_TO_TEMPER_MOVING = 512
# Up to this many members of a batch with couplings of their own each keep their own choice of method.
FEW_ROWS = 16


class Group(NamedTuple):
    """Rows of the batch that share their couplings."""

    rows: slice | np.ndarray
    parameters: Parameters
    offsets: np.ndarray


class Numbers(NamedTuple):
    """`extra` is the children's part of the fields. `remainder` is the log-probability that the fields leave out."""

    groups: list[Group]
    extra: np.ndarray | None
    remainder: "PointFunction | None"
    is_symmetric: bool


class PointFunction:
    """Compiled outputs, as a function of the model's point."""

    def __init__(self, model: pm.Model, outputs: Sequence[Variable], compile_kwargs: dict[str, Any]) -> None:
        sources = {x for x in graph_inputs(outputs) if not isinstance(x, Constant)}
        self.inputs = [value for value in model.value_vars if value in sources]
        self.is_constant = not sources
        settings = {"mode": Mode("py", None)} if self.is_constant else compile_kwargs
        with model:
            self.compiled = pm.pytensorf.compile(self.inputs, list(outputs), on_unused_input="ignore", **settings)
        self.compiled.trust_input = True

    def arguments(self, point: dict[str, np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(point[value.name], value.dtype) for value in self.inputs]

    def __call__(self, point: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self.compiled(*self.arguments(point))


class Conditional:
    """Spins are held as (rows, sites): the batch's rows that have a free cell, with an RBM's hidden units too."""

    def __init__(
        self,
        model: pm.Model,
        value: Variable,
        point: dict[str, np.ndarray],
        one_group_a_row: bool,
        compile_kwargs: dict,
    ) -> None:
        field: Any = field_of(model.values_to_rvs[value])
        self._model, self._compile_kwargs, self._one_group_a_row = model, compile_kwargs, one_group_a_row
        self._name, self._core_ndims = value.name, [len(shape) for shape in field.family.block_shapes]
        self.low, self.shape = LOW[field.encoding], np.shape(point[value.name])
        if 0 in self.shape:
            raise ValueError(f"{value.name!r} has the shape {self.shape}, so there is nothing to sample: leave it out.")
        at = {x: np.asarray(point[x.name], x.dtype) for x in model.value_vars}
        self.children = Children(_terms_downstream(model, value), value, self.low, at)
        outputs = model.replace_rvs_by_values(field.blocks)
        if self.children.differences:
            outputs += [*self.children.differences, self.children.valid]
        elif len(self.children.coupled) < len(self.children.terms):
            outputs.append(self.children.valid)
        self._evaluate = PointFunction(model, outputs, compile_kwargs)
        self.parameters_move = bool(self._evaluate.inputs)
        self.kind = _kind_of(field, self.parameters_move)
        self._arrange(field)
        self._last: tuple[list[np.ndarray], Numbers] | None = None
        self._coupled = self._total_of(self.children.coupled) if self.children.coupled else None

    def _arrange(self, field: Field) -> None:
        whole_shape, size = self.shape if field.clamp is None else field.clamp.shape, field.family.value_size
        self._batch = whole_shape[: -len(field.family.value_shape)]
        known = np.zeros(whole_shape, np.int8) if field.clamp is None else field.clamp
        known = known.reshape(math.prod(self._batch), size)
        self._rows = np.flatnonzero((known == 0).any(axis=1))
        self.template = np.zeros((len(self._rows), self.kind.n_sites), np.int8)
        self.template[:, :size] = known[self._rows]
        self._clamp = None if field.clamp is None else self.template.copy()
        free = (self.template == 0) & (np.arange(self.kind.n_sites) < size)
        self.cells: slice | np.ndarray = slice(None) if free.all() else np.flatnonzero(free)
        self.template[self.template == 0] = 1

    def numbers(self, point: dict[str, np.ndarray]) -> Numbers:
        """The same object as last time if nothing has changed, which spares the samplers their set-up."""
        if self._last and self._evaluate.is_constant:
            return self._last[1]
        outputs = self._evaluate(point)
        if not self._last or not all(map(_equal, outputs, self._last[0])):
            self._last = outputs, self._read(outputs)
        return self._last[1]

    def _read(self, outputs: list[np.ndarray]) -> Numbers:
        blocks, rest = outputs[: len(self._core_ndims)], outputs[len(self._core_ndims) :]
        if not all(np.isfinite(block).all() for block in blocks):
            raise ValueError(f"A parameter of {self._name!r} is NaN or infinite here: check its data and priors.")
        extra, clamp, remainder = None, self._clamp, self._coupled
        if rest:
            log_odds = self.children.log_odds(rest[:-1])
            is_finite = np.isfinite(log_odds).all()
            if not rest[-1] or (not is_finite and np.isnan(log_odds).any()):
                remainder = self._everything
            else:
                extra = np.zeros(self.template.shape)
                extra.ravel()[self.cells] = self.kind.unit * log_odds
                if not is_finite:
                    forced = np.where(np.isinf(extra), np.sign(extra), 0).astype(np.int8)
                    extra[forced != 0], clamp = 0.0, forced if clamp is None else forced + clamp
        groups = self._group(blocks, extra, clamp)
        return Numbers(groups, extra, remainder, remainder is None and clamp is None and self._is_symmetric(groups))

    def _group(self, blocks: list[np.ndarray], extra: np.ndarray | None, clamp: np.ndarray | None) -> list[Group]:
        couplings, *parts = map(self._by_row, blocks, self._core_ndims)
        if len({len(part) for part in parts}) > 1:
            parts = [np.broadcast_to(part, (len(self._rows), part.shape[1])) for part in parts]
        biases = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        members: list[Any] = [slice(None)]
        if len(couplings) > 1 and (len(couplings) <= FEW_ROWS or self._one_group_a_row):
            members = [slice(row, row + 1) for row in range(len(couplings))]
        elif len(couplings) > 1:
            firsts, sets = distinct_rows(couplings.reshape(len(couplings), -1))
            members = [np.flatnonzero(sets == number) for number in range(len(firsts))]
        groups = []
        for rows in members:
            J, fields, offsets = self.kind.convert(couplings[rows][0], biases[rows] if len(biases) > 1 else biases)
            fields = fields if extra is None else fields + extra[rows]
            groups.append(Group(rows, Parameters(J, fields, None if clamp is None else clamp[rows]), offsets))
        return groups

    def _by_row(self, block: np.ndarray, core_ndim: int) -> np.ndarray:
        """One row if the batch shares the block, else one for each row of the spins."""
        block, core = np.asarray(block, float), block.shape[block.ndim - core_ndim :]
        if block.ndim == core_ndim:
            return block[None]
        return np.broadcast_to(block, (*self._batch, *core)).reshape(math.prod(self._batch), *core)[self._rows]

    def _is_symmetric(self, groups: list[Group]) -> bool:
        # A change of coding leaves rounding errors.
        return all(
            np.abs(self.kind.spin_fields(parameters)).max() <= 1e-12 * np.abs(parameters.J).max(initial=0.0)
            for _, parameters, _ in groups
        )

    @cached_property
    def _everything(self) -> PointFunction:
        return self._total_of(self.children.terms)

    def _total_of(self, terms: list[Variable]) -> PointFunction:
        return PointFunction(
            self._model, [pt.add(*(term.astype("float64").sum() for term in terms), 0.0)], self._compile_kwargs
        )

    def remainder_at(
        self, remainder: PointFunction, point: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, Callable[[], float]]:
        """A flat copy of the value to change in place, and the remainder as a function of that copy."""
        arguments = remainder.arguments(point)
        place = [value.name for value in remainder.inputs].index(self._name)
        arguments[place] = np.array(arguments[place], order="C")
        return arguments[place].ravel(), lambda: float(remainder.compiled(*arguments)[0])


def _terms_downstream(model: pm.Model, value: Variable) -> list[Variable]:
    """Every term of the model's log-probability that involves the value, but for the field's own."""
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
        copy = delegated_copy(model, [term for term in terms_of(model) if value not in term.feeders and term.feeders])
        terms = copy.logp(vars=[copy.named_vars[factor.name] for factor in factors], sum=False)
    return [_in_plain_ops(term) for term in terms if value in set(ancestors([term]))]


def _in_plain_ops(term: Variable) -> Variable:
    """A copy in which a completed table, and anything from `pymc.dims`, is spelt out in the Ops that it stands for."""
    plain = term.values if hasattr(term.type, "dims") else term
    graph = FunctionGraph(outputs=[plain], copy_inputs=False, copy_orphans=False)
    for node in graph.toposort():
        if isinstance(node.op, Rejoin):
            graph.replace(node.outputs[0], Rejoin.spell_out(node), import_missing=True)
    if any(hasattr(variable.type, "dims") for variable in graph.variables):
        return rewrite_graph(graph.outputs[0], include=("lower_xtensor",), clone=False)
    return graph.outputs[0]


def _kind_of(field: Any, parameters_move: bool) -> Kind:
    family = field.family
    n_sites = field.graph.n_nodes if field.graph else family.n_visible + family.n_hidden
    may_temper = not parameters_move or n_sites <= _MOST_SITES_TO_TEMPER_MOVING
    if field.graph:
        return IsingKind(field.graph, field.encoding, may_temper)
    return RBMKind(family.n_visible, family.n_hidden, field.encoding, may_temper)


def _equal(new: np.ndarray, old: np.ndarray) -> bool:
    return new.shape == old.shape and bool((new == old).all())
