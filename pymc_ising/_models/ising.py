"""The Ising model with known parameters."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike

from .._base.coding import Encoding, check_encoding, from_spins
from .._base.frozen import Frozen
from .._base.graph import Graph, check_graph
from .._base.intake import read_complete
from .._base.memory import check_memory
from .._base.parameters import in_label_order, read_coupling_matrix, read_numbers, read_site_values


class IsingModel(Frozen):
    r"""An Ising model with known parameters.

    .. math:: p(x) \propto \exp\Big(\sum_i b_i x_i + \sum_{i<j} J_{ij} x_i x_j\Big)

    Each edge counts once, and the energy is minus the exponent.

    Parameters
    ----------
    J
        The couplings. With `graph`, a scalar or one value an edge. Without, a square matrix, dense or
        sparse, that is symmetric or gives each pair once.
    b
        The fields: a scalar, or an array of the value's shape.
    graph
        Which sites are coupled.
    encoding
        ``"spin"`` for values -1 and +1, ``"binary"`` for 0 and 1. The parameters belong to this coding.

    Attributes
    ----------
    J : numpy.ndarray
        One coupling an edge, in the order of ``graph.edges``.
    b : numpy.ndarray
        One field a site, in the shape ``graph.shape``.
    graph : Graph
    encoding : str
    """

    J: np.ndarray
    b: np.ndarray
    graph: Graph
    encoding: Encoding

    def __init__(self, J: Any, b: ArrayLike = 0.0, *, graph: Graph | None = None, encoding: str = "spin") -> None:
        if graph is None:
            graph, couplings = graph_of_matrix(J)
        else:
            couplings = _read_edge_values(J, check_graph(graph))
        fields = read_site_values("b", b, graph.shape, graph.labels)
        self._set(J=couplings, b=fields, graph=graph, encoding=check_encoding(encoding))

    def coupling_matrix(self, *, sparse: bool = False) -> np.ndarray | scipy.sparse.csr_array:
        """The symmetric matrix of couplings, with a zero diagonal: dense, or CSR if `sparse`."""
        if sparse:
            return self.graph._matrix(self.J)
        check_memory(8 * self.graph.n_nodes**2, "The dense coupling matrix", "Pass `sparse=True`.")
        return self.graph._matrix(self.J).toarray()

    def energy(self, x: ArrayLike) -> np.ndarray:
        """Minus the exponent, for one value or for each of a batch."""
        spins = read_complete(x, self.graph.shape, self.encoding, self.graph.labels, "`x`")
        values = from_spins(spins, self.encoding).reshape(-1, self.graph.n_nodes)
        first, second = self.graph.edges.T
        energies = np.empty(len(values))
        step = max(1, 2**22 // (self.graph.n_edges + self.graph.n_nodes))
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            energies[start : start + step] = -(rows @ self.b.ravel() + (rows[:, first] * rows[:, second]) @ self.J)
        return energies.reshape(spins.shape[:-1])[()]

    def to_encoding(self, encoding: str) -> "IsingModel":
        """The same distribution in another coding. Energies and log Z shift by a constant."""
        if check_encoding(encoding) == self.encoding:
            return self
        if encoding == "spin":
            J, b, _ = self._spin_parameters()
        else:
            J, b = 4 * self.J, 2 * self.b.ravel() - 2 * self.graph._sum_at_nodes(self.J)
        return IsingModel(J, b.reshape(self.graph.shape), graph=self.graph, encoding=encoding)

    def _spin_parameters(self) -> tuple[np.ndarray, np.ndarray, float]:
        return spin_parameters(self.graph, self.J, self.b.ravel(), self.encoding)

    @classmethod
    def from_networkx(cls, graph: Any, *, J: str = "weight", b: str = "b", encoding: str = "spin") -> "IsingModel":
        """The model whose couplings are the edge attribute `J`, and fields the node attribute `b` (or 0)."""
        structure = Graph.from_networkx(graph)
        couplings = []
        for first, second, coupling in graph.edges(data=J):
            if coupling is None:
                raise ValueError(
                    f"The edge {(first, second)} has no attribute {J!r}: name the right one in `J`, or use "
                    "`IsingModel(J, graph=Graph.from_networkx(graph))`."
                )
            couplings.append(coupling)
        fields = [field for _, field in graph.nodes(data=b, default=0.0)]
        return cls(couplings, fields, graph=structure, encoding=encoding)

    def to_networkx(self) -> Any:
        """A networkx graph with the couplings as ``weight`` on its edges, and ``b`` on its nodes."""
        graph = self.graph.to_networkx()
        names = list(graph.nodes)
        for name, field in zip(names, self.b.ravel().tolist(), strict=True):
            graph.nodes[name]["b"] = field
        for (i, j), coupling in zip(self.graph.edges.tolist(), self.J.tolist(), strict=True):
            graph.edges[names[i], names[j]]["weight"] = coupling
        return graph

    @classmethod
    def from_dimod(cls, bqm: Any) -> "IsingModel":
        """The Boltzmann distribution of a dimod ``BinaryQuadraticModel`` at temperature 1.

        dimod's biases are terms of the energy, so every sign flips. Its constant offset changes no
        probability and is left out.
        """
        names = list(bqm.variables)
        if set(names) == set(range(len(names))):
            names.sort()
        linear, (first, second, quadratic), _ = bqm.to_numpy_vectors(names)
        labels = None if names == list(range(len(names))) else names
        graph = Graph(len(names), np.column_stack([first, second]), labels=labels)
        return cls(-quadratic, -linear, graph=graph, encoding=bqm.vartype.name.lower())

    def to_dimod(self) -> Any:
        """The dimod ``BinaryQuadraticModel`` that has this model's energies."""
        import dimod

        return dimod.BinaryQuadraticModel.from_numpy_vectors(
            -self.b.ravel(),
            (*self.graph.edges.T.copy(), -self.J),
            0.0,
            self.encoding.upper(),
            variable_order=self.graph.labels,
        )

    def __repr__(self) -> str:
        return f"IsingModel(shape={self.graph.shape}, n_edges={self.graph.n_edges}, encoding={self.encoding!r})"


