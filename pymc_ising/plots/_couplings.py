"""The networks in a result, a model or a dict of them: one table of edges for each panel of a figure."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from .._base.checks import check_level, some_of
from .._base.graph import Graph, check_graph
from .._base.naming import places_of
from .._compat import InferenceData, inference_data, result_group
from .._learn import BoltzmannFit
from .._models.base import GraphModel
from .._results.edges import summarise_edges
from .._results.network import NetworkDraws
from ._reading import Draws, draws_of, model_of

Network: TypeAlias = Draws | GraphModel | BoltzmannFit
Networks: TypeAlias = Network | Mapping[Hashable, Network]


class Panel(NamedTuple):
    """`table` has `mean`, `lower`, `upper` and `evidence` for each edge. `rule` says when an edge counts as present.

    `sds` are those of the items, where they are known.
    """

    title: str
    graph: Graph
    table: pd.DataFrame
    rule: str
    sds: np.ndarray | None = None

    @property
    def means(self) -> np.ndarray:
        """Zero for an edge that nobody was asked about."""
        return np.nan_to_num(self.table["mean"].to_numpy())

    @property
    def nodes(self) -> Sequence[Hashable]:
        return self.graph.labels or range(self.graph.n_nodes)

    def has(self, evidence: str) -> np.ndarray:
        return (self.table["evidence"] == evidence).to_numpy()

    def quantity(self, var_name: str) -> str:
        """What the table's numbers are."""
        if self.sds is None:
            return "coupling" if var_name == "J" else var_name
        return "standardised weight" if var_name == "J" else f"standardised {var_name}"


def read_panels(
    source: Networks, graph: Graph | None, var_name: str, level: float, threshold: float, raw: bool = False
) -> list[Panel]:
    """All have the nodes of the first, in its order. Unless `raw`, they hold standardised weights if any result can."""
    level = check_level(level)
    if not isinstance(source, Mapping) or isinstance(source, xr.Dataset | xr.DataTree | InferenceData):
        panels = _panels_of(source, graph, var_name, level, threshold)
    else:
        panels = [
            panel._replace(title=f"{name}: {panel.title}" if panel.title else str(name))
            for name, one in source.items()
            for panel in _panels_of(one, graph, var_name, level, threshold)
        ]
    if not panels:
        raise ValueError("`source` is an empty dict: there is no network to draw.")
    panels = [_renumbered(panel, panels[0]) for panel in panels]
    # A model has no data, so beside a result it takes that one's sds.
    sds = next((panel.sds for panel in panels if panel.sds is not None), None)
    if raw or sds is None:
        return [panel._replace(sds=None) for panel in panels]
    return [_standardised(panel, sds if panel.sds is None else panel.sds) for panel in panels]


def _standardised(panel: Panel, sds: np.ndarray) -> Panel:
    units = sds[panel.graph.edges].prod(axis=1)
    table = panel.table.assign(**{name: units * panel.table[name] for name in ("mean", "lower", "upper")})
    return panel._replace(table=table, sds=sds)


def _panels_of(source: object, graph: Graph | None, var_name: str, level: float, threshold: float) -> list[Panel]:
    model = model_of(source)
    if isinstance(model, GraphModel):
        if graph is not None and not check_graph(graph)._describes(model.graph):
            raise ValueError("The model has its own graph, which differs from `graph`. Leave `graph` out.")
        table = pd.DataFrame(dict.fromkeys(("mean", "lower", "upper"), model.J))
        return [Panel("", model.graph, table.assign(evidence=np.where(model.J, "present", "absent")), "")]
    draws = draws_of(source, var_name)
    if draws is None:
        raise TypeError(
            "`source` must be a result of sampling, a model on a graph such as an IsingModel, or a fit of one, not a "
            f"{type(model).__name__}."
        )
    name = str(draws.name or var_name)
    if result_group(source, "posterior") is None:
        source = inference_data({"posterior": draws.to_dataset(name=name)})
    network = NetworkDraws(source, name, graph)
    with warnings.catch_warnings():
        # Without Bayes factors, the intervals decide.
        warnings.filterwarnings("ignore", "The result does not hold the prior")
        table, rule = _judged(summarise_edges(network, level, threshold), level, threshold)
    size = network.graph.n_edges
    return [
        Panel(_title(place), network.graph, table.iloc[number * size : (number + 1) * size], rule, network.sds)
        for number, place in network.leading.iterrows()
    ]


def _title(place: pd.Series) -> str:
    """A bare number would not say what it numbers."""
    return ", ".join(f"{dim} {name}" if str(name).isdigit() else str(name) for dim, name in place.items())


def _judged(table: pd.DataFrame, level: float, threshold: float) -> tuple[pd.DataFrame, str]:
    by_interval = np.where((table["lower"] > 0) | (table["upper"] < 0), "present", "undecided")
    if "bayes_factor" not in table or table["bayes_factor"].isna().all():
        return table.assign(evidence=by_interval), f"{100 * level:g}% interval excludes 0"
    evidence = np.where(table["bayes_factor"].isna(), by_interval, table["evidence"])
    return table.assign(evidence=evidence), f"Bayes factor ≥ {threshold:g}"


def _renumbered(panel: Panel, first: Panel) -> Panel:
    places = places_of(panel.nodes, first.nodes)
    if places is None:
        raise ValueError(
            f"The panels must have the same nodes, but {first.title!r} has {some_of(first.nodes)} and {panel.title!r} "
            f"has {some_of(panel.nodes)}."
        )
    if places == sorted(places):
        return panel
    graph = Graph(len(places), np.array(places)[panel.graph.edges], labels=first.graph.labels)
    return panel._replace(graph=graph, sds=None if panel.sds is None else panel.sds[np.argsort(places)])
