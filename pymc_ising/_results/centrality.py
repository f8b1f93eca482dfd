"""One row a node: how strongly it is tied to the others. And whether the networks of some groups differ at all."""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit, logit

from .._base.checks import check_level, some_of
from .._base.graph import Graph
from .._base.naming import label_text
from .._compat import InferenceData, estimate
from .._studies.predictability import predictability
from . import layout
from .network import NetworkDraws
from .reading import Result

Scales: TypeAlias = Mapping | Sequence[Hashable] | pd.Series | Callable[[Hashable], Hashable]

_SUMS = ("strength", "expected_influence", "bridge_strength")
MEASURES = (*_SUMS, *(f"{way}_{name}" for name in _SUMS for way in ("out", "in")), "predictability")

_logger = logging.getLogger("pymc")
# Past this, no run of a usual length can measure the Bayes factor.
_LARGEST_FACTOR = 1000.0


def centrality(
    idata: InferenceData,
    var_name: str = "J",
    *,
    scales: Scales | None = None,
    level: float = 0.95,
    graph: Graph | None = None,
    raw: bool = False,
) -> pd.DataFrame:
    r"""Each node's strength, expected influence, bridge strength and predictability, with intervals.

    Strength is :math:`\sum_j |w_{ij}|`, expected influence is :math:`\sum_j w_{ij}`, and bridge strength is the
    strength of a node's edges to other scales. Here :math:`w` is the standardised ``weight`` of `edge_table`, or the
    coupling itself for a result that has none. Each measure is computed draw by draw. Without selection, noise in the
    couplings adds to every strength.

    For ``"lagged"``, each sum is given twice, over the edges that leave a node and over those that enter it, as in
    ``out_strength`` and ``in_strength``. Self-loops count in neither.

    A result of `network_model` also gives ``predictability``, the share of an item's variance that the model explains
    in the fitted rows: for ``"J"`` from the rest of the row and all else that the model has, and for ``"lagged"`` from
    the earlier waves and the covariates alone. It rests on up to 400 of the draws.

    Parameters
    ----------
    idata, var_name, level, graph
        As in `edge_table`.
    scales
        The subscale or community of each node, which bridge strength needs. It is a dict of lists of nodes by scale, a
        dict or Series by node, a list in the nodes' order, or a function of a node's name.
    raw
        Sum the couplings instead of the standardised weights. Couplings cannot be compared between items with different
        response scales.

    Returns
    -------
    pandas.DataFrame
        One row per node: ``node``, its ``scale`` if given, and the posterior mean of each measure, followed by its
        interval, as in ``strength``, ``strength_lower`` and ``strength_upper``. With groups, the first column names the
        group.

        If `network_model` selected differences between groups, ``attrs["any_difference"]`` holds the evidence that
        the networks differ at all, which is also logged: its ``probability``, its ``prior`` probability, the
        ``bayes_factor``, and whether that ``is_lower_bound``, as it is from 1,000 on.
    """
    level = check_level(level)
    network = NetworkDraws(idata, var_name, graph)
    if not network.is_whole:
        raise ValueError(f"Centrality sums over all the edges, but some of those of {var_name!r} were left out.")
    if network.variable.description.sources == layout.EFFECTS:
        raise ValueError("Centrality is for networks among the items. For the effects of covariates, see `edge_table`.")
    table = pd.DataFrame({"node": network.nodes})
    members = None
    if scales is not None:
        members, names = read_scales(scales, list(network.nodes))
        table["scale"] = [names[member] for member in members]
    table = network.leading.merge(table, how="cross")
    measures = _sums_at_nodes(network, members, raw)
    if (shares := predictability_of(idata, network)) is not None:
        measures["predictability"] = shares
    for name in (name for name in MEASURES if name in measures):
        by_draw = measures[name].reshape(-1, len(table))
        table[name] = by_draw.mean(axis=0)
        table[f"{name}_lower"], table[f"{name}_upper"] = np.quantile(by_draw, [(1 - level) / 2, (1 + level) / 2], 0)
    if evidence := any_difference(network.result):
        table.attrs["any_difference"] = evidence
        _logger.info(f"{describe_difference(evidence)}.")
    return table


