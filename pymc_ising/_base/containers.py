"""Frames, series and labelled arrays of any library, as pandas."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import xarray as xr


def as_pandas(data: Any) -> Any:
    """A frame or series of any library, a DataArray of one or two axes, or a record array, with its names.

    Anything else is returned as it is. An axis that has no names gets a RangeIndex.
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, xr.DataArray):
        return _from_data_array(data) if data.ndim in (1, 2) else data
    if isinstance(data, np.ndarray | np.generic):
        return _from_records(data) if data.dtype.names else data
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.Series | nw.DataFrame) and wrapped.implementation.is_pandas_like():
        return wrapped.to_pandas()
    if isinstance(wrapped, nw.Series):
        return _from_column(wrapped)
    if isinstance(wrapped, nw.DataFrame):
        frame = pd.DataFrame({column.name: _from_column(column) for column in wrapped.iter_columns()})
        return _without_stock_header(frame, "column_{}")
    return data


def _from_data_array(array: xr.DataArray) -> pd.DataFrame | pd.Series:
    """PyMC numbers a dimension that has no coords."""
    numbered = [dim for dim in array.dims if array.get_index(dim).equals(pd.RangeIndex(array.sizes[dim]))]
    return array.drop_vars(numbered, errors="ignore").to_pandas()


def _from_column(column: nw.Series) -> pd.Series:
    """Through NumPy, since polars' own `to_pandas` needs pyarrow."""
    if column.dtype not in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_numpy(), name=column.name or None)
    is_ordered = nw.is_ordered_categorical(column)
    levels = column.cat.get_categories().to_list() if is_ordered else None
    return pd.Series(pd.Categorical(column.to_list(), levels, is_ordered), name=column.name or None)


def _from_records(records: Any) -> pd.DataFrame | pd.Series:
    if records.ndim > 1:
        raise ValueError(f"A record array must hold one record a row, but has shape {records.shape}: `ravel` it.")
    rows = np.atleast_1d(records)
    frame = _without_stock_header(pd.DataFrame({name: rows[name] for name in records.dtype.names}), "f{}")
    return frame if records.ndim else frame.iloc[0]


def _without_stock_header(frame: pd.DataFrame, pattern: str) -> pd.DataFrame:
    """The names that a library makes up for unnamed columns say nothing."""
    places = pd.RangeIndex(frame.shape[1])
    return frame.set_axis(places, axis=1) if list(frame.columns) == list(map(pattern.format, places)) else frame
