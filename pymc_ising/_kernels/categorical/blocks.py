"""Gibbs sweeps by colour, 32 sites of one chain at a time: any lattice or sparse graph, any parameters.

With one coupling on every edge, neighbours are counted in bytes, and a new coupling costs nothing to set.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Run, Target
from ..blocks import load_neighbours
from ..compile import inlined, kernel, part
from ..layout import Layout
from ..random import ONE, STEP, mix
from ..reference import n_rounds, row, sweep_key
from ..reorder import from_layout, to_layout
from ..sigmoid import WIDTH
from ..simd import (
    Vector,
    convert,
    count_set,
    gather,
    lane_numbers,
    load,
    lowest_bit,
    multiply_add,
    select,
    splat,
    store,
    view,
)
from ..team import Member
from .reference import CategoricalSites, add_neighbour, draw_site, pair_sum, record_with_pairs, start_logits
from .softmax import LOG2_E, choice_margin, choose_quickly, larger

# The most neighbours that a byte can count.
MAX_COUNTED = 127


class BlockSites(NamedTuple):
    """What the layout and the numbers of states fix."""

    served: np.ndarray  # for each lane of each term: -1 if it holds a neighbour, else 0
    counts: np.ndarray  # of the states at each position, int8
    first_field: np.ndarray  # of the node at each position


class CategoricalBlockWeights(NamedTuple):
    """`terms` is empty where the neighbours are counted."""

    terms: np.ndarray  # beta × J in each slot, float32
    margin: np.ndarray  # of each block


class CategoricalBlockWork(NamedTuple):
    """One chain in the layout's order."""

    x: np.ndarray
    clamp: np.ndarray
    bias: np.ndarray  # beta × field: (blocks, K, 32), float32
    near: np.ndarray  # the codes of one block's neighbours, a vector a term
    logits: np.ndarray
    is_filled: np.ndarray  # whether `bias` and `clamp` hold a row of this target
    alone: Member


@kernel
def fill_weights(sites: CategoricalSites, layout: Layout, target: Target, weights: CategoricalBlockWeights) -> None:
    graph = sites.graph
    n_states = len(sites.logits)
    largest_statistic = (n_states - 1) ** 2 if sites.is_ordinal else 1
    for block in range(len(weights.margin)):
        weights.margin[block] = 0.0
    for node in range(len(layout.position)):
        size = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            coupling = target.beta * target.J[graph.edge[entry]]
            weights.terms[layout.slot[entry]] = coupling
            size += abs(coupling)
        block = layout.position[node] // WIDTH
        margin = choice_margin(graph.start[node + 1] - graph.start[node], size * largest_statistic, n_states)
        weights.margin[block] = max(weights.margin[block], margin)


@kernel
def run_blocks(
    sites: CategoricalSites,
    layout: Layout,
    places: BlockSites,
    weights: CategoricalBlockWeights,
    target: Target,
    run: Run,
    work: CategoricalBlockWork,
) -> None:
    for chain in range(len(run.spins)):
        to_layout(layout, run.spins[chain], work.x, work.alone)
        fill_biases(sites, layout, places, target, work, chain)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                sweep_blocks(sites, layout, places, weights, target, work, chain, sweep_key(run, chain, draw, sweep))
            from_layout(layout, work.x, run.spins[chain], work.alone)
            record_blocks(sites, layout, places, weights, target, run, work.x, chain, draw)


@part
def record_blocks(
    sites: CategoricalSites,
    layout: Layout,
    places: BlockSites,
    weights: CategoricalBlockWeights,
    target: Target,
    run: Run,
    x: np.ndarray,
    chain: int,
    draw: int,
) -> None:
    """Write a draw, if the run has draws. `x` is the chain's state in the layout's order."""
    if run.totals.shape[1]:
        if len(weights.terms):
            pairs = pair_sum(sites, target.J, run.spins[chain])
        else:
            pairs = target.J[0] * _count_matches(layout, places, x)
        record_with_pairs(pairs, sites, target, run, chain, draw)


@part
def fill_biases(
    sites: CategoricalSites, layout: Layout, places: BlockSites, target: Target, work: CategoricalBlockWork, chain: int
) -> None:
    if work.is_filled[0] and len(target.fields) == len(target.clamp) == 1:
        return
    fields = row(target.fields, chain)
    n_states = len(sites.logits)
    to_layout(layout, row(target.clamp, chain), work.clamp, work.alone)
    for block in range(1, layout.colour_start[-1]):
        counts = convert(load(places.counts, block * WIDTH, WIDTH), np.int32)
        for state in range(n_states):
            bias = convert(gather(fields[state:], places.first_field, block * WIDTH, WIDTH) * target.beta, np.float32)
            store(work.bias, (block * n_states + state) * WIDTH, select(counts > state, bias, -np.inf))
    work.is_filled[0] = True


