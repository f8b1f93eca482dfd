"""The states of a chain after sampling."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import RandomSeed, as_generator, check_count
from ..._base.memory import check_memory
from ..._base.progress import ProgressBar
from ..._compat import InferenceData
from ..._kernels.forward_backward import Trellis
from ..._markov.alignment import NamingCheck
from ..._markov.paths import draw_paths, likeliest_paths, make_trellis, state_probabilities
from ..compiled import free_parents
from .posterior import DrawFunction, Draws, SummedChain, choose_variable
from .relabel import RELABELLED
from .variable import chain_of

# Where states overlap, a few draws match the others best under another naming.
_MOST_RENAMED = 0.1
_PATHS_IN_A_RUN = 50


class _Summary(NamedTuple):
    """Over flat steps: (steps, states), (draws, steps) and (steps,). A step that has no state is NaN or -1."""

    probability: np.ndarray
    paths: np.ndarray
    likeliest: np.ndarray


def hidden_states(
    idata: InferenceData,
    model: pm.Model | None = None,
    *,
    var_name: str | None = None,
    draws: int = 1000,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> xr.Dataset:
    """The posterior of the states of a `HiddenMarkov`, or of the gaps in a `MarkovChain`.

    Each state is judged by all the observations of its sequence, and averaged over the parameters' draws. Steps after a
    sequence's last observation are forecasts. After ``pm.set_data``, the result is for the new sequences. For a
    `MarkovChain` that is not observed, its own draws are summarised.

    Parameters
    ----------
    idata
        A result of `pymc.sample`.
    model
        The model that was sampled, or the same model with other sequences. By default, the model in context.
    var_name
        The chain's variable, if the model has several.
    draws
        The most draws of the posterior to use, evenly spaced in each chain.
    progressbar
        Show progress once the work has lasted a second.
    random_seed
        The same seed gives the same paths.

    Returns
    -------
    xarray.Dataset
        With the variable's dims. ``probability`` has one more, ``state``. ``paths`` holds a path for each ``chain`` and
        ``draw``. ``likeliest`` is the path with the highest mean log probability over the draws, by Viterbi's
        algorithm. Both hold positions along ``state``, from 0. Steps that have no time, or come before a ``"first"``
        state, are NaN or -1. Any scalar observations are in ``observed``, and any times in ``times``.

    Raises
    ------
    ValueError
        If the draws disagree on the names of the states. Call `relabel` first.
    """
    model = pm.modelcontext(model)
    rv = choose_variable([rv for rv in model.basic_RVs if chain_of(rv)], var_name, "`MarkovChain` or `HiddenMarkov`")
    chain: Any = chain_of(rv)
    result = Draws(idata, model)
    numbers = result.spread(check_count("draws", draws))
    is_relabelled = bool(result.whole.attrs.get(RELABELLED))
    extras = {}
    if rv in model.observed_RVs:
        summed = SummedChain(rv, result, to_the_end=True)
        shape, times = summed.shape, summed.times
        summary = _sum_out(summed, result, numbers.ravel(), is_relabelled, as_generator(random_seed), progressbar)
        if chain.emissions and not chain.event_ndim:
            extras["observed"] = np.where(summed.values < np.inf, summed.values, np.nan)
    elif chain.emissions:
        raise ValueError(f"{rv.name!r} is not observed, so nothing is known of its states.")
    else:
        first, times = DrawFunction([rv, chain.parameters.times], result)(result[0])
        shape = first.shape
        summary = _count(rv.name, result.free[rv.name][numbers.ravel()], chain.n_states, is_relabelled)
    if chain.form.is_continuous:
        extras["times"] = np.broadcast_to(np.where(np.isfinite(times), times, np.nan), shape)
        is_padding = np.isnan(extras["times"]).ravel()
        summary.probability[is_padding], summary.paths[:, is_padding], summary.likeliest[is_padding] = np.nan, -1, -1
    return _labelled(summary, extras, rv, shape, result, numbers)


def _sum_out(
    summed: SummedChain, result: Draws, numbers: np.ndarray, is_relabelled: bool, rng: np.random.Generator, show: bool
) -> _Summary:
    size, n_states = int(np.prod(summed.shape)), summed.n_states
    what = f"{len(numbers):,} paths of {size:,} steps"
    check_memory(size * (len(numbers) + 64.0 * n_states), what, "Lower `draws`.")
    summary = _empty(size, n_states, len(numbers))
    # Where draws differ in which matrix a step takes, the logs have to be averaged step by step.
    by_step = any(free_parents(each, result.model) for each in summed.chain.parameters if each.dtype == "int64")
    by_step |= bool(free_parents(summed.chain.parameters.times, result.model))
    total, naming = np.zeros((len(summed.cells), n_states)), NamingCheck((len(summed.cells), n_states))
    logs: list = [0.0] * 3
    with ProgressBar("Finding the states", len(numbers), show) as bar:
        for paths, number in zip(summary.paths, numbers, strict=True):
            trellis, filtered = summed.filtered(result[number])
            paths[summed.cells] = draw_paths(trellis, filtered, rng.random(len(summed.cells)))
            own = state_probabilities(trellis, filtered)
            naming.add(own)
            total += own
            trellis = _by_step(trellis) if by_step else trellis
            with np.errstate(divide="ignore"):
                terms = np.log(trellis.initial), np.log(trellis.tables), trellis.log_evidence
            logs = [before + term for before, term in zip(logs, terms, strict=True)]
            bar.advance()
    if summed.chain.emissions and not is_relabelled:
        _check_one_naming(summed.name, naming.share_renamed)
    summary.probability[summed.cells] = total / len(numbers)
    summary.likeliest[summed.cells] = likeliest_paths(
        make_trellis(*logs, trellis.initial_of, trellis.table_of, trellis.bounds)
    )
    return summary


def _by_step(trellis: Trellis) -> Trellis:
    """The same, with a row for each sequence and a table for each step."""
    initial, tables = trellis.initial[trellis.initial_of], trellis.tables[trellis.table_of]
    numbers = np.arange(len(initial)), np.arange(len(tables))
    return make_trellis(initial, tables, trellis.log_evidence, *numbers, trellis.bounds)


def _count(name: str, paths: np.ndarray, n_states: int, is_relabelled: bool) -> _Summary:
    """The likeliest path is that of the Markov chain which has the draws' frequencies of pairs at each step."""
    length = paths.shape[-1]
    paths = paths.reshape(len(paths), -1)
    steps = np.arange(paths.shape[1])
    summary = _empty(len(steps), n_states, len(paths))
    total, pairs = np.zeros((len(steps), n_states)), np.zeros((len(steps), n_states, n_states))
    for path in paths:
        total[steps, path] += 1
        pairs[steps[1:], path[:-1], path[1:]] += 1
    if not is_relabelled:
        # Single paths are too noisy to compare, so runs of them are.
        naming = NamingCheck((len(steps), n_states))
        for run in np.array_split(paths, max(len(paths) // _PATHS_IN_A_RUN, 1)):
            naming.add(np.column_stack([(run == state).mean(axis=0) for state in range(n_states)]))
        _check_one_naming(name, naming.share_renamed)
    with np.errstate(divide="ignore"):
        logs = np.log(total[::length]), np.log(pairs / np.maximum(pairs.sum(axis=2, keepdims=True), 1))
    bounds = np.arange(0, len(steps) + 1, length)
    summary.probability[:], summary.paths[:] = total / len(paths), paths
    summary.likeliest[:] = likeliest_paths(
        make_trellis(*logs, np.zeros_like(total), bounds[:-1] // length, steps, bounds)
    )
    return summary


def _empty(size: int, n_states: int, n_draws: int) -> _Summary:
    kind = np.min_scalar_type(-n_states)
    return _Summary(np.full((size, n_states), np.nan), np.full((n_draws, size), -1, kind), np.full(size, -1, kind))


def _check_one_naming(name: str, share: float) -> None:
    if share > _MOST_RENAMED:
        raise ValueError(
            f"In {share:.0%} of the draws, the states of {name!r} seem to have other names, so their average would mix "
            "them up. Call `idata = pymc_ising.relabel(idata, model)` first."
        )


def _labelled(
    summary: _Summary, extras: dict, rv: TensorVariable, shape: tuple[int, ...], result: Draws, numbers: np.ndarray
) -> xr.Dataset:
    model, n_states = result.model, summary.probability.shape[1]
    given = model.named_vars_to_dims.get(rv.name) or [None] * len(shape)
    dims = [given[axis] or f"{rv.name}_dim_{axis}" for axis in range(len(shape))]
    coords = {}
    for dim, size in zip([*dims, "state"], [*shape, n_states], strict=True):
        labels = model.coords.get(dim) or ()
        coords[dim] = list(labels if len(labels) == size else range(size))
    coords |= {"chain": result.posterior["chain"].values, "draw": result.posterior["draw"].values[numbers[0]]}
    variables = {
        "probability": ([*dims, "state"], summary.probability.reshape(*shape, n_states)),
        "paths": (["chain", "draw", *dims], summary.paths.reshape(*numbers.shape, *shape)),
        "likeliest": (dims, summary.likeliest.reshape(shape)),
    }
    found = xr.Dataset(variables | {name: (dims, values) for name, values in extras.items()}, coords)
    # A multistate model's observations are states too.
    if "observed" in found and "seen_state" in model.coords:
        found["observed"].attrs["labels"] = list(model.coords["seen_state"])
    return found
