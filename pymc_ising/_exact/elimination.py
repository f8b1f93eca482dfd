"""Variable elimination (Dechter 1999): the plan of steps, and the passes over it."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from .._base.graph import Graph
from .._base.memory import check_memory
from .ordering import Ordering
from .solver import Advance, Moments, Solver, unwatched
from .tables import Steps, draw_steps, locate_bits, needs_logs, run_steps

# Up to this many table entries are all kept. With more, the way back recomputes them a segment at a time.
_ONE_SEGMENT = 2**20


class TwoPasses(Solver):
    """Sums the nodes out in order, then goes back through the same tables for means or draws."""

    method = "elimination"
    # About how long one gradient takes.
    seconds: float

    def __init__(
        self, graph: Graph, n_couplings: int, n_fields: int, ordering: Ordering, sizes: np.ndarray, spare: int = 0
    ) -> None:
        """`sizes` has the length of each step's table, and `spare` more entries follow them all."""
        super().__init__((n_couplings,), n_fields, graph.n_nodes)
        order, scope_start, scope, _ = ordering
        # A table goes to the first step of its scope. One with an empty scope ends a component.
        self._children = np.flatnonzero(np.diff(scope_start))
        self._parents = scope[scope_start[self._children]].astype(np.int64)
        self._offset, bounds, entries = _lay_out(sizes, self._children, self._parents)
        self._segments = list(zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True))
        self._entries = entries + spare
        self.n_bytes = 16 * self._entries

        step_of = np.empty(graph.n_nodes, np.int64)
        step_of[order] = np.arange(graph.n_nodes)
        ends = step_of[graph.edges]
        self._edge_start, self._edge = group_by(ends.min(axis=1), graph.n_nodes)
        self._far_end = ends.max(axis=1)[self._edge]

    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float:
        return self._forward(J, b, advance, 1.0)[0]

    def _forward(self, J: np.ndarray, b: np.ndarray, advance: Advance, share: float) -> tuple[float, bool, np.ndarray]:
        """log Z, whether the tables hold logarithms, and the tables."""
        check_memory(self.n_bytes, "Variable elimination", "Free some memory, or use a narrower graph.")
        logs = self._needs_logs(J, b)
        tables = np.empty(self._entries)
        log_z = 0.0
        for first, stop in self._segments:
            log_z += self._fill(J, b, first, stop, logs, tables)
            advance(share / len(self._segments))
        return log_z, logs, tables

    def _backward(
        self, J: np.ndarray, b: np.ndarray, logs: bool, tables: np.ndarray, advance: Advance
    ) -> Iterator[tuple[int, int]]:
        """The segments, last first, each once its tables are in place."""
        for first, stop in reversed(self._segments):
            if stop < len(self._offset):
                self._fill(J, b, first, stop, logs, tables)
            yield first, stop
            advance(3 / 4 / len(self._segments))

    def _stretches(
        self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, int, bool, np.ndarray, np.ndarray]]:
        """A few steps at a time, for drawing: their bounds, `logs`, the tables, and a uniform a step and draw."""
        _, logs, tables = self._forward(J, b, unwatched, 1 / 4)
        at_once = max(1, _ONE_SEGMENT // max(draws, 1))
        for first, stop in self._backward(J, b, logs, tables, unwatched):
            for end in range(stop, first, -at_once):
                begin = max(first, end - at_once)
                yield begin, end, logs, tables, rng.random((end - begin, draws))

    @abstractmethod
    def _needs_logs(self, J: np.ndarray, b: np.ndarray) -> bool: ...

    @abstractmethod
    def _fill(self, J: np.ndarray, b: np.ndarray, first: int, stop: int, logs: bool, tables: np.ndarray) -> float:
        """Fill these steps' tables, and return their part of log Z."""


class Elimination(TwoPasses):
    """For spins. On chains and narrow strips it is five times quicker than the K-state loops are at K = 2."""

    def __init__(self, graph: Graph, ordering: Ordering) -> None:
        order, scope_start, scope, work = ordering
        super().__init__(graph, graph.n_edges, graph.n_nodes, ordering, 1 << np.diff(scope_start))
        self.seconds = 2e-5 + 1.5e-7 * len(order) + 1e-9 * work
        child_start, by_parent = group_by(self._parents, graph.n_nodes)
        edge_bit, mask = locate_bits(scope_start, scope, self._edge_start, self._far_end)
        self._steps = Steps(
            order,
            scope_start,
            scope,
            self._offset,
            child_start,
            self._children[by_parent],
            mask,
            self._edge_start,
            self._edge,
            edge_bit,
        )

    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        log_z, logs, tables = self._forward(J, b, advance, 1 / 4)
        marginals, edge_means, site_means = np.empty_like(tables), np.empty_like(J), np.empty_like(b)
        for first, stop in self._backward(J, b, logs, tables, advance):
            run_steps(self._steps, J, b, first, stop, logs, True, tables, marginals, edge_means, site_means)
        return log_z, edge_means, site_means

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        bits = np.empty((len(b), draws), np.int8)
        for stretch in self._stretches(J, b, draws, rng):
            draw_steps(self._steps, J, b, *stretch, bits)
        spins = np.empty((draws, len(b)), np.int8)
        bits *= 2
        bits -= 1
        spins.T[self._steps.order] = bits
        return spins

    def _needs_logs(self, J: np.ndarray, b: np.ndarray) -> bool:
        return needs_logs(self._steps, J, b)

    def _fill(self, J: np.ndarray, b: np.ndarray, first: int, stop: int, logs: bool, tables: np.ndarray) -> float:
        unused = tables[:0]
        return run_steps(self._steps, J, b, first, stop, logs, False, tables, unused, unused, unused)


def group_by(keys: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each key's run starts among the sorted keys, and the order that sorts them."""
    return np.append(0, np.bincount(keys, minlength=n_groups).cumsum()), np.argsort(keys, kind="stable")


def _lay_out(sizes: np.ndarray, children: np.ndarray, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each table's offset in one array, the bounds of the segments, and the array's length.

    A table that a later segment reads has its own place. The rest share one stretch, which every segment
    overwrites, so memory grows with the square root of the length of a lattice.
    """
    before = np.cumsum(sizes) - sizes
    total = int(sizes.sum())
    length = total if total <= _ONE_SEGMENT else max(_ONE_SEGMENT // 16, math.isqrt(total * int(sizes.max())))
    _, firsts, segment = np.unique(before // length, return_index=True, return_inverse=True)
    kept = np.zeros(len(sizes), bool)
    kept[children] = segment[children] != segment[parents]
    shared = before - before[firsts][segment]
    n_shared = int((shared + sizes)[~kept].max())
    own = np.cumsum(sizes * kept)
    return (
        np.where(kept, n_shared + own - sizes, shared),
        np.append(firsts, len(sizes)),
        n_shared + int(own[-1]),
    )
