"""Signs that the data were read otherwise than they were meant."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from .._base.checks import some_of, warn

LONG_FORM = (
    'For one row a person and time, name the columns: `fit_markov_chain(frame, id="id", time="time", state="state")`.'
)

_ROWS_EXAMINED = 2000
_CELLS_EXAMINED = 200_000
_ROWS_TO_BE_SURE = 10
_COLUMNS_EXAMINED = 10
_FALSE_ALARM = 0.01
_KEY_NAMES = {"id", "subject", "person", "patient", "participant", "time", "wave", "visit", "state"}
# In a vocabulary of words, "The" beside "the" is no slip.
_FEW_STATES = 20
_MISSING_SPELLINGS = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "<na>", "null"}


def check_series(series: pd.Series) -> None:
    """Warn of an index that seems to tell people apart, whose states would be joined end to end."""
    if series.index.nlevels == 1 and series.index.is_unique:
        return
    if not any(isinstance(cell, list | np.ndarray | pd.Series) for cell in series.iloc[:_ROWS_EXAMINED]):
        warn(
            "A Series is read as one sequence whatever its index, so each person's last state would lead to the next "
            f"one's first. {LONG_FORM} If it is indeed one sequence, pass `series.to_numpy()`."
        )


def check_wide_frame(frame: pd.DataFrame, states_are_declared: bool, may_refuse: bool) -> None:
    """Object to columns of ids or times. Those that mostly hold values of their own cannot be states."""
    if frame.size == 0:
        return
    stride = max(1, len(frame) // _ROWS_EXAMINED, frame.size // _CELLS_EXAMINED)
    cells = frame.iloc[::stride].to_numpy(dtype=object)
    try:
        codes = pd.factorize(cells.ravel())[0].reshape(cells.shape).T
    except TypeError:  # Unhashable cells get their own message when they are read.
        return
    cure = (
        f"{LONG_FORM} For one row a person, move ids to the index. If each whole row is indeed a sequence, pass "
        "`frame.to_numpy()`."
    )
    if not states_are_declared and (alien := _alien_columns(codes)):
        names = some_of(frame.columns[alien])
        message = f"A frame is read as one sequence a row, but most values under {names} occur in no other column."
        if may_refuse and len(cells) >= _ROWS_TO_BE_SURE:
            raise ValueError(f"{message} {cure}")
        warn(f"{message} {cure}")
    elif keys := [place for place, name in enumerate(frame) if str(name).casefold() in _KEY_NAMES] or _key_pair(codes):
        names = some_of(frame.columns[keys])
        warn(f"A frame is read as one sequence a row, but its columns {names} suggest ids and times. {cure}")


def _alien_columns(codes: np.ndarray) -> list[int]:
    columns = [column[column >= 0] for column in codes]
    distinct = [np.unique(column) for column in columns]
    n_columns_with = np.bincount(np.concatenate(distinct))
    return [
        place
        for place, column in enumerate(columns)
        if len(distinct[place]) > 1 and np.mean(n_columns_with[column] == 1) > 0.5
    ]


def _key_pair(codes: np.ndarray) -> list[int]:
    """Two columns that together tell all rows apart, where chance would hardly do that."""
    n_rows = codes.shape[1]
    for pair in combinations(range(min(len(codes), _COLUMNS_EXAMINED)), 2):
        sizes = [len(np.unique(codes[place])) for place in pair]
        if max(sizes) < n_rows == np.unique(codes[list(pair)], axis=1).shape[1]:
            log_probability = np.log1p(-np.arange(n_rows) / (sizes[0] * sizes[1])).sum()
            if log_probability < np.log(_FALSE_ALARM / comb(min(len(codes), _COLUMNS_EXAMINED), 2)):
                return list(pair)
    return []


def _spelling(label: Hashable, few_states: bool) -> Hashable:
    """What is left of a label without the differences that typing and spreadsheets bring."""
    if not isinstance(label, str):
        return label
    text = " ".join(unicodedata.normalize("NFC", label).split())
    if not text:
        return label
    if few_states and len(text) > 1:
        # Full-width letters, invisible characters and a closing full stop.
        plain = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))
        text = plain.rstrip(".") or plain
    try:
        number = float(text)
    except ValueError:
        return text.casefold() if few_states and len(text) > 1 else text
    return number if few_states else text


def _twins(labels: Iterable[Hashable], loosely: bool) -> list[tuple]:
    spellings = defaultdict(list)
    for label in labels:
        spellings[_spelling(label, loosely)].append(label)
    return [tuple(group) for group in spellings.values() if len(group) > 1]


def warn_of_odd_ids(name: Hashable, ids: pd.Index) -> None:
    """One person under two spellings would be cut into two sequences, and a spreadsheet's totals taken for one."""
    texts = [] if ids.dtype.kind in "iufbmM" else list(map(str, ids))
    if totals := [text for text in texts if text.strip().casefold() in ("total", "totals", "grand total", "sum")]:
        warn(f"{name!r} holds {some_of(totals)}, which counts as a person. If that is a row of totals, drop it.")
    if twins := _twins(texts, loosely=False):
        warn(
            f"These values of {name!r} look alike but count as different people: {some_of(twins)}. Spell each one way."
        )


def warn_of_odd_labels(labels: Sequence[Hashable], n_values: int) -> None:
    """Warn of one state under two spellings, of blanks, and of values that hardly ever repeat."""
    if twins := _twins(labels, len(labels) <= _FEW_STATES):
        warn(
            f"These labels look alike but count as different states: {some_of(twins)}. "
            "Give each state one spelling, or list them all in `states`."
        )
    texts = [label for label in labels if isinstance(label, str)]
    characters = all(len(text) == 1 for text in texts)
    spelt_missing = _MISSING_SPELLINGS if len(labels) <= _FEW_STATES else {""}
    blanks = [text for text in texts if text.strip().casefold() in spelt_missing and not characters]
    if blanks:
        warn(
            f"These labels look blank or missing but count as states: {some_of(blanks)}. Replace them "
            "with None to make them gaps, or list them in `states`."
        )
    if not characters or not texts:
        _warn_if_nothing_repeats(labels, n_values, any(len(text) > 15 for text in texts))


def _warn_if_nothing_repeats(labels: Sequence[Hashable], n_values: int, long_texts: bool) -> None:
    if len(labels) > 0.9 * n_values and (len(labels) > _FEW_STATES or long_texts):
        warn(
            f"Nearly every value is a state of its own ({some_of(labels, 2)}). A flat list is one sequence: "
            "if each string is a sequence, pass `map(list, texts)` or `map(str.split, texts)`. "
            "Put measurements into bins first."
        )
