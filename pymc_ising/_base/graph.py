"""The undirected graph that says which sites are coupled."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .checks import TooLargeError, check_count, some_of
from .containers import as_pandas
from .frozen import Frozen
from .naming import label_texts
from .parameters import read_coupling_matrix

if TYPE_CHECKING:
    import networkx

# The kernels index nodes, and both ends of every edge, with 32 bits.
MAX_NODES = MAX_EDGES = 10**9

Derived = TypeVar("Derived")


class Graph(Frozen):
    """An immutable undirected graph without self-loops or repeated edges.

    Parameters
    ----------
    n_nodes
        The number of nodes, which are numbered from 0.
    edges
        Pairs of node numbers, each edge once. Couplings are given in this order.
    labels
        A distinct name for each node. Named columns and coords are matched to them.

    Attributes
    ----------
    n_nodes, n_edges : int
    edges : numpy.ndarray
        Shape ``(n_edges, 2)``.
    shape : tuple of int
        The shape of one value on the graph: ``(n_nodes,)``, or a lattice's own.
    labels : tuple or None
    edge_direction : numpy.ndarray or None
        On a lattice, the number of each edge's direction.
    """

    n_nodes: int
    n_edges: int
    edges: np.ndarray
    shape: tuple[int, ...]
    labels: tuple[Hashable, ...] | None
    edge_direction: np.ndarray | None
    _cache: dict[Any, Any]

    def __init__(self, n_nodes: int, edges: ArrayLike, *, labels: Iterable[Hashable] | None = None) -> None:
        n_nodes = check_count("n_nodes", n_nodes)
        check_graph_size(n_nodes, 0)
        self._fill((n_nodes,), _read_edges(edges, n_nodes), read_labels(labels, n_nodes), None)

    @classmethod
    def _trusted(
        cls,
        shape: tuple[int, ...],
        edges: np.ndarray,
        labels: tuple[Hashable, ...] | None = None,
        edge_direction: np.ndarray | None = None,
    ) -> "Graph":
        """A graph from int64 edges that are valid by construction."""
        graph = cls.__new__(cls)
        graph._fill(shape, edges, labels, edge_direction)
        return graph

    def _fill(self, shape: tuple[int, ...], edges: np.ndarray, labels: Any, edge_direction: Any) -> None:
        self._set(
            n_nodes=int(np.prod(shape)),
            n_edges=len(edges),
            edges=np.ascontiguousarray(edges, dtype=np.int64),
            shape=shape,
            labels=labels,
            edge_direction=edge_direction,
            _cache={},
        )

    @property
    def edge_labels(self) -> tuple[str, ...]:
        """A name for each edge, such as ``"sad -- tired"``, for a PyMC model's ``coords``."""
        names = label_texts(self.labels or range(self.n_nodes))
        if any(" -- " in name for name in names):
            names = list(map(repr, names))
        return tuple(f"{names[i]} -- {names[j]}" for i, j in self.edges.tolist())

    @classmethod
    def from_networkx(cls, graph: "networkx.Graph") -> "Graph":
        """The graph of an undirected networkx graph, with nodes and edges in its order."""
        if graph.is_directed():
            raise ValueError("The networkx graph is directed: pass `graph.to_undirected()`.")
        nodes = list(graph.nodes)
        number = {node: index for index, node in enumerate(nodes)}
        edges = [(number[first], number[second]) for first, second in graph.edges()]
        return cls(len(nodes), edges, labels=None if nodes == list(range(len(nodes))) else nodes)

    def to_networkx(self) -> "networkx.Graph":
        """A networkx graph whose nodes are the labels, or else the node numbers."""
        import networkx

        names = self.labels or range(self.n_nodes)
        graph = networkx.Graph()
        graph.add_nodes_from(names)
        graph.add_edges_from((names[i], names[j]) for i, j in self.edges.tolist())
        return graph

    @classmethod
    def from_scipy(
        cls, adjacency: ArrayLike | scipy.sparse.sparray, *, labels: Iterable[Hashable] | None = None
    ) -> "Graph":
        """An edge for each non-zero entry of a symmetric or triangular matrix, in row order."""
        n_nodes, edges, _, own_labels = read_coupling_matrix(adjacency, "adjacency")
        return cls(n_nodes, edges, labels=own_labels if labels is None else labels)

    @classmethod
    def from_neighbours(
        cls,
        neighbours: Mapping[Hashable, Iterable[Hashable]] | Iterable[Iterable[int]] | ArrayLike,
        *,
        counts: ArrayLike | None = None,
        first: int = 0,
        labels: Iterable[Hashable] | None = None,
    ) -> "Graph":
        """The graph of neighbour lists, which give each pair in both directions. Edges are in row order.

        Parameters
        ----------
        neighbours
            One list of node numbers for each node, as from spdep. Or a dict of lists by label, as libpysal's
            ``w.neighbors``, whose keys are the nodes in order.
        counts
            Each node's number of neighbours, if `neighbours` is one flat list: BUGS's ``num`` for its ``adj``.
        first
            The number of the first node: 1 for lists from R or BUGS, where a lone 0 means no neighbours.
        labels
            A distinct name for each node. By default, a dict's keys.
        """
        nodes, lists = _read_neighbours(neighbours, counts, check_count("first", first, 0))
        number = {node: index for index, node in enumerate(nodes)}
        cure = "" if isinstance(neighbours, Mapping) else f" Nodes are numbered from `first`, which is {first}."
        pairs: set[tuple[int, int]] = set()
        for node, own in zip(nodes, lists, strict=True):
            if faulty := [other for other in own if other not in number or other == node]:
                raise ValueError(f"The neighbours of {node!r} include {some_of(faulty)}, which is no other node.{cure}")
            pairs.update((number[node], number[other]) for other in own)
        if one_way := sorted((i, j) for i, j in pairs if (j, i) not in pairs):
            node, other = (nodes[end] for end in one_way[0])
            raise ValueError(
                f"{node!r} lists {other!r} as a neighbour, but not the reverse. Make the lists symmetric.{cure}"
            )
        if labels is None and isinstance(neighbours, Mapping) and nodes != list(range(len(nodes))):
            labels = nodes
        return cls(len(nodes), sorted((i, j) for i, j in pairs if i < j), labels=labels)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """The symmetric adjacency matrix."""
        return self._matrix(np.ones(self.n_edges))

    def _matrix(self, edge_values: np.ndarray) -> scipy.sparse.csr_array:
        ends = (self.edges.T.ravel(), self.edges[:, ::-1].T.ravel())
        return scipy.sparse.csr_array((np.tile(edge_values, 2), ends), shape=(self.n_nodes, self.n_nodes))

    def _labelled(self, labels: Iterable[Hashable]) -> "Graph":
        return Graph._trusted(self.shape, self.edges, read_labels(labels, self.n_nodes), self.edge_direction)

    def _describes(self, other: "Graph") -> bool:
        """Whether `other` is this graph, perhaps with the labels that a fit took from its data."""
        takes_labels = self.labels is None and self.n_nodes == other.n_nodes
        return other == (self._labelled(other.labels) if takes_labels and other.labels else self)

    def _subgraph(self, is_kept: np.ndarray) -> tuple["Graph", np.ndarray]:
        """The graph among the marked nodes, and the numbers here of its edges."""
        kept = np.flatnonzero(is_kept[self.edges].all(axis=1))
        return Graph._trusted((int(is_kept.sum()),), (np.cumsum(is_kept) - 1)[self.edges[kept]]), kept

    def _sum_at_nodes(self, edge_values: np.ndarray) -> np.ndarray:
        """For each node, the sum of the values on its edges."""
        first, second = (np.bincount(end, edge_values, self.n_nodes) for end in self.edges.T)
        return np.add(first, second, dtype=float)

    def _derived(self, build: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """`build(self, *arguments)`, computed once in the graph's life."""
        key = (build, *arguments)
        if key not in self._cache:
            self._cache[key] = build(self, *arguments)
        return self._cache[key]

    @cached_property
    def _digest(self) -> str:
        # Nodes without labels go by their numbers, so those labels make no other graph.
        is_numbered = self.labels and self.labels == tuple(range(self.n_nodes))
        digest = hashlib.sha256(repr((self.shape, None if is_numbered else self.labels)).encode())
        digest.update(self.edges.ravel().data)
        return digest.hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._digest == other._digest

    def __hash__(self) -> int:
        return int(self._digest[:15], 16)

    def __repr__(self) -> str:
        # PyTensor's numba cache keys on this text, so different graphs must read differently.
        return f"Graph(shape={self.shape}, n_edges={self.n_edges}, digest={self._digest})"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}


