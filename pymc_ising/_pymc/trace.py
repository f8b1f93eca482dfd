"""What a run of `sample` stores, with the log densities that it is asked for, and whether that fits in memory."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.sampling.parallel import _cpu_count
from pytensor.tensor.variable import TensorVariable

from .._base.checks import some_of
from .._base.memory import available_bytes, check_memory
from .._compat import InferenceData, result_group, set_group
from .arguments import present_shape
from .copies import delegated_copy
from .draw_store import DrawStore, LeanStore
from .missing import check_likelihood_known
from .posterior.langevin import Langevin
from .terms import Term
from .variables import field_of

_DEFAULT_TUNE = 1000
# A draw's sampler statistics, as arrays and as Python objects.
_BYTES_OF_STATISTICS = 300
# The group that has the dimensions of each kind of density.
_LABELLED_LIKE = {"log_likelihood": "observed_data", "log_prior": "posterior"}


def completed_tables(terms: Sequence[Term], kwargs: dict[str, Any]) -> list[str]:
    """The deterministics that a run leaves out unless asked: they would repeat the observed rows in every draw."""
    if kwargs.get("var_names") is not None:
        return []
    partial = ((term, term.field.clamp) for term in terms)
    return [term.name for term, clamp in partial if clamp is not None and clamp.ndim > len(term.family.value_shape)]


def label_missing_cells(result: InferenceData, model: pm.Model, terms: Sequence[Term]) -> None:
    """Give ``x_unobserved`` a coordinate for each axis of ``x``, such as ``x_unobserved_row``."""
    for name in ("posterior", "warmup_posterior"):
        if (group := result_group(result, name)) is None:
            continue
        coords: dict[str, tuple] = {}
        for term in terms:
            if term.field.clamp is not None and (cells := term.rv.name) in group:
                labels = _cell_labels(model, term, term.field.clamp)
                coords |= {f"{cells}_{axis}": (group[cells].dims[-1], own) for axis, own in labels.items()}
        if coords:
            set_group(result, name, group.assign_coords(coords))


def _cell_labels(model: pm.Model, term: Term, clamp: np.ndarray) -> dict[str, np.ndarray]:
    dims = model.named_vars_to_dims.get(term.name) or [None] * clamp.ndim
    found = {}
    for axis, (dim, places) in enumerate(zip(dims, np.nonzero(clamp == 0), strict=True)):
        is_sites = axis == clamp.ndim - 1 and len(term.family.value_shape) == 1
        labels = np.array(model.coords.get(dim) or (is_sites and term.family.value_labels) or ())
        found[dim or f"axis_{axis}"] = labels[places] if labels.shape == (clamp.shape[axis],) else places
    return found


def run_length(kwargs: dict[str, Any]) -> tuple[int, int]:
    """The chains and the draws of warm-up that `pm.sample` takes for these arguments."""
    chains = kwargs.get("chains") or max(2, kwargs.get("cores") or min(4, _cpu_count()))
    return chains, _DEFAULT_TUNE if kwargs.get("tune") is None else kwargs["tune"]


def check_trace_size(
    model: pm.Model,
    left_out: Collection[str],
    outputs: Sequence[TensorVariable],
    draws: Any,
    kwargs: dict[str, Any],
) -> None:
    """`kwargs` are those of `pm.sample`, and `outputs` the variables that a step has added to the model's own."""
    chains, tune = run_length(kwargs)
    store = kwargs.get("trace")
    if not isinstance(store, DrawStore | None) or not all(
        isinstance(n, int | np.integer) for n in (draws, tune, chains)
    ):
        return
    names = kwargs.get("var_names")
    variables = [each for each in (*model.unobserved_RVs, *outputs) if each.name not in left_out]
    sizes = {each.name: _n_bytes(each) for each in variables if names is None or each.name in names}
    # PyMC records warm-up too, and without `var_names` each transformed value. The result is a copy of what it keeps.
    copied = sum(sizes.values()) + _BYTES_OF_STATISTICS
    recorded = copied + sum(sizes[rv.name] for rv in model.free_RVs if names is None and model.rvs_to_transforms[rv])
    of_warmup = float(chains) * tune * (recorded + (0 if kwargs.get("discard_tuned_samples", True) else copied))
    if isinstance(store, LeanStore):
        # It copies one variable at a time, and the checks of convergence do no more than that.
        of_warmup, copied = 0.0, max(sizes.values(), default=0)
    per_draw = float(chains) * (recorded + copied + _bytes_of_densities(model, kwargs))

    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
    n_fitting = int((available_bytes() - of_warmup) / per_draw)
    cure = (
        f"About {n_fitting:,} draws per chain fit: lower `draws` or `chains`."
        if n_fitting > 0
        else "Not even the warm-up fits: lower `tune` or `chains`."
    )
    if isinstance(steps := kwargs.get("step"), list) and any(isinstance(step, Langevin) for step in steps):
        cure += ' To thin the chain instead, raise "steps" in `langevin`.'
    cure += " Or keep fewer variables with `var_names`, or write to disk with `trace=pymc.backends.ZarrTrace(...)`."
    if largest and largest[0] in model and field_of(model[largest[0]]) and model[largest[0]].dtype != "int8":
        cure += f' With `dtype="int8"`, {largest[0]!r} would take far less.'
    what = f"{chains} chains of {tune:,} + {draws:,} draws of {some_of(largest)}"
    check_memory(of_warmup + draws * per_draw, what, cure)


