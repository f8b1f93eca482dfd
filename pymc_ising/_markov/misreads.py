"""Signs that the data were read otherwise than they were meant."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._base.checks import some_of
from .._base.exports import explain_unreadable
from .._base.missing import is_mark

LONG_FORM = (
    'For one row a person and time, name the columns: `fit_markov_chain(frame, id="id", time="time", state="state")`.'
)

_ROWS_EXAMINED = 2000
_CELLS_EXAMINED = 200_000
_ROWS_TO_TELL_TOTALS = 5
_COLUMNS_EXAMINED = 10
_FALSE_ALARM = 0.01
_KEY_NAMES = {"id", "subject", "person", "patient", "participant", "time", "wave", "visit", "state"}
# In a vocabulary of words, "The" beside "the" is no slip.
_FEW_STATES = 20
_TOTALS = ("total", "totals", "grand total", "sum")
_UNNUMBERED_WAVE = re.compile(
    r"(base|pre|post|start|first|last|end|final|exit|follow)(line|.?test|.?up)?", re.IGNORECASE
)
_BY_ROW = "If each whole row is indeed a sequence, pass `frame.to_numpy()`."


def check_series(series: pd.Series) -> None:
    """Refuse an index that seems to tell people apart, whose states would be joined end to end."""
    if series.index.nlevels == 1 and series.index.is_unique:
        return
    if not any(isinstance(cell, list | np.ndarray | pd.Series) for cell in series.iloc[:_ROWS_EXAMINED]):
        raise ValueError(
            "The index of this Series seems to tell people apart, and each person's last state would lead to the next "
            f"one's first. {LONG_FORM} If it is indeed one sequence, pass `series.to_numpy()`."
        )


def check_for_counts(data: object) -> None:
    """Refuse a table whose rows and columns both name the states, or a square one whose numbers hardly repeat."""
    if isinstance(data, list) and len(data) <= _FEW_STATES:
        is_square = all(type(row) is list and len(row) == len(data) for row in data)
        data = pd.DataFrame(data) if is_square else None
    if not isinstance(data, pd.DataFrame | np.ndarray) or data.ndim != 2 or not 1 < data.size <= _CELLS_EXAMINED:
        return
    frame = pd.DataFrame(data)
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes) or len(frame) < 2:
        return
    rows, columns = ({str(label) for label in axis} for axis in frame.axes)
    is_named = not all(isinstance(axis, pd.RangeIndex) for axis in frame.axes)
    cells = frame.to_numpy(float, na_value=0)
    distinct = np.unique(cells[cells != 0])
    is_varied = len(distinct) > max(len(frame), np.count_nonzero(cells) / 2) and (np.diff(distinct) != 1).any()
    is_varied &= len(rows) == len(columns) or (is_named and rows < columns)
    if (cells >= 0).all() and (is_varied or (is_named and rows == columns)):
        raise ValueError(
            "This looks like a table of transition counts or probabilities, but `sequences` takes the states in the "
            "order seen. If each row is indeed a sequence, list the states in `states`."
        )


def check_wide_frame(frame: pd.DataFrame, states_are_declared: bool) -> None:
    """Refuse columns of ids, times or covariates, and a row of totals."""
    if frame.size == 0:
        return
    stride = max(1, len(frame) // _ROWS_EXAMINED, frame.size // _CELLS_EXAMINED)
    cells = frame.iloc[(len(frame) - 1) % stride :: stride].to_numpy(dtype=object)
    try:
        places, labels = pd.factorize(cells.ravel())
    except TypeError:  # Unhashable cells get their own message when they are read.
        return
    # One mark in a column of a file makes text of its numbers. The mark is the fault, and gets its own message.
    plain = np.fromiter((None if is_mark(label) else _spelling(label, True) for label in labels), object, len(labels))
    codes = np.append(pd.factorize(plain)[0], -1)[places].reshape(cells.shape).T
    if not states_are_declared:
        _check_end_rows(frame, codes)
    keys = [place for place, name in enumerate(frame) if str(name).casefold() in _KEY_NAMES]
    if not states_are_declared and (odd := _alien_columns(codes)):
        fault = "most values under {} occur in no other column"
    elif odd := keys or _key_pair(codes):
        fault = "its columns {} suggest ids and times"
    elif odd := _unnumbered_columns(frame.columns) or ([] if states_are_declared else _columns_apart(codes)):
        fault = "its columns {} look like covariates, not waves"
    else:
        return
    raise ValueError(
        f"A frame is read as one sequence a row, but {fault.format(some_of(frame.columns[odd]))}. {LONG_FORM} For one "
        f"row a person, keep only the waves, and move other columns to the index. {_BY_ROW}"
    )


def _check_end_rows(frame: pd.DataFrame, codes: np.ndarray) -> None:
    """A second header or a row of totals holds values that no person has."""

    def is_alien(row: int) -> bool:
        own, others = codes[:, row], np.delete(codes, row, axis=1)
        new = own[(own >= 0) & ~np.isin(own, others)]
        # Among a few people, one may well stay in a state that no other visits.
        fewest_rows = _ROWS_TO_TELL_TOTALS * (1 if len(set(new)) > 1 else 4)
        return len(frame) >= fewest_rows and len(new) > len(own) / 2 and len(np.unique(others)) <= _FEW_STATES

    if is_alien(0):
        explain_unreadable(frame)
    if is_alien(-1) or str(frame.index[-1]).strip().casefold() in _TOTALS:
        raise ValueError(
            f"The last row, {some_of(frame.index[-1:])}, holds {some_of(frame.iloc[-1], 3)}, and looks like a row of "
            f"totals. Drop it, or pass `skipfooter=1` to `pandas.read_csv`. {_BY_ROW}"
        )


def _alien_columns(codes: np.ndarray) -> list[int]:
    columns = [column[column >= 0] for column in codes]
    distinct = [np.unique(column) for column in columns]
    n_columns_with = np.bincount(np.concatenate(distinct))
    return [
        place
        for place, column in enumerate(columns)
        if len(distinct[place]) > 1 and np.mean(n_columns_with[column] == 1) > 0.5
    ]


def _unnumbered_columns(names: pd.Index) -> list[int]:
    """Where waves are numbered, a column without a number is seldom one."""
    plain = [place for place, name in enumerate(names) if not re.search(r"\d", str(name))]
    are_numbered = len(names) - len(plain) > 1
    return [place for place in plain if are_numbered and not _UNNUMBERED_WAVE.fullmatch(str(names[place]))]


def _columns_apart(codes: np.ndarray) -> list[int]:
    """Columns that vary, and share no value with the largest set of columns that share some."""
    n_columns, n_values = len(codes), codes.max() + 1
    places, rows = np.nonzero(codes >= 0)
    size = n_columns + n_values
    links = coo_array((np.ones(len(places)), (places, n_columns + codes[places, rows])), shape=(size, size))
    sets = connected_components(links, directed=False)[1][:n_columns]
    varies = ((codes >= 0) & (codes < codes.max(axis=1, keepdims=True))).any(axis=1)
    return np.flatnonzero(varies & (sets != np.bincount(sets, varies).argmax())).tolist()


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


def check_ids(name: Hashable, ids: pd.Index) -> None:
    """One person under two spellings would be cut into two sequences, and a spreadsheet's totals taken for one."""
    texts = [] if ids.dtype.kind in "iufbmM" else list(map(str, ids))
    if totals := [text for text in texts if text.strip().casefold() in _TOTALS]:
        raise ValueError(f"{name!r} holds {some_of(totals)}. Drop it if it is a row of totals, and else rename it.")
    if twins := _twins(texts, loosely=False):
        raise ValueError(
            f"These values of {name!r} look alike but would count as different people: {some_of(twins)}. Spell each "
            "one way."
        )