def check_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"`graph` must be a pymc_ising Graph, not a {type(graph).__name__}: build one with `lattice`, "
            "`complete`, `Graph`, `Graph.from_neighbours`, `Graph.from_networkx` or `Graph.from_scipy`."
        )
    return graph


def check_graph_size(n_nodes: int, n_edges: int) -> None:
    if n_nodes > MAX_NODES or n_edges > MAX_EDGES:
        raise TooLargeError(
            f"A graph of {n_nodes:,} nodes and {n_edges:,} edges is past the limit of {MAX_NODES:,} of each."
        )


def read_labels(labels: Iterable[Hashable] | None, count: int) -> tuple[Hashable, ...] | None:
    if labels is None:
        return None
    names = distinct_names("labels", labels)
    if len(names) != count:
        raise ValueError(f"There are {len(names)} labels for {count} nodes: give one label a node.")
    return names


def distinct_names(argument: str, given: Iterable[Hashable]) -> tuple[Hashable, ...]:
    if isinstance(given, str):
        raise TypeError(f"`{argument}` must be a list of names, not the one string {given!r}.")
    names = tuple(
        name.item() if isinstance(name, np.str_ | np.number | np.bool_) else name for name in as_pandas(given)
    )
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{argument.capitalize()} must differ, but these are repeated: {some_of(repeated)}.")
    return names


