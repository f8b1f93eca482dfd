"""From a table of answers to a PyMC model of the network behind them."""

import logging
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.exceptions import ImputationWarning
from pymc.pytensorf import floatX
from pytensor.tensor.variable import TensorVariable

from .._base.builders import complete
from .._base.checks import some_of
from .._base.graph import Graph, check_graph
from .._base.groups import describe_groups
from .._base.items import Items, read_frame, read_items
from .._base.levels import Levels, Scores
from .._base.missing import Missing
from .._base.naming import in_label_order, label_text
from .._base.states import BINARY, CategoricalSpace
from .._markov.waves import Interval
from .._results import layout
from .._results.groups import contrast_labels
from .._studies.history import choose_person
from .._studies.levels import RowNetwork, row_network
from .._studies.reading import split_study
from .._studies.regressors import Study, check_independent, covariate_labels, describe_regressors, learn_description
from .categorical import Ordinal
from .distributions import Ising
from .network_priors import SLOPE_DIMS, NetworkPriors, threshold_dims, threshold_labels
from .survey import Survey, has_row_labels
from .terms import terms_of

_logger = logging.getLogger("pymc")


def network_model(
    data: ArrayLike,
    *,
    groups: Hashable | ArrayLike | None = None,
    select: bool = True,
    levels: Levels | None = None,
    missing: Missing | None = None,
    graph: Graph | None = None,
    priors: Mapping[str, Any] | None = None,
    covariates: Hashable | Sequence[Hashable] | ArrayLike | None = None,
    id: Hashable | list[Hashable] = None,
    time: Hashable = None,
    interval: Interval | None = None,
    person: Hashable | bool | None = None,
    quadratic: bool | Sequence[Hashable] = False,
) -> pm.Model:
    r"""A PyMC model of the network behind yes/no, Likert or mixed items, for `sample`.

    .. math:: p(x) \propto \exp\Big(\sum_i \mu_i(x_i) + \sum_{i<j} J_{ij} x_i x_j\Big), \quad \mu_i(0) = 0

    Answers :math:`x_i` are scored 0, 1, 2 and so on. Missing cells are taken as missing at random, and no row is
    dropped. How each column was read is logged.

    The model has the couplings ``J`` (edge), the ``thresholds`` :math:`\mu` (item, and score if any item has more than
    two) and the answers ``x`` (row, item). With groups, ``J`` and ``thresholds`` have one row per group, ``shared`` is
    the mean of the groups' couplings, and ``difference`` (contrast, edge) is the difference for each pair of groups.

    With covariates :math:`z`, the exponent gains :math:`\sum_{m,i} z_m B_{mi} x_i`, and :math:`B` is ``effects``
    (covariate, item). With `time`, the answers of the wave before are further covariates, whose :math:`B` is the
    directed network ``lagged`` (from_item, item), and ``J`` is the network within a wave. Groups share both.

    Under the default priors, reversing an item, shifting its scale, reordering items or groups, or changing a
    covariate's unit changes nothing but signs, units and labels.

    Parameters
    ----------
    data
        One row per person and one column per item: whole numbers such as 0/1, 1/2 or 1 to 5, yes/no words, booleans, or
        ordered categoricals. A column that looks like an id, is continuous, or has a stray code such as 99 raises an
        error.
    groups
        The name of the column that holds each row's group, or one group per row. Groups are sorted, unless they are
        categorical.
    select
        Whether each coupling, difference, effect and lagged effect may be exactly zero. `edge_table` then gives the
        evidence for it.
    levels
        The possible answers in order, for all items or in a dict by column. It is required for words other than yes and
        no, and for numbers that could be coding errors.
    missing
        The codes and labels that stand for a missing answer, such as ``[8, 9]`` or ``["Don't know"]``, for all items or
        in a dict by column.
    graph
        The edges that may exist, on the items' names. By default all. With no edges, the items are independent.
    priors
        Priors that replace the defaults below, by name and in unstandardised units. Here :math:`s_i` is an item's
        standard deviation, or ½ if that is more.

        - ``"coupling"``: Normal(0, τ / (:math:`s_i s_j`)), for an edge that exists. τ is estimated, and its prior
          median is 0.25.
        - ``"inclusion"``: The probability that an edge exists: 0.5, or learnt under Beta(1, 1) among more than 300.
        - ``"thresholds"``: a wide Normal for each level, with the scores centred on their means.
        - ``"difference"``: as for a coupling, with its own τ, whose prior median is 0.15.
        - ``"difference_inclusion"``: Beta(1, 9). Two groups differ in about one edge in ten, and possibly in none.
        - ``"effects"``, ``"lagged"``: as for a coupling, each with its own τ. A covariate's :math:`s` is its standard
          deviation, or half its range if it has two values.
        - ``"effects_inclusion"``, ``"lagged_inclusion"``: The same.

        An inclusion probability is a number, one number per edge, or a ``pm.Beta.dist``. The others are a scalar
        distribution such as ``pm.Cauchy.dist(0, 2.5)``, or a function of ``name`` and ``dims`` that adds the variable
        to the model.
    covariates
        The names of columns, or a table with the same rows: numbers, yes/no, or categories, each of which is compared
        with the first. They may not be missing.
    id, time, interval
        For data in long form, as in `fit_markov_chain`: the column or columns that identify a sequence, the column that
        orders it, and the time from one wave to the next, by default the shortest. In a diary, `id` includes the day.
        A row is modelled only if its sequence has answers one wave earlier. A missing cell of that earlier row is
        replaced, as a predictor, by its linear regression on the other predictors, which is an approximation.
    person
        The column of `id` that identifies a person: by default the first that neither holds dates nor has a name such
        as ``day``. If there are several people, and some have three rows or more, each person's usual levels are
        allowed for, so that ``J`` and ``lagged`` hold effects within people. They are corrected for the error in those
        levels, which is an approximation. False allows for no levels.
    quadratic
        True, or a list of items, for Blume–Capel thresholds: a parabola in the score, which has two parameters however
        many levels there are. It suits long scales on few people, if the answers have one peak or one trough.

    Returns
    -------
    pymc.Model
    """
    if not isinstance(select, bool | np.bool_):
        raise TypeError(f"`select` must be True or False, not {select!r}. Inclusion probabilities go in `priors`.")
    if time is None and not (interval is None and person in (None, False)):
        raise ValueError("`interval` and `person` are for waves. Name the column that orders them in `time`.")
    frame, grouping, table, keys = split_study(read_frame(data), groups, covariates, id, time)
    if graph is not None:
        frame = _in_graph_order(frame, check_graph(graph))
    items = read_items(frame, levels, missing)
    labels = list(frame.columns)
    graph = complete(labels) if graph is None else Graph(graph.n_nodes, graph.edges, labels=labels)
    study = Study(items.scores, table, keys)
    person = choose_person(keys[:-1], person)
    description = learn_description(study, grouping, interval, person) if keys or table.size else None
    survey = Survey.of(items, grouping, study, description)
    survey = replace(survey, graph=graph, is_quadratic=_read_quadratic(quadratic, items))
    _check_groups(survey)
    chosen = NetworkPriors(priors, survey, graph, bool(select))
    with pm.Model(coords=_coords(survey, graph), model=None) as model:
        J = chosen.couplings() if graph.n_edges else None
        network = row_network(graph, J, {name: chosen.slopes(name, J) for name in survey.blocks}, description)
        _observe(survey, network, chosen.thresholds(network))
    survey.attach(terms_of(model)[0].field.whole)
    regressors = describe_regressors(study, survey.regressors) if survey.regressors else ""
    _logger.info(items.describe() + describe_groups(grouping) + regressors)
    return model


