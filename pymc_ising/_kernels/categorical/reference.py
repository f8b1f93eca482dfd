"""The plain Gibbs sweep, one site at a time, and the pieces of it that every K-state kernel shares.

The vector kernels are tested to give exactly these draws.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Adjacency, Run, Target
from ..compile import by_type, inlined, kernel, part, summing
from ..interactions import Interaction, OrdinalInteraction, edge_term, term_from_end
from ..random import ONE
from ..reference import copy_spins, n_rounds, row, sweep_key
from ..sigmoid import WIDTH
from ..simd import count_set, load
from .softmax import choose_exactly


class CategoricalSites(NamedTuple):
    """What the kernels know of a model apart from its parameters."""

    graph: Adjacency
    counts: np.ndarray  # of each node's states
    interaction: Interaction
    logits: np.ndarray  # scratch: one float64 for each of the K states


@kernel
def run_reference(sites: CategoricalSites, order: np.ndarray, target: Target, run: Run) -> None:
    """Visit the nodes in `order`, skipping entries of -1."""
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for position, node in enumerate(order):
                    if node < 0:
                        continue
                    start_logits(sites, target, chain, node)
                    for entry in range(sites.graph.start[node], sites.graph.start[node + 1]):
                        add_neighbour(sites, target.J, node, sites.graph.edge[entry], x[sites.graph.neighbour[entry]])
                    x[node] = draw_site(sites, target.beta, row(target.clamp, chain)[node], node, key, position)
            record(sites, target, run, chain, draw)


@inlined
def start_logits(sites: CategoricalSites, target: Target, chain: int, node: int) -> None:
    fields = row(target.fields, chain)
    for state in range(len(sites.logits)):
        sites.logits[state] = fields[node * len(sites.logits) + state]


@inlined
def add_neighbour(sites: CategoricalSites, J: np.ndarray, node: int, edge: int, code: int) -> None:
    """Add to a node's logits the terms of an edge whose other end has this code."""
    is_first = sites.graph.ends[edge, 0] == node
    other = state_of(code, len(sites.logits))
    for state in range(len(sites.logits)):
        sites.logits[state] += term_from_end(sites.interaction, J, edge, is_first, state, other)


@inlined
def state_of(code: int, n_states: int) -> np.uint64:
    """A code as an index, which stays in bounds whatever the code."""
    return min(np.uint64(code - 1), np.uint64(n_states) - ONE)


@inlined
def draw_site(sites: CategoricalSites, beta: float, clamp: int, node: int, key: np.uint64, position: int) -> int:
    """p(state | the rest) is the softmax of beta × the logits."""
    if clamp:
        return clamp
    for state in range(sites.counts[node]):
        sites.logits[state] *= beta
    return choose_exactly(sites.logits, sites.counts[node], key, position)


@summing
def pair_sum(sites: CategoricalSites, J: np.ndarray, x: np.ndarray, span: tuple[int, int]) -> float:
    """A span of edges' part of the exponent."""
    ends = sites.graph.ends
    pairs = 0.0
    for edge in range(np.uint64(span[0]), np.uint64(span[1])):
        pairs += edge_term(sites.interaction, J, edge, x[ends[edge, 0]] - 1, x[ends[edge, 1]] - 1)
    return pairs


@summing
def field_sum(fields: np.ndarray, x: np.ndarray, n_states: np.uint64) -> float:
    total = 0.0
    for node in range(len(x)):
        total += fields[np.uint64(node) * n_states + state_of(x[node], n_states)]
    return total


@by_type
def order_parameter(interaction: Interaction, x: np.ndarray) -> int:
    """The size of the largest class."""
    result = 0
    whole = len(x) // WIDTH * WIDTH
    for code in range(1, len(interaction.statistic) + 1):
        size = 0
        for start in range(0, whole, WIDTH):
            size += count_set(load(x, start, WIDTH) == code)
        for node in range(whole, len(x)):
            size += x[node] == code
        result = max(result, size)
    return result


@order_parameter.register(OrdinalInteraction)
def _total_score(interaction: Interaction, x: np.ndarray) -> int:
    total = 0
    for node in range(len(x)):
        total += x[node] - 1
    return total


@inlined
def record_with_pairs(pairs: float, sites: CategoricalSites, target: Target, run: Run, chain: int, draw: int) -> None:
    """Write a draw from ``run.spins``, given the edges' part of its exponent."""
    x = run.spins[chain]
    run.totals[chain, draw, 0] = pairs + field_sum(row(target.fields, chain), x, np.uint64(len(sites.logits)))
    run.totals[chain, draw, 1] = order_parameter(sites.interaction, x)
    if run.states.shape[1]:
        copy_spins(x, run.states[chain, draw])


@part
def record(sites: CategoricalSites, target: Target, run: Run, chain: int, draw: int) -> None:
    """Write a draw from ``run.spins``, if the run has draws."""
    if run.totals.shape[1]:
        pairs = pair_sum(sites, target.J, run.spins[chain], (0, len(sites.graph.ends)))
        record_with_pairs(pairs, sites, target, run, chain, draw)
