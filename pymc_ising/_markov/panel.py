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


class Panel(NamedTuple):
    """A long frame sorted by person and time. `rows` are positions in the frame, and `people` count from 0."""

    rows: np.ndarray
    people: np.ndarray
    ids: list[pd.Series]
    times: pd.Series

    @property
    def follows(self) -> np.ndarray:
        """For each row but the last, whether the next is the same person's."""
        return np.diff(self.people) == 0

    @property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.people, prepend=-1))

    def describe(self, place: int) -> str:
        ids = [f"{column.name} {some_of([column.iloc[place]])}" for column in self.ids]
        return ", ".join([*ids, f"{self.times.name} {self.times.iloc[place]}"])


def read_sequences(data: Sequences, names: PanelColumns, book: Codebook, order: int) -> Iterable[CodeBlock]:
    """Data in long form if any of its columns is named, and otherwise in any other form."""
    if all(name is None for name in names):
        return read_blocks(data, book, order)
    return [_read_panel(as_pandas(data), names, book)]


def _read_panel(data: object, names: PanelColumns, book: Codebook) -> CodeBlock:
    """One sequence an id, in order of first appearance, with a gap wherever waves were skipped."""
    panel, states = read_states(data, names)
    skips = np.append(False, count_waves(panel.times, panel.follows, names.interval) > 1)[: len(panel.rows)]
    places = np.arange(len(panel.rows)) + np.cumsum(skips)
    codes = np.full(len(places) + skips.sum(), MISSING, np.int32)
    codes[places] = book.encode(unwrap(states))[panel.rows]
    return CodeBlock(codes, np.append(places[panel.starts], len(codes)))


def read_states(data: object, names: PanelColumns) -> tuple[Panel, pd.Series]:
    """The order of a long frame's rows, and its column of states as it stands."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        raise TypeError(f"`id`, `time` and `state` name the columns of a data frame, not of a {type(data).__name__}.")
    if names.time is None or (names.state is None and data.ndim == 2):
        raise ValueError(
            "Long data need both `time` and `state`. If each person's rows are in order and skip no wave, number "
            "them first: `frame.assign(t=frame.groupby('id').cumcount())`."
        )
    keys = key_columns(data, names.id, names.time)
    states = data if names.state is None else _column(data, "state", names.state)
    if names.state is not None and names.state in [key.name for key in keys]:
        raise ValueError("`id`, `time` and `state` must name different columns.")
    return sort_panel(keys, states.notna().to_numpy(), "a state"), states


def key_columns(data: pd.DataFrame | pd.Series, id: Hashable | list[Hashable], time: Hashable) -> list[pd.Series]:
    """The columns or index levels of the ids, and then that of the times."""
    id_names = [] if id is None else id if isinstance(id, list) else [id]
    keys = [*(_column(data, "id", name) for name in id_names), _column(data, "time", time)]
    if time in id_names:
        raise ValueError("`id` and `time` must name different columns.")
    return [key.set_axis(data.index) for key in keys]


def sort_panel(keys: list[pd.Series], has_content: np.ndarray, content: str) -> Panel:
    """Rows that have no place and no `content` are left out. People come in order of first appearance."""
    is_placed = np.ones(len(has_content), bool)
    for key in keys:
        is_placed &= key.notna().to_numpy()
        if len(lost := key.index[key.isna().to_numpy() & has_content]):
            raise ValueError(
                f"{key.name!r} is missing in rows that have {content}: {some_of(lost)}. Fill it in, or drop those rows."
            )
    *ids, times = (key[is_placed] for key in keys)
    people = np.zeros(len(times), np.intp)
    for column in ids:
        codes, labels = pd.factorize(column)
        check_ids(column.name, labels)
        people = pd.factorize(people * len(labels) + codes)[0]
    times = read_times(times)
    order = np.lexsort((times.rank(method="dense").to_numpy(), people))
    panel = Panel(np.flatnonzero(is_placed)[order], people[order], [own.iloc[order] for own in ids], times.iloc[order])
    if len(repeats := np.flatnonzero(panel.follows & np.asarray(panel.times.array[1:] == panel.times.array[:-1]))):
        raise ValueError(
            f"There is more than one row for {panel.describe(repeats[0])} (repeats in all: {len(repeats):,}). Keep one "
            "of each, or list in `id` all the columns that identify a sequence."
        )
    return panel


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
