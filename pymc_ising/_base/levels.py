"""Reading graded answers: from levels as people store them to scores 0 … K−1, and from scores to states."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse

from .categories import Scale, check_scales, complete_scales, misplaced_numbers
from .checks import TooLargeError, some_of
from .exports import explain_unreadable
from .intake import NO_WORDS, YES_WORDS, Observations, as_cells, flatten_sites
from .missing import MISSING_WORDS, SiteMissing, answer_key, by_column, is_no_answer, refuse_codes
from .naming import in_site_order, names_of
from .states import MAX_STATES, StateSpace

Levels: TypeAlias = Iterable[Hashable] | Mapping[Hashable, Iterable[Hashable]]
# For each site, its answers in order, or None where they were not given.
SiteLevels = tuple[Scale | None, ...]

_YES_OR_NO: dict[Hashable, int] = {word: int(word in YES_WORDS) for word in NO_WORDS + YES_WORDS}
# `pandas.read_csv` turns these into NaN.
_READ_AS_NAN = ("none", "null", "na", "n/a")


@dataclass(frozen=True)
class Scores(Observations):
    """Its cells are already states."""

    @classmethod
    def of(cls, scores: np.ndarray, space: StateSpace) -> "Scores":
        """From checked whole scores, with -1 where missing."""
        states = np.append(space.codes, np.int8(0))[scores]
        return cls(states.shape, None, space.encoding, not states.all(), states, True)

    def states(self, rows: Any = ...) -> np.ndarray:
        return np.array(self._cells[rows], order="C")


def check_n_states(n_states: Any) -> np.ndarray:
    counts = np.asarray(n_states)
    if counts.dtype.kind not in "iu":
        raise TypeError(f"`n_states` must be a whole number, or one for each item, not {n_states!r}.")
    if counts.size and counts.min() < 2:
        raise ValueError(f"`n_states` must be at least 2, not {counts.min()}.")
    if counts.size and counts.max() > MAX_STATES:
        raise TooLargeError(f"A site can have up to {MAX_STATES} states, not {counts.max()}. Merge some of them.")
    return counts.astype(np.int64)


def read_counts(n_states: Any, labels: Sequence[Hashable] | None, shape: tuple[int, ...]) -> np.ndarray:
    """Each site's number of states, flat, from one count or one for each."""
    given = pd.Series(n_states) if isinstance(n_states, dict) else n_states
    counts = check_n_states(in_site_order("`n_states`", given, labels, shape))
    if counts.shape not in ((), shape):
        raise ValueError(f"`n_states` must be one count, or have the shape {shape}, not {counts.shape}.")
    return np.broadcast_to(counts, shape).ravel()


def read_levels(
    levels: Levels | None, labels: Sequence[Hashable] | None, n_sites: int, name: str = "levels"
) -> SiteLevels:
    """One list for all the sites, or a dict by label. Without labels, its keys are the sites' numbers."""
    if not isinstance(levels, Mapping):
        return (None if levels is None else _one_list(levels, f"`{name}`"),) * n_sites
    lists = {key: _one_list(answers, f"`{name}[{key!r}]`") for key, answers in levels.items()}
    return tuple(by_column(lists, labels or range(n_sites), name))


def _one_list(answers: Any, name: str) -> tuple[Hashable, ...]:
    if isinstance(answers, str | bytes | set | frozenset) or not isinstance(answers, Iterable):
        raise TypeError(f"{name} must list the answers in order, such as [1, 2, 3, 4, 5], not be {answers!r}.")
    listed = tuple(answer.item() if isinstance(answer, np.generic) else answer for answer in answers)
    if any(isinstance(answer, list | tuple | range | np.ndarray) for answer in listed):
        raise TypeError(f"{name} must be one list of answers for all items, or a dict of such lists by column.")
    if len(listed) < 2 or len(set(map(answer_key, listed))) < len(listed) or any(map(pd.isna, listed)):
        raise ValueError(f"{name} must list two or more different answers, none of them missing, not {listed}.")
    check_n_states(len(listed))
    return listed


def score_answers(
    data: Any, levels: SiteLevels | None, name: str, missing: SiteMissing | None = None
) -> tuple[Any, np.ndarray]:
    """`scores_and_levels`, with the number of levels in each column, or 0 for plain numbers."""
    scores, found = scores_and_levels(data, levels, name, missing)
    return scores, np.array([len(own or ()) for own in found], np.int64)


