"""Gibbs sweeps on a graph, by whichever kernel suits it.

The choice rests on the graph, the parameters and the number of chains in the whole run, never on the machine or on
how the chains are shared out, so that a seed gives the same draws everywhere.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from .._base.graph import Graph
from .._base.memory import check_memory
from .._kernels import blocks, dense, lanes, packed
from .._kernels.arrays import Run, Target, aligned_zeros
from .._kernels.layout import Layout, adjacency, colour_order, gathered_layout, shifted_layout
from .._kernels.reference import run_reference
from .._kernels.sigmoid import WIDTH
from .._kernels.team import Member
from .core import Chains, Sampler, same_couplings

MANY_CHAINS = 16
# One chain of a banded graph fills the vectors from this many nodes.
LONG_BAND = 1024
# The dense kernel outruns lanes where a node has more couplings than this that are not zero.
_MOST_LANE_DEGREE = 256
_SITES_A_PIECE = 32768


class Kernel(Protocol):
    def aim(self, target: Target) -> None: ...

    def run(self, target: Target, run: Run, threads: int) -> None: ...


class GibbsSampler(Sampler):
    def __init__(self, graph: Graph, n_chains: int) -> None:
        self._graph = graph
        self._n_chains = n_chains
        could_pack = graph.n_nodes >= packed.WIDTH and 0 < 2 * graph.n_edges <= packed.MAX_DEGREE * graph.n_nodes
        self._packed = Packed(graph) if could_pack else None
        # By whether it is the dense one.
        self._general: dict[bool, Kernel] = {}
        self._general_target: Target | None = None

    def _set_target(self, target: Target) -> None:
        self.target = target
        if self._packed and self._packed.serves(target):
            self.kernel: Kernel = self._packed
            self.kernel.aim(target)
        else:
            if not same_couplings(self._general_target, target):
                self._aimed = self._general_for(target)
                self._aimed.aim(target)
            self.kernel = self._aimed
            self._general_target = target
        self.chains_at_once = WIDTH if isinstance(self.kernel, Lanes) else 1
        self.shares_sweeps = isinstance(self.kernel, Packed | Blocks)

    def _general_for(self, target: Target) -> Kernel:
        graph, n_chains = self._graph, self._n_chains
        prefers_lanes = n_chains >= MANY_CHAINS and 2 * np.count_nonzero(target.J) <= _MOST_LANE_DEGREE * graph.n_nodes
        if (is_dense := _is_dense(graph) and not prefers_lanes) not in self._general:
            self._general[is_dense] = Dense(graph) if is_dense else sparse_kernel(graph, n_chains)
        return self._general[is_dense]

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        self.kernel.run(self.target, self._next_run(chains, sweeps, totals, states), self.threads)


def _is_dense(graph: Graph) -> bool:
    return 12 <= graph.n_nodes <= dense.MAX_NODES and 16 * graph.n_edges >= graph.n_nodes**2


def sparse_kernel(graph: Graph, n_chains: int) -> Kernel:
    """The quickest of the kernels that take any parameters, and visit each node's neighbours in turn."""
    many_chains = n_chains >= MANY_CHAINS
    if many_chains and (graph.n_nodes < LONG_BAND or _is_dense(graph)):
        return Lanes(graph)
    if layout := graph._derived(shifted_layout, WIDTH):
        return Blocks(graph, layout)
    if many_chains:
        return Lanes(graph)
    if layout := graph._derived(gathered_layout, WIDTH):
        return Blocks(graph, layout)
    return Reference(run_reference, graph._derived(adjacency), graph._derived(colour_order))


class Reference(NamedTuple):
    """The scalar sweep of spins or of K-state sites, which visits the nodes in `order`."""

    sweep: Callable[..., None]
    sites: tuple
    order: np.ndarray

    def aim(self, target: Target) -> None:
        """It reads the target as it is."""

    def run(self, target: Target, run: Run, threads: int) -> None:
        self.sweep(self.sites, self.order, target, run)


