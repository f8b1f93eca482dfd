"""The Ising model with known parameters."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.coding import check_encoding
from .._base.couplings import Couplings, read_graph_couplings
from .._base.graph import Graph
from .._base.parameters import read_site_values
from .._base.states import BinarySpace
from .._families import Density, IsingFamily
from .base import BinaryModel, GraphModel

if TYPE_CHECKING:
    import dimod
    import networkx


class IsingModel(GraphModel, BinaryModel):
    r"""An Ising model with known parameters.

    .. math:: p(x) \propto \exp\Big(\sum_i b_i x_i + \sum_{i<j} J_{ij} x_i x_j\Big)

    Each edge counts once, and the energy is minus the exponent.

    Parameters
    ----------
    J
        The couplings. With `graph`, a scalar or one value per edge. Without, a square matrix, dense or
        sparse, that is symmetric or gives each pair once.
    b
        The fields: a scalar, or an array of shape ``graph.shape``.
    graph
        Which sites are coupled.
    encoding
        ``"spin"`` for values -1 and +1, ``"binary"`` for 0 and 1. The parameters belong to this coding.

    Attributes
    ----------
    J : numpy.ndarray
        One coupling per edge, in the order of ``graph.edges``.
    b : numpy.ndarray
        One field per site, in the shape ``graph.shape``.
    graph : Graph
    encoding : str
    """

    b: np.ndarray

    def __init__(self, J: Couplings, b: ArrayLike = 0.0, *, graph: Graph | None = None, encoding: str = "spin") -> None:
        graph, couplings = read_graph_couplings(J, graph)
        fields = read_site_values("b", b, graph.shape, graph.labels)
        self._set(J=couplings, b=fields, graph=graph, encoding=check_encoding(encoding))

    @property
    def _family(self) -> IsingFamily:
        return IsingFamily(BinarySpace(self.encoding), self.graph)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self.J, self.b.ravel()

    def _exponents(self, states: np.ndarray) -> np.ndarray:
        """In the model's own coding, since a conversion would round."""
        family = self._family
        return family.exponents(Density(family, *self._parameters), family.space.to_values(states))

    def _with(self, couplings: np.ndarray, fields: np.ndarray, encoding: str) -> Self:
        return type(self)(couplings, fields.reshape(self.graph.shape), graph=self.graph, encoding=encoding)

    def _labelled(self, columns: tuple[Hashable, ...]) -> Self:
        """Nodes past the columns are hidden, and keep their numbers."""
        hidden = range(len(columns), self.graph.n_nodes)
        names = hidden if set(columns).isdisjoint(hidden) else [("hidden", node) for node in hidden]
        return type(self)(self.J, self.b, graph=self.graph._labelled([*columns, *names]), encoding=self.encoding)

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
        graph = Graph(len(names), np.column_stack([first, second]), labels=names)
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