@part
def sweep_blocks(
    sites: CategoricalSites,
    layout: Layout,
    places: BlockSites,
    weights: CategoricalBlockWeights,
    target: Target,
    work: CategoricalBlockWork,
    chain: int,
    key: np.uint64,
) -> None:
    n_states = len(sites.logits)
    coupling = target.beta * target.J[0]
    # Counted neighbours take one multiplication, and no sum of floats.
    shared_margin = choice_margin(0, abs(coupling) * len(work.near), n_states)
    counters = (lane_numbers(8) + 8) * STEP + key
    for block in range(1, layout.colour_start[-1]):
        first = layout.term_start[block]
        n_terms = layout.term_start[block + 1] - first
        for term in range(n_terms):
            store(work.near, term * WIDTH, _neighbours(layout, places, work.x, first + term))
        if not len(weights.terms):
            top = _counted_logits(work, block, n_states, n_terms, coupling)
        elif sites.is_ordinal:
            top = _ordinal_logits(work, block, n_states, n_terms, weights.terms[first * WIDTH :])
        else:
            top = _potts_logits(work, block, n_states, n_terms, weights.terms[first * WIDTH :])
        margin = weights.margin[block] if len(weights.terms) else shared_margin
        codes, unsure = choose_quickly(work.logits, n_states, top, LOG2_E, view(mix(counters), np.uint16), margin)
        clamp = load(work.clamp, block * WIDTH, WIDTH)
        store(work.x, block * WIDTH, select(clamp == 0, codes, clamp))
        counters += np.uint64(8) * STEP
        while unsure:
            _settle(sites, layout, target, work.x, chain, key, block * WIDTH + lowest_bit(unsure))
            unsure &= unsure - ONE


@inlined
def _neighbours(layout: Layout, places: BlockSites, x: np.ndarray, term: int) -> Vector:
    """Their codes, and 0 in the lanes that the term does not serve."""
    return load_neighbours(layout, x, term) & load(places.served, term * WIDTH, WIDTH)


@inlined
def _counted_logits(work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, coupling: float) -> Vector:
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(n_states):
        matches = splat(np.int8(0), WIDTH)
        for term in range(n_terms):
            matches = select(load(work.near, term * WIDTH, WIDTH) == state + 1, matches + 1, matches)
        logit = multiply_add(convert(matches, np.float32), coupling, _bias(work, block, n_states, state))
        store(work.logits, state * WIDTH, logit)
        top = larger(top, logit)
    return top


@inlined
def _potts_logits(work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, terms: np.ndarray) -> Vector:
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(n_states):
        logit = splat(np.float32(0), WIDTH)
        for term in range(n_terms):
            codes = convert(load(work.near, term * WIDTH, WIDTH), np.int32)
            logit += select(codes == state + 1, load(terms, term * WIDTH, WIDTH), 0.0)
        logit += _bias(work, block, n_states, state)
        store(work.logits, state * WIDTH, logit)
        top = larger(top, logit)
    return top


@inlined
def _ordinal_logits(work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, terms: np.ndarray) -> Vector:
    slope = splat(np.float32(0), WIDTH)
    for term in range(n_terms):
        values = convert(load(work.near, term * WIDTH, WIDTH) - 1, np.float32)
        slope = multiply_add(values, load(terms, term * WIDTH, WIDTH), slope)
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(n_states):
        logit = multiply_add(slope, state, _bias(work, block, n_states, state))
        store(work.logits, state * WIDTH, logit)
        top = larger(top, logit)
    return top


@inlined
def _bias(work: CategoricalBlockWork, block: int, n_states: int, state: int) -> Vector:
    return load(work.bias, (block * n_states + state) * WIDTH, WIDTH)


@inlined
def _settle(
    sites: CategoricalSites, layout: Layout, target: Target, x: np.ndarray, chain: int, key: np.uint64, position: int
) -> None:
    graph = sites.graph
    node = layout.node[position]
    if node >= 0:
        start_logits(sites, target, chain, node)
        for entry in range(graph.start[node], graph.start[node + 1]):
            add_neighbour(sites, target.J[graph.edge[entry]], x[layout.position[graph.neighbour[entry]]])
        x[position] = draw_site(sites, target.beta, row(target.clamp, chain)[node], node, key, position)


@part
def _count_matches(layout: Layout, places: BlockSites, x: np.ndarray) -> int:
    """The edges whose ends are in one state."""
    matches = 0
    for block in range(1, layout.colour_start[-1]):
        own = load(x, block * WIDTH, WIDTH)
        for term in range(layout.term_start[block], layout.term_start[block + 1]):
            matches += count_set(_neighbours(layout, places, x, term) == own)
    return matches // 2
