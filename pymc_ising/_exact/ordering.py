"""The search for a cheap order in which to sum the nodes out."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from .._base.graph import Graph
from .._kernels.compile import allocating_kernel

# The most nodes that one table may span, and the base-2 logarithm of its most entries.
MAX_WIDTH = 24

_PROBE_NODES = 4096
_MIN_FILL_NODES = 1000
# With tables this small on average, the fixed cost of a step leaves nothing for a better order to gain.
_SMALL_TABLE = 16


class Ordering(NamedTuple):
    """Step k sums out node `order[k]` and leaves a table over the nodes of the later steps in its scope."""

    order: np.ndarray
    scope_start: np.ndarray
    scope: np.ndarray
    # Table entries written, with each counted again for every table that is multiplied into it, and for every two
    # states that are summed.
    work: float


def best_ordering(graph: Graph, n_states: np.ndarray | int = 2) -> Ordering | None:
    """The cheapest of several orders, or None if each needs too large a table."""
    counts = np.full(graph.n_nodes, n_states, np.int64)
    # Each is a lower bound on the width of any order, and spares a hopeless search its compiling.
    least_degree = np.bincount(graph.edges.ravel(), minlength=graph.n_nodes).min()
    width = max(graph.n_edges / graph.n_nodes, float(least_degree), sorted((0, *graph.shape))[-2])
    if width * max(1.0, math.log2(counts.min())) > MAX_WIDTH:
        return None
    first, second = graph.edges.T.astype(np.int32)
    one_way = scipy.sparse.csr_array((np.ones(graph.n_edges, bool), (first, second)), (graph.n_nodes,) * 2)
    adjacency = one_way + one_way.T
    if graph.n_nodes > 4 * _PROBE_NODES:
        # A graph is no easier than a part of it, and a part fails much sooner.
        centre = np.diff(adjacency.indptr).argmax()
        part = csgraph.breadth_first_order(adjacency, centre, return_predecessors=False)[:_PROBE_NODES]
        if _search(adjacency[part][:, part], (len(part),), counts[part]) is None:
            return None
    return _search(adjacency, graph.shape, counts)


def _arrays(adjacency: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return adjacency.indptr.astype(np.int32, copy=False), adjacency.indices.astype(np.int32, copy=False)


def _search(adjacency: scipy.sparse.csr_array, shape: tuple[int, ...], counts: np.ndarray) -> Ordering | None:
    best = None
    for order in _candidates(adjacency, shape):
        if len(order) < adjacency.shape[0]:
            continue
        order = np.array(order, np.int32)
        found = Ordering(order, *_scopes(*_arrays(adjacency), order, counts[order]))
        if found.work < (np.inf if best is None else best.work):
            best = found
            if best.work <= 2 * _SMALL_TABLE * len(order):
                break
    return best


def _candidates(adjacency: scipy.sparse.csr_array, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    n_nodes = adjacency.shape[0]
    longest_first = np.argsort(shape, kind="stable")[::-1]
    yield np.arange(n_nodes).reshape(shape).transpose(longest_first).ravel()
    yield csgraph.reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    # Greedy orders gain little on a long lattice, and take long to find.
    if len(shape) == 1 or n_nodes <= _MIN_FILL_NODES:
        yield _greedy_order(*_arrays(adjacency), False)
    if n_nodes <= _MIN_FILL_NODES:
        yield _greedy_order(*_arrays(adjacency), True)


@allocating_kernel
def _doubled(values: np.ndarray) -> np.ndarray:
    longer = np.empty(2 * len(values), values.dtype)
    for index in range(len(values)):
        longer[index] = values[index]
    return longer


@allocating_kernel
def _scopes(
    start: np.ndarray, neighbours: np.ndarray, order: np.ndarray, count: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each step's scope in rising order, and the work: infinite if a scope is too wide."""
    n = len(order)
    step_of = np.empty(n, np.int32)
    for step in range(n):
        step_of[order[step]] = step
    seen = np.full(n, -1, np.int32)
    child = np.full(n, -1, np.int32)
    sibling = np.full(n, -1, np.int32)
    scope_start = np.zeros(n + 1, np.int64)
    scope = np.empty(n + MAX_WIDTH, np.int32)
    work = 0.0
    for step in range(n):
        first = end = scope_start[step]
        if first + MAX_WIDTH > len(scope):
            scope = _doubled(scope)
        # The scope joins the node's later neighbours with the scopes of the tables that it takes in.
        source = -1
        at = np.int64(start[order[step]])
        stop = np.int64(start[order[step] + 1])
        tables = 1
        while True:
            for index in range(at, stop):
                later = step_of[neighbours[index]] if source < 0 else scope[index]
                if later <= step or seen[later] == step:
                    continue
                if end - first == MAX_WIDTH:
                    return scope_start, scope, np.inf
                seen[later] = step
                place = end
                while place > first and scope[place - 1] > later:
                    scope[place] = scope[place - 1]
                    place -= 1
                scope[place] = later
                end += 1
            source = child[step] if source < 0 else sibling[source]
            if source < 0:
                break
            at = scope_start[source]
            stop = scope_start[source + 1]
            tables = tables + 1
        scope_start[step + 1] = end
        size = 1.0
        for index in range(first, end):
            size *= count[scope[index]]
        if size > 2**MAX_WIDTH:
            return scope_start, scope, np.inf
        work += tables * size * count[step] / 2
        if end > first:
            sibling[step] = child[scope[first]]
            child[scope[first]] = step
    return scope_start, scope[: scope_start[n]], work


