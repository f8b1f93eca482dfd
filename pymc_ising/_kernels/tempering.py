"""Parallel tempering, with the replicas of one chain as vector lanes.

Replicas trade temperatures, not spins. Even and odd pairs of rungs are offered in turn, which carries a replica
along the ladder in about as many sweeps as there are rungs, where random pairs would take the square of that.
See Syed, Bouchard-Côté, Deligiannidis and Doucet (2022), "Non-reversible parallel tempering".
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import lanes as spin_lanes
from .arrays import Adjacency, Run, Target
from .categorical import lanes as state_lanes
from .categorical.reference import CategoricalSites, state_of
from .categorical.reference import record as record_codes
from .compile import by_type, kernel, part
from .random import uniform, word
from .reference import n_rounds, record, row, sweep_key
from .sigmoid import WIDTH
from .simd import load, store
from .transposition import read_lane, write_lane

# The hottest rung's share of beta for K-state sites. A field of -1e30 still rules its state out there; at zero it would
# let it in, and then refuse every swap.
_LEAST_SHARE = 1e-20
_FROM_TARGET = 1
_FROM_HOTTEST = 2


class Replicas(NamedTuple):
    """Every array leads with the chain. The last rung is the target."""

    spins: np.ndarray  # (chains, groups, nodes, 32)
    ladder: np.ndarray  # each rung's share of beta, rising from 0 to 1
    holder: np.ndarray  # the replica on each rung
    journey: np.ndarray  # for each replica, the end of the ladder that it last set out from
    rejections: np.ndarray  # summed rejection probabilities, for each pair of neighbouring rungs
    sweeps: np.ndarray  # so far


@kernel
def run_tempering(
    sites: Adjacency | CategoricalSites,
    weights: Any,
    target: Target,
    run: Run,
    replicas: Replicas,
    lanes: Any,
    scratch: np.ndarray,
) -> None:
    """`sites`, `weights` and `lanes` are those of the lanes kernel for spins, or of that for K states.

    Columns 2 and 3 of the totals get the mean acceptance probability of a swap, and the round trips finished.
    """
    shares = scratch[0]
    exponents = scratch[1]
    for chain in range(len(run.spins)):
        spins = replicas.spins[chain]
        holder = replicas.holder[chain]
        for lane in range(WIDTH):
            lanes.chain[lane] = chain
        _start_chain(sites, weights, target, lanes)
        write_lane(run.spins[chain], spins[holder[-1] // WIDTH], holder[-1] % WIDTH)
        for draw in range(n_rounds(run)):
            swap_rate = 0.0
            trips = 0
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for rung in range(len(holder)):
                    shares[holder[rung]] = replicas.ladder[chain, rung]
                for group in range(len(spins)):
                    for lane in range(WIDTH):
                        lanes.key[lane] = word(key, group * WIDTH + lane)
                    _sweep(sites, weights, target, spins[group], lanes, shares[group * WIDTH :])
                    store(exponents, group * WIDTH, load(lanes.sums, 0, WIDTH))
                swap_rate += _swap_rungs(replicas, chain, target.beta, exponents, key)
                trips += _count_trips(holder, replicas.journey[chain])
            read_lane(spins[holder[-1] // WIDTH], holder[-1] % WIDTH, run.spins[chain])
            _record(sites, target, run, chain, draw)
            if run.totals.shape[1]:
                run.totals[chain, draw, 2] = swap_rate / run.sweeps
                run.totals[chain, draw, 3] = trips


@by_type
def _start_chain(graph: Adjacency, weights: Any, target: Target, lanes: Any) -> None:
    spin_lanes.fill_biases(weights, target, lanes)


@_start_chain.register(CategoricalSites)
def _start_categorical(sites: CategoricalSites, weights: Any, target: Target, lanes: Any) -> None:
    state_lanes.fill_lanes(target, lanes, lanes.chain[0] == 0)


@by_type
def _sweep(graph: Adjacency, weights: Any, target: Target, x: np.ndarray, lanes: Any, shares: np.ndarray) -> None:
    """Sweep 32 replicas at these shares of beta, and put the tempered part of their exponents in ``lanes.sums``."""
    for lane in range(WIDTH):
        lanes.beta[lane] = target.beta * shares[lane]
    spin_lanes.sweep_lanes(graph, weights, target, x, lanes)
    sums = spin_lanes.pair_sums(graph, target, x)
    fields = row(target.fields, lanes.chain[0])
    for node in range(len(fields)):
        sums = spin_lanes.add_signed(sums, load(x, node * WIDTH, WIDTH) > 0, fields[node] - weights.anchor[node])
    store(lanes.sums, 0, sums)


@_sweep.register(CategoricalSites)
def _sweep_categorical(
    sites: CategoricalSites, weights: Any, target: Target, x: np.ndarray, lanes: Any, shares: np.ndarray
) -> None:
    for lane in range(WIDTH):
        lanes.share[lane] = max(shares[lane], _LEAST_SHARE)
    state_lanes.fill_values(x, lanes)
    state_lanes.sweep_lanes(sites, weights, target, x, lanes)
    state_lanes.sum_pairs(sites, target.J, lanes)
    fields = row(target.fields, lanes.chain[0])
    clamp = row(target.clamp, lanes.chain[0])
    for node in range(len(x)):
        # A clamped site's field is the same in every replica. It is left out, lest a huge one swamp the differences.
        if not clamp[node]:
            own = fields[node * len(sites.logits) :]
            for lane in range(WIDTH):
                lanes.sums[lane] += own[state_of(x[node, lane], len(sites.logits))]


@by_type
def _record(graph: Adjacency, target: Target, run: Run, chain: int, draw: int) -> None:
    record(graph, target, run, chain, draw)


@_record.register(CategoricalSites)
def _record_categorical(sites: CategoricalSites, target: Target, run: Run, chain: int, draw: int) -> None:
    record_codes(sites, target, run, chain, draw)


@part
def _swap_rungs(replicas: Replicas, chain: int, beta: float, exponents: np.ndarray, key: np.uint64) -> float:
    holder = replicas.holder[chain]
    ladder = replicas.ladder[chain]
    n_pairs = len(holder) - 1
    accepted = 0.0
    upper = holder[0]
    for pair in range(n_pairs):
        lower = upper
        upper = holder[pair + 1]
        probability = math.exp(
            min(0.0, beta * (ladder[pair + 1] - ladder[pair]) * (exponents[lower] - exponents[upper]))
        )
        replicas.rejections[chain, pair] += 1.0 - probability
        accepted += probability
        if (pair + replicas.sweeps[chain]) % 2 == 0 and uniform(key, len(holder) + pair) < probability:
            holder[pair] = upper
            holder[pair + 1] = lower
    replicas.sweeps[chain] += 1
    return accepted / n_pairs


@part
def _count_trips(holder: np.ndarray, journey: np.ndarray) -> int:
    """1 if a replica has just come back to the target by way of the hottest rung."""
    if journey[holder[0]] == _FROM_TARGET:
        journey[holder[0]] = _FROM_HOTTEST
    finished = journey[holder[-1]] == _FROM_HOTTEST
    journey[holder[-1]] = _FROM_TARGET
    return np.int64(finished)
