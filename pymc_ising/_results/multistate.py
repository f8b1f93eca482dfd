"""What the posterior of a `multistate_model` says of any horizon, and how it compares with the data."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._base.checks import some_of
from .._base.intake import NO_WORDS, YES_WORDS
from .._base.memory import check_memory
from .._base.missing import answer_key
from .._base.naming import label_text
from .._base.parameters import read_numbers
from .._compat import InferenceData, result_group
from .._markov.generators import exponentials
from .reading import Result

_GRID_POINTS = 41
_PREVALENCE_DRAWS = 200
# The comparison ends when nine people in ten have had their last visit.
_FOLLOWED = 0.9


class Prevalence(NamedTuple):
    """The share in each state by the time since the first visit: `observed` at `changes`, and `expected` on a grid."""

    states: list
    changes: np.ndarray
    observed: np.ndarray
    grid: np.ndarray
    # (draws, grid, states)
    expected: np.ndarray


def transition_name(first: Hashable, second: Hashable) -> str:
    return f"{first} -> {second}"


def transition_probabilities(
    idata: InferenceData, horizon: ArrayLike, *, covariates: Mapping[str, Any] | None = None
) -> xr.DataArray:
    r"""The probability of being in each state after some time, at each draw of a `multistate_model`.

    .. math:: P(t) = \exp(Q t)

    Parameters
    ----------
    idata
        A result of sampling the model, which may have been saved and loaded.
    horizon
        One time or a list of them, in the unit of the rates.
    covariates
        Values by name, such as ``{"age": 60, "sex": "female"}``, which hold for the whole time. Any other covariate is
        at its mean.

    Returns
    -------
    xarray.DataArray
        With the dims ``chain``, ``draw``, ``from_state`` and ``to_state``, and ``horizon`` for a list.
    """
    horizons = read_numbers("horizon", horizon)
    if horizons.ndim > 1 or (horizons < 0).any():
        raise ValueError(f"`horizon` must be one time or a list of them, none negative, not {horizon!r}.")
    posterior = Result(idata).posterior
    rates = _rates(posterior)
    check_memory(16.0 * rates.size * horizons.size, f"{horizons.size:,} horizons", "Ask for fewer, or thin the draws.")
    values = rates.values
    if covariates:
        if not isinstance(covariates, Mapping):
            raise TypeError(f'`covariates` must be a dict such as {{"age": 60}}, not {covariates!r}.')
        means = _recorded(idata, "covariate_means").to_series()
        names, effects = _effects(idata, posterior, rates)
        shifts = (_with_values(means, covariates) - means)[names].to_numpy()
        values = values * np.exp(np.tensordot(shifts, effects, (0, 2)))
    found = exponentials(values[:, :, None], horizons.ravel())
    coords = {**rates.coords, "horizon": horizons.ravel()}
    table = xr.DataArray(found, coords, ("chain", "draw", "horizon", *rates.dims[2:]), "probability")
    return table if horizons.ndim else table.squeeze("horizon")


def _rates(posterior: xr.Dataset) -> xr.DataArray:
    """With both axes in one order."""
    dims = ("chain", "draw", "from_state", "to_state")
    if "rates" not in posterior or set(posterior["rates"].dims) != set(dims):
        raise ValueError("The result has no `rates` (from_state, to_state). Pass one from `multistate_model`.")
    rates = posterior["rates"].transpose(*dims)
    is_square = set(rates.get_index("from_state")) == set(rates.get_index("to_state"))
    if not is_square or (abs(rates.sum("to_state")) > 1e-5 * abs(rates).sum("to_state")).any():
        raise ValueError("The rows of `rates` do not sum to zero. Keep all the states in the result.")
    return rates.sel(to_state=rates["from_state"].values)


def _recorded(idata: InferenceData, name: str, group: str = "constant_data") -> xr.DataArray:
    if name not in (found := result_group(idata, group) or {}):
        raise ValueError(
            f"The result has no {name!r} in its `{group}`. Pass the whole result of a `multistate_model`"
            f"{' with covariates' * name.startswith('covariate')}."
        )
    return found[name]


def _with_values(means: Any, covariates: Mapping[str, Any]) -> Any:
    values = means.copy()
    for name, value in covariates.items():
        prefix, key = f"{label_text(name)}: ", answer_key(value)
        categories = [label for label in means.index if label.startswith(prefix)]
        if label_text(name) in means.index:
            number = float(key in YES_WORDS) if key in YES_WORDS + NO_WORDS else key
            if type(number) is not float or not np.isfinite(number):
                raise ValueError(f"The covariate {name!r} takes a number, or yes or no, not {value!r}.")
            values[label_text(name)] = number
        elif any(is_chosen := [answer_key(label.removeprefix(prefix)) == key for label in categories]):
            values[categories] = np.array(is_chosen, float)
        else:
            raise ValueError(
                f"The model has no covariate {name!r} with the value {value!r}, but {some_of(means.index, 20)}."
            )
    return values


def _effects(idata: InferenceData, posterior: xr.Dataset, rates: xr.DataArray) -> tuple[list[str], np.ndarray]:
    """The covariates, and their effects on the log rates as (chain, draw, covariate, from_state, to_state)."""
    covariates = _recorded(idata, "covariate_patterns")["covariate"].values.tolist()
    states = rates["from_state"].values.tolist()
    names = np.array([[transition_name(a, b) for b in states] for a in states])
    wanted = {"covariate": covariates, "transition": names[rates.values[0, 0] > 0]}
    if "effects" not in posterior or any(set(own) - set(posterior.get_index(dim)) for dim, own in wanted.items()):
        raise ValueError("The result lacks some of the `effects`. Keep all the covariates and transitions.")
    effects = posterior["effects"].reindex(covariate=covariates, transition=names.ravel(), fill_value=0.0)
    values = effects.transpose("chain", "draw", *wanted).values
    return covariates, values.reshape(*values.shape[:-1], *names.shape)


def prevalence(idata: InferenceData) -> Prevalence:
    posterior = Result(idata).posterior
    stride = max(posterior.sizes["chain"] * posterior.sizes["draw"] // _PREVALENCE_DRAWS, 1)
    posterior = posterior.isel(draw=slice(None, None, stride))
    is_exact = _recorded(idata, "is_exact")
    names = is_exact["state"].values
    rates = _rates(posterior).sel(from_state=names, to_state=names)
    times = _recorded(idata, "times").transpose("person", "visit").sortby("visit")
    states = _recorded(idata, "states", "observed_data").reindex_like(times).transpose(*times.dims).values
    grid = np.linspace(0, np.quantile(np.nanmax(times.values, axis=1), _FOLLOWED), _GRID_POINTS)
    if "initial" in posterior:
        starts = posterior["initial"].sel(state=names).transpose("chain", "draw", "state").values[:, :, None]
    else:
        starts = np.eye(len(names))[states[:, 0].astype(int)]
    starts = np.broadcast_to(starts, (*rates.shape[:2], len(times), len(names)))
    expected = _expected(rates.values, *_covariates_over_time(idata, posterior, rates, times, grid), starts, grid[1])
    if "misclassification" in posterior:
        errors = posterior["misclassification"].sel(true_state=names, seen_state=names)
        expected = expected @ errors.transpose("chain", "draw", "true_state", "seen_state").values
    observed = _aalen_johansen(states, times.values, is_exact.values > 0)
    return Prevalence(names.tolist(), *observed, grid, np.concatenate(expected))


def _covariates_over_time(
    idata: InferenceData, posterior: xr.Dataset, rates: xr.DataArray, times: xr.DataArray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The effects, the distinct centred covariates, and each person's in each step of the grid. The last are kept."""
    if "covariate_patterns" not in (result_group(idata, "constant_data") or ()):
        effects = np.zeros((*rates.shape[:2], 0, *rates.shape[2:]))
        return effects, np.zeros((1, 0)), np.zeros((len(grid) - 1, len(times)), int)
    covariates, effects = _effects(idata, posterior, rates)
    patterns = _recorded(idata, "covariate_patterns").transpose("pattern", "covariate").sortby("pattern").values
    means = _recorded(idata, "covariate_means").sel(covariate_level=covariates).values
    recorded = _recorded(idata, "pattern_of").reindex_like(times).transpose(*times.dims).values
    last = np.isfinite(times.values).sum(axis=1) - 2
    visits = [np.minimum(np.sum(times.values <= middle, axis=1) - 1, last) for middle in (grid[1:] + grid[:-1]) / 2]
    return effects, patterns - means, recorded[np.arange(len(times)), visits]


