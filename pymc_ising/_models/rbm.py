"""The restricted Boltzmann machine with known parameters."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit

from .._base.builders import bipartite
from .._base.coding import LOW, check_encoding, from_spins
from .._base.containers import as_pandas
from .._base.graph import read_labels
from .._base.intake import read_values, shape_of
from .._base.naming import in_label_order, names_of
from .._base.parameters import read_numbers, read_site_values
from .._base.states import BinarySpace
from .._families import RBMFamily
from .base import BinaryModel
from .ising import IsingModel


class RBMModel(BinaryModel):
    r"""A restricted Boltzmann machine with known parameters.

    .. math:: p(v, h) \propto \exp(a \cdot v + c \cdot h + v^\top W h)

    Parameters
    ----------
    W
        The weights, of shape (visible, hidden).
    b_visible, b_hidden
        The biases :math:`a` and :math:`c`: a scalar, or one value per unit.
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
        W, names, hidden_names = read_weight_names(W, labels)
        weights = read_numbers("W", W)
        if weights.ndim != 2 or 0 in weights.shape:
            raise ValueError(f"`W` must be a matrix of shape (visible, hidden), not {weights.shape}.")
        n_visible, n_hidden = weights.shape
        names = read_labels(names, n_visible)
        b_hidden = in_hidden_order("b_hidden", b_hidden, hidden_names, n_hidden)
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
        hidden = from_spins(read_values(h, (self.n_hidden,), self.encoding, None, "`h`").complete("`h`"), self.encoding)
        return self._probability_of_high(hidden @ self.W.T + self.b_visible)

    def to_ising(self) -> IsingModel:
        """The same machine as an Ising model on a bipartite graph, visible units first."""
        graph = bipartite(self.n_visible, self.n_hidden)
        return IsingModel(self.W.ravel(), self._parameters[1], graph=graph, encoding=self.encoding)

    @property
    def _family(self) -> RBMFamily:
        return RBMFamily(BinarySpace(self.encoding), self.n_visible, self.n_hidden, labels=self.labels)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self.W, np.append(self.b_visible, self.b_hidden)

    def _with(self, couplings: np.ndarray, fields: np.ndarray, encoding: str) -> Self:
        return type(self)(couplings, *self._family.split(fields), encoding=encoding, labels=self.labels)

    def _read_visible(self, v: ArrayLike) -> np.ndarray:
        return from_spins(self._read(v, "`v`").complete("`v`"), self.encoding)

    def _probability_of_high(self, inputs: np.ndarray) -> np.ndarray:
        return expit((1 - LOW[self.encoding]) * inputs)

    def __repr__(self) -> str:
        return f"RBMModel(n_visible={self.n_visible}, n_hidden={self.n_hidden}, encoding={self.encoding!r})"


def read_weight_names(W: Any, labels: Iterable[Hashable] | None) -> tuple[Any, Any, tuple[Hashable, ...] | None]:
    """`W` with its rows in the order of the labels, the labels, and the names of its columns."""
    shape = shape_of(W) if isinstance(as_pandas(W), pd.DataFrame | xr.DataArray) else ()
    if len(shape) < 2:
        return W, labels, None
    if labels is None:
        return W, names_of(W, -2), names_of(W)
    labels = labels if isinstance(labels, str) else list(as_pandas(labels))
    if isinstance(W, xr.DataArray) or names_of(W, -2):
        W = in_label_order("W", W, read_labels(labels, len(labels)), axis=-2)
    return W, labels, names_of(W)


def in_hidden_order(name: str, value: Any, names: tuple[Hashable, ...] | None, n_hidden: int) -> Any:
    """Hidden units have only the names of the columns of `W`, which the model does not keep."""
    ordered = in_label_order(name, value, names or range(n_hidden), is_strict=False)
    return ordered if names_of(ordered) is None else np.asarray(ordered)
