"""What a learner needs of a model with a full table on each edge. States are codes from 1."""

import numpy as np

from .compile import fastmath_kernel, kernel
from .updates import Moving, optimiser_step


@kernel
def count_pairs(edges: np.ndarray, by_site: np.ndarray, weights: np.ndarray, tables: np.ndarray) -> None:
    """Add each state's weight to the cell that it takes in each table. `by_site` is (sites, states)."""
    for edge in range(len(edges)):
        first, second, table = by_site[edges[edge, 0]], by_site[edges[edge, 1]], tables[edge]
        for row in range(len(weights)):
            table[np.uint8(first[row] - 1), np.uint8(second[row] - 1)] += weights[row]


@kernel
def add_inputs(edges: np.ndarray, tables: np.ndarray, by_site: np.ndarray, inputs: np.ndarray) -> None:
    """Add what its neighbours give to each value of each site, in `inputs` of shape (sites, states, values)."""
    for edge in range(len(edges)):
        i, j = edges[edge]
        for row in range(by_site.shape[1]):
            for value in range(tables.shape[1]):
                inputs[i, row, value] += tables[edge, value, by_site[j, row] - 1]
                inputs[j, row, value] += tables[edge, by_site[i, row] - 1, value]


@fastmath_kernel
def step_tables(
    moving: Moving,
    edges: np.ndarray,
    counts: np.ndarray,
    by_weight: np.ndarray,
    by_bias: np.ndarray,
    offsets: np.ndarray,
    decay: np.float32,
    rule: tuple,
) -> None:
    """The centred step of `updates.py`. The decay acts on each table less the means of its rows and columns."""
    width = by_weight.shape[1]
    biases = moving.values[by_weight.size :].reshape(-1, width)
    row_means, column_means, column_shifts = np.empty((3, width), np.float32)
    for edge in range(len(edges)):
        i, j = edges[edge]
        n_rows, n_columns = counts[i], counts[j]
        start = edge * width * width
        table = moving.values[start : start + width * width].reshape(width, width)
        column_means[:] = 0
        column_shifts[:] = 0
        for a in range(n_rows):
            total = np.float32(0)
            for c in range(n_columns):
                total += table[a, c]
                column_means[c] += table[a, c]
            row_means[a] = total / np.float32(n_columns)
        column_means /= np.float32(n_rows)
        column_means -= row_means[:n_rows].mean()
        by_second, second_offsets = by_bias[j], offsets[j]
        for a in range(n_rows):
            row = slice(start + a * width, start + (a + 1) * width)
            weights, first, second, plain = (
                moving.values[row],
                moving.first[row],
                moving.second[row],
                by_weight[edge, a],
            )
            offset, by_own, row_mean = offsets[i, a], by_bias[i, a], row_means[a]
            shift = np.float32(0)
            for c in range(n_columns):
                centred = plain[c] - offset * by_second[c] - by_own * second_offsets[c]
                step = optimiser_step(
                    centred - decay * (weights[c] - row_mean - column_means[c]), first, second, c, rule
                )
                weights[c] += step
                shift += step * second_offsets[c]
                column_shifts[c] += step * offset
            biases[i, a] -= shift
        for c in range(n_columns):
            biases[j, c] -= column_shifts[c]
