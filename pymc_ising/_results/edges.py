"""One row an edge: its coupling, and under selection the evidence that it exists."""

import math
import numbers
import warnings
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit

from .._base.checks import check_level, some_of
from .._base.graph import Graph, check_graph
from .._compat import InferenceData, arviz_statistics, result_group
from . import layout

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
    """Summarise a network's couplings, and under selection say which edges exist.

    An edge's Bayes factor is its posterior odds of inclusion over its prior odds. Under a hyperprior on the
    inclusion rate, those are the marginal prior odds.

    Parameters
    ----------
    idata
        A result of `sample`, as returned or reloaded from a file.
    var_name
        A variable whose last axis follows the edges. Naming a slab gives the slab times its indicator.
    level
        The probability in each central interval.
    threshold
        The Bayes factor from which an edge is ``"present"``. From its inverse down, the edge is ``"absent"``.
    graph
        Needed only for a result of `pymc.sample` whose coordinates are not the graph's ``edge_labels``.
    prior_inclusion
        The prior probability of inclusion, for all edges or for each. `sample` records it.

    Returns
    -------
    pandas.DataFrame
        One row an edge, in the graph's order: its nodes ``first`` and ``second``, and ``mean``, ``sd``, ``lower``
        and ``upper`` over all draws, zeros included. Under selection also ``inclusion``, its Monte Carlo standard
        error ``inclusion_mcse``, ``bayes_factor`` and ``evidence``. Further axes of the variable, such as groups,
        give leading columns. A Bayes factor in the thousands or more says only that the evidence is overwhelming.
    """
    level = check_level(level)
    if isinstance(threshold, bool) or not isinstance(threshold, numbers.Real):
        raise TypeError(f"`threshold` must be a Bayes factor such as 10, not {threshold!r}.")
    if not threshold > 1:
        raise ValueError(f"`threshold` must be a Bayes factor above 1, such as 10, not {threshold}.")
    draws = _read_draws(idata, var_name)
    graph = _known_graph(idata, draws) if graph is None else check_graph(graph)
    places = _edge_places(draws, graph)
    is_included = _is_included(idata, draws)
    values = draws.values.reshape(*draws.shape[:2], -1)
    if not np.isfinite(values).all():
        raise ValueError(f"{var_name!r} has draws that are NaN or infinite.")
    chunks = np.array_split(places, math.ceil(len(places) / _EDGES_AT_ONCE) or 1)
    if is_included is None:
        parts = [_summary(values[..., chunk], level) for chunk in chunks]
        return _names(draws, graph).join(pd.concat(parts, ignore_index=True))

    stats = result_group(idata, "sample_stats")
    log_odds = layout.inclusion_log_odds(stats, draws.attrs.get(layout.INDICATOR, ""), is_included)
    log_odds, is_included = (array.reshape(values.shape) for array in (log_odds, is_included))
    prior = _prior(idata, draws, prior_inclusion, places)
    parts = [
        _summary(values[..., chunk] * is_included[..., chunk], level).join(_inclusion(log_odds[..., chunk]))
        for chunk in chunks
    ]
    table = _names(draws, graph).join(pd.concat(parts, ignore_index=True))
    # An edge that the prior forces in or out has no Bayes factor.
    prior = np.where((prior > 0) & (prior < 1), prior, np.nan)
    table["bayes_factor"] = factors = table.pop("odds") * (1 - prior) / prior
    table["evidence"] = np.select([factors >= threshold, factors <= 1 / threshold], ["present", "absent"], "undecided")
    return table


def edge_draws(idata: InferenceData, var_name: str, graph: Graph | None) -> tuple[Graph, pd.DataFrame, np.ndarray]:
    """The graph, the columns that name each group, and the couplings as (draws, groups, edges)."""
    draws = _read_draws(idata, var_name)
    graph = _known_graph(idata, draws) if graph is None else graph
    places = _edge_places(draws, graph)
    is_included = _is_included(idata, draws)
    values = draws.values if is_included is None else draws.values * is_included
    leading = _names(draws, graph).iloc[:: graph.n_edges, :-2].reset_index(drop=True)
    return graph, leading, values.reshape(-1, len(places))[:, places].reshape(-1, len(leading), graph.n_edges)


def graph_of(idata: InferenceData, var_name: str = "J") -> Graph | None:
    """The graph that `sample` recorded for a variable, or else the one that its coordinates spell out."""
    draws = _read_draws(idata, var_name)
    return layout.recorded_graph(idata, draws) or graph_of_labels(_edge_labels(draws))


def graph_of_labels(edge_labels: list[str]) -> Graph | None:
    pairs = [label.split(" -- ") for label in edge_labels]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        return None
    nodes = {name: number for number, name in enumerate(dict.fromkeys(chain.from_iterable(pairs)))}
    return Graph(len(nodes), [(nodes[first], nodes[second]) for first, second in pairs], labels=nodes)


