"""The checks of variables that are not spin fields: parameters, inclusion indicators, and what those select."""

import math
from collections.abc import Hashable

import numpy as np
import xarray as xr
from scipy.special import expit

from .._results.reading import Result, Variable
from .report import Findings, chains_named, listed
from .statistics import CELLS_AT_ONCE, Limits, batch_bounds, chunks_of, element_name, summarise, without_rounding_errors

NOT_MIXED = "have not mixed"
# ArviZ takes some milliseconds an element, so a larger variable is screened first.
_MOST_ELEMENTS = 400
_SCREENED_ELEMENTS = 40
# An element that is in less often than this is judged by its indicator alone.
_NEARLY_ALWAYS = 0.99


def check_parameter(variable: xr.DataArray, chains: list, limits: Limits | None, must_move: bool) -> Findings:
    """`limits` is None where the run is too short to judge."""
    found = Findings()
    name = variable.name
    values = variable.values
    if not values.size:
        return found
    chosen = _screened(name, values, found)
    draws = values[:, :, *np.unravel_index(chosen, values.shape[2:])] if values.ndim > 2 else values[..., None]
    draws = without_rounding_errors(draws)
    table = summarise(draws, [element_name(variable, index) for index in chosen])
    found.tables.append(table)
    if not np.isfinite(draws).all():
        found.problems.append(
            f"{name} has draws that are NaN or infinite. Mend the model, or if that is intended leave it "
            "out of `var_names`."
        )
    elif limits and must_move and (still := np.flatnonzero(~np.ptp(draws, axis=1).any(axis=1)).tolist()):
        found.problems.append(
            f"{name} never changes in {chains_named([chains[chain] for chain in still])}, so its sampler "
            "may be frozen. Raise `tune` and check the starting values. If it is constant by construction, "
            "leave it out of `var_names`."
        )
    elif limits and (breach := limits.breach(table)):
        found.problems.append(
            f"The draws of {name} {NOT_MIXED}: {breach}. Raise `draws` and `tune`, or if the model has hidden states, "
            "first `relabel` them. If the chains still disagree, they are in different modes: use priors that tell the "
            "modes apart."
        )
    return found


def some_elements(variable: xr.DataArray, is_kept: np.ndarray) -> xr.DataArray:
    """Along one axis, with labels that name them as in the whole variable."""
    kept = np.flatnonzero(is_kept)
    labels = [element_name(variable, index).removeprefix(f"{variable.name}[")[:-1] for index in kept.tolist()]
    values = variable.values.reshape(*variable.shape[:2], -1)[..., kept]
    return xr.DataArray(values, {"element": labels}, ("chain", "draw", "element"), variable.name)


def _screened(name: Hashable, values: np.ndarray, found: Findings, is_relative: bool = True) -> np.ndarray:
    """All elements, or of many, those with the most variance between batches: as a share of their own or not."""
    if (size := values[0, 0].size) <= _MOST_ELEMENTS:
        return np.arange(size)
    found.notes.append(
        f"{name} has {size:,} elements. All were screened, and the summary has the {_SCREENED_ELEMENTS} on which the "
        "chains agree least."
    )
    bounds = batch_bounds(*values.shape[:2])
    origin = values[0, 0].astype(float).ravel()
    sums, squares = np.zeros((2, len(values), len(bounds) - 1, origin.size))
    with np.errstate(invalid="ignore", over="ignore"):
        for chain, batch, draws in chunks_of(len(values), bounds, max(1, CELLS_AT_ONCE // origin.size)):
            block = values[chain, draws].reshape(-1, origin.size) - origin
            sums[chain, batch] += block.sum(axis=0)
            squares[chain, batch] += np.einsum("ij,ij->j", block, block)
        lengths = np.diff(bounds)[:, None]
        means = (sums / lengths).reshape(-1, origin.size)
        total = (squares / lengths).mean(axis=(0, 1)) - means.mean(axis=0) ** 2
        share = np.divide(means.var(axis=0), total, out=means.var(axis=0), where=is_relative & (total > 0))
    share[~np.isfinite(total)] = np.inf
    return np.sort(np.argsort(-share, kind="stable")[:_SCREENED_ELEMENTS])


def check_selection(variable: Variable, result: Result, chains: list, limits: Limits | None) -> Findings:
    found = Findings()
    draws = variable.draws
    indicator = variable.description.indicator
    is_included = result.is_included(variable)
    assert is_included is not None
    # An indicator that the result holds is judged once, in its own turn.
    if indicator == draws.name or indicator not in result.posterior:
        name = indicator if indicator != draws.name or draws.dtype.kind != "f" else f"inclusion of {indicator}"
        log_odds = draws.copy(deep=False, data=result.log_odds(variable, is_included)).rename(name)
        found.add(
            _check_indicator(
                log_odds if variable.is_informed.all() else some_elements(log_odds, variable.is_informed), limits
            )
        )
    if draws.dtype.kind == "f":
        is_present = variable.is_informed & (is_included.mean(axis=(0, 1)) >= _NEARLY_ALWAYS)
        kept = some_elements(draws, is_present) * is_included[:, :, is_present].reshape(*draws.shape[:2], -1)
        found.add(check_parameter(kept.rename(draws.name), chains, limits, must_move=True))
    return found


def _check_indicator(log_odds: xr.DataArray, limits: Limits | None) -> Findings:
    """An edge that is always in, or always out, is no fault. What counts is the error of its probability."""
    found = Findings()
    probabilities = expit(log_odds.values.reshape(*log_odds.shape[:2], -1))
    chosen = _screened(log_odds.name, probabilities, found, is_relative=False)
    probabilities = probabilities[..., chosen]
    table = summarise(probabilities, [element_name(log_odds, index) for index in chosen])
    found.tables.append(table)
    if not limits or not limits.min_ess:
        return found
    # That of a fair coin's mean, at the least effective sample size.
    allowed = 0.5 / math.sqrt(limits.min_ess)
    by_chain = probabilities.mean(axis=1)
    errors = np.fmax(table["mcse_mean"].to_numpy(), np.ptp(by_chain, axis=0) / 6)
    worst = [index for index in np.argsort(-errors) if errors[index] > allowed]
    if worst:
        ranges = [f"{table.index[i]} ({by_chain[:, i].min():.2f} to {by_chain[:, i].max():.2f})" for i in worst]
        found.problems.append(
            f"The chains have not settled which edges exist: the inclusion probability has a Monte Carlo error above "
            f"{allowed:.2g} for {listed(ranges, 3)}, by chain. Raise `draws`."
        )
    return found
