"""Matching the names of states across draws, by which steps or sites belong to each (Stephens 2000).

An order lists the old name of each new state.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment


def best_order(reference: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """The order that brings one draw's memberships nearest to the reference. Both are (steps, states)."""
    overlaps = reference.T @ memberships
    names, order = linear_sum_assignment(overlaps, maximize=True)
    return order if overlaps[names, order].sum() > np.trace(overlaps) * (1 + 1e-9) else names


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
