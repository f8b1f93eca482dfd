"""Full tables in PyTensor, as an Ising model in binary coding on the indicators of each site's values."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._families import PairwiseFamily
from .blocks import expand_blocks, flatten_block
from .ising import neighbour_sums, pair_exponent, pair_totals
from .weights import as_floats, log_pseudo_likelihood, log_weights, total_log_weight


@log_weights.register(PairwiseFamily)
def _log_weights(family: PairwiseFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    return pair_exponent(*_as_binary(family, x, *blocks))


@total_log_weight.register(PairwiseFamily)
def _total_log_weight(family: PairwiseFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    rows, J, b, graph = _as_binary(family, x.reshape((-1, family.n_sites)), *blocks)
    return (pair_totals(rows, graph) * J).sum() + (rows.sum(axis=0) * b).sum()


@log_pseudo_likelihood.register(PairwiseFamily)
def _log_pseudo_likelihood(family: PairwiseFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    indicators, J, b, graph = _as_binary(family, x, *blocks)
    logits = neighbour_sums(indicators, J, graph) + b
    by_site = logits.reshape((*tuple(logits.shape)[:-1], *family.has_value.shape))
    normalisers = pt.logsumexp(pt.switch(family.has_value, by_site, -np.inf), axis=-1)
    return (indicators * logits).sum(axis=-1) - normalisers.sum(axis=-1)


def _as_binary(
    family: PairwiseFamily, x: TensorVariable, *blocks: TensorVariable
) -> tuple[TensorVariable, TensorVariable, TensorVariable, Graph]:
    """The flat indicators, couplings and fields, and their graph."""
    x, *floats = as_floats(x, *blocks)
    J, b = map(flatten_block, expand_blocks(family, floats), family.block_shapes)
    indicators = pt.eq(x[..., None], np.arange(family.n_values)).astype(x.dtype)
    graph = family.graph._derived(_indicator_graph, family.n_values)
    return flatten_block(indicators, family.has_value.shape), J, b, graph


def _indicator_graph(graph: Graph, n_states: int) -> Graph:
    """A node for each site and value, and an edge for each coupling."""
    values = np.indices((n_states, n_states)).reshape(2, -1).T
    return Graph._trusted((graph.n_nodes * n_states,), (n_states * graph.edges[:, None] + values).reshape(-1, 2))
