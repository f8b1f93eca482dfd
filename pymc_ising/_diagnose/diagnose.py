"""From a result to a diagnosis, with the checks of the run as a whole."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from .._base.checks import check_number, some_of
from .._compat import InferenceData
from .._results.reading import Result
from .field_checks import check_field
from .fields import FieldDraws, find_fields, is_binary_array
from .modes import explain_disagreement
from .parameter_checks import NOT_MIXED, check_parameter, check_selection, some_elements
from .report import Diagnosis, Findings
from .statistics import COLUMNS, Limits

_FEWEST_DRAWS = 50
# Fewer divergences than this, as a share of the draws, are a note.
_DIVERGENT_SHARE = 1e-3


def diagnose(
    idata: InferenceData, *, var_names: str | Iterable[str] | None = None, max_rhat: float = 1.05, min_ess: float = 100
) -> Diagnosis:
    """Check whether draws can be trusted, in a way that makes sense for discrete fields.

    ArviZ's R-hat and ESS are applied to a field's energy, its magnetization and its pooled sites, and to each element
    of any other variable. A site that is certain or clamped is not a problem, but a chain in which no free site changes
    always is. A global sign flip, or label switching, is distinguished from real disagreement. It is harmless only if
    the sampler recorded that the model is symmetric. R-hat and ESS are those of Vehtari, Gelman, Simpson, Carpenter and
    Bürkner (2021). If parameters differ between chains that have each settled, one problem says whether swapped
    labels explain that, or the chains are in different modes.

    Under selection, an edge that is always in or always out is not a problem. An inclusion probability is reported if
    its Monte Carlo error is above 0.5 / √`min_ess`, or if the chains disagree on it. Thresholds of levels that nobody
    chose are not checked, because the likelihood is nearly flat in them. `sample` applies these checks with their
    defaults.

    Parameters
    ----------
    idata
        A result of `pymc.sample`, `sample` or `simulate`.
    var_names
        The variables to check. By default, all.
    max_rhat, min_ess
        The largest rank-normalised split R-hat, and the smallest bulk effective sample size over all chains,
        that pass. The defaults give means to a tenth of a standard deviation. For tail quantiles, use 1.01
        and 400.

    Returns
    -------
    Diagnosis
        ``.ok``, ``.problems``, ``.notes`` and ``.summary``.
    """
    limits = Limits(_check_limit("max_rhat", max_rhat, 1), _check_limit("min_ess", min_ess, 0))
    result = Result(idata)
    posterior, stats = result.posterior, result.stats
    chains = posterior["chain"].values.tolist()
    n_draws = posterior.sizes["draw"]
    fields, others = _choose(result, var_names)

    found = Findings()
    independent = any(field.independent for field in fields)
    if independent:
        found.notes.append("The draws are exact and independent, so there is no mixing to check.")
    else:
        found.add(_check_size(len(chains), n_draws))
    judged = None if independent or n_draws < _FEWEST_DRAWS else limits
    for field in fields:
        found.add(check_field(field, chains, judged))
    unmixed: list[tuple[xr.DataArray, Findings]] = []
    for described in map(result.variable, others):
        variable = described.draws
        if described.description.indicator:
            found.add(check_selection(described, result, chains, judged))
        elif described.description.uninformed:
            found.add(check_parameter(some_elements(variable, described.is_informed), chains, judged, must_move=True))
        elif is_binary_array(variable):
            # Beside a recorded field, it is most likely a function of that field, and may well be constant.
            field = FieldDraws(str(variable.name), "unknown", [variable])
            found.add(check_field(field, chains, judged, must_move=not fields))
        else:
            # A discrete value may be certain, but something in the chain has to move.
            must_move = variable.dtype.kind == "f" or (not fields and len(others) == 1)
            found.add(own := check_parameter(variable, chains, judged, must_move))
            if any(NOT_MIXED in problem for problem in own.problems):
                unmixed.append((variable, own))
    if unmixed:
        breach = limits.breach(pd.concat(table for _, own in unmixed for table in own.tables))
        if cause := explain_disagreement([variable for variable, _ in unmixed], breach, stats, chains):
            symptoms = [problem for _, own in unmixed for problem in own.problems]
            found.problems = [cause, *(problem for problem in found.problems if problem not in symptoms)]
    found.add(_check_divergences(stats))
    found.add(_check_method(posterior.attrs))
    tables = [table for table in found.tables if len(table)]
    return Diagnosis(found.problems, found.notes, pd.concat(tables) if tables else pd.DataFrame(columns=COLUMNS))


def _check_limit(name: str, value: float, least: float) -> float:
    if not check_number(name, value) >= least:
        raise ValueError(f"`{name}` must be at least {least}, not {value}.")
    return float(value)


def _choose(result: Result, var_names: str | Iterable[str] | None) -> tuple[list[FieldDraws], list[str]]:
    """The recorded fields that were asked for, and the names of the other variables."""
    posterior = result.posterior
    variables = {
        str(name): variable.transpose("chain", "draw", ...)
        for name, variable in posterior.data_vars.items()
        if {"chain", "draw"} <= set(variable.dims) and variable.size and np.dtype(variable.dtype).kind in "biuf"
    }
    fields = find_fields(variables, posterior.attrs, result.stats)
    in_fields = set().union(*(field.variables for field in fields))
    wanted = known = set(variables) | in_fields
    if var_names is not None:
        wanted = {var_names} if isinstance(var_names, str) else set(var_names)
        if unknown := sorted(wanted - known, key=str):
            raise ValueError(f"The result has no {some_of(unknown)}. Its variables are {some_of(variables, 20)}.")
    if not wanted:
        raise ValueError("There is no variable to check.")
    wanted = {result.description.parts.get(name, name) for name in wanted}
    return (
        [field for field in fields if wanted & field.variables],
        [name for name in variables if name in wanted - in_fields],
    )


def _check_size(n_chains: int, n_draws: int) -> Findings:
    found = Findings()
    if n_draws < _FEWEST_DRAWS:
        found.problems.append(
            f"The run is too short to judge: a chain has {n_draws} draw{'s' * (n_draws > 1)}, and the "
            f"checks need {_FEWEST_DRAWS}. Raise `draws`."
        )
    if n_chains == 1:
        found.notes.append(
            "There is one chain, so only its halves were compared, and a mode that it never left would go "
            "unseen. Run four chains."
        )
    return found


def _check_divergences(stats: xr.Dataset) -> Findings:
    found = Findings()
    if "diverging" in stats and (count := int(stats["diverging"].sum())):
        n_draws = stats.sizes["chain"] * stats.sizes["draw"]
        (found.problems if count > _DIVERGENT_SHARE * n_draws else found.notes).append(
            f"NUTS had {count:,} divergence{'s' * (count > 1)} in {n_draws:,} draws, so it may have missed "
            "part of the posterior. Raise `target_accept`, or write hierarchical priors in non-centred "
            "form."
        )
    return found


def _check_method(attrs: dict) -> Findings:
    """What `sample` recorded about its treatment of log Z."""
    found = Findings()
    method = str(attrs.get("ising_method", ""))
    if warning := attrs.get("ising_warning"):
        found.problems.append(str(warning))
    if "pseudo" in method:
        found.notes.append(
            "The draws come from a pseudo-likelihood. However well they mix, their intervals are too "
            "narrow: leave `likelihood` out for the full likelihood."
        )
    elif attrs.get("ising_approximate"):
        found.notes.append(
            f"The {method} step is approximate here, and R-hat and ESS cannot see its bias. To gauge that, "
            f'run again with more sweeps in `{method}=`, or with method="exact" if the model is small.'
        )
    return found
