"""Counting and finding rows of codes, in memory that grows with the distinct rows alone."""

from typing import NamedTuple

import numpy as np

from .._kernels.compile import allocating_kernel
from .reading import BLOCK_SIZE, CodeBlock, block_openings, block_steps

_MAX_DENSE_BITS = 20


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
        keys *= base
        keys += column + 1
        span *= base
    return keys


def _sort_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys in order, and where each came from."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        origins = np.argsort(keys)
        return keys[origins], origins
    # Sorting keys that carry their place in the low bits is several times faster than argsort.
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed >> bits, packed & ((1 << bits) - 1)


def _runs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lexical order of the rows, and whether each row in that order differs from the last."""
    keys, origins = _sort_keys(row_keys(rows))
    new = np.ones(len(keys), bool)
    new[1:] = keys[1:] != keys[:-1]
    return origins, new


def group_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in lexical order, and the place of each row among them."""
    origins, new = _runs(rows)
    places = np.empty(len(rows), np.intp)
    places[origins] = np.cumsum(new) - 1
    return rows.take(origins[new], axis=0), places


def sum_by(places: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Whole-number totals of `counts` for each place."""
    totals = np.zeros(size, np.int64)
    np.add.at(totals, places, counts)
    return totals


def tally(rows: np.ndarray, counts: np.ndarray) -> Tally:
    """Add up the counts of equal rows."""
    origins, new = _runs(rows)
    firsts = np.flatnonzero(new)
    return Tally(rows.take(origins[firsts], axis=0), np.add.reduceat(counts[origins], firsts))


def find_rows(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The place of each row in a lexically ordered table, or -1."""
    if len(table) == 0:
        return np.full(len(rows), -1)
    known, wanted = np.split(row_keys(np.concatenate([table, rows])), [len(table)])
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


@allocating_kernel
def _count_densely(codes: np.ndarray, bounds: np.ndarray, order: int, bits: int, counts: np.ndarray) -> None:
    """Add each run of `order` + 1 codes to `counts`, at the index that packs its codes `bits` apiece."""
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


class _RunningTally:
    """Merges only when the backlog has outgrown the total, so each row is sorted a few times at most."""

    def __init__(self, width: int) -> None:
        self._parts = [Tally(np.empty((0, width), np.int32), np.empty(0, np.int64))]
        self._backlog = 0

    def add(self, rows: np.ndarray, counts: np.ndarray | None = None) -> None:
        if len(rows) == 0:
            return
        if self._backlog > max(BLOCK_SIZE, len(self._parts[0].rows)):
            self._parts = [tally(*self.unmerged())]
            self._backlog = 0
        self._parts.append(Tally(rows, np.ones(len(rows), np.int64) if counts is None else counts))
        self._backlog += len(rows) + 50  # A part costs memory however few its rows.

    def unmerged(self) -> tuple[np.ndarray, np.ndarray]:
        rows, counts = zip(*self._parts, strict=True)
        return np.concatenate(rows), np.concatenate(counts)


class BlockCounter:
    """The openings and steps of a stream of blocks. Steps go to a dense array while states are few."""

    def __init__(self, order: int) -> None:
        self._order = order
        self._openings = _RunningTally(order)
        self._steps = _RunningTally(order + 1)
        self._bits = 0
        self._dense = np.zeros(0, np.int64)

    def add(self, block: CodeBlock, n_states: int) -> None:
        order = self._order
        self._openings.add(block_openings(block, order)[0])
        bits = max(n_states - 1, 1).bit_length()
        if bits * (order + 1) > _MAX_DENSE_BITS:
            self._steps.add(block_steps(block, order)[0])
            return
        if bits != self._bits:
            self._empty_dense()
            self._bits = bits
            self._dense = np.zeros(1 << (bits * (order + 1)), np.int64)
        _count_densely(block.codes, block.bounds, order, bits, self._dense)

    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Openings, their counts, steps, and theirs. A row may occur more than once."""
        self._empty_dense()
        return *self._openings.unmerged(), *self._steps.unmerged()

    def _empty_dense(self) -> None:
        keys = np.flatnonzero(self._dense != 0)
        shifts = self._bits * np.arange(self._order, -1, -1)
        columns = [(keys >> shift).astype(np.int32) & ((1 << self._bits) - 1) for shift in shifts]
        self._steps.add(np.stack(columns, axis=1), self._dense[keys])
        self._bits = 0
        self._dense = np.zeros(0, np.int64)
