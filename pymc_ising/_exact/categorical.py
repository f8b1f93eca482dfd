"""Exact inference for Potts and ordinal models. Fields have K entries a node, and draws are the codes 1 to K.

`moments` gives log Z, the mean of each edge's statistic, and the probability of each state of each node.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import TooLargeError
from .._base.graph import Graph
from . import categorical_tables as kernels
from .choice import QUICK_SECONDS, WAYS_OUT, SolverPlan, plan_elimination
from .elimination import TwoPasses, group_by
from .enumeration import MAX_SPINS
from .ordering import Ordering
from .solver import Advance, Moments, Solver
from .triangle import Triangle


def categorical_seconds(graph: Graph, n_states: ArrayLike, interaction: str) -> float:
    """About how long an exact gradient takes, from counts alone. Infinite past the limits."""
    return _choice(graph, n_states, interaction).seconds


def categorical_solver(graph: Graph, n_states: ArrayLike, interaction: str) -> Solver:
    """The cheaper solver for the graph and each node's number of states, or `TooLargeError`."""
    solver, _, obstacle = _choice(graph, n_states, interaction)
    if solver is None:
        counts = np.broadcast_to(n_states, graph.n_nodes)
        raise TooLargeError(
            f"A graph of {graph.n_nodes:,} nodes and {graph.n_edges:,} edges, with up to {counts.max()} states a node, "
            f"is too large for exact inference. Enumeration would sum about 2^{np.log2(counts, dtype=float).sum():.0f} "
            f"states, and its limit is 2^{MAX_SPINS}. Variable elimination would {obstacle}. {WAYS_OUT}"
        )
    return solver


def _choice(graph: Graph, n_states: ArrayLike, interaction: str) -> SolverPlan:
    counts = np.broadcast_to(np.asarray(n_states, np.int8), graph.n_nodes)
    return graph._derived(_choose, counts.tobytes(), interaction)


def _choose(graph: Graph, packed_counts: bytes, interaction: str) -> SolverPlan:
    counts = np.frombuffer(packed_counts, np.int8).astype(np.int64)
    seconds = _enumeration_seconds(counts)
    is_dense = graph.n_edges > graph.n_nodes**2 / 3
    if math.isinf(seconds) or not (is_dense or seconds < QUICK_SECONDS):
        choice = plan_elimination(
            graph, counts, lambda order: CategoricalElimination(graph, counts, interaction, order)
        )
        if choice.seconds <= seconds:
            return choice
    return SolverPlan(CategoricalEnumeration(graph, counts, interaction), seconds)


def _edge_factors(n_states: int, interaction: str) -> np.ndarray:
    """F with a row a state, such that an edge's statistic is F[x] · F[x′]."""
    return {"potts": np.eye(n_states), "ordinal": np.arange(n_states, dtype=float)[:, None]}[interaction]


