"""Parallel tempering, with the replicas of one chain as vector lanes.

Replicas trade temperatures, not spins. Even and odd pairs of rungs are offered in turn, which carries a replica
along the ladder in about as many sweeps as there are rungs, where random pairs would take the square of that.
See Syed, Bouchard-Côté, Deligiannidis and Doucet (2022), "Non-reversible parallel tempering".
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import kernel, part
from .lanes import LaneWeights, LaneWorkspace, add_signed, fill_biases, pair_sums, read_lane, sweep_lanes, write_lane
from .random import uniform, word
from .reference import n_rounds, record, row, sweep_key
from .sigmoid import WIDTH
from .simd import load, store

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
    graph: Adjacency,
    weights: LaneWeights,
    target: Target,
    run: Run,
    replicas: Replicas,
    lanes: LaneWorkspace,
    scratch: np.ndarray,
) -> None:
    """Columns 2 and 3 of the totals get the mean acceptance probability of a swap, and the round trips finished."""
    betas = scratch[0]
    exponents = scratch[1]
    for chain in range(len(run.spins)):
        spins = replicas.spins[chain]
        holder = replicas.holder[chain]
        for lane in range(WIDTH):
            lanes.chain[lane] = chain
        fill_biases(weights, target, lanes)
        write_lane(run.spins[chain], spins[holder[-1] // WIDTH], holder[-1] % WIDTH)
        for draw in range(n_rounds(run)):
            swap_rate = 0.0
            trips = 0
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for rung in range(len(holder)):
                    betas[holder[rung]] = target.beta * replicas.ladder[chain, rung]
                for group in range(len(spins)):
                    for lane in range(WIDTH):
                        lanes.beta[lane] = betas[group * WIDTH + lane]
                        lanes.key[lane] = word(key, group * WIDTH + lane)
                    sweep_lanes(graph, weights, target, spins[group], lanes)
                    _tempered_exponents(graph, weights, target, chain, spins[group], exponents[group * WIDTH :])
                swap_rate += swap_rungs(replicas, chain, target.beta, exponents, key)
                trips += count_trips(holder, replicas.journey[chain])
            read_lane(spins[holder[-1] // WIDTH], holder[-1] % WIDTH, run.spins[chain])
            record(graph, target, run, chain, draw)
            if run.totals.shape[1]:
                run.totals[chain, draw, 2] = swap_rate / run.sweeps
                run.totals[chain, draw, 3] = trips


@part
def _tempered_exponents(
    graph: Adjacency, weights: LaneWeights, target: Target, chain: int, x: np.ndarray, exponents: np.ndarray
) -> None:
    sums = pair_sums(graph, target, x)
    fields = row(target.fields, chain)
    for node in range(len(fields)):
        sums = add_signed(sums, load(x, node * WIDTH, WIDTH) > 0, fields[node] - weights.anchor[node])
    store(exponents, 0, sums)


@part
def swap_rungs(replicas: Replicas, chain: int, beta: float, exponents: np.ndarray, key: np.uint64) -> float:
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
def count_trips(holder: np.ndarray, journey: np.ndarray) -> int:
    """1 if a replica has just come back to the target by way of the hottest rung."""
    if journey[holder[0]] == _FROM_TARGET:
        journey[holder[0]] = _FROM_HOTTEST
    finished = journey[holder[-1]] == _FROM_HOTTEST
    journey[holder[-1]] = _FROM_TARGET
    return np.int64(finished)
