"""Updates of sites that share no observation, from evaluations of the likelihood in which all of them changed at once.

The sites are then visited in turn, so they may share edges. A log-probability that is NaN counts as -inf.
"""

import math
from typing import NamedTuple

import numpy as np

from .compile import allocating_kernel, inlined, kernel
from .pairwise import Incidence, PairwiseSites, draw_level, draw_pair, propose_for_pair, set_level
from .random import uniform


class SitePairs(NamedTuple):
    """Pairs that share no observation with one another, their proposed levels, and each pair's observations."""

    sites: np.ndarray
    levels: np.ndarray
    observations: Incidence


@allocating_kernel
def colour_sites(by_site: Incidence, by_observation: Incidence) -> np.ndarray:
    """Greedily, so that no observation depends on two sites of one colour."""
    colour = np.zeros(len(by_site.start) - 1, np.int32)
    last_barred_for = np.zeros(len(colour) + 1, np.int32)
    for site in range(len(colour)):
        for observation in by_site.entry[by_site.start[site] : by_site.start[site + 1]]:
            for other in by_observation.entry[
                by_observation.start[observation] : by_observation.start[observation + 1]
            ]:
                if other >= site:
                    break
                last_barred_for[colour[other]] = site + 1
        while last_barred_for[colour[site]] == site + 1:
            colour[site] += 1
    return colour


@kernel
def draw_colour(
    sites: PairwiseSites, by_site: Incidence, members: np.ndarray, logp: np.ndarray, key: np.uint64
) -> None:
    """Row s of `logp` is that of each observation with the members s levels on, cyclically. Row 0 is updated."""
    n_levels = len(sites.scores)
    for site in members:
        old = np.int64(sites.levels[site])
        observations = by_site.entry[by_site.start[site] : by_site.start[site + 1]]
        is_possible = False
        for shift in range(n_levels):
            level = old + shift - n_levels * (old + shift >= n_levels)
            sites.scores[level] = sites.logits[site, level] + _total(logp[shift], observations)
            is_possible |= sites.scores[level] > -np.inf
        if not is_possible:
            # The chain started outside the support, and wanders until it finds it.
            for level in range(n_levels):
                sites.scores[level] = 0.0 if sites.logits[site, level] > -np.inf else -np.inf
        new = draw_level(sites.scores, uniform(key, site))
        if new != old:
            set_level(sites, site, new)
            _copy(logp[(new - old) % n_levels], logp[0], observations)


@allocating_kernel
def choose_pairs(
    sites: PairwiseSites, by_site: Incidence, by_observation: Incidence, attempts: int, key: np.uint64
) -> SitePairs:
    """Which pairs are chosen does not depend on the state."""
    pairs = np.empty((attempts, 2), np.int64)
    levels = np.empty((attempts, 2), np.uint8)
    start = np.zeros(attempts + 1, np.uint32)
    observations = np.empty(len(by_observation.start) - 1, np.uint32)
    is_taken = np.zeros(len(observations), np.bool_)
    count = 0
    for attempt in range(attempts):
        first, second = draw_pair(by_observation, key, 4 * attempt)
        if first == second or _any_taken(by_site, first, is_taken) or _any_taken(by_site, second, is_taken):
            continue
        pairs[count, 0], pairs[count, 1] = first, second
        levels[count, 0], levels[count, 1] = propose_for_pair(sites, first, second, uniform(key, 4 * attempt + 3))
        end = np.int64(start[count])
        for site in (first, second):
            for observation in by_site.entry[by_site.start[site] : by_site.start[site + 1]]:
                if not is_taken[observation]:
                    is_taken[observation] = True
                    observations[end] = observation
                    end += 1
        count += 1
        start[count] = end
    return SitePairs(pairs[:count], levels[:count], Incidence(start, observations))


@kernel
def accept_pairs(sites: PairwiseSites, pairs: SitePairs, logp: np.ndarray, key: np.uint64) -> None:
    """Metropolis tests, given the observations' present log-probabilities in row 0 and the proposed in row 1."""
    for pair in range(len(pairs.sites)):
        first, second = pairs.sites[pair, 0], pairs.sites[pair, 1]
        old = sites.levels[first], sites.levels[second]
        observations = pairs.observations.entry[pairs.observations.start[pair] : pairs.observations.start[pair + 1]]
        gain = set_level(sites, first, pairs.levels[pair, 0]) + set_level(sites, second, pairs.levels[pair, 1])
        if math.log(uniform(key, pair)) < gain + _total(logp[1], observations) - _total(logp[0], observations):
            _copy(logp[1], logp[0], observations)
        else:
            set_level(sites, second, old[1])
            set_level(sites, first, old[0])


@inlined
def _any_taken(by_site: Incidence, site: int, is_taken: np.ndarray) -> bool:
    found = False
    for entry in range(by_site.start[site], by_site.start[site + 1]):
        found |= is_taken[by_site.entry[entry]]
    return found


@inlined
def _total(logp: np.ndarray, observations: np.ndarray) -> float:
    total = 0.0
    for observation in observations:
        total += logp[observation]
    return total if total < np.inf else -np.inf


@inlined
def _copy(source: np.ndarray, destination: np.ndarray, observations: np.ndarray) -> None:
    for observation in observations:
        destination[observation] = source[observation]
