"""The log density of our variables: normalised, or refused while its graph is built."""

import math
from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import extract_obs_data
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.type_other import NoneTypeT
from pytensor.tensor.variable import TensorVariable

from .._base.checks import TooLargeError
from .._base.memory import check_memory
from .._families import Family
from .._symbolic import in_support, log_pseudo_likelihood, log_weights, total_log_weight
from .._symbolic.normaliser import log_normaliser
from .._symbolic.totals import WithTotal
from .arguments import may_equal, present_shape
from .coords import check_orders
from .lookups import is_random
from .variables import FieldRV, shared_blocks

_BYTES_A_PRODUCT = 32


@_logprob.register(FieldRV)
def _field_logp(op: FieldRV, values: Sequence, rng: Any, size: Any, *blocks: Any, **kwargs: Any) -> Any:
    check_orders(rng)
    value = _before_cast(pt.as_tensor_variable(values[0]))
    if isinstance(value, SharedVariable):
        check_data_container(op.family, value)
    core = op.family.value_shape
    if not may_equal(value.type.shape[-len(core) :], core):
        raise ValueError(f"The value has shape {value.type.shape}, but it must end in {core}.")
    is_placeholder = value.owner is None and not isinstance(value, Constant | SharedVariable)
    logp = log_density(op, value, shared_blocks(op, blocks), is_unknown=is_placeholder)
    batch_ndim = blocks[0].ndim - op.ndims_params[0]
    if logp.ndim >= batch_ndim:
        return logp
    return pt.shape_padleft(logp, batch_ndim - logp.ndim) if isinstance(size.type, NoneTypeT) else logp + pt.zeros(size)


def log_density(op: FieldRV, value: TensorVariable, blocks: Sequence, is_unknown: bool) -> TensorVariable:
    """One term for each member of the batch. `is_unknown` says that a sampler will choose the value."""
    family = op.family
    x = _flatten(family, value)
    if op.role == "delegated":
        # NUTS refuses an input that only gives a shape which PyTensor already knows.
        return pt.zeros([x.shape[axis] if known is None else known for axis, known in enumerate(x.type.shape[:-1])])
    is_served = op.likelihood == "pseudo" or family.is_tractable
    if is_served and blocks[0].ndim > op.ndims_params[0]:
        _check_size(family, x)
    is_valid = in_support(family, x)
    if op.likelihood == "pseudo":
        return pt.switch(is_valid, log_pseudo_likelihood(family, x, *blocks), -float("inf"))

    exponent = log_weights(family, x, *blocks)
    if family.is_tractable:
        log_z = log_normaliser(family, blocks).astype(exponent.dtype)
    elif op.role == "unknown" and is_unknown and not is_random(blocks):
        log_z = pt.zeros((), exponent.dtype)
    else:
        raise TooLargeError(_why_refused(family, is_random(blocks)))
    terms = pt.switch(is_valid, exponent - log_z, -float("inf"))
    shares_parameters = all(block.ndim == ndim for block, ndim in zip(blocks, op.ndims_params, strict=True))
    total = total_log_weight(family, x, *blocks) if shares_parameters and x.ndim > 1 else None
    if total is None:
        return terms
    total -= pt.prod(x.shape[:-1]).astype(total.dtype) * log_z
    return WithTotal()(terms, pt.switch(is_valid.all(), total, -float("inf")))


def _check_size(family: Family, x: TensorVariable) -> None:
    """With couplings that differ between rows, the graph holds several arrays of each row's product on each edge."""
    n_rows = math.prod(length or 1 for length in present_shape(x)[:-1])
    check_memory(
        _BYTES_A_PRODUCT * n_rows * family.n_couplings,
        f"The log density of {n_rows:,} rows, each with its own {family.n_couplings:,} couplings,",
        'Give each group of rows a variable of its own, or use the full likelihood with `method="langevin"` in '
        "`pymc_ising.sample`.",
    )


def check_data_container(family: Family, data: Variable) -> None:
    """Check what `pm.Data`, or an expression of it, holds at present."""
    names = [repr(source.name) for source in graph_inputs([data]) if isinstance(source, SharedVariable)]
    name = f"the data container {names[0]}" if len(names) == 1 else "the observed values"
    values = extract_obs_data(_before_cast(data))
    # PyMC would cast false to 0, which is no spin.
    table = family.read(values.astype(float), name, None, family.value_shape)
    if table.has_missing:
        raise ValueError(f"There are missing cells in {name}: pass such a table straight to `observed`.")
    if values.shape[-len(family.value_shape) :] != family.value_shape:
        raise ValueError(f"The shape of {name} is {values.shape}, but it must end in {family.value_shape}.")


def _why_refused(family: Family, has_random_parameters: bool) -> str:
    if has_random_parameters:
        danger = "Its parameters are random, so leaving log Z out would give a wrong posterior."
    else:
        danger = "Without log Z, the log-likelihood of a value would be wrong."
    return (
        f"The exact log Z of {family} is out of reach. {danger} Ways out: sample with `pymc_ising.sample()`, "
        "which needs no log Z (but cannot serve a `.dist()` inside another distribution); pass "
        '`likelihood="pseudo"` for an approximation; get the log-likelihoods for `arviz.loo` from '
        "`pymc_ising.compute_log_likelihood`, or those at fixed parameters from `pymc_ising.log_likelihood`; or use "
        "a smaller or narrower model. PyMC's own steps cannot be built by hand "
        "on such a model: give their settings by name, as in `pymc_ising.sample(nuts={...})`."
    )


def _before_cast(value: TensorVariable) -> TensorVariable:
    """PyMC casts a data container to integers, which would turn 1.7 into 1."""
    node = value.owner
    is_cast = node and isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, Cast)
    return node.inputs[0] if is_cast and isinstance(node.inputs[0], SharedVariable) else value


def _flatten(family: Family, value: TensorVariable) -> TensorVariable:
    core = family.value_shape
    batch = value.type.shape[: -len(core)]
    value = pt.specify_shape(value, (*batch, *core))
    if len(core) == 1:
        return value
    flat = value.reshape((*tuple(value.shape)[: len(batch)], family.n_sites))
    return pt.specify_shape(flat, (*batch, family.n_sites))
