"""Wolff's single-cluster moves, for one coupling and no field, with bit-packed Gibbs sweeps between them.

See Wolff (1989), "Collective Monte Carlo updating for spin systems".
"""

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import allocating_kernel, part
from .packed import run_packed
from .random import ONE, STEP, mix, tie_word, uniform, word
from .reference import copy_spins, n_rounds, record, sweep_key
from .team import Member

# These cost a fifth as much as the clusters, and halve the energy's autocorrelation at the critical point.
_GIBBS_SWEEPS = 12
_LOW_BITS = np.uint64(0xFFFF)
_SIXTEEN = np.uint64(16)


@allocating_kernel
def run_wolff(
    graph: Adjacency, threshold: np.uint64, target: Target, run: Run, per_sweep: np.ndarray, packed: tuple | None
) -> None:
    """`packed` is the layout, weights and workspace of the packed kernel, if it serves the model.

    A sweep is a fixed number of clusters, plus one on the toss of a coin: if every cluster is the whole graph, a
    fixed number would visit the two ground states in turn, or only one.
    """
    n_nodes = run.spins.shape[1]
    sign = 1 if target.beta * target.J[0] > 0 else -1
    queue = np.empty(n_nodes + 1, np.uint32)
    stream = np.empty(1, np.uint64)
    totals = np.empty((1, 1, 2))
    no_states = np.empty((0, 0, 0), np.int8)
    alone = Member(0, 1, np.zeros(1, np.int64))
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for cluster in range(1, 1 + per_sweep[chain] + np.int64(word(key, 0) & ONE)):
                    seed = int(uniform(key, 2 * cluster) * n_nodes)
                    _flip_cluster(graph, threshold, sign, x, seed, queue, word(key, 2 * cluster + 1))
                if packed is not None:
                    stream[0] = word(key, 1)
                    gibbs = Run(run.spins[chain : chain + 1], stream, np.int64(_GIBBS_SWEEPS), totals, no_states)
                    run_packed(graph, packed[0], packed[1], target, gibbs, packed[2], alone)
            if packed is None:
                record(graph, target, run, chain, draw)
            elif run.totals.shape[1]:
                run.totals[chain, draw, 0] = totals[0, 0, 0]
                run.totals[chain, draw, 1] = totals[0, 0, 1]
                if run.states.shape[1]:
                    copy_spins(x, run.states[chain, draw])


@part
def _flip_cluster(
    graph: Adjacency, threshold: np.uint64, sign: int, x: np.ndarray, seed: int, queue: np.ndarray, counter: np.uint64
) -> None:
    """A site flips as it joins, which also marks it as met. A bond takes 16 random bits, and more on a tie."""
    joins_if = x[seed]
    leading = threshold >> np.uint64(48)
    queue[0] = seed
    x[seed] = -x[seed]
    head = np.uint64(0)
    tail = ONE
    while head < tail:
        node = queue[head]
        head += ONE
        if sign < 0:
            joins_if = x[node]
        entry = np.uint64(graph.start[node])
        stop = np.uint64(graph.start[node + ONE])
        while entry < stop:
            counter += STEP
            bits = mix(counter)
            for _ in range(4):
                if entry < stop:
                    is_bond = bits & _LOW_BITS > leading
                    if bits & _LOW_BITS == leading:
                        is_bond = tie_word(counter, np.int64(entry) << 20) >= threshold << _SIXTEEN
                    other = graph.neighbour[entry]
                    joins = np.int64((x[other] == joins_if) & is_bond)
                    x[other] ^= -2 * joins
                    queue[tail] = other
                    tail += np.uint64(joins)
                    entry = entry + ONE
                    bits = bits >> _SIXTEEN
