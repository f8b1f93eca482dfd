"""What every exact solver offers, whichever way it sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from .._base.graph import Graph
from .._base.memory import check_memory

Moments = tuple[float, np.ndarray, np.ndarray]
# Called now and then with the share of the work done since the last call.
Advance = Callable[[float], None]

# Sums of parameters larger than this could overflow a double.
_LARGEST_PARAMETER = 1e290
# Balances the rounding and truncation errors of a central difference: both are about 1e-10.
_DIFFERENCE_STEP = 1e-5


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


def change_of_means(
    moments: Callable[..., tuple], parameters: Sequence[np.ndarray], direction: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The Hessian of log Z times a direction, by a central difference of the exact means."""
    length = np.max([np.abs(part).max(initial=0.0) for part in direction])
    if not 0 < length < np.inf:
        return [np.full(np.shape(part), 0.0 if length == 0 else np.nan) for part in parameters]
    steps = [part / length * _DIFFERENCE_STEP for part in direction]
    ahead = moments(*map(np.add, parameters, steps))[1:]
    behind = moments(*map(np.subtract, parameters, steps))[1:]
    return [(a - b) / (2 * _DIFFERENCE_STEP) * length for a, b in zip(ahead, behind, strict=True)]


class Solver(ABC):
    """Exact inference on one graph. It keeps no state between calls, so threads may share it."""

    method: str

    def __init__(self, graph: Graph) -> None:
        self._edges, self._n_nodes, self._n_edges = graph.edges, graph.n_nodes, graph.n_edges

    def log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance = unwatched) -> float:
        """log Z, or NaN if a parameter is not finite."""
        J, b = self._read(J, b)
        return self._log_z(J, b, advance) if summable(J, b) else np.nan

    def moments(self, J: np.ndarray, b: np.ndarray, advance: Advance = unwatched) -> Moments:
        """log Z and its gradient: the mean of each edge's product, and of each spin."""
        J, b = self._read(J, b)
        if not summable(J, b):
            return np.nan, np.full_like(J, np.nan), np.full_like(b, np.nan)
        return self._moments(J, b, advance)

    def draw(
        self,
        J: np.ndarray,
        b: np.ndarray,
        draws: int,
        rng: np.random.Generator,
        clamp: np.ndarray | None = None,
        advance: Advance = unwatched,
    ) -> np.ndarray:
        """Independent int8 spins of shape (draws, n_nodes), given the sites where `clamp` is not 0."""
        J, b = self._read(J, b)
        if not summable(J, b):
            raise ValueError("There is no distribution to draw from: every coupling and field must be finite.")
        check_memory(2.0 * draws * self._n_nodes, f"{draws:,} exact draws", "Ask for fewer at a time.")
        if clamp is None:
            return self._draw(J, b, draws, rng, advance)
        # A clamped site acts on its neighbours as a field, so its edges can be cut.
        first, second = self._edges.T
        b = b + np.bincount(first, J * clamp[second], self._n_nodes)
        b = b + np.bincount(second, J * clamp[first], self._n_nodes)
        free = clamp == 0
        spins = self._draw(J * (free[first] & free[second]), b * free, draws, rng, advance)
        spins[:, ~free] = clamp[~free]
        return spins

    def covariance(self, J: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The covariance of the statistics, edges then sites, to about 1e-9. It takes two solves a row."""
        size = self._n_edges + self._n_nodes
        check_memory(16.0 * size**2, f"The covariance of {size:,} statistics", "Use a smaller graph.")
        rows = np.empty((size, size))
        for index in range(size):
            direction = np.split(np.eye(1, size, index)[0], [self._n_edges])
            rows[index] = np.concatenate(change_of_means(self.moments, (J, b), direction))
        return (rows + rows.T) / 2

    def _read(self, J: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Copies are writable and contiguous, so each kernel is compiled for one array type only.
        J, b = np.array(J, np.float64), np.array(b, np.float64)
        if J.shape != (self._n_edges,) or b.shape != (self._n_nodes,):
            raise ValueError(
                f"The graph has {self._n_edges} edges and {self._n_nodes} nodes, but `J` has shape {J.shape} "
                f"and `b` has shape {b.shape}."
            )
        return J, b

    @abstractmethod
    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float: ...

    @abstractmethod
    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments: ...

    @abstractmethod
    def _draw(
        self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator, advance: Advance
    ) -> np.ndarray: ...
