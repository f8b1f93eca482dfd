"""What a sampler is given: the rows whose likelihood it serves, and the variables that it moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .._families import Family
from .._simulation.batch import Batch
from .._simulation.cache import SamplerCache

# The values of all of a model's free variables, by name.
Point = dict[str, np.ndarray]
# The cost of a sweep, relative to Gibbs.
SWEEP_COST = {"gibbs": 1, "cluster": 8, "tempering": 64}


class ConditionalFunction(Protocol):
    """A function of some arrays, given the other variables of a point, if it `has_others`."""

    has_others: bool

    def condition_on(self, point: Point) -> None: ...

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]: ...


@dataclass(frozen=True)
class Rows:
    """The observations of one variable."""

    name: str
    family: Family
    batch_shape: tuple[int, ...]
    # The states of the observed cells, and the variable that holds the others.
    known: np.ndarray
    unknown_name: str | None
    samplers: SamplerCache
    lookups: list[np.ndarray]

    @property
    def count(self) -> int:
        return len(self.known)

    @cached_property
    def _unknown_cells(self) -> np.ndarray:
        return np.flatnonzero(self.known == 0)

    def states(self, point: Point) -> np.ndarray:
        if self.unknown_name is None:
            return self.known
        states = self.known.copy()
        states.put(self._unknown_cells, self.family.space.to_states(point[self.unknown_name]))
        return states

    def parameters(self, couplings: np.ndarray, fields: np.ndarray) -> Batch:
        """From the values of a term's two blocks."""
        return Batch.from_flat(self.family, self.batch_shape, [couplings, fields], self.lookups)


class Unknowns:
    """Some variables of a point, as one flat vector."""

    def __init__(self, layout: Sequence[tuple[str, tuple[int, ...], str]]) -> None:
        """The name, shape and dtype of each."""
        self._layout = list(layout)
        self.names = [name for name, _, _ in layout]
        self._bounds = np.cumsum([0, *(math.prod(shape) for _, shape, _ in layout)]).tolist()
        self.size: int = self._bounds[-1]

    def read(self, point: Point) -> np.ndarray:
        return np.concatenate([np.ravel(point[name]) for name in self.names], dtype=float)

    def write(self, point: Point, vector: np.ndarray) -> Point:
        return {**point, **dict(zip(self.names, self.split(vector), strict=True))}

    def split(self, vector: Any) -> list:
        """The variables' values, from a vector of any array library."""
        stretches = zip(self._layout, self._bounds[:-1], self._bounds[1:], strict=True)
        return [vector[start:stop].reshape(shape).astype(dtype) for (_, shape, dtype), start, stop in stretches]


def check_start(logp: float, *parameters: np.ndarray) -> None:
    if not (np.isfinite(logp) and all(np.isfinite(values).all() for values in parameters)):
        raise ValueError(
            "At the starting point, the prior density is zero or a coupling or field is not finite: give "
            "`initvals` inside the prior's support."
        )
