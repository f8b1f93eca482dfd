"""Draws from a model whose parameters are known."""

import math
import time
import warnings
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._base.checks import RandomSeed, as_generator, check_choice, check_count, check_number
from .._base.intake import shape_of
from .._base.memory import check_memory
from .._base.naming import in_site_order, label_texts
from .._compat import InferenceData, inference_data
from .._families import ClusterMoves, Density, Family
from .._models import PlainModel, check_model
from .._samplers import CHAIN_METHODS, Chains, Sampler
from .choice import UNRESOLVED, Budget, Choice, choose_chain, choose_draws, doubt_about_phases
from .exact import ExactSampler
from .parallel import Round, Trace, count_cores, run_chains

_EXACT_BUDGET = Budget(always=0.25, if_chains_fail=5.0)


def simulate(
    model: PlainModel,
    draws: int = 1000,
    *,
    tune: int = 1000,
    chains: int = 4,
    thin: int = 1,
    method: str = "auto",
    beta: float = 1.0,
    initial: ArrayLike | InferenceData | None = None,
    clamp: ArrayLike | None = None,
    keep_states: bool = True,
    cores: int | None = None,
    executor: Executor | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> InferenceData:
    r"""Draw from :math:`p(x) \propto \exp(-\beta E(x))`, where :math:`E` is the model's energy.

    A seed gives the same draws whatever `cores` and `executor` are. Ctrl-C returns the draws so far, with a warning.

    Parameters
    ----------
    model
        An `IsingModel`, `PottsModel`, `OrdinalModel`, `PairwiseModel` or `RBMModel`.
    draws, tune
        How many draws of each chain to keep, and how many to discard first. Samplers adapt only during the discarded
        draws.
    chains
        The number of independent chains.
    thin
        The number of sweeps per draw.
    method
        ``"gibbs"``, ``"cluster"``, ``"tempering"``, ``"exact"``, or ``"auto"`` to choose by cost and a pilot run.
        Exact draws are independent, so `tune`, `thin` and `initial` do not affect them.
    beta
        The inverse temperature. It scales the whole exponent, and ``energy`` is reported without it.
    initial
        One state, one state per chain, or an earlier result to continue from. By default chains start at random,
        or near a first-order transition, in the phase that ``"auto"`` finds to have nearly all the probability.
        With it, ``"auto"`` always runs chains.
    clamp
        Values to hold fixed, in the shape of one state, with NaN where a site is free. For an RBM, `initial` and
        `clamp` cover the visible layer, or both layers with the visible one first.
    keep_states
        Whether to keep every draw's state. The energy, the magnetization and the last states are always kept.
    cores
        The most threads to use: by default, one per core. They run separate chains, or share the sweeps of one large
        lattice.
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

    Raises
    ------
    ValueError
        If two phases both have weight, and chains of this length do not cross between them.
    """
    started = time.perf_counter()
    [density] = check_model(model, may_have_classes=False)._densities()
    family = density.family
    draws = check_count("draws", draws)
    tune = check_count("tune", tune, 0)
    n_chains = check_count("chains", chains)
    thin = check_count("thin", thin)
    cores = count_cores() if cores is None else check_count("cores", cores)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"`executor` must be a concurrent.futures.Executor, not a {type(executor).__name__}.")
    n_sites = family.n_units
    check_memory(
        n_chains * (draws * (48.0 + n_sites * bool(keep_states)) + 4.0 * n_sites),
        f"{n_chains:,} chains of {draws:,} draws of {n_sites:,} sites",
        "Keep fewer `draws` and raise `thin`, or pass `keep_states=False` to keep only the totals.",
    )
    rng = as_generator(random_seed)
    if initial is None:
        start = Chains.start(n_chains, n_sites, rng, family.space)
    else:
        start = Chains.at(_read_initial(initial, family, n_chains), rng)
    check_choice("method", method, ("auto", *CHAIN_METHODS, "exact"))
    if not math.isfinite(beta := check_number("beta", beta)):
        raise ValueError(f"`beta` must be finite, not {beta}.")
    density = replace(density, clamp=_read_clamp(clamp, family))
    if density.clamp is not None:
        np.copyto(start.spins, density.clamp, where=density.clamp != 0)
    pilot_seed = int(rng.integers(2**63))
    pilot_rng = np.random.default_rng(pilot_seed)
    is_auto = method == "auto"
    sweeps = (tune + draws) * thin
    if not is_auto:
        choice = Choice(method, "it was asked for")
    elif initial is None:
        choice = choose_draws(density.tempered(beta), _EXACT_BUDGET._replace(run_sweeps=sweeps), pilot_rng)
    else:
        choice = choose_chain(density.tempered(beta), pilot_rng)
    method, reason = choice.method, choice.reason
    # Chains that are stuck in the many modes of a glass can pass for two phases, so the warning stands even then.
    if reason == UNRESOLVED:
        warnings.warn(f'{reason}. Check the draws with `diagnose`, or ask for method="tempering".', stacklevel=2)
    if choice.phases:
        choice.phases.start(start.spins, choice.ordered_share, rng)
        phase = "ordered" if choice.ordered_share else "disordered"
        reason = f"{reason}; chains keep their phase, and start in the {phase} one, which has nearly all the weight"
    build = partial(_build_sampler, density, method, beta, n_chains, pilot_seed)
    sampler = build()
    if isinstance(sampler, ExactSampler):
        tune = 0
        thin = 1
        reason = f"{reason}; draws come from {sampler.algorithm}"
    sweep_work = family.sweep_work * (1 if method == "gibbs" else 16)
    whole = Round(tune * thin, draws, thin, bool(keep_states))
    trace = run_chains(sampler, build, start, whole, sweep_work, cores, executor, progressbar)
    statistics = sampler.statistics
    del sampler  # The check for phases builds another, which can take its memory.
    if trace.interrupted:
        warnings.warn(f"Interrupted: each chain has {trace.n_draws:,} of {draws:,} draws.", stacklevel=2)
    attrs = {
        "inference_library": "pymc_ising",
        "ising_method": method,
        "ising_reason": reason,
        "ising_encoding": family.space.encoding,
        "ising_symmetric": int(density.is_symmetric()),
        "ising_tries_clusters": int(isinstance(family, ClusterMoves)),
        "ising_free_sites": n_sites - (0 if density.clamp is None else int(np.count_nonzero(density.clamp))),
        "tuning_steps": tune,
        "sampling_time": time.perf_counter() - started,
    }
    if method != "exact" and (initial is not None or not is_auto) and not trace.interrupted:
        exponents = beta * trace.totals[:, draws // 2 :, 0].mean(axis=1)
        threads = 1 if executor else cores
        if doubt := doubt_about_phases(density.tempered(beta), method, sweeps, exponents, is_auto, pilot_rng, threads):
            attrs["ising_warning"] = doubt
    return _result(density, statistics, trace, attrs)


def _build_sampler(density: Density, method: str, beta: float, n_chains: int, pilot_seed: int) -> Sampler:
    """Its arguments are small to pickle, so another process can build its own."""
    if method == "exact":
        return ExactSampler(density, beta, np.random.default_rng(pilot_seed))
    sampler = density.family.sampler(method, n_chains)
    sampler.set_parameters(density.couplings, density.fields, density.clamp, beta)
    return sampler


def _read_states(values: Any, family: Family, name: str) -> tuple[np.ndarray, bool]:
    """States with the units last, and whether a cell was missing. Latent units that are not given are 0."""
    if family.n_latent and shape_of(values)[-1:] == (family.n_units,):
        table = family.read(values, name, family.value_labels, (family.n_units,))
    else:
        table = family.read(values, name, family.value_labels, family.value_shape)
    states = np.zeros((*table.shape[:-1], family.n_units), np.int8)
    states[..., : table.shape[-1]] = table.states()
    return states, table.has_missing


def _read_clamp(clamp: object, family: Family) -> np.ndarray | None:
    if clamp is None:
        return None
    states, _ = _read_states(clamp, family, "`clamp`")
    if states.size != states.shape[-1]:
        raise ValueError(f"`clamp` must have the shape of one state, but it holds {states.shape[:-1]} of them.")
    return states.ravel()


def _read_initial(initial: Any, family: Family, n_chains: int) -> np.ndarray:
    last = getattr(initial, "last_state", initial)
    if hasattr(last, "data_vars"):
        if any(part.name not in last.data_vars for part in family.parts):
            raise ValueError("`initial` must be states, or a result of `simulate` on the same kind of model.")
        parts = [in_site_order("`initial`", last[name], labels, shape) for name, shape, labels in family.parts]
        initial = np.concatenate(parts, axis=-1)
    states, has_missing = _read_states(initial, family, "`initial`")
    if has_missing:
        raise ValueError("There are missing cells in `initial`: every site needs a value. `clamp` takes NaN.")
    if states.shape[:-1] not in ((), (1,), (n_chains,)):
        raise ValueError(
            f"`initial` must be one state or one for each of the {n_chains} chains, but it holds {states.shape[:-1]}."
        )
    states[states == 0] = family.space.codes[0]
    return np.broadcast_to(states, (n_chains, family.n_units))


def _result(density: Density, statistics: tuple[str, ...], trace: Trace, attrs: dict[str, Any]) -> InferenceData:
    family = density.family
    totals = trace.totals[:, : trace.n_draws]
    states = trace.states[:, : trace.n_draws]
    last = np.concatenate([group.spins for group in trace.groups])
    family.space.decode_in_place(states)
    family.space.decode_in_place(last)
    axes = ("chain", "draw")
    coords = {"chain": np.arange(len(totals)), "draw": np.arange(trace.n_draws)}
    posterior = _variables(family, states, axes) if states.size else {}
    posterior["energy"] = (axes, -(totals[..., 0] + density.offset))
    posterior["magnetization"] = (axes, family.magnetization(totals[..., 1], family.n_units))
    groups = {
        "posterior": xr.Dataset(posterior, coords, attrs),
        "last_state": xr.Dataset(_variables(family, last, ("chain",)), {"chain": coords["chain"]}),
    }
    if statistics:
        columns = {name: (axes, totals[..., 2 + index]) for index, name in enumerate(statistics)}
        groups["sample_stats"] = xr.Dataset(columns, coords)
    return inference_data(groups)


def _variables(family: Family, values: np.ndarray, axes: tuple[str, ...]) -> dict[str, Any]:
    """Flat states as named arrays, with the dimension names that PyMC would give them."""
    variables = {}
    for name, shape, labels in family.parts:
        part, values = np.split(values, [math.prod(shape)], axis=-1)
        coords: dict[str, Any] = {f"{name}_dim_{axis}": range(length) for axis, length in enumerate(shape)}
        if labels and len(shape) == 1:
            plain = {type(label) for label in labels} in ({int}, {float})
            coords[f"{name}_dim_0"] = list(labels) if plain else label_texts(labels)
        variables[name] = xr.DataArray(part.reshape(*part.shape[:-1], *shape), coords, (*axes, *coords))
    return variables
