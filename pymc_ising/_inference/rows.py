"""The unnormalised weight of each row of a table, with its missing cells summed out."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from .._base.intake import BinaryData
from .._exact.solver import Advance, bit_table, unwatched
from .._models.labelled import UNLABELLED
from .sums import Sum

# Gives the log of a sum's total.
Total = Callable[[Sum], float]

_CELLS_AT_ONCE = 2**19
# Setting up a smaller sum takes about this many nanoseconds. Up to there, completions are listed instead.
SET_UP_COST = 100_000


def blocks_of(table: BinaryData) -> Iterator[tuple[slice, np.ndarray]]:
    """The rows as spins, a few at a time, so that a large table is not copied."""
    step = max(1, _CELLS_AT_ONCE // table.shape[-1])
    whole = None if len(table.shape) == 2 else table.spins().reshape(-1, table.shape[-1])
    for start in range(0, n_rows_of(table), step):
        rows = slice(start, start + step)
        yield rows, table.spins(rows) if whole is None else whole[rows]


def n_rows_of(table: BinaryData) -> int:
    return int(np.prod(table.shape[:-1]))


def log_total_of(part: Sum) -> float:
    """The exact `Total`."""
    return part.log_total()


def mixed_log_weights(
    parts: list[Sum], spins: np.ndarray, y: np.ndarray | None, total: Total, advance: Advance = unwatched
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


def row_log_weights(part: Sum, spins: np.ndarray, total: Total, advance: Advance = unwatched) -> np.ndarray:
    """For each row, the log of the sum of the terms that agree with it. `advance` counts rows."""
    values = np.empty(len(spins))
    gaps = np.count_nonzero(spins == 0, axis=1)
    for count in np.unique(gaps).tolist():
        rows = np.flatnonzero(gaps == count)
        if count == 0 or part.row_cost << count < SET_UP_COST:
            values[rows] = _by_completions(part, spins[rows], count)
            advance(len(rows))
        else:
            values[rows] = _by_smaller_sums(part, spins[rows], total, advance)
    return values


def _by_completions(part: Sum, spins: np.ndarray, count: int) -> np.ndarray:
    fillings = (2 * bit_table(count) - 1).astype(np.int8)
    step = max(1, 16 * _CELLS_AT_ONCE // part.row_cost >> count)
    values = np.empty(len(spins))
    for start in range(0, len(spins), step):
        rows = spins[start : start + step]
        filled = np.repeat(rows[:, None], len(fillings), axis=1)
        row, site = (index.reshape(len(rows), count) for index in np.nonzero(rows == 0))
        filled[row, :, site] = fillings.T
        weights = part.log_weights(filled.reshape(-1, part.n_sites)).reshape(len(rows), -1)
        values[start : start + step] = logsumexp(weights, axis=1) if count else weights[:, 0]
    return values


def _by_smaller_sums(part: Sum, spins: np.ndarray, total: Total, advance: Advance) -> np.ndarray:
    # Sorting brings together equal rows, and rows with the same gaps.
    keys = [np.packbits(np.stack([row == 0, row > 0])).tobytes() for row in spins]
    known: dict[bytes, float] = {}
    for number in sorted(range(len(keys)), key=keys.__getitem__):
        if keys[number] not in known:
            row = spins[number]
            known[keys[number]] = total(part.given(row) if row.any() else part)
        advance(1)
    return np.array([known[key] for key in keys])
