"""Variables with missing cells.

The observed cells' term is their own log-likelihood, with the missing cells summed out, so LOO is right. The
missing cells' term is the whole value's log density less that. In a model's total the two sums over missing
cells cancel, and PyTensor removes them, so a sampler never pays for them and they need not be affordable.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point, support_point
from pymc.logprob.abstract import _logprob
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.variable import TensorVariable

from .._base.arrays import distinct_rows
from .._base.checks import TooLargeError
from .._families import Family
from .._likelihood.rows import row_log_weights
from .._symbolic.blocks import pack_blocks
from .._symbolic.python_op import PythonOp
from .coords import check_orders
from .density import log_density
from .variables import FieldRV, PartlyObserved, SeededCompletion, seeded_inputs, shared_blocks


def register_partly_observed(
    model: pm.Model, name: str, whole: TensorVariable, states: np.ndarray, dims: Any, initval: Any
) -> TensorVariable:
    """Add ``name_observed``, ``name_unobserved`` and the whole ``name``, as PyMC does for its own variables."""
    missing = states == 0
    observed, unobserved = split(whole, states)
    values = whole.owner.op.family.space.to_values(states[~missing], whole.dtype)
    observed.name = model.name_for(f"{name}_observed")
    model.create_value_var(observed, transform=None, default_transform=None, value_var=pt.as_tensor(values))
    model.add_named_variable(observed)
    model.observed_RVs.append(observed)
    model.register_rv(unobserved, f"{name}_unobserved", initval=initval)
    inputs = [observed, unobserved, pt.constant(missing)]
    inner = [variable.type() for variable in inputs]
    table = Rejoin(inner, [_join(missing, *inner[:2])], inline=True, on_unused_input="ignore")(*inputs)
    return pm.Deterministic(name, table, model, dims)


class Rejoin(OpFromGraph):
    """The completed table, from its observed cells, its missing cells, and the constant mask of those."""

    @staticmethod
    def spell_out(node: Apply) -> TensorVariable:
        return _join(node.inputs[2].data, *node.inputs[:2])


@node_rewriter([Rejoin])
def local_redraw_whole_table(fgraph: FunctionGraph, node: Apply) -> list | None:
    """A predictive draw redraws the observed cells. Joined to a trace's imputed ones, they would be uncoupled."""
    source = node.inputs[0].owner
    is_redrawn = source is not None and isinstance(source.op, PartlyObserved)
    return [node.outputs[0].type.filter_variable(source.inputs[0])] if is_redrawn else None


optdb.register("local_redraw_whole_table", in2out(local_redraw_whole_table), "fast_run", "fast_compile", position=-10)


@node_rewriter([PartlyObserved])
def local_draw_given_observed(fgraph: FunctionGraph, node: Apply) -> dict | None:
    """A forward draw of the missing cells follows their log density, which is conditional on the observed ones."""
    whole, _, clamp = node.inputs
    cells = node.outputs[1]
    if not fgraph.clients.get(cells) or not (whole.owner and isinstance(whole.owner.op, FieldRV)):
        return None
    _, seed, parameters = seeded_inputs(whole.owner)
    return {cells: pt.specify_shape(SeededCompletion(whole.owner.op)(seed, clamp, *parameters), cells.type.shape)}


optdb.register("local_draw_given_observed", in2out(local_draw_given_observed), "fast_run", "fast_compile", position=-9)


def split(whole: TensorVariable, states: np.ndarray) -> list[TensorVariable]:
    mask = pt.constant(states == 0)
    clamp = pt.constant(states)
    inputs = [whole.type(), mask.type(), clamp.type()]
    outputs = [
        pt.specify_shape(inputs[0][~inputs[1]], np.count_nonzero(states)),
        pt.specify_shape(inputs[0][inputs[1]], np.count_nonzero(states == 0)),
    ]
    op = PartlyObserved(inputs=inputs, outputs=outputs, ndim_supp=whole.owner.op.ndim_supp)
    return op(whole, mask, clamp)


def _join(missing: np.ndarray, observed: TensorVariable, unobserved: TensorVariable) -> TensorVariable:
    # PyTensor would look through a NumPy index one element at a time.
    known, unknown = (pt.constant(np.flatnonzero(mask)) for mask in (~missing, missing))
    return (
        pt.zeros(missing.size, dtype=observed.dtype)[known]
        .set(observed)[unknown]
        .set(unobserved)
        .reshape(missing.shape)
    )


