"""Cluster moves: Swendsen and Wang's (1987) for any model, and Wolff's (1989) single clusters where quicker."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from .._base.graph import Graph
from .._kernels import cluster, wolff
from .._kernels.arrays import Run, Target
from .._kernels.layout import adjacency
from .._kernels.reference import record_states
from .core import Chains, Sampler, same_couplings
from .gibbs import GibbsSampler, Packed

# Warm-up sweeps by Swendsen-Wang: the first ones settle the chain, and the rest measure the mean cluster.
_SETTLING = 16
_MEASURING = 48


class ClusterSampler(Sampler):
    """A sweep is one Swendsen-Wang move and one Gibbs sweep, which still mixes where fields pin large clusters.

    On a uniform lattice with no field, a tuned chain takes Wolff moves instead: as many a sweep as flip each site
    about once. That number is fixed in warm-up, since stopping at a count of flips would bias the draws.
    """

    def __init__(self, graph: Graph, n_chains: int) -> None:
        self._graph = graph
        self._adjacency = graph._derived(adjacency)
        self._gibbs = GibbsSampler(graph, n_chains)
        self._thresholds = np.empty(graph.n_edges, np.uint64)
        self._gauge: np.ndarray | None = None

    def _set_target(self, target: Target) -> None:
        if not same_couplings(getattr(self, "target", None), target):
            cluster.fill_thresholds(2.0 * np.abs(target.beta * target.J), self._thresholds)
            J = target.J
            self._gauge = None
            if self._graph.edge_direction is not None and len(J) and J.min() == J.max():
                self._gauge = ferromagnetic_gauge(self._graph, np.broadcast_to(target.beta * J[0], J.shape))
        self.target = target
        self._gibbs._set_target(target)
        self.chains_at_once = self._gibbs.chains_at_once
        self._suits_wolff = self._gauge is not None and not target.fields.any() and not target.clamp.any()

    def tune(self, chains: Chains, sweeps: int) -> None:
        if self._suits_wolff:
            if "warm_up" not in chains.memory:
                chains.memory.update({name: np.zeros(len(chains.spins)) for name in ("warm_up", "cluster_size")})
                chains.memory["tuned_at"] = np.full(len(chains.spins), self._strength)
            while sweeps and self._tuned_here(chains) and chains.memory["warm_up"][0] < _SETTLING + _MEASURING:
                self._measure(chains)
                sweeps -= 1
        self.advance(chains, sweeps)

    @property
    def _strength(self) -> float:
        return self.target.beta * self.target.J[0]

    def _tuned_here(self, chains: Chains) -> bool:
        return "tuned_at" in chains.memory and chains.memory["tuned_at"][0] == self._strength

    def _measure(self, chains: Chains) -> None:
        """The mean size of a Wolff cluster is the mean squared magnetisation times the number of sites."""
        self._swendsen_wang(chains)
        chains.memory["warm_up"] += 1
        if chains.memory["warm_up"][0] > _SETTLING:
            aligned = (chains.spins * self._gauge).sum(axis=1, dtype=float)
            chains.memory["cluster_size"] += aligned**2 / self._graph.n_nodes / _MEASURING

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        if self._suits_wolff and self._tuned_here(chains) and chains.memory["warm_up"][0] == _SETTLING + _MEASURING:
            self._wolff(chains, self._next_run(chains, sweeps, totals, states))
            return
        for draw in range(max(1, totals.shape[1])):
            for _ in range(sweeps):
                self._swendsen_wang(chains)
            record_states(self._adjacency, self.target, Run(chains.spins, chains.streams, 1, totals, states), draw)

    def _wolff(self, chains: Chains, run: Run) -> None:
        n_nodes = self._graph.n_nodes
        per_sweep = (n_nodes / np.maximum(chains.memory["cluster_size"], 1)).astype(np.int64)
        clusters = wolff.Clusters(self._thresholds[0], per_sweep, np.empty(n_nodes + 1, np.uint32))
        arguments = (self._adjacency, clusters, self.target, run)
        if isinstance(self._gibbs.kernel, Packed):
            wolff.run_wolff_and_packed(*arguments, self._gibbs.kernel.arrays, *wolff.gibbs_scratch())
        else:
            wolff.run_wolff(*arguments)

    def _swendsen_wang(self, chains: Chains) -> None:
        cluster.swendsen_wang(self._adjacency, self._thresholds, self.target, self._next_run(chains, 1))
        self._gibbs.advance(chains, 1)


def ferromagnetic_gauge(graph: Graph, J: np.ndarray, clamp: np.ndarray | None = None) -> np.ndarray | None:
    """Spins that satisfy every edge between free sites, or None if the couplings are frustrated."""
    n_nodes = graph.n_nodes
    if J.min(initial=0.0) >= 0:
        return np.ones(n_nodes, np.int8)
    counts = J != 0
    if clamp is not None:
        counts &= (clamp[graph.edges] == 0).all(axis=1)
    # Node i stands for "site i is high" and n + i for "low". An edge links the statements that satisfy it together.
    first, second = graph.edges[counts].T.astype(np.int32)
    opposed = (J[counts] < 0) * np.int32(n_nodes)
    ends = np.append(first, first + n_nodes), np.append(second + opposed, second + n_nodes - opposed)
    links = scipy.sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(2 * n_nodes, 2 * n_nodes))
    high, low = connected_components(links, directed=False)[1].reshape(2, n_nodes)
    return None if (high == low).any() else np.where(high < low, 1, -1).astype(np.int8)
