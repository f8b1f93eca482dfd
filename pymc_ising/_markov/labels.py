"""State labels, and the integer codes that stand for them."""

import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from .._base.checks import some_of
from .._base.missing import list_codes
from .._kernels.compile import allocating_kernel

MISSING = -1


def _is_missing(value: object) -> bool:
    return value is None or value is np.ma.masked or (pd.api.types.is_scalar(value) and bool(pd.isna(value)))


def _as_python(label: Hashable) -> Hashable:
    if isinstance(label, np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, np.timedelta64):
        return pd.Timedelta(label)
    return label.item() if isinstance(label, np.generic) else label


@allocating_kernel
def _look_up(values: np.ndarray, lowest: int, table: np.ndarray, codes: np.ndarray) -> bool:
    """Fill `codes` from a table that begins at the integer `lowest`; False if a value is not in it."""
    for i in range(values.size):
        place = np.uint64(values[i]) - np.uint64(lowest)
        if place >= np.uint64(table.size) or table[place] == MISSING:
            return False
        codes[i] = table[place]
    return True


class Codebook(dict):
    """Label to code. It grows as labels appear, unless `states` fixes it. Labels in `missing` are gaps."""

    def __init__(self, states: Sequence[Hashable] | None = None, missing: Any = None) -> None:
        super().__init__((label, code) for code, label in enumerate(states or ()))
        self.fixed = states is not None
        self.gaps = set(list_codes(missing))
        # One mark in a column of a file makes text of its numbers.
        self.gaps |= {str(code) for code in self.gaps if isinstance(code, numbers.Real)}
        if both := [label for label in self if label in self.gaps]:
            raise ValueError(f"`missing` lists {some_of(both)}, which is also a state. It cannot be both.")
        self._lowest = 0
        self._integer_codes = np.empty(0, np.int32)

    def __missing__(self, label: Hashable) -> int:
        # Never stored: each NaN object is a key of its own, and they would pile up.
        if (type(label) is not str and _is_missing(label)) or label in self.gaps:
            return MISSING
        label = _as_python(label)
        if self.fixed and label not in self:
            raise ValueError(
                f"{label!r} is not among the states ({some_of(self)}). Correct it, list it in `missing` "
                "if it marks a missing value, or list it in `states` when fitting."
            )
        return self.setdefault(label, len(self))

    def encode(self, values: Sequence[Hashable] | np.ndarray | ExtensionArray) -> np.ndarray:
        """The int32 codes of a list, a string or a 1-D array."""
        if isinstance(values, list | tuple):
            return self._encode_objects(values)
        if len(values) == 0:
            return np.empty(0, np.int32)
        if isinstance(values, str):
            points = np.frombuffer(values.encode("utf-32-le", "surrogatepass"), "<u4")
            places, distinct = pd.factorize(points.astype(np.int64))
            return self._encode_objects([chr(point) for point in distinct])[places]
        if isinstance(values, np.ndarray):
            if np.ma.isMaskedArray(values) or values.dtype.kind not in "iufb" or not values.dtype.isnative:
                return self._encode_objects(list(values) if values.dtype.kind in "mM" else values.tolist())
            if values.dtype.kind in "iu" and values.dtype != np.uint64:
                return self._encode_integers(np.ascontiguousarray(values, np.int64))
        return self._encode_by_hashing(values)

    def _encode_objects(self, values: Sequence[Hashable]) -> np.ndarray:
        try:
            return np.fromiter(map(self.__getitem__, values), np.int32, len(values))
        except TypeError as error:
            raise TypeError(
                f"A state must be hashable, such as a string, a number or a tuple ({error}). Give one flat "
                "sequence of states, or a list of such sequences, and do not mix the two."
            ) from error

    def _encode_by_hashing(self, values: Sequence[Hashable] | np.ndarray | ExtensionArray) -> np.ndarray:
        places, distinct = pd.factorize(values)
        return np.append(self._encode_objects(list(distinct)), np.int32(MISSING))[places]

    def _encode_integers(self, values: np.ndarray) -> np.ndarray:
        """By a table, which is built anew only when a block brings a value that the last one lacked."""
        codes = np.empty(len(values), np.int32)
        if _look_up(values, self._lowest, self._integer_codes, codes):
            return codes
        lowest = int(values.min())
        span = int(values.max()) - lowest + 1
        if span > 4 * len(values):
            return self._encode_by_hashing(values)
        places = values - lowest
        present = np.flatnonzero(np.bincount(places))
        self._lowest = lowest
        self._integer_codes = np.full(span, MISSING, np.int32)
        self._integer_codes[present] = self._encode_objects((present + lowest).tolist())
        return self._integer_codes[places]


def check_states(states: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """The declared states as a tuple, if they are distinct and none is missing."""
    if isinstance(states, set | frozenset):
        return sort_labels(list(check_states(list(states))))[0]
    if not isinstance(states, Iterable):
        raise TypeError(f"`states` must list the labels, not be {states!r}. For numbers, use range(n).")
    labels = tuple(map(_as_python, states))
    if not labels:
        raise ValueError("`states` is empty. List the labels, or leave it out to take them from the data.")
    seen = set()
    for label in labels:
        if not isinstance(label, Hashable):
            raise TypeError(f"A state must be hashable, but `states` holds {label!r}. Use a tuple.")
        if _is_missing(label):
            raise ValueError(f"`states` holds {label!r}, which marks a gap and cannot be a state. Remove it.")
        if label in seen:
            raise ValueError(f"`states` lists {label!r} twice. Remove one.")
        seen.add(label)
    return labels


def sort_labels(labels: list[Any]) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """The labels in sorted order, and the new place of each."""
    if all(label.is_integer() for label in labels if isinstance(label, float)):
        # pandas turns whole numbers into floats when it meets a NaN.
        labels = [int(label) if isinstance(label, float) else label for label in labels]

    def kind(label: Hashable) -> str:
        return "" if isinstance(label, numbers.Real) else type(label).__name__

    order = list(range(len(labels)))
    for key in (lambda i: (kind(labels[i]), labels[i]), lambda i: (kind(labels[i]), repr(labels[i]))):
        try:
            order = sorted(order, key=key)
            break
        except TypeError:  # Labels such as Enum members have no order of their own.
            continue
    return tuple(labels[i] for i in order), np.argsort(order).astype(np.int32)


def label_index(labels: Sequence[Hashable]) -> pd.Index:
    """An index that keeps tuples whole, and casts no label to another's type."""
    mixed = len(set(map(type, labels))) > 1
    return pd.Index(list(labels), dtype=object if mixed else None, tupleize_cols=False, name="state")


def distinct_texts(items: Iterable[tuple]) -> list[str]:
    items = list(items)
    texts = [", ".join(map(str, item)) for item in items]
    return texts if len(set(texts)) == len(texts) else [", ".join(map(repr, item)) for item in items]


def state_names(labels: Iterable[Hashable]) -> list:
    """Coordinates that xarray can index and save: the labels if they are of one simple type, else text."""
    labels = list(labels)
    if set(map(type, labels)) in ({str}, {int}, {float}, {bool}):
        return labels
    return distinct_texts((label,) for label in labels)


def history_index(states: pd.Index, codes: np.ndarray, name: str) -> pd.Index:
    """The labels of rows of codes, with one level for each step of history, oldest first."""
    order = codes.shape[1]
    if order == 1:
        return states.take(codes[:, 0]).rename(name)
    names = [f"{name}_{place + 1}" for place in range(order)]
    return pd.MultiIndex(levels=[states] * order, codes=list(codes.T), names=names, verify_integrity=False)
