"""Reading covariates: from numbers, yes/no columns and categories to the columns of a design matrix."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from .checks import some_of
from .containers import as_pandas
from .exports import check_header, explain_unreadable
from .intake import NO_WORDS, YES_WORDS
from .missing import answer_key, is_no_answer
from .naming import category_text, in_row_order, label_text, plain_spelling

_MOST_CATEGORIES = 30
_USUAL_CODES = (-1, -8, -9, -99, -999, -9999, 9, 99, 999, 9999)
_YES_OR_NO = ("no", "yes")


class Coding(NamedTuple):
    """How one covariate enters a model. A number has no `categories`; otherwise the first is the reference."""

    name: str
    categories: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        if self.categories in ((), _YES_OR_NO):
            return [self.name]
        return [f"{self.name}: {category}" for category in self.categories[1:]]

    def describe(self) -> str:
        if self.categories in ((), _YES_OR_NO):
            return f"{self.name} ({'yes/no' if self.categories else 'a number'})"
        return f"{self.name} ({', '.join(self.categories[1:])} against {self.categories[0]})"


def covariate_table(frame: pd.DataFrame, covariates: Any) -> tuple[pd.DataFrame, list[Hashable]]:
    """The covariates on the frame's rows, from names or a table; and which of the frame's columns they are."""
    given = as_pandas(covariates)
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf" and given.ndim in (1, 2):
        given = pd.DataFrame(given).add_prefix("covariate ")
    if isinstance(given, pd.Series | pd.DataFrame):
        table = pd.DataFrame(given)
        if not isinstance(covariates, pd.Series | pd.DataFrame):
            if len(table) != len(frame):
                raise ValueError(f"`covariates` has {len(table):,} rows, but the data have {len(frame):,}.")
            table = table.set_axis(frame.index)
        table = in_row_order("`covariates`", table, frame.index)
    else:
        names = [] if given is None else [given] if np.isscalar(given) else list(given)
        if not all(map(is_hashable, names)):
            raise TypeError("`covariates` must list the names of columns, or be a table with one row per observation.")
        if unknown := [name for name in names if name not in frame.columns]:
            check_header(frame)
            raise ValueError(
                f"`covariates` names {some_of(unknown)}, but the data's columns are {some_of(frame.columns, 12)}."
            )
        table = frame[names]
    if (is_repeated := pd.Index(map(label_text, table.columns)).duplicated()).any():
        raise ValueError(f"These covariates are repeated: {some_of(table.columns[is_repeated])}. Keep one of each.")
    # A table of its own may reuse the names, as an earlier wave does.
    return table, [name for name, column in table.items() if name in frame.columns and column.equals(frame[name])]


def choose_codings(table: pd.DataFrame) -> list[Coding]:
    """Categories are sorted, unless the column is categorical."""
    return [_choose_coding(label_text(name), column) for name, column in table.items()]


def design_matrix(table: pd.DataFrame, codings: Sequence[Coding]) -> pd.DataFrame:
    """One float column for each number, and one of 0 and 1 for each category but the first."""
    by_name = {label_text(name): column for name, column in table.items()}
    if absent := [coding.name for coding in codings if coding.name not in by_name]:
        raise ValueError(f"The covariates {some_of(absent)} are not among the columns, {some_of(by_name, 12)}.")
    blocks = [_encode(by_name[coding.name], coding) for coding in codings]
    columns = [name for coding in codings for name in coding.columns]
    return pd.DataFrame(np.column_stack([np.empty((len(table), 0)), *blocks]), table.index, columns)


def _distinct(name: str, column: pd.Series) -> tuple[np.ndarray, list]:
    """Each row's place among the distinct values, none of which is missing."""
    if column.dtype.kind in "mM":
        raise ValueError(f"The covariate {name!r} holds dates or durations. Turn it into numbers, such as years.")
    places, values = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    values = values.tolist()
    is_blank = [isinstance(value, str) and is_no_answer(value) and "+" not in values for value in values]
    if (is_missing := np.array([*is_blank, True])[places]).any():
        marks = f", as {some_of(np.compress(is_blank, values))}," if any(is_blank) else ""
        raise ValueError(
            f"The covariate {name!r} is missing{marks} in the rows {some_of(column.index[is_missing])}. Fill it in, "
            "drop those rows, or give them a category with another name."
        )
    return places, values