def _sums_at_nodes(network: NetworkDraws, members: np.ndarray | None, raw: bool) -> dict[str, np.ndarray]:
    """By measure, as (draws, elements of the table). `members` are the nodes' scales."""
    ends, n_nodes = network.ends, len(network.nodes)
    units = None if raw else network.units
    flat = (network.values() * (network.is_informed * (1 if units is None else units))).reshape(-1, len(ends))
    terms = [np.abs(flat), flat]
    if members is not None:
        terms.append(np.abs(flat * np.not_equal(*members[ends.T])))
    links = np.flatnonzero(np.not_equal(*ends.T))
    leaving, entering = (
        scipy.sparse.csr_array((np.ones(len(links)), (links, end[links])), (len(ends), n_nodes)) for end in ends.T
    )
    found = {}
    for way, at_nodes in (
        {"out_": leaving, "in_": entering} if network.is_directed else {"": leaving + entering}
    ).items():
        is_unasked = (network.is_informed.reshape(-1, len(ends)) @ at_nodes == 0) & (at_nodes.sum(axis=0) > 0)
        for name, own in zip(_SUMS, terms, strict=False):
            found[way + name] = np.where(is_unasked.ravel(), np.nan, (own @ at_nodes).reshape(-1, is_unasked.size))
    return found


def predictability_of(idata: InferenceData, network: NetworkDraws) -> np.ndarray | None:
    """As (draws, networks, nodes), where it goes with the variable."""
    name = network.variable.draws.name
    return predictability(idata, name == layout.LAGGED) if name in ("J", layout.LAGGED) else None


def read_scales(scales: Scales | None, nodes: Sequence[Hashable]) -> tuple[np.ndarray, list[Hashable]]:
    """The number of each node's scale, and the scales' names."""
    if scales is None:
        return np.zeros(len(nodes), int), []
    if callable(scales):
        pairs = [(node, scales(node)) for node in nodes]
    elif isinstance(scales, Mapping | pd.Series):
        has_lists = all(isinstance(own, Iterable) and not isinstance(own, str) for _, own in scales.items())
        pairs = [(node, name) for name, own in scales.items() for node in own] if has_lists else list(scales.items())
    elif isinstance(scales, str) or len(scales) != len(nodes):
        raise ValueError(f"`scales` must name the scale of each of the {len(nodes)} nodes, or be a dict.")
    else:
        pairs = list(zip(nodes, scales, strict=True))
    by_node = {label_text(node): name for node, name in pairs}
    if twice := [node for node, name in pairs if by_node[label_text(node)] != name]:
        raise ValueError(f"`scales` puts {some_of(twice)} in more than one scale.")
    if absent := [node for node in nodes if label_text(node) not in by_node]:
        raise ValueError(f"`scales` gives no scale for {some_of(absent)}.")
    own = [by_node[label_text(node)] for node in nodes]
    names = [name for name in dict.fromkeys(by_node.values()) if name in own]
    return np.array([names.index(name) for name in own]), names


def any_difference(result: Result) -> dict[str, float] | None:
    if result.description.no_difference is None:
        return None
    prior_of_none, indicator = result.description.no_difference
    if (by_chain := result.beside(layout.ANY_DIFFERENCE, [])) is not None:
        log_factor = float(by_chain.mean(dtype=float))
        is_bound = False
    elif indicator in result.posterior:
        log_odds, is_bound = _counted_log_odds(result.posterior[indicator].transpose("chain", "draw", ...).values != 0)
        log_factor = log_odds + logit(prior_of_none)
    else:
        return None
    if log_factor > np.log(_LARGEST_FACTOR):
        log_factor, is_bound = np.log(_LARGEST_FACTOR), True
    return {
        "probability": float(expit(log_factor - logit(prior_of_none))),
        "prior": 1 - prior_of_none,
        "bayes_factor": float(f"{np.exp(log_factor):.12g}"),
        "is_lower_bound": is_bound,
    }


def _counted_log_odds(is_included: np.ndarray) -> tuple[float, bool]:
    """From the share of draws without a difference, or else the largest share that they could have missed (95%)."""
    counts = is_included.reshape(*is_included.shape[:2], -1).sum(axis=2)
    if none := float(np.mean(counts == 0)):
        return float(-logit(none)), False
    [size] = estimate("ess", counts[..., None].astype(float))
    return float(-logit(np.fmin(3 / size, 1.0))), True


def describe_difference(evidence: dict[str, float]) -> str:
    factor = float(f"{evidence['bayes_factor']:.2g}")
    return f"Bayes factor that the networks differ at all: {'at least ' * bool(evidence['is_lower_bound'])}{factor:g}"
