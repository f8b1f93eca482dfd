"""Gibbs sweeps for dense couplings, with every local field cached and touched only when a site flips.

The cache holds sums of couplings rounded to 14-bit integers, so it never drifts, and its error has a known bound.
A draw that the bound leaves open is made again in float64. A sweep takes 32 sites at a time: it jumps from one flip
among them to the next, and then adds all their rows to the cache together.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .random import ONE, STEP, mix
from .reference import copy_spins, draw_site, n_rounds, record_with_pairs, row, site_sums, sweep_key
from .sigmoid import ALL_LANES, WIDTH
from .simd import (
    convert,
    gather,
    lane_numbers,
    load,
    lowest_bit,
    mask_bits,
    multiply_add,
    select,
    splat,
    store,
    total,
    view,
)

# The int32 cache must hold a sum of this many rounded couplings.
MAX_NODES = 2**16
# Four of them add up within 16 bits.
_LARGEST_ROUNDED = 2**13 - 1
_NEAR_OVERFLOW = 1e30
DRAWS_AT_ONCE = 16
_TABLE_BITS = 11
_LOGITS = logit(np.arange(2**_TABLE_BITS + 1) / 2**_TABLE_BITS).astype(np.float32)


class DenseWeights(NamedTuple):
    """Nodes are padded to whole vectors."""

    matrix: np.ndarray
    rounded: np.ndarray  # twice the matrix in units of `unit[0]`, int16
    rounded_sums: np.ndarray  # of its rows, int32
    residual: np.ndarray  # what that leaves below the diagonal, in the same units: (columns / 32, rows, 32), float32
    residual_sums: np.ndarray  # of whole rows
    unit: np.ndarray
    error: np.ndarray  # the most that rounding can move each node's log-odds, float32


class DenseWorkspace(NamedTuple):
    """Twice a node's sum over its neighbours is ``unit × (2 × high - its row's sum)``."""

    x: np.ndarray
    bias: np.ndarray
    high: np.ndarray  # the cache: each node's sum of rounded couplings to high sites
    listed: np.ndarray  # nodes, with three places to spare
    signs: np.ndarray  # int16, one for each of them
    cells: np.ndarray  # of the table of logits, for one vector of sites
    waiting: np.ndarray  # the high sites of each draw whose exponent still lacks its residuals
    passed: np.ndarray  # how many of them lie before the panel in hand


@kernel
def fill_weights(graph: Adjacency, target: Target, weights: DenseWeights) -> None:
    largest = 1e-300
    for coupling in target.J:
        largest = max(largest, abs(coupling))
    weights.unit[0] = unit = 2.0 * largest / _LARGEST_ROUNDED
    for node in range(len(weights.matrix)):
        size = error = residuals = wholes = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            coupling = target.J[graph.edge[entry]]
            other = graph.neighbour[entry]
            scaled = 2.0 * coupling / unit
            whole = np.rint(scaled)
            weights.matrix[node, other] = coupling
            weights.rounded[node, other] = whole
            if other < node:
                weights.residual[other // WIDTH, node, other % WIDTH] = scaled - whole
            size += abs(whole)
            error += abs(scaled - whole)
            residuals += scaled - whole
            wholes += whole
        weights.residual_sums[node] = residuals
        weights.rounded_sums[node] = wholes
        # The log-odds go through at most 40 float32 roundings, and matter only while within 2 × size + 8 of zero.
        weights.error[node] = abs(target.beta) * unit * (error + 2.0**-17 * size) + 2.0**-15
        if abs(target.beta) * unit * size > _NEAR_OVERFLOW:
            weights.error[node] = np.inf


@kernel
def run_dense(weights: DenseWeights, target: Target, run: Run, work: DenseWorkspace) -> None:
    x = work.x[: run.spins.shape[1]]
    for chain in range(len(run.spins)):
        copy_spins(run.spins[chain], x)
        fields = row(target.fields, chain)
        clamp = row(target.clamp, chain)
        for node in range(len(x)):
            work.bias[node] = clamp[node] * np.inf if clamp[node] else 2.0 * target.beta * fields[node]
            work.high[node] = 0
            work.signs[node] = 1
        _add_rows(weights, work, _list_high(x, work.listed))
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for first in range(0, len(x), WIDTH):
                    _add_rows(weights, work, _draw_block(weights, target, work, chain, key, first))
            copy_spins(x, run.spins[chain])
            if run.totals.shape[1]:
                record_with_pairs(_rounded_pair_sum(weights, work), target, run, chain, draw)
                place = draw % DRAWS_AT_ONCE
                _list_high(x, work.waiting[place])
                if place == DRAWS_AT_ONCE - 1 or draw == n_rounds(run) - 1:
                    _add_residuals(weights, work, run.totals[chain, draw - place : draw + 1])


@inlined
def _draw_block(
    weights: DenseWeights, target: Target, work: DenseWorkspace, chain: int, key: np.uint64, first: int
) -> int:
    """Draw 32 sites in order. List those that flip, with their new spins, and count them."""
    scale = target.beta * weights.unit[0]
    sums = (load(work.high, first, WIDTH) << 1) - load(weights.rounded_sums, first, WIDTH)
    log_odds = multiply_add(convert(sums, np.float32), scale, load(work.bias, first, WIDTH))
    store(work.cells, 0, view(mix((lane_numbers(8) + first // 4) * STEP + key), np.uint16) >> 16 - _TABLE_BITS)
    error = load(weights.error, first, WIDTH)
    low_below = gather(_LOGITS, work.cells, 0, WIDTH) - error
    high_above = gather(_LOGITS[1:], work.cells, 0, WIDTH) + error
    was_high = mask_bits(load(work.x, first, WIDTH) > 0)
    waiting = ALL_LANES >> np.uint64(max(0, first + WIDTH - len(weights.matrix)))
    count = np.uint64(0)
    while True:
        is_high = mask_bits(log_odds > high_above)
        is_low = mask_bits(log_odds < low_below)
        may_flip = waiting & ~(is_high & was_high | is_low & ~was_high)
        if not may_flip:
            return np.int64(count)
        lane = lowest_bit(may_flip)
        waiting &= ~(may_flip ^ (may_flip - ONE))
        node = np.uint64(first + lane)
        spin = -work.x[node]
        if (is_high | is_low) >> np.uint64(lane) & ONE or _draw_exactly(
            weights, target, work, chain, key, node
        ) == spin:
            work.x[node] = work.signs[count] = spin
            work.listed[count] = node
            count += ONE
            couplings = convert(load(weights.rounded, np.int64(node) * len(work.x) + first, WIDTH), np.float32)
            log_odds = multiply_add(couplings, 2.0 * scale * spin, log_odds)


@inlined
def _draw_exactly(
    weights: DenseWeights, target: Target, work: DenseWorkspace, chain: int, key: np.uint64, node: int
) -> int:
    field = row(target.fields, chain)[node] + site_sums(weights.matrix[node], work.x[: len(weights.matrix)])[0]
    return draw_site(target.beta * field, row(target.clamp, chain)[node], key, np.int64(node))


@inlined
def _add_rows(weights: DenseWeights, work: DenseWorkspace, count: int) -> None:
    """Add the listed nodes' rows to the cache, each times its sign."""
    width = len(work.x)
    for spare in range(count, count + 3):
        work.listed[spare] = 0
        work.signs[spare] = 0
    for at in range(0, count, 4):
        nodes = work.listed[at:]
        starts = (nodes[0] * width, nodes[1] * width, nodes[2] * width, nodes[3] * width)
        signs = (work.signs[at], work.signs[at + 1], work.signs[at + 2], work.signs[at + 3])
        for column in range(0, width, WIDTH):
            sums = load(weights.rounded, starts[0] + column, WIDTH) * signs[0]
            for place in range(1, 4):
                sums += load(weights.rounded, starts[place] + column, WIDTH) * signs[place]
            store(work.high, column, load(work.high, column, WIDTH) + convert(sums, np.int32))


