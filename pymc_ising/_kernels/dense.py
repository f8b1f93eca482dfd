"""Gibbs sweeps for dense couplings, with every local field cached and touched only when a site flips.

The cache holds sums of couplings rounded to 14-bit integers, so it never drifts, and its error has a known bound.
A draw that the bound leaves open is made again in float64. A sweep takes a block of 64 sites at a time. It adds to
their fields the flips since its last visit, draws them all at once, and corrects those draws for the flips among them.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .random import ALL_BITS, ONE, STEP, mix
from .reference import copy_spins, draw_site, n_rounds, record_with_pairs, row, site_sums, sweep_key
from .simd import (
    Vector,
    absolute,
    bits_mask,
    convert,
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
WORD = 64
# A word's residuals, each at most a half, add up within 32 bits.
_RESIDUAL_UNIT = 2.0**-25
_NEAR_OVERFLOW = 1e30
DRAWS_AT_ONCE = 256
# What log(m) adds to the chord from m = 1 to 2, highest power first, and a bound on the error of a logit made with it.
_LOG_CURVE = tuple(
    Chebyshev.interpolate(lambda m: np.log(m) - np.log(2) * (m - 1), 5, (1, 2)).convert(kind=Polynomial).coef[::-1]
)
_LOGIT_ERROR = 2.0**-14
_FLOAT_ONE = 127 << 23


class DenseWeights(NamedTuple):
    """Nodes are padded to whole words."""

    matrix: np.ndarray
    rounded: np.ndarray  # twice the matrix in units of `unit[0]`: (columns / 64, rows, 32), int16
    rounded_sums: np.ndarray  # of its rows, int32
    residual: np.ndarray  # what that leaves below the diagonal: (columns / 64, rows, 64), int32
    residual_sums: np.ndarray  # of whole rows, in units of `unit[0]`
    residual_total: np.ndarray  # over all pairs
    unit: np.ndarray
    error: np.ndarray  # the most that rounding can move each node's log-odds, float32


class DenseWorkspace(NamedTuple):
    words: np.ndarray  # the state, a bit a site
    x: np.ndarray  # the same as spins, where they are needed
    bias: np.ndarray
    excess: np.ndarray  # of the bias over the logit of this sweep's uniform number
    margin: np.ndarray
    sums: np.ndarray  # the cache: each node's sum of rounded couplings times spins
    met: np.ndarray  # one block's sums, as they stood when each site was drawn
    listed: np.ndarray  # where the rows of the latest two sweeps' flips start, with three places to spare
    signs: np.ndarray  # their new spins, int16
    added: np.ndarray  # how many of them each block's sums include, and last how many there are
    waiting: np.ndarray  # the words of each draw whose exponent still lacks its residuals


@kernel
def fill_weights(graph: Adjacency, target: Target, weights: DenseWeights) -> None:
    largest = 1e-300
    for coupling in target.J:
        largest = max(largest, abs(coupling))
    weights.unit[0] = unit = 2.0 * largest / _LARGEST_ROUNDED
    weights.residual_total[0] = 0.0
    for node in range(len(weights.matrix)):
        size = error = residuals = wholes = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            coupling = target.J[graph.edge[entry]]
            other = graph.neighbour[entry]
            scaled = 2.0 * coupling / unit
            whole = np.rint(scaled)
            weights.matrix[node, other] = coupling
            weights.rounded[other // WORD, node, other % WORD] = whole
            residual = np.rint((scaled - whole) / _RESIDUAL_UNIT)
            if other < node:
                weights.residual[other // WORD, node, other % WORD] = residual
            size += abs(whole)
            error += abs(scaled - whole)
            residuals += residual
            wholes += whole
        weights.residual_sums[node] = residuals * _RESIDUAL_UNIT
        weights.residual_total[0] += residuals * _RESIDUAL_UNIT / 2
        weights.rounded_sums[node] = wholes
        # The log-odds go through a few float32 roundings, and matter only while within 2 × size + 12 of zero.
        weights.error[node] = abs(target.beta) * unit * (error + 2.0**-17 * size) + 2.0**-15
        if abs(target.beta) * unit * size > _NEAR_OVERFLOW:
            weights.error[node] = np.inf


@kernel
def run_dense(weights: DenseWeights, target: Target, run: Run, work: DenseWorkspace) -> None:
    x = work.x[: run.spins.shape[1]]
    for chain in range(len(run.spins)):
        copy_spins(run.spins[chain], x)
        pairs = _start(weights, target, work, chain)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                pairs += _sweep(weights, target, work, chain, sweep_key(run, chain, draw, sweep))
            _write_spins(work)
            copy_spins(x, run.spins[chain])
            if run.totals.shape[1]:
                # With x = 2 × level − 1, the residuals' sum is linear in the spins, but for the pairs of high sites.
                linear = site_sums(weights.residual_sums, x)[0] + weights.residual_total[0]
                record_with_pairs((pairs - linear) * weights.unit[0] / 2, target, run, chain, draw)
                place = draw % DRAWS_AT_ONCE
                for word in range(len(work.words)):
                    work.waiting[word, place] = work.words[word]
                if place == DRAWS_AT_ONCE - 1 or draw == n_rounds(run) - 1:
                    _add_residuals(weights, work, run.totals[chain, draw - place : draw + 1])


@inlined
def _start(weights: DenseWeights, target: Target, work: DenseWorkspace, chain: int) -> int:
    """Reach the state `work.x` by flips from all low. Give its rounded Σ J x x."""
    fields = row(target.fields, chain)
    clamp = row(target.clamp, chain)
    for node in range(len(fields)):
        work.bias[node] = clamp[node] * np.inf if clamp[node] else 2.0 * target.beta * fields[node]
    count = np.uint64(0)
    for block in range(len(work.words)):
        work.words[block] = high = mask_bits(load(work.x, block * WORD, WORD) > 0)
        count = _list_flips(work, block, high, high, count)[0]
    pairs = 0
    for block in range(len(work.words)):
        store(work.sums, block * WORD, load(weights.rounded_sums, block * WORD, WORD) * -1)
        _add_flips(weights, work, block, np.uint64(0), count)
        sums = convert(load(work.sums, block * WORD, WORD), np.int64)
        pairs += total(select(bits_mask(work.words[block]), sums, sums * -1))
        work.added[block] = 0
    work.added[len(work.words)] = 0
    return pairs // 2


@inlined
def _sweep(weights: DenseWeights, target: Target, work: DenseWorkspace, chain: int, key: np.uint64) -> int:
    """Give the change in the rounded Σ J x x. The list starts with the last sweep's flips, and ends with this one's."""
    n_blocks = len(work.words)
    for first in range(0, n_blocks * WORD, WORD):
        middle, spread = logits(view(mix((lane_numbers(16) + first // 4) * STEP + key), np.uint16))
        store(work.excess, first, load(work.bias, first, WORD) - middle)
        store(work.margin, first, load(weights.error, first, WORD) + spread)
    old = count = work.added[n_blocks]
    change = 0
    for block in range(n_blocks):
        _add_flips(weights, work, block, work.added[block], count)
        work.added[block] = count - old
        flips, is_high = _draw_block(weights, target, work, chain, key, block)
        count, gain = _list_flips(work, block, flips, is_high, count)
        change += gain
    work.added[n_blocks] = count - old
    for place in range(count - old):
        work.listed[place] = work.listed[old + place]
        work.signs[place] = work.signs[old + place]
    return change


@inlined
def logits(bits: Vector) -> tuple[Vector, Vector]:
    """For uniform numbers that begin with these 16 bits: about their logit, and the most that it can miss by."""
    below = convert(bits, np.float32)
    above = below * -1.0 + 65535.0
    odds = (below + 0.5) / (above + 0.5)
    # Read as an integer, a float follows the chords of its logarithm. So do its reciprocal's, from above.
    chord = convert(view(odds, np.int32) - _FLOAT_ONE, np.float32)
    mantissa = view(view(odds, np.int32) & 2**23 - 1 | _FLOAT_ONE, np.float32)
    curve = splat(np.float32(0), WORD)
    for coefficient in _LOG_CURVE:
        curve = multiply_add(curve, mantissa, coefficient)
    reciprocal = splat(np.int32(2 * _FLOAT_ONE), WORD) - view(select(below < above, below, above), np.int32)
    return multiply_add(chord, np.log(2) * 2.0**-23, curve), view(reciprocal, np.float32) + _LOGIT_ERROR


@inlined
def _draw_block(
    weights: DenseWeights, target: Target, work: DenseWorkspace, chain: int, key: np.uint64, block: int
) -> tuple[np.uint64, np.uint64]:
    """Draw 64 sites as if in order. Give a bit for each that flips, and for each that ends high.

    A site depends only on the earlier ones, so each round of corrections settles at least one more, and usually most.
    """
    first = block * WORD
    was_high = is_high = work.words[block]
    is_open = ALL_BITS >> np.uint64(max(0, first + WORD - len(weights.matrix)))
    scale = np.float32(target.beta * weights.unit[0])
    sums = load(work.sums, first, WORD)
    while True:
        excess = multiply_add(convert(sums, np.float32), scale, load(work.excess, first, WORD))
        changes = (mask_bits(excess > 0.0) ^ is_high) & is_open
        if not changes:
            unsure = ~mask_bits(absolute(excess) > load(work.margin, first, WORD)) & is_open
            if not unsure:
                break
            bit = unsure & ~(unsure - ONE)
            is_open &= ~(bit + bit - ONE)
            work.words[block] = is_high & ~is_open | was_high & is_open
            is_drawn_high = _draw_exactly(weights, target, work, chain, key, first + lowest_bit(bit)) > 0
            changes = bit & (~is_high if is_drawn_high else is_high)
        is_high ^= changes
        while changes:
            lane = lowest_bit(changes)
            changes &= changes - ONE
            couplings = load(weights.rounded, (block * len(work.x) + first + lane) * WORD, WORD)
            is_later = convert(lane_numbers(WORD), np.int16) > lane
            sums += convert(select(is_later, couplings * (2 * _spin(is_high, lane)), 0), np.int32)
    work.words[block] = is_high
    store(work.met, 0, sums)
    return is_high ^ was_high, is_high


@inlined
def _list_flips(
    work: DenseWorkspace, block: int, flips: np.uint64, is_high: np.uint64, count: np.uint64
) -> tuple[np.uint64, int]:
    """Give the list's new length, and what the flips of the block just drawn add to the rounded Σ J x x."""
    gain = 0
    while flips:
        lane = lowest_bit(flips)
        flips &= flips - ONE
        work.signs[count] = spin = _spin(is_high, lane)
        work.listed[count] = (block * WORD + lane) * WORD
        gain += 2 * spin * work.met[np.uint64(lane)]
        count += ONE
    return count, gain


