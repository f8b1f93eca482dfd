"""The random Ops behind `Ising` and `RBM`: their forward draws and their starting values."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pytensor.compile import optdb
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.random.basic import integers
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT
from pytensor.tensor.variable import TensorVariable

from .._base.arrays import distinct_rows
from .._base.memory import check_memory
from .._families import Family
from .._simulation.batch import Batch
from .._simulation.cache import SamplerCache
from .._simulation.independent import draw_table
from .._symbolic.python_op import PythonOp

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
        return self.draw(int(rng.integers(0, _SEEDS)), size, blocks)

    def draw(self, seed: int, size: Sequence[int] | None, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Members of the batch with equal parameters are drawn together."""
        family = self.family
        rng = np.random.default_rng(seed)
        packed = _pack(family, blocks)
        batch = packed.shape[:-1] if size is None else tuple(size)
        n_bytes = (np.dtype(self.dtype).itemsize + 2.0) * math.prod(batch) * family.n_sites
        check_memory(n_bytes, f"A draw of shape {(*batch, *family.value_shape)}", 'Pass `dtype="int8"`.')
        rows = packed.reshape(-1, packed.shape[-1])
        firsts, sets = distinct_rows(rows)
        sets = np.broadcast_to(sets.reshape(packed.shape[:-1]), batch).ravel()
        states = _draw_members(family, rows[firsts], sets, self.sweeps, rng)
        return family.space.to_values(states, self.dtype).reshape(*batch, *family.value_shape)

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


def _draw_members(
    family: Family, rows: np.ndarray, sets: np.ndarray, sweeps: int | None, rng: np.random.Generator
) -> np.ndarray:
    """States for each member, whose packed parameters are `rows[sets]`."""
    states = np.empty((len(sets), family.n_sites), np.int8)
    batch = Batch(family, rows[:, : family.n_couplings], sets, rows[:, family.n_couplings :], sets).merged()
    has_many_fields = len(rows) > _MANY_FIELDS * len(batch.couplings) and np.isfinite(rows).all()
    if len(sets) and has_many_fields and family.exact_seconds > _QUICK_SECONDS:
        # One pilot serves all the members that differ only in their fields, as with covariates.
        samplers = SamplerCache()
        for _, members in batch.by_couplings():
            states[members] = batch.of(members).draw_by_chains(samplers, sweeps, rng)[:, : family.n_sites]
        return states
    groups = np.split(np.argsort(sets, kind="stable"), np.bincount(sets).cumsum())[:-1]
    for row, members in zip(rows, groups, strict=False):
        states[members] = draw_table(family.unpack(row), len(members), rng, sweeps, len(rows))[:, : family.n_sites]
    return states


def _pack(family: Family, blocks: Sequence[np.ndarray]) -> np.ndarray:
    shapes = family.block_shapes
    batch = np.broadcast_shapes(*(b.shape[: b.ndim - len(s)] for b, s in zip(blocks, shapes, strict=True)))
    flat = [
        np.broadcast_to(block, (*batch, *shape)).reshape(*batch, math.prod(shape))
        for block, shape in zip(blocks, shapes, strict=True)
    ]
    return np.concatenate(flat, axis=-1, dtype=float)


class SeededDraw(PythonOp):
    """A whole batch as a function of a seed. The numba backend would otherwise draw its members one by one."""

    __props__ = ("kind", "settings")

    def __init__(self, op: FieldRV) -> None:
        self.kind = type(op)
        self.settings = op._props()
        self._op = op

    def make_node(self, seed: TensorVariable, size: TensorVariable, *blocks: TensorVariable) -> Apply:
        shape = (None,) * pt.get_vector_length(size) + self._op.family.value_shape
        return Apply(self, [seed, size, *blocks], [pt.tensor(dtype=self._op.dtype, shape=shape)])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        seed, size, *blocks = inputs
        return [self._op.draw(int(seed), size.tolist(), blocks)]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        core = self._op.family.value_shape
        return [(*(node.inputs[1][axis] for axis in range(node.outputs[0].ndim - len(core))), *core)]

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False


@node_rewriter([FieldRV])
def local_draw_from_seed(fgraph: FunctionGraph, node: Apply) -> list:
    op = node.op
    (rng, size, *blocks) = node.inputs
    value = node.outputs[1]
    if isinstance(size.type, NoneTypeT):
        size = pt.as_tensor(list(op._infer_shape(size, blocks)[: -op.ndim_supp]), ndim=1, dtype="int64")
    next_rng, seed = integers.make_node(rng, None, 0, _SEEDS).outputs
    return [next_rng, pt.specify_shape(SeededDraw(op)(seed, size, *blocks), value.type.shape)]


optdb.register("local_draw_from_seed", in2out(local_draw_from_seed), "numba", position=0.9)
