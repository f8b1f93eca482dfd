"""The checks of inclusion indicators, and of the variables that they select."""

import math

import numpy as np
import xarray as xr
from scipy.special import expit

from .._results.reading import Result, Variable
from .parameter_checks import check_parameter, least_mixed, some_elements
from .report import Findings, listed
from .statistics import Limits, element_name, summarise

# An element that is in less often than this is judged by its indicator alone.
_NEARLY_ALWAYS = 0.99
_MOST_ELEMENTS = 400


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
    chosen = np.arange(size := probabilities.shape[2])
    if size > _MOST_ELEMENTS:
        chosen = least_mixed(probabilities, is_relative=False)
        found.notes.append(
            f"{log_odds.name} has {size:,} elements. All were screened, and the summary has the {len(chosen)} on which "
            "the chains agree least."
        )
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
