"""Draws from a model whose parameters are known."""

import math
import numbers
import time
import warnings
from concurrent.futures import Executor
from contextlib import nullcontext
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from .._base.checks import RandomSeed, as_generator, check_choice, check_count
from .._base.coding import LOW, from_spins, to_spins
from .._base.intake import read_binary, read_values
from .._base.memory import check_memory
from .._compat import inference_data
from .._models import IsingModel, RBMModel
from .._samplers import CHAIN_METHODS, UNRESOLVED, Chains, Sampler
from .recipe import Recipe
from .rounds import Round, Trace, count_cores, run_chains


def simulate(
    model: IsingModel | RBMModel,
    draws: int = 1000,
    *,
    tune: int = 1000,
    chains: int = 4,
    thin: int = 1,
    method: str = "auto",
    beta: float = 1.0,
    initial: Any = None,
    clamp: Any = None,
    keep_states: bool = True,
    cores: int | None = None,
    executor: Executor | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> Any:
    r"""Draw from :math:`p(x) \propto \exp(-\beta E(x))`, where :math:`E` is the model's energy.

    A seed gives the same draws whatever `cores` and `executor` are. Ctrl-C returns the draws so far, with a warning.

    Parameters
    ----------
    model
        An `IsingModel` or an `RBMModel`.
    draws, tune
        How many draws of each chain to keep, and how many to discard first. Samplers adapt during those only.
    chains
        The number of independent chains.
    thin
        The sweeps in one draw.
    method
        ``"gibbs"``, ``"cluster"``, ``"tempering"``, ``"exact"``, or ``"auto"`` to choose by cost and a pilot run.
        Exact draws are independent, so `tune`, `thin` and `initial` do not affect them.
    beta
        The inverse temperature. It scales the whole exponent, and ``energy`` is reported without it.
    initial
        One state, one state a chain, or an earlier result to go on from. By default chains start at random.
        With it, ``"auto"`` always runs chains.
    clamp
        Values to hold fixed, in the shape of one state, with NaN where a site is free. For an RBM, `initial` and
        `clamp` cover the visible layer, or both layers with the visible one first.
    keep_states
        Whether to keep every draw's state. The totals and the last states are always kept.
    cores
        The most threads to use: by default, one a core. They take chains, or share one large lattice.
    executor
        A `concurrent.futures.Executor` to run the chains on instead.
    progressbar
        Whether to show progress once the run has lasted a second.
    random_seed
        An integer or a NumPy generator.

    Returns
    -------
    xarray.DataTree or arviz.InferenceData
        What `pymc.sample` returns. ``posterior`` has ``x`` (or ``v`` and ``h``) as int8, ``energy``, and
        ``magnetization``, the mean value of a site; its ``attrs`` have ``ising_method`` and ``ising_reason``.
        ``last_state`` has each chain's last state. Tempering adds ``swap_rate`` and ``round_trips`` to
        ``sample_stats``.
    """
    started = time.perf_counter()
    if not isinstance(model, IsingModel | RBMModel):
        raise TypeError(
            f"`model` must be an IsingModel or an RBMModel, not a {type(model).__name__}. Pass a fit's `.model`, or "
            "a labelled model's `.given_class(y)`. Draw from a PyMC variable with `pymc.draw`."
        )
    draws, tune = check_count("draws", draws), check_count("tune", tune, 0)
    n_chains, thin = check_count("chains", chains), check_count("thin", thin)
    cores = count_cores() if cores is None else check_count("cores", cores)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"`executor` must be a concurrent.futures.Executor, not a {type(executor).__name__}.")
    n_sites, n_edges = _size(model)
    check_memory(
        n_chains * (draws * (48.0 + n_sites * bool(keep_states)) + 4.0 * n_sites),
        f"{n_chains:,} chains of {draws:,} draws of {n_sites:,} sites",
        "Keep fewer `draws` and raise `thin`, or pass `keep_states=False` to keep only the totals.",
    )
    rng = as_generator(random_seed)
    start = Chains.start(n_chains, n_sites, rng, _read_initial(initial, model, n_chains))
    recipe = Recipe(
        model,
        check_choice("method", method, ("auto", *CHAIN_METHODS, "exact")),
        _check_beta(beta),
        _read_clamp(clamp, model),
        n_chains,
        int(rng.integers(2**63)),
    )
    if recipe.clamp is not None:
        start.spins[:, recipe.clamp != 0] = recipe.clamp[recipe.clamp != 0]
    recipe, reason = recipe.settled(may_be_exact=initial is None)
    if reason == UNRESOLVED:
        warnings.warn(f'{reason}. Check the draws with `diagnose`, or ask for method="tempering".', stacklevel=2)
    sampler = recipe()
    if recipe.method == "exact":
        tune, thin, reason = 0, 1, f"{reason}; draws come from {sampler.algorithm}"  # type: ignore[attr-defined]
    sweep_work = (n_sites + n_edges) * (1 if recipe.method == "gibbs" else 16)
    whole = Round(tune * thin, draws, thin, bool(keep_states))
    # Chains are already on threads, and BLAS's own would fight them for the cores.
    with threadpool_limits(1, "blas") if isinstance(model, RBMModel) and n_edges > 2**12 else nullcontext():
        trace = run_chains(sampler, recipe, start, whole, sweep_work, cores, executor, progressbar)
    if trace.interrupted:
        warnings.warn(f"Interrupted: each chain has {trace.n_draws:,} of {draws:,} draws.", stacklevel=2)
    attrs = {
        "inference_library": "pymc_ising",
        "ising_method": recipe.method,
        "ising_reason": reason,
        "ising_encoding": model.encoding,
        "ising_symmetric": int(recipe.is_symmetric()),
        "ising_free_sites": n_sites - (0 if recipe.clamp is None else int(np.count_nonzero(recipe.clamp))),
        "tuning_steps": tune,
        "sampling_time": time.perf_counter() - started,
    }
    return _result(recipe, sampler, trace, attrs)