def check_labels(labels: Sequence[Hashable], n_values: int, n_axes: int) -> None:
    """Refuse marks for a gap, one state under two spellings, and values that hardly ever repeat.

    `n_axes` is that of the array or frame that held them, and 0 for lists and text.
    """
    is_few = len(labels) <= _FEW_STATES
    texts = [label for label in labels if isinstance(label, str)]
    are_characters = len(texts) == len(labels) and all(len(text) == 1 for text in texts)

    def is_gap(text: str) -> bool:
        """Running text has spaces and punctuation. TraMineR writes gaps as * and %."""
        if text in ("*", "%"):
            return is_few or n_axes == 2
        if are_characters and n_axes < 2:
            return False
        is_state = (text == "-" and "+" in texts) or (text == "." and not n_axes)
        return is_mark(text) and not is_state and (is_few or not text.strip())

    if marks := list(filter(is_gap, texts)):
        raise ValueError(
            f"The labels {some_of(marks)} look blank or missing. If they are gaps, pass `missing={marks}`, or give "
            "them as `na_values` to `pandas.read_csv`. If they are states, list all the states in `states`."
        )
    if twins := _twins(labels, is_few):
        raise ValueError(
            f"These labels look alike but would count as different states: {some_of(twins)}. Give each state one "
            "spelling, or list them all in `states`. Where a mark for gaps made text of some numbers in a file, pass "
            "it as `na_values` to `pandas.read_csv`."
        )
    are_tokens = are_characters or all(isinstance(label, int) for label in labels)
    if not are_tokens and len(labels) > 0.9 * n_values and (not is_few or any(len(text) > 15 for text in texts)):
        raise ValueError(
            f"Nearly every value is a state of its own ({some_of(labels, 2)}). A flat list is one sequence: if each "
            "string is a sequence, pass `map(list, texts)` or `map(str.split, texts)`. Put measurements into bins "
            "first. If these are the states, list them in `states`."
        )