def _choose_coding(name: str, column: pd.Series) -> Coding:
    values = _distinct(name, column)[1]
    keys = list(map(answer_key, values))
    if len(set(keys)) < 2:
        raise ValueError(f"The covariate {name!r} is {some_of(values)} in every row, so it has no effect. Drop it.")
    if all(key in YES_WORDS + NO_WORDS for key in keys):
        return Coding(name, _YES_OR_NO)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    words = [value for value, key in zip(values, keys, strict=True) if type(key) is not float]
    if not words and not is_categorical:
        _check_for_codes(name, np.array(keys))
        return Coding(name)
    if not is_categorical and all(re.fullmatch(r"-?\d+,\d+", str(word)) for word in words):
        raise ValueError(
            f'The covariate {name!r} holds {some_of(words, 3)}, with a decimal comma. Pass `decimal=","` to '
            "`pandas.read_csv`."
        )
    if len(words) < len(values) and not is_categorical:
        explain_unreadable(column.to_frame())
        raise ValueError(
            f"The covariate {name!r} holds numbers, and also {some_of(words)}. Correct those, or make the column "
            'categorical with `.astype("category")`.'
        )
    categories = [category_text(value) for value in values]
    if len({plain_spelling(category).rstrip(".") for category in categories}) < len(categories):
        raise ValueError(
            f"Some categories of {name!r}, {some_of(categories, 12)}, differ only in case, spaces or a full stop. "
            "Spell each one way."
        )
    if len(categories) > _MOST_CATEGORIES:
        raise ValueError(
            f"The covariate {name!r} has {len(categories):,} categories, such as {some_of(categories, 3)}, and the "
            f"limit is {_MOST_CATEGORIES}. Merge some, or turn them into numbers."
        )
    return Coding(name, tuple(categories if is_categorical else sorted(categories)))


def _check_for_codes(name: str, values: np.ndarray) -> None:
    """A usual code for missing that lies further from the other values than they lie from each other."""
    for code in np.intersect1d(values, _USUAL_CODES):
        others = values[(values != code) & ~(np.isin(values, _USUAL_CODES) & (abs(values) > abs(code)))]
        if len(others) > 1 and np.abs(others - code).min() > np.ptp(others):
            raise ValueError(
                f"The covariate {name!r} holds {code:g}, far from its other values, which may stand for a missing "
                "value. Fill it in, or drop those rows. If it is a real value, change the column's unit or origin."
            )


def _encode(column: pd.Series, coding: Coding) -> np.ndarray:
    places, values = _distinct(coding.name, column)
    keys = list(map(answer_key, values))
    table: dict[Hashable, Any]
    if not coding.categories:
        table = {key: [key] for key in keys if type(key) is float and np.isfinite(key)}
    elif coding.categories == _YES_OR_NO:
        table = {key: [float(key in (*YES_WORDS, 1.0))] for key in (*YES_WORDS, *NO_WORDS, 0.0, 1.0)}
    else:
        table = dict(zip(map(answer_key, coding.categories), np.eye(len(coding.categories))[:, 1:], strict=True))
    if strays := [value for value, key in zip(values, keys, strict=True) if key not in table]:
        expected = f"one of {some_of(coding.categories, 12)}" if coding.categories else "a finite number"
        raise ValueError(f"The covariate {coding.name!r} holds {some_of(strays)}, but must be {expected}.")
    return np.reshape([table[key] for key in keys], (len(keys), len(coding.columns)))[places]
