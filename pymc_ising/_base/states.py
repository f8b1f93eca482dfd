"""The values that a site can take, and the int8 codes that stand for them inside the package.

No value has the code 0, which marks a cell that is missing, or a site that is not clamped.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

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

    def uniform(self, n_units: int) -> np.ndarray:
        """A state for each value, which every unit takes. A unit that lacks it takes its highest."""
        return np.minimum(self.codes[:, None], self.extremes(n_units)[0])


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

# The codes are int8, and start at 1.
MAX_STATES = 127


@dataclass(frozen=True)
class CategoricalSpace(StateSpace):
    """Values count from 0, and codes from 1. `counts` has the number of values of every site, or of each."""

    counts: tuple[int, ...]
    encoding = "categorical"

    @classmethod
    def of(cls, counts: ArrayLike) -> "CategoricalSpace":
        each = np.ravel(counts)
        return cls(tuple((each[:1] if (each == each[0]).all() else each).tolist()))

    @cached_property
    def values(self) -> tuple[int, ...]:
        return tuple(range(max(self.counts)))

    @property
    def codes(self) -> np.ndarray:
        return np.arange(1, len(self.values) + 1).astype(np.int8)

    def to_values(self, states: np.ndarray, dtype: DTypeLike = np.int8) -> np.ndarray:
        return (states - np.int8(1)).astype(dtype, copy=False)

    def decode_in_place(self, states: np.ndarray) -> None:
        states -= 1

    def to_states(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, np.int8) + np.int8(1)

    def random(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.integers(1, self.counts if len(self.counts) > 1 else self.counts[0], shape, np.int8, endpoint=True)

    def from_uniform(self, uniform: np.ndarray) -> np.ndarray:
        return (1 + uniform * self.counts).astype(np.int8)

    def reflect(self, states: np.ndarray) -> np.ndarray:
        return (np.add(self.counts, 1) - states).astype(np.int8)