@_support_point.register(PartlyObserved)
def _part_of_start(op: PartlyObserved, part: TensorVariable, whole: Any, mask: Any, clamp: Any) -> Any:
    start = support_point(whole)
    if isinstance(whole.owner.op, FieldRV) and isinstance(clamp, Constant):
        family = whole.owner.op.family
        borrowed = _borrow_from_other_rows(clamp.data.reshape(-1, family.n_sites)).reshape(clamp.data.shape)
        start = pt.where(borrowed != 0, family.space.to_values(borrowed, whole.dtype), start)
    return start[mask if part.index == 1 else ~mask]


def _borrow_from_other_rows(states: np.ndarray) -> np.ndarray:
    """Each gap takes a known state of its site, if there is one.

    One start for all of a site's gaps may be a value that hardly anyone chose, and parameters would be fitted to it.
    """
    rng = np.random.default_rng(0)
    filled = states.copy()
    for site in np.flatnonzero(states.any(axis=0) & ~states.all(axis=0)):
        is_gap = states[:, site] == 0
        filled[is_gap, site] = rng.choice(states[~is_gap, site], is_gap.sum())
    return filled


@_logprob.register(PartlyObserved)
def _split_logp(op: PartlyObserved, values: Sequence, whole: Any, mask: Any, clamp: Any, **kwargs: Any) -> Any:
    check_orders(whole.owner.inputs[0])
    field_op = whole.owner.op
    states = clamp.data
    family = field_op.family
    known = family.space.to_values(states[states != 0])
    if len(values) != 2 or not (isinstance(values[0], Constant) and np.array_equal(values[0].data, known)):
        raise ValueError("The observed cells of a partly observed variable cannot be changed: build a new model.")
    blocks = shared_blocks(field_op, field_op.dist_params(whole.owner))
    joint = log_density(field_op, _join(states == 0, *values), blocks, is_unknown=True)
    if field_op.role == "delegated":
        return joint, pt.zeros(())
    rows = states.reshape(*states.shape[: -field_op.ndim_supp], family.n_sites)
    own = ObservedLogLikelihood(family, field_op.likelihood)(pack_blocks(family, blocks), pt.constant(rows))
    own = own.astype(joint.dtype)
    # An empty row is no observation, and its constant term would stop `az.loo`.
    if not (has_cells := rows.any(axis=-1)).all():
        own = own.ravel()[np.flatnonzero(has_cells)]
    return own, joint.sum() - own.sum()


def check_likelihood_known(family: Family, likelihood: str) -> None:
    if likelihood == "pseudo":
        raise ValueError(
            "A row with missing cells has no pseudo-likelihood of its own: drop such rows, or use the full likelihood."
        )
    if not family.is_tractable:
        raise TooLargeError(
            f"The log-likelihood of {family} needs its exact log Z, which is out of reach. Sample "
            "without it, then call `pymc_ising.compute_log_likelihood(idata, model)`, which estimates it."
        )


class ObservedLogLikelihood(PythonOp):
    """From packed parameters and rows of states with 0 where missing, the log probability of each row's other cells."""

    __props__ = ("family", "likelihood")

    def __init__(self, family: Family, likelihood: str) -> None:
        self.family = family
        self.likelihood = likelihood

    def make_node(self, packed: TensorVariable, states: TensorVariable) -> Apply:
        return Apply(self, [packed, states], [pt.tensor(dtype="float64", shape=states.type.shape[:-1])])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        check_likelihood_known(self.family, self.likelihood)
        packed, states = inputs
        parameters = packed.reshape(-1, packed.shape[-1])
        rows = states.reshape(-1, states.shape[-1])
        firsts, sets = distinct_rows(parameters)
        sets = np.broadcast_to(sets.reshape(packed.shape[:-1]), states.shape[:-1]).ravel()
        values = np.empty(len(rows))
        for number, first in enumerate(firsts):
            values[sets == number] = self._of_rows(parameters[first], rows[sets == number])
        return [values.reshape(states.shape[:-1])]

    def _of_rows(self, packed: np.ndarray, rows: np.ndarray) -> np.ndarray | float:
        if not np.isfinite(packed).all():
            return np.nan
        density = self.family.unpack(packed)
        return row_log_weights(density, rows) - density.log_z()

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return [input_shapes[1][:-1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        # In a model's total this Op's two uses cancel, and so do their cotangents.
        cancelled = CheckAndRaise(
            ValueError, "A variable with missing cells has a gradient only for its two parts together."
        )
        zeros = cancelled(pt.zeros_like(inputs[0]), pt.eq(cotangents[0], 0).all())
        return [zeros, DisconnectedType()()]

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False

    def __str__(self) -> str:
        return type(self).__name__
