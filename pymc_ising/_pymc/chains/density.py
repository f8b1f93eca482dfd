"""A chain's log density. Emissions are evaluated only at the steps that the sequences have."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.abstract import _logprob
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.variable import TensorVariable

from ..._markov.process import ChainArrays
from ..._symbolic.chains import ForwardPass, LayOut
from .variable import ChainRV, ChainSpec

# How far a sum of probabilities may be from 1, as in PyMC. Likewise, as a share, for a generator's diagonal.
TOLERANCE = 1e-5


class StepPlaces(NamedTuple):
    """Some steps of padded sequences: their flat places, and a tensor of the padded shape."""

    cells: TensorVariable
    padded: TensorVariable

    def take(self, tensor: TensorVariable, n_trailing: int) -> TensorVariable:
        """One leading axis for the steps, or of length 1, in place of those that broadcast against the sequences."""
        n_leading = tensor.ndim - n_trailing
        trailing = tuple(tensor.shape)[n_leading:]
        is_shared = tensor.type.broadcastable[:n_leading]
        if all(is_shared):
            return tensor.squeeze(tuple(range(n_leading)))[None]
        places = self.cells
        if any(is_shared) or n_leading < self.padded.ndim:
            places = pt.broadcast_to(numbered(tensor, n_leading), self.padded.shape).ravel()[places]
        else:
            tensor = pt.specify_shape(tensor, (*self.padded.shape, *[None] * n_trailing))
        flat = tensor.reshape((pt.prod(tensor.shape[:n_leading]), *trailing))
        return pt.specify_shape(flat, (None, *tensor.type.shape[n_leading:]))[places]


def numbered(tensor: TensorVariable, n_leading: int) -> TensorVariable:
    """0, 1, 2 and so on, in the shape of the leading axes."""
    if not n_leading:
        return pt.constant(0, dtype="int64")
    shape = tuple(tensor.shape)[:n_leading]
    return pt.specify_shape(pt.arange(pt.prod(shape), dtype="int64").reshape(shape), tensor.type.shape[:n_leading])


def is_gap(value: TensorVariable) -> TensorVariable:
    """NaN, or infinity for data containers, which take no NaN."""
    return ~pt.lt(value, np.inf) if value.dtype.startswith("float") else pt.zeros_like(value, dtype=bool)


def chain_arrays(chain: ChainSpec, value: TensorVariable, to_the_end: bool = False) -> tuple[ChainArrays, StepPlaces]:
    """What the forward pass takes for this value. The steps end at a sequence's last observation, or at the end."""
    given = chain.parameters
    is_seen = _broadcast(chain, ~is_gap(value).all(axis=tuple(range(value.ndim - chain.event_ndim, value.ndim))))
    cells, table_of, bounds, *intervals = LayOut(chain.form, to_the_end)(is_seen, given.matrix_of, given.times)
    steps = StepPlaces(cells, is_seen)
    if chain.emissions:
        responses = [value[..., place] for place in range(len(chain.emissions))] if chain.has_responses else [value]
        terms = [_emitted(each, own, steps) for each, own in zip(chain.emissions, responses, strict=True)]
        evidence = reduce(pt.add, terms)
        if chain.form.start == "first":
            is_first = pt.zeros(cells.shape[0] + 1, bool)[bounds].set(np.array(True))[:-1, None]
            evidence = pt.switch(is_first, _states_seen(chain, steps.take(value, 0)), evidence)
    else:
        evidence = _states_seen(chain, steps.take(value, 0))
    evidence = pt.broadcast_to(evidence, (cells.shape[0], chain.n_states))
    initial_of = pt.broadcast_to(given.initial_of, tuple(is_seen.shape)[:-1]).ravel()
    return ChainArrays(given.initial, given.matrices, evidence, initial_of, table_of, bounds, *intervals), steps


def _broadcast(chain: ChainSpec, is_seen: TensorVariable) -> TensorVariable:
    """Against the parameters' batch, which is larger than the value's in a mixture of chains."""
    given = chain.parameters
    batches = [given.initial_of[..., None], *(each[..., :1].sum(-1, keepdims=True) for each in given[3:5] if each.ndim)]
    for emission in chain.emissions:
        if isinstance(emission.owner.op, RandomVariable):
            pairs = zip(emission.owner.op.dist_params(emission.owner), emission.owner.op.ndims_params, strict=True)
            batches += [numbered(each, max(each.ndim - core_ndim - 1, 0)) for each, core_ndim in pairs]
    return pt.broadcast_arrays(is_seen, *batches)[0]


