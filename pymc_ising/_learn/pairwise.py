"""A machine with K states in training. It has a bias, and so a mean, for each site and value."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from .._kernels.tables import add_inputs, count_pairs, step_tables
from .._kernels.updates import Moving
from .._models import PairwiseModel
from .machine import Machine
from .settings import Settings


class PairwiseMachine(Machine):
    family: Any

    @classmethod
    def for_model(cls, model: Any, n_columns: int, settings: Settings) -> Machine:
        return cls(model, model._family, n_columns, settings)

    @staticmethod
    def defaults(family: Any) -> tuple[int, float]:
        """Most pairs of states are rare, and it takes many chains to see them."""
        n_neighbours = 2 * family.graph.n_edges / family.n_units
        return int(np.clip(2**22 // family.n_units, 16, 1024)), 0.1 / np.sqrt(4 + n_neighbours)

    @property
    def prior_sd(self) -> float:
        """The more states, the fewer rows bear on each entry, and the more a table's noise would drown its signal."""
        return (3 / self.family.n_values) ** 0.5

    @property
    def gradient_seconds(self) -> float:
        return 1.5e-9 * self.family.graph.n_edges

    def gap_seconds(self, n_gaps: int) -> float:
        return self.family.exact_seconds

    def values_of(self, model: Any) -> np.ndarray:
        return np.concatenate(model._parameters, axis=None)

    def model(self, values: np.ndarray) -> PairwiseModel:
        """In the zero-sum gauge."""
        family = self.family
        tables, flat = self.split(values)
        centred = family.zero_sum(tables)
        biases = self._by_site(flat).astype(float)
        first, second = family.graph.edges.T
        np.add.at(biases, first, tables[:, :, 0] - centred[:, :, 0])
        np.add.at(biases, second, tables[:, 0, :] - centred[:, 0, :])
        biases -= biases.mean(axis=1, where=family.has_value, keepdims=True)
        shape = family.graph.shape
        counts = family.counts.reshape(shape)
        return PairwiseModel(
            centred, biases.reshape(*shape, -1), graph=family.graph, n_states=counts, states=family.states
        )

    def _by_site(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(self.family.has_value.shape)

    def gradient(
        self, values: np.ndarray, rows: np.ndarray, weights: np.ndarray, data_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        family = self.family
        by_coupling = np.zeros(family.block_shapes[0], np.float32)
        count_pairs(family.graph.edges, np.ascontiguousarray(rows.T), weights, by_coupling)
        places = (rows + np.arange(-1, family.n_fields - 1, family.n_values)).ravel()
        by_bias, means = (
            np.bincount(places, own.repeat(family.n_units), family.n_fields).astype(np.float32)
            for own in (weights, data_weights)
        )
        return by_coupling, by_bias, means

    def step_couplings(
        self, moving: Moving, by_weight: np.ndarray, by_bias: np.ndarray, offsets: np.ndarray, rule: tuple
    ) -> None:
        family, decay = self.family, np.float32(self.settings.weight_decay)
        by_site = self._by_site(by_bias), self._by_site(offsets)
        step_tables(moving, family.graph.edges, family.counts, by_weight, *by_site, decay, rule)

    def draw_independent(self, means: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        uniforms = rng.random((n_rows, self.family.n_units, 1), np.float32)
        levels = (uniforms > self._by_site(means).cumsum(axis=1)).sum(axis=2)
        return np.minimum(1 + levels, self.family.counts).astype(np.int8)

    def pack(self, rows: np.ndarray) -> np.ndarray:
        return (rows - 1).view(np.uint8)

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        return packed.view(np.int8) + 1

    def weight_variance(self, variances: np.ndarray) -> float:
        return float(self._by_site(variances).sum(axis=1)[self.family.graph.edges].prod(axis=1).sum())

    def pseudo_log_likelihood(self, values: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        tables, biases = self.split(values)
        by_site = np.ascontiguousarray(rows.T)
        inputs = np.repeat(self.family.field_table(biases)[:, None], len(rows), axis=1).astype(np.float32)
        add_inputs(self.family.graph.edges, tables, by_site, inputs)
        own = np.take_along_axis(log_softmax(inputs, axis=2), by_site[..., None] - 1, axis=2)[..., 0]
        return (own.T * (cells != 0)).sum(axis=1)
