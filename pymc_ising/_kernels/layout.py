"""Arranging a graph so that whole vectors of sites can be drawn at once.

Sites of one colour share no edge. They are laid side by side, in blocks of one vector. A block's local fields are a
sum of *terms*, each a vector of neighbours times a vector of couplings that is zero in lanes it does not serve.
On lattices and other banded graphs a term is one load from a shifted position. Elsewhere it is gathered.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .arrays import Adjacency
from .compile import kernel

if TYPE_CHECKING:  # A real import would recompile every kernel whenever `Graph` changes.
    from .._base.graph import Graph

# A gathered term costs about as much as this many shifted ones.
_GATHER_COST = 8
# Past this many lanes of terms for each real neighbour, the scalar kernel is as quick, and far smaller.
_MAX_PADDING = 12
STRETCH = 16


class Layout(NamedTuple):
    """One empty block stands at either end, so that shifted loads stay inside the array."""

    node: np.ndarray  # at each position; -1 for padding
    position: np.ndarray  # of each node
    colour_start: np.ndarray  # in blocks
    is_woven: np.ndarray  # for each stretch of nodes: whether its even ones lie in a row, and its odd ones too
    term_start: np.ndarray  # of each block
    source: np.ndarray  # the position that each term loads from or, if gathered, each lane of each term
    slot: np.ndarray  # for each adjacency entry: term × width + lane
    gathered: bool


def adjacency(graph: Graph) -> Adjacency:
    ends = graph.edges.astype(np.uint32)
    start = np.zeros(graph.n_nodes + 2, np.uint32)
    neighbour, edge = np.empty(ends.size, np.uint32), np.empty(ends.size, np.uint32)
    _list_neighbours(ends, start, neighbour, edge)
    return Adjacency._make((start[:-1], neighbour, edge, ends))


def colouring(graph: Graph) -> np.ndarray:
    """Greedy in node order, which gives a lattice its checkerboard."""
    colour = np.zeros(graph.n_nodes, np.int32)
    _colour_greedily(graph._derived(adjacency), colour, np.zeros(graph.n_nodes + 1, np.int32))
    return colour


def colour_order(graph: Graph) -> np.ndarray:
    return np.argsort(graph._derived(colouring), kind="stable").astype(np.int32)


def shifted_layout(graph: Graph, width: int) -> Layout | None:
    """None unless the graph is banded."""
    neighbours = graph._derived(adjacency)
    placing = _place(graph, graph._derived(colour_order), width)
    if placing is None:
        return None
    # A long side of a lattice needs about two terms a neighbour, and a short side more. Bit-packed terms cost least.
    limit = min(max(_GATHER_COST, width // 16) * 2 * graph.n_edges // width + 16, (2**32 - 1) // width)
    node, position, *_ = placing
    term_start = np.zeros(len(node) // width + 1, np.int64)
    source, slot = np.empty(limit, np.uint32), np.empty(len(neighbours.neighbour), np.uint32)
    if not _find_shifts(neighbours, node, position, width, term_start, source, slot, np.zeros(len(node), np.uint32)):
        return None
    return Layout._make((*placing, term_start, source[: term_start[-1]].copy(), slot, False))


def gathered_layout(graph: Graph, width: int) -> Layout | None:
    """None if padding would outweigh the gain. Sorting by degree puts nodes that need as many terms together."""
    neighbours = graph._derived(adjacency)
    degrees = np.diff(neighbours.start).astype(np.int64)
    placing = _place(graph, np.lexsort((degrees, graph._derived(colouring))), width)
    if placing is None:
        return None
    node, position, *_ = placing
    term_start = np.append(0, np.cumsum(np.where(node < 0, 0, degrees[node]).reshape(-1, width).max(axis=1)))
    if term_start[-1] * width > min(_MAX_PADDING * 2 * graph.n_edges, 2**32 - 1):
        return None
    source, slot = np.zeros(term_start[-1] * width, np.uint32), np.empty(len(neighbours.neighbour), np.uint32)
    _list_gathers(neighbours, position, term_start, width, source, slot)
    return Layout._make((*placing, term_start, source, slot, True))


def _place(graph: Graph, order: np.ndarray, width: int) -> tuple[np.ndarray, ...] | None:
    sizes = np.bincount(graph._derived(colouring))
    colour_start = 1 + np.append(0, np.cumsum(-(-sizes // width)))
    if (colour_start[-1] - 1) * width > _MAX_PADDING * graph.n_nodes:
        return None
    node = np.full((colour_start[-1] + 1) * width, -1, np.int32)
    position = np.empty(graph.n_nodes, np.uint32)
    for block, members in zip(colour_start, np.split(order, np.cumsum(sizes)[:-1]), strict=False):
        node[block * width : block * width + len(members)] = members
        position[members] = np.arange(block * width, block * width + len(members), dtype=np.uint32)
    stretches = position[: len(position) // STRETCH * STRETCH].reshape(-1, STRETCH)
    is_woven = np.zeros(-(-len(position) // STRETCH), bool)
    is_woven[: len(stretches)] = (stretches[:, 2:] == stretches[:, :-2] + 1).all(axis=1)
    return node, position, colour_start, is_woven


@kernel
def _list_neighbours(ends: np.ndarray, start: np.ndarray, neighbour: np.ndarray, edge: np.ndarray) -> None:
    for index in range(len(ends)):
        for end in range(2):
            start[ends[index, end] + 2] += 1
    for node in range(2, len(start)):
        start[node] += start[node - 1]
    for index in range(len(ends)):
        for end in range(2):
            entry = start[ends[index, end] + 1]
            start[ends[index, end] + 1] += 1
            neighbour[entry] = ends[index, 1 - end]
            edge[entry] = index


@kernel
def _colour_greedily(graph: Adjacency, colour: np.ndarray, last_barred_for: np.ndarray) -> None:
    for node in range(len(colour)):
        for entry in range(graph.start[node], graph.start[node + 1]):
            if graph.neighbour[entry] < node:
                last_barred_for[colour[graph.neighbour[entry]]] = node + 1
        while last_barred_for[colour[node]] == node + 1:
            colour[node] += 1


@kernel
def _find_shifts(
    graph: Adjacency,
    node: np.ndarray,
    position: np.ndarray,
    width: int,
    term_start: np.ndarray,
    source: np.ndarray,
    slot: np.ndarray,
    term_from: np.ndarray,
) -> bool:
    """Whether the terms fit in `source`.

    `term_from` is scratch: the term that loads from each position, which is stale if it is older than the block.
    """
    n_terms = 0
    for block in range(len(node) // width):
        for lane in range(width):
            site = node[block * width + lane]
            if site < 0:
                break
            for entry in range(graph.start[site], graph.start[site + 1]):
                origin = np.int64(position[graph.neighbour[entry]]) - lane
                if term_from[origin] <= term_start[block]:
                    if n_terms == len(source):
                        return False
                    source[n_terms] = origin
                    n_terms += 1
                    term_from[origin] = n_terms
                slot[entry] = (np.int64(term_from[origin]) - 1) * width + lane
        term_start[block + 1] = n_terms
    return True


@kernel
def _list_gathers(
    graph: Adjacency, position: np.ndarray, term_start: np.ndarray, width: int, source: np.ndarray, slot: np.ndarray
) -> None:
    for node in range(len(position)):
        at = term_start[position[node] // width] * width + position[node] % width
        for entry in range(graph.start[node], graph.start[node + 1]):
            source[at] = position[graph.neighbour[entry]]
            slot[entry] = at
            at += width
