"""Every accepted form of sequence data, read once as a stream of small blocks of codes."""

import io
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pandas.api.extensions import ExtensionArray
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from .._base.containers import as_pandas
from .._base.exports import check_header
from .labels import MISSING, Codebook
from .misreads import LONG_FORM, check_for_counts, check_series, check_wide_frame

# One sequence of states, or several.
Sequences = Iterable[Hashable] | Iterable[Iterable[Hashable]] | pd.DataFrame

BLOCK_SIZE = 1 << 17
_SLICEABLE = (list, tuple, str, np.ndarray, ExtensionArray)
_REFUSED = (
    (Mapping, "a mapping. If its values are the sequences, pass `data.values()`"),
    (set | frozenset, "a set, which has no order. Pass a list"),
    (os.PathLike, "a path. Read the file first, with `read_text()` or `pandas.read_csv`"),
    (io.IOBase, "an open file. Pass `file.read()` for characters, or `(line.split() for line in file)`"),
    (DataFrameGroupBy, "a grouped frame. Pass the frame itself, and name its columns in `id`, `time` and `state`"),
    (sp.sparray | sp.spmatrix, "a sparse matrix. Pass sequences of states, not a table of counts"),
)


class CodeBlock(NamedTuple):
    """Sequence `i` is `codes[bounds[i]:bounds[i + 1]]`.

    A block that is `continued` holds more of the last sequence, and opens with the `order` codes before it.
    """

    codes: np.ndarray
    bounds: np.ndarray
    continued: bool = False


def read_blocks(data: Any, book: Codebook, order: int) -> Iterator[CodeBlock]:
    """The blocks of `data`, in order, each of bounded size."""
    if not hasattr(data, "ndim") and isinstance(frame := as_pandas(data), pd.DataFrame):
        data = frame
    _refuse_wrong_type(data)
    if isinstance(data, SeriesGroupBy):
        raise ValueError(
            f"A grouped Series does not show skipped waves, which would pass for one step. {LONG_FORM} If rows are in "
            "order and skip no wave, pass `grouped.agg(list)`."
        )
    if not book.fixed:
        check_for_counts(data)
    if isinstance(data, pd.DataFrame):
        check_header(data)
        _refuse_one_column(data.shape)
        check_wide_frame(data.mask(data.isin(book.gaps)) if book.gaps else data, book.fixed)
        return _table(data, book, order)
    if isinstance(data, pd.Series):
        check_series(data)
    # The cells of a column are labels even when they are tuples.
    tuples_are_labels = isinstance(data, pd.Series | pd.Index | np.ndarray)
    data = unwrap(data)
    if isinstance(data, np.ndarray) and data.ndim != 1:
        if data.ndim != 2:
            raise ValueError(f"An array must be one sequence, or one a row, not of shape {data.shape}.")
        _refuse_one_column(data.shape)
        return _table(data, book, order)
    if isinstance(data, str) or (isinstance(data, np.ndarray | ExtensionArray) and data.dtype != object):
        return _one(data, book, order)
    first, data = _first_present(data)
    if _is_label(first) or (isinstance(first, tuple) and (tuples_are_labels or _is_known(first, book))):
        return _one(data, book, order)
    return _many(data, book, order)


def _refuse_wrong_type(data: object) -> None:
    for kind, advice in _REFUSED:
        if isinstance(data, kind):
            raise TypeError(f"A sequence cannot be {advice}.")
    if not isinstance(data, Iterable) and not hasattr(data, "__array__"):
        raise TypeError(f"`sequences` must be a sequence of states, or several, not {data!r}.")


def _refuse_one_column(shape: tuple[int, ...]) -> None:
    if shape[1] == 1:
        raise ValueError(
            f"The table has one column. Did you mean one sequence of length {shape[0]:,} (pass the column: "
            f"`frame.iloc[:, 0]` or `array[:, 0]`), or {shape[0]:,} sequences of length 1 (pass "
            f"`frame.values.tolist()` or `array.tolist()`)? {LONG_FORM}"
        )


def unwrap(data: Any) -> Any:
    """The array behind a Series or another library's container; anything else as it is."""
    if isinstance(data, pd.Series | pd.Index):
        return data.to_numpy() if isinstance(data.dtype, np.dtype) else data.array
    if hasattr(data, "__array__") and not isinstance(data, str | ExtensionArray | np.ma.MaskedArray):
        return np.asarray(data)
    return data


def _is_label(item: object) -> bool:
    return isinstance(item, str | bytes | frozenset) or not isinstance(item, Iterable)


def _is_known(item: tuple, book: Codebook) -> bool:
    try:
        return item in book
    except TypeError:
        return False


def _is_gap(item: object) -> bool:
    return _is_label(item) and pd.isna(item) is True


def _first_present(data: Iterable) -> tuple[Any, Iterable]:
    """The first item that is not missing, and the data with nothing used up."""
    if isinstance(data, _SLICEABLE):
        return next((item for item in data if not _is_gap(item)), None), data
    items = iter(data)
    n_gaps = 0
    for item in items:
        if not _is_gap(item):
            return item, chain((None for _ in range(n_gaps)), [item], items)
        n_gaps += 1
    return None, (None for _ in range(n_gaps))


