"""Results of sampling as netCDF files, which ArviZ and xarray read too."""

from pathlib import Path

import pandas as pd
import xarray as xr

from .._compat import InferenceData, inference_data, result_groups
from .._results.description import description_of
from .archive import damaged, foreign
from .migration import described
from .netcdf import packed, packed_attrs, unpacked, unpacked_attrs
from .replacing import held_signals, write_whole

SIGNATURE = b"\x89HDF"
_LEVELS = "pymc_ising_levels"
_COORDS = "pymc_ising_coords"


def write_draws(result: InferenceData, path: Path) -> None:
    groups = {name: _packed_group(group) for name, group in result_groups(result).items()}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=packed_attrs(result.attrs)), **groups})
    write_whole(path, lambda file: tree.to_netcdf(file, engine="h5netcdf"))


def read_draws(path: Path) -> InferenceData:
    """Read whole, so that the file can be replaced while the result is in use."""
    try:
        # An interrupt could leave xarray's lock on HDF5 taken, and the next call waiting for ever.
        with held_signals():
            tree = xr.load_datatree(path, engine="h5netcdf", decode_cf=False)
        groups = {name: _unpacked_group(group) for name, group in result_groups(tree).items()}
        result = inference_data(described(groups))
        result.attrs = unpacked_attrs(tree.attrs)
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
    if not tree.children:
        raise foreign(path)
    # This refuses a newer format.
    description_of(groups.get("posterior"))
    return result


def _packed_group(group: xr.Dataset) -> xr.Dataset:
    indexes = {dim: index for dim, index in group.indexes.items() if dim in group.dims}
    stacked = {dim: list(index.names) for dim, index in indexes.items() if isinstance(index, pd.MultiIndex)}
    flat = group.reset_index(list(stacked))
    variables = {name: packed(variable) for name, variable in flat.variables.items()}
    # netCDF's own list of coordinates is split at spaces.
    spaced = [name for name in flat.coords if " " in str(name) and name not in flat.dims]
    layout = {key: value for key, value in ((_LEVELS, stacked), (_COORDS, spaced)) if value}
    coords = [name for name in flat.coords if name not in spaced]
    return xr.Dataset(variables, attrs=packed_attrs({**group.attrs, **layout})).set_coords(coords)


def _unpacked_group(group: xr.Dataset) -> xr.Dataset:
    """xarray lists a coordinate that is no index in an attribute of the variables that have it, or of the group."""
    coords = list(group.coords)
    for attrs in (group.attrs, *(variable.attrs for variable in group.variables.values())):
        names = str(attrs.get("coordinates", "")).split()
        if names and set(names) <= set(group.variables):
            coords += attrs.pop("coordinates").split()
    attrs = unpacked_attrs(group.attrs)
    stacked = attrs.pop(_LEVELS, {})
    coords += attrs.pop(_COORDS, [])
    variables = {name: unpacked(variable) for name, variable in group.variables.items()}
    return xr.Dataset(variables, attrs=attrs).set_coords(coords).set_index(stacked)
