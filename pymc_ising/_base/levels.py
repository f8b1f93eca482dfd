"""Reading graded answers: from levels as people store them to scores 0 … K−1, and from scores to states."""

import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse

from .checks import TooLargeError, some_of, warn
from .intake import MISSING_WORDS, NO_WORDS, YES_WORDS, Observations, as_cells, flatten_sites
from .naming import in_site_order, label_text, names_of
from .states import MAX_STATES

Levels: TypeAlias = Iterable[Hashable] | Mapping[Hashable, Iterable[Hashable]]
# For each site, its answers in order, or None where they were not given.
SiteLevels = tuple[tuple[Hashable, ...] | None, ...]

_YES_OR_NO: dict[Hashable, int] = {word: int(word in YES_WORDS) for word in NO_WORDS + YES_WORDS}
_STRAY = -1.0


@dataclass(frozen=True)
class Scores(Observations):
    """Its cells are already states."""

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


def read_levels(levels: Levels | None, labels: Sequence[Hashable] | None, n_sites: int) -> SiteLevels:
    """One list for all the sites, or a dict by label. Without labels, its keys are the sites' numbers."""
    if not isinstance(levels, Mapping):
        return (None if levels is None else _one_list(levels, "`levels`"),) * n_sites
    names = [label_text(label) for label in labels or range(n_sites)]
    by_name = {label_text(key): _one_list(answers, f"`levels[{key!r}]`") for key, answers in levels.items()}
    if unknown := [key for key in levels if label_text(key) not in names]:
        raise ValueError(f"`levels` names {some_of(unknown)}, but the items are {some_of(labels or range(n_sites))}.")
    return tuple(map(by_name.get, names))


def _one_list(answers: Any, name: str) -> tuple[Hashable, ...]:
    if isinstance(answers, str | bytes | set | frozenset) or not isinstance(answers, Iterable):
        raise TypeError(f"{name} must list the answers in order, such as [1, 2, 3, 4, 5], not be {answers!r}.")
    listed = tuple(answer.item() if isinstance(answer, np.generic) else answer for answer in answers)
    if any(isinstance(answer, list | tuple | range | np.ndarray) for answer in listed):
        raise TypeError(f"{name} must be one list of answers for all items, or a dict of such lists by column.")
    if len(listed) < 2 or len(set(map(_key, listed))) < len(listed) or any(map(pd.isna, listed)):
        raise ValueError(f"{name} must list two or more different answers, none of them missing, not {listed}.")
    check_n_states(len(listed))
    return listed


def _key(answer: Any) -> Hashable:
    """What an answer is matched by: its number if it has one, else its words in any case."""
    if isinstance(answer, bool | np.bool_):
        return str(answer).lower()
    if not isinstance(answer, str | bytes):
        return float(answer) if isinstance(answer, numbers.Real) else answer
    words = " ".join((answer if isinstance(answer, str) else answer.decode(errors="replace")).split()).casefold()
    try:
        return words if words in MISSING_WORDS else float(words.replace("−", "-"))
    except ValueError:
        return words


def score_answers(data: Any, levels: SiteLevels | None, name: str) -> tuple[Any, np.ndarray]:
    """Answers in the sites' order as float scores, with NaN where missing, and the number of levels in each column.

    An ordered categorical brings its own levels, and yes/no has two. Other numbers without levels are taken for scores,
    unchecked, and count as 0 levels. A frame keeps its names.
    """
    names = names_of(data)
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
    if type(cells) is np.ndarray and cells.dtype.kind in "iuf" and not any(levels):
        return cells, np.zeros(n_columns, np.int64)
    scores = np.empty(cells.shape)
    counts = np.zeros(n_columns, np.int64)
    for index, own in enumerate(levels):
        place = f"In {name}, column {names[index] if names else index!r}"
        column, counts[index] = _score_column(_column_of(cells, index), own, place)
        scores[..., index] = column.reshape(cells.shape[:-1])
    if isinstance(data, pd.Series):
        return pd.Series(scores[0], data.index), counts
    return (pd.DataFrame(scores, data.index, data.columns) if isinstance(data, pd.DataFrame) else scores), counts


def _column_of(cells: Any, index: int) -> pd.Series:
    if isinstance(cells, pd.DataFrame):
        return cells.iloc[:, index]
    column = np.ma.ravel(cells[..., index])
    return pd.Series(np.ma.getdata(column), dtype=object).mask(np.ma.getmaskarray(column))


def _score_column(column: pd.Series, levels: tuple[Hashable, ...] | None, place: str) -> tuple[np.ndarray, int]:
    codes, found = pd.factorize(column)
    keys = [_key(answer) for answer in found]
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    table = {_key(level): score for score, level in enumerate(levels or ())}
    given = [key for key in keys if key in table or key not in MISSING_WORDS]
    if is_ordered and (levels is None or table.keys().isdisjoint(given)):
        levels = _own_levels(column, place)
        table = {_key(level): score for score, level in enumerate(levels)}
    elif given and set(given) <= _YES_OR_NO.keys() and not set(given) <= table.keys():
        levels = ("no", "yes")
        table = _YES_OR_NO
    elif levels is None:
        if words := [
            answer for answer, key in zip(found, keys, strict=True) if key in given and type(key) is not float
        ]:
            raise ValueError(
                f"{place} holds {some_of(words)}, whose order is not known. List the answers in order as `levels`, "
                "make the column an ordered categorical, or drop it if it is not an item."
            )
        return np.array([*(np.nan if key in MISSING_WORDS else key for key in keys), np.nan])[codes], 0
    scores = np.array([*(table.get(key, np.nan if key in MISSING_WORDS else _STRAY) for key in keys), np.nan])
    if (is_stray := scores[:-1] == _STRAY).any():
        raise ValueError(
            f"{place} holds {some_of(found[is_stray])}, but its levels are {some_of(levels or (), 12)}. Mark missing "
            "cells as NaN, drop a column that is not an item, or give each column its own `levels` in a dict."
        )
    return scores[codes], len(levels or ())


def _own_levels(column: pd.Series, place: str) -> tuple[Hashable, ...]:
    levels = _one_list(column.cat.categories, f"{place}'s categories")
    numbered = np.asarray(levels)
    if numbered.dtype.kind in "iuf" and len(set(np.diff(numbered).round(9))) > 1:
        warn(
            f"{place} has the uneven categories {some_of(levels, 12)}, which are scored 0, 1, 2 and so on. If one is "
            "absent because nobody chose it, list it in `levels`: it must keep its score."
        )
    return levels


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
