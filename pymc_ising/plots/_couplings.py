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
from .._results.centrality import predictability_of
from .._results.edges import summarise_edges
from .._results.layout import LAGGED
from .._results.network import NetworkDraws
from ._reading import Draws, draws_of, model_of

Network: TypeAlias = Draws | GraphModel | BoltzmannFit
Networks: TypeAlias = Network | Mapping[Hashable, Network]


class PanelGraph(NamedTuple):
    """As a `Graph`, but edges may be directed, and may then be loops. Any covariates are the last nodes."""

    n_nodes: int
    edges: np.ndarray
    labels: Sequence[Hashable] | None
    shape: tuple[int, ...]
    is_directed: bool = False
    n_covariates: int = 0

    @classmethod
    def of(cls, network: NetworkDraws) -> "PanelGraph":
        graph, nodes = network.graph, network.nodes
        labels = tuple(nodes) if (n_covariates := len(nodes) - graph.n_nodes) else graph.labels
        return cls(len(nodes), network.ends, labels, graph.shape, network.is_directed, n_covariates)

    @property
    def n_edges(self) -> int:
        return len(self.edges)

    @property
    def n_items(self) -> int:
        return self.n_nodes - self.n_covariates


class NetworkPanel(NamedTuple):
    """`table` has `mean`, `lower`, `upper` and `evidence` for each edge. `rule` says when an edge counts as present.

    `sds` are those of the nodes where they are known, as (2, nodes): as an edge's first end and as its second.
    """

    title: str
    graph: PanelGraph
    table: pd.DataFrame
    rule: str
    sds: np.ndarray | None = None
    # Each node's predictability, where it was asked for.
    shares: np.ndarray | None = None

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
        return "standardised weight" if var_name == "J" or self.graph.is_directed else f"standardised {var_name}"


def read_panels(
    source: Networks,
    graph: Graph | None,
    var_name: str | Sequence[str],
    level: float,
    threshold: float,
    raw: bool = False,
    has_shares: bool = False,
) -> list[NetworkPanel]:
    """All have the nodes of the first, in its order. Unless `raw`, they hold standardised weights if any result can."""
    level = check_level(level)
    is_single = not isinstance(source, Mapping) or isinstance(source, xr.Dataset | xr.DataTree | InferenceData)
    names = [var_name] if isinstance(var_name, str) else list(var_name)
    titles = {name: "same time" if name == "J" and LAGGED in names else name * (len(names) > 1) for name in names}
    panels = [
        panel._replace(title=": ".join(filter(None, [str(label), titles[name], panel.title])))
        for label, one in ({"": source} if is_single else source).items()  # type: ignore[union-attr]
        for name in names
        for panel in _panels_of(one, graph, name, level, threshold, has_shares)
    ]
    if not panels:
        raise ValueError("`source` is an empty dict, or `var_name` an empty list: there is no network to draw.")
    panels = [_renumbered(panel, panels[0]) for panel in panels]
    # A model has no data, so beside a result it takes that one's sds.
    sds = next((panel.sds for panel in panels if panel.sds is not None), None)
    if raw or sds is None:
        return [panel._replace(sds=None) for panel in panels]
    return [_standardised(panel, sds if panel.sds is None else panel.sds) for panel in panels]


def _standardised(panel: NetworkPanel, sds: np.ndarray) -> NetworkPanel:
    units = sds[[0, 1], panel.graph.edges].prod(axis=1)
    table = panel.table.assign(**{name: units * panel.table[name] for name in ("mean", "lower", "upper")})
    return panel._replace(table=table, sds=sds)


def _panels_of(
    source: object, graph: Graph | None, var_name: str, level: float, threshold: float, has_shares: bool
) -> list[NetworkPanel]:
    model = model_of(source)
    if isinstance(model, GraphModel):
        if graph is not None and not check_graph(graph)._describes(model.graph):
            raise ValueError("The model has its own graph, which differs from `graph`. Leave `graph` out.")
        table = pd.DataFrame(dict.fromkeys(("mean", "lower", "upper"), model.J))
        links = PanelGraph(model.graph.n_nodes, model.graph.edges, model.graph.labels, model.graph.shape)
        return [NetworkPanel("", links, table.assign(evidence=np.where(model.J, "present", "absent")), "")]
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
    links, size = PanelGraph.of(network), len(network.ends)
    sds = None if network.sds is None else np.array([network.source_sds, network.sds])
    by_draw = predictability_of(source, network) if has_shares else None
    shares = [None] * len(network.leading) if by_draw is None else by_draw.mean(axis=0)
    return [
        NetworkPanel(_title(place), links, table.iloc[number * size : (number + 1) * size], rule, sds, own)
        for (number, place), own in zip(network.leading.iterrows(), shares, strict=True)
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


def _renumbered(panel: NetworkPanel, first: NetworkPanel) -> NetworkPanel:
    places = places_of(panel.nodes, first.nodes)
    if places is None:
        raise ValueError(
            f"The panels must have the same nodes, but {first.title!r} has {some_of(first.nodes)} and {panel.title!r} "
            f"has {some_of(panel.nodes)}."
        )
    if places == sorted(places):
        return panel
    graph = panel.graph._replace(
        edges=np.array(places)[panel.graph.edges], labels=first.graph.labels, shape=(len(places),)
    )
    sds, shares = (None if own is None else own[..., np.argsort(places)] for own in (panel.sds, panel.shares))
    return panel._replace(graph=graph, sds=sds, shares=shares)
