"""Exact sums for an RBM: over the states of the smaller layer, with the larger summed out in closed form.

In binary coding a state s of the smaller layer weighs exp(c.s) prod_i (1 + exp(x_i)), with x = a + W s.
Splitting s into inner and outer bits splits exp(x_i) into two factors, so a term costs no exponential or
logarithm.
"""

import math
from collections.abc import Iterator

import numba
import numpy as np
from scipy.special import expit, logsumexp

from .._base.checks import TooLargeError
from .._base.memory import check_memory
from .._models.rbm import recode_rbm
from .solver import Advance, bit_table, draw_categories, summable, unwatched

MAX_TERMS = 2**35

# What one state costs besides its units, in terms.
_STATE_TERMS = 50
_INNER_BITS = 7
_TERMS_AT_ONCE = 2**24
_SAFE_EXPONENT = 300.0

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


def rbm_exact_seconds(n_visible: int, n_hidden: int) -> float:
    """About how long one gradient takes. Infinite past the limit."""
    smaller, larger = sorted((int(n_visible), int(n_hidden)))
    terms = (larger + _STATE_TERMS) << min(smaller, 64)
    return 6e-5 + 8e-10 * terms if terms <= MAX_TERMS else math.inf


def check_rbm_size(n_visible: int, n_hidden: int) -> None:
    if math.isinf(rbm_exact_seconds(n_visible, n_hidden)):
        smaller, larger = sorted((n_visible, n_hidden))
        raise TooLargeError(
            f"An RBM of {n_visible:,} visible and {n_hidden:,} hidden units is too large for exact "
            f"inference: it would sum 2^{smaller} states of the smaller layer, and beside {larger:,} units "
            f"the limit is 2^{int(math.log2(MAX_TERMS / (larger + _STATE_TERMS)))}. Use a smaller layer, "
            "estimate means from the draws of `simulate`, or infer parameters with `pymc_ising.sample`, "
            "which needs no log Z."
        )


@np.errstate(under="ignore")
def rbm_log_z(
    W: np.ndarray, b_visible: np.ndarray, b_hidden: np.ndarray, encoding: str, advance: Advance = unwatched
) -> float:
    """log Z, or NaN if a parameter is not finite."""
    if not summable(W, b_visible, b_hidden):
        return np.nan
    layers = _Layers(W, b_visible, b_hidden, encoding)
    return layers.shift + float(np.logaddexp.reduce(layers.log_totals(advance)))


