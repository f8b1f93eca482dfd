"""`pm.sample` for models whose log Z is costly or out of reach."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeGuard

import numpy as np
import pymc as pm
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors

from .._base.checks import check_choice, some_of
from .._compat import InferenceData, fold_backend, forward_nuts_settings, result_group
from .arguments import has_dims
from .claims import claimed_variables
from .compiled import Point
from .copies import delegated_copy, lowered_model
from .draw_store import LeanStore, store_for
from .network_priors import BOOKKEEPING
from .posterior import report
from .posterior.exchange import Exchange
from .posterior.langevin import Langevin
from .posterior.mass import gather_nuts_settings, use_dense_nuts
from .posterior.progress import counting_steps
from .posterior.record import record
from .posterior.routes import METHODS, OtherSampler, Route, choose_route
from .steps.gibbs import FieldGibbs
from .survey import survey_of
from .terms import Term, parents_of, start_of, terms_of
from .trace import (
    add_densities,
    check_trace_size,
    completed_tables,
    label_missing_cells,
    needs_missing_log_z,
    run_length,
    take_density_requests,
)
from .variables import FieldRV, field_of

_HIDDEN_SWEEPS = 30
_STEPS = {"exchange": Exchange, "langevin": Langevin}
_OPTIONS = {"exchange": ("sweeps", "steps"), "langevin": ("sweeps", "steps", "step_size")}


def sample(
    draws: int = 1000,
    *,
    method: str = "auto",
    exchange: dict[str, Any] | None = None,
    langevin: dict[str, Any] | None = None,
    model: pm.Model | None = None,
    **kwargs: Any,
) -> InferenceData:
    """Draw from the full-likelihood posterior, for `Ising`, `Potts`, `Ordinal`, `Pairwise` or `RBM` variables.

    Unlike `pm.sample`, it also works where log Z is too costly to compute. The chosen method samples the free variables
    that the couplings and fields depend on. All other variables keep their usual steps.

    Parameters
    ----------
    draws
        The number of draws per chain.
    method
        ``"exact"`` is `pm.sample` with the exact log Z. ``"exchange"`` suits models with few parameters. It is exact if
        its auxiliary data can be drawn exactly; otherwise it tunes and checks the length of the chains that draw them.
        ``"langevin"`` suits many parameters and the selection of edges, written ``included * slab``, and is
        approximate. ``"auto"`` chooses by cost, and logs its reason.
    exchange, langevin
        Settings for that step, if it is used: ``"sweeps"`` of its auxiliary chains and ``"steps"`` per draw, and
        the Langevin ``"step_size"`` (at most 0.5; a smaller one is more accurate and slower). All are tuned by default.
    model
        By default, the model in context.
    **kwargs
        As for `pm.sample`.

    Returns
    -------
    The result of `pm.sample`. The posterior's `attrs` hold ``ising_method`` (one of the three, or
    ``"pseudo"``), ``ising_reason``, ``ising_approximate`` (0 or 1), ``ising_sweeps`` and any
    ``ising_warning``. Of a table ``x`` with missing cells it holds only those cells, ``x_unobserved``, unless
    `var_names` asks for ``x``.

    Raises
    ------
    ValueError
        If no method can sample the model, if an argument needs a log Z that is too costly to compute, or if the draws
        would not fit in memory.

    Warns
    -----
    UserWarning
        If the auxiliary chains mix too slowly for the result to be trusted.
    """
    original = pm.modelcontext(model)
    check_choice("method", method, METHODS)
    options = {
        "exchange": _read_options("exchange", exchange),
        "langevin": _read_options("langevin", langevin),
    }
    fold_backend(kwargs)
    gather_nuts_settings(kwargs)
    forward_nuts_settings(kwargs)
    model = lowered_model(original)
    _refuse_minibatches(model, method)
    terms = terms_of(model)
    for survey in filter(None, (survey_of(term.field.whole) for term in terms)):
        survey.check_unchanged(model)
        if kwargs.get("var_names") is not None:
            kept = [*kwargs["var_names"], *(name for name in BOOKKEEPING if name in model)]
            kwargs["var_names"] = list(dict.fromkeys(kept))
    pseudo = _pseudo_names(model)
    if kwargs.get("initvals"):
        kwargs["initvals"] = _by_name(kwargs["initvals"])
    point = start_of(model, parents_of(terms))
    route = choose_route(terms, method, point, _foreign_samplers(model, kwargs))
    # A constant that is out of reach can be left out as well, so long as no log-likelihood is taken from the
    # copy.
    constant = [term for term in terms if term.is_observed and not term.parents and needs_missing_log_z(term)]
    delegated = [*route.served, *constant]
    if delegated:
        _check_given_steps(kwargs)
    densities = take_density_requests(model, terms, kwargs, is_on_copy=bool(delegated))

    label = _label(route, pseudo)
    if not kwargs.get("quiet"):
        report.logger.info(f"Ising method: {label}, because {_reason(route, pseudo)}.")
    checks_here = kwargs.get("compute_convergence_checks", True) and kwargs.get("return_inferencedata", True)
    if checks_here:
        kwargs["compute_convergence_checks"] = False
    tables = completed_tables(terms, kwargs)
    working = delegated_copy(model if delegated else original, delegated) if delegated or tables else original
    for name in tables:
        working.deterministics.remove(working[name])
    if not delegated and model is original:
        use_dense_nuts(model, terms, kwargs)
    with working:
        outputs = _add_step(route, working, point, options[route.method], draws, kwargs) if route.served else []
        if route.served and kwargs.get("trace") is None:
            kwargs["trace"] = store_for(working, kwargs)
        check_trace_size(model, tables, [working[name] for name in outputs], draws, kwargs)
        is_counted = route.served and route.method == "langevin"
        with counting_steps(*run_length(kwargs), draws, kwargs) if is_counted else nullcontext(kwargs) as arguments:
            result = pm.sample(draws, model=working, **arguments)
    if route.served:
        # The last chain's metric can be as large as its draws.
        kwargs["step"][0].reset_tuning()
    if isinstance(trace := kwargs.get("trace"), LeanStore):
        trace.fill(result)

    attributes = {"ising_method": label, "ising_reason": _reason(route, pseudo), **_judge(result, route, pseudo)}
    if _is_stored(trace):
        trace.posterior.attrs.update(attributes)
    if result_group(result, "posterior") is not None:
        record(result, model, terms, outputs)
        label_missing_cells(result, model, terms)
        if checks_here and not kwargs.get("quiet"):
            report.log_convergence(result, model)
        result["posterior"].attrs.update(attributes)
        add_densities(result, model, delegated, densities, kwargs)
    return result


def _read_options(name: str, options: Any) -> dict[str, Any]:
    if not isinstance(options, dict | None):
        raise TypeError(f'`{name}` must be a dict such as {{"sweeps": 50}}. To choose it, pass method="{name}".')
    if unknown := set(options or ()) - set(_OPTIONS[name]):
        raise ValueError(f"`{name}` takes {some_of(_OPTIONS[name])}, not {some_of(sorted(unknown))}.")
    return dict(options or {})


def _given_steps(kwargs: dict[str, Any]) -> list:
    step = kwargs.get("step")
    return [] if step is None else list(step) if isinstance(step, Sequence) else [step]


def _check_given_steps(kwargs: dict[str, Any]) -> None:
    if names := [value.name for step in _given_steps(kwargs) for value in step.vars if has_dims(value)]:
        raise ValueError(
            f"`step` cannot take {some_of(names)} here, as they come from `pymc.dims`. Leave it out, and give a "
            'step its settings by name, as in `nuts={"max_treedepth": 12}`.'
        )


def _foreign_samplers(model: pm.Model, kwargs: dict[str, Any]) -> list[OtherSampler]:
    cure = 'Use a graph whose log Z is within reach, or give the variable likelihood="pseudo".'
    foreign = [OtherSampler(f"the step {step.__name__}", {v}, cure) for v, step in claimed_variables(model).items()]
    foreign.append(OtherSampler("`step`", {v for step in _given_steps(kwargs) for v in getattr(step, "vars", ())}))
    if kwargs.get("nuts_sampler") not in (None, "pymc"):
        foreign.append(OtherSampler("`nuts_sampler`", set(model.value_vars)))
    return foreign


def _refuse_minibatches(model: pm.Model, method: str) -> None:
    """`total_size` scales a variable's `logp`, of which our steps take no notice."""
    for rv in model.basic_RVs:
        field = field_of(rv.owner.inputs[0]) if isinstance(rv.owner.op, MinibatchRandomVariable) else None
        if field is None or field.op.likelihood == "pseudo":
            continue
        if method in _STEPS or not field.family.is_tractable:
            raise ValueError(
                f"{rv.name!r} has a `total_size`, which only the exact log Z can serve, and "
                f"{f'method={method!r} does without it' if field.family.is_tractable else 'that is out of reach'}. "
                'Observe all the rows and leave `total_size` out, or give likelihood="pseudo" to `pymc.fit`.'
            )


