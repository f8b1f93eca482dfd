"""Reading couplings given as numbers: one an edge, or as a matrix that brings its own graph."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from numpy.typing import ArrayLike

from .checks import some_of, warn
from .containers import as_pandas
from .graph import Graph, check_graph
from .intake import shape_of
from .naming import in_label_order, label_order, names_of
from .parameters import read_coupling_matrix, read_numbers

Couplings: TypeAlias = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix


def read_graph_couplings(J: Couplings, graph: Graph | None) -> tuple[Graph, np.ndarray]:
    """The graph, which without `graph` is that of a matrix's non-zero entries, and the couplings by edge."""
    if graph is None:
        n_nodes, edges, couplings, labels = read_coupling_matrix(J)
        return Graph(n_nodes, edges, labels=labels), couplings
    check_graph(graph)
    given: Any = J if scipy.sparse.issparse(J) else read_numbers("J", in_edge_order(J, graph))
    if given.shape not in ((), (graph.n_edges,)):
        raise ValueError(
            f"With `graph`, `J` must be a scalar or one value for each of the {graph.n_edges} edges, not of "
            f"shape {given.shape}. To give a coupling matrix, leave `graph` out."
        )
    return graph, np.broadcast_to(given, (graph.n_edges,))


def in_edge_order(J: Any, graph: Graph) -> Any:
    """Couplings named by edge labels, or by pairs of nodes, in the order of the edges."""
    if isinstance(J, xr.DataArray) and J.ndim > 1:
        J = _with_edges_last(J, graph)
    found = names_of(J)
    if found is None:
        return as_pandas(J)
    if all(isinstance(name, int) for name in found):
        return _in_number_order(J, found, graph.n_edges)
    spellings = _spellings(graph)
    if shape_of(J) == (graph.n_nodes,) * 2 and spellings.keys().isdisjoint(found):
        return as_pandas(J)
    names = pd.Index([spellings.get(name, name) for name in found], tupleize_cols=False)
    order = label_order(names, graph.edge_labels, "J", is_strict=isinstance(J, pd.Series))
    return np.take(read_numbers("J", J), order, axis=-1)


def _spellings(graph: Graph) -> dict[Hashable, str]:
    """Each edge's label, by every way to name the edge."""
    nodes = graph.labels or range(graph.n_nodes)
    turned = Graph._trusted(graph.shape, graph.edges[:, ::-1], graph.labels).edge_labels
    spellings: dict[Hashable, str] = {}
    for (i, j), label, other in zip(graph.edges.tolist(), graph.edge_labels, turned, strict=True):
        spellings |= dict.fromkeys([(nodes[i], nodes[j]), (nodes[j], nodes[i]), other, label], label)
    return spellings


def _with_edges_last(J: xr.DataArray, graph: Graph) -> xr.DataArray:
    named = [dim for dim in J.dims if J.get_index(dim).dtype.kind not in "iu" and J.sizes[dim] == graph.n_edges > 0]
    return J.transpose(..., *[dim for dim in named if J.get_index(dim)[0] in _spellings(graph)][:1])


def _in_number_order(J: Any, found: tuple, n_edges: int) -> Any:
    """Coords number the edges. The index of a Series may only number the rows of a sorted table of edges."""
    if not isinstance(J, pd.Series):
        return in_label_order("J", J, range(n_edges))
    if list(found) != sorted(found) == list(range(n_edges)):
        warn(
            f"The index of J, {some_of(found)}, is out of order, but the couplings were taken as they stand. "
            "Use `J.sort_index()` if it numbers the graph's edges, and `J.to_numpy()` if not."
        )
    return J
