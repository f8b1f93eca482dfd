"""Block Gibbs sweeps of a restricted Boltzmann machine.

Parameters here are in binary coding, where a low unit adds nothing: a layer's inputs are a sum of rows of the
weights. Inputs are float32, and a draw too close to call is made again in float64, so the order in which they
are summed, which depends on the number of chains, changes no draw.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Run, Target, aligned_zeros
from .compile import kernel, part, summing
from .four_russians import LEAST_ROWS, mask_rows, product_workspace, sum_selected
from .random import ALL_BITS, ONE, STEP, mix
from .reference import copy_spins, n_rounds, row, sweep_key
from .sigmoid import WIDTH, draw_exactly, draw_quickly, safe_margin
from .simd import (
    TILE,
    bits_mask,
    convert,
    copy_transposed,
    lane_numbers,
    load,
    lowest_bit,
    mask_bits,
    select,
    splat,
    store,
    total,
    view,
)

_WORD = 64


class Layer(NamedTuple):
    """What it takes to draw one layer given the other."""

    start: int  # of its units in a state; the visible layer's is 0
    other_start: int
    rows: np.ndarray  # (other units, own units padded to whole vectors), float32; zeros follow, up to a whole tile
    sizes: np.ndarray  # for each unit, the sum of the sizes of its weights


class SweepWorkspace(NamedTuple):
    inputs: np.ndarray  # of one layer, a padded row a chain, flat
    active: np.ndarray  # each chain's high units
    n_active: np.ndarray
    drawn: np.ndarray
    bias: np.ndarray
    margin: np.ndarray


class WideWorkspace(NamedTuple):
    """For the shortcuts that pay once a layer outgrows a vector. Where it is None, they are not even compiled."""

    tables: np.ndarray
    masks: np.ndarray
    words: np.ndarray
    sums: np.ndarray


@kernel
def fill_layers(W: np.ndarray, hidden: Layer, visible: Layer) -> None:
    n_visible, n_hidden = W.shape
    for j in range(n_hidden):
        hidden.sizes[j] = 0
    for first in range(0, n_visible, TILE):
        for i in range(first, min(first + TILE, n_visible)):
            visible.sizes[i] = _copy_row(W[i], hidden.rows[i], hidden.sizes)
        for j in range(0, n_hidden, TILE):
            copy_transposed(
                hidden.rows, first * hidden.rows.shape[1] + j, visible.rows, j * visible.rows.shape[1] + first
            )


def sweep_workspace(hidden: Layer, visible: Layer, n_chains: int) -> tuple[SweepWorkspace, WideWorkspace | None]:
    width = max(hidden.rows.shape[1], visible.rows.shape[1])
    n_listed = min(n_chains, LEAST_ROWS) if width > WIDTH else n_chains
    work = SweepWorkspace(
        inputs=aligned_zeros(n_chains * width, np.float32),
        active=np.empty((n_listed, width + 1), np.uint32),
        n_active=np.empty(n_listed, np.int64),
        drawn=np.empty(width, np.int8),
        bias=np.zeros(width, np.float32),
        margin=np.zeros(width, np.float32),
    )
    if width <= WIDTH:
        return work, None
    wide = WideWorkspace(
        tables=product_workspace(n_chains),
        masks=np.empty((width // 32, n_chains), np.uint32),
        words=np.empty((_WORD, -(-len(hidden.sizes) // _WORD)), np.uint64),
        sums=np.empty((_WORD, _WORD)),
    )
    return work, wide


@kernel
def run_rbm(
    W: np.ndarray,
    hidden: Layer,
    visible: Layer,
    target: Target,
    run: Run,
    work: SweepWorkspace,
    wide: WideWorkspace | None,
) -> None:
    """A sweep draws the hidden layer, then the visible one. `W` is in the caller's precision, and may be padded."""
    n_chains = len(run.spins)
    for draw in range(n_rounds(run)):
        for sweep in range(run.sweeps):
            for layer in (hidden, visible):
                n_other, padded = layer.rows.shape
                if wide is not None and n_chains >= LEAST_ROWS:
                    mask_rows(run.spins, layer.other_start, n_other, wide.masks)
                    n_terms = sum_selected(wide.masks, layer.rows, wide.tables, work.inputs)
                else:
                    n_terms = _list_high(run.spins, layer.other_start, n_other, work.active, work.n_active)
                    _sum_rows(layer, work.active, work.n_active, work.inputs)
                _fill_margin(layer, n_terms, abs(target.beta), work.margin)
                for chain in range(n_chains):
                    if chain < max(len(target.fields), len(target.clamp)):
                        _fill_bias(layer, target, chain, work.bias)
                    key = sweep_key(run, chain, draw, sweep)
                    inputs = work.inputs[chain * padded :]
                    _draw_layer(
                        W, layer, target, chain, inputs, work.bias, work.margin, work.drawn, run.spins[chain], key
                    )
        if run.totals.shape[1]:
            _record(W, target, run, draw)
            if wide is not None and len(hidden.sizes) >= _WORD:
                _record_wide_pairs(W, run, draw, wide)


