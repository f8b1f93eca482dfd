"""Gibbs sweeps by colour, 32 sites of one chain at a time: Potts and ordinal lattices and sparse graphs.

With one Potts coupling on every edge, neighbours are counted in bytes and their factor is looked up. A sweep then
takes no exponential, and a new coupling costs nothing to set.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Run, Target
from ..blocks import load_neighbours
from ..compile import by_type, inlined, kernel, part
from ..interactions import Interaction, OrdinalInteraction, PottsInteraction
from ..layout import Layout
from ..random import ONE, STEP, mix
from ..reference import copy_spins, n_rounds, row, sweep_key
from ..reorder import from_layout, to_layout
from ..sigmoid import ALL_LANES, WIDTH, bounded_power
from ..simd import (
    Vector,
    absolute,
    convert,
    count_set,
    gather,
    lane_numbers,
    load,
    look_up,
    lowest_bit,
    mask_bits,
    multiply_add,
    select,
    splat,
    store,
    view,
)
from ..team import Member, barrier, share
from .reference import CategoricalSites, add_neighbour, draw_site, field_sum, order_parameter, pair_sum, start_logits
from .softmax import LOG2_E, choice_margin, choose_quickly, larger, search

# Counting serves two octal digits of neighbours, and gains up to exp of this. Beside them, lower biases than the next
# do not count, and float32 holds all the products.
_MOST_COUNTED = 63
_MOST_GAIN = 56.0
_LEAST_BIAS = -80.0
_HUGE_BIAS = 2.0**24


class BlockSites(NamedTuple):
    """What the layout and the numbers of states fix."""

    served: np.ndarray  # for each lane of each term: -1 if it holds a neighbour, else 0
    counts: np.ndarray  # of the states at each position, int8
    first_field: np.ndarray  # of the node at each position


class CategoricalBlockWeights(NamedTuple):
    """Either the first two are empty, or the last."""

    terms: np.ndarray  # beta × J in each slot, float32
    margin: np.ndarray  # of each block
    gains: np.ndarray  # see `counting_weights`


class CategoricalBlockWork(NamedTuple):
    """One chain in the layout's order. Each member of a team has its own `near` and `logits`."""

    x: np.ndarray
    clamp: np.ndarray
    bias: np.ndarray  # beta × field: (blocks, K, 32), float32; or its exponential, where neighbours are counted
    near: np.ndarray  # the codes of one block's neighbours, a vector a term
    logits: np.ndarray
    is_filled: np.ndarray  # whether `bias` and `clamp` hold a row of this target
    partial: np.ndarray  # the exponent, in pieces that do not depend on the size of the team
    member: Member


@lru_cache(maxsize=16)
def counting_weights(coupling: float, most_neighbours: int) -> CategoricalBlockWeights | None:
    """For one value of beta × J on every edge, unless it is too strong.

    The gain from m neighbours in a state is ``gains[m % 8]``, times ``gains[8 + m // 8]`` if there can be so many.
    """
    if most_neighbours > _MOST_COUNTED or abs(coupling) * most_neighbours > _MOST_GAIN:
        return None
    exponents = coupling * np.minimum([np.arange(8), 8 * np.arange(8)], most_neighbours)
    exponents[0] -= min(0.0, coupling * most_neighbours)
    gains = np.exp(exponents[: 1 + (most_neighbours > 7)]).astype(np.float32).ravel()
    return CategoricalBlockWeights(gains[:0], gains[:0], gains)


@kernel
def fill_weights(sites: CategoricalSites, layout: Layout, target: Target, weights: CategoricalBlockWeights) -> None:
    graph = sites.graph
    n_states = len(sites.logits)
    largest_statistic = sites.interaction.statistic[-1, -1]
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
        to_layout(layout, run.spins[chain], work.x, work.member)
        fill_biases(sites, layout, places, weights, target, work, chain)
        barrier(work.member)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                sweep_blocks(sites, layout, places, weights, target, work, chain, sweep_key(run, chain, draw, sweep))
            from_layout(layout, work.x, run.spins[chain], work.member)
            barrier(work.member)
            record_blocks(sites, layout, places, weights, target, run, work, chain, draw)


@part
def record_blocks(
    sites: CategoricalSites,
    layout: Layout,
    places: BlockSites,
    weights: CategoricalBlockWeights,
    target: Target,
    run: Run,
    work: CategoricalBlockWork,
    chain: int,
    draw: int,
) -> None:
    """Write a draw, if the run has draws. The chain's state must be in both ``run.spins`` and ``work.x``."""
    if not run.totals.shape[1]:
        return
    spins = run.spins[chain]
    n_states = len(sites.logits)
    pieces = len(work.partial)
    for piece in range(work.member.rank, pieces, work.member.size):
        if len(weights.gains):
            span = share(1, layout.colour_start[-1], piece, pieces)
            pairs = target.J[0] * (_count_matches(layout, places, work.x, span) / 2)
        else:
            pairs = pair_sum(sites, target.J, spins, share(0, len(target.J), piece, pieces))
        first, last = share(0, len(spins), piece, pieces)
        fields = row(target.fields, chain)[first * n_states :]
        work.partial[piece] = pairs + field_sum(fields, spins[first:last], np.uint64(n_states))
        if run.states.shape[1]:
            copy_spins(spins[first:last], run.states[chain, draw, first:last])
    barrier(work.member)
    if work.member.rank == 0:
        run.totals[chain, draw, 0] = 0.0
        for exponent in work.partial:
            run.totals[chain, draw, 0] += exponent
        run.totals[chain, draw, 1] = order_parameter(sites.interaction, spins)
    barrier(work.member)


