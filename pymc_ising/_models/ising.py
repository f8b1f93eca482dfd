"""The Ising model with known parameters."""

from typing import TYPE_CHECKING, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .._base.coding import check_encoding, from_spins
from .._base.couplings import Couplings, read_graph_couplings
from .._base.graph import Graph
from .._base.memory import check_memory
from .._base.parameters import read_site_values
from .._base.states import BinarySpace
from .._families import IsingFamily
from .base import BinaryModel

if TYPE_CHECKING:
    import dimod
    import networkx


class IsingModel(BinaryModel):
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

    def __init__(self, J: Couplings, b: ArrayLike = 0.0, *, graph: Graph | None = None, encoding: str = "spin") -> None:
        graph, couplings = read_graph_couplings(J, graph)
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
        spins = self._read(x, "`x`").complete("`x`")
        values = from_spins(spins, self.encoding).reshape(-1, self.graph.n_nodes)
        first, second = self.graph.edges.T
        energies = np.empty(len(values))
        step = max(1, 2**22 // (self.graph.n_edges + self.graph.n_nodes))
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            energies[start : start + step] = -(rows @ self.b.ravel() + (rows[:, first] * rows[:, second]) @ self.J)
        return energies.reshape(spins.shape[:-1])[()]

    @property
    def _family(self) -> IsingFamily:
        return IsingFamily(BinarySpace(self.encoding), self.graph)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self.J, self.b.ravel()

    def _with(self, couplings: np.ndarray, fields: np.ndarray, encoding: str) -> Self:
        return type(self)(couplings, fields.reshape(self.graph.shape), graph=self.graph, encoding=encoding)

    @classmethod
    def from_networkx(
        cls, graph: "networkx.Graph", *, J: str = "weight", b: str = "b", encoding: str = "spin"
    ) -> "IsingModel":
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

    def to_networkx(self) -> "networkx.Graph":
        """A networkx graph with the couplings as ``weight`` on its edges, and ``b`` on its nodes."""
        graph = self.graph.to_networkx()
        names = list(graph.nodes)
        for name, field in zip(names, self.b.ravel().tolist(), strict=True):
            graph.nodes[name]["b"] = field
        for (i, j), coupling in zip(self.graph.edges.tolist(), self.J.tolist(), strict=True):
            graph.edges[names[i], names[j]]["weight"] = coupling
        return graph

    @classmethod
    def from_dimod(cls, bqm: "dimod.BinaryQuadraticModel") -> "IsingModel":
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

    def to_dimod(self) -> "dimod.BinaryQuadraticModel":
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
