"""Exact inference for K-state models. Fields have K entries a node, and draws are the codes 1 to K.

`moments` gives log Z, the mean of what multiplies each coupling, and the probability of each state of each node.
"""

import math
from typing import NamedTuple

import numpy as np

from .._base.graph import Graph
from .._kernels.interactions import Interaction
from . import categorical_tables as kernels
from .elimination import TwoPasses, group_by
from .enumeration import MAX_SPINS
from .ordering import Ordering
from .solver import Advance, Moments, Solver
from .triangle import Triangle


def _three_groups(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Each node's group and stride in it, and the groups' numbers of states, which are about equal."""
    group, stride = np.empty((2, len(counts)), np.int64)
    sizes = [1, 1, 1]
    for node in np.argsort(-counts, kind="stable"):
        group[node] = smallest = sizes.index(min(sizes))
        stride[node] = sizes[smallest]
        sizes[smallest] *= int(counts[node])
    return group, stride, sizes


def categorical_enumeration_seconds(counts: np.ndarray) -> float:
    """About how long one gradient takes."""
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

    def __init__(self, graph: Graph, counts: np.ndarray, interaction: Interaction) -> None:
        super().__init__((graph.n_edges * interaction.width,), graph.n_nodes * int(counts.max()), graph.n_nodes)
        self._counts = counts
        self._group, self._stride, sizes = _three_groups(counts)
        self._triangle = Triangle((sizes[0], sizes[1], sizes[2]))
        # For each node, its value in each state of its group.
        values = [np.arange(sizes[g]) // s % n for g, s, n in zip(self._group, self._stride, counts, strict=True)]
        self._terms = [self._list_terms(graph, values, interaction, group, sizes) for group in range(3)]
        self._parameter = np.concatenate([terms.parameter for terms in self._terms])

    def _list_terms(
        self, graph: Graph, values: list[np.ndarray], interaction: Interaction, group: int, sizes: list[int]
    ) -> _Terms:
        after = (group + 1) % 3
        own = [np.empty((sizes[group], 0))]
        following = [np.empty((sizes[after], 0))]
        parameter: list[int] = []
        left, right, slots = interaction.factors()
        for edge, (first, second) in enumerate(graph.edges):
            groups = self._group[first], self._group[second]
            if groups == (group, after):
                own.append(left[values[first]])
                following.append(right[values[second]])
            elif groups == (after, group):
                own.append(right[values[second]])
                following.append(left[values[first]])
            elif groups == (group, group):
                own.append(left[values[first]] * right[values[second]])
                following.append(np.ones((sizes[after], len(slots))))
            else:
                continue
            parameter.extend(edge * interaction.width + slots)
        for node in np.flatnonzero(self._group == group):
            states = np.arange(self._counts[node])
            own.append(values[node][:, None] == states)
            following.append(np.ones((sizes[after], len(states))))
            parameter.extend(graph.n_edges * interaction.width + node * len(left) + states)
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

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        states = self._triangle.draw(self._log_tables(J, b)[0], draws, rng)
        codes = np.empty((draws, len(self._counts)), np.int8)
        for node, (group, stride, count) in enumerate(zip(self._group, self._stride, self._counts, strict=True)):
            codes[:, node] = states[:, group] // stride % count + 1
        return codes


class CategoricalElimination(TwoPasses):
    def __init__(self, graph: Graph, counts: np.ndarray, interaction: Interaction, ordering: Ordering) -> None:
        order, scope_start, scope, _ = ordering
        n_states = int(counts.max())
        count = counts[order]
        size = _products(count[scope], scope_start)
        # Each table is followed by its scale, and the last of all by an empty product.
        super().__init__(
            graph, graph.n_edges * interaction.width, graph.n_nodes * n_states, ordering, size + 1, spare=1
        )
        by_size = np.lexsort((-size[self._children], self._parents))
        children = self._children[by_size]
        parents = self._parents[by_size]
        is_main = np.diff(parents, prepend=-1) > 0
        main = np.full(graph.n_nodes, -1)
        main[parents[is_main]] = children[is_main]
        self._steps = kernels.CategoricalSteps(
            order=order,
            n_states=count,
            interaction=Interaction(*interaction),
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
            is_first=graph.edges[self._edge, 1] == order[self._far_end],
        )
        # Several couplings may differ in sign, and so span twice the largest.
        self._span = float(interaction.statistic.max()) * min(interaction.width, 2)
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
            pair=np.empty(self._steps.interaction.statistic.size),
            paired_at=np.array([np.nan]),
        )

    def _needs_logs(self, J: np.ndarray, b: np.ndarray) -> bool:
        return kernels.needs_logs(self._steps, J, self._span, np.zeros(len(self._steps.order)))

    def _fill(self, J: np.ndarray, b: np.ndarray, first: int, stop: int, logs: bool, tables: np.ndarray) -> float:
        tables[-1] = 0.0 if logs else 1.0
        return kernels.fill_tables(self._steps, J, b, first, stop, logs, tables, self._scratch())

    def _moments(self, J: np.ndarray, b: np.ndarray, advance: Advance) -> Moments:
        log_z, logs, tables = self._forward(J, b, advance, 1 / 4)
        work = self._scratch()
        slopes = np.empty_like(tables)
        means = np.zeros_like(J), np.zeros_like(b)
        for first, stop in self._backward(J, b, logs, tables, advance):
            kernels.fill_means(self._steps, J, b, first, stop, logs, tables, work, slopes, *means)
        return log_z, *means

    def _draw(self, J: np.ndarray, b: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        work = self._scratch()
        values = np.empty((len(self._steps.order), draws), np.int8)
        for stretch in self._stretches(J, b, draws, rng):
            first, stop, logs, tables, uniforms = stretch
            kernels.draw_steps(self._steps, J, b, first, stop, logs, tables, work, uniforms, values)
        codes = np.empty(values.shape[::-1], np.int8)
        values += 1
        codes.T[self._steps.order] = values
        return codes


def _products(factors: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The product of each run of whole numbers, some of which are empty."""
    return np.where(np.diff(start) > 0, np.multiply.reduceat(np.append(factors, 1), start[:-1]), 1)