@part
def fill_biases(
    sites: CategoricalSites,
    layout: Layout,
    places: BlockSites,
    weights: CategoricalBlockWeights,
    target: Target,
    work: CategoricalBlockWork,
    chain: int,
) -> None:
    if work.is_filled[0] and len(target.fields) == len(target.clamp) == 1:
        return
    fields = row(target.fields, chain)
    n_states = len(sites.logits)
    to_layout(layout, row(target.clamp, chain), work.clamp, work.member)
    first, last = share(1, layout.colour_start[-1], work.member.rank, work.member.size)
    for block in range(first, last):
        counts = convert(load(places.counts, block * WIDTH, WIDTH), np.int32)
        top = splat(np.float32(-np.inf), WIDTH)
        for state in range(n_states):
            bias = convert(gather(fields[state:], places.first_field, block * WIDTH, WIDTH) * target.beta, np.float32)
            bias = select(counts > state, bias, -np.inf)
            store(work.bias, (block * n_states + state) * WIDTH, bias)
            top = larger(top, bias)
        if len(weights.gains):
            _exponentiate(fields, places, target.beta, work, block, n_states, top)
    # Every member must have read the flag before it is set.
    barrier(work.member)
    work.is_filled[0] = True


@inlined
def _exponentiate(
    fields: np.ndarray,
    places: BlockSites,
    beta: float,
    work: CategoricalBlockWork,
    block: int,
    n_states: int,
    top: Vector,
) -> None:
    """Turn a block's biases into factors of at most 1. Zeros leave a site to the exact draw."""
    is_coarse = mask_bits(absolute(top) < _MOST_GAIN) != ALL_LANES
    for state in range(n_states):
        exponent = _bias(work, block, n_states, state) - top
        if is_coarse:
            # Large fields lose too much in float32, so their differences are taken again.
            wide = gather(fields[state:], places.first_field, block * WIDTH, WIDTH) * beta - convert(top, np.float64)
            exponent = select(exponent > -np.inf, convert(wide, np.float32), exponent)
        factor = bounded_power(larger(exponent, splat(np.float32(_LEAST_BIAS), WIDTH)) * LOG2_E)
        store(work.bias, (block * n_states + state) * WIDTH, select(absolute(top) < _HUGE_BIAS, factor, 0.0))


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
    for colour in range(len(layout.colour_start) - 1):
        span = share(layout.colour_start[colour], layout.colour_start[colour + 1], work.member.rank, work.member.size)
        _draw_blocks(sites, layout, places, weights, target, work, chain, key, span)
        barrier(work.member)


@inlined
def _draw_blocks(
    sites: CategoricalSites,
    layout: Layout,
    places: BlockSites,
    weights: CategoricalBlockWeights,
    target: Target,
    work: CategoricalBlockWork,
    chain: int,
    key: np.uint64,
    span: tuple[int, int],
) -> None:
    n_states = len(sites.logits)
    counted_margin = choice_margin(0, _MOST_GAIN, n_states)
    counters = (lane_numbers(8) + span[0] * 8) * STEP + key
    for block in range(span[0], span[1]):
        first = layout.term_start[block]
        n_terms = layout.term_start[block + 1] - first
        for term in range(n_terms):
            store(work.near, term * WIDTH, _neighbours(layout, places, work.x, first + term))
        bits = view(mix(counters), np.uint16)
        if len(weights.gains):
            whole = _counted_sums(work, block, n_states, n_terms, weights.gains)
            codes, unsure = search(work.logits, n_states, whole, bits, counted_margin)
        else:
            top = _logits(sites.interaction, work, block, n_states, n_terms, weights.terms[first * WIDTH :])
            codes, unsure = choose_quickly(work.logits, n_states, top, LOG2_E, bits, weights.margin[block])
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
def _counted_sums(work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, gains: np.ndarray) -> Vector:
    """Put the cumulative weights in ``work.logits``, and give the last."""
    cumulative = splat(np.float32(0), WIDTH)
    for state in range(n_states):
        matches = splat(np.int8(0), WIDTH)
        for term in range(n_terms):
            matches = select(load(work.near, term * WIDTH, WIDTH) == state + 1, matches + 1, matches)
        digits = convert(matches, np.int32)
        gain = look_up(load(gains, 0, 8), digits & 7)
        if len(gains) > 8:
            gain *= look_up(load(gains, 8, 8), digits >> 3)
        cumulative = multiply_add(gain, _bias(work, block, n_states, state), cumulative)
        store(work.logits, state * WIDTH, cumulative)
    return cumulative


@by_type
def _logits(
    interaction: Interaction, work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, terms: np.ndarray
) -> Vector:
    """Put a block's logits in ``work.logits``, and give their maximum."""
    raise NotImplementedError


@_logits.register(PottsInteraction)
def _potts_logits(
    interaction: Interaction, work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, terms: np.ndarray
) -> Vector:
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


@_logits.register(OrdinalInteraction)
def _ordinal_logits(
    interaction: Interaction, work: CategoricalBlockWork, block: int, n_states: int, n_terms: int, terms: np.ndarray
) -> Vector:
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
            add_neighbour(sites, target.J, node, graph.edge[entry], x[layout.position[graph.neighbour[entry]]])
        x[position] = draw_site(sites, target.beta, row(target.clamp, chain)[node], node, key, position)


@part
def _count_matches(layout: Layout, places: BlockSites, x: np.ndarray, span: tuple[int, int]) -> int:
    """Over the sites of some blocks, the neighbours that share their state."""
    matches = 0
    for block in range(span[0], span[1]):
        own = load(x, block * WIDTH, WIDTH)
        for term in range(layout.term_start[block], layout.term_start[block + 1]):
            matches += count_set(_neighbours(layout, places, x, term) == own)
    return matches