@part
def _list_high(spins: np.ndarray, start: int, size: int, active: np.ndarray, n_active: np.ndarray) -> int:
    """List each chain's high units among ``spins[:, start : start + size]``, and give the longest list's length."""
    longest = 0
    for chain in range(len(spins)):
        x = spins[chain, start : start + size]
        listed = active[chain]
        count = np.uint64(0)
        for unit in range(len(x)):
            listed[count] = unit
            count += np.uint64(x[unit] > 0)
        n_active[chain] = count
        longest = max(longest, np.int64(count))
    return longest


@part
def _sum_rows(layer: Layer, active: np.ndarray, n_active: np.ndarray, sums: np.ndarray) -> None:
    """Columns are outermost, so that all chains use a strip of the weights while it is in the cache."""
    width = layer.rows.shape[1]
    for column in range(0, len(layer.sizes), WIDTH):
        for chain in range(len(n_active)):
            subtotal = splat(np.float32(0), WIDTH)
            for unit in active[chain, : n_active[chain]]:
                subtotal += load(layer.rows, unit * width + column, WIDTH)
            store(sums, chain * width + column, subtotal)


@part
def _fill_margin(layer: Layer, n_terms: int, scale: float, margin: np.ndarray) -> None:
    for unit in range(len(layer.sizes)):
        margin[unit] = safe_margin(n_terms, scale * layer.sizes[unit])


@part
def _fill_bias(layer: Layer, target: Target, chain: int, bias: np.ndarray) -> None:
    fields = row(target.fields, chain)[layer.start :]
    clamp = row(target.clamp, chain)[layer.start :]
    for unit in range(len(layer.sizes)):
        bias[unit] = clamp[unit] * np.inf if clamp[unit] else target.beta * fields[unit]


