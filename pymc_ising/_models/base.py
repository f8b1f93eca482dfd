"""What the package needs from any model with known parameters."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .._base.coding import Encoding, check_encoding
from .._base.frozen import Frozen
from .._base.graph import Graph, read_labels
from .._base.intake import Observations
from .._base.memory import check_memory
from .._families import BinaryFamily, Density, Family


class PlainModel(Frozen, ABC):
    @property
    @abstractmethod
    def _family(self) -> Family: ...

    @property
    @abstractmethod
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The couplings and the flat fields."""

    @property
    def _classes(self) -> tuple[Hashable, ...] | None:
        return None

    def _densities(self) -> list[Density]:
        """The parts of Z: one, or one a class."""
        return [self._family.density(*self._parameters)]

    def _read(self, data: object, name: str = "the data") -> Observations:
        family = self._family
        return family.read(data, name, family.value_labels, family.value_shape)


class NodeModel(PlainModel):
    """A model whose sites are the nodes of a graph."""

    graph: Graph

    def energy(self, x: ArrayLike) -> np.ndarray:
        """Minus the exponent, for one value or for each of a batch."""
        states = self._read(x, "`x`").complete("`x`")
        return -self._exponents(states.reshape(-1, self.graph.n_nodes)).reshape(states.shape[:-1])[()]

    def _exponents(self, states: np.ndarray) -> np.ndarray:
        return self._densities()[0].log_weights(states)


class GraphModel(NodeModel):
    """A model with one coupling an edge."""

    J: np.ndarray

    def coupling_matrix(self, *, sparse: bool = False) -> np.ndarray | scipy.sparse.csr_array:
        """The symmetric matrix of couplings, with a zero diagonal: dense, or CSR if `sparse`."""
        if sparse:
            return self.graph._matrix(self.J)
        check_memory(8 * self.graph.n_nodes**2, "The dense coupling matrix", "Pass `sparse=True`.")
        return self.graph._matrix(self.J).toarray()


class BinaryModel(PlainModel):
    """A Boltzmann machine, which the learners can train."""

    encoding: Encoding

    @property
    @abstractmethod
    def _family(self) -> BinaryFamily: ...

    @abstractmethod
    def _with(self, couplings: np.ndarray, fields: np.ndarray, encoding: str) -> Self:
        """A model of the same shape and names, with other `_parameters`."""

    def _labelled(self, columns: tuple[Hashable, ...]) -> Self:
        """The same model, with these names for its visible units."""
        model = copy.copy(self)
        model._set(labels=read_labels(columns, len(columns)))
        return model

    def to_encoding(self, encoding: str) -> Self:
        """The same distribution in another coding. Energies and log Z shift by a constant."""
        if check_encoding(encoding) == self.encoding:
            return self
        return self._with(*self._family.recoded(*self._parameters, encoding)[:2], encoding)


def check_model(model: object, may_have_classes: bool = True) -> PlainModel:
    if isinstance(model, PlainModel) and (may_have_classes or model._classes is None):
        return model
    if isinstance(model, PlainModel):
        cure = "Pass one class's model, `.given_class(y)`."
    else:
        cure = "Pass its `.model`." if hasattr(model, "model") else "Draw from a PyMC variable with `pymc.draw`."
    raise TypeError(f"`model` must be an IsingModel, an RBMModel or the like, not a {type(model).__name__}. {cure}")