def fitted_model(survey: Survey, graph: Graph) -> pm.Model:
    """A model whose free variables are a result's `J`, `thresholds` and slopes, for the likelihood of these rows."""
    leading = ["group"] * (survey.groups is not None)
    with pm.Model(coords=_coords(survey, graph), model=None) as model:
        J = pm.Flat("J", dims=(*leading, "edge")) if graph.n_edges else None
        slopes = {name: pm.Flat(name, dims=SLOPE_DIMS[name]) for name in survey.blocks}
        network = row_network(graph, J, slopes, survey.regressors.description if survey.regressors else None)
        _observe(survey, network, pm.Flat("thresholds", dims=threshold_dims(survey)))
    return model


def _read_quadratic(quadratic: Any, items: Items) -> np.ndarray:
    """With up to three levels, a parabola is no constraint."""
    labels = list(map(label_text, items.scores.columns))
    if isinstance(quadratic, bool | np.bool_):
        return bool(quadratic) & (items.n_levels > 3)
    if not (isinstance(quadratic, str) or np.iterable(quadratic)):
        raise TypeError(f"`quadratic` must be True, False or a list of items, not {quadratic!r}.")
    named = [quadratic] if isinstance(quadratic, str) else list(map(label_text, quadratic))
    if unknown := [name for name in named if name not in labels]:
        raise ValueError(f"`quadratic` names {some_of(unknown)}, but the items are {some_of(labels, 12)}.")
    return np.isin(labels, named) & (items.n_levels > 3)


