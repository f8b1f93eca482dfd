"""An Ising model or RBM without its parameters: everything that PyTensor Ops need to know, as a hashable value.

Parameters come in blocks, in the family's own coding: (J, b) or (W, b_visible, b_hidden). As numbers they are
packed into one vector, block after block. The exponent is that vector times a state's statistics.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._base.coding import LOW
from .._base.graph import Graph
from .._exact import exact_seconds, exact_solver, rbm_exact_seconds, rbm_log_z, rbm_moments
from .._models import IsingModel, RBMModel
from .._models.ising import spin_parameters
from .energy import (
    as_floats,
    ising_energy,
    ising_local_fields,
    log_two_states,
    rbm_energy,
    rbm_free_energy,
    times_matrix,
)


@dataclass(frozen=True)
class Family(ABC):
    encoding: str
    # The last sums, which a sampler of other variables would otherwise repeat at each step.
    memo: dict = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    @abstractmethod
    def block_shapes(self) -> tuple[tuple[int, ...], ...]: ...

    @property
    @abstractmethod
    def value_shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def value_labels(self) -> tuple[Hashable, ...] | None: ...

    @property
    @abstractmethod
    def exact_seconds(self) -> float:
        """About how long log Z and its gradient take. Infinite past the limits."""

    @abstractmethod
    def log_z(self, packed: np.ndarray) -> float: ...

    @abstractmethod
    def moments(self, packed: np.ndarray) -> tuple[float, np.ndarray]:
        """log Z and its packed gradient."""

    @abstractmethod
    def model(self, packed: np.ndarray) -> Any: ...

    @abstractmethod
    def exponent(self, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
        """The log of the unnormalised weight of each flat value."""

    @abstractmethod
    def log_odds(self, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
        """For each site of each flat value, the log odds that it is high, given the value's other sites."""

    @property
    def value_size(self) -> int:
        return math.prod(self.value_shape)

    @property
    def block_sizes(self) -> tuple[int, ...]:
        return tuple(map(math.prod, self.block_shapes))

    @property
    def is_tractable(self) -> bool:
        return math.isfinite(self.exact_seconds)

    def unpack(self, packed: np.ndarray) -> list[np.ndarray]:
        blocks, start = [], 0
        for shape in self.block_shapes:
            blocks.append(packed[start : (start := start + math.prod(shape))].reshape(shape))
        return blocks

    def expand(self, blocks: Sequence[TensorVariable]) -> list[TensorVariable]:
        """Blocks in which one number may stand for many, at their full size."""
        return [
            block
            if block.type.shape[-len(shape) :] == shape
            else pt.broadcast_to(block, (*_batch_shape(block, len(shape)), *shape))
            for block, shape in zip(blocks, self.block_shapes, strict=True)
        ]

    def pack(self, blocks: Sequence[TensorVariable]) -> TensorVariable:
        """One float64 vector for each member of the blocks' joint batch."""
        return join_blocks(self.expand(blocks), self.block_shapes)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "memo": {}}


