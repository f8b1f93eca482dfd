"""Parallel tempering of K-state sites. The ladder and its swaps are those of the binary kernel."""

import numpy as np

from ..arrays import Run, Target
from ..compile import kernel, part
from ..lanes import read_lane, write_lane
from ..random import word
from ..reference import n_rounds, row, sweep_key
from ..sigmoid import WIDTH
from ..tempering import Replicas, count_trips, swap_rungs
from .lanes import CategoricalLaneWork, NonzeroCouplings, fill_lanes, fill_values, sum_pairs, sweep_lanes
from .reference import CategoricalSites, record, state_of

# The hottest rung's share of beta. A field of -1e30 still rules its state out there; at zero it would let it in, and
# then refuse every swap.
_LEAST_SHARE = 1e-20


@kernel
def run_tempering(
    sites: CategoricalSites,
    weights: NonzeroCouplings,
    target: Target,
    run: Run,
    replicas: Replicas,
    lanes: CategoricalLaneWork,
    scratch: np.ndarray,
) -> None:
    """Columns 2 and 3 of the totals get the mean chance of a swap, and the round trips finished."""
    shares = scratch[0]
    exponents = scratch[1]
    for chain in range(len(run.spins)):
        groups = replicas.spins[chain]
        holder = replicas.holder[chain]
        for lane in range(WIDTH):
            lanes.chain[lane] = chain
        fill_lanes(target, lanes, chain == 0)
        write_lane(run.spins[chain], groups[holder[-1] // WIDTH], holder[-1] % WIDTH)
        for draw in range(n_rounds(run)):
            swap_rate = 0.0
            trips = 0
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for rung in range(len(holder)):
                    shares[holder[rung]] = max(replicas.ladder[chain, rung], _LEAST_SHARE)
                for group in range(len(groups)):
                    for lane in range(WIDTH):
                        lanes.share[lane] = shares[group * WIDTH + lane]
                        lanes.key[lane] = word(key, group * WIDTH + lane)
                    fill_values(groups[group], lanes)
                    sweep_lanes(sites, weights, target, groups[group], lanes)
                    sum_pairs(sites, weights, lanes)
                    _add_fields(sites, target, chain, groups[group], lanes.sums, exponents[group * WIDTH :])
                swap_rate += swap_rungs(replicas, chain, target.beta, exponents, key)
                trips += count_trips(holder, replicas.journey[chain])
            read_lane(groups[holder[-1] // WIDTH], holder[-1] % WIDTH, run.spins[chain])
            record(sites, target, run, chain, draw)
            if run.totals.shape[1]:
                run.totals[chain, draw, 2] = swap_rate / run.sweeps
                run.totals[chain, draw, 3] = trips


@part
def _add_fields(
    sites: CategoricalSites, target: Target, chain: int, x: np.ndarray, pairs: np.ndarray, exponents: np.ndarray
) -> None:
    """A clamped site's field is the same in every replica. It is left out, lest a huge one swamp the differences."""
    fields = row(target.fields, chain)
    clamp = row(target.clamp, chain)
    for lane in range(WIDTH):
        exponents[lane] = pairs[lane]
    for node in range(len(x)):
        if not clamp[node]:
            own = fields[node * len(sites.logits) :]
            for lane in range(WIDTH):
                exponents[lane] += own[state_of(x[node, lane], len(sites.logits))]
