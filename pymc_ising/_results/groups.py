"""The evidence for three things about an edge in several groups: a group has it, some group has it, two groups differ.

`_kernels/groups.py` describes the prior. Arrays of probabilities lead with an event and its opposite.
"""

from itertools import combinations
from typing import Any

import numpy as np

from . import layout

# The variables of `network_model` that are zero unless those three things hold.
IN_GROUP = "J"
IN_ANY = "shared"
UNEQUAL = "difference"


def departure_rate(difference_rate: Any) -> Any:
    """The rate at which each group must depart, if at least one of two is to do so at the given rate."""
    return 1 - (1 - difference_rate) ** 0.5


def contrast_labels(groups: list[str]) -> list[str]:
    return [f"{later} - {earlier}" for earlier, later in combinations(groups, 2)]


def contrast_matrix(n_groups: int) -> np.ndarray:
    earlier, later = np.triu_indices(n_groups, 1)
    return np.eye(n_groups)[later] - np.eye(n_groups)[earlier]


def log_statistics(
    in_group: np.ndarray,
    evidence: np.ndarray,
    unequal: np.ndarray,
    in_any: np.ndarray,
    inclusion: np.ndarray,
    departure: np.ndarray,
) -> dict[str, np.ndarray]:
    """One draw's entries in `sample_stats`, from sums of probabilities and the two rates that they were found under.

    `evidence` is `in_group` with each term divided by its probability before the data.
    """
    earlier, later = np.triu_indices(len(departure), 1)
    stays = 1 - departure
    in_none = (1 - inclusion) * stays.prod(axis=0) + inclusion * (departure / 2).prod(axis=0)
    equal = stays[earlier] * stays[later] + inclusion * departure[earlier] * departure[later] / 4
    return {
        **layout.log_statistics(IN_GROUP, in_group, layout.floored(in_group) / layout.floored(evidence)),
        **layout.log_statistics(IN_ANY, in_any, np.array([1 - in_none, in_none])),
        **layout.log_statistics(UNEQUAL, unequal, np.array([1 - equal, equal])),
    }


def counted_statistics(
    included: np.ndarray,
    departs: np.ndarray,
    couplings: np.ndarray,
    inclusion: np.ndarray,
    departure: np.ndarray,
    only_weights: bool,
) -> dict[str, np.ndarray]:
    """The same from a draw's values, and the weight that takes the other groups' say out of each group's state.

    Under that weight, having an included edge's common coupling and having one of its own count equally.
    """
    has_edge = couplings != 0
    chance = np.where(departs, np.where(included, departure / 2, departure), 1 - departure)
    weights = np.where((included != 0) & has_edge, 0.5, 1.0) / layout.floored(chance)
    found = {layout.log_weight_name(IN_GROUP): np.log(weights)}
    if only_weights:
        return found
    earlier, later = np.triu_indices(len(couplings), 1)
    events = (has_edge, couplings[earlier] != couplings[later], has_edge.any(axis=0))
    in_group, unequal, in_any = (np.array([event, ~event], float) for event in events)
    rates = np.broadcast_to(departure, couplings.shape)
    return found | log_statistics(in_group, weights * in_group, unequal, in_any, inclusion, rates)
