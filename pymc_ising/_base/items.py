"""Reading a questionnaire whose levels were not given: which columns are items, and on what scale."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .checks import some_of, warn
from .containers import as_pandas
from .levels import Levels, read_levels, score_answers

# A scale from 0 to 10 has 11. More is an age, a total or an id, unless `levels` says otherwise.
_MOST_LEVELS = 11
# A column in which this many rows all differ numbers them.
_ROWS_OF_AN_ID = 8
_WIDEST_GAP = 2
_MOST_NAMES = 20
_RARE = 0.05
_CURE = "Drop the column if it is not an item, mark missing cells as NaN, or list its possible answers in `levels`."


@dataclass(frozen=True)
class Items:
    """`scores` count from 0, with NaN where missing. `readings` say in words how each column was read."""

    scores: pd.DataFrame
    n_levels: np.ndarray
    readings: list[str]

    def describe(self) -> str:
        columns = defaultdict(list)
        for name, reading in zip(self.scores.columns, self.readings, strict=True):
            columns[reading].append(str(name))
        commonest = max(columns.values(), key=len)
        if len(commonest) > _MOST_NAMES:
            commonest[:] = ["every item" if len(columns) == 1 else f"the other {len(commonest)} items"]
        is_missing = self.scores.isna().to_numpy()
        lines = [f"Read {len(self.scores):,} rows of {self.scores.shape[1]} items."]
        lines += [
            f"  {reading}: {', '.join(names)}"
            for reading, names in sorted(columns.items(), key=lambda pair: pair[1] is commonest)
        ]
        if is_missing.any():
            empty = f", and {count:,} rows are empty" if (count := is_missing.all(axis=1).sum()) else ""
            lines.append(f"  {is_missing.sum():,} cells are missing{empty}. They are taken as missing at random.")
        return "\n".join(lines)


def read_frame(data: Any) -> pd.DataFrame:
    frame = as_pandas(data)
    if isinstance(frame, np.ndarray | list) and np.ndim(frame) == 2:
        frame = pd.DataFrame(frame)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"`data` must be a table with one row a person and one column an item, not a {type(data).__name__}. Read "
            "a file with `pandas.read_csv` first."
        )
    if frame.columns.has_duplicates:
        raise ValueError(f"Columns are repeated in the data: {some_of(frame.columns[frame.columns.duplicated()])}.")
    if frame.shape[1] < 2:
        raise ValueError(
            f"A network needs at least two items, but the data's columns are [{some_of(frame.columns)}]. If the file "
            "has another separator, or lines above its header, pass `sep` or `skiprows` to `pandas.read_csv`."
        )
    if not len(frame):
        raise ValueError("The data have no rows.")
    return frame


def read_items(frame: pd.DataFrame, levels: Levels | None) -> Items:
    """Whole numbers count from the column's lowest answer. Where a scale starts changes no coupling."""
    names = list(frame.columns)
    given = read_levels(levels, names, len(names))
    if empty := list(frame.columns[frame.isna().all()]):
        raise ValueError(f"In the data, there is no answer at all to {some_of(empty)}. Drop such columns.")
    found, n_levels = score_answers(frame, given, "the data")
    scores = np.array(found, float)
    readings = [_reading(frame.iloc[:, place], own, n_levels[place]) for place, own in enumerate(given)]
    numbered = np.flatnonzero(n_levels == 0)
    for place, answers in zip(numbered, _infer_levels({names[p]: scores[:, p] for p in numbered}), strict=True):
        scores[:, place] = (scores[:, place] - answers.start) / answers.step
        n_levels[place] = len(answers)
        readings[place] = f"{answers[0]} {'or' if len(answers) == 2 else 'to'} {answers[-1]}"
    if constant := [
        name for name, column in zip(names, scores.T, strict=True) if np.nanmin(column) == np.nanmax(column)
    ]:
        warn(f"Everyone gave the same answer to {some_of(constant)}, so the data say little of those edges.")
    return Items(pd.DataFrame(scores, frame.index, frame.columns), n_levels, readings)


