"""Lattices and complete graphs."""

import itertools
import math
import numbers
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from .checks import check_count
from .containers import as_pandas
from .graph import Graph, check_graph_size, read_labels
from .memory import check_memory


def lattice(shape: int | Sequence[int], *, periodic: bool | Sequence[bool] = False, diagonals: bool = False) -> Graph:
    """A grid of any dimension, each site joined to its nearest neighbours.

    Values on the graph have the grid's shape, and nodes are numbered in C order. Edges go by
    direction (axis 0 first, diagonals last), then by first node. ``edge_direction`` numbers the
    directions, so ``J[graph.edge_direction]`` gives each its own coupling.

    Parameters
    ----------
    shape
        The length of each side.
    periodic
        Whether the sides wrap round: one boolean, or one per axis. Wrapping adds nothing to a side of
        length 1 or 2, since it would join a site to itself or repeat an edge.
    diagonals
        Also join sites that touch at a corner: 8 neighbours in two dimensions, 26 in three.
    """
    sides = tuple(check_count("shape", side) for side in (shape if isinstance(shape, Iterable) else [shape]))
    if not sides:
        raise ValueError("`shape` needs at least one side.")
    wraps = np.asarray(periodic)
    if wraps.dtype != bool or wraps.shape not in ((), (len(sides),)):
        raise ValueError(f"`periodic` must be True, False, or one of these for each axis, not {periodic!r}.")
    wraps = wraps & (np.array(sides) > 2)

    steps = _directions(len(sides), diagonals)
    counts = [
        math.prod(side if wrap else side - abs(move) for side, wrap, move in zip(sides, wraps, step, strict=True))
        for step in steps
    ]
    _check_size(math.prod(sides), sum(counts))
    nodes = np.arange(math.prod(sides)).reshape(sides)
    edges = np.empty((sum(counts), 2), np.int64)
    for step, stop, count in zip(steps, np.cumsum(counts), counts, strict=True):
        inside = tuple(
            slice(None) if wrap else slice(max(-move, 0), side - max(move, 0))
            for side, wrap, move in zip(sides, wraps, step, strict=True)
        )
        neighbours = np.roll(nodes, [-move for move in step], axis=tuple(range(len(sides))))
        edges[stop - count : stop, 0] = nodes[inside].ravel()
        edges[stop - count : stop, 1] = neighbours[inside].ravel()
    return Graph._trusted(sides, edges, edge_direction=np.repeat(np.arange(len(steps), dtype=np.int32), counts))


def complete(n_or_labels: int | Iterable[Hashable]) -> Graph:
    """The graph that joins every pair of nodes, with edges in the order of ``np.triu_indices(n, 1)``.

    Parameters
    ----------
    n_or_labels
        The number of nodes, or their names, such as a DataFrame's ``columns``.
    """
    if isinstance(n_or_labels, numbers.Number | str) or not isinstance(n_or_labels, Iterable):
        n_nodes = check_count("n_or_labels", n_or_labels)
        labels = None
    else:
        names = list(as_pandas(n_or_labels))
        if not names:
            raise ValueError("A graph needs at least one node, and no labels were given.")
        n_nodes = len(names)
        labels = read_labels(names, len(names))
    _check_size(n_nodes, n_nodes * (n_nodes - 1) // 2)
    return Graph._trusted((n_nodes,), np.column_stack(np.triu_indices(n_nodes, 1)), labels)


def bipartite(n_visible: int, n_hidden: int) -> Graph:
    """The graph of an RBM, with edges in the order of ``W.ravel()``."""
    visible, hidden = np.divmod(np.arange(n_visible * n_hidden), n_hidden)
    return Graph._trusted((n_visible + n_hidden,), np.column_stack([visible, n_visible + hidden]))


def _directions(n_dims: int, diagonals: bool) -> list[tuple[int, ...]]:
    """One of each pair of opposite steps to a neighbour."""
    steps = [tuple(int(axis == moved) for axis in range(n_dims)) for moved in range(n_dims)]
    if diagonals:
        everywhere = itertools.product((1, 0, -1), repeat=n_dims)
        steps += [step for step in everywhere if step > (0,) * n_dims and np.count_nonzero(step) > 1]
    return steps


def _check_size(n_nodes: int, n_edges: int) -> None:
    check_graph_size(n_nodes, n_edges)
    check_memory(32 * n_edges + 16 * n_nodes, f"A graph of {n_edges:,} edges", "Use a smaller or sparser one.")