class Blocks:
    def __init__(self, graph: Graph, layout: Layout) -> None:
        self._graph = graph._derived(adjacency)
        self._layout = layout
        terms = aligned_zeros(layout.term_start[-1] * WIDTH, np.float32)
        once = aligned_zeros(len(terms) - layout.term_start[layout.colour_start[1]] * WIDTH, np.float64)
        self._weights = blocks.BlockWeights(terms, np.zeros(len(layout.node) // WIDTH, np.float32), once)
        x, bias, fields = (aligned_zeros(len(layout.node), kind) for kind in (np.int8, np.float32, np.float64))
        self._work = blocks.BlockWorkspace(x, bias, fields, _partial_totals(graph))

    def aim(self, target: Target) -> None:
        self._weights.margin[:] = 0
        blocks.fill_weights(self._graph, self._layout, target, self._weights)

    def run(self, target: Target, run: Run, threads: int) -> None:
        arguments = (self._graph, self._layout, self._weights, target, run, self._work)
        run_team(blocks.run_blocks, arguments, min(threads, len(self._work.partial)))


class Lanes:
    def __init__(self, graph: Graph) -> None:
        self.sites = graph._derived(adjacency)
        n_nodes = graph.n_nodes
        self.weights = lanes.LaneWeights(
            order=graph._derived(colour_order),
            start=np.zeros(n_nodes + 1, np.uint32),
            neighbour=np.zeros(2 * graph.n_edges, np.uint32),
            entries=np.zeros(2 * graph.n_edges, np.float32),
            margin=np.zeros(n_nodes, np.float32),
            anchor=np.zeros(n_nodes),
        )
        self._x = aligned_zeros((n_nodes, WIDTH), np.int8)
        self._scratch: dict[int, lanes.LaneWorkspace] = {}

    def aim(self, target: Target) -> None:
        lanes.fill_weights(self.sites, target, self.weights)

    def run(self, target: Target, run: Run, threads: int) -> None:
        by_chain = max(len(target.fields), len(target.clamp)) > 1
        lanes.run_lanes(self.sites, self.weights, target, run, self._x, self.scratch(WIDTH if by_chain else 1))

    def scratch(self, columns: int) -> lanes.LaneWorkspace:
        if columns not in self._scratch:
            fixed, tempered = np.zeros((2, len(self._x), columns), np.float32)
            chain = np.zeros(WIDTH, np.int64)
            key, words = np.zeros((2, WIDTH), np.uint64)
            beta, sums = np.zeros((2, WIDTH))
            self._scratch[columns] = lanes.LaneWorkspace(chain, beta, key, fixed, tempered, words, sums)
        return self._scratch[columns]


class Dense:
    def __init__(self, graph: Graph) -> None:
        n_nodes = graph.n_nodes
        # Three matrices, and the lists of neighbours.
        n_bytes = 14.0 * n_nodes**2 + 24.0 * graph.n_edges
        check_memory(n_bytes, f"Sweeps of {n_nodes:,} nodes with dense couplings", "Use fewer nodes or `cores`.")
        self._graph = graph._derived(adjacency)
        n_words = -(-n_nodes // dense.WORD)
        padded = n_words * dense.WORD
        self._weights = dense.DenseWeights(
            matrix=aligned_zeros((n_nodes, padded), np.float64),
            rounded=aligned_zeros((n_words, padded, dense.WORD), np.int16),
            rounded_sums=aligned_zeros(padded, np.int32),
            residual=aligned_zeros((n_words, padded, dense.WORD), np.int32),
            residual_sums=aligned_zeros(padded, np.float64),
            residual_total=np.zeros(1),
            unit=np.zeros(1),
            error=aligned_zeros(padded, np.float32),
        )
        self._work = dense.DenseWorkspace(
            words=np.zeros(n_words, np.uint64),
            x=aligned_zeros(padded, np.int8),
            bias=aligned_zeros(padded, np.float32),
            excess=aligned_zeros(padded, np.float32),
            margin=aligned_zeros(padded, np.float32),
            sums=aligned_zeros(padded, np.int32),
            met=aligned_zeros(dense.WORD, np.int32),
            listed=np.zeros(2 * n_nodes + 3, np.uint32),
            signs=np.zeros(2 * n_nodes + 3, np.int16),
            added=np.zeros(n_words + 1, np.uint64),
            waiting=np.zeros((n_words, dense.DRAWS_AT_ONCE), np.uint64),
        )

    def aim(self, target: Target) -> None:
        dense.fill_weights(self._graph, target, self._weights)

    def run(self, target: Target, run: Run, threads: int) -> None:
        dense.run_dense(self._weights, target, run, self._work)


class Packed:
    def __init__(self, graph: Graph) -> None:
        self._source = graph
        self._graph = graph._derived(adjacency)
        self._kind = np.zeros(graph.n_nodes, np.uint8)
        self._example = np.zeros(packed.MAX_KINDS, np.uint32)
        self._work: packed.PackedWorkspace | None = None

    def serves(self, target: Target) -> bool:
        if len(target.fields) > 1 or len(target.clamp) > 1:
            return False
        self._n_kinds = packed.find_kinds(self._graph, target, self._kind, self._example)
        return self._n_kinds > 0 and self._source._derived(shifted_layout, packed.WIDTH) is not None

    def aim(self, target: Target) -> None:
        """After `serves` has said yes to this target."""
        layout = self._source._derived(shifted_layout, packed.WIDTH)
        assert layout is not None
        self._layout = layout
        n_kinds = self._n_kinds
        n_blocks = len(self._layout.node) // packed.WIDTH

        def words(*shape: int) -> np.ndarray:
            return aligned_zeros(shape, np.uint64)

        self._weights = packed.PackedWeights(
            self._kind,
            self._example[:n_kinds],
            words(n_blocks, n_kinds, packed.WORDS),
            words(self._layout.term_start[-1], 2, packed.WORDS),
            words(n_kinds, packed.MAX_DEGREE + 1),
            words(n_kinds, packed.MAX_DEGREE + 1, packed.ROUND_WORDS),
        )
        packed.fill_weights(self._graph, self._layout, target, self._weights)
        if self._work is None:
            partial = _partial_totals(self._source)
            # A shifted load reads one word past its vector.
            bits = words(n_blocks * packed.WORDS + 1)
            spins = aligned_zeros(len(self._layout.node), np.int8)
            self._work = packed.PackedWorkspace(bits, spins, partial, words(len(partial), packed.ROUND_WORDS))

    @property
    def arrays(self) -> tuple:
        return self._layout, self._weights, self._work

    def run(self, target: Target, run: Run, threads: int) -> None:
        assert self._work is not None
        arguments = (self._graph, self._layout, self._weights, target, run, self._work)
        run_team(packed.run_packed, arguments, min(threads, len(self._work.partial)))


def count_pieces(n_nodes: int) -> int:
    """The most threads that are worth sharing a sweep."""
    return 1 + n_nodes // _SITES_A_PIECE


def _partial_totals(graph: Graph) -> np.ndarray:
    return np.zeros((count_pieces(graph.n_nodes), 2))


def run_team(kernel: Callable[..., None], arguments: tuple, size: int) -> None:
    if size > 1 and threading.current_thread() is threading.main_thread():
        # An interrupt of the leader would leave the others waiting for it, and only the main thread gets one.
        with ThreadPoolExecutor(1, "pymc-ising") as leader:
            leader.submit(run_team, kernel, arguments, size).result()
        return
    arrivals = np.zeros(1, np.int64)
    others = [
        threading.Thread(target=kernel, args=(*arguments, Member(rank, size, arrivals)), daemon=True)
        for rank in range(1, size)
    ]
    for thread in others:
        thread.start()
    kernel(*arguments, Member(0, size, arrivals))
    for thread in others:
        thread.join()