@inlined
def _spin(bits: np.uint64, lane: int) -> int:
    return 2 * np.int64(bits >> np.uint64(lane) & ONE) - 1


@inlined
def _draw_exactly(
    weights: DenseWeights, target: Target, work: DenseWorkspace, chain: int, key: np.uint64, node: int
) -> int:
    _write_spins(work)
    field = row(target.fields, chain)[node] + site_sums(weights.matrix[node], work.x[: len(weights.matrix)])[0]
    return draw_site(target.beta * field, row(target.clamp, chain)[node], key, node)


@inlined
def _write_spins(work: DenseWorkspace) -> None:
    for word in range(len(work.words)):
        store(work.x, word * WORD, select(bits_mask(work.words[word]), np.int8(1), -1))


@inlined
def _add_flips(weights: DenseWeights, work: DenseWorkspace, block: int, start: np.uint64, stop: np.uint64) -> None:
    """Add a stretch of the listed flips to one block's sums."""
    for spare in range(3):
        work.signs[stop + np.uint64(spare)] = 0
    panel = weights.rounded[block]
    sums = splat(np.int32(0), WORD)
    while start < stop:
        four = splat(np.int16(0), WORD)
        for _ in range(4):
            four += load(panel, work.listed[start], WORD) * work.signs[start]
            start += ONE
        sums += convert(four, np.int32)
    store(work.sums, block * WORD, load(work.sums, block * WORD, WORD) + sums + sums)


@part
def _add_residuals(weights: DenseWeights, work: DenseWorkspace, totals: np.ndarray) -> None:
    """Finish the exponents of the waiting draws, by squares of residuals that stay in the cache for all of them.

    A draw's sums of rows are the last one's, changed where it differs. They are integers, so that changes no result.
    """
    scale = 2.0 * weights.unit[0] * _RESIDUAL_UNIT
    for column in range(len(work.words)):
        for word in range(column, len(work.words)):
            square = weights.residual[column, word * WORD :]
            sums = splat(np.int32(0), WORD)
            last = np.uint64(0)
            for draw in range(len(totals)):
                bits = work.waiting[word, draw]
                risen, fallen, last = bits & ~last, last & ~bits, bits
                while fallen:
                    sums -= load(square, lowest_bit(fallen) * WORD, WORD)
                    fallen &= fallen - ONE
                while risen:
                    sums += load(square, lowest_bit(risen) * WORD, WORD)
                    risen &= risen - ONE
                of_high = select(bits_mask(work.waiting[column, draw]), sums, 0)
                totals[draw, 0] += scale * total(convert(of_high, np.int64))