@allocating_kernel
def _greedy_order(start: np.ndarray, neighbours: np.ndarray, by_fill: bool) -> np.ndarray:
    """Always the node of least degree, or that adds fewest edges. Cut short once all are too wide."""
    n = len(start) - 1
    # Linked lists of neighbours, from which summed-out nodes are dropped lazily, and the set of edges.
    head = np.full(n, -1, np.int32)
    degree = np.zeros(n, np.int64)
    target = np.empty(len(neighbours) + 2, np.int32)
    link = np.empty(len(neighbours) + 2, np.int32)
    used = 0
    edges = {-1}
    queue = [n - 1]
    for node in range(n):
        for other in neighbours[start[node] : start[node + 1]]:
            target[used] = other
            link[used] = head[node]
            head[node] = used
            used += 1
            degree[node] += 1
            if node < other:
                edges.add(node * n + other)
        heapq.heappush(queue, node)

    # A changed node is queued under a lower bound of its score, and scored when it comes up.
    order = np.empty(n, np.int32)
    done = 0
    gone = np.zeros(n, np.bool_)
    around = np.empty(MAX_WIDTH, np.int64)
    while len(queue):
        queued, node = divmod(heapq.heappop(queue), n)
        if gone[node] or degree[node] > MAX_WIDTH:
            continue
        count = 0
        at = head[node]
        while at >= 0:
            if not gone[target[at]]:
                around[count] = target[at]
                count += 1
            at = link[at]
        score = count
        for i in range(count if by_fill else 0):
            for j in range(count):
                if around[i] < around[j] and around[i] * n + around[j] not in edges:
                    score += MAX_WIDTH + 1
        if score > queued:
            heapq.heappush(queue, score * n + node)
            continue
        order[done] = node
        gone[node] = True
        done += 1
        for one in around[:count]:
            for two in around[:count]:
                if one < two and one * n + two not in edges:
                    edges.add(one * n + two)
                    if used + 2 > len(target):
                        target = _doubled(target)
                        link = _doubled(link)
                    for here, there in ((one, two), (two, one)):
                        target[used] = there
                        link[used] = head[here]
                        head[here] = used
                        used += 1
                        degree[here] += 1
        for one in around[:count]:
            degree[one] -= 1
            if degree[one] <= MAX_WIDTH:
                heapq.heappush(queue, degree[one] * n + one)
    return order[:done]
