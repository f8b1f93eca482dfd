"""Results with known draws, in the layout that `sample` gives."""

import numpy as np
import xarray as xr

from pymc_ising._compat import inference_data
from pymc_ising._results.description import (
    ATTRIBUTE,
    Description,
    FieldDescription,
    IndicatorDescription,
    VariableDescription,
)


def selected(graph, means, inclusion, groups=None, sds=None):
    """400 draws, in exactly the given share of which each edge is included."""
    rng = np.random.default_rng(0)
    means = np.asarray(means, float)
    is_included = rng.permutation(np.arange(400) + 0.5).reshape(2, 200, *[1] * means.ndim) < 400 * np.asarray(inclusion)
    dims = ("edge",) if groups is None else ("group", "edge")
    coords = {"edge": list(graph.edge_labels)} | ({} if groups is None else {"group": groups})
    draws = is_included * rng.normal(means, 0.02, (2, 200, *means.shape))
    return described({"posterior": xr.Dataset({"J": (("chain", "draw", *dims), draws)}, coords)}, graph, "J", 0.5, sds)


def described(groups, graph, indicator, prior, sds=None, **others):
    """All of the posterior's variables follow the graph's edges, and share the indicator."""
    field = FieldDescription(n_sites=graph.n_nodes, labels=graph.labels, edges=graph.edges, sds=sds)
    variables = dict.fromkeys(groups["posterior"], VariableDescription("x", indicator))
    indicators = {indicator: prior if isinstance(prior, IndicatorDescription) else IndicatorDescription(prior)}
    description = Description({"x": field}, variables, indicators, **others)
    description.add_axes(array for group in groups.values() for array in group.values())
    return inference_data(groups | {"posterior": groups["posterior"].assign_attrs({ATTRIBUTE: description.to_json()})})
