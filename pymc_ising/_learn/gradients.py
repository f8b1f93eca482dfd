"""The likelihood's gradient, by `pytensor.grad` of the energies that `logp` uses.

With data rows weighted +1/n and the free chains −1/m, the gradient of the mean log-likelihood is that of minus the
weighted energy. Parameters and rows are in binary coding.
"""

import threading
from functools import lru_cache

import numpy as np
import pytensor
import pytensor.tensor as pt

from .._families import Family
from .._symbolic import log_weights
from .numpy_mode import quick_mode


class Gradient:
    """``gradient(rows, weights, data_weights, *parameters)``, compiled once.

    It gives the gradient for the couplings, that for all biases, and the mean of each unit under `data_weights`.
    """

    def __init__(self, family: Family, dtype: str = "float32") -> None:
        rows = pt.matrix("rows", dtype=dtype)
        weights = pt.vector("weights", dtype=dtype)
        data_weights = pt.vector("data_weights", dtype=dtype)
        couplings, *biases = (pt.tensor(dtype=dtype, shape=(None,) * len(shape)) for shape in family.block_shapes)
        exponents = log_weights(family, rows, couplings, *biases)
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
        return by_coupling, np.concatenate(by_layer[: self._n_layers]), np.concatenate(by_layer[self._n_layers :])


gradient_of = lru_cache(maxsize=8)(Gradient)
