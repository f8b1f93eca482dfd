"""From a table of answers to a PyMC model of the network behind them."""

import logging
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pymc.exceptions import ImputationWarning
from pytensor.tensor.variable import TensorVariable

from .._base.builders import complete
from .._base.graph import Graph, check_graph
from .._base.groups import describe_groups, split_groups
from .._base.items import read_frame, read_items
from .._base.levels import Levels, Scores
from .._base.missing import Missing
from .._base.naming import in_label_order, label_text
from .._base.states import BINARY, CategoricalSpace
from .._results import layout
from .._results.groups import contrast_labels
from .categorical import Ordinal
from .distributions import Ising
from .network_priors import NetworkPriors, threshold_dims
from .survey import Survey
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
) -> pm.Model:
    r"""A PyMC model of the network behind yes/no, Likert or mixed items, for `sample`.

    .. math:: p(x) \propto \exp\Big(\sum_i \mu_i(x_i) + \sum_{i<j} J_{ij} x_i x_j\Big), \quad \mu_i(0) = 0

    Answers :math:`x_i` are scored 0, 1, 2 and so on. Missing cells are taken as missing at random, and no row is
    dropped. How each column was read is logged.

    The model has the couplings ``J`` (edge), the ``thresholds`` :math:`\mu` (item, and score if any item has more than
    two) and the answers ``x`` (row, item). With groups, ``J`` and ``thresholds`` have one row per group, ``shared`` is
    the mean of the groups' couplings, and ``difference`` (contrast, edge) is the difference for each pair of groups.

    Under the default priors, reversing an item, shifting its scale, or reordering items or groups changes nothing but
    signs and labels.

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
        Whether each coupling, and each difference, may be exactly zero. `edge_table` then gives the evidence for it.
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
        - ``"inclusion"``: 0.5, the probability that an edge exists.
        - ``"thresholds"``: a wide Normal for each level, with the scores centred on their means.
        - ``"difference"``: as for a coupling, with its own τ, whose prior median is 0.15.
        - ``"difference_inclusion"``: Beta(1, 9). Two groups differ in about one edge in ten, and possibly in none.

        An inclusion probability is a number, one number per edge, or a ``pm.Beta.dist``. The others are a scalar
        distribution such as ``pm.Cauchy.dist(0, 2.5)``, or a function of ``name`` and ``dims`` that adds the variable
        to the model.

    Returns
    -------
    pymc.Model
    """
    if not isinstance(select, bool | np.bool_):
        raise TypeError(f"`select` must be True or False, not {select!r}. Inclusion probabilities go in `priors`.")
    frame, grouping = split_groups(read_frame(data), groups)
    if graph is not None:
        frame = _in_graph_order(frame, check_graph(graph))
    items = read_items(frame, levels, missing)
    labels = list(frame.columns)
    graph = complete(labels) if graph is None else Graph(graph.n_nodes, graph.edges, labels=labels)
    survey = Survey(items, grouping)
    chosen = NetworkPriors(priors, survey, graph, bool(select))
    with pm.Model(coords=_coords(survey, graph), model=None) as model:
        J = chosen.couplings() if graph.n_edges else None
        _observe(survey, graph, J, chosen.thresholds(J))
    survey.attach(terms_of(model)[0].field.whole)
    _logger.info(items.describe() + describe_groups(grouping))
    return model


def fitted_model(survey: Survey, graph: Graph) -> pm.Model:
    """A model whose free variables are a result's `J` and `thresholds`, for the likelihood of these rows."""
    leading = ["group"] * (survey.groups is not None)
    with pm.Model(coords=_coords(survey, graph), model=None) as model:
        J = pm.Flat("J", dims=(*leading, "edge")) if graph.n_edges else None
        _observe(survey, graph, J, pm.Flat("thresholds", dims=threshold_dims(survey)))
    return model


def _in_graph_order(frame: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    if frame.shape[1] != graph.n_nodes:
        raise ValueError(f"The graph has {graph.n_nodes} nodes, but the data have {frame.shape[1]} items.")
    return in_label_order("the data", frame, graph.labels).set_axis(graph.labels, axis=1) if graph.labels else frame


def _coords(survey: Survey, graph: Graph) -> dict[str, Any]:
    index, columns = survey.items.scores.axes
    n_levels = survey.items.n_levels
    items = list(columns if columns.inferred_type == "integer" else map(label_text, columns))
    coords = {
        "row": index if index.is_unique and index.inferred_type in ("integer", "string") else range(len(index)),
        "item": items,
        "item_score": [
            f"{item}: {score}" for item, count in zip(items, n_levels, strict=True) for score in range(count)
        ],
    }
    if graph.n_edges:
        coords["edge"] = graph.edge_labels
    if n_levels.max() > 2:
        coords["score"] = range(1, n_levels.max())
    if survey.groups is not None:
        coords |= {"group": survey.groups.names, "contrast": contrast_labels(survey.groups.names)}
    return coords


def _observe(survey: Survey, graph: Graph, couplings: TensorVariable | None, thresholds: TensorVariable) -> None:
    items = survey.items
    if survey.groups is not None:
        couplings = None if couplings is None else couplings[survey.groups.of_rows]
        thresholds = thresholds[survey.groups.of_rows]
    J = 0.0 if couplings is None else couplings
    # A result's observed_data has no table if cells are missing, and predictive checks need one.
    pm.Data(layout.scores_name("x"), survey.table, dims=("row", "item"))
    is_binary = items.n_levels.max() == 2
    scores = Scores.of(survey.table, BINARY if is_binary else CategoricalSpace.of(items.n_levels))
    shared: dict[str, Any] = {"graph": graph, "observed": scores, "dims": ("row", "item"), "dtype": "int8"}
    with warnings.catch_warnings():
        # The log says so.
        warnings.simplefilter("ignore", ImputationWarning)
        if is_binary:
            Ising("x", J, thresholds, encoding="binary", **shared)
        else:
            Ordinal("x", J, thresholds, n_states=items.n_levels, **shared)