def _read_neighbours(neighbours: Any, counts: Any, first: int) -> tuple[list, list[list]]:
    """The nodes, and the neighbours of each."""
    if isinstance(neighbours, str) or not isinstance(neighbours, Iterable):
        raise TypeError("`neighbours` must be lists, or a dict of lists. From libpysal, pass `w.neighbors`.")
    if isinstance(neighbours, Mapping):
        nodes = list(neighbours)
        if any(isinstance(neighbours[node], str) or not isinstance(neighbours[node], Iterable) for node in nodes):
            raise TypeError("Each entry of `neighbours` must be a list of nodes.")
        return nodes, [list(neighbours[node]) for node in nodes]
    lists = list(neighbours)
    if counts is not None:
        sizes = np.asarray(counts)
        if sizes.ndim != 1 or (sizes < 0).any() or (sizes % 1).any() or sizes.sum() != len(lists):
            raise ValueError(f"`counts` must be whole numbers that add up to the {len(lists):,} in `neighbours`.")
        lists = np.split(np.asarray(lists), np.cumsum(sizes, dtype=int)[:-1])
    elif lists and all(map(np.isscalar, lists)):
        raise ValueError("`neighbours` is one flat list. Pass each node's number of neighbours as `counts`.")
    lists = [list(own) if isinstance(own, Iterable) else [own] for own in lists]
    return list(range(first, first + len(lists))), [[] if first and own == [0] else own for own in lists]


def _read_edges(edges: Any, n_nodes: int) -> np.ndarray:
    try:
        pairs = np.asarray(edges if hasattr(edges, "shape") else list(edges))
    except ValueError as error:
        raise ValueError("`edges` must be pairs of node numbers, but their lengths differ.") from error
    if pairs.size == 0:
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"`edges` must be pairs of node numbers, shape (n_edges, 2), not {pairs.shape}.")
    if pairs.dtype.kind not in "iuf":
        raise TypeError(f"`edges` must hold node numbers, not {pairs[0].tolist()}. Names go in `labels`.")

    def refuse(faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            index = int(faulty.argmax())
            raise ValueError(f"Edge {index}, {tuple(pairs[index].tolist())}, {fault}.")

    refuse((pairs != np.floor(pairs)).any(axis=1), "is not a pair of whole numbers")
    refuse(((pairs < 0) | (pairs >= n_nodes)).any(axis=1), f"is out of range: nodes are 0 to {n_nodes - 1}")
    pairs = pairs.astype(np.int64)
    refuse(pairs[:, 0] == pairs[:, 1], "is a self-loop: remove it, and put a site's own term in `b`")
    keys = pairs.min(axis=1) * n_nodes + pairs.max(axis=1)
    repeated = np.ones(len(pairs), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    earlier = pairs[np.argmax(keys == keys[repeated.argmax()])]
    cure = "list each edge once, in either direction, or pass neighbour lists to `Graph.from_neighbours`"
    refuse(repeated, f"repeats the edge {tuple(earlier.tolist())}: {cure}")
    return pairs
