"""Signs that the data were read otherwise than they were meant. Declaring `states` turns them off."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .._base.checks import some_of, warn

_ROWS_EXAMINED = 2000
_CELLS_EXAMINED = 200_000
_ROWS_TO_BE_SURE = 10
# In a vocabulary of words, "The" beside "the" is no slip.
_FEW_STATES = 20
_MISSING_SPELLINGS = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "<na>", "null"}


def check_wide_frame(frame: pd.DataFrame) -> None:
    """Object to columns that mostly hold values of their own, as ids, dates and long tables do."""
    if frame.size == 0:
        return
    stride = max(1, len(frame) // _ROWS_EXAMINED, frame.size // _CELLS_EXAMINED)
    cells = frame.iloc[::stride].to_numpy(dtype=object)
    try:
        codes, labels = pd.factorize(cells.ravel())
    except TypeError:  # Unhashable cells get their own message when they are read.
        return
    columns = [column[column >= 0] for column in codes.reshape(cells.shape).T]
    distinct = [np.unique(column) for column in columns]
    n_columns_with = np.bincount(np.concatenate(distinct), minlength=len(labels))
    alien = [
        name
        for name, column, values in zip(frame.columns, columns, distinct, strict=True)
        if len(values) > 1 and np.mean(n_columns_with[column] == 1) > 0.5
    ]
    if not alien:
        return
    message = (
        f"A frame is read as one sequence a row, but most values under {some_of(alien)} occur in no other "
        "column. Move ids to the index. If time runs down the rows, pass `frame['state']` or "
        "`frame.groupby('id')['state']`. If each row is indeed a sequence, pass `frame.to_numpy()`."
    )
    if len(cells) >= _ROWS_TO_BE_SURE:
        raise ValueError(message)
    warn(message)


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


def warn_of_odd_labels(labels: Sequence[Hashable], n_values: int) -> None:
    """Warn of one state under two spellings, of blanks, and of values that hardly ever repeat."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[_spelling(label, len(labels) <= _FEW_STATES)].append(label)
    twins = [tuple(group) for group in spellings.values() if len(group) > 1]
    if twins:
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
