"""The likelihood's gradient, by `pytensor.grad` of the energies that `logp` uses.

With data rows weighted +1/n and the free chains −1/m, the gradient of the mean log-likelihood is that of minus the
weighted energy. Parameters and rows are in binary coding.
"""

import threading
from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt

from .._base.graph import Graph
from .._symbolic import ising_energy, rbm_free_energy
from .routines import quick_mode


class Gradient:
    """``gradient(rows, weights, data_weights, *parameters)``, compiled once.

    It gives the gradient for the couplings, that for all biases, and the mean of each unit under `data_weights`.
    """

    def __init__(self, energy: Callable, shapes: list[tuple], dtype: str) -> None:
        rows = pt.matrix("rows", dtype=dtype)
        weights, data_weights = pt.vector("weights", dtype=dtype), pt.vector("data_weights", dtype=dtype)
        couplings, *biases = (pt.tensor(dtype=dtype, shape=shape) for shape in shapes)
        exponents = -energy(rows, couplings, *biases)
        by_coupling, *by_bias = pytensor.grad(None, [couplings, *biases], known_grads={exponents: weights})
        means = pytensor.grad(None, biases, known_grads={exponents: data_weights})
        self._function = pytensor.function(
            [rows, weights, data_weights, couplings, *biases],
            [by_coupling, *by_bias, *means],
            mode=quick_mode(rows),
            on_unused_input="ignore",
            trust_input=True,
        )
        self._n_layers = len(biases)
        # A compiled function holds its intermediate values, so threads must take turns.
        self._lock = threading.Lock()

    def __call__(self, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with self._lock:
            by_coupling, *by_layer = self._function(*arrays)
        return (
            by_coupling,
            np.concatenate(by_layer[: self._n_layers]),
            np.concatenate(by_layer[self._n_layers :]),
        )


@cache
def rbm_gradient(dtype: str = "float32") -> Gradient:
    """For rows of visible units, with the hidden layer summed out. Its parameters are W, a and c."""
    shapes: list[tuple] = [(None, None), (None,), (None,)]
    return Gradient(lambda v, W, a, c: rbm_free_energy(v, W, a, c, "binary"), shapes, dtype)


def ising_gradient(graph: Graph, dtype: str = "float32") -> Gradient:
    """For rows that give every node. Its parameters are J and b."""
    return Gradient(lambda x, J, b: ising_energy(x, J, b, graph), [(None,), (None,)], dtype)
