"""The restricted Boltzmann machine. Its kernels and solver take binary coding, in which a low unit adds nothing."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from .._base.builders import bipartite
from .._base.graph import Graph
from .._exact import Solver
from .._exact.rbm import RBMSolver, rbm_exact_seconds
from .._kernels.products import binary_product, layer_means, log_weight_ratios
from .._kernels.updates import Moving, step_matrix
from .._samplers import Sampler, ising_sampler
from .._samplers.rbm import RBMSampler, RecodedRBMSampler, sum_at_layers
from .binary import BinaryFamily, sum_out_units
from .family import Density
from .protocols import LatentUnits
from .shapes import Labels, Part

# In nats. With smaller biases, flipping every unit hardly changes a state's weight.
_NEARLY_SYMMETRIC = 5.0


@dataclass(frozen=True)
class RBMFamily(BinaryFamily, LatentUnits):
    """The hidden layer is latent, unless a value is `joint` and holds both layers."""

    name = "RBM"
    kernel_encoding = "binary"
    least_chains = 100
    gradient_seconds = 2e-11

    n_visible: int
    n_hidden: int
    joint: bool = False
    labels: Labels = field(default=None, compare=False, repr=False)

    @property
    def block_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.n_visible, self.n_hidden), (self.n_visible,), (self.n_hidden,)

    @property
    def parts(self) -> tuple[Part, ...]:
        if self.joint:
            return (Part("x", (self.n_visible + self.n_hidden,), None),)
        return Part("v", (self.n_visible,), self.labels), Part("h", (self.n_hidden,), None)

    @property
    def site_labels(self) -> Labels:
        return self.labels

    @cached_property
    def unit_graph(self) -> Graph:
        return bipartite(self.n_visible, self.n_hidden)

    def split(self, by_unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The visible and the hidden part of the last axis."""
        return by_unit[..., : self.n_visible], by_unit[..., self.n_visible :]

    def sum_at_units(self, couplings: np.ndarray) -> np.ndarray:
        return sum_at_layers(couplings)

    def ends(self, by_unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return by_unit[: self.n_visible, None], by_unit[self.n_visible :]

    def pair_totals(self, weighted: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (self.split(weighted)[0].T @ self.split(values)[1]).ravel()

    def neighbourhood(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        visible, hidden = np.arange(self.n_visible), np.arange(self.n_hidden)
        if unit < self.n_visible:
            return unit * self.n_hidden + hidden, self.n_visible + hidden
        return visible * self.n_hidden + unit - self.n_visible, visible

    def latent_fields(self, states: np.ndarray, couplings: np.ndarray) -> np.ndarray:
        return self.space.to_values(states, np.float32) @ couplings.reshape(self.block_shapes[0])

    def exponents(self, density: Density, states: np.ndarray) -> np.ndarray:
        exponents = self.field_terms(density.fields, states)
        for start in range(0, len(states), 1024):
            visible, hidden = self.split((states[start : start + 1024] > 0).astype(float))
            exponents[start : start + 1024] += (visible @ density.couplings * hidden).sum(axis=1)
        return exponents

    def log_weights(self, density: Density, states: np.ndarray) -> np.ndarray:
        if self.joint:
            return self.exponents(density, states)
        visible = (states > 0).astype(float)
        a, c = self.split(density.fields)
        return visible @ a + sum_out_units(visible @ density.couplings + c, "binary")

    def condition(self, density: Density, known: np.ndarray) -> Density:
        W = density.couplings
        v, h = self.split(known)
        high_v, high_h = self.split(known > 0)
        inputs = np.append(W @ high_h, high_v @ W)
        offset = density.offset + (known > 0) @ (inputs / 2 + density.fields)
        weights = W[v == 0][:, h == 0] if h.any() else W[v == 0]
        family = replace(self, n_visible=len(weights), n_hidden=weights.shape[1], labels=None)
        return Density(family, weights, (density.fields + inputs)[known == 0], offset)

    @property
    def solver(self) -> Solver:
        return RBMSolver(self.n_visible, self.n_hidden)

    @property
    def exact_seconds(self) -> float:
        return rbm_exact_seconds(self.n_visible, self.n_hidden)

    @property
    def row_cost(self) -> int:
        return 3 * self.n_visible + 10 * self.n_hidden + self.n_couplings // 16

    def sampler(self, method: str, n_chains: int) -> Sampler:
        if method == "gibbs":
            return RBMSampler(self.n_visible, self.n_hidden)
        return RecodedRBMSampler(ising_sampler(self.unit_graph, method, n_chains))

    @property
    def sweep_work(self) -> int:
        return self.n_units + self.n_couplings // 8

    def complete_base(self, density: Density, base: np.ndarray, rows: np.ndarray) -> np.ndarray:
        a, rows = self.split(base)[0], self.split(rows)[0]
        visible = np.where(rows == 0, expit(a), rows > 0).astype(np.float32)
        totals = expit(visible @ density.couplings + self.split(density.fields)[1]).sum(axis=0)
        return np.append(a, logit((totals + 0.5) / (len(rows) + 1)))

    def rival_bases(self, density: Density) -> list[np.ndarray]:
        """The machine's own visible biases, unless it is so symmetric that only coin tosses are fair to both sides."""
        if self.asymmetry(density).sum() < _NEARLY_SYMMETRIC:
            return []
        return [np.append(self.split(density.fields)[0], np.zeros(self.n_hidden))]

    def log_weight_ratios(
        self, density: Density, base: np.ndarray, states: np.ndarray, lower: float, upper: float
    ) -> np.ndarray:
        """The hidden layer is summed out, which makes them less noisy. The couplings must be in single precision."""
        visible = self.split(states)[0] > 0
        by_visible, by_hidden = self.split((density.fields - base).astype(np.float32))
        excess = binary_product(visible, density.couplings) + by_hidden
        inputs = np.float32(lower) * excess + self.split(base)[1].astype(np.float32)
        return (upper - lower) * (visible @ by_visible) + _softplus_rise(inputs, np.float32(upper - lower) * excess)

    @property
    def learning_rate(self) -> float:
        return 0.4 / math.sqrt(self.n_units + 10)

    def gap_seconds(self, n_gaps: int) -> float:
        return rbm_exact_seconds(n_gaps, self.n_hidden)

    def expected_statistics(
        self, couplings: np.ndarray, fields: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weighted, by_unit = layer_means(rows, binary_product(rows, couplings), self.split(fields)[1], weights)
        return binary_product(rows.T, weighted), by_unit

    def flip_log_odds(self, couplings: np.ndarray, fields: np.ndarray, rows: np.ndarray) -> np.ndarray:
        a, c = self.split(fields)
        return log_weight_ratios(binary_product(rows > 0, couplings) + c, couplings, -rows) - rows * a

    def step_couplings(
        self, moving: Moving, gradients: tuple, offsets: np.ndarray, decays: np.ndarray, rule: tuple
    ) -> None:
        step_matrix(moving, np.ascontiguousarray(gradients[0]), gradients[1], offsets, decays.astype(np.float32), rule)

    def __str__(self) -> str:
        return f"an RBM variable of {self.n_visible:,} visible and {self.n_hidden:,} hidden units"


def _softplus_rise(inputs: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Each row's sum of softplus(input + change) − softplus(input), with float32's error relative to the change."""
    if max(changes.max(), -changes.min()) > math.log(2):
        wide = inputs.astype(float)
        return sum_out_units(wide + changes, "binary") - sum_out_units(wide, "binary")
    terms = np.expm1(changes) / (1 + np.exp(np.minimum(-inputs, 50)))
    return np.log1p(terms, out=terms).sum(axis=1, dtype=float)
