"""Reading which group each row of a table belongs to."""

import unicodedata
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .checks import some_of, warn
from .containers import as_pandas
from .items import read_frame
from .naming import label_text

_MOST_GROUPS = 30


class Groups(NamedTuple):
    names: list[str]
    of_rows: np.ndarray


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
        return read_frame(frame.drop(columns=[groups])), _read_groups(frame[groups])
    if np.shape(groups) != (len(frame),):
        raise ValueError(f"`groups` must be a column's name, or one group for each of the {len(frame):,} rows.")
    if not isinstance(groups, pd.Series):
        return frame, _read_groups(pd.Series(groups))
    if groups.name in frame.columns and groups.equals(frame[groups.name]):
        return split_groups(frame, groups.name)
    if not groups.index.equals(frame.index):
        if not (groups.index.is_unique and frame.index.isin(groups.index).all()):
            raise ValueError("`groups` has another index than the data. Pass a plain array to match by position.")
        groups = groups.loc[frame.index]
    return frame, _read_groups(groups)


def _read_groups(column: pd.Series) -> Groups:
    if column.isna().any():
        rows = column.index[column.isna()]
        raise ValueError(f"The group is missing in the rows {some_of(rows)}. Drop them, or give them a group.")
    of_rows, found = pd.factorize(column, sort=True)
    names = [label_text(int(name) if isinstance(name, float) and name.is_integer() else name) for name in found]
    if len({unicodedata.normalize("NFKC", name).strip().casefold() for name in names}) < len(names):
        raise ValueError(f"Some of the groups {some_of(names, 12)} differ only in case or spaces. Spell each one way.")
    if not 2 <= len(names) <= _MOST_GROUPS:
        raise ValueError(f"`groups` must have from 2 to {_MOST_GROUPS} different values, but has {some_of(names)}.")
    if lone := [name for name, size in zip(names, np.bincount(of_rows), strict=True) if size == 1]:
        raise ValueError(f"These groups have only one row: {some_of(lone)}. Correct them, or drop those rows.")
    return Groups(names, of_rows)


def describe_groups(groups: Groups | None) -> str:
    if groups is None:
        return ""
    sizes = zip(groups.names, np.bincount(groups.of_rows), strict=True)
    return "\n  Groups: " + ", ".join(f"{name} ({size:,} rows)" for name, size in sizes)