@inlined
def _list_high(x: np.ndarray, listed: np.ndarray) -> int:
    """List the high sites, then a number past every node."""
    count = np.uint64(0)
    for node in range(len(x)):
        listed[count] = node
        count += np.uint64(x[node] > 0)
    listed[count] = MAX_NODES
    return np.int64(count)


@part
def _rounded_pair_sum(weights: DenseWeights, work: DenseWorkspace) -> float:
    """Σ J x x, but for the residuals of the pairs of high sites: with x = 2 × level − 1, the rest is linear in them."""
    pairs = splat(0.0, WIDTH)
    for first in range(0, len(work.x), WIDTH):
        sums = convert((load(work.high, first, WIDTH) << 1) - load(weights.rounded_sums, first, WIDTH), np.float64)
        residuals = load(weights.residual_sums, first, WIDTH)
        pairs += select(load(work.x, first, WIDTH) > 0, sums - residuals * 3.0, residuals - sums)
    return total(pairs) * weights.unit[0] / 4


@part
def _add_residuals(weights: DenseWeights, work: DenseWorkspace, totals: np.ndarray) -> None:
    """Finish the exponents of the waiting draws. They share each panel of the residuals while it is in the cache."""
    n_nodes = len(weights.matrix)
    for first in range(0, n_nodes, WIDTH):
        for draw in range(len(totals)):
            high_sites = work.waiting[draw]
            lanes = np.uint64(0)
            at = np.uint64(work.passed[draw] if first else 0)
            residuals = splat(np.float32(0), WIDTH)
            while high_sites[at] < min(first + WIDTH, n_nodes):
                residuals += load(weights.residual, first * n_nodes + high_sites[at] * WIDTH, WIDTH)
                lanes |= ONE << np.uint64(high_sites[at] - first)
                at += ONE
            work.passed[draw] = at
            while high_sites[at] < n_nodes:
                residuals += load(weights.residual, first * n_nodes + high_sites[at] * WIDTH, WIDTH)
                at += ONE
            is_high = (splat(lanes, WIDTH) >> lane_numbers(WIDTH) & 1) > 0
            totals[draw, 0] += 2.0 * weights.unit[0] * total(select(is_high, convert(residuals, np.float64), 0.0))
