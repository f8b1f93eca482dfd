"""The draws of a network's edges, with their names and their evidence."""

import warnings
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.graph import Graph, check_graph
from .._base.naming import in_label_order, label_texts
from .._compat import InferenceData
from . import layout
from .description import IndicatorDescription, RegressorDescription
from .reading import Result, Variable


class NetworkDraws:
    """Arrays over elements are flat, in the order of `names`: any leading axes, and then the edges.

    `ends` are each edge's places in `nodes`. If edges were left out of the result, it lacks them too, and the network
    is not `is_whole`. `sds` are those of the nodes, where they are known.
    """

    def __init__(self, idata: InferenceData, var_name: str, graph: Graph | None) -> None:
        self.result = Result(idata)
        self.variable = self.result.variable(var_name)
        graph = None if graph is None else check_graph(graph)
        field = self.result.description.fields.get(self.variable.description.field or "")
        if field is None:
            self.graph = graph or _graph_of_labels(self.variable.draws)
            self.variable = _in_graph_order(self.variable, self.graph)
        elif graph is None or np.array_equal(graph.edges, field.graph.edges):
            self.graph = graph or field.graph
        else:
            raise ValueError("The result records its own graph, which differs from `graph`. Leave `graph` out.")
        self.nodes = pd.Index(self.graph.labels or range(self.graph.n_nodes), tupleize_cols=False)
        self.sds = None if field is None or field.sds is None else np.array(field.sds)
        self.is_directed = self.variable.description.sources is not None
        self._n_edge_axes = 1 + self.is_directed
        if field and field.regressors and self.is_directed:
            self._add_sources(field.regressors)
        else:
            self.ends = self.graph.edges[self.variable.places[-1]]
            self.source_sds = self.sds
        edge_axes = slice(-self._n_edge_axes, None)
        self.is_whole = self.variable.draws.shape[edge_axes] == self.variable.whole_shape[edge_axes]
        if not np.isfinite(self.variable.draws.values).all():
            raise ValueError(f"{var_name!r} has draws that are NaN or infinite.")
        self._is_included = self.result.is_included(self.variable)
        self.is_selected = self._is_included is not None
        self.is_informed = self.variable.is_informed.ravel()

    def _add_sources(self, regressors: RegressorDescription) -> None:
        """Covariates are further nodes, after the items. Earlier answers are the items' own nodes."""
        sources, targets = self.variable.places
        n_covariates = len(regressors.scales)
        self.source_sds = np.array(regressors.sds[n_covariates:])
        if self.variable.description.sources == layout.EFFECTS:
            description = self.result.description
            labels = description.coords[description.dims[str(self.variable.draws.name)][0]]
            sources = sources + len(self.nodes)
            self.nodes = pd.Index([*self.nodes, *labels], tupleize_cols=False)  # type: ignore[misc]
            self.sds = self.source_sds = np.append(self.sds, regressors.sds[:n_covariates])  # type: ignore[arg-type]
        self.ends = np.column_stack([sources.repeat(len(targets)), np.tile(targets, len(sources))])

    def flat(self, array: np.ndarray) -> np.ndarray:
        """As (chain, draw, elements)."""
        shape = self.variable.draws.shape
        return np.broadcast_to(array, shape).reshape(*shape[:2], -1)

    @cached_property
    def leading(self) -> pd.DataFrame:
        """One row for each network, such as each group's."""
        draws = self.variable.draws
        if not (dims := draws.dims[2 : -self._n_edge_axes]):
            return pd.DataFrame(index=[0])
        return pd.MultiIndex.from_product([draws[dim].values for dim in dims], names=dims).to_frame(index=False)

    @property
    def names(self) -> pd.DataFrame:
        first, second = self.ends.T
        return self.leading.merge(pd.DataFrame({"first": self.nodes[first], "second": self.nodes[second]}), how="cross")

    @property
    def units(self) -> np.ndarray | None:
        """What turns each coupling into a standardised weight."""
        if self.sds is None or self.source_sds is None:
            return None
        return np.tile(self.source_sds[self.ends[:, 0]] * self.sds[self.ends[:, 1]], len(self.leading))

    def values(self, elements: Any = slice(None)) -> np.ndarray:
        """With zeros where an edge is excluded."""
        values = self.flat(self.variable.draws.values)[..., elements]
        return values if self._is_included is None else values * self.is_included[..., elements]

    @property
    def is_included(self) -> np.ndarray:
        return self.flat(np.array(True) if self._is_included is None else self._is_included)

    @property
    def indicator(self) -> IndicatorDescription:
        return self.result.description.indicators.get(self.variable.description.indicator or "", IndicatorDescription())

    @cached_property
    def log_odds(self) -> np.ndarray:
        return self.flat(self.result.log_odds(self.variable, self.is_included.reshape(self.variable.draws.shape)))

    @np.errstate(divide="ignore")
    def log_priors(self, given: Any = None) -> list[np.ndarray]:
        """The log prior probabilities of inclusion and of exclusion in each draw. NaN where there is no test."""
        if given is None and self.indicator.is_learnt:
            names = layout.log_prior_names(self.variable.description.indicator or "")
            found = [self.result.beside(name, self.variable.places) for name in names]
            if found[0] is None or found[1] is None:
                raise ValueError("The Bayes factors need the result's `sample_stats` group. Pass the whole result.")
            return [self.flat(found[0]), self.flat(found[1])]
        if given is None and self.indicator.prior is None:
            warnings.warn(
                f"The result does not hold the prior inclusion probabilities of {self.variable.draws.name!r}, so there "
                "are no Bayes factors. Pass `prior_inclusion`.",
                stacklevel=3,
            )
        prior = self.variable.take(np.array(self.indicator.prior, float) if given is None else self._read_prior(given))
        # An edge that the prior forces in or out has no Bayes factor.
        prior = np.where((prior > 0) & (prior < 1), prior, np.nan)
        return [self.flat(np.log(prior)), self.flat(np.log1p(-prior))]

    def _read_prior(self, given: Any) -> np.ndarray:
        shape = self.variable.whole_shape
        items = self.graph.labels or range(self.graph.n_nodes)
        given = in_label_order("`prior_inclusion`", given, items if self.is_directed else self.graph.edge_labels)
        if isinstance(given, pd.DataFrame) and len(shape) == 2:
            dim = self.variable.draws.dims[2]
            known = self.result.description.coords.get(str(dim)) or self.variable.draws[dim].values.tolist()
            labels = range(known) if isinstance(known, int) else known
            given = in_label_order("`prior_inclusion`", given, labels, axis=0)
        prior = np.asarray(given, float)
        if prior.shape != shape[len(shape) - prior.ndim :] or not ((prior >= 0) & (prior <= 1)).all():
            raise ValueError(f"`prior_inclusion` must be one probability, or one for each of {shape[-1]:,} edges.")
        return prior


