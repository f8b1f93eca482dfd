"""Reading which group each row of a table belongs to."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .checks import some_of, warn
from .containers import as_pandas
from .exports import explain_unreadable
from .items import check_frame
from .missing import answer_key, is_mark
from .naming import category_text, in_row_order, label_text, plain_spelling

_MOST_GROUPS = 30
_USUAL_CODES = (9, 99, 999, 9999)


class Groups(NamedTuple):
    names: list[str]
    of_rows: np.ndarray
    # The name that they came under.
    column: str | None = None


def split_groups(frame: pd.DataFrame, groups: Any) -> tuple[pd.DataFrame, Groups | None]:
    if groups is None:
        return frame, None
    groups = as_pandas(groups)
    if isinstance(groups, Hashable) and (np.isscalar(groups) or groups in frame.columns):
        if groups not in frame.columns:
            raise ValueError(f"`groups` names {groups!r}, but the data's columns are {some_of(frame.columns, 12)}.")
        if (is_blank := frame.isna().all(axis=1)).any():
            warn(f"The rows {some_of(frame.index[is_blank])} have no group and no answer, and were left out.")
            frame = frame[~is_blank]
        return check_frame(frame.drop(columns=[groups])), _read_groups(frame[groups], frame)
    if np.shape(groups) != (len(frame),):
        raise ValueError(f"`groups` must be a column's name, or one group for each of the {len(frame):,} rows.")
    if not isinstance(groups, pd.Series):
        groups = pd.Series(groups, frame.index)
    if groups.name in frame.columns and groups.equals(frame[groups.name]):
        return split_groups(frame, groups.name)
    groups = in_row_order("`groups`", groups, frame.index)
    grouping = _read_groups(groups, frame)
    pattern = pd.factorize(grouping.of_rows)[0]
    for name, column in frame.items():
        if np.array_equal(pd.factorize(column)[0], pattern):
            raise ValueError(
                f"Column {name!r} splits the rows just as `groups` does, and would be read as an item. Pass "
                f"`groups={name!r}`, or drop the column."
            )
    return frame, grouping


def _read_groups(column: pd.Series, frame: pd.DataFrame) -> Groups:
    if column.isna().any():
        explain_unreadable(frame)
        rows = column.index[column.isna()]
        raise ValueError(f"The group is missing in the rows {some_of(rows)}. Drop them, or give them a group.")
    of_rows, found = pd.factorize(column, sort=True)
    names = [category_text(name) for name in found]
    if codes := codes_for_missing(names):
        raise ValueError(
            f"The groups include {some_of(codes)}, which may stand for a missing group. Drop those rows, or give "
            "their group another name."
        )
    if len(set(map(plain_spelling, names))) < len(names):
        raise ValueError(f"Some of the groups {some_of(names, 12)} differ only in case or spaces. Spell each one way.")
    if not 2 <= len(names) <= _MOST_GROUPS:
        raise ValueError(f"`groups` must have from 2 to {_MOST_GROUPS} different values, but has {some_of(names)}.")
    if lone := [name for name, size in zip(names, np.bincount(of_rows), strict=True) if size == 1]:
        explain_unreadable(frame)
        raise ValueError(f"These groups have only one row: {some_of(lone)}. Correct them, or drop those rows.")
    return Groups(names, of_rows, None if column.name is None else label_text(column.name))


def codes_for_missing(names: list[str]) -> list[str]:
    """Marks such as "NA", negative numbers that mirror no other group, and 9 or 99 far above the other numbers."""
    numbers = {name: key for name in names if type(key := answer_key(name)) is float}
    values = set(numbers.values())
    codes = [name for name in names if is_mark(name) and "+" not in names]
    for name, number in numbers.items():
        is_apart = number in _USUAL_CODES and not any(number * 0.6 < other != number for other in values)
        if is_apart or (number < 0 and -number not in values) or (number == -1 and 2 in values and -2 not in values):
            codes.append(name)
    return codes


def describe_groups(groups: Groups | None) -> str:
    if groups is None:
        return ""
    sizes = zip(groups.names, np.bincount(groups.of_rows), strict=True)
    return "\n  Groups: " + ", ".join(f"{name} ({size:,} rows)" for name, size in sizes)
