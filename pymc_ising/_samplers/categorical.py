"""Samplers of K-state models, whose states are the codes 1 to K and whose fields have K entries a node."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._base.graph import Graph
from .._kernels.arrays import Run, Target, aligned_zeros
from .._kernels.categorical import blocks, cluster, lanes, ordinal, tables
from .._kernels.categorical.reference import CategoricalSites, run_reference
from .._kernels.categorical.softmax import choice_margin
from .._kernels.cluster import fill_thresholds
from .._kernels.interactions import Interaction, OrdinalInteraction, PottsInteraction
from .._kernels.layout import Layout, adjacency, colour_order, gathered_layout, shifted_layout
from .._kernels.sigmoid import WIDTH
from .._kernels.team import Member
from .core import Chains, Sampler, same_couplings
from .gibbs import LONG_BAND, MANY_CHAINS, Kernel, Reference, count_pieces, run_team
from .tempering import TemperingSampler

# With fewer edges than this to a strip, bonds are drawn sooner one by one.
_LEAST_STRIP = 4
# With fewer terms than this to a site, over all chains, the scalar sweep is quicker than a vector softmax.
_LEAST_TABLE_TERMS = 16
_NO_STRIPS = cluster.Strips(*np.empty((3, 0), np.uint32))


def categorical_sampler(
    graph: Graph, n_states: ArrayLike, form: type[Interaction], method: str, n_chains: int
) -> Sampler:
    """`n_states` has a count a node. `n_chains` counts the whole run's chains, however many this sampler is given.

    The second column of the totals is the sum of the scores of ordinal sites, and else the size of the largest class.
    """
    if method == "cluster" and form is not PottsInteraction:
        raise ValueError('Cluster moves need Potts couplings. For other models use "gibbs" or "tempering".')
    sites = categorical_sites(graph, n_states, form)
    if method == "tempering":
        kernel = (CategoricalTables if form is Interaction else CategoricalLanes)(graph, sites)
        return TemperingSampler(graph, n_chains, kernel, len(sites.logits))
    return {"gibbs": CategoricalGibbs, "cluster": PottsCluster}[method](graph, sites, n_chains)


def categorical_sites(graph: Graph, n_states: ArrayLike, form: type[Interaction]) -> CategoricalSites:
    counts = np.array(np.broadcast_to(n_states, graph.n_nodes), np.int64, order="C")
    return CategoricalSites(graph._derived(adjacency), counts, form.of(int(counts.max())), np.zeros(counts.max()))


class CategoricalGibbs(Sampler):
    def __init__(self, graph: Graph, sites: CategoricalSites, n_chains: int) -> None:
        self.fields_per_site = len(sites.logits)
        self.kernel = _quickest_kernel(graph, sites, n_chains)
        self.chains_at_once = WIDTH if isinstance(self.kernel, CategoricalLanes | CategoricalTables) else 1
        self.shares_sweeps = isinstance(self.kernel, CategoricalBlocks)

    def _set_target(self, target: Target) -> None:
        self.kernel.aim(target)
        self.target = target

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        self.kernel.run(self.target, self._next_run(chains, sweeps, totals, states), self.threads)


class PottsCluster(Sampler):
    """A sweep is one Swendsen-Wang move and one Gibbs sweep, which still mixes where fields pin large clusters."""

    def __init__(self, graph: Graph, sites: CategoricalSites, n_chains: int) -> None:
        self._graph = graph
        self._sites = sites
        self._gibbs = CategoricalGibbs(graph, sites, n_chains)
        self._work = cluster.workspace(graph.n_nodes, graph.n_edges)
        self._equal_counts = _is_constant(sites.counts)
        self.fields_per_site = self._gibbs.fields_per_site
        self.chains_at_once = self._gibbs.chains_at_once

    def _set_target(self, target: Target) -> None:
        strips = self._graph._derived(_strips) if _is_constant(target.J) else _NO_STRIPS
        couplings = target.beta * (target.J[:1] if len(strips.block) else target.J)
        thresholds = np.empty(len(couplings), np.uint64)
        fill_thresholds(np.maximum(couplings, 0), thresholds)
        attracts = bool(couplings.min(initial=0) >= 0)
        is_symmetric = attracts and self._equal_counts and _is_constant(target.fields) and not target.clamp.any()
        self._bonding = cluster.Bonding(strips, thresholds, is_symmetric)
        self._gibbs._set_target(target)
        self.target = target

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        model = (self._sites, self._bonding, self.target)
        if isinstance(self._gibbs.kernel, CategoricalBlocks):
            run = self._next_run(chains, 2 * sweeps, totals, states)
            cluster.alternate_with_blocks(*model, run, self._work, self._gibbs.kernel.arrays)
            return
        for draw in range(max(1, totals.shape[1])):
            for sweep in range(sweeps):
                cluster.swendsen_wang(*model, self._next_run(chains, 1), self._work)
                if sweep < sweeps - 1 or not totals.shape[1]:
                    self._gibbs.advance(chains, 1)
                else:
                    totals[:, draw : draw + 1] = self._gibbs.record(chains, 1, keep_states=False)[0]
            if states.shape[1]:
                states[:, draw] = chains.spins


def _quickest_kernel(graph: Graph, sites: CategoricalSites, n_chains: int) -> Kernel:
    """Lanes serve whatever has no layout: even with one chain in them, they keep up with the scalar sweep."""
    if not isinstance(sites.interaction, PottsInteraction | OrdinalInteraction):
        if n_chains * graph.n_edges * len(sites.logits) < _LEAST_TABLE_TERMS * graph.n_nodes:
            return Reference(run_reference, sites, graph._derived(colour_order))
        return CategoricalTables(graph, sites)
    many_chains = n_chains >= MANY_CHAINS
    if not graph.n_edges or (many_chains and graph.n_nodes < LONG_BAND):
        return CategoricalLanes(graph, sites)
    layout = graph._derived(shifted_layout, WIDTH)
    if layout is None and not many_chains:
        layout = graph._derived(gathered_layout, WIDTH)
    return CategoricalBlocks(sites, layout) if layout else CategoricalLanes(graph, sites)


class CategoricalBlocks:
    def __init__(self, sites: CategoricalSites, layout: Layout) -> None:
        self._sites = sites
        self._layout = layout
        n_states = len(sites.logits)
        most_terms = int(np.diff(layout.term_start).max())
        self._most_neighbours = int(np.diff(sites.graph.start).max())
        served = aligned_zeros(layout.term_start[-1] * WIDTH, np.int8)
        served[layout.slot] = -1
        node = np.maximum(layout.node, 0)
        self._places = blocks.BlockSites(served, sites.counts.astype(np.int8)[node], node.astype(np.uint64) * n_states)
        self._by_edge: blocks.CategoricalBlockWeights | None = None
        self._by_edge_target: Target | None = None
        self._work = blocks.CategoricalBlockWork(
            x=aligned_zeros(len(node), np.int8),
            clamp=aligned_zeros(len(node), np.int8),
            bias=aligned_zeros(len(node) * n_states, np.float32),
            near=aligned_zeros((most_terms, WIDTH), np.int8),
            logits=aligned_zeros(n_states * WIDTH, np.float32),
            is_filled=np.zeros(1, bool),
            partial=np.zeros(count_pieces(len(layout.position))),
            member=Member(0, 1, np.zeros(1, np.int64)),
        )

    def aim(self, target: Target) -> None:
        self._work.is_filled[0] = False
        is_uniform = isinstance(self._sites.interaction, PottsInteraction) and _is_constant(target.J)
        counting = blocks.counting_weights(target.beta * target.J[0], self._most_neighbours) if is_uniform else None
        self._weights = counting or self._weights_by_edge(target)

    def _weights_by_edge(self, target: Target) -> blocks.CategoricalBlockWeights:
        if self._by_edge is None:
            terms = aligned_zeros(len(self._places.served), np.float32)
            margin = np.zeros(len(self._layout.node) // WIDTH, np.float32)
            self._by_edge = blocks.CategoricalBlockWeights(terms, margin, gains=terms[:0])
        if not same_couplings(self._by_edge_target, target):
            blocks.fill_weights(self._sites, self._layout, target, self._by_edge)
        self._by_edge_target = target
        return self._by_edge

    @property
    def arrays(self) -> tuple:
        return self._layout, self._places, self._weights, self._work

    def run(self, target: Target, run: Run, threads: int) -> None:
        run_team(self._run_as, (target, run), min(threads, len(self._work.partial)))

    def _run_as(self, target: Target, run: Run, member: Member) -> None:
        sites, work = self._sites, self._work
        if member.size > 1:
            # Aligned, so that no two members write to one cache line.
            near, logits, exact = (aligned_zeros(x.shape, x.dtype.type) for x in (work.near, work.logits, sites.logits))
            sites, work = sites._replace(logits=exact), work._replace(near=near, logits=logits, member=member)
        blocks.run_blocks(sites, self._layout, self._places, self._weights, target, run, work)


class CategoricalLanes:
    def __init__(self, graph: Graph, sites: CategoricalSites) -> None:
        self.sites = sites
        self.weights = lanes.NonzeroCouplings(
            order=graph._derived(colour_order),
            start=np.zeros(graph.n_nodes + 1, np.uint32),
            neighbour=np.zeros(2 * graph.n_edges, np.uint32),
            edge=np.zeros(2 * graph.n_edges, np.uint32),
            scaled=np.zeros(2 * graph.n_edges, np.float32),
            margin=np.zeros(graph.n_nodes, np.float32),
        )
        self._x = aligned_zeros((graph.n_nodes, WIDTH), np.int8)
        self._scratch: dict[int, lanes.CategoricalLaneWork] = {}

    def aim(self, target: Target) -> None:
        lanes.fill_weights(self.sites, target, self.weights)

    def run(self, target: Target, run: Run, threads: int) -> None:
        is_plain = len(target.fields) == 1 and not run.totals.shape[1] and not target.clamp.any()
        if is_plain and len(run.spins) >= ordinal.WIDTH and self._ordinal_work:
            ordinal.run_ordinal(self.sites, self.weights, target, run, self._ordinal_work)
        else:
            scratch = self.scratch(WIDTH if len(target.fields) > 1 else 1)
            lanes.run_lanes(self.sites, self.weights, target, run, self._x, scratch)

    @cached_property
    def _ordinal_work(self) -> ordinal.OrdinalWork | None:
        n_nodes, n_levels = len(self._x), len(self.sites.logits)
        if not isinstance(self.sites.interaction, OrdinalInteraction) or n_levels > ordinal.MAX_LEVELS:
            return None
        shapes = (n_nodes, ordinal.WIDTH), n_nodes, (n_nodes, n_levels)
        return ordinal.OrdinalWork(np.zeros(ordinal.WIDTH, np.uint64), *(aligned_zeros(s, np.float32) for s in shapes))

    def scratch(self, field_columns: int) -> lanes.CategoricalLaneWork:
        if field_columns not in self._scratch:
            n_states = len(self.sites.logits)
            self._scratch[field_columns] = lanes.CategoricalLaneWork(
                chain=np.zeros(WIDTH, np.int64),
                share=np.zeros(WIDTH),
                key=np.zeros(WIDTH, np.uint64),
                clamp=aligned_zeros(self._x.shape, np.int8),
                bias=aligned_zeros((len(self._x) * n_states, field_columns), np.float32),
                values=aligned_zeros(self._x.shape, np.float32),
                logits=aligned_zeros(n_states * WIDTH, np.float32),
                words=np.zeros(WIDTH, np.uint64),
                sums=np.zeros(WIDTH),
            )
        return self._scratch[field_columns]


class CategoricalTables:
    """The kernel for a full table on each edge."""

    def __init__(self, graph: Graph, sites: CategoricalSites) -> None:
        self.sites = sites
        n_states = len(sites.logits)
        length = tables.row_length(n_states)
        self.weights = tables.Tables(
            graph._derived(colour_order),
            *sites.graph[:3],
            rows=aligned_zeros((2 * graph.n_edges * n_states + tables.SPARE_ROWS, length), np.float32),
            beta=1.0,
            margin=np.zeros(graph.n_nodes, np.float32),
            size=np.zeros(graph.n_nodes),
            sums=aligned_zeros((WIDTH, length), np.float32),
            sum_start=length * np.arange(WIDTH, dtype=np.uint32),
            codes=np.zeros(WIDTH, np.int8),
            near=np.zeros(n_states),
        )
        self._graph = graph
        self._lanes: CategoricalLanes | None = None
        self._J: np.ndarray | None = None
        self._sizes = np.zeros((graph.n_nodes, 8), np.float32)
        # The more neighbours a site has, the more chains it takes to repay bringing its rows into the cache.
        self._keys = np.zeros(WIDTH * np.clip(4 * graph.n_edges // graph.n_nodes, 1, 64), np.uint64)
        self._logits = aligned_zeros(n_states * WIDTH, np.float32)

    def aim(self, target: Target) -> None:
        graph, n_states = self.sites.graph, len(self.sites.logits)
        # Annealing keeps the couplings. A learner changes them, which a few of them nearly always show.
        if self._J is None or not all(np.array_equal(self._J[::step], target.J[::step]) for step in (1009, 1)):
            tables.fill_rows(
                graph, target.J.reshape(len(graph.ends), n_states, n_states), self.weights.rows, self._sizes
            )
        self._J = target.J
        self.weights.size[:] = abs(target.beta) * self._sizes.max(axis=1)
        self.weights.margin[:] = choice_margin.py_func(np.diff(graph.start), self.weights.size, n_states)
        self.weights = self.weights._replace(beta=target.beta)

    def run(self, target: Target, run: Run, threads: int) -> None:
        tables.run_tables(self.sites, self.weights, target, run, self._keys, self._logits)

    def scratch(self, field_columns: int) -> lanes.CategoricalLaneWork:
        """For tempering, whose replicas run in lanes."""
        self._lanes = self._lanes or CategoricalLanes(self._graph, self.sites)
        return self._lanes.scratch(field_columns)


def _is_constant(values: np.ndarray) -> bool:
    return bool(values.size and values.flat[0] == values.flat[-1] and values.min() == values.max())


def _strips(graph: Graph) -> cluster.Strips:
    """No strips unless the graph is banded."""
    lower = graph.edges.min(axis=1)
    offset = graph.edges.max(axis=1) - lower
    keys, strip = np.unique(offset * graph.n_nodes + lower // WIDTH, return_inverse=True)
    if len(keys) * _LEAST_STRIP > graph.n_edges:
        return _NO_STRIPS
    offsets, first_blocks = np.divmod(keys, graph.n_nodes)
    bits = np.bincount(strip, 2.0 ** (lower % WIDTH))
    return cluster.Strips(*(values.astype(np.uint32) for values in (first_blocks, offsets, bits)))
