"""A user's replacements for the default priors of a ready-made model."""

from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor.variable import TensorVariable

from .._base.checks import some_of


def read_priors(given: Mapping[str, Any] | None, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f'`priors` must be a dict, such as {{"{names[0]}": pm.Cauchy.dist(0, 2.5)}}, not {given!r}.')
    if unknown := [name for name in given or () if name not in names]:
        raise ValueError(f"`priors` has {some_of(unknown)}, but this model's priors are {some_of(names, 12)}.")
    return {name: prior for name, prior in (given or {}).items() if prior is not None}


def add_replacement(key: str, prior: Any, name: str, dims: tuple[str, ...]) -> TensorVariable:
    """Add a variable with this prior to the model in context."""
    if callable(prior) and not isinstance(prior, type):
        return prior(name=name, dims=dims)
    if not is_plain_distribution(prior) or not prior.dtype.startswith("float"):
        raise TypeError(
            f"`priors[{key!r}]` must be a continuous scalar distribution with fixed parameters, such as "
            "`pm.Normal.dist(0, 2)`, or a function such as `lambda name, dims: pm.Normal(name, 0, 2, dims=dims)`."
        )
    model = pm.modelcontext(None)
    return model.register_rv(change_dist_size(prior, [len(model.coords[dim]) for dim in dims]), name, dims=dims)


def is_plain_distribution(prior: Any) -> bool:
    if (
        not isinstance(prior, TensorVariable)
        or prior.ndim
        or prior.name
        or not hasattr(prior.owner and prior.owner.op, "dist_params")
    ):
        return False
    return not rvs_in_graph(list(prior.owner.op.dist_params(prior.owner)))