def _reading(column: pd.Series, levels: tuple[Hashable, ...] | None, n_levels: int) -> str:
    if levels is None or len(levels) != n_levels:
        is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
        levels = tuple(column.cat.categories) if is_ordered else ("no", "yes")
    return " < ".join(map(str, levels))


def _infer_levels(columns: dict[Hashable, np.ndarray]) -> list[range]:
    answers = {name: _whole_answers(name, cells[~np.isnan(cells)]) for name, cells in columns.items()}
    spans = {name: _span(own) for name, own in answers.items()}
    usual = max(
        Counter(span for span in spans.values() if len(span) > 1).items(), key=_commonest, default=(range(2), 0)
    )[0]
    for name, own in answers.items():
        others = {answer for other, theirs in answers.items() if other != name for answer in theirs}
        _check_for_strays(name, own, others, {answer for theirs in answers.values() for answer in theirs})
        cells = columns[name]
        beyond = [answer for answer in own if len(answers) > 3 and not min(others) <= answer <= max(others)]
        if beyond and np.isin(cells, beyond).mean() < _RARE:
            warn(
                f"Only column {name!r} holds {some_of(beyond)}, and rarely. It was read as an answer: if it stands for "
                "a missing one, mark it as NaN. Passing `levels` settles it."
            )
    return [span if len(span) > 1 else _round_a_constant(name, span.start, usual) for name, span in spans.items()]


def _commonest(counted: tuple[range, int]) -> tuple[int, int, int]:
    span, count = counted
    return count, -len(span), span.start


def _whole_answers(name: Hashable, cells: np.ndarray) -> list[int]:
    distinct = np.unique(cells)
    place = f"In the data, column {name!r}"
    if not len(distinct):
        raise ValueError(f"{place} has no answer at all. Drop it.")
    if len(fractions := distinct[~np.isfinite(distinct) | (distinct != distinct.round())]):
        raise ValueError(f"{place} holds {some_of(fractions, 3)}, but an item's answers are whole numbers. {_CURE}")
    if len(distinct) == len(cells) >= _ROWS_OF_AN_ID:
        raise ValueError(f"{place} differs in every row, as an id does. Drop it, or make it the index.")
    return [int(answer) for answer in distinct]


def _span(answers: list[int]) -> range:
    return range(-1, 2, 2) if answers == [-1, 1] else range(answers[0], answers[-1] + 1)


def _check_for_strays(name: Hashable, answers: list[int], others: set[int], everywhere: set[int]) -> None:
    """A code for "missing" lies past a gap. A level that nobody chose leaves one too, but other items have it."""
    place = f"In the data, column {name!r}"
    if len(answers) > _MOST_LEVELS + 1:
        raise ValueError(
            f"{place} has {len(answers)} different values, from {answers[0]} to {answers[-1]}, too many for an "
            f"item. {_CURE}"
        )
    if answers == [-1, 1]:
        return
    if answers[0] < 0 and others and (min(others) >= 0 or others == {-1, 1}):
        raise ValueError(f"{place} holds {some_of(answers)}, which mixes codings or has a code for missing. {_CURE}")
    for split in range(1, len(answers)):
        low, high = answers[:split], answers[split:]
        gap = range(low[-1] + 1, high[0])
        is_in_use = len(gap) < _MOST_LEVELS and everywhere.issuperset(gap)
        if (len(gap) > _WIDEST_GAP or min(len(low), len(high)) == 1) and not is_in_use:
            strays, rest = (low, high) if len(low) < len(high) and low[-1] < 0 else (high, low)
            raise ValueError(
                f"{place} holds {some_of(strays)}, apart from its other answers, {some_of(rest, 11)}. {_CURE}"
            )
    if answers[-1] - answers[0] >= _MOST_LEVELS:
        raise ValueError(f"{place} runs from {answers[0]} to {answers[-1]}, too far for an item. {_CURE}")


def _round_a_constant(name: Hashable, answer: int, usual: range) -> range:
    if answer not in usual:
        raise ValueError(f"In the data, column {name!r} holds only {answer}, so its scale is not known. {_CURE}")
    return usual
