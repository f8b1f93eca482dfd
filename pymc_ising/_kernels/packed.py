"""Multi-spin coded Gibbs sweeps, one bit a spin and 512 sites at a time: banded graphs whose couplings have one size.

Sites come in a few *kinds*, by degree, field and clamp. A site's probability of being high then depends only on its
kind and on how many neighbours favour high, and is a 64-bit threshold in a table. All sites compare their random bits
with their thresholds together, a bit at a time from the top. Twelve bits settle all but one site in 4,096, and that
site takes 52 more, so probabilities are resolved to 2**-64.
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Adjacency, Run, Target
from .blocks import gather_totals
from .compile import inlined, kernel, part
from .layout import Layout
from .random import ALL_BITS, ONE, STEP, mix, tie_word
from .reference import copy_spins, n_rounds, sweep_key
from .reorder import from_layout, own_nodes, to_layout
from .simd import (
    Vector,
    any_set,
    bits_mask,
    count_ones,
    lane_numbers,
    load,
    lowest_bit,
    mask_bits,
    select,
    splat,
    store,
    tile,
    total,
)
from .team import Member, barrier, share

WIDTH = 512
WORDS = WIDTH // 64
MAX_DEGREE = 15
MAX_KINDS = 12
ROUNDS = 12
ROUND_WORDS = ROUNDS * WORDS
_FOUR_ROUNDS = 4 * WORDS
_ZERO = np.uint64(0)


class PackedWeights(NamedTuple):
    kind: np.ndarray  # of each node
    example: np.ndarray  # a node of each kind
    kind_masks: np.ndarray  # (blocks, kinds, words)
    term_masks: np.ndarray  # (terms, 2, words): the lanes in use, and those with a negative coupling
    thresholds: np.ndarray  # (kinds, counts)
    threshold_bits: np.ndarray  # (kinds, counts, rounds × words): each leading bit, spread over a vector


class PackedWorkspace(NamedTuple):
    bits: np.ndarray
    bytes: np.ndarray  # the same spins as int8, on their way in and out
    partial: np.ndarray
    scratch: np.ndarray  # one row a thread


@kernel
def find_kinds(graph: Adjacency, target: Target, kind: np.ndarray, example: np.ndarray) -> int:
    """The number of kinds of site, or 0 if this kernel cannot serve the target."""
    for coupling in target.J:
        if abs(coupling) != abs(target.J[0]):
            return 0
    n_kinds = 0
    fields = target.fields[0]
    clamp = target.clamp[0]
    for node in range(len(kind)):
        for candidate in range(n_kinds + 1):
            if candidate == n_kinds:
                if n_kinds == MAX_KINDS or _degree(graph, node) > MAX_DEGREE:
                    return 0
                example[n_kinds] = node
                n_kinds += 1
            other = example[candidate]
            alike = fields[node] == fields[other] and clamp[node] == clamp[other]
            if alike and _degree(graph, node) == _degree(graph, other):
                kind[node] = candidate
                break
    return n_kinds


@kernel
def fill_weights(graph: Adjacency, layout: Layout, target: Target, weights: PackedWeights) -> None:
    for node in range(len(layout.position)):
        position = layout.position[node]
        at = position % WIDTH // 64
        bit = ONE << np.uint64(position % 64)
        weights.kind_masks[position // WIDTH, weights.kind[node], at] |= bit
        for entry in range(graph.start[node], graph.start[node + 1]):
            term = layout.slot[entry] // WIDTH
            weights.term_masks[term, 0, at] |= bit
            weights.term_masks[term, 1, at] |= bit if target.J[graph.edge[entry]] < 0 else _ZERO
    for kind, node in enumerate(weights.example):
        degree = _degree(graph, node)
        clamp = target.clamp[0, node]
        for count in range(degree + 1):
            field = target.fields[0, node] + abs(target.J[0]) * (2 * count - degree)
            threshold = _threshold(clamp * np.inf if clamp else 2.0 * target.beta * field)
            weights.thresholds[kind, count] = threshold
            for at in range(ROUND_WORDS):
                weights.threshold_bits[kind, count, at] = _spread(threshold, 63 - at // WORDS)


@kernel
def run_packed(
    graph: Adjacency,
    layout: Layout,
    weights: PackedWeights,
    target: Target,
    run: Run,
    work: PackedWorkspace,
    member: Member,
) -> None:
    first_node, last_node = own_nodes(layout, member)
    for chain in range(len(run.spins)):
        spins = run.spins[chain]
        _pack(layout, spins, work, member)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for colour in range(len(layout.colour_start) - 1):
                    first = layout.colour_start[colour]
                    last = layout.colour_start[colour + 1]
                    first, last = share(first, last, member.rank, member.size)
                    _draw_blocks(graph, layout, weights, work.bits, work.scratch[member.rank], key, first, last)
                    barrier(member)
            if run.totals.shape[1]:
                _measure(graph, layout, weights, target, work, member)
                gather_totals(work.partial, run, chain, draw, member)
            if run.states.shape[1] or draw == n_rounds(run) - 1:
                _unpack(layout, work, spins, member)
            if run.states.shape[1]:
                copy_spins(spins[first_node:last_node], run.states[chain, draw, first_node:last_node])
        barrier(member)


@part
def _draw_blocks(
    graph: Adjacency,
    layout: Layout,
    weights: PackedWeights,
    bits: np.ndarray,
    scratch: np.ndarray,
    key: np.uint64,
    first: int,
    last: int,
) -> None:
    for block in range(first, last):
        # Four bit planes count the neighbours that favour high at each site.
        ones = twos = fours = eights = splat(_ZERO, WORDS)
        for term in range(layout.term_start[block], layout.term_start[block + 1]):
            carry = _favours_high(layout, weights, bits, term) & _mask(weights, term, 0)
            ones, carry = ones ^ carry, ones & carry
            twos, carry = twos ^ carry, twos & carry
            fours, eights = fours ^ carry, eights | (fours & carry)

        # The thresholds' leading bits, four rounds to a vector: LLVM needs widths that are powers of two.
        early = middle = late = splat(_ZERO, _FOUR_ROUNDS)
        unsure = splat(_ZERO, WORDS)
        for kind in range(len(weights.example)):
            members = load(weights.kind_masks, (block * len(weights.example) + kind) * WORDS, WORDS)
            if any_set(members):
                unsure |= members
                for count in range(_degree(graph, weights.example[kind]) + 1):
                    differs = (ones ^ _spread(count, 0)) | (twos ^ _spread(count, 1))
                    differs |= (fours ^ _spread(count, 2)) | (eights ^ _spread(count, 3))
                    at = (kind * (MAX_DEGREE + 1) + count) * ROUND_WORDS
                    matches = tile(members & (differs ^ ALL_BITS), 4)
                    early |= matches & load(weights.threshold_bits, at, _FOUR_ROUNDS)
                    middle |= matches & load(weights.threshold_bits, at + _FOUR_ROUNDS, _FOUR_ROUNDS)
                    late |= matches & load(weights.threshold_bits, at + 2 * _FOUR_ROUNDS, _FOUR_ROUNDS)
        store(scratch, 0, early)
        store(scratch, _FOUR_ROUNDS, middle)
        store(scratch, 2 * _FOUR_ROUNDS, late)

        high = splat(_ZERO, WORDS)
        counters = (lane_numbers(WORDS) + block * ROUND_WORDS) * STEP + key
        for at in range(0, ROUND_WORDS, WORDS):
            threshold = load(scratch, at, WORDS)
            settled = unsure & (mix(counters + np.uint64(at) * STEP) ^ threshold)
            high |= settled & threshold
            unsure ^= settled
        store(bits, block * WORDS, high)
        if any_set(unsure):
            for index, plane in enumerate((ones, twos, fours, eights, unsure)):
                store(scratch, index * WORDS, plane)
            _settle(layout, weights, bits, scratch, key, block)


@inlined
def _settle(
    layout: Layout, weights: PackedWeights, bits: np.ndarray, planes: np.ndarray, key: np.uint64, block: int
) -> None:
    for at in range(WORDS):
        unsure = planes[4 * WORDS + at]
        while unsure:
            bit = lowest_bit(unsure)
            unsure &= unsure - ONE
            count = 0
            for plane in range(4):
                count += np.int64(planes[plane * WORDS + at] >> np.uint64(bit) & ONE) << plane
            position = block * WIDTH + at * 64 + bit
            threshold = weights.thresholds[weights.kind[layout.node[position]], count]
            if threshold == ALL_BITS or tie_word(key, position) < threshold << np.uint64(ROUNDS):
                bits[block * WORDS + at] |= ONE << np.uint64(bit)


@inlined
def _mask(weights: PackedWeights, term: int, which: int) -> Vector:
    return load(weights.term_masks, (2 * term + which) * WORDS, WORDS)


@inlined
def _favours_high(layout: Layout, weights: PackedWeights, bits: np.ndarray, term: int) -> Vector:
    """A bit for each lane whose neighbour in this term favours high."""
    at = layout.source[term] // 64
    shift = layout.source[term] % 64
    neighbours = (load(bits, at, WORDS) >> shift) | (load(bits, at + 1, WORDS) << 1 << (63 - shift))
    return neighbours ^ _mask(weights, term, 1)


@part
def _measure(
    graph: Adjacency, layout: Layout, weights: PackedWeights, target: Target, work: PackedWorkspace, member: Member
) -> None:
    pieces = len(work.partial)
    n_kinds = len(weights.example)
    for piece in range(member.rank, pieces, member.size):
        first, last = share(1, layout.colour_start[-1], piece, pieces)
        broken = splat(_ZERO, WORDS)
        for block in range(first, last):
            own = load(work.bits, block * WORDS, WORDS)
            for term in range(layout.term_start[block], layout.term_start[block + 1]):
                used = _mask(weights, term, 0)
                broken += count_ones((_favours_high(layout, weights, work.bits, term) ^ own) & used)
        # Each broken edge is met from both its ends, and costs twice its coupling.
        exponent = abs(target.J[0]) * ((len(target.J) if piece == 0 else 0) - np.int64(total(broken)))
        spin_sum = 0
        for kind in range(n_kinds):
            balance = splat(_ZERO, WORDS)
            for block in range(first, last):
                members = load(weights.kind_masks, (block * n_kinds + kind) * WORDS, WORDS)
                balance += (count_ones(members & load(work.bits, block * WORDS, WORDS)) << 1) - count_ones(members)
            exponent += target.fields[0, weights.example[kind]] * np.int64(total(balance))
            spin_sum += np.int64(total(balance))
        work.partial[piece, 0] = exponent
        work.partial[piece, 1] = spin_sum


@part
def _pack(layout: Layout, spins: np.ndarray, work: PackedWorkspace, member: Member) -> None:
    to_layout(layout, spins, work.bytes, member)
    barrier(member)
    first, last = share(0, len(work.bytes) // 64, member.rank, member.size)
    for at in range(first, last):
        work.bits[at] = mask_bits(load(work.bytes, at * 64, 64) > 0)
    barrier(member)


@part
def _unpack(layout: Layout, work: PackedWorkspace, spins: np.ndarray, member: Member) -> None:
    first, last = share(0, len(work.bytes) // 64, member.rank, member.size)
    for at in range(first, last):
        store(work.bytes, at * 64, select(bits_mask(work.bits[at]), np.int8(1), -1))
    barrier(member)
    from_layout(layout, work.bytes, spins, member)


@inlined
def _degree(graph: Adjacency, node: int) -> int:
    return np.int64(graph.start[node + 1]) - np.int64(graph.start[node])


@inlined
def _spread(value: int, bit: int) -> np.uint64:
    """A word of ones if `value` has this bit, else of zeros."""
    return _ZERO - (np.uint64(value) >> np.uint64(bit) & ONE)


@inlined
def _threshold(log_odds: float) -> np.uint64:
    """σ(log_odds) × 2**64, from the rarer side."""
    rarer = np.uint64(2.0**64 / (1.0 + math.exp(abs(log_odds))))
    return ALL_BITS - rarer if log_odds > 0 else rarer
