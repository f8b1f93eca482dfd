"""Sites of any family one at a time, for sweeps that add a likelihood of their own to each site's conditional.

A site's level is the number of its value, from 0. The members of a batch lie end to end.
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Adjacency
from .compile import inlined, kernel
from .interactions import Interaction, edge_term, term_from_end
from .random import uniform


class PairwiseSites(NamedTuple):
    """`interaction` is of the base class, so that these kernels are compiled once for all families."""

    graph: Adjacency
    couplings: np.ndarray  # a row a group
    group: np.ndarray  # of each member of the batch
    interaction: Interaction
    levels: np.ndarray
    logits: np.ndarray  # (sites, levels): fields and neighbours together; -inf where a level is ruled out
    scores: np.ndarray  # scratch, one a level


class Incidence(NamedTuple):
    """As in a CSR matrix: item i has the entries ``start[i]`` to ``start[i + 1]``, in rising order."""

    start: np.ndarray
    entry: np.ndarray


@kernel
def add_neighbours(sites: PairwiseSites) -> None:
    """Complete `logits`, which hold the fields."""
    n_units = len(sites.graph.start) - 1
    for member in range(len(sites.group)):
        J = sites.couplings[sites.group[member]]
        for level in range(len(sites.scores)):
            for edge in range(len(sites.graph.ends)):
                first = np.uint64(member * n_units + sites.graph.ends[edge, 0])
                second = np.uint64(member * n_units + sites.graph.ends[edge, 1])
                sites.logits[first, level] += edge_term(sites.interaction, J, edge, level, sites.levels[second])
                sites.logits[second, level] += edge_term(sites.interaction, J, edge, sites.levels[first], level)


@kernel
def draw_sites(sites: PairwiseSites, members: np.ndarray, key: np.uint64) -> None:
    """Those that no likelihood depends on."""
    for site in members:
        for level in range(len(sites.scores)):
            sites.scores[level] = sites.logits[site, level]
        set_level(sites, site, draw_level(sites.scores, uniform(key, site)))


@kernel
def change_level(sites: PairwiseSites, site: int, new: int) -> float:
    """`set_level`, for callers in Python."""
    return set_level(sites, site, new)


@inlined
def set_level(sites: PairwiseSites, site: int, new: int) -> float:
    """Returns the rise in the exponent."""
    old = sites.levels[site]
    member, unit = divmod(np.uint32(site), np.uint32(len(sites.graph.start) - 1))
    first = np.uint64(site - unit)
    J = sites.couplings[sites.group[member]]
    for entry in range(sites.graph.start[unit], sites.graph.start[unit + 1]):
        edge = sites.graph.edge[entry]
        is_first = sites.graph.ends[edge, 0] == unit
        neighbour = first + sites.graph.neighbour[entry]
        for level in range(np.uint64(len(sites.scores))):
            after = term_from_end(sites.interaction, J, edge, is_first, new, level)
            before = term_from_end(sites.interaction, J, edge, is_first, old, level)
            sites.logits[neighbour, level] += after - before
    sites.levels[site] = new
    return sites.logits[site, new] - sites.logits[site, old]


@inlined
def draw_level(scores: np.ndarray, threshold: float) -> int:
    """In proportion to exp(scores), which it overwrites, given a uniform number."""
    best = 0
    top = scores[0]
    runner_up = -np.inf
    for level in range(1, len(scores)):
        best = level if scores[level] > top else best
        runner_up = max(runner_up, min(top, scores[level]))
        top = max(top, scores[level])
    if is_outweighed(top - runner_up, threshold, len(scores) - 1):
        return best
    total = 1.0
    for level in range(len(scores)):
        scores[level] = 0.0 if level == best else math.exp(scores[level] - top)
        total += scores[level]
    threshold *= total
    for level in range(len(scores)):
        threshold -= scores[level]
        if threshold < 0:
            return level
    return best


@inlined
def is_outweighed(gap: float, threshold: float, count: int) -> bool:
    """Whether `count` levels, each `gap` or more below another, surely have a probability under `threshold`.

    An odd number of terms after the first puts the series below exp(gap). That spares most sites an exponential.
    """
    return threshold * (1.0 + gap * (1.0 + gap * (0.5 + gap * (1 / 6)))) >= count


@inlined
def draw_pair(by_observation: Incidence, key: np.uint64, index: int) -> tuple[int, int]:
    """Two sites behind a random observation, or the same number twice. It takes three of the key's words."""
    observation = int(uniform(key, index) * (len(by_observation.start) - 1))
    start = np.int64(by_observation.start[observation])
    count = np.int64(by_observation.start[observation + 1]) - start
    if count < 2:
        return 0, 0
    first = int(uniform(key, index + 1) * count)
    second = int(uniform(key, index + 2) * (count - 1))
    second += second >= first
    return np.int64(by_observation.entry[start + first]), np.int64(by_observation.entry[start + second])


@inlined
def propose_for_pair(sites: PairwiseSites, first: int, second: int, threshold: float) -> tuple[int, int]:
    """A symmetric proposal: unequal levels are swapped, and equal ones move together."""
    one = np.int64(sites.levels[first])
    other = np.int64(sites.levels[second])
    if one != other:
        return other, one
    both = (one + 1 + int(threshold * (len(sites.scores) - 1))) % len(sites.scores)
    return both, both
