"""The cost of exact inference on a graph, and the choice between enumeration and elimination."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import TooLargeError
from .._base.graph import Graph
from .._kernels.interactions import Interaction
from .categorical import CategoricalElimination, CategoricalEnumeration, categorical_enumeration_seconds
from .elimination import Elimination, TwoPasses
from .enumeration import MAX_SPINS, Enumeration, enumeration_seconds
from .ordering import MAX_WIDTH, Ordering, best_ordering
from .solver import Solver

MAX_WORK = 2**33
MAX_BYTES = 2**30
# Enumeration this quick beats any search for an order, and needs no compiling.
_QUICK_SECONDS = 6e-5


class SolverPlan(NamedTuple):
    """`seconds` is about how long a gradient takes, from counts alone. Past the limits it is infinite."""

    found: Solver | None
    seconds: float
    refusal: str = ""

    @property
    def solver(self) -> Solver:
        if self.found is None:
            raise TooLargeError(self.refusal)
        return self.found


def spin_plan(graph: Graph) -> SolverPlan:
    return graph._derived(_plan_for_spins)


def categorical_plan(graph: Graph, n_states: ArrayLike, form: type[Interaction]) -> SolverPlan:
    """`n_states` is one count, or one for each node."""
    counts = np.broadcast_to(np.asarray(n_states, np.int8), graph.n_nodes)
    return graph._derived(_plan_for_states, counts.tobytes(), form)  # type: ignore[arg-type]


def _plan_for_spins(graph: Graph) -> SolverPlan:
    seconds = enumeration_seconds(graph.n_nodes)
    return _cheaper(graph, np.full(graph.n_nodes, 2), seconds, partial(Enumeration, graph), partial(Elimination, graph))


def _plan_for_states(graph: Graph, packed_counts: bytes, form: type[Interaction]) -> SolverPlan:
    counts = np.frombuffer(packed_counts, np.int8).astype(np.int64)
    model = graph, counts, form.of(int(counts.max()))
    seconds = categorical_enumeration_seconds(counts)
    return _cheaper(
        graph, counts, seconds, partial(CategoricalEnumeration, *model), partial(CategoricalElimination, *model)
    )


def _cheaper(
    graph: Graph,
    counts: np.ndarray,
    seconds: float,
    enumeration: Callable[[], Solver],
    elimination: Callable[[Ordering], TwoPasses],
) -> SolverPlan:
    """`seconds` is the cost of enumeration."""
    is_dense = graph.n_edges > graph.n_nodes**2 / 3
    if math.isfinite(seconds) and (is_dense or seconds < _QUICK_SECONDS):
        return SolverPlan(enumeration(), seconds)
    ordering = best_ordering(graph, counts)
    if ordering is None:
        obstacle = f"need a table of more than 2^{MAX_WIDTH} entries, its limit, in every order tried"
    elif ordering.work > MAX_WORK:
        obstacle = f"handle {ordering.work:.2g} table entries, and its limit is {MAX_WORK:.2g}"
    elif (solver := elimination(ordering)).n_bytes > MAX_BYTES:
        obstacle = f"take {solver.n_bytes / 2**30:.1f} GiB, and its limit is {MAX_BYTES / 2**30:.0f} GiB"
    elif solver.seconds <= seconds:
        return SolverPlan(solver, solver.seconds)
    if math.isfinite(seconds):
        return SolverPlan(enumeration(), seconds)
    states, about = (f", with up to {counts.max()} states a node,", "about ") if counts.max() > 2 else ("", "")
    refusal = (
        f"A graph of {graph.n_nodes:,} nodes and {graph.n_edges:,} edges{states} is too large for exact inference. "
        f"Enumeration would sum {about}2^{np.log2(counts).sum():.0f} states, and its limit is 2^{MAX_SPINS}. "
        f"Variable elimination would {obstacle}. Use a smaller or narrower graph, estimate means from the draws of "
        "`simulate`, or infer parameters with `pymc_ising.sample`, which needs no log Z."
    )
    return SolverPlan(None, math.inf, refusal)
