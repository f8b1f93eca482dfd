"""Exact sums for an RBM: over the states of the smaller layer, with the larger summed out in closed form.

In binary coding a state s of the smaller layer weighs exp(c.s) prod_i (1 + exp(x_i)), with x = a + W s.
Splitting s into inner and outer bits splits exp(x_i) into two factors, so a term costs no exponential or
logarithm.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logsumexp

from .._base.checks import TooLargeError
from .._kernels.compile import fastmath_kernel
from .solver import Advance, Moments, Solver, bit_table, draw_categories, unwatched

MAX_TERMS = 2**35

# What one state costs besides its units, in terms.
_STATE_TERMS = 50
_INNER_BITS = 7
_TERMS_AT_ONCE = 2**24
_SAFE_EXPONENT = 300.0


def rbm_exact_seconds(n_visible: int, n_hidden: int) -> float:
    """About how long one gradient takes. Infinite past the limit."""
    smaller, larger = sorted((int(n_visible), int(n_hidden)))
    terms = (larger + _STATE_TERMS) << min(smaller, 64)
    return 6e-5 + 8e-10 * terms if terms <= MAX_TERMS else math.inf


class RBMSolver(Solver):
    """In binary coding. The couplings are W, and the fields both layers' biases. Clamps may leave a layer empty."""

    method = "enumeration"

    def __init__(self, n_visible: int, n_hidden: int) -> None:
        super().__init__((n_visible, n_hidden), n_visible + n_hidden, n_visible + n_hidden)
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
    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float:
        return float(np.logaddexp.reduce(_Layers(J, b).log_totals(advance)))

    @np.errstate(under="ignore")
    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        layers = _Layers(J, b)
        log_z, products, larger, smaller = layers.moments(advance)
        if layers.swapped:
            return log_z, np.ascontiguousarray(products.T), np.append(smaller, larger)
        return log_z, products, np.append(larger, smaller)

    @np.errstate(under="ignore")
    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        if not J.size:
            return np.where(rng.logistic(size=(draws, len(b))) < b, np.int8(1), np.int8(-1))
        layers = _Layers(J, b)
        states = layers.draw_states(draws, rng)
        spins = np.empty((draws, len(b)), np.int8)
        visible, hidden = np.split(spins, [len(J)], axis=1)
        larger, smaller = (hidden, visible) if layers.swapped else (visible, hidden)
        step = max(1, 2**18 // len(b))
        for start in range(0, draws, step):
            rows = slice(start, start + step)
            bits = states[rows, None] >> np.arange(smaller.shape[1]) & 1
            probabilities = expit(bits @ layers.W.T + layers.a)
            smaller[rows] = 2 * bits - 1
            larger[rows] = 2 * (rng.random(probabilities.shape) < probabilities) - 1
        return spins


class _Layers:
    """An RBM in binary coding, with `W` as larger by smaller layer. Its states go by in chunks."""

    def __init__(self, W: np.ndarray, biases: np.ndarray) -> None:
        a, c = np.split(biases, [len(W)])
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
        sums = np.zeros((len(self.a) + 1, len(self.c) + 1))
        scale = -math.inf
        for bits, inputs, weights, top in self._each_chunk(advance):
            by_inner = np.zeros((len(sums), len(self.inner_bits)))
            by_outer = np.empty((len(sums), len(bits)))
            by_inner[-1] = weights.sum(axis=0)
            by_outer[-1] = weights.sum(axis=1)
            _sum_sigmoids(inputs, self.inner_inputs, self.tops, self.inner_factors, weights, by_inner, by_outer)
            part = np.column_stack([by_inner @ self.inner_bits, by_outer @ bits, by_outer.sum(axis=1)])
            highest = max(scale, top)
            sums = sums * math.exp(scale - highest) + part * math.exp(top - highest)
            scale = highest
        means = sums / sums[-1, -1]
        log_z = scale + math.log(sums[-1, -1])
        return log_z, means[:-1, :-1].copy(), means[:-1, -1].copy(), means[-1, :-1].copy()

    def draw_states(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Numbers of states of the smaller layer: first a chunk for each draw, then a state within it."""
        log_totals = self.log_totals(unwatched) if len(self.chunks) > 1 else np.zeros(1)
        chunks = draw_categories(np.exp(log_totals - logsumexp(log_totals)), draws, rng)
        states = np.empty(draws, np.int64)
        for chunk in np.unique(chunks):
            rows = np.flatnonzero(chunks == chunk)
            start = self.chunks[chunk]
            states[rows] = (start << self.inner) + draw_categories(self.weigh(start)[2], len(rows), rng)
        return states


@fastmath_kernel
def _add_softplus(
    outer: np.ndarray, inner: np.ndarray, tops: np.ndarray, factors: np.ndarray, log_weights: np.ndarray
) -> None:
    """Add the sum over units i of softplus(outer[r, i] + inner[i, k]) to `log_weights[r, k]`."""
    n_units, lanes = inner.shape
    product = np.ones(lanes)
    for row in range(len(outer)):
        headroom = _SAFE_EXPONENT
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
                headroom -= max(highest, 0.0) + 0.7
            if headroom < 0 or unit == n_units - 1:
                for k in range(lanes):
                    log_weights[row, k] += math.log(product[k])
                    product[k] = 1.0
                headroom = _SAFE_EXPONENT


@fastmath_kernel
def _sum_sigmoids(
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
            highest = outer[row, unit] + tops[unit]
            total = 0.0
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
