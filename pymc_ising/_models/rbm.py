"""The restricted Boltzmann machine with known parameters."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from .._base.coding import LOW, Encoding, check_encoding, from_spins
from .._base.frozen import Frozen
from .._base.graph import Graph, read_labels
from .._base.intake import read_complete
from .._base.parameters import in_label_order, read_numbers, read_site_values
from .ising import IsingModel


class RBMModel(Frozen):
    r"""A restricted Boltzmann machine with known parameters.

    .. math:: p(v, h) \propto \exp(a \cdot v + c \cdot h + v^\top W h)

    Parameters
    ----------
    W
        The weights, of shape (visible, hidden).
    b_visible, b_hidden
        The biases :math:`a` and :math:`c`: a scalar, or one value a unit.
    encoding
        ``"binary"`` for values 0 and 1, ``"spin"`` for -1 and +1. The parameters belong to this coding.
    labels
        Names of the visible units. The columns of a DataFrame are matched to them.

    Attributes
    ----------
    W, b_visible, b_hidden : numpy.ndarray
    n_visible, n_hidden : int
    encoding : str
    labels : tuple or None
    """

    W: np.ndarray
    b_visible: np.ndarray
    b_hidden: np.ndarray
    n_visible: int
    n_hidden: int
    encoding: Encoding
    labels: tuple[Hashable, ...] | None

    def __init__(
        self,
        W: ArrayLike,
        b_visible: ArrayLike = 0.0,
        b_hidden: ArrayLike = 0.0,
        *,
        encoding: str = "binary",
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        weights = read_numbers("W", W)
        if weights.ndim != 2 or 0 in weights.shape:
            raise ValueError(f"`W` must be a matrix of shape (visible, hidden), not {weights.shape}.")
        n_visible, n_hidden = weights.shape
        names = read_labels(labels, n_visible)
        if isinstance(W, pd.DataFrame) and not isinstance(W.index, pd.RangeIndex):
            names = names or read_labels(W.index, n_visible)
            weights = read_numbers("W", in_label_order("W", W.T, names).T)
        self._set(
            W=weights,
            b_visible=read_site_values("b_visible", b_visible, (n_visible,), names).copy(),
            b_hidden=read_site_values("b_hidden", b_hidden, (n_hidden,)).copy(),
            n_visible=n_visible,
            n_hidden=n_hidden,
            encoding=check_encoding(encoding),
            labels=names,
        )

    def free_energy(self, v: ArrayLike) -> np.ndarray:
        r""":math:`F(v) = -\log \sum_h e^{-E(v, h)}`, for one visible vector or for each of a batch."""
        visible = self._read_visible(v)
        inputs = visible @ self.W + self.b_hidden
        return -(visible @ self.b_visible) - np.logaddexp(inputs, LOW[self.encoding] * inputs).sum(axis=-1)

    def hidden_probabilities(self, v: ArrayLike) -> np.ndarray:
        r""":math:`p(h_j \text{ high} \mid v)` for each hidden unit."""
        return self._probability_of_high(self._read_visible(v) @ self.W + self.b_hidden)

    def visible_probabilities(self, h: ArrayLike) -> np.ndarray:
        r""":math:`p(v_i \text{ high} \mid h)` for each visible unit."""
        hidden = from_spins(read_complete(h, (self.n_hidden,), self.encoding, None, "`h`"), self.encoding)
        return self._probability_of_high(hidden @ self.W.T + self.b_visible)

    def to_ising(self) -> IsingModel:
        """The same machine as an Ising model on a bipartite graph, visible units first."""
        fields = np.concatenate([self.b_visible, self.b_hidden])
        graph = bipartite_graph(self.n_visible, self.n_hidden)
        return IsingModel(self.W.ravel(), fields, graph=graph, encoding=self.encoding)

    def to_encoding(self, encoding: str) -> "RBMModel":
        """The same distribution in another coding. Energies and log Z shift by a constant."""
        if check_encoding(encoding) == self.encoding:
            return self
        W, b_visible, b_hidden, _ = recode_rbm(self.W, self.b_visible, self.b_hidden, self.encoding, encoding)
        return RBMModel(W, b_visible, b_hidden, encoding=encoding, labels=self.labels)

    def _read_visible(self, v: ArrayLike) -> np.ndarray:
        return from_spins(read_complete(v, (self.n_visible,), self.encoding, self.labels, "`v`"), self.encoding)

    def _probability_of_high(self, inputs: np.ndarray) -> np.ndarray:
        return expit((1 - LOW[self.encoding]) * inputs)

    def __repr__(self) -> str:
        return f"RBMModel(n_visible={self.n_visible}, n_hidden={self.n_hidden}, encoding={self.encoding!r})"


def recode_rbm(
    W: np.ndarray, b_visible: np.ndarray, b_hidden: np.ndarray, source: str, target: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The parameters in the target coding, and what to add to their exponent or log Z to get the source's."""
    if source == target:
        return W, b_visible, b_hidden, 0.0
    # A source value is scale * (target value) + shift.
    scale, shift = (0.5, 0.5) if target == "spin" else (2.0, -1.0)
    return (
        scale**2 * W,
        scale * (b_visible + shift * W.sum(axis=1)),
        scale * (b_hidden + shift * W.sum(axis=0)),
        float(shift * (b_visible.sum() + b_hidden.sum()) + shift**2 * W.sum()),
    )


def bipartite_graph(n_visible: int, n_hidden: int) -> Graph:
    """The graph of an RBM, with edges in the order of ``W.ravel()``."""
    visible, hidden = np.divmod(np.arange(n_visible * n_hidden), n_hidden)
    return Graph._trusted((n_visible + n_hidden,), np.column_stack([visible, n_visible + hidden]))
