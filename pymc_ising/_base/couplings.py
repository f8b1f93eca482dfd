"""Reading couplings given as numbers: one an edge, or as a matrix that brings its own graph."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike

from .graph import Graph, check_graph
from .naming import in_label_order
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
    """A Series named by edge labels, or by pairs of nodes, in the order of the edges. Anything else as it is."""
    if not isinstance(J, pd.Series) or pd.api.types.is_integer_dtype(J.index):
        return J
    names = graph.labels or range(graph.n_nodes)
    wanted = graph.edge_labels
    spellings: dict[Any, str] = {}
    for (i, j), label in zip(graph.edges.tolist(), wanted, strict=True):
        spellings |= dict.fromkeys([(names[i], names[j]), (names[j], names[i]), f"{names[j]} -- {names[i]}"], label)
    return in_label_order("J", J.set_axis([spellings.get(name, name) for name in J.index]), wanted)
