"""Gibbs sweeps of 32 chains at once, one chain a vector lane: any graph, any parameters."""

from typing import NamedTuple

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .random import ONE, STEP, mix
from .reference import copy_spins, draw_site, n_rounds, record_with_pairs, row, sweep_key
from .sigmoid import WIDTH, draw_quickly, safe_margin
from .simd import Vector, convert, load, lowest_bit, multiply_add, select, splat, store
from .transposition import from_lanes, to_lanes


class LaneWeights(NamedTuple):
    """A lane at inverse temperature β feels the field ``anchor + β × (local field - anchor)``."""

    order: np.ndarray
    # As in `Adjacency`, without the neighbours whose coupling is zero.
    start: np.ndarray
    neighbour: np.ndarray
    entries: np.ndarray  # J, float32
    margin: np.ndarray  # of each node
    anchor: np.ndarray


class LaneWorkspace(NamedTuple):
    """`fixed` and `tempered` are the two parts of each node's bias: one column, or one a lane."""

    chain: np.ndarray  # whose fields and clamps each lane uses
    beta: np.ndarray
    key: np.ndarray
    fixed: np.ndarray
    tempered: np.ndarray
    words: np.ndarray  # scratch, uint64
    sums: np.ndarray


@kernel
def fill_weights(graph: Adjacency, target: Target, weights: LaneWeights) -> None:
    kept = np.uint64(0)
    for node in range(len(weights.margin)):
        size = abs(weights.anchor[node])
        for entry in range(graph.start[node], graph.start[node + 1]):
            coupling = target.J[graph.edge[entry]]
            weights.neighbour[kept] = graph.neighbour[entry]
            weights.entries[kept] = coupling
            kept += np.uint64(coupling != 0.0)
            size += abs(coupling)
        weights.start[node + 1] = kept
        degree = weights.start[node + 1] - weights.start[node]
        weights.margin[node] = safe_margin(degree, 2.0 * max(abs(target.beta), 1.0) * size)


@kernel
def run_lanes(
    graph: Adjacency, weights: LaneWeights, target: Target, run: Run, x: np.ndarray, lanes: LaneWorkspace
) -> None:
    """`x` is scratch space for the spins, (nodes, 32). Spare lanes repeat the last chain."""
    for first in range(0, len(run.spins), WIDTH):
        used = min(WIDTH, len(run.spins) - first)
        for lane in range(WIDTH):
            lanes.chain[lane] = first + min(lane, used - 1)
            lanes.beta[lane] = target.beta
        to_lanes(run.spins, lanes.chain, x, lanes.words)
        if first == 0 or lanes.fixed.shape[1] > 1:
            fill_biases(weights, target, lanes)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                for lane in range(WIDTH):
                    lanes.key[lane] = sweep_key(run, lanes.chain[lane], draw, sweep)
                sweep_lanes(graph, weights, target, x, lanes)
            if len(target.fields) > 1 or run.states.shape[1] or draw == n_rounds(run) - 1:
                from_lanes(x, run.spins[first : first + used], lanes.words)
            if run.totals.shape[1]:
                _record(graph, target, run, x, lanes, first, used, draw)


@part
def _record(
    graph: Adjacency, target: Target, run: Run, x: np.ndarray, lanes: LaneWorkspace, first: int, used: int, draw: int
) -> None:
    sums = pair_sums(graph, target, x)
    if len(target.fields) > 1:
        store(lanes.sums, 0, sums)
        for lane in range(used):
            record_with_pairs(lanes.sums[lane], target, run, first + lane, draw)
        return
    spin_sums = splat(np.int32(0), WIDTH)
    for node in range(len(x)):
        sums = add_signed(sums, load(x, node * WIDTH, WIDTH) > 0, target.fields[0, node])
        spin_sums += _spins(x, node, np.int32)
    for column, values in enumerate((sums, convert(spin_sums, np.float64))):
        store(lanes.sums, 0, values)
        for lane in range(used):
            run.totals[first + lane, draw, column] = lanes.sums[lane]
    for lane in range(used if run.states.shape[1] else 0):
        copy_spins(run.spins[first + lane], run.states[first + lane, draw])


@part
def fill_biases(weights: LaneWeights, target: Target, lanes: LaneWorkspace) -> None:
    for lane in range(lanes.fixed.shape[1]):
        fields = row(target.fields, lanes.chain[lane])
        clamp = row(target.clamp, lanes.chain[lane])
        for node in range(len(fields)):
            lanes.fixed[node, lane] = clamp[node] * np.inf if clamp[node] else 2.0 * weights.anchor[node]
            lanes.tempered[node, lane] = fields[node] - weights.anchor[node]


@part
def sweep_lanes(graph: Adjacency, weights: LaneWeights, target: Target, x: np.ndarray, lanes: LaneWorkspace) -> None:
    scale = convert(load(lanes.beta, 0, WIDTH) * 2.0, np.float32)
    words = counters = load(lanes.key, 0, WIDTH)
    for position in range(len(weights.order)):
        if position % 4 == 0:
            words = mix(counters)
            counters += STEP
        node = np.uint32(weights.order[position])
        field = _by_lane(lanes.tempered, node)
        for entry in range(weights.start[node], weights.start[node + 1]):
            field = multiply_add(_spins(x, weights.neighbour[entry], np.float32), weights.entries[entry], field)
        log_odds = multiply_add(field, scale, _by_lane(lanes.fixed, node))
        spins, unsure = draw_quickly(log_odds, convert(words, np.uint16), weights.margin[node])
        store(x, node * WIDTH, spins)
        words >>= 16
        while unsure:
            _settle(graph, weights, target, x, lanes, lowest_bit(unsure), position)
            unsure &= unsure - ONE


@inlined
def pair_sums(graph: Adjacency, target: Target, x: np.ndarray) -> Vector:
    """Σ J x x of each lane, in float64."""
    sums = splat(0.0, WIDTH)
    for edge in range(len(target.J)):
        differ = load(x, graph.ends[edge, 0] * WIDTH, WIDTH) ^ load(x, graph.ends[edge, 1] * WIDTH, WIDTH)
        sums = add_signed(sums, differ > -1, target.J[edge])
    return sums


@inlined
def add_signed(sums: Vector, is_positive: Vector, size: float) -> Vector:
    return sums + select(is_positive, size, -size)


@inlined
def _spins(x: np.ndarray, node: int, dtype: type) -> Vector:
    return convert(load(x, node * WIDTH, WIDTH), dtype)


@inlined
def _by_lane(values: np.ndarray, node: int) -> Vector:
    return splat(values[node, 0], WIDTH) if values.shape[1] == 1 else load(values, node * WIDTH, WIDTH)


@inlined
def _settle(
    graph: Adjacency,
    weights: LaneWeights,
    target: Target,
    x: np.ndarray,
    lanes: LaneWorkspace,
    lane: int,
    position: int,
) -> None:
    node = weights.order[position]
    chain = lanes.chain[lane]
    field = row(target.fields, chain)[node] - weights.anchor[node]
    for entry in range(graph.start[node], graph.start[node + 1]):
        field += target.J[graph.edge[entry]] * x[graph.neighbour[entry], lane]
    field = weights.anchor[node] + lanes.beta[lane] * field
    x[node, lane] = draw_site(field, row(target.clamp, chain)[node], lanes.key[lane], position)
