"""Gibbs sweeps for a full table on each edge.

A neighbour adds one row of a table to a site's logits, which is a vector sum. The rows of one site fill the
second-level cache, so many chains draw that site before any draws the next. The softmax then takes 32 chains at once.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Adjacency, Run, Target
from ..compile import inlined, kernel, part, pasted
from ..random import ONE, STEP, mix
from ..reference import n_rounds, sweep_key
from ..sigmoid import WIDTH
from ..simd import Vector, absolute, convert, gather, load, lowest_bit, splat, store
from .reference import CategoricalSites, add_neighbour, draw_site, record, start_logits
from .softmax import LOG2_E, choose_exactly, choose_quickly, larger

# With this many rows to spare, any byte is a safe index.
SPARE_ROWS = 256


class Tables(NamedTuple):
    """It can stand for the lanes kernel's `NonzeroCouplings`."""

    order: np.ndarray
    start: np.ndarray
    neighbour: np.ndarray
    edge: np.ndarray
    rows: np.ndarray  # float32. Row ``entry × K + code`` is what that entry's neighbour adds to each own state.
    beta: float  # which the rows are without, so that annealing need not fill them again
    margin: np.ndarray  # of each node
    size: np.ndarray  # of each node: a bound on beta times any sum of the absolute values of its terms
    sums: np.ndarray  # scratch: a row for each of 32 chains
    sum_start: np.ndarray  # the flat place of each of those rows
    codes: np.ndarray  # scratch: 32 of int8
    near: np.ndarray  # scratch: K of float64


