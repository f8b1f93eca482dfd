"""What a result must hold for `edge_table` and `diagnose`: the graph, the indicators, and their prior."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.moments.means import mean
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from ..._compat import InferenceData, result_group, set_group
from ..._results import layout
from ..compiled import plain_function
from ..terms import Term
from .linear import factors_of

_PRIOR_DRAWS = 10_000


def record_networks(result: InferenceData, model: pm.Model, terms: Sequence[Term]) -> None:
    posterior = result_group(result, "posterior")
    if posterior is None:
        return
    constants: dict[str, xr.DataArray] = {}
    named = [each for each in (*model.free_RVs, *model.deterministics) if each.name in posterior]
    for term in terms:
        graph = term.family.coupling_graph
        parents = _free_parents(term.field.blocks[0], model)
        if graph is None:
            continue
        for variable in named:
            draws = posterior[variable.name]
            if draws.shape[2:][-1:] == (graph.n_edges,) and not parents.isdisjoint(_free_parents(variable, model)):
                draws.attrs.setdefault(layout.GRAPH, term.name)
                constants.update(layout.graph_variables(term.name, graph))
    for variable, indicator in _indicators(model, terms, named).items():
        draws = posterior[variable.name]
        if indicator.name in posterior and posterior[indicator.name].shape != draws.shape:
            continue
        # Without its indicator's draws, a slab's own do not show where it was excluded.
        if indicator.name not in posterior and variable in model.free_RVs:
            continue
        draws.attrs[layout.INDICATOR] = indicator.name
        name = layout.prior_name(indicator.name)
        if name not in constants and (prior := _prior_inclusion(indicator, model)) is not None:
            like = draws.isel(chain=0, draw=0, drop=True)
            constants[name] = xr.DataArray(np.broadcast_to(prior, like.shape).copy(), like.coords, like.dims)
    if constants:
        set_group(result, "constant_data", (result_group(result, "constant_data") or xr.Dataset()).assign(constants))
    set_group(result, "posterior", posterior)


def move_to_stats(result: InferenceData, names: Sequence[str]) -> None:
    """A step can hand back arrays only as variables, but these are no part of the posterior."""
    posterior = result_group(result, "posterior")
    stats = result_group(result, "sample_stats")
    if names and posterior is not None and stats is not None:
        set_group(result, "sample_stats", stats.assign({name: posterior[name] for name in names}))
        set_group(result, "posterior", posterior.drop_vars(names))


def _free_parents(variable: TensorVariable, model: pm.Model) -> set[TensorVariable]:
    return set(ancestors([variable], model.basic_RVs)).intersection(model.free_RVs)


def _indicators(
    model: pm.Model, terms: Sequence[Term], named: Sequence[TensorVariable]
) -> dict[TensorVariable, TensorVariable]:
    """The indicator of each slab, of each product of the two, and of itself."""
    blocks = [block for term in terms for block in term.field.blocks]
    parents = set().union(*(_free_parents(block, model) for block in blocks))
    coins = {rv for rv in parents if isinstance(rv.owner.op, pm.Bernoulli.rv_type)}
    found = {}
    for product in (*ancestors(blocks, model.basic_RVs), *model.deterministics) if coins else ():
        if not isinstance(product, TensorVariable):
            continue
        factors = factors_of(product)
        if len(own := coins.intersection(factors)) == 1 and parents.intersection(factors) - coins:
            found.update(dict.fromkeys([product, *parents.intersection(factors)], own.pop()))
    return {variable: found[variable] for variable in named if variable in found}


def _prior_inclusion(indicator: TensorVariable, model: pm.Model) -> np.ndarray | None:
    """The mean of the rate under the prior. None if a potential or an improper prior hides it."""
    [rate] = indicator.owner.op.dist_params(indicator.owner)
    random = set(ancestors([rate])).intersection(model.basic_RVs)
    if any(_free_parents(potential, model) & {indicator, *random} for potential in model.potentials):
        return None
    factors = factors_of(rate)
    rates = [factor for factor in factors if not random.isdisjoint(ancestors([factor]))]
    if not random or (rates == [*random] and isinstance(rates[0].owner.op, pm.Beta.rv_type)):
        return plain_function([], [pt.mul(1.0, *(mean(each) if each in random else each for each in factors))])()[0]
    draw = pm.pytensorf.compile([], rate, random_seed=0, mode="FAST_COMPILE")
    try:
        return np.asarray(sum(draw() for _ in range(_PRIOR_DRAWS))) / _PRIOR_DRAWS
    except NotImplementedError:
        return None
