"""Gibbs sweeps by colour, 32 sites of one chain at a time: any lattice or sparse graph, any parameters."""

from typing import NamedTuple

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .layout import Layout
from .random import ONE, STEP, mix
from .reference import copy_spins, draw_site, n_rounds, row, sweep_key
from .reorder import from_layout, own_nodes, to_layout
from .sigmoid import WIDTH, draw_quickly, safe_margin
from .simd import (
    Vector,
    convert,
    gather,
    lane_numbers,
    load,
    lowest_bit,
    multiply_add,
    select,
    splat,
    store,
    total,
    view,
)
from .team import Member, barrier, share


class BlockWeights(NamedTuple):
    terms: np.ndarray  # 2 × beta × J in each slot, float32
    margin: np.ndarray  # of each block
    once: np.ndarray  # J in the slot of each edge's later end, float64; the first colour's slots are left out


class BlockWorkspace(NamedTuple):
    """One chain in the layout's order. `partial` holds the totals of fixed pieces, whatever the team's size."""

    x: np.ndarray
    bias: np.ndarray
    fields: np.ndarray
    partial: np.ndarray


@kernel
def fill_weights(graph: Adjacency, layout: Layout, target: Target, weights: BlockWeights) -> None:
    left_out = len(weights.terms) - len(weights.once)
    for node in range(len(layout.position)):
        size = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            coupling = target.J[graph.edge[entry]]
            weights.terms[layout.slot[entry]] = 2.0 * target.beta * coupling
            size += abs(2.0 * target.beta * coupling)
            if layout.position[graph.neighbour[entry]] < layout.position[node]:
                weights.once[layout.slot[entry] - left_out] = coupling
        block = layout.position[node] // WIDTH
        margin = safe_margin(graph.start[node + 1] - graph.start[node], size)
        weights.margin[block] = max(weights.margin[block], margin)


@kernel
def run_blocks(
    graph: Adjacency,
    layout: Layout,
    weights: BlockWeights,
    target: Target,
    run: Run,
    work: BlockWorkspace,
    member: Member,
) -> None:
    first_node, last_node = own_nodes(layout, member)
    for chain in range(len(run.spins)):
        spins = run.spins[chain]
        to_layout(layout, spins, work.x, member)
        if chain < max(len(target.fields), len(target.clamp)):
            _fill_biases(layout, target, work, chain, first_node, last_node)
        barrier(member)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for colour in range(len(layout.colour_start) - 1):
                    first = layout.colour_start[colour]
                    last = layout.colour_start[colour + 1]
                    first, last = share(first, last, member.rank, member.size)
                    _draw_blocks(graph, layout, weights, target, work, chain, key, first, last)
                    barrier(member)
            if run.states.shape[1] or draw == n_rounds(run) - 1:
                from_layout(layout, work.x, spins, member)
            if run.states.shape[1]:
                copy_spins(spins[first_node:last_node], run.states[chain, draw, first_node:last_node])
            if run.totals.shape[1]:
                _measure(layout, weights, work, member)
                gather_totals(work.partial, run, chain, draw, member)
        barrier(member)


@part
def _fill_biases(layout: Layout, target: Target, work: BlockWorkspace, chain: int, first: int, last: int) -> None:
    position = layout.position[first:last]
    fields = row(target.fields, chain)[first:last]
    clamp = row(target.clamp, chain)[first:last]
    for node in range(len(position)):
        work.bias[position[node]] = clamp[node] * np.inf if clamp[node] else 2.0 * target.beta * fields[node]
        work.fields[position[node]] = fields[node]


@part
def _draw_blocks(
    graph: Adjacency,
    layout: Layout,
    weights: BlockWeights,
    target: Target,
    work: BlockWorkspace,
    chain: int,
    key: np.uint64,
    first: int,
    last: int,
) -> None:
    counters = (lane_numbers(8) + first * 8) * STEP + key
    for block in range(first, last):
        log_odds = _log_odds(layout, weights, work, block)
        spins, unsure = draw_quickly(log_odds, view(mix(counters), np.uint16), weights.margin[block])
        store(work.x, block * WIDTH, spins)
        counters += np.uint64(8) * STEP
        while unsure:
            _settle(graph, layout, target, work.x, chain, key, block * WIDTH + lowest_bit(unsure))
            unsure &= unsure - ONE


@inlined
def _log_odds(layout: Layout, weights: BlockWeights, work: BlockWorkspace, block: int) -> Vector:
    log_odds = load(work.bias, block * WIDTH, WIDTH)
    for term in range(layout.term_start[block], layout.term_start[block + 1]):
        neighbours = convert(load_neighbours(layout, work.x, term), np.float32)
        log_odds = multiply_add(neighbours, load(weights.terms, term * WIDTH, WIDTH), log_odds)
    return log_odds


@inlined
def load_neighbours(layout: Layout, x: np.ndarray, term: int) -> Vector:
    if layout.gathered:
        return gather(x, layout.source, term * WIDTH, WIDTH)
    return load(x, layout.source[term], WIDTH)


@inlined
def _settle(
    graph: Adjacency, layout: Layout, target: Target, x: np.ndarray, chain: int, key: np.uint64, position: int
) -> None:
    node = layout.node[position]
    if node >= 0:
        field = row(target.fields, chain)[node]
        for entry in range(graph.start[node], graph.start[node + 1]):
            field += target.J[graph.edge[entry]] * x[layout.position[graph.neighbour[entry]]]
        x[position] = draw_site(target.beta * field, row(target.clamp, chain)[node], key, position)


@part
def _measure(layout: Layout, weights: BlockWeights, work: BlockWorkspace, member: Member) -> None:
    pieces = len(work.partial)
    left_out = len(weights.terms) - len(weights.once)
    for piece in range(member.rank, pieces, member.size):
        first, last = share(1, layout.colour_start[-1], piece, pieces)
        exponents = splat(0.0, WIDTH)
        spin_sums = splat(np.int32(0), WIDTH)
        for block in range(first, last):
            fields = load(work.fields, block * WIDTH, WIDTH)
            if block >= layout.colour_start[1]:
                for term in range(layout.term_start[block], layout.term_start[block + 1]):
                    couplings = load(weights.once, term * WIDTH - left_out, WIDTH)
                    fields += select(load_neighbours(layout, work.x, term) > 0, couplings, couplings * -1.0)
            own = load(work.x, block * WIDTH, WIDTH)
            exponents += select(own > 0, fields, fields * -1.0)
            spin_sums += select(
                load(layout.node, block * WIDTH, WIDTH) < 0, splat(np.int32(0), WIDTH), convert(own, np.int32)
            )
        work.partial[piece, 0] = total(exponents)
        work.partial[piece, 1] = total(spin_sums)


@part
def gather_totals(partial: np.ndarray, run: Run, chain: int, draw: int, member: Member) -> None:
    barrier(member)
    if member.rank == 0:
        for column in range(2):
            run.totals[chain, draw, column] = 0.0
            for piece in range(len(partial)):
                run.totals[chain, draw, column] += partial[piece, column]
