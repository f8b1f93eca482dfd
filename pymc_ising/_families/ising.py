"""The Ising model: binary sites on a graph. Its kernels and solvers take spin coding."""

import math
from dataclasses import dataclass

import numpy as np

from .._exact import Solver, spin_plan
from .._exact.enumeration import enumeration_seconds
from .._kernels.arrays import Run
from .._kernels.counts import WORDS, count_pairs
from .._kernels.layout import adjacency
from .._kernels.products import sigmoid
from .._kernels.reference import record_states
from .._kernels.updates import Moving, step_edges
from .._samplers import PerfectSampler, Sampler, ising_sampler
from .._samplers.cluster import ferromagnetic_gauge
from .._samplers.core import new_target
from .binary import BinaryFamily
from .family import Density
from .graphical import GraphFamily
from .protocols import ClusterMoves
from .smoothing import ConditionalMeans

# From this many states times edges, counting bits repays the compiling of its kernel.
_LEAST_COUNTED = 2**21


@dataclass(frozen=True)
class IsingFamily(GraphFamily, BinaryFamily, ClusterMoves):
    name = "Ising"
    kernel_encoding = "spin"
    multiplies_values = True
    least_chains = 16
    gradient_seconds = 1e-10

    @property
    def block_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.graph.n_edges,), (self.graph.n_nodes,)

    def sum_at_units(self, couplings: np.ndarray) -> np.ndarray:
        return self.graph._sum_at_nodes(couplings)

    def ends(self, by_unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return by_unit[self.graph.edges[:, 0]], by_unit[self.graph.edges[:, 1]]

    def totals(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(states) < 64 or len(states) * self.n_couplings < _LEAST_COUNTED:
            return super().totals(states)
        bits = np.zeros((self.n_units, math.ceil(len(states) / 64 / WORDS) * WORDS), np.uint64)
        both, highs, words = np.empty(self.n_couplings), np.zeros(self.n_units), np.empty(self.n_units, np.uint64)
        count_pairs(np.ascontiguousarray(states), self.graph._derived(adjacency).ends, words, bits, both, highs)
        if self.space.encoding == "binary":
            return both, highs
        return 4 * both - 2 * np.add(*self.ends(highs)) + len(states), 2 * highs - len(states)

    def exponents(self, density: Density, states: np.ndarray) -> np.ndarray:
        totals = np.empty((len(states), 1, 2))
        run = Run(np.ascontiguousarray(states), np.empty(0, np.uint64), 0, totals, np.empty((0, 0, 0), np.int8))
        record_states(self.graph._derived(adjacency), new_target(density.couplings, density.fields), run, 0)
        return totals[:, 0, 0]

    def log_weights(self, density: Density, states: np.ndarray) -> np.ndarray:
        spins = states.astype(float)
        return np.einsum("rs,rs->r", spins, (self.coupling_matrix(density) @ spins.T).T / 2 + density.fields)

    def conditional_means(self, density: Density, states: np.ndarray) -> ConditionalMeans:
        spins = states.T.astype(np.float32, order="C")
        inputs = self.coupling_matrix(density).astype(np.float32) @ spins + density.fields[:, None].astype(np.float32)
        low = self.space.values[0]
        values, means = (low + (1 - low) * chances for chances in ((spins + 1) / 2, sigmoid(2 * inputs)))
        return ConditionalMeans(self.graph.edges, values[:, None], means[:, None], means)

    def condition(self, density: Density, known: np.ndarray) -> Density:
        inputs = self.coupling_matrix(density) @ known.astype(float)
        offset = density.offset + known @ (inputs / 2 + density.fields)
        return Density(*self.among(density, known == 0), (density.fields + inputs)[known == 0], offset)

    @property
    def solver(self) -> Solver:
        return spin_plan(self.graph).solver

    @property
    def exact_seconds(self) -> float:
        return spin_plan(self.graph).seconds

    @property
    def row_cost(self) -> int:
        return 5 * self.n_sites + min(2 * self.n_couplings, self.n_sites**2 // 16)

    def sampler(self, method: str, n_chains: int) -> Sampler:
        return ising_sampler(self.graph, method, n_chains)

    def perfect_sampler(self, density: Density, n_draws: int) -> PerfectSampler | None:
        gauge = ferromagnetic_gauge(self.graph, density.couplings)
        return None if gauge is None else PerfectSampler(self.graph, density.couplings, density.fields, gauge, n_draws)

    def influence(self, density: Density) -> float:
        return self.sum_at_units(np.tanh(np.abs(density.couplings))).max()

    def suits_clusters(self, density: Density, surely: bool) -> bool:
        """They are known to mix where there is no frustration, and no field or clamp opposes another."""
        clamp = density.clamp
        gauge = ferromagnetic_gauge(self.graph, density.couplings, clamp)
        if gauge is None or not surely:
            return gauge is not None
        aligned = gauge * (density.fields if clamp is None else np.where(clamp, clamp, density.fields))
        is_one_way = aligned.min() >= 0 or aligned.max() <= 0
        return bool(is_one_way and (clamp is None or not clamp.any() or gauge.min() > 0))

    @property
    def learning_rate(self) -> float:
        return 0.4 / math.sqrt(4 + 2 * self.n_couplings / self.n_units)

    def gap_seconds(self, n_gaps: int) -> float:
        return min(self.exact_seconds, enumeration_seconds(n_gaps))

    def expected_statistics(
        self, couplings: np.ndarray, fields: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        values = rows.astype(weights.dtype)
        return self.pair_totals(values * weights[0, :, None], values), weights @ values

    def flip_log_odds(self, couplings: np.ndarray, fields: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return -rows * ((self.graph._matrix(couplings) @ (rows > 0).T).T + fields)

    def step_couplings(
        self, moving: Moving, gradients: tuple, offsets: np.ndarray, decays: np.ndarray, rule: tuple
    ) -> None:
        step_edges(moving, self.graph.edges, *gradients, offsets, float(decays[0]), rule)