@part
def _draw_layer(
    W: np.ndarray,
    layer: Layer,
    target: Target,
    chain: int,
    inputs: np.ndarray,
    bias: np.ndarray,
    margin: np.ndarray,
    drawn: np.ndarray,
    x: np.ndarray,
    key: np.uint64,
) -> None:
    n_units = len(layer.sizes)
    # The visible layer's random numbers start at position 0, and the hidden layer's on a later whole vector.
    first_position = layer.start * WIDTH
    for first in range(0, n_units, WIDTH):
        log_odds = load(inputs, first, WIDTH) * target.beta + load(bias, first, WIDTH)
        bits = view(mix((lane_numbers(8) + (first_position + first) // 4) * STEP + key), np.uint16)
        spins, unsure = draw_quickly(log_odds, bits, load(margin, first, WIDTH))
        store(drawn, first, spins)
        while unsure:
            unit = first + lowest_bit(unsure)
            unsure &= unsure - ONE
            if unit < n_units:
                field = row(target.fields, chain)[layer.start + unit] + _exact_input(W, layer, unit, x)
                clamp = row(target.clamp, chain)[layer.start + unit]
                drawn[unit] = clamp if clamp else draw_exactly(target.beta * field, key, first_position + unit)
    copy_spins(drawn[:n_units], x[layer.start :])


@part
def _exact_input(W: np.ndarray, layer: Layer, unit: int, x: np.ndarray) -> float:
    if layer.start == 0:
        return _sum_high(W[unit], x[len(W) :])
    subtotal = 0.0
    for other in range(len(W)):
        if x[other] > 0:
            subtotal += W[other, unit]
    return subtotal


@part
def _record(W: np.ndarray, target: Target, run: Run, draw: int) -> None:
    """All but the pairs of a hidden layer that fills a word."""
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        spin_sum = 0
        for unit in range(len(x)):
            spin_sum += x[unit]
        exponent = _sum_high(row(target.fields, chain), x)
        if len(x) - len(W) < _WORD:
            for unit in range(len(W)):
                exponent += _sum_high(W[unit], x[len(W) :]) if x[unit] > 0 else 0.0
        run.totals[chain, draw, 0] = exponent
        run.totals[chain, draw, 1] = spin_sum
        if run.states.shape[1]:
            copy_spins(x, run.states[chain, draw])


@part
def _record_wide_pairs(W: np.ndarray, run: Run, draw: int, wide: WideWorkspace) -> None:
    for first in range(0, len(run.spins), _WORD):
        spins = run.spins[first : first + _WORD]
        _sum_pairs(W, spins, wide.words, wide.sums)
        for chain in range(len(spins)):
            run.totals[first + chain, draw, 0] += total(load(wide.sums, chain * _WORD, _WORD))


@part
def _sum_pairs(W: np.ndarray, spins: np.ndarray, words: np.ndarray, sums: np.ndarray) -> None:
    """Each chain's v W h in float64, spread over 64 lanes. A row of weights is fetched once for all chains."""
    n_visible, width = W.shape
    n_hidden = spins.shape[1] - n_visible
    last = n_hidden - _WORD  # The last word overlaps its neighbour, and drops the bits that they share.
    for chain in range(len(spins)):
        store(sums, chain * _WORD, splat(0.0, _WORD))
        for word in range(words.shape[1]):
            start = min(word * _WORD, last)
            bits = mask_bits(load(spins, chain * spins.shape[1] + n_visible + start, _WORD) > 0)
            words[chain, word] = bits & ALL_BITS << np.uint64(word * _WORD - start)
    for unit in range(n_visible):
        high = np.uint64(0)
        for chain in range(len(spins)):
            high |= np.uint64(spins[chain, unit] > 0) << np.uint64(chain)
        while high:
            chain = lowest_bit(high)
            high &= high - ONE
            subtotal = load(sums, chain * _WORD, _WORD)
            for word in range(words.shape[1]):
                weights = convert(load(W, unit * width + min(word * _WORD, last), _WORD), np.float64)
                subtotal = select(bits_mask(words[chain, word]), subtotal + weights, subtotal)
            store(sums, chain * _WORD, subtotal)


@summing
def _sum_high(values: np.ndarray, x: np.ndarray) -> float:
    subtotal = 0.0
    for unit in range(len(x)):
        subtotal += np.float64(values[unit]) * (x[unit] > 0)
    return subtotal


@summing
def _copy_row(weights: np.ndarray, copy: np.ndarray, column_sizes: np.ndarray) -> float:
    """Copy a row, add its sizes to their columns', and give their sum."""
    subtotal = np.float32(0)
    for unit in range(len(weights)):
        copy[unit] = weights[unit]
        size = abs(np.float32(weights[unit]))
        column_sizes[unit] += size
        subtotal += size
    return subtotal