def _one(sequence: Iterable, book: Codebook, order: int) -> Iterator[CodeBlock]:
    """One sequence of any length."""
    size = max(BLOCK_SIZE, order)
    pieces: Iterator
    if isinstance(sequence, _SLICEABLE):
        pieces = (sequence[start : start + size] for start in range(0, len(sequence), size))
    else:
        items = iter(sequence)
        pieces = iter(lambda: list(islice(items, size)), [])
    codes = book.encode(next(pieces, []))
    yield CodeBlock(codes, np.array([0, len(codes)]))
    for piece in pieces:
        codes = np.concatenate([codes[-order:], book.encode(piece)])
        yield CodeBlock(codes, np.array([0, len(codes)]), continued=True)


def _table(table: np.ndarray | pd.DataFrame, book: Codebook, order: int) -> Iterator[CodeBlock]:
    """One sequence a row."""
    n_rows, width = table.shape
    if isinstance(table, pd.DataFrame):
        kinds = set(table.dtypes)
        plain = len(kinds) == 1 and isinstance(kinds.pop(), np.dtype)
        table = table.to_numpy(dtype=None if plain else object)
    if width > BLOCK_SIZE:
        yield from _many(table, book, order)
        return
    step = BLOCK_SIZE // max(width, 1)
    for start in range(0, n_rows, step):
        rows = table[start : start + step]
        yield CodeBlock(book.encode(rows.ravel()), np.arange(len(rows) + 1) * width)


def _as_sequence(item: Any) -> Any:
    """One of many sequences: a list if it is short, unless it is an array of numbers."""
    if _is_gap(item):
        return []
    if _is_label(item):
        raise ValueError(
            f"{item!r} stands alone among sequences. Give one flat sequence of states, or wrap each "
            "sequence in a list; `list(text)` splits a string into characters."
        )
    if type(item) is not np.ndarray:
        _refuse_wrong_type(item)
        item = unwrap(item)
    if isinstance(item, np.ndarray) and item.ndim != 1:
        raise ValueError(f"Each of several sequences must be flat, but one has shape {item.shape}.")
    if isinstance(item, np.ndarray | ExtensionArray):
        if len(item) > BLOCK_SIZE or (type(item) is np.ndarray and item.dtype.kind in "iufb"):
            return item
        return item.tolist() if np.ma.isMaskedArray(item) else list(item)
    items = iter(item)
    head = list(islice(items, BLOCK_SIZE + 1))
    return head if len(head) <= BLOCK_SIZE else chain(head, items)


def _many(sequences: Iterable, book: Codebook, order: int) -> Iterator[CodeBlock]:
    """Short sequences are gathered into blocks, so that each costs no more than a copy."""
    gathered: list = []  # Labels while `dtype` is None, else arrays of that type.
    dtype = None
    bounds = [0]

    def flush() -> Iterator[CodeBlock]:
        if len(bounds) > 1:
            yield CodeBlock(book.encode(gathered if dtype is None else np.concatenate(gathered)), np.array(bounds))
        gathered.clear()
        del bounds[1:]

    for sequence in sequences:
        if type(sequence) is not list and type(sequence) is not tuple:
            sequence = _as_sequence(sequence)
        if type(sequence) is chain or len(sequence) > BLOCK_SIZE:
            yield from flush()
            yield from _one(sequence, book, order)
            continue
        if type(sequence) is np.ndarray:
            if dtype is None or dtype != sequence.dtype:
                yield from flush()
                dtype = sequence.dtype
            gathered.append(sequence.copy())  # A generator may fill the same buffer again.
        else:
            if dtype is not None:
                yield from flush()
                dtype = None
            gathered.extend(sequence)
        bounds.append(bounds[-1] + len(sequence))
        if bounds[-1] + len(bounds) > BLOCK_SIZE:
            yield from flush()
    yield from flush()


def block_openings(block: CodeBlock, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `order` codes of each sequence, padded from its end or first gap; and whose they are."""
    if block.continued or block.codes.size == 0:
        return np.empty((0, order), np.int32), np.empty(0, np.intp)
    places = block.bounds[:-1, None] + np.arange(order)
    codes = block.codes.take(places, mode="clip")
    known = np.logical_and.accumulate((places < block.bounds[1:, None]) & (codes != MISSING), axis=1)
    owners = np.flatnonzero(known[:, 0])
    return np.where(known, codes, np.int32(MISSING))[owners], owners


def block_steps(block: CodeBlock, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Each run of `order` + 1 codes that crosses no gap and no boundary; and whose it is."""
    if block.codes.size <= order:
        return np.empty((0, order + 1), np.int32), np.empty(0, np.intp)
    owners = np.repeat(np.arange(len(block.bounds) - 1), np.diff(block.bounds))
    gaps_before = np.concatenate([[0], np.cumsum(block.codes == MISSING)])
    whole = (owners[order:] == owners[:-order]) & (gaps_before[order + 1 :] == gaps_before[: -order - 1])
    places = np.flatnonzero(whole)
    return np.stack([block.codes[places + lag] for lag in range(order + 1)], axis=1), owners[places]


def pad_blocks(blocks: list[CodeBlock], order: int, most_cells: int) -> np.ndarray | None:
    """One sequence a row, padded with `MISSING`. None if that takes more than `most_cells`."""
    lengths: list[int] = []
    for block in blocks:
        if block.continued:
            lengths[-1] += len(block.codes) - order
        else:
            lengths += np.diff(block.bounds).tolist()
    if len(lengths) * max(lengths) > most_cells:
        return None
    table = np.full((len(lengths), max(lengths)), MISSING, np.int32)
    codes = np.concatenate([block.codes[order * block.continued :] for block in blocks])
    table[np.arange(table.shape[1]) < np.array(lengths)[:, None]] = codes
    return table
