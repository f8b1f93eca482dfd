"""A Boltzmann machine in training, with or without class labels.

Its parameters are one flat array in binary coding: the weights, then a bias for each unit. Its rows are int8 spins of
the family's sites, of which the data's columns are the first.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_expit

from .._base.coding import to_spins
from .._base.states import BINARY
from .._families import Learnable, RBMFamily
from .._kernels.products import binary_product, log_weight_ratios
from .._kernels.updates import Moving
from .._models.base import PlainModel
from .._models.labelled import UNLABELLED
from .._samplers import Chains, Sampler
from .._samplers.tempering import count_rungs
from .._simulation.cache import SamplerCache
from .settings import Settings

# Cluster moves adapt for this many sweeps. A tempering ladder goes on adapting, ever more seldom, as the model changes.
_WARM_UP_SWEEPS = 1024


class Machine:
    has_global_moves = True

    def __init__(self, model: Any, family: Learnable, n_columns: int, settings: Settings) -> None:
        self.family = family
        self.n_columns = n_columns
        self.settings = settings
        self.encoding = model._family.space.encoding
        self._template = model
        self._samplers = SamplerCache()
        # The penalty is on the weights of the user's coding, and spin weights are a quarter of binary ones.
        self.decays = np.full(family.n_sites, settings.weight_decay / (16 if self.encoding == "spin" else 1))
        # The offsets of a machine that is not centred: where the user's coding has its zero.
        self.origin = np.full(family.n_fields, 0.5 if self.encoding == "spin" else 0.0, np.float32)

    @staticmethod
    def defaults(family: Any) -> tuple[int, float]:
        """The number of chains, and the learning rate. Up to 512 chains cost less than Python's share of an update."""
        chains = np.clip(2**20 // (family.n_couplings + 10 * family.n_units), family.least_chains, 512)
        return int(chains), family.learning_rate

    @property
    def prior_sd(self) -> float:
        """Of a weight in the user's coding, under the default prior."""
        return 0.25 if self.encoding == "spin" else 1.0

    def with_settings(self, settings: Settings) -> "Machine":
        return self.for_model(self._template, self.n_columns, settings)

    @classmethod
    def for_model(cls, model: Any, n_columns: int, settings: Settings) -> "Machine":
        return cls(model, replace(model._family, space=BINARY), n_columns, settings)

    @property
    def gradient_seconds(self) -> float:
        """For one row."""
        return self.family.gradient_seconds * self.family.n_couplings + 1e-9 * self.family.n_units

    def gap_seconds(self, n_gaps: int) -> float:
        return self.family.gap_seconds(n_gaps)

    @property
    def sweep_seconds(self) -> float:
        """Of all the free chains."""
        rungs = count_rungs(self.family.n_units) if self.settings.method == "tempering" else 1
        return self.settings.chains * rungs * self.family.sweep_seconds

    @property
    def update_seconds(self) -> float:
        settings = self.settings
        of_gradient = (settings.batch_size + settings.chains) * self.gradient_seconds
        of_jumps = 5e-4 + 2e-8 * settings.chains * (settings.batch_size + self.family.n_sites)
        return 1.5e-4 + of_gradient + settings.k * self.sweep_seconds + settings.jumps * of_jumps

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the weights and the biases."""
        n_weights = self.family.n_couplings
        return values[:n_weights].reshape(self.family.block_shapes[0]), values[n_weights:]

    def values_of(self, model: Any) -> np.ndarray:
        return np.concatenate(model.to_encoding("binary")._parameters, axis=None)

    def model(self, values: np.ndarray) -> PlainModel:
        """The model in the user's coding."""
        model = self._template._with(*self.split(values), "binary").to_encoding(self.encoding)
        if self.settings.biases:
            return model
        return model._with(model._parameters[0], np.zeros(self.family.n_units), self.encoding)

    def gradient(
        self, values: np.ndarray, rows: np.ndarray, weights: np.ndarray, data_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradient of the rows' weighted log weights in the couplings and in the biases, and the data's means.

        With data rows weighted +1/n and the free chains −1/m, it estimates that of the mean log-likelihood.
        """
        both = np.array([weights, data_weights])
        by_coupling, (by_bias, means) = self.family.expected_statistics(*self.split(values), rows > 0, both)
        return by_coupling, by_bias, means

    def advance(self, values: np.ndarray, chains: Chains, sweeps: int, done: int, rng: np.random.Generator) -> None:
        """Move the free chains, which have taken `done` sweeps."""
        sampler = self._sampler(self.settings.method, self.settings.chains, values)
        is_tuning = done < _WARM_UP_SWEEPS or self.settings.method == "tempering"
        (sampler.tune if is_tuning else sampler.advance)(chains, sweeps)

    def step_couplings(
        self, moving: Moving, by_weight: np.ndarray, by_bias: np.ndarray, offsets: np.ndarray, rule: tuple
    ) -> None:
        self.family.step_couplings(moving, (by_weight, by_bias), offsets, self.decays, rule)

    def draw_independent(self, means: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        return to_spins(rng.random((n_rows, self.family.n_sites), np.float32) < means[: self.family.n_sites])

    def pack(self, rows: np.ndarray) -> np.ndarray:
        """As bytes, of which all zeros are a valid row."""
        return np.packbits(rows > 0, axis=1)

    @property
    def packed_width(self) -> int:
        return self.pack(np.ones((1, self.family.n_sites), np.int8)).shape[1]

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        return to_spins(np.unpackbits(packed, axis=1, count=self.family.n_sites))

    def fill(
        self,
        values: np.ndarray,
        cells: np.ndarray,
        y: np.ndarray | None,
        guesses: np.ndarray | None,
        sweeps: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Whole rows: the data's cells, and for all else a draw by clamped sweeps that start from `guesses`."""
        if guesses is None:
            return cells
        clamp = _widen(cells, self.family.n_sites)
        return self._fill_gaps(values, np.where(clamp, clamp, guesses), clamp, sweeps, rng)

    def _fill_gaps(
        self, values: np.ndarray, rows: np.ndarray, clamp: np.ndarray, sweeps: int, rng: np.random.Generator
    ) -> np.ndarray:
        if len(incomplete := np.flatnonzero(~clamp.all(axis=1))):
            chains = Chains.at(_widen(rows[incomplete], self.family.n_units), rng)
            clamp = _widen(clamp[incomplete], self.family.n_units)
            self._sampler("gibbs", self.settings.batch_size, values, clamp).advance(chains, sweeps)
            rows[incomplete] = chains.spins[:, : self.family.n_sites]
        return rows

    def _sampler(self, method: str, n_chains: int, values: np.ndarray, clamp: np.ndarray | None = None) -> Sampler:
        return self._samplers.get(method, n_chains, replace(self.family.density(*self.split(values)), clamp=clamp))

    def weight_variance(self, variances: np.ndarray) -> float:
        """The sum over weights of the product of the variances at their two ends."""
        return float(self.family.pair_totals(variances[None], variances[None]).sum())

    def pseudo_log_likelihood(self, values: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """For each row, the sum over its known cells of log p(cell | the rest of the row)."""
        log_odds = self.family.flip_log_odds(*self.split(values), rows)[:, : self.n_columns]
        return (log_expit(-log_odds) * (cells != 0)).sum(axis=1)


class LabelledMachine(Machine):
    """An RBM whose visible layer ends in one unit a class, exactly one of them on (Larochelle and Bengio 2008)."""

    has_global_moves = False

    @classmethod
    def for_model(cls, model: Any, n_columns: int, settings: Settings) -> Machine:
        n_visible, n_hidden = model._parameters[0].shape
        family = RBMFamily(BINARY, n_visible, n_hidden, labels=model._family.value_labels)
        return cls(model, family, n_columns, settings)

    def __init__(self, model: Any, family: Learnable, n_columns: int, settings: Settings) -> None:
        super().__init__(model, family, n_columns, settings)
        self._group = slice(n_columns, family.n_sites)
        self._n_classes = family.n_sites - n_columns
        self.decays[self._group] *= 4 if self.encoding == "spin" else 1
        self.origin[self._group] = 0

    def advance(self, values: np.ndarray, chains: Chains, sweeps: int, done: int, rng: np.random.Generator) -> None:
        weights, biases = self.split(values)
        sampler = self._sampler("gibbs", self.settings.chains, values)
        for _ in range(sweeps):
            # The sweep ends by drawing the class units one by one. Nothing has seen them, so they can be drawn again.
            sampler.advance(chains, 1)
            hidden = (chains.spins[:, self.family.n_sites :] > 0).astype(weights.dtype)
            scores = hidden @ weights[self._group].T + biases[self._group]
            chains.spins[:, self._group] = self.one_hot(draw_classes(scores, rng))

    def fill(
        self,
        values: np.ndarray,
        cells: np.ndarray,
        y: np.ndarray | None,
        guesses: np.ndarray | None,
        sweeps: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """A missing label is drawn from p(y | v), and then missing cells given the label."""
        assert y is not None
        visible = cells if guesses is None else np.where(cells, cells, guesses[:, : self.n_columns])
        if (unlabelled := y == UNLABELLED).any():
            y = y.copy()
            y[unlabelled] = draw_classes(self.class_scores(values, visible[unlabelled]), rng)
        group = self.one_hot(y)
        rows = np.hstack([visible, group])
        return rows if guesses is None else self._fill_gaps(values, rows, np.hstack([cells, group]), sweeps, rng)

    def class_scores(self, values: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """log p(y | v), up to a constant for each row."""
        weights, biases = self.split(values)
        inputs = binary_product(visible > 0, weights[: self.n_columns]) + biases[len(weights) :]
        rises = np.ones((len(visible), self._n_classes), bool)
        return biases[self._group] + log_weight_ratios(inputs, weights[self._group], rises)

    def one_hot(self, y: np.ndarray) -> np.ndarray:
        return to_spins(y[:, None] == np.arange(self._n_classes))


def draw_classes(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw from the softmax of each row."""
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def _widen(spins: np.ndarray, width: int) -> np.ndarray:
    wide = np.zeros((len(spins), width), np.int8)
    wide[:, : spins.shape[1]] = spins
    return wide
