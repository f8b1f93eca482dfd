"""The one place that reads a user's binary data."""

import math
import numbers
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from .checks import some_of
from .coding import LOW, Encoding, check_encoding, to_spins
from .containers import as_pandas
from .exports import explain_unreadable
from .missing import MISSING_WORDS, is_mark
from .naming import in_label_order, in_site_order, names_of

# What a cell that is not a plain number is stored as. Words fit either coding; 0 and -1 fit one each.
_HIGH = 1
_LOW_WORD = -2
_MISSING = -3
_STRAY = -4
YES_WORDS = ("yes", "y", "true", "t")
NO_WORDS = ("no", "n", "false", "f")
_WORDS = dict.fromkeys(YES_WORDS, _HIGH) | dict.fromkeys(NO_WORDS, _LOW_WORD) | dict.fromkeys(MISSING_WORDS, _MISSING)
_CELLS_AT_ONCE = 2**20
_CELLS_A_BLOCK = 2**19


@dataclass(frozen=True)
class Observations:
    """Checked data. A numeric array is not copied: `states` converts the rows that are asked for."""

    shape: tuple[int, ...]
    labels: tuple[Hashable, ...] | None
    encoding: str
    has_missing: bool
    _cells: Any
    _coded: bool

    def states(self, rows: Any = ...) -> np.ndarray:
        """An int8 array: +1 for high, -1 for low and 0 for missing."""
        cells = _dense(self._cells if rows is ... else self._cells[rows])
        spins = np.asarray(to_spins(cells), order="C")
        if self.has_missing:
            spins[cells == _MISSING if self._coded else np.isnan(cells)] = 0
        return spins

    def complete(self, name: str) -> np.ndarray:
        """The states of values that may have no missing cell."""
        if self.has_missing:
            raise ValueError(f"There are missing cells in {name}: every site needs a value here.")
        return self.states()

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape[:-1])

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The rows as states, a few at a time, so that a large table is not copied."""
        step = max(1, _CELLS_A_BLOCK // self.shape[-1])
        whole = None if len(self.shape) == 2 else self.states().reshape(-1, self.shape[-1])
        for start in range(0, self.n_rows, step):
            rows = slice(start, start + step)
            yield rows, self.states(rows) if whole is None else whole[rows]


def read_binary(
    data: Any, encoding: str | None = None, labels: Sequence[Hashable] | None = None, name: str = "the data"
) -> Observations:
    """Check an array, table or list of binary values, and find its coding if none is given.

    The names on its last axis, whichever library holds them, are put in the order of `labels`.
    """
    data = in_label_order(name, data, labels)
    names = names_of(data)
    source = as_cells(data, name)
    coded = np.ma.isMaskedArray(source) or isinstance(source, pd.DataFrame) or source.dtype.kind not in "biuf"
    cells = _code_table(source) if coded else source
    survey = _survey(cells, coded)
    places = _Places(name, names, cells.ndim)
    if survey["stray"].any():
        explain_unreadable(data)
        _refuse_strays(source, survey["stray"], places)
    return Observations(
        shape=cells.shape,
        labels=names if labels is None or isinstance(labels, range) else tuple(labels),
        encoding=_settle_encoding(survey["zero"], survey["minus"], encoding, places),
        has_missing=bool(survey["missing"].any()),
        _cells=cells,
        _coded=coded,
    )


def read_values(
    data: Any,
    shape: tuple[int, ...],
    encoding: str | None,
    labels: Sequence[Hashable] | None = None,
    name: str = "the data",
) -> Observations:
    """`read_binary` for values of a known shape; the result has shape (*batch, number of sites)."""
    table = read_binary(in_site_order(name, data, labels, shape), encoding, None, name)
    return flatten_sites(table, shape, labels, name)


def has_nominal_column(data: Any) -> bool:
    """Whether most cells of some column are words or categories that are not binary. A few such cells are mistakes."""
    source = as_cells(as_pandas(data), "the data")
    if not isinstance(source, pd.DataFrame) and (source.ndim != 2 or source.dtype.kind not in "OSU"):
        return False
    for _, column in pd.DataFrame(source).items():
        if column.dtype.kind in "OS":
            codes = _code_cells(column)
            is_name = isinstance(column.dtype, pd.CategoricalDtype) or pd.to_numeric(column, errors="coerce").isna()
            if ((codes == _STRAY) & is_name).sum() > (codes != _MISSING).sum() / 2:
                return True
    return False


def flatten_sites(
    table: Observations, shape: tuple[int, ...], labels: Sequence[Hashable] | None, name: str
) -> Observations:
    table = table if labels is None or len(labels) != table.shape[-1] else replace(table, labels=tuple(labels))
    size = int(np.prod(shape))
    if table.shape[-len(shape) :] == shape and len(shape) > 1:
        flat = (*table.shape[: -len(shape)], size)
        return replace(table, shape=flat, labels=None, _cells=_dense(table._cells).reshape(flat))
    if table.shape[-1:] != (size,):
        raise ValueError(
            f"The shape of {name} is {table.shape}, but one value of the model has shape {shape}: "
            "the last axes must match it, and any others lead."
        )
    return table


def shape_of(data: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(as_pandas(data)))
    except ValueError:  # Ragged rows, which the readers refuse in their own words.
        return ()


def as_cells(data: Any, name: str) -> Any:
    """An array, a masked array, a CSR matrix, or a DataFrame of mixed columns."""
    if scipy.sparse.issparse(data):
        return scipy.sparse.csr_array(data)
    if isinstance(data, pd.DataFrame):
        dtypes = set(data.dtypes)
        plain = len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biuf"
        return data.to_numpy() if plain else data
    if isinstance(data, str | bytes | dict | set | Iterator) or data is None or hasattr(data, "__fspath__"):
        raise TypeError(
            f"Expected an array or a DataFrame for {name}, not a {type(data).__name__}. "
            "Read a file with `pandas.read_csv` first."
        )
    if np.ma.isMaskedArray(data):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length: fill the gaps with NaN.") from error
    if array.ndim == 0:
        raise ValueError(f"Expected one value a site for {name}, not the single value {data!r}.")
    return array


def _dense(cells: Any) -> np.ndarray:
    return cells.toarray() if scipy.sparse.issparse(cells) else cells


def _code_cell(cell: Any) -> int:
    if isinstance(cell, bool | np.bool_):
        return _HIGH if cell else _LOW_WORD
    if isinstance(cell, str | bytes):
        word = (cell if isinstance(cell, str) else cell.decode(errors="replace")).strip().lower()
        if word in _WORDS:
            return _WORDS[word]
        try:
            cell = float(word.replace("−", "-"))
        except ValueError:
            return _STRAY
    return int(float(cell)) if isinstance(cell, numbers.Real) and cell in (-1, 0, 1) else _STRAY


def _code_cells(cells: Any) -> np.ndarray:
    """The int8 codes of a column, or of any flat array."""
    if cells.dtype == object:
        # Factorising would merge False with 0, which fits one coding only.
        cells = np.array([str(c) if isinstance(c, bool | np.bool_ | list) else c for c in cells], dtype=object)
    index, distinct = pd.factorize(cells)
    return np.array([*map(_code_cell, distinct), _MISSING], np.int8)[index]


def _code_table(source: Any) -> np.ndarray:
    if isinstance(source, pd.DataFrame):
        codes = np.empty(source.shape, np.int8)
        for column in range(source.shape[1]):
            codes[:, column] = _code_cells(source.iloc[:, column])
        return codes
    codes = _code_cells(np.ma.getdata(source).ravel()).reshape(source.shape)
    codes[np.ma.getmaskarray(source)] = _MISSING
    return codes


def _survey(cells: Any, coded: bool) -> dict[str, np.ndarray]:
    """For each column, whether it holds a 0, a -1, a missing cell or a stray value."""
    found = {kind: np.zeros(cells.shape[-1], bool) for kind in ("zero", "minus", "missing", "stray")}
    if cells.dtype == bool or 0 in cells.shape:
        return found
    rows = cells.reshape(1, -1) if cells.ndim == 1 else cells
    step = max(1, _CELLS_AT_ONCE // int(np.prod(rows.shape[1:])))
    for start in range(0, rows.shape[0], step):
        part = _dense(rows[start : start + step]).reshape(-1, cells.shape[-1])
        if part.dtype.kind in "iu" and part.min() >= 0 and part.max() <= 1:
            found["zero"] |= part.min(axis=0) == 0
            continue
        zero = part == 0
        minus = part == -1
        missing = part == _MISSING if coded else np.isnan(part)
        stray = part == _STRAY if coded else ~(zero | minus | missing | (part == 1))
        for kind, mask in zip(found, (zero, minus, missing, stray), strict=True):
            found[kind] |= mask.any(axis=0)
    return found


@dataclass(frozen=True)
class _Places:
    """Names the columns that a message is about."""

    name: str
    labels: tuple[Hashable, ...] | None
    ndim: int

    def __call__(self, flagged: np.ndarray) -> str:
        columns = [self.labels[i] if self.labels else i for i in np.flatnonzero(flagged)]
        noun = "position" if self.ndim == 1 else "column"
        return f"{noun}{'s' if len(columns) > 1 else ''} {some_of(columns)}"


def _refuse_strays(source: Any, flagged: np.ndarray, places: _Places) -> None:
    first = int(flagged.argmax())
    if isinstance(source, pd.DataFrame):
        column = source.iloc[:, first].to_numpy(dtype=object)
    else:
        column = np.ma.compressed(_dense(source[:, [first]] if source.ndim == 2 else source[..., [first]]))
    values = sorted({str(cell): cell for cell in column[~pd.isna(column)].tolist()}.items())
    strays = [cell for _, cell in values if _code_cell(cell) == _STRAY]
    others = f" The same fault is in {places(flagged & (np.arange(len(flagged)) > first))}."
    if source.shape[-1] == 1 and any(isinstance(cell, str) and {";", "\t"} & set(cell) for cell in strays):
        cure = "The file seems to use another separator: pass `sep` to `pandas.read_csv`."
    elif all(map(is_mark, strays)):
        cure = f"If that marks a missing cell, pass `na_values={strays}` to `pandas.read_csv`."
    elif {cell for _, cell in values} <= {1, 2}:
        cure = "For values coded 1 and 2, subtract 1."
    else:
        cure = (
            "Drop a column that is not an item, and mark missing cells as NaN. Threshold graded answers, or model them "
            "with `Ordinal`. Answers without an order need `Pairwise`, or `n_states` in `fit_younes`."
        )
    raise ValueError(
        f"In {places.name}, {places(np.arange(len(flagged)) == first)} holds {some_of(strays)}, but values must "
        f"be 0/1, -1/+1, true/false or yes/no.{others if flagged.sum() > 1 else ''} {cure}"
    )


def _settle_encoding(zero: np.ndarray, minus: np.ndarray, asked: str | None, places: _Places) -> Encoding:
    if zero.any() and minus.any():
        raise ValueError(
            f"The codings are mixed in {places.name}: -1 in {places(minus)}, and 0 in {places(zero)}. "
            "Use 0/1 or -1/+1 throughout, and mark missing cells as NaN."
        )
    if asked is None:
        return "spin" if minus.any() else "binary"
    misfits, other = (zero, "binary") if asked == "spin" else (minus, "spin")
    if misfits.any():
        raise ValueError(
            f"There is a {LOW[other]} in {places(misfits)} of {places.name}, but the coding is {asked!r}, with "
            f'values {LOW[asked]} and 1. Use encoding="{other}", or recode the values.'
        )
    return check_encoding(asked)
