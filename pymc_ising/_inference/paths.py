"""The distributions between independent units and a model, through which annealing moves its chains.

At β, the exponent is β times the model's plus 1 − β times the base's. A base is the log-odds of each unit.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, logit

from .._base.coding import to_spins
from .._kernels.products import binary_product
from .._models import IsingModel, RBMModel
from .._models.labelled import sum_out_units
from .._samplers import Chains, Sampler, draw_model, ising_sampler, rbm_sampler
from .sums import IsingSum, RBMSum, Sum

_FILLING_SWEEPS = 100


class Path(ABC):
    n_units: int
    base: np.ndarray
    _sampler: Sampler

    def __init__(self, part: Sum, n_units: int) -> None:
        self.n_sites, self.n_units, self.base = part.n_sites, n_units, np.zeros(n_units)

    def draw_base(self, runs: int, rng: np.random.Generator) -> Chains:
        high = rng.random((runs, self.n_units), np.float32) < expit(self.base)
        return Chains.start(runs, self.n_units, rng, to_spins(high))

    def start_at(self, rows: np.ndarray, rng: np.random.Generator) -> Chains:
        """Chains at rows of data, with their gaps drawn from the model."""
        chains = self.draw_base(len(rows), rng)
        clamp = np.pad(rows, ((0, 0), (0, self.n_units - self.n_sites)))
        np.copyto(chains.spins, clamp, where=clamp != 0)
        if not rows.all():
            self._aim(1.0, clamp)
            self._sampler.advance(chains, _FILLING_SWEEPS)
        return chains

    def sweep(self, chains: Chains, beta: float) -> None:
        self._aim(beta, None)
        self._sampler.advance(chains, 1)

    def base_from(self, rows: np.ndarray) -> np.ndarray:
        """The base with the rates of some rows, kept off 0 and 1."""
        base = np.zeros(self.n_units)
        base[: self.n_sites] = logit(((rows > 0).sum(axis=0) + 0.5) / ((rows != 0).sum(axis=0) + 1))
        return base

    @property
    @abstractmethod
    def log_base_total(self) -> float: ...

    @abstractmethod
    def log_ratio(self, chains: Chains, lower: float, upper: float) -> np.ndarray:
        """The log of each chain's weight at the upper β over that at the lower."""

    @abstractmethod
    def draw_target(self, runs: int, rng: np.random.Generator) -> Chains:
        """Independent draws from the model: exact where that is cheap, else the ends of long chains."""

    @abstractmethod
    def _aim(self, beta: float, clamp: np.ndarray | None) -> None: ...


class IsingPath(Path):
    def __init__(self, part: IsingSum, runs: int) -> None:
        super().__init__(part, part.n_sites)
        self._part, self._sampler = part, ising_sampler(part.graph, "gibbs", runs)
        self._excess: np.ndarray | None = None

    @property
    def log_base_total(self) -> float:
        return self._part.shift + float(sum_out_units(self.base / 2, "spin"))

    def draw_base(self, runs: int, rng: np.random.Generator) -> Chains:
        self._excess = None
        return super().draw_base(runs, rng)

    def sweep(self, chains: Chains, beta: float) -> None:
        """The kernels know the exponent of what they draw, which spares `log_ratio` a pass over the edges."""
        self._aim(beta, None)
        self._excess = self._sampler.record(chains, 1, 1, keep_states=False)[0][:, 0, 0]
        if self.base.any():
            self._excess -= chains.spins @ self.base / (2 * beta)

    def log_ratio(self, chains: Chains, lower: float, upper: float) -> np.ndarray:
        excess = self._excess
        if excess is None:
            excess = self._part.log_weights(chains.spins) - self._part.shift - chains.spins @ self.base / 2
        return (upper - lower) * excess

    def draw_target(self, runs: int, rng: np.random.Generator) -> Chains:
        part = self._part
        model = IsingModel(part.J, part.b.reshape(part.graph.shape), graph=part.graph)
        return Chains.start(runs, self.n_units, rng, draw_model(model, runs, rng))

    def _aim(self, beta: float, clamp: np.ndarray | None) -> None:
        self._sampler.set_parameters(self._part.J, self._part.b + (1 / beta - 1) / 2 * self.base, clamp, beta)


class RBMPath(Path):
    """The hidden layer is summed out of the weights, which makes them less noisy."""

    def __init__(self, part: RBMSum, runs: int) -> None:
        super().__init__(part, sum(part.W.shape))
        self._part, self._W, self.biases = part, part.W.astype(np.float32), np.append(part.a, part.c)
        self._sampler = rbm_sampler(len(part.a), len(part.c), "gibbs", runs)

    @property
    def log_base_total(self) -> float:
        return self._part.shift + float(sum_out_units(self.base, "binary"))

    def base_from(self, rows: np.ndarray) -> np.ndarray:
        base = super().base_from(rows)
        visible = np.where(rows == 0, expit(base[: self.n_sites]), rows > 0).astype(np.float32)
        rates = expit(visible @ self._W + self._part.c).sum(axis=0)
        base[self.n_sites :] = logit((rates + 0.5) / (len(rows) + 1))
        return base

    def log_ratio(self, chains: Chains, lower: float, upper: float) -> np.ndarray:
        visible = (chains.spins[:, : self.n_sites] > 0).astype(np.float32)
        by_visible, by_hidden = np.split((self.biases - self.base).astype(np.float32), [self.n_sites])
        excess = binary_product(visible, self._W) + by_hidden
        inputs = np.float32(lower) * excess + self.base[self.n_sites :].astype(np.float32)
        return (upper - lower) * (visible @ by_visible) + _softplus_rise(inputs, np.float32(upper - lower) * excess)

    def draw_target(self, runs: int, rng: np.random.Generator) -> Chains:
        model = RBMModel(self._part.W, self._part.a, self._part.c)
        return Chains.start(runs, self.n_units, rng, draw_model(model, runs, rng))

    def _aim(self, beta: float, clamp: np.ndarray | None) -> None:
        self._sampler.set_parameters(self._W, self.biases + (1 / beta - 1) * self.base, clamp, beta)


def path_for(part: Sum, runs: int) -> Path:
    return IsingPath(part, runs) if isinstance(part, IsingSum) else RBMPath(part, runs)


def _softplus_rise(inputs: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Each row's sum of softplus(input + change) − softplus(input), with float32's error relative to the change."""
    if max(changes.max(), -changes.min()) > math.log(2):
        wide = inputs.astype(float)
        return sum_out_units(wide + changes, "binary") - sum_out_units(wide, "binary")
    terms = np.expm1(changes) / (1 + np.exp(np.minimum(-inputs, 50)))
    return np.log1p(terms, out=terms).sum(axis=1, dtype=float)