def spin_parameters(graph: Graph, J: np.ndarray, b: np.ndarray, encoding: str) -> tuple[np.ndarray, np.ndarray, float]:
    """Couplings by edge and flat fields in spin coding, and what to add to their exponent or log Z."""
    if encoding == "spin":
        return J, b, 0.0
    return J / 4, b / 2 + graph._sum_at_nodes(J) / 4, float(b.sum() / 2 + J.sum() / 4)


def graph_of_matrix(matrix: Any) -> tuple[Graph, np.ndarray]:
    """The graph of a coupling matrix's non-zero entries, and the couplings by edge."""
    n_nodes, edges, couplings, labels = read_coupling_matrix(matrix)
    return Graph(n_nodes, edges, labels=labels), couplings


def in_edge_order(J: Any, graph: Graph) -> Any:
    """A Series named by edge labels, or by pairs of nodes, in the order of the edges. Anything else as it is."""
    if not isinstance(J, pd.Series) or pd.api.types.is_integer_dtype(J.index):
        return J
    names, wanted = graph.labels or range(graph.n_nodes), graph.edge_labels
    spellings: dict[Any, str] = {}
    for (i, j), label in zip(graph.edges.tolist(), wanted, strict=True):
        spellings |= dict.fromkeys([(names[i], names[j]), (names[j], names[i]), f"{names[j]} -- {names[i]}"], label)
    return in_label_order("J", J.set_axis([spellings.get(name, name) for name in J.index]), wanted)


def _read_edge_values(J: Any, graph: Graph) -> np.ndarray:
    couplings = J if scipy.sparse.issparse(J) else read_numbers("J", in_edge_order(J, graph))
    if couplings.shape not in ((), (graph.n_edges,)):
        raise ValueError(
            f"With `graph`, `J` must be a scalar or one value for each of the {graph.n_edges} edges, not of "
            f"shape {couplings.shape}. To give a coupling matrix, leave `graph` out."
        )
    return np.broadcast_to(couplings, (graph.n_edges,))