def _size(model: IsingModel | RBMModel) -> tuple[int, int]:
    if isinstance(model, IsingModel):
        return model.graph.n_nodes, model.graph.n_edges
    return model.n_visible + model.n_hidden, model.W.size


def _check_beta(beta: Any) -> float:
    if isinstance(beta, bool) or not isinstance(beta, numbers.Real):
        raise TypeError(f"`beta` must be one number, not {beta!r}.")
    if not math.isfinite(beta):
        raise ValueError(f"`beta` must be finite, not {beta}.")
    return float(beta)


def _read_states(values: Any, model: IsingModel | RBMModel, name: str) -> tuple[np.ndarray, bool]:
    """Spins with the sites last, and whether any was missing. Hidden units that are not given are 0."""
    if isinstance(model, IsingModel):
        table = read_values(values, model.graph.shape, model.encoding, model.graph.labels, name)
        return table.spins(), table.has_missing
    n_sites = model.n_visible + model.n_hidden
    if read_binary(values, model.encoding, name=name).shape[-1] == n_sites:
        table = read_values(values, (n_sites,), model.encoding, None, name)
    else:
        table = read_values(values, (model.n_visible,), model.encoding, model.labels, name)
    spins = np.zeros((*table.shape[:-1], n_sites), np.int8)
    spins[..., : table.shape[-1]] = table.spins()
    return spins, table.has_missing


def _read_clamp(clamp: Any, model: IsingModel | RBMModel) -> np.ndarray | None:
    if clamp is None:
        return None
    spins, _ = _read_states(clamp, model, "`clamp`")
    if spins.size != spins.shape[-1]:
        raise ValueError(f"`clamp` must have the shape of one state, but it holds {spins.shape[:-1]} of them.")
    return spins.ravel()


def _read_initial(initial: Any, model: IsingModel | RBMModel, n_chains: int) -> np.ndarray | None:
    if initial is None:
        return None
    last = getattr(initial, "last_state", initial)
    if hasattr(last, "data_vars"):
        names = ["x"] if isinstance(model, IsingModel) else ["v", "h"]
        if any(name not in last.data_vars for name in names):
            raise ValueError("`initial` must be states, or a result of `simulate` on the same kind of model.")
        initial = np.concatenate([last[name].values for name in names], axis=-1)
    spins, has_missing = _read_states(initial, model, "`initial`")
    if has_missing:
        raise ValueError("There are missing cells in `initial`: every site needs a value. `clamp` takes NaN.")
    if spins.shape[:-1] not in ((), (1,), (n_chains,)):
        raise ValueError(
            f"`initial` must be one state or one for each of the {n_chains} chains, but it holds {spins.shape[:-1]}."
        )
    return to_spins(spins)


def _result(recipe: Recipe, sampler: Sampler, trace: Trace, attrs: dict[str, Any]) -> Any:
    model, totals, states = recipe.model, trace.totals[:, : trace.n_draws], trace.states[:, : trace.n_draws]
    if model.encoding == "binary":
        np.maximum(states, 0, out=states)
    last = from_spins(np.concatenate([group.spins for group in trace.groups]), model.encoding)
    low, axes = LOW[model.encoding], ("chain", "draw")
    coords = {"chain": np.arange(len(totals)), "draw": np.arange(trace.n_draws)}
    posterior = _variables(model, states, axes) if states.size else {}
    posterior["energy"] = (axes, -(totals[..., 0] + recipe.parameters()[2]))
    posterior["magnetization"] = (axes, ((1 - low) * totals[..., 1] / last.shape[1] + 1 + low) / 2)
    groups = {
        "posterior": xr.Dataset(posterior, coords, attrs),
        "last_state": xr.Dataset(_variables(model, last, ("chain",)), {"chain": coords["chain"]}),
    }
    if sampler.statistics:
        columns = {name: (axes, totals[..., 2 + index]) for index, name in enumerate(sampler.statistics)}
        groups["sample_stats"] = xr.Dataset(columns, coords)
    return inference_data(groups)


def _variables(model: IsingModel | RBMModel, values: np.ndarray, axes: tuple[str, ...]) -> dict[str, Any]:
    """Flat states as named arrays, with the dimension names that PyMC would give them."""
    if isinstance(model, IsingModel):
        parts = [("x", values.reshape(*values.shape[:-1], *model.graph.shape), model.graph.labels)]
    else:
        parts = [
            ("v", values[..., : model.n_visible], model.labels),
            ("h", values[..., model.n_visible :], None),
        ]
    variables = {}
    for name, part, labels in parts:
        coords: dict[str, Any] = {f"{name}_dim_{k}": range(n) for k, n in enumerate(part.shape[len(axes) :])}
        if labels:
            plain = {type(label) for label in labels} in ({int}, {float})
            coords[f"{name}_dim_0"] = list(labels) if plain else [str(label) for label in labels]
        variables[name] = xr.DataArray(part, coords, (*axes, *coords))
    return variables
