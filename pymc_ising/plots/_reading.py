"""Finding what to draw in results, fits and arrays."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .._base.checks import some_of
from .._base.intake import read_binary
from .._compat import InferenceData, result_group
from .._diagnose.fields import is_binary_array
from .._learn import BoltzmannFit

# A result of sampling, or a group or a variable of one.
Draws = InferenceData | xr.Dataset | xr.DataArray


def model_of(source: object) -> object:
    return source.model if isinstance(source, BoltzmannFit) else source


def draws_of(source: object, var_name: str | None, groups: Sequence[str] = ("posterior",)) -> xr.DataArray | None:
    """A variable's draws as (chain, draw, ...), from the first of `groups` that a result has.

    Without a name, that is its one binary array. None if `source` is no result, and no part of one.
    """
    if isinstance(source, xr.DataArray):
        return source.transpose("chain", "draw", ...) if {"chain", "draw"} <= set(source.dims) else None
    found = (result_group(source, name) for name in groups)
    group = source if isinstance(source, xr.Dataset) else next((one for one in found if one is not None), None)
    if group is None and isinstance(source, xr.DataTree) and source.data_vars:
        group = source.to_dataset()
    if group is None:
        if isinstance(source, xr.DataTree | InferenceData):
            raise ValueError(f"The result has no group {' or '.join(map(repr, groups))}.")
        return None
    if not (group.sizes.get("chain") and group.sizes.get("draw")):
        raise ValueError("The result needs `chain` and `draw` dimensions. Choose a chain with `.sel(chain=[0])`.")
    name = _only_binary_array(group) if var_name is None else var_name
    if name not in group.data_vars:
        raise ValueError(f"The result has no {name!r}. Set `var_name` to one of {some_of(group.data_vars, 12)}.")
    return group[name].transpose("chain", "draw", ...)


def _only_binary_array(group: xr.Dataset) -> str:
    if "ising_free_sites" in group.attrs:
        if "x" not in group and "v" not in group:
            raise ValueError("The result has no states: run `simulate` with `keep_states=True`.")
        return "x" if "x" in group else "v"
    names = [
        str(name)
        for name, variable in group.data_vars.items()
        if variable.dims[:2] == ("chain", "draw") and is_binary_array(variable[:, :5])
    ]
    # PyMC keeps a table with missing cells both whole and in two parts.
    names = [name for name in names if re.sub("_(un)?observed$", "", name) not in set(names) - {name}]
    if len(names) != 1:
        raise ValueError(
            f"The result has {len(names)} binary arrays. Set `var_name` to one of "
            f"{some_of(names or group.data_vars, 12)}."
        )
    return names[0]


def check_binary(draws: xr.DataArray) -> xr.DataArray:
    if draws.ndim < 3 or (draws[0, 0].size > 1 and not is_binary_array(draws)):
        raise ValueError(f"{draws.name!r} is not an array of 0/1 or -1/+1 values. Name a field in `var_name`.")
    return draws


def labels_of(values: object) -> list | None:
    """The names along the last axis, unless they only count."""
    if isinstance(values, xr.DataArray):
        index = values.indexes.get(values.dims[-1]) if values.ndim else None
    else:
        index = values.axes[-1] if isinstance(values, pd.Series | pd.DataFrame) else None
    return None if index is None or index.equals(pd.RangeIndex(len(index))) else list(index)


def shades_of(values: ArrayLike, name: str) -> np.ndarray:
    """States of either coding, or probabilities, as numbers from 0 to 1. Missing cells are NaN."""
    if isinstance(values, pd.DataFrame) and not all(dtype.kind == "f" for dtype in values.dtypes):
        values = np.ma.masked_equal(read_binary(values, name=f"`{name}`").states(), 0)
    try:
        shades = np.ma.filled(np.ma.asarray(values, float), np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"`{name}` must be a result of sampling or an array of numbers, not a {type(values).__name__}."
        ) from error
    known = shades[~np.isnan(shades)]
    if not shades.ndim or not known.size:
        raise ValueError(f"`{name}` holds no array of values to draw.")
    if (np.abs(known) == 1).all():
        return (shades + 1) / 2
    if known.min() < 0 or known.max() > 1:
        raise ValueError(
            f"`{name}` must hold 0/1 or -1/+1 states, or probabilities, but its values run from "
            f"{known.min():g} to {known.max():g}."
        )
    return shades


def pick_draws(draws: xr.DataArray, count: int) -> np.ndarray:
    """At most `count` draws, evenly spaced over all the chains."""
    return draws.values[np.divmod(evenly(draws.shape[0] * draws.shape[1], count), draws.shape[1])]


def largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def evenly(total: int, count: int) -> np.ndarray:
    """At most `count` of the numbers below `total`, evenly spaced."""
    return np.linspace(0, total - 1, min(total, count)).round().astype(int)
