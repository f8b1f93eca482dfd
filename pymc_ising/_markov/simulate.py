"""Simulating a fitted chain."""

import numpy as np

from .._base.progress import ProgressBar
from .._kernels.compile import allocating_kernel
from .chain import ChainCounts

_CHUNK = 1 << 20
_STOP, _UNIFORM, _STAY = range(3)


@allocating_kernel
def _find_history(histories: np.ndarray, codes: np.ndarray, start: int) -> int:
    """Binary search for the history that begins at `codes[start]`; -1 if it is absent."""
    low = 0
    high = histories.shape[0]
    while low < high:
        middle = (low + high) // 2
        difference = 0
        for lag in range(histories.shape[1]):
            difference = histories[middle, lag] - codes[start + lag]
            if difference != 0:
                break
        if difference == 0:
            return middle
        if difference < 0:
            low = middle + 1
        else:
            high = middle
    return -1


@allocating_kernel
def _fill_paths(
    codes: np.ndarray,
    length: int,
    first: int,
    uniforms: np.ndarray,
    histories: np.ndarray,
    row_bounds: np.ndarray,
    targets: np.ndarray,
    running_counts: np.ndarray,
    n_states: int,
    rule: int,
) -> int:
    """Fill a stretch of the flattened paths. Returns the place where a path got stuck, or -1."""
    order = histories.shape[1]
    for i in range(uniforms.size):
        place = first + i
        if place % length < order:
            continue
        row = codes[place - 1] if order == 1 else _find_history(histories, codes, place - order)
        if row >= 0 and row_bounds[row] < row_bounds[row + 1]:
            # One of the row's observed steps, each as likely as any other.
            low = row_bounds[row]
            high = row_bounds[row + 1]
            pick = running_counts[low] + int(uniforms[i] * (running_counts[high] - running_counts[low]))
            codes[place] = targets[low + np.searchsorted(running_counts[low + 1 : high], pick, side="right")]
        elif rule == _UNIFORM:
            codes[place] = int(uniforms[i] * n_states)
        elif rule == _STAY:
            codes[place] = codes[place - 1]
        else:
            return place
    return -1


def simulate_paths(
    chain: ChainCounts, openings: np.ndarray, length: int, rng: np.random.Generator, progressbar: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """One path from each opening; and the history without an estimate that stopped them, if any."""
    paths = np.empty((len(openings), length), np.int32)
    paths[:, : chain.order] = openings[:, :length]
    codes = paths.reshape(-1)
    counts = chain.counts
    table = (chain.histories, counts.indptr, counts.indices, np.append(0, np.cumsum(counts.data)))
    rule = {"uniform": _UNIFORM, "absorbing": _STAY}.get(chain.unvisited, _STOP)
    with ProgressBar("Simulating", codes.size, progressbar and codes.size > _CHUNK) as bar:
        for first in range(0, codes.size, _CHUNK):
            uniforms = rng.random(min(_CHUNK, codes.size - first))
            stuck = _fill_paths(codes, length, first, uniforms, *table, chain.n_states, rule)
            if stuck >= 0:
                return paths, codes[stuck - chain.order : stuck]
            bar.advance(len(uniforms))
    return paths, None


@allocating_kernel
def walk_by_pasts(cumulative: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """A sequence for each row of uniforms. `cumulative` has a row for each past, numbered in base K + 1."""
    n_pasts, n_states = cumulative.shape
    states = np.empty(uniforms.shape)
    for sequence in range(len(uniforms)):
        past = 0
        for step in range(uniforms.shape[1]):
            state = 0
            while state < n_states - 1 and cumulative[past, state] <= uniforms[sequence, step] * cumulative[past, -1]:
                state += 1
            states[sequence, step] = state
            past = (past * (n_states + 1) + state + 1) % n_pasts
    return states
