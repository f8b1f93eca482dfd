"""Variables and attributes in netCDF's types, and back bit for bit.

Readers of netCDF apply the CF conventions, by which an attribute such as ``scale_factor`` changes the values. So a
user's attributes of those names are stored out of their sight, and only xarray's own encodings are undone.
"""

import json

import numpy as np
import xarray as xr

from .._base.naming import label_text
from .labels import read_labels, write_labels

# Attributes that hold what netCDF has no type for.
_LABELS = "pymc_ising_labels"
_ATTRS = "pymc_ising_attrs"
_DTYPE = "pymc_ising_dtype"
_CF_NAMES = {"add_offset", "bounds", "calendar", "coordinates", "dtype", "missing_value", "scale_factor", "units"}
_HDF5_NAMES = {"CLASS", "DIMENSION_LIST", "NAME", "REFERENCE_LIST"}
_COMPRESSION = {"zlib": True, "complevel": 1, "fletcher32": True}


def packed(variable: xr.Variable) -> xr.Variable:
    """Labels that are neither numbers nor text are stored as text, with their exact form beside them."""
    attrs = packed_attrs(variable.attrs)
    if isinstance(variable.dtype, np.dtype) and variable.dtype.kind not in "OT":
        if variable.dtype.kind in "mMSU":
            attrs[_DTYPE] = variable.dtype.str
        encoding = _COMPRESSION if variable.size > 1 and variable.dtype.kind in "biuf" else {}
        return xr.Variable(variable.dims, variable.values, attrs, encoding)
    labels = np.asarray(variable.data, object).ravel().tolist()
    if not all(isinstance(label, str) for label in labels):
        attrs[_LABELS] = json.dumps(write_labels(labels))
    return xr.Variable(variable.dims, np.array(list(map(label_text, labels)), str).reshape(variable.shape), attrs)


def unpacked(variable: xr.Variable) -> xr.Variable:
    """From a variable that was read without decoding."""
    attrs = dict(variable.attrs)
    encoding = {name: attrs.pop(name) for name in _encoding_names(variable)}
    # Gaps among floats are NaN already, and masking would change their bits.
    encoding.pop("_FillValue", None)
    bare = xr.Dataset({"": xr.Variable(variable.dims, variable.values, encoding, variable.encoding)})
    dtype = attrs.pop(_DTYPE, None)
    # Times are read in the coarsest unit that holds them, which has the widest range.
    times = xr.coders.CFDatetimeCoder(use_cftime=False, time_unit="s")
    decoded = xr.decode_cf(bare, concat_characters=variable.dtype == "S1", decode_times=times).variables[""]
    values = decoded.values if dtype is None else decoded.values.astype(dtype)
    if dtype is None and values.dtype.kind == "M" and _fits_nanoseconds(values):
        values = values.astype("M8[ns]")
    if labels := read_labels(json.loads(attrs.pop(_LABELS, "null"))):
        values = np.fromiter(labels, object, len(labels)).reshape(decoded.shape)
    return xr.Variable(decoded.dims, values, unpacked_attrs(attrs))


def _fits_nanoseconds(times: np.ndarray) -> bool:
    """xarray's usual unit, for files that name none."""
    return bool(np.all(np.isnat(times) | (abs(times.astype("M8[Y]").astype(np.int64)) < 292)))


def _encoding_names(variable: xr.Variable) -> list[str]:
    """The attributes that xarray added in writing. Older files, and ArviZ's, have a user's own among them."""
    attrs = variable.attrs
    dtype, calendar, fill = (str(attrs.get(name)) for name in ("dtype", "calendar", "_FillValue"))
    names = ["_FillValue"] if fill == "nan" else []
    if dtype == "bool" and variable.dtype == np.int8:
        return ["dtype"]
    if dtype.startswith("timedelta64") and "units" in attrs:
        return [*names, "dtype", "units"]
    if calendar == "proleptic_gregorian" and " since " in str(attrs.get("units")):
        return [*names, "calendar", "units"]
    return names


def packed_attrs(attrs: dict) -> dict:
    others = {name: value for name, value in attrs.items() if not _fits_netcdf(name, value)}
    kept = {name: value for name, value in attrs.items() if name not in others}
    return {**kept, _ATTRS: json.dumps(others, default=_plain)} if others else kept


def unpacked_attrs(attrs: dict) -> dict:
    kept = {name: value.item() if isinstance(value, np.generic) else value for name, value in attrs.items()}
    others = json.loads(kept.pop(_ATTRS, "{}"))
    return kept | others


def _fits_netcdf(name: object, value: object) -> bool:
    if not isinstance(name, str):
        raise TypeError(f"The attribute {name!r} cannot be saved: its name in `attrs` must be a string.")
    if name.startswith("_") or name in _CF_NAMES | _HDF5_NAMES:
        return False
    if isinstance(value, str):
        return value.isprintable()
    return isinstance(value, int | float | np.number) and np.asarray(value).dtype.kind in "iufc"


def _plain(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"An attribute that is a {type(value).__name__} cannot be saved: remove it from `attrs`.")
    return value.tolist()