def _edge_labels(draws: xr.DataArray) -> list[str]:
    return (
        label_texts(draws.indexes[draws.dims[-1]].tolist())
        if draws.dims[2:] and draws.dims[-1] in draws.indexes
        else []
    )


def _graph_of_labels(draws: xr.DataArray) -> Graph:
    """The graph that a variable's coordinates spell out."""
    pairs = [label.split(" -- ") for label in _edge_labels(draws)]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"Nothing says which nodes each element of {draws.name!r} joins. Name a variable with one coupling an edge "
            "in `var_name`; then pass `graph`, or give the variable the graph's `edge_labels` as coordinates."
        )
    nodes = {name: number for number, name in enumerate(dict.fromkeys(chain.from_iterable(pairs)))}
    return Graph(len(nodes), [(nodes[first], nodes[second]) for first, second in pairs], labels=nodes)


def _in_graph_order(variable: Variable, graph: Graph) -> Variable:
    """For a variable that `sample` did not describe. Its labels are the graph's edges, their numbers, or neither."""
    draws = variable.draws
    if draws.shape[2:][-1:] != (graph.n_edges,):
        raise ValueError(
            f"One draw of {draws.name!r} has shape {draws.shape[2:]}, but the graph has {graph.n_edges:,} "
            "edges. Record one coupling an edge with `pm.Deterministic`, and name it in `var_name`."
        )
    labels = pd.Index(_edge_labels(draws))
    if variable.description.indicator:
        return variable
    for known in (graph.edge_labels, [*map(str, range(graph.n_edges))]):
        if labels.is_unique and set(labels) == set(known):
            order = labels.get_indexer(known)
            return replace(variable, draws=draws.isel({draws.dims[-1]: order}))
    if graph.labels and any(" -- " in label for label in labels):
        raise ValueError(f"The labels of {draws.name!r} name other edges than those of `graph`. Leave `graph` out.")
    return variable
