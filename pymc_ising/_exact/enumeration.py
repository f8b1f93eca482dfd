"""The sum over every state, as matrix products.

The spins go into three equal groups, with states p, q and r. No term of the exponent touches all three, so a
state's weight is A[p, q] B[q, r] C[r, p] and Z is the trace of A B C. That takes 3 * 4^(n/3) exponentials in
place of 2^n, and BLAS does the rest. Uncoupled spins fill up the last group.
"""

import math
from functools import cache

import numpy as np

from .._base.graph import Graph
from .solver import Advance, Moments, Solver, bit_table, draw_categories

MAX_SPINS = 27

# Each table is scaled to a top of 1 and floored, which keeps slow subnormal numbers out of the products.
_LOG_FLOOR = -340.0
# Above this, all that the floor added is far below the rounding error of the scaled Z.
_SAFE_TOTAL = math.exp(-280)
_ENTRIES_AT_ONCE = 2**17


def enumeration_seconds(n_nodes: int) -> float:
    """About how long one gradient takes."""
    if n_nodes > MAX_SPINS:
        return math.inf
    states = 2 ** math.ceil(n_nodes / 3)
    return 3e-5 + 1.2e-8 * states**2 + 1e-10 * states**3


@cache
def _terms(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each state of a group: its spins then their pair products, and its spins then a 1."""
    spins = 2 * bit_table(size) - 1
    later, earlier = np.tril_indices(size, -1)
    return np.hstack([spins, spins[:, later] * spins[:, earlier]]), np.hstack([spins, np.ones((2**size, 1))])


class Enumeration(Solver):
    """Table g holds the terms within group g, and those between it and the next group."""

    method = "enumeration"

    def __init__(self, graph: Graph) -> None:
        super().__init__((graph.n_edges,), graph.n_nodes, graph.n_nodes)
        self._size = size = math.ceil(graph.n_nodes / 3)
        self._log_padding = (3 * size - graph.n_nodes) * math.log(2)
        self._own, self._next = _terms(size)
        self._shape = (3, self._own.shape[1], size + 1)

        (group, other), (place, other_place) = np.divmod(np.sort(graph.edges, axis=1).T, size)
        within = group == other
        wraps = other - group == 2
        pair = size + other_place * (other_place - 1) // 2 + place
        slots = (
            np.where(wraps, other, group),
            np.select([within, wraps], [pair, other_place], place),
            np.select([within, wraps], [size, place], other_place),
        )
        self._edge_slots = np.ravel_multi_index(slots, self._shape)
        self._site_slots = np.ravel_multi_index((*np.divmod(np.arange(graph.n_nodes), size), size), self._shape)

    def _log_tables(self, J: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, float]:
        """The three tables of exponents, each with a top of 0, and what to add to their log Z."""
        parameters = np.zeros(self._shape)
        parameters.put(self._edge_slots, J)
        parameters.put(self._site_slots, b)
        tables = self._own @ parameters @ self._next.T
        tops = tables.max(axis=(1, 2), keepdims=True)
        tables -= tops
        return tables, float(tops.sum()) - self._log_padding

    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float:
        tables, shift = self._log_tables(J, b)
        return shift + _pair_probabilities(tables, 1)[0]

    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        tables, shift = self._log_tables(J, b)
        log_z, pairs = _pair_probabilities(tables, 3)
        means = self._own.T @ (pairs @ self._next)
        return shift + log_z, means.take(self._edge_slots), means.take(self._site_slots)

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator, advance: Advance) -> np.ndarray:
        tables, _ = self._log_tables(J, b)
        pairs = _pair_probabilities(tables, 1)[1]
        states = np.empty((draws, 3), np.int16)
        states[:, 0], states[:, 1] = np.divmod(draw_categories(pairs, draws, rng), 2**self._size)
        closing = tables[2].T.copy()
        step = _ENTRIES_AT_ONCE >> self._size
        for start in range(0, draws, step):
            p, q, r = states[start : start + step].T
            exponents = tables[1][q] + closing[p]
            cumulative = _floored_exp(exponents - exponents.max(axis=1, keepdims=True)).cumsum(axis=1)
            r[:] = (cumulative < (1 - rng.random((len(r), 1))) * cumulative[:, -1:]).sum(axis=1)
            advance(len(r) / draws)
        spins = self._next[:, :-1].astype(np.int8)[states].reshape(draws, 3 * self._size)
        return np.ascontiguousarray(spins[:, : self._n_nodes])


def _floored_exp(exponents: np.ndarray) -> np.ndarray:
    floored = np.maximum(exponents, _LOG_FLOOR)
    return np.exp(floored, out=floored)


@np.errstate(under="ignore")
def _pair_probabilities(tables: np.ndarray, count: int) -> tuple[float, np.ndarray]:
    """log Z, and the joint probabilities of the two groups of each of the first `count` tables."""
    weights = _floored_exp(tables)
    pairs = np.empty_like(weights[:count])
    for group in range(count):
        np.matmul(weights[group - 1].T, weights[group - 2].T, out=pairs[group])
    pairs *= weights[:count]
    total = pairs[0].sum()
    top = 0.0
    if total < _SAFE_TOTAL:
        pairs, top = _frustrated_pairs(tables)
        total = pairs[0].sum()
    pairs *= 1 / total
    return top + math.log(total), pairs[:count]


def _frustrated_pairs(tables: np.ndarray) -> tuple[np.ndarray, float]:
    """Pair weights and their log scale, state by state, for when no state is near the top of all tables."""
    pairs = np.zeros_like(tables)
    top = -math.inf
    closing = tables[2].T.copy()
    step = max(1, _ENTRIES_AT_ONCE // tables[0].size)
    for start in range(0, len(closing), step):
        rows = slice(start, start + step)
        exponents = tables[0, rows, :, None] + tables[1] + closing[rows, None, :]
        highest = float(exponents.max())
        if highest < top + _LOG_FLOOR:
            continue
        if highest > top:
            pairs *= math.exp(top - highest)
            top = highest
        weights = _floored_exp(exponents - top)
        pairs[0, rows] = weights.sum(axis=2)
        pairs[1] += weights.sum(axis=0)
        pairs[2, :, rows] = weights.sum(axis=1).T
    return pairs, top
