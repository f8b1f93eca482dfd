"""Swendsen-Wang moves for Potts models (Swendsen and Wang 1987; Edwards and Sokal 1988).

An edge with βJ > 0 and equal ends is a bond with probability 1 − exp(−βJ). Given the bonds, each cluster in turn takes
a new state from its conditional: the fields on it, and the edges with βJ < 0 that leave it.

The union-find works on *runs*: nodes in a row, each bonded to the next. On a lattice that leaves a third as many
members, and fewer unions.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Run, Target
from ..cluster import join_bonds, unite
from ..compile import inlined, kernel, part
from ..random import ONE, STEP, mix, tie_word, word
from ..reference import copy_spins, n_rounds, row, sweep_key
from ..reorder import from_layout, to_layout
from ..sigmoid import WIDTH
from ..simd import convert, lane_numbers, load, lowest_bit, mask_bits, store, view
from .blocks import fill_biases, record_blocks, sweep_blocks
from .reference import CategoricalSites, state_of
from .softmax import choose_exactly

_END = np.uint32(2**32 - 1)
# For each byte of "bonded to the next node" bits: the runs that end before each of its 8 nodes, then in all.
_RUNS_BEFORE = np.pad(np.cumsum(~np.arange(256)[:, None] >> np.arange(8) & 1, axis=1), ((0, 0), (1, 0))).astype(
    np.uint8
)


class Strips(NamedTuple):
    """The edges (i, i + offset) for 32 nodes i in a row. Those of offset 1 come first."""

    block: np.ndarray  # the first i, over 32
    offset: np.ndarray
    lanes: np.ndarray  # a bit for each i that has the edge


class Bonding(NamedTuple):
    strips: Strips  # none unless every edge has the first threshold
    thresholds: np.ndarray  # a bond's random word lies above its edge's
    is_symmetric: bool  # whether nothing sways a cluster towards any state


class ClusterWorkspace(NamedTuple):
    """The first three are padded, for whole vectors."""

    x: np.ndarray
    along: np.ndarray  # a bit a node, in uint32 words: whether it is bonded to the next
    run: np.ndarray  # of each node
    parent: np.ndarray  # of each run
    state: np.ndarray  # of each run
    bonds: np.ndarray
    first_member: np.ndarray  # of each cluster, by its root
    next_member: np.ndarray  # of each node
    runs_before: np.ndarray


def workspace(n_nodes: int, n_edges: int) -> ClusterWorkspace:
    padded = n_nodes + 3 * WIDTH
    return ClusterWorkspace(
        x=np.zeros(padded, np.int8),
        along=np.zeros(padded // WIDTH, np.uint32),
        run=np.zeros(padded, np.uint32),
        parent=np.zeros(n_nodes, np.uint32),
        state=np.zeros(n_nodes, np.int8),
        bonds=np.zeros(n_edges + 1, np.uint32),
        first_member=np.zeros(n_nodes, np.uint32),
        next_member=np.zeros(n_nodes, np.uint32),
        runs_before=_RUNS_BEFORE,
    )


@kernel
def swendsen_wang(sites: CategoricalSites, bonding: Bonding, target: Target, run: Run, work: ClusterWorkspace) -> None:
    """One move of each chain."""
    for chain in range(len(run.spins)):
        _move(sites, bonding, target, work, chain, run.spins[chain], sweep_key(run, chain, 0, 0))


@kernel
def alternate_with_blocks(
    sites: CategoricalSites, bonding: Bonding, target: Target, run: Run, work: ClusterWorkspace, blocks: tuple
) -> None:
    """The run's sweeps are moves and Gibbs sweeps in turn. `blocks` is that kernel's arrays."""
    layout, places, weights, gibbs = blocks
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        fill_biases(sites, layout, places, weights, target, gibbs, chain)
        for draw in range(n_rounds(run)):
            for sweep in range(0, run.sweeps, 2):
                _move(sites, bonding, target, work, chain, x, sweep_key(run, chain, draw, sweep))
                to_layout(layout, x, gibbs.x, gibbs.member)
                sweep_blocks(
                    sites, layout, places, weights, target, gibbs, chain, sweep_key(run, chain, draw, sweep + 1)
                )
                from_layout(layout, gibbs.x, x, gibbs.member)
            record_blocks(sites, layout, places, weights, target, run, gibbs, chain, draw)


@part
def _move(
    sites: CategoricalSites,
    bonding: Bonding,
    target: Target,
    work: ClusterWorkspace,
    chain: int,
    x: np.ndarray,
    key: np.uint64,
) -> None:
    if len(bonding.strips.block):
        n_runs = _join_strips(bonding.strips, bonding.thresholds[0], x, word(key, 0), work)
    else:
        n_runs = _join_edges(sites.graph.ends, bonding.thresholds, x, word(key, 0), work)
    if bonding.is_symmetric:
        _draw_uniformly(len(sites.logits), n_runs, x, word(key, 1), work)
    else:
        _list_members(n_runs, len(x), work)
        _draw_clusters(sites, target, chain, n_runs, x, word(key, 1), work)


@part
def _join_edges(ends: np.ndarray, thresholds: np.ndarray, x: np.ndarray, key: np.uint64, work: ClusterWorkspace) -> int:
    count = np.uint64(0)
    for edge in range(len(ends)):
        work.bonds[count] = edge
        count += np.uint64((x[ends[edge, 0]] == x[ends[edge, 1]]) & (word(key, edge) > thresholds[edge]))
    join_bonds(ends, work.bonds[:count], work.parent)
    for node in range(len(x)):
        work.run[node] = node
    return len(x)


@part
def _join_strips(strips: Strips, threshold: np.uint64, x: np.ndarray, key: np.uint64, work: ClusterWorkspace) -> int:
    copy_spins(x, work.x)
    n_along = 0
    while n_along < len(strips.block) and strips.offset[n_along] == 1:
        work.along[strips.block[n_along]] = _draw_bonds(strips, n_along, threshold, work.x, key)
        n_along += 1
    n_runs = _number_runs(len(x), work)
    for strip in range(n_along, len(strips.block)):
        near = np.int64(strips.block[strip]) * WIDTH
        far = near + strips.offset[strip]
        bonds = _draw_bonds(strips, strip, threshold, work.x, key)
        # A bond that only closes a square of bonds joins nothing new.
        bonds &= ~((bonds & _along(work, near) & _along(work, far)) << ONE)
        while bonds:
            lane = lowest_bit(bonds)
            unite(work.parent, work.run[np.uint64(near + lane)], work.run[np.uint64(far + lane)])
            bonds &= bonds - ONE
    return n_runs


@inlined
def _draw_bonds(strips: Strips, strip: int, threshold: np.uint64, x: np.ndarray, key: np.uint64) -> np.uint64:
    """A bit for each bond. It takes 16 random bits, and more on a tie."""
    near = np.int64(strips.block[strip]) * WIDTH
    equal = mask_bits(load(x, near, WIDTH) == load(x, near + strips.offset[strip], WIDTH)) & strips.lanes[strip]
    # Vectors compare as signed numbers, so the threshold moves down by half the range.
    leading = np.int64(threshold >> np.uint64(48)) - 2**15
    bits = view(mix((lane_numbers(8) + strip * 8) * STEP + key), np.int16)
    bonds = mask_bits(bits > leading) & equal
    ties = mask_bits(bits == leading) & equal
    while ties:
        lane = lowest_bit(ties)
        bonds |= np.uint64(tie_word(key, strip * WIDTH + lane) > threshold << np.uint64(16)) << np.uint64(lane)
        ties &= ties - ONE
    return bonds


@inlined
def _along(work: ClusterWorkspace, node: int) -> np.uint64:
    """The `along` bits from a node on: at least 32 of them."""
    index = np.uint64(node // WIDTH)
    return (np.uint64(work.along[index]) | np.uint64(work.along[index + ONE]) << np.uint64(32)) >> np.uint64(
        node % WIDTH
    )


@part
def _number_runs(n_nodes: int, work: ClusterWorkspace) -> int:
    before = 0
    for node in range(0, n_nodes, 8):
        byte = np.int64(work.along[np.uint64(node) >> np.uint64(5)]) >> (node & 24) & 255
        store(work.run, node, convert(load(work.runs_before, byte * 9, 8), np.uint32) + before)
        before += work.runs_before[np.uint64(byte), 8]
    n_runs = np.int64(work.run[n_nodes - 1]) + 1
    for run in range(n_runs):
        work.parent[run] = run
    return n_runs


@part
def _draw_uniformly(n_states: int, n_runs: int, x: np.ndarray, key: np.uint64, work: ClusterWorkspace) -> None:
    for run in range(n_runs):
        # Any run can draw cheaply, which spares a branch on chance. Only a root's draw is used.
        work.state[run] = ONE + ((word(key, run) >> np.uint64(7)) * np.uint64(n_states) >> np.uint64(57))
        work.state[run] = work.state[work.parent[run]]
    for node in range(len(x)):
        x[node] = work.state[work.run[node]]


@part
def _list_members(n_runs: int, n_nodes: int, work: ClusterWorkspace) -> None:
    """Link the nodes of each cluster, and leave each run's root as its parent."""
    for run in range(n_runs):
        work.parent[run] = work.parent[work.parent[run]]
        work.first_member[run] = _END
    for node in range(n_nodes - 1, -1, -1):
        root = work.parent[work.run[node]]
        work.next_member[node] = work.first_member[root]
        work.first_member[root] = node