def row_length(n_states: int) -> int:
    return 8 if n_states <= 8 else 16 if n_states <= 16 else -(-n_states // WIDTH) * WIDTH


@kernel
def fill_rows(graph: Adjacency, J: np.ndarray, rows: np.ndarray, sizes: np.ndarray) -> None:
    """`J` is (edges, K, K). The largest of a node's 8 `sizes` bounds any sum of the absolute values of its terms."""
    n_states = J.shape[1]
    for node in range(len(sizes)):
        size = splat(np.float32(0), 8)
        for entry in range(graph.start[node], graph.start[node + 1]):
            table, own_rows = J[graph.edge[entry]], rows[np.int64(entry) * n_states + 1 :]
            is_first = graph.ends[graph.edge[entry], 0] == node
            for other in range(np.uint64(n_states)):
                for own in range(np.uint64(n_states)):
                    own_rows[other, own] = table[own, other] if is_first else table[other, own]
            size += _largest(own_rows, n_states * rows.shape[1])
        store(sizes, 8 * node, size)


@inlined
def _largest(values: np.ndarray, count: int) -> Vector:
    """In absolute value, among the places that are equal modulo 8."""
    top = splat(np.float32(0), 8)
    for start in range(0, count, 8):
        top = larger(top, absolute(load(values, start, 8)))
    return top


@kernel
def run_tables(
    sites: CategoricalSites, tables: Tables, target: Target, run: Run, keys: np.ndarray, logits: np.ndarray
) -> None:
    """`keys` is scratch for as many chains as go together, a multiple of 32, and `logits` for K vectors."""
    for first in range(0, len(run.spins), len(keys)):
        stop = min(first + len(keys), len(run.spins))
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                for chain in range(first, stop):
                    keys[chain - first] = sweep_key(run, chain, draw, sweep)
                for position in range(len(tables.order)):
                    for chain in range(first, stop, WIDTH):
                        x = run.spins[chain : chain + WIDTH]
                        _draw_lanes(sites, tables, target, x, chain, position, keys[chain - first :], logits)
            for chain in range(first, stop):
                record(sites, target, run, chain, draw)


@inlined
def _draw_lanes(
    sites: CategoricalSites,
    tables: Tables,
    target: Target,
    x: np.ndarray,
    first: int,
    position: int,
    keys: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Draw one site of up to 32 chains, which start at chain `first`."""
    node = np.uint32(tables.order[position])
    n_states, count = len(sites.logits), sites.counts[node]
    free = np.uint64(0)
    for lane in range(len(x)):
        clamp = target.clamp[min(first + lane, len(target.clamp) - 1), node]
        if clamp:
            x[lane, node] = clamp
        else:
            free |= ONE << np.uint64(lane)
    if not free:
        return
    sum_rows(tables, n_states, x, 0, node)
    for lane in range(len(x) if len(target.fields) > 1 else 0):
        for state in range(count):
            tables.sums[lane, state] += target.fields[first + lane, node * n_states + state]
    top = splat(np.float32(-np.inf), WIDTH)
    for state in range(count):
        logit = state_sums(tables, state)
        if len(target.fields) == 1:
            logit += target.beta * target.fields[0, node * n_states + state]
        store(logits, state * WIDTH, logit)
        top = larger(top, logit)
    words = mix(load(keys, 0, WIDTH) + np.uint64(position >> 2) * STEP)
    bits = convert(words >> 16 * (position % 4), np.uint16)
    codes, unsure = choose_quickly(logits, count, top, LOG2_E, bits, tables.margin[node])
    store(tables.codes, 0, codes)
    while free:
        lane = lowest_bit(free)
        free &= free - ONE
        x[lane, node] = tables.codes[lane]
        if (unsure >> np.uint64(lane)) & ONE:
            x[lane, node] = _settle(sites, tables, target, x[lane], first + lane, keys[lane], position)


@part
def _settle(
    sites: CategoricalSites, tables: Tables, target: Target, x: np.ndarray, chain: int, key: np.uint64, position: int
) -> int:
    """The exact draw. The rows are in the cache and the couplings are not, so the rows are tried first, in float64.

    Tilting the logits by more than the rows' rounding, one way and then the other, brackets the draw.
    """
    node, n_states = tables.order[position], len(sites.logits)
    tables.near[:] = 0.0
    for entry in range(tables.start[node], tables.start[node + 1]):
        terms = tables.rows[np.int64(entry) * n_states + np.uint8(x[tables.neighbour[entry]])]
        for state in range(n_states):
            tables.near[state] += terms[state]
    slope = 2.0**-22 * tables.size[node]
    low = _draw_tilted(sites, tables.near, -slope, target, chain, node, key, position)
    if slope < 1 and low == _draw_tilted(sites, tables.near, slope, target, chain, node, key, position):
        return low
    start_logits(sites, target, chain, node)
    for entry in range(sites.graph.start[node], sites.graph.start[node + 1]):
        add_neighbour(sites, target.J, node, sites.graph.edge[entry], x[sites.graph.neighbour[entry]])
    return draw_site(sites, target.beta, 0, node, key, position)


@inlined
def _draw_tilted(
    sites: CategoricalSites,
    sums: np.ndarray,
    slope: float,
    target: Target,
    chain: int,
    node: int,
    key: np.uint64,
    position: int,
) -> int:
    start_logits(sites, target, chain, node)
    for state in range(len(sums)):
        sites.logits[state] = target.beta * (sites.logits[state] + sums[state]) + slope * state
    return choose_exactly(sites.logits, sites.counts[node], key, position)


@inlined
def state_sums(tables: Tables, state: int) -> Vector:
    """Beta times one column of ``tables.sums``."""
    return gather(tables.sums[0, state:], tables.sum_start, 0, WIDTH) * tables.beta


@part
def sum_rows(tables: Tables, n_states: int, x: np.ndarray, to_code: int, node: int) -> None:
    """Put in ``tables.sums`` what the neighbours add to a node's logits. ``x + to_code`` has a row of codes a chain."""
    length = tables.rows.shape[1]
    for lane in range(0, len(x), 4):
        if length == 8:
            _sum_four(tables, n_states, x, to_code, node, lane, 0, 8)
        elif length == 16:
            _sum_four(tables, n_states, x, to_code, node, lane, 0, 16)
        else:
            for column in range(0, length, WIDTH):
                _sum_four(tables, n_states, x, to_code, node, lane, column, WIDTH)


@pasted
def _sum_four(
    tables: Tables, n_states: int, x: np.ndarray, to_code: int, node: int, lane: int, column: int, width: int
) -> None:
    """Four chains, so that one addition need not wait for the last. Spare lanes repeat the last chain."""
    length, last = tables.rows.shape[1], len(x) - 1
    xa, xb, xc, xd = x[lane], x[min(lane + 1, last)], x[min(lane + 2, last)], x[min(lane + 3, last)]
    a = b = c = d = splat(np.float32(0), width)
    for entry in range(tables.start[node], tables.start[node + 1]):
        other, place = tables.neighbour[entry], (np.int64(entry) * n_states + to_code) * length + column
        a += load(tables.rows, place + np.uint8(xa[other]) * length, width)
        b += load(tables.rows, place + np.uint8(xb[other]) * length, width)
        c += load(tables.rows, place + np.uint8(xc[other]) * length, width)
        d += load(tables.rows, place + np.uint8(xd[other]) * length, width)
    store(tables.sums, lane * length + column, a)
    store(tables.sums, (lane + 1) * length + column, b)
    store(tables.sums, (lane + 2) * length + column, c)
    store(tables.sums, (lane + 3) * length + column, d)
