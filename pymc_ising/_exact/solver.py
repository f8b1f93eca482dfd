"""What every exact solver offers, whichever way it sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from .._base.memory import check_memory

Moments = tuple[float, np.ndarray, np.ndarray]
# Called now and then with the share of the work done since the last call.
Advance = Callable[[float], None]

# Sums of parameters larger than this could overflow a double.
_LARGEST_PARAMETER = 1e290


def unwatched(share: float) -> None:
    """The `Advance` of work that shows no progress."""


def summable(*parameters: np.ndarray) -> bool:
    """False if any value is NaN, infinite or close to it."""
    return all(np.abs(values).max(initial=0.0) < _LARGEST_PARAMETER for values in parameters)


@cache
def bit_table(n_bits: int) -> np.ndarray:
    """Row k holds the bits of k, lowest first, as floats."""
    bits = (np.arange(2**n_bits)[:, None] >> np.arange(n_bits) & 1).astype(float)
    bits.flags.writeable = False
    return bits


def draw_categories(weights: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Independent positions in `weights`, each with a chance in proportion to its weight."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (1 - rng.random(draws)) * cumulative[-1])


class Solver(ABC):
    """Exact inference for one shape of model. It keeps no state between calls, so threads may share it."""

    method: str

    def __init__(self, coupling_shape: tuple[int, ...], n_fields: int, n_units: int) -> None:
        self._shapes = coupling_shape, (n_fields,)
        self._n_nodes = n_units

    def log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance = unwatched) -> float:
        """log Z, or NaN if a parameter is not finite."""
        J, b = self._read(J, b)
        return self._log_z(J, b, advance) if summable(J, b) else np.nan

    def moments(self, J: np.ndarray, b: np.ndarray, advance: Advance = unwatched) -> Moments:
        """log Z and its gradient: the means of what multiplies each coupling, and each field."""
        J, b = self._read(J, b)
        if not summable(J, b):
            return np.nan, np.full_like(J, np.nan), np.full_like(b, np.nan)
        return self._moments(J, b, advance)

    def draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Independent int8 states of shape (draws, units)."""
        J, b = self._read(J, b)
        if not summable(J, b):
            raise ValueError("There is no distribution to draw from: every coupling and field must be finite.")
        check_memory(draws * (2.0 * self._n_nodes + 32), f"{draws:,} exact draws", "Ask for fewer at a time.")
        return self._draw(J, b, draws, rng)

    def _read(self, J: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Copies are writable and contiguous, so each kernel is compiled for one array type only.
        J = np.array(J, np.float64)
        b = np.array(b, np.float64)
        if (J.shape, b.shape) != self._shapes:
            raise ValueError(f"`J` and `b` must have the shapes {self._shapes}, not {J.shape, b.shape}.")
        return J, b

    @abstractmethod
    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float: ...

    @abstractmethod
    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments: ...

    @abstractmethod
    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray: ...
