"""Reading a result by label, however its draws were sorted, cut or joined."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from .._base.checks import some_of
from .._base.naming import label_texts
from .._compat import InferenceData, result_group
from . import layout
from .description import Description, VariableDescription, description_of

_SAMPLE_DIMS = ("chain", "draw")


@dataclass(frozen=True)
class Variable:
    """Draws as (chain, draw, ...), in the order in which they were recorded.

    Some elements may have been left out since. `places` has those that are left along each axis, of `whole_shape`.
    """

    draws: xr.DataArray
    places: list[np.ndarray]
    whole_shape: tuple[int, ...]
    description: VariableDescription

    def take(self, recorded: np.ndarray) -> np.ndarray:
        """The part that is left of an array which broadcasts to the whole shape."""
        return np.broadcast_to(recorded, self.whole_shape)[np.ix_(*self.places)]

    @property
    def is_informed(self) -> np.ndarray:
        mask = np.ones(self.whole_shape, bool)
        mask.flat[self.description.uninformed or []] = False
        return self.take(mask)


class Result:
    def __init__(self, idata: InferenceData) -> None:
        posterior = result_group(idata, "posterior")
        if posterior is None:
            if isinstance(idata, xr.DataTree | InferenceData):
                raise ValueError("`idata` has no `posterior` group. Pass the whole result of `sample` or `simulate`.")
            raise TypeError(f"`idata` must be the whole result of `sample`, not a {type(idata).__name__}.")
        if not (posterior.sizes.get("chain") and posterior.sizes.get("draw")):
            raise ValueError(
                "The posterior needs `chain` and `draw` dimensions, with at least one draw. To choose one "
                "chain, use a list: `idata.sel(chain=[0])`."
            )
        self.posterior: xr.Dataset = posterior
        self.stats: xr.Dataset = result_group(idata, "sample_stats") or xr.Dataset()
        self.description: Description = description_of(posterior)

    def variable(self, name: str) -> Variable:
        """That variable, or the one that it is only a part of."""
        name = self.description.parts.get(name, name)
        if name not in self.posterior.data_vars:
            raise ValueError(
                f"The result has no {name!r}. Set `var_name` to one of {some_of(self.posterior.data_vars, 12)}."
            )
        draws = self.posterior[name].transpose(*_SAMPLE_DIMS, ...)
        if name not in self.description.dims:
            return Variable(draws, [*map(np.arange, draws.shape[2:])], draws.shape[2:], VariableDescription())
        draws, found = self._with_places(draws)
        orders = {dim: np.argsort(places) for dim, places in found.items() if (np.diff(places) < 0).any()}
        own = self.description.variables.get(name, VariableDescription())
        return Variable(draws.isel(orders), [*map(np.sort, found.values())], self.description.shape_of(name), own)

    def beside(self, name: str, places: list[np.ndarray]) -> np.ndarray | None:
        """Another variable or a statistic, at the posterior's draws and at some of its own recorded places.

        None if the result lacks it. Along an axis that it does not have, its length is 1.
        """
        group = self.posterior if name in self.posterior.data_vars else self.stats
        if name not in group.data_vars or name not in self.description.dims:
            return None
        array, found = self._with_places(group[name])
        picks = {dim: self._draw_picks(name, array, dim) for dim in _SAMPLE_DIMS}
        for (dim, own), wanted in zip(found.items(), places, strict=False):
            if (picked := pd.Index(own).get_indexer(wanted)).min() < 0:
                raise ValueError(f"{name!r} lacks some of the labels of {dim!r}. Select from all of the result alike.")
            picks[dim] = picked
        moved = {dim: own for dim, own in picks.items() if not np.array_equal(own, np.arange(array.sizes[dim]))}
        values = array.isel(moved).values
        return values.reshape(*values.shape, *[1] * (len(places) - len(found)))

    def is_included(self, variable: Variable) -> np.ndarray | None:
        """None without selection. A continuous variable is never exactly zero in only some of its draws."""
        indicator = variable.description.indicator
        if indicator and (values := self.beside(indicator, variable.places)) is not None:
            return values != 0
        is_included = variable.draws.values != 0
        if indicator and any(slab.name == variable.draws.name for slab in self.description.indicators[indicator].slabs):
            raise ValueError(f"{variable.draws.name!r} is only a slab, and the result has lost its {indicator!r}.")
        has_flips = (is_included.any(axis=(0, 1)) & ~is_included.all(axis=(0, 1))).any()
        return is_included if indicator or has_flips else None

    def log_odds(self, variable: Variable, is_included: np.ndarray) -> np.ndarray:
        """Of inclusion in each draw: Rao–Blackwellised where the sampler recorded them, and otherwise infinite."""
        recorded = self.beside(layout.log_odds_name(variable.description.indicator or ""), variable.places)
        return np.where(is_included, np.float32(np.inf), np.float32(-np.inf)) if recorded is None else recorded

    def _labels(self, dim: str) -> pd.Index:
        recorded = self.description.coords[dim]
        return pd.Index([*map(str, range(recorded))] if isinstance(recorded, int) else recorded)

    def _with_places(self, array: xr.DataArray) -> tuple[xr.DataArray, dict[str, np.ndarray]]:
        """The array with its recorded dimensions, and the recorded place of each label along them."""
        dims = self.description.dims[str(array.name)]
        array = array.expand_dims([dim for dim in dims if dim in array.coords and dim not in array.dims])
        if set(array.dims) != {*_SAMPLE_DIMS, *dims}:
            raise ValueError(
                f"{array.name!r} was sampled with the dimensions {some_of([*_SAMPLE_DIMS, *dims])}, but now has "
                f"{some_of(array.dims)}. Keep their names, and join runs along `chain` or `draw`."
            )
        return array.transpose(*_SAMPLE_DIMS, *dims), {dim: self._places(array, dim) for dim in dims}

    def _places(self, array: xr.DataArray, dim: str) -> np.ndarray:
        known = self._labels(dim)
        labels = pd.Index(label_texts(array.get_index(dim).tolist()))
        # An axis without labels that has lost elements does not say which.
        is_labelled = dim in array.indexes and len(labels) and labels.is_unique and known.is_unique
        if labels.equals(known):
            return np.arange(len(labels))
        if is_labelled and (places := known.get_indexer(labels)).min() >= 0:
            return places
        raise ValueError(
            f"The labels of {array.name!r} along {dim!r}, [{some_of(labels, 3)}], are not among those that it was "
            f"sampled with, {some_of(known, 3)}, once each. Keep the labels, or set them in the model."
        )

    def _draw_picks(self, name: str, array: xr.DataArray, dim: str) -> np.ndarray:
        own, wanted = array.get_index(dim), self.posterior.get_index(dim)
        if own.equals(wanted):
            return np.arange(len(own))
        if own.is_unique and wanted.is_unique and (picks := own.get_indexer(wanted)).min() >= 0:
            return picks
        raise ValueError(
            f"The posterior and {name!r} in `sample_stats` do not have the same labels along {dim!r}. Thin or join "
            "both groups alike."
        )
