"""Reading the rate of a Bernoulli indicator from a model's graph."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from .arguments import present_shape
from .compiled import plain_function


def rate_of(indicator: TensorVariable) -> TensorVariable:
    """A scalar if all elements share it, and otherwise of the indicator's shape."""
    [rate] = indicator.owner.op.dist_params(indicator.owner)
    return rate.squeeze() if all(rate.type.broadcastable) else pt.broadcast_to(rate, present_shape(indicator))


def read_rate_prior(model: pm.Model, indicator: TensorVariable) -> tuple[np.ndarray, tuple[float, float] | None]:
    """For the departures of `network_model`: the odds of each, and the parameters of any Beta variable behind them."""
    rate = rate_of(indicator)
    parameters = []
    if learnt := [rv for rv in ancestors([rate], model.free_RVs) if rv in model.free_RVs]:
        [beta] = learnt
        parameters = beta.owner.op.dist_params(beta.owner)
        rate = graph_replace(rate, {beta: pt.constant(0.5, dtype=beta.dtype)})
    rates, *parameters = plain_function([], [rate, *parameters])()
    odds = np.broadcast_to(rates / (1 - rates), [length or 0 for length in present_shape(indicator)])
    return odds, (float(parameters[0]), float(parameters[1])) if parameters else None
