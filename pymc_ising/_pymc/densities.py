"""The log-likelihoods and log priors that `sample` is asked for in `idata_kwargs`."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import xarray as xr

from .._compat import InferenceData, result_group, set_group
from .delegate import delegated_copy
from .missing import check_likelihood_known
from .terms import Term

# The group that has the dimensions of each kind of density.
_LABELLED_LIKE = {"log_likelihood": "observed_data", "log_prior": "posterior"}


def needs_missing_log_z(term: Term) -> bool:
    return term.field.op.likelihood != "pseudo" and not term.family.is_tractable


def take_density_requests(
    model: pm.Model, terms: Sequence[Term], kwargs: dict[str, Any], is_on_copy: bool
) -> dict[str, list[str]]:
    """Refuse log densities that cannot be right, before any sampling. Those of a copy are left for afterwards."""
    requests = {}
    idata_kwargs = dict(kwargs.get("idata_kwargs") or {})
    for kind, variables in (("log_likelihood", model.observed_RVs), ("log_prior", model.free_RVs)):
        if not (asked := idata_kwargs.get(kind)):
            continue
        names = [rv.name for rv in variables] if asked is True else [asked] if isinstance(asked, str) else list(asked)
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
