"""Visits at uneven times, and which changes of state they allow."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from .._base.checks import some_of
from .._base.exports import explain_unreadable
from .._base.groups import codes_for_missing
from .._base.memory import check_memory
from .._base.naming import label_text
from .labels import MISSING, Codebook, check_states, sort_labels
from .misreads import check_labels
from .panel import Panel, PanelColumns, read_states
from .reading import unwrap

Pairs: TypeAlias = Iterable[tuple[Hashable, Hashable]] | Mapping[Hashable, Any] | pd.DataFrame

MAX_STATES = 30
_VISITS_TO_DOUBT = 50
_YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Visits:
    """Each person's rows from their first state to their last, if those are two. `times` count from the first."""

    panel: Panel
    codes: np.ndarray
    times: np.ndarray
    states: tuple[Hashable, ...]
    unit: str
    n_left_out: int

    @cached_property
    def steps(self) -> np.ndarray:
        """Each row's number among its person's."""
        return np.arange(len(self.codes)) - self.panel.starts[self.panel.people]

    @cached_property
    def seen_pairs(self) -> np.ndarray:
        """As (2, pairs), the rows of each state seen and of the same person's next."""
        rows = np.flatnonzero(self.codes != MISSING)
        return np.array([rows[:-1], rows[1:]])[:, np.diff(self.panel.people[rows]) == 0]

    def padded(self, values: np.ndarray, fill: float) -> np.ndarray:
        """As (people, visits)."""
        table = np.full((len(self.panel.starts), self.steps.max() + 1), fill, np.result_type(values, fill))
        table[self.panel.people, self.steps] = values
        return table

    def code(self, label: Hashable, argument: str) -> int:
        if not isinstance(label, Hashable) or label not in self.states:
            raise ValueError(
                f"`{argument}` names {label!r}, but the states are {some_of(self.states, 12)}. Use the table's own "
                "labels, and list a state that nobody was seen in, with the others, in `states`."
            )
        return self.states.index(label)

    def read_pairs(self, pairs: Pairs, argument: str) -> np.ndarray:
        """A boolean matrix, from pairs, from each state's list of others, or from a labelled table."""
        if isinstance(pairs, pd.DataFrame):
            pairs = [(a, b) for a, row in pairs.iterrows() for b, cell in row.items() if cell > 0 and a != b]
        elif isinstance(pairs, Mapping):
            pairs = [(first, second) for first, others in pairs.items() for second in self.listed(others)]
        matrix = np.zeros((len(self.states),) * 2, bool)
        listed: list = list(pairs) if isinstance(pairs, Iterable) else [pairs]
        for pair in listed:
            if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
                raise TypeError(
                    f"`{argument}` must list pairs of states, such as [{self.states[:2]}], but holds {pair!r}. A "
                    "matrix must be a data frame, with the states as its index and columns."
                )
            first, second = (self.code(label, argument) for label in pair)
            matrix[first, second] = first != second
        if not matrix.any():
            raise ValueError(f"`{argument}` must hold at least one pair of different states.")
        return matrix

    def listed(self, labels: Any) -> list:
        """One state, or several."""
        is_one = isinstance(labels, str) or not isinstance(labels, Iterable)
        return [labels] if is_one or (isinstance(labels, tuple) and labels in self.states) else list(labels)


def read_visits(data: pd.DataFrame, names: PanelColumns, states: Iterable[Hashable] | None, missing: Any) -> Visits:
    try:
        panel, column = read_states(data, names)
        book = Codebook(None if states is None else check_states(states), missing)
        codes, labels = book.encode(unwrap(column))[panel.rows], tuple(book)
        if not book.fixed:
            labels, places = _in_order(labels, column)
            codes = np.append(places, MISSING)[codes]
            check_labels(labels, len(codes), 2)
    except ValueError:
        explain_unreadable(data)
        raise
    if not 2 <= len(labels) <= MAX_STATES:
        raise ValueError(
            f"{column.name!r} must hold from 2 to {MAX_STATES} states, but holds [{some_of(labels)}]. Check `state`, "
            "or put its values into bins."
        )
    is_seen = pd.Series(codes != MISSING).groupby(panel.people)
    before, in_all = is_seen.cumsum().to_numpy(), is_seen.transform("sum").to_numpy()
    is_kept = (in_all > 1) & (before > 0) & ((before < in_all) | (codes != MISSING))
    if not is_kept.any():
        raise ValueError("Nobody has a state at two times, so there is no change to model. Check `id` and `time`.")
    people = pd.factorize(panel.people[is_kept])[0]
    kept = Panel(panel.rows[is_kept], people, [each[is_kept] for each in panel.ids], panel.times[is_kept])
    what = f"Tables of {len(kept.starts):,} people by up to {np.bincount(people).max():,} visits"
    check_memory(64.0 * len(kept.starts) * np.bincount(people).max(), what, "Split the longest sequences.")
    times, unit = _since_first(kept)
    return Visits(kept, codes[is_kept], times, labels, unit, len(panel.starts) - len(kept.starts))


