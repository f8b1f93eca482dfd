"""The `log_likelihood` group of a result, for models whose log Z is costly or out of reach."""

import math
from collections.abc import Sequence

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from .._base.checks import RandomSeed, TooLargeError, as_generator, check_choice, check_number, some_of, warn
from .._base.memory import check_memory
from .._compat import InferenceData, inference_data, result_group, set_group
from .._likelihood.bridging import Allowance
from .._likelihood.by_draw import DrawLikelihoods, Posterior, log_likelihoods_by_draw
from .._simulation.batch import Batch
from .arguments import present_shape
from .compiled import in_terms_of, plain_function
from .copies import delegated_copy
from .fitted import as_fitted, in_model_order
from .terms import FlatParameters, Term, terms_of

METHODS = ("auto", "exact", "ais")
# Differences in elpd under about twice this count as small whatever the data.
_NOTABLE_ERROR = 2.0


def compute_log_likelihood(
    idata: InferenceData,
    model: pm.Model | None = None,
    *,
    var_names: Sequence[str] | None = None,
    extend_inferencedata: bool = True,
    method: str = "auto",
    elpd_mcse: float = 0.5,
    max_seconds: float = 120.0,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> InferenceData | xr.Dataset:
    """Add each row's log-likelihood at each draw to a result, for `arviz.loo` and `arviz.compare`, at any size.

    Missing cells are marginalised out, and rows with no observed cell are skipped. As in PyMC, a variable ``x`` with
    missing cells is recorded as ``x_observed``. Other kinds of observed variable are left to PyMC.

    Parameters
    ----------
    idata
        A result of `sample`.
    model
        The model that was sampled, or the same model with other observations. By default, the model in context. Items,
        answers and groups of a `network_model` are matched by label and scored as they were in the fit.
    var_names
        The observed variables to score. By default, all of them.
    extend_inferencedata
        Add the group to `idata`, replacing any existing one. If false, return the group alone.
    method
        ``"exact"`` sums log Z at every draw. ``"ais"`` estimates it by annealing, to the posterior's mean and from
        there to each draw. ``"auto"`` is exact where that takes at most half of `max_seconds`.
    elpd_mcse
        The target for the Monte Carlo error in elpd. Halving it takes four times as long.
    max_seconds
        The approximate time limit for annealing, per variable. Time is estimated from counts of operations, so that
        a seed gives the same result on any machine.
    progressbar
        Show progress once the work has lasted a second.
    random_seed
        The same seed gives the same estimates.

    Returns
    -------
    `idata`, or the group. The `attrs` of each of our variables hold ``ising_method`` (``"exact"`` or ``"ais"``),
    ``ising_mcse``, the typical Monte Carlo error of one value, and ``ising_elpd_mcse``, the error that annealing adds
    to elpd.

    Warns
    -----
    UserWarning
        If the error in elpd is over 2 and over twice the target, or if the weights are too uneven to estimate it.
    """
    model = pm.modelcontext(model)
    posterior = result_group(idata, "posterior")
    if posterior is None:
        raise TypeError("`idata` must be a result of `pymc_ising.sample`, with a `posterior` group.")
    check_choice("method", method, METHODS)
    allowance = Allowance(_check_positive("elpd_mcse", elpd_mcse), _check_positive("max_seconds", max_seconds))
    rng = as_generator(random_seed)
    names = _read_names(model, var_names)
    terms = terms_of(model)
    ours = {_observed_name(term): as_fitted(model, term, idata) for term in terms if _observed_name(term) in names}
    for _, term in ours.values():
        _check_servable(term, method)
    group = _by_pymc(posterior, model, terms, [name for name in names if name not in ours], progressbar)
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    for name, (own, term) in ours.items():
        states = term.rows.known
        answered = np.flatnonzero(states.any(axis=1))
        what = f"The log-likelihoods of {len(answered):,} rows at {math.prod(shape):,} draws"
        check_memory(8.0 * math.prod(shape) * len(answered), what, "Thin the draws.")
        draws = _parameters_by_draw(own, term, in_model_order(posterior, own), answered)
        found = log_likelihoods_by_draw(draws, math.prod(shape), states[answered], method, allowance, rng, progressbar)
        _warn_of_error(name, found, allowance)
        group[name] = _labelled(own, term, posterior, answered, found)
    if not extend_inferencedata:
        return group
    set_group(idata, "log_likelihood", group)
    return idata


def _check_positive(name: str, value: float) -> float:
    if not 0 < check_number(name, value) < math.inf:
        raise ValueError(f"`{name}` must be positive and finite, not {value}.")
    return float(value)


def _read_names(model: pm.Model, var_names: Sequence[str] | None) -> list[str]:
    observed = [rv.name for rv in model.observed_RVs]
    if not observed:
        raise ValueError("The model has no observed variable, and so no likelihood.")
    asked = observed if var_names is None else [var_names] if isinstance(var_names, str) else var_names
    names = [f"{name}_observed" if f"{name}_observed" in observed else name for name in asked]
    if unknown := [name for name in names if name not in observed]:
        raise ValueError(f"`var_names` has {some_of(unknown)}, but the observed variables are {some_of(observed)}.")
    return names


def _observed_name(term: Term) -> str:
    return term.name if term.field.clamp is None else f"{term.name}_observed"


def _check_servable(term: Term, method: str) -> None:
    if term.field.op.likelihood == "pseudo":
        raise ValueError(
            f'{term.name!r} has likelihood="pseudo", so its draws are not from the posterior that leave-one-out '
            "reweights. Sample the full likelihood to compare models."
        )
    if method == "exact" and not term.family.is_tractable:
        raise TooLargeError(f'The exact log Z of {term.family} is out of reach. Leave `method` at "auto".')


def _by_pymc(
    posterior: xr.Dataset, model: pm.Model, terms: Sequence[Term], names: list[str], progressbar: bool
) -> xr.Dataset:
    if not names:
        return xr.Dataset()
    source = delegated_copy(model, terms)
    # PyMC cannot compute densities on a model with initial values.
    source.rvs_to_initial_values.update(dict.fromkeys(source.free_RVs))
    options = {"model": source, "extend_inferencedata": False, "progressbar": progressbar}
    idata = inference_data({"posterior": in_model_order(posterior, model)})
    return xr.Dataset(dict(pm.compute_log_likelihood(idata, var_names=names, **options).data_vars))


def _parameters_by_draw(model: pm.Model, term: Term, posterior: xr.Dataset, rows: np.ndarray) -> Posterior:
    blocks = list(term.field.blocks)
    sources = _recorded_sources(model, blocks, posterior)
    inputs, blocks = in_terms_of(sources, blocks, model)
    term.check_size(flat := FlatParameters.of(term.family, blocks))
    function = plain_function(inputs, flat.blocks)
    arrays = [_draws_of(source, posterior) for source in sources]

    def parameters(number: int) -> Batch:
        values = (np.asarray(array[number], source.dtype) for array, source in zip(arrays, sources, strict=True))
        return Batch.from_flat(term.family, term.rows.batch_shape, function(*values), flat.lookups).of(rows)

    return parameters


def _recorded_sources(model: pm.Model, blocks: list[TensorVariable], posterior: xr.Dataset) -> list[TensorVariable]:
    """The free variables behind the parameters or, if the result left some out, the deterministics that it has."""
    recorded = [variable for variable in model.deterministics if variable.name in posterior]
    for candidates in (model.free_RVs, [*model.free_RVs, *recorded]):
        reached = set(ancestors(blocks, [*candidates, *model.observed_RVs]))
        sources = [variable for variable in candidates if variable in reached]
        if not (absent := [source.name for source in sources if source.name not in posterior]):
            return sources
    raise ValueError(
        f"The result has no draws of {some_of(absent)} with the model's labels. Pass the model that was sampled, and "
        "keep all of their draws."
    )


def _draws_of(source: TensorVariable, posterior: xr.Dataset) -> np.ndarray:
    values = posterior[source.name].transpose("chain", "draw", ...).values
    shape = present_shape(source)
    if None not in shape and values.shape[2:] != shape:
        raise ValueError(
            f"A draw of {source.name!r} has shape {values.shape[2:]}, but the model gives it {shape}. Pass the model "
            "that was sampled."
        )
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def _warn_of_error(name: str, found: DrawLikelihoods, allowance: Allowance) -> None:
    if not found.is_reliable:
        warn(
            f"The annealing weights for {name!r} are very uneven, so elpd may be off by more than its Monte Carlo "
            f"error of {found.elpd_mcse:.2g}. Raise `max_seconds`."
        )
    elif found.elpd_mcse > max(_NOTABLE_ERROR, 2 * allowance.error):
        warn(
            f"The elpd of {name!r} has a Monte Carlo error of {found.elpd_mcse:.1f}, which `arviz.compare` does not "
            f"know of. If models differ by less than about {3 * found.elpd_mcse:.0f}, raise `max_seconds`."
        )


def _labelled(
    model: pm.Model, term: Term, posterior: xr.Dataset, answered: np.ndarray, found: DrawLikelihoods
) -> xr.DataArray:
    """With the variable's own batch dimensions. If rows were left out, the others keep their coordinates."""
    name = _observed_name(term)
    batch_shape = term.rows.batch_shape
    given = model.named_vars_to_dims.get(term.name) or [None] * len(batch_shape)
    dims = [given[axis] or f"{name}_dim_{axis}" for axis in range(len(batch_shape))]
    coords = {dim: list(model.coords.get(dim) or range(size)) for dim, size in zip(dims, batch_shape, strict=True)}
    if len(answered) < term.rows.count:
        labels = [coords[dims[0]][row] for row in answered] if len(dims) == 1 else answered.tolist()
        coords = {dims[0] if len(dims) == 1 else f"{name}_dim_0": labels}
    coords = {"chain": posterior["chain"].values, "draw": posterior["draw"].values, **coords}
    attrs = {"ising_method": found.method, "ising_mcse": found.mcse, "ising_elpd_mcse": found.elpd_mcse}
    return xr.DataArray(
        found.values.reshape([len(labels) for labels in coords.values()]), coords, list(coords), attrs=attrs
    )
