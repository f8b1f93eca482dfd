"""An edge's interaction: the table of what it adds to the exponent, by the levels of its two ends.

Levels count from 0. The scalar kernels and the exact solvers serve any table. The subclasses are special forms of it,
for which vector kernels register quicker code.
"""

from typing import NamedTuple, Self

import numpy as np

from .compile import inlined


class Interaction(NamedTuple):
    """At levels a and b of its first and second end, edge e adds ``J[e × width + slot[a, b]] × statistic[a, b]``.

    With one coupling an edge, `statistic` must be symmetric.
    """

    statistic: np.ndarray
    slot: np.ndarray
    width: int

    @classmethod
    def of(cls, n_states: int) -> Self:
        """A coupling for every pair of levels."""
        return cls(np.ones((n_states, n_states)), np.arange(n_states**2).reshape(n_states, n_states), n_states**2)

    @classmethod
    def scaling(cls, statistic: np.ndarray) -> Self:
        """One coupling an edge, which multiplies this table."""
        return cls(statistic, np.zeros(statistic.shape, np.int64), 1)

    def factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table as a sum of outer products: their left and right vectors as columns, and the slot of each."""
        first, second = np.nonzero(self.statistic)
        levels = np.eye(len(self.statistic))
        return levels[:, first] * self.statistic[first, second], levels[:, second], self.slot[first, second]


class PottsInteraction(Interaction):
    """J × 1[a = b]."""

    @classmethod
    def of(cls, n_states: int) -> Self:
        return cls.scaling(np.eye(n_states))


class OrdinalInteraction(Interaction):
    """J × a × b."""

    @classmethod
    def of(cls, n_states: int) -> Self:
        scores = np.arange(n_states, dtype=float)
        return cls.scaling(np.outer(scores, scores))

    def factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = np.arange(len(self.statistic), dtype=float)[:, None]
        return scores, scores, np.zeros(1, np.int64)


@inlined
def edge_term(interaction: Interaction, J: np.ndarray, edge: int, first: int, second: int) -> float:
    """What an edge adds to the exponent at these levels of its ends."""
    a, b = np.uint64(first), np.uint64(second)
    return J[np.uint64(np.int64(edge) * interaction.width + interaction.slot[a, b])] * interaction.statistic[a, b]


@inlined
def term_from_end(interaction: Interaction, J: np.ndarray, edge: int, is_first: bool, own: int, other: int) -> float:
    """`edge_term`, seen from the end that has the level `own`."""
    a, b = np.int64(own), np.int64(other)
    return edge_term(interaction, J, edge, a if is_first else b, b if is_first else a)


@inlined
def largest_coupling(interaction: Interaction, J: np.ndarray, edge: int) -> float:
    """The largest absolute value among an edge's couplings."""
    first = np.int64(edge) * interaction.width
    largest = abs(J[np.uint64(first)])
    for slot in range(1, interaction.width):
        largest = max(largest, abs(J[np.uint64(first + slot)]))
    return largest
