"""Block Gibbs sweeps of a restricted Boltzmann machine.

Parameters here are in binary coding, where a low unit adds nothing: a layer's inputs are then a sum of a few rows
of the weights, which beats a matrix product until about a third of the units are high. Inputs are float32, and a draw
too close to call is made again in float64, so neither the choice nor BLAS's rounding changes a draw.
"""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Run, Target
from .compile import allocating_kernel, kernel, part, summing
from .random import ONE, STEP, mix
from .reference import copy_spins, n_rounds, row, sweep_key
from .sigmoid import WIDTH, draw_exactly, draw_quickly, safe_margin
from .simd import lane_numbers, load, lowest_bit, splat, store, view

_TILE = 4 * WIDTH
_DENSE_FROM = 0.35
_BLAS_FROM_CHAINS = 8


class Layer(NamedTuple):
    """What it takes to draw one layer given the other."""

    start: int  # of its units in a state
    other_start: int
    exact: np.ndarray  # (own units, other units), in the caller's precision
    rows: np.ndarray  # (other units, own units padded to whole vectors), float32
    margin: np.ndarray


@kernel
def fill_layer(layer: Layer, beta: float) -> None:
    """The margins, once `exact` holds the weights."""
    for unit in range(len(layer.exact)):
        layer.margin[unit] = safe_margin(layer.exact.shape[1], abs(beta) * _size(layer.exact[unit]))


@allocating_kernel
def run_rbm(hidden: Layer, visible: Layer, target: Target, run: Run) -> None:
    """A sweep draws the hidden layer, then the visible one. ``target.J`` is not used."""
    n_chains = len(run.spins)
    width = max(hidden.rows.shape[1], visible.rows.shape[1])
    inputs, high = np.empty(n_chains * width, np.float32), np.empty(n_chains * width, np.float32)
    active, n_active = np.empty((n_chains, width + 1), np.uint32), np.empty(n_chains, np.int64)
    bias, drawn = np.zeros(width, np.float32), np.empty(width, np.int8)
    for draw in range(n_rounds(run)):
        for sweep in range(run.sweeps):
            for layer in (hidden, visible):
                n_other, padded = layer.rows.shape
                by_chain = inputs[: n_chains * padded].reshape(n_chains, padded)
                n_high = list_high(run.spins, layer.other_start, n_other, active, n_active)
                if n_chains >= _BLAS_FROM_CHAINS and n_high > _DENSE_FROM * n_chains * n_other:
                    others = high[: n_chains * n_other].reshape(n_chains, n_other)
                    _as_floats(run.spins, layer.other_start, others)
                    np.dot(others, layer.rows, by_chain)
                else:
                    sum_rows(layer.rows, active, n_active, by_chain)
                for chain in range(n_chains):
                    if chain < max(len(target.fields), len(target.clamp)):
                        _fill_bias(layer, target, chain, bias)
                    key = sweep_key(run, chain, draw, sweep)
                    _draw_layer(layer, target, chain, by_chain[chain], bias, drawn, run.spins[chain], key)
        if run.totals.shape[1]:
            for chain in range(n_chains):
                _record(visible, target, run, chain, draw)


@part
def list_high(spins: np.ndarray, start: int, size: int, active: np.ndarray, n_active: np.ndarray) -> int:
    """List each chain's high units among ``spins[:, start : start + size]``, and count them all."""
    n_high = 0
    for chain in range(len(spins)):
        x, listed, count = spins[chain, start : start + size], active[chain], np.uint64(0)
        for unit in range(len(x)):
            listed[count] = unit
            count += np.uint64(x[unit] > 0)
        n_active[chain] = count
        n_high += np.int64(count)
    return n_high


@part
def sum_rows(rows: np.ndarray, active: np.ndarray, n_active: np.ndarray, sums: np.ndarray) -> None:
    """Tiles are outermost, so that all chains use a tile of the weights while it is in the cache."""
    width = rows.shape[1]
    tiled = width - width % _TILE
    for column in range(0, tiled, _TILE):
        for chain in range(len(sums)):
            wide = splat(np.float32(0), _TILE)
            for unit in active[chain, : n_active[chain]]:
                wide += load(rows, unit * width + column, _TILE)
            store(sums, chain * width + column, wide)
    for column in range(tiled, width, WIDTH):
        for chain in range(len(sums)):
            narrow = splat(np.float32(0), WIDTH)
            for unit in active[chain, : n_active[chain]]:
                narrow += load(rows, unit * width + column, WIDTH)
            store(sums, chain * width + column, narrow)


@part
def _as_floats(spins: np.ndarray, start: int, floats: np.ndarray) -> None:
    for chain in range(len(spins)):
        x, out = spins[chain, start : start + floats.shape[1]], floats[chain]
        for unit in range(len(x)):
            out[unit] = x[unit] > 0


@part
def _fill_bias(layer: Layer, target: Target, chain: int, bias: np.ndarray) -> None:
    fields, clamp = row(target.fields, chain)[layer.start :], row(target.clamp, chain)[layer.start :]
    for unit in range(len(layer.exact)):
        bias[unit] = clamp[unit] * np.inf if clamp[unit] else target.beta * fields[unit]


@part
def _draw_layer(
    layer: Layer,
    target: Target,
    chain: int,
    inputs: np.ndarray,
    bias: np.ndarray,
    drawn: np.ndarray,
    x: np.ndarray,
    key: Any,
) -> None:
    n_units, n_other = layer.exact.shape
    # The visible layer's random numbers start at position 0, and the hidden layer's on a later whole vector.
    first_position = layer.start * WIDTH
    for first in range(0, n_units, WIDTH):
        log_odds = load(inputs, first, WIDTH) * target.beta + load(bias, first, WIDTH)
        bits = view(mix((lane_numbers(8) + (first_position + first) // 4) * STEP + key), np.uint16)
        spins, unsure = draw_quickly(log_odds, bits, load(layer.margin, first, WIDTH))
        store(drawn, first, spins)
        while unsure:
            unit = first + lowest_bit(unsure)
            unsure &= unsure - ONE
            if unit < n_units:
                others = x[layer.other_start : layer.other_start + n_other]
                field = row(target.fields, chain)[layer.start + unit] + _sum_high(layer.exact[unit], others)
                clamp = row(target.clamp, chain)[layer.start + unit]
                drawn[unit] = (
                    clamp if clamp else draw_exactly(target.beta * field, key, first_position + unit)
                )
    copy_spins(drawn[:n_units], x[layer.start :])


@part
def _record(visible: Layer, target: Target, run: Run, chain: int, draw: int) -> None:
    x = run.spins[chain]
    exponent, spin_sum = _sum_high(row(target.fields, chain), x), 0
    for unit in range(len(x)):
        spin_sum += x[unit]
        if unit < visible.other_start and x[unit] > 0:
            exponent += _sum_high(visible.exact[unit], x[visible.other_start :])
    run.totals[chain, draw, 0], run.totals[chain, draw, 1] = exponent, spin_sum
    if run.states.shape[1]:
        copy_spins(x, run.states[chain, draw])


@summing
def _sum_high(values: np.ndarray, x: np.ndarray) -> float:
    total = 0.0
    for unit in range(len(x)):
        total += np.float64(values[unit]) * (x[unit] > 0)
    return total


@summing
def _size(values: np.ndarray) -> float:
    total = 0.0
    for unit in range(len(values)):
        total += abs(values[unit])
    return total
