"""The compiled loops of variable elimination.

A table's index has one bit for each step of its scope, the soonest highest, and a set bit is a spin of +1. So
the step that takes a table in finds its own two values in the table's two halves. Tables are scaled to a
first entry of 1. Only where their range could overflow do they hold logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compile import fastmath_kernel, pasted
from .ordering import MAX_WIDTH

# The lowest bits of an index make one block, which the inner loops run along.
_BLOCK_BITS = 8
_BLOCK = 2**_BLOCK_BITS
_SAFE_EXPONENT = 600.0

# Unsigned indices need no check for wrapping round, which lets loops vectorise.
_unsigned = np.uint64


class Steps(NamedTuple):
    """The plan. Each `*_start` array divides the arrays after it among the steps."""

    order: np.ndarray
    scope_start: np.ndarray
    scope: np.ndarray
    offset: np.ndarray
    child_start: np.ndarray
    child: np.ndarray  # the steps whose tables a step takes in
    mask: np.ndarray  # by step: the bits of its parent's index that its own table has too
    edge_start: np.ndarray
    edge: np.ndarray  # the edges to later steps
    edge_bit: np.ndarray  # the bit of each one's far end


def _packing_table() -> np.ndarray:
    """Entry [mask, index] holds the bits of `index` that `mask` picks, moved together."""
    mask, index = np.ogrid[:_BLOCK, :_BLOCK]
    packed = np.zeros((_BLOCK, _BLOCK), np.int64)
    for bit in reversed(range(_BLOCK_BITS)):
        packed = np.where(mask >> bit & 1, 2 * packed + (index >> bit & 1), packed)
    return packed.astype(np.uint8)


_PACKED = _packing_table()


@fastmath_kernel
def locate_bits(
    scope_start: np.ndarray, scope: np.ndarray, edge_start: np.ndarray, far_end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `edge_bit` and `mask` of a plan."""
    edge_bit = np.zeros(len(far_end), np.int64)
    mask = np.zeros(len(scope_start) - 1, np.int64)
    for step in range(len(mask)):
        first = scope_start[step]
        stop = scope_start[step + 1]
        for at in range(edge_start[step], edge_start[step + 1]):
            while scope[stop - 1 - edge_bit[at]] != far_end[at]:
                edge_bit[at] += 1
        bit = 0
        for at in range(stop - 1, first, -1):
            while scope[scope_start[scope[first] + 1] - 1 - bit] != scope[at]:
                bit += 1
            mask[step] |= 1 << bit
    return edge_bit, mask


@fastmath_kernel
def needs_logs(steps: Steps, J: np.ndarray, b: np.ndarray) -> bool:
    """Whether a product could leave the range of a double.

    Two entries of a table differ by at most exp(2 sum |J|), over the edges between its scope and the nodes
    that were summed out to make it.
    """
    crossing = np.zeros(len(b))
    for step in range(len(b)):
        own = 0.0
        taken = 0.0
        for at in range(steps.child_start[step], steps.child_start[step + 1]):
            taken += crossing[steps.child[at]]
        for at in range(steps.edge_start[step], steps.edge_start[step + 1]):
            strength = abs(J[steps.edge[at]])
            own += strength
            crossing[steps.scope[steps.scope_start[step + 1] - 1 - steps.edge_bit[at]]] -= strength
        if abs(b[steps.order[step]]) + 2 * (own + taken) > _SAFE_EXPONENT:
            return True
        crossing[step] += own + taken
    return False


@pasted
def _block_start(mask: int, block: int) -> int:
    """Where in a child's half the entries for one block of its parent begin."""
    full = _BLOCK - 1
    lowest = mask & full
    middle = mask >> _BLOCK_BITS & full
    top = mask >> 2 * _BLOCK_BITS
    packed = np.int64(_PACKED[top, block >> _BLOCK_BITS]) * (np.int64(_PACKED[middle, full]) + 1)
    return (packed + np.int64(_PACKED[middle, block & full])) * (np.int64(_PACKED[lowest, full]) + 1)


