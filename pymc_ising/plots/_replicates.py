"""The observed table beside what a model draws, for predictive checks."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._base.intake import Observations, read_binary, shape_of
from .._base.levels import Levels, read_levels, read_scores
from .._base.memory import check_memory
from .._base.naming import in_label_order
from .._compat import result_group
from .._results import layout
from ._reading import Draws, count_classes, draws_of, labels_of, pick_draws

_MOST_REPLICATES = 1000
_RESAMPLED_TABLES = 400


@dataclass(frozen=True)
class Comparison:
    """Scores plus 1, with 0 for a missing cell. `drawn` is (rows, sites), or (replicates, rows, sites)."""

    data: np.ndarray
    drawn: np.ndarray
    labels: list

    @cached_property
    def is_binary(self) -> bool:
        return bool(max(self.data.max(), self.drawn.max()) <= 2)

    @property
    def is_binary_rows(self) -> bool:
        return self.is_binary and self.drawn.ndim == 2

    def band(self, statistic: Callable[[np.ndarray], np.ndarray], level: float) -> np.ndarray:
        """The median and the interval's ends, as three rows."""
        check_memory(
            24 * _MOST_REPLICATES * len(statistic(self.data)), "The replicates' statistics", "Use fewer sites."
        )
        is_known = self.data > 0
        values = np.array([statistic(table * is_known) for table in self._replicates()])
        with warnings.catch_warnings():
            # A statistic that no replicate defines stays NaN, and is left out of the picture.
            warnings.simplefilter("ignore", RuntimeWarning)
            return np.nanquantile(values, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)

    def _replicates(self) -> Iterator[np.ndarray]:
        if self.drawn.ndim == 3:
            yield from self.drawn
            return
        # Resampling twice gives the spread that the sampling errors of the draws and of the data have together.
        rng = np.random.default_rng(0)
        for _ in range(_RESAMPLED_TABLES):
            pool = rng.integers(len(self.drawn), size=len(self.drawn))
            yield self.drawn.take(rng.choice(pool, len(self.data)), axis=0)


def read_comparison(
    predicted: Draws | ArrayLike, data: ArrayLike | None, var_name: str | None, levels: Levels | None
) -> Comparison:
    draws = draws_of(predicted, var_name, ("posterior_predictive", "prior_predictive", "posterior"))
    labels = labels_of(predicted if draws is None else draws)
    data = _recorded_data(predicted, draws) if data is None else data
    if len(shape := shape_of(data)) == 2:
        data = in_label_order("the data", data, labels or range(shape[1]))
    labels = labels or labels_of(data)
    if draws is not None:
        is_replicated = draws.shape[2:] == shape
        predicted = pick_draws(draws, _MOST_REPLICATES) if is_replicated else draws.values.reshape(-1, *draws.shape[2:])
    n_classes = (draws is not None and draws.attrs.get("n_states")) or count_classes(predicted)
    if n_classes > 2 or levels is not None:
        drawn = (np.asarray(predicted) + 1).astype(np.int8)
        codes = _read_graded(data, n_classes, labels, levels).states()
    else:
        drawn = _binary_codes(read_binary(predicted, name="`predicted`"))
        codes = _binary_codes(read_binary(data))
    if codes.ndim < 2 or len(codes) < 2:
        raise ValueError(f"The data need at least two rows, one a case, but have shape {codes.shape}.")
    flat = codes.reshape(len(codes), -1)
    return Comparison(
        flat, _fit_to_data(drawn, codes.shape), labels if labels and codes.ndim == 2 else [*range(flat.shape[1])]
    )


def _recorded_data(predicted: object, draws: xr.DataArray | None) -> ArrayLike:
    observed = result_group(predicted, "observed_data")
    constants = result_group(predicted, "constant_data")
    if draws is not None and observed is not None and draws.name in observed:
        return _in_order_of(draws, observed[draws.name])
    if draws is not None and constants is not None and (name := layout.scores_name(str(draws.name))) in constants:
        return _in_order_of(draws, constants[name].where(constants[name] >= 0))
    raise ValueError("Pass the observed rows as `data`: `predicted` does not hold them.")


def _in_order_of(draws: xr.DataArray, data: xr.DataArray) -> xr.DataArray:
    """The draws may have been sorted or cut."""
    labels = {dim: draws.indexes[dim] for dim in data.indexes if dim in draws.indexes}
    return data.sel({dim: own for dim, own in labels.items() if not own.equals(data.indexes[dim])})


def _read_graded(data: ArrayLike, n_classes: int, labels: list | None, levels: Levels | None) -> Observations:
    n_sites = shape_of(data)[-1]
    by_site = read_levels(levels, labels, n_sites)
    counts = np.array([len(own) if own else n_classes for own in by_site])
    return read_scores(data, (n_sites,), counts, None, "the data", by_site)


def _binary_codes(table: Observations) -> np.ndarray:
    return np.array([0, 2, 1], np.int8)[table.states()]


def _fit_to_data(drawn: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    n_sites = int(np.prod(shape[1:]))
    if drawn.shape[1:] == shape:
        return drawn.reshape(len(drawn), shape[0], n_sites)
    if drawn.ndim > 1 and len(drawn) > 1 and (drawn.shape[1:] == shape[1:] or drawn[0].size == n_sites):
        return drawn.reshape(len(drawn), n_sites)
    raise ValueError(
        f"The data have shape {shape}, so `predicted` must hold several such tables, or several of their "
        f"rows; but it has shape {drawn.shape}."
    )
