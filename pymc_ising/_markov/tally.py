"""Counting and finding rows of codes, in memory that grows with the distinct rows alone."""

from typing import NamedTuple

import numba
import numpy as np

from .reading import BLOCK_SIZE, Block, block_openings, block_steps


class Tally(NamedTuple):
    """Distinct rows of codes in lexical order, and how often each was seen."""

    rows: np.ndarray
    counts: np.ndarray


def row_keys(rows: np.ndarray) -> np.ndarray:
    """One integer a row, ordered as the rows are. Codes may be -1."""
    keys = np.zeros(len(rows), np.int64)
    base = int(rows.max(initial=0)) + 2
    span = 1
    for column in rows.T:
        if span * base >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            span = len(distinct)
        keys = keys * base + column + 1
        span *= base
    return keys


def group_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in lexical order, and the place of each row among them."""
    distinct, places = np.unique(row_keys(rows), return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[places] = np.arange(len(rows))
    return rows[examples], places


def sum_by(places: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Whole-number totals of `counts` for each place."""
    totals = np.zeros(size, np.int64)
    np.add.at(totals, places, counts)
    return totals


def tally(rows: np.ndarray, counts: np.ndarray) -> Tally:
    """Add up the counts of equal rows."""
    distinct, places = group_rows(rows)
    return Tally(distinct, sum_by(places, counts, len(distinct)))


def find_rows(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The place of each row in a lexically ordered table, or -1."""
    if len(table) == 0:
        return np.full(len(rows), -1)
    known, wanted = np.split(row_keys(np.concatenate([table, rows])), [len(table)])
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


@numba.njit(cache=True, nogil=True)
def _count_densely(codes: np.ndarray, bounds: np.ndarray, order: int, bits: int) -> np.ndarray:
    """Counts of all runs of `order` + 1 codes, indexed by their codes packed `bits` apiece."""
    counts = np.zeros(1 << (bits * (order + 1)), np.int64)
    mask = counts.size - 1
    for sequence in range(bounds.size - 1):
        key = run = 0
        for code in codes[bounds[sequence] : bounds[sequence + 1]]:
            if code < 0:
                run = 0
                continue
            key = ((key << bits) | code) & mask
            if run >= order:
                counts[np.uint64(key)] += 1
            run += 1
    return counts


class _RunningTally:
    """Merges only when the backlog has outgrown the total, so each row is sorted a few times at most."""

    def __init__(self, width: int) -> None:
        self._parts = [Tally(np.empty((0, width), np.int32), np.empty(0, np.int64))]
        self._backlog = 0

    def add(self, rows: np.ndarray, counts: np.ndarray | None = None) -> None:
        if len(rows):
            self._parts.append(Tally(rows, np.ones(len(rows), np.int64) if counts is None else counts))
            self._backlog += len(rows) + 16  # A part costs memory however few its rows.
        if self._backlog > max(BLOCK_SIZE, len(self._parts[0].rows)):
            self._parts, self._backlog = [tally(*self.unmerged())], 0

    def unmerged(self) -> tuple[np.ndarray, np.ndarray]:
        rows, counts = zip(*self._parts, strict=True)
        return np.concatenate(rows), np.concatenate(counts)


class BlockCounter:
    """The openings and steps of a stream of blocks."""

    def __init__(self, order: int) -> None:
        self._order = order
        self.openings = _RunningTally(order)
        self.steps = _RunningTally(order + 1)

    def add(self, block: Block, n_states: int) -> None:
        order = self._order
        self.openings.add(block_openings(block, order)[0])
        bits = max(n_states - 1, 1).bit_length()
        if 1 << (bits * (order + 1)) > 8 * len(block.codes):
            self.steps.add(block_steps(block, order)[0])
            return
        counts = _count_densely(block.codes, block.bounds, order, bits)
        keys = np.flatnonzero(counts)
        rows = (keys[:, None] >> (bits * np.arange(order, -1, -1))) & ((1 << bits) - 1)
        self.steps.add(rows.astype(np.int32), counts[keys])
