"""Reading nominal data, whose states are words, letters or categories without an order."""

import math
import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from .categories import Scale
from .checks import TooLargeError, some_of
from .containers import as_pandas
from .exports import check_header, explain_unreadable
from .graph import Graph, check_graph
from .intake import Observations, as_cells, shape_of
from .levels import SiteLevels, check_none_is_lost, column_of, read_counts, read_levels, read_scores
from .memory import check_memory
from .missing import MISSING_WORDS, answer_key, is_mark
from .naming import in_site_order, names_of
from .states import MAX_STATES

# The gap and the 20 amino acids. A small alignment may lack some of them.
PROTEIN = tuple("-ACDEFGHIKLMNPQRSTVWY")
# A learner keeps parameters, gradients, moments and averages, and its samplers keep each table from both ends.
_LEARNING_BYTES = 72
_ROWS_TO_TELL_IDS = 10


class NominalTable(NamedTuple):
    cells: Observations  # (rows, columns) of the codes 1 to K, with 0 where missing
    counts: np.ndarray  # of each column's states
    states: SiteLevels | None  # their names; None for a column of plain numbers, or if all are


def check_table_memory(n_sites: int, n_edges: int, n_states: int, bytes_each: int) -> None:
    check_memory(
        float(bytes_each) * n_edges * n_states**2,
        f"The {n_edges * n_states**2:,} couplings of {n_sites:,} sites with {n_states} states",
        "Use fewer sites or states, or a sparser `graph`.",
    )


def holds_numbers(data: Any) -> bool:
    """Whether every column has a type for plain numbers."""
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame):
        return all(dtype.kind in "iuf" for dtype in data.dtypes)
    return bool(shape_of(data)) and (data if hasattr(data, "dtype") else np.asarray(data)).dtype.kind in "iuf"


def read_state_names(states: Any, labels: Sequence[Hashable] | None, n_sites: int) -> SiteLevels:
    """One list or string for all the sites, a list for each, or a dict of lists by label."""
    if isinstance(states, Iterable) and not isinstance(states, Mapping | set | frozenset | bytes):
        states = list(states)
        if any(own is None or isinstance(own, list | tuple | range | np.ndarray | pd.Index) for own in states):
            if len(states) != n_sites:
                raise ValueError(f"`states` has {len(states)} lists for {n_sites} sites: give one, or one per site.")
            states = {site: own for site, own in zip(labels or range(n_sites), states, strict=True) if own is not None}
    return read_levels(states, labels, n_sites, "states")


def read_states(
    data: Any,
    shape: tuple[int, ...],
    counts: np.ndarray,
    labels: Sequence[Hashable] | None,
    name: str,
    states: SiteLevels | None,
) -> Observations:
    """`read_scores` for cells that hold the names of states. Plain numbers are values, unless a name is a number."""
    keys = {answer_key(state) for own in set(states or ()) for state in own or ()}
    if holds_numbers(data) and not any(type(key) is float for key in keys):
        return read_scores(data, shape, counts, labels, name)
    cells, columns = _split(in_site_order(name, data, labels, shape), shape, name)
    if len(columns) != len(counts):
        raise ValueError(f"There are {len(columns)} columns in {name}, but the model has {len(counts)} sites.")
    return _code(cells, columns, counts, labels, name, states or (None,) * len(counts))


def read_nominal(data: Any, n_states: Any = None, graph: Graph | None = None, name: str = "the data") -> NominalTable:
    """Rows to learn from, with a column for each node of `graph`, or of the complete graph.

    Categoricals bring their categories, and words are sorted. With `n_states`, numbers are the values 0 to K − 1, and
    columns of words share one list of K states unless each has K of its own.
    """
    labels, shape = None, shape_of(data)[-1:]
    if graph is not None:
        labels, shape = check_graph(graph).labels, graph.shape
        data = in_site_order(name, data, labels, shape)
    n_sites = math.prod(shape)
    n_edges = n_sites * (n_sites - 1) // 2 if graph is None else graph.n_edges
    counts = None if n_states is None or not shape else read_counts(n_states, labels or names_of(data), shape)
    if counts is not None:
        check_table_memory(n_sites, n_edges, int(counts.max(initial=0)), _LEARNING_BYTES)
    cells, columns = _split(as_pandas(data), shape, name)
    _check_rows(cells.shape, name, may_nest=graph is not None)
    if graph is not None and len(columns) != graph.n_nodes:
        raise ValueError(f"There are {len(columns)} columns in {name}, but the graph has {graph.n_nodes} nodes.")
    states = _find_states(cells, columns, counts, name)
    if counts is None:
        counts = np.array([len(own or ()) for own in states])
        check_table_memory(n_sites, n_edges, int(counts.max()), _LEARNING_BYTES)
    table = _code(cells, columns, counts, labels, name, states)
    rows = replace(table, shape=(table.n_rows, n_sites), _cells=table._cells.reshape(-1, n_sites))
    return NominalTable(rows, counts, states if any(states) else None)


