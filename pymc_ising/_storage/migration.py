"""Posteriors of format version 1, which had no description, but attributes of variables and some constants."""

import numpy as np
import xarray as xr

from .._base.graph import Graph
from .._results import layout
from .._results.description import (
    ATTRIBUTE,
    Description,
    FieldDescription,
    IndicatorDescription,
    VariableDescription,
    plain_labels,
)


def described(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Nothing is removed, and the Bayes factors stay those of the prior odds that were recorded."""
    posterior = groups.get("posterior")
    if posterior is None or ATTRIBUTE in posterior.attrs or "constant_data" not in groups:
        return groups
    constants = groups["constant_data"]
    no_difference = constants.get("no_difference_prior")
    description = Description(
        no_difference=None if no_difference is None else (no_difference.item(), "difference_included")
    )
    stats = groups.get("sample_stats", xr.Dataset())
    for name, draws in posterior.data_vars.items():
        field = draws.attrs.get("ising_graph") if f"{draws.attrs.get('ising_graph')}_edges" in constants else None
        indicator = draws.attrs.get("ising_indicator", name if f"{name}_prior" in constants else None)
        if field is None and indicator is None:
            continue
        graph = field and description.fields.setdefault(field, _field(constants, field)).graph
        description.variables[str(name)] = VariableDescription(field, indicator)
        arrays = [draws[:1, :1], stats.get(layout.log_odds_name(indicator)), constants.get(f"{indicator}_prior")]
        *described_arrays, prior = (array if array is None else _as_sampled(array, graph) for array in arrays)
        description.add_axes(array for array in described_arrays if array is not None)
        if indicator is not None:
            if prior is not None:
                prior = prior.reindex_like(described_arrays[0]).values
            description.indicators[indicator] = IndicatorDescription(prior)
    if not description.variables:
        return groups
    return groups | {"posterior": posterior.assign_attrs({ATTRIBUTE: description.to_json()})}


def _field(constants: xr.Dataset, name: str) -> FieldDescription:
    labels = constants[f"{name}_nodes"].values.tolist()
    scores = constants.get(layout.scores_name(name))
    sds = None if scores is None else np.std(scores.values, axis=0, where=scores.values >= 0).tolist()
    edges = constants[f"{name}_edges"].values.tolist()
    return FieldDescription(n_sites=len(labels), labels=plain_labels(labels), edges=edges, sds=sds)


def _as_sampled(array: xr.DataArray, graph: Graph | None) -> xr.DataArray:
    """With the graph's edges in its order, since the result may have been sorted or cut before it was saved."""
    dim = array.dims[-1]
    for labels in (list(graph.edge_labels), [*range(graph.n_edges)]) if graph and dim in array.indexes else ():
        if array.indexes[dim].isin(labels).all():
            return array.reindex({dim: labels})
    return array