def _n_bytes(variable: TensorVariable) -> int:
    return _count(present_shape(variable)) * np.dtype(variable.dtype).itemsize


def _count(shape: Sequence[int | None]) -> int:
    """A length that only a draw would show counts as 1."""
    return math.prod(1 if length is None else length for length in shape)


def _bytes_of_densities(model: pm.Model, kwargs: dict[str, Any]) -> int:
    """A draw's pointwise log densities, where they are asked for."""
    names = set().union(*_asked_densities(model, kwargs).values())
    total = 0
    for rv in (rv for rv in model.basic_RVs if rv.name in names):
        whole = field.whole if (field := field_of(rv)) else rv
        total += 8 * _count(present_shape(whole)[: whole.ndim - (getattr(whole.owner.op, "ndim_supp", 0) or 0)])
    return total


def needs_missing_log_z(term: Term) -> bool:
    return term.field.op.likelihood != "pseudo" and not term.family.is_tractable


def _asked_densities(model: pm.Model, kwargs: dict[str, Any]) -> dict[str, list[str]]:
    """The names of the variables that `idata_kwargs` asks each kind of pointwise log density for."""
    found = {}
    for kind, variables in (("log_likelihood", model.observed_RVs), ("log_prior", model.free_RVs)):
        if asked := (kwargs.get("idata_kwargs") or {}).get(kind):
            names = [rv.name for rv in variables] if asked is True else asked
            found[kind] = [names] if isinstance(names, str) else list(names)
    return found


def take_density_requests(
    model: pm.Model, terms: Sequence[Term], kwargs: dict[str, Any], is_on_copy: bool
) -> dict[str, list[str]]:
    """Refuse log densities that cannot be right, before any sampling. Those of a copy are left for afterwards."""
    requests = {}
    for kind, names in _asked_densities(model, kwargs).items():
        for term in terms:
            is_partial = term.field.clamp is not None
            if {output.name for output in term.rv.owner.outputs}.isdisjoint(names):
                continue
            if is_partial or (needs_missing_log_z(term) and (term.is_observed or term.parents)):
                check_likelihood_known(term.family, term.field.op.likelihood)
        if is_on_copy:
            requests[kind] = names
            kwargs["idata_kwargs"] = {key: value for key, value in kwargs["idata_kwargs"].items() if key != kind}
    return requests


def add_densities(
    idata: InferenceData,
    model: pm.Model,
    delegated: Sequence[Term],
    requests: dict[str, list[str]],
    kwargs: dict[str, Any],
) -> None:
    """Taken from a copy that leaves out only the terms that are out of reach. None of those was asked for."""
    # PyMC sets the one that is left out itself.
    settings = {key: value for key, value in (kwargs.get("compile_kwargs") or {}).items() if key != "on_unused_input"}
    for kind, names in requests.items():
        source = delegated_copy(model, [term for term in delegated if not term.family.is_tractable])
        # PyMC cannot compute densities on a model with initial values.
        source.rvs_to_initial_values.update(dict.fromkeys(source.free_RVs))
        getattr(pm.stats, f"compute_{kind}")(
            idata, var_names=names, model=source, progressbar=False, compile_kwargs=settings
        )
    if {"dims", "coords"} & set(kwargs.get("idata_kwargs") or ()):
        for kind, like in _LABELLED_LIKE.items():
            _label_like(idata, kind, result_group(idata, like))


def _label_like(idata: InferenceData, kind: str, reference: xr.Dataset | None) -> None:
    """PyMC labels densities by the model's own dimensions only, and not by those in `idata_kwargs`."""
    if reference is None or (group := result_group(idata, kind)) is None:
        return
    labelled = {}
    for name, density in group.data_vars.items():
        like = reference.get(name, density)
        dims = [dim for dim in like.dims if dim not in ("chain", "draw")][: density.ndim - 2]
        if tuple(like.sizes[dim] for dim in dims) == density.shape[2:]:
            coords = {"chain": density["chain"], "draw": density["draw"], **{dim: like[dim] for dim in dims}}
            density = xr.DataArray(density.data, coords, list(coords), attrs=density.attrs)
        labelled[name] = density
    set_group(idata, kind, xr.Dataset(labelled, attrs=group.attrs))
