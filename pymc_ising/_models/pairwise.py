"""The model of nominal sites with known parameters: a full table of couplings on each edge."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._base.builders import complete
from .._base.graph import Graph, check_graph
from .._base.intake import Observations, shape_of
from .._base.levels import SiteLevels, check_n_states, read_counts
from .._base.naming import in_label_order
from .._base.nominal import check_table_memory, read_state_names, read_states
from .._base.parameters import read_numbers
from .._base.states import CategoricalSpace
from .._families import PairwiseFamily
from .base import NodeModel
from .categorical import in_row_order, spread_fields

States: TypeAlias = Iterable[Hashable] | Iterable[Iterable[Hashable] | None] | Mapping[Hashable, Iterable[Hashable]]
# The model's own copy, a sampler's, and its tables from both ends of each edge.
_BYTES_A_COUPLING = 32


class PairwiseModel(NodeModel):
    r"""A Markov random field of nominal sites with known parameters. Each site takes a value from 0 to K − 1.

    .. math:: p(x) \propto \exp\Big(\sum_i b_i(x_i) + \sum_{i<j} J_{ij}(x_i, x_j)\Big)

    Each edge counts once. This is the "Potts model" of direct coupling analysis. Adding a function of :math:`x_i` to a
    table and taking it from :math:`b_i` changes nothing, so compare tables by `coupling_strengths`.

    Parameters
    ----------
    J
        The couplings, of shape (edges, K, K), or (K, K) if all edges share one table. ``J[e, a, c]`` applies where node
        ``graph.edges[e, 0]`` has the value `a` and node ``graph.edges[e, 1]`` has the value `c`. K is from 2 to 127.
    b
        The fields: a scalar, one per state, or an array of shape ``(*graph.shape, K)``.
    graph
        Which sites are coupled. By default all pairs are, in the order of ``np.triu_indices(n, 1)``.
    n_states
        Each site's number of states, where they differ and `states` does not say. Couplings and fields of the states
        that a site lacks are ignored.
    states
        The names of the values: one list for all sites (or a string of letters), one list per site, or a dict of lists
        by label. Data, `initial` and `clamp` may then hold names, in any case. Draws are always values. If the names
        are numbers, data hold names, and `initial` and `clamp` hold values.

    Attributes
    ----------
    J : numpy.ndarray
        Shape ``(graph.n_edges, K, K)``, with 0 for states that a site lacks.
    b : numpy.ndarray
        Shape ``(*graph.shape, K)``, likewise.
    n_states : numpy.ndarray
        One count per site.
    states : tuple or None
        For each site the names of its values, or None.
    graph : Graph
    """

    J: np.ndarray
    b: np.ndarray
    n_states: np.ndarray
    states: SiteLevels | None

    def __init__(
        self,
        J: ArrayLike,
        b: ArrayLike = 0.0,
        *,
        graph: Graph | None = None,
        n_states: ArrayLike | None = None,
        states: States | None = None,
    ) -> None:
        graph = graph_of_tables(shape_of(J), graph)
        family = pairwise_family(shape_of(J)[-1], graph, n_states, states, graph.labels)
        shape = family.block_shapes[0]
        tables = read_numbers("J", in_table_order(J, family))
        if tables.shape not in (shape, shape[1:]):
            raise ValueError(f"`J` must have the shape {shape}, or {shape[1:]} for all edges, not {tables.shape}.")
        first, second = family.has_value[graph.edges.T]
        fields = spread_fields("b", read_numbers("b", in_field_order(b, family)), (*graph.shape, family.n_values))
        self._set(
            J=np.where(first[:, :, None] & second[:, None, :], tables, 0.0),
            b=np.where(family.has_value.reshape(fields.shape), fields, 0.0),
            n_states=family.counts.reshape(graph.shape),
            states=family.states,
            graph=graph,
        )

    @property
    def _family(self) -> PairwiseFamily:
        return PairwiseFamily(CategoricalSpace.of(self.n_states), self.graph, self.states)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self.J, self.b.ravel()

    def _read(self, data: object, name: str = "the data") -> Observations:
        return read_states(data, self.graph.shape, self.n_states.ravel(), self.graph.labels, name, self.states)

    def __repr__(self) -> str:
        counts = "-".join(map(str, sorted({self.n_states.min(), self.n_states.max()})))
        return f"PairwiseModel(shape={self.graph.shape}, n_edges={self.graph.n_edges}, n_states={counts})"


def graph_of_tables(shape: tuple[int | None, ...], graph: Graph | None) -> Graph:
    """`graph`, or else the complete graph that has an edge for each table."""
    if len(shape) < 2 or shape[-1] is None or shape[-1] != shape[-2]:
        raise ValueError(
            f"`J` must have a shape that ends in (edges, K, K), not {shape}. Pad the tables of sites with fewer states "
            "to the largest K."
        )
    if graph is not None:
        return check_graph(graph)
    n_edges = shape[0] if len(shape) == 3 else None
    n_nodes = (1 + math.isqrt(1 + 8 * (n_edges or 0))) // 2
    if n_edges != n_nodes * (n_nodes - 1) // 2:
        raise ValueError(
            f"`J` has the shape {shape}, which is not one table for each pair of some sites. Pass `graph`, or from an "
            "array of shape (n, n, K, K) take `J[np.triu_indices(n, 1)]`."
        )
    return complete(n_nodes)


def pairwise_family(
    width: int, graph: Graph, n_states: Any, states: Any, labels: Sequence[Hashable] | None
) -> PairwiseFamily:
    """For tables of this width. A site has `n_states` values, else as many as it has names, else the full width."""
    check_table_memory(graph.n_nodes, graph.n_edges, int(check_n_states(width)), _BYTES_A_COUPLING)
    names = read_state_names(states, labels, graph.n_nodes)
    n_names = np.array([len(own or ()) for own in names])
    counts = np.where(n_names, n_names, width) if n_states is None else read_counts(n_states, labels, graph.shape)
    if (differs := (n_names > 0) & (n_names != counts)).any():
        site = int(differs.argmax())
        raise ValueError(
            f"Site {labels[site] if labels else site!r} has {n_names[site]} names in `states`, but `n_states` gives it "
            f"{counts[site]}. Leave `n_states` out."
        )
    if counts.max() != width:
        raise ValueError(
            f"The tables in `J` are {width} × {width}, but the largest site has {counts.max()} states: they must agree."
        )
    return PairwiseFamily(CategoricalSpace.of(counts), graph, names if any(names) else None)


def in_table_order(J: Any, family: PairwiseFamily) -> Any:
    """Tables with any names of their edges and states matched to the family's."""
    J = in_label_order("J", J, family.coupling_labels, axis=-3) if hasattr(J, "dims") else J
    return _in_state_order("J", _in_state_order("J", J, family, -2), family, -1)


def in_field_order(b: Any, family: PairwiseFamily) -> Any:
    return _in_state_order("b", in_row_order("b", b, family.graph), family, -1)


def _in_state_order(name: str, value: Any, family: PairwiseFamily, axis: int) -> Any:
    shared = set(family.states or ())
    if len(shared) != 1 or not (hasattr(value, "axes") or hasattr(value, "dims")):
        return value
    if hasattr(value, "dims") and value.ndim > 2:
        # Both axes of a table bear the same names, so the axis cannot be found by them.
        dim = value.dims[axis]
        places = value[dim].copy(data=np.arange(value.sizes[dim]))
        return value.isel({dim: np.asarray(in_label_order(name, places, shared.pop()))})
    return in_label_order(name, value, shared.pop(), axis)