@part
def _draw_clusters(
    sites: CategoricalSites,
    target: Target,
    chain: int,
    n_runs: int,
    x: np.ndarray,
    key: np.uint64,
    work: ClusterWorkspace,
) -> None:
    repels = False
    for edge in range(len(target.J)):
        repels |= target.beta * target.J[edge] < 0
    for root in range(n_runs):
        count = _cluster_logits(sites, target, chain, root, repels, x, work) if work.parent[root] == root else 0
        if count:
            code = choose_exactly(sites.logits, count, key, root)
            node = work.first_member[root]
            while node != _END:
                x[node] = code
                node = work.next_member[node]


@inlined
def _cluster_logits(
    sites: CategoricalSites, target: Target, chain: int, root: int, repels: bool, x: np.ndarray, work: ClusterWorkspace
) -> int:
    """Fill ``sites.logits``, and count the states that all members have: none if a clamp holds the cluster."""
    graph = sites.graph
    fields = row(target.fields, chain)
    clamp = row(target.clamp, chain)
    n_states = count = len(sites.logits)
    for state in range(n_states):
        sites.logits[state] = 0.0
    node = work.first_member[root]
    while node != _END:
        if clamp[node]:
            return 0
        count = min(count, sites.counts[node])
        for state in range(n_states):
            sites.logits[state] += target.beta * fields[np.uint64(node * n_states + state)]
        for entry in range(graph.start[node], graph.start[node + 1] if repels else graph.start[node]):
            coupling = target.beta * target.J[graph.edge[entry]]
            if coupling < 0 and work.parent[work.run[graph.neighbour[entry]]] != root:
                sites.logits[state_of(x[graph.neighbour[entry]], n_states)] += coupling
        node = work.next_member[node]
    return count
