"""Gibbs sweeps of 32 chains at once, one chain a vector lane: any graph, any parameters."""

from typing import NamedTuple

import numpy as np

from ..arrays import Run, Target
from ..compile import by_type, inlined, kernel, part
from ..interactions import Interaction, OrdinalInteraction, PottsInteraction, edge_term, largest_coupling
from ..random import ONE, STEP, mix
from ..reference import n_rounds, sweep_key
from ..sigmoid import WIDTH
from ..simd import Vector, convert, gather, load, lowest_bit, mask_bits, multiply_add, select, splat, store
from ..transposition import from_lanes, to_lanes
from .reference import CategoricalSites, add_neighbour, draw_site, record_with_pairs, start_logits
from .softmax import LOG2_E, choice_margin, choose_quickly, larger
from .tables import Tables, state_sums, sum_rows


class NonzeroCouplings(NamedTuple):
    """Each node's neighbours as in `Adjacency`, without those whose coupling is zero."""

    order: np.ndarray
    start: np.ndarray
    neighbour: np.ndarray
    edge: np.ndarray
    scaled: np.ndarray  # beta × J in float32
    margin: np.ndarray  # of each node


class CategoricalLaneWork(NamedTuple):
    chain: np.ndarray  # whose fields and clamps each lane uses
    share: np.ndarray  # of beta, that each lane feels: above 0, and at most 1
    key: np.ndarray
    clamp: np.ndarray  # (nodes, 32)
    bias: np.ndarray  # beta × field in float32: (nodes × K, 1), or a column a lane
    values: np.ndarray  # (nodes, 32) in float32: the codes less 1
    logits: np.ndarray
    words: np.ndarray  # scratch, uint64
    sums: np.ndarray


@kernel
def fill_weights(sites: CategoricalSites, target: Target, weights: NonzeroCouplings) -> None:
    graph = sites.graph
    n_states = len(sites.logits)
    kept = np.uint64(0)
    for node in range(len(weights.margin)):
        size = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            edge = graph.edge[entry]
            strength = largest_coupling(sites.interaction, target.J, edge)
            weights.neighbour[kept] = graph.neighbour[entry]
            weights.edge[kept] = edge
            weights.scaled[kept] = target.beta * target.J[edge]
            kept += np.uint64(strength != 0.0)
            size += abs(target.beta) * strength
        weights.start[node + 1] = kept
        depth = _depth_of_sum(sites.interaction, np.int64(weights.start[node + 1]) - weights.start[node])
        weights.margin[node] = choice_margin(depth, size * sites.interaction.statistic[-1, -1], n_states)


@kernel
def run_lanes(
    sites: CategoricalSites,
    weights: NonzeroCouplings,
    target: Target,
    run: Run,
    x: np.ndarray,
    lanes: CategoricalLaneWork,
) -> None:
    """`x` is scratch for the codes, (nodes, 32). Spare lanes repeat the last chain."""
    for first in range(0, len(run.spins), WIDTH):
        used = min(WIDTH, len(run.spins) - first)
        for lane in range(WIDTH):
            lanes.chain[lane] = first + min(lane, used - 1)
            lanes.share[lane] = 1.0
        to_lanes(run.spins, lanes.chain, x, lanes.words)
        fill_lanes(target, lanes, first == 0)
        fill_values(x, lanes)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                for lane in range(WIDTH):
                    lanes.key[lane] = sweep_key(run, lanes.chain[lane], draw, sweep)
                sweep_lanes(sites, weights, target, x, lanes)
            from_lanes(x, run.spins[first : first + used], lanes.words)
            if run.totals.shape[1]:
                sum_pairs(sites, target.J, lanes)
                for lane in range(used):
                    record_with_pairs(lanes.sums[lane], sites, target, run, first + lane, draw)


@part
def fill_lanes(target: Target, lanes: CategoricalLaneWork, shared_rows_too: bool) -> None:
    """Take in the clamps and fields of the lanes' chains."""
    if shared_rows_too or len(target.clamp) > 1:
        to_lanes(target.clamp, lanes.chain, lanes.clamp, lanes.words)
    if lanes.bias.shape[1] > 1:
        for lane in range(WIDTH):
            lanes.words[lane] = lanes.chain[lane] * len(lanes.bias)
        for index in range(len(lanes.bias)):
            fields = gather(target.fields[0, index:], lanes.words, 0, WIDTH)
            store(lanes.bias, index * WIDTH, convert(fields * target.beta, np.float32))
    elif shared_rows_too or len(target.fields) > 1:
        fields = target.fields[min(lanes.chain[0], len(target.fields) - 1)]
        for index in range(len(fields)):
            lanes.bias[index, 0] = target.beta * fields[index]


@part
def fill_values(x: np.ndarray, lanes: CategoricalLaneWork) -> None:
    for node in range(len(x)):
        store(lanes.values, node * WIDTH, convert(load(x, node * WIDTH, WIDTH) - 1, np.float32))


@part
def sweep_lanes(
    sites: CategoricalSites, weights: NonzeroCouplings, target: Target, x: np.ndarray, lanes: CategoricalLaneWork
) -> None:
    scale = convert(load(lanes.share, 0, WIDTH) * LOG2_E, np.float32)
    words = counters = load(lanes.key, 0, WIDTH)
    for position in range(len(weights.order)):
        if position % 4 == 0:
            words = mix(counters)
            counters += STEP
        node = np.uint32(weights.order[position])
        codes = load(lanes.clamp, node * WIDTH, WIDTH)
        unsure = mask_bits(codes == 0)
        if unsure:
            top = _logits(sites.interaction, sites.counts[node], weights, lanes, node)
            bits = convert(words >> 16 * (position % 4), np.uint16)
            drawn, close = choose_quickly(lanes.logits, sites.counts[node], top, scale, bits, weights.margin[node])
            codes = select(codes == 0, drawn, codes)
            unsure &= close
        store(x, node * WIDTH, codes)
        store(lanes.values, node * WIDTH, convert(codes - 1, np.float32))
        while unsure:
            _settle(sites, weights, target, x, lanes, lowest_bit(unsure), position)
            unsure &= unsure - ONE


