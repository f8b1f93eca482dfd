"""Panel data in long form: a row for each person and time, in any order."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from .._base.checks import some_of
from .._base.containers import as_pandas
from .._base.exports import check_header
from .labels import MISSING, Codebook
from .misreads import check_ids
from .reading import CodeBlock, Sequences, read_blocks, unwrap
from .waves import Interval, count_waves, read_times


class PanelColumns(NamedTuple):
    """The names of columns or index levels, and the time from one wave to the next."""

    id: Hashable | list[Hashable]
    time: Hashable
    state: Hashable
    interval: Interval | None


def read_sequences(data: Sequences, names: PanelColumns, book: Codebook, order: int) -> Iterable[CodeBlock]:
    """Data in long form if any of its columns is named, and otherwise in any other form."""
    if all(name is None for name in names):
        return read_blocks(data, book, order)
    return [_read_panel(as_pandas(data), names, book)]


def _read_panel(data: object, names: PanelColumns, book: Codebook) -> CodeBlock:
    """One sequence an id, in order of first appearance, with a gap wherever waves were skipped."""
    ids, times, states = _pick_columns(data, names)
    people = np.zeros(len(times), np.intp)
    for column in ids:
        codes, labels = pd.factorize(column)
        check_ids(column.name, labels)
        people = pd.factorize(people * len(labels) + codes)[0]
    times = read_times(times)
    order = np.lexsort((times.rank(method="dense").to_numpy(), people))
    times = times.iloc[order]
    follows = np.diff(people[order]) == 0
    if len(repeats := np.flatnonzero(follows & np.asarray(times.array[1:] == times.array[:-1]))):
        row = order[repeats[0]]
        keys = [f"{column.name} {some_of([column.iloc[row]])}" for column in ids]
        raise ValueError(
            f"There is more than one row for {', '.join([*keys, f'{times.name} {times.iloc[repeats[0]]}'])} (repeats "
            f"in all: {len(repeats):,}). Keep one of each, or list in `id` all the columns that identify a sequence."
        )
    skips = np.append(False, count_waves(times, follows, names.interval) > 1)[: len(order)]
    places = np.arange(len(order)) + np.cumsum(skips)
    codes = np.full(len(order) + skips.sum(), MISSING, np.int32)
    codes[places] = book.encode(unwrap(states))[order]
    starts = places[np.append(True, ~follows)[: len(order)]]
    return CodeBlock(codes, np.append(starts, len(codes)))


def _pick_columns(data: object, names: PanelColumns) -> tuple[list[pd.Series], pd.Series, pd.Series]:
    """The ids, the times and the states, without the rows that tell nothing."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        raise TypeError(f"`id`, `time` and `state` name the columns of a data frame, not of a {type(data).__name__}.")
    if names.time is None or (names.state is None and data.ndim == 2):
        raise ValueError(
            "Long data need both `time` and `state`. If each person's rows are in order and skip no wave, number "
            "them first: `frame.assign(t=frame.groupby('id').cumcount())`."
        )
    id_names = [] if names.id is None else names.id if isinstance(names.id, list) else [names.id]
    keys = [*(_column(data, "id", name) for name in id_names), _column(data, "time", names.time)]
    states = data if names.state is None else _column(data, "state", names.state)
    if names.time in id_names or names.state in (*id_names, names.time):
        raise ValueError("`id`, `time` and `state` must name different columns.")
    is_placed = np.ones(len(states), bool)
    for key in keys:
        is_placed &= key.notna().to_numpy()
        if len(lost := np.flatnonzero(key.isna().to_numpy() & states.notna().to_numpy())):
            raise ValueError(
                f"{key.name!r} is missing in rows that have a state: {some_of(data.index[lost])}. Fill it in, or "
                "drop those rows."
            )
    *ids, times, states = (column[is_placed] for column in (*keys, states))
    return ids, times, states


def _column(data: pd.DataFrame | pd.Series, argument: str, name: Hashable) -> pd.Series:
    if not is_hashable(name):
        raise TypeError(f"`{argument}` must be the name of a column, not a {type(name).__name__}.")
    frame = data.to_frame() if data.ndim == 1 else data
    columns = list(frame.columns)
    if columns.count(name) > 1:
        raise ValueError(f"`{argument}` is {name!r}, and several columns have that name. Rename or drop the others.")
    if name in columns:
        return frame.iloc[:, columns.index(name)]
    if name not in frame.index.names:
        check_header(frame)
        known = [*(level for level in frame.index.names if level is not None), *columns]
        raise ValueError(f"`{argument}` is {name!r}, but the data's columns are {some_of(known, 12)}.")
    return pd.Series(frame.index.get_level_values(name))
