"""The Ising model in PyTensor. `x` and `b` end in the nodes, and `J` in the edges. Scalars serve too."""

import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._families import IsingFamily
from .weights import as_floats, binary_pseudo_likelihood, log_pseudo_likelihood, log_weights, total_log_weight

# A matrix product beats gathering both ends of each edge once this share of the matrix is filled.
_DENSE_SHARE = 1 / 40
_LARGEST_DENSE = 8192


@log_weights.register(IsingFamily)
def _log_weights(family: IsingFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, J, b = as_floats(x, *blocks)
    return pair_exponent(x, J, b, family.graph)


@log_pseudo_likelihood.register(IsingFamily)
def _log_pseudo_likelihood(family: IsingFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    values, J, b = as_floats(x, *blocks)
    return binary_pseudo_likelihood(x, (1 - family.space.values[0]) * (neighbour_sums(values, J, family.graph) + b))


@total_log_weight.register(IsingFamily)
def _total_log_weight(family: IsingFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, J, b = as_floats(x, *blocks)
    rows = x.reshape((-1, family.n_sites))
    return (pair_totals(rows, family.graph) * J).sum() + (rows.sum(axis=0) * b).sum()


def pair_exponent(x: TensorVariable, J: TensorVariable, b: TensorVariable, graph: Graph) -> TensorVariable:
    """Σ J x x + Σ b x for each value."""
    if _by_matrix(x, J, graph):
        return ((x @ _upper_matrix(J, graph) + b) * x).sum(axis=-1)
    first, second = graph.edges.T
    return (x[..., first] * x[..., second] * J).sum(axis=-1) + (x * b).sum(axis=-1)


def pair_totals(rows: TensorVariable, graph: Graph) -> TensorVariable:
    """Each edge's product, summed over the rows."""
    first, second = graph.edges.T
    return (rows.T @ rows)[first, second] if _is_dense(graph) else (rows[:, first] * rows[:, second]).sum(axis=0)


def neighbour_sums(x: TensorVariable, J: TensorVariable, graph: Graph) -> TensorVariable:
    """For each site, its neighbours' values times their couplings."""
    if _by_matrix(x, J, graph):
        upper = _upper_matrix(J, graph)
        return x @ (upper + upper.T)
    first, second = graph.edges.T
    to_first = x[..., second] * J
    sums = pt.zeros((*tuple(to_first.shape)[:-1], graph.n_nodes), dtype=x.dtype)
    return sums[..., first].inc(to_first)[..., second].inc(x[..., first] * J)


def _is_dense(graph: Graph) -> bool:
    return graph.n_nodes <= _LARGEST_DENSE and graph.n_edges >= _DENSE_SHARE * graph.n_nodes**2


def _by_matrix(x: TensorVariable, J: TensorVariable, graph: Graph) -> bool:
    return x.ndim > 1 and J.ndim <= 1 and _is_dense(graph)


def _upper_matrix(J: TensorVariable, graph: Graph) -> TensorVariable:
    """Each coupling once, at the place of its edge."""
    size = graph.n_nodes
    places = graph.edges @ [size, 1]
    return pt.zeros(size * size, dtype=J.dtype)[places].inc(J).reshape((size, size))
