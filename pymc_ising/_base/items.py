"""Reading a questionnaire whose levels were not given: which columns are items, and on what scale."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .checks import some_of, warn
from .codes import Counts, check_for_codes
from .containers import as_pandas
from .exports import TICK_BOXES, check_header
from .intake import NO_WORDS
from .levels import Levels, read_levels, scores_and_levels
from .missing import Missing, answer_key, read_missing
from .naming import label_text, plain_spelling

# A scale from 0 to 10 has 11. More is an age, a total or an id, unless `levels` says otherwise.
_MOST_LEVELS = 11
# A column in which this many rows all differ numbers them.
_ROWS_OF_AN_ID = 8
_MOST_CODES = 5
_MOST_NAMES = 20
_CURE = "Drop the column if it is not an item, list codes for missing in `missing`, or list its answers in `levels`."


@dataclass(frozen=True)
class Items:
    """`scores` count from 0, with NaN where missing.

    `readings` say in words how each column was read, and `levels` are its answers in the order of their scores.
    """

    scores: pd.DataFrame
    n_levels: np.ndarray
    readings: list[str]
    levels: tuple[tuple[Hashable, ...], ...]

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
    return check_frame(frame)


def check_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame, if it has rows, and two or more columns whose names differ."""
    check_header(frame)
    is_repeated = frame.columns.duplicated() | pd.Index(map(label_text, frame.columns)).duplicated()
    if is_repeated.any():
        raise ValueError(
            f"Columns are repeated in the data, or have names that read the same: {some_of(frame.columns[is_repeated])}"
            ". Rename or drop them."
        )
    if frame.shape[1] < 2:
        raise ValueError(
            f"A network needs at least two items, but the data's columns are [{some_of(frame.columns)}]. If the file "
            "has another separator, or lines above its header, pass `sep` or `skiprows` to `pandas.read_csv`."
        )
    if not len(frame):
        raise ValueError("The data have no rows.")
    return frame


def read_items(frame: pd.DataFrame, levels: Levels | None, missing: Missing | None = None) -> Items:
    """Whole numbers count from the column's lowest answer. Where a scale starts changes no coupling."""
    names = list(frame.columns)
    given = read_levels(levels, names, len(names))
    _check_for_ticks(frame.iloc[:, [own is None for own in given]])
    found, known = scores_and_levels(frame, given, "the data", read_missing(missing, names))
    scores = np.array(found, float)
    is_missing = np.isnan(scores)
    if empty := list(frame.columns[is_missing.all(axis=0)]):
        raise ValueError(f"In the data, there is no answer at all to {some_of(empty)}. Drop such columns.")
    _check_for_split_items(names, is_missing)
    spans = _infer_levels({names[p]: scores[~is_missing[:, p], p] for p, own in enumerate(known) if own is None})
    readings = [" < ".join(map(str, own or ())) for own in known]
    for place, name in enumerate(names):
        if span := spans.get(name):
            scores[:, place] = (scores[:, place] - span.start) / span.step
            readings[place] = f"{span[0]} {'or' if len(span) == 2 else 'to'} {span[-1]}"
    if constant := list(frame.columns[np.nanmin(scores, axis=0) == np.nanmax(scores, axis=0)]):
        warn(f"Everyone gave the same answer to {some_of(constant)}, so the data say little of those edges.")
    answers = tuple(own or tuple(spans[name]) for name, own in zip(names, known, strict=True))
    return Items(pd.DataFrame(scores, frame.index, frame.columns), np.array([*map(len, answers)]), readings, answers)


def _check_for_ticks(frame: pd.DataFrame) -> None:
    def is_ticked(column: pd.Series) -> bool:
        keys = {answer_key(cell) for cell in column.dropna().unique()}
        ticks = keys - {""}
        is_tick = len(ticks) == 1 and all(key == 1 or (isinstance(key, str) and key not in NO_WORDS) for key in ticks)
        return is_tick and (column.hasnans or "" in keys) and not getattr(column.dtype, "ordered", False)

    if ticked := [name for name, column in frame.items() if is_ticked(column)]:
        raise ValueError(
            f"In the data, the columns {some_of(ticked)} hold only one answer and blanks. {TICK_BOXES} If a blank is a "
            "missing answer, list the possible answers in `levels`."
        )


def _check_for_split_items(names: list[Hashable], is_missing: np.ndarray) -> None:
    """Stacking two files makes two columns of an item that they spell differently."""
    first_spelt: dict[str, int] = {}
    for place, name in enumerate(names):
        first = first_spelt.setdefault(plain_spelling(label_text(name)), place)
        if first != place and (is_missing[:, first] | is_missing[:, place]).all():
            raise ValueError(
                f"Nobody answered both {names[first]!r} and {name!r}, which look like one item spelt in two ways. "
                "Give it one name before joining the tables. If they are two items, rename one."
            )


def _infer_levels(columns: dict[Hashable, np.ndarray]) -> dict[Hashable, range]:
    counts: Counts = {name: _count_answers(name, cells) for name, cells in columns.items()}
    check_for_codes(counts)
    has_middle = any(own.keys() >= {-1, 0} for own in counts.values())
    spans = {
        name: range(min(own), max(own) + 1, 2 if own.keys() == {-1, 1} and not has_middle else 1)
        for name, own in counts.items()
    }
    for name, span in spans.items():
        if span[-1] - span[0] >= _MOST_LEVELS:
            raise ValueError(
                f"In the data, column {name!r} runs from {span[0]} to {span[-1]}, too far for an item. {_CURE}"
            )
    usual = max(
        Counter(span for span in spans.values() if len(span) > 1).items(), key=_commonest, default=(range(2), 0)
    )[0]
    return {name: span if len(span) > 1 else _round_a_constant(name, span.start, usual) for name, span in spans.items()}


def _commonest(counted: tuple[range, int]) -> tuple[int, int, int]:
    span, count = counted
    return count, -len(span), span.start


def _count_answers(name: Hashable, cells: np.ndarray) -> Counter[int]:
    distinct, counts = np.unique(cells, return_counts=True)
    place = f"In the data, column {name!r}"
    if len(fractions := distinct[~np.isfinite(distinct) | (distinct != distinct.round())]):
        raise ValueError(f"{place} holds {some_of(fractions, 3)}, but an item's answers are whole numbers. {_CURE}")
    if len(distinct) == len(cells) >= _ROWS_OF_AN_ID:
        raise ValueError(f"{place} differs in every row, as an id does. Drop it, or make it the index.")
    if len(distinct) > _MOST_LEVELS + _MOST_CODES:
        raise ValueError(
            f"{place} has {len(distinct)} different values, from {distinct[0]:.0f} to {distinct[-1]:.0f}, too many "
            f"for an item. {_CURE}"
        )
    return Counter(dict(zip(map(int, distinct), counts.tolist(), strict=True)))


def _round_a_constant(name: Hashable, answer: int, usual: range) -> range:
    if answer not in usual:
        raise ValueError(f"In the data, column {name!r} holds only {answer}, so its scale is not known. {_CURE}")
    return usual
