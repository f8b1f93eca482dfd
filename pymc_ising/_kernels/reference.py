"""The plain Gibbs sweep, one site at a time, and the pieces of it that every kernel shares.

The vector kernels are tested to give exactly these draws. It also serves graphs too small or too uneven for them.
See Geman and Geman (1984), "Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of images".
"""

import numpy as np

from .arrays import Adjacency, Run, Target
from .compile import inlined, kernel, part, pasted, summing
from .random import word
from .sigmoid import draw_exactly


@kernel
def run_reference(graph: Adjacency, order: np.ndarray, target: Target, run: Run) -> None:
    """Visit the nodes in `order`, skipping entries of -1."""
    for chain in range(len(run.spins)):
        x = run.spins[chain]
        fields = row(target.fields, chain)
        clamp = row(target.clamp, chain)
        for draw in range(n_rounds(run)):
            for sweep in range(run.sweeps):
                key = sweep_key(run, chain, draw, sweep)
                for position, node in enumerate(order):
                    if node < 0:
                        continue
                    field = fields[node]
                    for entry in range(graph.start[node], graph.start[node + 1]):
                        field += target.J[graph.edge[entry]] * x[graph.neighbour[entry]]
                    x[node] = draw_site(target.beta * field, clamp[node], key, position)
            record(graph, target, run, chain, draw)


@inlined
def draw_site(field: float, clamp: int, key: np.uint64, position: int) -> int:
    """p(high | the rest) = σ(2 × local field)."""
    return clamp if clamp else draw_exactly(2.0 * field, key, position)


@pasted
def row(shared_or_by_chain: np.ndarray, chain: int) -> np.ndarray:
    return shared_or_by_chain[min(chain, len(shared_or_by_chain) - 1)]


@inlined
def n_rounds(run: Run) -> int:
    return max(1, run.totals.shape[1])


@inlined
def sweep_key(run: Run, chain: int, draw: int, sweep: int) -> np.uint64:
    return word(run.streams[chain], draw * run.sweeps + sweep)


@summing
def pair_sum(ends: np.ndarray, J: np.ndarray, x: np.ndarray) -> float:
    """Σ J x x over the given edges."""
    even = odd = 0.0
    for edge in range(1, len(J), 2):
        even += J[edge - 1] * (x[ends[edge - 1, 0]] * x[ends[edge - 1, 1]])
        odd += J[edge] * (x[ends[edge, 0]] * x[ends[edge, 1]])
    if len(J) % 2:
        even += J[-1] * (x[ends[-1, 0]] * x[ends[-1, 1]])
    return even + odd


@summing
def site_sums(fields: np.ndarray, x: np.ndarray) -> tuple[float, int]:
    """Σ b x and Σ x."""
    weighted = 0.0
    plain = 0
    for node in range(len(x)):
        weighted += fields[node] * x[node]
        plain += x[node]
    return weighted, plain


@part
def copy_spins(source: np.ndarray, destination: np.ndarray) -> None:
    for node in range(len(source)):
        destination[node] = source[node]


@part
def record_with_pairs(pairs: float, target: Target, run: Run, chain: int, draw: int) -> None:
    """Write a draw from ``run.spins``, given its Σ J x x."""
    weighted, plain = site_sums(row(target.fields, chain), run.spins[chain])
    run.totals[chain, draw, 0] = pairs + weighted
    run.totals[chain, draw, 1] = plain
    if run.states.shape[1]:
        copy_spins(run.spins[chain], run.states[chain, draw])


@part
def record(graph: Adjacency, target: Target, run: Run, chain: int, draw: int) -> None:
    """Write a draw from ``run.spins``, if the run has draws."""
    if run.totals.shape[1]:
        record_with_pairs(pair_sum(graph.ends, target.J, run.spins[chain]), target, run, chain, draw)


@kernel
def record_states(graph: Adjacency, target: Target, run: Run, draw: int) -> None:
    for chain in range(len(run.spins)):
        record(graph, target, run, chain, draw)
