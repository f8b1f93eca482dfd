"""Gibbs sweeps by colour, 32 sites of one chain at a time: any lattice or sparse graph, any parameters."""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part
from .layout import Layout
from .random import ONE, STEP, mix
from .reference import copy_spins, draw_site, n_rounds, pair_sum, row, site_sums, sweep_key
from .sigmoid import WIDTH, draw_quickly, safe_margin
from .simd import convert, gather, lane_numbers, load, lowest_bit, multiply_add, store, view
from .team import Member, meet, share


class Weights(NamedTuple):
    terms: np.ndarray  # 2 × beta × J in each slot, float32
    margin: np.ndarray  # of each block


class Workspace(NamedTuple):
    """One chain in the layout's order. `partial` holds the totals of fixed pieces, whatever the team's size."""

    x: np.ndarray
    bias: np.ndarray
    partial: np.ndarray


@kernel
def fill_weights(graph: Adjacency, layout: Layout, target: Target, weights: Weights) -> None:
    for node in range(len(layout.position)):
        size = 0.0
        for entry in range(graph.start[node], graph.start[node + 1]):
            weight = 2.0 * target.beta * target.J[graph.edge[entry]]
            weights.terms[layout.slot[entry]] = weight
            size += abs(weight)
        block = layout.position[node] // WIDTH
        margin = safe_margin(graph.start[node + 1] - graph.start[node], size)
        weights.margin[block] = max(weights.margin[block], margin)


@kernel
def run_blocks(
    graph: Adjacency,
    layout: Layout,
    weights: Weights,
    target: Target,
    run: Run,
    work: Workspace,
    member: Member,
) -> None:
    first_node, last_node = share(0, len(layout.position), member.rank, member.size)
    position = layout.position[first_node:last_node]
    for chain in range(len(run.spins)):
        spins = run.spins[chain, first_node:last_node]
        fields = row(target.fields, chain)[first_node:last_node]
        clamp = row(target.clamp, chain)[first_node:last_node]
        for node in range(len(position)):
            work.x[position[node]] = spins[node]
            work.bias[position[node]] = (
                clamp[node] * np.inf if clamp[node] else 2.0 * target.beta * fields[node]
            )
        meet(member)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for colour in range(len(layout.colour_start) - 1):
                    first, last = layout.colour_start[colour], layout.colour_start[colour + 1]
                    first, last = share(first, last, member.rank, member.size)
                    _draw_blocks(graph, layout, weights, target, work, chain, key, first, last)
                    meet(member)
            for node in range(len(position)):
                spins[node] = work.x[position[node]]
            meet(member)
            if run.totals.shape[1]:
                _measure(graph, target, run, work, chain, member)
                gather_totals(work.partial, run, chain, draw, member)
                if run.states.shape[1]:
                    copy_spins(spins, run.states[chain, draw, first_node:last_node])


@part
def _draw_blocks(
    graph: Adjacency,
    layout: Layout,
    weights: Weights,
    target: Target,
    work: Workspace,
    chain: int,
    key: Any,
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
def _log_odds(layout: Layout, weights: Weights, work: Workspace, block: int) -> Any:
    log_odds = load(work.bias, block * WIDTH, WIDTH)
    for term in range(layout.term_start[block], layout.term_start[block + 1]):
        if layout.gathered:
            neighbours = gather(work.x, layout.source, term * WIDTH, WIDTH)
        else:
            neighbours = load(work.x, layout.source[term], WIDTH)
        log_odds = multiply_add(
            convert(neighbours, np.float32), load(weights.terms, term * WIDTH, WIDTH), log_odds
        )
    return log_odds


@inlined
def _settle(
    graph: Adjacency, layout: Layout, target: Target, x: np.ndarray, chain: int, key: Any, position: int
) -> None:
    node = layout.node[position]
    if node >= 0:
        field = row(target.fields, chain)[node]
        for entry in range(graph.start[node], graph.start[node + 1]):
            field += target.J[graph.edge[entry]] * x[layout.position[graph.neighbour[entry]]]
        x[position] = draw_site(target.beta * field, row(target.clamp, chain)[node], key, position)


@part
def _measure(graph: Adjacency, target: Target, run: Run, work: Workspace, chain: int, member: Member) -> None:
    x, pieces = run.spins[chain], len(work.partial)
    for piece in range(member.rank, pieces, member.size):
        first, last = share(0, len(x), piece, pieces)
        weighted, plain = site_sums(row(target.fields, chain)[first:last], x[first:last])
        first, last = share(0, len(target.J), piece, pieces)
        work.partial[piece, 0] = weighted + pair_sum(graph.ends[first:last], target.J[first:last], x)
        work.partial[piece, 1] = plain


@part
def gather_totals(partial: np.ndarray, run: Run, chain: int, draw: int, member: Member) -> None:
    meet(member)
    if member.rank == 0:
        for column in range(2):
            run.totals[chain, draw, column] = 0.0
            for piece in range(len(partial)):
                run.totals[chain, draw, column] += partial[piece, column]
