"""What the families on a graph share: couplings on the edges, and no latent units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._base.graph import Graph
from .._kernels.layout import adjacency
from .family import Density, Family
from .shapes import Labels, Part


@dataclass(frozen=True)
class GraphFamily(Family):
    has_conditional_means = True

    graph: Graph

    @property
    def parts(self) -> tuple[Part, ...]:
        return (Part("x", self.graph.shape, self.graph.labels),)

    @property
    def coupling_graph(self) -> Graph:
        return self.graph

    @property
    def coupling_labels(self) -> Labels:
        return self.graph.edge_labels if self.graph.labels else None

    @property
    def unit_graph(self) -> Graph:
        return self.graph

    def coupling_matrix(self, density: Density) -> np.ndarray:
        """Symmetric, and sparse unless the graph is dense."""
        if "matrix" not in density.memo:
            if 32 * self.n_couplings > self.n_units**2:
                first, second = self.graph.edges.T
                matrix = density.memo["matrix"] = np.zeros((self.n_units, self.n_units))
                matrix[first, second] = matrix[second, first] = density.couplings
            else:
                density.memo["matrix"] = self.graph._matrix(density.couplings)
        return density.memo["matrix"]

    def neighbourhood(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """A unit's edges, and the neighbour across each."""
        graph = self.graph._derived(adjacency)
        entries = slice(graph.start[unit], graph.start[unit + 1])
        return graph.edge[entries], graph.neighbour[entries]

    def among(self, density: Density, is_free: np.ndarray) -> tuple[Self, np.ndarray]:
        """The family on some of the nodes, and its couplings. Rows in turn often share it, and so its solver."""
        key = is_free.tobytes()
        if density.memo.get("free") != key:
            graph, edges = self.graph._subgraph(is_free)
            family = self.on_subgraph(graph, is_free)
            density.memo.update(free=key, among=(family, self.couplings_of(density.couplings, edges, family)))
        return density.memo["among"]

    def couplings_of(self, couplings: np.ndarray, edges: np.ndarray, among: Self) -> np.ndarray:
        """Those of some edges, as the family on their subgraph takes them."""
        return couplings[edges]

    def on_subgraph(self, graph: Graph, is_kept: np.ndarray) -> Self:
        return replace(self, graph=graph)

    def pair_totals(self, weighted: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each edge, the sum over rows of one end in `weighted` times the other in `values`."""
        first, second = self.graph.edges.T
        if self.n_units**2 <= 40 * self.n_couplings and len(values) > 1:
            return (weighted.T @ values)[first, second]
        return np.einsum("re,re->e", weighted.take(first, axis=1), values.take(second, axis=1))

    def __str__(self) -> str:
        article = "an" if self.name[0] in "AEIOU" else "a"
        return f"{article} {self.name} variable of {self.n_units:,} nodes and {self.graph.n_edges:,} edges"
