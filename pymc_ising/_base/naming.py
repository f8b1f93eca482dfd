"""Matching the names on an axis of a user's value to a model's labels."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .checks import some_of, warn
from .containers import as_pandas

Labels = Sequence[Hashable]

# What xarray and ArviZ call a dimension that was given no name. Its coordinates are positions.
_UNNAMED_DIM = re.compile(r"(^|_)dim_\d+$")
_BY_POSITION = "pass a plain array to match by position"


def names_of(value: Any, axis: int = -1) -> tuple[Hashable, ...] | None:
    """The names along an axis, unless it has none."""
    named = _named(value)
    found = _index_of(named, axis)
    is_stock = isinstance(found, pd.RangeIndex) or isinstance(named, xr.DataArray)
    return None if found is None or (is_stock and _counts_places(found)) else tuple(found.tolist())


def in_site_order(name: str, value: Any, labels: Labels | None, shape: tuple[int, ...]) -> Any:
    """`in_label_order` for a value that ends in `shape`, or in its flat sites.

    Without labels, sites have their numbers. Labels of only the first sites, as of a visible layer, bring those first.
    """
    size = math.prod(shape)
    value_shape = np.shape(value) if isinstance(value, pd.DataFrame | xr.DataArray) else ()
    if len(shape) > 1 and value_shape[-len(shape) :] == shape:
        return as_pandas(value)
    if labels is not None and len(labels) < size:
        known = set(map(label_text, labels))
        others = [found for found in names_of(value) or () if label_text(found) not in known]
        labels = (*labels, *others) if len(labels) + len(others) == size else None
    return in_label_order(name, value, range(size) if labels is None else labels)


def in_label_order(name: str, value: Any, labels: Labels | None, axis: int = -1, is_strict: bool = True) -> Any:
    """`as_pandas(value)` with an axis in the order of `labels`. A `range` stands for things that have only numbers."""
    is_pandas = _is_pandas(value)
    named = _named(value)
    if labels is None or (isinstance(named, xr.DataArray) and not -named.ndim <= axis < named.ndim):
        return as_pandas(named)
    if isinstance(named, xr.DataArray):
        named = _with_labels_on(named, labels, axis)
        if _holds_positions(named, labels, axis):
            labels = range(len(labels))
    found = _index_of(named, axis)
    if found is None:
        return _renamed(as_pandas(named), labels, axis)
    # Only in pandas can a RangeIndex be the user's own names.
    is_unnamed = not is_pandas and _is_pandas(named) and _counts_places(found)
    order = [] if is_unnamed else label_order(found, labels, name, is_strict and is_pandas)
    if order != sorted(order):
        named = named.take(order, axis=axis % named.ndim) if _is_pandas(named) else named[{named.dims[axis]: order}]
    return _renamed(as_pandas(named), labels, axis)


def in_row_order(name: str, value: pd.Series | pd.DataFrame, index: pd.Index) -> Any:
    """What goes with a table's rows, matched to them by its index."""
    if value.index.equals(index):
        return value
    if not (value.index.is_unique and index.isin(value.index).all()):
        raise ValueError(f"{name} has another index than the data. Pass a plain array to match by position.")
    return value.loc[index]


def label_order(found: pd.Index, labels: Labels, name: str, is_strict: bool = True) -> list[int]:
    """Where each label stands among those `found`. A table without a header is taken in order.

    Names that have nothing in common with the labels are refused if `is_strict`, and otherwise taken in order.
    """
    in_order = list(range(len(found)))
    order = places_of(labels, found)
    if isinstance(labels, range):
        if order not in (None, in_order):
            warn(
                f"The labels of {name}, {some_of(found)}, were taken for the model's own numbers and put in order. "
                f"Sort them, or {_BY_POSITION}."
            )
        return order or in_order
    if order is not None:
        return order
    if _counts_places(found):
        return in_order
    if found.has_duplicates:
        raise ValueError(f"Labels are repeated in {name}: {some_of(found[found.duplicated()])}. Rename them.")
    wanted = set(labels)
    extra = [label for label in found if label not in wanted]
    is_doubtful = not is_strict or isinstance(found, pd.RangeIndex) or _counts_places(labels)
    if is_doubtful and len(extra) == len(found):
        if len(found) == len(labels):
            warn(
                f"The labels of {name}, {some_of(found)}, are not the model's, {some_of(labels)}, so they were "
                f"matched by position. Rename them, or {_BY_POSITION}."
            )
        return in_order
    present = set(found)
    absent = [label for label in labels if label not in present]
    faults = [f"{fault}: {some_of(some)}" for fault, some in (("absent", absent), ("unknown", extra)) if some]
    raise ValueError(
        f"The labels of {name} do not match the model's ({'; '.join(faults)}). "
        f"{_cure(absent, extra)}, or {_BY_POSITION}."
    )


