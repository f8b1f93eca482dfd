"""Matching the names of states across draws, by which steps or sites belong to each (Stephens 2000).

An order lists the old name of each new state.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment

# In the mean probability of a state, over the steps that it holds. States that the data never visit stay below this.
_CLEAR_GAIN = 0.1


def best_order(reference: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """The order that brings one draw's memberships nearest to the reference. Both are (steps, states)."""
    overlaps = reference.T @ memberships
    names, order = linear_sum_assignment(overlaps, maximize=True)
    return order if overlaps[names, order].sum() > np.trace(overlaps) * (1 + 1e-9) else names


class NamingCheck:
    """Counts the draws that clearly match those before them better under other names."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._reference = np.zeros(shape)
        self._verdicts: list[bool] = []

    def add(self, memberships: np.ndarray) -> None:
        renamed = memberships[:, best_order(self._reference, memberships)]
        gains = np.einsum("tk,tk->k", self._reference, renamed - memberships)
        self._verdicts.append(bool((gains > _CLEAR_GAIN * self._reference.sum(axis=0)).any()))
        self._reference += renamed

    @property
    def share_renamed(self) -> float:
        return float(np.mean(self._verdicts))


def find_reference(memberships_of: Callable[[int], np.ndarray], numbers: Iterable[int]) -> np.ndarray:
    """The mean of some draws' memberships, each matched to the sum of those before it, in two passes."""
    numbers = list(numbers)
    total = memberships_of(numbers[0])
    for number in numbers * 2:
        own = memberships_of(number)
        total = total + own[:, best_order(total, own)]
    return total / (2 * len(numbers) + 1)


def by_frequency(orders: np.ndarray) -> np.ndarray:
    """The distinct orders, from the commonest down."""
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")]
