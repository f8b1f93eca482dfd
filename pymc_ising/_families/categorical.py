"""Sites with K values on a graph. Potts fields and ordinal items are here, and full tables are in `pairwise`.

An edge adds its coupling times ``interaction.statistic[x_i, x_j]`` to the exponent. Kernels and solvers take one field
for each site and value, flat. A site with fewer than K values has surplus fields, which nothing reads.
"""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np

from .._base.graph import Graph
from .._base.intake import Observations
from .._base.levels import read_scores
from .._base.states import CategoricalSpace
from .._exact import Solver, categorical_plan
from .._kernels.interactions import Interaction, OrdinalInteraction, PottsInteraction
from .._samplers import Sampler
from .._samplers.categorical import categorical_sampler
from .exact import ExactSums
from .family import Density
from .graphical import GraphFamily
from .protocols import ClusterMoves
from .smoothing import ConditionalMeans

# The kernels take finite fields, and never draw a value with this one.
_RULED_OUT = -1e30
_PAIRS_AT_ONCE = 2**21
# Smaller weights would be subnormal numbers in later products.
_LEAST_LOG_WEIGHT = -40


@dataclass(frozen=True)
class CategoricalFamily(GraphFamily, ExactSums):
    form: ClassVar[type[Interaction]]
    # The user's fields start at this value. Any below it have a field of 0.
    first_field: ClassVar[int]

    space: CategoricalSpace

    @abstractmethod
    def edge_statistics(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The interaction's statistic at the codes of the edges' ends."""

    @property
    def site_features(self) -> np.ndarray:
        """As (features, K). With one coupling an edge, the sum of their products at its ends is its statistic."""
        return np.eye(self.n_values)

    @cached_property
    def interaction(self) -> Interaction:
        return self.form.of(self.n_values)

    @property
    def n_values(self) -> int:
        return len(self.space.values)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many values each site has."""
        return np.array(np.broadcast_to(self.space.counts, self.n_units), np.int64)

    @cached_property
    def has_value(self) -> np.ndarray:
        """(sites, K)."""
        return np.arange(self.n_values) < self.counts[:, None]

    @property
    def block_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.graph.n_edges,), (self.graph.n_nodes, self.n_values - self.first_field)

    def read(self, data: Any, name: str, labels: Sequence[Hashable] | None, shape: tuple[int, ...]) -> Observations:
        counts = self.counts if np.prod(shape) == self.n_sites else self.n_values
        return read_scores(data, shape, counts, labels, name)

    def _by_site(self, fields: np.ndarray) -> np.ndarray:
        return fields.reshape(*fields.shape[:-1], self.n_units, self.n_values)

    def _one_hot(self, states: np.ndarray, first: int = 0) -> np.ndarray:
        return np.eye(self.n_values + 1, dtype=np.float32)[:, 1 + first :].take(states, axis=0)

    def density(self, couplings: np.ndarray, fields: np.ndarray) -> Density:
        if self.first_field:
            given = fields.reshape(*fields.shape[:-1], *self.block_shapes[1])
            fields = np.zeros((*fields.shape[:-1], self.has_value.size))
            self._by_site(fields)[..., self.first_field :] = given
        return Density(self, couplings, fields)

    def recode_means(self, pairs: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pairs, self._by_site(sites)[:, self.first_field :]

    def statistics(self, states: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        indicators = self._one_hot(states, self.first_field).reshape(len(states), self.n_fields)
        if weights is not None:
            indicators *= weights[:, None].astype(np.float32)
        return self.edge_totals(states, weights), indicators

    def totals(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount((states + self._before_codes).ravel(), minlength=self.has_value.size)
        return self.edge_totals(states, None), self._by_site(counts)[:, self.first_field :].ravel()

    @cached_property
    def _before_codes(self) -> np.ndarray:
        """Added to each site's code, it gives the place of that value's field."""
        return np.arange(-1, self.has_value.size - 1, self.n_values)

    def edge_totals(self, states: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        weights = np.ones(len(states)) if weights is None else weights
        totals = np.zeros(self.n_couplings)
        for rows in self._chunks(states):
            totals += np.einsum("r,re->e", weights[rows], self._edge_table(states[rows]))
        return totals

    def _chunks(self, states: np.ndarray) -> list[slice]:
        step = max(1, _PAIRS_AT_ONCE // (1 + self.graph.n_edges))
        return [slice(start, start + step) for start in range(0, len(states), step)]

    def _edge_table(self, states: np.ndarray) -> np.ndarray:
        return self.edge_statistics(*(states.take(end, axis=1) for end in self._ends))

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.ascontiguousarray(self.graph.edges.T)

    def statistic_columns(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indicators = self._one_hot(states, self.first_field).reshape(len(states), self.n_fields)
        by_site = np.ascontiguousarray(states.T)
        by_edge = self.edge_statistics(*(by_site.take(end, axis=0) for end in self._ends))
        return by_edge.astype(np.int16, copy=False), indicators.T.astype(np.int8, order="C")

    def unit_parameters(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        width = self.n_values - self.first_field
        return self.neighbourhood(unit)[0], unit * width + np.arange(width)

    def unit_statistics(self, states: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
        count = self.counts[unit]
        neighbours = states.T[self.neighbourhood(unit)[1]]
        by_field = np.eye(self.n_values, count, dtype=np.int8)[self.first_field :, :, None]
        by_coupling = self._unit_edge_statistics(unit, self.space.codes[:count, None], neighbours[:, None])
        return by_coupling, np.broadcast_to(by_field, (len(by_field), count, len(states)))

    def _unit_edge_statistics(self, unit: int, own: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        return self.edge_statistics(own, neighbours)

    def exponents(self, density: Density, states: np.ndarray) -> np.ndarray:
        exponents = self.field_terms(density.fields, states)
        for rows in self._chunks(states):
            exponents[rows] += self._edge_exponents(density.couplings, states[rows])
        return np.where((states > self.counts).any(axis=1), -np.inf, exponents)

    def _edge_exponents(self, couplings: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._edge_table(states) @ couplings

    def conditional_means(self, density: Density, states: np.ndarray) -> ConditionalMeans:
        table = self.site_features.astype(np.float32)
        features = np.ascontiguousarray(table.take(states.T - 1, axis=1).swapaxes(0, 1))
        inputs = self.coupling_matrix(density).astype(np.float32) @ features.reshape(self.n_units, -1)
        weights = np.einsum("fv,ufs->uvs", table, inputs.reshape(features.shape))
        weights += self.field_table(density.fields).astype(np.float32)[..., None]
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(np.maximum(weights, _LEAST_LOG_WEIGHT, out=weights), out=weights)
        weights[~self.has_value] = 0
        weights *= 1 / weights.sum(axis=1, keepdims=True)
        by_field = weights[:, self.first_field :].reshape(self.n_fields, -1)
        return ConditionalMeans(self.graph.edges, features, table @ weights, by_field)

    def field_terms(self, fields: np.ndarray, states: np.ndarray) -> np.ndarray:
        size = self.n_units * self.n_values
        if fields.size == size and len(chunks := self._chunks(states)) > 1:
            return np.concatenate([self.field_terms(fields, states[rows]) for rows in chunks])
        places = states + self._before_codes
        if fields.size > size:
            places += size * np.arange(len(states))[:, None]
        return fields.take(places).sum(axis=1)

    def field_table(self, fields: np.ndarray) -> np.ndarray:
        by_site = self._by_site(fields)
        return np.where(self.has_value & (by_site > _RULED_OUT / 2), by_site, -np.inf)

    def condition(self, density: Density, known: np.ndarray) -> Density:
        inputs = self.coupling_matrix(density) @ self._one_hot(known).astype(float) @ self.interaction.statistic
        return self._given_inputs(density, known, inputs)

    def _given_inputs(self, density: Density, known: np.ndarray, inputs: np.ndarray) -> Density:
        """`inputs` are what the known sites add to the field of each site and value."""
        fields = self._by_site(density.fields)
        offset = density.offset + np.vdot(self._one_hot(known).astype(float), inputs / 2 + fields)
        family, couplings = self.among(density, known == 0)
        return Density(family, couplings, (fields + inputs)[known == 0, : family.n_values].ravel(), offset)

    def on_subgraph(self, graph: Graph, is_kept: np.ndarray) -> Self:
        return replace(self, graph=graph, space=CategoricalSpace.of(self.counts[is_kept]))

    @np.errstate(invalid="ignore")
    def fields_from(self, log_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray | None] | None:
        fields = np.ascontiguousarray(np.moveaxis(log_factors, 0, -1), float)
        if not np.isfinite(fields).all():
            fields = np.where(self.has_value, fields, -np.inf)
            if not np.isfinite(fields.max(axis=-1)).all():
                return None
            fields = np.maximum(fields, _RULED_OUT)
        return fields.reshape(len(fields), -1), None

    def order_totals(self, states: np.ndarray) -> np.ndarray:
        return np.max([np.count_nonzero(states == code, axis=1) for code in self.space.codes], axis=0)

    def magnetization(self, totals: np.ndarray, n_units: int) -> np.ndarray:
        """0 if the classes are equally large, and 1 if one has every site."""
        return (self.n_values * totals / n_units - 1) / (self.n_values - 1)

    @property
    def solver(self) -> Solver:
        return categorical_plan(self.graph, self.counts, self.form).solver

    @cached_property
    def exact_seconds(self) -> float:
        return categorical_plan(self.graph, self.counts, self.form).seconds

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        return self._by_site(means)

    def sampler(self, method: str, n_chains: int) -> Sampler:
        return categorical_sampler(self.graph, self.counts, self.form, method, n_chains)

    @property
    def sweep_seconds(self) -> float:
        return 1e-9 * self.n_values * self.n_units + 2e-10 * self.n_couplings


@dataclass(frozen=True)
class PottsFamily(CategoricalFamily, ClusterMoves):
    name = "Potts"
    form = PottsInteraction
    first_field = 0

    def edge_statistics(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first == second

    def asymmetry(self, density: Density) -> np.ndarray:
        """The symmetry is any renaming of the classes."""
        by_value = np.moveaxis(self._by_site(density.fields), -1, 0)
        if not by_value.any():
            return np.zeros(by_value.shape[1:])
        return (reduce(np.maximum, by_value) - reduce(np.minimum, by_value)) / 2

    def influence(self, density: Density) -> float:
        return self.graph._sum_at_nodes(np.tanh(np.abs(density.couplings) / 2)).max()

    def suits_clusters(self, density: Density, surely: bool) -> bool:
        return density.couplings.min(initial=0.0) >= 0 and (not surely or density.is_symmetric())


@dataclass(frozen=True)
class OrdinalFamily(CategoricalFamily):
    name = "Ordinal"
    form = OrdinalInteraction
    first_field = 1
    multiplies_values = True

    @property
    def site_features(self) -> np.ndarray:
        return np.array([self.space.values], float)

    def edge_statistics(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.space.to_values(first, np.int16) * self.space.to_values(second)

    def edge_totals(self, states: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        # Single precision counts exactly up to 2^24.
        scores = self.space.to_values(states, np.float32 if len(states) * self.n_values**2 < 2**24 else np.float64)
        return self.pair_totals(scores if weights is None else scores * weights[:, None].astype(scores.dtype), scores)

    def asymmetry(self, density: Density) -> np.ndarray:
        """The symmetry reverses every item's scores. It shows once each neighbour's score is centred."""
        scores = np.arange(self.n_values)
        highest = self.counts[:, None] - 1
        fields = self._by_site(density.fields) + (self.coupling_matrix(density) @ highest / 2) * scores
        mirrored = fields[..., np.arange(self.n_units)[:, None], np.where(self.has_value, highest - scores, scores)]
        return np.abs(fields - mirrored).max(axis=-1) / 2

    def influence(self, density: Density) -> float:
        spans = (self.counts - 1)[self.graph.edges].prod(axis=1)
        return self.graph._sum_at_nodes(np.tanh(np.abs(density.couplings) * spans / 4)).max()

    def order_totals(self, states: np.ndarray) -> np.ndarray:
        return states.sum(axis=1, dtype=np.int64) - states.shape[1]

    def magnetization(self, totals: np.ndarray, n_units: int) -> np.ndarray:
        """The mean score."""
        return totals / n_units
