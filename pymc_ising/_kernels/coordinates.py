"""Passes over coefficients, one at a time, under a Gaussian whose precision is small blocks plus a low rank.

A coefficient moves along its own axis of a working basis, so others, such as the thresholds that offset an edge,
move with it. Those must have Gaussian priors. A move costs the widths of its blocks plus the rank.
"""

import math
from typing import NamedTuple

import numpy as np

from .compile import fastmath_kernel, pasted
from .random import ONE, normal, uniform

# Odds up to the exponential of this, and their inverse, are normal numbers.
_MOST_LOG_ODDS = 700.0


class BlockLayout(NamedTuple):
    """Where square blocks lie in a flat array. A slot is one coefficient's place in one block."""

    member: np.ndarray  # each slot's coefficient
    first: np.ndarray  # the first slot of its block
    width: np.ndarray  # the size of its block
    row: np.ndarray  # where its row starts
    slot_start: np.ndarray  # each coefficient's stretch of `slots`
    slots: np.ndarray


class Offsets(NamedTuple):
    """Each axis of the working basis less its unit entry, in runs of consecutive coefficients."""

    start: np.ndarray  # each axis's stretch of the runs
    first: np.ndarray  # each run's first coefficient
    place: np.ndarray  # each run's stretch of `values`
    values: np.ndarray


class Operator(NamedTuple):
    """The precision in the working basis, and that basis."""

    blocks: BlockLayout
    entries: np.ndarray
    low_rank: np.ndarray  # (coefficients, rank)
    diagonal: np.ndarray
    offsets: Offsets


class State(NamedTuple):
    """The log density is score·δ − scale × δ·precision·δ / 2, plus natural·φ − prior_precision·φ² / 2."""

    coefficients: np.ndarray
    score: np.ndarray
    scale: float
    block_products: np.ndarray  # each block times δ
    low_rank_products: np.ndarray  # the low-rank columns times δ
    prior_precision: np.ndarray
    natural: np.ndarray


@pasted
def conditional(operator: Operator, state: State, index: int) -> tuple[float, float]:
    """The slope and the curvature along one axis, without the coefficient's own prior."""
    blocks = operator.blocks
    product = np.float32(0)
    for rank in range(len(state.low_rank_products)):
        product += operator.low_rank[index, rank] * state.low_rank_products[rank]
    for place in range(blocks.slot_start[index], blocks.slot_start[index + 1]):
        product += state.block_products[blocks.slots[place]]
    slope = state.score[index] - state.scale * product
    curvature = state.scale * operator.diagonal[index]
    offsets = operator.offsets
    for run in range(offsets.start[index], offsets.start[index + 1]):
        first, place = offsets.first[run], offsets.place[run]
        for step in range(offsets.place[run + ONE] - place):
            offset, precision = offsets.values[place + step], state.prior_precision[first + step]
            slope += offset * (state.natural[first + step] - precision * state.coefficients[first + step])
            curvature += offset * offset * precision
    return slope, curvature


@pasted
def move(operator: Operator, state: State, index: int, value: float) -> None:
    blocks = operator.blocks
    change = value - state.coefficients[index]
    state.coefficients[index] = value
    offsets = operator.offsets
    for run in range(offsets.start[index], offsets.start[index + 1]):
        first, place = offsets.first[run], offsets.place[run]
        for step in range(offsets.place[run + ONE] - place):
            state.coefficients[first + step] += change * offsets.values[place + step]
    single = np.float32(change)
    for rank in range(len(state.low_rank_products)):
        state.low_rank_products[rank] += single * operator.low_rank[index, rank]
    for place in range(blocks.slot_start[index], blocks.slot_start[index + 1]):
        slot = blocks.slots[place]
        first = np.uint64(blocks.first[slot])
        row = np.uint64(blocks.row[slot])
        for column in range(np.uint64(blocks.width[slot])):
            state.block_products[first + column] += single * operator.entries[row + column]


@fastmath_kernel
def gibbs_passes(
    operator: Operator,
    state: State,
    order: np.ndarray,
    bounds: np.ndarray,
    log_odds: np.ndarray,
    totals: np.ndarray,
    keys: np.ndarray,
    spread: float,
    overrelaxation: float,
) -> None:
    """Draw each coefficient in `order` from its conditional, under a Gaussian prior with a point mass at zero.

    Each pass has a random key and a stretch of `order`. After the first, a value that stays included is overrelaxed
    (Adler 1981). `log_odds` are the prior's against zero, and infinite without a point mass.
    The conditional probabilities of not being zero and of being zero are added to the two rows of `totals`.
    """
    for number, key in enumerate(keys):
        for index in order[bounds[number] : bounds[number + 1]]:
            slope, curvature = conditional(operator, state, index)
            prior_precision = state.prior_precision[index]
            variance = 1 / (curvature + prior_precision)
            natural = slope + curvature * state.coefficients[index] + state.natural[index]
            included, excluded = 1.0, 0.0
            if log_odds[index] < math.inf:
                squares = natural**2 * variance - state.natural[index] ** 2 / prior_precision
                odds = math.exp(min(log_odds[index] + squares / 2, _MOST_LOG_ODDS))
                odds *= math.sqrt(prior_precision * variance)
                excluded = 1 / (1 + odds)
                included = odds * excluded
            totals[0, index] += included
            totals[1, index] += excluded
            value = 0.0
            if uniform(key, 3 * index) < included:
                noise = spread * normal(key, 3 * index + 1) * math.sqrt(variance)
                value = natural * variance
                if number and state.coefficients[index]:
                    value += overrelaxation * (value - state.coefficients[index])
                    noise *= math.sqrt(1 - overrelaxation**2)
                value += noise
            if value != state.coefficients[index]:
                move(operator, state, index, value)


@fastmath_kernel
def metropolis_pass(
    operator: Operator,
    state: State,
    indices: np.ndarray,
    proposals: np.ndarray,
    thresholds: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Add the Gaussian's part to each proposal's log ratio in `gains`, and accept it if that exceeds its threshold."""
    for number, index in enumerate(indices):
        if not math.isfinite(proposals[number]):
            gains[number] = -math.inf
            continue
        slope, curvature = conditional(operator, state, index)
        change = proposals[number] - state.coefficients[index]
        gains[number] += change * (slope - curvature * change / 2)
        if gains[number] > thresholds[number] and change != 0:
            move(operator, state, index, proposals[number])


@fastmath_kernel
def multiply_blocks(blocks: BlockLayout, entries: np.ndarray, by_slot: np.ndarray, out: np.ndarray) -> None:
    """Add each block times its stretch of `by_slot` to the members' places in `out`."""
    for slot in range(len(blocks.member)):
        first = np.uint64(blocks.first[slot])
        row = np.uint64(blocks.row[slot])
        total = np.float32(0)
        for column in range(np.uint64(blocks.width[slot])):
            total += entries[row + column] * by_slot[first + column]
        out[blocks.member[slot]] += total
