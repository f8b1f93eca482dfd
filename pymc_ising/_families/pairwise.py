"""Sites with K values that have no order, and a free coupling for every pair of values on each edge.

Couplings are flat (edges, K, K), with the value of the edge's first node first. As with fields, the entries of values
that a site lacks are surplus, and no state uses them.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._base.graph import Graph
from .._base.intake import Observations
from .._base.levels import SiteLevels
from .._base.nominal import holds_numbers, read_states
from .._kernels.interactions import Interaction
from .categorical import CategoricalFamily
from .family import Density


@dataclass(frozen=True)
class PairwiseFamily(CategoricalFamily):
    name = "Pairwise"
    form = Interaction
    first_field = 0
    has_conditional_means = False

    # The names of each site's values, which only `read` uses.
    states: SiteLevels | None = field(default=None, compare=False, repr=False)

    @property
    def block_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.graph.n_edges, self.n_values, self.n_values), (self.graph.n_nodes, self.n_values)

    def read(self, data: Any, name: str, labels: Sequence[Hashable] | None, shape: tuple[int, ...]) -> Observations:
        """Numbers are always values here, as in draws."""
        if math.prod(shape) != self.n_sites or holds_numbers(data):
            return super().read(data, name, labels, shape)
        return read_states(data, shape, self.counts, labels, name, self.states)

    def tables(self, couplings: np.ndarray) -> np.ndarray:
        return couplings.reshape(self.block_shapes[0])

    def density(self, couplings: np.ndarray, fields: np.ndarray) -> Density:
        return Density(self, couplings.ravel(), fields)

    def _places(self, states: np.ndarray) -> np.ndarray:
        """(rows, edges): the place among the couplings that each edge uses."""
        first, second = (states.take(end, axis=1) for end in self._ends)
        cells = (first - np.int16(1)) * np.int16(self.n_values) + (second - np.int8(1))
        return cells + np.arange(0, self.n_couplings, self.n_values**2)

    def edge_statistics(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The codes lead with the edges, and the result with the couplings."""
        is_first, is_second = (np.moveaxis(np.equal.outer(self.space.codes, end), 0, 1) for end in (first, second))
        both = is_first[:, :, None] & is_second[:, None]
        return both.reshape(math.prod(both.shape[:3]), *both.shape[3:])

    def edge_totals(self, states: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        weights = np.ones(len(states)) if weights is None else weights
        totals = np.zeros(self.n_couplings)
        for rows in self._chunks(states):
            by_place = np.repeat(weights[rows], self.graph.n_edges)
            totals += np.bincount(self._places(states[rows]).ravel(), by_place, self.n_couplings)
        return totals

    def _edge_exponents(self, couplings: np.ndarray, states: np.ndarray) -> np.ndarray:
        return couplings.take(self._places(states)).sum(axis=1, dtype=float)

    def unit_parameters(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        edges, fields = super().unit_parameters(unit)
        return (edges.astype(np.int64)[:, None] * self.n_values**2 + np.arange(self.n_values**2)).ravel(), fields

    def _unit_edge_statistics(self, unit: int, own: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        is_first = (self.graph.edges[self.neighbourhood(unit)[0], 0] == unit)[:, None, None]
        return self.edge_statistics(np.where(is_first, own, neighbours), np.where(is_first, neighbours, own))

    def condition(self, density: Density, known: np.ndarray) -> Density:
        tables = self.tables(density.couplings)
        inputs = np.zeros(self.has_value.shape)
        for (own, other), by_other in ((self._ends, tables.swapaxes(1, 2)), (self._ends[::-1], tables)):
            edges = np.flatnonzero(known[other])
            np.add.at(inputs, own[edges], by_other[edges, known[other[edges]] - 1])
        return self._given_inputs(density, known, inputs)

    def couplings_of(self, couplings: np.ndarray, edges: np.ndarray, among: Self) -> np.ndarray:
        return self.tables(couplings)[edges, : among.n_values, : among.n_values].ravel()

    def on_subgraph(self, graph: Graph, is_kept: np.ndarray) -> Self:
        return replace(super().on_subgraph(graph, is_kept), states=None)

    def asymmetry(self, density: Density) -> np.ndarray:
        """The symmetry is any renaming of the values, which only the tables of a Potts model can have."""
        if "unlike_potts" not in density.memo:
            tables = self.tables(density.couplings)
            potts = np.where(np.eye(self.n_values, dtype=bool), tables[:, :1, :1], tables[:, :1, -1:])
            density.memo["unlike_potts"] = self.graph._sum_at_nodes(np.abs(tables - potts).max(axis=(1, 2)))
        by_field = np.ptp(self._by_site(density.fields), axis=-1) / 2
        return by_field + density.memo["unlike_potts"] + (self.counts < self.n_values)

    def influence(self, density: Density) -> float:
        spans = np.ptp(self.zero_sum(density.couplings), axis=(1, 2))
        return self.graph._sum_at_nodes(np.tanh(spans / 2)).max()

    def zero_sum(self, couplings: np.ndarray, is_kept: np.ndarray | None = None) -> np.ndarray:
        """The tables less the means of their rows and columns, which fields can stand for.

        Only the values that `is_kept` marks, as (sites, K), count. The entries of the others are 0.
        """
        first, second = (self.has_value if is_kept is None else is_kept)[self._ends]
        tables = self.tables(couplings).astype(float)
        for axis, kept in ((1, first[:, :, None]), (2, second[:, None, :])):
            tables -= tables.mean(axis=axis, where=kept, keepdims=True)
            tables *= kept
        return tables

    @property
    def row_cost(self) -> int:
        return 8 * self.n_sites + 8 * self.graph.n_edges

    @property
    def sweep_work(self) -> int:
        return (self.n_units + self.graph.n_edges) * self.n_values

    @property
    def sweep_seconds(self) -> float:
        return 2e-9 * self.n_values * self.n_units + 3e-9 * self.graph.n_edges * math.ceil(self.n_values / 32)
