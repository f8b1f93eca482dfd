"""What the one training loop needs to know about each kind of Boltzmann machine.

A machine's parameters are one flat array in binary coding: the weights, then a bias for each unit. Its rows are int8
spins of the units that the energy is a function of: all nodes of a graph, or an RBM's visible layer.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import log_expit

from .._base.coding import to_spins
from .._inference.sums import Model
from .._kernels.products import binary_product, log_weight_ratios
from .._kernels.updates import Moving, step_edges, step_matrix
from .._models import IsingModel, RBMModel
from .._models.labelled import UNLABELLED, LabelledRBMModel
from .._samplers import Chains, Sampler, ising_sampler, rbm_sampler
from .gradients import Gradient, ising_gradient, rbm_gradient
from .settings import Settings

# The ladder of a tempered run adapts for this many sweeps, and then stays.
_WARM_UP_SWEEPS = 1024


class Machine(ABC):
    n_weights: int
    n_units: int
    n_columns: int  # of the data
    row_width: int
    _gradient: Gradient
    _free: Sampler
    _clamped: Sampler

    def __init__(self, settings: Settings, encoding: str) -> None:
        self.settings, self.encoding = settings, encoding
        # The penalty is on the weights of the user's coding, and spin weights are a quarter of binary ones.
        self._decay = settings.weight_decay / (16 if encoding == "spin" else 1)

    @property
    def origin(self) -> np.ndarray:
        """The offsets of a machine that is not centred: where the user's coding has its zero."""
        return np.full(self.n_units, 0.5 if self.encoding == "spin" else 0.0, np.float32)

    def gradient(
        self, values: np.ndarray, rows: np.ndarray, weights: np.ndarray, data_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._gradient((rows > 0).astype(np.float32), weights, data_weights, *self.split(values))

    def advance(self, values: np.ndarray, chains: Chains, sweeps: int, done: int, rng: np.random.Generator) -> None:
        """Move the free chains, which have taken `done` sweeps."""
        self._aim(self._free, values, None)
        (self._free.tune if done < _WARM_UP_SWEEPS else self._free.advance)(chains, sweeps)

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
        clamp = _widen(cells, self.row_width)
        return self._fill_gaps(values, np.where(clamp, clamp, guesses), clamp, sweeps, rng)

    def _fill_gaps(
        self, values: np.ndarray, rows: np.ndarray, clamp: np.ndarray, sweeps: int, rng: np.random.Generator
    ) -> np.ndarray:
        if len(gappy := np.flatnonzero(~clamp.all(axis=1))):
            chains = Chains.start(len(gappy), self.n_units, rng, _widen(rows[gappy], self.n_units))
            self._aim(self._clamped, values, _widen(clamp[gappy], self.n_units))
            self._clamped.advance(chains, sweeps)
            rows[gappy] = chains.spins[:, : self.row_width]
        return rows

    @abstractmethod
    def split(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Views of the parameters, as the energy takes them."""

    @abstractmethod
    def values_of(self, model: Model) -> np.ndarray: ...

    @abstractmethod
    def model(self, values: np.ndarray) -> Model:
        """The model in the user's coding."""

    @abstractmethod
    def step_weights(
        self, moving: Moving, by_weight: np.ndarray, by_bias: np.ndarray, offsets: np.ndarray, rule: tuple
    ) -> None: ...

    @abstractmethod
    def flip_log_odds(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each cell of whole rows, the log of how much likelier its row would be with that cell flipped."""

    @abstractmethod
    def weight_variance(self, variances: np.ndarray) -> float:
        """The sum over weights of the product of the variances at their two ends."""

    @abstractmethod
    def _aim(self, sampler: Sampler, values: np.ndarray, clamp: np.ndarray | None) -> None: ...

    def pseudo_log_likelihood(self, values: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """For each row, the sum over its known cells of log p(cell | the rest of the row)."""
        return (log_expit(-self.flip_log_odds(values, rows)[:, : self.n_columns]) * (cells != 0)).sum(axis=1)


class GraphMachine(Machine):
    """Any graph, whose first nodes are the data's columns."""

    def __init__(self, model: IsingModel, n_columns: int, settings: Settings) -> None:
        super().__init__(settings, model.encoding)
        self.graph = graph = model.graph
        self.n_weights, self.n_units, self.n_columns = graph.n_edges, graph.n_nodes, n_columns
        self.row_width = graph.n_nodes
        self._gradient = ising_gradient(graph)
        self._free = ising_sampler(graph, settings.method, settings.chains)
        self._clamped = ising_sampler(graph, "gibbs", settings.batch_size)

    def split(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        return values[: self.n_weights], values[self.n_weights :]

    def values_of(self, model: Model) -> np.ndarray:
        assert isinstance(model, IsingModel)
        binary = model.to_encoding("binary")
        return np.append(binary.J, binary.b)

    def model(self, values: np.ndarray) -> Model:
        J, b = self.split(values)
        binary = IsingModel(J, b.reshape(self.graph.shape), graph=self.graph, encoding="binary")
        model = binary.to_encoding(self.encoding)
        return model if self.settings.biases else IsingModel(model.J, graph=self.graph, encoding=self.encoding)

    def step_weights(
        self, moving: Moving, by_weight: np.ndarray, by_bias: np.ndarray, offsets: np.ndarray, rule: tuple
    ) -> None:
        step_edges(moving, self.graph.edges, by_weight, by_bias, offsets, self._decay, rule)

    def flip_log_odds(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        J, b = self.split(values)
        return -rows * ((self.graph._matrix(J) @ (rows > 0).T).T + b)

    def weight_variance(self, variances: np.ndarray) -> float:
        return float(variances[self.graph.edges].prod(axis=1).sum())

    def _aim(self, sampler: Sampler, values: np.ndarray, clamp: np.ndarray | None) -> None:
        J, b = self.split(values)
        sampler.set_parameters(J / 4, b / 2 + self.graph._sum_at_nodes(J) / 4, clamp)


class LayeredMachine(Machine):
    """An RBM: its hidden layer is summed out of the gradient exactly."""

    def __init__(self, model: RBMModel | LabelledRBMModel, settings: Settings, n_classes: int = 0) -> None:
        super().__init__(settings, model.encoding)
        self._labels, self.n_columns, self.n_hidden = model.labels, model.n_visible, model.n_hidden
        self.row_width = model.n_visible + n_classes
        self.n_weights, self.n_units = self.row_width * self.n_hidden, self.row_width + self.n_hidden
        self._decays = np.full(self.row_width, self._decay, np.float32)
        self._gradient = rbm_gradient()
        self._free = rbm_sampler(self.row_width, self.n_hidden, settings.method, settings.chains)
        self._clamped = self._free
        if settings.method != "gibbs":
            self._clamped = rbm_sampler(self.row_width, self.n_hidden, "gibbs", settings.batch_size)

    def split(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        W, biases = values[: self.n_weights].reshape(-1, self.n_hidden), values[self.n_weights :]
        return W, biases[: self.row_width], biases[self.row_width :]

    def values_of(self, model: Model) -> np.ndarray:
        assert isinstance(model, RBMModel)
        binary = model.to_encoding("binary")
        return np.concatenate([binary.W.ravel(), binary.b_visible, binary.b_hidden])

    def model(self, values: np.ndarray) -> Model:
        model = RBMModel(*self.split(values), labels=self._labels).to_encoding(self.encoding)
        return model if self.settings.biases else RBMModel(model.W, encoding=self.encoding, labels=self._labels)

    def step_weights(
        self, moving: Moving, by_weight: np.ndarray, by_bias: np.ndarray, offsets: np.ndarray, rule: tuple
    ) -> None:
        step_matrix(moving, np.ascontiguousarray(by_weight), by_bias, offsets, self._decays, rule)

    def flip_log_odds(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        W, a, c = self.split(values)
        return log_weight_ratios((rows > 0).astype(W.dtype) @ W + c, W, -rows) - rows * a

    def weight_variance(self, variances: np.ndarray) -> float:
        return float(variances[: self.row_width].sum() * variances[self.row_width :].sum())

    def _aim(self, sampler: Sampler, values: np.ndarray, clamp: np.ndarray | None) -> None:
        sampler.set_parameters(self.split(values)[0], values[self.n_weights :], clamp)


class LabelledMachine(LayeredMachine):
    """An RBM whose visible layer ends in one unit for each class, exactly one of them on."""

    def __init__(self, model: LabelledRBMModel, settings: Settings) -> None:
        super().__init__(model, settings, len(model.classes))
        self._classes = model.classes
        self._group = slice(self.n_columns, self.row_width)
        self._decays[self._group] *= 4 if self.encoding == "spin" else 1

    @property
    def origin(self) -> np.ndarray:
        origin = super().origin
        origin[self._group] = 0
        return origin

    def values_of(self, model: Model) -> np.ndarray:
        assert isinstance(model, LabelledRBMModel)
        binary = model.to_encoding("binary")
        return np.concatenate([binary.W.ravel(), binary.U.ravel(), binary.b_visible, binary.b_class, binary.b_hidden])

    def model(self, values: np.ndarray) -> Model:
        weights, biases, c = self.split(values)
        (W, U), (a, d) = np.split(weights, [self.n_columns]), np.split(biases, [self.n_columns])
        classes, labels = self._classes, self._labels
        model = LabelledRBMModel(W, U, a, c, d, classes=classes, labels=labels).to_encoding(self.encoding)
        if self.settings.biases:
            return model
        return LabelledRBMModel(model.W, model.U, classes=classes, encoding=self.encoding, labels=labels)

    def advance(self, values: np.ndarray, chains: Chains, sweeps: int, done: int, rng: np.random.Generator) -> None:
        weights, biases, _ = self.split(values)
        self._aim(self._free, values, None)
        for _ in range(sweeps):
            # The sweep ends by drawing the class units one by one. Nothing has seen them, so they can be drawn again.
            self._free.advance(chains, 1)
            hidden = (chains.spins[:, self.row_width :] > 0).astype(weights.dtype)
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
        weights, biases, c = self.split(values)
        inputs = binary_product((visible > 0).astype(weights.dtype), weights[: self.n_columns]) + c
        rises = np.ones((len(visible), len(self._classes)), bool)
        return biases[self._group] + log_weight_ratios(inputs, weights[self._group], rises)

    def one_hot(self, y: np.ndarray) -> np.ndarray:
        return to_spins(y[:, None] == np.arange(len(self._classes)))


def machine_for(model: Model, n_columns: int, settings: Settings) -> Machine:
    if isinstance(model, IsingModel):
        return GraphMachine(model, n_columns, settings)
    return LayeredMachine(model, settings) if isinstance(model, RBMModel) else LabelledMachine(model, settings)


def draw_classes(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw from the softmax of each row."""
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def _widen(spins: np.ndarray, width: int) -> np.ndarray:
    wide = np.zeros((len(spins), width), np.int8)
    wide[:, : spins.shape[1]] = spins
    return wide