def _in_order(labels: tuple[Hashable, ...], column: pd.Series) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """A categorical keeps the order of its categories."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return sort_labels(list(labels))
    order = np.argsort(column.cat.categories.get_indexer(list(labels)))
    return tuple(labels[place] for place in order), np.argsort(order)


def _since_first(panel: Panel) -> tuple[np.ndarray, str]:
    times = panel.times
    if isinstance(times.dtype, pd.CategoricalDtype):
        raise ValueError(f"{times.name!r} holds categories, but continuous time needs numbers or dates.")
    times = times.dt.to_timestamp() if isinstance(times.dtype, pd.PeriodDtype) else times
    lapses = times.array - times.array[panel.starts[panel.people]]
    if times.dtype.kind in "mM":
        return np.asarray(lapses / _YEAR, float), "year"
    return np.asarray(lapses, float), f"unit of {times.name!r}"


def check_for_strays(visits: Visits) -> None:
    """Where nothing says which states there are, a slip or a code for missing would become one."""
    counts = np.bincount(visits.codes[visits.codes != MISSING], minlength=len(visits.states))
    codes = codes_for_missing([label_text(state) for state in visits.states])
    is_lone = (counts == 1) & (counts.sum() >= _VISITS_TO_DOUBT)
    if strays := [
        state for state, lone in zip(visits.states, is_lone, strict=True) if lone or label_text(state) in codes
    ]:
        raise ValueError(
            f"The states {some_of(strays)} occur only once, or look like codes for a missing state. Correct them, or "
            "list them in `missing`. If they are states, list all the states in `states`."
        )


def default_transitions(visits: Visits, exact: list[int]) -> np.ndarray:
    """Every change, except out of an exact state or one after which nobody is seen."""
    is_left = np.isin(range(len(visits.states)), np.setdiff1d(visits.codes[visits.seen_pairs[0]], exact))
    if not is_left.any():
        raise ValueError("Everyone starts in a state that `exact` lists, so there is no change to model.")
    return is_left[:, None] & ~np.eye(len(visits.states), dtype=bool)


def check_possible(visits: Visits, allowed: np.ndarray, can_show: np.ndarray, can_start: np.ndarray) -> None:
    """The last two say which true states (rows) a later and a first observation (columns) can come from."""
    reaches = np.isfinite(shortest_path(allowed, unweighted=True))
    states = visits.padded(visits.codes, MISSING)
    possible = can_start.T[states[:, 0]]
    fails_at = np.zeros(len(states), int)
    for step in range(1, states.shape[1]):
        own = np.flatnonzero((states[:, step] != MISSING) & (fails_at == 0))
        possible[own] = (possible[own] @ reaches) & can_show.T[states[own, step]]
        fails_at[own[~possible[own].any(axis=1)]] = step
    if len(people := np.flatnonzero(fails_at)):
        row = visits.panel.starts[people[0]] + fails_at[people[0]]
        before = visits.seen_pairs[0][visits.seen_pairs[1] == row][0]
        old, new = (visits.states[visits.codes[each]] for each in (before, row))
        raise ValueError(
            f"At {visits.panel.describe(row)}, the state {new!r} follows {old!r}, which `allowed` and `exact` make "
            f"impossible (people with such a step: {len(people):,}). Correct the rows, allow that change, or list the "
            "states that can be mistaken for each other in `misclassified`."
        )
