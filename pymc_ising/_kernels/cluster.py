"""Cluster moves of Swendsen and Wang (1987), "Nonuniversal critical dynamics in Monte Carlo simulations".

A satisfied edge is a bond unless its random word is below exp(-2|βJ|) × 2**64.
"""

import math

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import allocating_kernel, inlined, kernel, part
from .random import ALL_BITS, word
from .reference import row, sweep_key
from .sigmoid import draw_exactly


@kernel
def fill_thresholds(gaps: np.ndarray, thresholds: np.ndarray) -> None:
    """`gaps` is what breaking each edge takes from beta × the exponent."""
    for edge in range(len(gaps)):
        if edge and gaps[edge] == gaps[edge - 1]:
            thresholds[edge] = thresholds[edge - 1]
        else:
            probability = math.exp(-gaps[edge])
            thresholds[edge] = ALL_BITS if probability == 1.0 else np.uint64(probability * 2.0**64)


@allocating_kernel
def swendsen_wang(graph: Adjacency, thresholds: np.ndarray, target: Target, run: Run) -> None:
    """One move of each chain: every cluster flips or stays as the fields on it say. A clamp holds its cluster."""
    n_nodes = run.spins.shape[1]
    bonds = np.empty(len(thresholds) + 1, np.uint32)
    root = np.empty(n_nodes, np.uint32)
    cluster_field = np.empty(n_nodes)
    factor = np.empty(n_nodes, np.int8)
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        fields = row(target.fields, chain)
        clamp = row(target.clamp, chain)
        key = sweep_key(run, chain, 0, 0)
        join_bonds(graph.ends, bonds[: _draw_bonds(graph.ends, thresholds, target, x, word(key, 0), bonds)], root)
        coins = word(key, 1)
        for node in range(n_nodes):
            cluster_field[node] = 0.0
            root[node] = root[root[node]]
            cluster_field[root[node]] += np.inf if clamp[node] else target.beta * fields[node] * x[node]
        for node in range(n_nodes):
            # Any site can toss a coin cheaply, which spares a branch on probability. Only a root's is used.
            factor[node] = 1 - 2 * np.int64(word(coins, node) >> np.uint64(63))
            if cluster_field[node] != 0.0:
                factor[node] = draw_exactly(2.0 * cluster_field[node], word(key, 2), node)
            x[node] *= factor[root[node]]


@part
def _draw_bonds(
    ends: np.ndarray, thresholds: np.ndarray, target: Target, x: np.ndarray, key: np.uint64, bonds: np.ndarray
) -> int:
    count = np.uint64(0)
    for edge in range(len(thresholds)):
        satisfied = target.beta * target.J[edge] * (x[ends[edge, 0]] * x[ends[edge, 1]]) > 0
        bonds[count] = edge
        count += np.uint64(satisfied & (word(key, edge) >= thresholds[edge]))
    return np.int64(count)


@part
def join_bonds(ends: np.ndarray, bonds: np.ndarray, parent: np.ndarray) -> None:
    """Union-find in which a parent never has a higher number than its child, so one pass finds all roots."""
    for node in range(len(parent)):
        parent[node] = node
    for edge in bonds:
        unite(parent, ends[edge, 0], ends[edge, 1])


@inlined
def unite(parent: np.ndarray, one: int, other: int) -> None:
    first = _find(parent, one)
    second = _find(parent, other)
    parent[max(first, second)] = min(first, second)


@inlined
def _find(parent: np.ndarray, node: int) -> int:
    # Most paths are this short, and the two steps cost less than a mispredicted branch.
    above = parent[parent[node]]
    while parent[above] != above:
        parent[above] = parent[parent[above]]
        above = parent[above]
    parent[node] = above
    return above