def _check_groups(survey: Survey) -> None:
    if survey.groups is None or survey.regressors is None:
        return
    names, of_rows, _ = survey.groups
    if unpaired := [
        name for name, size in zip(names, np.bincount(of_rows, minlength=len(names)), strict=True) if not size
    ]:
        raise ValueError(
            f"No row of the groups {some_of(unpaired)} follows an earlier wave. Drop or merge such groups."
        )
    if layout.LEVELS not in survey.blocks:
        labels = covariate_labels(survey.regressors.description)
        check_independent(pd.DataFrame(survey.regressors.matrix[:, : len(labels)], columns=labels), of_rows)


def _in_graph_order(frame: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    if frame.shape[1] != graph.n_nodes:
        raise ValueError(f"The graph has {graph.n_nodes} nodes, but the data have {frame.shape[1]} items.")
    return in_label_order("the data", frame, graph.labels).set_axis(graph.labels, axis=1) if graph.labels else frame


def _coords(survey: Survey, graph: Graph) -> dict[str, Any]:
    index, columns = survey.items.scores.axes
    n_levels = survey.items.n_levels
    items = list(columns if columns.inferred_type == "integer" else map(label_text, columns))
    coords = {
        "row": index if has_row_labels(index) else range(len(index)),
        "item": items,
        "item_score": threshold_labels(survey, items),
    }
    if graph.n_edges:
        coords["edge"] = graph.edge_labels
    if n_levels.max() > 2:
        coords["score"] = range(1, n_levels.max())
    if survey.groups is not None:
        coords |= {"group": survey.groups.names, "contrast": contrast_labels(survey.groups.names)}
    if survey.regressors:
        covariates = covariate_labels(survey.regressors.description)
        coords["regressor"] = range(survey.regressors.matrix.shape[1])
        coords |= {SLOPE_DIMS[name][0]: covariates if name == layout.EFFECTS else items for name in survey.blocks}
    return coords


def _observe(survey: Survey, network: RowNetwork, thresholds: TensorVariable) -> None:
    items = survey.items
    graph, couplings, slopes = network
    if survey.groups is not None:
        couplings = couplings if couplings is None or couplings.ndim == 1 else couplings[survey.groups.of_rows]
        thresholds = thresholds[survey.groups.of_rows]
    J = 0.0 if couplings is None else couplings
    b = pt.dot(floatX(survey.regressors.matrix), pt.concatenate(slopes)) if survey.regressors else None
    for name, (values, dims) in survey.records.items():
        pm.Data(name, values, dims=dims)
    is_binary = items.n_levels.max() == 2
    scores = Scores.of(survey.table, BINARY if is_binary else CategoricalSpace.of(items.n_levels))
    shared: dict[str, Any] = {"graph": graph, "observed": scores, "dims": ("row", "item"), "dtype": "int8"}
    with warnings.catch_warnings():
        # The log says so.
        warnings.simplefilter("ignore", ImputationWarning)
        if is_binary:
            Ising("x", J, thresholds if b is None else thresholds + b, encoding="binary", **shared)
        else:
            Ordinal("x", J, thresholds, b=b, n_states=items.n_levels, **shared)