def scores_and_levels(
    data: Any, levels: SiteLevels | None, name: str, missing: SiteMissing | None = None
) -> tuple[Any, SiteLevels]:
    """Answers in the sites' order as float scores, with NaN where missing, and the levels of each column.

    An ordered categorical brings its own levels, and yes/no has two. Other numbers without levels are taken for scores,
    unchecked. A frame keeps its names. `missing` is None where the caller has no such argument.
    """
    if isinstance(data, pd.Series):
        cells = data.to_frame().T.astype(data.dtype)
    else:
        cells = data if isinstance(data, pd.DataFrame) else as_cells(data, name)
        cells = cells.toarray() if scipy.sparse.issparse(cells) else cells
    n_columns = cells.shape[-1]
    if levels is None or len(set(levels)) == 1:
        levels = (levels and levels[0],) * n_columns
    if len(levels) != n_columns:
        raise ValueError(f"There are {n_columns} columns in {name}, but the model has {len(levels)} items.")
    codes = missing if missing and len(set(missing)) > 1 else (missing[0] if missing else frozenset(),) * n_columns
    if type(cells) is np.ndarray and cells.dtype.kind in "iuf" and not any(levels) and not any(codes):
        return cells, levels
    names = names_of(data) or range(n_columns)
    columns = [_Column(names[p], column_of(cells, p), levels[p], codes[p]) for p in range(n_columns)]
    scores = np.empty(cells.shape)
    try:
        _settle_levels(columns, name, missing is not None)
        for place, column in enumerate(columns):
            scores[..., place] = column.scores(name, missing is not None).reshape(cells.shape[:-1])
    except ValueError:
        explain_unreadable(data)
        raise
    found = tuple(column.levels for column in columns)
    if isinstance(data, pd.Series):
        return pd.Series(scores[0], data.index), found
    return (pd.DataFrame(scores, data.index, data.columns) if isinstance(data, pd.DataFrame) else scores), found


def column_of(cells: Any, index: int) -> pd.Series:
    if isinstance(cells, pd.DataFrame):
        return cells.iloc[:, index]
    column = np.ma.ravel(cells[..., index])
    return pd.Series(np.ma.getdata(column), dtype=object).mask(np.ma.getmaskarray(column))


class _Column:
    """A column's distinct answers. `categories` are those of an ordered categorical that `levels` does not overrule."""

    def __init__(self, name: Hashable, cells: pd.Series, levels: Scale | None, missing: frozenset[Hashable]) -> None:
        self.name, self.levels, self.missing = name, levels, missing
        self.places, found = pd.factorize(cells)
        self.keys = list(map(answer_key, found))
        listed = set(map(answer_key, levels or ()))
        if both := [level for level in levels or () if answer_key(level) in missing]:
            raise ValueError(
                f"Both `levels` and `missing` list {some_of(both)} for column {name!r}. Give each column its own, "
                "in a dict."
            )
        gaps = missing | (set(MISSING_WORDS) - listed)
        self.answers = {key: answer for key, answer in zip(self.keys, found.tolist(), strict=True) if key not in gaps}
        self.categories: Scale = ()
        if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered and listed.isdisjoint(self.answers):
            self.categories = tuple(label for label in cells.cat.categories.tolist() if answer_key(label) not in gaps)
        self.unlisted = self.categories or [answer for key, answer in self.answers.items() if key not in listed]

    def scores(self, name: str, can_list: bool) -> np.ndarray:
        table: dict[Hashable, Any] = {answer_key(level): score for score, level in enumerate(self.levels or ())}
        if self.answers.keys() <= _YES_OR_NO.keys() and not self.answers.keys() <= table.keys():
            self.levels, table = ("no", "yes"), _YES_OR_NO
        elif self.levels is None:
            table = self._numbers(f"In {name}, column {self.name!r}")
        elif strays := [answer for key, answer in self.answers.items() if key not in table]:
            why = f"but its levels are {some_of(self.levels, 12)}"
            refuse_codes({self.name: strays[:12]}, name, why, can_list=can_list)
        return np.array([*(table[key] if key in self.answers else np.nan for key in self.keys), np.nan])[self.places]

    def _numbers(self, place: str) -> dict[Hashable, float]:
        numbers: dict[Any, float] = {key: key for key in self.answers if type(key) is float}
        if words := [answer for key, answer in self.answers.items() if key not in numbers]:
            raise ValueError(
                f"{place} holds {some_of(words)}, whose order is not known. List the answers in order as `levels`, "
                "or drop the column if it is not an item. If they have no order, model them with `Pairwise`."
            )
        listed = [key for key in self.keys if type(key) is float and key in self.missing]
        if inside := [key for key in listed if key - 1 in numbers and key < max(numbers)]:
            raise ValueError(
                f"{place} has answers on both sides of {inside[0]:g}, which `missing` lists. If it is an answer there, "
                "give `missing` as a dict by column. If not, list the column's answers in `levels`."
            )
        return numbers


