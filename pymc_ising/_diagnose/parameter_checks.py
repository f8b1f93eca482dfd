"""The checks of variables that are not spin fields."""

import numpy as np
import xarray as xr

from .report import Findings, chains_named
from .statistics import CELLS_AT_ONCE, Limits, batch_bounds, chunks_of, element_name, summarise, without_rounding_errors

# ArviZ takes some milliseconds an element, so a larger variable is screened first.
_MOST_ELEMENTS = 400
_SCREENED_ELEMENTS = 40


def check_parameter(variable: xr.DataArray, chains: list, limits: Limits | None, must_move: bool) -> Findings:
    """`limits` is None where the run is too short to judge."""
    found = Findings()
    name = variable.name
    values = variable.values
    if not values.size:
        return found
    size = values[0, 0].size
    chosen = np.arange(size) if size <= _MOST_ELEMENTS else least_mixed(values)
    if len(chosen) < size:
        found.notes.append(
            f"{name} has {size:,} elements. All were screened, and the summary has the {len(chosen)} on "
            "which the chains agree least."
        )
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
            f"The draws of {name} have not mixed: {breach}. Raise `draws` and `tune`. If the chains still "
            "disagree, they are in different modes: use priors that tell the modes apart."
        )
    return found


def some_elements(variable: xr.DataArray, is_kept: np.ndarray) -> xr.DataArray:
    """Along one axis, with labels that name them as in the whole variable."""
    kept = np.flatnonzero(is_kept)
    labels = [element_name(variable, index).removeprefix(f"{variable.name}[")[:-1] for index in kept.tolist()]
    values = variable.values.reshape(*variable.shape[:2], -1)[..., kept]
    return xr.DataArray(values, {"element": labels}, ("chain", "draw", "element"), variable.name)


def least_mixed(values: np.ndarray, is_relative: bool = True) -> np.ndarray:
    """The elements with the most variance between batches of chains, as a share of their own or not, in order."""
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
