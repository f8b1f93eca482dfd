"""One row an edge: its coupling, and under selection the evidence that it exists."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logsumexp

from .._base.checks import check_level, check_number
from .._base.graph import Graph
from .._compat import InferenceData, estimate
from .network import NetworkDraws

_EDGES_AT_ONCE = 1024
# ArviZ needs this many draws of a chain.
_FEWEST_DRAWS = 4


def edge_table(
    idata: InferenceData,
    var_name: str = "J",
    *,
    level: float = 0.95,
    threshold: float = 10.0,
    graph: Graph | None = None,
    prior_inclusion: ArrayLike | None = None,
) -> pd.DataFrame:
    """Summarise a network's couplings and, with edge selection, the evidence for each edge.

    If the inclusion rate is fixed, an edge's Bayes factor is its posterior odds divided by its prior odds. If the rate
    is estimated, the Bayes factor excludes what the other edges say about that rate. In a group's row, it also excludes
    whether the other groups have the edge.

    Parameters
    ----------
    idata
        A result of `sample`, as returned or reloaded from a file.
    var_name
        A variable with one value per edge along its last axis. Naming a slab gives the slab times its indicator. With
        groups, ``"J"`` asks whether each group has an edge, ``"shared"`` whether any has, and ``"difference"`` whether
        each pair of groups differs in it. ``"lagged"`` and ``"effects"`` of `network_model` are directed: from
        ``first``, an item at the wave before or a covariate, to the item ``second``.
    level
        The probability in each central interval.
    threshold
        The Bayes factor from which an edge is ``"present"``. From its inverse down, the edge is ``"absent"``.
        Under a learnt rate, and with groups, the odds of ``inclusion`` must pass it too.
    graph
        Needed only for a result of `pymc.sample` whose coordinates are not the graph's ``edge_labels``.
    prior_inclusion
        The prior probability of inclusion, for all edges or for each. `sample` records it.

    Returns
    -------
    pandas.DataFrame
        One row per edge, in the graph's order: its nodes ``first`` and ``second``, and the coupling's ``mean``, ``sd``,
        ``lower`` and ``upper`` over all draws, zeros included. Under selection also ``inclusion``, its Monte Carlo
        standard error ``inclusion_mcse``, ``bayes_factor`` and ``evidence``. A Bayes factor in the thousands or more
        says only that the evidence is overwhelming.

        If many rows of items were observed, ``weight``, ``weight_lower`` and ``weight_upper`` give the coupling times
        the standard deviations of its two items, which can be compared between items with different scales.

        Any further axes of the variable, such as groups, become the first columns. Where nobody answered both items of
        an edge of `network_model`, its numbers are NaN.
    """
    return summarise_edges(NetworkDraws(idata, var_name, graph), level, threshold, prior_inclusion)


def summarise_edges(
    network: NetworkDraws, level: float, threshold: float, prior_inclusion: ArrayLike | None = None
) -> pd.DataFrame:
    level = check_level(level)
    check_threshold(threshold)
    table = pd.concat([_summary(network.values(chunk), level) for chunk in chunks_of(network)], ignore_index=True)
    if network.is_selected:
        inclusions = [_inclusion(network.log_odds[..., chunk]) for chunk in chunks_of(network)]
        table = table.join(pd.concat(inclusions, ignore_index=True))
        table["bayes_factor"] = bayes_factors(network, network.log_priors(prior_inclusion))
    table = table.mask(~network.is_informed[:, None] & np.ones(table.shape, bool))
    if network.is_selected:
        is_learnt = network.indicator.is_learnt and prior_inclusion is None
        odds = posterior_odds(network) if is_learnt else None
        table["evidence"] = verdicts(table["bayes_factor"].to_numpy(), odds, threshold)
    if (units := network.units) is not None:
        table[["weight", "weight_lower", "weight_upper"]] = table[["mean", "lower", "upper"]].mul(units, axis=0)
    return network.names.join(table)


def check_threshold(threshold: float) -> None:
    if not check_number("threshold", threshold) > 1:
        raise ValueError(f"`threshold` must be a Bayes factor above 1, such as 10, not {threshold}.")


def chunks_of(network: NetworkDraws) -> list[np.ndarray]:
    size = len(network.is_informed)
    return np.array_split(np.arange(size), math.ceil(size / _EDGES_AT_ONCE) or 1)


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def bayes_factors(network: NetworkDraws, log_priors: list[np.ndarray]) -> np.ndarray:
    """E[γ / π] / E[(1 − γ) / (1 − π)], for the indicator γ and its prior probability π in each draw."""
    found = []
    for chunk in chunks_of(network):
        log_odds = network.log_odds[..., chunk].astype(float)
        included, excluded = (
            logsumexp(log_expit(sign * log_odds) - log_prior[..., chunk], axis=(0, 1))
            for sign, log_prior in zip((1, -1), log_priors, strict=True)
        )
        found.append(np.exp(included - excluded))
    return np.concatenate(found)


def posterior_odds(network: NetworkDraws) -> np.ndarray:
    return bayes_factors(network, [network.flat(np.zeros(()))] * 2)


def verdicts(factors: np.ndarray, odds: np.ndarray | None, threshold: float) -> np.ndarray:
    """An edge's own factor ignores how rare the rest of the data make it, so any posterior `odds` must pass too."""
    odds = factors if odds is None else odds
    is_present, is_absent = np.minimum(factors, odds) >= threshold, np.maximum(factors, odds) <= 1 / threshold
    return np.select([is_present, is_absent], ["present", "absent"], "undecided")


def _summary(values: np.ndarray, level: float) -> pd.DataFrame:
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1)) + 0.0
    return pd.DataFrame(
        {"mean": values.mean(axis=(0, 1)), "sd": values.std(axis=(0, 1)), "lower": lower, "upper": upper}
    )


def _inclusion(log_odds: np.ndarray) -> pd.DataFrame:
    included = expit(log_odds, dtype=float)
    inclusion = included.mean(axis=(0, 1))
    varies = np.ptp(included, axis=(0, 1)) > 0
    error = np.full(len(inclusion), 0.0 if included.shape[1] >= _FEWEST_DRAWS else np.nan)
    if varies.any() and included.shape[1] >= _FEWEST_DRAWS:
        error[varies] = estimate("mcse", included[..., varies], method="mean")
    return pd.DataFrame({"inclusion": inclusion, "inclusion_mcse": error})
