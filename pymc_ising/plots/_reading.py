"""Finding what to draw in results, fits and arrays."""

import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .._base.checks import check_count, some_of
from .._base.containers import as_pandas
from .._base.intake import read_binary
from .._base.naming import in_label_order, names_of
from .._compat import InferenceData, result_group
from .._diagnose.fields import is_binary_array
from .._learn import BoltzmannFit
from .._results.description import description_of

# A result of sampling, or a group or a variable of one.
Draws = InferenceData | xr.Dataset | xr.DataArray
# An x and a y for each node, in order or by label.
Positions = ArrayLike | Mapping[Hashable, ArrayLike]

_MOST_CLASSES = 127


def model_of(source: object) -> object:
    return source.model if isinstance(source, BoltzmannFit) else source


def draws_of(source: object, var_name: str | None, groups: Sequence[str] = ("posterior",)) -> xr.DataArray | None:
    """A variable's draws as (chain, draw, ...), from the first of `groups` that has it.

    Without a name, that is the one field. None if `source` is no result, and no part of one.
    """
    if isinstance(source, xr.DataArray):
        return source.transpose("chain", "draw", ...) if {"chain", "draw"} <= set(source.dims) else None
    found = [one for one in (result_group(source, name) for name in groups) if one is not None]
    found.sort(key=lambda one: not (var_name in one if var_name else "ising_free_sites" in one.attrs or _fields(one)))
    group = source if isinstance(source, xr.Dataset) else next(iter(found), None)
    if group is None and isinstance(source, xr.DataTree) and source.data_vars:
        group = source.to_dataset()
    if group is None:
        if isinstance(source, xr.DataTree | InferenceData):
            raise ValueError(f"The result has no group {' or '.join(map(repr, groups))}.")
        return None
    if not (group.sizes.get("chain") and group.sizes.get("draw")):
        raise ValueError("The result needs `chain` and `draw` dimensions. Choose a chain with `.sel(chain=[0])`.")
    fields = description_of(result_group(source, "posterior") or group).fields
    described = [name for name in fields if name in group]
    name = var_name or (described[0] if len(described) == 1 else _only_field(group))
    if name not in group.data_vars:
        raise ValueError(f"The result has no {name!r}. Set `var_name` to one of {some_of(group.data_vars, 12)}.")
    draws = group[name].transpose("chain", "draw", ...)
    counts = fields[name].n_states if name in fields else None
    return draws.assign_attrs(n_states=max(counts)) if counts else draws


def _only_field(group: xr.Dataset) -> str:
    if "ising_free_sites" in group.attrs:
        if "x" not in group and "v" not in group:
            raise ValueError("The result has no states: run `simulate` with `keep_states=True`.")
        return "x" if "x" in group else "v"
    names = _fields(group)
    if len(names) != 1:
        raise ValueError(
            f"The result has {len(names)} arrays of states. Set `var_name` to one of "
            f"{some_of(names or group.data_vars, 12)}."
        )
    return names[0]


def _fields(group: xr.Dataset) -> list[str]:
    """The binary arrays or, if there are none, those of classes."""
    starts = {str(name): one[:, :5] for name, one in group.data_vars.items() if one.dims[:2] == ("chain", "draw")}
    # PyMC keeps a table with missing cells both whole and in two parts.
    starts = {
        name: one for name, one in starts.items() if re.sub("_(un)?observed$", "", name) not in set(starts) - {name}
    }
    binary = [name for name, one in starts.items() if is_binary_array(one)]
    return binary or [name for name, one in starts.items() if one.ndim > 2 and count_classes(one.values)]


def is_binary(draws: xr.DataArray) -> bool:
    """By the result's description, or else by the values."""
    if "n_states" in draws.attrs:
        return draws.attrs["n_states"] == 2
    return draws.ndim > 2 and (is_binary_array(draws) or (draws[0, 0].size == 1 and np.abs(draws.values).max() <= 1))


def count_classes(values: ArrayLike, may_have_gaps: bool = False) -> int:
    """K for whole numbers from 0 to K − 1, and 0 for anything else."""
    cells = np.ma.compressed(values) if may_have_gaps else np.asarray(values)
    if cells.dtype.kind == "f":
        cells = cells[~np.isnan(cells)] if may_have_gaps else cells
    if cells.dtype.kind not in "iuf" or not cells.size or not 0 <= cells.min() <= cells.max() < _MOST_CLASSES:
        return 0
    return int(cells.max()) + 1 if cells.dtype.kind != "f" or (cells == cells.round()).all() else 0


def read_positions(positions: Positions, labels: Sequence[Hashable]) -> np.ndarray:
    if isinstance(positions, Mapping):
        if absent := [label for label in labels if label not in positions and str(label) not in positions]:
            raise ValueError(f"`positions` has no x and y for {some_of(absent)}.")
        positions = np.array([positions[label if label in positions else str(label)] for label in labels])
    places = np.asarray(in_label_order("`positions`", positions, labels, axis=0, is_strict=False), float)
    if places.shape != (len(labels), 2) or not np.isfinite(places).all():
        raise ValueError(f"`positions` must be a finite x and y for each of the {len(labels)} nodes.")
    return places


def labels_of(values: object) -> list | None:
    """The names along the last axis, unless they only count."""
    names = names_of(values)
    return None if names is None or names == tuple(range(len(names))) else list(names)


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Missing cells are NaN."""
    values = as_pandas(values)
    try:
        return np.ma.filled(np.ma.asarray(values, float), np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"`{name}` must be a result of sampling or an array of numbers, not a {type(values).__name__}."
        ) from error


def shades_of(values: ArrayLike, name: str) -> np.ndarray:
    """States of either coding, or probabilities, as numbers from 0 to 1. Missing cells are NaN."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and not all(dtype.kind == "f" for dtype in values.dtypes):
        values = np.ma.masked_equal(read_binary(values, name=f"`{name}`").states(), 0)
    shades = as_numbers(values, name)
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


def check_image_shape(shape: Sequence[int], size: int) -> tuple[int, int]:
    if np.shape(shape) != (2,):
        raise ValueError(f"`shape` must be two numbers, the rows and columns of one image, not {shape!r}.")
    height, width = (check_count("shape", side) for side in shape)
    if height * width != size:
        raise ValueError(f"`shape` is {height}×{width}, but there are {size:,} sites.")
    return height, width