def _add_step(
    route: Route, model: pm.Model, point: Point, options: dict, draws: int, kwargs: dict[str, Any]
) -> list[str]:
    """Returns the names of the variables that the step added to the model."""
    parents = parents_of(route.served)
    given = _given_steps(kwargs)
    nuts = {**kwargs.get("nuts", {}), **kwargs}
    if route.method == "langevin" and "target_accept" in nuts:
        options["target_accept"] = nuts["target_accept"]
    if route.method == "langevin" and not kwargs.get("quiet"):
        options["announced_draws"] = draws
    step = _STEPS[route.method](
        parents,
        model=model,
        terms=route.served,
        point=point,
        compile_kwargs=kwargs.get("compile_kwargs"),
        **options,
    )
    others = {*claimed_variables(model), *(value for each in given for value in each.vars)}
    # The step also takes the hyperparameters that it can serve, unless another has them.
    step.vars = [value for value in step.vars if value not in others]
    taken = {*step.vars, *others}
    if taken.issuperset(model.continuous_value_vars):
        # PyMC would refuse settings for a NUTS that it does not use.
        for name in ("nuts", "target_accept", "nuts_sampler_kwargs"):
            kwargs.pop(name, None)
    if kwargs.get("tune") is not None:
        kwargs["tune"] = max(kwargs["tune"], step.least_tuning_draws)
    # Ours goes first, so that no hyperparameter is drawn while the couplings are all exactly zero.
    kwargs["step"] = [step, *given, *_gibbs_steps(route.served, model, taken, kwargs)]
    if kwargs.get("var_names") is not None:
        kwargs["var_names"] = [*kwargs["var_names"], *step.outputs]
    return step.outputs


