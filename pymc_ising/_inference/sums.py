"""A model as a sum of unnormalised weights, which fixing some sites turns into a smaller sum of its kind."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.graph import Graph
from .._exact import exact_seconds, exact_solver, rbm_exact_seconds, rbm_log_z, rbm_moments
from .._exact.solver import Advance, unwatched
from .._models import IsingModel, RBMModel
from .._models.labelled import LabelledRBMModel, sum_out_units
from .._models.rbm import recode_rbm

Model = IsingModel | RBMModel | LabelledRBMModel


@dataclass(frozen=True)
class IsingSum:
    """The sum over spins of exp(shift + b·x + Σ J x x)."""

    graph: Graph
    J: np.ndarray
    b: np.ndarray
    shift: float

    @property
    def n_sites(self) -> int:
        return self.graph.n_nodes

    @property
    def row_cost(self) -> int:
        """About how many nanoseconds `log_weights` takes a row."""
        return 5 * self.n_sites + min(2 * self.graph.n_edges, self.n_sites**2 // 16)

    @cached_property
    def matrix(self) -> Any:
        matrix = self.graph._matrix(self.J)
        return matrix.toarray() if 32 * self.graph.n_edges > self.n_sites**2 else matrix

    def log_weights(self, spins: np.ndarray) -> np.ndarray:
        """The log of the term of each row. A site that is 0 adds nothing."""
        x = spins.astype(float)
        return self.shift + np.einsum("rs,rs->r", x, (self.matrix @ x.T).T / 2 + self.b)

    def given(self, row: np.ndarray) -> "IsingSum":
        """The sum over the sites where `row` is 0."""
        graph, kept = _subgraph(self.graph, row == 0, self._last_subgraph)
        inputs = self.matrix @ row.astype(float)
        shift = self.shift + row @ (inputs / 2 + self.b)
        return IsingSum(graph, self.J[kept], (self.b + inputs)[row == 0], shift)

    @cached_property
    def _last_subgraph(self) -> dict[bytes, tuple[Graph, np.ndarray]]:
        return {}

    def exact_seconds(self) -> float:
        return exact_seconds(self.graph)

    def log_total(self, advance: Advance = unwatched) -> float:
        return self.shift + exact_solver(self.graph).log_z(self.J, self.b, advance)

    def rates(self, advance: Advance = unwatched) -> tuple[float, np.ndarray]:
        """The log of the total, and the chance that each site is high."""
        log_z, _, means = exact_solver(self.graph).moments(self.J, self.b, advance)
        return self.shift + log_z, (1 + means) / 2


@dataclass(frozen=True)
class RBMSum:
    """The sum over binary v and h of exp(shift + a·v + c·h + v W h). Its sites are the visible units."""

    W: np.ndarray
    a: np.ndarray
    c: np.ndarray
    shift: float

    @property
    def n_sites(self) -> int:
        return len(self.a)

    @property
    def row_cost(self) -> int:
        return 3 * len(self.a) + 10 * len(self.c) + self.W.size // 16

    def log_weights(self, spins: np.ndarray) -> np.ndarray:
        v = (spins > 0).astype(float)
        return self.shift + v @ self.a + sum_out_units(v @ self.W + self.c, "binary")

    def given(self, row: np.ndarray) -> "RBMSum":
        free, high = row == 0, row > 0
        return RBMSum(self.W[free], self.a[free], self.c + high @ self.W, self.shift + high @ self.a)

    def exact_seconds(self) -> float:
        return rbm_exact_seconds(*self.W.shape)

    def log_total(self, advance: Advance = unwatched) -> float:
        return self.shift + rbm_log_z(self.W, self.a, self.c, "binary", advance)

    def rates(self, advance: Advance = unwatched) -> tuple[float, np.ndarray]:
        log_z, _, visible, _ = rbm_moments(self.W, self.a, self.c, "binary", advance)
        return self.shift + log_z, visible


Sum = IsingSum | RBMSum


def sums_of(model: Model) -> list[Sum]:
    """The parts of a model's Z: one, or one a class."""
    if isinstance(model, IsingModel):
        return [IsingSum(model.graph, *model._spin_parameters())]
    if isinstance(model, RBMModel):
        return [RBMSum(*recode_rbm(model.W, model.b_visible, model.b_hidden, model.encoding, "binary"))]
    if isinstance(model, LabelledRBMModel):
        parts = [sums_of(model.given_class(name))[0] for name in model.classes]
        return [replace(part, shift=part.shift + bias) for part, bias in zip(parts, model.b_class, strict=True)]
    hint = " Pass its `.model`." if hasattr(model, "model") else ""
    raise TypeError(f"`model` must be an IsingModel, RBMModel or LabelledRBMModel, not a {type(model).__name__}.{hint}")


def is_exact(part: Sum) -> bool:
    return math.isfinite(part.exact_seconds())


def value_layout(model: Model) -> tuple[tuple[int, ...], tuple | None]:
    """The shape of one value, and the names of its sites."""
    if isinstance(model, IsingModel):
        return model.graph.shape, model.graph.labels
    return (model.n_visible,), model.labels


def _subgraph(graph: Graph, free: np.ndarray, last: dict) -> tuple[Graph, np.ndarray]:
    """The graph among the free nodes, and the edges kept. Rows in turn often share it, and its solver."""
    if (key := free.tobytes()) not in last:
        last.clear()
        last[key] = graph._subgraph(free)
    return last[key]
