"""The random Ops behind our distributions: their forward draws, their starting values, and what steps read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV, _support_point
from pytensor.compile import optdb
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.random.basic import integers
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT
from pytensor.tensor.variable import TensorVariable

from .._base.arrays import members_by
from .._base.memory import check_memory
from .._families import Family
from .._simulation.batch import Batch
from .._simulation.cache import SamplerCache
from .._simulation.completion import draw_completions
from .._simulation.independent import draw_table
from .._symbolic.blocks import expand_blocks
from .._symbolic.python_op import PythonOp
from .lookups import split_lookups

# "any": nothing is known of its use. "unknown": a model's free variable, or one with missing cells.
# "delegated": in the private copy that `sample` makes, where steps compute this term themselves.
Role = Literal["any", "unknown", "delegated"]

_SEEDS = 2**62
_MANY_FIELDS = 32
_QUICK_SECONDS = 0.002


class FieldRV(RandomVariable):
    """Its parameters are the family's blocks, where a last axis of length 1 may stand for a whole vector."""

    __props__ = (*RandomVariable.__props__, "family", "likelihood", "sweeps", "role")

    def __init__(
        self, *, family: Family, likelihood: str, sweeps: int | None, role: Role = "any", **props: Any
    ) -> None:
        self.family = family
        self.likelihood = likelihood
        self.sweeps = sweeps
        self.role = role
        axes = ",".join(f"s{axis}" for axis in range(len(family.value_shape)))
        super().__init__(**{"signature": f"{self.parameter_axes}->({axes})", **props})

    def with_role(self, role: Role) -> "FieldRV":
        return type(self)(**{**self._props_dict(), "role": role})

    def _supp_shape_from_params(self, dist_params: Sequence, param_shapes: Sequence | None = None) -> tuple:
        return tuple(pt.constant(length, dtype="int64") for length in self.family.value_shape)

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *blocks, size = arguments
        if size is None:
            pairs = zip(blocks, self.ndims_params, strict=True)
            size = np.broadcast_shapes(*(block.shape[: block.ndim - core_ndim] for block, core_ndim in pairs))
        return self.draw(int(rng.integers(0, _SEEDS)), size, blocks, [np.array(0)] * 2)

    def draw(
        self, seed: int, size: Sequence[int], blocks: Sequence[np.ndarray], lookups: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Members of the batch with equal parameters are drawn together."""
        family = self.family
        shape = (*size, *family.value_shape)
        n_bytes = (np.dtype(self.dtype).itemsize + 2.0) * math.prod(shape)
        check_memory(n_bytes, f"A draw of shape {shape}", 'Pass `dtype="int8"`.')
        batch = Batch.from_blocks(family, size, blocks, lookups).merged()
        states = _draw_members(batch, self.sweeps, np.random.default_rng(seed))
        return family.space.to_values(states, self.dtype).reshape(shape)

    def __str__(self) -> str:
        return f"{self.name}_rv{{{self.family.value_shape}, {self.family.space.encoding}}}"


class IsingRV(FieldRV):
    name = "ising"
    parameter_axes = "(e),(n)"
    _print_name = ("Ising", "\\operatorname{Ising}")


class RBMRV(FieldRV):
    name = "rbm"
    parameter_axes = "(v,h),(a),(c)"
    _print_name = ("RBM", "\\operatorname{RBM}")


def shared_blocks(op: FieldRV, blocks: Sequence[TensorVariable]) -> list[TensorVariable]:
    """The parameters without the leading axes of length 1 that PyTensor gave them."""
    trimmed = []
    for block, core_ndim in zip(blocks, op.ndims_params, strict=True):
        while block.ndim > core_ndim and block.type.shape[0] == 1:
            block = block.squeeze(0)
        trimmed.append(block)
    return trimmed


@_support_point.register(FieldRV)
def _scattered_start(op: FieldRV, rv: TensorVariable, rng: Any, size: Any, *blocks: Any) -> TensorVariable:
    """A fixed pattern that looks random. From an ordered start, data could take long to turn a region round."""
    space = op.family.space
    pattern = space.from_uniform(np.random.default_rng(0).random(op.family.n_sites))
    values = space.to_values(pattern, op.dtype).reshape(op.family.value_shape)
    return pt.broadcast_to(values, op._infer_shape(size, blocks))


def _draw_members(batch: Batch, sweeps: int | None, rng: np.random.Generator) -> np.ndarray:
    family = batch.family
    states = np.empty((len(batch), family.n_sites), np.int8)
    kinds = members_by(batch.kinds)
    has_many_fields = len(kinds) > _MANY_FIELDS * len(batch.couplings) and _is_finite(batch)
    if has_many_fields and family.exact_seconds > _QUICK_SECONDS:
        # One pilot serves all the members that differ only in their fields, as with covariates.
        samplers = SamplerCache()
        for _, members in batch.by_couplings():
            states[members] = batch.of(members).draw_by_chains(samplers, sweeps, rng)[:, : family.n_sites]
        return states
    for members in kinds:
        with np.errstate(invalid="ignore", over="ignore"):
            density = batch.density_of(members[0])
        states[members] = draw_table(density, len(members), rng, sweeps, len(kinds))[:, : family.n_sites]
    return states


def _is_finite(batch: Batch) -> bool:
    return bool(np.isfinite(batch.couplings).all() and np.isfinite(batch.fields).all())


class SeededDraw(PythonOp):
    """A whole batch as a function of a seed, its size, the blocks and their two lookups.

    The numba backend would otherwise draw its members one by one.
    """

    __props__ = ("kind", "settings")

    def __init__(self, op: FieldRV) -> None:
        self.kind = type(op)
        self.settings = op._props()
        self._op = op

    def make_node(self, seed: TensorVariable, size: TensorVariable, *parameters: TensorVariable) -> Apply:
        shape = (None,) * pt.get_vector_length(size) + self._op.family.value_shape
        return Apply(self, [seed, size, *parameters], [pt.tensor(dtype=self._op.dtype, shape=shape)])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        seed, size, *parameters = inputs
        return [self._op.draw(int(seed), size.tolist(), parameters[:-2], parameters[-2:])]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        core = self._op.family.value_shape
        return [(*(node.inputs[1][axis] for axis in range(node.outputs[0].ndim - len(core))), *core)]

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False


class SeededCompletion(SeededDraw):
    """The missing cells of a batch, given the others. In place of the size it takes the states, with 0 for a gap."""

    def make_node(self, seed: TensorVariable, size: TensorVariable, *parameters: TensorVariable) -> Apply:
        return Apply(self, [seed, size, *parameters], [pt.vector(dtype=self._op.dtype)])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        seed, clamp, *parameters = inputs
        family = self._op.family
        # A draw of the whole batch may have the same seed.
        rng = np.random.default_rng([int(seed), 1])
        rows = clamp.reshape(-1, family.n_sites)
        has_gaps = np.flatnonzero(~rows.all(axis=1))
        size = clamp.shape[: -len(family.value_shape)]
        batch = Batch.from_blocks(family, size, parameters[:-2], parameters[-2:]).merged().of(has_gaps)
        if not _is_finite(batch):
            raise ValueError("There is no distribution to draw from: every coupling and field must be finite.")
        states = rows[has_gaps]
        is_missing = states == 0
        for members in members_by(batch.kinds):
            states[members] = draw_completions(batch.density_of(members[0]), states[members], self._op.sweeps, rng)
        return [family.space.to_values(states[is_missing], self._op.dtype)]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return [(pt.eq(node.inputs[1], 0).sum(),)]


def seeded_inputs(node: Apply) -> tuple[TensorVariable, TensorVariable, list[TensorVariable]]:
    """For a variable's node: its generator's next state, a seed, and its blocks followed by their lookups."""
    op = node.op
    next_rng, seed = integers.make_node(node.inputs[0], None, 0, _SEEDS).outputs
    blocks, lookups = split_lookups(op.family, shared_blocks(op, op.dist_params(node)), follows_data=True)
    return next_rng, seed, [*blocks, *lookups]


@node_rewriter([FieldRV])
def local_draw_from_seed(fgraph: FunctionGraph, node: Apply) -> list:
    op = node.op
    _, size, *blocks = node.inputs
    if isinstance(size.type, NoneTypeT):
        size = pt.as_tensor(list(op._infer_shape(size, blocks)[: -op.ndim_supp]), ndim=1, dtype="int64")
    next_rng, seed, parameters = seeded_inputs(node)
    return [next_rng, pt.specify_shape(SeededDraw(op)(seed, size, *parameters), node.outputs[1].type.shape)]


optdb.register("local_draw_from_seed", in2out(local_draw_from_seed), "fast_run", "fast_compile", "numba", position=0.9)


class PartlyObserved(PartialObservedRV):
    """Splits a variable of ours into its observed and its missing cells, both flat and in C order.

    Its inputs are the whole variable, the constant mask of missing cells, and the constant observed states.
    """


@dataclass(frozen=True)
class Field:
    """A variable of ours in a model's graph.

    The whole value has the shape (*batch, *family.value_shape), in the family's coding. If `clamp` is None, the
    variable's value is the whole value. If not, it is the vector ``whole[clamp == 0]`` of the missing cells.

    Attributes
    ----------
    whole
        The random variable of the whole value.
    blocks
        The family's blocks, in its coding and at their full size. Leading axes broadcast against the batch; a block
        that the whole batch shares has none. They refer to random variables: see `Model.replace_rvs_by_values`.
    clamp
        For a partly observed variable, states of the whole value's shape, with 0 where missing.
    """

    whole: TensorVariable
    blocks: tuple[TensorVariable, ...]
    clamp: np.ndarray | None

    @property
    def op(self) -> FieldRV:
        return self.whole.owner.op

    @property
    def family(self) -> Family:
        return self.op.family


def field_of(rv: TensorVariable) -> Field | None:
    """The field behind a model's variable, or behind either part of a partly observed one. None for any other."""
    if rv.owner is None:
        return None
    whole = rv
    clamp = None
    if isinstance(rv.owner.op, PartlyObserved):
        whole = rv.owner.inputs[0]
        clamp = rv.owner.inputs[2].data
    op = whole.owner.op
    if not isinstance(op, FieldRV):
        return None
    return Field(whole, tuple(expand_blocks(op.family, shared_blocks(op, op.dist_params(whole.owner)))), clamp)