def _cure(absent: Labels, extra: Labels) -> str:
    texts = [label_text(label) for label in extra]
    if len(texts) == 1 and len(absent) > 1 and {";", "\t"} & set(texts[0]):
        return "The file seems to use another separator: pass `sep` to its reader"
    if absent and {label_text(label).casefold() for label in absent} == {text.strip().casefold() for text in texts}:
        return "They differ only in case or in spaces: rename the columns"
    return "Select or rename the columns"


def places_of(labels: Labels, found: Labels | pd.Index) -> list[int] | None:
    """Where each label stands, if those `found` are the same names. A header in a file or in polars is their text."""
    if len(found) != len(labels):
        return None
    for spell in (list, label_texts):
        position = {label: index for index, label in enumerate(spell(found))}
        places = [position.get(label, -1) for label in spell(labels)]
        if -1 not in places and len(set(places)) == len(places):
            return places
    return None


def label_text(label: Hashable) -> str:
    """A label where only text will do. NumPy's scalars read as Python's, inside a tuple too."""
    if isinstance(label, tuple):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in label))
    return str(label)


def category_text(value: Hashable) -> str:
    """The name of a group or a category, with 2.0 written as 2."""
    return label_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def plain_spelling(text: str) -> str:
    """A name without its case and spaces, by which two spellings of it are told."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_texts(labels: Labels | pd.Index) -> list[str]:
    """Texts that differ as the labels do: beside 1, "1" keeps its quotes."""
    texts = list(map(label_text, labels))
    return texts if len(set(texts)) == len(texts) else list(map(repr, labels))


def _renamed(value: Any, labels: Labels, axis: int) -> Any:
    """What was matched bears the labels, so that matching it again changes nothing."""
    if not _is_pandas(value) or isinstance(labels, range) or value.shape[axis] != len(labels):
        return value
    return value.set_axis(pd.Index(list(labels), tupleize_cols=False), axis=axis % value.ndim)


def _is_pandas(value: object) -> bool:
    return isinstance(value, pd.DataFrame | pd.Series)


def _named(value: Any) -> Any:
    return value if isinstance(value, xr.DataArray) else as_pandas(value)


def _index_of(named: Any, axis: int) -> pd.Index | None:
    if not isinstance(named, pd.DataFrame | pd.Series | xr.DataArray) or not -named.ndim <= axis < named.ndim:
        return None
    return named.indexes.get(named.dims[axis]) if isinstance(named, xr.DataArray) else named.axes[axis]


def _counts_places(names: Labels | pd.Index) -> bool:
    if isinstance(names, pd.RangeIndex):
        return names.step > 0
    return all(isinstance(name, int | np.integer) and name == place for place, name in enumerate(names))


def _are_numbers(found: pd.Index) -> bool:
    return found.dtype.kind in "iu" and _counts_places(found.sort_values().tolist())


def _holds_positions(array: xr.DataArray, labels: Labels, axis: int) -> bool:
    """`simulate` puts labels on such a dimension too, and they may be numbers."""
    found = _index_of(array, axis)
    if found is None or not (_UNNAMED_DIM.search(str(array.dims[axis])) and _are_numbers(found)):
        return False
    return _counts_places(found) or places_of(labels, found) is None


def _with_labels_on(array: xr.DataArray, labels: Labels, axis: int) -> xr.DataArray:
    """The order of a DataArray's dimensions is an accident of its arithmetic: the one with the labels is meant."""
    matches = [dim for dim in array.dims if dim in array.indexes and places_of(labels, array.indexes[dim])]
    if len(matches) != 1 or _are_numbers(array.indexes[matches[0]]):
        return array
    dims = [dim for dim in array.dims if dim != matches[0]]
    dims.insert(axis % array.ndim, matches[0])
    return array.transpose(*dims)
