"""One naming of hidden states across all the draws of a result."""

import logging

import numpy as np
import pymc as pm
import xarray as xr
from pymc.pytensorf import extract_obs_data
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import some_of
from ..._base.progress import ProgressBar
from ..._compat import InferenceData, set_group
from ..._markov.alignment import best_order, by_frequency, find_reference
from ..compiled import at_draws, free_parents, free_parents_of_any
from ..variables import field_of
from .posterior import Draws, SummedChain, choose_variable
from .symmetry import SampledStates, Symmetry
from .variable import chain_of

RELABELLED = "ising_relabelled"

_logger = logging.getLogger("pymc.ising")
_REFERENCE_DRAWS = 60
_PROBES = 20
_SEARCHES = 4


def relabel(
    idata: InferenceData, model: pm.Model | None = None, *, var_name: str | None = None, progressbar: bool = True
) -> InferenceData:
    """A copy of a result in which each hidden state or class has the same name in every draw.

    If a model treats its states alike, chains name them differently, and pooled means are meaningless. Each draw is
    renamed so that its steps or sites fall in the same states as those of the other draws (Stephens 2000). The axes
    that run over the states are found by testing which renamings leave the likelihood as it is, and deterministics are
    computed again. If the priors treat the states alike too, they are put in rising order of their observations' mean.

    Parameters
    ----------
    idata
        A result of `pymc.sample` or `sample`.
    model
        The model that was sampled. By default, the model in context.
    var_name
        The `HiddenMarkov`, or the `MarkovChain` or field that is not observed, if the model has several.
    progressbar
        Show progress once the work has lasted a second.

    Raises
    ------
    ValueError
        If a chain has other names than the rest, and the model does not treat the states alike.
    """
    model = pm.modelcontext(model)
    rv = choose_variable(list(filter(lambda rv: _has_states(rv, model), model.basic_RVs)), var_name, "hidden states")
    draws = Draws(idata, model)
    states = SummedChain(rv, draws, to_the_end=False) if rv in model.observed_RVs else SampledStates(rv)
    if rv in model.free_RVs:
        draws.require([rv.name])
    reference = find_reference(lambda number: states.memberships(draws[number]), draws.spread(_REFERENCE_DRAWS).flat)
    orders = np.empty((draws.count, states.n_states), int)
    with ProgressBar("Matching the states", draws.count, progressbar) as bar:
        for number in range(draws.count):
            orders[number] = best_order(reference, states.memberships(draws[number]))
            bar.advance()
    usual = np.argsort(by_frequency(orders)[0])
    orders, reference = orders[:, usual], reference[:, usual]
    unchanged = np.flatnonzero((orders == np.arange(states.n_states)).all(axis=1))
    symmetry = Symmetry(states, draws, [draws[n] for n in unchanged[:: max(len(unchanged) // _PROBES, 1)]])
    rising = _rising_order(states, reference, model)
    orders = _allowed_orders(rv.name, orders, rising, symmetry, draws)
    result = idata.copy()
    set_group(result, "posterior", _renamed(orders, symmetry, draws).assign_attrs({RELABELLED: 1}))
    changed = np.mean((orders != np.arange(states.n_states)).any(axis=1))
    _logger.info(f"Renamed the states of {rv.name!r} in {changed:.0%} of the draws.")
    return result


def _has_states(rv: TensorVariable, model: pm.Model) -> bool:
    if chain := chain_of(rv):
        return bool(chain.emissions) == (rv in model.observed_RVs)
    field = field_of(rv)
    return field is not None and field.clamp is None and rv in model.free_RVs


def _rising_order(states: SummedChain | SampledStates, reference: np.ndarray, model: pm.Model) -> np.ndarray:
    """By the mean of the first response. Without observations site by site, the states stay as they are."""
    if isinstance(states, SummedChain):
        values = states.values.reshape(int(np.prod(states.shape)), -1)[states.cells, 0]
    else:
        rv = model[states.name]
        children = [x for x in model.observed_RVs if rv in free_parents_of_any(x.owner.inputs, model)]
        data = [np.asarray(extract_obs_data(model.rvs_to_values[child])) for child in children]
        fitting = [each for each in data if len(reference) in np.cumprod(each.shape)]
        if not fitting:
            return np.arange(states.n_states)
        values = fitting[0].reshape(len(reference), -1)[:, 0]
    weights = reference[np.isfinite(values)]
    with np.errstate(invalid="ignore"):
        return np.argsort(values[np.isfinite(values)] @ weights / weights.sum(axis=0), kind="stable")


def _allowed_orders(name: str, orders: np.ndarray, rising: np.ndarray, symmetry: Symmetry, draws: Draws) -> np.ndarray:
    """Leave the draws as they are whose renaming the model does not allow, and choose the final names."""
    identity = np.arange(len(rising))
    distinct = by_frequency(orders)
    for order in [each for each in (*distinct[:_SEARCHES], rising) if (each != identity).any()]:
        symmetry.search(order)
    is_allowed = np.ones(len(orders), bool)
    for order in distinct:
        is_allowed[(orders == order).all(axis=1)] = symmetry.allows(order)
    if len(apart := draws.posterior["chain"].values[is_allowed.reshape(draws.shape).mean(axis=1) < 0.5]):
        raise ValueError(
            f"The chains {some_of(apart)} give the states of {name!r} other names than the rest, but the model does "
            "not treat the states alike, so they are in another mode. Start all chains from `initvals` near the better "
            "mode. Or give each state its own entry of every parameter, under one prior, with no reference state."
        )
    orders = np.where(is_allowed[:, None], orders, identity)
    is_symmetric = symmetry.allows(rising) and np.abs(symmetry.prior_gains(rising)).max() < 1e-6
    namings = [np.argsort(by_frequency(own)[0]) for own in orders.reshape(*draws.shape, -1)]
    # A prior that tells the states apart says which chain's names were meant.
    options = [rising if is_symmetric else identity, *namings]
    return orders[:, max(options, key=lambda order: round(symmetry.prior_gains(order).mean(), 6))]


def _renamed(orders: np.ndarray, symmetry: Symmetry, draws: Draws) -> xr.Dataset:
    """The whole posterior, with its labels in their own order."""
    model, free = draws.model, dict(draws.free)
    for order in by_frequency(orders):
        members = np.flatnonzero((orders == order).all(axis=1))
        old = {name: values[members] for name, values in draws.free.items()}
        for name, values in symmetry.renamed(old, order).items():
            if not np.array_equal(values, old[name]):
                free[name] = free[name].copy() if free[name] is draws.free[name] else free[name]
                free[name][members] = values
    new = {
        name: draws.posterior[name].copy(data=values.reshape(draws.posterior[name].shape))
        for name, values in free.items()
        if values is not draws.free[name]
    }
    moved = {model[name] for name in new}
    if moved and (unknown := [name for name in draws.whole.data_vars if name not in draws.posterior]):
        raise ValueError(
            f"The result holds {some_of(unknown)}, which the model lacks or labels otherwise, so they cannot be "
            "renamed. Drop them, and compute them again afterwards."
        )
    renamed = draws.posterior.assign(new)
    for variable in model.deterministics:
        if variable.name in draws.posterior and moved & free_parents(variable, model):
            new[variable.name] = draws.posterior[variable.name].copy(data=at_draws(variable, model, renamed))
    whole = draws.whole
    return whole.assign(
        {name: each.reindex_like(whole[name]).transpose(*whole[name].dims) for name, each in new.items()}
    )
