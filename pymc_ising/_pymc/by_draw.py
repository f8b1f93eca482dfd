"""Evaluating a graph of a model's free variables at the draws of a result."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from .compiled import plain_function


def free_parents(variable: TensorVariable, model: pm.Model) -> set[TensorVariable]:
    return set(ancestors([variable], model.basic_RVs)).intersection(model.free_RVs)


def at_draws(graph: TensorVariable, model: pm.Model, posterior: xr.Dataset) -> np.ndarray | None:
    """As (chain, draw, ...), or None if the posterior lacks a variable that the graph needs."""
    sources = list(free_parents(graph, model))
    if not all(source.name in posterior for source in sources):
        return None
    inputs = [source.type() for source in sources]
    values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs} | dict(zip(sources, inputs, strict=True))
    function = plain_function(inputs, replace_rvs_by_values([graph], rvs_to_values=values))
    shape = posterior.sizes.get("chain", 1), posterior.sizes.get("draw", 1)
    if not sources:
        [value] = function()
        return np.broadcast_to(value, (*shape, *value.shape))
    arrays = [np.asarray(posterior[source.name].values, source.dtype) for source in sources]
    found = np.array([function(*(array[draw] for array in arrays))[0] for draw in np.ndindex(shape)])
    return found.reshape(*shape, *found.shape[1:])
