"""A learner's step, in one pass over the parameters, and the order in which it meets the rows.

Steps are taken in centred coordinates, where the exponent is Σ w (x − m)(x′ − m′) + Σ b (x − m) for offsets m. The
stored parameters are the plain ones, so a step in a weight also moves the biases at its two ends.
See Montavon and Müller (2012), "Deep Boltzmann machines and the centering trick".
"""

from typing import NamedTuple

import numpy as np

from .compile import fastmath_kernel, kernel, pasted
from .random import STEP, mix

MOMENTUM = 0.9
SQUARE_MEMORY = 0.999
# Keeps the running means of a gradient that is exactly zero out of the slow subnormal range.
_NUDGE = np.float32(1e-15)
_FIRST_SHARE = np.float32(1 - MOMENTUM)
_SECOND_SHARE = np.float32(1 - SQUARE_MEMORY)


class Moving(NamedTuple):
    """Flat float32 arrays, weights then biases: the parameters, and running means of the gradient and its square."""

    values: np.ndarray
    first: np.ndarray
    second: np.ndarray


# A rule is four float32 numbers, and a step is (rule[0] × first + rule[1] × gradient) / (rule[2] × √second + rule[3]).
# Adam (Kingma and Ba, 2015), RMSProp, momentum and plain ascent are all of this form.


@pasted  # So that it takes the fastmath flags of each caller.
def optimiser_step(gradient: np.float32, first: np.ndarray, second: np.ndarray, index: int, rule: tuple) -> np.float32:
    gradient += _NUDGE
    mean = first[index] + _FIRST_SHARE * (gradient - first[index])
    square = second[index] + _SECOND_SHARE * (gradient * gradient - second[index])
    first[index] = mean
    second[index] = square
    return (rule[0] * mean + rule[1] * gradient) / (rule[2] * np.sqrt(square) + rule[3])


@fastmath_kernel
def step_matrix(
    moving: Moving, by_weight: np.ndarray, by_bias: np.ndarray, offsets: np.ndarray, decay: np.ndarray, rule: tuple
) -> None:
    """Step the weights of an RBM. `decay` has a value for each visible unit."""
    n_visible, n_hidden = by_weight.shape
    biases = moving.values[by_weight.size :]
    by_hidden = by_bias[n_visible:]
    hidden_offsets = offsets[n_visible:]
    # Summed apart from the biases, so that many small terms are not each rounded to a large one.
    hidden_shift = np.zeros(n_hidden, np.float32)
    for i in range(n_visible):
        row = slice(i * n_hidden, (i + 1) * n_hidden)
        weights = moving.values[row]
        first = moving.first[row]
        second = moving.second[row]
        plain = by_weight[i]
        offset = offsets[i]
        by_own = by_bias[i]
        own_decay = decay[i]
        shift = np.float32(0)
        for j in range(n_hidden):
            centred = plain[j] - offset * by_hidden[j] - by_own * hidden_offsets[j]
            step = optimiser_step(centred - own_decay * weights[j], first, second, j, rule)
            weights[j] += step
            shift += step * hidden_offsets[j]
            hidden_shift[j] += step * offset
        biases[i] -= shift
    for j in range(n_hidden):
        biases[n_visible + j] -= hidden_shift[j]


@kernel
def step_edges(
    moving: Moving,
    edges: np.ndarray,
    by_weight: np.ndarray,
    by_bias: np.ndarray,
    offsets: np.ndarray,
    decay: float,
    rule: tuple,
) -> None:
    """Step the couplings of a graph."""
    biases = moving.values[len(edges) :]
    for edge in range(len(edges)):
        i = edges[edge, 0]
        j = edges[edge, 1]
        centred = by_weight[edge] - offsets[i] * by_bias[j] - offsets[j] * by_bias[i]
        step = optimiser_step(
            np.float32(centred - decay * moving.values[edge]), moving.first, moving.second, edge, rule
        )
        moving.values[edge] += step
        biases[i] -= step * offsets[j]
        biases[j] -= step * offsets[i]


@kernel
def step_biases(moving: Moving, by_bias: np.ndarray, rule: tuple) -> None:
    start = len(moving.values) - len(by_bias)
    for site in range(len(by_bias)):
        moving.values[start + site] += optimiser_step(by_bias[site], moving.first, moving.second, start + site, rule)


@kernel
def blend(mean: np.ndarray, new: np.ndarray, share: float) -> None:
    for index in range(len(mean)):
        mean[index] += share * (new[index] - mean[index])


@kernel
def shuffled_rows(key: int, n_rows: int, position: int, rows: np.ndarray) -> None:
    """Entries from `position` on of an endless run of random permutations, none of which is ever stored.

    A Feistel network permutes the numbers below a power of four; those past the last row go through it again.
    """
    half = np.uint64(1)
    while np.uint64(1) << (half + half) < np.uint64(n_rows):
        half += np.uint64(1)
    mask = (np.uint64(1) << half) - np.uint64(1)
    for slot in range(len(rows)):
        turn, place = divmod(position + slot, n_rows)
        number = np.uint64(place)
        turn_key = mix(np.uint64(key) + np.uint64(turn) * STEP)
        while True:
            left = number >> half
            right = number & mask
            for stage in range(8):
                left, right = (right, left ^ (mix(turn_key + (right * np.uint64(8) + np.uint64(stage)) * STEP) & mask))
            number = left << half | right
            if number < np.uint64(n_rows):
                break
        rows[slot] = number
