"""What follows from the rates of a chain in continuous time. No function here reads their diagonal."""

from typing import NamedTuple

import numpy as np

from .._kernels.arrays import aligned_zeros
from .._kernels.compile import kernel
from .._kernels.exponential import LANES, N_BUFFERS, Workspace, add_gradients, fill_exponentials
from .._kernels.forward_backward import unroll
from .paths import frozen

_MOST_SQUARINGS = 200


class Intervals(NamedTuple):
    """For each interval: its generator, its length, and what its end says of exactly timed states."""

    generator_of: np.ndarray
    lapses: np.ndarray
    timings: np.ndarray


def transition_tables(rates: np.ndarray, intervals: Intervals, exact: tuple[int, ...] = ()) -> np.ndarray:
    """exp(QΔ) for each interval. Where an `exact` state is entered at its end, that column holds the density."""
    tables = np.empty((len(intervals.lapses), *rates.shape[1:]))
    fill_exponentials(*_arguments(rates, intervals, exact), tables, _workspace(rates.shape[1]))
    return tables


def rate_gradients(
    rates: np.ndarray, intervals: Intervals, exact: tuple[int, ...], cotangents: np.ndarray
) -> np.ndarray:
    """Of Σ cotangents × `transition_tables`."""
    found = np.zeros(rates.shape)
    given = frozen(cotangents, np.float64)
    add_gradients(*_arguments(rates, intervals, exact), given, found, _workspace(rates.shape[1]))
    return found


def exponentials(rates: np.ndarray, lapses: np.ndarray) -> np.ndarray:
    """exp(QΔ) for generators (..., K, K) and lengths (...) that broadcast together."""
    numbers = np.arange(np.prod(rates.shape[:-2], dtype=int)).reshape(rates.shape[:-2])
    numbers, lapses = np.broadcast_arrays(numbers, lapses)
    intervals = Intervals(numbers.ravel(), lapses.ravel(), np.zeros(lapses.size, np.int64))
    return transition_tables(rates.reshape(-1, *rates.shape[-2:]), intervals).reshape(*lapses.shape, *rates.shape[-2:])


def _arguments(rates: np.ndarray, intervals: Intervals, exact: tuple[int, ...]) -> tuple:
    kinds = np.int64, np.float64, np.int64
    return frozen(rates, np.float64), tuple(map(frozen, intervals, kinds)), np.array(exact, np.int64)


def _workspace(n_states: int) -> Workspace:
    buffers = aligned_zeros((N_BUFFERS, n_states, n_states, LANES), np.float64)
    return Workspace(buffers, np.zeros(LANES), unroll(n_states))


def with_diagonal(rates: np.ndarray) -> np.ndarray:
    """The generator that has these rates. Of a transition matrix P, that is P − I."""
    is_diagonal = np.eye(rates.shape[-1], dtype=bool)
    moves = np.where(is_diagonal, 0.0, rates)
    return np.where(is_diagonal, -moves.sum(axis=-1, keepdims=True), moves)


def stationary_laws(rates: np.ndarray) -> np.ndarray:
    """For each generator or transition matrix in (n, K, K). It is NaN where there are several closed classes."""
    laws = np.empty(rates.shape[:2])
    _find_limits(frozen(rates, np.float64), laws, np.empty((2, *rates.shape[1:])))
    return laws


def stationary_gradients(rates: np.ndarray, laws: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
    """Of Σ cotangents × laws. From πQ = 0 and Σπ = 1, dπ (c 1π − Q) = π dQ for any c."""
    generators = with_diagonal(rates)
    system = np.abs(generators).max(axis=(1, 2), keepdims=True) * laws[:, None, :] - generators
    try:
        values = np.linalg.solve(system, cotangents[..., None])[..., 0]
    except np.linalg.LinAlgError:
        return np.full(rates.shape, np.nan)
    return laws[:, :, None] * (values[:, None, :] - values[:, :, None])


@kernel
def _find_limits(rates: np.ndarray, laws: np.ndarray, work: np.ndarray) -> None:
    """Square a lazy version of each chain until its rows agree. Nothing is subtracted, so small shares are accurate."""
    size = rates.shape[1]
    for chain in range(len(rates)):
        total = 0.0
        for row in range(size):
            for column in range(size):
                total += rates[chain, row, column] if row != column else 0.0
        for row in range(size):
            work[0, row, row] = 1.0
            for column in range(size):
                if row != column:
                    work[0, row, column] = rates[chain, row, column] / (2 * total)
                    work[0, row, row] -= work[0, row, column]
        now, agree = 0, False
        for _ in range(_MOST_SQUARINGS):
            agree = True
            for row in range(size):
                total = 0.0
                for column in range(size):
                    entry = 0.0
                    for inner in range(size):
                        entry += work[now, row, inner] * work[now, inner, column]
                    work[1 - now, row, column] = entry
                    total += entry
                for column in range(size):
                    work[1 - now, row, column] /= total
                    first = work[1 - now, 0, column]
                    agree = agree and abs(work[1 - now, row, column] - first) <= 1e-13 * first
            now = 1 - now
            if agree:
                break
        for column in range(size):
            laws[chain, column] = work[now, 0, column] if agree else np.nan
