"""Potts and ordinal models with known parameters."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base.checks import check_count
from .._base.containers import as_pandas
from .._base.couplings import Couplings, read_graph_couplings
from .._base.graph import Graph
from .._base.intake import Observations
from .._base.levels import Levels, SiteLevels, check_n_states, read_counts, read_levels, read_scores
from .._base.naming import in_label_order
from .._base.parameters import read_numbers
from .._base.states import CategoricalSpace
from .._families import OrdinalFamily, PottsFamily
from .base import GraphModel


class PottsModel(GraphModel):
    r"""A Potts model with known parameters. Each site takes a value from 0 to K − 1.

    .. math:: p(x) \propto \exp\Big(\sum_i b_i(x_i) + \sum_{i<j} J_{ij}\, 1[x_i = x_j]\Big)

    Each edge counts once. At K = 2 it is the Ising model whose spin coupling is J / 2.

    Parameters
    ----------
    J
        The couplings, of either sign, as for `IsingModel`.
    b
        The fields: a scalar, one per state, or an array of shape ``(*graph.shape, K)``.
    n_states
        K, from 2 to 127.
    graph
        Which sites are coupled.

    Attributes
    ----------
    J : numpy.ndarray
        One coupling per edge, in the order of ``graph.edges``.
    b : numpy.ndarray
        Shape ``(*graph.shape, n_states)``.
    n_states : int
    graph : Graph
    """

    b: np.ndarray
    n_states: int

    def __init__(self, J: Couplings, b: ArrayLike = 0.0, *, n_states: int, graph: Graph | None = None) -> None:
        graph, couplings = read_graph_couplings(J, graph)
        n_states = read_class_count(n_states)
        fields = spread_fields("b", read_numbers("b", in_row_order("b", b, graph)), (*graph.shape, n_states))
        self._set(J=couplings, b=fields, n_states=n_states, graph=graph)

    @property
    def _family(self) -> PottsFamily:
        return PottsFamily(CategoricalSpace.of(self.n_states), self.graph)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self.J, self.b.ravel()

    def __repr__(self) -> str:
        return f"PottsModel(shape={self.graph.shape}, n_edges={self.graph.n_edges}, n_states={self.n_states})"


class OrdinalModel(GraphModel):
    r"""A Markov random field of ordinal items with known parameters. Each item has a score from 0 to K − 1.

    .. math:: p(x) \propto \exp\Big(\sum_i \mu_i(x_i) + \sum_{i<j} J_{ij} x_i x_j\Big), \quad \mu_i(0) = 0

    Each edge counts once. At K = 2 it is the Ising model in binary coding.

    Parameters
    ----------
    J
        The couplings, as for `IsingModel`.
    thresholds
        :math:`\mu_i(1), \dots, \mu_i(K - 1)` for the largest K: one row per item, or one row for all. An item's surplus
        thresholds are ignored, and may be NaN.
    graph
        Which items are coupled.
    n_states
        Each item's number of categories, where they differ. From 2 to 127.
    levels
        The answers in order, for all items or in a dict by item. `log_likelihood` and `energy` then take answers.
        Draws, `initial` and `clamp` are always scores.

    Attributes
    ----------
    J : numpy.ndarray
        One coupling per edge, in the order of ``graph.edges``.
    thresholds : numpy.ndarray
        Shape ``(*graph.shape, K - 1)``, with 0 for any surplus.
    n_states : numpy.ndarray
        One count per item.
    levels : tuple or None
        For each item its answers, or None.
    graph : Graph
    """

    thresholds: np.ndarray
    n_states: np.ndarray
    levels: SiteLevels | None

    def __init__(
        self,
        J: Couplings,
        thresholds: ArrayLike,
        *,
        graph: Graph | None = None,
        n_states: ArrayLike | None = None,
        levels: Levels | None = None,
    ) -> None:
        graph, couplings = read_graph_couplings(J, graph)
        by_item = read_levels(levels, graph.labels, graph.n_nodes)
        given = in_row_order("thresholds", thresholds, graph)
        width = np.shape(given)[-1] if np.ndim(given) else None
        counts = count_categories(n_states, [len(own or ()) for own in by_item], width, graph, graph.labels)
        self._set(
            J=couplings,
            thresholds=read_thresholds(given, counts, graph),
            n_states=counts.reshape(graph.shape),
            levels=by_item if any(by_item) else None,
            graph=graph,
        )

    @property
    def _family(self) -> OrdinalFamily:
        return OrdinalFamily(CategoricalSpace.of(self.n_states), self.graph)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self.J, self.thresholds.ravel()

    def _read(self, data: object, name: str = "the data") -> Observations:
        return read_scores(data, self.graph.shape, self.n_states.ravel(), self.graph.labels, name, self.levels)

    def __repr__(self) -> str:
        counts = "-".join(map(str, sorted({self.n_states.min(), self.n_states.max()})))
        return f"OrdinalModel(shape={self.graph.shape}, n_edges={self.graph.n_edges}, n_states={counts})"


def read_class_count(n_states: object) -> int:
    return int(check_n_states(check_count("n_states", n_states, 2)))


def in_row_order(name: str, fields: Any, graph: Graph) -> Any:
    """Fields that end in (sites, values), with any names of the sites matched to the graph's."""
    if isinstance(as_pandas(fields), pd.Series) or len(graph.shape) > 1:
        return fields
    return in_label_order(f"the rows of {name}", fields, graph.labels or range(graph.n_nodes), axis=-2)


def count_categories(
    n_states: Any, n_levels: ArrayLike, n_thresholds: int | None, graph: Graph, labels: Sequence[Hashable] | None
) -> np.ndarray:
    """Each item's number of categories: from `n_states`, else from its levels (0 if unknown), else the thresholds'."""
    counts = n_levels = np.resize(n_levels, graph.n_nodes)
    if n_states is not None:
        counts = read_counts(n_states, labels, graph.shape)
        if (differs := (n_levels > 0) & (n_levels != counts)).any():
            item = int(differs.argmax())
            raise ValueError(
                f"Item {labels[item] if labels else item!r} has {n_levels[item]} levels, but `n_states` gives it "
                f"{counts[item]}. Leave `n_states` out, or give each item its own `levels` in a dict."
            )
    elif not counts.all():
        if n_thresholds is None:
            raise ValueError("The number of categories is not known: give `thresholds` a shape, or pass `n_states`.")
        counts = check_n_states(np.where(counts, counts, n_thresholds + 1))
    if n_thresholds not in (None, counts.max() - 1):
        raise ValueError(
            f"`thresholds` has {n_thresholds} values an item, but the largest item has {counts.max()} categories and "
            f"so needs {counts.max() - 1}: the lowest category has none."
        )
    return counts


def read_thresholds(thresholds: Any, counts: np.ndarray, graph: Graph) -> np.ndarray:
    """Numbers of shape (*graph.shape, K − 1), with any surplus set to 0."""
    is_surplus = (np.arange(1, counts.max()) >= counts[:, None]).reshape(*graph.shape, -1)
    if np.shape(thresholds) == is_surplus.shape:
        thresholds = np.where(is_surplus, 0.0, thresholds)
    numbers = read_numbers("thresholds", thresholds)
    return np.where(is_surplus, 0.0, spread_fields("thresholds", numbers, is_surplus.shape))


def spread_fields(name: str, fields: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if fields.shape not in ((), shape[-1:], shape):
        raise ValueError(f"`{name}` must be a scalar, or have the shape {shape[-1:]} or {shape}, not {fields.shape}.")
    return np.broadcast_to(fields, shape)
