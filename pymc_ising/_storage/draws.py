"""Results of sampling as netCDF files, which ArviZ and xarray read too."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.naming import label_text
from .._compat import InferenceData, inference_data, result_groups
from .archive import damaged, foreign, replacing
from .labels import read_labels, write_labels

SIGNATURE = b"\x89HDF"
# Attributes that hold, as JSON, what netCDF has no type for.
_LABELS = "pymc_ising_labels"
_ATTRS = "pymc_ising_attrs"
_LEVELS = "pymc_ising_levels"
_ENCODING = {"zlib": True, "complevel": 1, "fletcher32": True}


def write_draws(result: InferenceData, path: Path) -> None:
    groups = {name: _packed_group(group) for name, group in result_groups(result).items()}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=_packed_attrs(result.attrs)), **groups})
    with replacing(path) as file:
        tree.to_netcdf(file, engine="h5netcdf")


def read_draws(path: Path) -> InferenceData:
    """Read whole, so that the file can be replaced while the result is in use."""
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        result = inference_data({name: _unpacked_group(group) for name, group in result_groups(tree).items()})
        result.attrs = _unpacked_attrs(tree.attrs)
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
    if not tree.children:
        raise foreign(path)
    return result


def _packed_group(group: xr.Dataset) -> xr.Dataset:
    stacked = {dim: list(index.names) for dim, index in group.indexes.items() if _is_stacked(dim, index, group)}
    flat = group.reset_index(list(stacked))
    variables = {name: _packed(variable) for name, variable in flat.variables.items()}
    attrs = {**group.attrs, _LEVELS: stacked} if stacked else group.attrs
    return xr.Dataset(variables, attrs=_packed_attrs(attrs)).set_coords(list(flat.coords))


def _is_stacked(name: Any, index: pd.Index, group: xr.Dataset) -> bool:
    return name in group.dims and isinstance(index, pd.MultiIndex)


def _unpacked_group(group: xr.Dataset) -> xr.Dataset:
    attrs = _unpacked_attrs(group.attrs)
    stacked = attrs.pop(_LEVELS, {})
    variables = {name: _unpacked(variable) for name, variable in group.variables.items()}
    return xr.Dataset(variables, attrs=attrs).set_coords(list(group.coords)).set_index(stacked)


def _packed(variable: xr.Variable) -> xr.Variable:
    """Labels that are neither numbers nor text are stored as text, with their exact form beside them."""
    attrs = _packed_attrs(variable.attrs)
    is_native = isinstance(variable.dtype, np.dtype) and variable.dtype.kind not in "OT"
    if is_native:
        encoding = _ENCODING if variable.size > 1 and variable.dtype.kind in "biuf" else {}
        return xr.Variable(variable.dims, variable.values, attrs, encoding)
    labels = np.asarray(variable.data, object).ravel().tolist()
    if not all(isinstance(label, str) for label in labels):
        attrs[_LABELS] = json.dumps(write_labels(labels))
    return xr.Variable(variable.dims, np.array(list(map(label_text, labels)), str).reshape(variable.shape), attrs)


def _unpacked(variable: xr.Variable) -> xr.Variable:
    attrs = _unpacked_attrs(variable.attrs)
    values = variable.values
    if labels := read_labels(json.loads(attrs.pop(_LABELS, "null"))):
        values = np.fromiter(labels, object, len(labels)).reshape(variable.shape)
    return xr.Variable(variable.dims, values, attrs)


def _packed_attrs(attrs: dict) -> dict:
    others = {name: value for name, value in attrs.items() if not _fits_netcdf(name, value)}
    kept = {name: value for name, value in attrs.items() if name not in others}
    return {**kept, _ATTRS: json.dumps(others, default=_plain)} if others else kept


def _unpacked_attrs(attrs: dict) -> dict:
    kept = {name: value.item() if isinstance(value, np.generic) else value for name, value in attrs.items()}
    others = json.loads(kept.pop(_ATTRS, "{}"))
    return kept | others


def _fits_netcdf(name: str, value: object) -> bool:
    """A `ZarrTrace` leaves a ``_FillValue``, which readers of netCDF would turn into NaN."""
    return not name.startswith("_") and isinstance(value, str | int | float | np.number) and not isinstance(value, bool)


def _plain(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"An attribute that is a {type(value).__name__} cannot be saved: remove it from `attrs`.")
    return value.tolist()
