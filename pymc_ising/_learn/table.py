"""The rows that a learner reads, and what one pass over them shows."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._base.exports import TICK_BOXES
from .._base.graph import Graph
from .._base.intake import Observations, read_binary, read_values, shape_of
from .._base.naming import Labels
from .._models.labelled import UNLABELLED, read_y

_ROWS_TO_TELL_TICKS = 10


class TableSummary(NamedTuple):
    high: np.ndarray  # how many rows are high, by column
    known: np.ndarray
    gaps: np.ndarray  # how many rows have no missing cell, one, two and so on
    fingerprint: int


@dataclass(frozen=True)
class Table:
    """Checked data of shape (rows, columns), with the number of each row's class if there are classes."""

    cells: Observations
    y: np.ndarray | None = None
    classes: tuple | None = None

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

    @cached_property
    def survey(self) -> TableSummary:
        high, known = np.zeros((2, self.n_columns), np.int64)
        gaps = np.zeros(self.n_columns + 1, np.int64)
        fingerprint = 0 if self.y is None else zlib.crc32(self.y.astype("<i8").tobytes())
        for _, spins in self.blocks():
            high += (spins > 0).sum(axis=0, dtype=np.int32)
            if self.cells.has_missing:
                known += (spins != 0).sum(axis=0)
                gaps += np.bincount((spins == 0).sum(axis=1), minlength=len(gaps))
            fingerprint = zlib.crc32(spins.data, fingerprint)
        if not self.cells.has_missing:
            known[:] = self.n_rows
            gaps[0] = self.n_rows
        return TableSummary(high, known, gaps, fingerprint)

    @cached_property
    def rates(self) -> np.ndarray:
        """How often each column is high, kept off 0 and 1 by half a row on each side."""
        return (self.survey.high + 0.5) / (self.survey.known + 1)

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
        cells = read_values(data, graph.shape, encoding, None, name)
        cells = replace(cells, shape=(int(np.prod(cells.shape[:-1])), graph.n_nodes), _cells=_rows_of(cells))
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


def _rows_of(cells: Observations) -> np.ndarray:
    return cells._cells.reshape(-1, cells.shape[-1])