def _read_draws(idata: InferenceData, var_name: str) -> xr.DataArray:
    posterior = result_group(idata, "posterior")
    if posterior is None:
        if isinstance(idata, xr.DataTree | InferenceData):
            raise ValueError("`idata` has no `posterior` group. Pass the whole result of `sample`.")
        raise TypeError(f"`idata` must be the whole result of `sample`, not a {type(idata).__name__}.")
    if var_name not in posterior.data_vars:
        raise ValueError(
            f"The result has no {var_name!r}. Set `var_name` to one of {some_of(posterior.data_vars, 12)}."
        )
    draws = posterior[var_name]
    if not (draws.sizes.get("chain") and draws.sizes.get("draw")):
        raise ValueError("The result needs `chain` and `draw` dimensions. Choose a chain with `.sel(chain=[0])`.")
    return draws.transpose("chain", "draw", ...)


def _edge_labels(draws: xr.DataArray) -> list[str]:
    return [str(label) for label in draws.indexes.get(draws.dims[-1], ())] if draws.ndim > 2 else []


def _known_graph(idata: InferenceData, draws: xr.DataArray) -> Graph:
    if (graph := graph_of(idata, str(draws.name))) is None:
        raise ValueError(
            f"Nothing says which nodes each element of {draws.name!r} joins. Name a variable with one coupling an edge "
            "in `var_name`; then pass `graph`, or give the variable the graph's `edge_labels` as coordinates."
        )
    return graph


def _edge_places(draws: xr.DataArray, graph: Graph) -> np.ndarray:
    """Where each row of the table lies in one flat draw."""
    if draws.shape[2:][-1:] != (graph.n_edges,):
        raise ValueError(
            f"One draw of {draws.name!r} has shape {draws.shape[2:]}, but the graph has {graph.n_edges:,} "
            "edges. Record one coupling an edge with `pm.Deterministic`, and name it in `var_name`."
        )
    places = np.arange(math.prod(draws.shape[2:])).reshape(draws.shape[2:])
    labels = pd.Index(_edge_labels(draws))
    if labels.is_unique and set(labels) == set(graph.edge_labels):
        places = places[..., labels.get_indexer(graph.edge_labels)]
    return places.ravel()


def _is_included(idata: InferenceData, draws: xr.DataArray) -> np.ndarray | None:
    """None without selection. A continuous variable is never exactly zero in only some of its draws."""
    posterior = result_group(idata, "posterior")
    if posterior is not None and (indicator := draws.attrs.get(layout.INDICATOR)) in posterior.data_vars:
        return posterior[indicator].transpose("chain", "draw", ...).values != 0
    is_included = draws.values != 0
    has_flips = (is_included.any(axis=(0, 1)) & ~is_included.all(axis=(0, 1))).any()
    return is_included if has_flips or layout.INDICATOR in draws.attrs else None


def _prior(idata: InferenceData, draws: xr.DataArray, given: ArrayLike | None, places: np.ndarray) -> np.ndarray:
    if given is not None:
        prior = np.asarray(given, float)
        if prior.shape != draws.shape[draws.ndim - prior.ndim :] or not ((prior >= 0) & (prior <= 1)).all():
            raise ValueError(
                f"`prior_inclusion` must be one probability, or one for each of {draws.shape[-1]:,} edges."
            )
        return np.broadcast_to(prior, draws.shape[2:]).ravel()
    constants = result_group(idata, "constant_data")
    name = layout.prior_name(draws.attrs.get(layout.INDICATOR, draws.name))
    if constants is not None and name in constants:
        return constants[name].values.ravel()[places]
    warnings.warn(
        f"The result does not hold the prior inclusion probabilities of {draws.name!r}, so there are no Bayes "
        "factors. Pass `prior_inclusion`.",
        stacklevel=3,
    )
    return np.full(len(places), np.nan)


def _names(draws: xr.DataArray, graph: Graph) -> pd.DataFrame:
    nodes = pd.Index(graph.labels or range(graph.n_nodes), tupleize_cols=False)
    table = pd.DataFrame({"first": nodes[graph.edges[:, 0]], "second": nodes[graph.edges[:, 1]]})
    for dim in reversed(draws.dims[2:-1]):
        table = pd.DataFrame({dim: draws[dim].values}).merge(table, how="cross")
    return table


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
        series = xr.Dataset({"value": (("chain", "draw", "edge"), included[..., varies])})
        error[varies] = arviz_statistics().mcse(series, method="mean")["value"].values
    with np.errstate(divide="ignore"):
        odds = inclusion / expit(-log_odds, dtype=float).mean(axis=(0, 1))
    return pd.DataFrame({"inclusion": inclusion, "inclusion_mcse": error, "odds": odds})