def _three_groups(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Each node's group and stride in it, and the groups' numbers of states, which are about equal."""
    group, stride = np.empty((2, len(counts)), np.int64)
    sizes = [1, 1, 1]
    for node in np.argsort(-counts, kind="stable"):
        group[node] = smallest = sizes.index(min(sizes))
        stride[node] = sizes[smallest]
        sizes[smallest] *= int(counts[node])
    return group, stride, sizes


def _enumeration_seconds(counts: np.ndarray) -> float:
    if np.log2(counts).sum() > MAX_SPINS:
        return math.inf
    p, q, r = _three_groups(counts)[2]
    return 4e-5 + 8e-9 * (p * q + q * r + r * p) + 1e-10 * p * q * r


class _Terms(NamedTuple):
    """A table of exponents is ``(own × parameters[parameter]) @ following.T``: a column a term."""

    own: np.ndarray
    following: np.ndarray
    parameter: np.ndarray  # among the couplings, then the fields


class CategoricalEnumeration(Solver):
    """Table g holds the terms within group g, and those between it and the next group."""

    method = "enumeration"

    def __init__(self, graph: Graph, counts: np.ndarray, interaction: str) -> None:
        n_states = int(counts.max())
        super().__init__((graph.n_edges,), graph.n_nodes * n_states, graph.n_nodes)
        self._counts = counts
        self._group, self._stride, sizes = _three_groups(counts)
        self._triangle = Triangle((sizes[0], sizes[1], sizes[2]))
        # For each node, its value in each state of its group.
        values = [np.arange(sizes[g]) // s % n for g, s, n in zip(self._group, self._stride, counts, strict=True)]
        factors = _edge_factors(n_states, interaction)
        self._terms = [self._list_terms(graph, values, factors, group, sizes) for group in range(3)]
        self._parameter = np.concatenate([terms.parameter for terms in self._terms])

    def _list_terms(
        self, graph: Graph, values: list[np.ndarray], factors: np.ndarray, group: int, sizes: list[int]
    ) -> _Terms:
        after = (group + 1) % 3
        own = [np.empty((sizes[group], 0))]
        following = [np.empty((sizes[after], 0))]
        parameter: list[int] = []
        for edge, ends in enumerate(graph.edges):
            for near, far in (ends, ends[::-1]):
                if self._group[near] == group and self._group[far] == after:
                    own.append(factors[values[near]])
                    following.append(factors[values[far]])
                    parameter += [edge] * factors.shape[1]
            if (self._group[ends] == group).all():
                own.append((factors[values[ends[0]]] * factors[values[ends[1]]]).sum(axis=1, keepdims=True))
                following.append(np.ones((sizes[after], 1)))
                parameter.append(edge)
        for node in np.flatnonzero(self._group == group):
            states = np.arange(self._counts[node])
            own.append(values[node][:, None] == states)
            following.append(np.ones((sizes[after], len(states))))
            parameter.extend(graph.n_edges + node * len(factors) + states)
        return _Terms(np.hstack(own), np.hstack(following), np.array(parameter, np.int64))

    def _log_tables(self, J: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, float]:
        """The three tables of exponents, each with a top of 0, and what to add to their log Z."""
        parameters = np.concatenate([J, b])
        tables = np.empty(self._triangle.n_entries)
        shift = 0.0
        for table, terms in zip(self._triangle.split(tables), self._terms, strict=True):
            np.matmul(terms.own * parameters[terms.parameter], terms.following.T, out=table)
            top = table.max()
            table -= top
            shift += top
        return tables, float(shift)

    def _log_z(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> float:
        tables, shift = self._log_tables(J, b)
        return shift + self._triangle.pair_probabilities(tables, 1)[0]

    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        tables, shift = self._log_tables(J, b)
        log_z, pairs = self._triangle.pair_probabilities(tables, 3)
        by_term = [
            np.einsum("st,st->t", table @ terms.following, terms.own)
            for table, terms in zip(self._triangle.split(pairs), self._terms, strict=True)
        ]
        means = np.bincount(self._parameter, np.concatenate(by_term), len(J) + len(b))
        return shift + log_z, means[: len(J)], means[len(J) :]

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator, advance: Advance) -> np.ndarray:
        states = self._triangle.draw(self._log_tables(J, b)[0], draws, rng, advance)
        codes = np.empty((draws, len(self._counts)), np.int8)
        for node, (group, stride, count) in enumerate(zip(self._group, self._stride, self._counts, strict=True)):
            codes[:, node] = states[:, group] // stride % count + 1
        return codes


class CategoricalElimination(TwoPasses):
    def __init__(self, graph: Graph, counts: np.ndarray, interaction: str, ordering: Ordering) -> None:
        order, scope_start, scope, _ = ordering
        n_states = int(counts.max())
        count = counts[order]
        size = _products(count[scope], scope_start)
        # Each table is followed by its scale, and the last of all by an empty product.
        super().__init__(graph, graph.n_nodes * n_states, ordering, size + 1, spare=1)
        by_size = np.lexsort((-size[self._children], self._parents))
        children = self._children[by_size]
        parents = self._parents[by_size]
        is_main = np.diff(parents, prepend=-1) > 0
        main = np.full(graph.n_nodes, -1)
        main[parents[is_main]] = children[is_main]
        factors = _edge_factors(n_states, interaction)
        self._steps = kernels.CategoricalSteps(
            order=order,
            n_states=count,
            statistic=factors @ factors.T,
            scope_start=scope_start,
            scope=scope,
            is_outer=np.zeros(len(scope), bool),
            stride=np.zeros(len(scope), np.int64),
            size=size,
            offset=self._offset,
            main=main,
            child_start=group_by(parents[~is_main], graph.n_nodes)[0],
            child=children[~is_main],
            edge_start=self._edge_start,
            edge=self._edge,
            far_end=self._far_end,
        )
        kernels.fill_strides(self._steps)
        outer = _products(np.where(self._steps.is_outer, count[scope], 1), scope_start)
        self._most_weights = int((outer * count).max())
        self._most_outer = int(outer.max())
        self._most_inner = int((size // outer).max())
        self.n_bytes += 16 * (self._most_weights + self._most_outer + self._most_inner)
        weights = outer * count * (2 + np.diff(self._edge_start) + np.diff(self._steps.child_start))
        self.seconds = 3e-5 + float((4e-7 + 4e-9 * weights + 2e-9 * size + 4e-10 * size * count).sum())

    def _scratch(self) -> kernels.StepScratch:
        return kernels.StepScratch(
            weight=np.empty(self._most_weights),
            joint=np.empty(self._most_weights),
            child_index=np.empty(self._most_outer, np.int64),
            outer_place=np.empty(self._most_outer, np.int64),
            inner_place=np.empty(self._most_inner, np.int64),
            row=np.empty(self._most_inner),
            stride_of=np.zeros(len(self._steps.order), np.int64),
            pair=np.empty(self._steps.statistic.size),
            paired_at=np.array([np.nan]),
        )

    def _needs_logs(self, J: np.ndarray, b: np.ndarray) -> bool:
        return kernels.needs_logs(self._steps, J, np.zeros(len(self._steps.order)))

    def _fill(self, J: np.ndarray, b: np.ndarray, first: int, stop: int, logs: bool, tables: np.ndarray) -> float:
        tables[-1] = 0.0 if logs else 1.0
        return kernels.fill_tables(self._steps, J, b, first, stop, logs, tables, self._scratch())

    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        log_z, logs, tables = self._forward(J, b, advance, 1 / 4)
        work = self._scratch()
        slopes = np.empty_like(tables)
        means = np.empty_like(J), np.zeros_like(b)
        for first, stop in self._backward(J, b, logs, tables, advance):
            kernels.fill_means(self._steps, J, b, first, stop, logs, tables, work, slopes, *means)
        return log_z, *means

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator, advance: Advance) -> np.ndarray:
        work = self._scratch()
        values = np.empty((len(self._steps.order), draws), np.int8)
        for stretch in self._stretches(J, b, draws, rng, advance):
            first, stop, logs, tables, uniforms = stretch
            kernels.draw_steps(self._steps, J, b, first, stop, logs, tables, work, uniforms, values)
        codes = np.empty(values.shape[::-1], np.int8)
        values += 1
        codes.T[self._steps.order] = values
        return codes


def _products(factors: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The product of each run of whole numbers, some of which are empty."""
    return np.where(np.diff(start) > 0, np.multiply.reduceat(np.append(factors, 1), start[:-1]), 1)
