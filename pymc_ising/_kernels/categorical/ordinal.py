"""Gibbs sweeps of 64 ordinal chains at once, which share their fields, have no clamps and record nothing.

Those are the auxiliary chains of a posterior. A level's weight is its weight at some usual slope, times a power of
exp(slope − usual). So a site takes one exponential, and not one for each level. The draws are those of `lanes`.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Run, Target
from ..compile import inlined, kernel, part
from ..random import ONE, STEP, mix
from ..reference import sweep_key
from ..sigmoid import ROUNDER, unit_interval
from ..simd import Vector, absolute, convert, load, lowest_bit, mask_bits, multiply_add, select, splat, store, view
from .lanes import NonzeroCouplings
from .reference import CategoricalSites, draw_site, start_logits
from .softmax import LOG2_E

WIDTH = 64
# With more, the powers would often be out of range.
MAX_LEVELS = 16
# In logs, all within float32: the most that the highest power may be, and the bounds of the usual weights.
_MOST_POWER = 45.0
_WEIGHT_BOUNDS = (-32.0, 38.0)
# Taylor's series of 2**f. On [-1/2, 1/2] its error, times the levels, is within what `choice_margin` allows.
_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(5, -1, -1))


class OrdinalWork(NamedTuple):
    """All but the keys in float32."""

    key: np.ndarray
    scores: np.ndarray  # (nodes, 64)
    usual_slope: np.ndarray
    usual_weights: np.ndarray  # (nodes, K)


@kernel
def run_ordinal(
    sites: CategoricalSites, weights: NonzeroCouplings, target: Target, run: Run, work: OrdinalWork
) -> None:
    """Spare lanes repeat the last chain."""
    last = len(run.spins) - 1
    _fill_usual(sites, weights, target, run.spins[0], work)
    for first in range(0, last + 1, WIDTH):
        for lane in range(WIDTH):
            codes = run.spins[min(first + lane, last)]
            for node in range(len(codes)):
                work.scores[node, lane] = codes[node] - 1
        for sweep in range(run.sweeps):
            for lane in range(WIDTH):
                work.key[lane] = sweep_key(run, min(first + lane, last), 0, sweep)
            _sweep(sites, weights, target, work)
        for lane in range(min(WIDTH, last + 1 - first)):
            codes = run.spins[first + lane]
            for node in range(len(codes)):
                codes[node] = np.int32(work.scores[node, lane]) + 1


@inlined
def _fill_usual(
    sites: CategoricalSites, weights: NonzeroCouplings, target: Target, codes: np.ndarray, work: OrdinalWork
) -> None:
    """Any state serves as the usual one. It bears only on how many draws must be settled exactly."""
    least, most = _WEIGHT_BOUNDS
    for node in range(len(codes)):
        slope = 0.0
        for entry in range(weights.start[node], weights.start[node + 1]):
            slope += weights.scaled[entry] * (codes[weights.neighbour[entry]] - 1)
        work.usual_slope[node] = slope
        start_logits(sites, target, 0, node)
        top = -math.inf
        for level in range(sites.counts[node]):
            sites.logits[level] = target.beta * sites.logits[level] + level * np.float64(work.usual_slope[node])
            top = max(top, sites.logits[level])
        for level in range(sites.counts[node]):
            work.usual_weights[node, level] = math.exp(max(sites.logits[level] - top + most, least))


@inlined
def _sweep(sites: CategoricalSites, weights: NonzeroCouplings, target: Target, work: OrdinalWork) -> None:
    words = counters = load(work.key, 0, WIDTH)
    for position in range(len(weights.order)):
        if position % 4 == 0:
            words = mix(counters)
            counters += STEP
        node = np.uint32(weights.order[position])
        level = unit_interval(convert(words >> 16 * (position % 4), np.uint16))
        excess = _slopes(weights, work, node) - work.usual_slope[node]
        scores, unsure = _choose(work.usual_weights[node], sites.counts[node], excess, level, weights.margin[node])
        store(work.scores, node * WIDTH, scores)
        while unsure:
            _settle(sites, weights, target, work, lowest_bit(unsure), position)
            unsure &= unsure - ONE


@inlined
def _slopes(weights: NonzeroCouplings, work: OrdinalWork, node: int) -> Vector:
    # Two sums, so that one addition need not wait for the last.
    even = odd = splat(np.float32(0), WIDTH)
    entry, stop = np.uint64(weights.start[node]), np.uint64(weights.start[node + 1])
    while entry + ONE < stop:
        even = _add_term(weights, work, entry, even)
        odd = _add_term(weights, work, entry + ONE, odd)
        entry += ONE + ONE
    return (_add_term(weights, work, entry, even) if entry < stop else even) + odd


@inlined
def _add_term(weights: NonzeroCouplings, work: OrdinalWork, entry: int, sums: Vector) -> Vector:
    return multiply_add(load(work.scores, weights.neighbour[entry] * WIDTH, WIDTH), weights.scaled[entry], sums)


@inlined
def _choose(usual: np.ndarray, count: int, excess: Vector, level: Vector, margin: float) -> tuple[Vector, np.uint64]:
    """The scores, and a bit for each lane left unsure."""
    is_in_range = absolute(excess) * (count - 1) < _MOST_POWER
    ratio = _exponential(select(is_in_range, excess, 0.0))
    whole = splat(usual[np.uint64(count - 1)], WIDTH)
    for score in range(count - 2, -1, -1):
        whole = multiply_add(whole, ratio, usual[np.uint64(score)])
    left, nearest = level * whole, whole
    power, scores = splat(np.float32(-1), WIDTH), splat(np.float32(0), WIDTH)
    for score in range(count - 1):
        left = multiply_add(power, usual[np.uint64(score)], left)
        scores = select(left > 0.0, scores + 1.0, scores)
        nearest = select(absolute(left) < nearest, absolute(left), nearest)
        power *= ratio
    return scores, ~(mask_bits(nearest > whole * margin) & mask_bits(is_in_range))


@inlined
def _exponential(exponent: Vector) -> Vector:
    rounded = multiply_add(exponent, LOG2_E, ROUNDER)
    fraction = multiply_add(exponent, LOG2_E, (rounded - ROUNDER) * -1.0)
    power = multiply_add(fraction, _SERIES[0], _SERIES[1])
    for term in _SERIES[2:]:
        power = multiply_add(power, fraction, term)
    return view(view(power, np.int32) + (view(rounded, np.int32) << 23), np.float32)


@part
def _settle(
    sites: CategoricalSites, weights: NonzeroCouplings, target: Target, work: OrdinalWork, lane: int, position: int
) -> None:
    node = weights.order[position]
    slope = 0.0
    for entry in range(weights.start[node], weights.start[node + 1]):
        slope += target.J[weights.edge[entry]] * work.scores[weights.neighbour[entry], lane]
    start_logits(sites, target, 0, node)
    for level in range(sites.counts[node]):
        sites.logits[level] += level * slope
    work.scores[node, lane] = draw_site(sites, target.beta, 0, node, work.key[lane], position) - 1
