"""The values that a site can take, and the int8 codes that stand for them inside the package.

No value has the code 0, which marks a cell that is missing, or a site that is not clamped.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .coding import LOW, Encoding, from_spins, to_spins


class StateSpace(ABC):
    """Subclasses are hashable, and their `repr` tells them apart."""

    encoding: str

    @property
    @abstractmethod
    def values(self) -> tuple[int, ...]:
        """What users see, in rising order."""

    @property
    @abstractmethod
    def codes(self) -> np.ndarray:
        """The code of each value."""

    @abstractmethod
    def to_values(self, states: np.ndarray, dtype: DTypeLike = np.int8) -> np.ndarray: ...

    @abstractmethod
    def decode_in_place(self, states: np.ndarray) -> None:
        """`to_values` for arrays too large to copy."""

    @abstractmethod
    def to_states(self, values: np.ndarray) -> np.ndarray:
        """The codes of checked values."""

    @abstractmethod
    def random(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Uniform states, with the sites on the last axis."""

    @abstractmethod
    def from_uniform(self, uniform: np.ndarray) -> np.ndarray:
        """The states for numbers in [0, 1), with the sites on the last axis."""

    @abstractmethod
    def reflect(self, states: np.ndarray) -> np.ndarray:
        """Each site's values in reverse order."""

    def extremes(self, n_units: int) -> np.ndarray:
        """Two states: all units at their highest, and all at their lowest."""
        lowest = np.full(n_units, self.codes[0])
        return np.array([self.reflect(lowest), lowest])


@dataclass(frozen=True)
class BinarySpace(StateSpace):
    """The codes are spins in either coding."""

    encoding: Encoding

    @property
    def values(self) -> tuple[int, ...]:
        return LOW[self.encoding], 1

    @property
    def codes(self) -> np.ndarray:
        return np.array([-1, 1], np.int8)

    def to_values(self, states: np.ndarray, dtype: DTypeLike = np.int8) -> np.ndarray:
        return from_spins(states, self.encoding, dtype)

    def decode_in_place(self, states: np.ndarray) -> None:
        if self.encoding == "binary":
            np.maximum(states, 0, out=states)

    def to_states(self, values: np.ndarray) -> np.ndarray:
        return to_spins(values)

    def random(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.integers(0, 2, shape, np.int8) * np.int8(2) - np.int8(1)

    def from_uniform(self, uniform: np.ndarray) -> np.ndarray:
        return to_spins(uniform < 0.5)

    def reflect(self, states: np.ndarray) -> np.ndarray:
        return -states


SPIN = BinarySpace("spin")
BINARY = BinarySpace("binary")
