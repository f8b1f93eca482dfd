"""The unnormalised weight of each row of a table, with its missing cells summed out."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from .._exact.solver import Advance, unwatched
from .._families import Density, Family
from .._models.labelled import UNLABELLED

LogZFinder = Callable[[Density], float]

_WORK_AT_ONCE = 2**23
# Setting up a smaller sum takes about this many nanoseconds. Up to there, completions are listed instead.
SET_UP_COST = 100_000


def mixed_log_weights(
    parts: list[Density],
    spins: np.ndarray,
    y: np.ndarray | None,
    total: LogZFinder = Density.log_z,
    advance: Advance = unwatched,
) -> np.ndarray:
    """`row_log_weights` in the part of each row's class, or summed over the parts where it has none."""
    if len(parts) == 1:
        return row_log_weights(parts[0], spins, total, advance)
    values = np.full(len(spins), -np.inf)
    for number, part in enumerate(parts):
        rows = np.full(len(spins), True) if y is None else np.isin(y, (number, UNLABELLED))
        weights = row_log_weights(part, spins[rows], total, lambda count: advance(count / len(parts)))
        values[rows] = np.logaddexp(values[rows], weights)
        advance(np.sum(~rows) / len(parts))
    return values


def row_log_weights(
    part: Density, spins: np.ndarray, total: LogZFinder = Density.log_z, advance: Advance = unwatched
) -> np.ndarray:
    """For each row, the log of the sum of the terms that agree with it. `advance` counts rows."""
    values = np.empty(len(spins))
    gaps = np.count_nonzero(spins == 0, axis=1)
    for count in np.unique(gaps).tolist():
        rows = np.flatnonzero(gaps == count)
        if can_list(part.family, count):
            values[rows] = _by_completions(part, spins[rows], count)
            advance(len(rows))
        else:
            values[rows] = _by_smaller_sums(part, spins[rows], total, advance)
    return values


def can_list(family: Family, n_gaps: int) -> bool:
    return n_gaps == 0 or family.row_cost * len(family.space.values) ** min(n_gaps, 64) < SET_UP_COST


def completions(part: Density, spins: np.ndarray, count: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For some rows at a time, all with `count` gaps: every way to fill each, and the log weights of those."""
    fillings = np.array(list(itertools.product(part.family.space.codes, repeat=count)), np.int8)
    step = max(1, _WORK_AT_ONCE // part.family.row_cost // len(fillings))
    for start in range(0, len(spins), step):
        rows = spins[start : start + step]
        filled = np.repeat(rows[:, None], len(fillings), axis=1)
        row, site = (index.reshape(len(rows), count) for index in np.nonzero(rows == 0))
        filled[row, :, site] = fillings.T
        weights = part.log_weights(filled.reshape(-1, spins.shape[1])).reshape(len(rows), -1)
        yield slice(start, start + step), filled, weights


def list_completions(scores: np.ndarray, n_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every way to fill each row of scores, in which -1 is a gap, and the row of each."""
    radices = np.where(scores < 0, n_levels, 1)
    counts = radices.prod(axis=1)
    owners = np.arange(len(scores)).repeat(counts)
    numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    digits = numbers[:, None] // (np.cumprod(radices, axis=1) // radices)[owners] % radices[owners]
    return np.maximum(scores[owners], digits), owners


def _by_completions(part: Density, spins: np.ndarray, count: int) -> np.ndarray:
    values = np.empty(len(spins))
    for stretch, _, weights in completions(part, spins, count):
        values[stretch] = logsumexp(weights, axis=1) if count else weights[:, 0]
    return values


def _by_smaller_sums(part: Density, spins: np.ndarray, total: LogZFinder, advance: Advance) -> np.ndarray:
    # Sorting brings together equal rows, and rows with the same gaps.
    keys = [(row == 0).tobytes() + row.clip(0).tobytes() for row in spins]
    known: dict[bytes, float] = {}
    for number in sorted(range(len(keys)), key=keys.__getitem__):
        if keys[number] not in known:
            known[keys[number]] = total(part.given(spins[number]))
        advance(1)
    return np.array([known[key] for key in keys])