def number_cells(data: Any, name: str) -> np.ndarray:
    """Codes that only tell a column's cells apart, as int8 (rows, columns), with 0 where missing."""
    cells, columns = _split(as_pandas(data), (), name)
    _check_rows(cells.shape, name, may_nest=False)
    codes = np.empty(cells.shape, np.int8)
    for place, column in enumerate(columns):
        states = _sorted(column.sizes)
        _check_few_states(column, states, name)
        codes[:, place] = np.nan_to_num(column.values(states, name) + 1)
    return codes


def _check_rows(shape: tuple[int, ...], name: str, may_nest: bool) -> None:
    if 0 in shape:
        raise ValueError(f"There are no cells in {name}, whose shape is {shape}.")
    if len(shape) < 2 or (len(shape) > 2 and not may_nest):
        raise ValueError(
            f"Expected rows and columns in {name}, not the shape {shape}. Split strings into letters with "
            "`np.array([list(row) for row in rows])`."
        )


class _NominalColumn:
    """A column's distinct cells, and which of them each row has: -1 for NaN."""

    def __init__(self, name: Hashable, cells: pd.Series) -> None:
        self.name = name
        self.places, found = pd.factorize(cells)
        self.found = list(map(_plain, found.tolist()))
        self.is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
        sizes = np.bincount(self.places + 1, minlength=len(found) + 1)[1:].tolist()
        self.sizes = Counter[Hashable](dict.fromkeys(map(_plain, cells.cat.categories) if self.is_declared else (), 0))
        for cell, size in zip(self.found, sizes, strict=True):
            self.sizes[cell] += size
        for cell in [cell for cell in self.sizes if answer_key(cell) in MISSING_WORDS]:
            del self.sizes[cell]

    @property
    def has_names(self) -> bool:
        return self.is_declared or any(type(answer_key(cell)) is not float for cell in self.sizes)

    def values(self, states: Scale | None, name: str) -> np.ndarray:
        """As floats, with NaN where missing."""
        keys = list(map(answer_key, self.found))
        table: dict[Hashable, Any] = dict.fromkeys(MISSING_WORDS, np.nan)
        if states is None:
            table |= {key: key for key in keys if type(key) is float}
        else:
            table |= {answer_key(state): value for value, state in enumerate(states)}
        if strays := [cell for cell, key in zip(self.found, keys, strict=True) if key not in table]:
            known = f"its states are {some_of(states, 24)}" if states else "its states have no names"
            raise ValueError(
                f"In {name}, column {self.name!r} holds {some_of(strays)}, but {known}. Mark missing cells as NaN, or "
                "list all the states in the model's `states`."
            )
        return np.array([*map(table.get, keys), np.nan])[self.places]


def _plain(cell: Any) -> Hashable:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str | bytes):
        return (cell if isinstance(cell, str) else cell.decode(errors="replace")).strip()
    # pandas turns whole numbers into floats as soon as one of them is missing.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _split(data: Any, shape: tuple[int, ...], name: str) -> tuple[Any, list[_NominalColumn]]:
    """The cells with the flat sites last, and their columns."""
    cells = data if isinstance(data, pd.DataFrame) else as_cells(data, name)
    cells = cells.toarray() if scipy.sparse.issparse(cells) else cells
    if len(shape) > 1 and cells.shape[-len(shape) :] == shape:
        cells = np.ma.asarray(cells).reshape(*cells.shape[: -len(shape)], math.prod(shape))
    names = names_of(data) if isinstance(data, pd.Series) else names_of(cells)
    return cells, [_NominalColumn(own, column_of(cells, p)) for p, own in enumerate(names or range(cells.shape[-1]))]


def _code(
    cells: Any,
    columns: list[_NominalColumn],
    counts: np.ndarray,
    labels: Sequence[Hashable] | None,
    name: str,
    states: SiteLevels,
) -> Observations:
    values = np.empty(cells.shape)
    chosen = {answer_key(cell) for column in columns for cell in column.found}
    try:
        for place, (column, own) in enumerate(zip(columns, states, strict=True)):
            values[..., place] = column.values(own, name).reshape(cells.shape[:-1])
            if (column.places < 0).any() and not column.is_declared:
                check_none_is_lost(column.name, own, chosen, name)
    except ValueError:
        explain_unreadable(cells)
        raise
    return read_scores(values, (len(columns),), counts, labels or names_of(cells), name)