@np.errstate(under="ignore")
def rbm_moments(
    W: np.ndarray, b_visible: np.ndarray, b_hidden: np.ndarray, encoding: str, advance: Advance = unwatched
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """log Z and its gradient, in the model's coding: E[v h], E[v] and E[h]."""
    if not summable(W, b_visible, b_hidden):
        return np.nan, np.full(W.shape, np.nan), np.full(len(W), np.nan), np.full(W.shape[1], np.nan)
    layers = _Layers(W, b_visible, b_hidden, encoding)
    log_z, products, larger, smaller = layers.moments(advance)
    if encoding == "spin":
        products = 4 * products - 2 * larger[:, None] - 2 * smaller + 1
        larger, smaller = 2 * larger - 1, 2 * smaller - 1
    if layers.swapped:
        return log_z, np.ascontiguousarray(products.T), smaller, larger
    return log_z, products, larger, smaller


@np.errstate(under="ignore")
def rbm_draw(
    W: np.ndarray,
    b_visible: np.ndarray,
    b_hidden: np.ndarray,
    encoding: str,
    draws: int,
    rng: np.random.Generator,
    advance: Advance = unwatched,
) -> np.ndarray:
    """Independent int8 spins of both layers, visible first: shape (draws, n_visible + n_hidden)."""
    if not summable(W, b_visible, b_hidden):
        raise ValueError("There is no distribution to draw from: every weight and bias must be finite.")
    check_memory(draws * (sum(W.shape) + 32.0), f"{draws:,} exact draws", "Ask for fewer at a time.")
    layers = _Layers(W, b_visible, b_hidden, encoding)
    states = layers.draw_states(draws, rng, advance)
    spins = np.empty((draws, sum(W.shape)), np.int8)
    visible, hidden = np.split(spins, [len(W)], axis=1)
    larger, smaller = (hidden, visible) if layers.swapped else (visible, hidden)
    step = max(1, 2**18 // spins.shape[1])
    for start in range(0, draws, step):
        rows = slice(start, start + step)
        bits = states[rows, None] >> np.arange(smaller.shape[1]) & 1
        chances = expit(bits @ layers.W.T + layers.a)
        smaller[rows], larger[rows] = 2 * bits - 1, 2 * (rng.random(chances.shape) < chances) - 1
    return spins


class _Layers:
    """An RBM in binary coding, with `W` as larger by smaller layer. Its states go by in chunks."""

    @np.errstate(under="ignore")
    def __init__(self, W: np.ndarray, b_visible: np.ndarray, b_hidden: np.ndarray, encoding: str) -> None:
        W, a, c = (np.asarray(part, np.float64) for part in (W, b_visible, b_hidden))
        if W.shape != a.shape + c.shape:
            raise ValueError(f"`W` has shape {W.shape}, but the biases have shapes {a.shape} and {c.shape}.")
        check_rbm_size(*W.shape)
        W, a, c, self.shift = recode_rbm(W, a, c, encoding, "binary")
        self.swapped = len(a) < len(c)
        self.W, self.a, self.c = (W.T, c, a) if self.swapped else (W, a, c)
        larger, smaller = self.W.shape
        self.inner = min(smaller, _INNER_BITS, max(1, (_TERMS_AT_ONCE // 8 // larger).bit_length()))
        self.inner_bits = bit_table(self.inner)
        self.inner_inputs = self.W[:, : self.inner] @ self.inner_bits.T
        self.tops = self.inner_inputs.max(axis=1)
        self.inner_factors = np.exp(self.inner_inputs - self.tops[:, None])
        step = max(1, _TERMS_AT_ONCE // (larger + _STATE_TERMS) >> self.inner)
        self.n_outer = 2 ** (smaller - self.inner)
        self.chunks = range(0, self.n_outer, step)

    def weigh(self, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """A chunk's outer bits, their inputs to the larger layer, its states' weights, and their log scale."""
        numbers = np.arange(start, min(start + self.chunks.step, self.n_outer))
        bits = (numbers[:, None] >> np.arange(len(self.c) - self.inner) & 1).astype(float)
        inputs = bits @ self.W[:, self.inner :].T + self.a
        log_weights = (bits @ self.c[self.inner :])[:, None] + self.inner_bits @ self.c[: self.inner]
        _add_softplus(inputs, self.inner_inputs, self.tops, self.inner_factors, log_weights)
        top = float(log_weights.max())
        return bits, inputs, np.exp(np.maximum(log_weights - top, -_SAFE_EXPONENT)), top

    def _each_chunk(self, advance: Advance) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
        for start in self.chunks:
            yield self.weigh(start)
            advance(1 / len(self.chunks))

    def log_totals(self, advance: Advance) -> np.ndarray:
        return np.array([top + math.log(weights.sum()) for *_, weights, top in self._each_chunk(advance)])

    def moments(self, advance: Advance) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        # Weighted sums of [larger layer, 1] times [smaller layer, 1].
        sums, scale = np.zeros((len(self.a) + 1, len(self.c) + 1)), -math.inf
        for bits, inputs, weights, top in self._each_chunk(advance):
            by_inner = np.zeros((len(sums), len(self.inner_bits)))
            by_outer = np.empty((len(sums), len(bits)))
            by_inner[-1], by_outer[-1] = weights.sum(axis=0), weights.sum(axis=1)
            _sum_chances(inputs, self.inner_inputs, self.tops, self.inner_factors, weights, by_inner, by_outer)
            part = np.column_stack([by_inner @ self.inner_bits, by_outer @ bits, by_outer.sum(axis=1)])
            highest = max(scale, top)
            sums, scale = sums * math.exp(scale - highest) + part * math.exp(top - highest), highest
        means = sums / sums[-1, -1]
        log_z = self.shift + scale + math.log(sums[-1, -1])
        return log_z, means[:-1, :-1].copy(), means[:-1, -1].copy(), means[-1, :-1].copy()

    def draw_states(self, draws: int, rng: np.random.Generator, advance: Advance) -> np.ndarray:
        """Numbers of states of the smaller layer: first a chunk for each draw, then a state within it."""
        log_totals = self.log_totals(lambda share: advance(share / 2)) if len(self.chunks) > 1 else np.zeros(1)
        chunks = draw_categories(np.exp(log_totals - logsumexp(log_totals)), draws, rng)
        states = np.empty(draws, np.int64)
        for chunk in np.unique(chunks):
            rows, start = np.flatnonzero(chunks == chunk), self.chunks[chunk]
            states[rows] = (start << self.inner) + draw_categories(self.weigh(start)[2], len(rows), rng)
            advance(len(rows) / draws / 2)
        return states


@_compiled
def _add_softplus(
    outer: np.ndarray, inner: np.ndarray, tops: np.ndarray, factors: np.ndarray, log_weights: np.ndarray
) -> None:
    """Add the sum over units i of softplus(outer[r, i] + inner[i, k]) to `log_weights[r, k]`."""
    n_units, lanes = inner.shape
    product = np.ones(lanes)
    for row in range(len(outer)):
        room = _SAFE_EXPONENT
        for unit in range(n_units):
            highest = outer[row, unit] + tops[unit]
            if highest > _SAFE_EXPONENT:
                for k in range(lanes):
                    x = outer[row, unit] + inner[unit, k]
                    log_weights[row, k] += max(x, 0.0) + (math.log1p(math.exp(-abs(x))) if abs(x) < 40 else 0.0)
            else:
                gain = math.exp(highest)
                for k in range(lanes):
                    product[k] *= 1 + gain * factors[unit, k]
                room -= max(highest, 0.0) + 0.7
            if room < 0 or unit == n_units - 1:
                for k in range(lanes):
                    log_weights[row, k] += math.log(product[k])
                    product[k] = 1.0
                room = _SAFE_EXPONENT


@_compiled
def _sum_chances(
    outer: np.ndarray,
    inner: np.ndarray,
    tops: np.ndarray,
    factors: np.ndarray,
    weights: np.ndarray,
    by_inner: np.ndarray,
    by_outer: np.ndarray,
) -> None:
    """Sum weights[r, k] sigmoid(outer[r, i] + inner[i, k]) over r into `by_inner`, over k into `by_outer`."""
    n_units, lanes = inner.shape
    for unit in range(n_units):
        for row in range(len(outer)):
            highest, total = outer[row, unit] + tops[unit], 0.0
            if highest > _SAFE_EXPONENT:
                for k in range(lanes):
                    term = weights[row, k] / (1 + math.exp(min(-outer[row, unit] - inner[unit, k], 700.0)))
                    by_inner[unit, k] += term
                    total += term
            else:
                gain = math.exp(highest)
                for k in range(lanes):
                    odds = gain * factors[unit, k]
                    term = weights[row, k] * odds / (1 + odds)
                    by_inner[unit, k] += term
                    total += term
            by_outer[unit, row] = total