@by_type
def _logits(interaction: Interaction, count: int, weights: Tables, lanes: CategoricalLaneWork, node: int) -> Vector:
    """Put a node's `count` logits in ``lanes.logits``, and give their maximum."""
    sum_rows(weights, len(interaction.statistic), lanes.values.T, 1, node)
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(count):
        logit = state_sums(weights, state) + _bias(lanes, node * len(interaction.statistic) + state)
        store(lanes.logits, state * WIDTH, logit)
        top = larger(top, logit)
    return top


@by_type
def _depth_of_sum(interaction: Interaction, degree: int) -> int:
    """The most additions that a neighbour's term goes through in `_logits`."""
    return degree


@_depth_of_sum.register(OrdinalInteraction)
def _ordinal_depth(interaction: Interaction, degree: int) -> int:
    return degree // 2 + 2


@_logits.register(OrdinalInteraction)
def _ordinal_logits(
    interaction: Interaction, count: int, weights: NonzeroCouplings, lanes: CategoricalLaneWork, node: int
) -> Vector:
    # Two sums, so that one addition need not wait for the last.
    even = odd = splat(np.float32(0), WIDTH)
    entry = np.uint64(weights.start[node])
    stop = np.uint64(weights.start[node + 1])
    while entry + ONE < stop:
        even = multiply_add(_values(lanes, weights.neighbour[entry]), weights.scaled[entry], even)
        odd = multiply_add(_values(lanes, weights.neighbour[entry + ONE]), weights.scaled[entry + ONE], odd)
        entry += ONE + ONE
    if entry < stop:
        even = multiply_add(_values(lanes, weights.neighbour[entry]), weights.scaled[entry], even)
    slope = even + odd
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(count):
        logit = multiply_add(slope, state, _bias(lanes, node * len(interaction.statistic) + state))
        store(lanes.logits, state * WIDTH, logit)
        top = larger(top, logit)
    return top


@_logits.register(PottsInteraction)
def _potts_logits(
    interaction: Interaction, count: int, weights: NonzeroCouplings, lanes: CategoricalLaneWork, node: int
) -> Vector:
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(count):
        logit = splat(np.float32(0), WIDTH)
        for entry in range(weights.start[node], weights.start[node + 1]):
            logit += select(_values(lanes, weights.neighbour[entry]) == state, weights.scaled[entry], 0.0)
        logit += _bias(lanes, node * len(interaction.statistic) + state)
        store(lanes.logits, state * WIDTH, logit)
        top = larger(top, logit)
    return top


@inlined
def _values(lanes: CategoricalLaneWork, node: int) -> Vector:
    return load(lanes.values, node * WIDTH, WIDTH)


@inlined
def _bias(lanes: CategoricalLaneWork, index: int) -> Vector:
    if lanes.bias.shape[1] == 1:
        return splat(lanes.bias[np.uint64(index), 0], WIDTH)
    return load(lanes.bias, index * WIDTH, WIDTH)


@inlined
def _settle(
    sites: CategoricalSites,
    weights: NonzeroCouplings,
    target: Target,
    x: np.ndarray,
    lanes: CategoricalLaneWork,
    lane: int,
    position: int,
) -> None:
    node = weights.order[position]
    start_logits(sites, target, lanes.chain[lane], node)
    for entry in range(weights.start[node], weights.start[node + 1]):
        add_neighbour(sites, target.J, node, weights.edge[entry], x[weights.neighbour[entry], lane])
    x[node, lane] = draw_site(sites, target.beta * lanes.share[lane], 0, node, lanes.key[lane], position)
    lanes.values[node, lane] = x[node, lane] - 1


@part
def sum_pairs(sites: CategoricalSites, J: np.ndarray, lanes: CategoricalLaneWork) -> None:
    """Put the edges' part of each lane's exponent in ``lanes.sums``, in float64."""
    ends = sites.graph.ends
    sums = splat(0.0, WIDTH)
    for edge in range(len(ends)):
        if sites.interaction.width > 1 or J[edge]:
            sums += _edge_terms(sites.interaction, J, edge, ends[edge, 0], ends[edge, 1], lanes)
    store(lanes.sums, 0, sums)


@by_type
def _edge_terms(
    interaction: Interaction, J: np.ndarray, edge: int, first: int, second: int, lanes: CategoricalLaneWork
) -> Vector:
    """Each lane's `edge_term`, for the edge between these nodes."""
    for lane in range(WIDTH):
        lanes.sums[lane] = edge_term(interaction, J, edge, lanes.values[first, lane], lanes.values[second, lane])
    return load(lanes.sums, 0, WIDTH)


@_edge_terms.register(PottsInteraction)
def _potts_terms(
    interaction: Interaction, J: np.ndarray, edge: int, first: int, second: int, lanes: CategoricalLaneWork
) -> Vector:
    return convert(select(_values(lanes, first) == _values(lanes, second), np.float32(1), 0.0), np.float64) * J[edge]


@_edge_terms.register(OrdinalInteraction)
def _ordinal_terms(
    interaction: Interaction, J: np.ndarray, edge: int, first: int, second: int, lanes: CategoricalLaneWork
) -> Vector:
    return convert(_values(lanes, first) * _values(lanes, second), np.float64) * J[edge]
