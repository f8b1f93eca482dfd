"""The rows that a learner reads, and what one pass over them shows."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base.exports import TICK_BOXES
from .._base.graph import Graph
from .._base.intake import Observations, read_binary, read_values, shape_of
from .._base.naming import Labels, in_label_order
from .._base.parameters import read_numbers
from .._models.labelled import UNLABELLED, read_y

_ROWS_TO_TELL_TICKS = 10


class TableSummary(NamedTuple):
    high: np.ndarray  # the weight of the rows that have each of the `indicators`
    known: np.ndarray  # and of those in which its column has any value
    gaps: np.ndarray  # how many rows have no missing cell, one, two and so on
    fingerprint: int


@dataclass(frozen=True)
class Table:
    """Checked data of shape (rows, columns), with the number of each row's class if there are classes."""

    cells: Observations
    y: np.ndarray | None = None
    classes: tuple | None = None
    # One for each row, with a mean of 1, and how many rows they stand for in all.
    weights: np.ndarray | None = None
    total_weight: float | None = None
    # Unless the data are binary, which values each column has, as (columns, K).
    has_value: np.ndarray | None = None

    @property
    def size(self) -> float:
        return self.total_weight or self.n_rows

    @property
    def n_rows(self) -> int:
        return self.cells.shape[0]

    @property
    def n_columns(self) -> int:
        return self.cells.shape[1]

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        return self.cells.blocks()

    @cached_property
    def labelled_rows(self) -> np.ndarray:
        return np.empty(0, int) if self.y is None else np.flatnonzero(self.y != UNLABELLED)

    @property
    def labelled_share(self) -> float:
        return float(self.weights_of(self.labelled_rows).sum()) / self.n_rows

    def weights_of(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.broadcast_to(1.0, self.n_rows)[rows] if self.weights is None else self.weights[rows]

    def pick(self, slots: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The rows that fill these of `n_rows` slots, in proportion to their weights. `rng` draws within a slot."""
        if self.weights is None:
            return slots
        places = slots + (0.5 if rng is None else rng.random(len(slots)))
        return np.searchsorted(self._cumulative_weights[:-1], places, "right")

    @cached_property
    def _cumulative_weights(self) -> np.ndarray:
        return np.cumsum(self.weights_of(slice(None)))

    def indicators(self, states: np.ndarray) -> np.ndarray:
        """What the columns' biases multiply: whether a cell is high, or whether it has each of its K values."""
        if self.has_value is None:
            return states > 0
        return (states[:, :, None] == np.arange(1, self.has_value.shape[1] + 1, dtype=np.int8)).reshape(len(states), -1)

    @cached_property
    def survey(self) -> TableSummary:
        high = np.zeros(self.n_columns if self.has_value is None else self.has_value.size)
        unknown = np.zeros(self.n_columns)
        gaps = np.zeros(self.n_columns + 1, np.int64)
        fingerprint = 0 if self.y is None else zlib.crc32(self.y.astype("<i8").tobytes())
        if self.weights is not None:
            fingerprint = zlib.crc32(self.weights.astype("<f4").tobytes(), fingerprint)
        for rows, states in self.blocks():
            high += self._total(rows, self.indicators(states))
            if self.cells.has_missing:
                unknown += self._total(rows, states == 0)
                gaps += np.bincount((states == 0).sum(axis=1), minlength=len(gaps))
            fingerprint = zlib.crc32(states.data, fingerprint)
        if not self.cells.has_missing:
            gaps[0] = self.n_rows
        # Rounded, so that a column whose weights add up to the whole is seen to be constant or empty.
        shares = np.array([high, np.repeat(self.n_rows - unknown, len(high) // self.n_columns)]) / self.n_rows
        high, known = shares.round(10) * self.size
        return TableSummary(high, known, gaps, fingerprint)

    def _total(self, rows: slice, is_counted: np.ndarray) -> np.ndarray:
        if self.weights is None:
            return is_counted.sum(axis=0, dtype=np.int32)
        return np.einsum("r,rc->c", self.weights[rows], is_counted)

    @property
    def frequencies(self) -> np.ndarray:
        """Of each indicator, among the rows that have its column."""
        return self.survey.high / np.where(self.survey.known, self.survey.known, 1)

    @property
    def is_unchosen(self) -> np.ndarray:
        """For each indicator, whether the data lack a value that it tells apart, although its column is not empty."""
        high, known = self.survey[:2]
        return (known > 0) & (
            (high == 0) | (high == known) if self.has_value is None else (high == 0) & self.has_value.ravel()
        )

    @cached_property
    def rates(self) -> np.ndarray:
        """The frequencies, kept off 0 and 1 by half a row for each value."""
        if self.has_value is None:
            return (self.survey.high + 0.5) / (self.survey.known + 1)
        return self._shares(self.survey.high + 0.5 * self.has_value.ravel())

    @property
    def pseudo_counts(self) -> np.ndarray:
        """What half a row, for each value that nobody chose, adds to the frequencies."""
        if self.has_value is None:
            return self.is_unchosen * (self.rates - self.frequencies)
        return self._shares(self.survey.high + 0.5 * self.is_unchosen) - self.frequencies

    def _shares(self, counts: np.ndarray) -> np.ndarray:
        by_column = counts.reshape(self.n_columns, -1)
        return (by_column / np.maximum(by_column.sum(axis=1, keepdims=True), 1e-300)).ravel()

    def with_weights(self, weights: Any, data: Any) -> "Table":
        """Rows of weight 0 are left out."""
        if weights is None:
            return self
        labels = data.index if isinstance(data, pd.DataFrame) and isinstance(weights, pd.Series) else None
        if labels is not None and not weights.index.equals(labels):
            weights = in_label_order("`weights`", weights, tuple(labels))
        weights = read_numbers("weights", weights)
        if weights.shape != (self.n_rows,):
            raise ValueError(
                f"`weights` must have one number for each of the {self.n_rows:,} rows, not {weights.shape}."
            )
        if weights.min() < 0 or not weights.any():
            raise ValueError("`weights` must not be negative, and some must be above 0.")
        table = self
        if len(kept := np.flatnonzero(weights)) < self.n_rows:
            cells = replace(self.cells, shape=(len(kept), self.n_columns), _cells=self.cells._cells[kept])
            table = replace(self, cells=cells, y=None if self.y is None else self.y[kept])
        relative = weights[kept] / weights[kept].mean()
        # Weights that were scaled down, as to a sum of 1, still stand for Kish's effective number of rows.
        return replace(table, weights=relative, total_weight=max(weights.sum(), len(kept) ** 2 / (relative @ relative)))

    def with_classes(self, y: Any, classes: tuple | None = None) -> "Table":
        numbers, classes = read_y([None] * self.n_rows if y is None else y, self.n_rows, classes)
        return replace(self, y=numbers, classes=classes)


def read_table(
    data: Any, encoding: str | None, graph: Graph | None, labels: Labels | None = None, name: str = "the data"
) -> Table:
    """Rows that give the first nodes of `graph`, or without one, all the visible units.

    `labels` is None where the data may name the units, and empty where those have only their numbers.
    """
    shape = shape_of(data)
    if graph is not None and len(graph.shape) > 1 and shape[-len(graph.shape) :] == graph.shape:
        cells = as_rows(read_values(data, graph.shape, encoding, None, name), name)
    else:
        if graph is not None and graph.labels is not None and len(shape) == 2:
            labels = graph.labels[: shape[1]]
        elif not labels and (graph is not None or labels is not None) and len(shape) == 2:
            labels = range(shape[1])
        cells = read_binary(data, encoding, labels or None, name)
    if len(cells.shape) != 2:
        cure = "Use `x[None]` for one row, `x[:, None]` for one column."
        raise ValueError(
            f"Expected rows and columns in {name}, not the shape {cells.shape}. "
            f"{cure if len(cells.shape) == 1 else 'Flatten each row with `x.reshape(len(x), -1)`.'}"
        )
    if 0 in cells.shape:
        raise ValueError(f"There are no {'columns' if cells.shape[0] else 'rows'} in {name}: nothing to learn from.")
    if graph is not None and cells.shape[1] > graph.n_nodes:
        raise ValueError(
            f"There are {cells.shape[1]} columns in {name} for a graph of {graph.n_nodes} nodes: "
            "every column needs a node."
        )
    table = Table(cells)
    if cells.has_missing and table.n_rows >= _ROWS_TO_TELL_TICKS and _is_never_low(table.survey):
        raise ValueError(f"The columns of {name} hold only ones and blanks. {TICK_BOXES}")
    return table


def _is_never_low(survey: TableSummary) -> bool:
    return bool(survey.high.any() and (survey.high == survey.known).all())


def as_rows(cells: Observations, name: str) -> Observations:
    if not cells.n_rows:
        raise ValueError(f"There are no rows in {name}: nothing to learn from.")
    return replace(cells, shape=(cells.n_rows, cells.shape[-1]), _cells=cells._cells.reshape(-1, cells.shape[-1]))
