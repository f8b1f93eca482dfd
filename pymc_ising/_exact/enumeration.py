"""The sum over every state, as matrix products.

The spins go into three equal groups. No term of the exponent touches all three, so the sum is a `Triangle`. Uncoupled
spins fill up the last group. Equal groups share each NumPy call, which on a dozen spins makes this 1.7 times quicker
than the K-state enumeration at K = 2.
"""

import math
from functools import cache

import numpy as np

from .._base.graph import Graph
from .solver import Advance, Moments, Solver, bit_table
from .triangle import Triangle

MAX_SPINS = 27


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
        self._triangle = Triangle((2**size, 2**size, 2**size))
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
        return tables.ravel(), float(tops.sum()) - self._log_padding

    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float:
        tables, shift = self._log_tables(J, b)
        return shift + self._triangle.pair_probabilities(tables, 1)[0]

    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        tables, shift = self._log_tables(J, b)
        log_z, pairs = self._triangle.pair_probabilities(tables, 3)
        means = self._own.T @ (pairs.reshape(3, len(self._next), -1) @ self._next)
        return shift + log_z, means.take(self._edge_slots), means.take(self._site_slots)

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        states = self._triangle.draw(self._log_tables(J, b)[0], draws, rng)
        spins = self._next[:, :-1].astype(np.int8)[states].reshape(draws, 3 * self._size)
        return np.ascontiguousarray(spins[:, : len(b)])
