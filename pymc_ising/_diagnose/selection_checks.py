"""The checks of inclusion indicators, and of the variables that they select."""

import math

import numpy as np
import xarray as xr
from scipy.special import expit

from .._results import layout
from .parameter_checks import check_parameter, least_mixed
from .report import Findings, listed
from .statistics import Limits, element_name, summarise

# An element that is in less often than this is judged by its indicator alone.
_NEARLY_ALWAYS = 0.99
_MOST_ELEMENTS = 400


def check_selection(
    variable: xr.DataArray, posterior: xr.Dataset, stats: xr.Dataset, chains: list, limits: Limits | None
) -> Findings:
    indicator = variable.attrs[layout.INDICATOR]
    if indicator == variable.name:
        return _check_indicator(variable, variable.values != 0, indicator, stats, limits)
    found = Findings()
    if indicator in posterior:
        is_included = posterior[indicator].transpose(*variable.dims[:2], ...).values != 0
    else:
        is_included = variable.values != 0
        found.add(_check_indicator(variable, is_included, indicator, stats, limits))
    if len(present := np.flatnonzero(is_included.mean(axis=(0, 1)) >= _NEARLY_ALWAYS)):
        flat = (*variable.shape[:2], -1)
        values = (variable.values.reshape(flat) * is_included.reshape(flat))[..., present]
        labels = [element_name(variable, index).removeprefix(f"{variable.name}[")[:-1] for index in present.tolist()]
        kept = xr.DataArray(values, {"element": labels}, ("chain", "draw", "element"), variable.name)
        found.add(check_parameter(kept, chains, limits, must_move=True))
    return found


def _check_indicator(
    variable: xr.DataArray, is_included: np.ndarray, indicator: str, stats: xr.Dataset, limits: Limits | None
) -> Findings:
    """An edge that is always in, or always out, is no fault. What counts is the error of its probability."""
    found = Findings()
    log_odds = layout.inclusion_log_odds(stats, indicator, is_included)
    probabilities = expit(log_odds.reshape(*log_odds.shape[:2], -1))
    chosen = np.arange(size := probabilities.shape[2])
    if size > _MOST_ELEMENTS:
        chosen = least_mixed(probabilities, is_relative=False)
        found.notes.append(
            f"{indicator} has {size:,} elements. All were screened, and the summary has the {len(chosen)} on which "
            "the chains agree least."
        )
    probabilities = probabilities[..., chosen]
    named = variable.rename(indicator)
    table = summarise(probabilities, [element_name(named, index) for index in chosen])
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