def _expected(
    rates: np.ndarray, effects: np.ndarray, shifts: np.ndarray, shift_of: np.ndarray, starts: np.ndarray, lapse: float
) -> np.ndarray:
    """As (chain, draw, grid, states)."""
    shares = np.empty((*rates.shape[:2], len(shift_of) + 1, rates.shape[-1]))
    for draw in np.ndindex(rates.shape[:2]):
        tables = exponentials(rates[draw] * np.exp(np.tensordot(shifts, effects[draw], 1)), np.array(lapse))
        people = starts[draw]
        shares[draw][0] = people.mean(axis=0)
        for point, own in enumerate(shift_of, 1):
            people = np.einsum("pj,pjk->pk", people, tables[own])
            shares[draw][point] = people.mean(axis=0)
    return shares


def _aalen_johansen(states: np.ndarray, times: np.ndarray, is_exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shares that allow for people who leave the study. A change is placed midway between its visits, unless exact."""
    people, visits = np.nonzero(np.isfinite(states))
    codes, clock = states[people, visits].astype(int), times[people, visits]
    follows = np.diff(people) == 0
    moved = np.where(is_exact[codes[1:]], clock[1:], (clock[1:] + clock[:-1]) / 2)
    enters, leaves = (
        np.append(0, np.where(follows, moved, 0)),
        np.append(np.where(follows, moved, clock[:-1]), clock[-1]),
    )
    rows = np.flatnonzero(follows & (codes[1:] != codes[:-1]))
    changes, event = np.unique(moved[rows], return_inverse=True)
    size = len(is_exact)
    counts = np.zeros((len(changes), size, size))
    np.add.at(counts, (event, codes[rows], codes[rows + 1]), 1)
    at_risk = [
        np.searchsorted(np.sort(enters[codes == k]), changes) - np.searchsorted(np.sort(leaves[codes == k]), changes)
        for k in range(size)
    ]
    shares = [np.bincount(states[:, 0].astype(int), minlength=size) / len(states)]
    for hazards in counts / np.maximum(np.transpose(at_risk), 1)[..., None]:
        shares.append(shares[-1] * (1 - hazards.sum(axis=1)) + shares[-1] @ hazards)
    return np.append(0, changes), np.array(shares)
