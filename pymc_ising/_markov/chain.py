"""A fitted chain in integer codes: its counts, and the probabilities that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._base.checks import TooLargeError, check_count
from .labels import MISSING
from .tally import Tally, find_rows, group_rows, sum_by, tally

UNVISITED_RULES = ("nan", "uniform", "absorbing", "raise")
MAX_ORDER = 100
MAX_DENSE_CELLS = 4_000_000


def check_order(order: int) -> int:
    if check_count("order", order) > MAX_ORDER:
        raise TooLargeError(f"`order` is {order}, and the limit is {MAX_ORDER}.")
    return int(order)


def check_tally(name: str, rows: np.ndarray, counts: np.ndarray, width: int, n_states: int, padded: bool) -> Tally:
    """Rows of codes and their counts as a tally, if they could have come from data."""
    rows = np.asarray(rows)
    counts = np.asarray(counts)
    if rows.dtype.kind not in "iu" or counts.dtype.kind not in "iu":
        raise TypeError(f"`{name}` and their counts must be integers.")
    if counts.ndim != 1 or rows.shape != (len(counts), width):
        raise ValueError(f"`{name}` must have {width} columns and a row for each count, not {rows.shape}.")
    counts = counts.astype(np.int64)
    if (counts < 1).any() or (rows >= n_states).any() or (rows < (MISSING if padded else 0)).any():
        raise ValueError(f"`{name}` must hold codes of the {n_states} states, with positive counts.")
    gaps = rows == MISSING
    if gaps[:, 0].any() or (gaps[:, :-1] > gaps[:, 1:]).any():
        raise ValueError(f"`{name}` may be padded with -1 at the end only.")
    return tally(rows.astype(np.int32), counts)


def prefix_steps(openings: Tally, length: int) -> Tally:
    """How often each run of `length` states opened a sequence."""
    long_enough = openings.rows[:, length - 1] != MISSING
    return tally(openings.rows[long_enough, :length], openings.counts[long_enough])


def _frequencies(seen: Tally, steps: np.ndarray) -> np.ndarray:
    """How often each row's last code followed its others in `seen`; NaN where nothing followed them."""
    pasts = tally(seen.rows[:, :-1], seen.counts)
    count = np.append(seen.counts, 0)[find_rows(seen.rows, steps)]
    return count / np.append(pasts.counts, np.nan)[find_rows(pasts.rows, steps[:, :-1])]


@dataclass(frozen=True, eq=False)
class ChainCounts:
    """An opening is a sequence's first `order` codes; a step is a history of `order` codes and the next."""

    n_states: int
    order: int
    unvisited: str
    openings: Tally
    steps: Tally

    @property
    def fills_rows(self) -> bool:
        return self.unvisited in ("uniform", "absorbing")

    @cached_property
    def histories(self) -> np.ndarray:
        """The rows of the tables: every state, or at higher orders every history that the data reach."""
        if self.order == 1:
            return np.arange(self.n_states, dtype=np.int32)[:, None]
        whole = self.openings.rows[self.openings.rows[:, -1] != MISSING]
        return group_rows(np.concatenate([whole, self.steps.rows[:, :-1], self.steps.rows[:, 1:]]))[0]

    @cached_property
    def step_rows(self) -> np.ndarray:
        """The row of each step."""
        if self.order == 1:
            return self.steps.rows[:, 0]
        return find_rows(self.histories, self.steps.rows[:, :-1])

    @cached_property
    def totals(self) -> np.ndarray:
        return sum_by(self.step_rows, self.steps.counts, len(self.histories))

    @cached_property
    def counts(self) -> sp.csr_array:
        cells = (self.step_rows, self.steps.rows[:, -1])
        return sp.csr_array((self.steps.counts, cells), shape=(len(self.histories), self.n_states))

    @property
    def n_cells(self) -> int:
        return len(self.histories) * self.n_states

    def filled_rows(self, histories: np.ndarray) -> sp.csr_array:
        """The rows that `unvisited` prescribes for histories never left."""
        shape = (len(histories), self.n_states)
        if self.unvisited == "absorbing":
            return sp.csr_array((np.ones(shape[0]), (np.arange(shape[0]), histories[:, -1])), shape=shape)
        return sp.csr_array(np.full(shape, 1 / self.n_states if self.fills_rows else np.nan))

    def n_filled_cells(self, n_rows: int) -> int:
        return n_rows if self.unvisited == "absorbing" else n_rows * self.n_states

    def transition(self, fill: bool) -> sp.csr_array:
        """The probabilities. Rows never left are empty unless `fill` is set."""
        rows = self.step_rows
        columns = self.steps.rows[:, -1]
        values = self.steps.counts / self.totals[rows]
        if fill:
            empty = np.flatnonzero(self.totals == 0)
            extra = self.filled_rows(self.histories[empty]).tocoo()
            rows = np.append(rows, empty[extra.row])
            columns = np.append(columns, extra.col)
            values = np.append(values, extra.data)
        return sp.csr_array((values, (rows, columns)), shape=self.counts.shape)

    def step_probabilities(self, steps: np.ndarray) -> np.ndarray:
        """The probability of each step, NaN where it has no estimate."""
        rows = steps[:, 0] if self.order == 1 else find_rows(self.histories, steps[:, :-1])
        totals = np.append(self.totals, 0)[rows]
        left = totals > 0
        values = np.full(len(steps), 1 / self.n_states if self.fills_rows else np.nan)
        if self.unvisited == "absorbing":
            values = (steps[:, -1] == steps[:, -2]).astype(float)
        if left.any():
            values[left] = self.counts[rows[left], steps[left, -1]] / totals[left]
        return values

    def opening_probabilities(self, openings: np.ndarray) -> np.ndarray:
        """p(x₁) p(x₂ | x₁) ..., each factor from the sequences long enough to tell."""
        values = np.ones(len(openings))
        for length in range(1, self.order + 1):
            live = (openings[:, length - 1] != MISSING) & (values != 0)
            values[live] *= _frequencies(prefix_steps(self.openings, length), openings[live, :length])
        return values

    @cached_property
    def longest_openings(self) -> np.ndarray:
        """The openings that no other extends. Their probabilities sum to one."""
        if self.order == 1:
            return self.histories
        rows = self.openings.rows
        extended = np.zeros(len(rows), bool)
        # In lexical order, a padded opening comes just before its extensions.
        extended[:-1] = ((rows[:-1] == rows[1:]) | (rows[:-1] == MISSING)).all(axis=1)
        return rows[~extended]
