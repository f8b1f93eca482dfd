"""Wolff's single-cluster moves, for one coupling and no field, with bit-packed Gibbs sweeps between them.

A sweep is a fixed number of clusters, plus one on the toss of a coin: if every cluster is the whole graph, a fixed
number would visit the two ground states in turn, or only one. See Wolff (1989), "Collective Monte Carlo
updating for spin systems".
"""

from typing import NamedTuple

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .packed import run_packed
from .random import ONE, STEP, mix, tie_word, uniform, word
from .reference import copy_spins, n_rounds, record, sweep_key
from .team import Member

# These cost a fifth as much as the clusters, and halve the energy's autocorrelation at the critical point.
_GIBBS_SWEEPS = 12
_LOW_BITS = np.uint64(0xFFFF)
_SIXTEEN = np.uint64(16)


class Clusters(NamedTuple):
    threshold: np.uint64  # of every bond
    per_sweep: np.ndarray  # by chain
    queue: np.ndarray  # scratch: a place a node, and one more


@kernel
def run_wolff(graph: Adjacency, clusters: Clusters, target: Target, run: Run) -> None:
    for chain in range(len(run.spins)):
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                _flip_clusters(graph, clusters, target, run, chain, sweep_key(run, chain, draw, sweep))
            record(graph, target, run, chain, draw)


@kernel
def run_wolff_and_packed(
    graph: Adjacency, clusters: Clusters, target: Target, run: Run, packed: tuple, gibbs: Run, alone: Member
) -> None:
    """`packed` is the layout, weights and workspace of that kernel. `gibbs` is scratch for one chain's one draw."""
    for chain in range(len(run.spins)):
        own = Run(run.spins[chain : chain + 1], gibbs.streams, gibbs.sweeps, gibbs.totals, gibbs.states)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                _flip_clusters(graph, clusters, target, run, chain, key)
                own.streams[0] = word(key, 1)
                run_packed(graph, packed[0], packed[1], target, own, packed[2], alone)
            if run.totals.shape[1]:
                run.totals[chain, draw, 0] = own.totals[0, 0, 0]
                run.totals[chain, draw, 1] = own.totals[0, 0, 1]
                if run.states.shape[1]:
                    copy_spins(run.spins[chain], run.states[chain, draw])


def gibbs_scratch() -> tuple[Run, Member]:
    no_states = np.empty((0, 0, 0), np.int8)
    gibbs = Run(np.empty((0, 0), np.int8), np.empty(1, np.uint64), _GIBBS_SWEEPS, np.empty((1, 1, 2)), no_states)
    return gibbs, Member(0, 1, np.zeros(1, np.int64))


@inlined
def _flip_clusters(graph: Adjacency, clusters: Clusters, target: Target, run: Run, chain: int, key: np.uint64) -> None:
    x = run.spins[chain]
    sign = 1 if target.beta * target.J[0] > 0 else -1
    for cluster in range(1, 1 + clusters.per_sweep[chain] + np.int64(word(key, 0) & ONE)):
        seed = int(uniform(key, 2 * cluster) * len(x))
        _flip_cluster(graph, clusters.threshold, sign, x, seed, clusters.queue, word(key, 2 * cluster + 1))


@part
def _flip_cluster(
    graph: Adjacency, threshold: np.uint64, sign: int, x: np.ndarray, seed: int, queue: np.ndarray, counter: np.uint64
) -> None:
    """A site flips as it joins, which also marks it as met.

    A bond takes 16 random bits, and more on a tie. A site takes a word for every four of its edges.
    """
    leading = threshold >> np.uint64(48)
    queue[0] = seed
    x[seed] = -x[seed]
    head = np.uint64(0)
    tail = ONE
    while head < tail:
        node = queue[head]
        entry = np.uint64(graph.start[node])
        stop = np.uint64(graph.start[node + ONE])
        head += ONE
        joins_if = -sign * x[node]
        while entry < stop:
            counter += STEP
            bits = mix(counter)
            for _ in range(4):
                if entry < stop:
                    is_bond = bits & _LOW_BITS > leading
                    if bits & _LOW_BITS == leading:
                        is_bond = tie_word(counter, np.int64(entry) << 20) >= threshold << _SIXTEEN
                    tail = _offer(x, graph.neighbour[entry], joins_if, np.uint64(is_bond), queue, tail)
                    entry += ONE
                    bits >>= _SIXTEEN


@inlined
def _offer(x: np.ndarray, other: int, joins_if: int, bond: np.uint64, queue: np.ndarray, tail: np.uint64) -> np.uint64:
    """Take a neighbour in if it agrees and `bond` is 1, with no branch. Gives the new tail."""
    spin = x[other]
    joins = np.uint64(spin == joins_if) & bond
    x[other] = spin ^ -2 * np.int64(joins)
    queue[tail] = other
    return tail + joins
