"""Matching a model, which may hold other rows, to a result that was sampled before."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from .._base.checks import some_of
from .._base.groups import Groups
from .._base.missing import answer_key
from .._base.naming import label_text, label_texts, places_of
from .._compat import InferenceData, result_group
from .._results import layout
from .._results.description import FieldDescription, description_of
from .._studies.regressors import Study
from .coords import check_orders
from .network import fitted_model
from .posterior.record import describe_field
from .survey import Survey, survey_of
from .terms import Term, terms_of

_COMPARED = {
    "family": "distribution",
    "encoding": "coding",
    "n_states": "numbers of levels",
    "labels": "nodes",
    "columns": "order of columns",
    "edges": "edges",
    "levels": "states",
}


def in_model_order(posterior: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """The model's variables, with their labels in its order. Those that lack some of its labels are left out."""
    found = {}
    for name in set(model.named_vars).intersection(posterior.data_vars):
        draws = posterior[name]
        dims = model.named_vars_to_dims.get(name) or ()
        numbered = [f"{name}_dim_{axis}" for axis in range(model[name].ndim)]
        order = [dim or default for dim, default in zip([*dims, *[None] * len(numbered)], numbered, strict=False)]
        draws = draws.transpose("chain", "draw", *(order if set(order) <= set(draws.dims) else [...]))
        picks = {dim: _picks(draws.get_index(dim), model.coords.get(dim)) for dim in draws.dims[2:]}
        if all(own is not None for own in picks.values()):
            found[name] = draws.isel({dim: own for dim, own in picks.items() if own != [*range(draws.sizes[dim])]})
    return xr.Dataset(found, {dim: posterior[dim] for dim in ("chain", "draw")})


def _picks(found: pd.Index, labels: tuple | None) -> list[int] | None:
    """Without labels in the model, any numbers are positions."""
    if labels is None:
        return places_of(range(len(found)), found) or [*range(len(found))]
    is_same = label_texts(found.tolist()) == label_texts(labels)
    return [*range(len(found))] if is_same else places_of(labels, found)


def as_fitted(model: pm.Model, term: Term, idata: InferenceData) -> tuple[pm.Model, Term]:
    """The same term, if it is the one that was sampled. That of `network_model` is put on the fitted scales."""
    check_orders(term.field.whole.owner.inputs[0], is_strict=True)
    fitted = description_of(result_group(idata, "posterior")).fields.get(term.name)
    if survey := survey_of(term.field.whole):
        survey.check_unchanged(model)
        if fitted and fitted.levels:
            model = fitted_model(_on_fitted_scales(survey, fitted), fitted.graph)
            return model, terms_of(model)[0]
        _check_same_rows(model, term, idata)
    if fitted is not None:
        present = describe_field(term, fitted.edges is not None)
        for key, words in _COMPARED.items():
            own, theirs = getattr(present, key), getattr(fitted, key)
            if own != theirs and None not in (own, theirs):
                now, then = (some_of([each] if isinstance(each, str) else each) for each in (own, theirs))
                raise ValueError(
                    f"{term.name!r} has other {words} than it was sampled with: {now} in place of {then}. Build the "
                    "model as it was then."
                )
    return model, term


def _on_fitted_scales(survey: Survey, fitted: FieldDescription) -> Survey:
    scores = survey.study.scores
    labels = fitted.labels or range(fitted.n_sites)
    if (places := places_of(labels, scores.columns)) is None:
        raise ValueError(
            f"The model's items, {some_of(scores.columns)}, are not those that were sampled, {some_of(labels)}. Pass a "
            "model of the same items."
        )
    columns = {}
    for label, place, levels in zip(labels, places, fitted.levels or (), strict=True):
        known = {answer_key(level): score for score, level in enumerate(levels)}
        answers = survey.items.levels[place]
        chosen = {score: answers[int(score)] for score in scores.iloc[:, place].dropna().unique()}
        if strays := [answer for answer in chosen.values() if answer_key(str(answer)) not in known]:
            raise ValueError(
                f"Column {label!r} holds {some_of(strays)}, but the result knows only {some_of(levels, 11)}. "
                "Code the answers as they were, or sample again with all of them in `levels`."
            )
        columns[label] = scores.iloc[:, place].map({old: known[answer_key(str(own))] for old, own in chosen.items()})
    n_levels = np.array([len(levels) for levels in fitted.levels or ()])
    items = replace(survey.items, scores=pd.DataFrame(columns, dtype=float), n_levels=n_levels)
    groups = _fitted_groups(survey.all_groups, fitted.groups) if fitted.groups else None
    return Survey.of(items, groups, _fitted_study(survey.study, items.scores, fitted), fitted.regressors)


def _fitted_study(study: Study, scores: pd.DataFrame, fitted: FieldDescription) -> Study:
    waves = fitted.regressors and fitted.regressors.waves
    wanted, keys = waves.keys if waves else [], [label_text(key.name) for key in study.keys]
    if keys != wanted:
        raise ValueError(
            f"The result's ids and time are [{some_of(wanted)}], but the model's are [{some_of(keys)}]. Pass the same "
            "`id` and `time` to `network_model`."
        )
    return study._replace(scores=scores)


def _fitted_groups(groups: Groups | None, names: list[str]) -> Groups:
    if groups is None or not set(groups.names) <= set(names):
        raise ValueError(
            f"The result has the groups {some_of(names)}, but the model has "
            f"{some_of(groups.names) if groups else 'none'}. Pass `groups` to `network_model`, with the same names."
        )
    return Groups(names, np.array([names.index(name) for name in groups.names])[groups.of_rows])


def _check_same_rows(model: pm.Model, term: Term, idata: InferenceData) -> None:
    """A result that does not say how its answers were scored serves only the table that it was sampled on."""
    name = layout.scores_name(term.name)
    recorded = (result_group(idata, "constant_data") or {}).get(name)
    if (
        recorded is None
        or [*map(label_text, recorded["item"].values.tolist())] != [*map(label_text, model.coords["item"])]
        or not np.array_equal(recorded.values, model[name].get_value())
    ):
        raise ValueError(
            "The result does not say how its answers were scored, so it can serve only the table that it was sampled "
            "on, in the same order. Pass that model, or sample again with `pymc_ising.sample`."
        )
