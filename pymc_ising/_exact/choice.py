"""The cost of exact inference on a graph, and the choice between the two ways."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.checks import TooLargeError
from .._base.graph import Graph
from .elimination import Elimination, TwoPasses
from .enumeration import MAX_SPINS, Enumeration, enumeration_seconds
from .ordering import MAX_WIDTH, Ordering, best_ordering
from .solver import Solver

MAX_WORK = 2**33
MAX_BYTES = 2**30

WAYS_OUT = (
    "Use a smaller or narrower graph, estimate means from the draws of `simulate`, or infer parameters with "
    "`pymc_ising.sample`, which needs no log Z."
)
# Enumeration this quick beats any search for an order, and needs no compiling.
QUICK_SECONDS = 6e-5


class SolverPlan(NamedTuple):
    solver: Solver | None
    seconds: float
    obstacle: str = ""


def exact_seconds(graph: Graph) -> float:
    """About how long an exact gradient takes, from counts alone. Infinite past the limits."""
    return graph._derived(_choose).seconds


def exact_solver(graph: Graph) -> Solver:
    """The cheaper solver for the graph, or `TooLargeError`."""
    solver, _, obstacle = graph._derived(_choose)
    if solver is None:
        raise TooLargeError(
            f"A graph of {graph.n_nodes:,} nodes and {graph.n_edges:,} edges is too large for exact "
            f"inference. Enumeration would sum 2^{graph.n_nodes} states, and its limit is 2^{MAX_SPINS}. "
            f"Variable elimination would {obstacle}. {WAYS_OUT}"
        )
    return solver


def _choose(graph: Graph) -> SolverPlan:
    seconds = enumeration_seconds(graph.n_nodes)
    is_dense = graph.n_edges > graph.n_nodes**2 / 3
    if math.isinf(seconds) or not (is_dense or seconds < QUICK_SECONDS):
        choice = plan_elimination(graph, 2, lambda order: Elimination(graph, order))
        if choice.seconds <= seconds:
            return choice
    return SolverPlan(Enumeration(graph), seconds)


def plan_elimination(graph: Graph, n_states: np.ndarray | int, build: Callable[[Ordering], TwoPasses]) -> SolverPlan:
    """Elimination over nodes with these numbers of states, or what stands in its way."""
    ordering = best_ordering(graph, n_states)
    if ordering is None:
        obstacle = f"need a table of more than 2^{MAX_WIDTH} entries, its limit, in every order tried"
    elif ordering.work > MAX_WORK:
        obstacle = f"handle {ordering.work:.2g} table entries, and its limit is {MAX_WORK:.2g}"
    elif (solver := build(ordering)).n_bytes > MAX_BYTES:
        obstacle = f"take {solver.n_bytes / 2**30:.1f} GiB, and its limit is {MAX_BYTES / 2**30:.0f} GiB"
    else:
        return SolverPlan(solver, solver.seconds)
    return SolverPlan(None, math.inf, obstacle)