def _gibbs_steps(terms: Sequence[Term], model: pm.Model, taken: set, kwargs: dict[str, Any]) -> list:
    """The usual steps for hidden cells, with more sweeps: they hold the parameters back, and cost far less."""
    steps = []
    for term in terms:
        rv = model[term.rv.name]
        kind = next(kind for kind in FieldGibbs.__subclasses__() if kind.competence(rv, False))
        if term.is_observed or model.rvs_to_values[rv] in taken:
            continue
        settings = kwargs.get(kind.name, {})
        step = kind([rv], model=model, **{"compile_kwargs": kwargs.get("compile_kwargs"), **settings})
        if settings.get("sweeps") is None and not step._conditional.children.coupled:
            hidden_share = 1 if term.field.clamp is None else np.mean(term.field.clamp == 0)
            step.sweeps = max(step.sweeps, math.ceil(_HIDDEN_SWEEPS * hidden_share))
        steps.append(step)
    taken = taken.union(*(step.vars for step in steps))
    left = [rv for rv in model.free_RVs if model.rvs_to_values[rv] not in taken]
    for step in steps:
        # PyMC would refuse settings for a step that it does not make itself.
        if not any(step.competence(rv, False) for rv in left):
            kwargs.pop(step.name, None)
    return steps


def _pseudo_names(model: pm.Model) -> list[str]:
    """Also those that wrap such a variable, as a mixture or a minibatch does."""

    def uses_pseudo(rv: Any) -> bool:
        others = [other for other in model.basic_RVs if other is not rv]
        ops = [x.owner.op for x in ancestors([rv], others) if x.owner and x not in others]
        return any(isinstance(op, FieldRV) and op.likelihood == "pseudo" for op in ops)

    return [rv.name for rv in model.basic_RVs if uses_pseudo(rv)]


def _by_name(initvals: Any) -> Any:
    """The model's copy has variables of its own, and PyMC would ignore the original's."""
    if isinstance(initvals, Mapping):
        return {getattr(key, "name", key): value for key, value in initvals.items()}
    return [one and _by_name(one) for one in initvals]


def _label(route: Route, pseudo: list[str]) -> str:
    if not pseudo:
        return route.method
    return f"{route.method}+pseudo" if route.served else "pseudo"


def _reason(route: Route, pseudo: list[str]) -> str:
    reasons = [route.reason] if route.served or not pseudo else []
    if route.method == "langevin":
        reasons.append("this step is approximate")
    if pseudo:
        reasons.append(f"{some_of(pseudo)} asked for the pseudo-likelihood, whose intervals are too narrow")
    return "; ".join(reasons)


def _judge(result: Any, route: Route, pseudo: list[str]) -> dict[str, Any]:
    """Warn of a run that cannot be trusted, and return the attributes that describe it."""
    stats = _step_stats(result, route.method) if route.served else {}
    attributes = report.settings(route.method, stats)
    is_approximate = route.method == "langevin" or attributes.get("ising_sweeps") or pseudo
    attributes["ising_approximate"] = int(bool(is_approximate))
    if stats and (doubt := report.doubt(route.method, stats)):
        warnings.warn(doubt, report.MixingWarning, stacklevel=3)
        attributes["ising_warning"] = doubt
    return attributes


def _is_stored(trace: Any) -> TypeGuard[Any]:
    """Whether it is a `ZarrTrace`. Importing that class needs zarr."""
    return hasattr(trace, "to_inferencedata")


def _step_stats(result: Any, method: str) -> dict[str, np.ndarray]:
    names = _STEPS[method].stats_dtypes_shapes
    result = result.to_inferencedata() if _is_stored(result) else result
    if (group := result_group(result, "sample_stats")) is not None:
        stats = {name: group[name].values for name in names}
    elif hasattr(result, "get_sampler_stats"):
        stats = {name: np.atleast_2d(result.get_sampler_stats(name, combine=False)) for name in names}
    else:
        return {}
    return stats if all(values.size for values in stats.values()) else {}