def _find_states(cells: Any, columns: list[_NominalColumn], counts: np.ndarray | None, name: str) -> SiteLevels:
    named = [column for column in columns if column.has_names]
    pooled = sum((column.sizes for column in named), Counter[Hashable]())
    are_letters = all(isinstance(cell, str) and len(cell) == 1 for cell in pooled)
    if isinstance(cells, pd.DataFrame):
        # Any word could be a state, so a misread file would not be refused later.
        (check_header if are_letters else explain_unreadable)(cells)
    for column in named:
        _check_words(column, are_letters, name)
    states = {column: tuple(column.sizes) if column.is_declared else _sorted(column.sizes) for column in named}
    if counts is not None:
        wanted = {column: count for column, count in zip(columns, counts.tolist(), strict=True) if column in states}
        if any(len(states[column]) != count for column, count in wanted.items()):
            states = dict.fromkeys([c for c in columns if c in states or not c.sizes], _shared(pooled, counts, name))
    for column in columns:
        if counts is None or column in states:
            _check_states(column, states.get(column), name)
    return tuple(map(states.get, columns))


def _sorted(sizes: Counter[Hashable]) -> Scale:
    """Numbers, then words. Of spellings that differ only in case or spaces, the commonest stands for all."""
    spellings = {answer_key(cell): cell for cell in sorted(sizes, key=lambda cell: (sizes[cell], repr(cell)))}
    order = sorted(spellings, key=lambda key: (0, key, "") if isinstance(key, numbers.Real) else (1, 0, str(key)))
    return tuple(spellings[key] for key in order)


def _shared(pooled: Counter[Hashable], counts: np.ndarray, name: str) -> Scale:
    states = _sorted(pooled)
    strays = [state for state in states if str(state).upper() not in PROTEIN]
    if (counts == len(PROTEIN)).all() and len(strays) < len(states) / 2:
        if strays:
            raise ValueError(
                f"Beside amino acids and the gap, {name} hold {some_of(strays)}. Replace those with '-', or with '' "
                "for a missing cell, or drop their rows."
            )
        return PROTEIN
    if (counts != len(states)).any():
        raise ValueError(
            f"The columns of {name} hold {len(states)} states in all, {some_of(states, 24)}, but `n_states` is "
            f"{some_of(np.unique(counts))}. Leave `n_states` out to give each column its own states, or correct it."
        )
    return states


def _check_words(column: _NominalColumn, are_letters: bool, name: str) -> None:
    if column.is_declared:
        return
    if marks := [cell for cell in column.sizes if is_mark(cell) and not (are_letters and cell == "-")]:
        raise ValueError(
            f"In {name}, column {column.name!r} holds {some_of(marks)}. If that marks a missing cell, replace it with "
            f"NaN, or pass `na_values={marks}` to `pandas.read_csv`. If it is a state, such as a gap, write it as '-' "
            'among single letters, or use `.astype("category")`.'
        )
    if not are_letters and len(column.sizes) == column.sizes.total() >= _ROWS_TO_TELL_IDS:
        raise ValueError(
            f"In {name}, column {column.name!r} has another value in every row, such as {some_of(column.sizes, 2)}. "
            "Drop a column that is not an item."
        )


def _check_states(column: _NominalColumn, states: Scale | None, name: str) -> None:
    place = f"In {name}, column {column.name!r}"
    if states is None and column.sizes:
        raise ValueError(
            f"{place} holds plain numbers, such as {some_of(_sorted(column.sizes), 3)}. If they are the values 0 to "
            'K − 1, pass `n_states`. If they name its states, use `.astype("category")`. Drop a column that is not an '
            "item."
        )
    if states is None or len(states) < 2:
        raise ValueError(
            f"{place} has {f'the one state {states[0]!r}' if states else 'no values'}. Drop it, make it a categorical "
            "that lists its states, or pass `n_states` if all columns share them."
        )
    _check_few_states(column, states, name)
    if len(set(map(answer_key, states))) < len(states):
        raise ValueError(f"{place} has categories that differ only in case, among {some_of(states, 24)}. Merge them.")


def _check_few_states(column: _NominalColumn, states: Scale, name: str) -> None:
    if len(states) > MAX_STATES:
        raise TooLargeError(
            f"In {name}, column {column.name!r} has {len(states):,} states, and a site can have up to {MAX_STATES}. "
            "Merge some of them, or drop a column that is not an item."
        )