def _states_seen(chain: ChainSpec, states: TensorVariable) -> TensorVariable:
    return pt.switch(is_gap(states)[:, None] | pt.eq(states[:, None], np.arange(chain.n_states)), 0.0, -np.inf)


def _emitted(emission: TensorVariable, value: TensorVariable, steps: StepPlaces) -> TensorVariable:
    """The log density of one response at each step and in each state, with zero at a gap."""
    op = emission.owner.op
    n_event = op.ndim_supp
    is_padded = False
    if isinstance(op, RandomVariable):
        pairs = zip(op.dist_params(emission.owner), op.ndims_params, strict=True)
        parameters = [steps.take(pt.atleast_Nd(_held(op, each), n=ndim + 1), ndim + 1) for each, ndim in pairs]
        emission = op.make_node(emission.owner.inputs[0], None, *parameters).default_output()
    else:
        is_padded = not all(emission.type.broadcastable[: -1 - n_event])
    value = value if is_padded else steps.take(value, n_event)
    logp = _log_densities(emission, value, n_event)
    return steps.take(logp, 1) if is_padded else logp.squeeze(tuple(range(logp.ndim - 2)))


def _held(op: RandomVariable, parameter: TensorVariable) -> TensorVariable:
    """A discrete emission's parameter, without a gradient where it rules an outcome out: PyMC's would be 0 / 0."""
    if not op.dtype.startswith("float") and parameter.dtype.startswith("float"):
        for bound in (0, 1) if op.name in ("bernoulli", "binomial") else (0,):
            parameter = pt.switch(pt.eq(parameter, bound), bound, parameter)
    return parameter


def _log_densities(emission: TensorVariable, value: TensorVariable, n_event: int) -> TensorVariable:
    event_axes = tuple(range(value.ndim - n_event, value.ndim))
    gaps = is_gap(value).all(axis=event_axes)
    if value.dtype.startswith("float"):
        # A gap takes a real observation, or zero times an undefined gradient would spoil the sum.
        rows = value.reshape((-1, *tuple(value.shape)[gaps.ndim :]))
        stand_in = pt.concatenate([rows, pt.ones((1, *tuple(rows.shape)[1:]))])[pt.argmin(_with_false(gaps.ravel()))]
        value = pt.switch(pt.shape_padright(gaps, n_event), stand_in, value)
    logp = pm.logp(emission, pt.expand_dims(value, gaps.ndim).astype(emission.dtype))
    if value.dtype.startswith("float") and not emission.dtype.startswith("float"):
        logp = pt.switch(pt.eq(value, pt.round(value)).all(axis=event_axes)[..., None], logp, -np.inf)
    return pt.switch(gaps[..., None], 0.0, logp)


def _with_false(flags: TensorVariable) -> TensorVariable:
    return pt.concatenate([flags.astype("int8"), pt.zeros(1, "int8")])


def are_valid(chain: ChainSpec) -> list[TensorVariable]:
    given = chain.parameters
    rows = [given.initial] * (chain.form.start == "given") + [given.matrices] * (not chain.form.is_continuous)
    conditions = [(each >= 0).all() & (abs(each.sum(axis=-1) - 1) <= TOLERANCE).all() for each in rows]
    if chain.form.is_continuous:
        moves = given.matrices * (1 - np.eye(chain.n_states))
        leaving = moves.sum(axis=-1)
        diagonal = (given.matrices * np.eye(chain.n_states)).sum(axis=-1)
        conditions += [
            (moves >= 0).all(),
            (pt.eq(diagonal, 0) | (abs(diagonal + leaving) <= TOLERANCE * leaving)).all(),
        ]
        conditions += [pt.eq(leaving[:, state], 0).all() for state in chain.form.exact]
    return conditions


@_logprob.register(ChainRV)
def _chain_logp(op: ChainRV, values: Sequence, *inputs: TensorVariable, **kwargs: Any) -> TensorVariable:
    chain = op.chain(inputs)
    value = pt.as_tensor_variable(values[0])
    if value.ndim <= chain.event_ndim:
        raise ValueError(f"The value has {value.ndim} axes, and so none for the steps.")
    arrays, steps = chain_arrays(chain, value)
    logp = ForwardPass(chain.form)(*arrays)[0].reshape(tuple(steps.padded.shape)[:-1])
    logp = pt.specify_shape(logp, steps.padded.type.shape[:-1]).astype(chain.parameters.matrices.dtype)
    if chain.form.is_continuous:
        rule = "rates >= 0 off the diagonal, each row sums to 0 or has a zero diagonal, exact states are never left"
    else:
        rule = "transition >= 0, each row sums to 1"
    return check_parameters(logp, *are_valid(chain), msg=f"{rule}, initial >= 0 and sums to 1")
