"""What `sample` records about networks and selection: plain variables and attributes, which any file format keeps."""

import numbers

import numpy as np
import xarray as xr

from .._base.graph import Graph
from .._compat import InferenceData, result_group

# Attributes of a variable in the posterior: the name of the field whose edges its last axis follows, and that of
# the indicator which selects its elements. An indicator names itself.
GRAPH = "ising_graph"
INDICATOR = "ising_indicator"


def log_odds_name(indicator: str) -> str:
    """In `sample_stats`: for each draw, the log odds of the mean conditional probability of inclusion."""
    return f"{indicator}_log_odds"


def prior_name(indicator: str) -> str:
    """In `constant_data`: the marginal prior probability of inclusion."""
    return f"{indicator}_prior"


def scores_name(variable: str) -> str:
    """In `constant_data`, from `network_model`: the table of scores, with -1 where missing."""
    return f"{variable}_scores"


def graph_variables(name: str, graph: Graph) -> dict[str, xr.DataArray]:
    """For `constant_data`."""
    labels = graph.labels or range(graph.n_nodes)
    is_counted = all(isinstance(label, numbers.Integral) for label in labels)
    return {
        f"{name}_edges": xr.DataArray(np.array(graph.edges), dims=(f"{name}_edges_edge", f"{name}_edges_end")),
        f"{name}_nodes": xr.DataArray(
            np.array(labels if is_counted else [*map(str, labels)]), dims=f"{name}_nodes_node"
        ),
    }


def recorded_graph(idata: InferenceData, draws: xr.DataArray) -> Graph | None:
    constants = result_group(idata, "constant_data")
    name = draws.attrs.get(GRAPH)
    if name is None or constants is None or f"{name}_edges" not in constants:
        return None
    labels = constants[f"{name}_nodes"].values.tolist()
    return Graph(
        len(labels), constants[f"{name}_edges"].values, labels=None if labels == [*range(len(labels))] else labels
    )


def inclusion_log_odds(stats: xr.Dataset | None, indicator: str, is_included: np.ndarray) -> np.ndarray:
    """As (chain, draw, ...): Rao–Blackwellised where the sampler recorded them, and otherwise infinite."""
    if stats is not None and (name := log_odds_name(indicator)) in stats:
        log_odds = stats[name].transpose("chain", "draw", ...).values
        if log_odds.shape == is_included.shape:
            return log_odds
    return np.where(is_included, np.float32(np.inf), np.float32(-np.inf))