@dataclass(frozen=True)
class IsingFamily(Family):
    graph: Graph

    @property
    def block_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.graph.n_edges,), (self.graph.n_nodes,)

    @property
    def value_shape(self) -> tuple[int, ...]:
        return self.graph.shape

    @property
    def value_labels(self) -> tuple[Hashable, ...] | None:
        return self.graph.labels

    @property
    def exact_seconds(self) -> float:
        return exact_seconds(self.graph)

    def log_z(self, packed: np.ndarray) -> float:
        J, b, shift = self._in_spins(packed)
        return exact_solver(self.graph).log_z(J, b) + shift

    def moments(self, packed: np.ndarray) -> tuple[float, np.ndarray]:
        J, b, shift = self._in_spins(packed)
        log_z, pairs, sites = exact_solver(self.graph).moments(J, b)
        if self.encoding == "binary":
            first, second = self.graph.edges.T
            pairs, sites = (1 + pairs + sites[first] + sites[second]) / 4, (1 + sites) / 2
        return log_z + shift, np.concatenate([pairs, sites])

    def model(self, packed: np.ndarray) -> IsingModel:
        J, b = self.unpack(packed)
        return IsingModel(J, b.reshape(self.graph.shape), graph=self.graph, encoding=self.encoding)

    def exponent(self, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
        J, b = blocks
        return -ising_energy(x, J, b, self.graph)

    def log_odds(self, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
        J, b = blocks
        return (1 - LOW[self.encoding]) * ising_local_fields(x, J, b, self.graph)

    @np.errstate(invalid="ignore", over="ignore")
    def _in_spins(self, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        n_edges = self.graph.n_edges
        return spin_parameters(self.graph, packed[:n_edges], packed[n_edges:], self.encoding)

    def __str__(self) -> str:
        return f"an Ising variable of {self.graph.n_nodes:,} nodes and {self.graph.n_edges:,} edges"


@dataclass(frozen=True)
class RBMFamily(Family):
    n_visible: int
    n_hidden: int
    joint: bool = False
    labels: tuple[Hashable, ...] | None = field(default=None, compare=False, repr=False)

    @property
    def block_shapes(self) -> tuple[tuple[int, ...], ...]:
        return (self.n_visible, self.n_hidden), (self.n_visible,), (self.n_hidden,)

    @property
    def value_shape(self) -> tuple[int, ...]:
        return (self.n_visible + self.joint * self.n_hidden,)

    @property
    def value_labels(self) -> tuple[Hashable, ...] | None:
        return None if self.joint else self.labels

    @property
    def exact_seconds(self) -> float:
        return rbm_exact_seconds(self.n_visible, self.n_hidden)

    def log_z(self, packed: np.ndarray) -> float:
        W, a, c = self.unpack(packed)
        return rbm_log_z(W, a, c, self.encoding)

    def moments(self, packed: np.ndarray) -> tuple[float, np.ndarray]:
        W, a, c = self.unpack(packed)
        log_z, products, visible, hidden = rbm_moments(W, a, c, self.encoding)
        return log_z, np.concatenate([products.ravel(), visible, hidden])

    def model(self, packed: np.ndarray) -> RBMModel:
        W, a, c = self.unpack(packed)
        return RBMModel(W, a, c, encoding=self.encoding)

    def exponent(self, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
        W, a, c = blocks
        if self.joint:
            return -rbm_energy(x[..., : self.n_visible], x[..., self.n_visible :], W, a, c)
        return -rbm_free_energy(x, W, a, c, self.encoding)

    def log_odds(self, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
        x, W, a, c = as_floats(x, *blocks)
        v, low = x[..., : self.n_visible], LOW[self.encoding]
        inputs = times_matrix(v, W) + c
        if self.joint:
            to_visible = times_matrix(x[..., self.n_visible :], W.mT) + a
            rows = pt.zeros_like(to_visible[..., :1] + inputs[..., :1])
            return (1 - low) * pt.concatenate([to_visible + rows, inputs + rows], axis=-1)
        if_high, if_low = (
            log_two_states(inputs[..., None, :] + (value - v)[..., None] * W, self.encoding).sum(axis=-1)
            for value in (1, low)
        )
        return (1 - low) * a + if_high - if_low

    def __str__(self) -> str:
        return f"an RBM variable of {self.n_visible:,} visible and {self.n_hidden:,} hidden units"


def join_blocks(blocks: Sequence[TensorVariable], shapes: Sequence[tuple[int, ...]]) -> TensorVariable:
    """Blocks that end in these shapes, flat and side by side as float64, with their leading axes broadcast."""
    flat = [
        block if len(shape) == 1 else block.reshape((*_batch_shape(block, len(shape)), math.prod(shape)))
        for block, shape in zip(blocks, shapes, strict=True)
    ]
    if len(flat) > 1 and any(block.ndim > 1 for block in flat):
        rows = pt.add(*(pt.zeros((*_batch_shape(block, 1), 1)) for block in flat))
        flat = [block + rows for block in flat]
    return pt.concatenate(flat, axis=-1).astype("float64")


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal ones, and each row's set."""
    if len(rows) > 1:
        # Sorting one number a row is far quicker than sorting rows; the test below catches a clash.
        with np.errstate(invalid="ignore", over="ignore"):
            keys = np.einsum("rp,p->r", rows, np.sin(np.arange(1.0, rows.shape[1] + 1)))
        _, firsts, sets = np.unique(keys, return_index=True, return_inverse=True)
        if np.array_equal(rows, rows[firsts][sets]):
            return firsts, sets
    return np.arange(len(rows)), np.arange(len(rows))


def _batch_shape(block: TensorVariable, core_ndim: int) -> list[Any]:
    return [
        block.shape[axis] if length is None else length
        for axis, length in enumerate(block.type.shape[: block.ndim - core_ndim])
    ]
