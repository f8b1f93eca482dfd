"""exp(QΔ) for generators Q, and its gradient, with one matrix in each lane of a vector.

With λ the largest rate of leaving, Q + λI has no negative entry. Its Taylor series over a short time is squared up to
Δ, so nothing is ever subtracted, and each entry is accurate relative to its own size (Xue and Ye 2013). No eigenvectors
are needed, which equal rates would lack.
"""

from typing import NamedTuple

import numpy as np

from .compile import inlined, kernel, part
from .simd import load, multiply_add, splat, store

LANES = 16
N_BUFFERS = 6
# Time is halved until a piece holds an eighth of a jump on average. This many terms then leave an error of 2e-14.
_PIECES_PER_JUMP = 8.0
_TERMS = 8
_MOST_HALVINGS = 60
# What a step says of absorbing states whose entry is timed exactly.
UNTIMED, ENTERS_NOW, DOES_NOT_ENTER = range(3)
_STEP, _POWER, _NEXT_POWER, _DIRECTION, _TANGENT, _NEXT_TANGENT = range(N_BUFFERS)


class Workspace(NamedTuple):
    """`buffers` is (N_BUFFERS, K, K, LANES), `sums` has one number a lane, and `unrolled` is as in a `Trellis`."""

    buffers: np.ndarray
    sums: np.ndarray
    unrolled: tuple


@inlined
def _size(work: Workspace) -> int:
    return len(work.unrolled) or work.buffers.shape[1]


@inlined
def _at(work: Workspace, buffer: int, row: int, column: int) -> int:
    return np.uint64(((buffer * _size(work) + row) * _size(work) + column) * LANES)


@part
def _multiply(work: Workspace, left: int, right: int, out: int, scale: float, diagonal: float, keeps: bool) -> None:
    """out = scale × left @ right + diagonal × I, added to its old value if that is kept."""
    size = _size(work)
    for row in range(size):
        for column in range(size):
            total = splat(0.0, LANES)
            for inner in range(size):
                factor = load(work.buffers, _at(work, left, row, inner), LANES)
                total = multiply_add(factor, load(work.buffers, _at(work, right, inner, column), LANES), total)
            total = multiply_add(total, scale, diagonal if row == column else 0.0)
            place = _at(work, out, row, column)
            store(work.buffers, place, total + load(work.buffers, place, LANES) if keeps else total)


@inlined
def _leaving(rates: np.ndarray, generator: int, state: int, size: int) -> float:
    total = 0.0
    for target in range(size):
        total += rates[generator, state, target] if target != state else 0.0
    return total


@part
def _load_steps(rates: np.ndarray, generator_of: np.ndarray, lapses: np.ndarray, start: int, work: Workspace) -> int:
    """Set (Q + λI) Δ / 2^halvings for a vector of intervals, and 1 / its series' row sums. Returns the halvings."""
    size = _size(work)
    jumps = 0.0
    for lane in range(LANES):
        interval = min(start + lane, lapses.size - 1)
        generator, fastest = generator_of[interval], 0.0
        for state in range(size):
            work.buffers[_STEP, state, state, lane] = _leaving(rates, generator, state, size)
            fastest = max(fastest, work.buffers[_STEP, state, state, lane])
        for state in range(size):
            for target in range(size):
                rate = (
                    fastest - work.buffers[_STEP, state, state, lane]
                    if state == target
                    else rates[generator, state, target]
                )
                work.buffers[_STEP, state, target, lane] = rate * lapses[interval]
        work.sums[lane] = fastest * lapses[interval]
        jumps = max(jumps, work.sums[lane])
    halvings, share = 0, 1.0
    while halvings < _MOST_HALVINGS and share * _PIECES_PER_JUMP * (jumps + size - 1) > 1:
        halvings, share = halvings + 1, share / 2
    for cell in range(size * size):
        store(work.buffers, _at(work, _STEP, 0, cell), load(work.buffers, _at(work, _STEP, 0, cell), LANES) * share)
    series = splat(1.0, LANES)
    for term in range(_TERMS, 0, -1):
        series = multiply_add(series, load(work.sums, 0, LANES) * (share / term), 1.0)
    store(work.sums, 0, series)
    for lane in range(LANES):
        work.sums[lane] = 1 / work.sums[lane]
    return halvings


