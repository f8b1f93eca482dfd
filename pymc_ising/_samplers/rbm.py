"""Samplers of a restricted Boltzmann machine. Parameters are in binary coding; states are spins, visible first."""

import numpy as np

from .._base.coding import recode
from .._kernels.arrays import Target, aligned_zeros
from .._kernels.four_russians import STRIP
from .._kernels.rbm import Layer, fill_layers, run_rbm, sweep_workspace
from .._kernels.sigmoid import WIDTH
from .._kernels.simd import TILE
from .core import Chains, Sampler
from .tempering import TemperingSampler

_NO_EDGES = np.empty(0)


class RBMSampler(Sampler):
    """Block Gibbs: a sweep draws the hidden layer, then the visible one."""

    def __init__(self, n_visible: int, n_hidden: int) -> None:
        self._hidden = _layer(n_visible, 0, n_hidden, n_visible)
        self._visible = _layer(0, n_visible, n_visible, n_hidden)
        self._shape = n_visible, n_hidden
        self._W = self._hidden.rows
        self._n_chains = -1

    def _read_couplings(self, J: np.ndarray) -> np.ndarray:
        """The kernel takes the weights apart from the target. Annealing and clamping often leave them as they were."""
        if J.shape != self._shape:
            raise ValueError(f"Weights of shape {J.shape} cannot serve a machine of shape {self._shape}.")
        old = self._W[:, : J.shape[1]]
        if not (np.array_equal(J[len(J) // 2], old[len(J) // 2]) and np.array_equal(J, old)):
            # In single precision, the layer's own copy is exact.
            is_single = J.dtype == np.float32
            J = np.require(J, requirements=["C", "W"]) if is_single else np.array(J, np.float64, order="C")
            fill_layers(J, self._hidden, self._visible)
            self._W = self._hidden.rows if is_single else J
        return _NO_EDGES

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        run = self._next_run(chains, sweeps, totals, states)
        if self._n_chains != len(run.spins):
            self._work = sweep_workspace(self._hidden, self._visible, len(run.spins))
            self._n_chains = len(run.spins)
        run_rbm(self._W, self._hidden, self._visible, self.target, run, *self._work)


class RecodedRBMSampler(Sampler):
    """An RBM given to a sampler of Ising models on its bipartite graph."""

    def __init__(self, inner: Sampler) -> None:
        self._inner = inner
        self.statistics = inner.statistics

    def _set_target(self, target: Target) -> None:
        biases = target.fields
        J, fields, offset = recode(target.J, biases, sum_at_layers, "binary", "spin")
        self._offset = np.reshape(offset, (-1, 1))
        if isinstance(self._inner, TemperingSampler):
            # The machine's own biases make a hottest rung that lies far nearer a trained machine than coin tosses.
            self._inner.lanes.weights.anchor[:] = biases[0] / 2 * (target.beta == 1 and len(biases) == 1)
        self.target = target
        self._inner._set_target(target._replace(J=J.ravel(), fields=fields))

    def tune(self, chains: Chains, sweeps: int) -> None:
        self._inner.tune(chains, sweeps)

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        self._inner._move(chains, sweeps, totals, states)
        if totals.size:
            totals[..., 0] += self._offset


def sum_at_layers(W: np.ndarray) -> np.ndarray:
    """For each visible and then each hidden unit, the sum of its weights."""
    return np.append(W.sum(axis=1), W.sum(axis=0))


def _layer(start: int, other_start: int, n_units: int, n_other: int) -> Layer:
    padded = WIDTH if max(n_units, n_other) <= WIDTH else max(STRIP, -(-n_units // WIDTH) * WIDTH)
    rows = aligned_zeros((n_other + -n_other % TILE, padded), np.float32)[:n_other]
    return Layer(start, other_start, rows, np.zeros(n_units, np.float32))
