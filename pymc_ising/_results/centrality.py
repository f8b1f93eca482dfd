"""One row a node: how strongly it is tied to the others. And for groups, whether their networks differ at all."""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from scipy.special import expit

from .._base.checks import check_level, some_of
from .._base.graph import Graph, check_graph
from .._base.naming import label_text
from .._compat import InferenceData, arviz_statistics, result_group
from . import layout
from .edges import edge_draws

Scales: TypeAlias = Mapping | Sequence[Hashable] | pd.Series | Callable[[Hashable], Hashable]

MEASURES = ("strength", "expected_influence", "bridge_strength")
# The names that `network_model` gives to the indicators of differences, and to the prior probability that none is on.
DIFFERENCE_INDICATOR = "difference_included"
PRIOR_OF_NO_DIFFERENCE = "no_difference_prior"

_logger = logging.getLogger("pymc")


def centrality(
    idata: InferenceData,
    var_name: str = "J",
    *,
    scales: Scales | None = None,
    level: float = 0.95,
    graph: Graph | None = None,
) -> pd.DataFrame:
    r"""Each node's strength, expected influence and bridge strength, with intervals.

    Strength is :math:`\sum_j |J_{ij}|`, expected influence is :math:`\sum_j J_{ij}`, and bridge strength is the
    strength of a node's edges to other scales. Each is computed draw by draw. Without selection, noise in the
    couplings adds to every strength.

    Parameters
    ----------
    idata, var_name, level, graph
        As in `edge_table`.
    scales
        The scale or community of each node, which bridge strength needs: a dict of lists of nodes by scale, a dict or
        Series by node, a list in the nodes' order, or a function of a node's name.

    Returns
    -------
    pandas.DataFrame
        One row a node: ``node``, its ``scale`` if given, and the posterior mean of each measure, followed by its
        interval, as in ``strength``, ``strength_lower`` and ``strength_upper``. Groups give a leading column.

        If `network_model` selected differences between groups, ``attrs["any_difference"]`` holds the evidence that
        the networks differ at all, which is also logged: its ``probability``, its ``prior`` probability, the
        ``bayes_factor``, and whether that ``is_lower_bound``, as it is when every draw has a difference.
    """
    level = check_level(level)
    graph, leading, values = edge_draws(idata, var_name, None if graph is None else check_graph(graph))
    nodes = pd.Index(graph.labels or range(graph.n_nodes), tupleize_cols=False)
    entries = np.ones(2 * graph.n_edges), (np.arange(graph.n_edges).repeat(2), graph.edges.ravel())
    at_nodes = scipy.sparse.csr_array(entries, (graph.n_edges, graph.n_nodes))
    flat = values.reshape(-1, graph.n_edges)
    sums = [np.abs(flat) @ at_nodes, flat @ at_nodes]
    table = pd.DataFrame({"node": nodes})
    if scales is not None:
        members, names = read_scales(scales, list(nodes))
        table["scale"] = [names[member] for member in members]
        sums.append(np.abs(flat * np.not_equal(*members[graph.edges.T])) @ at_nodes)
    table = leading.merge(table, how="cross") if leading.shape[1] else table
    for name, by_draw in zip(MEASURES, sums, strict=False):
        by_draw = by_draw.reshape(-1, len(table))
        table[name] = by_draw.mean(axis=0)
        table[f"{name}_lower"], table[f"{name}_upper"] = np.quantile(by_draw, [(1 - level) / 2, (1 + level) / 2], 0)
    if evidence := any_difference(idata):
        table.attrs["any_difference"] = evidence
        _logger.info(f"{describe_difference(evidence)}.")
    return table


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


def any_difference(idata: InferenceData) -> dict[str, float] | None:
    """The share of draws with some difference. If all have one, its odds are bounded from below."""
    posterior = result_group(idata, "posterior")
    constants = result_group(idata, "constant_data")
    if (
        posterior is None
        or constants is None
        or DIFFERENCE_INDICATOR not in posterior
        or PRIOR_OF_NO_DIFFERENCE not in constants
    ):
        return None
    is_included = posterior[DIFFERENCE_INDICATOR].transpose("chain", "draw", ...).values != 0
    counts = is_included.reshape(*is_included.shape[:2], -1).sum(axis=2)
    none = float(np.mean(counts == 0))
    prior_of_none = float(constants[PRIOR_OF_NO_DIFFERENCE].values.item())
    most_for_none = none or _bound_on_none(idata, is_included, counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        factor = np.float64(1 - most_for_none) / most_for_none * prior_of_none / (1 - prior_of_none)
    return {
        "probability": 1 - none,
        "prior": 1 - prior_of_none,
        "bayes_factor": float(factor),
        "is_lower_bound": not none,
    }


def _bound_on_none(idata: InferenceData, is_included: np.ndarray, counts: np.ndarray) -> float:
    """No difference is at most as likely as the surest one's absence, and as what the draws could have missed (95%)."""
    log_odds = layout.inclusion_log_odds(result_group(idata, "sample_stats"), DIFFERENCE_INDICATOR, is_included)
    by_edge = expit(-log_odds, dtype=float).mean(axis=(0, 1)).min() if np.isfinite(log_odds).any() else 1.0
    series = xr.Dataset({"count": (("chain", "draw"), counts.astype(float))})
    return float(np.nanmin([by_edge, 3 / arviz_statistics().ess(series)["count"].item(), 1.0]))


def describe_difference(evidence: dict[str, float]) -> str:
    factor = evidence["bayes_factor"]
    size = (
        "over 1,000" if factor > 1000 else f"{'at least ' * bool(evidence['is_lower_bound'])}{float(f'{factor:.2g}'):g}"
    )
    return f"Bayes factor that the networks differ at all: {size}"