@fastmath_kernel
def run_steps(
    steps: Steps,
    J: np.ndarray,
    b: np.ndarray,
    first: int,
    stop: int,
    logs: bool,
    backward: bool,
    tables: np.ndarray,
    marginals: np.ndarray,
    edge_means: np.ndarray,
    site_means: np.ndarray,
) -> float:
    """Forward, fill these steps' tables and return their part of log Z.

    Backward, turn the marginal law of each step's scope into those of its children's scopes, and into means.
    Both ways start from the same products, and one function keeps calls out of the many tiny steps of a tree.
    """
    order, scope_start, _, offset, child_start, child, masks, edge_start, edge, edge_bit = steps
    coupling = np.empty(MAX_WIDTH)
    mean = np.empty(MAX_WIDTH)
    own_low = np.empty(_BLOCK)
    own_high = np.empty(_BLOCK)
    low = np.empty(_BLOCK)
    high = np.empty(_BLOCK)
    excess = np.empty(_BLOCK)
    one = _unsigned(1)
    two = _unsigned(2)
    log_z = 0.0
    for turn in range(stop - first):
        step = stop - 1 - turn if backward else first + turn
        width = scope_start[step + 1] - scope_start[step]
        inner = min(width, _BLOCK_BITS)
        size = _unsigned(1 << inner)
        for bit in range(width):
            coupling[bit] = mean[bit] = 0.0
        field = b[order[step]]
        for at in range(edge_start[step], edge_start[step + 1]):
            coupling[edge_bit[at]] = J[edge[at]]
            field -= J[edge[at]]

        # The node's own factor, for its low and its high value, along the first block.
        own_high[0] = field if logs else math.exp(field)
        own_low[0] = -field if logs else 1 / own_high[0]
        for bit in range(inner):
            half = _unsigned(1 << bit)
            rise = 2 * coupling[bit]
            if logs:
                for i in range(half):
                    own_low[half + i] = own_low[i] - rise
                    own_high[half + i] = own_high[i] + rise
            else:
                gain = math.exp(rise) if rise else 1.0
                loss = 1 / gain
                for i in range(half):
                    own_low[half + i] = own_low[i] * loss
                    own_high[half + i] = own_high[i] * gain

        if backward:
            if width == 0:
                marginals[offset[step]] = 1.0
            for i in range(size):
                excess[i] = 0.0
            for at in range(child_start[step], child_start[step + 1]):
                taken = child[at]
                place = _unsigned(offset[taken])
                for i in range(_unsigned(1 << (scope_start[taken + 1] - scope_start[taken]))):
                    marginals[place + i] = 0.0

        scale = 0.0
        site_mean = 0.0
        last_rise = 0.0
        gain = 1.0
        loss = 1.0
        for block in range(1 << (width - inner)):
            rise = 0.0
            for bit in range(inner, width):
                rise += 2 * coupling[bit] * (block >> (bit - inner) & 1)
            if logs:
                for i in range(size):
                    low[i] = own_low[i] - rise
                    high[i] = own_high[i] + rise
            else:
                if rise != last_rise:
                    last_rise = rise
                    gain = math.exp(rise)
                    loss = math.exp(-rise)
                for i in range(size):
                    low[i] = own_low[i] * loss
                    high[i] = own_high[i] * gain

            for at in range(child_start[step], child_start[step + 1]):
                taken = child[at]
                picked = masks[taken] & (_BLOCK - 1)
                lows = _unsigned(offset[taken] + _block_start(masks[taken], block))
                highs = lows + _unsigned(1 << (scope_start[taken + 1] - scope_start[taken] - 1))
                if logs:
                    for i in range(size):
                        low[i] += tables[lows + _PACKED[picked, i]]
                        high[i] += tables[highs + _PACKED[picked, i]]
                elif picked == _BLOCK - 1:
                    for i in range(size):
                        low[i] *= tables[lows + i]
                        high[i] *= tables[highs + i]
                elif picked == _BLOCK - 2:  # a sweep's usual step: one new node joins the scope
                    for i in range(size // two):
                        if_low = tables[lows + i]
                        if_high = tables[highs + i]
                        low[two * i] *= if_low
                        low[two * i + one] *= if_low
                        high[two * i] *= if_high
                        high[two * i + one] *= if_high
                else:
                    for i in range(size):
                        low[i] *= tables[lows + _PACKED[picked, i]]
                        high[i] *= tables[highs + _PACKED[picked, i]]

            place = _unsigned(offset[step] + (block << inner))
            if not backward:
                if logs:
                    for i in range(size):
                        gap = abs(low[i] - high[i])
                        low[i] = max(low[i], high[i]) + (math.log1p(math.exp(-gap)) if gap < 40 else 0.0)
                    if block == 0:
                        scale = low[0]
                        log_z += scale
                    for i in range(size):
                        tables[place + i] = low[i] - scale
                else:
                    if block == 0:
                        scale = 1 / (low[0] + high[0])
                        log_z -= math.log(scale)
                    for i in range(size):
                        tables[place + i] = (low[i] + high[i]) * scale
                continue

            if logs:
                for i in range(size):
                    odds = math.exp(-abs(low[i] - high[i]))
                    low[i], high[i] = (odds, 1.0) if low[i] < high[i] else (1.0, odds)
            block_excess = 0.0
            for i in range(size):
                share = marginals[place + i] / (low[i] + high[i])
                if_low = low[i] * share
                if_high = high[i] * share
                low[i] = if_low
                high[i] = if_high
                excess[i] += if_high - if_low
                block_excess += if_high - if_low
            site_mean += block_excess
            for bit in range(inner, width):
                mean[bit] += block_excess * (2 * (block >> (bit - inner) & 1) - 1)

            for at in range(child_start[step], child_start[step + 1]):
                taken = child[at]
                picked = masks[taken] & (_BLOCK - 1)
                lows = _unsigned(offset[taken] + _block_start(masks[taken], block))
                highs = lows + _unsigned(1 << (scope_start[taken + 1] - scope_start[taken] - 1))
                if picked == _BLOCK - 1:
                    for i in range(size):
                        marginals[lows + i] += low[i]
                    for i in range(size):
                        marginals[highs + i] += high[i]
                elif picked == _BLOCK - 2:
                    for i in range(size // two):
                        marginals[lows + i] += low[two * i] + low[two * i + one]
                    for i in range(size // two):
                        marginals[highs + i] += high[two * i] + high[two * i + one]
                else:
                    for i in range(size):
                        marginals[lows + _PACKED[picked, i]] += low[i]
                        marginals[highs + _PACKED[picked, i]] += high[i]

        if backward:
            site_means[order[step]] = site_mean
            for bit in range(inner - 1, -1, -1):
                half = _unsigned(1 << bit)
                total = 0.0
                for i in range(half):
                    total += excess[half + i] - excess[i]
                    excess[i] += excess[half + i]
                mean[bit] = total
            for at in range(edge_start[step], edge_start[step + 1]):
                edge_means[edge[at]] = mean[edge_bit[at]]
    return log_z


@fastmath_kernel
def draw_steps(
    steps: Steps,
    J: np.ndarray,
    b: np.ndarray,
    first: int,
    stop: int,
    logs: bool,
    tables: np.ndarray,
    uniforms: np.ndarray,
    bits: np.ndarray,
) -> None:
    """Draw these steps' nodes, last first, each given its scope. `bits` is steps by draws."""
    order, scope_start, scope, offset, child_start, child, _, edge_start, edge, edge_bit = steps
    draws = bits.shape[1]
    log_odds = np.empty(draws)
    ratio = np.empty(draws)
    index = np.empty(draws, np.int64)
    for step in range(stop - 1, first - 1, -1):
        for draw in range(draws):
            log_odds[draw] = 2 * b[order[step]]
            ratio[draw] = 1.0
        for at in range(edge_start[step], edge_start[step + 1]):
            other = scope[scope_start[step + 1] - 1 - edge_bit[at]]
            coupling = J[edge[at]]
            for draw in range(draws):
                log_odds[draw] += coupling * (4 * bits[other, draw] - 2)
        for at in range(child_start[step], child_start[step + 1]):
            taken = child[at]
            for draw in range(draws):
                index[draw] = 0
            for member in range(scope_start[taken] + 1, scope_start[taken + 1]):
                other = scope[member]
                for draw in range(draws):
                    index[draw] = 2 * index[draw] + bits[other, draw]
            lows = offset[taken]
            highs = lows + (1 << (scope_start[taken + 1] - scope_start[taken] - 1))
            for draw in range(draws):
                if logs:
                    log_odds[draw] += tables[highs + index[draw]] - tables[lows + index[draw]]
                else:
                    ratio[draw] *= tables[lows + index[draw]] / tables[highs + index[draw]]
        for draw in range(draws):
            against = ratio[draw] * math.exp(min(-log_odds[draw], 700.0))
            bits[step, draw] = uniforms[step - first, draw] < 1 / (1 + against)
