"""Which row of a study is the wave before which, and what each person had answered by then."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from .._base.checks import some_of
from .._base.naming import label_text
from .._markov.panel import sort_panel
from .._markov.waves import Interval, count_waves, read_times

# From this length on, a step between dates may be a number of months, whose days vary.
_SHORTEST_MONTH = pd.Timedelta(days=28)
_NAME_OF_DAYS = re.compile(r"(^|[^a-z])(date|day|night)", re.IGNORECASE)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN_DATE = re.compile(rf"(\d\d?[./-]\d\d?[./-]|(\d\d?\W*)?{_MONTH}\W*(\d\d?\W+)?)(\d\d|\d{{4}})", re.IGNORECASE)


class History(NamedTuple):
    """Rows are positions in the table. A pair is a row with answers, and the same sequence's row at the next wave."""

    # The rows, by person and then in order of time, and the person of each.
    order: np.ndarray
    people: np.ndarray
    # The pairs, in the table's order of their later rows.
    earlier: np.ndarray
    later: np.ndarray
    # The time from one wave to the next, as a saved result holds it. None if it can only be inferred.
    interval: float | str | None

    def running_totals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, the sum and the count of the person's known values up to and including that row."""
        own = values[self.order]
        found = np.zeros((2, *values.shape))
        for totals, terms in zip(found, (np.nan_to_num(own), np.isfinite(own).astype(float)), strict=True):
            totals[self.order] = pd.DataFrame(terms).groupby(self.people).cumsum()
        return found[0], found[1]

    def among(self, is_kept: np.ndarray) -> "History":
        """With only the pairs whose later row is kept."""
        return self._replace(earlier=self.earlier[is_kept[self.later]], later=self.later[is_kept[self.later]])


def read_history(
    keys: list[pd.Series], is_answered: np.ndarray, interval: Interval | None, person: str | None
) -> History:
    """`keys` are the ids and then the times. A row without any answer is a missed wave, so no pair starts from it."""
    panel = sort_panel(keys, is_answered, "answers")
    is_step = count_waves(panel.times, panel.follows, interval) == 1
    starts = np.flatnonzero(is_step & is_answered[panel.rows[:-1]])
    starts = starts[np.argsort(panel.rows[starts + 1])]
    own = [column for column in panel.ids if label_text(column.name) == person]
    people = pd.factorize(own[0])[0] if own else panel.people
    # A person's days go by their own values, so that the order of the table's rows does not matter.
    days = [column for column in panel.ids if own and column is not own[0]]
    order = np.lexsort([*map(_ranks, days[::-1]), people])
    step = _plain_interval(panel.times, np.flatnonzero(is_step), interval)
    return History(panel.rows[order], people[order], panel.rows[starts], panel.rows[starts + 1], step)


def choose_person(ids: list[pd.Series], person: Hashable | bool | None) -> str | None:
    """The name of the id that tells people apart. By default, the first that does not count the days of a diary."""
    names = [label_text(column.name) for column in ids]
    if person is False:
        return None
    if person is None or person is True:
        return next((name for name, column in zip(names, ids, strict=True) if not _counts_days(column)), None)
    if not is_hashable(person) or label_text(person) not in names:
        raise ValueError(f"`person` must be False or one of the columns in `id`, [{some_of(names)}], not {person!r}.")
    return label_text(person)


def _as_times(column: pd.Series) -> pd.Series | None:
    try:
        return read_times(column.dropna())
    except ValueError:
        return None


def _has_written_dates(column: pd.Series) -> bool:
    return all(isinstance(value, str) and _WRITTEN_DATE.fullmatch(value.strip()) for value in column.dropna().unique())


def _counts_days(column: pd.Series) -> bool:
    times = _as_times(column)
    holds_dates = times is not None and (times.dtype.kind == "M" or isinstance(times.dtype, pd.PeriodDtype))
    return holds_dates or _has_written_dates(column) or bool(_NAME_OF_DAYS.search(label_text(column.name)))


def _ranks(column: pd.Series) -> np.ndarray:
    """Dates that could be day-first or month-first are refused."""
    times = read_times(column) if _has_written_dates(column) else _as_times(column)
    return (column.astype(str) if times is None else times).rank(method="dense").to_numpy()


def _plain_interval(times: pd.Series, steps: np.ndarray, given: Interval | None) -> float | str | None:
    """New rows may skip waves, so the interval must not be inferred from them again."""
    is_dated = times.dtype.kind in "mM"
    if given is not None:
        return pd.to_timedelta(given).isoformat() if is_dated else float(given)  # type: ignore[arg-type]
    if not len(steps) or isinstance(times.dtype, pd.CategoricalDtype):
        return None
    clock = times.astype(np.int64) if isinstance(times.dtype, pd.PeriodDtype) else times
    # A day across a change of the clocks is still a day.
    clock = clock.dt.tz_localize(None) if clock.dtype.kind == "M" else clock
    lapse = clock.diff().iloc[steps + 1].mode().iloc[0]
    if is_dated:
        return lapse.isoformat() if lapse < _SHORTEST_MONTH else None
    return float(lapse)