@part
def _exponentiate(work: Workspace, halvings: int, has_tangent: bool) -> int:
    """The exponential, and its derivative along the direction. Returns 1 if they end in the "next" buffers, else 0."""
    size = _size(work)
    for row in range(size):
        for column in range(size):
            step = load(work.buffers, _at(work, _STEP, row, column), LANES)
            store(
                work.buffers,
                _at(work, _POWER, row, column),
                multiply_add(step, 1 / _TERMS, 1.0 if row == column else 0.0),
            )
            direction = load(work.buffers, _at(work, _DIRECTION, row, column), LANES)
            store(work.buffers, _at(work, _TANGENT, row, column), direction * (0.5**halvings / _TERMS))
    now = 0
    for term in range(_TERMS - 1, 0, -1):
        if has_tangent:
            _multiply(work, _DIRECTION, _POWER + now, _NEXT_TANGENT - now, 0.5**halvings / term, 0.0, False)
            _multiply(work, _STEP, _TANGENT + now, _NEXT_TANGENT - now, 1 / term, 0.0, True)
        _multiply(work, _STEP, _POWER + now, _NEXT_POWER - now, 1 / term, 1.0, False)
        now = 1 - now
    scale = load(work.sums, 0, LANES)
    for buffer in (_POWER + now, _TANGENT + now):
        for cell in range(size * size):
            store(
                work.buffers, _at(work, buffer, 0, cell), load(work.buffers, _at(work, buffer, 0, cell), LANES) * scale
            )
    for _ in range(halvings):
        if has_tangent:
            _multiply(work, _TANGENT + now, _POWER + now, _NEXT_TANGENT - now, 1.0, 0.0, False)
            _multiply(work, _POWER + now, _TANGENT + now, _NEXT_TANGENT - now, 1.0, 0.0, True)
        _multiply(work, _POWER + now, _POWER + now, _NEXT_POWER - now, 1.0, 0.0, False)
        now = 1 - now
    return now


@kernel
def fill_exponentials(
    rates: np.ndarray, intervals: tuple, exact: np.ndarray, tables: np.ndarray, work: Workspace
) -> None:
    """`intervals` holds each one's generator, length and timing. The diagonal of `rates` is not read."""
    generator_of, lapses, timings = intervals
    size = _size(work)
    for start in range(0, lapses.size, LANES):
        power = _POWER + _exponentiate(work, _load_steps(rates, generator_of, lapses, start, work), False)
        for interval in range(start, min(start + LANES, lapses.size)):
            lane = interval - start
            for row in range(size):
                # Squaring multiplies the rounding of a row's sum, which is known to be 1.
                total = 0.0
                for column in range(size):
                    total += work.buffers[power, row, column, lane]
                scale = 1 / total
                for column in range(size):
                    tables[interval, row, column] = work.buffers[power, row, column, lane] * scale
                for end in exact:
                    if timings[interval] != UNTIMED and row != end:
                        density = 0.0
                        for last in range(size if timings[interval] == ENTERS_NOW else 0):
                            density += tables[interval, row, last] * rates[generator_of[interval], last, end]
                        tables[interval, row, end] = density


@part
def _load_direction(
    rates: np.ndarray,
    generator: int,
    timing: int,
    exact: np.ndarray,
    cotangents: np.ndarray,
    interval: int,
    work: Workspace,
    lane: int,
) -> None:
    """The transposed gradient in exp(QΔ), from that in a table whose timed columns are densities."""
    size = _size(work)
    for row in range(size):
        for column in range(size):
            work.buffers[_DIRECTION, column, row, lane] = cotangents[interval, row, column]
        for end in exact:
            if timing != UNTIMED and row != end:
                work.buffers[_DIRECTION, end, row, lane] = 0.0
                for last in range(size if timing == ENTERS_NOW else 0):
                    work.buffers[_DIRECTION, last, row, lane] += (
                        cotangents[interval, row, end] * rates[generator, last, end]
                    )


@kernel
def add_gradients(
    rates: np.ndarray,
    intervals: tuple,
    exact: np.ndarray,
    cotangents: np.ndarray,
    of_rates: np.ndarray,
    work: Workspace,
) -> None:
    """Add the gradient of Σ cotangents × tables in the rates off the diagonal. Those out of an exact state get none.

    The gradient of tr(Gᵀ exp(X)) is the transposed derivative of exp at X along Gᵀ, so no power has to be stored.
    """
    generator_of, lapses, timings = intervals
    size = _size(work)
    for start in range(0, lapses.size, LANES):
        stop = min(start + LANES, lapses.size)
        for interval in range(start, stop):
            generator = generator_of[interval]
            _load_direction(rates, generator, timings[interval], exact, cotangents, interval, work, interval - start)
        now = _exponentiate(work, _load_steps(rates, generator_of, lapses, start, work), True)
        for interval in range(start, stop):
            lane, generator = interval - start, generator_of[interval]
            for row in range(size):
                stay = work.buffers[_TANGENT + now, row, row, lane]
                for column in range(size):
                    of_rates[generator, row, column] += lapses[interval] * (
                        work.buffers[_TANGENT + now, column, row, lane] - stay
                    )
                for end in exact:
                    for last in range(size if timings[interval] == ENTERS_NOW and row != end else 0):
                        of_rates[generator, last, end] += (
                            cotangents[interval, row, end] * work.buffers[_POWER + now, row, last, lane]
                        )
    for generator in range(len(of_rates)):
        for end in exact:
            for column in range(size):
                of_rates[generator, end, column] = 0.0
