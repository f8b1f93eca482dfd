"""Potts and ordinal models in PyTensor. `x` ends in the nodes, `J` in the edges, and the fields in (nodes, values)."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._families.categorical import CategoricalFamily, OrdinalFamily, PottsFamily
from .ising import neighbour_sums, pair_exponent, pair_totals
from .weights import as_floats, in_support, log_pseudo_likelihood, log_weights, total_log_weight


@in_support.register(CategoricalFamily)
def _in_support(family: CategoricalFamily, x: TensorVariable) -> TensorVariable:
    return ((x >= 0) & (x < np.array(family.space.counts)) & pt.eq(x, pt.floor(x))).all(axis=-1)


@log_weights.register(PottsFamily)
def _potts_weights(family: PottsFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, J, b = as_floats(x, *blocks)
    return (_agreements(family, x) * J).sum(axis=-1) + (_indicators(family, x) * b).sum(axis=(-2, -1))


@log_weights.register(OrdinalFamily)
def _ordinal_weights(family: OrdinalFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, J, thresholds = as_floats(x, *blocks)
    pairs = pair_exponent(x, J, pt.zeros((), x.dtype), family.graph)
    return pairs + (_indicators(family, x) * thresholds).sum(axis=(-2, -1))


@total_log_weight.register(PottsFamily)
def _potts_total(family: PottsFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    rows, J, b = as_floats(x.reshape((-1, family.n_sites)), *blocks)
    return (_agreements(family, rows).sum(axis=0) * J).sum() + (_indicators(family, rows).sum(axis=0) * b).sum()


@total_log_weight.register(OrdinalFamily)
def _ordinal_total(family: OrdinalFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    rows, J, thresholds = as_floats(x.reshape((-1, family.n_sites)), *blocks)
    return (pair_totals(rows, family.graph) * J).sum() + (_indicators(family, rows).sum(axis=0) * thresholds).sum()


@log_pseudo_likelihood.register(PottsFamily)
def _potts_pseudo_likelihood(family: PottsFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, J, b = as_floats(x, *blocks)
    indicators = _indicators(family, x)
    logits = b + neighbour_sums(indicators.mT, J[..., None, :] if J.ndim > 1 else J, family.graph).mT
    return (indicators * pt.special.log_softmax(logits, axis=-1)).sum(axis=(-2, -1))


@log_pseudo_likelihood.register(OrdinalFamily)
def _ordinal_pseudo_likelihood(family: OrdinalFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, J, thresholds = as_floats(x, *blocks)
    logits = thresholds + neighbour_sums(x, J, family.graph)[..., None] * np.arange(1, family.n_values, dtype=x.dtype)
    possible = pt.switch(family.has_value[:, 1:], logits, -np.inf)
    normalisers = pt.softplus(pt.logsumexp(possible, axis=-1))
    return (_indicators(family, x) * logits).sum(axis=(-2, -1)) - normalisers.sum(axis=-1)


def _indicators(family: CategoricalFamily, x: TensorVariable) -> TensorVariable:
    """What multiplies the fields."""
    return pt.eq(x[..., None], np.arange(family.first_field, family.n_values)).astype(x.dtype)


def _agreements(family: PottsFamily, x: TensorVariable) -> TensorVariable:
    first, second = family.graph.edges.T
    return pt.eq(x[..., first], x[..., second]).astype(x.dtype)
