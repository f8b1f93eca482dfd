"""Whether a model is a ferromagnet once some of its spins are read upside down."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._base.graph import Graph


def ferromagnetic_gauge(graph: Graph, J: np.ndarray, clamp: np.ndarray | None = None) -> np.ndarray | None:
    """Spins that satisfy every edge between free sites, or None if the couplings are frustrated."""
    n_nodes = graph.n_nodes
    if J.min(initial=0.0) >= 0:
        return np.ones(n_nodes, np.int8)
    counts = J != 0
    if clamp is not None:
        counts &= (clamp[graph.edges] == 0).all(axis=1)
    # Node i stands for "site i is high" and n + i for "low". An edge links the statements that satisfy it together.
    first, second = graph.edges[counts].T.astype(np.int32)
    opposed = (J[counts] < 0) * np.int32(n_nodes)
    ends = np.append(first, first + n_nodes), np.append(second + opposed, second + n_nodes - opposed)
    links = scipy.sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(2 * n_nodes, 2 * n_nodes))
    high, low = connected_components(links, directed=False)[1].reshape(2, n_nodes)
    return None if (high == low).any() else np.where(high < low, 1, -1).astype(np.int8)
