"""Gibbs sweeps for dense couplings, with every local field cached and touched only when a site flips.

The cache holds sums of couplings rounded to 16-bit integers, so it never drifts, and its error has a known bound.
A draw that the bound leaves open is made again in float64.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .random import word
from .reference import draw_site, n_rounds, record_with_pairs, row, site_sums, sweep_key
from .sigmoid import WIDTH
from .simd import convert, load, multiply_add, splat, store, total

# The int32 cache must hold a sum of this many 16-bit couplings.
MAX_NODES = 2**16
_TABLE_BITS = 11
_LOGITS = logit(np.arange(2**_TABLE_BITS + 1) / 2**_TABLE_BITS)


class DenseWeights(NamedTuple):
    """Rows are padded to whole vectors."""

    matrix: np.ndarray
    rounded: np.ndarray  # twice the matrix in units of `unit[0]`, int16
    residual: np.ndarray  # what that leaves of the matrix, in the same units, float32
    residual_sums: np.ndarray
    unit: np.ndarray
    error: np.ndarray  # the most that rounding can move each node's log-odds


@kernel
def fill_weights(graph: Adjacency, target: Target, weights: DenseWeights) -> None:
    largest = 1e-300
    for coupling in target.J:
        largest = max(largest, abs(coupling))
    weights.unit[0] = unit = 2.0 * largest / 32767
    for node in range(len(weights.error)):
        error = residuals = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            coupling = target.J[graph.edge[entry]]
            other = graph.neighbour[entry]
            weights.matrix[node, other] = coupling
            scaled = 2.0 * coupling / unit
            weights.rounded[node, other] = np.rint(scaled)
            weights.residual[node, other] = residual = scaled - np.rint(scaled)
            error = error + abs(residual)
            residuals = residuals + residual
        weights.residual_sums[node] = residuals
        weights.error[node] = abs(target.beta) * (error + 1e-3) * unit + 1e-9


@kernel
def run_dense(weights: DenseWeights, target: Target, run: Run, cache: np.ndarray, levels: np.ndarray) -> None:
    """Twice a node's sum over neighbours is ``unit × (2 × cache - its row's sum)``; the cache sums the high ones."""
    high = cache[0]
    row_sums = cache[1]
    for node in range(len(weights.error)):
        _add_row(weights.rounded, node, 1, row_sums)
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        for node in range(len(high)):
            high[node] = 0
        for node in range(len(x)):
            if x[node] > 0:
                _add_row(weights.rounded, node, 1, high)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                _sweep(weights, target, chain, x, high, row_sums, sweep_key(run, chain, draw, sweep))
            if run.totals.shape[1]:
                record_with_pairs(_pair_sum(weights, x, cache, levels), target, run, chain, draw)


@part
def _pair_sum(weights: DenseWeights, x: np.ndarray, cache: np.ndarray, levels: np.ndarray) -> float:
    """Σ J x x: the cache's part, and the residuals' with x = 2 × level - 1, so that only high sites' rows are read."""
    pairs = 0.0
    both_high = splat(np.float32(0), WIDTH)
    for node in range(len(x)):
        levels[node] = x[node] > 0
        pairs += 0.5 * x[node] * (2 * cache[0, node] - cache[1, node])
        pairs += weights.residual_sums[node] * (0.5 - 2.0 * levels[node])
    for node in range(len(x) - 1, -1, -1):
        for column in range(0, node if x[node] > 0 else 0, WIDTH):
            residuals = load(weights.residual, node * len(levels) + column, WIDTH)
            both_high = multiply_add(residuals, load(levels, column, WIDTH), both_high)
        # Its pairs are done, and must not be met again from their other end.
        levels[node] = 0.0
    return (pairs + 4.0 * total(both_high)) * weights.unit[0] / 2


@part
def _sweep(
    weights: DenseWeights,
    target: Target,
    chain: int,
    x: np.ndarray,
    high: np.ndarray,
    row_sums: np.ndarray,
    key: np.uint64,
) -> None:
    fields = row(target.fields, chain)
    clamp = row(target.clamp, chain)
    scale = target.beta * weights.unit[0]
    bits = key
    for node in range(len(x)):
        bits = word(key, node >> 2) if node % 4 == 0 else bits >> np.uint64(16)
        cell = (bits & np.uint64(0xFFFF)) >> np.uint64(16 - _TABLE_BITS)
        log_odds = 2.0 * target.beta * fields[node] + scale * (2 * high[node] - row_sums[node])
        above = log_odds - weights.error[node] > _LOGITS[cell + np.uint64(1)]
        below = log_odds + weights.error[node] < _LOGITS[cell]
        spin = np.int64(above) - np.int64(below)
        if spin == 0 or clamp[node]:
            field = 0.0 if clamp[node] else fields[node] + site_sums(weights.matrix[node], x)[0]
            spin = draw_site(target.beta * field, clamp[node], key, node)
        if spin != x[node]:
            x[node] = spin
            _add_row(weights.rounded, node, spin, high)


@inlined
def _add_row(rounded: np.ndarray, node: int, sign: int, sums: np.ndarray) -> None:
    for column in range(0, len(sums), WIDTH):
        couplings = load(rounded, node * len(sums) + column, WIDTH) * sign
        store(sums, column, load(sums, column, WIDTH) + convert(couplings, np.int32))