def _settle_levels(columns: list[_Column], name: str, can_list: bool) -> None:
    """Give ordered categoricals their levels, and refuse what takes the whole table to judge."""
    if labels := {one.name: found for one in columns if (found := list(filter(is_no_answer, one.unlisted)))}:
        refuse_codes(labels, name, "which may not be an answer", can_list=can_list)
    scales = complete_scales({place: one.categories for place, one in enumerate(columns) if one.categories})
    by_name = {columns[place].name: scale for place, scale in scales.items()}
    if numbers := {column: found for column, scale in by_name.items() if (found := misplaced_numbers(scale))}:
        refuse_codes(numbers, name, "out of step with its other categories", can_list=can_list)
    check_scales(by_name, name)
    for place, scale in scales.items():
        columns[place].levels = _one_list(scale, f"In {name}, the categories of column {columns[place].name!r}")
    chosen = {key for column in columns for key in column.answers}
    for column in columns:
        if (column.places < 0).any():
            check_none_is_lost(column.name, column.levels, chosen, name)


def check_none_is_lost(column: Hashable, levels: Scale | None, chosen: set[Hashable], name: str) -> None:
    """For a column that has NaN, given the keys of all the table's answers."""
    if lost := [level for level in levels or () if (key := answer_key(level)) in _READ_AS_NAN and key not in chosen]:
        raise ValueError(
            f"In {name}, nobody chose {lost[0]!r}, and column {column!r} has NaN. `pandas.read_csv` reads that answer "
            'as NaN unless it is given `keep_default_na=False`. If those cells are indeed missing, write them as "".'
        )


def read_scores(
    data: Any,
    shape: tuple[int, ...],
    counts: np.ndarray | int,
    labels: Sequence[Hashable] | None,
    name: str,
    levels: SiteLevels | None = None,
) -> Observations:
    """Checked values of a known shape, as (*batch, sites). `counts` is the number of values, for all sites or each."""
    data = in_site_order(name, data, labels, shape)
    found, n_levels = score_answers(data, levels, name)
    scores = np.asarray(found)
    table = flatten_sites(Scores(scores.shape, names_of(data), "categorical", False, scores, True), shape, labels, name)
    names = table.labels or range(table.shape[-1])
    counts = np.broadcast_to(counts, table.shape[-1])
    n_levels = np.resize(n_levels, len(counts))
    if (differs := (n_levels > 0) & (n_levels != counts)).any():
        site = differs.argmax()
        raise ValueError(
            f"In {name}, column {names[site]!r} has {n_levels[site]} levels, but the model gives it {counts[site]} "
            "states. Correct `n_states`, or list all its answers in `levels`."
        )
    scores = table._cells
    is_missing = np.isnan(scores)
    is_stray = ~(is_missing | ((scores >= 0) & (scores < counts) & (scores == np.floor(scores))))
    if is_stray.any():
        _refuse_strays(scores.reshape(-1, len(counts)), is_stray.reshape(-1, len(counts)), counts, names, name)
    states = np.where(is_missing, -1, scores).astype(np.int8) + np.int8(1)
    return replace(table, has_missing=bool(is_missing.any()), _cells=states)


def _refuse_strays(scores: np.ndarray, is_stray: np.ndarray, counts: np.ndarray, names: Sequence, name: str) -> None:
    first, *others = np.flatnonzero(is_stray.any(axis=0)).tolist()
    strays = [
        int(value) if value.is_integer() else value for value in np.unique(scores[is_stray[:, first], first]) + 0.0
    ]
    also = f" The same fault is in {some_of(names[site] for site in others)}." if others else ""
    if strays == [counts[first]] and np.nanmin(scores[:, first]) > 0:
        cure = (
            f"For answers numbered from 1, subtract 1, or for ordinal items pass levels={[*range(1, strays[0] + 1)]}."
        )
    else:
        cure = "Mark missing cells as NaN, drop a column that is not an item, or for ordinal items pass `levels`."
    raise ValueError(
        f"In {name}, column {names[first]!r} holds {some_of(strays)}, but its values must be the whole numbers 0 to "
        f"{counts[first] - 1}.{also} {cure}"
    )
